//! The one place that opens a session, for a session's process, for `-p` and for the demo.

use tokio::sync::mpsc::UnboundedSender;

use crate::{
    config::{Launch, Target},
    process,
    protocol::{Action, Update, socket::SessionSummary},
    runtime::Host,
    session::SessionId,
    store::{Presence, Store},
};

/// A session that an engine runs in this process.
pub struct RunningSession {
    host: Host,
    store: Store,
}

impl RunningSession {
    /// Whether a new session would have a model to ask. Fails on a bad flag.
    pub fn can_run(launch: &Launch) -> anyhow::Result<bool> {
        Host::can_run(launch)
    }

    /// Opens a session, blocking until it is open. Its first update is `Change::Opened`.
    pub fn open(launch: Launch, target: Target, updates: UnboundedSender<Update>) -> anyhow::Result<Self> {
        let store = Store::new(&launch.environment.data_dir);
        Ok(Self { host: Host::open(launch, target, process::own_program().ok(), updates)?, store })
    }

    pub fn id(&self) -> &SessionId {
        self.host.id()
    }

    pub fn send(&self, action: Action) {
        self.host.send(action);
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
        self.host.shutdown().await
    }
}
