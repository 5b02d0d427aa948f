//! One session of either source, read up to now and then kept current.

use std::path::{Path, PathBuf};

use super::{ClaudeProcesses, SessionDirectory, SessionLocation};
use crate::{
    claude_code::{Detail, PollResult, TranscriptReader},
    protocol::Change,
    session::{AgentId, Entry, Millis, Record, Session, SessionId},
    store::{Follower, Store},
};

/// A killed process changes no file, so it is looked for: often while it has work in hand, and hardly ever otherwise.
const PROBE_AT_WORK: Millis = 2_000;
const PROBE_IDLE: Millis = 30_000;
/// A brood that dies closes its journal a moment before its lock lifts.
const PROBE_AFTER_CHANGE: Millis = 150;

pub struct SessionFollower {
    pub id: SessionId,
    feed: Feed,
    has_changed: bool,
    deadline: Option<Millis>,
}

enum Feed {
    Own(Box<Journal>),
    ClaudeCode(Box<TranscriptReader>),
}

struct Journal {
    store: Store,
    follower: Follower,
    session: Session,
    is_live: bool,
    /// Its writer died, and `session` holds end states that the journal does not.
    is_abandoned: bool,
}

impl Journal {
    fn new(store: &Store, id: &SessionId) -> Self {
        let (follower, session) = (store.follow(id), Session::default());
        Self { store: store.clone(), follower, session, is_live: false, is_abandoned: false }
    }

    fn poll(&mut self, id: &SessionId) -> anyhow::Result<PollResult> {
        // Asked first, so that a writer's last records are read before it is found gone.
        self.is_live = self.store.is_live(id);
        let mut records = self.follower.records()?;
        if self.is_abandoned && (self.is_live || !records.is_empty()) {
            *self = Self::new(&self.store, id);
            return self.poll(id).map(|_| PollResult::Reset);
        }
        records.iter().for_each(|record| self.session.apply(record));
        if !self.is_live {
            let endings = self.session.abandonment();
            endings.iter().for_each(|record| self.session.apply(record));
            self.is_abandoned |= !endings.is_empty();
            records.extend(endings);
        }
        let entries = self.follower.entries()?.into_iter().map(|(agent, entry)| Change::Entry { agent, entry });
        Ok(PollResult::Changes(records.into_iter().map(Change::Record).chain(entries).collect()))
    }
}

impl SessionFollower {
    fn new(directory: &SessionDirectory, place: &SessionLocation, detail: Detail) -> Self {
        let feed = match place {
            SessionLocation::Own(saved) => Feed::Own(Journal::new(&directory.store, &saved.id).into()),
            SessionLocation::ClaudeCode(location) => Feed::ClaudeCode(
                TranscriptReader::new(&directory.claude, location.clone(), directory.models.clone(), detail).into(),
            ),
        };
        Self { id: place.id().clone(), feed, has_changed: false, deadline: None }
    }

    pub fn open(
        directory: &SessionDirectory,
        place: &SessionLocation,
        detail: Detail,
        processes: &ClaudeProcesses,
    ) -> anyhow::Result<Self> {
        let mut followed = Self::new(directory, place, detail);
        followed.poll(processes, super::now())?;
        Ok(followed)
    }

    /// Every record so far. They are read again, since keeping them would double a session's size in memory.
    pub fn records(
        directory: &SessionDirectory,
        place: &SessionLocation,
        processes: &ClaudeProcesses,
    ) -> anyhow::Result<Vec<Record>> {
        let PollResult::Changes(changes) = Self::new(directory, place, Detail::Full).poll(processes, super::now())?
        else {
            return Ok(Vec::new());
        };
        let record = |change| if let Change::Record(record) = change { Some(record) } else { None };
        Ok(changes.into_iter().filter_map(record).collect())
    }

    pub fn session(&self) -> &Session {
        match &self.feed {
            Feed::Own(journal) => &journal.session,
            Feed::ClaudeCode(reader) => reader.session(),
        }
    }

    pub fn is_live(&self) -> bool {
        match &self.feed {
            Feed::Own(journal) => journal.is_live,
            Feed::ClaudeCode(reader) => reader.session().open,
        }
    }

    /// The folders whose changes [`Self::notice`] must hear of.
    pub fn folders(&self) -> Vec<PathBuf> {
        match &self.feed {
            Feed::Own(journal) => {
                let folder = journal.store.folder(&self.id);
                vec![folder.join("subagents"), folder]
            }
            Feed::ClaudeCode(reader) => reader.folders().map(PathBuf::from).collect(),
        }
    }

    /// Takes note of a changed path, and says whether it concerns this session.
    pub fn notice(&mut self, path: &Path) -> bool {
        let concerns = match &mut self.feed {
            Feed::Own(journal) => {
                let folder = journal.store.folder(&self.id);
                path.starts_with(&folder) || folder.starts_with(path)
            }
            Feed::ClaudeCode(reader) => reader.notice(path),
        };
        self.has_changed |= concerns;
        concerns
    }

    /// Has the next round poll it, whatever its files did.
    pub fn touch(&mut self) {
        self.has_changed = true;
    }

    /// When it is next due a poll, if no file changes.
    pub fn deadline(&self) -> Option<Millis> {
        if self.has_changed { Some(0) } else { self.deadline }
    }

    pub fn poll(&mut self, processes: &ClaudeProcesses, now: Millis) -> anyhow::Result<PollResult> {
        let has_changed = std::mem::take(&mut self.has_changed);
        self.deadline = None;
        let (news, soon) = match &mut self.feed {
            Feed::Own(journal) => {
                let news = journal.poll(&self.id)?;
                (news, (has_changed && journal.is_live).then_some(now + PROBE_AFTER_CHANGE))
            }
            Feed::ClaudeCode(reader) => (reader.poll(processes.get(&self.id), now), reader.deadline()),
        };
        let pause = if self.session().at_work().len() > 0 { PROBE_AT_WORK } else { PROBE_IDLE };
        self.deadline = soon.into_iter().chain(self.is_live().then_some(now + pause)).min();
        Ok(news)
    }

    /// An agent's transcript so far. Later polls report what is added to it.
    pub fn transcript(&mut self, agent: &AgentId) -> anyhow::Result<Vec<Entry>> {
        Ok(match &mut self.feed {
            Feed::Own(journal) => journal.follower.transcript(agent)?,
            Feed::ClaudeCode(reader) => reader.transcript(agent),
        })
    }
}
