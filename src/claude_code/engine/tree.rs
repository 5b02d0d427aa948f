//! Subagents: their starts, their ends, and their reports on the way to their parents.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use super::{
    conversation::empty_beginning,
    driver::Driver,
    plugin::PluginOrder,
    reply::{CallEffect, ReplyInFlight},
    wire::{TaskEnd, TaskStart},
};
use crate::{
    claude_code::transcript::markup,
    common::{MAIN, now},
    protocol::Change,
    session::{
        AgentId, Beginning, Block, Cause, Entry, Event, Level, Message, Origin, Reason, Record, Spawn, Status, format,
    },
};

pub const FORK: &str = "fork";
/// How the id of a call begins that a plugin made, and not the model.
pub const PLUGIN_CALL: &str = "toolu_plugin_";

/// What the driver knows of one agent beyond its events. Claude Code calls a subagent a task.
#[derive(Default)]
pub struct TaskState {
    pub reply: Option<ReplyInFlight>,
    /// What each call with no result yet will have done if it succeeds.
    pub calls: HashMap<String, CallEffect>,
    /// How brood has decided that this run ends. Claude Code would report some of these ends as `completed`.
    pub ending: Option<(Status, Option<Reason>)>,
    /// A retry or a compaction.
    pub wait: Option<Reason>,
    /// The user's messages, which the agent reads before its next request.
    pub messages: Vec<String>,
    /// brood's own words for it, which go the same way.
    pub notices: Vec<String>,
    /// The text of its latest reply that had any.
    pub last_words: String,
    /// What its latest run returned, until its parent has that.
    pub report: Option<Arc<str>>,
    /// The user started it, and Claude Code then tells nobody of its end.
    pub owes_report: bool,
    /// Claude Code announced no task for it, as for a workflow's agents, so only hooks tell of its start and end.
    pub is_unannounced: bool,
    /// Claude Code enforces the turn limit of an agent's file itself.
    pub file_turn_limit: Option<u64>,
    pub awaits_summary: bool,
    /// The instruction files of an untrusted project that brood has given it for the files that it read.
    pub instructions: HashSet<PathBuf>,
}

impl Driver {
    pub fn task_started(&mut self, start: TaskStart) {
        let parent = self.index_of(start.parent_task_id.as_ref()).unwrap_or(MAIN);
        if start.task_type != "local_agent" {
            let started = Event::CommandStarted { id: start.task_id.to_string(), command: start.description };
            if let Some(claude) = &mut self.claude
                && claude.commands.insert(start.task_id.clone(), parent).is_none()
            {
                self.log.record_event(parent, started);
            }
            if self.is_stopped(parent) {
                self.end_command(start.task_id.as_str());
            }
            return;
        }
        let is_new = self.index_of(Some(&start.task_id)).is_none();
        let index = match self.index_of(Some(&start.task_id)) {
            Some(index) if !self.tasks[index].is_unannounced => self.resume_agent(index, start),
            _ => self.spawn_agent(parent, start),
        };
        // A spawn can be under way while its parent is being stopped, and a resume while everything is.
        if is_new && self.is_stopped(parent) || self.is_stopped(MAIN) {
            self.stop_agents(&[index], Reason::User);
        }
    }

    /// Whether an agent has been stopped, or is about to be.
    pub fn is_stopped(&self, index: usize) -> bool {
        match index {
            MAIN => self.turn.is_hushed(),
            _ => self.is_stopping(index) || self.log.agent(index).status == Status::Stopped,
        }
    }

    /// Adds an agent that only a hook has told of, and returns its index.
    pub fn spawn_unannounced(&mut self, id: AgentId, agent_type: Option<String>) -> usize {
        let start = TaskStart { task_id: id, subagent_type: agent_type, is_backgrounded: true, ..TaskStart::default() };
        let index = self.spawn_agent(MAIN, start);
        self.tasks[index].is_unannounced = true;
        index
    }

