//! What an agent is, given its file, its ancestors and the session: its model, mode, tools, hooks and folder.

use std::{path::PathBuf, sync::Arc};

use super::{
    agent_tools,
    hooks::{self, HookContext, HookEvent, HookOutcome},
    spawn::Order,
    supervisor::Supervisor,
};
use crate::{
    config::{AgentDefinition, Hooks},
    process::Scope,
    session::{Equipment, Event, Level, Mode, ToolSpec, ToolUse},
    tools::{self, mcp::Servers},
};

/// The search tool's name in files and rules, and the name that the API requires.
pub const WEB_SEARCH: (&str, &str) = ("WebSearch", "web_search");

/// The hooks in force for one agent.
#[derive(Clone)]
pub struct HookSet {
    sets: Vec<Arc<Hooks>>,
    context: HookContext,
    /// The agent's own, where the context has the session's.
    transcript_path: String,
}

impl HookSet {
    pub async fn run(&self, event: HookEvent<'_>) -> HookOutcome {
        hooks::run(&self.sets, &self.context, event).await
    }

    pub async fn after(&self, call: &ToolUse, result: &str, is_error: bool) -> HookOutcome {
        let (tool, input, id) = (call.name.as_str(), &call.input, call.id.as_str());
        match is_error {
            true => self.run(HookEvent::PostToolUseFailure { tool, input, id, error: result }).await,
            false => self.run(HookEvent::PostToolUse { tool, input, id, response: result }).await,
        }
    }

    pub async fn at_stop(&self, active: bool, last_message: &str) -> HookOutcome {
        let transcript_path = &self.transcript_path;
        match self.context.agent {
            Some(_) => self.run(HookEvent::SubagentStop { active, last_message, transcript_path }).await,
            None => self.run(HookEvent::Stop { active, last_message }).await,
        }
    }
}

fn overrides_agents(mode: Mode) -> bool {
    matches!(mode, Mode::BypassPermissions | Mode::AcceptEdits | Mode::Auto)
}

impl Supervisor {
    pub fn definitions_above(&self, index: usize) -> impl Iterator<Item = &Arc<AgentDefinition>> {
        let lineage = self.session.lineage(&self.session.agents[index]);
        lineage.skip(1).filter_map(|agent| self.workers[agent.index].definition.as_ref())
    }

    /// A permissive session overrides an agent's own mode. Plan mode binds every descendant.
    pub fn mode(&self, index: usize) -> Mode {
        let session = self.session.mode;
        let subagents = self.session.lineage(&self.session.agents[index]).filter(|agent| agent.index != 0);
        let own = |agent: &crate::session::Agent| {
            self.workers[agent.index].definition.as_ref()?.permission_mode.filter(|_| !agent.is_fork())
        };
        let modes: Vec<_> = subagents.map(own).collect();
        match session {
            _ if overrides_agents(session) => session,
            _ if session == Mode::Plan || modes.contains(&Some(Mode::Plan)) => Mode::Plan,
            _ if self.session.agents[index].is_fork() => self.mode(self.session.agents[index].parent.unwrap_or(0)),
            _ => modes.first().copied().flatten().unwrap_or(session),
        }
    }

    pub fn set_mode(&mut self, mode: Mode) {
        if mode == Mode::BypassPermissions && self.setup.config.settings.disable_bypass {
            return self
                .notify(Level::Warning, "The settings forbid bypassPermissions (disableBypassPermissionsMode).");
        }
        if mode == Mode::Auto {
            self.note(0, Level::Warning, "brood has no classifier, so auto mode behaves as acceptEdits.");
        }
        self.emit(0, Event::ModeSet(mode));
        self.equip_main();
        let subagents: Vec<_> = self.session.at_work().filter(|agent| agent.index != 0 && !agent.is_fork()).collect();
        let told = subagents.into_iter().filter_map(|agent| {
            let note = self.override_note(self.workers[agent.index].definition.as_ref()?)?;
            let mut equipment = Some(agent.equipment.clone()).filter(|equipment| !equipment.notes.contains(&note))?;
            equipment.notes.push(note);
            Some((agent.index, equipment))
        });
        for (index, equipment) in told.collect::<Vec<_>>() {
            self.emit(index, Event::Equipped(equipment));
        }
    }

