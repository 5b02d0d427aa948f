//! The one place that opens a session, for a session's process, for `-p` and for the demo.

use anyhow::anyhow;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    claude_code::{
        Home,
        engine::{self as claude_engine, Installation},
    },
    common::EngineHandle,
    config::{self, Launch, Target},
    process,
    protocol::{Action, Update, socket::SessionSummary},
    runtime,
    session::{Engine, SessionId},
    store::{Presence, Store},
};

/// A session that an engine runs in this process.
pub struct RunningSession {
    engine: EngineHandle,
    store: Store,
}

impl RunningSession {
    /// The engine that a new session would run on, or `None` if there is no model to ask. Fails on a bad flag.
    pub fn engine_for_new(launch: &Launch) -> anyhow::Result<Option<Engine>> {
        let (environment, named) = (&launch.environment, named_engine(launch)?);
        if named == Some(Engine::Claude) {
            return Ok(named);
        }
        if runtime::can_run(launch)? {
            return Ok(Some(Engine::Api));
        }
        let is_accepted = named.is_none() && config::has_accepted_claude_engine(environment);
        Ok(if is_accepted && Installation::find(environment).is_ok() { Some(Engine::Claude) } else { None })
    }

    /// Opens a session, blocking until it is open. Its first update is `Change::Opened`.
    pub fn open(launch: Launch, target: Target, updates: UnboundedSender<Update>) -> anyhow::Result<Self> {
        let store = Store::new(&launch.environment.data_dir);
        let reaper = process::own_program().ok();
        let engine = match engine_for(&launch, &target, &store)? {
            Engine::Api => runtime::open(launch, target, reaper, updates)?,
            Engine::Claude => claude_engine::open(launch, target, reaper, updates)?,
        };
        Ok(Self { engine, store })
    }

    pub fn id(&self) -> &SessionId {
        self.engine.id()
    }

    pub fn send(&self, action: Action) {
        self.engine.send(action);
    }

    /// Whether the session is on disk, with this process holding its lock.
    pub fn is_saved(&self) -> bool {
        self.store.is_live(self.id())
    }

    /// Tells other processes that this one runs the session, and how many screens it has if it takes any.
    pub fn announce(&self, screens: Option<usize>) {
        let presence = Presence { pid: std::process::id(), start_time: process::own_start_time(), screens };
        if let Err(error) = self.store.set_presence(self.id(), &presence) {
            tracing::warn!("cannot say which process runs the session: {error}");
        }
    }

    /// Closes the session and ends every process that it started. A session that was never saved has no summary.
    pub async fn shutdown(self) -> Option<SessionSummary> {
        self.engine.shutdown().await
    }
}

/// The engine that the flag, the variable or `config.toml` names.
fn named_engine(Launch { environment, options, preferences, .. }: &Launch) -> anyhow::Result<Option<Engine>> {
    let by_variable = environment.var("BROOD_ENGINE").map(str::parse::<Engine>).transpose();
    let by_variable = by_variable.map_err(|mistake| anyhow!("BROOD_ENGINE: {mistake}"))?;
    Ok(options.engine.or(by_variable).or(preferences.engine))
}

/// A saved session keeps its own engine, and one that Claude Code began continues on Claude Code.
fn engine_for(launch: &Launch, target: &Target, store: &Store) -> anyhow::Result<Engine> {
    let environment = &launch.environment;
    Ok(match target {
        Target::Demo => Engine::Api,
        Target::Saved(id) => store.engine(id).unwrap_or_else(|| {
            let theirs = Home::new(&environment.claude_dir, &environment.data_dir).sessions();
            if theirs.iter().any(|location| location.id == *id) { Engine::Claude } else { Engine::Api }
        }),
        Target::New if launch.options.is_claude_offered => {
            if let Err(error) = config::accept_claude_engine(environment) {
                tracing::warn!("cannot save the choice of the claude engine: {error}");
            }
            Engine::Claude
        }
        // The settings affect the choice only for a user who has accepted Claude Code, and they are slow to read.
        Target::New if config::has_accepted_claude_engine(environment) => {
            RunningSession::engine_for_new(launch)?.unwrap_or_default()
        }
        Target::New => named_engine(launch)?.unwrap_or_default(),
    })
}