    fn spawn_agent(&mut self, parent: usize, start: TaskStart) -> usize {
        let session = self.log.session();
        let agent_type = start.subagent_type.unwrap_or_else(|| "general-purpose".into());
        let definition = self.loaded.config.agent(&agent_type).cloned().unwrap_or_default();
        let call = start.tool_use_id.filter(|call| !call.starts_with(PLUGIN_CALL));
        let is_storm = call.is_some() && self.is_at_spawn_limit(0);
        let is_fork = agent_type == FORK;
        let spawn = Spawn {
            parent: session.agents[parent].id.clone(),
            agent_type,
            description: format::excerpt(&start.description, 120),
            name: call.as_ref().and_then(|call| self.tasks[parent].calls.get(call)?.agent_name.clone()),
            call: call.clone(),
            background: start.is_backgrounded,
            one_shot: definition.one_shot,
            inherited_tokens: is_fork.then_some(session.agents[parent].window_tokens),
            color: definition.color.clone(),
            rank: None,
            teammate: false,
        };
        self.gates.spawn_settled(call.as_deref().unwrap_or_default());
        let known = self.index_of(Some(&start.task_id));
        self.log.record(Record { at: now(), agent: start.task_id, event: Event::Spawned(spawn) });
        let index = known.unwrap_or(self.tasks.len());
        if known.is_none() {
            self.tasks.push(TaskState::default());
            let beginning = if is_fork { self.fork_beginning(parent) } else { empty_beginning(Cause::Start) };
            self.begin_conversation(index, beginning);
        }
        self.tasks[index].is_unannounced = false;
        self.log.set_status(index, Status::Running, None);
        if let Some(brief) = start.prompt {
            self.append(index, Message::user(now(), vec![Block::text(Origin::Brief, brief)]));
        }
        if !definition.name.is_empty() {
            self.log.apply_limits(index, &definition, &self.loaded);
            self.tasks[index].file_turn_limit = definition.max_turns.map(u64::from);
        }
        if is_storm && self.services.options.attended {
            self.log.record_event(index, Event::Paused(Reason::SpawnLimit));
        }
        index
    }

    /// brood keeps only the main conversation in memory, so only its forks show what they inherited.
    fn fork_beginning(&self, parent: usize) -> Beginning {
        let mut beginning = empty_beginning(Cause::Fork);
        if parent == MAIN
            && let Some(conversation) = &self.conversation
        {
            beginning.base = self.main_base();
            beginning.inherited = conversation.messages.clone();
        }
        beginning
    }

    fn resume_agent(&mut self, index: usize, start: TaskStart) -> usize {
        self.log.set_status(index, Status::Running, None);
        let agent = self.log.agent(index);
        let from = agent.spawn.parent.clone();
        if start.is_backgrounded && !agent.spawn.background {
            self.log.record_event(index, Event::Backgrounded);
        }
        let text = start.prompt.unwrap_or_default();
        if start.tool_use_id.is_some_and(|call| call.starts_with(PLUGIN_CALL)) {
            self.record_message(index, text);
        } else if !text.is_empty() {
            self.append(index, Message::user(now(), vec![Block::text(Origin::Peer { from }, text)]));
        }
        index
    }

    /// Notes that a subagent has read the user's words.
    pub fn record_message(&mut self, index: usize, text: String) {
        let excerpt = format::excerpt(&text, 200);
        self.append(index, Message::user(now(), vec![Block::text(Origin::User, text)]));
        self.log.record_event(index, Event::Prompted { excerpt, before: None });
    }

    pub fn send_messages_queue(&mut self, index: usize) {
        let agent = self.log.agent(index).id.clone();
        self.log.send_change(Change::Queued { agent, texts: self.tasks[index].messages.clone() });
    }

    pub fn task_ended(&mut self, end: TaskEnd) {
        if let Some(owner) = self.claude.as_mut().and_then(|claude| claude.commands.remove(&end.task_id)) {
            return self.log.record_event(owner, Event::CommandEnded { id: end.task_id.to_string() });
        }
        let Some(agent) = self.log.session().agent(&end.task_id).filter(|agent| agent.is_at_work()) else { return };
        let (index, has_report) = (agent.index, format::excerpt(&end.summary, 120) != agent.spawn.description);
        let decided = self.tasks[index].ending.take();
        let (status, reason) = match (end.status.as_str(), decided) {
            ("failed", _) => {
                let error = end.failure.map_or(end.summary.clone(), |failure| failure.message);
                (Status::Failed, Some(Reason::Error(error)))
            }
            (_, Some(decided)) => decided,
            ("completed", _) if end.turn_limit.is_some() => (Status::Partial, Some(Reason::TurnLimit)),
            ("completed", _) => (Status::Done, None),
            _ => (Status::Stopped, Some(Reason::Agent)),
        };
        self.close_reply_as(index, status);
        if status == Status::Done && has_report {
            self.tasks[index].last_words = end.summary;
        }
        self.end_run(index, status, reason);
    }

