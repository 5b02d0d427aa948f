//! The fold from events to a session. Any sequence of records is accepted, and each takes time in proportion to its
//! agent's depth in the tree.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    Agent, AgentId, AgentProfile, Base, Bill, Conflict, DaySpend, Event, Millis, Mode, Payer, PeerMessage, PlanLimits,
    Question, Reason, Record, SandboxStatus, SessionId, SessionInfo, Spawn, Spend, Status, Talk, TaskList,
};

/// How far back the spend rate looks.
const RATE_SPAN: Millis = 60_000;
/// Work that is younger than this has no rate yet, because its first request alone would decide it.
const SHORTEST_RATE_SPAN: Millis = 2_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub info: SessionInfo,
    /// Whether a process has the session open, as far as the events tell.
    pub open: bool,
    pub started: Millis,
    pub updated: Millis,
    /// When the user or an agent last did something. Opening the session, or closing it, is no activity.
    pub last_activity: Millis,
    pub mode: Mode,
    pub sandbox: SandboxStatus,
    /// The session's name in Claude Code, or else the start of the first prompt.
    pub title: String,
    pub prompts: Vec<Prompt>,
    /// The agents in spawn order, with `main` first. A parent always comes before its children.
    pub agents: Vec<Agent>,
    /// The queue of what waits for the user, oldest first.
    pub questions: Vec<Pending>,
    /// How many agents there were when the user last gave a prompt or unpaused `main`. Later ones count towards a
    /// spawn storm.
    pub agents_at_prompt: usize,
    pub damaged_lines: u64,
    /// The total cost at which everything pauses, while no screen is attached.
    pub detached_cap_usd: Option<f64>,
    /// The shell commands that run apart from any turn, oldest first.
    pub commands: Vec<BackgroundCommand>,
    /// The id under which Claude Code keeps the main conversation, once that differs from the session's own.
    pub linked_id: Option<SessionId>,
    /// Claude Code's id for the prompt before which it must resume the conversation.
    pub pending_rewind: Option<String>,
    pub payer: Option<Payer>,
    pub limits: PlanLimits,
    pub day_spend: DaySpend,
    pub tasks: TaskList,
    pub talk: Talk,
    teammates: BTreeSet<usize>,
    indices: HashMap<AgentId, usize>,
    at_work: BTreeSet<usize>,
    /// For each file, which agent last changed it and when.
    last_edits: HashMap<String, (usize, Millis)>,
    /// Agents share equal lists of tools, since MCP servers can make a list hundreds of names long.
    tool_lists: HashSet<Arc<[String]>>,
    /// The time, dollars and tokens of each second within `RATE_SPAN` that had a bill.
    recent: VecDeque<(Millis, f64, u64)>,
    /// When an agent last began to work while no other did.
    #[serde(default)]
    working_since: Millis,
    is_itemized: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub at: Millis,
    pub excerpt: String,
    pub before: Option<Base>,
    /// Whether a rewind took the prompt back. Such a prompt stays in the list, because checkpoints refer to its index.
    pub rewound: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub id: u64,
    pub agent: AgentId,
    pub at: Millis,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackgroundCommand {
    pub id: String,
    pub agent: AgentId,
    pub command: String,
    pub started: Millis,
}

impl BackgroundCommand {
    /// Whether the user typed the command after a `!`.
    pub fn is_users(&self) -> bool {
        self.id.starts_with('!')
    }
}

impl Default for Session {
    fn default() -> Self {
        let spawn = Spawn { agent_type: "main".into(), ..Spawn::default() };
        Self {
            info: SessionInfo::default(),
            open: false,
            started: 0,
            updated: 0,
            last_activity: 0,
            mode: Mode::Default,
            sandbox: SandboxStatus::default(),
            title: String::new(),
            prompts: Vec::new(),
            agents: vec![Agent::new(AgentId::main(), 0, None, spawn)],
            questions: Vec::new(),
            agents_at_prompt: 1,
            damaged_lines: 0,
            detached_cap_usd: None,
            commands: Vec::new(),
            linked_id: None,
            pending_rewind: None,
            payer: None,
            limits: PlanLimits::default(),
            day_spend: DaySpend::default(),
            tasks: TaskList::default(),
            talk: Talk::default(),
            teammates: BTreeSet::new(),
            indices: HashMap::from([(AgentId::main(), 0)]),
            at_work: BTreeSet::new(),
            last_edits: HashMap::new(),
            tool_lists: HashSet::new(),
            recent: VecDeque::new(),
            working_since: 0,
            is_itemized: false,
        }
    }
}

