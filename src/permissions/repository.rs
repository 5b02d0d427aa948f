//! What the policy needs to know of a git repository, read from its files without running git.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Policy, place::real};

/// Words of the settings through which even a reading git command can run a program.
const RUNS_PROGRAMS: [&str; 9] =
    ["fsmonitor", "textconv", "external", "command", "program", "hookspath", "promisor", "[filter", "[include"];

/// The repository that git would find from some folder.
struct FoundRepository {
    /// The top of the checkout, or `None` for a bare repository.
    top: Option<PathBuf>,
    git_folder: PathBuf,
}

impl FoundRepository {
    fn above(folder: &Path) -> Option<Self> {
        for top in folder.ancestors() {
            let dot_git = top.join(".git");
            if dot_git.join("HEAD").exists() {
                return Some(Self { top: Some(top.into()), git_folder: dot_git });
            }
            if let Some(link) = read_text(&dot_git) {
                let git_folder = real(&top.join(link.trim_start_matches("gitdir:").trim()));
                return Some(Self { top: Some(top.into()), git_folder });
            }
            if top.join("HEAD").exists() && (top.join("objects").exists() || top.join("commondir").exists()) {
                return Some(Self { top: None, git_folder: top.into() });
            }
        }
        None
    }

    /// The folder that the repository's worktrees share.
    fn common_folder(&self) -> PathBuf {
        self.git_folder.join(read_text(&self.git_folder.join("commondir")).unwrap_or_default().trim())
    }

    /// The text of the repository's own settings, in lower case.
    fn config(&self) -> String {
        let configs = [self.common_folder().join("config"), self.git_folder.join("config.worktree")];
        configs.iter().filter_map(|path| read_text(path)).collect::<String>().to_lowercase()
    }

    fn names_a_program(&self) -> bool {
        let config = self.config();
        RUNS_PROGRAMS.iter().any(|word| config.contains(word))
            || self.common_folder().join("hooks/post-index-change").exists()
    }
}

/// The bytes of a regular file. Opening a pipe would wait for ever.
fn read_bytes(path: &Path) -> Option<Vec<u8>> {
    if path.is_file() { fs::read(path).ok() } else { None }
}

fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_bytes(path)?).into_owned())
}

impl Policy {
    /// Whether git, run in `folder`, would obey a configuration that names a program and that is not the user's own.
    /// The user's own are those of the working folders' repositories, with their worktrees and submodules.
    pub(super) fn has_foreign_git_config(&self, folder: &Path) -> bool {
        FoundRepository::above(folder).is_some_and(|found| !self.owns(&found) && found.names_a_program())
    }

    /// Whether git, run in `folder`, would find a repository that is not the user's own.
    pub(super) fn is_foreign_repository(&self, folder: &Path) -> bool {
        FoundRepository::above(folder).is_some_and(|found| !self.owns(&found))
    }

    /// What `git rev-parse --show-toplevel` prints in `folder`, if that is the user's own repository and its settings
    /// do not put the checkout elsewhere.
    pub(super) fn own_checkout_top(&self, folder: &Path) -> Option<PathBuf> {
        let found = FoundRepository::above(&real(folder))?;
        let is_moved =
            found.config().lines().any(|line| line.split('=').next().is_some_and(|key| key.trim() == "worktree"));
        if self.owns(&found) && !is_moved { found.top } else { None }
    }

    fn owns(&self, found: &FoundRepository) -> bool {
        let mut own = self.working_folders.iter().filter_map(|folder| FoundRepository::above(folder));
        own.any(|own| own.top.is_some() && found.git_folder.starts_with(own.git_folder))
    }
}

/// The folders in which git keeps the checkout that holds `folder`. They need not be named `.git`.
pub(super) fn git_folders(folder: &Path) -> Vec<PathBuf> {
    let Some(found) = FoundRepository::above(folder) else { return Vec::new() };
    // A bare repository may hold its own worktrees.
    [real(&found.common_folder()), found.git_folder].into_iter().filter(|it| !folder.starts_with(it)).collect()
}

/// The list of the files that a repository tracks.
pub(super) struct TrackedFiles {
    top: PathBuf,
    /// The repository's index, which holds each path whole, followed by a zero byte.
    index: Vec<u8>,
}

impl TrackedFiles {
    /// Returns `None` outside a checkout, and for an index that shortens its paths or is split over two files.
    pub fn above(folder: &Path) -> Option<Self> {
        let found = FoundRepository::above(folder)?;
        let index = read_bytes(&found.git_folder.join("index"))?;
        let mut names = fs::read_dir(&found.git_folder).ok()?.flatten().map(|entry| entry.file_name());
        let is_split = names.any(|name| name.to_string_lossy().starts_with("sharedindex."));
        if is_split || !matches!(index.get(4..8)?, [0, 0, 0, 2 | 3]) {
            return None;
        }
        Some(Self { top: found.top?, index })
    }

    /// Whether `path` may be tracked, or be a folder with a tracked file in it. A longer path that contains it can
    /// give a false yes, which is the safe answer.
    pub fn may_hold(&self, path: &Path) -> bool {
        let Ok(path) = path.strip_prefix(&self.top) else { return true };
        let path = path.as_os_str().as_encoded_bytes();
        let ends_there = |at: usize| matches!(self.index.get(at + path.len()), Some(0 | b'/'));
        path.is_empty() || memchr::memmem::find_iter(&self.index, path).any(ends_there)
    }
}
