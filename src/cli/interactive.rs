//! The full-screen app's other half: it takes the screen's commands to whoever carries them out.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
};

use anyhow::{anyhow, ensure};
use tokio::sync::mpsc::unbounded_channel;

use super::{Start, agent_runtime, arguments::Task, exit_by, say, terminal_services::TerminalServices};
use crate::{
    hub::Hub,
    monitor::Monitor,
    protocol::{Action, Command},
    runtime::{Closed, Host},
    session::{AgentId, Budget, Session, format},
    tui::{self, Exit},
};

pub fn run(start: Start) -> anyhow::Result<ExitCode> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the screen needs a terminal; use `brood -p PROMPT` or `brood show` in a script"
    );
    let (runtime, (commands, command_queue), (updates, update_queue)) =
        (agent_runtime()?, unbounded_channel(), unbounded_channel());
    let (mut host, monitor) = (start.host(updates.clone())?, Monitor::new(start.directory.clone(), updates.clone()));
    let first_view = {
        let _inside = runtime.enter();
        open(&start, &mut host, &monitor)?
    };
    let Start { arguments, environment, preferences, .. } = start;
    let options = tui::ScreenOptions {
        preferences,
        theme: arguments.theme,
        vars: environment.vars.clone(),
        cwd: environment.cwd.display().to_string(),
        home: environment.home.display().to_string(),
        start: first_view,
        can_run: host.can_run(),
    };
    let (terminal, terminal_requests) = unbounded_channel();
    let services = TerminalServices::new(environment, updates.clone());
    let hub = Hub::new(host, monitor, updates);
    let agents = thread::spawn(move || {
        let (sessions, ()) =
            runtime.block_on(async { tokio::join!(hub.run(command_queue), services.serve(terminal_requests)) });
        runtime.shutdown_background();
        sessions
    });
    let exit = tui::run(tui::Handle { commands, terminal, updates: update_queue }, options);
    let sessions = agents.join().map_err(|_| anyhow!("the agents' thread failed; `brood doctor` names the log"))?;
    for Closed { session, is_whole } in sessions {
        // After a hang-up there is no terminal left to tell.
        let _ = say(&farewell(&session));
        if !is_whole {
            let _ = say(Closed::NOT_WHOLE);
        }
    }
    Ok(match exit? {
        Exit::Quit => ExitCode::SUCCESS,
        Exit::Signal(signal) => exit_by(signal),
    })
}

fn open(start: &Start, host: &mut Host, monitor: &Monitor) -> anyhow::Result<tui::FirstScreen> {
    let arguments = &start.arguments;
    let asks_for_one = arguments.continue_latest || arguments.resume.is_some();
    match &arguments.task {
        Some(Task::Watch { session, max_budget_usd }) => {
            if let Some(usd) = max_budget_usd.or(arguments.options().max_budget_usd) {
                monitor.send(Command::BudgetWatched(Budget { usd: Some(usd), tokens: None }));
            }
            match session {
                Some(part) => monitor.send(Command::Watch(start.directory.resolve(part)?.1)),
                None => monitor.send(Command::WatchLatest),
            }
            return Ok(tui::FirstScreen::Watching);
        }
        Some(_) => drop(host.open_demo()?),
        None if arguments.resume == Some(None) || !host.can_run() && !asks_for_one => {
            return Ok(tui::FirstScreen::List);
        }
        None => {
            let id = start.open(host)?;
            if let Some(text) = arguments.prompt.clone() {
                host.send(&id, Action::Say { agent: AgentId::main(), text });
            }
            host.sweep();
        }
    }
    Ok(tui::FirstScreen::Session)
}

fn farewell(session: &Session) -> String {
    let (spend, subagents) = (&session.main().subtree, format::count(session.agents.len() - 1, "subagent"));
    let cost = spend.cost_usd().map_or("no known price".into(), |_| format::spend(spend));
    let (title, tokens) = (format::excerpt(&session.title, 60), format::tokens(spend.usage.total()));
    format::printable(&format!("{title}\n  {cost}, {tokens} tokens, {subagents}\n  brood --resume {}", session.info.id))
        .into()
}
