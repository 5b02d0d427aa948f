//! Works out which agent spawned which, and which agent made each request. Both are decided from the root down, before
//! any step is played.
//!
//! Throughout `transcript/`, an agent's `index` is its position in [`Parentage::nodes`].

use std::collections::{HashMap, HashSet, VecDeque};

use super::{
    step::{Delegation, StepKind, TranscriptStep},
    tail::NeedsReread,
};
use crate::{
    claude_code::sidecar::Sidecar,
    session::{AgentId, Millis},
};

/// This depth is far beyond Claude Code's own limit, and only bounds recursion. Deeper agents are shown under `main`.
const DEEPEST: usize = 64;
/// The index of the main conversation.
pub const MAIN: usize = 0;

/// One agent that has a transcript.
#[derive(Default)]
pub struct AgentNode {
    pub id: AgentId,
    /// The steps that have been read and not yet played.
    pub steps: VecDeque<TranscriptStep>,
    pub started_at: Millis,
    pub sidecar: Sidecar,
    /// The name of the folder that holds the agent's file. For a workflow's agent, this is the id of the run.
    pub folder: String,
    /// The fingerprint and an excerpt of the agent's first prompt.
    pub brief: Option<(u64, String)>,
    pub forked: bool,
    /// The first prompt came as mail from a lead.
    joined_team: bool,
    pub parent: Option<usize>,
    /// The id of the Agent call that started the agent.
    pub call: Option<String>,
    /// The agent's `Spawned` event has been emitted, so its parent can no longer change.
    pub is_spawned: bool,
    /// The agent was paired with its call only because their prompts are equal.
    guessed: bool,
    /// How many of the last steps [`Parentage::resolve`] has not looked at.
    unscanned: usize,
}

impl AgentNode {
    pub fn is_teammate(&self) -> bool {
        self.joined_team || self.sidecar.team_name.is_some()
    }

    /// Whether this is the agent through which some versions compact a conversation.
    pub fn is_compaction(&self) -> bool {
        self.id.as_str().starts_with("acompact-")
    }
}

/// One call of the Agent tool.
pub struct AgentCall {
    pub input: Delegation,
    /// The index of the agent that made the call.
    pub caller: usize,
    /// How many calls were found before it.
    pub rank: usize,
    /// The index of the agent that the call started.
    pub child: Option<usize>,
    /// The agent that the call's result or progress names. That agent may have no transcript yet.
    named: Option<AgentId>,
    /// When the call got an error or a report. An agent that started later cannot be this call's.
    closed: Option<Millis>,
}

/// The agents of one session, and the calls that link them.
pub struct Parentage {
    pub nodes: Vec<AgentNode>,
    /// The Agent calls, by id.
    pub calls: HashMap<String, AgentCall>,
    /// The ids of the calls and agents whose end was played while they had no transcript. If such a transcript appears
    /// later, the session must be read again.
    pub missed: HashSet<String>,
    indices: HashMap<AgentId, usize>,
    /// The agent that made each request. A fork's file repeats its parent's messages, so a request belongs to the agent
    /// nearest the root that has it.
    owners: HashMap<String, usize>,
    calls_by_agent: HashMap<AgentId, String>,
    calls_by_prompt: HashMap<u64, Vec<String>>,
}

impl Default for Parentage {
    fn default() -> Self {
        Self {
            nodes: vec![AgentNode { id: AgentId::main(), ..AgentNode::default() }],
            calls: HashMap::new(),
            missed: HashSet::new(),
            indices: HashMap::from([(AgentId::main(), MAIN)]),
            owners: HashMap::new(),
            calls_by_agent: HashMap::new(),
            calls_by_prompt: HashMap::new(),
        }
    }
}

impl Parentage {
    pub fn index_of(&self, id: &AgentId) -> Option<usize> {
        self.indices.get(id).copied()
    }

    /// The index of the agent that made a request.
    pub fn owner(&self, request: &str) -> Option<usize> {
        self.owners.get(request).copied()
    }

