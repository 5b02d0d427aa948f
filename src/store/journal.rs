//! The writing end of one session.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use futures::{StreamExt, stream::BoxStream};

use super::{Checkpoints, OpenError, control, events, lines::PendingLines, lock::WriterLock, transcripts};
use crate::{
    protocol::Action,
    secrets,
    session::{AgentId, Conversation, Entry, Millis, Record, Session},
};

/// A session's events and transcripts on their way to disk, with credentials concealed.
///
/// A journal holds one descriptor however many agents there are, and keeps in memory only what is not yet flushed.
pub struct Journal {
    folder: Option<PathBuf>,
    writer: Option<WriterLock>,
    next_seq: u64,
    events: PendingLines,
    transcripts: HashMap<AgentId, PendingLines>,
    checkpoints: Checkpoints,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The saved events were deleted or moved away. Nothing more is written, since the later part of a session is of
    /// no use without its start.
    #[error("the session's files were deleted")]
    Deleted,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Journal {
    /// A journal that saves nothing, and so has no paths.
    pub fn in_memory() -> Self {
        Self::at(None)
    }

    pub(super) fn new(folder: PathBuf) -> Self {
        Self::at(Some(folder))
    }

    fn at(folder: Option<PathBuf>) -> Self {
        let checkpoints = Checkpoints::new(folder.as_ref().map(|folder| folder.join("checkpoints")));
        Self {
            folder,
            writer: None,
            next_seq: 0,
            events: PendingLines::default(),
            transcripts: HashMap::new(),
            checkpoints,
        }
    }

    /// Reopening changes nothing on disk: a torn last line is cut off when its file is next written.
    pub(super) fn reopen(folder: PathBuf) -> Result<(Self, Session), OpenError> {
        let writer = WriterLock::acquire(events::open_existing(&folder, File::options().read(true).write(true))?)?;
        let mut session = Session::default();
        let saved = events::read(writer.file(), |record| session.apply(&record))?;
        Ok((Self { writer: Some(writer), next_seq: saved.next_seq, ..Self::new(folder) }, session))
    }

    pub fn record(&mut self, record: &Record) {
        secrets::conceal(self.events.push(&events::EventLine::new(self.next_seq, record)));
        self.next_seq = self.next_seq.saturating_add(1);
    }

    pub fn entry(&mut self, agent: &AgentId, entry: &Entry) {
        secrets::conceal(self.transcripts.entry(agent.clone()).or_default().push(entry));
    }

    /// Writes the transcripts and then the events, so that no saved event tells of a message that is not saved.
    /// What cannot be written stays in memory, readable, for the next flush.
    pub fn flush(&mut self) -> Result<(), SaveError> {
        let Some(folder) = &self.folder else { return Ok(()) };
        if self.writer.as_ref().is_some_and(|writer| !writer.is_at(&events::path(folder))) {
            return Err(SaveError::Deleted);
        }
        if self.events.is_empty() && self.transcripts.is_empty() {
            return Ok(self.checkpoints.flush()?);
        }
        let writer = match &self.writer {
            Some(writer) => writer,
            None => self.writer.insert(WriterLock::create(&events::path(folder))?),
        };
        let written = self
            .transcripts
            .iter_mut()
            .try_for_each(|(agent, lines)| lines.write_to(&transcripts::path(folder, agent)));
        self.transcripts.retain(|_, lines| !lines.is_empty());
        written?;
        self.events.write(writer.file())?;
        Ok(self.checkpoints.flush()?)
    }

    /// Flushes, and lets go of the lock. The events file gets the time of the session's last activity, because the
    /// list, `--continue` and the sweep go by that file's time, and merely opening a session writes to it.
    pub fn close(mut self, last_activity: Millis) -> Result<(), SaveError> {
        self.flush()?;
        if let Some(writer) = &self.writer
            && let Err(error) = writer.file().set_modified(UNIX_EPOCH + Duration::from_millis(last_activity))
        {
            tracing::warn!("cannot date the session: {error}");
        }
        Ok(())
    }

    /// The transcript as it is now, for another thread to read whatever is added meanwhile.
    pub fn transcript(&self, agent: &AgentId) -> io::Result<TranscriptSnapshot> {
        let flushed = PendingLines::default();
        let mut pending = HashMap::new();
        // A fork's transcript continues another agent's, whose unflushed lines are needed too.
        for agent in self.transcripts.keys().chain([agent]) {
            let lines = self.transcripts.get(agent).unwrap_or(&flushed);
            pending.insert(agent.clone(), lines.snapshot(self.transcript_path(agent).as_deref())?);
        }
        Ok(TranscriptSnapshot { agent: agent.clone(), folder: self.folder.clone(), pending, flushed })
    }

    /// A function that another thread can call to read the records as they are now, whatever is added meanwhile.
    pub fn records_reader(&self) -> impl FnOnce() -> io::Result<Vec<Record>> + Send + use<> {
        let path = self.folder().map(events::path);
        let snapshot = self.events.snapshot(path.as_deref());
        move || {
            let mut records = Vec::new();
            events::read(snapshot?.read_through(path.as_deref(), 0)?, |record| records.push(record))
                .map_err(io::Error::other)?;
            Ok(records)
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub fn transcript_path(&self, agent: &AgentId) -> Option<PathBuf> {
        self.folder().map(|folder| transcripts::path(folder, agent))
    }

    /// The folder for output that is too long for a window. Whoever first writes there creates it.
    pub fn spill_dir(&self) -> Option<PathBuf> {
        self.folder().map(|folder| folder.join("spill"))
    }

    pub fn checkpoints(&self) -> Checkpoints {
        self.checkpoints.clone()
    }

    /// The actions that other terminals send with `Store::send`. Call this inside a tokio runtime, after the first
    /// flush has created the session's folder.
    pub fn listen(&self) -> io::Result<BoxStream<'static, Action>> {
        match &self.folder {
            Some(folder) => Ok(control::listen(folder)?.boxed()),
            None => Ok(futures::stream::pending().boxed()),
        }
    }
}

/// One agent's transcript at one moment, including the lines that were not yet flushed.
pub struct TranscriptSnapshot {
    agent: AgentId,
    folder: Option<PathBuf>,
    pending: HashMap<AgentId, PendingLines>,
    flushed: PendingLines,
}

impl TranscriptSnapshot {
    /// Every entry, with what each conversation inherits.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        Ok(transcripts::load(&self.agent, &|agent, start| self.open(agent, start))?.0)
    }

    /// The entries in about the last `bytes`, after an [`Entry::Omitted`] if there are earlier ones.
    pub fn recent_entries(&self, bytes: u64) -> io::Result<Vec<Entry>> {
        let length = self.pending[&self.agent].end();
        transcripts::load_recent(&self.agent, length, bytes, &|agent, start| self.open(agent, start))
    }

    pub fn latest_conversation(&self) -> io::Result<Option<Conversation>> {
        transcripts::load_latest(&self.agent, &|agent, start| self.open(agent, start))
    }

    fn open(&self, agent: &AgentId, start: u64) -> io::Result<Box<dyn Read + '_>> {
        let path = self.folder.as_ref().map(|folder| transcripts::path(folder, agent));
        Ok(Box::new(self.pending.get(agent).unwrap_or(&self.flushed).read_through(path.as_deref(), start)?))
    }
}
