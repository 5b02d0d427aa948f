//! `checkpoints/log.jsonl`, which says which copy is of which file, and the copies themselves.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::read_regular_file;
use crate::{
    files,
    session::{SavedPath, fingerprint},
    store::lines::{self, PendingLines},
};

/// One line of the log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CheckpointLine {
    /// The file before this prompt's first change to it. Without a copy, the file did not exist.
    Before {
        prompt: usize,
        path: SavedPath,
        copy: Option<FileCopy>,
        /// How many of the folders above the file did not exist either.
        #[serde(default)]
        new_folders: usize,
    },
    /// The fingerprint of the file as brood left it.
    After { path: SavedPath, content: Option<u64> },
    /// brood was about to change the file again, and found that something else had changed it.
    Outside { path: SavedPath },
}

/// A copy of a file, by its name in the checkpoints' folder, and the mode that the file had.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileCopy {
    pub name: String,
    pub mode: u32,
}

/// How a file differs from its checkpoint. The content of a file that does not exist is `None`.
pub struct FileDifference {
    pub now: Option<Vec<u8>>,
    pub then: Option<Vec<u8>>,
    pub copy: Option<FileCopy>,
    pub changed_outside: bool,
}

#[derive(Default)]
pub struct CheckpointLog {
    folder: PathBuf,
    lines: Vec<CheckpointLine>,
    /// The prompts and files that have a `Before` line.
    copied: HashSet<(usize, PathBuf)>,
    /// The fingerprint of each file as brood last left it.
    last_written: HashMap<PathBuf, Option<u64>>,
    unsaved_lines: PendingLines,
    unsaved_copies: BTreeMap<String, Vec<u8>>,
}

impl CheckpointLog {
    pub fn load(folder: &Path) -> io::Result<Self> {
        let mut log = Self { folder: folder.into(), ..Self::default() };
        lines::read(lines::open_at(&log.path(), 0)?, |line| {
            if let Ok(line) = serde_json::from_slice(line) {
                log.apply(line);
            }
        })?;
        Ok(log)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes the copies and then the lines, so that no saved line names a copy that is not saved.
    pub fn save(&mut self) -> io::Result<()> {
        while let Some(copy) = self.unsaved_copies.first_entry() {
            files::replace_private(&self.folder.join(copy.key()), copy.get())?;
            copy.remove();
        }
        if self.unsaved_lines.is_empty() { Ok(()) } else { self.unsaved_lines.write_to(&self.path()) }
    }

    pub fn note_before(&mut self, prompt: usize, path: &Path) -> io::Result<()> {
        let now = read_regular_file(path)?;
        if self.was_left_otherwise(path, now.as_deref()) {
            self.add(CheckpointLine::Outside { path: path.into() });
        }
        if self.copied.contains(&(prompt, path.into())) {
            return Ok(());
        }
        let mut copy = None;
        if let Some(bytes) = now {
            let name = uuid::Uuid::new_v4().to_string();
            copy = Some(FileCopy { name: name.clone(), mode: fs::metadata(path)?.permissions().mode() });
            self.unsaved_copies.insert(name, bytes);
        }
        let new_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        self.add(CheckpointLine::Before { prompt, path: path.into(), copy, new_folders });
        Ok(())
    }

    pub fn note_after(&mut self, path: &Path) -> io::Result<()> {
        let content = read_regular_file(path)?.as_deref().map(content_fingerprint);
        self.add(CheckpointLine::After { path: path.into(), content });
        Ok(())
    }

    pub fn read_copy(&self, copy: &FileCopy) -> io::Result<Vec<u8>> {
        match self.unsaved_copies.get(&copy.name) {
            Some(bytes) => Ok(bytes.clone()),
            None => files::if_exists(fs::read(self.folder.join(&copy.name)))?
                .ok_or_else(|| io::Error::other("its checkpoint was deleted")),
        }
    }

    /// The files that differ from their first copy since this prompt. They are read one at a time.
    pub fn differences(&self, prompt: usize) -> impl Iterator<Item = (&Path, io::Result<FileDifference>)> {
        let mut first_copies = BTreeMap::new();
        let mut changed_outside = HashSet::new();
        for line in &self.lines {
            match line {
                CheckpointLine::Before { prompt: at, path, copy, .. } if *at >= prompt => {
                    first_copies.entry(path.as_path()).or_insert(copy);
                }
                // Going back to the copy would undo this outside change too.
                CheckpointLine::Outside { path } if first_copies.contains_key(path.as_path()) => {
                    changed_outside.insert(path.as_path());
                }
                _ => {}
            }
        }
        first_copies.into_iter().filter_map(move |(path, copy)| {
            Some((path, self.compare(path, copy.as_ref(), changed_outside.contains(path)).transpose()?))
        })
    }

    /// The folders that were created for a file since this prompt, with each before its parent.
    pub fn new_folders(&self, prompt: usize) -> impl Iterator<Item = &Path> {
        let mut folders = BTreeSet::new();
        for line in &self.lines {
            if let CheckpointLine::Before { prompt: at, path, new_folders, .. } = line
                && *at >= prompt
            {
                folders.extend(path.as_path().ancestors().skip(1).take(*new_folders));
            }
        }
        folders.into_iter().rev()
    }

    fn compare(&self, path: &Path, copy: Option<&FileCopy>, was_outside: bool) -> io::Result<Option<FileDifference>> {
        let now = read_regular_file(path)?;
        let then = copy.map(|copy| self.read_copy(copy)).transpose()?;
        if now == then {
            return Ok(None);
        }
        let changed_outside =
            was_outside || !self.last_written.contains_key(path) || self.was_left_otherwise(path, now.as_deref());
        Ok(Some(FileDifference { now, then, copy: copy.cloned(), changed_outside }))
    }

    /// Whether brood has written the file, and left it with other content than this.
    fn was_left_otherwise(&self, path: &Path, content: Option<&[u8]>) -> bool {
        self.last_written.get(path).is_some_and(|written| *written != content.map(content_fingerprint))
    }

    fn path(&self) -> PathBuf {
        self.folder.join("log.jsonl")
    }

    fn add(&mut self, line: CheckpointLine) {
        self.unsaved_lines.push(&line);
        self.apply(line);
    }

    fn apply(&mut self, line: CheckpointLine) {
        match &line {
            CheckpointLine::Before { prompt, path, .. } => _ = self.copied.insert((*prompt, path.as_path().into())),
            CheckpointLine::After { path, content } => _ = self.last_written.insert(path.as_path().into(), *content),
            CheckpointLine::Outside { .. } => {}
        }
        self.lines.push(line);
    }
}

fn content_fingerprint(bytes: &[u8]) -> u64 {
    fingerprint(&String::from_utf8_lossy(bytes))
}
