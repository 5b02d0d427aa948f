//! The folders of Claude Code, and of our notes about its sessions.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use tempfile::NamedTempFile;

use crate::session::{Millis, millis};

/// Claude Code's config folder, and the folder in which brood keeps its notes about Claude Code's sessions.
#[derive(Clone, Debug)]
pub struct Home {
    config: PathBuf,
    notes: PathBuf,
    /// The file by which the hook knows that this process is an open screen, once it has said so.
    screen_lease: Arc<OnceLock<NamedTempFile>>,
}

impl Home {
    /// `config` is usually `~/.claude`, and `our_data` is brood's data folder.
    pub fn new(config: &Path, our_data: &Path) -> Self {
        Self { config: config.into(), notes: our_data.join("claude-code"), screen_lease: Arc::default() }
    }

    /// The folder that holds the transcripts, in one subfolder for each project.
    pub fn projects_folder(&self) -> PathBuf {
        self.config.join("projects")
    }

    /// The folder in which each running Claude Code process keeps a file about itself.
    pub fn processes_folder(&self) -> PathBuf {
        self.config.join("sessions")
    }

    /// The folder that holds a team's list of members, for as long as its lead runs.
    pub(super) fn team_folder(&self, team: &str) -> PathBuf {
        self.config.join("teams").join(team)
    }

    /// The folder that holds a file for each task of a team.
    pub(super) fn tasks_folder(&self, team: &str) -> PathBuf {
        self.config.join("tasks").join(team)
    }

    pub(super) fn notes_folder(&self) -> &Path {
        &self.notes
    }

    pub(super) fn screen_lease(&self) -> &OnceLock<NamedTempFile> {
        &self.screen_lease
    }

    /// The user's settings file, in which the hook is installed.
    pub fn settings_file(&self) -> PathBuf {
        self.config.join("settings.json")
    }
}

/// The entries of a folder. A folder that is absent or unreadable has none.
pub(super) fn listing(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// When a file was last written, or 0 if the file is not there.
pub(super) fn modified(path: &Path) -> Millis {
    fs::metadata(path).and_then(|metadata| metadata.modified()).map_or(0, millis)
}

/// Whether an id from a transcript or from the hook's input is safe to use in a file's name.
pub(super) fn is_name(id: &str) -> bool {
    !id.is_empty() && !id.starts_with('.') && !id.contains(['/', '\0'])
}
