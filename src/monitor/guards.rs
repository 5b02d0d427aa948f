//! Enforces the guards in a watched Claude Code session. Its subagents cannot be paused, so the hook stops them.

use std::collections::HashSet;

use anyhow::Context;

use super::{SessionDirectory, SessionFollower};
use crate::{
    claude_code::AgentNote,
    config::{Config, Environment, Flags},
    session::{
        Agent, AgentId, Budget, Session, Status,
        guard::{self, Intervention},
    },
};

#[derive(Default)]
pub struct GuardEnforcer {
    /// The agents whose file has been looked up. The type is part of the key, as a late sidecar file may correct it.
    looked_up: HashSet<(AgentId, String)>,
}

impl GuardEnforcer {
    /// Gives new agents the budgets of their files and stops those that are due. Returns what to tell the user.
    pub fn enforce(
        &mut self,
        directory: &SessionDirectory,
        follower: &mut SessionFollower,
    ) -> anyhow::Result<Vec<String>> {
        let session = follower.session();
        let mut has_asked = false;
        let mut ask_hook = |agent: &Agent, request| {
            has_asked = true;
            let asked = directory.claude_home().add_note(&session.info.id, std::slice::from_ref(&agent.id), &request);
            asked.with_context(|| format!("cannot guard {}", agent.label()))
        };
        let mut config = None;
        let mut notices = Vec::new();
        for agent in session.at_work().filter(|agent| agent.parent.is_some() && agent.status != Status::Stopping) {
            let is_new = self.looked_up.insert((agent.id.clone(), agent.spawn.agent_type.clone()));
            if is_new && agent.budget == Budget::default() {
                let config = config.get_or_insert_with(|| config_of(directory, session));
                if let Some(definition) = config.agent(&agent.spawn.agent_type)
                    && definition.budget != Budget::default()
                {
                    ask_hook(agent, AgentNote::Budget(definition.budget))?;
                }
            }
            if let Some(due) = guard::intervention(session, agent, directory.thresholds()) {
                let (Intervention::Pause(reason) | Intervention::End(reason)) = due;
                notices.push(format!("Stopping {} at its next tool call: {reason}.", agent.label()));
                ask_hook(agent, AgentNote::Stop(reason))?;
            }
        }
        if has_asked {
            follower.mark_changed();
        }
        Ok(notices)
    }
}

fn config_of(directory: &SessionDirectory, session: &Session) -> Config {
    let environment = directory.environment();
    let cwd = environment.path(&session.info.cwd);
    Config::load(&Environment { cwd, ..environment.clone() }, &Flags::default())
}
