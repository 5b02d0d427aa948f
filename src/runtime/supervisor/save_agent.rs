//! New agent files, from a template or from an agent that has run.

use super::Supervisor;
use crate::{
    config::{self, AgentDefinition, Seed},
    protocol::{AgentSeed, Change, Scope},
    session::{Mode, Origin},
};

impl Supervisor {
    pub fn create_agent(&mut self, name: &str, from: AgentSeed) -> Result<(), String> {
        let seed = match from {
            AgentSeed::Blank => Seed::Blank,
            AgentSeed::Reviewer => Seed::Reviewer,
            AgentSeed::TestRunner => Seed::TestRunner,
            AgentSeed::Run(id) => Seed::Run(self.definition_like(self.place(&id)?)?.into()),
        };
        let path =
            config::create_agent_file(&self.setup.environment, name, &seed).map_err(|error| format!("{error:#}"))?;
        self.send_change(Change::AgentFile(path.display().to_string()));
        Ok(())
    }

    /// A definition that does what this agent did, and is no stronger than it was.
    fn definition_like(&self, index: usize) -> Result<AgentDefinition, String> {
        let (agent, worker) = (&self.session.agents[index], &self.workers[index]);
        let own = match worker.definition.as_deref() {
            Some(own) if own.hooks.guards_tools() => {
                return Err("Hooks in its file guard it; copy that file instead.".into());
            }
            Some(own) => own.clone(),
            None if agent.is_fork() => AgentDefinition::default(),
            None => return Err("Its agent file is gone, and its limits with it; put it back first.".into()),
        };
        let entries =
            self.journal.transcript(&agent.id).map_err(|error| format!("Cannot read the transcript: {error}"))?;
        let mut blocks = entries.iter().filter_map(|entry| entry.message()).flat_map(|message| &message.blocks);
        let brief = blocks.find(|block| block.origin == Origin::Brief).and_then(|block| block.content.as_text());
        let brief = brief.ok_or("That agent has no brief to save.")?;
        // Claude Code may read the file too, and cannot make a shell read-only.
        let tools = agent.equipment.tools.iter().filter(|tool| !own.read_only || *tool != "Bash");
        let binding = self.definitions_above(index).map(AsRef::as_ref).chain([&own]);
        Ok(AgentDefinition {
            description: agent.spawn.description.clone(),
            prompt: if own.scope == Scope::BuiltIn { brief.into() } else { format!("{}\n\n{brief}", own.prompt) },
            tools: Some(tools.flat_map(|tool| own.entries_for(tool)).collect()),
            disallowed_tools: binding.flat_map(|above| above.disallowed_tools.clone()).collect(),
            model: Some(agent.equipment.model.clone()),
            permission_mode: own.permission_mode.filter(|mode| matches!(mode, Mode::Plan | Mode::DontAsk)),
            isolation_worktree: worker.isolated,
            ..own
        })
    }
}
