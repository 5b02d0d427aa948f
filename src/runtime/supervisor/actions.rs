//! What the user asks of a session.

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    protocol::{Action, Change},
    runtime::{
        agent::{
            spawn::{FORK, SpawnRequest},
            worker::Phase,
        },
        calls::CallState,
        context::report::{self, notice},
        worktree,
    },
    session::{AgentId, Block, Event, Level, Origin, Reason, format, guard},
    tools::{self, Output},
};

impl Supervisor {
    pub fn act(&mut self, action: Action) {
        if let Some(rewind) = &mut self.running_rewind {
            return rewind.postpone(action);
        }
        if let Err(why) = self.try_action(action) {
            self.show_toast(Level::Warning, why);
        }
    }

    pub fn place(&self, id: &AgentId) -> Result<usize, String> {
        self.session.agent(id).map(|agent| agent.index).ok_or_else(|| format!("There is no agent {id}."))
    }

    fn subtree(&self, index: usize) -> Vec<usize> {
        self.session.subtree(&self.session.agents[index]).map(|agent| agent.index).collect()
    }

    fn try_action(&mut self, action: Action) -> Result<(), String> {
        match action {
            Action::Say { agent, text } => self.say(self.place(&agent)?, text)?,
            Action::Shell(command) => self.run_shell(command),
            Action::Fork(task) | Action::RunAgent { task, .. } if task.trim().is_empty() => {
                return Err("Say what the task is.".into());
            }
            Action::Fork(_) | Action::RunAgent { .. } if self.workers[0].conversation.is_none() => {
                self.deferred.push(action);
                if matches!(self.workers[0].run.phase, Phase::Idle) {
                    self.start_run(0);
                }
            }
            Action::Fork(task) => self.spawn_for_user(FORK, &task)?,
            Action::RunAgent { agent_type, task } => self.spawn_for_user(&agent_type, &task)?,
            Action::Interrupt => self.interrupt(),
            Action::Stop(agent) => self.stop(&self.subtree(self.place(&agent)?), Reason::User),
            Action::StopSubagents => self.stop(&self.subtree(0)[1..], Reason::User),
            Action::StopBackground => {
                let is_behind = |index: &usize| {
                    self.session.lineage(&self.session.agents[*index]).any(|agent| agent.spawn.background)
                };
                self.stop(&self.subtree(0).into_iter().filter(is_behind).collect::<Vec<_>>(), Reason::User);
            }
            Action::Pause(agent) => self.pause(self.place(&agent)?)?,
            Action::Release(agent) => self.release(self.place(&agent)?)?,
            Action::Resume(agent) => self.resume_for_user(self.place(&agent)?)?,
            Action::Background => self.send_to_background()?,
            Action::Answer { id, answer } => self.question_answered(id, answer),
            Action::SetBudget { agent, budget } => {
                let index = self.place(&agent)?;
                self.record_event(index, Event::BudgetSet(budget));
                self.advance_subtree(index);
            }
            Action::SetTurnLimit { agent, limit } => self.record_event(self.place(&agent)?, Event::TurnLimitSet(limit)),
            Action::SetMode(mode) => self.set_mode(mode),
            Action::SetModel(name) => {
                self.model_choice = name;
                self.update_main_model();
                self.refresh_status_line();
            }
            Action::Clear => self.clear()?,
            Action::Compact { agent, focus } => self.ask_to_compact(self.place(&agent)?, focus)?,
            Action::PreviewRewind { prompt } => self.preview_rewind(prompt),
            Action::Rewind { prompt, conversation, files, overwrite } => {
                self.rewind(prompt, conversation, files, overwrite)?
            }
            Action::CreateAgent { name, from } => self.create_agent(&name, from)?,
            Action::LoadTranscript(agent) => {
                let entries =
                    self.journal.transcript(&agent).map_err(|error| format!("Cannot read the transcript: {error}"))?;
                self.send_change(Change::Transcript { agent, entries });
            }
            Action::UnloadTranscript(_) => {}
            Action::LoadCatalog => self.send_catalog(),
            Action::PreviewOpening => self.preview_opening(),
            Action::LoadRecords => {
                self.send_change(Change::Records(
                    self.journal.records().map_err(|error| format!("Cannot read the journal: {error}"))?,
                ));
            }
            Action::LoadWorktreeDiff(agent) => {
                let kept =
                    self.session.agents[self.place(&agent)?].worktree.clone().ok_or("That agent has no worktree.")?;
                let scope = self.session_scope();
                self.spawn_session_task(async move {
                    let (diff, merge_command) = worktree::diff(&scope, &kept).await;
                    SupervisorMessage::Change(Change::WorktreeDiff { agent, diff, merge_command })
                });
            }
            Action::Terminate | Action::InstallHook => return Err("This session runs here: stop main, or quit.".into()),
        }
        Ok(())
    }

