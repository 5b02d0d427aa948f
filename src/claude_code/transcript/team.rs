//! What a team's lines say: the mail that its members get, and their calls of SendMessage and the task tools.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::line::{RawBlock, RawBlocks, TranscriptLine, part};
use crate::session::{Task, TodoStatus};

const MAIL_START: &str = "<teammate-message ";
const MAIL_END: &str = "</teammate-message>";

/// One message that an agent got from a member of its team.
#[derive(Debug, PartialEq)]
pub struct TeamMail {
    /// The sender's name.
    pub from: String,
    /// The text between the tags.
    pub text: String,
    pub kind: MailKind,
}

#[derive(Debug, PartialEq)]
pub enum MailKind {
    /// The words of a SendMessage call, or a teammate's brief.
    Words,
    /// The sender has ended its turn, with these words if the notice has them.
    Idle(Option<String>),
    /// The sender has agreed to shut down.
    Farewell,
    /// Any other notice of Claude Code's, with its words for people if it has any.
    Notice(Option<String>),
}

/// A call that concerns the team, as it turned out.
pub enum TeamCall {
    Sent { to: String, text: String },
    TaskCreated(Task),
    TaskUpdated(RecordedTaskUpdate),
}

/// The input of a TaskUpdate call.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedTaskUpdate {
    task_id: Value,
    subject: Option<String>,
    description: Option<String>,
    active_form: Option<String>,
    status: Value,
    owner: Option<String>,
    pub add_blocks: Vec<String>,
    add_blocked_by: Vec<String>,
    metadata: Map<String, Value>,
    /// Claude Code made the caller the owner, although the input names none.
    #[serde(skip)]
    is_claim: bool,
}

/// Parses the messages in a text that Claude Code wrote to deliver them. Any other text has none.
pub fn mail(text: &str) -> Vec<TeamMail> {
    // The lead's mail comes after one line of introduction.
    let opens = |line: &str| line.starts_with(MAIL_START);
    if !text.lines().take(2).any(opens) {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut rest = text;
    while let Some((_, opened)) = rest.split_once(MAIL_START)
        && let Some((tag, inside)) = opened.split_once(">\n").or_else(|| opened.split_once('>'))
    {
        let (body, after) = inside.split_once(MAIL_END).unwrap_or((inside, ""));
        rest = after;
        let Some((from, _)) = tag.split_once("teammate_id=\"").and_then(|(_, value)| value.split_once('"')) else {
            continue;
        };
        found.push(TeamMail { from: from.into(), text: body.trim().into(), kind: mail_kind(body) });
    }
    found
}

fn mail_kind(body: &str) -> MailKind {
    // A notice is one line of JSON, which instructions for the model may follow.
    let notice: Value = serde_json::from_str(body.trim().lines().next().unwrap_or_default()).unwrap_or_default();
    match notice["type"].as_str() {
        Some("idle_notification") => MailKind::Idle(notice["result"].as_str().map(String::from)),
        Some("shutdown_approved") => MailKind::Farewell,
        Some(kind) if notice["timestamp"].is_string() || kind == "teammate_terminated" => {
            MailKind::Notice(notice["message"].as_str().map(String::from))
        }
        _ => MailKind::Words,
    }
}

/// Whether a call is a teammate's agreeing to shut down. In process, that call never gets a result.
pub fn is_farewell(block: &RawBlock) -> bool {
    if &*block.name != "SendMessage" {
        return false;
    }
    let message = &part::<Value>(block.input)["message"];
    message["type"] == "shutdown_response" && message["approve"] == true
}

impl TeamCall {
    /// What a call would do if it succeeded, or `None` if it does not concern the team.
    pub fn of(block: &RawBlock) -> Option<Self> {
        let text = |input: &Value, key: &str| input[key].as_str().map(String::from);
        match &*block.name {
            "SendMessage" => {
                let input: Value = part(block.input);
                let to = text(&input, "to").or_else(|| text(&input, "recipient"))?;
                let words = if input["message"].is_null() { "content" } else { "message" };
                Some(Self::Sent { to, text: text(&input, words)? })
            }
            "TaskCreate" => {
                let input: Value = part(block.input);
                Some(Self::TaskCreated(Task {
                    subject: text(&input, "subject")?,
                    description: text(&input, "description").unwrap_or_default(),
                    active_form: text(&input, "activeForm"),
                    metadata: input["metadata"].as_object().cloned().unwrap_or_default(),
                    ..Task::default()
                }))
            }
            "TaskUpdate" => Some(Self::TaskUpdated(part(block.input))),
            _ => None,
        }
    }

    /// Completes the call from its result, or returns `None` if it failed. In a subagent's file the structured copy of a
    /// result may be missing, so the text is read.
    pub fn settle(mut self, line: &TranscriptLine, result: &RawBlock) -> Option<Self> {
        let text = part::<RawBlocks>(result.content).text();
        if part::<Value>(line.tool_use_result)["success"] == false || text.starts_with(r#"{"success":false"#) {
            return None;
        }
        let first_line = text.lines().next().unwrap_or_default();
        match &mut self {
            Self::Sent { .. } => {}
            Self::TaskCreated(task) => task.id = first_line.split_once('#')?.1.split_whitespace().next()?.into(),
            Self::TaskUpdated(update) => update.is_claim = update.owner.is_none() && first_line.contains(" owner"),
        }
        Some(self)
    }
}

impl RecordedTaskUpdate {
    pub fn task_id(&self) -> String {
        self.task_id.as_str().map_or_else(|| self.task_id.to_string(), String::from)
    }

    /// The task as the update leaves it, or `None` if the update deletes it. `caller` is the name of the agent that called.
    pub fn applied_to(self, mut task: Task, caller: &str) -> Option<Task> {
        if self.status == "deleted" {
            return None;
        }
        task.status = TodoStatus::deserialize(&self.status).unwrap_or(task.status);
        task.subject = self.subject.unwrap_or(task.subject);
        task.description = self.description.unwrap_or(task.description);
        task.active_form = self.active_form.or(task.active_form);
        let owner = if self.is_claim { Some(caller.into()) } else { self.owner.or(task.owner) };
        task.owner = owner.filter(|name| !name.is_empty());
        for blocker in self.add_blocked_by {
            if !task.blocked_by.contains(&blocker) {
                task.blocked_by.push(blocker);
            }
        }
        task.metadata.extend(self.metadata);
        task.metadata.retain(|_, value| !value.is_null());
        Some(task)
    }
}
