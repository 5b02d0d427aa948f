//! The main conversation: the user's prompts on their way in, and its turns.

use super::{
    driver::{Driver, RequestPurpose},
    gates::BLOCKED,
    installation::SIGN_IN,
    wire::{AssistantLine, RateLimitInfo, RateLimitWindow, TurnResult},
};
use crate::{
    common::{MAIN, now},
    protocol::Change,
    session::{
        AgentId, Block, Content, Event, Level, Message, Origin, PlanLimit, Reason, Role, SessionId, Status, format,
    },
};

/// The key under which a prompt's text block keeps Claude Code's id for the message, which a rewind needs.
pub const PROMPT_ID: &str = "uuid";

#[derive(Default)]
pub struct MainTurn {
    /// What was sent and has not reached the conversation, oldest first.
    waiting: Vec<SentPrompt>,
    is_under_way: bool,
    /// The user has stopped everything, so no news may start a turn until they speak.
    is_hushed: bool,
    /// Whether `Change::Settled` is owed.
    is_unsettled: bool,
    /// Why the latest request failed.
    error: Option<String>,
}

struct SentPrompt {
    uuid: String,
    /// `None` for a command that brood sent for an action, such as `/clear`.
    typed: Option<String>,
    is_recorded: bool,
}

impl MainTurn {
    pub fn is_under_way(&self) -> bool {
        self.is_under_way
    }

    /// Whether a turn is under way or about to begin.
    pub fn is_due(&self) -> bool {
        self.is_under_way || !self.waiting.is_empty()
    }

    pub fn begin(&mut self) {
        self.is_under_way = true;
        self.is_unsettled = true;
    }

    pub fn is_hushed(&self) -> bool {
        self.is_hushed
    }

    pub fn hush(&mut self) {
        self.is_hushed = true;
    }

    /// The user has asked for work.
    pub fn expect_work(&mut self) {
        self.is_hushed = false;
        self.is_unsettled = true;
    }

    pub fn unsettle(&mut self) {
        self.is_unsettled = true;
    }

    pub fn take_unsettled(&mut self) -> bool {
        std::mem::take(&mut self.is_unsettled)
    }

    pub fn waiting_ids(&self) -> Vec<String> {
        self.waiting.iter().map(|prompt| prompt.uuid.clone()).collect()
    }

    pub fn forget_process(&mut self) {
        self.is_under_way = false;
        self.error = None;
    }

    /// The typed prompts that the transcript does not show yet.
    fn queued(&self) -> Vec<String> {
        self.waiting.iter().filter(|prompt| !prompt.is_recorded).filter_map(|prompt| prompt.typed.clone()).collect()
    }
}

impl Driver {
    /// Sends the user's words. Claude Code expands mentions and slash commands itself.
    pub fn send_prompt(&mut self, text: String) -> Result<(), String> {
        let is_recorded = !self.turn.is_due();
        let uuid = self.send_turn(&text)?;
        if is_recorded {
            self.record_prompt(&uuid, &text);
        }
        self.turn.waiting.push(SentPrompt { uuid, typed: Some(text), is_recorded });
        self.send_queue();
        Ok(())
    }

    /// Sends words of brood's own that start a turn.
    pub fn send_command(&mut self, text: &str) -> Result<(), String> {
        let uuid = self.send_turn(text)?;
        self.turn.waiting.push(SentPrompt { uuid, typed: None, is_recorded: false });
        Ok(())
    }

    fn send_turn(&mut self, text: &str) -> Result<String, String> {
        let uuid = uuid::Uuid::new_v4().to_string();
        self.ensure_claude()?.connection.say(&uuid, text, true);
        self.turn.expect_work();
        self.log.mark_used();
        if !self.log.session().main().is_at_work() {
            self.log.set_status(MAIN, Status::Running, None);
        }
        Ok(uuid)
    }

    /// Gives the main conversation something to read with its next request, without causing one.
    pub fn tell_main(&mut self, text: &str) {
        // Claude Code would attach any file that such a message mentions, and the words here are not the user's.
        let mut inert = String::new();
        for character in text.chars() {
            if character == '@' && !inert.ends_with(|before: char| before.is_ascii_alphanumeric()) {
                inert.push('\\');
            }
            inert.push(character);
        }
        match self.ensure_claude() {
            Ok(claude) => claude.connection.say(&uuid::Uuid::new_v4().to_string(), &inert, false),
            Err(why) => self.log.add_note(MAIN, Level::Error, why),
        }
    }

    fn record_prompt(&mut self, uuid: &str, text: &str) {
        self.ensure_conversation();
        let before = self.main_base();
        let content =
            Content::Text { text: text.into(), extra: [(PROMPT_ID.into(), uuid.into())].into_iter().collect() };
        self.append(MAIN, Message::user(now(), vec![Block { origin: Origin::User, content }]));
        self.log.record_event(MAIN, Event::Prompted { excerpt: format::excerpt(text, 200), before });
    }

    fn send_queue(&mut self) {
        self.log.send_change(Change::Queued { agent: AgentId::main(), texts: self.turn.queued() });
    }

    pub fn prompt_moved(&mut self, uuid: &str, state: &str) {
        let Some(place) = self.turn.waiting.iter().position(|prompt| prompt.uuid == uuid) else { return };
        if state == "queued" {
            return;
        }
        let prompt = self.turn.waiting.remove(place);
        if state == "started" && !self.turn.is_under_way {
            self.turn.begin();
            self.tasks[MAIN].ending = None;
        }
        match prompt.typed {
            Some(text) if state == "cancelled" => self.give_back(&[text]),
            Some(text) if !prompt.is_recorded => self.record_prompt(uuid, &text),
            _ => {}
        }
        self.send_queue();
    }

