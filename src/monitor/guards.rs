//! The guards' hands in a watched Claude Code session. Its subagents cannot be paused, so the hook stops them.

use std::collections::HashSet;

use anyhow::Context;

use super::{SessionDirectory, followed::SessionFollower};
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
    /// The agents whose file has been looked up, each with its type, which a late sidecar may correct.
    looked_up: HashSet<(AgentId, String)>,
}

impl GuardEnforcer {
    /// Gives new agents the budgets of their files and stops those that are due. Returns what to tell the user.
    pub fn patrol(
        &mut self,
        directory: &SessionDirectory,
        followed: &mut SessionFollower,
    ) -> anyhow::Result<Vec<String>> {
        let (session, mut has_marked) = (followed.session(), false);
        let mut mark = |agent: &Agent, mark| {
            has_marked = true;
            let marked = directory.claude.add_note(&session.info.id, std::slice::from_ref(&agent.id), &mark);
            marked.with_context(|| format!("cannot guard {}", agent.label()))
        };
        let in_reach = session.at_work().filter(|agent| agent.parent.is_some() && agent.status != Status::Stopping);
        let (mut config, mut told) = (None, Vec::new());
        for agent in in_reach {
            let is_new = self.looked_up.insert((agent.id.clone(), agent.spawn.agent_type.clone()));
            if is_new && agent.budget == Budget::default() {
                let config = config.get_or_insert_with(|| config_of(directory, session));
                let budget = config.agent(&agent.spawn.agent_type).map(|definition| definition.budget);
                if let Some(budget) = budget.filter(|budget| *budget != Budget::default()) {
                    mark(agent, AgentNote::Budget(budget))?;
                }
            }
            if let Some(due) = guard::intervention(session, agent, &directory.guards) {
                let (Intervention::Pause(reason) | Intervention::End(reason)) = due;
                told.push(format!("Stopping {} at its next tool call: {reason}.", agent.label()));
                mark(agent, AgentNote::Stop(reason))?;
            }
        }
        if has_marked {
            followed.touch();
        }
        Ok(told)
    }
}

fn config_of(directory: &SessionDirectory, session: &Session) -> Config {
    let cwd = directory.environment.path(&session.info.cwd);
    Config::load(&Environment { cwd, ..Environment::clone(&directory.environment) }, &Flags::default())
}
