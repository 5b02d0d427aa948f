//! What is fetched or run before a request: a worktree, servers, instructions, hooks and the user's prompts.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};

use super::{
    initial::{WorkspaceInfo, WorkspaceReading, read_workspace},
    skills::SkillExpander,
    user_prompt::{ExpandedPrompt, PromptExpander},
};
use crate::{
    common::LoadedConfig,
    common::worktree,
    config::{self, AgentDefinition, Memory, Skill},
    process::ProcessScope,
    runtime::{
        hooks::{HookEvent, HookOutcome, HookSet},
        slow_step::StepNamer,
    },
    session::{Block, Origin},
    tools::mcp::Servers,
};

/// How long a user's first prompt waits for MCP servers. A slower one joins the conversation with a later prompt.
const SERVER_WAIT: Duration = Duration::from_secs(5);

/// The steps that one agent needs before its next request. Those that it does not need are empty.
pub struct Preparation {
    pub config: Arc<LoadedConfig>,
    /// The scope for git, which no stop of the agent should end.
    pub session_scope: ProcessScope,
    pub namer: StepNamer,
    pub cwd: PathBuf,
    /// Checks the agent's worktree, and yields a new one if it needed one.
    pub worktree: Option<BoxFuture<'static, Result<Option<worktree::Unclaimed>, String>>>,
    pub wants_workspace: bool,
    /// A reading of the agent's folder that it shares with its siblings.
    pub workspace: Option<WorkspaceReading>,
    pub session_start: Option<BoxFuture<'static, Vec<String>>>,
    pub memory: Option<MemorySource>,
    pub preloaded_skills: Vec<Arc<Skill>>,
    pub skill_expander: SkillExpander,
    /// The hooks to run for SubagentStart.
    pub start_hooks: Option<HookSet>,
    pub prompts: Vec<String>,
    pub prompt_expander: PromptExpander,
    pub servers: Vec<Servers>,
    /// Whether the request may go without a server that is slow to start.
    pub servers_can_join_later: bool,
}

pub enum MemorySource {
    /// The folder that the agent's file asks for.
    Own(Arc<AgentDefinition>),
    /// Claude Code's memory of the project.
    Project,
}

#[derive(Default)]
pub struct Prepared {
    pub worktree: Option<(worktree::Unclaimed, PathBuf)>,
    pub workspace: Option<Arc<WorkspaceInfo>>,
    pub memory: Option<Memory>,
    /// Preloaded skills.
    pub skills: Vec<Block>,
    pub session_start: Vec<String>,
    pub hook: HookOutcome,
    pub expanded_prompts: Vec<ExpandedPrompt>,
}

impl MemorySource {
    /// Blocks while it reads.
    pub fn read(&self, loaded: &LoadedConfig) -> Option<Memory> {
        match self {
            Self::Own(agent) => config::agent_memory(&loaded.environment, agent),
            Self::Project => config::auto_memory(&loaded.environment, &loaded.config),
        }
    }
}

impl Preparation {
    /// Fails only if the worktree cannot be made or used.
    pub async fn run(self) -> Result<Box<Prepared>, String> {
        let mut prepared = Box::<Prepared>::default();
        let mut cwd = self.cwd;
        if let Some(entering) = self.worktree
            && let Some(created) = self.namer.run("git worktree", entering).await?
        {
            cwd = worktree::folder(&created.worktree, &self.config.environment.cwd);
            prepared.worktree = Some((created, cwd.clone()));
        }
        if self.wants_workspace {
            let read_own = || read_workspace(self.config.clone(), self.session_scope, cwd, true).boxed().shared();
            prepared.workspace = Some(self.namer.run("git status", self.workspace.unwrap_or_else(read_own)).await);
        }
        if let Some(hook) = self.session_start {
            prepared.session_start = self.namer.run("SessionStart hook", hook).await;
        }
        if let Some(source) = self.memory {
            prepared.memory = tokio::task::spawn_blocking(move || source.read(&self.config)).await.unwrap_or_default();
        }
        for skill in &self.preloaded_skills {
            let body = self.namer.run("a skill's command", self.skill_expander.expand(skill, "")).await;
            let origin = Origin::Skill { name: Some(skill.name.clone()) };
            prepared.skills.push(Block::text(origin, format!("Skill {}:\n{body}", skill.name)));
        }
        if let Some(hooks) = self.start_hooks {
            prepared.hook = hooks.run(HookEvent::SubagentStart).await;
        }
        for prompt in self.prompts {
            prepared.expanded_prompts.push(self.prompt_expander.read(prompt).await);
        }
        let servers = futures::future::join_all(self.servers.iter().map(Servers::ready));
        let longest_wait = if self.servers_can_join_later { SERVER_WAIT } else { Duration::MAX };
        let _ = self.namer.run("MCP servers", tokio::time::timeout(longest_wait, servers)).await;
        Ok(prepared)
    }
}
