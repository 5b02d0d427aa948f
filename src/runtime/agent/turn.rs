//! The agent loop: what an agent does next, in each of its phases.

use std::time::Duration;

use futures::FutureExt;

use super::worker::{Delay, Phase};
use crate::{
    runtime::{
        MAIN,
        context::report::notice,
        hooks::HookOutcome,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{
        Event, Reason, Status,
        guard::{self, Intervention},
    },
};

/// How long an unattended run that is otherwise over waits for its commands in the background.
const SHELL_WAIT: Duration = Duration::from_secs(5);
/// How often in a row a stop hook may send an agent back to work.
const STOP_HOOK_BLOCKS: u32 = 8;

impl Supervisor {
    /// Moves an agent on as far as it can go now. Calling this when there is nothing to do is harmless.
    pub fn advance(&mut self, index: usize) {
        // Offers come first, so that a lead never finds its team at rest while a teammate is about to be woken.
        self.offer_tasks();
        match self.workers[index].run.phase() {
            Phase::Idle if self.running_rewind.is_some() => {}
            Phase::Idle if index == MAIN => self.rest(),
            Phase::Idle => self.read_mail(index),
            Phase::Ready => self.take_turn(index),
            Phase::Requesting { sent: false, .. } if self.may_not_send(index) => {
                self.workers[index].drop_jobs();
                self.enter(index, Phase::Ready);
            }
            Phase::Calling(_) => self.advance_calls(index),
            Phase::Awaiting => self.wait_or_end(index),
            Phase::Preparing | Phase::StopHook | Phase::Requesting { .. } | Phase::Ending => {}
        }
    }

    /// Begins a run of the agent. A subagent is queued until it has a slot.
    pub fn start_run(&mut self, index: usize) {
        self.log.mark_used();
        self.unsettled = true;
        self.set_status(index, if index == MAIN { Status::Running } else { Status::Queued }, None);
        self.enter(index, Phase::Ready);
    }

    fn rest(&mut self) {
        if self.should_wake(MAIN) {
            return self.start_run(MAIN);
        }
        self.read_quiet_mail();
        // An idle main conversation waits for an agent that the user has started or resumed.
        if self.waits.is_waiting(MAIN) && self.log.session().main().status == Status::Done {
            self.enter(MAIN, Phase::Awaiting);
        }
    }

    fn may_not_send(&self, index: usize) -> bool {
        let agent = self.log.agent(index);
        self.log.session().pause_on(agent).is_some()
            || guard::spent_budget(self.log.session(), agent).is_some()
            || self.log.session().is_at_detached_cap()
    }

    /// Decides what an agent does between two requests. The checks are in order of precedence.
    fn take_turn(&mut self, index: usize) {
        if let Some(reason) = self.workers[index].run.halted.take() {
            return self.end(index, Status::Stopped, Some(Reason::Error(format!("a hook stopped it: {reason}"))));
        }
        if let Some(pause) = self.log.session().pause_on(self.log.agent(index)).cloned() {
            return self.pause_for(index, pause);
        }
        if !self.take_slot(index) {
            return self.set_status(index, Status::Queued, None);
        }
        let worker = &self.workers[index];
        if worker.is_history_on_disk {
            self.set_status(index, Status::Running, None);
            return self.load_history(index);
        }
        if self.session_services.is_saving_trust() {
            return;
        }
        if !worker.run.prepared || !worker.prompts.is_empty() {
            self.set_status(index, Status::Running, None);
            return self.prepare(index);
        }
        if index == MAIN {
            self.lead_takes_turn();
        }
        self.announce_plan_mode(index);
        if !self.keeps_mail_for_search(index) {
            self.read_mail(index);
        }
        let run = &self.workers[index].run;
        if !run.needs_reply && !run.compaction.is_asked_for() {
            return self.enter(index, Phase::Awaiting);
        }
        let agent = self.log.agent(index);
        let out_of_turns = agent.turn_limit.is_some_and(|limit| agent.turns() >= limit);
        match guard::intervention(self.log.session(), agent, &self.services.guards) {
            _ if out_of_turns => self.end(index, Status::Partial, Some(Reason::TurnLimit)),
            Some(Intervention::End(reason)) => self.end(index, Status::Partial, Some(reason)),
            Some(Intervention::Pause(reason)) => {
                // Only a loop is recorded as a pause, for the user to lift. A budget's pause ends by itself once it is
                // raised.
                if reason == Reason::Loop {
                    self.record_event(index, Event::Paused(Reason::Loop));
                }
                self.pause_for(index, reason);
            }
            // A parent waits with a child that the spawn limit has paused, or it would go on spawning more.
            None if self.has_paused_spawn(index) => self.pause_for(index, Reason::SpawnLimit),
            None if self.should_compact(index) => self.compact(index),
            None => self.request(index),
        }
    }

    fn has_paused_spawn(&self, index: usize) -> bool {
        self.waits.awaited_by(index).any(|child| self.log.agent(child).pause == Some(Reason::SpawnLimit))
    }

    /// Shows the agent as paused or waiting for this reason, and frees its slot meanwhile.
    pub fn pause_for(&mut self, index: usize, why: Reason) {
        self.give_up_slot(index);
        let status = if why == Reason::SpawnLimit { Status::Waiting } else { Status::Paused };
        self.set_status(index, status, Some(why));
    }

    fn wait_or_end(&mut self, index: usize) {
        let is_decided = self.workers[index].run.ending.is_some();
        if !is_decided && self.should_wake(index) {
            self.workers[index].run.suppress_wake = false;
            return self.enter(index, Phase::Ready);
        }
        // A subagent leaves such mail unread, so that it is passed up with the subagent's report.
        if index == MAIN {
            self.read_quiet_mail();
        }
        let worker = &mut self.workers[index];
        let expects_nobody = !self.waits.is_waiting(index);
        if (index == MAIN || expects_nobody) && std::mem::take(&mut worker.run.stop_hook.due) {
            self.run_stop_hook(index);
        } else if !expects_nobody {
            self.give_up_slot(index);
            self.set_status(index, Status::Waiting, Some(Reason::Children));
        } else if !self.waits_for_background_shells(index) {
            self.workers[index].run.ending.get_or_insert((Status::Done, None));
            self.clean_up(index);
        }
    }

    fn waits_for_background_shells(&mut self, index: usize) -> bool {
        let worker = &mut self.workers[index];
        let waits_for_background_shells = index == MAIN
            && !self.config.is_attended()
            && !worker.shells.is_empty()
            && worker.run.shell_wait != Delay::Over;
        if waits_for_background_shells && std::mem::replace(&mut worker.run.shell_wait, Delay::Waiting) == Delay::No {
            self.start_job(index, tokio::time::sleep(SHELL_WAIT).map(|()| JobEvent::ShellWaitOver));
        }
        waits_for_background_shells
    }

    fn run_stop_hook(&mut self, index: usize) {
        let hooks = self.hooks(index);
        let run = &self.workers[index].run;
        let active = run.stop_hook.blocks > 0;
        let said = run.last_text.clone();
        let teammate = self.teammate_turn(index);
        self.enter(index, Phase::StopHook);
        self.start_job(index, async move {
            let outcome = hooks.at_stop(active, &said).await;
            JobEvent::StopHookRan(match teammate {
                Some(turn) => hooks.before_idle(&turn, outcome).await,
                None => outcome,
            })
        });
    }

    /// Sends the agent back to work if its stop hook blocked the stop, and otherwise lets it end.
    pub fn stop_hook_ran(&mut self, index: usize, outcome: HookOutcome) {
        self.show_hook_messages(index, &outcome);
        if self.is_teammate(index)
            && let Some(reason) = &outcome.halt
        {
            return self.end(index, Status::Stopped, Some(Reason::Error(format!("a hook stopped it: {reason}"))));
        }
        let stop_hook = &mut self.workers[index].run.stop_hook;
        match outcome.block {
            Some(reason) if outcome.halt.is_none() && stop_hook.blocks < STOP_HOOK_BLOCKS => {
                stop_hook.blocks += 1;
                self.queue_mail(index, notice(&format!("A stop hook says to go on: {reason}")), true);
            }
            _ => stop_hook.blocks = 0,
        }
        self.enter(index, Phase::Awaiting);
    }

    /// Whether the agent may work now. If not, it is in the queue and is advanced when it gets a slot.
    pub fn take_slot(&mut self, index: usize) -> bool {
        self.slots.take(index, self.workers[index].run.prepared)
    }

    /// Frees the agent's slot for the next in the queue.
    pub fn give_up_slot(&mut self, index: usize) {
        self.due.extend(self.slots.give_up(index));
    }

    /// Advances every agent at work in this subtree, after a pause or a budget has changed.
    pub fn advance_subtree(&mut self, index: usize) {
        let subtree = self.log.session().subtree(self.log.agent(index));
        self.due.extend(subtree.filter(|agent| agent.is_at_work()).map(|agent| agent.index));
    }
}
