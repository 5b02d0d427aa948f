//! Starts an ended subagent again, with its history.

use super::spawn::SpawnRequest;
use crate::{
    runtime::supervisor::Supervisor,
    session::{Conversation, Event, format},
};

impl Supervisor {
    /// Starts an ended subagent again, in the background, with its history. `by` is `None` for the user.
    pub fn resume(&mut self, index: usize, by: Option<usize>) -> Result<(), String> {
        let agent = &self.session.agents[index];
        let Some(parent) = agent.parent else { return Ok(()) };
        if agent.spawn.one_shot {
            return Err(format!("{} answers once and cannot be resumed; start a new one.", agent.spawn.agent_type));
        }
        let is_lost = |other: &&crate::session::Agent| {
            other.index != 0 && !other.is_fork() && self.workers[other.index].definition.is_none()
        };
        if let Some(lost) = self.session.lineage(agent).find(is_lost) {
            return Err(format!(
                "The agent file of `{}` is gone, and its limits with it; put it back to resume.",
                lost.spawn.agent_type
            ));
        }
        self.admit(parent, &agent.spawn.agent_type)?;
        if !self.options.attended && agent.budget.is_spent(&agent.subtree) {
            return Err(format!("Its budget is spent: {}.", format::budget(&agent.budget, &agent.subtree)));
        }
        self.load_conversation(index)?;
        if self.workers[index].conversation.is_none() && self.workers[index].brief.is_none() {
            self.recover_brief(index, parent)?;
        }
        if self.session.agents[index].equipment.model.is_empty() {
            self.set_profile(index, &SpawnRequest { parent, ..SpawnRequest::default() });
        }
        self.record_event(index, Event::Backgrounded);
        // It waits for its descendants, so one of them cannot also wait for it.
        let is_below =
            |resumer: usize| self.session.lineage(&self.session.agents[resumer]).any(|above| above.index == index);
        self.workers[index].resumer = by.filter(|resumer| *resumer != parent && !is_below(*resumer));
        for listener in [Some(parent), self.workers[index].resumer].into_iter().flatten() {
            self.expect(listener, index);
        }
        self.start_run(index);
        Ok(())
    }

    pub fn load_conversation(&mut self, index: usize) -> Result<(), String> {
        if self.workers[index].conversation.is_none() {
            let entries = self.journal.transcript(&self.session.agents[index].id);
            let entries = entries.map_err(|error| format!("Cannot read the agent's transcript: {error}"))?;
            let worker = &mut self.workers[index];
            worker.conversation = Conversation::latest(&entries);
            worker.conversations = worker.conversation.as_ref().map_or(0, |latest| latest.number + 1);
        }
        Ok(())
    }

    /// An agent that was still queued when its process ended has no transcript, but its parent's call has the brief.
    fn recover_brief(&mut self, index: usize, parent: usize) -> Result<(), String> {
        let entries = self.journal.transcript(&self.session.agents[parent].id).unwrap_or_default();
        let mut calls = entries.iter().filter_map(|entry| entry.message()).flat_map(|message| message.tool_uses());
        let call = calls.find(|call| Some(&call.id) == self.session.agents[index].spawn.call.as_ref());
        let brief = call.and_then(|call| call.input["prompt"].as_str());
        let worker = &mut self.workers[index];
        worker.brief = Some(brief.ok_or("It never began, and its task was not saved; start it anew.")?.into());
        worker.isolated |= call.is_some_and(|call| call.input["isolation"] == "worktree");
        Ok(())
    }
}
