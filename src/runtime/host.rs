//! The host: any number of sessions, and what they share.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    task::JoinHandle,
};

use super::{
    clients::Clients,
    clock::now,
    loaded_config::LoadedConfig,
    opener::{Opener, SessionKind},
    supervisor::jobs::SupervisorMessage,
};
use crate::{
    config::{Environment, Flags},
    model::{DEMO_PROMPT, Endpoint},
    process::Processes,
    protocol::{Action, Change, Preferences, Problem, Update},
    session::{AgentId, Level, Mode, Session, SessionId, guard::Thresholds},
    store::Store,
    tools,
};

/// What the command line says about every session of this process.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub flags: Flags,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub agent: Option<String>,
    pub mode: Option<Mode>,
    pub append_system_prompt: Option<String>,
    pub max_turns: Option<u64>,
    pub max_budget_usd: Option<f64>,
    /// Whether someone is there to answer.
    pub attended: bool,
}

pub struct Launch {
    pub environment: Environment,
    pub options: Options,
    pub preferences: Preferences,
    /// Mistakes in `config.toml`, to show in the first session.
    pub problems: Vec<Problem>,
    /// Our own executable, which ends our processes if we die.
    pub reaper: Option<PathBuf>,
}

/// What all sessions share.
pub(super) struct Services {
    pub clients: Clients,
    pub store: Store,
    pub guards: Thresholds,
    pub processes: Processes,
    pub tools: tools::Shared,
    pub updates: UnboundedSender<Update>,
}

pub struct Host {
    environment: Environment,
    options: Options,
    services: Arc<Services>,
    can_run: bool,
    /// The configuration of the process's folder, kept so that the first session need not load it again.
    preloaded: Option<LoadedConfig>,
    problems: Vec<Problem>,
    cleanup_days: u64,
    sessions: BTreeMap<SessionId, SessionTask>,
}

struct SessionTask {
    mailbox: UnboundedSender<SupervisorMessage>,
    task: JoinHandle<Option<Closed>>,
}

/// A session as it was left.
pub struct Closed {
    pub session: Session,
    /// Whether all of it could be saved.
    pub is_whole: bool,
}

impl Closed {
    pub const NOT_WHOLE: &str = "The session's latest part could not be saved; it reopens as it was before that.";
}

impl Host {
    /// Fails on a bad flag. The settings and the endpoint are each session's own, and are checked when it opens.
    pub fn new(launch: Launch, updates: UnboundedSender<Update>) -> anyhow::Result<Self> {
        let Launch { environment, options, preferences, problems, reaper } = launch;
        let loaded = LoadedConfig::load(&environment, &options.flags);
        loaded.check_flags()?;
        let silence = Duration::from_secs(preferences.guards.silent_stream_seconds);
        let services = Services {
            clients: Clients::new(preferences.models, silence),
            store: Store::new(&environment.data_dir),
            guards: preferences.guards,
            processes: Processes::new(reaper),
            tools: Default::default(),
            updates,
        };
        Ok(Self {
            services: Arc::new(services),
            // A bad endpoint counts, so that opening a session says what is wrong with it.
            can_run: !matches!(Endpoint::from_vars(&loaded.vars), Ok(None)),
            cleanup_days: loaded.config.settings.cleanup_days,
            preloaded: Some(loaded),
            sessions: BTreeMap::new(),
            environment,
            options,
            problems,
        })
    }

    /// Whether a key or an endpoint is set.
    pub fn can_run(&self) -> bool {
        self.can_run
    }

    /// Whether the session is open or opening here. One that failed to open, or whose supervisor panicked, is not.
    pub fn runs(&self, id: &SessionId) -> bool {
        self.sessions.get(id).is_some_and(|session| !session.mailbox.is_closed())
    }

    pub fn send(&self, id: &SessionId, action: Action) {
        if let Some(running) = self.sessions.get(id) {
            let _ = running.mailbox.send(SupervisorMessage::Action(action));
        }
    }

    /// Opens a new session, blocking until it is open. Use [`Self::open_in_background`] once agents may be at work.
    pub fn open_new(&mut self) -> anyhow::Result<SessionId> {
        self.open_now(new_id(), SessionKind::New)
    }

