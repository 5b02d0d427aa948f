//! brood's own sessions: read from the journal, and controlled through the control pipe.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};

use crate::{
    claude_code::{Detail, PollResult},
    files,
    monitor::{
        SessionDirectory,
        source::{ClaudeProcesses, SessionLocation, SharedLocation, SourceReader},
    },
    protocol::{Action, Capabilities, Capability, Change, SessionListing},
    session::{AgentId, Entry, Millis, Origin, Record, Role, Session, SessionId, Source, millis},
    store::{Follower, Saved, Store},
};

/// A dying process closes its journal a moment before its lock lifts, so liveness is checked again after a change.
const PROBE_AFTER_CHANGE: Duration = Duration::from_millis(150);

pub fn locations(store: &Store) -> impl Iterator<Item = SharedLocation> {
    store.ids().into_iter().map(|saved| Arc::new(JournalLocation { store: store.clone(), saved }) as SharedLocation)
}

pub fn location(store: &Store, id: &SessionId) -> Option<SharedLocation> {
    Some(Arc::new(JournalLocation { store: store.clone(), saved: store.saved(id)? }))
}

struct JournalLocation {
    store: Store,
    saved: Saved,
}

impl SessionLocation for JournalLocation {
    fn id(&self) -> &SessionId {
        &self.saved.id
    }

    fn source(&self) -> Source {
        Source::Brood
    }

    fn read_header(&self, _: &ClaudeProcesses) -> Option<SessionListing> {
        self.store.head(&self.saved)
    }

    /// A journal holds the cost of each request, so a new price list changes no total.
    fn stamp(&self, _: u64) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.saved.modified, self.saved.length))
    }

    fn modified(&self) -> Millis {
        self.saved.modified
    }

    fn transcripts(&self) -> Vec<PathBuf> {
        self.store.transcripts(&self.saved.id)
    }

    fn said(&self, line: &[u8]) -> Option<(Role, String)> {
        let Ok(Entry::Message(message)) = serde_json::from_slice(line) else { return None };
        let spoken =
            message.blocks.iter().filter(|block| matches!(block.origin, Origin::User | Origin::Model | Origin::Brief));
        Some((message.role, spoken.filter_map(|block| block.content.as_text()).collect::<Vec<_>>().join("\n")))
    }

    fn created(&self) -> Millis {
        files::created(&self.store.folder(&self.saved.id)).map_or(0, millis)
    }

    fn is_live(&self, _: &ClaudeProcesses) -> bool {
        self.store.is_live(&self.saved.id)
    }

    fn reader(&self, _: &SessionDirectory, detail: Detail) -> Box<dyn SourceReader> {
        Box::new(JournalReader::new(&self.store, &self.saved.id, detail))
    }

    fn delete(&self) -> anyhow::Result<()> {
        ensure!(
            !self.store.is_live(&self.saved.id),
            "this session is running; end it first, with /close or `brood end`"
        );
        self.store.delete(&self.saved.id).context("cannot delete the session")
    }
}

struct JournalReader {
    id: SessionId,
    store: Store,
    follower: Follower,
    session: Session,
    detail: Detail,
    is_live: bool,
    /// The session's process died, so `session` holds end states that the journal does not.
    is_abandoned: bool,
}

impl JournalReader {
    fn new(store: &Store, id: &SessionId, detail: Detail) -> Self {
        Self {
            id: id.clone(),
            store: store.clone(),
            follower: store.follow(id),
            session: if detail == Detail::Totals { Session::itemized() } else { Session::default() },
            detail,
            is_live: false,
            is_abandoned: false,
        }
    }

    /// Folds in the end states that a process which died could not record, and returns them.
    fn end_if_abandoned(&mut self) -> Vec<Record> {
        let endings = if self.is_live { Vec::new() } else { self.session.abandonment() };
        for ending in &endings {
            self.session.apply(ending);
            self.is_abandoned = true;
        }
        endings
    }
}

impl SourceReader for JournalReader {
    fn session(&self) -> &Session {
        &self.session
    }

    fn is_live(&self) -> bool {
        self.is_live
    }

    fn folders(&self) -> Vec<PathBuf> {
        let folder = self.store.folder(&self.id);
        vec![folder.join("subagents"), folder]
    }

    fn notice(&mut self, path: &Path) -> bool {
        let folder = self.store.folder(&self.id);
        path.starts_with(&folder) || folder.starts_with(path)
    }

    fn read_past(&mut self, _: &ClaudeProcesses) -> anyhow::Result<()> {
        self.is_live = self.store.is_live(&self.id);
        self.follower.visit_records(|record| self.session.apply(&record))?;
        self.end_if_abandoned();
        Ok(())
    }

    fn poll(&mut self, processes: &ClaudeProcesses) -> anyhow::Result<PollResult> {
        // Liveness is checked first, so that a process's last records are read before it is found gone.
        self.is_live = self.store.is_live(&self.id);
        let mut records = self.follower.records()?;
        if self.is_abandoned && (self.is_live || !records.is_empty()) {
            *self = Self::new(&self.store, &self.id, self.detail);
            self.read_past(processes)?;
            return Ok(PollResult::Reset);
        }
        for record in &records {
            self.session.apply(record);
        }
        records.extend(self.end_if_abandoned());
        let entries = self.follower.entries()?.into_iter().map(|(agent, entry)| Change::Entry { agent, entry });
        Ok(PollResult::Changes(records.into_iter().map(Change::Record).chain(entries).collect()))
    }

    fn next_poll(&self, has_changed: bool) -> Option<Duration> {
        (has_changed && self.is_live).then_some(PROBE_AFTER_CHANGE)
    }

    fn transcript(&mut self, agent: &AgentId) -> anyhow::Result<Vec<Entry>> {
        Ok(self.follower.transcript(agent)?)
    }

    fn unfollow(&mut self, agent: &AgentId) {
        self.follower.unfollow(agent);
    }

    fn capabilities(&self, _: &ClaudeProcesses, _: bool) -> Capabilities {
        use Capability::{Budget, Pause, ResumeInterrupted, Stop, StopMain};
        if !self.is_live {
            let reason = "This session has ended; resume it from the list (/sessions)";
            return Capabilities::none(reason).with([ResumeInterrupted]);
        }
        Capabilities::none(
            "This screen only watches the session; open it from the list (/sessions), or use `brood attach`",
        )
        .with([Stop, StopMain, Pause, Budget])
    }

    fn act(&self, action: &Action) -> anyhow::Result<Option<String>> {
        ensure!(self.is_live, "this session is not running; `brood --resume {}` takes it up", self.id);
        self.store.send(&self.id, action)?;
        Ok(None)
    }

    fn presence(&self) -> (Option<u32>, usize) {
        match self.store.presence(&self.id) {
            Some(presence) if self.is_live => (Some(presence.pid), presence.screens.unwrap_or(0)),
            _ => (None, 0),
        }
    }

    fn controls_itself(&self) -> bool {
        true
    }
}
