//! Which version of each file an agent has seen.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// One agent's record of the files that it has read or written. Clones share the record.
///
/// The record is not saved, so a resumed agent reads a file again before it may replace it.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<HashMap<PathBuf, u64>>>);

/// What an agent knows of a file's present content.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Current,
    /// The file has changed since the agent read it.
    Stale,
    Unread,
}

impl Seen {
    /// A copy of the record that later reads do not share.
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(self.versions().clone())))
    }

    pub(super) fn record(&self, path: &Path, content: &[u8]) {
        self.versions().insert(path.into(), version(content));
    }

    pub(super) fn freshness(&self, path: &Path, content: &[u8]) -> Freshness {
        let seen = self.versions().get(path).copied();
        match seen {
            // An empty file holds nothing that the agent could have missed.
            None if content.is_empty() => Freshness::Current,
            None => Freshness::Unread,
            Some(seen) if seen == version(content) => Freshness::Current,
            Some(_) => Freshness::Stale,
        }
    }

    fn versions(&self) -> MutexGuard<'_, HashMap<PathBuf, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn version(content: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(content);
    hasher.finish()
}
