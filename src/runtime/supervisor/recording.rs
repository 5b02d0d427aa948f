//! How the supervisor puts what happens into the session's log.

use std::sync::Arc;

use super::Supervisor;
use crate::{
    runtime::{MAIN, agent::worker::Phase, slow_step::SlowStep},
    session::{Agent, Delta, Event, Level, Message, Reason, Role, Status},
};

impl Supervisor {
    /// Records that this has just happened to the agent.
    pub fn record_event(&mut self, index: usize, event: Event) {
        let is_unpriced = matches!(&event, Event::Billed(bill) if bill.cost_usd.is_none());
        self.log.record_event(index, event);
        if is_unpriced {
            self.warn_of_no_price(index);
        }
    }

    /// Warns once that a dollar budget cannot count a model. There is an alarm too, but nobody sees it under `-p`.
    fn warn_of_no_price(&mut self, index: usize) {
        let agent = self.log.agent(index);
        let is_untold = |owner: &&Agent| owner.budget.usd.is_some() && !self.workers[owner.index].warned_of_no_price;
        let untold = self.log.session().lineage(agent).find(is_untold);
        if let Some(owner) = untold {
            self.workers[owner.index].warned_of_no_price = true;
            let text = format!(
                "{} has no known price, so the dollar budget of {} cannot count it. Give its price in config.toml, \
                 or use a token budget.",
                agent.model(),
                owner.label()
            );
            self.add_note(MAIN, Level::Warning, text);
        }
    }

    /// Records a status unless the agent already has it. A running agent's reason is its slowest step, if it has one.
    pub fn set_status(&mut self, index: usize, status: Status, mut reason: Option<Reason>) {
        if status == Status::Running
            && let Some(name) = self.workers[index].run.slow_steps.first()
        {
            reason = Some(Reason::Step(name.clone()));
        }
        self.log.set_status(index, status, reason);
    }

    /// Shows on the agent's row that a slow step has begun or ended.
    pub fn note_slow_step(&mut self, index: usize, step: SlowStep) {
        let run = &mut self.workers[index].run;
        if matches!(run.phase(), Phase::Idle) {
            return;
        }
        match step {
            SlowStep::Began(name) => run.slow_steps.push(name),
            SlowStep::Ended(name) => {
                if let Some(place) = run.slow_steps.iter().position(|slow| *slow == name) {
                    run.slow_steps.remove(place);
                }
            }
        }
        // A parent's hook can run while it has no slot, and it must not then read as running.
        if self.log.agent(index).status == Status::Running {
            self.set_status(index, Status::Running, None);
        } else if matches!(run.phase(), Phase::StopHook | Phase::Ending)
            && self.log.agent(index).status == Status::Waiting
        {
            let reason = run.slow_steps.first().cloned().map_or(Reason::Children, Reason::Step);
            self.set_status(index, Status::Waiting, Some(reason));
        }
    }

    /// The one way that a conversation grows.
    pub fn append(&mut self, index: usize, message: impl Into<Arc<Message>>) {
        let message = message.into();
        let run = &mut self.workers[index].run;
        run.reply.add(&message);
        if message.role == Role::Assistant && !run.reply.text().is_empty() {
            run.last_text = run.reply.text().into();
        }
        if let Some(conversation) = &mut self.workers[index].conversation {
            conversation.messages.push(message.clone());
        }
        self.log.append_message(index, message);
    }

    /// Puts a line for the user in an agent's transcript.
    pub fn add_note(&mut self, index: usize, level: Level, text: impl Into<String>) {
        self.log.add_note(index, level, text);
    }

    /// Keeps and publishes a piece of a reply or of a command's output.
    pub fn stream(&mut self, index: usize, delta: Delta) {
        let run = &mut self.workers[index].run;
        let is_summary = run.compaction.is_under_way() && matches!(run.phase(), Phase::Requesting { .. });
        match &delta {
            Delta::Text(text) if !is_summary => run.draft.push_str(text),
            Delta::Discard => run.draft.clear(),
            _ => {}
        }
        self.log.note_output(index, &self.services.guards);
        if !is_summary && self.config.is_attended() {
            self.log.add_delta(index, delta);
        }
    }
}
