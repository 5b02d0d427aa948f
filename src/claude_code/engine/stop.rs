//! Stopping agents, and interrupting the main conversation's turn.

use serde_json::json;

use super::{
    driver::{Driver, RequestPurpose},
    lifecycle::STOP_IS_FINAL,
};
use crate::{
    common::MAIN,
    protocol::Action,
    session::{Level, Reason, Spend, Status, format},
};

impl Driver {
    /// Carries out any of the actions that stop agents.
    pub fn stop(&mut self, action: &Action) {
        let session = self.log.session();
        let reached: Vec<_> = session.agents.iter().filter(|agent| action.stops(agent, session)).collect();
        let subagents: Vec<_> = reached.iter().filter(|agent| agent.parent.is_some() && agent.is_at_work()).collect();
        let mut spend = Spend::default();
        for agent in &subagents {
            spend.add(&agent.spend);
        }
        let count = subagents.iter().filter(|agent| !self.is_stopping(agent.index)).count();
        let reached: Vec<_> = reached.iter().map(|agent| agent.index).collect();
        let stops_main = reached.contains(&MAIN);
        let commands = self.stop_agents(&reached, Reason::User);
        if stops_main {
            self.turn.hush();
            self.interrupt();
            if self.log.session().main().is_at_work() {
                self.tasks[MAIN].ending = Some((Status::Stopped, Some(Reason::User)));
            }
        }
        if count > 0 {
            let (agents, spent) = (format::count(count, "agent"), format::spend(&spend));
            let text = format!("Stopped {agents}, which cost {spent}. This is final: {STOP_IS_FINAL}.");
            self.log.add_note(MAIN, Level::Info, text);
        } else if commands > 0 {
            self.log.add_note(MAIN, Level::Info, format!("Ended {}.", format::count(commands, "command")));
        } else if !self.is_stopping(MAIN) {
            self.log.show_toast(Level::Info, "Nothing was at work there.");
        }
    }

    /// Stops the subagents among `agents`, which has parents first, and ends the commands of them all. Claude Code
    /// would spare a stopped agent's background children, so each is named. Returns the number of commands.
    pub fn stop_agents(&mut self, agents: &[usize], reason: Reason) -> usize {
        for &index in agents {
            let agent = self.log.agent(index);
            if index != MAIN && agent.is_at_work() && !self.is_stopping(index) {
                let request = json!({"subtype": "stop_task", "task_id": agent.id});
                self.tasks[index].ending = Some((Status::Stopped, Some(reason.clone())));
                self.ask(request, RequestPurpose::Stop(index));
            }
        }
        let commands = self.claude.iter().flat_map(|claude| &claude.commands);
        let commands: Vec<_> = commands.filter(|(_, owner)| agents.contains(owner)).map(|(id, _)| id.clone()).collect();
        for id in &commands {
            self.end_command(id.as_str());
        }
        commands.len()
    }

    pub fn stop_command(&mut self, id: &str) -> Result<(), String> {
        if !self.log.session().commands.iter().any(|command| command.id == id) {
            return Err("That command has already ended.".into());
        }
        self.end_command(id);
        Ok(())
    }

    pub fn end_command(&mut self, id: &str) {
        self.ask(json!({"subtype": "stop_task", "task_id": id}), RequestPurpose::To("end a command"));
    }

    pub fn stop_answered(&mut self, index: usize, error: Option<String>) {
        if let Some(error) = error {
            let text = format!("Claude Code did not stop an agent at once ({error}). It ends at its next step.");
            return self.log.show_toast(Level::Warning, text);
        }
        // Claude Code reports the end before it answers, unless it knows no such task.
        if !self.tasks[index].is_unannounced
            && let Some((status, reason)) = self.tasks[index].ending.take()
        {
            self.end_run(index, status, reason);
        }
    }

    /// Esc: the main conversation's turn and the agents that it waits for, but nothing in the background.
    pub fn interrupt(&mut self) {
        self.interrupt_shells();
        if !self.turn.is_due() || self.is_stopping(MAIN) {
            return;
        }
        let session = self.log.session();
        let is_foreground = |agent| session.lineage(agent).all(|above| !above.spawn.background);
        let foreground: Vec<_> =
            session.at_work().filter(|agent| is_foreground(agent)).map(|agent| agent.index).collect();
        for index in foreground {
            self.tasks[index].ending = Some((Status::Stopped, Some(Reason::User)));
        }
        let waiting = self.turn.waiting_ids();
        let Some(connection) = self.connection() else { return };
        if !connection.is_ready() {
            for uuid in &waiting {
                connection.withdraw(uuid);
            }
            return self.give_back_prompts();
        }
        for uuid in waiting {
            let request = json!({"subtype": "cancel_async_message", "message_uuid": uuid});
            connection.request(request, RequestPurpose::To("take back a prompt"));
        }
        connection.request(json!({"subtype": "interrupt"}), RequestPurpose::To("interrupt the turn"));
    }
}
