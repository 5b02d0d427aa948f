//! How the supervisor puts what happens into the session's log.

use std::sync::Arc;

use tokio::time::Instant;

use super::{FRAME, Supervisor};
use crate::{
    runtime::{agent::worker::Phase, now},
    session::{Agent, Delta, Entry, Event, Level, Message, Millis, Origin, Reason, Record, Status},
};

/// How often at least a long stream or command leaves an event, for the stall alarm to see.
const SIGN_OF_LIFE: Millis = 15_000;

impl Supervisor {
    pub fn record_event(&mut self, index: usize, event: Event) {
        let is_unpriced = matches!(&event, Event::Billed(bill) if bill.cost_usd.is_none());
        self.record(Record { at: now(), agent: self.session.agents[index].id.clone(), event });
        if is_unpriced {
            self.warn_of_no_price(index);
        }
    }

    /// The alarm alone would not reach an unattended run.
    fn warn_of_no_price(&mut self, index: usize) {
        let agent = &self.session.agents[index];
        let is_untold = |owner: &&Agent| owner.budget.usd.is_some() && !self.workers[owner.index].warned_of_no_price;
        let untold = self.session.lineage(agent).find(is_untold);
        if let Some(owner) = untold {
            self.workers[owner.index].warned_of_no_price = true;
            let text = format!(
                "{} has no known price, so the dollar budget of {} cannot count it. Give its price in config.toml, \
                 or use a token budget.",
                agent.model(),
                owner.label()
            );
            self.add_note(0, Level::Warning, text);
        }
    }

    pub fn set_status(&mut self, index: usize, status: Status, reason: Option<Reason>) {
        let agent = &self.session.agents[index];
        if (agent.status, &agent.reason) != (status, &reason) {
            self.record_event(index, Event::status(status, reason));
        }
    }

    /// The one way that a conversation grows, and so the one place where a report counts as delivered.
    pub fn append(&mut self, index: usize, message: impl Into<Arc<Message>>) {
        let message = message.into();
        if let Some(conversation) = &mut self.workers[index].conversation {
            conversation.messages.push(message.clone());
        }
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

    pub fn stream(&mut self, index: usize, delta: Delta) {
        let run = &mut self.workers[index].run;
        let is_summary = run.compaction.is_under_way() && matches!(run.phase, Phase::Requesting { .. });
        match &delta {
            Delta::Text(text) if !is_summary => run.draft.push_str(text),
            Delta::Discard => run.draft.clear(),
            _ => {}
        }
        let longest_silence = SIGN_OF_LIFE.min(self.services.guards.stall_seconds.saturating_mul(1_000) / 4);
        if now().saturating_sub(self.session.agents[index].last_event) > longest_silence {
            self.record_event(index, Event::Alive);
        }
        if is_summary || !self.options.attended {
            return;
        }
        if self.deltas.is_empty() {
            self.next_frame = Instant::now() + FRAME;
        }
        let unsent = self.deltas.entry(index).or_default();
        match (unsent.last_mut(), delta) {
            (Some(Delta::Text(text)), Delta::Text(more)) | (Some(Delta::Thinking(text)), Delta::Thinking(more)) => {
                text.push_str(&more)
            }
            (_, delta) => unsent.push(delta),
        }
    }
}
