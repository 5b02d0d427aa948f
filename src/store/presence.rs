//! The small files in a session's folder that tell of its process, and of work that nobody has seen.

use std::{fs, io, path::PathBuf, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::Store;
use crate::{files, process, session::SessionId};

const PRESENCE: &str = "process.json";
const UNSEEN: &str = "unseen";

/// The process that runs a session. The file outlives the process, so it counts only while that process is alive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub pid: u32,
    /// The system's start time of the process, which tells it from a later one with the same id.
    pub start_time: Option<String>,
    /// How many screens are attached, or `None` if the process takes none, as under `-p`.
    pub screens: Option<usize>,
}

impl Store {
    pub fn socket_path(&self, id: &SessionId) -> PathBuf {
        self.folder(id).join("socket")
    }

    /// The process that runs the session now, if one does and has said so.
    pub fn presence(&self, id: &SessionId) -> Option<Presence> {
        let presence: Presence = serde_json::from_slice(&fs::read(self.folder(id).join(PRESENCE)).ok()?).ok()?;
        // Without a start time the id may be another process's by now, so the lock must vouch for it.
        let is_same_process = presence.start_time.is_some() || self.is_live(id);
        (is_same_process && process::is_alive(presence.pid, presence.start_time.as_deref())).then_some(presence)
    }

    /// Only the process that holds the session's lock may call this.
    pub fn set_presence(&self, id: &SessionId, presence: &Presence) -> io::Result<()> {
        files::replace_private(&self.folder(id).join(PRESENCE), &serde_json::to_vec(presence)?)?;
        self.touch(id)
    }

    /// Whether the session did work with no screen attached, and has not been opened since.
    pub fn is_unseen(&self, id: &SessionId) -> bool {
        self.folder(id).join(UNSEEN).exists()
    }

    pub fn set_unseen(&self, id: &SessionId, is_unseen: bool) -> io::Result<()> {
        let path = self.folder(id).join(UNSEEN);
        if is_unseen {
            files::replace_private(&path, b"")?;
        } else if files::if_exists(fs::remove_file(path))?.is_none() {
            return Ok(());
        }
        self.touch(id)
    }

    /// Tells every screen to look at a session again. Screens watch the folder that holds all sessions, where a change
    /// to a session's own folder shows and a change to a file inside it does not.
    fn touch(&self, id: &SessionId) -> io::Result<()> {
        fs::File::open(self.folder(id))?.set_modified(SystemTime::now())
    }
}
