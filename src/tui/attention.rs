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
    /// The counts of running, queued and paused agents leave out `main`.
    pub running: usize,
    pub queued: usize,
    pub paused: usize,
    pub is_at_spawn_limit: bool,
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
        for agent in session.at_work().filter(|agent| agent.parent.is_some()) {
            attention.is_at_spawn_limit |= agent.reason == Some(Reason::SpawnLimit);
            match agent.status {
                Status::Queued => attention.queued += 1,
                Status::Paused => attention.paused += 1,
                _ if attention.asking.contains(&agent.index) => {}
                _ => attention.running += 1,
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

    /// The agent in a subtree that calls for attention: the first that asks, or else the first with an alarm.
    pub fn within<'a>(&self, session: &'a Session, root: &Agent) -> Option<&'a Agent> {
        let mut calling = self.asking.iter().chain(self.alarms.keys()).map(|&index| &session.agents[index]);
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
    let is_held = |agent: &Agent| {
        let pause = if agent.status == Status::Paused { agent.reason.as_ref() } else { None };
        agent.held.as_ref().or(pause).is_some_and(|reason| *reason != Reason::User)
    };
    askers(session).next().is_some() || session.at_work().any(is_held)
}

/// The agents that wait for an answer. In a watched session only an agent's status shows this.
fn askers(session: &Session) -> impl Iterator<Item = usize> {
    let asked = session.questions.iter().filter_map(|pending| session.agent(&pending.agent));
    asked.chain(session.at_work().filter(|agent| agent.reason == Some(Reason::Approval))).map(|agent| agent.index)
}
