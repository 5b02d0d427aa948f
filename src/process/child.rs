//! Starting a process, and reading what it prints.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::{fd::AsFd, unix::process::ExitStatusExt},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
};

use super::{
    Confinement, Ending, PART_OF_A_STOP, ProcessSet, Processes, reaper::ReaperMessage, setsid, with_timeout,
    without_credentials,
};

const GIT_GUARDS: [(&str, &str); 2] = [("safe.bareRepository", "explicit"), ("core.fsmonitor", "false")];
const CHUNK: usize = 32 * 1024;
/// The most that a pipe holds, and so the most that a process can have written and we not yet read when it ends.
const PIPE_CAPACITY: usize = 1 << 20;

/// Starts processes for one owner.
#[derive(Clone)]
pub struct ProcessScope {
    pub(super) processes: Processes,
    pub(super) owner: Arc<str>,
    pub(super) env: Arc<BTreeMap<String, String>>,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub program: String,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// Set on top of the scope's environment.
    pub env: Vec<(String, String)>,
    /// Variables of the scope's environment that the process does not get.
    pub unset: Vec<String>,
    /// The sandbox to run in. Whatever a confined process starts ends when the process does.
    pub confinement: Option<Confinement>,
    /// Whether git, if the process runs it, must not take a mere folder for a repository. A folder with `HEAD`,
    /// `objects` and `config` can be committed and cloned, and its `config` can name programs for git to run.
    pub guards_git: bool,
    /// [`ProcessScope::spawn`] ignores `stdin`, `timeout` and `output_limit`.
    pub stdin: Vec<u8>,
    pub timeout: Duration,
    /// Bytes kept of each stream; the rest is read and dropped.
    pub output_limit: usize,
}

impl Spec {
    /// A process with no input, a minute to run and a megabyte of output.
    pub fn new(program: &str, args: impl IntoIterator<Item = impl Into<OsString>>, cwd: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            env: Vec::new(),
            unset: Vec::new(),
            confinement: None,
            guards_git: program == "git",
            stdin: Vec::new(),
            timeout: Duration::from_secs(60),
            output_limit: 1 << 20,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Captured {
    /// 128 plus the signal if one ended it, as in a shell; `None` if it timed out.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub timed_out: bool,
    /// Some output was past the limit.
    pub truncated: bool,
}

impl ProcessScope {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str)
    }

    /// The same scope, whose processes also get these variables.
    pub fn with_variables(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        for (name, value) in variables {
            Arc::make_mut(&mut self.env).insert(name, value);
        }
        self
    }

