//! The lines of `events.jsonl`.

use std::{
    borrow::Cow,
    fs::{File, OpenOptions},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{OpenError, lines};
use crate::{
    files,
    session::{AgentId, Engine, Event, Millis, Record, SessionInfo},
};

/// The newest format that this release reads.
const FORMAT: u64 = 2;
/// A session says where it runs and what it was first asked within this many bytes.
const HEAD: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
pub struct EventLine<'a> {
    format: u64,
    seq: u64,
    at: Millis,
    agent: Cow<'a, AgentId>,
    event: Cow<'a, Event>,
}

/// All that a line of any format is sure to have.
#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

impl<'a> EventLine<'a> {
    pub fn new(seq: u64, record: &'a Record) -> Self {
        Self {
            format: format_of(&record.event),
            seq,
            at: record.at,
            agent: Cow::Borrowed(&record.agent),
            event: Cow::Borrowed(&record.event),
        }
    }
}

/// The oldest format whose readers may open a journal that holds this event.
///
/// A reader skips the events and fields that it does not know. So an event needs a newer format only if a reader that
/// skipped it would take the session for another kind, and resume it wrongly.
fn format_of(event: &Event) -> u64 {
    match event {
        Event::Opened(info) if info.engine == Some(Engine::Claude) => 2,
        Event::Spawned(spawn) if spawn.teammate => 2,
        Event::TaskSet(_) => 2,
        _ => 1,
    }
}

/// How far a read of events came.
#[derive(Default)]
pub struct EventBatch {
    pub next_seq: u64,
    /// The bytes read, which leave out a last line that is not whole.
    pub length: u64,
}

pub fn path(folder: &Path) -> PathBuf {
    folder.join("events.jsonl")
}

pub fn open_existing(folder: &Path, options: &OpenOptions) -> Result<File, OpenError> {
    files::if_exists(options.open(path(folder)))?.ok_or(OpenError::Missing)
}

/// Visits each record in turn, so that a long session's records are never in memory all at once.
pub fn read(source: impl Read, mut visit: impl FnMut(Record)) -> Result<EventBatch, OpenError> {
    let mut batch = EventBatch::default();
    let mut damaged = 0;
    let mut at = 0;
    let mut newest = FORMAT;
    batch.length = lines::read(source, |bytes| match serde_json::from_slice::<EventLine>(bytes) {
        Ok(line) => {
            newest = newest.max(line.format);
            batch.next_seq = line.seq.saturating_add(1);
            at = line.at;
            visit(Record { at, agent: line.agent.into_owned(), event: line.event.into_owned() });
        }
        Err(_) => {
            newest = newest.max(serde_json::from_slice(bytes).map_or(FORMAT, |line: Versioned| line.format));
            damaged += 1;
        }
    })?;
    if newest > FORMAT {
        return Err(OpenError::Newer);
    }
    if damaged > 0 {
        visit(Record { at, agent: AgentId::main(), event: Event::Damaged { lines: damaged } });
    }
    Ok(batch)
}

/// How a session was first opened, and its first prompt.
pub fn head(folder: &Path) -> Option<(SessionInfo, String)> {
    let lines = BufReader::new(File::open(path(folder)).ok()?.take(HEAD)).split(b'\n').map_while(Result::ok);
    let mut opened = None;
    for line in lines.filter_map(|bytes| serde_json::from_slice::<EventLine>(&bytes).ok()) {
        match line.event.into_owned() {
            Event::Opened(info) => opened = opened.or(Some(info)),
            Event::Prompted { excerpt, .. } if line.agent.is_main() => return Some((opened?, excerpt)),
            _ => {}
        }
    }
    Some((opened?, String::new()))
}
