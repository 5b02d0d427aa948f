//! The session's `changes` folder: `log.jsonl`, with a line for each step, and a copy of each text that a step names.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::snapshot::{Snapshot, Version};
use crate::{files, protocol::Authors, session::SavedPath};

/// One change to one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub path: SavedPath,
    pub before: Version,
    pub after: Version,
    /// The change was made outside the session if there is no author.
    pub authors: Option<Authors>,
}

pub struct ChangeLog {
    folder: PathBuf,
    /// The lines that are not on disk yet.
    unsaved: Vec<u8>,
}

impl ChangeLog {
    pub fn new(session_folder: &Path) -> Self {
        Self { folder: session_folder.join("changes"), unsaved: Vec::new() }
    }

    /// The saved steps, oldest first, without any line that a crash has torn.
    pub fn steps(&self) -> io::Result<Vec<Step>> {
        let bytes = files::if_exists(fs::read(self.folder.join("log.jsonl")))?.unwrap_or_default();
        Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// The text of a version, which is empty for a file that is absent, or `None` if it was not kept.
    pub fn text(&self, version: Version) -> Option<String> {
        match version {
            Version::Absent => Some(String::new()),
            Version::Text(id) => fs::read_to_string(self.copy_path(id)).ok(),
            Version::Opaque(_) => None,
        }
    }

    /// Adds a step, and moves the texts of its snapshots to disk. The step itself is saved by [`Self::flush`].
    pub fn add(&mut self, path: &Path, before: &mut Snapshot, after: &mut Snapshot, authors: Option<Authors>) {
        self.keep_text(before);
        self.keep_text(after);
        let step = Step { path: path.into(), before: before.version, after: after.version, authors };
        // The line feed comes first, so that a step never joins the end of a torn line.
        self.unsaved.push(b'\n');
        self.unsaved.extend(serde_json::to_vec(&step).unwrap_or_default());
    }

    /// Saves the steps that were added, and says whether there were any. After an error they are kept for the next try.
    pub fn flush(&mut self) -> io::Result<bool> {
        if self.unsaved.is_empty() {
            return Ok(false);
        }
        let mut file = files::open_private(&self.folder.join("log.jsonl"), File::options().append(true).create(true))?;
        file.write_all(&self.unsaved)?;
        self.unsaved = Vec::new();
        Ok(true)
    }

    /// Notes that git could not be asked, so that the log may lack what commands did.
    pub fn note_gap(&self) {
        let _ = files::replace_private(&self.folder.join("gap"), b"");
    }

    pub fn has_gap(&self) -> bool {
        self.folder.join("gap").exists()
    }

    fn keep_text(&self, snapshot: &mut Snapshot) {
        if let (Version::Text(id), Some(text)) = (snapshot.version, &snapshot.text) {
            let path = self.copy_path(id);
            if path.exists() || files::replace_private(&path, text.as_bytes()).is_ok() {
                snapshot.text = None;
            }
        }
    }

    fn copy_path(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id:016x}"))
    }
}