    fn say(&mut self, index: usize, text: String) -> Result<(), String> {
        self.unsettled = true;
        if text.trim().is_empty() {
            return Err("The prompt is empty.".into());
        }
        if !self.session.agents[index].is_at_work()
            && let Err(why) = self.resume(index, None)
        {
            self.send_change(Change::Draft(text));
            return Err(why);
        }
        self.workers[index].prompts.push(text);
        if !matches!(self.workers[index].run.phase, Phase::Idle | Phase::Awaiting) {
            self.send_queue(index);
        }
        // A loop and a spawn storm wait for a word from the user, and this is one.
        let waits_for_user = |agent: &&crate::session::Agent| match agent.held {
            Some(Reason::Loop) => agent.index == index,
            Some(Reason::SpawnLimit) => self.session.lineage(agent).any(|above| above.index == index),
            _ => false,
        };
        let held: Vec<_> = self.session.at_work().filter(waits_for_user).map(|agent| agent.index).collect();
        held.iter().for_each(|&held| self.lift_pause(held));
        // The count of spawns starts again now, as main may not read these words until the storm is over.
        if index == 0 && !held.is_empty() && self.session.main().held.is_none() {
            self.lift_pause(0);
        }
        if self.session.hold_on(&self.session.agents[index]).is_some() {
            self.send_queue(index);
            self.show_toast(Level::Info, "It is paused, and reads this once you release it.");
        }
        self.due.insert(index);
        Ok(())
    }

    /// A `!` command is the user's own, so no rule applies. The model sees it with its next turn.
    fn run_shell(&mut self, command: String) {
        self.add_note(0, Level::Info, format!("Running `{command}`; Esc interrupts it."));
        let (context, id) = (self.tool_context(0, true), format!("!{}", self.next_number()));
        let key = id.clone();
        let task = self.spawn_session_task(async move {
            let output = tools::run(&context, "Bash", &json!({"command": command, "timeout": 600_000})).await;
            SupervisorMessage::ShellEnded {
                index: 0,
                id,
                block: Block::text(Origin::Shell, format!("! {command}\n{}", output.content.text())),
            }
        });
        self.workers[0].shells.insert(key, AbortOnDropHandle::new(task));
        self.openings.forget_workspace();
    }

    fn spawn_for_user(&mut self, agent_type: &str, task: &str) -> Result<(), String> {
        let child = self.spawn(SpawnRequest::from_user(agent_type, task))?;
        self.add_note(0, Level::Info, format!("Started in the background: {}", self.session.agents[child].label()));
        Ok(())
    }

    fn resume_for_user(&mut self, index: usize) -> Result<(), String> {
        let agent = &self.session.agents[index];
        if agent.is_at_work() || index == 0 && self.workers[0].conversation.is_none() {
            return Err("Only an agent that has ended can be resumed.".into());
        }
        self.resume(index, None)?;
        self.queue_mail(index, notice("The user asks you to go on with your task from where you stopped."), true);
        Ok(())
    }

    fn pause(&mut self, index: usize) -> Result<(), String> {
        if index != 0 && !self.session.agents[index].is_at_work() {
            return Err("It has already ended.".into());
        }
        self.record_event(index, Event::Held(Reason::User));
        self.advance_subtree(index);
        Ok(())
    }

    fn release(&mut self, index: usize) -> Result<(), String> {
        for member in self.subtree(index) {
            let agent = &self.session.agents[member];
            if agent.held.is_some() || member == 0 {
                self.lift_pause(member);
            }
        }
        let agent = &self.session.agents[index];
        if let Some(holder) =
            self.session.lineage(agent).find(|above| above.held.as_ref().is_some_and(|why| *why != Reason::Loop))
        {
            return Err(format!("It is held with {}; release that one.", holder.label()));
        }
        match guard::spent_budget(&self.session, agent) {
            Some(owner) => Err(format!(
                "The budget of {} is spent ({}); raise it to go on.",
                owner.label(),
                format::budget(&owner.budget, &owner.subtree)
            )),
            None => Ok(()),
        }
    }

    fn lift_pause(&mut self, index: usize) {
        self.record_event(index, Event::Released);
        // Its parent may wait for this, at the spawn limit.
        self.due.extend(self.session.agents[index].parent);
        self.advance_subtree(index);
    }

    fn send_to_background(&mut self) -> Result<(), String> {
        let children = self.workers[0].expects.iter().map(|&child| &self.session.agents[child]);
        let awaited = children.filter(|child| !child.spawn.background);
        let awaited: Vec<_> = awaited
            .filter_map(|child| Some((child.index, child.spawn.call.clone()?, report::launched(child))))
            .collect();
        if awaited.is_empty() {
            return Err("No agent is working in the foreground.".into());
        }
        for (child, call, text) in awaited {
            if self.step(0, &call).is_some_and(|step| step.state == CallState::Delegated) {
                self.record_event(child, Event::Backgrounded);
                self.answer(0, &call, Output::text(text));
            }
        }
        Ok(())
    }
}
