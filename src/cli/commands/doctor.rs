//! `brood doctor`: what brood finds here. It sends no request, and never shows a key.

use std::{
    io::{self, IsTerminal},
    net::TcpStream,
    path::Path,
    process::ExitCode,
    time::Duration,
};

use crate::{
    claude_code::engine::Installation,
    cli::{Start, agent_runtime, log, say},
    common::LoadedConfig,
    config::Environment,
    model::{Endpoint, KeyHelper},
    process::{Launcher, programs_named},
    protocol::Severity,
    server::RunningSession,
    session::{Engine, ModelTable, format},
    tui::{Colors, TerminalSupport},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Report {
    text: String,
    has_error: bool,
}

impl Report {
    fn line(&mut self, label: &str, value: impl std::fmt::Display) {
        self.text += &format!("{label:<10} {value}\n");
    }

    fn error(&mut self, value: impl std::fmt::Display) {
        self.has_error = true;
        self.line("ERROR", value);
    }
}

pub fn run(start: &Start) -> anyhow::Result<ExitCode> {
    let loaded = start.load_config();
    let LoadedConfig { config, environment, .. } = &loaded;
    let mut report = Report::default();
    report.line("brood", env!("CARGO_PKG_VERSION"));
    endpoint(&mut report, environment, config.settings.key_helper.is_some());
    let engine = engine(&mut report, start)?;
    sandbox(&mut report, start, &loaded, engine);
    models(&mut report, &start.preferences.models.clone().with_targets(&environment.vars));

    let own = Path::new(&start.preferences.path);
    report.line(
        "config",
        format!("{}{}", own.display(), if own.is_file() { "" } else { " (not there: the defaults hold)" }),
    );
    let watched = config.watch_paths();
    let read: Vec<_> = watched.iter().filter(|path| path.is_file()).collect();
    if read.is_empty() {
        report.line("settings", "no file");
    }
    read.iter().for_each(|path| report.line("settings", path.display()));
    let found =
        [(config.agents().count(), "agent"), (config.skills.len(), "skill"), (config.servers.len(), "MCP server")];
    report.line("found", found.map(|(count, noun)| format::count(count, noun)).join(", "));
    config.untrusted.iter().for_each(|item| report.line("untrusted", item));
    for problem in start.problems.iter().chain(&config.problems).chain(&loaded.policy().1) {
        match problem.severity {
            Severity::Error => report.error(problem),
            Severity::Warning => report.line("warning", problem),
        }
    }
    report.line("sessions", environment.data_dir.join("sessions").display());
    report.line("log", log::path(environment).display());
    terminal(&mut report, environment);
    say(&format::printable(report.text.trim_end()))?;
    Ok(if report.has_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn endpoint(report: &mut Report, environment: &Environment, has_key_helper: bool) {
    // The helper is never run here, since no request is sent.
    let key_helper = KeyHelper::new(Duration::ZERO, || Box::pin(std::future::pending()));
    let key_helper = if has_key_helper { Some(key_helper) } else { None };
    let endpoint = match Endpoint::new(&environment.vars, key_helper) {
        Ok(Some(endpoint)) => endpoint,
        Ok(None) => {
            report.line(
                "endpoint",
                "none: the api engine needs ANTHROPIC_API_KEY or ANTHROPIC_BASE_URL; watching and the demo work",
            );
            return report.line("key", "none");
        }
        Err(error) => return report.error(error),
    };
    let address = endpoint.address();
    match endpoint.proxy() {
        Some(proxy) => report.line("endpoint", format!("{address} (behind the proxy {proxy}, not tried)")),
        None => match connect(&address) {
            Ok(()) => report.line("endpoint", format!("{address} (it accepts connections)")),
            Err(error) => report.error(format!("cannot connect to {address}: {error}; check ANTHROPIC_BASE_URL")),
        },
    }
    report.line(
        "key",
        endpoint
            .credential_variable()
            .map_or("none, as for a local server".into(), |name| format!("present in {name}")),
    );
}

/// A Claude Code that cannot be used is an error only if new sessions would run on it.
fn engine(report: &mut Report, start: &Start) -> anyhow::Result<Option<Engine>> {
    let engine = RunningSession::engine_for_new(&start.launch()).unwrap_or_else(|error| {
        report.error(error);
        None
    });
    report.line("engine", engine.map_or("none yet", Engine::name));
    let environment = &start.environment;
    let described = agent_runtime()?.block_on(async {
        let claude = Installation::find(environment)?;
        let found = format!("{} at {}", claude.version(environment).await?, claude.program().display());
        match claude.sign_in_method(environment).await? {
            Some(method) => Ok(format!("{found}, signed in ({method})")),
            None => anyhow::bail!("Claude Code {found} is not signed in; run `claude` and sign in there"),
        }
    });
    match described {
        Ok(text) => report.line("claude", text),
        Err(error) if engine == Some(Engine::Claude) => report.error(error),
        Err(error) => report.line("claude", error),
    }
    Ok(engine)
}

/// A sandbox that does not work is an error only if it is turned on.
fn sandbox(report: &mut Report, start: &Start, loaded: &LoadedConfig, engine: Option<Engine>) {
    let options = start.arguments.options();
    let rules = loaded.sandbox_rules(if options.sandbox { Some(true) } else { None }, &options.flags);
    let writable = rules.as_ref().map_or(vec![loaded.environment.cwd.clone()], |rules| rules.writable_folders());
    let search_path = loaded.environment.var("PATH").unwrap_or_default();
    let mut probed = Launcher::probe(search_path, &writable);
    let needs_socat = cfg!(target_os = "linux") && engine == Some(Engine::Claude);
    if probed.is_ok() && needs_socat && programs_named("socat", search_path).next().is_none() {
        probed = Err("Claude Code's sandbox needs `socat`, which is not on the PATH. Install it.".into());
    }
    match (probed, rules) {
        (Ok(launcher), Some(_)) => report.line("sandbox", format!("on, with {}", launcher.program().display())),
        (Ok(launcher), None) => {
            report.line("sandbox", format!("off; --sandbox turns it on, with {}", launcher.program().display()))
        }
        (Err(why), Some(_)) => report.error(format!("the sandbox is turned on, but does not work. {why}")),
        (Err(why), None) => report.line("sandbox", format!("off, and it would not work. {why}")),
    }
}

fn connect(address: &str) -> io::Result<()> {
    let places = reqwest::Url::parse(address).map_err(io::Error::other)?.socket_addrs(|| None)?;
    let mut last = Err(io::ErrorKind::AddrNotAvailable.into());
    for place in places {
        last = last.or_else(|_: io::Error| TcpStream::connect_timeout(&place, CONNECT_TIMEOUT).map(drop));
    }
    last
}

fn models(report: &mut Report, table: &ModelTable) {
    for alias in ModelTable::FAMILIES {
        let id = table.resolve(alias);
        let window = table.window(&id);
        let price = table.info(&id).and_then(|info| info.price);
        let price = price
            .map_or("no known price".into(), |price| format!("${} in, ${} out per million", price.input, price.output));
        let guess = if window.guessed { "~" } else { "" };
        report.line(alias, format!("{id}, {guess}{} window, {price}", format::tokens(window.limit)));
    }
}

fn terminal(report: &mut Report, environment: &Environment) {
    let size = crossterm::terminal::size().ok().filter(|_| io::stdout().is_terminal());
    let size = size.map_or("not a terminal".into(), |(columns, rows)| format!("{columns}x{rows}"));
    let colours = match TerminalSupport::detect(|name| environment.var(name).map(String::from), None).colors {
        Colors::None => "no colour (NO_COLOR)",
        Colors::True => "true colour",
        Colors::Indexed => "256 colours (set COLORTERM=truecolor if it has more)",
    };
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].iter().find_map(|name| environment.var(name)).unwrap_or("no locale");
    let tmux = if environment.var("TMUX").is_some() { ", in tmux" } else { "" };
    report.line(
        "terminal",
        format!("{}, {size}, {colours}, {locale}{tmux}", environment.var("TERM").unwrap_or("no TERM")),
    );
}
