//! How an agent stands, and why. These types are part of the journal's format.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Paused,
    Stopping,
    Done,
    Partial,
    Failed,
    Stopped,
    Interrupted,
}

impl Status {
    pub fn is_end(self) -> bool {
        matches!(self, Self::Done | Self::Partial | Self::Failed | Self::Stopped | Self::Interrupted)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
            Self::Stopping => "stopping",
            Self::Done => "done",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Interrupted => "interrupted",
        }
    }
}

/// What an agent waits for, or why it ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Approval,
    RateLimit,
    /// The request failed with this error and will be sent again.
    Retry(String),
    Children,
    /// A teammate is between two runs. Its status is `waiting`, but it is not at work.
    Idle,
    Compaction,
    /// A step that is taking a while, such as a hook, by its name.
    Step(String),
    SpawnLimit,
    TurnLimit,
    Budget,
    /// The session has spent what it may with no screen attached.
    DetachedCap,
    Loop,
    User,
    /// Another agent stopped this one.
    Agent,
    /// The process that ran the session ended.
    ProcessEnded,
    Error(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Approval => "approval",
            Self::RateLimit => "rate limit",
            Self::Retry(error) => return write!(formatter, "retry: {error}"),
            Self::Children => "children",
            Self::Idle => "idle",
            Self::Compaction => "compacting",
            Self::SpawnLimit => "spawn limit",
            Self::TurnLimit => "turn limit",
            Self::Budget => "budget",
            Self::DetachedCap => "cap on spend while detached",
            Self::Loop => "loop",
            Self::User => "by the user",
            Self::Agent => "by another agent",
            Self::ProcessEnded => "the process ended",
            Self::Step(text) | Self::Error(text) => text,
        })
    }
}
