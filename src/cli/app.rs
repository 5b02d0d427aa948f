//! The full-screen app's other half: it takes the screen's commands to whoever carries them out.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    thread,
};

use anyhow::{anyhow, ensure};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Start, agent_runtime, arguments::Task, errands::Errands, exit_by, library::Service, say};
use crate::{
    runtime::{Closed, Host},
    session::{Action, AgentId, Budget, Command, Level, Session, Update, format},
    tui::{self, Exit},
};

pub fn run(start: Start) -> anyhow::Result<ExitCode> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the screen needs a terminal; use `brood -p PROMPT` or `brood show` in a script"
    );
    let (runtime, (commands, command_queue), (updates, update_queue)) =
        (agent_runtime()?, unbounded_channel(), unbounded_channel());
    let (mut host, service) = (start.host(updates.clone())?, start.library.serve(updates.clone()));
    let first_view = {
        let _inside = runtime.enter();
        open(&start, &mut host, &service)?
    };
    let Start { arguments, environment, preferences, .. } = start;
    let options = tui::Options {
        preferences,
        theme: arguments.theme,
        vars: environment.vars.clone(),
        cwd: environment.cwd.display().to_string(),
        home: environment.home.display().to_string(),
        start: first_view,
        can_run: host.can_run(),
    };
    let switchboard = Switchboard { host, service, errands: Errands::new(environment, updates.clone()), updates };
    let agents = thread::spawn(move || {
        let sessions = runtime.block_on(switchboard.run(command_queue));
        runtime.shutdown_background();
        sessions
    });
    let exit = tui::run(tui::Handle { commands, updates: update_queue }, options);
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

fn open(start: &Start, host: &mut Host, service: &Service) -> anyhow::Result<tui::Start> {
    let arguments = &start.arguments;
    let asks_for_one = arguments.continue_latest || arguments.resume.is_some();
    match &arguments.task {
        Some(Task::Watch { session, max_budget_usd }) => {
            if let Some(usd) = max_budget_usd.or(arguments.options().max_budget_usd) {
                service.limit(Budget { usd: Some(usd), tokens: None });
            }
            match session {
                Some(part) => service.send(Command::Watch(start.library.resolve(part)?.1)),
                None => service.watch_latest(),
            }
            return Ok(tui::Start::Watching);
        }
        Some(_) => drop(host.open_demo()?),
        None if arguments.resume == Some(None) || !host.can_run() && !asks_for_one => return Ok(tui::Start::List),
        None => {
            let id = start.open(host)?;
            if let Some(text) = arguments.prompt.clone() {
                host.send(&id, Action::Say { agent: AgentId::main(), text });
            }
            host.sweep();
        }
    }
    Ok(tui::Start::Session)
}

fn farewell(session: &Session) -> String {
    let (spend, subagents) = (&session.main().subtree, format::count(session.agents.len() - 1, "subagent"));
    let cost = spend.cost_usd().map_or("no known price".into(), |_| format::spend(spend));
    let (title, tokens) = (format::excerpt(&session.title, 60), format::tokens(spend.usage.total()));
    format::printable(&format!("{title}\n  {cost}, {tokens} tokens, {subagents}\n  brood --resume {}", session.info.id))
        .into()
}

struct Switchboard {
    host: Host,
    service: Service,
    errands: Errands,
    updates: UnboundedSender<Update>,
}

impl Switchboard {
    /// Runs until the screen lets go of its handle.
    async fn run(mut self, mut commands: UnboundedReceiver<Command>) -> Vec<Closed> {
        self.errands.send_history();
        while let Some(command) = commands.recv().await {
            if let Err(error) = self.route(command) {
                let _ = self.updates.send(Update::Notice { level: Level::Error, text: format!("{error:#}") });
            }
        }
        self.host.shutdown().await
    }

    fn route(&mut self, command: Command) -> anyhow::Result<()> {
        match command {
            Command::Session { session, action } if self.host.runs(&session) => self.host.send(&session, action),
            Command::New => drop(self.host.open_new()?),
            Command::Demo => drop(self.host.open_demo()?),
            Command::Watch(id) if self.host.runs(&id) => self.host.resume(&id)?,
            Command::Resume(id) => {
                self.service.send(Command::Unwatch(id.clone()));
                self.host.resume(&id)?;
            }
            Command::CompleteFiles { cwd, query } => self.errands.complete_files(cwd, query),
            Command::RememberPrompt(text) => self.errands.remember_prompt(&text)?,
            Command::RememberTheme(name) => self.errands.remember_theme(&name)?,
            Command::Copy(text) => self.errands.copy(text),
            Command::Edit(target) => self.errands.edit(target),
            Command::Session { .. }
            | Command::Watch(_)
            | Command::Unwatch(_)
            | Command::FollowList(_)
            | Command::Preview(_)
            | Command::Rename { .. }
            | Command::Pin { .. }
            | Command::Export { .. }
            | Command::Delete(_) => self.service.send(command),
        }
        Ok(())
    }
}
