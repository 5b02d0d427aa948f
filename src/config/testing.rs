//! A scratch home with a repository in it, for tests.

use std::{fs, path::PathBuf};

use super::{Config, Environment, Flags};

pub struct Machine {
    pub environment: Environment,
    _folder: tempfile::TempDir,
}

impl Machine {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let environment = Environment {
            cwd: root.join("home/project"),
            home: root.join("home"),
            claude_dir: root.join("home/.claude"),
            managed_dir: root.join("home/managed"),
            config_dir: root.join("home/config"),
            data_dir: root.join("home/data"),
            ..Environment::default()
        };
        fs::create_dir_all(environment.cwd.join(".git")).unwrap();
        Self { environment, _folder: folder }
    }

    /// Writes a file in the project or, under `~/`, in the home folder.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.environment.path_from(&self.environment.project_root(), path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn load(&self) -> Config {
        Config::load(&self.environment, &Flags::default())
    }
}
