//! Who spawned whom, and whose each request is. Both are settled from the root down, before any step is played.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{
    step::{Delegation, StepKind, TranscriptStep},
    tail::NeedsReread,
};
use crate::{
    claude_code::sidecar::Sidecar,
    session::{AgentId, Millis},
};

/// Far beyond Claude Code's own limit. It bounds recursion; deeper agents are shown under `main`.
const DEEPEST: usize = 64;
pub const MAIN: usize = 0;

/// One agent that has a transcript.
#[derive(Default)]
pub struct AgentNode {
    pub id: AgentId,
    /// Read and not yet played.
    pub steps: VecDeque<TranscriptStep>,
    pub started_at: Millis,
    pub sidecar: Sidecar,
    /// The name of its file's folder, which for a workflow's agent is the run.
    pub folder: String,
    /// The fingerprint and the start of its first prompt.
    pub brief: Option<(u64, String)>,
    pub forked: bool,
    pub parent: Option<usize>,
    pub call: Option<String>,
    /// Its spawn has been played, so its parent can no longer change.
    pub is_spawned: bool,
    /// It was paired with its call by nothing better than an equal prompt.
    guessed: bool,
    /// How many of the last steps the survey has not seen.
    unscanned: usize,
}

impl AgentNode {
    /// Some versions compact through an agent of their own.
    pub fn is_compaction(&self) -> bool {
        self.id.as_str().starts_with("acompact-")
    }
}

/// An Agent call.
pub struct AgentCall {
    pub input: Delegation,
    pub caller: usize,
    /// How many calls were found before it.
    pub rank: usize,
    pub child: Option<usize>,
    named: Option<AgentId>,
    /// When it got an error or a report: no agent that started later is its own.
    closed: Option<Millis>,
}

pub struct Parentage {
    pub nodes: Vec<AgentNode>,
    pub calls: HashMap<String, AgentCall>,
    /// The calls and agents whose end was played while they had no transcript.
    pub missed: HashSet<String>,
    indices: HashMap<AgentId, usize>,
    /// Forks repeat messages of their parents. A request belongs to the holder nearest the root.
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

    pub fn owner(&self, request: &str) -> Option<usize> {
        self.owners.get(request).copied()
    }

    /// The member, its parent, and so on.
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
            _ => {}
        }
        node.steps.push_back(step);
        node.unscanned += 1;
    }

    /// Queues a step from another file at its time among the agent's own.
    pub fn insert(&mut self, index: usize, step: TranscriptStep) {
        let node = &mut self.nodes[index];
        let position = node.steps.iter().rposition(|other| other.at <= step.at).map_or(0, |before| before + 1);
        node.steps.insert(position, step);
        node.unscanned = node.steps.len();
    }

    /// Gives every member a parent. It fails if the new steps contradict what has been played.
    pub fn resolve(&mut self) -> Result<(), NeedsReread> {
        loop {
            let is_due = |index: &usize| {
                let node = &self.nodes[*index];
                node.unscanned > 0 && (*index == MAIN || node.parent.is_some())
            };
            let mut due: Vec<_> = (0..self.nodes.len()).filter(is_due).collect();
            due.sort_by_cached_key(|&index| self.lineage(index).count());
            due.into_iter().try_for_each(|index| self.scan_steps(index))?;
            if !(self.link_by_ids()? || self.link_by_prompts()? || self.link_remaining()) {
                break;
            }
        }
        let newcomers = self.nodes.iter().filter(|node| !node.is_spawned);
        let mut names = newcomers.flat_map(|node| node.call.as_deref().into_iter().chain([node.id.as_str()]));
        if names.any(|name| self.missed.contains(name)) { Err(NeedsReread) } else { Ok(()) }
    }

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
                    agent_call.closed = outcome.run_end.is_some().then_some(step.at);
                    outcome.agent.iter().for_each(|agent| self.name(&answer.call, agent));
                }
                StepKind::CallLinked { call, agent } => self.name(call, agent),
                _ => {}
            }
        }
        self.nodes[index].steps = steps;
        Ok(())
    }

    fn claim(&mut self, index: usize, request: &str) -> Result<bool, NeedsReread> {
        match self.owner(request) {
            Some(owner) if owner == index => return Ok(true),
            Some(owner) if self.lineage(owner).count() <= self.lineage(index).count() => return Ok(false),
            Some(owner) if self.nodes[owner].is_spawned => return Err(NeedsReread),
            _ => self.owners.insert(request.into(), index),
        };
        Ok(true)
    }

    /// A later call that names the same agent resumes it.
    fn name(&mut self, call: &str, agent: &AgentId) {
        if let Some(agent_call) = self.calls.get_mut(call).filter(|_| !agent.is_main()) {
            agent_call.named = Some(agent.clone());
            self.calls_by_agent.entry(agent.clone()).or_insert_with(|| call.into());
        }
    }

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

    /// Equal prompts are paired one to one, in order.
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
            let same_task =
                |call: &&String| node.sidecar.description.as_ref() == Some(&self.calls[*call].input.description);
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
        (self.nodes[index].call, self.nodes[index].guessed) = (Some(call), guessed);
        Ok(())
    }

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

    /// Agents with no call, or none written yet, go under the parent that their sidecar names, or else `main`.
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
        // Sidecars that name each other leave nobody to start from.
        linked || unlinked.first().is_some_and(|&index| self.set_parent(index, MAIN).is_ok())
    }
}
