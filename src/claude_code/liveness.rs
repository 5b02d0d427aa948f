//! Tells which sessions are running. Claude Code keeps a file for each process, but a killed process leaves its file
//! behind, so the process itself is checked too.

use std::{collections::HashMap, fs, io};

use serde::Deserialize;
use serde_json::Value;

use super::home::{self, Home};
use crate::{
    process::{self, Signal},
    session::{Millis, SessionId},
};

/// What one Claude Code process says about itself in its file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub pid: u32,
    session_id: SessionId,
    /// The id that `claude attach` takes, if the process runs a background session.
    #[serde(default)]
    pub job_id: Option<String>,
    /// The system's start time for the process, which tells it from a later process with the same id.
    #[serde(default)]
    proc_start: Value,
    #[serde(default)]
    status: Option<String>,
    #[serde(default)]
    pub(super) started_at: Option<Millis>,
    /// When the status last changed. Claude Code rewrites the file at each change, so this is the file's time.
    #[serde(skip)]
    pub(super) status_at: Millis,
}

impl Process {
    /// Whether the process that wrote the file is still running.
    pub fn is_alive(&self) -> bool {
        process::is_alive(self.pid, self.start_time().as_deref())
    }

    /// Ends the whole session as `kill` would, once the process is verified to be the one that wrote the file.
    pub fn terminate(&self) -> io::Result<()> {
        let start_time = self.start_time();
        if start_time.is_none() {
            return Err(io::Error::other("its start time is not on record, so the id may now be another program's"));
        }
        process::signal(self.pid, start_time.as_deref(), Signal::TERM)
    }

    /// Whether the process is in the middle of a turn.
    pub fn is_busy(&self) -> bool {
        self.status.as_deref() == Some("busy")
    }

    pub(super) fn is_idle(&self) -> bool {
        self.status.as_deref() == Some("idle")
    }

    /// Whether the process waits for the user to answer an approval.
    pub(super) fn is_waiting(&self) -> bool {
        self.status.as_deref() == Some("waiting")
    }

    fn start_time(&self) -> Option<String> {
        match &self.proc_start {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }
}

impl Home {
    /// The running processes, by session. If a file is caught half written, its entry in `known`, which is the result
    /// of the previous call, is used instead.
    pub fn processes(&self, known: &HashMap<SessionId, Process>) -> HashMap<SessionId, Process> {
        let paths = home::listing(&self.processes_folder()).map(|entry| entry.path());
        let files = paths.filter(|path| path.extension().is_some_and(|ending| ending == "json") && path.is_file());
        let processes = files.filter_map(|path| match serde_json::from_slice(&fs::read(&path).ok()?) {
            Ok(process) => Some(Process { status_at: home::modified(&path), ..process }),
            Err(_) => known.values().find(|process| path.ends_with(format!("{}.json", process.pid))).cloned(),
        });
        processes.filter(Process::is_alive).map(|process| (process.session_id.clone(), process)).collect()
    }
}
