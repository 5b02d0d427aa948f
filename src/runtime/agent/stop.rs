//! Ends runs from outside: a stop, an interrupt or a panic.

use std::collections::BTreeSet;

use super::{ending::Cleaned, worker::Phase};
use crate::{
    runtime::{
        MAIN,
        supervisor::{Supervisor, jobs::SupervisorMessage},
    },
    session::{Level, Reason, Status},
};

impl Supervisor {
    /// Stops these agents at once, and ends whatever they started, also if they ended earlier.
    pub fn stop(&mut self, agents: &[usize], reason: Reason) {
        let owners = agents.iter().flat_map(|&index| self.owners(index)).collect();
        if agents.contains(&MAIN) {
            self.workers[MAIN].shells.clear();
        }
        self.halt(agents, owners, reason);
    }

    /// Carries out Esc: stops the main conversation's turn and its foreground agents, and none in the background.
    pub fn interrupt(&mut self) {
        if self.workers[MAIN].shells.extract_if(|id, _| id.starts_with('!')).count() > 0 {
            self.add_note(MAIN, Level::Info, "Your command was interrupted.");
        }
        if self.workers[MAIN].run.is_in_turn() {
            let (agents, mut owners) = self.foreground(MAIN);
            owners.push(self.owner(MAIN, false));
            self.halt(&agents, owners, Reason::User);
        }
    }

    /// Fails an agent after a fault in brood, such as a panic, and stops its foreground descendants.
    pub fn crash(&mut self, index: usize, message: &str) {
        let (agents, mut owners) = self.foreground(index);
        owners.push(self.owner(index, false));
        self.halt(&agents, owners, Reason::Agent);
        let reason = Reason::Error(format!("a fault in brood: {message}"));
        if let Some(ending) = &mut self.workers[index].run.ending {
            *ending = (Status::Failed, Some(reason));
        }
    }

    /// Returns the agent with its foreground descendants, and the owners of those descendants' processes.
    fn foreground(&self, index: usize) -> (Vec<usize>, Vec<String>) {
        let mut agents = BTreeSet::from([index]);
        for agent in self.log.session().at_work().filter(|agent| !agent.spawn.background) {
            if agent.parent.is_some_and(|parent| agents.contains(&parent)) {
                agents.insert(agent.index);
            }
        }
        let owners = agents.iter().skip(1).flat_map(|&child| self.owners(child)).collect();
        (agents.into_iter().collect(), owners)
    }

    fn halt(&mut self, agents: &[usize], owners: Vec<String>, reason: Reason) {
        for &index in agents {
            self.stop_before_idle(index, &reason);
            if reason == Reason::User {
                self.stop_while_ending(index);
            }
        }
        if agents.contains(&MAIN) {
            self.deferred.clear();
            self.session_start.interrupt();
        }
        if reason != Reason::Agent {
            self.forget_team_news();
        }
        self.cancel_offers_by(agents);
        let idle = self.stop_idle_teammates(agents, &reason);
        let can_stop = |index: &usize| !matches!(self.workers[*index].run.phase(), Phase::Idle | Phase::Ending);
        let mut victims: Vec<_> = agents.iter().copied().filter(can_stop).collect();
        victims.sort_unstable();
        for &index in &victims {
            self.keep_draft(index);
            self.withdraw_questions(index);
            self.give_back_prompts(index);
            let worker = &mut self.workers[index];
            worker.silence_mail();
            worker.run.cancel.cancel();
            worker.drop_jobs();
            worker.run.ending = Some((Status::Stopped, Some(reason.clone())));
            self.enter(index, Phase::Ending);
            self.set_status(index, Status::Stopping, None);
        }
        let processes = self.services.processes.clone();
        let release_resources = self.release_resources(&victims);
        self.spawn_session_task(async move {
            // A dropped job ends its own processes. Yielding lets that happen before the remaining ones are counted.
            tokio::task::yield_now().await;
            let count = processes.stop(&owners).await;
            let stopped_processes = if reason == Reason::User { Some(count) } else { None };
            SupervisorMessage::Cleaned(Cleaned {
                agents: victims,
                idle,
                worktrees: release_resources.await,
                survivors: Vec::new(),
                stopped_processes,
            })
        });
    }

    /// A teammate that was about to go idle ends as stopped, or a message or a task would wake it again.
    fn stop_before_idle(&mut self, index: usize, reason: &Reason) {
        let run = &self.workers[index].run;
        if self.is_teammate(index) && matches!((run.phase(), &run.ending), (Phase::Ending, Some((Status::Done, _)))) {
            self.workers[index].run.ending = Some((Status::Stopped, Some(reason.clone())));
            self.workers[index].silence_mail();
            self.set_status(index, Status::Stopping, None);
        }
    }

    /// An agent that is already ending keeps its end state, but the user's stop must leave nothing to start after it.
    fn stop_while_ending(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        if !matches!(worker.run.phase(), Phase::Ending) {
            return;
        }
        worker.run.suppress_wake = true;
        worker.silence_mail();
        if let Some((Status::Stopped, reason)) = &mut worker.run.ending {
            *reason = Some(Reason::User);
        }
        self.give_back_prompts(index);
    }
}
