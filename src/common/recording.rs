//! The things that an engine puts into a session's log, stamped with the time.

use std::sync::Arc;

use super::now;
use crate::{
    protocol::socket::SessionSummary,
    session::{AgentId, Entry, Event, Level, Message, Millis, Origin, Reason, Record, Status, guard::Thresholds},
    store::SessionLog,
};

/// How often at least a long stream or command leaves an event, for the stall alarm to see.
const SIGN_OF_LIFE: Millis = 15_000;

impl SessionLog {
    pub fn index_of(&self, id: &AgentId) -> Result<usize, String> {
        self.session().agent(id).map(|agent| agent.index).ok_or_else(|| format!("There is no agent {id}."))
    }

    pub fn record_event(&mut self, index: usize, event: Event) {
        self.record(Record { at: now(), agent: self.agent(index).id.clone(), event });
    }

    /// Records a status unless the agent already has it.
    pub fn set_status(&mut self, index: usize, status: Status, reason: Option<Reason>) {
        let agent = self.agent(index);
        if agent.status != status || agent.reason != reason {
            self.record_event(index, Event::status(status, reason));
        }
    }

    /// Adds a message to an agent's transcript. This is the one place where a report counts as delivered.
    pub fn append_message(&mut self, index: usize, message: Arc<Message>) {
        self.append_entry(index, Entry::Message(message.clone()));
        for block in &message.blocks {
            if let Origin::Report { agent, run } = &block.origin {
                let event = Event::Delivered { run: *run, tokens: block.content.estimated_tokens() };
                self.record(Record { at: now(), agent: agent.clone(), event });
            }
        }
    }

    /// Puts a line for the user in an agent's transcript.
    pub fn add_note(&mut self, index: usize, level: Level, text: impl Into<String>) {
        self.append_entry(index, Entry::Note { level, text: text.into() });
    }

    /// Writes the rest of the session and lets go of it. A session that is not on disk has no summary.
    pub async fn finish(&mut self) -> Option<SessionSummary> {
        self.changes().close().await;
        let is_whole = self.close().await;
        if !is_whole && !self.is_deleted() {
            self.show_toast(Level::Error, SessionSummary::NOT_WHOLE);
        }
        if !self.is_used() || self.is_in_memory() || self.is_deleted() {
            return None;
        }
        Some(SessionSummary::new(self.session(), is_whole))
    }

    /// Notes that an agent has produced output. Deltas are no events, so the stall alarm would not see them.
    pub fn note_output(&mut self, index: usize, thresholds: &Thresholds) {
        let longest_silence = SIGN_OF_LIFE.min(thresholds.stall_seconds.saturating_mul(1_000) / 4);
        if now().saturating_sub(self.agent(index).last_event) > longest_silence {
            self.record_event(index, Event::Alive);
        }
    }
}
