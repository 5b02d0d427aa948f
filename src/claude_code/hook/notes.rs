//! What brood and its hook note about a Claude Code session: one file of lines a session, in our own data folder.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::{
    claude_code::home::{self, Home},
    session::{AgentId, Budget, Millis, Reason, SessionId, millis},
};

/// As long as Claude Code keeps the sessions themselves by default.
const KEPT_FOR: Millis = 30 * 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentNote {
    /// The agent and its descendants, later ones too, end at their next tool call. It is never taken back, as a
    /// child's report would wake the agent again.
    Stop(Reason),
    /// The agent waits for permission to use this tool.
    Asking(String),
    Budget(Budget),
}

#[derive(Serialize, Deserialize)]
pub struct NoteLine {
    pub at: Millis,
    pub agent: AgentId,
    #[serde(rename = "mark")]
    pub note: AgentNote,
}

impl NoteLine {
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

impl Home {
    pub fn notes_file(&self, session: &SessionId) -> PathBuf {
        self.notes_folder().join(format!("{session}.jsonl"))
    }

    /// Appends in one write, so that the hook and any number of broods can share the file.
    pub fn add_note(&self, session: &SessionId, agents: &[AgentId], note: &AgentNote) -> io::Result<()> {
        let (path, at) = (self.notes_file(session), millis(SystemTime::now()));
        if !path.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(self.notes_folder())?;
            let paths = home::listing(self.notes_folder()).map(|entry| entry.path());
            for old in paths.filter(|path| home::modified(path) + KEPT_FOR < at) {
                let _ = fs::remove_file(old);
            }
        }
        let mut lines = Vec::new();
        for agent in agents {
            serde_json::to_writer(&mut lines, &NoteLine { at, agent: agent.clone(), note: note.clone() })?;
            lines.push(b'\n');
        }
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?.write_all(&lines)
    }
}
