//! What the user asks of a session.

use serde_json::{Value, json};

use super::{
    driver::{Driver, RequestPurpose},
    lifecycle::{STOP_IS_FINAL, WITHOUT_PLUGIN},
    plugin::PluginOrder,
    tree::FORK,
};
use crate::{
    common::{self, MAIN},
    config::AgentDefinition,
    protocol::{Action, AgentSeed, Change, RECENT_BYTES, Scope},
    session::{Event, Level, Mode, Status, format},
    store::RewindRequest,
};

const GO_ON: &str = "Go on with your task from where you stopped.";

impl Driver {
    pub fn act(&mut self, action: Action) {
        if let Some(postponed) = &mut self.postponed {
            return postponed.push(action);
        }
        if action.asks_for_work() {
            self.turn.unsettle();
        }
        if let Err(why) = self.try_action(action) {
            self.log.show_toast(Level::Warning, why);
        }
    }

    fn try_action(&mut self, action: Action) -> Result<(), String> {
        match action {
            Action::Say { agent, text } => {
                let said = self.log.index_of(&agent).and_then(|index| self.say(index, &text));
                said.inspect_err(|_| self.give_back(&[text]))?;
            }
            Action::TakeBack(agent) => self.take_back(self.log.index_of(&agent)?),
            Action::Shell(command) => self.run_shell(command),
            Action::Fork(task) => self.spawn_for_user(FORK, task)?,
            Action::RunAgent { agent_type, task } => self.spawn_for_user(&agent_type, task)?,
            Action::Interrupt => self.interrupt(),
            Action::Stop(_) | Action::StopSubagents | Action::StopBackground => self.stop(&action),
            Action::StopCommand(id) => self.stop_command(&id)?,
            Action::Pause(agent) => self.log.pause(self.log.index_of(&agent)?)?,
            Action::Unpause(agent) => self.log.unpause(self.log.index_of(&agent)?)?,
            Action::Resume(agent) => self.resume(self.log.index_of(&agent)?)?,
            Action::ResumeInterrupted => self.resume_interrupted()?,
            Action::Background => self.send_to_background()?,
            Action::Answer { id, answer } => self.question_answered(id, answer),
            Action::SetBudget { agent, budget } => {
                self.log.record_event(self.log.index_of(&agent)?, Event::BudgetSet(budget));
            }
            Action::SetTurnLimit { agent, limit } => self.set_turn_limit(self.log.index_of(&agent)?, limit)?,
            Action::SetDetachedCap(cap) if cap == self.log.session().detached_cap_usd => {}
            Action::SetDetachedCap(cap) => self.log.record_event(MAIN, Event::DetachedCapSet(cap)),
            Action::SetMode(mode) => {
                let request = json!({"subtype": "set_permission_mode", "mode": mode});
                self.ensure_claude()?.connection.request(request, RequestPurpose::Mode(mode));
            }
            Action::SetSandbox(is_on) => self.choose_sandbox(is_on)?,
            Action::SetModel(name) => {
                let request = json!({"subtype": "set_model", "model": name});
                self.ensure_claude()?.connection.request(request, RequestPurpose::Model(name));
            }
            Action::SetEffort(effort) => self.set_effort(effort),
            Action::AddFolder(folder) => self.add_folder(&folder)?,
            Action::Revoke(rule) => self.revoke(rule),
            Action::Clear if self.turn.is_due() => return Err("Interrupt the turn with Esc first.".into()),
            Action::Clear => self.send_command("/clear")?,
            Action::Compact { agent, focus } if agent.is_main() => {
                self.send_command(format!("/compact {}", focus.unwrap_or_default()).trim_end())?;
            }
            Action::Compact { .. } => {
                return Err("Claude Code compacts a subagent only when its window is full.".into());
            }
            Action::PreviewRewind { prompt } => {
                let preview = self.log.rewind_previewer(prompt);
                self.in_background(preview, Self::publish);
            }
            Action::Rewind { prompt, conversation, files, overwrite } => {
                let prompt_count = self.log.session().prompts.len();
                self.rewind(RewindRequest { prompt, prompt_count, conversation, files, overwrite })?;
            }
            Action::CreateAgent { name, from } => self.create_agent(name, from)?,
            Action::LoadTranscript(agent) => self.log.load_transcript(agent, RECENT_BYTES),
            Action::LoadEarlier { agent, bytes } => self.log.load_transcript(agent, bytes),
            Action::UnloadTranscript(_) => {}
            Action::LoadRecords => self.log.load_records(),
            Action::LoadCatalog => self.refresh_catalog(),
            Action::PreviewOpening => self.measure_window(),
            Action::KeepQuestion(_) | Action::HandBack(_) => {}
            Action::SettleWorktree { agent, fate } => self.settle_worktree(&agent, fate)?,
            Action::Terminate | Action::InstallHook => return Err("This session runs here: stop main, or quit.".into()),
        }
        Ok(())
    }

    fn publish(&mut self, change: Result<Change, String>) {
        match change {
            Ok(change) => self.log.send_change(change),
            Err(why) => self.log.show_toast(Level::Warning, why),
        }
    }

    fn say(&mut self, index: usize, text: &str) -> Result<(), String> {
        if text.trim().is_empty() {
            return Err("The prompt is empty.".into());
        }
        if index == MAIN {
            self.send_prompt(text.into())?;
        } else if self.log.agent(index).is_at_work() {
            self.tasks[index].messages.push(text.into());
            self.send_messages_queue(index);
        } else {
            self.resume_with(index, text)?;
        }
        self.log.unpause_for_words(index);
        if self.log.session().pause_on(self.log.agent(index)).is_some() {
            self.log.show_toast(Level::Info, "The agent is paused, and reads this once you unpause it.");
        }
        Ok(())
    }

