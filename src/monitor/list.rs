//! The session list, kept current while someone looks at it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    SessionDirectory, SessionFollower,
    rows::{self, ListRow},
    source::{ClaudeProcesses, SharedLocation},
};
use crate::{
    claude_code::Detail,
    protocol::SessionListing,
    session::{SessionId, Source},
    store::{Index, Label},
};

/// The list is sent at most this often.
const FRAME: Duration = Duration::from_millis(100);
/// However busy the folders are, scanning them takes at most one part in this many of the time.
const SCAN_SHARE: u32 = 10;
/// A new session's folder is there a moment before its first line, so each change is scanned again after this long.
const SECOND_SCAN: Duration = Duration::from_millis(300);
/// How many of brood's ended sessions are watched for being resumed in another terminal.
const RESUMABLE: usize = 32;

pub struct SessionList {
    rows: HashMap<SessionId, ListRow>,
    index: Index,
    labels: BTreeMap<SessionId, Label>,
    /// The running sessions, whose rows follow their files.
    live: HashMap<SessionId, SessionFollower>,
    /// The sessions whose totals are being read in the background.
    reading: HashSet<SessionId>,
    folders: Vec<PathBuf>,
    scan_due: Option<Instant>,
    earliest_scan: Instant,
    wants_second_scan: bool,
    sent: Option<Vec<SessionListing>>,
    earliest_frame: Instant,
    has_changed: bool,
}

impl SessionList {
    pub fn new(directory: &SessionDirectory) -> Self {
        let now = Instant::now();
        Self {
            rows: HashMap::new(),
            index: directory.store().index(),
            labels: BTreeMap::new(),
            live: HashMap::new(),
            reading: HashSet::new(),
            folders: Vec::new(),
            scan_due: Some(now),
            earliest_scan: now,
            wants_second_scan: false,
            sent: None,
            earliest_frame: now,
            has_changed: false,
        }
    }

    pub fn listings(&self) -> impl Iterator<Item = &SessionListing> {
        self.rows.values().map(|row| &row.listing)
    }

    pub fn location(&self, id: &SessionId) -> Option<&SharedLocation> {
        self.rows.get(id).map(|row| &row.location)
    }

    pub fn follower(&self, id: &SessionId) -> Option<&SessionFollower> {
        self.live.get(id)
    }

    pub fn followers_mut(&mut self) -> impl Iterator<Item = &mut SessionFollower> {
        self.live.values_mut()
    }

