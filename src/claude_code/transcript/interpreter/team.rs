//! Follows a team: the mail between its members, their task list, and who is still there.

use std::collections::HashMap;

use super::Interpreter;
use crate::{
    claude_code::transcript::{
        parentage::MAIN,
        step::AgentCallResult,
        team::{MailKind, TeamCall, TeamMail},
    },
    session::{AgentId, Event, LEAD_NAME, Millis, Reason, Status, Task},
};

#[derive(Default)]
pub struct TeamState {
    /// The name of the team that the latest teammate joined.
    pub name: Option<String>,
    /// How many teammates were started in panes, and when the latest was.
    pub panes: usize,
    pub last_pane_at: Millis,
    /// For each sender and addressee, how many more messages were seen sent than received. A message is in both of their
    /// transcripts, either of which may be read first or be missing, and it must count once.
    in_transit: HashMap<(usize, usize), i64>,
}

impl TeamState {
    pub(super) fn note_spawn(&mut self, at: Millis, outcome: &AgentCallResult) {
        if outcome.team.is_some() {
            self.name.clone_from(&outcome.team);
        }
        if outcome.is_in_pane {
            self.panes += 1;
            self.last_pane_at = at;
        }
    }
}

impl Interpreter {
    /// The agent that a call means by an id, by a teammate's name, or by `name@team`.
    pub(super) fn addressee(&self, address: &str) -> Option<usize> {
        if let Some(index) = self.parentage.index_of(&AgentId::new(address)) {
            return Some(index);
        }
        let name = address.trim_start_matches('@').split('@').next()?;
        if name == LEAD_NAME {
            return Some(MAIN);
        }
        self.parentage.index_of(&self.session.teammates().rfind(|teammate| teammate.address() == name)?.id)
    }

    pub(super) fn receive_mail(&mut self, index: usize, at: Millis, mail: Vec<TeamMail>) {
        for TeamMail { from: name, text, kind } in mail {
            let Some(sender) = self.addressee(&name) else { continue };
            self.emit_spawn(sender, at);
            let from = self.parentage.nodes[sender].id.clone();
            self.outlines[index].senders.insert(name, from.clone());
            match kind {
                MailKind::Words if self.count_in_transit(sender, index, -1) < 0 => {
                    self.emit(index, at, Event::Messaged { from, text });
                }
                MailKind::Idle(Some(text)) => self.emit(sender, at, Event::Reported { text }),
                MailKind::Farewell if self.agent(sender).spawn.teammate => self.dismiss(sender, at),
                _ => {}
            }
        }
        if !self.agent(index).unread_messages.is_empty() {
            self.emit(index, at, Event::MessagesRead);
        }
    }

    fn count_in_transit(&mut self, from: usize, to: usize, change: i64) -> i64 {
        let count = self.team.in_transit.entry((from, to)).or_default();
        *count += change;
        *count
    }

    pub(super) fn apply_team_call(&mut self, index: usize, at: Millis, call: TeamCall) {
        match call {
            TeamCall::Sent { to, text } => {
                let Some(to) = self.addressee(&to) else { return };
                self.emit_spawn(to, at);
                // A message to any other agent resumes it, and is not delivered as mail.
                let is_mail = self.agent(to).spawn.teammate || to == MAIN && self.agent(index).spawn.teammate;
                if is_mail && self.count_in_transit(index, to, 1) > 0 {
                    self.emit(to, at, Event::Messaged { from: self.parentage.nodes[index].id.clone(), text });
                }
            }
            TeamCall::TaskCreated(task) => self.set_task(index, at, task),
            TeamCall::TaskUpdated(update) => {
                let id = update.task_id();
                let Some(task) = self.session.tasks.get(&id).cloned() else { return };
                for blocked in &update.add_blocks {
                    if let Some(mut blocked) = self.session.tasks.get(blocked).cloned()
                        && !blocked.blocked_by.contains(&id)
                    {
                        blocked.blocked_by.push(id.clone());
                        self.set_task(index, at, blocked);
                    }
                }
                match update.applied_to(task, self.agent(index).address()) {
                    Some(task) => self.set_task(index, at, task),
                    None => self.emit(index, at, Event::TaskDeleted { id }),
                }
            }
        }
    }

    /// Creates or changes a task on behalf of the agent at `index`, unless the list has it so already.
    pub fn set_task(&mut self, index: usize, at: Millis, task: Task) {
        if self.session.tasks.get(&task.id) != Some(&task) {
            self.emit(index, at, Event::TaskSet(task));
        }
    }

    /// The teammates that are at work or idle.
    pub fn teammates_present(&self) -> Vec<usize> {
        let present = self.session.teammates().filter(|teammate| !teammate.status.is_end());
        present.filter_map(|teammate| self.parentage.index_of(&teammate.id)).collect()
    }

    /// When a teammate last showed that it is there.
    pub fn last_active(&self, index: usize) -> Millis {
        self.states[index].last_active
    }

    /// Ends a teammate that was shut down, or whose team ended while it was idle.
    pub(super) fn dismiss(&mut self, index: usize, at: Millis) {
        self.states[index].is_leaving = true;
        self.finish(index, at, Status::Done, None, None);
        self.states[index].closed = Some(at);
    }

    /// Ends a teammate that is gone although no line says so.
    pub fn lose_teammate(&mut self, index: usize, how: TeammateLoss) {
        let at = self.states[index].last_active;
        match how {
            _ if self.states[index].is_leaving => self.dismiss(index, at),
            TeammateLoss::TeamEnded if self.agent(index).is_idle() => self.dismiss(index, at),
            TeammateLoss::Removed => self.finish(index, at, Status::Stopped, None, None),
            TeammateLoss::TeamEnded | TeammateLoss::Died => {
                self.finish(index, at, Status::Interrupted, Some(Reason::ProcessEnded), None);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum TeammateLoss {
    /// The teammate belongs to an earlier process of its lead.
    TeamEnded,
    /// The team no longer lists the teammate.
    Removed,
    /// The process in the teammate's pane is gone.
    Died,
}
