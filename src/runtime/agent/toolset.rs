//! Which tools an agent is offered, and which MCP servers carry them out.

use std::sync::{Arc, LazyLock};

use crate::{
    config::AgentDefinition,
    runtime::{
        MAIN,
        calls::agent_tool_specs::{self, FOR_MAIN_ALONE},
        supervisor::Supervisor,
        team::is_team_tool,
    },
    session::{Tool, ToolSpec},
    tools::{self, mcp::Servers},
};

/// The search tool's name in files and rules, and the name that the API requires.
pub const WEB_SEARCH: (&str, &str) = ("WebSearch", "web_search");

static BUILT_IN: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| [tools::specs(), agent_tool_specs::specs()].concat());

/// The name that files and rules use for a tool that a conversation offers.
pub fn tool_name(spec: &ToolSpec) -> &str {
    if spec.name() == WEB_SEARCH.1 { WEB_SEARCH.0 } else { spec.name() }
}

impl Supervisor {
    /// The agent files of the agent's ancestors, nearest first.
    pub fn definitions_above(&self, index: usize) -> impl Iterator<Item = &Arc<AgentDefinition>> {
        let lineage = self.log.session().lineage(self.log.agent(index));
        lineage.skip(1).filter_map(|agent| self.workers[agent.index].definition.as_ref())
    }

    /// The file that the agent was started from. A fork has none of its own: it inherits its parent's.
    pub fn own_definition(&self, index: usize) -> Option<&Arc<AgentDefinition>> {
        if self.log.agent(index).is_fork() { None } else { self.workers[index].definition.as_ref() }
    }

    /// Whether the agent's own file, and its ancestors' files and skills, allow it this tool.
    pub fn may_have(&self, index: usize, tool: &str) -> bool {
        let worker = &self.workers[index];
        let for_memory = worker.run.memory_folder.is_some() && matches!(tool, "Read" | "Write" | "Edit");
        let for_team = self.is_teammate(index) && is_team_tool(tool);
        let is_own = worker.definition.as_ref().is_none_or(|agent| {
            agent.offers(tool) || for_memory && agent.memory.is_some() || for_team && !agent.denies(tool)
        });
        let above = self.log.session().lineage(self.log.agent(index)).skip(1);
        let mut skills_above = above.flat_map(|agent| &self.workers[agent.index].run.skills);
        is_own
            && !self.definitions_above(index).any(|agent| agent.denies(tool))
            && !skills_above.any(|skill| skill.denies(tool))
    }

    /// The tools of a new conversation.
    pub fn tools(&self, index: usize) -> Vec<ToolSpec> {
        let agent = self.log.agent(index);
        let is_of_use = |tool: &str| match tool {
            "Agent" => agent.depth < self.config.loaded().depth(),
            "Skill" => index == MAIN || self.config.files().skills.iter().any(|skill| skill.model_invocable),
            // Web search runs at Anthropic's API, and other servers refuse a request that lists it.
            "WebSearch" => agent.profile.model.starts_with("claude-"),
            _ if Tool::named(tool).is_some_and(Tool::is_for_tasks) => {
                agent.spawn.teammate || index == MAIN && self.has_team()
            }
            _ => index == MAIN || !FOR_MAIN_ALONE.contains(&tool),
        };
        let servers = self.workers[index].run.servers.iter().chain(&self.session_services.servers);
        let mut specs: Vec<ToolSpec> = Vec::new();
        for spec in BUILT_IN.iter().cloned().chain(servers.flat_map(Servers::specs)) {
            let is_offered =
                is_of_use(spec.name()) && self.may_have(index, spec.name()) && !self.config.policy().hides(spec.name());
            if is_offered && !specs.iter().any(|known| known.name() == spec.name()) {
                specs.push(spec);
            }
        }
        if self.config.policy().has_sandbox()
            && let Some(bash) = specs.iter_mut().find(|spec| spec.name() == "Bash")
        {
            tools::describe_sandbox(bash);
        }
        if let Some(search) = specs.iter_mut().find(|spec| spec.name() == WEB_SEARCH.0) {
            search.edit(|fields| fields["name"] = WEB_SEARCH.1.into());
        }
        specs
    }

    /// The servers that have this tool: the agent's own, those that a fork shares, or the session's.
    pub fn servers_with(&self, index: usize, tool: &str) -> Option<Servers> {
        let lineage = self.log.session().lineage(self.log.agent(index));
        let own = lineage.filter_map(|agent| self.workers[agent.index].run.servers.as_ref());
        own.chain(&self.session_services.servers)
            .find(|servers| tool.starts_with("mcp__") && servers.has(tool))
            .cloned()
    }
}
