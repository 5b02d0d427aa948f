//! New agent files, from a template or from an agent that has run.

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common,
    config::AgentDefinition,
    protocol::{AgentSeed, Scope},
    session::{Level, Mode},
};

impl Supervisor {
    /// Writes a new agent file on another thread, and answers with its path.
    pub fn create_agent(&mut self, name: &str, from: AgentSeed) -> Result<(), String> {
        let like = match &from {
            AgentSeed::Run(id) => Some(self.definition_like(self.log.index_of(id)?)?),
            _ => None,
        };
        let write =
            common::agent_file_writer(&mut self.log, self.config.environment().clone(), name.into(), from, like);
        self.spawn_blocking(move || match write() {
            Ok(change) => SupervisorMessage::Change(change),
            Err(why) => SupervisorMessage::Toast(Level::Warning, why),
        });
        Ok(())
    }

    /// A definition that does what this agent did, and is no stronger than it was.
    /// The brief is still to be added to its prompt.
    fn definition_like(&self, index: usize) -> Result<AgentDefinition, String> {
        let agent = self.log.agent(index);
        let worker = &self.workers[index];
        let own = match worker.definition.as_deref() {
            Some(own) if own.hooks.guards_tools() => {
                return Err("Hooks in its file guard it; copy that file instead.".into());
            }
            Some(own) => own.clone(),
            None if agent.is_fork() => AgentDefinition::default(),
            None => return Err("Its agent file is gone, and its limits with it; put it back first.".into()),
        };

        // Claude Code may read the file too, and cannot make a shell read-only.
        let tools = agent.profile.tools.iter().filter(|tool| !own.read_only || *tool != "Bash");
        let binding = self.definitions_above(index).map(AsRef::as_ref).chain([&own]);
        Ok(AgentDefinition {
            description: agent.spawn.description.clone(),
            prompt: if own.scope == Scope::BuiltIn { String::new() } else { format!("{}\n\n", own.prompt) },
            tools: Some(tools.flat_map(|tool| own.entries_for(tool)).collect()),
            disallowed_tools: binding.flat_map(|above| above.disallowed_tools.clone()).collect(),
            model: Some(agent.profile.model.clone()),
            permission_mode: own.permission_mode.filter(|mode| matches!(mode, Mode::Plan | Mode::DontAsk)),
            isolation_worktree: worker.isolated,
            ..own
        })
    }
}
