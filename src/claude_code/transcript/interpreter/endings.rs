//! How runs end: by the agent's own lines, by what its parent is told, and failing both, by its sidecar and process.

use std::{collections::HashSet, sync::Arc};

use super::{Interpreter, Item, UNCALLED};
use crate::{
    claude_code::{
        liveness::Process,
        transcript::{
            parentage::MAIN,
            step::{Notice, Outcome, Rest, Verdict},
        },
    },
    session::{AgentId, Event, Millis, Reason, Status},
};

/// Lines land up to a tenth of a second late, so nothing is concluded from a shorter silence than this.
const GRACE: Millis = 500;

impl Interpreter {
    /// The model has said its last word. With children at work the agent only waits.
    pub(super) fn rest(&mut self, place: usize, at: Millis) {
        self.lives[place].rest = Rest::Sure;
        if self.awaited(place).next().is_none() {
            self.finish(place, at, Status::Done, None, None);
        }
    }

    pub(super) fn finish(
        &mut self,
        place: usize,
        at: Millis,
        status: Status,
        reason: Option<Reason>,
        report: Option<Arc<str>>,
    ) {
        let agent = self.agent(place);
        // An agent that was told to stop and then reports by itself is done, unless the stop cost it something.
        let has_lost = agent.runs.len() > 1 || !agent.children.is_empty();
        let (status, reason) = match self.flag(place) {
            Some(flag) if status == Status::Done && has_lost && agent.is_at_work() => (Status::Stopped, Some(flag)),
            flag if status == Status::Stopped => (status, reason.or(flag)),
            _ => (status, reason),
        };
        if !agent.is_at_work() {
            // Claude Code calls most ends "completed", so any other word for the same run is the truer one.
            let is_truer = status != agent.status
                && (agent.status == Status::Done || (agent.status, status) == (Status::Failed, Status::Stopped));
            if is_truer && !agent.runs.is_empty() {
                self.emit(place, at, Event::status(status, reason));
            }
            return;
        }
        let run = agent.runs.len().saturating_sub(1);
        let life = &mut self.lives[place];
        (life.asking, life.asks_for_another) = (None, false);
        life.files.clear();
        if std::mem::take(&mut life.awaits_reply) && matches!(status, Status::Stopped | Status::Interrupted) {
            self.bill_unrecorded(place, at);
        }
        self.emit(place, at, Event::status(status, reason));
        if let Some(parent) = self.family.members[place].parent {
            self.outlines[place].items.push(Item::Report { run, text: report });
            self.lives[parent].last_active = self.lives[parent].last_active.max(at);
            self.refresh(parent, at);
        }
    }

    /// The result of an Agent call.
    pub(super) fn hear_back(&mut self, place: usize, at: Millis, call: &str, outcome: Outcome) {
        let Some(summons) = self.family.calls.get(call).filter(|summons| summons.holder == place) else { return };
        let resumed = || self.family.place(outcome.agent.as_ref()?).filter(|named| *named != MAIN);
        let Some(child) = summons.member.or_else(resumed) else {
            return self.family.missed.extend(outcome.verdict.map(|_| call.into()));
        };
        let Some(verdict) = outcome.verdict else {
            self.announce(child, at);
            if !self.agent(child).spawn.background {
                self.emit(child, at, Event::Backgrounded);
            }
            return;
        };
        let run = self.judge(place, child, at, &verdict);
        if let Some(usage) = outcome.last_usage {
            self.bill_final(child, at, usage);
        }
        self.deliver(place, at, call.into(), (child, run), verdict.tokens);
    }

    pub(super) fn notify(&mut self, place: usize, at: Millis, notice: &Notice) {
        for task in &notice.tasks {
            if let Some(run) = self.workflows.get(task) {
                let in_run = |member: &usize| self.family.members[*member].folder == *run;
                for member in self.at_work().into_iter().filter(in_run).collect::<Vec<_>>() {
                    self.judge(place, member, at, &Verdict { report: None, ..notice.verdict.clone() });
                }
            }
            let Some(child) = self.family.place(&AgentId::new(task)) else {
                self.family.missed.insert(task.clone());
                continue;
            };
            if child == MAIN {
                continue;
            }
            // By the time a queued notice is delivered, the agent may be at work on its next run.
            let queued = self.lives[child].notices.get(&notice.fingerprint).copied().filter(|_| notice.delivered);
            let run = queued.unwrap_or_else(|| self.judge(place, child, at, &notice.verdict));
            if notice.delivered {
                self.deliver(place, at, notice.fingerprint.to_string(), (child, run), notice.verdict.tokens);
            } else {
                self.lives[child].notices.insert(notice.fingerprint, run);
            }
        }
    }

    /// Ends the run that a verdict is about, and returns which that is.
    fn judge(&mut self, hearer: usize, child: usize, at: Millis, verdict: &Verdict) -> usize {
        self.announce(child, at);
        // Where times are equal, a child's lines still come before what its parent heard of them.
        if self.family.lineage(child).skip(1).any(|above| above == hearer) {
            self.play_until(child, at);
        }
        let runs = &self.agent(child).runs;
        let run = runs.iter().rposition(|run| run.started <= at).unwrap_or(0);
        if run + 1 == runs.len() {
            self.finish(child, at, verdict.status, verdict.reason.clone(), verdict.report.clone());
            self.lives[child].closed = Some(at);
        }
        run
    }

