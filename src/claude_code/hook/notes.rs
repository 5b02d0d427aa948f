//! The notes that brood and its hook leave for each other about a Claude Code session. Each session has one file of
//! JSON lines in brood's data folder.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::PathBuf,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::{
    claude_code::home::{self, Home},
    files,
    session::{AgentId, Budget, Millis, Reason, SessionId, millis},
};

/// Notes are kept for as long as Claude Code keeps its sessions by default.
const KEPT_FOR: Millis = 30 * 24 * 60 * 60 * 1000;

/// Something noted about one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentNote {
    /// The agent and all of its descendants, including later ones, end at their next tool call. A stop is never taken
    /// back, because a child's report would wake the agent again.
    Stop(Reason),
    /// The agent waits for the user to approve a call of this tool.
    Asking(String),
    /// The user gave the agent this budget.
    Budget(Budget),
}

/// One line of a session's file of notes.
#[derive(Serialize, Deserialize)]
pub struct NoteLine {
    pub at: Millis,
    pub agent: AgentId,
    #[serde(rename = "mark")]
    pub note: AgentNote,
}

impl NoteLine {
    /// Returns `None` for a damaged line.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

impl Home {
    pub fn notes_file(&self, session: &SessionId) -> PathBuf {
        self.notes_folder().join(format!("{session}.jsonl"))
    }

    /// Notes the same thing about each of `agents`. The lines are appended in one write, so that the hook and any
    /// number of brood processes can share the file.
    pub fn add_note(&self, session: &SessionId, agents: &[AgentId], note: &AgentNote) -> io::Result<()> {
        let path = self.notes_file(session);
        let at = millis(SystemTime::now());
        if !path.exists() {
            files::create_private_folder(self.notes_folder())?;
            self.remove_old_notes(at);
        }
        let mut lines = Vec::new();
        for agent in agents {
            serde_json::to_writer(&mut lines, &NoteLine { at, agent: agent.clone(), note: note.clone() })?;
            lines.push(b'\n');
        }
        files::open_private(&path, OpenOptions::new().append(true).create(true))?.write_all(&lines)
    }

    fn remove_old_notes(&self, now: Millis) {
        for entry in home::listing(self.notes_folder()) {
            if home::modified(&entry.path()) + KEPT_FOR < now {
                // Another process may have removed the file first.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
