//! Reading what a session changed. That takes only its files, so it is the same whoever runs the session.

use std::sync::Arc;

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

use super::Hub;
use crate::{
    protocol::{Change, Update},
    session::{AgentId, SessionId},
};

/// An open view asks again whenever files change, so each read is followed by a rest this many times as long.
const REST_FACTOR: u32 = 3;

/// When the next read may begin. Reads take turns by its lock.
#[derive(Default)]
pub struct ChangeReads(Arc<Mutex<Option<Instant>>>);

impl Hub {
    pub(super) fn load_changes(&self, session: SessionId, share: Option<AgentId>) {
        let (directory, screen, turns) = (self.directory.clone(), self.screen.clone(), self.change_reads.0.clone());
        tokio::spawn(async move {
            let mut rest_until = turns.lock().await;
            if let Some(time) = *rest_until {
                sleep_until(time).await;
            }
            let began = Instant::now();
            let read = tokio::task::spawn_blocking(move || {
                let changes = directory.changes_by_id(&session, share.as_ref()).map_err(|error| format!("{error:#}"));
                Update::Session { session, change: Change::Changes { share, changes } }
            });
            if let Ok(update) = read.await {
                *rest_until = Some(Instant::now() + began.elapsed() * REST_FACTOR);
                let _ = screen.send(update).await;
            }
        });
    }
}
