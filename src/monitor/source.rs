//! What the monitor needs of each kind of session on disk.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::SessionDirectory;
use crate::{
    claude_code::{Detail, PollResult, Process},
    protocol::{Action, Capabilities, SessionListing},
    session::{AgentId, Entry, Millis, Role, Session, SessionId, Source},
};

/// Claude Code's running processes, by session. They are listed once for all sessions, as that reads a folder.
pub type ClaudeProcesses = HashMap<SessionId, Process>;

pub type SharedLocation = Arc<dyn SessionLocation>;

/// Where a session is kept, and what can be told without reading it through.
pub trait SessionLocation: Send + Sync {
    fn id(&self) -> &SessionId;

    fn source(&self) -> Source;

    /// The session's row as far as its first lines tell: no totals, liveness or label.
    fn read_header(&self, processes: &ClaudeProcesses) -> Option<SessionListing>;

    /// A number that changes whenever the session's totals may have.
    fn stamp(&self, price_stamp: u64) -> u64;

    /// About when the session was last active, as far as the time of one file tells.
    fn modified(&self) -> Millis;

    /// The files of the session's transcripts, the main conversation's first.
    fn transcripts(&self) -> Vec<PathBuf>;

    /// Who spoke in one line of those files, and what they said. Tool calls and their results are not said.
    fn said(&self, line: &[u8]) -> Option<(Role, String)>;

    /// When the session's files were made. A fork repeats the times of its original, so these cannot tell that.
    fn created(&self) -> Millis;

    fn is_live(&self, processes: &ClaudeProcesses) -> bool;

    fn reader(&self, directory: &SessionDirectory, detail: Detail) -> Box<dyn SourceReader>;

    fn delete(&self) -> anyhow::Result<()>;
}

/// Reads one session as it grows, and acts on it as far as its source allows.
pub trait SourceReader: Send {
    fn session(&self) -> &Session;

    fn is_live(&self) -> bool;

    /// The folders whose changes [`Self::notice`] must hear of.
    fn folders(&self) -> Vec<PathBuf>;

    /// Takes note of a changed path, and says whether it concerns this session.
    fn notice(&mut self, path: &Path) -> bool;

    /// Reads the session up to now, in place of a first poll whose changes nobody wants.
    fn read_past(&mut self, processes: &ClaudeProcesses) -> anyhow::Result<()>;

    /// Reads what is new.
    fn poll(&mut self, processes: &ClaudeProcesses) -> anyhow::Result<PollResult>;

    /// How soon after a poll the source needs another, even if no file changes.
    fn next_poll(&self, has_changed: bool) -> Option<Duration>;

    /// An agent's transcript so far. Later polls report what is added to it.
    fn transcript(&mut self, agent: &AgentId) -> anyhow::Result<Vec<Entry>>;

    /// Stops reporting what is added to an agent's transcript.
    fn unfollow(&mut self, agent: &AgentId);

    fn capabilities(&self, processes: &ClaudeProcesses, has_hook: bool) -> Capabilities;

    /// Carries out an action, and returns what to tell the user if the tree does not show it all.
    fn act(&self, action: &Action) -> anyhow::Result<Option<String>>;

    /// The id of the session's process if it is known, and how many of brood's screens are attached.
    fn presence(&self) -> (Option<u32>, usize);

    /// Whether the session's own process enforces guards and carries out a stop at once.
    fn controls_itself(&self) -> bool;
}
