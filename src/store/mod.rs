//! Journals, checkpoints, the session index and the sweep. `docs/storage.md` describes the files.
//!
//! This module does plain blocking I/O, and every file that it makes is readable by the owner alone.

mod aliases;
mod checkpoints;
mod control;
mod events;
mod export;
mod follower;
mod fork;
mod index;
mod journal;
mod journal_thread;
mod labels;
mod ledger;
mod lines;
mod lock;
mod presence;
mod session_log;
#[cfg(test)]
mod tests;
mod transcripts;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use crate::{
    protocol::SessionListing,
    session::{AgentId, Engine, Millis, Session, SessionId, millis},
};
pub use checkpoints::{Checkpoints, RestoreError, RestoredFiles, RewindRequest};
pub use export::markdown;
pub use follower::Follower;
pub use index::Index;
pub use journal::Journal;
pub use labels::Label;
pub use ledger::{Ledger, SessionRequests};
pub use presence::Presence;
pub use session_log::SessionLog;

const DAY: Millis = 86_400_000;

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("there is no such session; `brood sessions` lists them")]
    Missing,
    #[error("the session is open in another brood; follow it with `brood watch`")]
    Busy,
    #[error("the session was saved by a newer brood; upgrade to open it")]
    Newer,
    #[error("cannot use the session's files: {0}")]
    Io(io::Error),
}

/// `#[from]` would make the cause the error's source too, and a chain of errors would then print it twice.
impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// What is known of a session without reading it.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    pub id: SessionId,
    /// When the events file last changed or, once it is closed, the session's last activity. `length` is that file's size.
    pub modified: Millis,
    pub length: u64,
}

impl Store {
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self { root: data_dir.into() }
    }

    /// The folder that holds one folder a session. It is created when the first session is saved.
    pub fn sessions_dir(&self) -> PathBuf {
        self.root.join("sessions")
    }

    pub fn folder(&self, id: &SessionId) -> PathBuf {
        self.sessions_dir().join(safe_name(id.as_str()))
    }

    /// A new session, which touches the disk only when it is first flushed.
    pub fn create(&self, id: &SessionId) -> Journal {
        Journal::new(self.folder(id))
    }

    /// Becomes the one writer of a saved session, and returns the fold of its events so far.
    pub fn reopen(&self, id: &SessionId) -> Result<(Journal, Session), OpenError> {
        Journal::reopen(self.folder(id))
    }

    /// The saved sessions, newest first.
    pub fn ids(&self) -> Vec<Saved> {
        let stat = |entry: fs::DirEntry| self.saved(&SessionId::new(entry.file_name().to_str()?));
        let mut saved: Vec<_> =
            fs::read_dir(self.sessions_dir()).into_iter().flatten().flatten().filter_map(stat).collect();
        saved.sort_by(|one, other| (other.modified, &other.id).cmp(&(one.modified, &one.id)));
        saved
    }

    pub fn saved(&self, id: &SessionId) -> Option<Saved> {
        let metadata = fs::metadata(events::path(&self.folder(id))).ok().filter(|metadata| metadata.len() > 0)?;
        Some(Saved { id: id.clone(), modified: millis(metadata.modified().ok()?), length: metadata.len() })
    }

    pub fn main_transcript(&self, id: &SessionId) -> PathBuf {
        transcripts::path(&self.folder(id), &AgentId::main())
    }

    /// The files of a session's transcripts, the main conversation's first.
    pub fn transcripts(&self, id: &SessionId) -> Vec<PathBuf> {
        let subagents = fs::read_dir(self.folder(id).join("subagents")).into_iter().flatten().flatten();
        std::iter::once(self.main_transcript(id)).chain(subagents.map(|entry| entry.path())).collect()
    }

    /// A session's row as far as its first lines tell: no totals, liveness or label.
    pub fn head(&self, saved: &Saved) -> Option<SessionListing> {
        let (info, title) = events::head(&self.folder(&saved.id))?;
        Some(SessionListing {
            id: saved.id.clone(),
            title,
            engine: info.engine(),
            cwd: info.cwd,
            branch: info.branch,
            updated: saved.modified,
            ..SessionListing::default()
        })
    }

    /// The engine that a saved session runs on, or `None` if there is no such session.
    pub fn engine(&self, id: &SessionId) -> Option<Engine> {
        events::head(&self.folder(id))?.0.engine()
    }

    /// The most recently active session of this folder.
    pub fn latest(&self, cwd: &Path) -> Option<SessionId> {
        let is_here = |id: &SessionId| events::head(&self.folder(id)).is_some_and(|(info, _)| info.folder(cwd) == cwd);
        self.ids().into_iter().map(|saved| saved.id).find(is_here)
    }

    /// Whether a process, this one included, has the session open for writing.
    pub fn is_live(&self, id: &SessionId) -> bool {
        File::open(events::path(&self.folder(id))).is_ok_and(|file| lock::is_held(&file))
    }

    pub fn follow(&self, id: &SessionId) -> Follower {
        Follower::new(self.folder(id))
    }

    /// Removes a session that is not live, with its subagents, checkpoints and label. Its spend stays in the ledger.
    pub fn delete(&self, id: &SessionId) -> Result<(), OpenError> {
        self.keep_spend(std::slice::from_ref(id));
        self.remove(id)
    }

    fn remove(&self, id: &SessionId) -> Result<(), OpenError> {
        let folder = self.folder(id);
        let _writer = lock::WriterLock::acquire(events::open_existing(&folder, File::options().read(true))?)?;
        fs::remove_dir_all(folder)?;
        if let Err(error) = self.forget_label(id) {
            tracing::warn!("cannot remove the label of a deleted session: {error}");
        }
        Ok(())
    }

    /// Deletes the sessions idle for more than `days`, and returns how many. Live and pinned ones stay, and so does
    /// everything if the pins cannot be read.
    pub fn sweep(&self, days: u64, now: Millis) -> usize {
        let Ok(labels) = self.read_labels() else { return 0 };
        let is_pinned = |saved: &Saved| labels.get(&saved.id).is_some_and(|label| label.pinned);
        let is_old = |modified: Millis| now.saturating_sub(modified) > days.saturating_mul(DAY);
        let expired = self.ids().into_iter().filter(|saved| is_old(saved.modified) && !is_pinned(saved));
        let expired: Vec<_> = expired.map(|saved| saved.id).collect();
        self.keep_spend(&expired);
        let mut deleted = 0;
        for id in &expired {
            if self.remove(id).is_ok() {
                deleted += 1;
            }
        }
        // A session that is deleted while it runs can still leave spilled output and checkpoints behind.
        for entry in fs::read_dir(self.sessions_dir()).into_iter().flatten().flatten() {
            let is_stale = entry.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|at| is_old(millis(at)));
            if is_stale && !events::path(&entry.path()).exists() {
                for leftover in ["spill", "checkpoints", "changes"] {
                    _ = fs::remove_dir_all(entry.path().join(leftover));
                }
                _ = fs::remove_dir(entry.path());
            }
        }
        deleted
    }
}

/// Makes an id safe to use as one part of a path.
fn safe_name(id: &str) -> String {
    id.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}