    /// The folders whose changes [`Self::notice`] must hear of.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().cloned().chain(self.live.values().flat_map(SessionFollower::folders))
    }

    /// Takes note of a changed path. A change that belongs to no running session may be a new session.
    pub fn notice(&mut self, directory: &SessionDirectory, path: &Path) {
        let mut is_followed = false;
        for follower in self.live.values_mut() {
            is_followed |= follower.notice(path);
        }
        let roots = [directory.claude_home().projects_folder(), directory.store().sessions_dir()];
        if roots.iter().any(|root| root.starts_with(path) || path.starts_with(root) && !is_followed) {
            self.rescan();
            self.wants_second_scan = true;
        }
    }

    pub fn rescan(&mut self) {
        self.scan_due = Some(self.earliest_scan);
    }

    /// Has the list sent again at once, with the titles and pins as they are now.
    pub fn resend(&mut self, directory: &SessionDirectory) {
        self.labels = directory.store().labels();
        self.sent = None;
        self.earliest_frame = Instant::now();
        self.has_changed = true;
    }

    pub fn deadline(&self) -> Option<Instant> {
        let frame = self.has_changed.then_some(self.earliest_frame);
        self.live.values().filter_map(SessionFollower::deadline).chain(self.scan_due).chain(frame).min()
    }

    /// Looks over all sessions, if that is due. Totals are left to [`Self::follow`] and [`Self::take_unread`].
    pub fn scan(&mut self, directory: &SessionDirectory, processes: &ClaudeProcesses) {
        let began = Instant::now();
        if self.scan_due.is_none_or(|due| due > began) {
            return;
        }
        let mut rows = directory.scan(&mut self.index, processes);
        let own = rows.iter().filter(|row| row.location.source() == Source::Brood).take(RESUMABLE);
        self.folders = own.map(|row| directory.store().folder(row.location.id())).collect();
        self.folders.extend(directory.claude_home().project_folders());
        self.folders.extend([directory.claude_home().projects_folder(), directory.store().sessions_dir()]);
        for row in &mut rows {
            if let Some(follower) = self.live.get(&row.listing.id) {
                directory.fill(&mut row.listing, follower);
            }
        }
        self.rows = rows.into_iter().map(|row| (row.listing.id.clone(), row)).collect();
        self.live.retain(|id, _| self.rows.contains_key(id));
        self.labels = directory.store().labels();
        self.has_changed = true;
        let ended = Instant::now();
        self.earliest_scan = ended + (ended - began) * SCAN_SHARE;
        self.scan_due = None;
        if std::mem::take(&mut self.wants_second_scan) {
            self.scan_due = Some(self.earliest_scan.max(ended + SECOND_SCAN));
        }
    }

    /// Keeps the rows of running sessions current.
    pub fn follow(&mut self, directory: &SessionDirectory, processes: &ClaudeProcesses) {
        for (id, row) in self.rows.iter_mut().filter(|(_, row)| row.listing.live) {
            if self.live.get(id).is_some_and(|follower| !follower.is_due()) {
                continue;
            }
            let current = match self.live.remove(id) {
                Some(mut follower) => follower.poll(processes).map(|_| follower),
                None => SessionFollower::open(directory, row.location.clone(), Detail::Full, processes),
            };
            self.has_changed = true;
            let Ok(follower) = current else {
                row.listing.live = false;
                continue;
            };
            directory.fill(&mut row.listing, &follower);
            if follower.is_live() {
                self.live.insert(id.clone(), follower);
            }
        }
    }

    /// The ended sessions that have no totals and are not being read, newest first. They now count as being read.
    pub fn take_unread(&mut self) -> Vec<ListRow> {
        let mut unread = Vec::new();
        for (id, row) in &self.rows {
            if row.listing.totals.is_none() && !row.listing.live && self.reading.insert(id.clone()) {
                unread.push(row.clone());
            }
        }
        unread.sort_by_key(|row| std::cmp::Reverse(row.listing.updated));
        unread
    }

    /// Takes a session that was read in the background. One that could not be read leaves the list, which would
    /// otherwise wait for its totals for ever.
    pub fn accept(&mut self, read: ListRow) {
        let id = read.listing.id.clone();
        self.reading.remove(&id);
        read.add_to(&mut self.index);
        if self.reading.is_empty() {
            rows::save_index(&mut self.index);
        }
        if self.rows.get(&id).is_some_and(|row| row.stamp == read.stamp && !row.listing.live) {
            match read.listing.totals {
                Some(_) => self.rows.insert(id, read),
                None => self.rows.remove(&id),
            };
        }
        self.has_changed = true;
    }

    /// The listings to send, pinned first and then newest first, if they have changed and a frame has passed.
    pub fn take_frame(&mut self) -> Option<Vec<SessionListing>> {
        if !self.has_changed || self.earliest_frame > Instant::now() {
            return None;
        }
        self.has_changed = false;
        let mut listings = rows::labelled(self.listings().cloned().collect(), &self.labels);
        listings.sort_by_key(|listing| !listing.pinned);
        if self.sent.as_ref() == Some(&listings) {
            return None;
        }
        self.earliest_frame = Instant::now() + FRAME;
        self.sent = Some(listings.clone());
        Some(listings)
    }
}

impl Drop for SessionList {
    fn drop(&mut self) {
        rows::save_index(&mut self.index);
    }
}
