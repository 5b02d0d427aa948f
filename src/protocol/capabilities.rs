//! What can be done to a session from a screen, and why the rest cannot.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

/// One thing that a screen may be able to do to a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    /// Give prompts, and change the conversation and its settings.
    Drive,
    /// Send a message to a subagent.
    Steer,
    /// Resume an agent that has ended.
    Resume,
    /// Resume also an agent that was stopped.
    ResumeStopped,
    /// Resume all that was at work when the session's process ended, and the session too if need be.
    ResumeInterrupted,
    /// Fork the conversation.
    Fork,
    Rewind,
    /// Send foreground agents to the background.
    Background,
    TurnLimit,
    /// Answer approvals, questions and plans.
    Answer,
    /// Leave a question to Claude Code's own dialog.
    HandBack,
    /// Stop subagents.
    Stop,
    /// Stop the main conversation too.
    StopMain,
    /// See a background command's output as it comes.
    CommandOutput,
    Pause,
    Budget,
    /// End a watched Claude Code process by signal.
    Terminate,
    /// Install the hook that would add capabilities to a watched Claude Code session.
    InstallHook,
}

impl Capability {
    const ALL: &[Self] = &[
        Self::Drive,
        Self::Steer,
        Self::Resume,
        Self::ResumeStopped,
        Self::ResumeInterrupted,
        Self::Fork,
        Self::Rewind,
        Self::Background,
        Self::TurnLimit,
        Self::Answer,
        Self::HandBack,
        Self::Stop,
        Self::StopMain,
        Self::CommandOutput,
        Self::Pause,
        Self::Budget,
        Self::Terminate,
        Self::InstallHook,
    ];
}

/// A set of capabilities. Each missing one carries the sentence that tells the user why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    missing: Arc<BTreeMap<Capability, String>>,
}

impl Capabilities {
    /// The empty set, with one reason for everything.
    pub fn none(reason: &str) -> Self {
        Self { missing: Arc::new(Capability::ALL.iter().map(|capability| (*capability, reason.into())).collect()) }
    }

    /// The capabilities of a session that brood runs itself.
    pub fn own() -> Self {
        let only_for_watched = [Capability::Terminate, Capability::InstallHook, Capability::HandBack];
        Self { missing: Arc::default() }.without(only_for_watched, "That is only for a watched Claude Code session")
    }

    pub fn with(mut self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        for capability in capabilities {
            Arc::make_mut(&mut self.missing).remove(&capability);
        }
        self
    }

    pub fn without(mut self, capabilities: impl IntoIterator<Item = Capability>, reason: &str) -> Self {
        for capability in capabilities {
            Arc::make_mut(&mut self.missing).insert(capability, reason.into());
        }
        self
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.why_not(capability).is_none()
    }

    /// The reason that a capability is missing, or `None` if the set has it.
    pub fn why_not(&self, capability: Capability) -> Option<&str> {
        self.missing.get(&capability).map(String::as_str)
    }
}

impl Default for Capabilities {
    fn default() -> Self {
        Self::none("No session is open")
    }
}
