//! What in a session calls for attention. This is worked out at most once a frame.

use std::collections::{BTreeMap, BTreeSet};

use crate::session::{
    Agent, Millis, Reason, Session, Status,
    guard::{self, Alarm, Thresholds},
};

#[derive(Default)]
pub struct Attention {
    /// The alarms by the agent's place in `Session::agents`, the most urgent first.
    alarms: BTreeMap<usize, Vec<Alarm>>,
    asking: BTreeSet<usize>,
    pub counts: AgentCounts,
    pub is_at_spawn_limit: bool,
}

/// How many agents are in each state. With those that need the user, they add up to the tree's rows less an idle `main`.
#[derive(Default)]
pub struct AgentCounts {
    pub running: usize,
    pub waiting: usize,
    pub queued: usize,
    pub paused: usize,
    pub idle: usize,
    pub done: usize,
    /// The agents that failed, were stopped or interrupted, or reached a limit.
    pub unfinished: usize,
}

impl Attention {
    pub fn new(session: &Session, thresholds: &Thresholds, now: Millis) -> Self {
        let mut attention = Self::default();
        for alarm in guard::alarms(session, thresholds, now) {
            if let Some(agent) = session.agent(&alarm.agent) {
                attention.alarms.entry(agent.index).or_default().push(alarm);
            }
        }
        attention.asking = askers(session).collect();
        for agent in &session.agents {
            attention.is_at_spawn_limit |=
                agent.is_at_work() && agent.parent.is_some() && agent.reason == Some(Reason::SpawnLimit);
            let counts = &mut attention.counts;
            match agent.status {
                _ if attention.asking.contains(&agent.index) => {}
                _ if agent.is_idle() => counts.idle += 1,
                Status::Running | Status::Stopping => counts.running += 1,
                Status::Waiting => counts.waiting += 1,
                Status::Queued => counts.queued += 1,
                Status::Paused => counts.paused += 1,
                Status::Done if agent.parent.is_none() => {}
                Status::Done => counts.done += 1,
                Status::Partial | Status::Failed | Status::Stopped | Status::Interrupted => counts.unfinished += 1,
            }
        }
        attention
    }

    pub fn alarms_of(&self, agent: &Agent) -> &[Alarm] {
        self.alarms.get(&agent.index).map_or(&[], Vec::as_slice)
    }

    pub fn needs_user(&self, agent: &Agent) -> bool {
        self.asking.contains(&agent.index)
    }

    /// The agents that call for attention: those that ask, and then those with an alarm.
    pub fn calling(&self) -> impl Iterator<Item = usize> {
        self.asking.iter().chain(self.alarms.keys()).copied()
    }

    /// The agent in a subtree that calls for attention: the first that asks, or else the first with an alarm.
    pub fn within<'a>(&self, session: &'a Session, root: &Agent) -> Option<&'a Agent> {
        let mut calling = self.calling().map(|index| &session.agents[index]);
        calling.find(|agent| session.lineage(agent).any(|ancestor| ancestor.index == root.index))
    }

    pub fn alarm_count(&self) -> usize {
        self.alarms.values().map(Vec::len).sum()
    }

    pub fn asking_count(&self) -> usize {
        self.asking.len()
    }

    /// The agent with the most urgent alarm.
    pub fn worst(&self) -> Option<usize> {
        self.alarms.iter().min_by_key(|(_, alarms)| alarms.first().map(|alarm| alarm.kind)).map(|(index, _)| *index)
    }

    /// The next agent with an alarm or a question, in spawn order and round again.
    pub fn next_after(&self, index: usize) -> Option<usize> {
        self.alarms.keys().chain(&self.asking).copied().min_by_key(|&other| (other <= index, other))
    }
}

/// Whether a session stands still until the user acts: an agent asks something, or a guard or a limit has paused one.
pub fn waits_for_user(session: &Session) -> bool {
    askers(session).next().is_some() || session.at_work().any(|agent| agent.forced_pause().is_some())
}

/// The agents that wait for an answer. In a watched session only an agent's status shows this.
fn askers(session: &Session) -> impl Iterator<Item = usize> {
    let asked = session.questions.iter().filter_map(|pending| session.agent(&pending.agent));
    asked.chain(session.at_work().filter(|agent| agent.reason == Some(Reason::Approval))).map(|agent| agent.index)
}
