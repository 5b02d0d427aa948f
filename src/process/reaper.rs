//! A second process that ends ours when the pipe from brood closes, which it does however brood dies.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    io::{self, BufRead, PipeWriter, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
};

use process_wrap::tokio::ChildWrapper;

use super::{
    ProcessScope, Registry,
    child::spawn_in_session,
    ending::{Ending, ProcessSet, Warned},
    table::{self, Identity},
    without_credentials,
};

/// The first argument of the process that is the reaper.
pub const REAPER_ARGUMENT: &str = "__reaper";

/// How the line that names a temporary folder begins.
const FOLDER: &str = "folder ";

pub(super) struct Reaper {
    program: Option<PathBuf>,
    running: Option<(Box<dyn ChildWrapper>, PipeWriter)>,
    temporary_folders: BTreeSet<PathBuf>,
}

/// What the reaper cannot learn from tags.
pub(super) enum ReaperMessage {
    Started(i32),
    Ended(i32),
    Known(Identity),
    TemporaryFolder(PathBuf),
}

impl Reaper {
    pub fn new(program: Option<PathBuf>) -> Self {
        Self { program, running: None, temporary_folders: BTreeSet::new() }
    }

    pub fn send(&mut self, message: ReaperMessage) {
        let line = match message {
            ReaperMessage::Started(pid) => format!("started {pid}\n"),
            ReaperMessage::Ended(pid) => format!("ended {pid}\n"),
            ReaperMessage::Known(Identity { pid, start }) => format!("known {pid} {start}\n"),
            // The path goes as a list of bytes, because it may hold a line end and need not be UTF-8.
            ReaperMessage::TemporaryFolder(path) => format!("{FOLDER}{:?}\n", path.as_os_str().as_bytes()),
        };
        if let Some((_, pipe)) = &mut self.running {
            // A reaper that has died is replaced before the next child starts.
            let _ = pipe.write_all(line.as_bytes());
        }
    }

    pub fn dismiss(&mut self) -> Option<Box<dyn ChildWrapper>> {
        self.running.take().map(|(process, _)| process)
    }
}

impl ProcessScope {
    /// Has the reaper remove a temporary folder of brood's, should brood die before it can.
    pub fn remove_if_killed(&self, folder: &Path) {
        // The reaper has another working folder.
        let Ok(folder) = std::path::absolute(folder) else { return };
        let reaper = &mut self.processes.registry().reaper;
        if reaper.temporary_folders.insert(folder.clone()) {
            reaper.send(ReaperMessage::TemporaryFolder(folder));
        }
    }
}

impl Registry {
    pub(super) fn ensure_reaper(&mut self, tag: &str, env: &BTreeMap<String, String>) -> io::Result<()> {
        let is_running =
            self.reaper.running.as_mut().is_some_and(|(process, _)| matches!(process.try_wait(), Ok(None)));
        if is_running {
            return Ok(());
        }
        let Some(program) = &self.reaper.program else { return Ok(()) };
        let (reader, mut writer) = io::pipe()?;
        writeln!(writer, "{tag}\n{}", table::own_start())?;
        let mut command = tokio::process::Command::new(program);
        command.arg0("brood").arg(REAPER_ARGUMENT).current_dir("/").env_clear().envs(without_credentials(env));
        command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
        self.reaper.running = Some((spawn_in_session(command)?, writer));
        let ProcessSet { leaders, known, .. } = self.everything();
        for message in
            leaders.into_iter().map(ReaperMessage::Started).chain(known.into_iter().map(ReaperMessage::Known))
        {
            self.reaper.send(message);
        }
        for folder in self.reaper.temporary_folders.clone() {
            self.reaper.send(ReaperMessage::TemporaryFolder(folder));
        }
        Ok(())
    }
}

/// The whole of `brood __reaper`.
pub fn reap() -> ExitCode {
    // Under another name it outlives `killall -9 brood`. Only Linux has this file.
    let _ = std::fs::write("/proc/self/comm", "reaper");
    let mut lines = io::stdin().lock().lines().map_while(Result::ok);
    let Some(tag) = lines.next().filter(|tag| tag.starts_with(super::TAG_PREFIX)) else { return ExitCode::FAILURE };
    // This is brood's start time, because a reaper that replaces a dead one is younger than some of the processes.
    let since = lines.next().and_then(|start| start.parse().ok()).unwrap_or(0);
    let mut target = ProcessSet { any_owner: true, ..ProcessSet::default() };
    let mut folders = Vec::new();
    for line in lines {
        match line.strip_prefix(FOLDER) {
            Some(bytes) => folders.extend(serde_json::from_str(bytes).map(OsString::from_vec)),
            None => _ = note(&line, &mut target),
        }
    }
    let mut ending = Ending::default();
    loop {
        let table = table::scan(&tag, since);
        // With brood gone, init collects the leaders, and their ids can be reused.
        target.leaders.retain(|leader| table.iter().any(|row| row.session == *leader));
        match ending.round(target.clone(), &table, &mut Warned::new()) {
            Some(pause) => std::thread::sleep(pause),
            None => break,
        }
    }
    for folder in folders {
        let _ = std::fs::remove_dir_all(folder);
    }
    ExitCode::SUCCESS
}

fn note(line: &str, target: &mut ProcessSet) -> Option<()> {
    let mut words = line.split(' ');
    let kind = words.next()?;
    let pid = words.next()?.parse().ok()?;
    match kind {
        "started" => target.leaders.insert(pid),
        "ended" => target.leaders.remove(&pid),
        "known" => target.known.insert(Identity { pid, start: words.next()?.parse().ok()? }),
        _ => return None,
    };
    Some(())
}