impl Session {
    /// An empty session whose agents will list every request, and so grow with each.
    pub fn itemized() -> Self {
        Self { is_itemized: true, ..Self::default() }
    }

    pub fn is_itemized(&self) -> bool {
        self.is_itemized
    }

    /// Makes the session what it would be had it never been itemized.
    pub fn stop_itemizing(&mut self) {
        self.is_itemized = false;
        self.agents.iter_mut().for_each(|agent| agent.bills.drop_final());
    }

    pub fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut session = Self::default();
        for record in records {
            session.apply(record);
        }
        session
    }

    pub fn main(&self) -> &Agent {
        &self.agents[0]
    }

    pub fn agent(&self, id: &AgentId) -> Option<&Agent> {
        self.indices.get(id).map(|&index| &self.agents[index])
    }

    /// The agents that have not ended and are not idle, in spawn order.
    pub fn at_work(&self) -> impl DoubleEndedIterator<Item = &Agent> + ExactSizeIterator {
        self.at_work.iter().map(|&index| &self.agents[index])
    }

    /// The teammates in spawn order, with those that have ended.
    pub fn teammates(&self) -> impl DoubleEndedIterator<Item = &Agent> + ExactSizeIterator {
        self.teammates.iter().map(|&index| &self.agents[index])
    }

    /// The agent, its parent, and so on up to `main`.
    pub fn lineage<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Agent> {
        std::iter::successors(Some(agent), |agent| agent.parent.map(|index| &self.agents[index]))
    }

    /// The agent and all its descendants, in the order of the tree's rows.
    pub fn subtree<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Agent> {
        let mut stack = vec![agent];
        std::iter::from_fn(move || {
            let next = stack.pop()?;
            stack.extend(next.children.iter().rev().map(|&index| &self.agents[index]));
            Some(next)
        })
    }

    /// The agent that a model means by an id or a name. Of two agents with one name, that is the later.
    pub fn addressed(&self, address: &str) -> Option<&Agent> {
        let address = address.trim();
        let named = || self.agents.iter().rfind(|agent| agent.spawn.name.as_deref() == Some(address));
        let member = || {
            let mut team = self.teammates().chain([self.main()]);
            team.find(|agent| agent.address().eq_ignore_ascii_case(address.trim_start_matches('@')))
        };
        self.agent(&AgentId::new(address)).or_else(named).or_else(member)
    }

    /// The agent that a user means by an id, a name, or a unique part of an id, task or type.
    pub fn find(&self, query: &str) -> Result<&Agent, String> {
        let query = query.trim().trim_start_matches('@');
        let named = || self.agents.iter().rfind(|agent| agent.spawn.name.as_deref() == Some(query));
        if let Some(agent) = self.agent(&AgentId::new(query)).or_else(named) {
            return Ok(agent);
        }
        let lower = query.to_lowercase();
        let mut found: Vec<_> = self.agents.iter().filter(|agent| agent.id.as_str().contains(query)).collect();
        if found.len() != 1 {
            let by_label = |agent: &&Agent| agent.label().to_lowercase().contains(&lower);
            found.extend(self.agents.iter().filter(by_label).filter(|agent| !agent.id.as_str().contains(query)));
        }
        match found[..] {
            [agent] => Ok(agent),
            [] => Err(format!("no agent matches `{query}`; give its id, its name or part of its task")),
            _ => {
                let some: Vec<_> =
                    found.iter().take(5).map(|agent| format!("{} ({})", agent.id, agent.label())).collect();
                Err(format!("`{query}` matches {} agents; pick one by id: {}", found.len(), some.join(", ")))
            }
        }
    }

    /// Why this agent is paused, by itself or through an ancestor, if it is.
    pub fn pause_on<'a>(&'a self, agent: &'a Agent) -> Option<&'a Reason> {
        self.lineage(agent)
            .find_map(|holder| holder.pause.as_ref().filter(|why| **why != Reason::Loop || holder.index == agent.index))
    }

    /// Dollars and tokens a minute, over the last minute or since the present work began if that is later.
    pub fn rate(&self, now: Millis) -> Option<(f64, u64)> {
        let span = now.saturating_sub(self.working_since).min(RATE_SPAN);
        if self.at_work.is_empty() || span < SHORTEST_RATE_SPAN {
            return None;
        }
        let recent = self.recent.iter().filter(|(at, ..)| *at >= now - span);
        let (usd, tokens) = recent.fold((0.0, 0.0), |(usd, tokens), step| (usd + step.1, tokens + step.2 as f64));
        let scale = 60_000.0 / span as f64;
        Some(((usd * scale).max(0.0), (tokens * scale) as u64))
    }

    /// The records that close a session whose process is gone: whoever was at work was interrupted.
    pub fn abandonment(&self) -> Vec<Record> {
        let record = |agent: &AgentId, event| Record { at: self.updated, agent: agent.clone(), event };
        let interrupted = Event::status(Status::Interrupted, Some(Reason::ProcessEnded));
        let mut ids: Vec<_> = self.at_work().rev().map(|agent| &agent.id).collect();
        if !ids.is_empty() && !self.main().is_at_work() {
            ids.push(&self.main().id);
        }
        let mut records: Vec<_> = ids.into_iter().map(|id| record(id, interrupted.clone())).collect();
        if self.open {
            records.push(record(&self.main().id, Event::Closed));
        }
        records
    }

    /// Whether an agent has not ended, or a shell command still runs.
    pub fn has_work(&self) -> bool {
        !self.at_work.is_empty() || !self.commands.is_empty()
    }

    /// Whether agents are at work although the session has spent what it may with no screen attached.
    pub fn is_at_detached_cap(&self) -> bool {
        let spent = self.main().subtree.cost_usd().unwrap_or(0.0);
        !self.at_work.is_empty() && self.detached_cap_usd.is_some_and(|cap| spent >= cap)
    }

    /// The agents that were at work when the session's process ended and have not run since, children first.
    pub fn interrupted(&self) -> impl Iterator<Item = &Agent> {
        let since_prompt = self.prompts.last().map_or(0, |prompt| prompt.at);
        self.agents.iter().rev().filter(move |agent| {
            let ended = agent.runs.last().and_then(|run| run.ended).unwrap_or(0);
            agent.status == Status::Interrupted && (agent.parent.is_none() || ended >= since_prompt)
        })
    }

    pub fn apply(&mut self, record: &Record) {
        let at = record.at;
        self.updated = self.updated.max(at);
        if self.started == 0 {
            self.started = at;
        }
        if record.event.is_activity() || self.last_activity == 0 {
            self.last_activity = self.last_activity.max(at);
        }
        if let Event::Spawned(spawn) = &record.event {
            return self.spawn(at, &record.agent, spawn);
        }
        let Some(&index) = self.indices.get(&record.agent) else { return };
        let agent = &mut self.agents[index];
        agent.last_event = agent.last_event.max(at);
        match &record.event {
            Event::Opened(info) => {
                self.info = info.clone();
                if let Some(name) = &info.name {
                    self.title = name.clone();
                }
                self.open = true;
            }
            Event::Closed => {
                self.open = false;
                self.questions.clear();
                self.commands.clear();
                self.detached_cap_usd = None;
            }
            Event::Prompted { excerpt, before } => {
                agent.rounds.clear();
                self.talk.start_afresh(index);
                self.agents_at_prompt = self.agents.len();
                if index == 0 {
                    if self.title.is_empty() {
                        self.title = excerpt.clone();
                    }
                    self.prompts.push(Prompt { at, excerpt: excerpt.clone(), before: before.clone(), rewound: false });
                }
            }
            Event::Rewound { prompt } => {
                for later in self.prompts.iter_mut().skip(*prompt) {
                    later.rewound = true;
                }
            }
            Event::ModeSet(mode) => self.mode = *mode,
            Event::SandboxSet(status) => self.sandbox = *status,
            Event::Spawned(_) | Event::Alive | Event::Denied { .. } => {}
            Event::Equipped(profile) => {
                let tools = self.tool_lists.get(&profile.tools).unwrap_or(&profile.tools).clone();
                self.tool_lists.insert(tools.clone());
                agent.profile = AgentProfile { tools, ..profile.clone() };
            }
            Event::Status { status, reason, until } => {
                agent.set_status(at, *status, reason.clone(), *until);
                if *reason == Some(Reason::Loop) && status.is_end() {
                    self.talk.start_afresh(index);
                }
                if record.event.ends_run() {
                    self.at_work.remove(&index);
                    let is_trust = |pending: &Pending| matches!(pending.question, Question::Trust { .. });
                    self.questions.retain(|pending| pending.agent != record.agent || is_trust(pending));
                } else {
                    self.put_to_work(at, index);
                }
            }
            Event::Delivered { run, tokens } => {
                if let Some(run) = agent.runs.get_mut(*run) {
                    run.returned_tokens = Some(*tokens);
                }
                if let Some(parent) = agent.parent
                    && agent.spawn.background
                {
                    self.agents[parent].forget_rounds();
                }
            }
            Event::Messaged { from, text } => {
                agent.unread_messages.push((from.clone(), text.clone()));
                if let Some(&from) = self.indices.get(from) {
                    let text = text.clone();
                    let message = PeerMessage { at, from, to: index, text, is_report: false, is_unread: true };
                    self.talk.add(message, agent.parent == Some(from));
                }
            }
            Event::MessagesRead => {
                agent.unread_messages = Vec::new();
                self.talk.mark_read(index);
            }
            Event::Reported { text } => {
                let to = agent.parent.unwrap_or(0);
                let message =
                    PeerMessage { at, from: index, to, text: text.clone(), is_report: true, is_unread: false };
                self.talk.add(message, false);
            }
            Event::TaskSet(task) => self.tasks.set(task),
            Event::TaskDeleted { id } => self.tasks.delete(id),
            Event::Backgrounded => agent.spawn.background = true,
            Event::Paused(reason) => agent.pause = Some(reason.clone()),
            Event::Unpaused => {
                agent.pause = None;
                agent.forget_rounds();
                self.talk.start_afresh(index);
                if index == 0 {
                    self.agents_at_prompt = self.agents.len();
                }
            }
            Event::BudgetSet(budget) => agent.budget = *budget,
            Event::TurnLimitSet(limit) => agent.turn_limit = *limit,
            Event::DetachedCapSet(cap) => self.detached_cap_usd = *cap,
            Event::CommandStarted { id, command } => {
                let agent = record.agent.clone();
                self.commands.push(BackgroundCommand { id: id.clone(), agent, command: command.clone(), started: at });
            }
            Event::CommandEnded { id } => self.commands.retain(|command| command.id != *id),
            Event::Requested { .. } => agent.note_request(at),
            Event::Billed(bill) => self.bill(at, index, bill),
            Event::Called(call) => agent.call(at, call),
            Event::Answered(outcome) => {
                if let Some(call) = agent.open_calls.iter().find(|call| call.id == outcome.call)
                    && call.tool != "SendMessage"
                {
                    self.talk.note_call(index, call.fingerprint.wrapping_add(outcome.fingerprint));
                }
                agent.answer(at, outcome);
                if let Some(file) = outcome.file.as_ref().filter(|file| file.changed) {
                    self.edit(at, index, &file.path);
                }
            }
            Event::Asked { id, question } => {
                self.questions.push(Pending { id: *id, agent: record.agent.clone(), at, question: question.clone() });
            }
            Event::Resolved { id } => self.questions.retain(|pending| pending.id != *id),
            Event::WindowReset { tokens } => {
                agent.window_tokens = *tokens;
                agent.window_estimated = true;
            }
            Event::TodosSet(todos) => agent.todos = todos.clone(),
            Event::WorktreeSet(worktree) => agent.worktree = Some(worktree.clone()),
            Event::WindowMeasured(items) => agent.measured = items.clone(),
            Event::Linked(id) => self.linked_id = Some(id.clone()),
            Event::RewindPending(prompt) => self.pending_rewind.clone_from(prompt),
            Event::PayerSet(payer) => self.payer = Some(payer.clone()),
            Event::LimitsReported(limits) => self.limits = *limits,
            Event::Damaged { lines } => self.damaged_lines = self.damaged_lines.saturating_add(*lines),
        }
    }

    fn spawn(&mut self, at: Millis, id: &AgentId, spawn: &Spawn) {
        if spawn.teammate {
            self.teammates.insert(self.indices.get(id).copied().unwrap_or(self.agents.len()));
        }
        if let Some(&known) = self.indices.get(id) {
            let agent = &mut self.agents[known];
            agent.spawn = Spawn { parent: agent.spawn.parent.clone(), ..spawn.clone() };
            return self.put_in_rank(known);
        }
        let index = self.agents.len();
        let parent = self.indices.get(&spawn.parent).copied().unwrap_or(0);
        let spawn = Spawn { parent: self.agents[parent].id.clone(), ..spawn.clone() };
        let mut agent = Agent::new(id.clone(), index, Some(&self.agents[parent]), spawn);
        agent.set_status(at, Status::Queued, None, None);
        agent.last_event = at;
        self.agents[parent].children.push(index);
        self.agents.push(agent);
        self.indices.insert(id.clone(), index);
        self.put_to_work(at, index);
        self.put_in_rank(index);
    }

    fn put_to_work(&mut self, at: Millis, index: usize) {
        if self.at_work.is_empty() {
            self.working_since = at;
        }
        self.at_work.insert(index);
    }

    /// Moves an agent that has a rank to its place among its siblings.
    fn put_in_rank(&mut self, index: usize) {
        let Some((parent, rank)) = self.agents[index].parent.zip(self.agents[index].spawn.rank) else { return };
        let mut siblings = std::mem::take(&mut self.agents[parent].children);
        if let Some(place) = siblings.iter().rposition(|&sibling| sibling == index) {
            siblings.remove(place);
        }
        let is_earlier = |sibling: &usize| match self.agents[*sibling].spawn.rank {
            Some(other) => other < rank,
            None => *sibling < index,
        };
        siblings.insert(siblings.iter().rposition(is_earlier).map_or(0, |before| before + 1), index);
        self.agents[parent].children = siblings;
    }

    fn bill(&mut self, at: Millis, index: usize, bill: &Bill) {
        let (replaced, spend) = self.agents[index].bill(at, bill, self.is_itemized);
        let mut next = Some(index);
        while let Some(agent) = next.map(|index| &mut self.agents[index]) {
            agent.subtree.subtract(&replaced);
            agent.subtree.add(&spend);
            next = agent.parent;
        }
        let dollars = |spend: &Spend| spend.cost_usd().unwrap_or(0.0);
        let usd = dollars(&spend) - dollars(&replaced);
        self.day_spend.add(at, usd);
        let tokens = spend.usage.total().saturating_sub(replaced.usage.total());
        // One step a second keeps the rate cheap to read however many agents there are.
        match self.recent.back_mut().filter(|step| step.0 / 1000 == at / 1000) {
            Some(step) => *step = (at, step.1 + usd, step.2.saturating_add(tokens)),
            None => self.recent.push_back((at, usd, tokens)),
        }
        while self.recent.front().is_some_and(|step| step.0.saturating_add(RATE_SPAN) <= self.updated) {
            self.recent.pop_front();
        }
    }

    /// Notes that an agent changed a file, and any conflict with the agent that changed it last.
    ///
    /// Taking over a file from an agent that has ended, or that edited it before this run began, is no conflict.
    fn edit(&mut self, at: Millis, index: usize, path: &str) {
        let Some((other, then)) = self.last_edits.insert(path.into(), (index, at)) else { return };
        let agent = &self.agents[index];
        let earlier = &self.agents[other];
        let delegated = self.lineage(agent).any(|ancestor| ancestor.index == other)
            && agent.runs.last().is_some_and(|run| then <= run.started);
        let same_run = earlier.is_at_work() && earlier.runs.last().is_some_and(|run| then >= run.started);
        if other != index && same_run && !delegated {
            self.agents[index].conflict = Some(Conflict { path: path.into(), other });
            self.agents[other].conflict = Some(Conflict { path: path.into(), other: index });
        }
    }
}
