//! Puts files back for a rewind: all of them or none, whatever fails and whenever the process is killed.
//!
//! Before any file changes, a plan is saved in `checkpoints/rewind/` with a copy of each file as it is. From the plan,
//! the files can be taken forward to their checkpoints or back to those copies, starting from any point in between.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    log::{CheckpointLog, FileCopy},
    read_regular_file,
};
use crate::{
    files::{self, Replacement},
    session::SavedPath,
};

const FOLDER: &str = "rewind";
const PLAN: &str = "rewind/plan.json";

/// A rewind, as the user asked for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RewindRequest {
    /// The index of the prompt to go back to.
    pub prompt: usize,
    /// How many prompts the session had. A session that has more has moved on, and the rewind is not to be finished.
    pub prompt_count: usize,
    pub conversation: bool,
    pub files: bool,
    /// Whether files that were changed outside brood are put back too.
    pub overwrite: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct RestoredFiles {
    pub restored: Vec<String>,
    /// The files that were changed outside brood, and were left alone.
    pub skipped: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("Nothing was rewound, because of {0}. Mend that and try again, or rewind the conversation alone.")]
    Unchanged(FileFailure),
    #[error(
        "The rewind failed on {0}, and undoing it failed on {1}. Mend that and resume the session to finish the rewind."
    )]
    HalfDone(FileFailure, FileFailure),
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileFailure {
    path: PathBuf,
    cause: io::Error,
}

impl RestoreError {
    pub(super) fn unchanged(path: &Path, cause: io::Error) -> Self {
        Self::Unchanged(FileFailure { path: path.into(), cause })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct RestorePlan {
    pub rewind: RewindRequest,
    files: Vec<PlannedFile>,
    skipped: Vec<String>,
}

/// A file that does not exist has no copy.
#[derive(Serialize, Deserialize)]
struct PlannedFile {
    path: SavedPath,
    before: Option<FileCopy>,
    after: Option<FileCopy>,
}

#[derive(Clone, Copy)]
enum RestoreDirection {
    Forward,
    Back,
}

impl RestorePlan {
    /// Works out what the rewind changes, and saves that. None of the user's files is touched.
    pub fn prepare(log: &mut CheckpointLog, rewind: RewindRequest) -> Result<Self, RestoreError> {
        let folder = log.folder().to_owned();
        Self::delete(&folder);
        let prepared = Self::save_new(log, rewind);
        if prepared.is_err() {
            Self::delete(&folder);
        }
        prepared
    }

    fn save_new(log: &mut CheckpointLog, rewind: RewindRequest) -> Result<Self, RestoreError> {
        let folder = log.folder().to_owned();
        let cannot_save = |error| RestoreError::unchanged(&folder, error);
        let mut plan = Self { rewind, files: Vec::new(), skipped: Vec::new() };
        if rewind.files {
            log.save().map_err(cannot_save)?;
            for (path, difference) in log.differences(rewind.prompt) {
                let difference = difference.map_err(|error| RestoreError::unchanged(path, error))?;
                if difference.changed_outside && !rewind.overwrite {
                    plan.skipped.push(path.display().to_string());
                    continue;
                }
                let mut before = None;
                if let Some(bytes) = difference.now {
                    let name = format!("{FOLDER}/{}", plan.files.len());
                    let metadata = fs::metadata(path).map_err(|error| RestoreError::unchanged(path, error))?;
                    files::replace_private(&folder.join(&name), &bytes).map_err(cannot_save)?;
                    before = Some(FileCopy { name, mode: metadata.permissions().mode() });
                }
                plan.files.push(PlannedFile { path: path.into(), before, after: difference.copy });
            }
        }
        let json = serde_json::to_vec(&plan).map_err(|error| cannot_save(error.into()))?;
        files::replace_private(&folder.join(PLAN), &json).map_err(cannot_save)?;
        Ok(plan)
    }

    pub fn load(checkpoints: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(checkpoints.join(PLAN))?)?)
    }

    /// The plan goes before its copies, so that no saved plan names a copy that is gone.
    pub fn delete(checkpoints: &Path) {
        if files::if_exists(fs::remove_file(checkpoints.join(PLAN))).is_ok() {
            _ = fs::remove_dir_all(checkpoints.join(FOLDER));
        }
    }

    /// Takes every file to its checkpoint. If one cannot be taken there, takes them all back.
    pub fn carry_out(&self, log: &mut CheckpointLog) -> Result<RestoredFiles, RestoreError> {
        let left_alone = match self.apply(log, RestoreDirection::Forward) {
            Ok(left_alone) => left_alone,
            Err(failure) => {
                if let Err(second) = self.apply(log, RestoreDirection::Back) {
                    return Err(RestoreError::HalfDone(failure, second));
                }
                Self::delete(log.folder());
                return Err(RestoreError::Unchanged(failure));
            }
        };
        let mut outcome = RestoredFiles { restored: Vec::new(), skipped: self.skipped.clone() };
        for path in self.files.iter().map(|file| file.path.as_path()) {
            if left_alone.contains(&path) {
                outcome.skipped.push(path.display().to_string());
            } else {
                // Without this note, the next rewind merely asks before it overwrites the file.
                _ = log.note_after(path);
                outcome.restored.push(path.display().to_string());
            }
        }
        if self.rewind.files {
            for folder in log.new_folders(self.rewind.prompt) {
                // This fails for a folder that holds anything, which is then meant to stay.
                _ = fs::remove_dir(folder);
            }
        }
        Ok(outcome)
    }

    /// Takes the files in one direction, and returns those that it left alone because something else has changed them.
    ///
    /// All new content is written before any file is replaced, so that a full disk is met while nothing has changed.
    fn apply(&self, log: &CheckpointLog, direction: RestoreDirection) -> Result<Vec<&Path>, FileFailure> {
        let mut ready = Vec::new();
        let mut left_alone = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let path = file.path.as_path();
            let failed = |cause| FileFailure { path: path.into(), cause };
            let (from, to) = match direction {
                RestoreDirection::Forward => (&file.before, &file.after),
                RestoreDirection::Back => (&file.after, &file.before),
            };
            let tag = format!("rewind-{index}");
            Replacement::remove_leftover(path, &tag);
            let content = |copy: &Option<FileCopy>| copy.as_ref().map(|copy| log.read_copy(copy)).transpose();
            let now = match (read_regular_file(path), direction) {
                (Ok(now), _) => now,
                (Err(error), RestoreDirection::Forward) => return Err(failed(error)),
                // The rewind writes only regular files, so this is not its doing.
                (Err(_), RestoreDirection::Back) => continue,
            };
            let wanted = content(to).map_err(failed)?;
            if now == wanted {
                continue;
            }
            if now != content(from).map_err(failed)? {
                left_alone.push(path);
            } else if let (Some(bytes), Some(copy)) = (wanted, to) {
                let permissions = Some(Permissions::from_mode(copy.mode));
                ready.push((path, Some(Replacement::write(path, &tag, &bytes, permissions).map_err(failed)?)));
            } else {
                ready.push((path, None));
            }
        }
        for (path, replacement) in ready {
            let done = match replacement {
                Some(replacement) => replacement.commit(),
                None => fs::remove_file(path),
            };
            done.map_err(|cause| FileFailure { path: path.into(), cause })?;
        }
        Ok(left_alone)
    }
}
