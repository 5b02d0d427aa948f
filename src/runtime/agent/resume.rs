//! Starts an ended subagent again, with its history.

use serde_json::Value;

use super::{spawn::SpawnRequest, worker::Phase};
use crate::{
    runtime::{
        MAIN,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{Conversation, Entry, Event, Status, format},
};

/// What a resumed agent goes on from.
pub enum SavedHistory {
    Conversation(Conversation),
    /// The agent was still queued when its process ended. It has no transcript, but its parent's call has the task.
    Task {
        brief: String,
        isolated: bool,
    },
}

impl Supervisor {
    /// Starts an ended subagent again, in the background, with its history. `by` is `None` for the user.
    pub fn resume(&mut self, index: usize, by: Option<usize>) -> Result<(), String> {
        let agent = self.log.agent(index);
        let Some(parent) = agent.parent else { return Ok(()) };
        if agent.spawn.one_shot {
            return Err(format!("{} answers once and cannot be resumed; start a new one.", agent.spawn.agent_type));
        }
        let is_lost = |other: &&crate::session::Agent| {
            other.index != MAIN && !other.is_fork() && self.workers[other.index].definition.is_none()
        };
        if let Some(lost) = self.log.session().lineage(agent).find(is_lost) {
            return Err(format!(
                "The agent file of `{}` is gone, and its limits with it; put it back to resume.",
                lost.spawn.agent_type
            ));
        }
        self.admit(parent, &agent.spawn.agent_type)?;
        if !self.config.is_attended() && agent.budget.is_spent(&agent.subtree) {
            return Err(format!("Its budget is spent: {}.", format::budget(&agent.budget, &agent.subtree)));
        }
        let worker = &mut self.workers[index];
        worker.is_history_on_disk = worker.conversation.is_none() && worker.brief.is_none();
        if self.log.agent(index).profile.model.is_empty() {
            self.set_profile(index, &SpawnRequest { parent, ..SpawnRequest::default() });
        }
        if !self.log.agent(index).spawn.background {
            self.record_event(index, Event::Backgrounded);
        }
        let resumer = by.filter(|resumer| *resumer != parent && !self.is_within(*resumer, index));
        self.due.extend(self.waits.resumed(index, parent, resumer));
        self.due.insert(parent);
        self.start_run(index);
        Ok(())
    }

    /// Whether the agent is `root` or one of its descendants.
    pub fn is_within(&self, index: usize, root: usize) -> bool {
        self.log.session().lineage(self.log.agent(index)).any(|above| above.index == root)
    }

    /// Starts the job that reads a resumed agent's transcript.
    pub fn load_history(&mut self, index: usize) {
        let agent = self.log.agent(index);
        let id = agent.id.clone();
        let spawn = agent.spawn.clone();
        let read_own = self.log.conversation_reader(&id);
        let read_parents = self.log.transcript_reader(&spawn.parent);
        let read = move || {
            let latest = read_own().map_err(|error| format!("Cannot read the agent's transcript: {error}"))?;
            if let Some(conversation) = latest {
                return Ok(SavedHistory::Conversation(conversation));
            }
            let entries = read_parents().unwrap_or_default();
            let calls = entries.iter().filter_map(Entry::message).flat_map(|message| message.tool_uses());
            let call = calls.filter(|call| Some(&call.id) == spawn.call.as_ref()).last();
            let input = call.map_or(&Value::Null, |call| &call.input);
            let brief =
                input["prompt"].as_str().ok_or("The agent never began, and its task was not saved; start it anew.")?;
            Ok(SavedHistory::Task { brief: brief.into(), isolated: input["isolation"] == "worktree" })
        };
        self.enter(index, Phase::Preparing);
        self.start_job(index, async move {
            JobEvent::Loaded(tokio::task::spawn_blocking(read).await.unwrap_or_else(|panic| Err(panic.to_string())))
        });
    }

    /// Takes the result of `load_history`. If there is nothing to go on from, the run ends as interrupted.
    pub fn history_loaded(&mut self, index: usize, history: Result<SavedHistory, String>) {
        self.enter(index, Phase::Ready);
        let worker = &mut self.workers[index];
        worker.is_history_on_disk = false;
        match history {
            Ok(SavedHistory::Conversation(conversation)) => worker.take_up(Some(conversation)),
            Ok(SavedHistory::Task { brief, isolated }) => {
                worker.brief = Some(brief);
                worker.isolated |= isolated;
            }
            Err(error) => self.fail_to_begin(index, Status::Interrupted, error),
        }
    }
}
