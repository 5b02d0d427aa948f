//! The reading end of a session that may still be written.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Seek, SeekFrom},
    path::PathBuf,
};

use super::{OpenError, events, lines, transcripts};
use crate::session::{AgentId, Entry, Record};

/// Reads a session's files, and each time only the bytes that are new. A half-written line is read once it is whole.
pub struct Follower {
    folder: PathBuf,
    events_read: u64,
    followed: HashMap<AgentId, ReadPosition>,
}

struct ReadPosition {
    bytes: u64,
    entries: usize,
}

impl Follower {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, events_read: 0, followed: HashMap::new() }
    }

    /// All the records at first, then the new ones. Transcripts are saved first, so `entries` called after this has
    /// every message that these records tell of. Lines that cannot be read are counted in a last `Event::Damaged`.
    pub fn records(&mut self) -> Result<Vec<Record>, OpenError> {
        let mut records = Vec::new();
        self.visit_records(|record| records.push(record))?;
        Ok(records)
    }

    /// Like [`Self::records`], for a caller that need not hold them all at once.
    pub fn visit_records(&mut self, visit: impl FnMut(Record)) -> Result<(), OpenError> {
        let mut file = events::open_existing(&self.folder, File::options().read(true))?;
        file.seek(SeekFrom::Start(self.events_read))?;
        self.events_read += events::read(file, visit)?.length;
        Ok(())
    }

    /// An agent's whole transcript. From now on, `entries` gives what is added to it.
    pub fn transcript(&mut self, agent: &AgentId) -> io::Result<Vec<Entry>> {
        let open = |agent: &AgentId, start| lines::open_at(&transcripts::path(&self.folder, agent), start);
        let (entries, bytes) = transcripts::load(agent, &open)?;
        self.followed.insert(agent.clone(), ReadPosition { bytes, entries: entries.len() });
        Ok(entries)
    }

    /// Stops following an agent's transcript, so that `entries` no longer opens its file.
    pub fn unfollow(&mut self, agent: &AgentId) {
        self.followed.remove(agent);
    }

    /// The new entries of the transcripts that were asked for.
    pub fn entries(&mut self) -> io::Result<Vec<(AgentId, Entry)>> {
        let mut found = Vec::new();
        let mut rebased = Vec::new();
        for (agent, position) in &mut self.followed {
            let source = lines::open_at(&transcripts::path(&self.folder, agent), position.bytes)?;
            let (entries, bytes) = transcripts::read(source)?;
            if entries.iter().any(|entry| matches!(entry, Entry::Begin(beginning) if beginning.base.is_some())) {
                rebased.push((agent.clone(), position.entries));
                continue;
            }
            *position = ReadPosition { bytes: position.bytes + bytes, entries: position.entries + entries.len() };
            found.extend(entries.into_iter().map(|entry| (agent.clone(), entry)));
        }
        // What a fork or a rewind inherits lies in earlier bytes.
        for (agent, known) in rebased {
            found.extend(self.transcript(&agent)?.into_iter().skip(known).map(|entry| (agent.clone(), entry)));
        }
        Ok(found)
    }
}
