//! One request of an agent, from its start to the results of its calls.
//!
//! Claude Code sends each agent's finished blocks. The start, the text as it is written and the final usage come from
//! the API's events for the main conversation, and from the plugin for a subagent.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{
    driver::Driver,
    wire::{ApiEvent, AssistantLine, UserLine, WireMessage},
};
use crate::{
    claude_code::patch::{RecordedPatch, touched_file},
    common::{MAIN, now},
    session::{
        AgentId, AgentProfile, ApiUsage, Bill, Block, Call, Content, Delta, Event, FileTouch, Message, Origin, Outcome,
        ReplyInfo, ResultContent, Role, Status, Surcharges, Todo, ToolResult, ToolUse, Usage, Window, split_wide,
    },
};

const CUT_OFF: &str = "Stopped before this call finished. It may have had part of its effect.";

#[derive(Default)]
pub struct ReplyInFlight {
    request: String,
    /// The API's id, once the reply has begun.
    message_id: String,
    model: String,
    /// `None` until the API has counted anything.
    usage: Option<Usage>,
    surcharges: Surcharges,
    stop_reason: Option<String>,
    /// Finished blocks. They are gathered so that a reply in several text blocks makes one message.
    blocks: Vec<Block>,
    /// The text of the block that is being written, which is kept if the reply is cut off.
    draft: String,
    has_call: bool,
    is_over: bool,
}

/// What a call will have done if it succeeds.
#[derive(Default)]
pub struct CallEffect {
    pub file: Option<FileTouch>,
    todos: Option<Vec<Todo>>,
    pub agent_name: Option<String>,
}

/// How much of a request's usage is known.
#[derive(Clone, Copy, PartialEq)]
enum Count {
    SoFar,
    /// The reply is whole, but its output is not counted yet.
    InputOnly,
    Final,
}

impl Driver {
    pub fn begin_request(&mut self, index: usize) {
        self.close_reply(index);
        let request = uuid::Uuid::new_v4().simple().to_string();
        self.log.record_event(index, Event::Requested { request: request.clone() });
        let model = self.log.agent(index).profile.model.clone();
        self.tasks[index].reply = Some(ReplyInFlight { request, model, ..ReplyInFlight::default() });
    }

    pub fn subagent_requested(&mut self, agent: &AgentId, model: &str, effort: Option<String>) {
        let Some(agent) = self.log.session().agent(agent).filter(|agent| agent.is_at_work()) else { return };
        let index = agent.index;
        self.set_model(index, model);
        self.change_profile(index, |profile| profile.effort = effort);
        self.begin_request(index);
    }

    pub fn read_api_event(&mut self, event: ApiEvent) {
        match event {
            ApiEvent::MessageStart { message } => {
                self.tasks[MAIN].wait = None;
                self.identify_reply(MAIN, &message);
            }
            ApiEvent::ContentBlockStart { content_block } => {
                if let Some(tool) = content_block["name"].as_str() {
                    self.stream(MAIN, Delta::Calling(tool.into()));
                }
            }
            ApiEvent::ContentBlockDelta { delta } => {
                if let Some(delta) = delta.text.map(Delta::Text).or(delta.thinking.map(Delta::Thinking)) {
                    self.stream(MAIN, delta);
                }
            }
            ApiEvent::MessageDelta { delta, usage } => self.finish_reply(MAIN, delta.stop_reason, usage),
            ApiEvent::Unknown => {}
        }
    }

    pub fn stream(&mut self, index: usize, delta: Delta) {
        let Some(reply) = self.tasks[index].reply.as_mut().filter(|reply| !reply.is_over) else { return };
        // The plugin's text can arrive after the blocks that it belongs to, and a call has put those in the transcript.
        if index != MAIN && reply.has_call {
            return;
        }
        if let Delta::Text(text) = &delta {
            reply.draft.push_str(text);
        }
        self.log.note_output(index, &self.services.thresholds);
        if self.services.options.attended {
            self.log.add_delta(index, delta);
        }
    }

    /// Ties the request in flight to the API's message, and bills its input.
    fn identify_reply(&mut self, index: usize, message: &WireMessage) {
        match self.tasks[index].reply.as_ref().map(|reply| reply.message_id.as_str()) {
            Some(id) if id == message.id => return,
            Some("") => {}
            // A request that was sent again, or one whose start nothing has reported.
            _ => self.begin_request(index),
        }
        if self.log.agent(index).profile.model.is_empty() {
            self.set_model(index, &message.model);
        }
        let Some(reply) = &mut self.tasks[index].reply else { return };
        reply.message_id = message.id.clone();
        reply.model = message.model.clone();
        if reply.usage.is_none() {
            reply.count(&message.usage.clone().unwrap_or_default());
            self.bill(index, Count::SoFar);
        }
    }

