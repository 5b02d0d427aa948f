//! A cache of the session list, so that a session is read again only when it has changed.

use std::{collections::HashMap, fs, io, path::PathBuf};

use super::Store;
use crate::{files, protocol::SessionListing, secrets, session::SessionId};

/// An index from another release is ignored, because that release may count differently.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

type StampedRows = HashMap<SessionId, (u64, SessionListing)>;

/// Each session's row in the list, with the stamp that its files had then.
///
/// A stamp is any number that changes when a session's files do, such as a hash of their sizes and times.
pub struct Index {
    path: PathBuf,
    rows: StampedRows,
    changed: bool,
}

impl Store {
    /// Loads the index, which is empty if its file is missing, damaged or from another release.
    pub fn index(&self) -> Index {
        let path = self.root.join("index.json");
        let saved = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<(String, StampedRows)>(&bytes).ok());
        let rows = saved.filter(|(release, _)| release == RELEASE).map(|(_, rows)| rows).unwrap_or_default();
        Index { path, rows, changed: false }
    }
}

impl Index {
    pub fn get(&self, id: &SessionId, stamp: u64) -> Option<&SessionListing> {
        self.rows.get(id).filter(|(saved, _)| *saved == stamp).map(|(_, listing)| listing)
    }

    pub fn insert(&mut self, listing: SessionListing, stamp: u64) {
        self.rows.insert(listing.id.clone(), (stamp, listing));
        self.changed = true;
    }

    /// Forgets the sessions that are gone.
    pub fn retain(&mut self, mut exists: impl FnMut(&SessionId) -> bool) {
        let before = self.rows.len();
        self.rows.retain(|id, _| exists(id));
        self.changed |= self.rows.len() != before;
    }

    /// Writes the index if it has changed.
    pub fn save(&mut self) -> io::Result<()> {
        if self.changed {
            let mut json = serde_json::to_vec(&(RELEASE, &self.rows))?;
            secrets::conceal(&mut json);
            files::replace_private(&self.path, &json)?;
            self.changed = false;
        }
        Ok(())
    }
}
