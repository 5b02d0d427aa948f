//! Copies of files as they were before each prompt's first change to them, for `/rewind`.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::lines::{self, PendingLines};
use crate::{files, protocol::FileRewind, session::fingerprint};

/// After this long, a diff is finished coarsely.
const DIFF_TIMEOUT: Duration = Duration::from_millis(250);
/// The tools change no larger file.
const LARGEST_FILE: u64 = 16 << 20;

/// Paths are absolute, and `prompt` indexes `Session::prompts`. Those of a journal in memory keep nothing.
#[derive(Clone)]
pub struct Checkpoints(Option<Arc<Shared>>);

struct Shared {
    folder: PathBuf,
    /// Read when first needed.
    log: Mutex<Option<Log>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Restored {
    pub restored: Vec<String>,
    /// Changed outside brood, and left alone.
    pub skipped: Vec<String>,
    /// With the reason.
    pub failed: Vec<(String, String)>,
}

/// One line of `log.jsonl`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mark {
    /// The file before this prompt's first change to it; without a copy, it did not exist.
    Before { prompt: usize, path: PathBuf, copy: Option<Copy> },
    /// The fingerprint of the file as brood left it.
    After { path: PathBuf, content: Option<u64> },
    /// brood came to change the file again, and found it not as it had left it.
    Outside { path: PathBuf },
}

#[derive(Clone, Serialize, Deserialize)]
struct Copy {
    name: String,
    mode: u32,
}

#[derive(Default)]
struct Log {
    folder: PathBuf,
    marks: Vec<Mark>,
    copied: HashSet<(usize, PathBuf)>,
    left: HashMap<PathBuf, Option<u64>>,
    tail: PendingLines,
}

/// What rewinding would do to one file. A missing file is `None`.
struct Change {
    now: Option<Vec<u8>>,
    then: Option<(Vec<u8>, u32)>,
    changed_outside: bool,
}

impl Checkpoints {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        Self(folder.map(|folder| Arc::new(Shared { folder, log: Mutex::new(None) })))
    }

    pub fn before_write(&self, prompt: usize, path: &Path) -> io::Result<()> {
        self.with_log(|log| {
            let now = read(path)?;
            if log.differs(path, now.as_deref()) {
                log.add(Mark::Outside { path: path.into() });
            }
            if !log.copied.contains(&(prompt, path.into())) {
                let copy = now.map(|bytes| log.keep(path, &bytes)).transpose()?;
                log.add(Mark::Before { prompt, path: path.into(), copy });
            }
            log.save()
        })
    }

    pub fn after_write(&self, path: &Path) -> io::Result<()> {
        self.with_log(|log| log.note_left(path, read(path)?.as_deref()))
    }

    /// The files that differ from how they were before this prompt.
    pub fn preview(&self, prompt: usize) -> Vec<FileRewind> {
        let describe = |(path, change): (PathBuf, io::Result<Change>)| {
            let path = path.display().to_string();
            match change {
                Ok(change) => {
                    let (deletes, changed_outside) = (change.then.is_none(), change.changed_outside);
                    FileRewind { path, diff: change.diff(), deletes, changed_outside }
                }
                Err(error) => FileRewind {
                    path,
                    diff: format!("Cannot be restored: {error}"),
                    deletes: false,
                    changed_outside: false,
                },
            }
        };
        let changes = self.with_log(|log| Ok(log.changes(prompt).into_iter().map(describe).collect()));
        changes.unwrap_or_else(|error| {
            self.0.iter().map(|shared| describe((shared.folder.clone(), Err(error.kind().into())))).collect()
        })
    }

    /// Puts files back as they were before this prompt; those changed outside brood, only with `overwrite`.
    pub fn restore(&self, prompt: usize, overwrite: bool) -> Restored {
        let outcome = self.with_log(|log| {
            let mut outcome = Restored::default();
            for (path, change) in log.changes(prompt) {
                let name = path.display().to_string();
                match change {
                    Ok(change) if change.changed_outside && !overwrite => outcome.skipped.push(name),
                    change => match change.and_then(|change| log.put_back(&path, &change)) {
                        Ok(()) => outcome.restored.push(name),
                        Err(error) => outcome.failed.push((name, error.to_string())),
                    },
                }
            }
            Ok(outcome)
        });
        outcome.unwrap_or_else(|error| Restored {
            failed: vec![("checkpoints".into(), error.to_string())],
            ..Restored::default()
        })
    }

    fn with_log<T: Default>(&self, work: impl FnOnce(&mut Log) -> io::Result<T>) -> io::Result<T> {
        let Some(shared) = &self.0 else { return Ok(T::default()) };
        let mut slot = shared.log.lock().unwrap_or_else(PoisonError::into_inner);
        let log = slot.take().map_or_else(|| Log::load(&shared.folder), Ok)?;
        work(slot.insert(log))
    }
}

