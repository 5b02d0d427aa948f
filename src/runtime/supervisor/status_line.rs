//! Keeps the user's status line current.

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{common, protocol::Change, runtime::MAIN};

impl Supervisor {
    /// Runs the command again, and ends any earlier run of it.
    pub fn refresh_status_line(&mut self) {
        let cwd = &self.workers[MAIN].cwd;
        let Some(text) = common::status_line(&self.log, self.config.loaded(), cwd, self.session_scope()) else {
            if self.session_services.status_line.take().is_some() {
                self.log.send_change(Change::StatusLine(String::new()));
            }
            return;
        };
        let task = self.spawn_session_task(text.map(|text| SupervisorMessage::Change(Change::StatusLine(text))));
        self.session_services.status_line = Some(AbortOnDropHandle::new(task));
    }
}