    /// For an agent's details, if the session's mode sets aside the one in its file.
    fn override_note(&self, definition: &AgentDefinition) -> Option<String> {
        let session = self.session.mode;
        let own = definition.permission_mode.filter(|own| *own != session)?;
        (overrides_agents(session) || session == Mode::Plan)
            .then(|| format!("its permissionMode {} is overridden by the session's {}", own.name(), session.name()))
    }

    /// Brings the main conversation's model up to date with the user's choice and the mode.
    pub fn equip_main(&mut self) {
        let plans_on_opus =
            self.model_choice.trim().eq_ignore_ascii_case("opusplan") && self.session.mode == Mode::Plan;
        let model = self.services.models.resolve(if plans_on_opus { "opus" } else { &self.model_choice });
        let own_effort = self.workers[0].definition.as_ref().and_then(|agent| agent.effort.clone());
        let effort =
            self.options.effort.clone().or(self.effort(own_effort)).or(self.setup.config.settings.effort.clone());
        let current = &self.session.main().equipment;
        let equipment = Equipment { window: self.services.models.window(&model), model, effort, ..current.clone() };
        if equipment != *current {
            self.emit(0, Event::Equipped(equipment));
        }
    }

    fn effort(&self, own: Option<String>) -> Option<String> {
        self.setup.environment.var("CLAUDE_CODE_EFFORT_LEVEL").map(str::to_lowercase).or(own)
    }

    /// The call's model beats the file's, which beats the variable, which beats the main conversation's.
    pub fn equipment_for(&self, definition: &AgentDefinition, order: &Order) -> Equipment {
        let (environment, models, main) =
            (&self.setup.environment, &self.services.models, &self.session.main().equipment);
        let is_inherit = |name: &str| name.eq_ignore_ascii_case("inherit");
        let variable = environment.var("CLAUDE_CODE_SUBAGENT_MODEL").filter(|name| !is_inherit(name));
        let is_forced = variable.is_some() && environment.is_on("CLAUDE_CODE_SUBAGENT_MODEL_FORCE");
        let is_mains_family = |name: &str| {
            main.model.split('-').any(|part| part.eq_ignore_ascii_case(name)) && models.resolve(name) != name
        };
        let model = match order.model.as_deref().or(definition.model.as_deref()).filter(|_| !is_forced) {
            Some(name) if is_inherit(name) || is_mains_family(name) => main.model.clone(),
            chosen => chosen.or(variable).map_or(main.model.clone(), |name| models.resolve(name)),
        };
        Equipment {
            window: models.window(&model),
            model,
            effort: self.effort(order.effort.clone().or(definition.effort.clone())).or(main.effort.clone()),
            tools: Default::default(),
            notes: self.override_note(definition).into_iter().collect(),
        }
    }

    /// Whether its file, and its ancestors' files and skills, leave an agent this tool.
    pub fn may_have(&self, index: usize, tool: &str) -> bool {
        let worker = &self.workers[index];
        let for_memory = worker.run.memory_folder.is_some() && matches!(tool, "Read" | "Write" | "Edit");
        let is_own =
            worker.definition.as_ref().is_none_or(|agent| agent.offers(tool) || for_memory && agent.memory.is_some());
        let above = self.session.lineage(&self.session.agents[index]).skip(1);
        let mut skills_above = above.flat_map(|agent| &self.workers[agent.index].run.skills);
        is_own
            && !self.definitions_above(index).any(|agent| agent.denies(tool))
            && !skills_above.any(|skill| skill.denies(tool))
    }

