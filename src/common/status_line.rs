//! Runs the user's `statusLine` command.

use std::{path::Path, time::Duration};

use serde_json::json;

use super::{LoadedConfig, now};
use crate::{
    process::{ProcessScope, Spec},
    store::SessionLog,
};

const TIMEOUT: Duration = Duration::from_secs(5);

/// What the command prints for the session as it is now, or `None` if there is no command or nobody to read it.
pub fn status_line(
    log: &SessionLog,
    loaded: &LoadedConfig,
    cwd: &Path,
    scope: ProcessScope,
) -> Option<impl Future<Output = String> + Send + use<>> {
    if !log.session().info.attended {
        return None;
    }
    let command = loaded.config.settings.status_line.as_ref()?;
    let main = log.session().main();
    let input = json!({
        "session_id": log.id(),
        "transcript_path": log.transcript_path(&main.id).as_deref().map(Path::to_string_lossy),
        "cwd": cwd.to_string_lossy(),
        "model": {"id": main.profile.model, "display_name": main.profile.model.trim_start_matches("claude-")},
        "workspace": {"current_dir": cwd.to_string_lossy(), "project_dir": loaded.project_root.to_string_lossy()},
        "cost": {"total_cost_usd": main.subtree.cost_usd(), "total_duration_ms": main.elapsed(now())},
        "context_window": {
            "context_window_size": main.profile.window.limit,
            "total_input_tokens": main.window_tokens,
            "used_percentage": (main.window_share() * 100.0).round() as u64,
        },
    });
    let spec = Spec {
        stdin: input.to_string().into(),
        timeout: TIMEOUT,
        output_limit: 4_096,
        ..Spec::new("bash", ["-c", command], cwd)
    };
    Some(async move {
        let text = match scope.capture(spec).await {
            Ok(captured) if captured.code == Some(0) || !captured.stdout.is_empty() => captured.stdout,
            Ok(captured) => format!("statusLine failed: {}", captured.stderr),
            Err(error) => format!("statusLine failed: {error}"),
        };
        text.trim_end().into()
    })
}
