//! Decides when and how a run ends. The evidence is the agent's own lines and what its parent is told. If neither says,
//! it is the agent's sidecar and the state of the process.

use std::{collections::HashSet, sync::Arc};

use super::{INTERNAL, Interpreter, OutlineItem};
use crate::{
    claude_code::{
        liveness::Process,
        transcript::{
            parentage::MAIN,
            step::{AgentCallResult, RunEnd, TaskNotice, TurnEnd},
        },
    },
    session::{Event, Millis, Reason, Status},
};

/// Claude Code writes lines up to a tenth of a second late, so nothing is concluded from a shorter silence than this.
const GRACE: Millis = 500;

impl Interpreter {
    /// Notes that the model has ended its turn. The run ends too, unless the agent has children at work to wait for.
    pub(super) fn end_turn(&mut self, index: usize, at: Millis) {
        self.states[index].turn_end = TurnEnd::Sure;
        if self.awaited(index).next().is_none() {
            self.finish(index, at, Status::Done, None, None);
        }
    }

    /// Ends an agent's current run or, if the run has ended already, corrects its status.
    pub(super) fn finish(
        &mut self,
        index: usize,
        at: Millis,
        status: Status,
        reason: Option<Reason>,
        report: Option<Arc<str>>,
    ) {
        let agent = self.agent(index);
        // An agent that was told to stop and then reports by itself counts as done. It counts as stopped if it has
        // children, was resumed or is a teammate, because then the stop may have cut work short.
        let stop_had_effect = agent.runs.len() > 1 || !agent.children.is_empty() || agent.spawn.teammate;
        let (status, reason) = match self.requested_stop(index) {
            Some(stop) if status == Status::Done && stop_had_effect && agent.is_at_work() => {
                (Status::Stopped, Some(stop))
            }
            stop if status == Status::Stopped => (status, reason.or(stop)),
            _ => (status, reason),
        };
        let goes_idle = agent.spawn.teammate && status == Status::Done && !self.states[index].is_leaving;
        if agent.is_idle() {
            if !goes_idle {
                self.emit(index, at, Event::status(status, reason));
            }
            return;
        }
        if !agent.is_at_work() {
            // Claude Code calls most ends "completed", so any other status for the same run is the more exact one.
            let is_more_exact = status != agent.status
                && (agent.status == Status::Done || (agent.status, status) == (Status::Failed, Status::Stopped));
            // An agent's own transcript blames the user for any stop, also for one by TaskStop.
            let corrects_reason = agent.reason == Some(Reason::User) && reason == Some(Reason::Agent);
            if (is_more_exact || corrects_reason) && !agent.runs.is_empty() {
                self.emit(index, at, Event::status(status, reason));
            }
            return;
        }
        let run = agent.runs.len().saturating_sub(1);
        let state = &mut self.states[index];
        state.asking = None;
        state.is_at_pause = false;
        state.asks_for_another = false;
        state.files.clear();
        let is_cut_off = matches!(status, Status::Stopped | Status::Interrupted) || state.is_leaving;
        if std::mem::take(&mut state.awaits_reply) && is_cut_off {
            self.bill_unrecorded(index, at);
        }
        self.emit(index, at, if goes_idle { Event::idle() } else { Event::status(status, reason) });
        if let Some(parent) = self.parentage.nodes[index].parent {
            self.outlines[index].items.push(OutlineItem::Report { run, text: report });
            self.states[parent].last_active = self.states[parent].last_active.max(at);
            self.refresh_status(parent, at);
        }
    }

