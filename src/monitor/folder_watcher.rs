//! File notifications for a changing set of folders, some of which may not exist yet.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// No folder is watched recursively: a long history has thousands, and only a few of them can change.
pub struct FolderWatcher {
    watcher: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
    /// Some folder could not be watched, as happens at the system's limit, so changes must be looked for.
    pub is_deaf: bool,
}

/// Stands for a change anywhere, as every path lies inside it.
pub fn everything() -> PathBuf {
    "/".into()
}

impl FolderWatcher {
    pub fn new(changed: impl Fn(Vec<PathBuf>) + Send + 'static) -> Self {
        let handler = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => changed(event.paths),
            _ => changed(vec![everything()]),
        };
        // Our own reading must wake nobody. A file closed after writing may mean that its writer died.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Self { watcher: RecommendedWatcher::new(handler, config).ok(), watched: HashSet::new(), is_deaf: false }
    }

    /// A folder that itself changed may have been deleted and made again, which loses its watch.
    pub fn distrust(&mut self, path: &Path) {
        if let Some(watcher) = self.watcher.as_mut().filter(|_| self.watched.remove(path)) {
            let _ = watcher.unwatch(path);
        }
    }

    /// Watches these folders and no others; for one that is missing, the nearest above it. Returns those that are new
    /// to it, in which a change may just have been missed.
    pub fn watch(&mut self, folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let nearest = |folder: PathBuf| {
            folder.ancestors().find(|above| self.watched.contains(*above) || above.is_dir()).map(PathBuf::from)
        };
        let wanted: HashSet<_> = folders.into_iter().filter_map(nearest).collect();
        self.is_deaf = self.watcher.is_none() && !wanted.is_empty();
        let Some(watcher) = &mut self.watcher else { return Vec::new() };
        for folder in self.watched.extract_if(|folder| !wanted.contains(folder)) {
            let _ = watcher.unwatch(&folder);
        }
        let mut added: Vec<_> = wanted.into_iter().filter(|folder| !self.watched.contains(folder)).collect();
        added.retain(|folder| {
            let outcome = watcher.watch(folder, RecursiveMode::NonRecursive);
            self.is_deaf |= outcome.as_ref().is_err_and(|error| {
                matches!(error.kind, notify::ErrorKind::MaxFilesWatch | notify::ErrorKind::PathNotFound)
            });
            outcome.is_ok()
        });
        self.watched.extend(added.iter().cloned());
        added
    }
}
