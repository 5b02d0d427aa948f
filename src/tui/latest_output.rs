//! The end of one subagent's transcript, shown in the room that the tree does not need.

use super::{pane::View, transcript::Transcript};
use crate::session::{AgentId, Millis};

/// A transcript is loaded only once its agent has been wanted for this long, so that moving through the tree loads none.
const LOAD_DELAY: Millis = 120;

#[derive(Default)]
pub struct LatestOutput {
    /// The agent to show, and the uptime since which that is so.
    wanted: Option<(AgentId, Millis)>,
    transcript: Option<Transcript>,
}

impl LatestOutput {
    pub fn agent(&self) -> Option<&AgentId> {
        self.wanted.as_ref().map(|(agent, _)| agent)
    }

    pub fn loaded_agent(&self) -> Option<&AgentId> {
        self.transcript.as_ref().and_then(Transcript::agent)
    }

    pub fn want(&mut self, agent: Option<&AgentId>, uptime: Millis) {
        if self.agent() != agent {
            *self = Self { wanted: agent.map(|agent| (agent.clone(), uptime)), transcript: None };
        }
    }

    /// The uptime at which the wanted transcript is to be loaded, unless it has been.
    pub fn due(&self) -> Option<Millis> {
        match (&self.wanted, &self.transcript) {
            (Some((_, since)), None) => Some(since + LOAD_DELAY),
            _ => None,
        }
    }

    /// Begins an empty transcript if one is due, and returns the agent whose entries belong in it.
    pub fn begin_if_due(&mut self, uptime: Millis) -> Option<AgentId> {
        if self.due()? > uptime {
            return None;
        }
        let agent = self.agent()?.clone();
        self.transcript = Some(Transcript::new(agent.clone()));
        Some(agent)
    }

    pub fn transcript(&mut self, agent: &AgentId) -> Option<&mut Transcript> {
        self.transcript.as_mut().filter(|transcript| transcript.agent() == Some(agent))
    }

    pub fn is_settling(&self) -> bool {
        self.transcript.as_ref().is_some_and(Transcript::is_settling)
    }
}