    /// Applies the result of an Agent call, which says either that the child has ended or that it is in the background.
    pub(super) fn apply_agent_result(&mut self, index: usize, at: Millis, call: &str, outcome: AgentCallResult) {
        self.team.note_spawn(at, &outcome);
        let Some(agent_call) = self.parentage.calls.get(call).filter(|agent_call| agent_call.caller == index) else {
            return;
        };
        let resumed = || self.parentage.index_of(outcome.agent.as_ref()?).filter(|named| *named != MAIN);
        let Some(child) = agent_call.child.or_else(resumed) else {
            if outcome.run_end.is_some() {
                self.parentage.missed.insert(call.into());
            }
            return;
        };
        let Some(run_end) = outcome.run_end else {
            self.emit_spawn(child, at);
            if !self.agent(child).spawn.background {
                self.emit(child, at, Event::Backgrounded);
            }
            return;
        };
        let run = self.apply_run_end(index, child, at, &run_end);
        if let Some(usage) = outcome.last_usage {
            self.bill_final(child, at, usage);
        }
        self.deliver(index, at, call.into(), (child, run), run_end.tokens);
    }

    /// Applies a notice, found in the transcript of the agent at `index`, that background work has ended.
    pub(super) fn notify(&mut self, index: usize, at: Millis, notice: &TaskNotice) {
        for task in &notice.tasks {
            if let Some(run) = self.workflows.get(task) {
                let in_run = |node: &usize| self.parentage.nodes[*node].folder == *run;
                for node in self.at_work().into_iter().filter(in_run).collect::<Vec<_>>() {
                    self.apply_run_end(index, node, at, &RunEnd { report: None, ..notice.run_end.clone() });
                }
            }
            let Some(child) = self.addressee(task) else {
                self.parentage.missed.insert(task.clone());
                continue;
            };
            if child == MAIN {
                continue;
            }
            // By the time a queued notice is delivered, the agent may be at work on its next run.
            let queued =
                if notice.delivered { self.states[child].notices.get(&notice.fingerprint).copied() } else { None };
            let run = queued.unwrap_or_else(|| self.apply_run_end(index, child, at, &notice.run_end));
            if notice.delivered {
                self.deliver(index, at, notice.fingerprint.to_string(), (child, run), notice.run_end.tokens);
            } else {
                self.states[child].notices.insert(notice.fingerprint, run);
            }
        }
    }

    /// Ends the run of `child` that `run_end` is about, and returns the number of that run.
    fn apply_run_end(&mut self, recipient: usize, child: usize, at: Millis, run_end: &RunEnd) -> usize {
        self.emit_spawn(child, at);
        // If the times are equal, the child's lines are still played before its parent's news of them.
        if self.parentage.lineage(child).skip(1).any(|above| above == recipient) {
            self.play_until(child, at);
        }
        let runs = &self.agent(child).runs;
        let run = runs.iter().rposition(|run| run.started <= at).unwrap_or(0);
        if run + 1 == runs.len() {
            self.finish(child, at, run_end.status, run_end.reason.clone(), run_end.report.clone());
            self.states[child].closed = Some(at);
        }
        run
    }

    /// Records that the report of a child's run has entered the window of the agent at `index`.
    fn deliver(&mut self, index: usize, at: Millis, key: String, (child, run): (usize, usize), tokens: u64) {
        self.outlines[index].reports.insert(key, (self.parentage.nodes[child].id.clone(), run));
        self.emit(child, at, Event::Delivered { run, tokens });
    }

    /// Ends the previous turn of `main`. A new prompt shows that the turn is over, and that no foreground agent
    /// outlived it.
    pub(super) fn close_earlier_turn(&mut self, at: Millis) {
        for index in self.at_work() {
            let in_foreground = |above: usize| {
                let spawn = &self.agent(above).spawn;
                above == MAIN || !spawn.background && spawn.call.is_some()
            };
            let state = &self.states[index];
            let is_over = state.last_active < at && self.parentage.nodes[index].steps.is_empty();
            if index == MAIN && state.turn_end != TurnEnd::No && self.awaited(MAIN).next().is_none() {
                self.finish(MAIN, state.last_active, Status::Done, None, None);
            } else if index != MAIN && is_over && self.parentage.lineage(index).all(in_foreground) {
                self.finish(index, state.last_active, Status::Interrupted, Some(Reason::ProcessEnded), None);
            }
        }
    }

