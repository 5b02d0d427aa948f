//! Who spawned whom, and whose each request is. Both are settled from the root down, before any step is played.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{
    step::{Deed, Delegation, Step},
    tail::Void,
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
pub struct Member {
    pub id: AgentId,
    /// Read and not yet played.
    pub steps: VecDeque<Step>,
    pub born: Millis,
    pub sidecar: Sidecar,
    /// The name of its file's folder, which for a workflow's agent is the run.
    pub folder: String,
    /// The fingerprint and the start of its first prompt.
    pub brief: Option<(u64, String)>,
    pub forked: bool,
    pub parent: Option<usize>,
    pub call: Option<String>,
    /// Its spawn has been played, so its parent can no longer change.
    pub announced: bool,
    /// It was paired with its call by nothing better than an equal prompt.
    guessed: bool,
    /// How many of the last steps the survey has not seen.
    unsurveyed: usize,
}

impl Member {
    /// Some versions compact through an agent of their own.
    pub fn is_compaction(&self) -> bool {
        self.id.as_str().starts_with("acompact-")
    }
}

/// An Agent call.
pub struct Summons {
    pub input: Delegation,
    pub holder: usize,
    /// How many calls were found before it.
    pub rank: usize,
    pub member: Option<usize>,
    named: Option<AgentId>,
    /// When it got an error or a report: no agent that started later is its own.
    closed: Option<Millis>,
}

pub struct Family {
    pub members: Vec<Member>,
    pub calls: HashMap<String, Summons>,
    /// The calls and agents whose end was played while they had no transcript.
    pub missed: HashSet<String>,
    places: HashMap<AgentId, usize>,
    /// Forks repeat messages of their parents. A request belongs to the holder nearest the root.
    owners: HashMap<String, usize>,
    calls_by_agent: HashMap<AgentId, String>,
    calls_by_prompt: HashMap<u64, Vec<String>>,
}

impl Default for Family {
    fn default() -> Self {
        Self {
            members: vec![Member { id: AgentId::main(), ..Member::default() }],
            calls: HashMap::new(),
            missed: HashSet::new(),
            places: HashMap::from([(AgentId::main(), MAIN)]),
            owners: HashMap::new(),
            calls_by_agent: HashMap::new(),
            calls_by_prompt: HashMap::new(),
        }
    }
}

impl Family {
    pub fn place(&self, id: &AgentId) -> Option<usize> {
        self.places.get(id).copied()
    }

    pub fn owner(&self, request: &str) -> Option<usize> {
        self.owners.get(request).copied()
    }

