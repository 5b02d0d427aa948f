//! One user's machine: a scratch home and git project, in which the real binary sees none of our environment.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{
    mock::{Mock, until},
    terminal::Terminal,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_brood");
pub const API_KEY: &str = "key-for-the-loopback-mock";

pub struct Home {
    pub program: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    /// The whole environment of every process started here.
    pub env: BTreeMap<String, String>,
    root: TempDir,
}

/// A process that has ended.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process at work. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Home {
    /// With no model set up. The project holds one commit, of `README.md`.
    pub fn offline() -> Self {
        let root = tempfile::tempdir().expect("a scratch folder");
        let [home, project, temporary] = ["home", "project", "tmp"].map(|name| {
            fs::create_dir(root.path().join(name)).expect("a new folder");
            root.path().join(name).canonicalize().expect("a real path")
        });
        let env = [
            ("HOME", home.display().to_string()),
            ("TMPDIR", temporary.display().to_string()),
            ("PATH", std::env::var("PATH").expect("PATH is set")),
            ("SHELL", "/bin/bash".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
        ];
        let env = env.map(|(name, value)| (name.into(), value)).into();
        let made = Self { program: BINARY.into(), home, project, env, root };
        made.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        made.write("README.md", "# A project\n");
        made.git(&["init", "--initial-branch", "main"]);
        made.git(&["add", "."]);
        made.git(&["commit", "--message", "Start"]);
        made
    }

    pub fn new(mock: &Mock) -> Self {
        Self::offline().with_var("ANTHROPIC_BASE_URL", &mock.url).with_var("ANTHROPIC_API_KEY", API_KEY)
    }

    pub fn with_var(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// In the project or, after `~/`, in the home.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| self.project.join(path), |rest| self.home.join(rest))
    }

    pub fn config_dir(&self) -> PathBuf {
        self.path(if cfg!(target_os = "macos") { "~/Library/Application Support/brood" } else { "~/.config/brood" })
    }

    pub fn data_dir(&self) -> PathBuf {
        if cfg!(target_os = "macos") { self.config_dir() } else { self.path("~/.local/share/brood") }
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("a path in a folder")).expect("its folders");
        fs::write(&path, content).expect("a written file");
        path
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let finished = self.spawn("git", arguments, "").finish();
        assert_eq!(finished.code, Some(0), "git {arguments:?}: {}", finished.stderr);
        finished.stdout
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.spawn(&self.program, arguments, "")
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> Finished {
        self.spawn(&self.program, arguments, input).finish()
    }

    /// The JSON result of a headless run that plays a script of the mock.
    #[track_caller]
    pub fn ask(&self, script: &str, arguments: &[&str]) -> Value {
        self.run(&[&["-p", &format!("Play [[{script}]]"), "--output-format", "json"], arguments].concat()).json()
    }

    /// Full screen, 160 columns by 48 rows.
    pub fn terminal(&self, arguments: &[&str]) -> Terminal {
        Terminal::start(self, arguments, 160, 48)
    }

    /// The program, ready to be started here.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.prepare(&self.program, arguments)
    }

    fn prepare(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments).current_dir(&self.project).env_clear().envs(&self.env);
        command
    }

    /// Files stand in for pipes, which could fill up or be kept open by a stray child.
    fn spawn(&self, program: impl AsRef<Path>, arguments: &[&str], input: &str) -> Running {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| NamedTempFile::new_in(&self.root).expect("a scratch file"));
        stdin.write_all(input.as_bytes()).expect("written input");
        let end = |file: &NamedTempFile| Stdio::from(file.reopen().expect("a reopened file"));
        let child = self
            .prepare(program, arguments)
            .stdin(end(&stdin))
            .stdout(end(&stdout))
            .stderr(end(&stderr))
            .spawn()
            .expect("a started process");
        Running { child, stdout, stderr }
    }
}

impl Drop for Home {
    /// Sessions outlive their screens, and must not outlive the test.
    fn drop(&mut self) {
        let data = self.env.get("XDG_DATA_HOME").map_or(self.data_dir(), |data| Path::new(data).join("brood"));
        for session in fs::read_dir(data.join("sessions")).into_iter().flatten().flatten() {
            if session.path().join("socket").exists() {
                _ = self.prepare(BINARY, &["end"]).arg(session.file_name()).output();
            }
        }
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn finish(mut self) -> Finished {
        until("the process to end", || self.child.try_wait().expect("its status").is_some());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|file| fs::read_to_string(file).expect("UTF-8 output"));
        Finished { code: self.child.wait().expect("its status").code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("no JSON ({error}): {self:#?}"))
    }
}
