//! Tells when configuration changes, also in folders that do not exist yet.

use std::{
    path::PathBuf,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use notify::{Event, EventKind, EventKindMask, RecursiveMode, event::ModifyKind};

use crate::folder_watcher::{self, Debouncer, FolderWatcher};

/// An editor saves in several steps, so a change is reported only after this long without another.
const QUIET: Duration = Duration::from_millis(80);
/// Changes that keep coming are reported after this long all the same.
const LONGEST_WAIT: Duration = Duration::from_millis(800);

/// Watches until it is dropped.
#[derive(Debug)]
pub struct Watch(Sender<WatchMessage>);

enum WatchMessage {
    Changed,
    Stop,
}

impl Drop for Watch {
    fn drop(&mut self) {
        // If the thread has gone, there is nothing to stop.
        let _ = self.0.send(WatchMessage::Stop);
    }
}

/// Calls `on_change`, on a thread of its own, when one of these files or anything in one of these folders changes.
pub fn watch(mut paths: Vec<PathBuf>, on_change: impl Fn() + Send + 'static) -> Watch {
    // A settings file is often a link into a folder of dotfiles, where the editing happens.
    let linked: Vec<_> =
        paths.iter().filter(|path| path.is_symlink() && path.is_file()).flat_map(|path| path.canonicalize()).collect();
    paths.extend(linked);
    let (sender, messages) = mpsc::channel();
    let changes = sender.clone();
    let wanted = paths.clone();
    let mut watcher = FolderWatcher::new(EventKindMask::CORE, move |event| {
        if concerns(&event, &wanted) {
            let _ = changes.send(WatchMessage::Changed);
        }
    });
    // The watches are set on the caller's thread, so that no change is missed once this function has returned.
    set_watches(&mut watcher, &paths);
    let thread = thread::Builder::new().name("config-watch".into());
    if let Err(error) = thread.spawn(move || report_changes(watcher, &paths, &messages, on_change)) {
        tracing::warn!("changes to agent files will not be noticed: {error}");
    }
    Watch(sender)
}

fn report_changes(
    mut watcher: FolderWatcher,
    paths: &[PathBuf],
    messages: &Receiver<WatchMessage>,
    on_change: impl Fn(),
) {
    let mut debouncer = Debouncer::new(QUIET, LONGEST_WAIT);
    loop {
        let message = match debouncer.due() {
            Some(due) => messages.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => messages.recv().map_err(RecvTimeoutError::from),
        };
        match message {
            Ok(WatchMessage::Changed) => debouncer.note_change(Instant::now()),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(WatchMessage::Stop) | Err(RecvTimeoutError::Disconnected) => return,
        }
        if debouncer.take_due(Instant::now()) {
            // The watches are renewed before the caller reads the files again, so that no change falls between the two.
            set_watches(&mut watcher, paths);
            on_change();
        }
    }
}

/// Whether an event is about a wanted path, or creates, removes or renames a folder above one.
fn concerns(event: &Event, wanted: &[PathBuf]) -> bool {
    let is_structural =
        matches!(event.kind, EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)));
    let touches = |path: &PathBuf| {
        wanted.iter().any(|wanted| path.starts_with(wanted) || is_structural && wanted.starts_with(path))
    };
    event.paths.iter().any(touches) || event.paths == [folder_watcher::everything()]
}

/// Watches each path that is a folder with all that is in it, and the folder above every path.
fn set_watches(watcher: &mut FolderWatcher, paths: &[PathBuf]) {
    let mut folders = Vec::new();
    for path in paths {
        folders.push((path.clone(), RecursiveMode::Recursive));
        folders.extend(path.parent().map(|parent| (parent.into(), RecursiveMode::NonRecursive)));
    }
    // A folder that was deleted and made again has lost its watch, so all of the watches are dropped and set afresh.
    watcher.watch([]);
    // A folder can appear while its parent is being put under watch, so this repeats until none has.
    for _ in 0..8 {
        if watcher.watch(folders.clone()).is_empty() {
            break;
        }
    }
    if watcher.needs_polling() {
        tracing::warn!("changes to agent files may not be noticed, as the system would not watch every folder");
    }
}

#[cfg(test)]
mod tests {
    use notify::event::{CreateKind, MetadataKind};

    use super::*;

    #[test]
    fn other_files_in_a_watched_folder_above_cause_no_reload() {
        let concerns =
            |kind, path: &str| concerns(&Event::new(kind).add_path(path.into()), &["/p/.claude/agents".into()]);
        let created = EventKind::Create(CreateKind::Any);
        assert!(concerns(created, "/p/.claude") && concerns(created, "/p/.claude/agents/a.md"));
        assert!(!concerns(created, "/p/main.rs") && !concerns(created, "/p/.claude/worktrees"));
        assert!(!concerns(EventKind::Modify(ModifyKind::Metadata(MetadataKind::Any)), "/p"));
    }
}
