//! Arguments, subcommands and headless output; wires the rest together.

mod arguments;
mod commands;
mod headless;
mod interactive;
mod log;
mod terminal_services;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, bail};
use arguments::{Arguments, HookTask, Task};
use clap::{CommandFactory, Parser};
use commands::{agents, doctor, hook, sessions, stop};
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    config::{self, Environment},
    model,
    monitor::SessionDirectory,
    process,
    protocol::{Preferences, Problem, Update},
    runtime::{Host, Launch},
    session::{SessionId, Source, format},
};

/// Runs the `brood` command line.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == "__reaper") {
        return process::reap();
    }
    run(Arguments::parse()).unwrap_or_else(|error| {
        warn(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let environment = Environment::capture()?;
    // Claude Code runs this before every tool call, so nothing else is loaded first.
    if matches!(arguments.task, Some(Task::Hook(HookTask::Answer))) {
        return hook::answer(&environment);
    }
    crate::secrets::register(&environment.vars);
    log::start(&environment, arguments.verbose);
    allow_many_files();
    let (preferences, problems) = config::preferences(&environment);
    let directory = SessionDirectory::new(&environment, &preferences);
    let start = Start { arguments, environment, preferences, problems, directory };
    let Start { arguments, environment, directory, .. } = &start;
    match &arguments.task {
        None if arguments.print => headless::run(&start),
        None | Some(Task::Demo | Task::Watch { .. }) => interactive::run(start),
        Some(Task::Sessions { json }) => sessions::sessions(directory, *json),
        Some(Task::Show { session, json }) => sessions::show(directory, session, *json),
        Some(Task::Stop { session, agent }) => stop::run(directory, session, agent.as_deref()),
        Some(Task::Agents { check, json }) => agents::run(environment, &arguments.flags(), *json, *check),
        Some(Task::Hook(HookTask::Install)) => hook::install(environment),
        Some(Task::Hook(HookTask::Uninstall)) => hook::uninstall(environment),
        Some(Task::Hook(HookTask::Answer)) => hook::answer(environment),
        Some(Task::Doctor) => doctor::run(&start),
        Some(Task::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "brood", &mut script);
            say(String::from_utf8_lossy(&script).trim_end())
        }
        Some(Task::Licenses) => say(&two_face::acknowledgement::listing().to_md()),
    }
}

/// What is known once the arguments and `config.toml` are read.
struct Start {
    arguments: Arguments,
    environment: Environment,
    preferences: Preferences,
    problems: Vec<Problem>,
    directory: SessionDirectory,
}

impl Start {
    fn host(&self, updates: UnboundedSender<Update>) -> anyhow::Result<Host> {
        let launch = Launch {
            environment: self.environment.clone(),
            options: self.arguments.options(),
            preferences: self.preferences.clone(),
            problems: self.problems.clone(),
            reaper: std::env::current_exe().ok(),
        };
        Host::new(launch, updates)
    }

    /// Opens the session that the flags name, or a new one.
    fn open(&self, host: &mut Host) -> anyhow::Result<SessionId> {
        let id = match &self.arguments.resume {
            Some(Some(part)) => match self.directory.resolve(part)? {
                (Source::Brood, id) => id,
                (Source::ClaudeCode, id) => bail!("{id} is Claude Code's: resume it there, or use `brood watch {id}`"),
            },
            Some(None) => bail!("with -p, --resume needs a session's id; `brood sessions` lists them"),
            None if self.arguments.continue_latest => host.latest()?,
            None => return host.open_new(),
        };
        host.resume(&id).map(|()| id)
    }
}

/// Each agent holds a connection, and shells commonly allow only 256 or 1,024 descriptors.
fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// The most that macOS accepts.
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(WANTED.min(maximum.unwrap_or(WANTED))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// One thread runs every agent: they wait far more than they compute, and it keeps the process small.
fn agent_runtime() -> io::Result<tokio::runtime::Runtime> {
    model::gather_deltas(&mut tokio::runtime::Builder::new_current_thread())
        .enable_all()
        .max_blocking_threads(8)
        .build()
}

/// Prints a line or more. A reader that has gone away, as `head` does, is no failure.
fn say(text: &str) -> anyhow::Result<ExitCode> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn warn(text: &str) {
    let _ = writeln!(io::stderr().lock(), "brood: {}", format::printable(text));
}

/// The status that a shell reports for a process that a signal ended.
fn exit_by(signal: i32) -> ExitCode {
    ExitCode::from(u8::try_from(128 + signal).unwrap_or(u8::MAX))
}
