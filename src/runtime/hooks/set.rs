//! The hooks in force for one agent.

use std::sync::Arc;

use super::{HookContext, HookEvent, HookOutcome};
use crate::{config::Hooks, session::ToolUse};

/// The hooks in force for one agent.
#[derive(Clone)]
pub struct HookSet {
    sets: Vec<Arc<Hooks>>,
    context: HookContext,
    /// The agent's own, where the context has the session's.
    transcript_path: String,
}

impl HookSet {
    pub fn new(sets: Vec<Arc<Hooks>>, context: HookContext, transcript_path: String) -> Self {
        Self { sets, context, transcript_path }
    }

    pub async fn run(&self, event: HookEvent<'_>) -> HookOutcome {
        super::run(&self.sets, &self.context, event).await
    }

    pub async fn after(&self, call: &ToolUse, result: &str, is_error: bool) -> HookOutcome {
        let (tool, input, id) = (call.name.as_str(), &call.input, call.id.as_str());
        match is_error {
            true => self.run(HookEvent::PostToolUseFailure { tool, input, id, error: result }).await,
            false => self.run(HookEvent::PostToolUse { tool, input, id, response: result }).await,
        }
    }

    pub async fn at_stop(&self, active: bool, last_message: &str) -> HookOutcome {
        let transcript_path = &self.transcript_path;
        match self.context.agent {
            Some(_) => self.run(HookEvent::SubagentStop { active, last_message, transcript_path }).await,
            None => self.run(HookEvent::Stop { active, last_message }).await,
        }
    }
}