    /// Ends the runs of a running session that have evidently ended although no line says so. Returns when to check
    /// again.
    pub fn infer_from_silence(&mut self, process: Option<&Process>, now: Millis) -> Option<Millis> {
        let mut deadline = None;
        for index in self.at_work() {
            let quiet_since = self.states[index].last_active;
            let idle = process.filter(|process| process.is_idle() && process.status_at >= quiet_since);
            let written = self.parentage.nodes[index].sidecar.written;
            // A resume clears the sidecar's flags, but perhaps a moment after the run's first line.
            let ending = self.likely_ending(index, written + GRACE >= quiet_since).or_else(|| match idle?.started_at {
                Some(start) if start > quiet_since => Some((Status::Interrupted, Some(Reason::ProcessEnded))),
                _ if index == MAIN && self.awaited(MAIN).next().is_none() => Some((Status::Done, None)),
                _ => None,
            });
            let due = quiet_since.max(written).max(idle.map_or(0, |idle| idle.status_at)) + GRACE;
            match ending {
                Some((status, reason)) if due <= now => self.finish(index, quiet_since, status, reason, None),
                Some(_) => deadline = deadline.into_iter().chain([due]).min(),
                None => {}
            }
        }
        if let Some(process) = process {
            self.update_approvals(process, now);
        }
        deadline
    }

    /// Updates who waits for an approval. The process's file says whether anyone does, and only the hook says which
    /// agent.
    fn update_approvals(&mut self, process: &Process, now: Millis) {
        let at_work = self.at_work();
        for &index in &at_work {
            self.states[index].asking.take_if(|(since, _)| !process.is_waiting() && process.status_at > *since);
        }
        let is_unclaimed = at_work.iter().all(|&index| self.states[index].asking.is_none());
        self.states[MAIN].asks_for_another = process.is_waiting() && is_unclaimed;
        for index in at_work {
            self.refresh_status(index, now);
        }
    }

    /// Closes a session whose process is gone. Each agent that has not evidently ended was interrupted, and so were its
    /// ancestors.
    pub fn close(&mut self) {
        let mut interrupted = HashSet::new();
        for index in self.at_work() {
            let ending = self
                .likely_ending(index, true)
                .filter(|(status, _)| *status == Status::Stopped || !interrupted.contains(&index));
            if ending.is_none() && self.agent(index).spawn.agent_type != INTERNAL {
                interrupted.extend(self.parentage.lineage(index));
            }
            let (status, reason) = ending.unwrap_or((Status::Interrupted, Some(Reason::ProcessEnded)));
            self.finish(index, self.states[index].last_active, status, reason, None);
        }
        let at = self.session.updated;
        for index in self.teammates_present() {
            self.dismiss(index, at);
        }
        if !interrupted.is_empty() && self.session.main().status != Status::Interrupted {
            self.emit(MAIN, at, Event::status(Status::Interrupted, Some(Reason::ProcessEnded)));
        }
        self.emit(MAIN, at, Event::Closed);
    }

    /// How an agent's run has probably ended, going by its last reply and its sidecar, or `None` if it may be at work.
    fn likely_ending(&self, index: usize, trust_sidecar: bool) -> Option<(Status, Option<Reason>)> {
        let node = &self.parentage.nodes[index];
        let state = &self.states[index];
        let is_set = |stop: Option<bool>| trust_sidecar && stop == Some(true);
        let is_finished = is_set(node.sidecar.finished) && !state.awaits_reply;
        if is_set(node.sidecar.stopped_by_user) {
            return Some((Status::Stopped, Some(Reason::User)));
        }
        match state.turn_end {
            _ if state.is_leaving => Some((Status::Done, None)),
            _ if self.awaited(index).next().is_some() => None,
            TurnEnd::Sure => Some((Status::Done, None)),
            // Nobody will be told of the end of an agent that no call started.
            TurnEnd::Maybe if node.call.is_none() => Some((Status::Done, None)),
            _ if is_finished && state.has_fresh_result => Some((Status::Partial, Some(Reason::TurnLimit))),
            _ if is_finished => Some((Status::Done, None)),
            _ => None,
        }
    }
}
