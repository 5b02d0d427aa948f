//! Where an agent's jobs run: its folder, its processes, and what its tools, hooks and skills are given.

use std::{path::PathBuf, sync::Arc};

use crate::{
    process::ProcessScope,
    runtime::{
        MAIN,
        context::skills::SkillExpander,
        hooks::{HookContext, HookSet},
        supervisor::Supervisor,
    },
    tools,
};

impl Supervisor {
    /// The folder that the agent started in, and that its children start in. Only `main` can `cd` away from it.
    pub fn home_folder(&self, index: usize) -> PathBuf {
        if index == MAIN { self.config.environment().cwd.clone() } else { self.workers[index].cwd.clone() }
    }

    /// The folder for output that is too long for a window.
    pub fn spill_dir(&self) -> PathBuf {
        self.log.spill_dir().unwrap_or_else(|| self.config.environment().data_dir.join("spill"))
    }

    /// The tag that a stop finds the agent's processes by. Each run of `main` has its own, so that Esc spares the
    /// servers that earlier turns started.
    pub fn owner(&self, index: usize, in_background: bool) -> String {
        let agent = self.log.agent(index);
        let run = if index != MAIN || in_background { 0 } else { agent.runs.len() };
        format!("{}/{}/{run}", self.log.id(), agent.id)
    }

    /// Every tag that `owner` has given this agent's processes.
    pub fn owners(&self, index: usize) -> Vec<String> {
        let agent = self.log.agent(index);
        let last = if index == MAIN { agent.runs.len() } else { 0 };
        (0..=last).map(|run| format!("{}/{}/{run}", self.log.id(), agent.id)).collect()
    }

    /// What starts processes under this tag, with the session's variables.
    pub fn scope(&self, owner: &str) -> ProcessScope {
        self.services.processes.scope(owner, self.config.loaded().vars.clone())
    }

    /// The scope for git, the session's MCP servers and the status line, whose processes no stop should end.
    pub fn session_scope(&self) -> ProcessScope {
        self.scope(self.log.id().as_str())
    }

    /// The hooks of the agent's file, of its active skills and of the settings.
    pub fn hooks(&self, index: usize) -> HookSet {
        let agent = self.log.agent(index);
        let worker = &self.workers[index];
        let of_skills = worker.run.skills.iter().map(|skill| skill.hooks.clone());
        let own = worker.definition.iter().map(|definition| definition.hooks.clone()).chain(of_skills);
        let context = HookContext {
            session_id: self.log.id().to_string(),
            transcript_path: self.log.transcript_path(&self.log.session().main().id).unwrap_or_default(),
            cwd: worker.cwd.clone(),
            project_dir: self.config.environment().cwd.clone(),
            mode: self.mode(index),
            agent: if index == MAIN { None } else { Some((agent.id.to_string(), agent.spawn.agent_type.clone())) },
            scope: self.scope(&self.owner(index, false)),
        };
        let transcript_path = self.log.transcript_path(&agent.id).unwrap_or_default().display().to_string();
        HookSet::new(
            own.chain([self.config.files().settings.hooks.clone()]).collect(),
            context,
            transcript_path,
            self.step_namer(index),
        )
    }

    /// What a tool needs to run for this agent. A call in the background is not cancelled with the run.
    pub fn tool_context(&self, index: usize, in_background: bool) -> tools::Context {
        let worker = &self.workers[index];
        tools::Context {
            cwd: worker.cwd.clone(),
            policy: self.config.policy().clone(),
            scope: self.scope(&self.owner(index, in_background)).with_variables(self.session_start.variables()),
            sandbox: self.sandbox.working().cloned(),
            reach: None,
            seen: worker.seen.clone(),
            shared: self.services.tools.clone(),
            spill_dir: self.spill_dir(),
            progress: Arc::new(|_| {}),
            cancel: if in_background { Default::default() } else { worker.run.cancel.clone() },
        }
    }

    pub fn expander(&self, index: usize) -> SkillExpander {
        let effort = self.log.agent(index).profile.effort.clone();
        SkillExpander::new(
            self.tool_context(index, false),
            self.log.id().to_string(),
            effort,
            self.caller(index, "Bash"),
        )
    }
}