    pub fn read_reply_block(&mut self, line: AssistantLine) {
        let Some(index) = self.index_of(line.agent_id.as_ref()) else { return };
        if line.message.is_synthetic() {
            if index == MAIN {
                self.read_synthetic_reply(line);
            }
            return;
        }
        self.identify_reply(index, &line.message);
        let Some(reply) = &mut self.tasks[index].reply else { return };
        let blocks = line.message.into_blocks();
        let has_call = blocks.iter().any(|content| matches!(content, Content::ToolUse(_)));
        reply.has_call |= has_call;
        reply.draft.clear();
        reply.blocks.extend(blocks.into_iter().map(|content| Block { origin: Origin::Model, content }));
        // Claude Code runs a call while the rest of the reply is still being written.
        if has_call || reply.is_over {
            self.write_blocks(index);
        }
    }

    fn write_blocks(&mut self, index: usize) {
        let Some(reply) = self.tasks[index].reply.as_mut().filter(|reply| !reply.blocks.is_empty()) else { return };
        let info = ReplyInfo {
            prompt_tokens: None,
            id: reply.message_id.clone(),
            model: reply.model.clone(),
            stop_reason: if reply.has_call { Some("tool_use".into()) } else { reply.stop_reason.clone() },
            usage: reply.usage.unwrap_or_default(),
        };
        let blocks = std::mem::take(&mut reply.blocks);
        let request = reply.request.clone();
        let message = Message { role: Role::Assistant, at: now(), blocks, reply: Some(info), patch: None };
        let (calls, words): (Vec<_>, _) = (message.tool_uses().cloned().collect(), message.text());
        if !words.trim().is_empty() {
            self.tasks[index].last_words = words;
        }
        self.append(index, message);
        for call in calls {
            self.tasks[index].calls.insert(call.id.clone(), CallEffect::of(&call, &self.loaded.environment.cwd));
            self.log.record_event(index, Event::Called(Call::new(&request, &call)));
        }
    }

    /// The API has ended the reply, and counted its output.
    pub fn finish_reply(&mut self, index: usize, stop_reason: Option<String>, usage: Option<ApiUsage>) {
        let (Some(reply), Some(usage)) = (&mut self.tasks[index].reply, usage) else { return };
        reply.count(&usage);
        reply.stop_reason = stop_reason;
        reply.is_over = true;
        self.write_blocks(index);
        self.bill(index, Count::Final);
    }

    /// The agent has moved on, so its reply is whole, whether or not its end was reported.
    pub fn close_reply(&mut self, index: usize) {
        self.close_reply_as(index, Status::Done);
    }

    /// Closes the reply of a run that ends in `status`.
    pub fn close_reply_as(&mut self, index: usize, status: Status) {
        let Some(reply) = self.tasks[index].reply.as_mut().filter(|reply| !reply.is_over) else { return };
        reply.is_over = true;
        let (has_begun, is_cut) =
            (!reply.message_id.is_empty(), matches!(status, Status::Stopped | Status::Interrupted));
        let is_written = reply.blocks.last().is_some_and(|block| block.content.as_text().is_some());
        if is_cut && !is_written && !reply.draft.trim().is_empty() {
            reply.blocks.push(Block::text(Origin::Model, std::mem::take(&mut reply.draft)));
        }
        self.write_blocks(index);
        self.log.add_delta(index, Delta::Discard);
        if has_begun && index != MAIN && status != Status::Failed {
            self.bill(index, if is_cut { Count::SoFar } else { Count::InputOnly });
        } else if is_cut && !has_begun && index != MAIN {
            // An empty, unfinished bill makes the agent's spend read as a lower bound.
            self.bill(index, Count::SoFar);
        }
    }

    fn bill(&mut self, index: usize, count: Count) {
        let Some(reply) = &self.tasks[index].reply else { return };
        let usage = reply.usage.unwrap_or_default();
        let priced = self.services.models.bill(&reply.request, &reply.model, usage, reply.surcharges);
        let bill = Bill {
            message_id: Some(reply.message_id.clone()).filter(|id| !id.is_empty()),
            window: self.log.agent(index).profile.window,
            complete: count != Count::SoFar,
            understated: count == Count::InputOnly,
            aside: reply.usage.is_none(),
            ..priced
        };
        if let Some(claude) = &mut self.claude {
            claude.accounts.note(&reply.message_id, index, &bill);
        }
        self.log.record_event(index, Event::Billed(bill));
    }

