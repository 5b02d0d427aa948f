//! Enforces the guards in a watched Claude Code session. The hook pauses or stops the subagents that are due.

use std::collections::HashSet;

use anyhow::Context;

use super::{SessionDirectory, SessionFollower};
use crate::{
    claude_code::{
        AgentNote,
        hook::{self, Installed},
    },
    config::{Config, Environment, Flags},
    session::{
        Agent, AgentId, Budget, Reason, Session, Status,
        guard::{self, Intervention},
    },
};

#[derive(Default)]
pub struct GuardEnforcer {
    /// The agents whose file has been looked up. The type is part of the key, as a late sidecar file may correct it.
    looked_up: HashSet<(AgentId, String)>,
}

impl GuardEnforcer {
    /// Gives new agents the budgets of their files, and pauses or stops those that are due. Returns what to tell the user.
    ///
    /// Only a screen calls this, so it also tells the hook that a screen is open.
    pub fn enforce(
        &mut self,
        directory: &SessionDirectory,
        follower: &mut SessionFollower,
    ) -> anyhow::Result<Vec<String>> {
        let home = directory.claude_home();
        home.announce_screen().context("cannot tell the hook that brood is open")?;
        let session = follower.session();
        let mut has_asked = false;
        let mut ask_hook = |agent: &Agent, request| {
            has_asked = true;
            let asked = home.add_note(&session.info.id, std::slice::from_ref(&agent.id), &request);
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
            match guard::intervention(session, agent, directory.thresholds()) {
                Some(Intervention::Pause(_)) if agent.pause.is_some() => {}
                Some(Intervention::Pause(reason)) if hook::installed(home) == Installed::Full => {
                    notices.push(format!("Pausing {} at its next tool call: {reason}.", agent.label()));
                    ask_hook(agent, AgentNote::Pause(reason))?;
                }
                Some(Intervention::Pause(reason) | Intervention::End(reason)) => {
                    notices.push(format!("Stopping {} at its next tool call: {reason}.", agent.label()));
                    ask_hook(agent, AgentNote::Stop(reason))?;
                }
                // The budget that paused this agent has been raised.
                None if agent.pause == Some(Reason::Budget) => ask_hook(agent, AgentNote::Unpause)?,
                None => {}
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
