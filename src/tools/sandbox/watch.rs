//! Protected paths that appear while a sandboxed command runs. They are renamed, so that nothing acts on them.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use super::{Sandbox, hints, inventory::last_change, lock, survey::Survey};
use crate::permissions::{Policy, Reach};

const SET_ASIDE: &str = ".set-aside";
/// How much earlier than a command's start a change may be dated and still be the command's. File systems keep coarse
/// times, and a file tool writes a moment after it says so.
const SLACK: Duration = Duration::from_secs(2);

/// What brood has let write outside the sandbox, and so may rightly have made a protected path.
#[derive(Default)]
pub(super) struct OutsideWork {
    running_commands: usize,
    last_command_ended: Option<SystemTime>,
    written_files: HashMap<PathBuf, SystemTime>,
}

/// Counts a command as running outside the sandbox until it is dropped.
pub struct OutsideCommand(Arc<Sandbox>);

/// A command in the sandbox. If it is dropped without [`Self::finish`], as after a stop, the check is made then.
pub struct SandboxedCommand {
    sandbox: Arc<Sandbox>,
    policy: Arc<Policy>,
    reach: Reach,
    before: Survey,
    began: SystemTime,
    is_checked: AtomicBool,
    _locks: Vec<File>,
}

impl Sandbox {
    pub fn begin_outside_command(self: &Arc<Self>) -> OutsideCommand {
        lock(&self.outside_work).running_commands += 1;
        OutsideCommand(self.clone())
    }

    /// Notes that a file tool is about to write `path`, with the user's leave if it is protected.
    pub fn expect_write(&self, path: &Path) {
        lock(&self.outside_work).written_files.insert(path.into(), SystemTime::now());
    }
}

impl Drop for OutsideCommand {
    fn drop(&mut self) {
        let mut work = lock(&self.0.outside_work);
        work.running_commands -= 1;
        work.last_command_ended = Some(SystemTime::now());
    }
}

impl SandboxedCommand {
    pub(super) fn new(
        sandbox: Arc<Sandbox>,
        policy: Arc<Policy>,
        reach: Reach,
        before: Survey,
        locks: Vec<File>,
    ) -> Self {
        Self { sandbox, policy, reach, before, began: SystemTime::now(), is_checked: false.into(), _locks: locks }
    }

    /// Sets aside what the ended command should not have made, and returns the sentences that tell the model so.
    pub async fn finish(self: &Arc<Self>) -> Vec<String> {
        let command = self.clone();
        tokio::task::spawn_blocking(move || command.set_aside_new_paths()).await.unwrap_or_default()
    }

    /// What to tell the model if the sandbox is the likely cause of a failure that printed `output`.
    pub fn hint(&self, output: &str) -> Option<String> {
        hints::for_output(output, &self.reach, &self.before.hidden)
    }

    fn set_aside_new_paths(&self) -> Vec<String> {
        if self.is_checked.swap(true, Ordering::Relaxed) || self.before.writable.is_empty() {
            return Vec::new();
        }
        let mut remarks = Vec::new();
        for (path, target) in self.sandbox.survey(&self.policy, &self.reach).guarded {
            let is_recent = |at: SystemTime| at + SLACK > self.began;
            if self.before.guarded.get(&path) == Some(&target) || !last_change(&path).is_some_and(is_recent) {
                continue;
            }
            let work = lock(&self.sandbox.outside_work);
            if work.written_files.iter().any(|(file, at)| file.starts_with(&path) && is_recent(*at)) {
                continue;
            }
            let appeared = format!("{} is protected, and appeared while a sandboxed command ran.", path.display());
            if work.running_commands > 0 || work.last_command_ended.is_some_and(|at| at > self.began) {
                (self.sandbox.tell_user)(format!("{appeared} It is left, as a command outside may have made it."));
                continue;
            }
            let remark = match set_aside(&path) {
                Ok(name) => format!("{appeared} It is renamed to {}, so that nothing acts on it.", name.display()),
                // The check of another command that ran at the same time came first.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => format!("{appeared} It could not be renamed: {error}. Look at it before it is used."),
            };
            (self.sandbox.tell_user)(remark.clone());
            remarks.push(format!("[{remark}]"));
        }
        remarks
    }
}

impl Drop for SandboxedCommand {
    fn drop(&mut self) {
        self.set_aside_new_paths();
    }
}

/// Renames a path to a name that is free, and returns that name.
fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    loop {
        name.push(SET_ASIDE);
        let aside = path.with_file_name(&name);
        if aside.symlink_metadata().is_err() {
            return fs::rename(path, aside).map(|()| name.into());
        }
    }
}