    /// Reads a user line for what brood did not send itself: the results of calls, and a compaction's summary.
    pub fn read_results(&mut self, line: UserLine) {
        if line.is_replay {
            return;
        }
        let Some(index) = self.index_of(line.agent_id.as_ref()) else { return };
        let decisions = line.tool_result_meta.as_array().map_or(&[][..], Vec::as_slice);
        for content in line.message.into_blocks() {
            match content {
                Content::ToolResult(result) => {
                    let is_refusal = |meta: &Value| {
                        meta["id"] == *result.tool_use_id && meta["permission_decision"]["decision"] == "reject"
                    };
                    let was_denied = decisions.iter().any(is_refusal);
                    let patch = RecordedPatch::deserialize(&line.tool_use_result).unwrap_or_default().into_diff();
                    self.record_result(index, result, patch, was_denied);
                }
                content if std::mem::take(&mut self.tasks[index].awaits_summary) => {
                    self.append(index, Message::user(now(), vec![Block { origin: Origin::Summary, content }]));
                }
                _ => {}
            }
        }
    }

    fn record_result(&mut self, index: usize, mut result: ToolResult, patch: Option<String>, was_denied: bool) {
        let call = result.tool_use_id.clone();
        let Some(effect) = self.tasks[index].calls.remove(&call) else { return };
        self.gates.spawn_settled(&call);
        let session = self.log.session();
        let agent = &session.agents[index];
        let tool = agent.open_calls.iter().find(|open| open.id == call).map(|open| open.tool.clone());
        let mut children = agent.children.iter().rev().map(|&child| &session.agents[child]);
        let mut origin = Origin::Tool;
        if let Some(child) = children.find(|child| !child.spawn.background && child.spawn.call.as_ref() == Some(&call))
        {
            origin = Origin::Report { agent: child.id.clone(), run: child.runs.len().saturating_sub(1) };
            // The frame that Claude Code puts around a report is for the model, and would bury the report here.
            if let Some(report) = self.tasks[child.index].report.take()
                && !report.trim().is_empty()
                && !result.is_error
            {
                result.content = ResultContent::Text(report.to_string());
            }
        }
        if was_denied && let Some(tool) = tool {
            self.log.record_event(index, Event::Denied { call, tool });
        }
        let CallEffect { file, todos, .. } = if result.is_error { CallEffect::default() } else { effect };
        if let Some(file) = file.as_ref().filter(|file| file.changed) {
            self.note_written(&file.path);
        }
        let outcome = Outcome::new(&result, file);
        let message = Message::user(now(), vec![Block { origin, content: Content::ToolResult(result) }]);
        self.append(index, Message { patch, ..message });
        self.log.record_event(index, Event::Answered(outcome));
        if let Some(todos) = todos {
            self.log.record_event(index, Event::TodosSet(todos));
        }
    }

    /// Gives a result to each call that the end of its agent's run has cut off.
    pub fn close_calls(&mut self, index: usize) {
        for Call { id, .. } in self.log.agent(index).open_calls.clone() {
            let result = ToolResult { tool_use_id: id, content: ResultContent::Text(CUT_OFF.into()), is_error: true };
            self.record_result(index, result, None, false);
        }
    }

    /// Notes the model that an agent asks, with its window as far as the name tells.
    pub fn set_model(&mut self, index: usize, name: &str) {
        let (session, (model, wide_window)) = (self.log.session(), split_wide(name));
        let window = if let Some(limit) = wide_window {
            Window { limit, guessed: false }
        } else if session.agents[index].profile.model == model {
            return;
        } else if session.main().profile.model == model {
            session.main().profile.window
        } else {
            self.services.models.window(model)
        };
        self.change_profile(index, |profile| (profile.model, profile.window) = (model.into(), window));
    }

    pub fn change_profile(&mut self, index: usize, change: impl FnOnce(&mut AgentProfile)) {
        let before = &self.log.agent(index).profile;
        let mut profile = before.clone();
        change(&mut profile);
        if profile != *before {
            self.log.record_event(index, Event::Equipped(profile));
        }
    }
}

impl ReplyInFlight {
    fn count(&mut self, usage: &ApiUsage) {
        usage.overwrite(self.usage.get_or_insert_default(), &mut self.surcharges);
    }
}

impl CallEffect {
    fn of(call: &ToolUse, cwd: &Path) -> Self {
        let text = |key: &str| call.input[key].as_str();
        let mut effect = Self { file: touched_file(&call.name, &call.input, cwd), ..Self::default() };
        match call.name.as_str() {
            "TodoWrite" => effect.todos = Vec::deserialize(&call.input["todos"]).ok(),
            "Agent" => effect.agent_name = text("name").map(String::from),
            _ => {}
        }
        effect
    }
}
