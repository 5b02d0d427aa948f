//! What the process was started with.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::{Deserialize, Serialize};

const MANAGED_DIR: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

/// The folders and variables, read once at start and passed to whatever needs them.
#[derive(Clone, Default)]
pub struct Environment {
    pub cwd: PathBuf,
    pub home: PathBuf,
    /// `~/.claude`, or `CLAUDE_CONFIG_DIR`.
    pub claude_dir: PathBuf,
    /// The folder in which an organisation puts the settings that users cannot override.
    pub managed_dir: PathBuf,
    /// brood's own config folder, which holds `config.toml`.
    pub config_dir: PathBuf,
    /// brood's own data folder, which holds sessions, trust and grants.
    pub data_dir: PathBuf,
    pub vars: BTreeMap<String, String>,
}

/// The flags that add to the files, as they were typed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Flags {
    /// This flag, `settings` and `mcp_config` each take JSON or the path of a JSON file.
    pub agents: Option<String>,
    pub settings: Option<String>,
    pub mcp_config: Vec<String>,
    pub add_dirs: Vec<PathBuf>,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub trust: bool,
}

impl Flags {
    /// Makes the paths among the flags absolute, so that they mean the same to a session in another folder.
    pub fn anchor(&mut self, environment: &Environment) {
        for folder in &mut self.add_dirs {
            *folder = environment.path(&folder);
        }
        for json_or_path in self.agents.iter_mut().chain(&mut self.settings).chain(&mut self.mcp_config) {
            let file = environment.path(json_or_path.trim());
            if let Some(path) = file.to_str()
                && file.is_file()
            {
                *json_or_path = path.into();
            }
        }
    }
}

impl Environment {
    /// Reads the folders and variables of this process.
    pub fn capture() -> anyhow::Result<Self> {
        let no_home = "cannot find your home folder; set HOME";
        let own = directories::ProjectDirs::from("", "", "brood").context(no_home)?;
        let vars =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut environment = Self {
            cwd: std::env::current_dir().context("cannot read the current folder; change to one that exists")?,
            home: directories::BaseDirs::new().context(no_home)?.home_dir().into(),
            claude_dir: PathBuf::new(),
            managed_dir: MANAGED_DIR.into(),
            config_dir: own.config_dir().into(),
            data_dir: own.data_dir().into(),
            vars: vars.collect(),
        };
        environment.claude_dir = environment.path(environment.var("CLAUDE_CONFIG_DIR").unwrap_or("~/.claude"));
        Ok(environment)
    }

    /// A variable's value without the spaces around it. A blank variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.vars.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Whether a variable is set to `1`, `true` or the like.
    pub fn is_on(&self, name: &str) -> bool {
        self.var(name).and_then(super::spelling::parse_bool) == Some(true)
    }

    /// Whether the user has turned agent teams on.
    pub fn wants_teams(&self) -> bool {
        self.is_on("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS")
    }

    /// The repository's root or, outside one, the current folder.
    pub fn project_root(&self) -> PathBuf {
        self.repository_root().unwrap_or(&self.cwd).into()
    }

    fn repository_root(&self) -> Option<&Path> {
        self.cwd.ancestors().find(|folder| folder.join(".git").exists())
    }

    /// Resolves a path as the user wrote it: starting with `~`, relative to the current folder, or absolute.
    pub fn path(&self, written: impl AsRef<Path>) -> PathBuf {
        self.path_from(&self.cwd, written)
    }

    /// As [`Self::path`], but a relative path starts from `folder`.
    pub(super) fn path_from(&self, folder: &Path, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        written
            .strip_prefix("~")
            .map_or_else(|_| folder.join(written), |rest| self.home.join(rest))
            .components()
            .collect()
    }

    /// Whether a `.claude` folder is the user's own, as it is for a session in the home folder.
    pub(super) fn is_user_folder(&self, folder: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        real(folder) == real(&self.claude_dir)
    }

    /// The project's `.claude` folders, the nearest first and the added folders' last.
    ///
    /// The walk ends at the repository's root. Outside a repository it stays below the home folder.
    pub(super) fn project_folders(&self, flags: &Flags) -> Vec<PathBuf> {
        let root = self.repository_root();
        let is_within = |folder: &&Path| match root {
            Some(root) => folder.starts_with(root),
            None => *folder == self.cwd || folder.starts_with(&self.home) && *folder != self.home,
        };
        let walked = self.cwd.ancestors().take_while(is_within).map(PathBuf::from);
        let mut folders = Vec::new();
        for folder in walked.chain(flags.add_dirs.iter().map(|added| self.path(added))) {
            let folder = folder.join(".claude");
            if !folders.contains(&folder) && !self.is_user_folder(&folder) {
                folders.push(folder);
            }
        }
        folders
    }
}

/// `Debug` leaves out the variables, because they hold credentials.
impl std::fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Environment").field("cwd", &self.cwd).field("home", &self.home).finish_non_exhaustive()
    }
}
