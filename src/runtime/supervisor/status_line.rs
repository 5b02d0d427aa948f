//! Runs the user's `statusLine` command.

use std::time::Duration;

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    process::Spec,
    protocol::Change,
    runtime::{MAIN, clock::now},
};

const STATUS_LINE_TIMEOUT: Duration = Duration::from_secs(5);

impl Supervisor {
    /// Runs the command again, and ends any earlier run of it.
    pub fn refresh_status_line(&mut self) {
        if !self.config.is_attended() {
            return;
        }
        let Some(command) = &self.config.files().settings.status_line else {
            if self.session_services.status_line.take().is_some() {
                self.log.send_change(Change::StatusLine(String::new()));
            }
            return;
        };
        let main = self.log.session().main();
        let cwd = &self.workers[MAIN].cwd;
        let input = json!({
            "session_id": self.log.id(),
            "transcript_path": self.log.transcript_path(&main.id),
            "cwd": cwd,
            "model": {"id": main.profile.model, "display_name": main.profile.model.trim_start_matches("claude-")},
            "workspace": {"current_dir": cwd, "project_dir": self.config.loaded().project_root},
            "cost": {"total_cost_usd": main.subtree.cost_usd(), "total_duration_ms": main.elapsed(now())},
            "context_window": {
                "context_window_size": main.profile.window.limit,
                "total_input_tokens": main.window_tokens,
                "used_percentage": (main.window_share() * 100.0).round() as u64,
            },
        });
        let spec = Spec {
            stdin: input.to_string().into(),
            timeout: STATUS_LINE_TIMEOUT,
            output_limit: 4_096,
            ..Spec::new("bash", ["-c", command], cwd)
        };
        let scope = self.session_scope();
        self.session_services.status_line = Some(AbortOnDropHandle::new(self.spawn_session_task(async move {
            let text = match scope.capture(spec).await {
                Ok(captured) if captured.code == Some(0) || !captured.stdout.is_empty() => captured.stdout,
                Ok(captured) => format!("statusLine failed: {}", captured.stderr),
                Err(error) => format!("statusLine failed: {error}"),
            };
            SupervisorMessage::Change(Change::StatusLine(text.trim_end().into()))
        })));
    }
}
