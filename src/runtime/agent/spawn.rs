//! Spawns, forks and resumes, and the one gate that they all pass.

use std::sync::Arc;

use serde_json::json;

use super::worker::Worker;
use crate::{
    common::now,
    config::{AgentDefinition, Skill},
    permissions::Decision,
    runtime::{MAIN, supervisor::Supervisor},
    session::{
        AgentId, AgentProfile, Base, Beginning, Block, Cause, Content, Event, Message, Origin, Reason, Record,
        ResultContent, Spawn, ToolResult, format, guard,
    },
};

pub const FORK: &str = "fork";

/// A request for a new agent.
#[derive(Default)]
pub struct SpawnRequest {
    pub parent: usize,
    pub agent_type: String,
    pub description: String,
    pub brief: String,
    /// The parent's tool call, or `None` if the user starts the agent.
    pub call: Option<String>,
    pub background: bool,
    pub name: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub isolated: bool,
}

impl SpawnRequest {
    /// A background agent under `main`, named after the first words of its task.
    pub fn from_user(agent_type: &str, task: &str) -> Self {
        let description = format::excerpt(task, 40);
        let brief = task.to_owned();
        Self { agent_type: agent_type.into(), description, brief, background: true, ..Self::default() }
    }
}

impl Supervisor {
    /// Refuses a spawn or resume that the depth limit, a deny rule or a budget forbids. A lack of slots or a pause is
    /// no refusal: the agent is created and then waits.
    pub fn admit(&self, parent: usize, agent_type: &str) -> Result<(), String> {
        let agent = self.log.agent(parent);
        let depth = self.config.loaded().depth();
        if agent.depth >= depth {
            return Err(format!("Agents may nest only {depth} deep. Do the work yourself."));
        }
        let input = json!({"subagent_type": agent_type});
        if let Decision::Deny(why) = self.config.policy().decide(&self.caller(parent, "Agent").asker(), "Agent", &input)
        {
            return Err(why);
        }
        match guard::spent_budget(self.log.session(), agent) {
            Some(owner) if !self.config.is_attended() => {
                Err(format!("The budget is spent: {}.", format::budget(&owner.budget, &owner.subtree)))
            }
            _ => Ok(()),
        }
    }

    /// The definitions that this agent may start.
    pub fn spawnable(&self, index: usize) -> impl Iterator<Item = &Arc<AgentDefinition>> {
        let listed = match &self.workers[index].definition {
            Some(agent) if index == MAIN => agent.spawnable(),
            _ => None,
        };
        let is_listed = move |name: &str| {
            listed.as_ref().is_none_or(|listed| listed.iter().any(|one| one.eq_ignore_ascii_case(name)))
        };
        let caller = self.caller(index, "Agent");
        self.config.files().agents().filter(move |agent| {
            let decision = self.config.policy().decide(&caller.asker(), "Agent", &json!({"subagent_type": agent.name}));
            is_listed(&agent.name) && !matches!(decision, Decision::Deny(_))
        })
    }

    fn definition_for(&self, request: &SpawnRequest) -> Result<Arc<AgentDefinition>, String> {
        let found = self.config.files().agent(&request.agent_type);
        self.admit(request.parent, found.map_or(&request.agent_type, |agent| &agent.name))?;
        let is_limited = request.parent == MAIN && self.workers[MAIN].definition.is_some();
        let is_open = |agent: &&Arc<_>| !is_limited || self.spawnable(MAIN).any(|other| Arc::ptr_eq(other, agent));
        found.filter(is_open).cloned().ok_or_else(|| {
            let names: Vec<_> = self.spawnable(request.parent).map(|agent| agent.name.as_str()).collect();
            format!("There is no agent type `{}` to start. The types are: {}.", request.agent_type, names.join(", "))
        })
    }

