//! Arguments, subcommands and headless output; wires the rest together.

mod arguments;
mod background;
mod commands;
mod farewell;
mod headless;
mod interactive;
mod listing;
mod log;
mod terminal_services;
mod tmux;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, bail};
use arguments::{Arguments, CliCommand, HookCommand};
use clap::CommandFactory;
use commands::{agents, changes, doctor, end, hook, sessions, stop};

use crate::{
    common::LoadedConfig,
    config::{self, Environment, Launch},
    monitor::SessionDirectory,
    pace, process,
    protocol::{Preferences, Problem},
    server,
    session::{SessionId, format},
};

/// Runs the `brood` command line.
pub fn main() -> ExitCode {
    let outcome = match std::env::args_os().nth(1) {
        Some(first) if first == process::REAPER_ARGUMENT => return process::reap(),
        Some(first) if first == process::SERVER_ARGUMENT => run_session_process(),
        _ => run(Arguments::of_process()),
    };
    outcome.unwrap_or_else(|error| {
        warn(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run_session_process() -> anyhow::Result<ExitCode> {
    // Started through `/proc/self/exe`, the process would be listed as `exe`. Only Linux has this file.
    let _ = std::fs::write("/proc/self/comm", "brood");
    let environment = Environment::capture()?;
    crate::secrets::register(&environment.vars);
    let runtime = agent_runtime()?;
    let served =
        runtime.block_on(server::run(environment.clone(), |request| log::start(&environment, request.options.verbose)));
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS).context("this is how brood starts a session's process, and not a command")
}

fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let environment = Environment::capture()?;
    // Claude Code runs this before every tool call, so nothing else is loaded first.
    if matches!(arguments.task, Some(CliCommand::Hook(HookCommand::Answer))) {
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
        None if arguments.background => background::run(&start),
        Some(CliCommand::End { session }) => end::run(directory, session),
        None | Some(CliCommand::Demo | CliCommand::Board | CliCommand::Watch { .. } | CliCommand::Attach { .. }) => {
            interactive::run(start)
        }
        Some(CliCommand::Sessions { json }) => sessions::sessions(directory, *json),
        Some(CliCommand::Show { session, json }) => sessions::show(directory, session, *json),
        Some(CliCommand::Usage(usage)) => commands::usage::run(directory, usage),
        Some(CliCommand::Changes { session, json }) => changes::run(directory, session, *json),
        Some(CliCommand::Stop { session, agent }) => stop::run(directory, session, agent.as_deref()),
        Some(CliCommand::Agents { check, json }) => agents::run(&start, *json, *check),
        Some(CliCommand::Hook(HookCommand::Install)) => hook::install(environment),
        Some(CliCommand::Hook(HookCommand::Uninstall)) => hook::uninstall(environment),
        Some(CliCommand::Hook(HookCommand::Answer)) => hook::answer(environment),
        Some(CliCommand::Doctor) => doctor::run(&start),
        Some(CliCommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "brood", &mut script);
            say(String::from_utf8_lossy(&script).trim_end())
        }
        Some(CliCommand::Licenses) => say(&two_face::acknowledgement::listing().to_md()),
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
    fn launch(&self) -> Launch {
        let mut options = self.arguments.options();
        options.flags.anchor(&self.environment);
        Launch {
            environment: self.environment.clone(),
            options,
            preferences: self.preferences.clone(),
            problems: self.problems.clone(),
        }
    }

    /// The configuration that a new session would have. What needs trust depends on its engine.
    fn load_config(&self) -> LoadedConfig {
        let engine = server::RunningSession::engine_for_new(&self.launch()).ok().flatten().unwrap_or_default();
        LoadedConfig::load(engine, &self.environment, &self.arguments.flags())
    }

    /// The session that `--resume` or `--continue` names, or `None` for a new one.
    fn saved_session(&self) -> anyhow::Result<Option<SessionId>> {
        match &self.arguments.resume {
            Some(Some(part)) => Ok(Some(self.directory.resolve(part)?.1)),
            Some(None) => bail!("without the screen, --resume needs a session's id; `brood sessions` lists them"),
            None if self.arguments.continue_latest => {
                let latest = self.directory.store().latest(&self.environment.cwd);
                latest.map(Some).context("there is no session of this folder to continue; start one without --continue")
            }
            None => Ok(None),
        }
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
    /// How many tasks are polled between two looks for I/O. That takes about a millisecond, as most read one delta.
    const EVENT_INTERVAL: u32 = 256;
    let mut builder = tokio::runtime::Builder::new_current_thread();
    pace::gather_deltas(&mut builder).enable_all().max_blocking_threads(8).event_interval(EVENT_INTERVAL).build()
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
