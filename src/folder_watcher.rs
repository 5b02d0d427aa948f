//! File notifications for a changing set of folders, some of which may not exist yet, and the wait that gathers a burst
//! of them into one.
//!
//! This module imports no other, so every module may use it. Nothing here runs on a timer, so an idle program sleeps.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// Reports the changes in a set of folders until it is dropped.
pub struct FolderWatcher {
    /// `None` if the system refused to create a watcher.
    watcher: Option<RecommendedWatcher>,
    watched: BTreeMap<PathBuf, RecursiveMode>,
    needs_polling: bool,
}

/// The path that stands for a change anywhere, because every path lies inside it.
pub fn everything() -> PathBuf {
    "/".into()
}

impl FolderWatcher {
    /// Calls `on_event`, on another thread, with each event of these `kinds`. If the system has lost events, `on_event`
    /// gets one of no particular kind for the path [`everything`].
    pub fn new(kinds: EventKindMask, on_event: impl Fn(Event) + Send + 'static) -> Self {
        let handler = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => on_event(event),
            _ => on_event(Event::default().add_path(everything())),
        };
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds)).ok();
        Self { watcher, watched: BTreeMap::new(), needs_polling: false }
    }

    /// Whether the last call of [`Self::watch`] left a folder unwatched, as happens at the system's limit of watches.
    pub fn needs_polling(&self) -> bool {
        self.needs_polling
    }

    /// Drops the watch on a path, so that the next [`Self::watch`] sets it afresh. A folder that has itself changed may
    /// have been deleted and made again, which loses its watch.
    pub fn rewatch(&mut self, path: &Path) {
        if self.watched.remove(path).is_some()
            && let Some(watcher) = &mut self.watcher
        {
            // This fails if the folder is gone, and then so is its watch.
            let _ = watcher.unwatch(path);
        }
    }

    /// Watches these folders and no others. In place of a folder that is missing, the nearest one above it is watched,
    /// without its subfolders. Returns the newly watched folders, in which a change may just have been missed.
    pub fn watch(&mut self, folders: impl IntoIterator<Item = (PathBuf, RecursiveMode)>) -> Vec<PathBuf> {
        let mut wanted = BTreeMap::new();
        for (folder, mode) in folders {
            match folder.ancestors().find(|above| self.watched.contains_key(*above) || above.is_dir()) {
                Some(nearest) if nearest == folder && mode == RecursiveMode::Recursive => {
                    _ = wanted.insert(folder, mode)
                }
                Some(nearest) => _ = wanted.entry(nearest.into()).or_insert(RecursiveMode::NonRecursive),
                None => {}
            }
        }
        self.needs_polling = self.watcher.is_none() && !wanted.is_empty();
        let Some(watcher) = &mut self.watcher else { return Vec::new() };
        for (folder, _) in self.watched.extract_if(.., |folder, mode| wanted.get(folder) != Some(mode)) {
            let _ = watcher.unwatch(&folder);
        }
        wanted.retain(|folder, _| !self.watched.contains_key(folder));
        let mut added = Vec::new();
        for (folder, mode) in wanted {
            match watcher.watch(&folder, mode) {
                Ok(()) => {
                    self.watched.insert(folder.clone(), mode);
                    added.push(folder);
                }
                Err(error) => {
                    tracing::debug!("cannot watch {}: {error}", folder.display());
                    self.needs_polling |= matches!(error.kind, ErrorKind::MaxFilesWatch | ErrorKind::PathNotFound);
                }
            }
        }
        added
    }
}

/// Decides when to act on a burst of changes: once they have stopped for a while, or after a longest wait.
pub struct Debouncer {
    quiet: Duration,
    longest_wait: Duration,
    first_change: Option<Instant>,
    due: Option<Instant>,
}

impl Debouncer {
    pub fn new(quiet: Duration, longest_wait: Duration) -> Self {
        Self { quiet, longest_wait, first_change: None, due: None }
    }

    pub fn note_change(&mut self, now: Instant) {
        let first = *self.first_change.get_or_insert(now);
        self.due = Some((now + self.quiet).min(first + self.longest_wait));
    }

    /// Makes the caller act at `time` although nothing has changed, unless it is due to act already.
    pub fn schedule(&mut self, time: Instant) {
        self.due.get_or_insert(time);
    }

    /// When to act, or `None` if there is nothing to act on.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether the time to act has come. If it has, the next change starts a new burst.
    pub fn take_due(&mut self, now: Instant) -> bool {
        if self.due.take_if(|due| *due <= now).is_none() {
            return false;
        }
        self.first_change = None;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_due_once_it_is_quiet_or_after_the_longest_wait() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut debouncer = Debouncer::new(Duration::from_millis(10), Duration::from_millis(25));
        let dues = [0, 8, 16, 24].map(|now| {
            debouncer.note_change(at(now));
            debouncer.due().unwrap()
        });
        assert_eq!(dues, [10, 18, 25, 25].map(at));
        assert!(!debouncer.take_due(at(24)) && debouncer.take_due(at(25)));
        assert_eq!(debouncer.due(), None);
        debouncer.note_change(at(100));
        assert_eq!(debouncer.due(), Some(at(110)));
    }

    #[test]
    fn a_missing_folder_is_watched_from_above_until_it_appears() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("a/b");
        let mut watcher = FolderWatcher::new(EventKindMask::CORE, drop);
        let mut watch = || watcher.watch([(folder.clone(), RecursiveMode::Recursive)]);
        assert_eq!(watch(), [root.path()]);
        assert!(watch().is_empty());
        std::fs::create_dir_all(&folder).unwrap();
        assert_eq!(watch(), [folder.as_path()]);
    }
}
