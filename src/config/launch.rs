//! What a session is opened with, on either engine.

use serde::{Deserialize, Serialize};

use super::environment::{Environment, Flags};
use crate::{
    protocol::{Preferences, Problem},
    session::{Engine, Mode, SessionId},
};

/// What the command line says about a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionOptions {
    pub flags: Flags,
    /// `--engine`, for a new session.
    pub engine: Option<Engine>,
    /// The screen has offered the `claude` engine, so a new session is the user's yes to that.
    pub is_claude_offered: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub agent: Option<String>,
    pub mode: Option<Mode>,
    /// `--sandbox`.
    pub sandbox: bool,
    /// `--session-id`, for a new session.
    pub session_id: Option<SessionId>,
    pub system_prompt: Option<String>,
    pub append_system_prompt: Option<String>,
    pub max_turns: Option<u64>,
    pub max_budget_usd: Option<f64>,
    /// Whether someone can answer, now or after attaching. This is false under `-p`.
    pub attended: bool,
    /// `--verbose`, for the log of the session's process.
    pub verbose: bool,
}

impl SessionOptions {
    /// The id that the user chose for a new session, or else a random one.
    pub fn new_session_id(&self) -> SessionId {
        self.session_id.clone().unwrap_or_else(|| SessionId::new(uuid::Uuid::new_v4().to_string()))
    }
}

#[derive(Clone)]
pub struct Launch {
    /// The process's environment. A saved session replaces the folder with its own.
    pub environment: Environment,
    pub options: SessionOptions,
    pub preferences: Preferences,
    /// Mistakes in `config.toml`, to show in the session.
    pub problems: Vec<Problem>,
}

/// Which session to open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    New,
    Saved(SessionId),
    /// The scripted tour. Nothing of it is saved, and none of the user's hooks, servers or rules take part.
    Demo,
}
