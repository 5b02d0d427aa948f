//! Tells when configuration changes, also in folders that do not exist yet.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};

/// An editor saves in several steps. A change is told once they have ended, or after the longest wait.
const QUIET: Duration = Duration::from_millis(80);
const LONGEST_WAIT: Duration = Duration::from_millis(800);

/// Watches until it is dropped.
#[derive(Debug)]
pub struct Watch(Sender<Signal>);

enum Signal {
    Changed,
    Stop,
}

impl Drop for Watch {
    fn drop(&mut self) {
        // If the thread has gone, there is nothing to stop.
        let _ = self.0.send(Signal::Stop);
    }
}

/// Calls `on_change`, on a thread of its own, when one of these files or anything in one of these folders changes.
pub fn watch(paths: Vec<PathBuf>, on_change: impl Fn() + Send + 'static) -> Watch {
    let (sender, signals) = mpsc::channel();
    let started = start(paths, sender.clone()).and_then(|(watcher, paths)| {
        let thread = thread::Builder::new().name("config-watch".into());
        Ok(thread.spawn(move || follow(watcher, &paths, &signals, on_change))?)
    });
    if let Err(error) = started {
        tracing::warn!("changes to agent files will not be noticed: {error}");
    }
    Watch(sender)
}

/// On the caller's thread, so that no change after [`watch`] returns is missed.
fn start(mut paths: Vec<PathBuf>, changes: Sender<Signal>) -> notify::Result<(RecommendedWatcher, Vec<PathBuf>)> {
    // A settings file is often a link into a folder of dotfiles, where the editing happens.
    let linked: Vec<_> =
        paths.iter().filter(|path| path.is_symlink() && path.is_file()).flat_map(|path| path.canonicalize()).collect();
    paths.extend(linked);
    let wanted = paths.clone();
    let handler = move |event: notify::Result<Event>| {
        if event.is_ok_and(|event| concerns(&event, &wanted)) {
            let _ = changes.send(Signal::Changed);
        }
    };
    let mut watcher =
        RecommendedWatcher::new(handler, notify::Config::default().with_event_kinds(EventKindMask::CORE))?;
    arm(&mut watcher, &paths);
    Ok((watcher, paths))
}

fn follow(mut watcher: RecommendedWatcher, paths: &[PathBuf], signals: &Receiver<Signal>, on_change: impl Fn()) {
    while let Ok(Signal::Changed) = signals.recv() {
        let latest = Instant::now() + LONGEST_WAIT;
        while Instant::now() < latest {
            match signals.recv_timeout(QUIET) {
                Ok(Signal::Changed) => {}
                Err(RecvTimeoutError::Timeout) => break,
                Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        // Before the caller reads the files again, so that no change falls between the two.
        arm(&mut watcher, paths);
        on_change();
    }
}

fn concerns(event: &Event, wanted: &[PathBuf]) -> bool {
    let is_structural =
        matches!(event.kind, EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)));
    let touches = |path: &PathBuf| {
        wanted.iter().any(|wanted| path.starts_with(wanted) || is_structural && wanted.starts_with(path))
    };
    event.need_rescan() || event.paths.iter().any(touches)
}

/// Watches each folder that exists and, for everything else, the nearest folder above that does.
fn arm(watcher: &mut RecommendedWatcher, paths: &[PathBuf]) {
    let mut armed = BTreeMap::new();
    // A folder can appear while its parent is being put under watch, so go on until nothing has.
    for _ in 0..8 {
        let plan = plan(paths);
        if plan == armed {
            return;
        }
        for (folder, mode) in &plan {
            if let Err(error) = watcher.watch(folder, *mode) {
                tracing::warn!("cannot watch {}: {error}", folder.display());
            }
        }
        armed = plan;
    }
}

fn plan(paths: &[PathBuf]) -> BTreeMap<&Path, RecursiveMode> {
    let above = paths.iter().filter_map(|path| path.ancestors().skip(1).find(|folder| folder.is_dir()));
    let existing = paths.iter().filter(|path| path.is_dir()).map(|path| (path.as_path(), RecursiveMode::Recursive));
    above.map(|folder| (folder, RecursiveMode::NonRecursive)).chain(existing).collect()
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