    fn deliver(&mut self, place: usize, at: Millis, key: String, (child, run): (usize, usize), tokens: u64) {
        self.outlines[place].reports.insert(key, (self.family.members[child].id.clone(), run));
        self.emit(child, at, Event::Delivered { run, tokens });
    }

    /// A new prompt shows that the turn before it is over, and that nothing in the foreground outlived it.
    pub(super) fn close_earlier_turn(&mut self, at: Millis) {
        for place in self.at_work() {
            let in_foreground = |above: usize| {
                let spawn = &self.agent(above).spawn;
                above == MAIN || !spawn.background && spawn.call.is_some()
            };
            let life = &self.lives[place];
            let is_over = life.last_active < at && self.family.members[place].steps.is_empty();
            if place == MAIN && life.rest != Rest::No && self.awaited(MAIN).next().is_none() {
                self.finish(MAIN, life.last_active, Status::Done, None, None);
            } else if place != MAIN && is_over && self.family.lineage(place).all(in_foreground) {
                self.finish(place, life.last_active, Status::Interrupted, Some(Reason::ProcessEnded), None);
            }
        }
    }

    /// Draws the conclusions that no line states, for a session that runs. Returns when to do so again.
    pub fn settle(&mut self, process: Option<&Process>, now: Millis) -> Option<Millis> {
        let mut deadline = None;
        for place in self.at_work() {
            let quiet_since = self.lives[place].last_active;
            let idle = process.filter(|process| process.is_idle() && process.status_at >= quiet_since);
            let written = self.family.members[place].sidecar.written;
            // A resume clears the sidecar's flags, but perhaps a moment after the run's first line.
            let ending = self.likely_ending(place, written + GRACE >= quiet_since).or_else(|| match idle?.started_at {
                Some(start) if start > quiet_since => Some((Status::Interrupted, Some(Reason::ProcessEnded))),
                _ => (place == MAIN && self.awaited(MAIN).next().is_none()).then_some((Status::Done, None)),
            });
            let due = quiet_since.max(written).max(idle.map_or(0, |idle| idle.status_at)) + GRACE;
            match ending {
                Some((status, reason)) if due <= now => self.finish(place, quiet_since, status, reason, None),
                Some(_) => deadline = deadline.into_iter().chain([due]).min(),
                None => {}
            }
        }
        if let Some(process) = process {
            self.settle_approvals(process, now);
        }
        deadline
    }

    /// The process says whether it waits for permission, and only the hook says for whom.
    fn settle_approvals(&mut self, process: &Process, now: Millis) {
        let at_work = self.at_work();
        for &place in &at_work {
            self.lives[place].asking.take_if(|(since, _)| !process.is_waiting() && process.status_at > *since);
        }
        let is_unclaimed = at_work.iter().all(|&place| self.lives[place].asking.is_none());
        self.lives[MAIN].asks_for_another = process.is_waiting() && is_unclaimed;
        at_work.into_iter().for_each(|place| self.refresh(place, now));
    }

    /// The process is gone: whoever has not evidently ended was interrupted, and `main` with them.
    pub fn close(&mut self) {
        let mut bereft = HashSet::new();
        for place in self.at_work() {
            let ending = self
                .likely_ending(place, true)
                .filter(|(status, _)| *status == Status::Stopped || !bereft.contains(&place));
            if ending.is_none() && self.agent(place).spawn.agent_type != UNCALLED {
                bereft.extend(self.family.lineage(place));
            }
            let (status, reason) = ending.unwrap_or((Status::Interrupted, Some(Reason::ProcessEnded)));
            self.finish(place, self.lives[place].last_active, status, reason, None);
        }
        let at = self.session.updated;
        if !bereft.is_empty() && self.session.main().status != Status::Interrupted {
            self.emit(MAIN, at, Event::status(Status::Interrupted, Some(Reason::ProcessEnded)));
        }
        self.emit(MAIN, at, Event::Closed);
    }

    fn likely_ending(&self, place: usize, trust_sidecar: bool) -> Option<(Status, Option<Reason>)> {
        let (member, life) = (&self.family.members[place], &self.lives[place]);
        let is_set = |flag: Option<bool>| trust_sidecar && flag == Some(true);
        let is_finished = is_set(member.sidecar.finished) && !life.awaits_reply;
        if is_set(member.sidecar.stopped_by_user) {
            return Some((Status::Stopped, Some(Reason::User)));
        }
        match life.rest {
            _ if self.awaited(place).next().is_some() => None,
            Rest::Sure => Some((Status::Done, None)),
            // Nobody will be told of the end of an agent that no call started.
            Rest::Maybe if member.call.is_none() => Some((Status::Done, None)),
            _ if is_finished && life.has_fresh_result => Some((Status::Partial, Some(Reason::TurnLimit))),
            _ => is_finished.then_some((Status::Done, None)),
        }
    }
}
