//! Copies of files as they were before each prompt's first change to them, for `/rewind`.

mod log;
mod restore;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use similar::TextDiff;

use crate::{files, protocol::FileRewind};
use log::{CheckpointLog, FileDifference};
use restore::RestorePlan;
pub use restore::{RestoreError, RestoredFiles, RewindRequest};

/// After this long, a diff is finished coarsely.
const DIFF_TIMEOUT: Duration = Duration::from_millis(250);
/// No checkpoint is taken of a larger file, and the tools do not change one.
const LARGEST_FILE: u64 = 16 << 20;

/// One session's checkpoints. Clones share them, and those of a journal in memory keep nothing.
///
/// Paths are absolute, and `prompt` is an index into `Session::prompts`.
#[derive(Clone)]
pub struct Checkpoints(Option<Arc<CheckpointFolder>>);

struct CheckpointFolder {
    path: PathBuf,
    /// The log is read when it is first needed.
    log: Mutex<Option<CheckpointLog>>,
    /// Whether the saved plan of a rewind has been carried out, and can go once the journal is flushed.
    has_spent_plan: AtomicBool,
}

impl Checkpoints {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        let open = |path| CheckpointFolder { path, log: Mutex::new(None), has_spent_plan: AtomicBool::new(false) };
        Self(folder.map(open).map(Arc::new))
    }

    /// Copies a file that an agent is about to change, unless it was already copied since this prompt.
    ///
    /// A copy that cannot be saved stays in memory. `Journal::flush` then tries again, and reports the failure.
    pub fn before_write(&self, prompt: usize, path: &Path) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |folder| folder.with_log(|log| log.note_before(prompt, path)))
    }

    /// Notes how an agent left a file, so that a later change can be recognised as made outside brood.
    pub fn after_write(&self, path: &Path) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |folder| folder.with_log(|log| log.note_after(path)))
    }

    /// The files that differ from how they were before this prompt.
    pub fn preview(&self, prompt: usize) -> Vec<FileRewind> {
        let Some(folder) = &self.0 else { return Vec::new() };
        let previews = folder.with_log(|log| Ok(log.differences(prompt).map(describe).collect()));
        previews.unwrap_or_else(|error| vec![describe((&folder.path, Err(error)))])
    }

    /// Saves the plan of a rewind, and puts back either all of its files or none.
    ///
    /// The plan stays on disk until [`Self::end_rewind`], so that a crash leaves a rewind that can be finished.
    pub fn begin_rewind(&self, rewind: RewindRequest) -> Result<RestoredFiles, RestoreError> {
        let Some(folder) = &self.0 else { return Ok(RestoredFiles::default()) };
        let outcome = folder.with_log(|log| {
            folder.has_spent_plan.store(false, Ordering::SeqCst);
            Ok(RestorePlan::prepare(log, rewind).and_then(|plan| plan.carry_out(log)))
        });
        outcome.map_err(|error| RestoreError::unchanged(&folder.path, error))?
    }

    /// The rewind that was under way when the session's last process ended, if any.
    pub fn unfinished_rewind(&self) -> Option<RewindRequest> {
        Some(RestorePlan::load(&self.0.as_ref()?.path).ok()?.rewind)
    }

    /// Puts back the remaining files of the unfinished rewind, or else undoes what that rewind had done.
    pub fn continue_rewind(&self) -> Result<RestoredFiles, RestoreError> {
        let Some(folder) = &self.0 else { return Ok(RestoredFiles::default()) };
        let outcome = folder.with_log(|log| Ok(RestorePlan::load(&folder.path)?.carry_out(log)));
        outcome.map_err(|error| RestoreError::unchanged(&folder.path, error))?
    }

    /// Has the plan deleted at the journal's next flush. Call this once the journal has the rest of the rewind.
    pub fn end_rewind(&self) {
        if let Some(folder) = &self.0 {
            folder.has_spent_plan.store(true, Ordering::SeqCst);
        }
    }

    /// Saves what could not be saved earlier, and deletes a spent plan. This never waits for another thread.
    pub(super) fn flush(&self) -> io::Result<()> {
        let Some(folder) = &self.0 else { return Ok(()) };
        let Ok(mut log) = folder.log.try_lock() else { return Ok(()) };
        if folder.has_spent_plan.swap(false, Ordering::SeqCst) {
            RestorePlan::delete(&folder.path);
        }
        log.as_mut().map_or(Ok(()), CheckpointLog::save)
    }
}

impl CheckpointFolder {
    fn with_log<T>(&self, work: impl FnOnce(&mut CheckpointLog) -> io::Result<T>) -> io::Result<T> {
        let mut slot = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        let log = match &mut *slot {
            Some(log) => log,
            None => slot.insert(CheckpointLog::load(&self.path)?),
        };
        let outcome = work(log);
        // A failure to save is reported by the next flush, which tries again.
        _ = log.save();
        outcome
    }
}

fn describe((path, difference): (&Path, io::Result<FileDifference>)) -> FileRewind {
    let path = path.display().to_string();
    match difference {
        Ok(FileDifference { now, then, copy, changed_outside }) => {
            let [now, then] = [&now, &then].map(|bytes| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()));
            let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*now, &*then).unified_diff().to_string();
            FileRewind { path, diff, deletes: copy.is_none(), changed_outside }
        }
        Err(error) => {
            FileRewind { path, diff: format!("Cannot be restored: {error}"), deletes: false, changed_outside: false }
        }
    }
}

/// Reads one of the user's files, or returns `None` if there is none. A pipe or a device could block for ever.
fn read_regular_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match files::if_exists(fs::metadata(path))? {
        Some(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        Some(metadata) if metadata.len() > LARGEST_FILE => Err(io::Error::other("it is over 16 MB")),
        _ => files::if_exists(fs::read(path)),
    }
}
