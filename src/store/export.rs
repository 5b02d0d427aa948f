//! A session with its subagents as one Markdown document.

use std::collections::HashMap;

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::{
    secrets,
    session::{Agent, AgentId, Block, Cause, Content, Entry, Origin, Session, format},
};

/// Writes a session as Markdown.
///
/// `transcript` is asked for one agent at a time, so that a large session is never in memory whole.
pub fn markdown(session: &Session, mut transcript: impl FnMut(&AgentId) -> Vec<Entry>) -> String {
    let title = if session.title.is_empty() { session.info.id.as_str() } else { &session.title };
    let started = jiff::Timestamp::from_millisecond(session.started as i64).unwrap_or_default();
    let mut parts = vec![
        format!("# {}", plain(title)),
        format!(
            "Session {} in {}, started {}. Total spend: {}.",
            plain(session.info.id.as_str()),
            plain(&session.info.cwd),
            started.strftime("%Y-%m-%d %H:%M UTC"),
            plain(&format::spend(&session.main().subtree)),
        ),
        table(session),
    ];
    for agent in session.subtree(session.main()) {
        parts.push(format!("## {}", plain(&agent.label())));
        if agent.parent.is_some() {
            let (id, parent) = (plain(agent.id.as_str()), plain(agent.spawn.parent.as_str()));
            parts.push(format!("Agent {id}, started by {parent}."));
        }
        write_transcript(&transcript(&agent.id), &mut parts);
    }
    secrets::concealed(&format::printable(&(parts.join("\n\n") + "\n")))
}

fn table(session: &Session) -> String {
    let row = |agent: &Agent| {
        let reason = agent.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let cells = [
            format!("{}{}", "· ".repeat(agent.depth), agent.label()),
            agent.model().into(),
            format!("{}{reason}", agent.status.name()),
            format::window(agent),
            format::spend(&agent.spend),
        ];
        format!("\n| {} |", cells.map(|cell| plain(&cell)).join(" | "))
    };
    let rows: String = session.subtree(session.main()).map(row).collect();
    format!("| Agent | Model | Status | Window | Spend |\n|---|---|---|---|---|{rows}")
}

fn write_transcript(entries: &[Entry], parts: &mut Vec<String>) {
    let mut tools = HashMap::new();
    for entry in entries {
        match entry {
            Entry::Begin(beginning) => parts.extend(describe_cause(beginning.cause).map(|text| format!("*{text}*"))),
            Entry::Message(message) => {
                tools.extend(message.tool_uses().map(|call| (call.id.as_str(), call.name.as_str())));
                parts.extend(message.blocks.iter().filter_map(|block| write_block(block, &tools)));
            }
            Entry::Note { text, .. } => parts.push(format!("**Note**\n\n{}", quote(text))),
            // A report only repeats the agent's last words.
            Entry::Report { .. } | Entry::Omitted => {}
        }
    }
}

fn describe_cause(cause: Cause) -> Option<&'static str> {
    match cause {
        Cause::Start | Cause::Renewal => None,
        Cause::Fork => Some("Forked from its parent's conversation."),
        Cause::Rewind => Some("The conversation was rewound."),
        Cause::Compaction => Some("The conversation was compacted."),
        Cause::Clear => Some("The conversation was cleared."),
    }
}

fn write_block(block: &Block, tools: &HashMap<&str, &str>) -> Option<String> {
    let (heading, body) = match &block.content {
        Content::Text { text, .. } if block.origin == Origin::Shell => ("Shell".into(), fence("", text)),
        Content::Text { text, .. } => (speaker(&block.origin)?, quote(text)),
        Content::Thinking { thinking, .. } if !thinking.trim().is_empty() => ("Thinking".into(), quote(thinking)),
        Content::ToolUse(call) => (call.name.clone(), fence("json", &format!("{:#}", call.input))),
        Content::ToolResult(result) => {
            let tool = tools.get(result.tool_use_id.as_str()).unwrap_or(&"Tool");
            let outcome = if result.is_error { "error" } else { "result" };
            (format!("{tool} {outcome}"), fence("", &result.content.text()))
        }
        Content::Thinking { .. } | Content::Other(_) => return None,
    };
    Some(format!("**{}**\n\n{body}", plain(&heading)))
}

/// The heading of a text, or `None` for the standing context that every conversation is given.
fn speaker(origin: &Origin) -> Option<String> {
    Some(match origin {
        Origin::User => "User".into(),
        Origin::Model => "Assistant".into(),
        Origin::Brief => "Brief".into(),
        Origin::Report { agent, .. } => format!("Report of {agent}"),
        Origin::Peer { from } => format!("Message from {from}"),
        Origin::Attachment { path } => format!("Attached {path}"),
        Origin::Summary => "Summary".into(),
        Origin::Notice | Origin::Tool | Origin::Shell => "Notice".into(),
        Origin::System | Origin::Memory { .. } | Origin::Roster | Origin::Skill { .. } => return None,
    })
}

/// Puts a text on one line in which nothing is markup.
fn plain(text: &str) -> String {
    let mut line = String::new();
    // Credentials go first, because one with backslashes in it would no longer be found.
    for character in format::excerpt(&secrets::concealed(text), usize::MAX).chars() {
        if "\\`*_[]<>|&#~".contains(character) {
            line.push('\\');
        }
        line.push(character);
    }
    line
}

/// Puts a text in a code block whose fence is longer than any run of backticks in the text.
fn fence(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// Puts Markdown in a quotation, whose end also ends any unclosed fence. A viewer would run HTML and fetch pictures,
/// so a text that holds either is shown as it was written.
fn quote(text: &str) -> String {
    let lines: Vec<_> = format::printable(text).trim_end().lines().map(|line| format!("> {line}")).collect();
    let quoted = lines.join("\n");
    // A link's definition reaches the whole document, so it could turn another message's text into a picture.
    let is_active = |options| {
        let mut parser = Parser::new_ext(&quoted, options);
        parser.reference_definitions().iter().next().is_some()
            || parser
                .any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. })))
    };
    if is_active(Options::empty()) || is_active(Options::ENABLE_TABLES) { fence("", text) } else { quoted }
}