    /// The tools of a new conversation.
    pub fn tools(&self, index: usize) -> Vec<ToolSpec> {
        let agent = &self.session.agents[index];
        let is_of_use = |tool: &str| match tool {
            "Agent" => agent.depth < self.setup.depth(),
            "Skill" => index == 0 || self.setup.config.skills.iter().any(|skill| skill.model_invocable),
            // It runs at Anthropic's API, and other servers refuse a request that lists it.
            "WebSearch" => agent.equipment.model.starts_with("claude-"),
            _ => index == 0 || !agent_tools::FOR_MAIN_ALONE.contains(&tool),
        };
        let servers = self.workers[index].run.servers.iter().chain(&self.surround.servers);
        let mut specs: Vec<ToolSpec> = Vec::new();
        for spec in tools::specs().into_iter().chain(agent_tools::specs()).chain(servers.flat_map(Servers::specs)) {
            let is_offered =
                is_of_use(&spec.name) && self.may_have(index, &spec.name) && !self.policy.hides(&spec.name);
            if is_offered && !specs.iter().any(|known| known.name == spec.name) {
                specs.push(spec);
            }
        }
        specs.iter_mut().filter(|spec| spec.name == WEB_SEARCH.0).for_each(|spec| spec.name = WEB_SEARCH.1.into());
        specs
    }

    /// The servers that have this tool: the agent's own, those that a fork shares, or the session's.
    pub fn servers_with(&self, index: usize, tool: &str) -> Option<Servers> {
        let lineage = self.session.lineage(&self.session.agents[index]);
        let own = lineage.filter_map(|agent| self.workers[agent.index].run.servers.as_ref());
        own.chain(&self.surround.servers).find(|servers| tool.starts_with("mcp__") && servers.has(tool)).cloned()
    }

    pub fn hooks(&self, index: usize) -> HookSet {
        let (agent, worker) = (&self.session.agents[index], &self.workers[index]);
        let of_skills = worker.run.skills.iter().map(|skill| skill.hooks.clone());
        let own = worker.definition.iter().map(|definition| definition.hooks.clone()).chain(of_skills);
        let context = HookContext {
            session_id: self.id.to_string(),
            transcript_path: self.journal.transcript_path(&self.session.main().id).unwrap_or_default(),
            cwd: worker.cwd.clone(),
            project_dir: self.setup.environment.cwd.clone(),
            mode: self.mode(index),
            agent: (index != 0).then(|| (agent.id.to_string(), agent.spawn.agent_type.clone())),
            scope: self.scope(&self.owner(index, false)),
        };
        let transcript_path = self.journal.transcript_path(&agent.id).unwrap_or_default().display().to_string();
        HookSet { sets: own.chain([self.setup.config.settings.hooks.clone()]).collect(), context, transcript_path }
    }

    /// Where an agent started, and its children start. Only `main` can move away from it.
    pub fn home_folder(&self, index: usize) -> PathBuf {
        if index == 0 { self.setup.environment.cwd.clone() } else { self.workers[index].cwd.clone() }
    }

    pub fn spill_dir(&self) -> PathBuf {
        self.journal.spill_dir().unwrap_or_else(|| self.setup.environment.data_dir.join("spill"))
    }

    /// Who a process belongs to. Each of main's runs is an owner of its own, so that Esc spares earlier turns' servers.
    pub fn owner(&self, index: usize, in_background: bool) -> String {
        let agent = &self.session.agents[index];
        let run = if index != 0 || in_background { 0 } else { agent.runs.len() };
        format!("{}/{}/{run}", self.id, agent.id)
    }

    pub fn owners(&self, index: usize) -> Vec<String> {
        let agent = &self.session.agents[index];
        let last = if index == 0 { agent.runs.len() } else { 0 };
        (0..=last).map(|run| format!("{}/{}/{run}", self.id, agent.id)).collect()
    }

    pub fn scope(&self, owner: &str) -> Scope {
        self.services.processes.scope(owner, self.setup.vars.clone())
    }

    /// For git, the session's servers and the status line, which no stop should end.
    pub fn session_scope(&self) -> Scope {
        self.scope(self.id.as_str())
    }
}
