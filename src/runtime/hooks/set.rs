//! The hooks in force for one agent.

use std::{collections::BTreeMap, io, path::Path, sync::Arc};

use super::{HookContext, HookEvent, HookOutcome, env_file};
use crate::{
    config::Hooks,
    runtime::slow_step::StepNamer,
    session::{Task, ToolUse},
};

/// The hooks in force for one agent.
#[derive(Clone)]
pub struct HookSet {
    sets: Vec<Arc<Hooks>>,
    context: HookContext,
    /// The agent's own transcript. The one in `context` is the main conversation's.
    transcript_path: String,
    namer: StepNamer,
}

/// A teammate whose turn is ending.
pub struct TeammateTurn {
    pub name: String,
    /// The tasks that it has in progress.
    pub running: Vec<Task>,
}

impl HookSet {
    pub fn new(sets: Vec<Arc<Hooks>>, context: HookContext, transcript_path: String, namer: StepNamer) -> Self {
        Self { sets, context, transcript_path, namer }
    }

    /// The same hooks, for a run that belongs to no turn and so is not named on a row.
    pub fn unnamed(self) -> Self {
        Self { namer: StepNamer::new(|_| {}), ..self }
    }

    /// Runs the hooks that match the event. A slow one is named on the agent's row.
    pub async fn run(&self, event: HookEvent<'_>) -> HookOutcome {
        let name = format!("{} hook", event.kind().name());
        self.namer.run(&name, super::run(&self.sets, &self.context, event)).await
    }

    /// Runs SessionStart, and also returns the variables that its hooks, or the user's own `CLAUDE_ENV_FILE`, export.
    /// The hooks' file is made in `folder`, where commands cannot write.
    pub async fn at_start(
        mut self,
        event: HookEvent<'_>,
        folder: &Path,
    ) -> (HookOutcome, io::Result<BTreeMap<String, String>>) {
        let HookContext { scope, project_dir, .. } = self.context.clone();
        let own_script = scope.variable(env_file::VARIABLE).map(Path::new).filter(|path| path.is_file());
        let subject = event.subject(&self.context);
        let has_hooks = self.sets.iter().any(|set| set.matching(event.kind(), subject).next().is_some());
        if !has_hooks && own_script.is_none() {
            return (HookOutcome::default(), Ok(BTreeMap::new()));
        }
        let script = env_file::create(folder, own_script);
        let path = script.iter().map(|script| (env_file::VARIABLE.into(), script.path().display().to_string()));
        self.context.scope = scope.clone().with_variables(path);
        let outcome = self.run(event).await;
        match script {
            Ok(script) => (outcome, env_file::exports(&scope, script.path(), &project_dir).await),
            Err(error) => (outcome, Err(error)),
        }
    }

    /// Runs PostToolUse, or PostToolUseFailure for a call that failed.
    pub async fn after(&self, call: &ToolUse, result: &str, is_error: bool) -> HookOutcome {
        let tool = call.name.as_str();
        let input = &call.input;
        let id = call.id.as_str();
        if is_error {
            self.run(HookEvent::PostToolUseFailure { tool, input, id, error: result }).await
        } else {
            self.run(HookEvent::PostToolUse { tool, input, id, response: result }).await
        }
    }

    /// Runs Stop or SubagentStop. `active` says that such a hook has already sent the agent back to work.
    pub async fn at_stop(&self, active: bool, last_message: &str) -> HookOutcome {
        let transcript_path = &self.transcript_path;
        match self.context.agent {
            Some(_) => self.run(HookEvent::SubagentStop { active, last_message, transcript_path }).await,
            None => self.run(HookEvent::Stop { active, last_message }).await,
        }
    }

    /// Runs TaskCompleted for each of a teammate's running tasks and then TeammateIdle, until a hook objects.
    /// `outcome` is that of the stop hook before them.
    pub async fn before_idle(&self, turn: &TeammateTurn, mut outcome: HookOutcome) -> HookOutcome {
        let teammate = turn.name.as_str();
        let mut events: Vec<_> = turn.running.iter().map(|task| HookEvent::TaskCompleted { task, teammate }).collect();
        events.push(HookEvent::TeammateIdle { teammate });
        for event in events {
            if outcome.block.is_some() || outcome.halt.is_some() {
                break;
            }
            let mut user_messages = std::mem::take(&mut outcome.user_messages);
            outcome = self.run(event).await;
            user_messages.append(&mut outcome.user_messages);
            outcome.user_messages = user_messages;
        }
        outcome
    }
}