    /// Returns an agent's queued prompts to the draft. Claude Code holds those of `main`, and tells which it gave up.
    pub fn take_back(&mut self, index: usize) {
        if index != MAIN {
            let texts = std::mem::take(&mut self.tasks[index].messages);
            self.give_back(&texts);
            return self.send_messages_queue(index);
        }
        let queued = self.turn.waiting.iter().filter(|prompt| !prompt.is_recorded && prompt.typed.is_some());
        // Each one that comes back is put before the draft, so the latest is asked for first.
        for uuid in queued.rev().map(|prompt| prompt.uuid.clone()).collect::<Vec<_>>() {
            let request = serde_json::json!({"subtype": "cancel_async_message", "message_uuid": uuid});
            self.ask(request, RequestPurpose::To("take back a prompt"));
        }
    }

    /// Takes back every prompt that has not reached the conversation, when Claude Code will never read them.
    pub fn give_back_prompts(&mut self) {
        let texts: Vec<_> = self.turn.waiting.drain(..).filter_map(|prompt| prompt.typed).collect();
        self.give_back(&texts);
        self.send_queue();
    }

    /// Leaves the queued prompts in the transcript as notes, since no screen may be there to take them as its draft.
    pub fn note_unread_prompts(&mut self) {
        for text in self.turn.queued() {
            self.log.add_note(MAIN, Level::Warning, format!("Claude Code ended before it read this prompt: {text}"));
        }
    }

    pub fn turn_introduced(&mut self, id: SessionId, model: &str, tools: Vec<String>) {
        if id != *self.conversation_id() {
            self.link(id);
        }
        self.set_model(MAIN, model);
        self.change_profile(MAIN, |profile| profile.tools = tools.into());
    }

    pub fn turn_progressed(&mut self, status: Option<&str>) {
        self.tasks[MAIN].wait = None;
        match status {
            Some("requesting") => {
                self.turn.begin();
                self.begin_request(MAIN);
            }
            Some("compacting") => self.tasks[MAIN].wait = Some(Reason::Compaction),
            _ => {}
        }
    }

    pub fn request_retried(&mut self, delay: u64, status: Option<u16>, error: &str) {
        let reason = match status {
            Some(429) => Reason::RateLimit,
            Some(status) => Reason::Retry(format!("{status} {error}")),
            None => Reason::Retry(error.into()),
        };
        self.tasks[MAIN].wait = Some(reason.clone());
        let until = Some(now().saturating_add(delay));
        self.log.record_event(MAIN, Event::Status { status: Status::Waiting, reason: Some(reason), until });
    }

    /// Reads what Claude Code wrote in the model's place: an error, or the output of one of its commands.
    pub fn read_synthetic_reply(&mut self, line: AssistantLine) {
        let text = line.message.content.text().into_owned();
        match line.error.as_deref() {
            Some("authentication_failed") => {
                self.turn.error = Some(format!("{SIGN_IN} Claude Code says: {text}"));
                if let Some(claude) = &mut self.claude {
                    claude.is_outdated = true;
                }
            }
            Some(_) => self.turn.error = Some(text),
            None => {
                let message = Message::user(now(), vec![Block::text(Origin::Model, text)]);
                self.append(MAIN, Message { role: Role::Assistant, ..message });
            }
        }
    }

    pub fn turn_ended(&mut self, result: TurnResult) {
        let was_under_way = std::mem::take(&mut self.turn.is_under_way);
        let error = self.turn.error.take();
        let was_aborted = result.terminal_reason.as_ref().is_some_and(|reason| reason.starts_with("aborted"));
        self.tasks[MAIN].wait = None;
        if was_under_way {
            match self.tasks[MAIN].ending.take() {
                Some((status, reason)) => self.end_run(MAIN, status, reason),
                None if was_aborted => self.end_run(MAIN, Status::Stopped, Some(Reason::User)),
                None if result.is_error => {
                    let error = error.unwrap_or_else(|| failure_of(&result, &self.tasks[MAIN].last_words));
                    self.end_run(MAIN, Status::Failed, Some(Reason::Error(error)));
                }
                None => self.close_reply(MAIN),
            }
            self.measure_window();
        }
        self.reconcile_bills(&result.model_usage_since_last_result);
    }

    pub fn pass_on_information(&mut self, text: String) {
        if !text.contains(BLOCKED) {
            self.log.add_note(MAIN, Level::Warning, text);
        }
    }

    pub fn limits_reported(&mut self, info: &RateLimitInfo) {
        let mut limits = self.log.session().limits;
        for (name, limit) in [("five_hour", &mut limits.five_hour), ("seven_day", &mut limits.weekly)] {
            let mut window = info.unified_windows.get(name).copied();
            if window.is_none() && info.rate_limit_type == name {
                let utilization = if info.status == "rejected" { Some(1.0) } else { info.nearest.utilization };
                window = Some(RateLimitWindow { utilization, ..info.nearest });
            }
            if let Some(RateLimitWindow { utilization: Some(used), resets_at }) = window {
                *limit = Some(PlanLimit { used, resets_at: resets_at.map(|seconds| (seconds * 1e3) as u64) });
            }
        }
        if limits != self.log.session().limits {
            self.log.record_event(MAIN, Event::LimitsReported(limits));
        }
    }
}

/// Why a turn failed. The `result` of a failed turn may be no error, but only the model's last reply.
fn failure_of(result: &TurnResult, last_reply: &str) -> String {
    match &result.result {
        _ if !result.errors.is_empty() => result.errors.join("; "),
        Some(text) if !text.trim().is_empty() && text != last_reply => text.clone(),
        _ => "Claude Code reports that the turn failed, and gives no cause.".into(),
    }
}
