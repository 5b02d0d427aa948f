//! Running a process under the operating system's limits.
//!
//! A [`SandboxPolicy`] is plain data. `bubblewrap` and `seatbelt` turn it into arguments without touching the disk,
//! `seccomp` adds what mounts cannot express, and `launcher` finds the program that applies them.

mod bubblewrap;
mod launcher;
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub use launcher::Launcher;

/// What one process may touch. Every path is absolute and free of links, and whatever is not listed can only be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxPolicy {
    pub writable: Vec<PathBuf>,
    /// Paths inside the writable folders that cannot be changed, moved or removed.
    pub read_only: Vec<PathBuf>,
    pub hidden_folders: Vec<PathBuf>,
    pub hidden_files: Vec<PathBuf>,
    /// A folder that is writable even inside a hidden one.
    pub temporary: Option<PathBuf>,
    /// A folder that is readable even inside a hidden one.
    pub shown: Option<PathBuf>,
    pub has_network: bool,
}

/// A policy, and the program that will apply it.
#[derive(Clone, Debug)]
pub struct Confinement {
    pub launcher: Launcher,
    pub policy: SandboxPolicy,
}

impl SandboxPolicy {
    /// The folders that lead from a writable folder to a restricted path, parents first. They must not be renamed, or
    /// the next command would find the restricted path's contents under a name that no rule covers.
    fn pinned_folders(&self) -> BTreeSet<&Path> {
        let restricted = self.read_only.iter().chain(&self.hidden_folders).chain(&self.hidden_files);
        let can_be_renamed = |folder: &&Path| {
            self.writable.iter().any(|writable| folder.starts_with(writable) && *folder != writable.as_path())
                && !self.read_only.iter().any(|read_only| folder.starts_with(read_only))
        };
        restricted.flat_map(|path| path.ancestors().skip(1)).filter(can_be_renamed).collect()
    }
}
