//! Opening a session on this engine.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{
    driver::{Driver, DriverMessage, DriverServices},
    import,
    installation::Installation,
    lifecycle::capabilities,
    tree::TaskState,
};
use crate::{
    claude_code::Home,
    common::{self, EngineHandle, EngineRequest, LoadedConfig, MAIN},
    config::{Launch, Target},
    process::Processes,
    protocol::{Problem, Severity, Update},
    session::{AgentId, Engine, Event, Level, Mode, Session},
    store::{SessionLog, Store},
};

/// Opens a session, blocking while it reads the session's files. Must be called inside a tokio runtime.
///
/// A saved session is one of brood's, or else one of Claude Code's, which is then taken over. `reaper` is brood's
/// own program, which ends Claude Code if this process dies.
pub fn open(
    launch: Launch,
    target: Target,
    reaper: Option<PathBuf>,
    updates: UnboundedSender<Update>,
) -> anyhow::Result<EngineHandle> {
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
    common::sweep_expired_sessions(store.clone(), &loaded);

    let sandbox_choice = loaded.starting_sandbox_choice(&session, &options)?;
    let (mailbox, messages) = unbounded_channel();
    let processes = Processes::new(reaper);
    let thresholds = preferences.guards;
    let mut driver = Driver {
        tasks: session.agents.iter().map(|_| TaskState::default()).collect(),
        log: SessionLog::new(id.clone(), session, journal, capabilities(true), updates.clone())?,
        services: DriverServices { installation, options, models, thresholds, processes: processes.clone(), store },
        loaded: Arc::new(loaded),
        config_watch: None,
        mailbox: mailbox.clone(),
        conversation,
        turn: Default::default(),
        claude: None,
        predecessor: None,
        gates: Default::default(),
        approvals: Default::default(),
        offers: Default::default(),
        shells: Default::default(),
        postponed: None,
        has_broken_settings: false,
        sandbox_choice,
    };
    driver.open(&problems)?;
    if is_taken_over {
        // The session stays Claude Code's own until the user gives it work.
        driver.log.mark_unused();
    }
    Ok(EngineHandle::start(id, driver.run(messages), mailbox, processes, updates))
}

impl From<EngineRequest> for DriverMessage {
    fn from(request: EngineRequest) -> Self {
        match request {
            EngineRequest::Act(action) => Self::Action(action),
            EngineRequest::Shutdown => Self::Shutdown,
        }
    }
}

impl Driver {
    fn open(&mut self, problems: &[Problem]) -> anyhow::Result<()> {
        let (loaded, options) = (self.loaded.clone(), &self.services.options);
        let definition = common::main_definition(&self.log, &loaded, options)?;
        self.log.record_opening(&loaded, options, definition.as_ref());
        let mut mode = common::starting_mode(self.log.session(), &loaded, options, definition.as_deref());
        if mode == Mode::BypassPermissions && loaded.config.settings.disable_bypass {
            mode = Mode::Default;
        }
        self.log.record_event(MAIN, Event::ModeSet(mode));
        self.record_sandbox();
        // Only errors are shown, because the other notices are about features that only the `api` engine lacks.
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
        self.continue_rewind();
        // An answer of trust and the end of a rewind both change how Claude Code is started.
        if self.log.session().questions.is_empty() && self.postponed.is_none() {
            self.start_early();
        }
        Ok(())
    }
}
