//! What is kept beside the sessions: the names and pins that the user gave them, and earlier prompts.

use std::{collections::BTreeMap, fs, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Store;
use crate::{files, secrets, session::SessionId};

const LABELS: &str = "labels.json";
const HISTORY: &str = "history.json";
const HISTORY_PROMPTS: usize = 1_000;
const HISTORY_BYTES: usize = 1 << 20;
/// A paste longer than this would push much of the history out.
const LONGEST_REMEMBERED: usize = HISTORY_BYTES / 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    pub title: Option<String>,
    pub pinned: bool,
}

impl Store {
    /// The names and pins of brood's own sessions and of Claude Code's.
    pub fn labels(&self) -> BTreeMap<SessionId, Label> {
        self.read_labels().unwrap_or_default()
    }

    /// Names a session. With a blank title, the session is listed by its first prompt again.
    pub fn rename(&self, id: &SessionId, title: &str) -> io::Result<()> {
        self.relabel(id, |label| label.title = Some(title.trim().to_owned()).filter(|title| !title.is_empty()))
    }

    pub fn pin(&self, id: &SessionId, pinned: bool) -> io::Result<()> {
        self.relabel(id, |label| label.pinned = pinned)
    }

    /// Earlier prompts, oldest first.
    pub fn history(&self) -> Vec<String> {
        self.load(HISTORY).unwrap_or_default()
    }

    /// Adds a prompt to the history, or moves it to the end if it is already there.
    pub fn remember(&self, text: &str) -> io::Result<()> {
        if text.trim().is_empty() || text.len() > LONGEST_REMEMBERED {
            return Ok(());
        }
        self.rewrite(HISTORY, || {
            let mut prompts = self.history();
            prompts.retain(|prompt| prompt != text);
            prompts.push(text.into());
            let sizes = prompts.iter().rev().take(HISTORY_PROMPTS).scan(0, |total, prompt| {
                *total += prompt.len();
                Some(*total)
            });
            let kept = sizes.take_while(|total| *total <= HISTORY_BYTES).count();
            Ok(prompts.split_off(prompts.len() - kept))
        })
    }

    pub(super) fn read_labels(&self) -> io::Result<BTreeMap<SessionId, Label>> {
        self.load(LABELS)
    }

    pub(super) fn forget_label(&self, id: &SessionId) -> io::Result<()> {
        if self.labels().contains_key(id) { self.relabel(id, |label| *label = Label::default()) } else { Ok(()) }
    }

    fn relabel(&self, id: &SessionId, change: impl FnOnce(&mut Label)) -> io::Result<()> {
        self.rewrite(LABELS, || {
            let mut labels = self.read_labels()?;
            change(labels.entry(id.clone()).or_default());
            labels.retain(|_, label| *label != Label::default());
            Ok(labels)
        })
    }

    pub(super) fn load<T: DeserializeOwned + Default>(&self, name: &str) -> io::Result<T> {
        let path = self.root.join(name);
        let Some(bytes) = files::if_exists(fs::read(&path))? else { return Ok(T::default()) };
        serde_json::from_slice(&bytes)
            .map_err(|error| io::Error::other(format!("{} is damaged ({error}); mend or delete it", path.display())))
    }

    /// Replaces a file with what `compute` returns. A lock keeps two processes from losing each other's change.
    fn rewrite<T: Serialize>(&self, name: &str, compute: impl FnOnce() -> io::Result<T>) -> io::Result<()> {
        let _lock = self.lock_shared_files()?;
        self.save(name, &compute()?)
    }

    /// Keeps other processes from changing the files that all sessions share, until the result is dropped.
    pub(super) fn lock_shared_files(&self) -> io::Result<fs::File> {
        let lock_path = self.root.join("lock");
        let lock = files::open_private(&lock_path, fs::File::options().write(true).create(true))?;
        files::lock_briefly(&lock, &lock_path)?;
        Ok(lock)
    }

    pub(super) fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let mut json = serde_json::to_vec(value)?;
        secrets::conceal(&mut json);
        files::replace_private(&self.root.join(name), &json)
    }
}
