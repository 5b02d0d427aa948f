//! Running the full-screen app: the screen on this thread, and its hub on another.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::{anyhow, ensure};
use tokio::{
    signal::unix::SignalKind,
    sync::{
        mpsc::{self, unbounded_channel},
        oneshot,
    },
};

use super::{
    Start, agent_runtime,
    arguments::{Arguments, CliCommand},
    exit_by, farewell,
    terminal_services::TerminalServices,
};
use crate::{
    claude_code::engine::Installation,
    hub::{Hub, Leaving},
    model::Endpoint,
    monitor::SessionDirectory,
    protocol::{Command, Update},
    server::RunningSession,
    session::{Budget, Level, Source},
    tui::{self, Exit, FirstScreen},
};

/// How many updates may wait for the screen before the sessions' sockets are no longer read.
const SCREEN_QUEUE: usize = 4096;

pub fn run(start: Start) -> anyhow::Result<ExitCode> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the screen needs a terminal; use `brood -p PROMPT`, `brood --bg PROMPT` or `brood show` in a script"
    );
    let runtime = agent_runtime()?;
    let has_claude_code = Installation::find(&start.environment).is_ok();
    let (to_screen, updates) = mpsc::channel(SCREEN_QUEUE);
    let mut launch = start.launch();
    // Most starts have an endpoint in their variables, and then only the session's process needs to read the settings.
    let can_run = asks_for_new_session(&start.arguments)
        && matches!(Endpoint::from_vars(&start.environment.vars), Ok(Some(_)))
        || RunningSession::engine_for_new(&launch)?.is_some();
    launch.options.is_claude_offered = !can_run && has_claude_code;
    let mut hub = Hub::new(launch, start.directory.clone(), to_screen);
    // A new session opens while the screen does, so that the user can type at once.
    let opens_new_session = can_run && asks_for_new_session(&start.arguments);
    let first_screen =
        if opens_new_session { FirstScreen::Session } else { runtime.block_on(open_first_screen(&start, &mut hub))? };
    // The demo touches nothing of the user's, and guards would act on their sessions.
    if !matches!(start.arguments.task, Some(CliCommand::Demo)) {
        keep_spend_daily(start.directory.clone());
        hub.follow_board();
    }
    if !matches!(first_screen, FirstScreen::Watching | FirstScreen::Board) {
        name_detached_sessions(&start, &hub);
    }

    let Start { arguments, environment, preferences, directory, .. } = start;
    let options = tui::ScreenOptions {
        preferences,
        theme: arguments.theme,
        vars: environment.vars.clone(),
        cwd: environment.cwd.display().to_string(),
        home: environment.home.display().to_string(),
        start: first_screen,
        can_run,
        has_claude_code,
    };
    let (commands, command_queue) = unbounded_channel();
    let (terminal, terminal_requests) = unbounded_channel();
    let (tell_leaving, leaving) = oneshot::channel();
    let services = TerminalServices::new(environment, hub.updates());
    let hub_thread = thread::spawn(move || {
        let serve_screen = async move {
            if opens_new_session {
                // A failure drops the hub, which closes the screen, so the error goes to the command line.
                hub.open_first(None, arguments.prompt).await?;
            }
            hub.run(command_queue).await;
            anyhow::Ok(hub.leave(leaving.await.unwrap_or(Leaving::HungUp)).await)
        };
        let (ended, ()) = runtime.block_on(async { tokio::join!(serve_screen, services.serve(terminal_requests)) });
        runtime.shutdown_background();
        ended
    });

    let exit = tui::run(tui::Handle { commands, terminal, updates }, options);
    let _ = tell_leaving.send(match exit {
        Ok(Exit::Quit) => Leaving::Quit,
        Ok(Exit::Signal(signal)) if signal != SignalKind::hangup().as_raw_value() => Leaving::Terminated,
        Ok(Exit::Signal(_)) | Err(_) => Leaving::HungUp,
    });
    let ended = hub_thread.join().map_err(|_| anyhow!("the hub's thread failed; `brood doctor` names the log"))??;
    farewell::print(&ended, &directory);
    Ok(match exit? {
        Exit::Quit => ExitCode::SUCCESS,
        Exit::Signal(signal) => exit_by(signal),
    })
}

fn asks_for_new_session(arguments: &Arguments) -> bool {
    arguments.task.is_none() && arguments.resume.is_none() && !arguments.continue_latest
}

async fn open_first_screen(start: &Start, hub: &mut Hub) -> anyhow::Result<FirstScreen> {
    let arguments = &start.arguments;
    match &arguments.task {
        Some(CliCommand::Watch { session, max_budget_usd }) => {
            if let Some(usd) = max_budget_usd.or(arguments.options().max_budget_usd) {
                hub.route(Command::BudgetWatched(Budget { usd: Some(usd), tokens: None }))?;
            }
            hub.route(match session {
                Some(part) => Command::Watch(start.directory.resolve(part)?.1),
                None => Command::WatchLatest,
            })?;
            return Ok(FirstScreen::Watching);
        }
        Some(CliCommand::Attach { session: Some(part) }) => match start.directory.resolve(part)? {
            (Source::Brood, id) => hub.open_first(Some(id), None).await?,
            (Source::ClaudeCode, id) => {
                hub.route(Command::Watch(id))?;
                return Ok(FirstScreen::Watching);
            }
        },
        Some(CliCommand::Attach { session: None }) => {
            hub.open_first(Some(start.directory.latest_to_attach()?), None).await?
        }
        Some(CliCommand::Board) => return Ok(FirstScreen::Board),
        Some(_) => hub.route(Command::Demo)?,
        None if arguments.resume == Some(None) => return Ok(FirstScreen::List),
        None if asks_for_new_session(arguments) => {
            // No engine is at hand, so the first screen asks for one.
            hub.keep_prompt(arguments.prompt.clone());
            return Ok(FirstScreen::List);
        }
        None => hub.open_first(start.saved_session()?, arguments.prompt.clone()).await?,
    }
    Ok(FirstScreen::Session)
}

/// Tells the screen of the sessions that run with no screen. Their journals are read on a thread of its own.
fn name_detached_sessions(start: &Start, hub: &Hub) {
    let (directory, updates) = (start.directory.clone(), hub.updates());
    thread::spawn(move || {
        if let Some(text) = farewell::still_running(&directory) {
            let _ = updates.send(Update::Toast { level: Level::Info, text });
        }
    });
}

/// Has the ledger of spend kept current while the screen lives. The first look waits, so as not to slow the start.
fn keep_spend_daily(directory: SessionDirectory) {
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(60));
        loop {
            directory.keep_spend_daily();
            thread::sleep(Duration::from_secs(25 * 3600));
        }
    });
}
