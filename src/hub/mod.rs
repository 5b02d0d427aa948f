//! What a screen talks to. The hub routes each command to whoever runs or watches its session.

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::{
    monitor::Monitor,
    protocol::{Command, Update},
    runtime::{Closed, Host},
    session::Level,
};

pub struct Hub {
    host: Host,
    monitor: Monitor,
    updates: UnboundedSender<Update>,
}

impl Hub {
    pub fn new(host: Host, monitor: Monitor, updates: UnboundedSender<Update>) -> Self {
        Self { host, monitor, updates }
    }

    /// Runs until the screen lets go of its handle.
    pub async fn run(mut self, mut commands: UnboundedReceiver<Command>) -> Vec<Closed> {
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
            Command::New => self.host.open_in_background(None),
            Command::Demo => drop(self.host.open_demo()?),
            Command::Watch(id) if self.host.runs(&id) => self.host.resume(&id)?,
            Command::Resume(id) => {
                self.monitor.send(Command::Unwatch(id.clone()));
                self.host.open_in_background(Some(id));
            }
            Command::Session { .. }
            | Command::Watch(_)
            | Command::WatchLatest
            | Command::BudgetWatched(_)
            | Command::Unwatch(_)
            | Command::FollowList(_)
            | Command::Preview(_)
            | Command::Rename { .. }
            | Command::Pin { .. }
            | Command::Export { .. }
            | Command::Delete(_) => self.monitor.send(command),
        }
        Ok(())
    }
}