    /// The member, its parent, and so on.
    pub fn lineage(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(place), |&place| self.members[place].parent)
    }

    /// Queues the next step of an agent's own transcript.
    pub fn add(&mut self, id: &AgentId, step: Step) {
        let place = self.place(id).unwrap_or_else(|| {
            self.places.insert(id.clone(), self.members.len());
            self.members.push(Member { id: id.clone(), born: step.at, ..Member::default() });
            self.members.len() - 1
        });
        let member = &mut self.members[place];
        match &step.deed {
            Deed::Prompted { excerpt, fingerprint } if member.brief.is_none() => {
                member.brief = Some((*fingerprint, excerpt.clone()));
            }
            Deed::Forked => member.forked = true,
            _ => {}
        }
        member.steps.push_back(step);
        member.unsurveyed += 1;
    }

    /// Queues a step from another file at its time among the agent's own.
    pub fn insert(&mut self, place: usize, step: Step) {
        let member = &mut self.members[place];
        let position = member.steps.iter().rposition(|other| other.at <= step.at).map_or(0, |before| before + 1);
        member.steps.insert(position, step);
        member.unsurveyed = member.steps.len();
    }

    /// Gives every member a parent. It fails if the new steps contradict what has been played.
    pub fn survey(&mut self) -> Result<(), Void> {
        loop {
            let is_due = |place: &usize| {
                let member = &self.members[*place];
                member.unsurveyed > 0 && (*place == MAIN || member.parent.is_some())
            };
            let mut due: Vec<_> = (0..self.members.len()).filter(is_due).collect();
            due.sort_by_cached_key(|&place| self.lineage(place).count());
            due.into_iter().try_for_each(|place| self.survey_member(place))?;
            if !(self.link_by_ids()? || self.link_by_prompts()? || self.adopt_orphans()) {
                break;
            }
        }
        let newcomers = self.members.iter().filter(|member| !member.announced);
        let mut names = newcomers.flat_map(|member| member.call.as_deref().into_iter().chain([member.id.as_str()]));
        if names.any(|name| self.missed.contains(name)) { Err(Void) } else { Ok(()) }
    }

    fn survey_member(&mut self, place: usize) -> Result<(), Void> {
        let steps = std::mem::take(&mut self.members[place].steps);
        for step in steps.range(steps.len() - std::mem::take(&mut self.members[place].unsurveyed)..) {
            match &step.deed {
                Deed::Replied(reply) if self.claim(place, &reply.charge.request)? => {
                    for (id, input) in reply.uses.iter().filter_map(|call| Some((&call.id, call.delegation.clone()?))) {
                        if !self.calls.contains_key(id) {
                            self.calls_by_prompt.entry(input.prompt).or_default().push(id.clone());
                            let rank = self.calls.len();
                            let summons =
                                Summons { input, holder: place, rank, member: None, named: None, closed: None };
                            self.calls.insert(id.clone(), summons);
                        }
                    }
                }
                Deed::Answered(answer) => {
                    let summons = self.calls.get_mut(&answer.call).filter(|summons| summons.holder == place);
                    let Some((summons, outcome)) = summons.zip(answer.outcome.as_ref()) else { continue };
                    summons.closed = outcome.verdict.is_some().then_some(step.at);
                    outcome.agent.iter().for_each(|agent| self.name(&answer.call, agent));
                }
                Deed::Named { call, agent } => self.name(call, agent),
                _ => {}
            }
        }
        self.members[place].steps = steps;
        Ok(())
    }

    fn claim(&mut self, place: usize, request: &str) -> Result<bool, Void> {
        match self.owner(request) {
            Some(owner) if owner == place => return Ok(true),
            Some(owner) if self.lineage(owner).count() <= self.lineage(place).count() => return Ok(false),
            Some(owner) if self.members[owner].announced => return Err(Void),
            _ => self.owners.insert(request.into(), place),
        };
        Ok(true)
    }

    /// A later call that names the same agent resumes it.
    fn name(&mut self, call: &str, agent: &AgentId) {
        if let Some(summons) = self.calls.get_mut(call).filter(|_| !agent.is_main()) {
            summons.named = Some(agent.clone());
            self.calls_by_agent.entry(agent.clone()).or_insert_with(|| call.into());
        }
    }

    fn link_by_ids(&mut self) -> Result<bool, Void> {
        let mut linked = false;
        for place in 1..self.members.len() {
            let member = &self.members[place];
            if member.call.is_some() && !member.guessed {
                continue;
            }
            let own = member.sidecar.tool_use_id.as_ref().filter(|call| self.calls.contains_key(*call));
            let Some(call) = own.or(self.calls_by_agent.get(&member.id)).cloned() else { continue };
            if member.announced && member.call.as_ref().is_some_and(|guess| *guess != call) {
                return Err(Void);
            }
            self.link(place, call, false)?;
            linked = true;
        }
        Ok(linked)
    }

    /// Equal prompts are paired one to one, in order.
    fn link_by_prompts(&mut self) -> Result<bool, Void> {
        let is_open = |member: &Member| member.call.is_none() && member.sidecar.tool_use_id.is_none();
        let mut open: Vec<_> = (1..self.members.len()).filter(|&place| is_open(&self.members[place])).collect();
        open.sort_by_key(|&place| self.members[place].born);
        let mut linked = false;
        for place in open {
            let member = &self.members[place];
            let fits = |call: &&String| {
                let summons = &self.calls[*call];
                summons.member.is_none()
                    && summons.named.as_ref().is_none_or(|other| self.place(other).is_none())
                    && summons.closed.is_none_or(|closed| closed >= member.born)
            };
            let calls = member.brief.as_ref().and_then(|(prompt, _)| self.calls_by_prompt.get(prompt));
            let same_task =
                |call: &&String| member.sidecar.description.as_ref() == Some(&self.calls[*call].input.description);
            let mut candidates = calls.into_iter().flatten().filter(fits);
            if let Some(call) = candidates.clone().find(same_task).or_else(|| candidates.next()).cloned() {
                self.link(place, call, true)?;
                linked = true;
            }
        }
        Ok(linked)
    }

    fn link(&mut self, place: usize, call: String, guessed: bool) -> Result<(), Void> {
        if let Some(summons) = self.calls.get_mut(&call) {
            summons.member = Some(place);
            let holder = summons.holder;
            self.set_parent(place, holder)?;
        }
        (self.members[place].call, self.members[place].guessed) = (Some(call), guessed);
        Ok(())
    }

    fn set_parent(&mut self, place: usize, parent: usize) -> Result<(), Void> {
        let is_sound = self.lineage(parent).enumerate().all(|(height, above)| above != place && height < DEEPEST);
        let parent = Some(if is_sound { parent } else { MAIN });
        let member = &mut self.members[place];
        if member.announced && member.parent != parent {
            return Err(Void);
        }
        member.parent = parent;
        Ok(())
    }

    /// Agents with no call, or none written yet, go under the parent that their sidecar names, or else `main`.
    fn adopt_orphans(&mut self) -> bool {
        let orphans: Vec<_> = (1..self.members.len()).filter(|&place| self.members[place].parent.is_none()).collect();
        let mut adopted = false;
        for &place in &orphans {
            let named = self.members[place].sidecar.parent_agent_id.as_ref().and_then(|parent| self.place(parent));
            let parent = named.unwrap_or(MAIN);
            if parent == MAIN || self.members[parent].parent.is_some() {
                adopted |= self.set_parent(place, parent).is_ok();
            }
        }
        // Sidecars that name each other leave nobody to start from.
        adopted || orphans.first().is_some_and(|&place| self.set_parent(place, MAIN).is_ok())
    }
}
