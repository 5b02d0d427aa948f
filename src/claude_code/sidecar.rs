//! The `.meta.json` file beside a subagent's transcript, which names its type, its parent and its call.

use std::{fs, path::Path};

use serde::Deserialize;

use super::home;
use crate::session::{AgentId, Millis};

const EXTENSION: &str = "meta.json";

/// What Claude Code records about a subagent outside its transcript. Which keys are present depends on the version.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sidecar {
    pub agent_type: Option<String>,
    pub description: Option<String>,
    pub name: Option<String>,
    pub model: Option<String>,
    /// The id of the Agent call that started the subagent.
    pub tool_use_id: Option<String>,
    pub parent_agent_id: Option<AgentId>,
    /// `background` if the subagent was started in the background.
    pub request_shape: Option<String>,
    pub worktree_path: Option<String>,
    pub worktree_branch: Option<String>,
    /// Set for a teammate. Its `agent_type` is then its name, and `custom_agent_type` its role.
    pub team_name: Option<String>,
    pub custom_agent_type: Option<String>,
    pub color: Option<String>,
    pub is_fork: Option<bool>,
    pub stopped_by_user: Option<bool>,
    pub finished: Option<bool>,
    /// When the file was last written.
    #[serde(skip)]
    pub written: Millis,
}

impl Sidecar {
    /// Reads the sidecar of the transcript at this path. Returns `None` if the file is absent or half written.
    pub fn read(transcript: &Path) -> Option<Self> {
        let path = transcript.with_extension(EXTENSION);
        if !path.is_file() {
            return None;
        }
        let written = home::modified(&path);
        let text = fs::read_to_string(path).ok()?;
        let sidecar = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        Some(Self { written, ..sidecar })
    }

    /// Reads the file again if it has changed. Claude Code rewrites the file in place, so one that cannot be parsed is
    /// taken to be unchanged.
    pub fn refresh(&mut self, transcript: &Path) {
        if home::modified(&transcript.with_extension(EXTENSION)) != self.written
            && let Some(sidecar) = Self::read(transcript)
        {
            *self = sidecar;
        }
    }
}