impl Log {
    fn load(folder: &Path) -> io::Result<Self> {
        let mut log = Self { folder: folder.into(), ..Self::default() };
        lines::read(lines::open_at(&log.path(), 0)?, |line| {
            serde_json::from_slice(line).into_iter().for_each(|mark| log.apply(mark));
        })?;
        Ok(log)
    }

    fn path(&self) -> PathBuf {
        self.folder.join("log.jsonl")
    }

    fn apply(&mut self, mark: Mark) {
        match &mark {
            Mark::Before { prompt, path, .. } => _ = self.copied.insert((*prompt, path.clone())),
            Mark::After { path, content } => _ = self.left.insert(path.clone(), *content),
            Mark::Outside { .. } => {}
        }
        self.marks.push(mark);
    }

    fn add(&mut self, mark: Mark) {
        self.tail.push(&mark);
        self.apply(mark);
    }

    fn save(&mut self) -> io::Result<()> {
        self.tail.write_to(&self.path())
    }

    fn keep(&self, path: &Path, bytes: &[u8]) -> io::Result<Copy> {
        let copy = Copy { name: uuid::Uuid::new_v4().to_string(), mode: fs::metadata(path)?.permissions().mode() };
        files::replace_private(&self.folder.join(&copy.name), bytes)?;
        Ok(copy)
    }

    fn note_left(&mut self, path: &Path, content: Option<&[u8]>) -> io::Result<()> {
        self.add(Mark::After { path: path.into(), content: content.map(digest) });
        self.save()
    }

    /// Whether brood has written the file, and left it otherwise than this.
    fn differs(&self, path: &Path, content: Option<&[u8]>) -> bool {
        self.left.get(path).is_some_and(|left| *left != content.map(digest))
    }

    /// Each file goes back to its first copy from this prompt on. An outside change since that copy would go too.
    fn changes(&self, prompt: usize) -> Vec<(PathBuf, io::Result<Change>)> {
        let mut firsts = BTreeMap::new();
        for mark in &self.marks {
            match mark {
                Mark::Before { prompt: at, path, copy } if *at >= prompt => {
                    _ = firsts.entry(path).or_insert((copy, false))
                }
                Mark::Outside { path } => _ = firsts.entry(path).and_modify(|(_, outside)| *outside = true),
                Mark::Before { .. } | Mark::After { .. } => {}
            }
        }
        let compare = |path: &Path, copy: &Option<Copy>, outside: bool| {
            let saved = |copy: &Copy| fs::read(self.folder.join(&copy.name)).map(|bytes| (bytes, copy.mode));
            let (now, then) = (read(path)?, copy.as_ref().map(saved).transpose()?);
            let changed_outside = outside || !self.left.contains_key(path) || self.differs(path, now.as_deref());
            Ok(Change { now, then, changed_outside })
        };
        let changes = firsts.into_iter().map(|(path, (copy, outside))| (path.clone(), compare(path, copy, outside)));
        changes
            .filter(|(_, change)| !change.as_ref().is_ok_and(|change| change.now.as_deref() == change.old()))
            .collect()
    }

    fn put_back(&mut self, path: &Path, change: &Change) -> io::Result<()> {
        match &change.then {
            None => fs::remove_file(path)?,
            Some((bytes, mode)) => {
                // The write went through any link, and so does its undoing.
                let target = path.canonicalize().unwrap_or_else(|_| path.into());
                let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
                fs::create_dir_all(folder)?;
                let mut file = tempfile::NamedTempFile::new_in(folder)?;
                file.write_all(bytes)?;
                file.as_file().set_permissions(Permissions::from_mode(*mode))?;
                file.persist(target)?;
            }
        }
        self.note_left(path, change.old())
    }
}

impl Change {
    fn old(&self) -> Option<&[u8]> {
        self.then.as_ref().map(|(bytes, _)| &bytes[..])
    }

    fn diff(&self) -> String {
        let [now, then] =
            [self.now.as_deref(), self.old()].map(|bytes| String::from_utf8_lossy(bytes.unwrap_or_default()));
        TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*now, &*then).unified_diff().to_string()
    }
}

/// Reading a pipe or a device could block for ever.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match files::if_exists(fs::metadata(path))? {
        Some(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        Some(metadata) if metadata.len() > LARGEST_FILE => Err(io::Error::other("it is over 16 MB")),
        _ => files::if_exists(fs::read(path)),
    }
}

fn digest(bytes: &[u8]) -> u64 {
    fingerprint(&String::from_utf8_lossy(bytes))
}
