//! The rows of the session list.

use serde::{Deserialize, Serialize};

use crate::session::{Engine, Millis, SessionId, Source, Spend, Status};

/// One row of the session list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionListing {
    pub id: SessionId,
    pub source: Source,
    /// `None` for a session that Claude Code's own screen runs.
    #[serde(default)]
    pub engine: Option<Engine>,
    pub title: String,
    pub cwd: String,
    pub branch: Option<String>,
    pub updated: Millis,
    pub live: bool,
    pub pinned: bool,
    /// The process that runs the session, if it is known.
    #[serde(default)]
    pub pid: Option<u32>,
    /// How many of brood's screens are attached.
    #[serde(default)]
    pub attached: usize,
    /// `None` until the session has been read through.
    pub totals: Option<Totals>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// The status of `main`.
    pub status: Status,
    pub subagents: usize,
    pub running: usize,
    pub needs_you: usize,
    pub alarms: usize,
    pub spend: Spend,
}

impl SessionListing {
    /// Whether resuming this session takes an installed Claude Code.
    pub fn needs_claude_code(&self) -> bool {
        self.source == Source::ClaudeCode || self.engine == Some(Engine::Claude)
    }

    /// Whether brood stores this session, and so can resume or delete it once it has ended.
    pub fn is_stored_by_brood(&self) -> bool {
        self.source == Source::Brood
    }
}
