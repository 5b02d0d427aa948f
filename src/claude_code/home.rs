//! The folders of Claude Code, and of our notes about its sessions.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::session::{Millis, millis};

/// Claude Code's config folder, and the folder of ours that holds what we have to say about its sessions.
#[derive(Clone, Debug)]
pub struct Home {
    config: PathBuf,
    notes: PathBuf,
}

impl Home {
    pub fn new(config: &Path, our_data: &Path) -> Self {
        Self { config: config.into(), notes: our_data.join("claude-code") }
    }

    pub fn projects_folder(&self) -> PathBuf {
        self.config.join("projects")
    }

    pub fn processes_folder(&self) -> PathBuf {
        self.config.join("sessions")
    }

    pub(super) fn notes_folder(&self) -> &Path {
        &self.notes
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.join("settings.json")
    }
}

pub(super) fn listing(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// 0 for a file that is not there.
pub(super) fn modified(path: &Path) -> Millis {
    fs::metadata(path).and_then(|metadata| metadata.modified()).map_or(0, millis)
}

/// Whether an id from a file or from the hook's input can be part of a file's name.
pub(super) fn is_name(id: &str) -> bool {
    !id.is_empty() && !id.starts_with('.') && !id.contains(['/', '\0'])
}
