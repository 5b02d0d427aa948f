//! Opening a session on this engine. New or resumed, a session takes the same path, and so gets its own folder's
//! settings, checks and endpoint.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{
    clients::Clients,
    live_config::LiveConfig,
    supervisor::{Supervisor, jobs::SupervisorMessage},
};
use crate::{
    common::{self, EngineHandle, EngineRequest, LoadedConfig},
    config::{Config, Launch, SessionOptions, Target},
    model::{DEMO_PROMPT, Endpoint},
    process::Processes,
    protocol::{Action, Capabilities, Update},
    session::{AgentId, Engine, Session, guard::Thresholds},
    store::{Journal, SessionLog, Store},
    tools,
};

/// What a session's supervisor and its jobs share.
pub(super) struct Services {
    pub clients: Clients,
    pub guards: Thresholds,
    pub processes: Processes,
    pub tools: tools::Shared,
}

/// Whether a key or an endpoint is set for a new session. Fails on a bad flag.
pub fn can_run(launch: &Launch) -> anyhow::Result<bool> {
    let loaded = LoadedConfig::load(Engine::Api, &launch.environment, &launch.options.flags);
    loaded.check_flags()?;
    // A bad endpoint counts, so that opening a session says what is wrong with it.
    Ok(loaded.config.settings.key_helper.is_some() || !matches!(Endpoint::from_vars(&loaded.vars), Ok(None)))
}

/// Opens a session, blocking while it reads the session's files. Must be called inside a tokio runtime.
///
/// `reaper` is brood's own program, which ends the session's processes if this one dies.
pub fn open(
    launch: Launch,
    target: Target,
    reaper: Option<PathBuf>,
    updates: UnboundedSender<Update>,
) -> anyhow::Result<EngineHandle> {
    let Launch { environment, mut options, preferences, problems } = launch;
    let store = Store::new(&environment.data_dir);
    let silence = Duration::from_secs(preferences.guards.silent_stream_seconds);
    let processes = Processes::new(reaper);
    let clients = Clients::new(preferences.models, silence, processes.clone());
    let id = match &target {
        Target::Saved(id) => id.clone(),
        Target::New | Target::Demo => options.new_session_id(),
    };
    let (journal, session) = match target {
        Target::New => (store.create(&id), Session::default()),
        Target::Demo => (Journal::in_memory(), Session::default()),
        Target::Saved(_) => store.reopen(&id).with_context(|| format!("cannot resume {id}"))?,
    };
    let (loaded, models) = if target == Target::Demo {
        options = SessionOptions { attended: true, model: Some("sonnet".into()), ..SessionOptions::default() };
        (LoadedConfig::new(environment.clone(), Config::built_in(&environment)), clients.scripted())
    } else {
        let loaded = LoadedConfig::of_session(Engine::Api, &session, environment, &options)?;
        let models = clients.connect(&loaded)?;
        common::sweep_expired_sessions(store, &loaded);
        (loaded, models)
    };

    let services =
        Services { clients, guards: preferences.guards, processes: processes.clone(), tools: Default::default() };
    let (mailbox, messages) = unbounded_channel();
    let log = SessionLog::new(id.clone(), session, journal, Capabilities::own(), updates.clone())?;
    let mut supervisor =
        Supervisor::new(log, LiveConfig::new(loaded, options), models, Arc::new(services), mailbox.clone());
    supervisor.open(&problems)?;
    let handle = EngineHandle::start(id, supervisor.run(messages), mailbox, processes, updates);
    if target == Target::Demo {
        handle.send(Action::Say { agent: AgentId::main(), text: DEMO_PROMPT.into() });
    }
    Ok(handle)
}

impl From<EngineRequest> for SupervisorMessage {
    fn from(request: EngineRequest) -> Self {
        match request {
            EngineRequest::Act(action) => Self::Action(action),
            EngineRequest::Shutdown => Self::Shutdown,
        }
    }
}
