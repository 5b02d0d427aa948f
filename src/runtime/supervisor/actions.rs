//! What the user asks of a session.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    protocol::{Action, Change, RECENT_BYTES},
    runtime::{
        MAIN,
        agent::{
            spawn::{FORK, SpawnRequest},
            worker::Phase,
        },
        calls::CallState,
        context::report::{self, notice},
    },
    session::{Block, Event, Level, Origin, Reason},
    store::RewindRequest,
    tools::{self, Output},
};

impl Supervisor {
    /// Carries out a user's action, or says in a toast why not.
    pub fn act(&mut self, action: Action) {
        if let Some(rewind) = &mut self.running_rewind {
            return rewind.postpone(action);
        }
        self.unsettled |= action.asks_for_work();
        if let Err(why) = self.try_action(action) {
            self.log.show_toast(Level::Warning, why);
        }
    }

    fn try_action(&mut self, action: Action) -> Result<(), String> {
        if !action.only_looks_or_stops()
            && let Err(error) = self.read_main_history()
        {
            if let Action::Say { text, .. } = action {
                self.log.send_change(Change::Draft(text));
            }
            return Err(format!("Cannot read the session's transcript: {error}"));
        }
        match action {
            Action::Say { agent, text } => self.say(self.log.index_of(&agent)?, text)?,
            Action::TakeBack(agent) => self.take_back(self.log.index_of(&agent)?)?,
            Action::Shell(command) => self.run_shell(command),
            Action::Fork(task) | Action::RunAgent { task, .. } if task.trim().is_empty() => {
                return Err("Say what the task is.".into());
            }
            Action::Fork(_) | Action::RunAgent { .. } if self.workers[MAIN].conversation.is_none() => {
                self.deferred.push(action);
                if matches!(self.workers[MAIN].run.phase(), Phase::Idle) {
                    self.start_run(MAIN);
                }
            }
            Action::Fork(task) => self.spawn_for_user(FORK, &task)?,
            Action::RunAgent { agent_type, task } => self.spawn_for_user(&agent_type, &task)?,
            Action::Interrupt => self.interrupt(),
            Action::Stop(_) | Action::StopSubagents | Action::StopBackground => {
                if let Action::Stop(agent) = &action {
                    self.log.index_of(agent)?;
                }
                // Agents that have ended are included, since processes that they started may still run.
                let hit = self.log.session().agents.iter().filter(|agent| action.stops(agent, self.log.session()));
                self.stop(&hit.map(|agent| agent.index).collect::<Vec<_>>(), Reason::User);
            }
            Action::StopCommand(id) => self.stop_command(&id)?,
            Action::Pause(agent) => self.pause(self.log.index_of(&agent)?)?,
            Action::Unpause(agent) => self.unpause(self.log.index_of(&agent)?)?,
            Action::Resume(agent) => self.resume_for_user(self.log.index_of(&agent)?)?,
            Action::ResumeInterrupted => self.resume_interrupted()?,
            Action::SetDetachedCap(cap) if cap == self.log.session().detached_cap_usd => {}
            Action::SetDetachedCap(cap) => {
                self.record_event(MAIN, Event::DetachedCapSet(cap));
                self.advance_subtree(MAIN);
            }
            Action::Background => self.send_to_background()?,
            Action::Answer { id, answer } => self.question_answered(id, answer),
            Action::SetBudget { agent, budget } => {
                let index = self.log.index_of(&agent)?;
                self.record_event(index, Event::BudgetSet(budget));
                self.advance_subtree(index);
            }
            Action::SetTurnLimit { agent, limit } => {
                self.record_event(self.log.index_of(&agent)?, Event::TurnLimitSet(limit))
            }
            Action::SetMode(mode) => _ = self.set_mode(mode),
            Action::SetSandbox(is_on) => self.choose_sandbox(is_on)?,
            Action::SetModel(name) => {
                self.config.choose_model(name);
                self.update_main_model();
                self.refresh_status_line();
            }
            Action::SetEffort(effort) => {
                self.config.choose_effort(effort);
                self.update_main_model();
            }
            Action::AddFolder(folder) => self.add_folder(&folder)?,
            Action::Revoke(rule) => self.revoke(rule),
            Action::Clear => self.clear()?,
            Action::Compact { agent, focus } => self.ask_to_compact(self.log.index_of(&agent)?, focus)?,
            Action::PreviewRewind { prompt } => self.preview_rewind(prompt),
            Action::Rewind { prompt, conversation, files, overwrite } => {
                let prompt_count = self.log.session().prompts.len();
                self.rewind(RewindRequest { prompt, prompt_count, conversation, files, overwrite })?
            }
            Action::CreateAgent { name, from } => self.create_agent(&name, from)?,
            Action::LoadTranscript(agent) => self.log.load_transcript(agent, RECENT_BYTES),
            Action::LoadEarlier { agent, bytes } => self.log.load_transcript(agent, bytes),
            Action::UnloadTranscript(_) => {}
            Action::LoadCatalog => self.send_catalog(),
            Action::PreviewOpening => self.preview_opening(),
            Action::LoadRecords => self.log.load_records(),
            Action::KeepQuestion(_) | Action::HandBack(_) => {}
            Action::SettleWorktree { agent, fate } => self.settle_worktree(self.log.index_of(&agent)?, fate)?,
            Action::Terminate | Action::InstallHook => return Err("This session runs here: stop main, or quit.".into()),
        }
        Ok(())
    }

