//! One agent definition, from a file's header or from `--agents`.

use std::path::PathBuf;

use crate::{
    config::{
        parse::tool_list,
        settings::{hooks::Hooks, servers::AgentServer},
    },
    protocol::Scope,
    session::{Budget, Mode},
};

/// What an agent of one type is told, and what it may do.
#[derive(Clone, Debug, Default)]
pub struct AgentDefinition {
    pub name: String,
    pub description: String,
    pub prompt: String,
    /// The pages that follow the prompt. They are kept apart from it, so that they take no memory until the agent runs.
    pub manual: &'static [&'static str],
    pub scope: Scope,
    pub path: Option<PathBuf>,
    /// The `tools` list as it was written, or `None` for all tools. [`Self::offers`] says what the list means.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// An alias, an id or `inherit`.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub max_turns: Option<u32>,
    pub background: bool,
    pub color: Option<String>,
    /// This is never `BypassPermissions`, which a file cannot grant.
    pub permission_mode: Option<Mode>,
    pub isolation_worktree: bool,
    pub memory: Option<MemoryScope>,
    pub hooks: std::sync::Arc<Hooks>,
    /// The names of the skills to preload.
    pub skills: Vec<String>,
    pub mcp_servers: Vec<AgentServer>,
    pub initial_prompt: Option<String>,
    pub omit_claude_md: bool,
    pub budget: Budget,
    /// The agent can change nothing, not even through its shell, whatever the rules allow.
    pub read_only: bool,
    /// The agent cannot be resumed. Only a built-in agent can have this or `omit_git_status`.
    pub one_shot: bool,
    pub omit_git_status: bool,
    /// The `model` key as it was written, for display.
    pub written_model: Option<String>,
    pub unknown_keys: Vec<String>,
}

impl AgentDefinition {
    /// The prompt, followed by the manual if the agent has one.
    pub fn whole_prompt(&self) -> String {
        match self.manual {
            [] => self.prompt.clone(),
            pages => format!("{}\n\n<manual>\n{}</manual>", self.prompt.trim_end(), pages.join("\n")),
        }
    }

    /// Whether `tools` and `disallowedTools` leave the agent this tool, in whole or in part.
    pub fn offers(&self, tool: &str) -> bool {
        let is_listed = |tools: &Vec<String>| tools.iter().any(|entry| tool_list::covers(entry, tool));
        self.tools.as_ref().is_none_or(is_listed) && !self.denies(tool)
    }

    /// Whether `disallowedTools` names this tool. As in Claude Code, `Bash(git push *)` there removes all of Bash.
    pub fn denies(&self, tool: &str) -> bool {
        self.disallowed_tools.iter().any(|entry| tool_list::covers(entry, tool))
    }

    /// The agent types that `Agent(a, b)` in `tools` limits the agent to, or `None` if there is no such limit.
    pub fn spawnable(&self) -> Option<Vec<String>> {
        let lists: Vec<_> = self.narrowed().filter(|(tool, _)| *tool == "Agent").map(|(_, types)| types).collect();
        if lists.is_empty() {
            return None;
        }
        Some(tool_list::split(&lists.join(",")).unwrap_or_default())
    }

    /// Entries of `tools` such as `Bash(git *)`. A tool named here may be used only for calls that one of them matches.
    pub fn scoped_rules(&self) -> Vec<String> {
        self.narrowed().filter(|(tool, _)| *tool != "Agent").map(|(tool, scope)| format!("{tool}({scope})")).collect()
    }

    /// What the agent has of this tool: its name if it has all of it, the entries that narrow it, or nothing.
    pub fn entries_for(&self, tool: &str) -> Vec<String> {
        if !self.offers(tool) {
            return Vec::new();
        }
        let mut entries = self.scoped_rules();
        entries.retain(|rule| tool_list::covers(rule, tool));
        if entries.is_empty() { vec![tool.into()] } else { entries }
    }

    /// The tool and the scope of each entry with parentheses, except where the same tool is also listed without any.
    pub(super) fn narrowed(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = || self.tools.iter().flatten().map(|entry| tool_list::parts(entry));
        let whole: std::collections::HashSet<_> =
            entries().filter(|(_, scope)| scope.is_none()).map(|(tool, _)| tool).collect();
        entries().filter(move |(tool, _)| !whole.contains(tool)).filter_map(|(tool, scope)| Some((tool, scope?)))
    }
}

/// Where an agent keeps its notes between runs, as its `memory` key says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryScope {
    User,
    Project,
    Local,
}

impl MemoryScope {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "user" => Some(Self::User),
            "project" => Some(Self::Project),
            "local" => Some(Self::Local),
            _ => None,
        }
    }
}
