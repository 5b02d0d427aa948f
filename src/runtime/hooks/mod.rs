//! Runs command hooks, with Claude Code's input, exit codes and JSON answers.

mod env_file;
mod event;
mod notification;
mod outcome;
mod session_start;
mod set;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    config::{Hook, HookKind, Hooks},
    permissions::rule_matches,
    process::{ProcessScope, Spec},
    session::Mode,
};

pub use event::HookEvent;
pub use notification::{Notification, run_notification_hooks};
pub use outcome::{HookOutcome, HookPermission};
pub use session_start::SessionStartHook;
pub use set::{HookSet, TeammateTurn};

/// Where an event happens.
#[derive(Clone)]
pub struct HookContext {
    pub session_id: String,
    pub transcript_path: PathBuf,
    pub cwd: PathBuf,
    /// Where the session started.
    pub project_dir: PathBuf,
    pub mode: Mode,
    /// A subagent's id and type.
    pub agent: Option<(String, String)>,
    pub scope: ProcessScope,
}

impl HookContext {
    /// The name of the session's team, formed as Claude Code forms it.
    fn team_name(&self) -> String {
        format!("session-{:.8}", self.session_id)
    }

    fn home(&self) -> &Path {
        Path::new(self.scope.variable("HOME").unwrap_or("/"))
    }
}

/// Runs the hooks that match, side by side. With none it returns at once.
pub async fn run(sets: &[Arc<Hooks>], context: &HookContext, event: HookEvent<'_>) -> HookOutcome {
    let kind = event.kind();
    let home = context.home();
    let mut hooks: Vec<&Hook> = Vec::new();
    for hook in sets.iter().flat_map(|set| set.matching(kind, event.subject(context))) {
        let is_met = |rule: &String| {
            event.call().is_some_and(|(tool, input)| rule_matches(rule, tool, input, &context.cwd, home))
        };
        let is_repeat = |other: &&Hook| {
            (&other.command, &other.args, folders(other, context), other.detached)
                == (&hook.command, &hook.args, folders(hook, context), hook.detached)
        };
        if hook.condition.as_ref().is_none_or(is_met) && !hooks.iter().any(is_repeat) {
            hooks.push(hook);
        }
    }
    let mut outcome = HookOutcome::default();
    if hooks.is_empty() {
        return outcome;
    }
    let input = event.input(context).to_string();
    // No agent waits for a notification, and its hooks are ended once this returns.
    let is_detached = |hook: &&Hook| hook.detached && kind != HookKind::Notification;
    let (detached, awaited): (Vec<_>, Vec<_>) = hooks.into_iter().partition(is_detached);
    for hook in detached {
        let scope = context.scope.clone();
        let spec = spec(hook, context, &input);
        tokio::spawn(async move { scope.capture(spec).await });
    }
    let runs = awaited.iter().map(|hook| context.scope.capture(spec(hook, context, &input)));
    for (hook, result) in awaited.iter().zip(futures::future::join_all(runs).await) {
        outcome.hear(kind, hook, result);
    }
    outcome
}

fn folders(hook: &Hook, context: &HookContext) -> BTreeMap<String, String> {
    let mut folders = hook.folders.clone();
    folders.entry("CLAUDE_PROJECT_DIR".into()).or_insert_with(|| context.project_dir.display().to_string());
    folders
}

fn spec(hook: &Hook, context: &HookContext, input: &str) -> Spec {
    let mut env: Vec<_> = folders(hook, context).into_iter().collect();
    env.push(("CLAUDECODE".into(), "1".into()));
    // With no shell to do it, the folders are filled in here.
    let fill = |word: &String| {
        env.iter().fold(word.clone(), |word, (name, value)| word.replace(&format!("${{{name}}}"), value))
    };
    // An agent's worktree may be gone by the time it has stopped.
    let cwd = if context.cwd.is_dir() { &context.cwd } else { &context.project_dir };
    let spec = match &hook.args {
        Some(args) => Spec::new(&fill(&hook.command), args.iter().map(fill), cwd),
        None => Spec::new("bash", ["-c", &hook.command], cwd),
    };
    Spec { env, stdin: format!("{input}\n").into_bytes(), timeout: hook.timeout, ..spec }
}
