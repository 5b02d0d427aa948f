//! One session of any source, read up to now and then kept current.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    SessionDirectory,
    source::{ClaudeProcesses, SessionLocation, SharedLocation, SourceReader},
};
use crate::{
    claude_code::{Detail, PollResult},
    protocol::Change,
    session::{AgentId, Entry, Record, Session, SessionId},
};

/// A killed process changes no file, so liveness is checked: often while agents are at work, and rarely otherwise.
const PROBE_AT_WORK: Duration = Duration::from_secs(2);
const PROBE_IDLE: Duration = Duration::from_secs(30);

/// A source's reader, and the rule for when it must read again.
pub struct SessionFollower {
    location: SharedLocation,
    reader: Box<dyn SourceReader>,
    has_changed: bool,
    deadline: Option<Instant>,
}

impl SessionFollower {
    pub(super) fn open(
        directory: &SessionDirectory,
        location: SharedLocation,
        detail: Detail,
        processes: &ClaudeProcesses,
    ) -> anyhow::Result<Self> {
        let mut reader = location.reader(directory, detail);
        reader.read_past(processes)?;
        let mut follower = Self { location, reader, has_changed: false, deadline: None };
        follower.plan_poll(false);
        Ok(follower)
    }

    pub fn id(&self) -> &SessionId {
        self.location.id()
    }

    pub(super) fn location(&self) -> &dyn SessionLocation {
        self.location.as_ref()
    }

    pub fn session(&self) -> &Session {
        self.reader.session()
    }

    pub fn is_live(&self) -> bool {
        self.reader.is_live()
    }

    pub fn reader(&self) -> &dyn SourceReader {
        self.reader.as_ref()
    }

    /// Every record so far. The files are read again, since keeping the records would double a session's memory.
    pub fn records(&self, directory: &SessionDirectory, processes: &ClaudeProcesses) -> anyhow::Result<Vec<Record>> {
        let mut records = Vec::new();
        if let PollResult::Changes(changes) = self.location.reader(directory, Detail::Full).poll(processes)? {
            for change in changes {
                if let Change::Record(record) = change {
                    records.push(record);
                }
            }
        }
        Ok(records)
    }

    /// An agent's transcript so far. Later polls report what is added to it.
    pub fn transcript(&mut self, agent: &AgentId) -> anyhow::Result<Vec<Entry>> {
        self.reader.transcript(agent)
    }

    pub fn unfollow(&mut self, agent: &AgentId) {
        self.reader.unfollow(agent);
    }

    /// The folders whose changes [`Self::notice`] must hear of.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.reader.folders()
    }

    /// Takes note of a changed path, and says whether it concerns this session.
    pub fn notice(&mut self, path: &Path) -> bool {
        let is_concerned = self.reader.notice(path);
        if is_concerned {
            self.mark_changed();
        }
        is_concerned
    }

    /// Makes a poll due now, whatever the session's files did.
    pub fn mark_changed(&mut self) {
        self.has_changed = true;
        self.deadline = Some(Instant::now());
    }

    /// When the next poll is due, if no file changes.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn is_due(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    pub fn poll(&mut self, processes: &ClaudeProcesses) -> anyhow::Result<PollResult> {
        let has_changed = std::mem::take(&mut self.has_changed);
        self.deadline = None;
        let news = self.reader.poll(processes)?;
        self.plan_poll(has_changed);
        Ok(news)
    }

    fn plan_poll(&mut self, has_changed: bool) {
        let mut pause = self.reader.next_poll(has_changed);
        if self.is_live() {
            let probe = if self.session().at_work().len() > 0 { PROBE_AT_WORK } else { PROBE_IDLE };
            pause = Some(pause.map_or(probe, |sooner| sooner.min(probe)));
        }
        self.deadline = pause.map(|pause| Instant::now() + pause);
    }
}