    /// Runs a process to its end. Dropping the future ends it.
    pub async fn capture(&self, spec: Spec) -> io::Result<Captured> {
        let mut child = self.spawn(&spec)?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A process is free to end without reading its input.
                let _ = stdin.write_all(&spec.stdin).await;
            }
            std::future::pending().await
        };
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut truncated = false;
        let keep = |progress: OutputChunk| {
            let (kept, bytes) = match progress {
                OutputChunk::Stdout(bytes) => (&mut stdout, bytes),
                OutputChunk::Stderr(bytes) => (&mut stderr, bytes),
            };
            let room = spec.output_limit - kept.len();
            truncated |= bytes.len() > room;
            kept.extend_from_slice(&bytes[..bytes.len().min(room)]);
        };
        let code = tokio::select! {
            code = with_timeout(spec.timeout, child.follow(keep)) => code.transpose()?,
            () = feed => None,
        };
        child.end().await;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Captured { code, stdout: text(&stdout), stderr: text(&stderr), timed_out: code.is_none(), truncated })
    }

    /// Starts a process with pipes for all three streams.
    pub fn spawn(&self, spec: &Spec) -> io::Result<Child> {
        let tag = &self.processes.0.tag;
        let mut registry = self.processes.registry();
        if let Err(error) = registry.ensure_reaper(tag, &self.env) {
            tracing::warn!("the reaper did not start, so processes may outlive a crash: {error}");
        }
        let avoids_fork = spec.confinement.is_none() && setsid::is_cheaper(registry.owners.len());
        let spawn = if avoids_fork { setsid::spawn } else { spawn_in_session };
        let (mut command, _filter) = match &spec.confinement {
            Some(Confinement { launcher, policy }) => {
                let (mut command, filter) = launcher.command(policy, &spec.cwd)?;
                command.arg(&spec.program);
                (Command::from(command), filter)
            }
            None if avoids_fork => {
                let mut command = Command::new(setsid::PROGRAM);
                command.arg("--").arg(&spec.program);
                (command, None)
            }
            None => (Command::new(&spec.program), None),
        };
        command.args(&spec.args).current_dir(&spec.cwd);
        command.env_clear().envs(without_credentials(&self.env).filter(|(name, _)| !spec.unset.contains(name)));
        command.envs(spec.env.iter().cloned()).env(tag, &*self.owner);
        if spec.guards_git {
            self.guard_git(&mut command);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.as_std().get_program().to_owned();
        let mut process = spawn(command).map_err(|error| {
            let cause = if spec.cwd.is_dir() {
                format!("`{}` could not be started: {error}", program.display())
            } else {
                format!("the folder {} no longer exists", spec.cwd.display())
            };
            io::Error::new(error.kind(), cause)
        })?;
        let pid = process.id().unwrap_or_default().cast_signed();
        registry.has_started_any = true;
        registry.owners.entry(self.owner.to_string()).or_default().leaders.push(pid);
        registry.reaper.send(ReaperMessage::Started(pid));
        let stdin = process.stdin().take();
        let stdout = process.stdout().take();
        let stderr = process.stderr().take();
        let is_confined = spec.confinement.is_some();
        let leader = Leader { process, pid, scope: self.clone(), is_collected: false, is_confined, kept: None };
        Ok(Child { stdin, stdout, stderr, leader: Some(leader) })
    }

    /// Adds [`GIT_GUARDS`] after the settings that the user's own environment gives to git.
    fn guard_git(&self, command: &mut Command) {
        let mut count: u64 =
            self.variable("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u32>().ok()).map_or(0, u64::from);
        for (key, value) in GIT_GUARDS {
            command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        command.env("GIT_CONFIG_COUNT", count.to_string());
    }
}

pub(super) fn spawn_in_session(command: Command) -> io::Result<Box<dyn ChildWrapper>> {
    // The wrapper would wait for the whole group; we wait for its leader alone.
    Ok(CommandWrap::from(command).wrap(ProcessSession).spawn()?.into_inner())
}

/// A running process. Dropping it ends the process, with its session and its descendants.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// The leader is `None` once the process has ended.
    leader: Option<Leader>,
}

pub enum OutputChunk<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
}

