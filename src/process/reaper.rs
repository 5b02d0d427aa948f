//! A second process that ends ours when the pipe from brood closes, which it does however brood dies.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, PipeWriter, Write},
    path::PathBuf,
    process::{ExitCode, Stdio},
};

use process_wrap::tokio::ChildWrapper;

use super::{
    Registry,
    child::spawn_in_session,
    ending::{Ending, ProcessSet, Warned},
    table::{self, Identity},
    without_credentials,
};

pub(super) struct Reaper {
    program: Option<PathBuf>,
    running: Option<(Box<dyn ChildWrapper>, PipeWriter)>,
}

/// What the reaper cannot learn from tags.
pub(super) enum ReaperMessage {
    Started(i32),
    Ended(i32),
    Known(Identity),
}

impl Reaper {
    pub fn new(program: Option<PathBuf>) -> Self {
        Self { program, running: None }
    }

    pub fn send(&mut self, message: ReaperMessage) {
        let line = match message {
            ReaperMessage::Started(pid) => format!("started {pid}\n"),
            ReaperMessage::Ended(pid) => format!("ended {pid}\n"),
            ReaperMessage::Known(Identity { pid, start }) => format!("known {pid} {start}\n"),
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
        command.arg0("brood").arg("__reaper").current_dir("/").env_clear().envs(without_credentials(env));
        command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
        self.reaper.running = Some((spawn_in_session(command)?, writer));
        let ProcessSet { leaders, known, .. } = self.everything();
        for message in
            leaders.into_iter().map(ReaperMessage::Started).chain(known.into_iter().map(ReaperMessage::Known))
        {
            self.reaper.send(message);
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
    for line in lines {
        note(&line, &mut target);
    }
    let mut ending = Ending::default();
    loop {
        let table = table::scan(&tag, since);
        // With brood gone, init collects the leaders, and their ids can be reused.
        target.leaders.retain(|leader| table.iter().any(|row| row.session == *leader));
        match ending.round(target.clone(), &table, &mut Warned::new()) {
            Some(pause) => std::thread::sleep(pause),
            None => return ExitCode::SUCCESS,
        }
    }
}

fn note(line: &str, target: &mut ProcessSet) -> Option<bool> {
    let mut words = line.split(' ');
    let kind = words.next()?;
    let pid = words.next()?.parse().ok()?;
    match kind {
        "started" => Some(target.leaders.insert(pid)),
        "ended" => Some(target.leaders.remove(&pid)),
        "known" => Some(target.known.insert(Identity { pid, start: words.next()?.parse().ok()? })),
        _ => None,
    }
}
