//! The tags and phrases by which Claude Code marks text that the user did not type.

use super::{
    line::TranscriptLine,
    step::{RunEnd, TaskNotice},
    team::{self, TeamMail},
};
use crate::session::{Reason, Status, estimate_tokens, fingerprint, format};

const NOTICE_START: &str = "<task-notification>";
const NOTICE_END: &str = "</task-notification>";
const ERROR_LENGTH: usize = 200;

/// What a text block in a user line is.
#[derive(Debug, PartialEq)]
pub enum UserText<'a> {
    /// A prompt, without any preamble that Claude Code put before it.
    Words(&'a str),
    /// A slash command as it was typed, such as `/review 12`.
    Command(String),
    /// A `!` command or its output.
    Shell,
    Notices(Vec<TaskNotice>),
    Interruption,
    /// The summary that replaces the conversation after a compaction.
    Summary,
    /// A message from another agent.
    Message,
    /// Messages from the agent's team.
    Mail(Vec<TeamMail>),
    /// Text that Claude Code adds for the model, such as a reminder or the expansion of a command.
    Context,
}

/// Tells what one text block of the user line `line` is.
pub fn classify<'a>(text: &'a str, line: &TranscriptLine) -> UserText<'a> {
    let text = text.trim();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    let is_meta = line.is_meta == Some(true);
    let from_harness = line.origin.is_some_and(|origin| !origin.get().contains("human"));
    if line.is_compact_summary == Some(true) {
        return UserText::Summary;
    }
    // What the user typed has an origin that says so, and may quote any tag.
    if line.origin.is_none() || from_harness {
        let mail = team::mail(text);
        if !mail.is_empty() {
            return UserText::Mail(mail);
        }
    }
    // Notices are looked for only in text from Claude Code itself, because a user's prompt may quote one.
    if is_meta || from_harness || starts(&[NOTICE_START, "<system-reminder>"]) {
        let found = notices(text, true);
        if !found.is_empty() {
            return UserText::Notices(found);
        }
    }
    if starts(&["[Request interrupted by user"]) {
        UserText::Interruption
    } else if starts(&["<command-name>", "<command-message>"]) {
        let parts = ["command-name", "command-args"].map(|name| tag(text, name).unwrap_or_default());
        UserText::Command(parts.join(" ").trim().into())
    } else if starts(&["<bash-input>", "<bash-stdout>", "<bash-stderr>"]) {
        UserText::Shell
    } else if is_meta && from_harness {
        UserText::Message
    } else if is_meta || starts(&["<local-command-", "<ide_"]) {
        UserText::Context
    } else {
        let preamble = [("<system-reminder>", "</system-reminder>"), ("<fork-boilerplate>", "</fork-boilerplate>")];
        let rest = preamble.iter().find_map(|(start, end)| Some(text.strip_prefix(start)?.rsplit_once(end)?.1));
        Some(rest.unwrap_or(text).trim()).filter(|words| !words.is_empty()).map_or(UserText::Context, UserText::Words)
    }
}

/// Parses every `<task-notification>` in a text that reports an end.
pub fn notices(text: &str, delivered: bool) -> Vec<TaskNotice> {
    let mut rest = text;
    let mut found = Vec::new();
    while let Some((_, opened)) = rest.split_once(NOTICE_START) {
        let end = opened.find(NOTICE_END).unwrap_or(opened.len());
        // A report is the agent's own text and may hold any tag, so the other fields are read around it.
        let (head, report, after) = match opened[..end].find("<result>") {
            Some(start) => {
                let inside = &opened[start + "<result>".len()..];
                let (report, after) = inside.split_once("</result>").unwrap_or((inside, ""));
                (&opened[..start], Some(report), after)
            }
            None => (&opened[..end], None, &opened[end..]),
        };
        let (foot, later) = after.split_once(NOTICE_END).unwrap_or((after, ""));
        rest = later;
        let summary = tag(head, "summary").unwrap_or_default();
        let Some((status, reason)) = ending(tag(head, "status").unwrap_or_default(), summary) else { continue };
        let ids = head.split("<task-id>").skip(1).filter_map(|part| part.split_once("</task-id>"));
        let tasks = ids.flat_map(|(ids, _)| ids.split([',', ' ', '\n'])).filter(|id| !id.is_empty());
        let tokens = [head, report.unwrap_or_default(), foot].map(estimate_tokens).iter().sum();
        found.push(TaskNotice {
            tasks: tasks.map(String::from).collect(),
            summary: summary.into(),
            run_end: RunEnd { status, reason, report: report.map(Into::into), tokens },
            fingerprint: fingerprint(head.trim()).wrapping_add(fingerprint(foot.trim())),
            delivered,
        });
    }
    found
}

/// The end state that a task's status stands for, or `None` if the task has not ended.
pub fn ending(status: &str, summary: &str) -> Option<(Status, Option<Reason>)> {
    // The summary opens with the task's description in quotes. The description may hold any words, so only the text
    // after it is searched.
    let after_task = summary.split_once('"').and_then(|(_, rest)| rest.split_once("\" "));
    let news = after_task.map_or(summary, |(_, news)| news);
    Some(match status {
        "completed" if news.contains("turn limit") => (Status::Partial, Some(Reason::TurnLimit)),
        "completed" => (Status::Done, None),
        "failed" => (Status::Failed, news.split_once("failed: ").map(|(_, cause)| error(cause))),
        "killed" if news.contains("user") => (Status::Stopped, Some(Reason::User)),
        "killed" => (Status::Stopped, None),
        "stopped" => (Status::Interrupted, Some(Reason::ProcessEnded)),
        _ => return None,
    })
}

/// The end state behind an Agent call's error result.
pub fn failure(text: &str) -> (Status, Option<Reason>) {
    let opening = format::excerpt(text, ERROR_LENGTH).to_lowercase();
    let by_user = ["interrupted", "rejected"].iter().any(|word| opening.contains(word)) && opening.contains("user");
    if by_user { (Status::Stopped, Some(Reason::User)) } else { (Status::Failed, Some(error(text))) }
}

/// The reason for a failure, from the first line of its message.
pub fn error(text: &str) -> Reason {
    Reason::Error(format::excerpt(text.trim().lines().next().unwrap_or_default(), ERROR_LENGTH))
}

/// The id that Claude Code adds to an Agent call's result, after whatever the agent wrote.
pub fn agent_id(result: &str) -> Option<&str> {
    let rest = result.lines().rev().find_map(|line| line.strip_prefix("agentId: "))?;
    rest.split_whitespace().next()
}

/// The text inside the first element with this name.
fn tag<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0.trim())
}