    /// The agent's own index, then its parent's, and so on up to `main`.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.nodes[index].parent)
    }

    /// Queues the next step of an agent's own transcript.
    pub fn add(&mut self, id: &AgentId, step: TranscriptStep) {
        let index = self.index_of(id).unwrap_or_else(|| {
            self.indices.insert(id.clone(), self.nodes.len());
            self.nodes.push(AgentNode { id: id.clone(), started_at: step.at, ..AgentNode::default() });
            self.nodes.len() - 1
        });
        let node = &mut self.nodes[index];
        match &step.kind {
            StepKind::Prompted { excerpt, fingerprint } if node.brief.is_none() => {
                node.brief = Some((*fingerprint, excerpt.clone()));
            }
            StepKind::Forked => node.forked = true,
            StepKind::JoinedTeam => node.joined_team = true,
            _ => {}
        }
        node.steps.push_back(step);
        node.unscanned += 1;
    }

    /// Queues a step from another file, in order of time among the agent's own steps.
    pub fn insert(&mut self, index: usize, step: TranscriptStep) {
        let node = &mut self.nodes[index];
        let position = node.steps.iter().rposition(|other| other.at <= step.at).map_or(0, |before| before + 1);
        node.steps.insert(position, step);
        node.unscanned = node.steps.len();
    }

    /// Gives every agent a parent, by the best evidence there is: ids, then equal prompts, then the sidecar. Fails if
    /// the new steps contradict what has been played.
    pub fn resolve(&mut self) -> Result<(), NeedsReread> {
        loop {
            let is_due = |index: &usize| {
                let node = &self.nodes[*index];
                node.unscanned > 0 && (*index == MAIN || node.parent.is_some())
            };
            let mut due: Vec<_> = (0..self.nodes.len()).filter(is_due).collect();
            due.sort_by_cached_key(|&index| self.lineage(index).count());
            for index in due {
                self.scan_steps(index)?;
            }
            if !(self.link_by_ids()? || self.link_by_prompts()? || self.link_remaining()) {
                break;
            }
        }
        let newcomers = self.nodes.iter().filter(|node| !node.is_spawned);
        let mut names = newcomers.flat_map(|node| node.call.as_deref().into_iter().chain([node.id.as_str()]));
        if names.any(|name| self.missed.contains(name)) { Err(NeedsReread) } else { Ok(()) }
    }

    /// Records the requests and Agent calls in an agent's new steps, and the agents that their results name.
    fn scan_steps(&mut self, index: usize) -> Result<(), NeedsReread> {
        let steps = std::mem::take(&mut self.nodes[index].steps);
        for step in steps.range(steps.len() - std::mem::take(&mut self.nodes[index].unscanned)..) {
            match &step.kind {
                StepKind::Replied(reply) if self.claim(index, &reply.recorded.request)? => {
                    for (id, input) in
                        reply.calls_made.iter().filter_map(|call| Some((&call.id, call.delegation.clone()?)))
                    {
                        if !self.calls.contains_key(id) {
                            self.calls_by_prompt.entry(input.prompt).or_default().push(id.clone());
                            let rank = self.calls.len();
                            let agent_call =
                                AgentCall { input, caller: index, rank, child: None, named: None, closed: None };
                            self.calls.insert(id.clone(), agent_call);
                        }
                    }
                }
                StepKind::Answered(answer) => {
                    let agent_call = self.calls.get_mut(&answer.call).filter(|agent_call| agent_call.caller == index);
                    let Some((agent_call, outcome)) = agent_call.zip(answer.outcome.as_ref()) else { continue };
                    agent_call.closed = if outcome.run_end.is_some() { Some(step.at) } else { None };
                    if let Some(agent) = &outcome.agent {
                        self.name(&answer.call, agent);
                    }
                }
                StepKind::CallLinked { call, agent } => self.name(call, agent),
                _ => {}
            }
        }
        self.nodes[index].steps = steps;
        Ok(())
    }

    /// Gives a request to this agent, unless one that is as near the root has it. Returns whether the agent has it.
    fn claim(&mut self, index: usize, request: &str) -> Result<bool, NeedsReread> {
        match self.owner(request) {
            Some(owner) if owner == index => return Ok(true),
            Some(owner) if self.lineage(owner).count() <= self.lineage(index).count() => return Ok(false),
            Some(owner) if self.nodes[owner].is_spawned => return Err(NeedsReread),
            _ => self.owners.insert(request.into(), index),
        };
        Ok(true)
    }

    /// Records that a call names an agent. Only the first such call started the agent; a later one resumes it.
    fn name(&mut self, call: &str, agent: &AgentId) {
        if !agent.is_main()
            && let Some(agent_call) = self.calls.get_mut(call)
        {
            agent_call.named = Some(agent.clone());
            self.calls_by_agent.entry(agent.clone()).or_insert_with(|| call.into());
        }
    }

    /// Links each agent to the call that its sidecar names, or that names it. Returns whether any was linked.
    fn link_by_ids(&mut self) -> Result<bool, NeedsReread> {
        let mut linked = false;
        for index in 1..self.nodes.len() {
            let node = &self.nodes[index];
            if node.call.is_some() && !node.guessed {
                continue;
            }
            let own = node.sidecar.tool_use_id.as_ref().filter(|call| self.calls.contains_key(*call));
            let Some(call) = own.or(self.calls_by_agent.get(&node.id)).cloned() else { continue };
            if node.is_spawned && node.call.as_ref().is_some_and(|guess| *guess != call) {
                return Err(NeedsReread);
            }
            self.link(index, call, false)?;
            linked = true;
        }
        Ok(linked)
    }

    /// Links the agents that have no call to calls with an equal prompt, one to one and in order of time. Returns
    /// whether any was linked.
    fn link_by_prompts(&mut self) -> Result<bool, NeedsReread> {
        let is_open = |node: &AgentNode| node.call.is_none() && node.sidecar.tool_use_id.is_none();
        let mut open: Vec<_> = (1..self.nodes.len()).filter(|&index| is_open(&self.nodes[index])).collect();
        open.sort_by_key(|&index| self.nodes[index].started_at);
        let mut linked = false;
        for index in open {
            let node = &self.nodes[index];
            let fits = |call: &&String| {
                let agent_call = &self.calls[*call];
                agent_call.child.is_none()
                    && agent_call.named.as_ref().is_none_or(|other| self.index_of(other).is_none())
                    && agent_call.closed.is_none_or(|closed| closed >= node.started_at)
            };
            let calls = node.brief.as_ref().and_then(|(prompt, _)| self.calls_by_prompt.get(prompt));
            let same_task = |call: &&String| {
                let input = &self.calls[*call].input;
                match &node.sidecar.name {
                    Some(name) if node.is_teammate() => input.name.as_ref() == Some(name),
                    _ => node.sidecar.description.as_ref() == Some(&input.description),
                }
            };
            let mut candidates = calls.into_iter().flatten().filter(fits);
            if let Some(call) = candidates.clone().find(same_task).or_else(|| candidates.next()).cloned() {
                self.link(index, call, true)?;
                linked = true;
            }
        }
        Ok(linked)
    }

    fn link(&mut self, index: usize, call: String, guessed: bool) -> Result<(), NeedsReread> {
        if let Some(agent_call) = self.calls.get_mut(&call) {
            agent_call.child = Some(index);
            let caller = agent_call.caller;
            self.set_parent(index, caller)?;
        }
        self.nodes[index].call = Some(call);
        self.nodes[index].guessed = guessed;
        Ok(())
    }

    /// A parent that would make a cycle, or too deep a tree, is replaced by `main`.
    fn set_parent(&mut self, index: usize, parent: usize) -> Result<(), NeedsReread> {
        let is_sound = self.lineage(parent).enumerate().all(|(height, above)| above != index && height < DEEPEST);
        let parent = Some(if is_sound { parent } else { MAIN });
        let node = &mut self.nodes[index];
        if node.is_spawned && node.parent != parent {
            return Err(NeedsReread);
        }
        node.parent = parent;
        Ok(())
    }

    /// Puts the agents whose call is unknown under the parent that their sidecar names, or else under `main`. Returns
    /// whether any got a parent.
    fn link_remaining(&mut self) -> bool {
        let unlinked: Vec<_> = (1..self.nodes.len()).filter(|&index| self.nodes[index].parent.is_none()).collect();
        let mut linked = false;
        for &index in &unlinked {
            let named = self.nodes[index].sidecar.parent_agent_id.as_ref().and_then(|parent| self.index_of(parent));
            let parent = named.unwrap_or(MAIN);
            if parent == MAIN || self.nodes[parent].parent.is_some() {
                linked |= self.set_parent(index, parent).is_ok();
            }
        }
        // If the sidecars name each other in a cycle, one agent goes under `main` to break it.
        linked || unlinked.first().is_some_and(|&index| self.set_parent(index, MAIN).is_ok())
    }
}
