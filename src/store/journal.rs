//! The writing end of one session.

use std::{
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use futures::{StreamExt, stream::BoxStream};
use memchr::memmem::Finder;

use super::{
    Checkpoints, OpenError, control, events,
    files::{self, Tail},
    lock::Writer,
    transcripts,
};
use crate::{
    protocol::Action,
    session::{AgentId, Entry, Record},
};

/// Local servers take any word for a key, and such a word is no secret.
const SHORTEST_SECRET: usize = 16;

/// It holds one descriptor however many agents there are, and in memory only what is not yet flushed.
pub struct Journal {
    folder: Option<PathBuf>,
    writer: Option<Writer>,
    next_seq: u64,
    events: Tail,
    transcripts: HashMap<AgentId, Tail>,
    checkpoints: Checkpoints,
    secrets: Vec<Finder<'static>>,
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
            events: Tail::default(),
            transcripts: HashMap::new(),
            checkpoints,
            secrets: Vec::new(),
        }
    }

    /// Changes nothing on disk: a torn last line is cut off when its file is next written.
    pub(super) fn reopen(folder: PathBuf) -> Result<(Self, Vec<Record>), OpenError> {
        let writer = Writer::acquire(events::open_existing(&folder, File::options().read(true).write(true))?)?;
        let saved = events::read(writer.file())?;
        Ok((Self { writer: Some(writer), next_seq: saved.next_seq, ..Self::new(folder) }, saved.records))
    }

    /// Keeps these texts out of every later line, such as a key in a file that an agent reads.
    pub fn conceal<'a>(&mut self, secrets: impl Iterator<Item = &'a str>) {
        let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET);
        self.secrets.extend(secrets.map(|secret| Finder::new(secret).into_owned()));
    }

    pub fn record(&mut self, record: &Record) {
        blank_out(self.events.push(&events::Line::new(self.next_seq, record)), &self.secrets);
        self.next_seq = self.next_seq.saturating_add(1);
    }

    pub fn entry(&mut self, agent: &AgentId, entry: &Entry) {
        blank_out(self.transcripts.entry(agent.clone()).or_default().push(entry), &self.secrets);
    }

    /// Writes the bodies and then the events, so that no saved event tells of a message that is not saved. What
    /// cannot be written stays in memory, readable, for the next flush.
    pub fn flush(&mut self) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        if self.events.is_empty() && self.transcripts.is_empty() {
            return Ok(());
        }
        let writer = claim(&mut self.writer, folder)?;
        let mut outcome = Ok(());
        self.transcripts.retain(|agent, tail| {
            if outcome.is_ok() {
                outcome = files::open_private(&transcripts::path(folder, agent)).and_then(|file| tail.write(&file));
            }
            !tail.is_empty()
        });
        outcome.and_then(|()| self.events.write(writer.file()))
    }

    /// Every entry so far, flushed or not, with what each conversation inherits.
    pub fn transcript(&self, agent: &AgentId) -> io::Result<Vec<Entry>> {
        let flushed = Tail::default();
        let open = |agent: &AgentId| {
            self.transcripts.get(agent).unwrap_or(&flushed).read_through(self.transcript_path(agent).as_deref())
        };
        Ok(transcripts::load(agent, &open)?.0)
    }

    /// Every record so far, flushed or not.
    pub fn records(&self) -> io::Result<Vec<Record>> {
        let source = self.events.read_through(self.folder().map(events::path).as_deref())?;
        Ok(events::read(source).map_err(io::Error::other)?.records)
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub fn transcript_path(&self, agent: &AgentId) -> Option<PathBuf> {
        self.folder().map(|folder| transcripts::path(folder, agent))
    }

    /// Where output too long for a window goes. Whoever first writes there creates it.
    pub fn spill_dir(&self) -> Option<PathBuf> {
        self.folder().map(|folder| folder.join("spill"))
    }

    pub fn checkpoints(&self) -> Checkpoints {
        self.checkpoints.clone()
    }

    /// What other terminals send with `Store::send`. This creates the session's folder, so an unused session should
    /// not listen yet. It must be called inside a tokio runtime.
    pub fn listen(&mut self) -> io::Result<BoxStream<'static, Action>> {
        let Some(folder) = &self.folder else { return Ok(futures::stream::pending().boxed()) };
        claim(&mut self.writer, folder)?;
        Ok(control::listen(folder)?.boxed())
    }
}

fn blank_out(line: &mut [u8], secrets: &[Finder]) {
    for secret in secrets {
        for start in secret.find_iter(line).collect::<Vec<_>>() {
            line[start..][..secret.needle().len()].fill(b'*');
        }
    }
}

fn claim<'a>(writer: &'a mut Option<Writer>, folder: &Path) -> io::Result<&'a Writer> {
    let claimed = match writer.take() {
        Some(claimed) => claimed,
        None => Writer::acquire(files::open_private(&events::path(folder))?).map_err(io::Error::other)?,
    };
    Ok(writer.insert(claimed))
}