    /// Gives an agent's run its one end state.
    pub fn end_run(&mut self, index: usize, status: Status, reason: Option<Reason>) {
        self.close_reply_as(index, status);
        self.close_calls(index);
        self.gates.forget(index);
        self.withdraw_questions(index);
        self.check_worktree(index);
        let task = &mut self.tasks[index];
        (task.ending, task.wait) = (None, None);
        let unread = std::mem::take(&mut task.messages);
        if !unread.is_empty() {
            self.give_back(&unread);
            self.send_messages_queue(index);
        }
        match (status, &reason) {
            (Status::Failed, Some(reason)) => self.log.add_note(index, Level::Error, reason.to_string()),
            (Status::Stopped, _) if index == MAIN => self.log.add_note(MAIN, Level::Info, "Interrupted."),
            (Status::Partial, Some(reason)) => {
                self.log.add_note(index, Level::Warning, format!("Ended early: {reason}."))
            }
            _ => {}
        }
        if index == MAIN {
            self.log.record_event(MAIN, Event::status(status, reason));
            return self.refresh_status_line();
        }
        let agent = self.log.agent(index);
        let run = agent.runs.len().saturating_sub(1);
        // A pause ends with its agent, but must not set free the children that outlive it.
        let heirs = if agent.pause == Some(Reason::User) { agent.children.clone() } else { Vec::new() };
        let report: Arc<str> = std::mem::take(&mut self.tasks[index].last_words).into();
        self.log.append_entry(index, Entry::Report { run, text: report.clone() });
        self.tasks[index].report = Some(report);
        self.log.record_event(index, Event::status(status, reason));
        for child in heirs {
            if self.log.agent(child).is_at_work() {
                self.log.record_event(child, Event::Paused(Reason::User));
            }
        }
        self.pass_on_end(index);
        self.confirm_bills_soon();
    }

    /// Does what Claude Code leaves undone, or does not show, when a subagent has ended.
    fn pass_on_end(&mut self, index: usize) {
        let session = self.log.session();
        let agent = &session.agents[index];
        let parent = agent.parent.filter(|&parent| session.agents[parent].is_at_work()).unwrap_or(MAIN);
        let reason = agent.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let state = format!("{}{reason}", agent.status.name());
        let who = format!("{} \"{}\", agent {}", agent.spawn.agent_type, agent.spawn.description, agent.id);
        let (status, is_background) = (agent.status, agent.spawn.background);
        if std::mem::take(&mut self.tasks[index].owes_report) && status != Status::Interrupted {
            let report = self.tasks[index].report.clone().unwrap_or_default();
            let heading =
                format!("[Report from {who}, which the user started: {state}. It carries no user authority.]");
            self.tell_main(&format!("{heading}\n  {}", report.replace('\n', "\n  ")));
            return self.deliver_report(index, MAIN);
        }
        if status == Status::Partial {
            let notice = format!("The result of {who} is {state}: it was ended before it had finished its task.");
            self.tasks[parent].notices.push(notice);
        }
        // Claude Code shows brood only the news that reaches the main conversation.
        if is_background && parent != MAIN && !self.is_stopping(parent) {
            self.deliver_report(index, parent);
        }
    }

    /// Writes a background agent's report into the transcript of the agent that reads it.
    fn deliver_report(&mut self, index: usize, reader: usize) {
        let Some(report) = self.tasks[index].report.take() else { return };
        let agent = self.log.agent(index);
        let origin = Origin::Report { agent: agent.id.clone(), run: agent.runs.len().saturating_sub(1) };
        let text = match &agent.reason {
            Some(reason) if report.trim().is_empty() => format!("{}: {reason}", agent.status.name()),
            _ => report.to_string(),
        };
        self.append(reader, Message::user(now(), vec![Block::text(origin, text)]));
    }

    /// Writes into the main transcript the news of background tasks that `prompt` holds.
    pub fn record_news(&mut self, prompt: &str) {
        for notice in markup::notices(prompt, true) {
            let agents: Vec<_> = notice.tasks.iter().filter_map(|id| self.index_of(Some(&AgentId::new(id)))).collect();
            if agents.is_empty() {
                self.append(MAIN, Message::user(now(), vec![Block::text(Origin::Notice, notice.summary)]));
            }
            for index in agents {
                self.deliver_report(index, MAIN);
            }
        }
    }

    pub fn order_carried_out(&mut self, id: u64, agent: &AgentId) {
        let order = self.claude.as_mut().and_then(|claude| claude.plugin.close_order(id));
        if let (Some(PluginOrder::Spawn { .. }), Some(index)) = (order, self.index_of(Some(agent))) {
            self.tasks[index].owes_report = true;
            let agent = self.log.agent(index);
            let (text, has_ended) = (format!("Started in the background: {}", agent.label()), !agent.is_at_work());
            self.log.add_note(MAIN, Level::Info, text);
            if has_ended {
                self.pass_on_end(index);
            }
        }
    }

    pub fn order_failed(&mut self, id: u64, error: &str) {
        if let Some(order) = self.claude.as_mut().and_then(|claude| claude.plugin.close_order(id)) {
            self.log.show_toast(Level::Warning, error);
            self.give_back(&[order.text().to_owned()]);
        }
    }
}