    /// Creates an agent and queues its first run. Returns its index, or the refusal for whoever asked.
    pub fn spawn(&mut self, request: SpawnRequest) -> Result<usize, String> {
        let parent = self.log.agent(request.parent);
        let is_fork = request.agent_type.eq_ignore_ascii_case(FORK);
        if is_fork && parent.is_fork() {
            return Err("A fork cannot fork. Start an ordinary subagent, or do the work yourself.".into());
        }
        let name = self.name_for(&request)?;
        let teammate = self.starts_teammate(&request);
        let own = if is_fork {
            self.admit(request.parent, FORK).map(|()| None)?
        } else {
            Some(self.definition_for(&request)?)
        };
        let allowed = self.services.guards.spawns_allowed(self.log.session());
        let is_storm =
            request.call.is_some() && self.log.session().agents.len() - self.log.session().agents_at_prompt >= allowed;
        if is_storm && !self.config.is_attended() {
            return Err(format!(
                "{allowed} agents have been started for this prompt, which is the limit. Do the rest yourself."
            ));
        }

        let wants_background = request.background || teammate || own.as_ref().is_some_and(|agent| agent.background);
        let may_background =
            request.call.is_none() || !self.config.environment().is_on("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS");
        let spawn = Spawn {
            parent: parent.id.clone(),
            agent_type: own.as_ref().map_or(FORK.into(), |agent| agent.name.clone()),
            description: format::excerpt(&request.description, 120),
            name,
            teammate,
            call: request.call.clone(),
            background: wants_background && may_background,
            one_shot: !teammate && own.as_ref().is_some_and(|agent| agent.one_shot),
            inherited_tokens: if is_fork { Some(self.window_fill(request.parent)) } else { None },
            color: own.as_ref().and_then(|agent| agent.color.clone()),
            rank: None,
        };
        let index = self.workers.len();
        let id = self.unused_id();
        let definition = if is_fork { self.workers[request.parent].definition.clone() } else { own.clone() };
        self.workers.push(Worker {
            isolated: request.isolated || own.as_ref().is_some_and(|agent| agent.isolation_worktree),
            ..Worker::new(definition, self.home_folder(request.parent))
        });
        self.log.record(Record { at: now(), agent: id, event: Event::Spawned(spawn) });
        self.set_profile(index, &request);
        match own {
            Some(_) => self.workers[index].brief = Some(request.brief),
            None => self.inherit(index, request.parent, &request.brief),
        }
        if is_storm {
            self.record_event(index, Event::Paused(Reason::SpawnLimit));
        }
        self.waits.spawned(index, request.parent);
        self.due.insert(request.parent);
        self.start_run(index);
        Ok(index)
    }

    /// Records an agent's limits and then its model. Wherever a crash cuts the journal, an agent with a model therefore
    /// has its limits too.
    pub fn set_profile(&mut self, index: usize, request: &SpawnRequest) {
        let own = self.own_definition(index).cloned();
        let profile = match own {
            Some(definition) => {
                self.log.apply_limits(index, &definition, self.config.loaded());
                self.profile_for(&definition, request)
            }
            None => AgentProfile { notes: Vec::new(), ..self.log.agent(request.parent).profile.clone() },
        };
        self.record_event(index, Event::Equipped(profile));
    }

    /// Runs a skill with `context: fork` in a subagent of its own.
    pub fn spawn_skill(
        &mut self,
        parent: usize,
        call: Option<&str>,
        skill: Arc<Skill>,
        task: String,
    ) -> Result<usize, String> {
        let child = self.spawn(SpawnRequest {
            parent,
            agent_type: skill.agent.clone().unwrap_or("general-purpose".into()),
            description: format!("/{}", skill.name),
            brief: task,
            call: call.map(str::to_owned),
            background: call.is_none() || skill.background && self.config.is_attended(),
            model: skill.model.clone(),
            effort: skill.effort.clone(),
            ..SpawnRequest::default()
        })?;
        self.workers[child].run.skills.push(skill);
        Ok(child)
    }

    fn unused_id(&self) -> AgentId {
        let mut ids = std::iter::repeat_with(|| AgentId::new(format!("a{:08x}", fastrand::u32(..))));
        ids.find(|id| self.log.session().agent(id).is_none()).unwrap_or_default()
    }

    /// Gives a fork its parent's exact prefix, so that it reads the parent's cache.
    fn inherit(&mut self, index: usize, parent: usize, task: &str) {
        let Some(source) = self.workers[parent].conversation.clone() else { return };
        let stand_in = |id: &String| {
            let content = ResultContent::Text("The original conversation gets this result, and you do not.".into());
            let result = ToolResult { tool_use_id: id.clone(), content, is_error: false };
            Block { origin: Origin::Notice, content: Content::ToolResult(result) }
        };
        let mut blocks: Vec<_> = source.open_calls().into_iter().map(|call| stand_in(&call.id)).collect();
        blocks.push(Block::text(Origin::Notice, include_str!("../../../assets/prompts/fork.md")));
        blocks.push(Block::text(Origin::Brief, task));
        let agent = self.log.agent(parent).id.clone();
        let base = Some(Base { agent, conversation: source.number, length: source.messages.len() });
        self.begin(index, Beginning { cause: Cause::Fork, header: source.header, base, inherited: source.messages });
        self.append(index, Message::user(now(), blocks));
        self.workers[index].seen = self.workers[parent].seen.fork();
        self.workers[index].run.needs_reply = true;
    }
}