    fn say(&mut self, index: usize, text: String) -> Result<(), String> {
        self.unsettled = true;
        if text.trim().is_empty() {
            return Err("The prompt is empty.".into());
        }
        if !self.log.agent(index).is_at_work()
            && let Err(why) = self.resume(index, None)
        {
            self.log.send_change(Change::Draft(text));
            return Err(why);
        }
        self.workers[index].prompts.push(text);
        if self.workers[index].run.is_in_turn() {
            self.send_queue(index);
        }
        if self.log.unpause_for_words(index) {
            self.advance_subtree(MAIN);
        }
        if self.log.session().pause_on(self.log.agent(index)).is_some() {
            self.send_queue(index);
            self.log.show_toast(Level::Info, "The agent is paused, and reads this once you unpause it.");
        }
        self.due.insert(index);
        Ok(())
    }

    fn take_back(&mut self, index: usize) -> Result<(), String> {
        if matches!(self.workers[index].run.phase(), Phase::Preparing) {
            return Err("Too late: the agent is reading that prompt.".into());
        }
        self.give_back_prompts(index);
        Ok(())
    }

    /// A `!` command is the user's own, so no rule applies. The model sees it with its next turn.
    fn run_shell(&mut self, command: String) {
        let id = format!("!{}", uuid::Uuid::new_v4());
        let mut context = self.tool_context(MAIN, true);
        context.progress = Arc::new(self.command_output_sender(MAIN, &id));
        let key = id.clone();
        self.record_event(MAIN, Event::CommandStarted { id: id.clone(), command: command.clone() });
        let task = self.spawn_session_task(async move {
            let output = tools::run_users_command(&context, &command).await;
            SupervisorMessage::ShellEnded { index: MAIN, id, block: Block::text(Origin::Shell, output) }
        });
        self.workers[MAIN].shells.insert(key, AbortOnDropHandle::new(task));
        self.openings.forget_workspace();
    }

    fn spawn_for_user(&mut self, agent_type: &str, task: &str) -> Result<(), String> {
        let child = self.spawn(SpawnRequest::from_user(agent_type, task))?;
        self.add_note(MAIN, Level::Info, format!("Started in the background: {}", self.log.agent(child).label()));
        Ok(())
    }

    fn resume_for_user(&mut self, index: usize) -> Result<(), String> {
        let agent = self.log.agent(index);
        if agent.is_at_work() || index == MAIN && self.workers[MAIN].conversation.is_none() {
            return Err("Only an agent that has ended can be resumed.".into());
        }
        self.resume(index, None)?;
        self.queue_mail(index, notice("The user asks you to go on with your task from where you stopped."), true);
        Ok(())
    }

    /// Resumes the agents that the end of the last process cut off. Each parent is told which children go on.
    fn resume_interrupted(&mut self) -> Result<(), String> {
        let interrupted: Vec<_> = self.log.session().interrupted().map(|agent| agent.index).collect();
        if interrupted.is_empty() {
            return Err("No agent was interrupted.".into());
        }
        for index in interrupted {
            // An agent that answers once cannot be resumed. Its parent has been told so, and can start another.
            if self.log.agent(index).spawn.one_shot {
                continue;
            }
            let children = self.log.agent(index).children.iter().map(|&child| self.log.agent(child));
            let going_on: Vec<_> = children.filter(|child| child.is_at_work()).map(|child| child.id.as_str()).collect();
            let mut text = "brood's process ended, and the user asks you to go on from where you stopped.".to_owned();
            if !going_on.is_empty() {
                text += &format!(
                    " These agents are at work again and will report, so do not replace them: {}.",
                    going_on.join(", ")
                );
            }
            match self.resume(index, None) {
                Ok(()) => self.queue_mail(index, notice(&text), true),
                Err(why) => self.log.show_toast(Level::Warning, why),
            }
        }
        Ok(())
    }

    /// Records the end of each background command that no worker holds any more, however it came to end.
    pub fn record_ended_commands(&mut self) {
        let mut ended = Vec::new();
        for command in &self.log.session().commands {
            if let Some(owner) = self.log.session().agent(&command.agent)
                && !self.workers[owner.index].shells.contains_key(&command.id)
            {
                ended.push((owner.index, command.id.clone()));
            }
        }
        for (index, id) in ended {
            self.record_event(index, Event::CommandEnded { id });
        }
    }

    fn pause(&mut self, index: usize) -> Result<(), String> {
        self.log.pause(index)?;
        self.advance_subtree(index);
        Ok(())
    }

    fn unpause(&mut self, index: usize) -> Result<(), String> {
        // The agent's parent may be waiting with it at the spawn limit.
        self.due.extend(self.log.agent(index).parent);
        self.advance_subtree(index);
        self.log.unpause(index)
    }

    fn send_to_background(&mut self) -> Result<(), String> {
        let children = self.waits.awaited_by(MAIN).map(|child| self.log.agent(child));
        let awaited = children.filter(|child| !child.spawn.background);
        let awaited: Vec<_> = awaited
            .filter_map(|child| Some((child.index, child.spawn.call.clone()?, report::launched(child))))
            .collect();
        if awaited.is_empty() {
            return Err("No agent is working in the foreground.".into());
        }
        for (child, call, text) in awaited {
            if self.step(MAIN, &call).is_some_and(|step| step.state == CallState::Delegated) {
                self.record_event(child, Event::Backgrounded);
                self.answer(MAIN, &call, Output::text(text));
            }
        }
        Ok(())
    }
}
