//! Finding sessions of every source on disk.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{bail, ensure};

use super::{
    SessionFollower,
    source::{ClaudeProcesses, SharedLocation},
    sources,
};
use crate::{
    claude_code::{self, Detail},
    config::Environment,
    protocol::{Preferences, SessionListing},
    session::{ModelTable, SessionId, Source, format, guard::Thresholds},
    store::Store,
};

/// How many sessions an error lists when an id is ambiguous.
const CANDIDATES: usize = 8;

/// Where sessions are kept, with the prices and thresholds to read them by.
#[derive(Clone)]
pub struct SessionDirectory {
    environment: Arc<Environment>,
    store: Store,
    claude_home: claude_code::Home,
    models: Arc<ModelTable>,
    thresholds: Thresholds,
}

impl SessionDirectory {
    pub fn new(environment: &Environment, preferences: &Preferences) -> Self {
        Self {
            environment: Arc::new(environment.clone()),
            store: Store::new(&environment.data_dir),
            claude_home: claude_code::Home::new(&environment.claude_dir, &environment.data_dir),
            models: Arc::new(preferences.models.clone()),
            thresholds: preferences.guards.clone(),
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn claude_home(&self) -> &claude_code::Home {
        &self.claude_home
    }

    pub fn models(&self) -> &Arc<ModelTable> {
        &self.models
    }

    pub fn thresholds(&self) -> &Thresholds {
        &self.thresholds
    }

    /// The session that a user means by any unique part of its id.
    pub fn resolve(&self, part: &str) -> anyhow::Result<(Source, SessionId)> {
        let location = self.find(part)?;
        Ok((location.source(), location.id().clone()))
    }

    /// Reads the session that a user means by any unique part of its id.
    pub fn open(&self, part: &str, detail: Detail) -> anyhow::Result<SessionFollower> {
        SessionFollower::open(self, self.find(part)?, detail, &self.processes())
    }

    /// The user's own title for a session, or else its first prompt.
    pub fn title(&self, follower: &SessionFollower) -> String {
        let label = self.store.labels().remove(follower.id()).and_then(|label| label.title);
        label.unwrap_or_else(|| follower.session().title.clone())
    }

    pub fn processes(&self) -> ClaudeProcesses {
        self.claude_home.processes(&ClaudeProcesses::new())
    }

    /// Every session once. Claude Code keeps transcripts of those that brood runs on it too, and these are left out.
    pub(super) fn locations(&self) -> Vec<SharedLocation> {
        self.locations_and_transcripts().0
    }

    /// Every session once, and apart from them Claude Code's transcripts of each session that brood runs on it.
    pub(super) fn locations_and_transcripts(&self) -> (Vec<SharedLocation>, HashMap<SessionId, Vec<SharedLocation>>) {
        let mut locations: Vec<_> = sources::brood::locations(&self.store).collect();
        let own: HashSet<_> = locations.iter().map(|location| location.id().clone()).collect();
        let aliases = self.store.aliases();
        let mut transcripts = HashMap::<_, Vec<_>>::new();
        for location in sources::claude_code::locations(&self.claude_home) {
            match own.get(aliases.get(location.id()).unwrap_or(location.id())) {
                Some(id) => transcripts.entry(id.clone()).or_default().push(location),
                None => locations.push(location),
            }
        }
        (locations, transcripts)
    }

    /// Whether brood holds the session that Claude Code knows by this id.
    pub(super) fn is_own(&self, id: &SessionId) -> bool {
        self.store.saved(self.store.aliases().get(id).unwrap_or(id)).is_some()
    }

    pub(super) fn find(&self, part: &str) -> anyhow::Result<SharedLocation> {
        let wanted = part.trim().to_lowercase();
        ensure!(!wanted.is_empty(), "the session's id is empty; `brood sessions` lists them");
        let mut found = self.locations();
        let is_meant = |id: &SessionId| id.as_str().to_lowercase().contains(&wanted);
        let mut aliases = self.store.aliases();
        aliases.retain(|alias, _| is_meant(alias));
        found.retain(|location| is_meant(location.id()) || aliases.values().any(|id| id == location.id()));
        if let Some(exact) = found.iter().find(|location| location.id().as_str().to_lowercase() == wanted) {
            return Ok(exact.clone());
        }
        let part = format::printable(part.trim());
        match &found[..] {
            [] => bail!("no session has `{part}` in its id; `brood sessions` lists them"),
            [only] => return Ok(only.clone()),
            _ => found.sort_by(|one, other| one.id().cmp(other.id())),
        }
        let mut candidates = String::new();
        for location in found.iter().take(CANDIDATES) {
            let title = location.read_header(&ClaudeProcesses::new()).map(|row| row.title).unwrap_or_default();
            candidates += &format::printable(&format!("\n  {}  {}", location.id(), format::excerpt(&title, 60)));
        }
        bail!("{} sessions have `{part}` in their id; give more of it:{candidates}", found.len())
    }

    /// Prefers a running session to one that has ended, then one of this folder, then the newest.
    pub(super) fn most_active<'a>(&self, rows: impl Iterator<Item = &'a SessionListing>) -> Option<&'a SessionListing> {
        rows.max_by_key(|row| (row.live, self.environment.cwd == *row.cwd, row.updated))
    }
}
