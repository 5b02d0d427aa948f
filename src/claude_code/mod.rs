//! Claude Code from outside: its transcripts as our events, whether it runs, and the hook that stops its subagents.
//!
//! A [`Reader`] follows one session. `tail` reads new bytes, `digest` boils each line down to steps, `family` works
//! out who spawned whom, and `interpreter` plays the steps in order of time. Message bodies stay on disk until
//! `entries` is asked for them.

mod digest;
mod entries;
mod family;
pub mod hook;
mod interpreter;
mod layout;
mod line;
mod marks;
mod markup;
mod presence;
mod reader;
mod skimmer;
mod splice;
mod step;
mod tail;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use digest::Detail;
pub use layout::Location;
pub use marks::Mark;
pub use presence::Process;
pub use reader::{News, Reader};

/// Claude Code's config folder, and the folder of ours that holds what we have to say about its sessions.
#[derive(Clone, Debug)]
pub struct Home {
    config: PathBuf,
    marks: PathBuf,
}

impl Home {
    pub fn new(config: &Path, our_data: &Path) -> Self {
        Self { config: config.into(), marks: our_data.join("claude-code") }
    }

    pub fn projects_folder(&self) -> PathBuf {
        self.config.join("projects")
    }

    pub fn processes_folder(&self) -> PathBuf {
        self.config.join("sessions")
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.join("settings.json")
    }
}