    fn spawn_for_user(&mut self, agent_type: &str, task: String) -> Result<(), String> {
        if task.trim().is_empty() {
            return Err("Say what the task is.".into());
        }
        let description = format::excerpt(&task, 60);
        self.order(PluginOrder::Spawn { agent_type: agent_type.into(), description, text: task })
    }

    fn resume(&mut self, index: usize) -> Result<(), String> {
        if self.log.agent(index).is_at_work() || self.log.agent(index).runs.is_empty() {
            return Err("Only an agent that has ended can be resumed.".into());
        }
        if index == MAIN { self.send_prompt(GO_ON.into()) } else { self.resume_with(index, GO_ON) }
    }

    fn resume_with(&mut self, index: usize, text: &str) -> Result<(), String> {
        let agent = self.log.agent(index);
        if agent.status == Status::Stopped {
            return Err(format!("{STOP_IS_FINAL}."));
        }
        if agent.spawn.one_shot {
            return Err(format!("{} answers once, and cannot be resumed.", agent.spawn.agent_type));
        }
        self.order(PluginOrder::Send { agent: agent.id.clone(), text: text.into() })
    }

    fn resume_interrupted(&mut self) -> Result<(), String> {
        let interrupted: Vec<_> = self.log.session().interrupted().map(|agent| agent.index).collect();
        if interrupted.is_empty() {
            return Err("No agent was interrupted.".into());
        }
        let mut going_on = Vec::new();
        for &index in interrupted.iter().filter(|&&index| index != MAIN) {
            match self.resume_with(index, GO_ON) {
                Ok(()) => going_on.push(self.log.agent(index).id.to_string()),
                Err(why) => self.log.show_toast(Level::Warning, why),
            }
        }
        if !going_on.is_empty() {
            let agents = going_on.join(", ");
            self.tell_main(&format!(
                "[brood] These agents are at work again and will report; do not replace them: {agents}."
            ));
        }
        if interrupted.contains(&MAIN) { self.send_prompt(GO_ON.into()) } else { Ok(()) }
    }

    fn order(&mut self, order: PluginOrder) -> Result<(), String> {
        let claude = self.ensure_claude()?;
        if !claude.has_plugin {
            return Err(format!("{WITHOUT_PLUGIN}."));
        }
        claude.plugin.order(order).map_err(|error| format!("Cannot reach brood's plugin: {error}"))?;
        self.turn.expect_work();
        self.log.mark_used();
        Ok(())
    }

    fn send_to_background(&mut self) -> Result<(), String> {
        let children = self.log.session().at_work().filter(|agent| agent.parent == Some(MAIN));
        let calls: Vec<_> =
            children.filter(|agent| !agent.spawn.background).filter_map(|agent| agent.spawn.call.clone()).collect();
        if calls.is_empty() {
            return Err("No agent is working in the foreground.".into());
        }
        for call in calls {
            let request = json!({"subtype": "background_tasks", "tool_use_id": call});
            self.ask(request, RequestPurpose::To("send the agent to the background"));
        }
        Ok(())
    }

    fn set_turn_limit(&mut self, index: usize, limit: Option<u64>) -> Result<(), String> {
        if let Some(of_file) = self.tasks[index].file_turn_limit
            && limit.is_none_or(|limit| limit > of_file)
        {
            return Err(format!("Claude Code keeps it to the {of_file} turns of its file; that can only be lowered."));
        }
        self.log.record_event(index, Event::TurnLimitSet(limit));
        Ok(())
    }

    pub fn mode_accepted(&mut self, mode: Mode) {
        if mode != self.log.session().mode {
            self.log.record_event(MAIN, Event::ModeSet(mode));
        }
    }

    /// The choice is kept for the processes that follow this one.
    pub fn model_accepted(&mut self, choice: String, response: &Value) {
        self.set_model(MAIN, response["model"].as_str().unwrap_or(&choice));
        self.services.options.model = Some(choice);
        self.measure_window();
    }

    fn create_agent(&mut self, name: String, from: AgentSeed) -> Result<(), String> {
        let like = match &from {
            AgentSeed::Run(id) => Some(self.definition_like(self.log.index_of(id)?)?),
            _ => None,
        };
        let write = common::agent_file_writer(&mut self.log, self.loaded.environment.clone(), name, from, like);
        self.in_background(write, Self::publish);
        Ok(())
    }

    /// Claude Code does not tell which tools a subagent had, so those of its file are kept.
    fn definition_like(&self, index: usize) -> Result<AgentDefinition, String> {
        let agent = self.log.agent(index);
        let own = match self.loaded.config.agent(&agent.spawn.agent_type) {
            Some(own) if own.hooks.guards_tools() || own.read_only => {
                return Err("A new file could not keep all of its restrictions; write one from a template.".into());
            }
            Some(own) => AgentDefinition::clone(own),
            None if agent.is_fork() => AgentDefinition::default(),
            None => return Err("brood cannot find its agent file, and so does not know its limits.".into()),
        };
        let prompt = if own.scope == Scope::BuiltIn { String::new() } else { format!("{}\n\n", own.prompt) };
        let model = Some(agent.model().to_owned()).filter(|model| !model.is_empty());
        Ok(AgentDefinition { description: agent.spawn.description.clone(), prompt, model, ..own })
    }
}