impl Child {
    /// Passes on what the process prints to the streams not taken, and returns its exit code. What it left in the
    /// background is not waited for. The future can be dropped and made again with nothing lost.
    pub async fn follow(&mut self, mut sink: impl FnMut(OutputChunk)) -> io::Result<i32> {
        let leader = self.leader.as_mut().ok_or_else(|| io::Error::other("the process has already ended"))?;
        let mut out = vec![0; CHUNK];
        let mut err = vec![0; CHUNK / 8];
        let status = loop {
            tokio::select! {
                length = read(&mut self.stdout, &mut out) => sink(OutputChunk::Stdout(&out[..length])),
                length = read(&mut self.stderr, &mut err) => sink(OutputChunk::Stderr(&err[..length])),
                status = leader.process.wait() => break status?,
            }
        };
        leader.is_collected = true;
        if leader.is_confined {
            // The group holds the first process of the sandbox's namespace, and the rest cannot outlive that one.
            leader.kill_group();
        }
        drain(self.stdout.take(), &mut out, |bytes| sink(OutputChunk::Stdout(bytes)));
        drain(self.stderr.take(), &mut out, |bytes| sink(OutputChunk::Stderr(bytes)));
        if !leader.is_confined {
            leader.note_what_is_left().await;
        }
        self.leader = None;
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    /// Holds on to `value` until the process has ended, also if this is dropped first.
    pub fn keep_until_end(&mut self, value: Arc<dyn Send + Sync>) {
        if let Some(leader) = &mut self.leader {
            leader.kept = Some(value);
        }
    }

    /// Ends the process if it still runs, and returns when it is gone.
    pub async fn end(&mut self) {
        if let Some(leader) = self.leader.take() {
            leader.end(Ending::default()).await;
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let (Some(leader), Ok(runtime)) = (self.leader.take(), tokio::runtime::Handle::try_current()) {
            // The pipes stay open, so that the process can print while it cleans up.
            let pipes = (self.stdout.take(), self.stderr.take());
            runtime.spawn(async move {
                leader.end_as_dropped().await;
                drop(pipes);
            });
        }
    }
}

/// Waits for ever once the stream has ended.
async fn read(stream: &mut Option<impl AsyncRead + Unpin>, buffer: &mut [u8]) -> usize {
    if let Some(open) = stream {
        match open.read(buffer).await {
            Ok(length @ 1..) => return length,
            _ => *stream = None,
        }
    }
    std::future::pending().await
}

/// Reads what is in the pipe now. If a background process holds the other end, closing ours would kill it at its
/// next write, so the rest is read and dropped.
fn drain<S>(stream: Option<S>, buffer: &mut [u8], mut sink: impl FnMut(&[u8]))
where
    S: AsyncRead + AsFd + Unpin + Send + 'static,
{
    let Some(mut stream) = stream else { return };
    for _ in 0..PIPE_CAPACITY / buffer.len() {
        match rustix::io::read(&stream, &mut *buffer) {
            Ok(0) => return,
            Ok(length) => sink(&buffer[..length]),
            Err(_) => break,
        }
    }
    tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
}

/// The first process of a session, on the registry's list for as long as this exists.
struct Leader {
    process: Box<dyn ChildWrapper>,
    pid: i32,
    scope: ProcessScope,
    is_collected: bool,
    is_confined: bool,
    kept: Option<Arc<dyn Send + Sync>>,
}

impl Leader {
    fn kill_group(&self) {
        if let Some(group) = Pid::from_raw(self.pid) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    fn target(&self) -> ProcessSet {
        ProcessSet { leaders: [self.pid].into(), ..ProcessSet::default() }
    }

    /// Records the processes that the leader left behind. One that has dropped the tag could not be found later.
    async fn note_what_is_left(&self) {
        if Pid::from_raw(self.pid).is_some_and(|group| test_kill_process_group(group).is_ok()) {
            let table = self.scope.processes.table().await;
            let mut registry = self.scope.processes.registry();
            registry.remember(&self.scope.owner, &self.target().members(&table));
            registry.owners.entry(self.scope.owner.to_string()).or_default().sessions.push(self.pid);
        }
    }

    async fn end(mut self, ending: Ending) {
        self.scope.processes.end(ending, |_| self.target()).await;
        self.is_collected = matches!(self.process.try_wait(), Ok(Some(_)));
    }

    /// Ends the session and records its processes, so that a stop that follows can count them.
    async fn end_as_dropped(self) {
        let table = self.scope.processes.table().await;
        if let Some(owned) = self.scope.processes.registry().owners.get_mut(&*self.scope.owner) {
            owned.dropped.retain(|(at, _)| at.elapsed() < PART_OF_A_STOP);
            owned.dropped.extend(self.target().members(&table).iter().map(|row| (Instant::now(), row.id)));
        }
        let mut ending = Ending::default();
        ending.round(self.target(), &table, &mut self.scope.processes.registry().warned);
        self.end(ending).await;
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if !self.is_collected {
            // No task is left that could wait between SIGTERM and SIGKILL.
            self.kill_group();
        }
        let mut registry = self.scope.processes.registry();
        if let Some(owned) = registry.owners.get_mut(&*self.scope.owner) {
            owned.leaders.retain(|leader| *leader != self.pid);
        }
        registry.reaper.send(ReaperMessage::Ended(self.pid));
    }
}