    pub fn open_demo(&mut self) -> anyhow::Result<SessionId> {
        let id = self.open_now(new_id(), SessionKind::Demo)?;
        self.send(&id, Action::Say { agent: AgentId::main(), text: DEMO_PROMPT.into() });
        Ok(id)
    }

    /// Opens a saved session, blocking until it is open, or shows it if it already runs here.
    pub fn resume(&mut self, id: &SessionId) -> anyhow::Result<()> {
        if !self.show(id) {
            self.open_now(id.clone(), SessionKind::Saved)?;
        }
        Ok(())
    }

    /// Opens a saved session, or with `None` a new one, on another thread. A failure is sent as a notice.
    pub fn open_in_background(&mut self, saved: Option<SessionId>) {
        let (id, kind) = match saved {
            Some(id) if self.show(&id) => return,
            Some(id) => (id, SessionKind::Saved),
            None => (new_id(), SessionKind::New),
        };
        let (mailbox, messages) = unbounded_channel();
        let opener = self.opener(&id, kind, &mailbox);
        let updates = self.services.updates.clone();
        self.start(id, mailbox, async move {
            let opened = tokio::task::spawn_blocking(|| opener.open()).await;
            match opened.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(supervisor) => supervisor.run(messages).await,
                Err(error) => {
                    let _ = updates.send(Update::Notice { level: Level::Error, text: format!("{error:#}") });
                    None
                }
            }
        });
    }

    /// The latest saved session of this folder.
    pub fn latest(&self) -> anyhow::Result<SessionId> {
        let latest = self.services.store.latest(&self.environment.cwd);
        latest.context("there is no session of this folder to continue; start one without --continue")
    }

    /// Deletes expired sessions, on a thread that nothing waits for.
    pub fn sweep(&self) {
        let store = self.services.store.clone();
        let days = self.cleanup_days;
        std::thread::spawn(move || store.sweep(days, now()));
    }

    /// Closes every session and ends every process. Returns the sessions that were saved.
    pub async fn shutdown(self) -> Vec<Closed> {
        for running in self.sessions.values() {
            let _ = running.mailbox.send(SupervisorMessage::Shutdown);
        }
        let closed = futures::future::join_all(self.sessions.into_values().map(|running| running.task)).await;
        self.services.processes.shutdown().await;
        closed.into_iter().flatten().flatten().collect()
    }

    /// Brings the session to the front if it runs here, and returns whether it does.
    fn show(&self, id: &SessionId) -> bool {
        if self.runs(id) {
            let _ = self.services.updates.send(Update::Show(id.clone()));
        }
        self.runs(id)
    }

    fn open_now(&mut self, id: SessionId, kind: SessionKind) -> anyhow::Result<SessionId> {
        let (mailbox, messages) = unbounded_channel();
        let supervisor = self.opener(&id, kind, &mailbox).open()?;
        self.start(id.clone(), mailbox, supervisor.run(messages));
        Ok(id)
    }

    fn opener(&mut self, id: &SessionId, kind: SessionKind, mailbox: &UnboundedSender<SupervisorMessage>) -> Opener {
        let options = match kind {
            SessionKind::Demo => Options { attended: true, model: Some("sonnet".into()), ..Options::default() },
            SessionKind::New | SessionKind::Saved => self.options.clone(),
        };
        Opener {
            id: id.clone(),
            kind,
            environment: self.environment.clone(),
            options,
            services: self.services.clone(),
            preloaded: self.preloaded.take(),
            problems: std::mem::take(&mut self.problems),
            mailbox: mailbox.clone(),
        }
    }

    fn start(
        &mut self,
        id: SessionId,
        mailbox: UnboundedSender<SupervisorMessage>,
        run: impl Future<Output = Option<Closed>> + Send + 'static,
    ) {
        let updates = self.services.updates.clone();
        let session = id.clone();
        let task = tokio::spawn(async move {
            if let Ok(closed) = tokio::spawn(run).await {
                return closed;
            }
            let text = format!("the session failed inside brood; `brood --resume {session}` or /sessions reopens it");
            let _ = updates.send(Update::Notice { level: Level::Error, text });
            let _ = updates.send(Update::Session { session, change: Change::Settled });
            None
        });
        self.sessions.insert(id, SessionTask { mailbox, task });
    }
}

fn new_id() -> SessionId {
    SessionId::new(uuid::Uuid::new_v4().to_string())
}
