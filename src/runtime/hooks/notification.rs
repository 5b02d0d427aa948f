//! The `Notification` hooks, which call the user to a session on either engine.

use std::path::PathBuf;

use super::{HookContext, HookEvent};
use crate::{
    common::LoadedConfig,
    config::{Environment, Flags},
    process::{self, Processes},
    session::Session,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    /// The `notification_type`, which is what a hook's matcher sees.
    pub kind: &'static str,
    pub title: String,
    pub message: String,
}

/// Runs the hooks that the session's settings hold now, as far as they are trusted.
pub fn run_notification_hooks(
    session: &Session,
    mut environment: Environment,
    flags: Flags,
    transcript_path: PathBuf,
    notification: Notification,
) -> impl Future<Output = ()> + use<> {
    environment.cwd = session.info.folder(&environment.cwd).to_owned();
    let (session_id, mode) = (session.info.id.to_string(), session.mode);
    let engine = session.info.engine().unwrap_or_default();
    async move {
        let load = move || LoadedConfig::load(engine, &environment, &flags);
        let Ok(loaded) = tokio::task::spawn_blocking(load).await else { return };
        let processes = Processes::new(process::own_program().ok());
        let context = HookContext {
            session_id,
            transcript_path,
            cwd: loaded.environment.cwd.clone(),
            project_dir: loaded.environment.cwd.clone(),
            mode,
            agent: None,
            scope: processes.scope("notification", loaded.vars.clone()),
        };
        let hooks = std::slice::from_ref(&loaded.config.settings.hooks);
        for text in super::run(hooks, &context, HookEvent::Notification(&notification)).await.user_messages {
            tracing::warn!("Notification hook: {text}");
        }
        processes.shutdown().await;
    }
}
