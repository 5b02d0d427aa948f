//! Shows what the hook does to agents: the pauses that are in force, and the approvals that it holds.

use super::Interpreter;
use crate::session::{AgentId, Event, Millis, Question, Reason};

impl Interpreter {
    pub(super) fn set_pause(&mut self, index: usize, at: Millis, reason: Option<Reason>) {
        self.emit(index, at, reason.clone().map_or(Event::Unpaused, Event::Paused));
        self.states[index].pause = reason.map(|reason| (at, reason));
        for index in self.at_work() {
            if self.pause_on(index).is_none() {
                self.states[index].is_at_pause = false;
            }
            self.refresh_status(index, at);
        }
    }

    /// Why the hook would keep an agent waiting, if it would.
    pub(super) fn pause_on(&self, index: usize) -> Option<&Reason> {
        self.parentage.lineage(index).find_map(|above| {
            let (_, reason) = self.states[above].pause.as_ref()?;
            if above == index || *reason != Reason::Loop { Some(reason) } else { None }
        })
    }

    /// Ends the pauses that have outlasted their screens. `screens_open_since` is asked only if there is a pause.
    pub fn end_lapsed_pauses(&mut self, screens_open_since: impl FnOnce() -> Option<Millis>) {
        if self.states.iter().all(|state| state.pause.is_none()) {
            return;
        }
        let since = screens_open_since().unwrap_or(Millis::MAX);
        for index in 0..self.states.len() {
            if self.states[index].pause.as_ref().is_some_and(|(at, _)| *at < since) {
                self.set_pause(index, self.session.updated, None);
            }
        }
    }

    /// Whether an agent can still be waiting for an approval that it asked for at `asked_at`.
    pub fn may_be_asking(&self, agent: &AgentId, asked_at: Millis) -> bool {
        let Some(index) = self.parentage.index_of(agent) else { return false };
        self.agent(index).is_at_work() && self.states[index].last_request <= asked_at
    }

    /// Adds a held approval to the session's questions or, with `None`, removes it.
    pub fn set_question(&mut self, agent: &AgentId, at: Millis, id: u64, question: Option<Question>) {
        let Some(index) = self.parentage.index_of(agent) else { return };
        self.emit(index, at, question.map_or(Event::Resolved { id }, |question| Event::Asked { id, question }));
        self.refresh_status(index, at);
    }
}
