//! The status of each agent at work, worked out from what it waits for, and the end of the main conversation's run.

use super::driver::Driver;
use crate::{
    common::MAIN,
    protocol::Change,
    session::{Agent, Reason, Status},
};

impl Driver {
    pub fn update_statuses(&mut self) {
        let subagents = self.log.session().at_work().filter(|agent| agent.parent.is_some());
        let statuses: Vec<_> = subagents.map(|agent| (agent.index, self.working_status(agent))).collect();
        let has_subagents = !statuses.is_empty();
        for (index, (status, reason)) in statuses {
            self.log.set_status(index, status, reason);
        }
        let main = self.log.session().main();
        if self.turn.is_due() || self.gates.reason(MAIN).is_some() {
            let (status, reason) = self.working_status(main);
            return self.log.set_status(MAIN, status, reason);
        }
        let (is_at_work, is_done) = (main.is_at_work(), main.status == Status::Done);
        // Claude Code is still busy between a report's arrival and the turn that reads it.
        let is_busy = self.claude.as_ref().is_some_and(|claude| claude.is_busy);
        match self.tasks[MAIN].ending.take() {
            Some((status, reason)) if is_at_work => self.end_run(MAIN, status, reason),
            _ if has_subagents && (is_at_work || is_done) => {
                self.log.set_status(MAIN, Status::Waiting, Some(Reason::Children));
            }
            _ if is_at_work && !is_busy => self.end_run(MAIN, Status::Done, None),
            _ => {}
        }
    }

    fn working_status(&self, agent: &Agent) -> (Status, Option<Reason>) {
        let session = self.log.session();
        let is_delegated = |call: &str| {
            let mut children = agent.children.iter().rev().map(|&child| &session.agents[child]);
            children.any(|child| child.is_at_work() && child.spawn.call.as_deref() == Some(call))
        };
        if self.is_stopping(agent.index) {
            (Status::Stopping, None)
        } else if self.approvals.is_asking(agent.index) {
            (Status::Waiting, Some(Reason::Approval))
        } else if let Some(reason) = self.gates.reason(agent.index) {
            (if *reason == Reason::SpawnLimit { Status::Waiting } else { Status::Paused }, Some(reason.clone()))
        } else if let Some(reason) = &self.tasks[agent.index].wait {
            (Status::Waiting, Some(reason.clone()))
        } else if !agent.open_calls.is_empty() && agent.open_calls.iter().all(|call| is_delegated(&call.id)) {
            (Status::Waiting, Some(Reason::Children))
        } else {
            (Status::Running, None)
        }
    }

    pub fn is_stopping(&self, index: usize) -> bool {
        matches!(self.tasks[index].ending, Some((Status::Stopped, _)))
    }

    pub fn state_changed(&mut self, is_busy: bool) {
        let Some(claude) = &mut self.claude else { return };
        claude.is_busy = is_busy;
        if is_busy || !claude.commands.is_empty() {
            return;
        }
        // No hook tells of such an agent's failure, and by now its workflow is over.
        let unannounced = self.log.session().at_work().filter(|agent| self.tasks[agent.index].is_unannounced);
        for index in unannounced.map(|agent| agent.index).collect::<Vec<_>>() {
            self.end_run(index, Status::Interrupted, None);
        }
    }

    pub fn report_settled(&mut self) {
        let is_busy =
            self.claude.as_ref().is_some_and(|claude| claude.is_busy || claude.plugin.open_orders().next().is_some());
        if !is_busy && self.log.session().at_work().len() == 0 && self.turn.take_unsettled() {
            self.log.send_change(Change::Settled);
        }
    }
}
