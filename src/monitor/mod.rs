//! The sessions that this process does not run: saved ones and those of other processes, ours and Claude Code's.

mod control;
mod folder_watcher;
mod followed;
mod guards;
mod list;
mod rows;
mod service;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use anyhow::bail;

pub use followed::SessionFollower;
pub use service::Monitor;

use crate::{
    claude_code::{self, Location, Process},
    config::Environment,
    protocol::{Preferences, SessionListing},
    session::{Millis, ModelTable, SessionId, Source, format, guard::Thresholds, millis},
    store::{Saved, Store},
};

/// How many sessions an error lists when an id is ambiguous.
const CANDIDATES: usize = 8;

#[derive(Clone)]
pub struct SessionDirectory {
    pub environment: Arc<Environment>,
    store: Store,
    claude: claude_code::Home,
    models: Arc<ModelTable>,
    pub guards: Thresholds,
}

/// Where a session is kept.
#[derive(Clone, Debug)]
pub enum SessionLocation {
    Own(Saved),
    ClaudeCode(Location),
}

/// Claude Code's running processes.
type ClaudeProcesses = HashMap<SessionId, Process>;

impl SessionLocation {
    fn id(&self) -> &SessionId {
        match self {
            Self::Own(saved) => &saved.id,
            Self::ClaudeCode(location) => &location.id,
        }
    }

    fn source(&self) -> Source {
        match self {
            Self::Own(_) => Source::Brood,
            Self::ClaudeCode(_) => Source::ClaudeCode,
        }
    }
}

impl SessionDirectory {
    pub fn new(environment: &Environment, preferences: &Preferences) -> Self {
        Self {
            environment: Arc::new(environment.clone()),
            store: Store::new(&environment.data_dir),
            claude: claude_home(environment),
            models: Arc::new(preferences.models.clone()),
            guards: preferences.guards.clone(),
        }
    }

    /// The session that a user means by any unique part of its id.
    pub fn resolve(&self, part: &str) -> anyhow::Result<(Source, SessionId)> {
        self.find(part).map(|place| (place.source(), place.id().clone()))
    }

    fn places(&self) -> Vec<SessionLocation> {
        let own = self.store.ids().into_iter().map(SessionLocation::Own);
        own.chain(self.claude.sessions().into_iter().map(SessionLocation::ClaudeCode)).collect()
    }

    pub fn processes(&self) -> ClaudeProcesses {
        self.claude.processes(&ClaudeProcesses::new())
    }

    pub fn find(&self, part: &str) -> anyhow::Result<SessionLocation> {
        let wanted = part.trim().to_lowercase();
        anyhow::ensure!(!wanted.is_empty(), "the session's id is empty; `brood sessions` lists them");
        let mut found = self.places();
        found.retain(|place| place.id().as_str().to_lowercase().contains(&wanted));
        let exact = found.iter().position(|place| place.id().as_str().len() == wanted.len());
        if let Some(index) = exact.or((found.len() == 1).then_some(0)) {
            return Ok(found.swap_remove(index));
        }
        let part = format::printable(part.trim());
        if found.is_empty() {
            bail!("no session has `{part}` in its id; `brood sessions` lists them");
        }
        found.sort_by(|one, other| one.id().cmp(other.id()));
        let candidate = |place: &SessionLocation| {
            let title = self.glance(place).map(|row| format::excerpt(&row.title, 60)).unwrap_or_default();
            format::printable(&format!("\n  {}  {title}", place.id())).into_owned()
        };
        let candidates: String = found.iter().take(CANDIDATES).map(candidate).collect();
        bail!("{} sessions have `{part}` in their id; give more of it:{candidates}", found.len())
    }

    /// A running session before one that has ended, then one of this folder, then the newest.
    fn most_active<'a>(&self, rows: impl Iterator<Item = &'a SessionListing>) -> Option<&'a SessionListing> {
        rows.max_by_key(|row| (row.live, self.environment.cwd == *row.cwd, row.updated))
    }
}

pub fn claude_home(environment: &Environment) -> claude_code::Home {
    claude_code::Home::new(&environment.claude_dir, &environment.data_dir)
}

pub fn now() -> Millis {
    millis(SystemTime::now())
}

impl SessionDirectory {
    /// The user's own title for a session, or else its first prompt.
    pub fn title(&self, followed: &SessionFollower) -> String {
        let label = self.store.labels().remove(&followed.id).and_then(|label| label.title);
        label.unwrap_or_else(|| followed.session().title.clone())
    }
}
