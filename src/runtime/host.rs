//! The host: the model client, the processes, and any number of sessions.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures::FutureExt;
use tokio::{sync::mpsc::UnboundedSender, task::JoinHandle};

use super::{
    loaded_config::LoadedConfig,
    now,
    supervisor::{Supervisor, jobs::SupervisorMessage},
};
use crate::{
    config::{Config, Environment, Flags},
    model::{Client, DEMO_PROMPT, Endpoint},
    process::Processes,
    protocol::{Action, Change, Preferences, Problem, Update},
    session::{AgentId, Level, Mode, ModelTable, Session, SessionId, guard::Thresholds},
    store::{Journal, Store},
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
    pub models: Arc<ModelTable>,
    pub guards: Thresholds,
    pub processes: Processes,
    pub tools: tools::Shared,
    pub updates: UnboundedSender<Update>,
}

pub struct Host {
    environment: Environment,
    options: Options,
    services: Arc<Services>,
    store: Store,
    client: Option<Client>,
    /// Loaded to find the endpoint, and kept so that the first session need not load it again.
    first_setup: Option<LoadedConfig>,
    problems: Vec<Problem>,
    cleanup_days: u64,
    pub(super) sessions: BTreeMap<SessionId, Running>,
}

pub(super) struct Running {
    pub mailbox: UnboundedSender<SupervisorMessage>,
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
    /// Fails on what would make every session fail: a bad flag, agent, mode or endpoint.
    pub fn new(launch: Launch, updates: UnboundedSender<Update>) -> anyhow::Result<Self> {
        let Launch { environment, options, preferences, problems, reaper } = launch;
        let setup = LoadedConfig::load(&environment, &options.flags);
        setup.check(&options)?;
        let models = Arc::new(preferences.models.with_targets(&setup.environment.vars));
        let silence = Duration::from_secs(preferences.guards.silent_stream_seconds);
        let endpoint = Endpoint::from_vars(&setup.environment.vars).map_err(anyhow::Error::msg)?;
        let client = endpoint.map(|endpoint| Client::new(endpoint, models.clone(), silence));
        let (guards, processes) = (preferences.guards, Processes::new(reaper));
        Ok(Self {
            store: Store::new(&environment.data_dir),
            services: Arc::new(Services { models, guards, processes, tools: tools::Shared::default(), updates }),
            cleanup_days: setup.config.settings.cleanup_days,
            first_setup: Some(setup),
            sessions: BTreeMap::new(),
            environment,
            options,
            client,
            problems,
        })
    }

    /// Whether a key or an endpoint is set.
    pub fn can_run(&self) -> bool {
        self.client.is_some()
    }

    pub fn runs(&self, id: &SessionId) -> bool {
        self.sessions.contains_key(id)
    }

    pub fn send(&self, id: &SessionId, action: Action) {
        if let Some(running) = self.sessions.get(id) {
            let _ = running.mailbox.send(SupervisorMessage::Action(action));
        }
    }

    pub fn open_new(&mut self) -> anyhow::Result<SessionId> {
        let client = self.client()?;
        let setup =
            self.first_setup.take().unwrap_or_else(|| LoadedConfig::load(&self.environment, &self.options.flags));
        let id = new_id();
        let journal = self.store.create(&id);
        self.open(&id, Session::default(), journal, setup, client, self.options.clone())?;
        Ok(id)
    }

    /// The scripted tour. It saves nothing, and none of the user's hooks, servers or rules take part.
    pub fn open_demo(&mut self) -> anyhow::Result<SessionId> {
        let setup = LoadedConfig::new(self.environment.clone(), Config::built_in(&self.environment));
        let (id, client) = (new_id(), Client::scripted());
        let options = Options { attended: true, model: Some("sonnet".into()), ..Options::default() };
        self.open(&id, Session::default(), Journal::in_memory(), setup, client, options)?;
        self.send(&id, Action::Say { agent: AgentId::main(), text: DEMO_PROMPT.into() });
        Ok(id)
    }

    pub fn resume(&mut self, id: &SessionId) -> anyhow::Result<()> {
        if self.runs(id) {
            let _ = self.services.updates.send(Update::Show(id.clone()));
            return Ok(());
        }
        let client = self.client()?;
        let (journal, records) = self.store.reopen(id).with_context(|| format!("cannot resume {id}"))?;
        let session = Session::fold(&records);
        let cwd = Some(session.info.folder(&self.environment.cwd).to_owned()).filter(|cwd| cwd.is_absolute());
        let environment =
            Environment { cwd: cwd.unwrap_or_else(|| self.environment.cwd.clone()), ..self.environment.clone() };
        if !environment.cwd.is_dir() {
            bail!("cannot resume {id}: its folder {} is gone; make it again, or use `brood show`", session.info.cwd);
        }
        let setup = match self.first_setup.take().filter(|setup| setup.environment.cwd == environment.cwd) {
            Some(setup) => setup,
            None => LoadedConfig::load(&environment, &self.options.flags),
        };
        self.open(id, session, journal, setup, client, self.options.clone())
    }

    /// The latest saved session of this folder.
    pub fn latest(&self) -> anyhow::Result<SessionId> {
        let latest = self.store.latest(&self.environment.cwd);
        latest.context("there is no session of this folder to continue; start one without --continue")
    }

    /// Deletes expired sessions, on a thread that nothing waits for.
    pub fn sweep(&self) {
        let (store, days) = (self.store.clone(), self.cleanup_days);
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

    fn client(&self) -> anyhow::Result<Client> {
        self.client.clone().context(
            "no model is set up: set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a local server; \
             `brood demo` and `brood watch` need neither",
        )
    }

    fn open(
        &mut self,
        id: &SessionId,
        session: Session,
        journal: Journal,
        setup: LoadedConfig,
        client: Client,
        options: Options,
    ) -> anyhow::Result<()> {
        crate::secrets::register(&setup.environment.vars);
        let (mut supervisor, messages) = Supervisor::new(id, session, journal, setup, client, options, &self.services);
        supervisor.open(&std::mem::take(&mut self.problems))?;
        let (mailbox, updates, session) = (supervisor.mailbox.clone(), self.services.updates.clone(), id.clone());
        let task =
            tokio::spawn(std::panic::AssertUnwindSafe(supervisor.run(messages)).catch_unwind().map(move |ran| {
                ran.unwrap_or_else(|_| {
                    let text =
                        format!("the session failed inside brood; quit, then `brood --resume {session}` reopens it");
                    let _ = updates.send(Update::Notice { level: Level::Error, text });
                    let _ = updates.send(Update::Session { session, change: Change::Settled });
                    None
                })
            }));
        self.sessions.insert(id.clone(), Running { mailbox, task });
        Ok(())
    }
}

fn new_id() -> SessionId {
    SessionId::new(uuid::Uuid::new_v4().to_string())
}
