//! Whether a session's process runs. Claude Code keeps a file for each, which a killed one leaves behind.

use std::{collections::HashMap, fs, io};

use serde::Deserialize;
use serde_json::Value;

use super::home::{self, Home};
use crate::{
    process::{self, Signal},
    session::{Millis, SessionId},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub pid: u32,
    session_id: SessionId,
    #[serde(default)]
    proc_start: Value,
    #[serde(default)]
    status: Option<String>,
    #[serde(default)]
    pub(super) started_at: Option<Millis>,
    /// When the file was last written, which it is at each change of status.
    #[serde(skip)]
    pub(super) status_at: Millis,
}

impl Process {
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

    pub fn is_busy(&self) -> bool {
        self.status.as_deref() == Some("busy")
    }

    pub(super) fn is_idle(&self) -> bool {
        self.status.as_deref() == Some("idle")
    }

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
    /// The running processes by session. One of `known` stands in for a file that is caught half-written.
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
