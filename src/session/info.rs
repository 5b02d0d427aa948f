//! What is known of a session as a whole. These types are part of the journal's format.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Engine, SavedPath, SessionId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionInfo {
    pub id: SessionId,
    pub source: Source,
    /// `None` for a session that Claude Code's own screen runs, and in what 0.1 saved. Read it with [`Self::engine`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// The session's folder, for display. `folder` gives the path to work in.
    pub cwd: String,
    /// The same folder, exactly, since `cwd` loses any bytes that are not UTF-8. Release 0.1 did not save this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_cwd: Option<SavedPath>,
    pub branch: Option<String>,
    /// The name that the session has in Claude Code, which then is its title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Whether someone is there to answer; false under `-p`.
    pub attended: bool,
    /// Whether the model is the demo's.
    pub scripted: bool,
    /// The agent that the whole session runs as.
    pub agent: Option<String>,
    /// How many subagents may work at once, if known.
    pub concurrency: Option<usize>,
    /// The dollar budget that `--max-budget-usd` gave `main`, which ends with this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag_budget_usd: Option<f64>,
    /// Whether a settings file named the endpoint, which must then not be lost in silence on a resume.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub endpoint_from_settings: bool,
}

impl SessionInfo {
    /// The folder that the session works in, as seen by a process that runs in `current`.
    ///
    /// A session that has only the lossy name of its folder is taken to be in `current` if that has the same name.
    pub fn folder<'a>(&'a self, current: &'a Path) -> &'a Path {
        match &self.exact_cwd {
            Some(exact) => exact.as_path(),
            None if current.to_string_lossy() == self.cwd => current,
            None => Path::new(&self.cwd),
        }
    }

    /// What runs the session, if brood holds it.
    pub fn engine(&self) -> Option<Engine> {
        match self.source {
            Source::Brood => Some(self.engine.unwrap_or_default()),
            Source::ClaudeCode => None,
        }
    }

    /// What to say beside a cost that may not be what was paid: Claude Code often runs on a subscription.
    pub fn price_note(&self) -> Option<&'static str> {
        if self.runs_in_claude_code() { Some("at API prices") } else { None }
    }

    /// Whether Claude Code makes the requests, from its own screen or for brood.
    pub fn runs_in_claude_code(&self) -> bool {
        self.engine() != Some(Engine::Api)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    Brood,
    ClaudeCode,
}

impl Source {
    /// The program's name as the user knows it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Brood => "brood",
            Self::ClaudeCode => "Claude Code",
        }
    }
}
