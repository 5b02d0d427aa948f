//! Opening a session on this engine, and the handle on it.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    task::JoinHandle,
};

use super::{
    driver::{Driver, DriverMessage, Setting},
    import,
    installation::Installation,
    lifecycle::capabilities,
    tree::Task,
    turn::Turn,
};
use crate::{
    claude_code::Home,
    common::{self, LoadedConfig, MAIN, now},
    config::{Launch, Target},
    process::Processes,
    protocol::{Action, Problem, Severity, Update, socket::SessionSummary},
    session::{AgentId, Engine, Event, Level, Mode, Session, SessionId},
    store::{SessionLog, Store},
};

/// One open session. Its updates end when its driver does, also after a panic.
pub struct ClaudeEngine {
    id: SessionId,
    mailbox: UnboundedSender<DriverMessage>,
    task: JoinHandle<Option<SessionSummary>>,
}

impl ClaudeEngine {
    /// Opens a session, blocking while it reads the session's files. Must be called inside a tokio runtime.
    ///
    /// A saved session is one of brood's, or else one of Claude Code's, which is then taken over. `reaper` is brood's
    /// own program, which ends Claude Code if this process dies.
    pub fn open(
        launch: Launch,
        target: Target,
        reaper: Option<PathBuf>,
        updates: UnboundedSender<Update>,
    ) -> anyhow::Result<Self> {
        let Launch { environment, options, preferences, problems } = launch;
        let installation = Installation::find(&environment)?;
        let store = Store::new(&environment.data_dir);
        let home = Home::new(&environment.claude_dir, &environment.data_dir);
        let models = Arc::new(preferences.models);
        let is_taken_over = matches!(&target, Target::Saved(id) if store.engine(id).is_none());
        let (id, journal, session) = match target {
            Target::Saved(id) => {
                let opened = if is_taken_over {
                    import::import(&home, &store, &id, models.clone())
                } else {
                    store.reopen(&id).map_err(Into::into)
                };
                let (journal, session) = opened.with_context(|| format!("cannot resume {id}"))?;
                import::ensure_not_live(&home, session.linked_id.as_ref().unwrap_or(&id))
                    .with_context(|| format!("cannot resume {id}"))?;
                (id, journal, session)
            }
            Target::New | Target::Demo => {
                let id = options.new_session_id();
                (id.clone(), store.create(&id), Session::default())
            }
        };
        let loaded = LoadedConfig::of_session(Engine::Claude, &session, environment, &options)?;
        let conversation = journal.transcript(&AgentId::main())?.latest_conversation()?;
        let (sweeper, days) = (store.clone(), loaded.config.settings.cleanup_days);
        std::thread::spawn(move || sweeper.sweep(days, now()));

        let sandbox_choice = loaded.starting_sandbox_choice(&session, &options)?;
        let (mailbox, messages) = unbounded_channel();
        let processes = Processes::new(reaper);
        let thresholds = preferences.guards;
        let mut driver = Driver {
            tasks: session.agents.iter().map(|_| Task::default()).collect(),
            log: SessionLog::new(id.clone(), session, journal, capabilities(true), updates.clone())?,
            setting: Setting { installation, options, models, thresholds, processes: processes.clone(), store },
            loaded: Arc::new(loaded),
            mailbox: mailbox.clone(),
            turn: Turn::resuming(conversation),
            claude: None,
            predecessor: None,
            gates: Default::default(),
            approvals: Default::default(),
            offers: Default::default(),
            shells: Default::default(),
            postponed: None,
            sandbox_choice,
        };
        driver.open(&problems)?;
        if is_taken_over {
            // The session stays Claude Code's own until the user gives it work.
            driver.log.mark_unused();
        }
        let failure = format!("the session failed inside brood; `brood --resume {id}` or /sessions reopens it");
        let task = tokio::spawn(async move {
            let summary = tokio::spawn(driver.run(messages)).await.unwrap_or_else(|_| {
                let _ = updates.send(Update::Notice { level: Level::Error, text: failure });
                None
            });
            processes.shutdown().await;
            summary
        });
        Ok(Self { id, mailbox, task })
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    pub fn send(&self, action: Action) {
        let _ = self.mailbox.send(DriverMessage::Action(action));
    }

    /// Closes the session and ends every process. A session that was never saved has no summary.
    pub async fn shutdown(self) -> Option<SessionSummary> {
        let _ = self.mailbox.send(DriverMessage::Shutdown);
        self.task.await.ok()?
    }
}

impl Driver {
    fn open(&mut self, problems: &[Problem]) -> anyhow::Result<()> {
        let (loaded, options) = (self.loaded.clone(), &self.setting.options);
        let definition = common::main_definition(&self.log, &loaded, options)?;
        self.log.record_opening(&loaded, options, definition.as_ref());
        let mut mode = common::starting_mode(self.log.session(), &loaded, options, definition.as_deref());
        if mode == Mode::BypassPermissions && loaded.config.settings.disable_bypass {
            mode = Mode::Default;
        }
        self.log.record_event(MAIN, Event::ModeSet(mode));
        self.record_sandbox();
        // The other notices tell what brood's own runtime leaves out, and Claude Code does not.
        let errors = loaded.config.notices.iter().filter(|problem| problem.severity == Severity::Error);
        self.log.note_problems(problems.iter().chain(errors));
        if loaded.environment.wants_teams() {
            let text = "There are no agent teams on the claude engine, as Claude Code forms them only in its own screen. \
                A named agent is an ordinary subagent here. For a team, use --engine api, or run claude and watch it.";
            self.log.add_note(MAIN, Level::Warning, text);
        }
        self.ask_for_trust();
        self.send_catalog();
        self.watch_config();
        // An answer of trust changes how Claude Code is started.
        if self.log.session().questions.is_empty() {
            self.start_early();
        }
        self.continue_rewind();
        Ok(())
    }
}
