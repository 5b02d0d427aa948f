//! The one path by which a session opens. New or resumed, it gets its own folder's settings, checks and endpoint.

use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    host::{Options, Services},
    live_config::LiveConfig,
    loaded_config::LoadedConfig,
    supervisor::{Supervisor, jobs::SupervisorMessage},
};
use crate::{
    config::{Config, Environment},
    protocol::{Capabilities, Problem},
    session::{Session, SessionId},
    store::{Journal, SessionLog},
};

#[derive(Clone, Copy, PartialEq)]
pub enum SessionKind {
    New,
    Saved,
    /// The scripted tour. Nothing of it is saved, and none of the user's hooks, servers or rules take part.
    Demo,
}

/// Everything that opening one session needs, owned so that another thread can do it.
pub struct Opener {
    pub id: SessionId,
    pub kind: SessionKind,
    /// The process's environment. A saved session replaces the folder with its own.
    pub environment: Environment,
    pub options: Options,
    pub services: Arc<Services>,
    /// A configuration that is already loaded, to use if it is of the session's folder.
    pub preloaded: Option<LoadedConfig>,
    /// Mistakes in `config.toml` to show in the session.
    pub problems: Vec<Problem>,
    pub mailbox: UnboundedSender<SupervisorMessage>,
}

impl Opener {
    /// Blocks while it reads the session's files. Must be called inside a tokio runtime.
    pub fn open(self) -> anyhow::Result<Supervisor> {
        let Self { id, kind, mut environment, options, services, preloaded, problems, mailbox } = self;
        let (journal, session) = match kind {
            SessionKind::New => (services.store.create(&id), Session::default()),
            SessionKind::Demo => (Journal::in_memory(), Session::default()),
            SessionKind::Saved => {
                let (journal, records) = services.store.reopen(&id).with_context(|| format!("cannot resume {id}"))?;
                (journal, Session::fold(&records))
            }
        };
        let own_folder = session.info.folder(&environment.cwd).to_owned();
        if own_folder.is_absolute() {
            if !own_folder.is_dir() {
                bail!(
                    "cannot resume {id}: its folder {} is gone; make it again, or use `brood show`",
                    session.info.cwd
                );
            }
            environment.cwd = own_folder;
        }
        let loaded = match preloaded {
            _ if kind == SessionKind::Demo => LoadedConfig::new(environment.clone(), Config::built_in(&environment)),
            Some(loaded) if loaded.environment.cwd == environment.cwd => loaded,
            _ => LoadedConfig::load(&environment, &options.flags),
        };
        loaded.check(&options)?;
        if session.info.endpoint_from_settings && !loaded.sets_endpoint() && !loaded.config.untrusted.is_empty() {
            bail!(
                "cannot resume {id}: it used the endpoint in its project's settings, which are not trusted now; \
                 add --trust, or run brood in {} and trust them",
                session.info.cwd
            );
        }
        let models = match kind {
            SessionKind::Demo => services.clients.scripted(),
            SessionKind::New | SessionKind::Saved => services.clients.connect(&loaded)?,
        };
        let log = SessionLog::new(id, session, journal, Capabilities::own(), services.updates.clone())?;
        let mut supervisor = Supervisor::new(log, LiveConfig::new(loaded, options), models, services, mailbox);
        supervisor.open(&problems)?;
        Ok(supervisor)
    }
}
