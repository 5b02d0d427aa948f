//! The session list while someone looks at it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use super::{
    ClaudeProcesses, SessionDirectory, SessionLocation,
    followed::SessionFollower,
    now,
    rows::{self, ListRow},
};
use crate::{
    claude_code::Detail,
    protocol::SessionListing,
    session::{Millis, SessionId},
    store::{Index, Label},
};

/// The list is sent at most this often.
const FRAME: Millis = 100;
/// However busy the folders are, scanning them takes at most one part in this many of the time.
const SCAN_SHARE: Millis = 10;
/// A new session's folder is there a moment before its first line, so each change is looked at twice.
const SECOND_LOOK: Millis = 300;
/// How many of our own ended sessions are watched for being resumed in another terminal.
const RESUMABLE: usize = 32;

pub struct List {
    sketches: HashMap<SessionId, ListRow>,
    index: Index,
    labels: BTreeMap<SessionId, Label>,
    /// The running sessions, whose rows follow their files.
    live: HashMap<SessionId, SessionFollower>,
    /// Those that are being totalled in the background.
    reading: HashSet<SessionId>,
    folders: Vec<PathBuf>,
    scan_due: Option<Millis>,
    earliest_scan: Millis,
    wants_second_look: bool,
    sent: Option<(Millis, Vec<SessionListing>)>,
    has_changed: bool,
}

impl List {
    pub fn new(directory: &SessionDirectory) -> Self {
        Self {
            sketches: HashMap::new(),
            index: directory.store.index(),
            labels: BTreeMap::new(),
            live: HashMap::new(),
            reading: HashSet::new(),
            folders: Vec::new(),
            scan_due: Some(0),
            earliest_scan: 0,
            wants_second_look: false,
            sent: None,
            has_changed: false,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &SessionListing> {
        self.sketches.values().map(|sketch| &sketch.row)
    }

    pub fn place(&self, id: &SessionId) -> Option<&SessionLocation> {
        self.sketches.get(id).map(|sketch| &sketch.place)
    }

    pub fn followed(&self, id: &SessionId) -> Option<&SessionFollower> {
        self.live.get(id)
    }

    pub fn live(&mut self) -> impl Iterator<Item = &mut SessionFollower> {
        self.live.values_mut()
    }

    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().cloned().chain(self.live.values().flat_map(SessionFollower::folders))
    }

    pub fn notice(&mut self, directory: &SessionDirectory, path: &Path) {
        let is_followed = self.live.values_mut().fold(false, |claimed, followed| followed.notice(path) | claimed);
        let roots = [directory.claude.projects_folder(), directory.store.sessions_dir()];
        if roots.iter().any(|root| root.starts_with(path) || path.starts_with(root) && !is_followed) {
            self.rescan();
            self.wants_second_look = true;
        }
    }

    pub fn rescan(&mut self) {
        self.scan_due = Some(self.earliest_scan);
    }

    /// Has the list sent again, with the titles and pins as they are now.
    pub fn resend(&mut self, directory: &SessionDirectory) {
        (self.labels, self.sent, self.has_changed) = (directory.store.labels(), None, true);
    }

    pub fn deadline(&self) -> Option<Millis> {
        let frame = self.has_changed.then(|| self.sent.as_ref().map_or(0, |(at, _)| at + FRAME));
        self.live.values().filter_map(SessionFollower::deadline).chain(self.scan_due).chain(frame).min()
    }

    /// Looks over all sessions, if that is due. Totals are left to [`Self::follow`] and [`Self::unread`].
    pub fn scan(&mut self, directory: &SessionDirectory, processes: &ClaudeProcesses) {
        let began = now();
        if self.scan_due.is_none_or(|due| due > began) {
            return;
        }
        let mut sketches = directory.sketches(&mut self.index, processes);
        let own = sketches.iter().filter(|sketch| matches!(sketch.place, SessionLocation::Own(_))).take(RESUMABLE);
        self.folders = own.map(|sketch| directory.store.folder(sketch.place.id())).collect();
        self.folders.extend(directory.claude.project_folders());
        self.folders.extend([directory.claude.projects_folder(), directory.store.sessions_dir()]);
        for sketch in &mut sketches {
            if let Some(followed) = self.live.get(&sketch.row.id) {
                directory.fill(&mut sketch.row, followed);
            }
        }
        self.sketches = sketches.into_iter().map(|sketch| (sketch.row.id.clone(), sketch)).collect();
        self.live.retain(|id, _| self.sketches.contains_key(id));
        (self.labels, self.has_changed) = (directory.store.labels(), true);
        let ended = now();
        self.earliest_scan = ended + ended.saturating_sub(began) * SCAN_SHARE;
        self.scan_due =
            std::mem::take(&mut self.wants_second_look).then(|| self.earliest_scan.max(ended + SECOND_LOOK));
    }

    /// Keeps the rows of running sessions current.
    pub fn follow(&mut self, directory: &SessionDirectory, processes: &ClaudeProcesses) {
        for sketch in self.sketches.values_mut().filter(|sketch| sketch.row.live) {
            let id = sketch.row.id.clone();
            let followed = match self.live.remove(&id) {
                Some(followed) if followed.deadline().is_none_or(|due| due > now()) => {
                    self.live.insert(id, followed);
                    continue;
                }
                Some(mut followed) => followed.poll(processes, now()).map(|_| followed),
                None => SessionFollower::open(directory, &sketch.place, Detail::Full, processes),
            };
            sketch.row.live = false;
            self.has_changed = true;
            if let Ok(followed) = followed {
                directory.fill(&mut sketch.row, &followed);
                self.live.extend(followed.is_live().then_some((id, followed)));
            }
        }
    }

    /// The ended sessions that have no totals and are not being read, newest first. They now count as being read.
    pub fn unread(&mut self) -> Vec<ListRow> {
        let lacks_totals = |sketch: &&ListRow| sketch.row.totals.is_none() && !sketch.row.live;
        let lacking = self.sketches.values().filter(lacks_totals);
        let mut unread: Vec<_> = lacking.filter(|sketch| self.reading.insert(sketch.row.id.clone())).cloned().collect();
        unread.sort_by_key(|sketch| std::cmp::Reverse(sketch.row.updated));
        unread
    }

    /// Takes a session that was read in the background. One that could not be read leaves the list, which would
    /// otherwise wait for its totals for ever.
    pub fn accept(&mut self, read: ListRow) {
        let id = read.row.id.clone();
        self.reading.remove(&id);
        read.remember(&mut self.index);
        if self.reading.is_empty() {
            rows::save(&mut self.index);
        }
        if self.sketches.get(&id).is_some_and(|sketch| sketch.stamp == read.stamp && !sketch.row.live) {
            match read.row.totals {
                Some(_) => self.sketches.insert(id, read),
                None => self.sketches.remove(&id),
            };
        }
        self.has_changed = true;
    }

    /// The rows, pinned first and then newest first, if they have changed and a frame has passed.
    pub fn frame(&mut self) -> Option<Vec<SessionListing>> {
        if !self.has_changed || self.sent.as_ref().is_some_and(|(at, _)| at + FRAME > now()) {
            return None;
        }
        self.has_changed = false;
        let mut rows = rows::labelled(self.rows().cloned().collect(), &self.labels);
        rows.sort_by_key(|row| !row.pinned);
        let is_new = self.sent.as_ref().is_none_or(|(_, sent)| *sent != rows);
        is_new.then(|| self.sent.insert((now(), rows)).1.clone())
    }
}

impl Drop for List {
    fn drop(&mut self) {
        rows::save(&mut self.index);
    }
}
