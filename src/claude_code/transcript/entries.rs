//! An agent's transcript, read from its lines when someone asks for it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    classify::{is_boundary, steering, tool_use},
    fetch::LineFetcher,
    interpreter::{Interpreter, Outline, OutlineItem},
    line::{self, RawBlocks, Text, TranscriptLine, part},
    markup::{self, UserText},
    parentage::MAIN,
    step::LineSpan,
    team::MailKind,
};
use crate::claude_code::patch::RecordedPatch;
use crate::session::{
    AgentId, ApiUsage, Base, Beginning, Block, Cause, Content, Conversation, Entry, Header, Level, Message, Origin,
    ReplyInfo, ResultContent, Role, ToolResult, ToolSpec,
};

/// Turns an agent's outline into transcript entries, and remembers how far it has come.
pub struct EntryCursor {
    index: usize,
    /// The first item of the outline that has not been read.
    next: usize,
    /// The line from which `header` was read.
    shape: Option<LineSpan>,
    header: Arc<Header>,
    /// The agent's parent, from whom its prompts come. `None` for `main`, whose prompts are the user's.
    parent_id: Option<AgentId>,
    /// Whether the first prompt has been read.
    has_brief: bool,
    /// The id and the text of the latest reply that had text. That text is the report of a run whose end gives none.
    last_words: (String, String),
}

impl EntryCursor {
    /// The whole transcript so far, and a cursor for what follows.
    pub fn open(interpreter: &Interpreter, index: usize, fetcher: &mut LineFetcher) -> (Self, Vec<Entry>) {
        Self::open_until(interpreter, index, interpreter.outlines[index].items.len(), fetcher)
    }

    /// Reads the first `end` items of an agent's outline. A fork begins with what its parent had at the fork.
    fn open_until(
        interpreter: &Interpreter,
        index: usize,
        end: usize,
        fetcher: &mut LineFetcher,
    ) -> (Self, Vec<Entry>) {
        let outline = &interpreter.outlines[index];
        let parent = interpreter.parentage.nodes[index].parent;
        let parent_id = parent.map(|parent| interpreter.parentage.nodes[parent].id.clone());
        let own_header = outline.shape.and_then(|span| header(&fetcher.bytes(span)?));
        let mut beginning =
            Beginning { cause: Cause::Start, header: Arc::default(), base: None, inherited: Vec::new() };
        if let Some(point) = outline.fork_point {
            let (_, before) = Self::open_until(interpreter, parent.unwrap_or(MAIN), point, fetcher);
            let Conversation { number, header, messages } = Conversation::latest(&before).unwrap_or_default();
            let base = parent_id.clone().map(|agent| Base { agent, conversation: number, length: messages.len() });
            beginning = Beginning { cause: Cause::Fork, header, base, inherited: messages };
        }
        beginning.header = own_header.map_or(beginning.header, Arc::new);
        let header = beginning.header.clone();
        let last_words = Default::default();
        let mut cursor = Self { index, next: 0, shape: outline.shape, header, parent_id, has_brief: false, last_words };
        let mut entries = vec![Entry::Begin(beginning.into())];
        cursor.read(outline, end, fetcher, &mut entries);
        (cursor, entries)
    }

    /// The entries since the last call, or `None` if the transcript's beginning has changed and it must be reopened.
    pub fn advance(&mut self, interpreter: &Interpreter, fetcher: &mut LineFetcher) -> Option<Vec<Entry>> {
        let outline = &interpreter.outlines[self.index];
        if outline.shape != self.shape {
            return None;
        }
        let mut entries = Vec::new();
        self.read(outline, outline.items.len(), fetcher, &mut entries);
        Some(entries)
    }

    fn read(&mut self, outline: &Outline, end: usize, fetcher: &mut LineFetcher, entries: &mut Vec<Entry>) {
        for item in &outline.items[self.next..end] {
            match item {
                OutlineItem::Line(span) => {
                    let bytes = fetcher.bytes(*span).unwrap_or_default();
                    if let Some(line) = TranscriptLine::parse(&bytes) {
                        self.line(&line, outline, entries);
                    }
                }
                OutlineItem::Report { run, text } => {
                    let (_, words) = std::mem::take(&mut self.last_words);
                    entries.push(Entry::Report { run: *run, text: text.clone().unwrap_or_else(|| words.into()) });
                }
                OutlineItem::Note(text) => entries.push(Entry::Note { level: Level::Info, text: text.clone() }),
                OutlineItem::Damaged => {
                    entries
                        .push(Entry::Note { level: Level::Warning, text: "A damaged line was skipped here.".into() });
                }
            }
        }
        self.next = end;
    }

    fn line(&mut self, line: &TranscriptLine, outline: &Outline, entries: &mut Vec<Entry>) {
        if is_boundary(line) {
            let header = self.header.clone();
            let beginning = Beginning { cause: Cause::Compaction, header, base: None, inherited: Vec::new() };
            return entries.push(Entry::Begin(beginning.into()));
        }
        if line.is_api_error_message == Some(true) {
            return entries.push(Entry::Note { level: Level::Error, text: line.message.content.text() });
        }
        let blocks = match (&*line.kind, &*line.attachment.kind) {
            ("assistant", _) => return self.reply(line, entries),
            ("user", _) => self.input(line, &line.message.content, outline),
            (_, "queued_command") => self.input(line, &line.attachment.prompt, outline),
            _ => attachment(line),
        };
        if !blocks.is_empty() {
            let patch = part::<RecordedPatch>(line.tool_use_result).into_diff();
            entries.push(Entry::Message(Message { patch, ..Message::user(line.at().unwrap_or(0), blocks) }.into()));
        }
    }

    /// Adds one line of a reply. Neighbouring lines of the same reply are merged into one message.
    fn reply(&mut self, line: &TranscriptLine, entries: &mut Vec<Entry>) {
        let message = &line.message;
        let mut blocks: Vec<_> =
            message.content.0.iter().map(|block| Block { origin: Origin::Model, content: content(block) }).collect();
        let words = message.content.text();
        if self.last_words.0 == *message.id && !message.id.is_empty() {
            self.last_words.1.push_str(&words);
        } else if !words.is_empty() {
            self.last_words = (message.id.to_string(), words);
        }
        let reply = Some(ReplyInfo {
            prompt_tokens: message.usage.as_ref().and_then(|counts| counts.surcharges().prompt_tokens),
            id: message.id.to_string(),
            model: message.model.to_string(),
            stop_reason: message.stop_reason.owned(),
            usage: message.usage.as_ref().map(ApiUsage::usage).unwrap_or_default(),
        });
        if let Some(Entry::Message(earlier)) = entries.last_mut()
            && earlier.reply.as_ref().is_some_and(|earlier| Some(earlier.id.as_str()) == message.id.some())
        {
            let earlier = Arc::make_mut(earlier);
            earlier.blocks.append(&mut blocks);
            earlier.reply = reply;
            return;
        }
        let at = line.at().unwrap_or(0);
        entries.push(Entry::Message(Message { role: Role::Assistant, at, blocks, reply, patch: None }.into()));
    }

    /// The blocks of a user line, each marked with where it came from.
    fn input(&mut self, line: &TranscriptLine, blocks: &RawBlocks, outline: &Outline) -> Vec<Block> {
        let report = |key: &str| outline.reports.get(key).cloned().map(|(agent, run)| Origin::Report { agent, run });
        let peer = self.parent_id.clone().map(|from| Origin::Peer { from });
        let speaker = match &peer {
            Some(peer) if self.has_brief => peer.clone(),
            Some(_) => Origin::Brief,
            None => Origin::User,
        };
        let mut found = Vec::new();
        for block in &blocks.0 {
            let origin = match &*block.kind {
                "tool_result" => report(&block.tool_use_id).unwrap_or(Origin::Tool),
                "text" => match markup::classify(&block.text, line) {
                    UserText::Words(words) => {
                        self.has_brief = true;
                        let preamble = block.text.trim().strip_suffix(words).filter(|preamble| !preamble.is_empty());
                        found.extend(preamble.map(|preamble| Block::text(Origin::System, preamble)));
                        found.push(Block::text(speaker.clone(), words));
                        continue;
                    }
                    UserText::Command(command) => {
                        found.push(Block::text(Origin::User, command));
                        continue;
                    }
                    UserText::Notices(notices) => {
                        // The tags around a notice take up room in the window, so they are kept, but apart from the
                        // text to read.
                        let mut envelope = block.text.to_string();
                        for notice in notices {
                            let news = notice.run_end.report.as_deref().unwrap_or(&notice.summary);
                            envelope = envelope.replacen(news, "", 1);
                            let origin = report(&notice.fingerprint.to_string()).unwrap_or(Origin::Notice);
                            found.push(Block::text(origin, news));
                        }
                        found.push(Block::text(Origin::System, envelope));
                        continue;
                    }
                    UserText::Mail(mail) => {
                        let mut envelope = block.text.to_string();
                        for mail in mail {
                            envelope = envelope.replacen(&mail.text, "", 1);
                            let sender = outline.senders.get(&mail.from).cloned().map(|from| Origin::Peer { from });
                            found.push(match mail.kind {
                                _ if !self.has_brief && peer.is_some() => Block::text(Origin::Brief, mail.text),
                                MailKind::Words => Block::text(sender.unwrap_or(Origin::Notice), mail.text),
                                MailKind::Idle(Some(words)) => Block::text(sender.unwrap_or(Origin::Notice), words),
                                MailKind::Idle(None) => Block::text(Origin::Notice, format!("{} is idle", mail.from)),
                                MailKind::Farewell => Block::text(Origin::Notice, format!("{} shuts down", mail.from)),
                                MailKind::Notice(words) => Block::text(Origin::Notice, words.unwrap_or(mail.text)),
                            });
                            self.has_brief = true;
                        }
                        found.push(Block::text(Origin::System, envelope));
                        continue;
                    }
                    UserText::Shell => Origin::Shell,
                    UserText::Summary => Origin::Summary,
                    UserText::Message => peer.clone().unwrap_or(Origin::Notice),
                    UserText::Interruption => Origin::Notice,
                    UserText::Context => Origin::System,
                },
                _ => speaker.clone(),
            };
            found.push(Block { origin, content: content(block) });
        }
        found
    }
}

/// Converts a block to our own type. Pictures and signatures are left on disk, because nothing shows them and these
/// messages are never sent to a model.
fn content(block: &line::RawBlock) -> Content {
    match &*block.kind {
        "text" => Content::text(&*block.text),
        "thinking" => Content::Thinking { thinking: part::<Text>(block.thinking).to_string(), extra: Map::new() },
        "tool_use" => Content::ToolUse(tool_use(block)),
        "tool_result" => {
            let parts: RawBlocks = part(block.content);
            let content = if parts.0.iter().all(|part| &*part.kind == "text") {
                ResultContent::Text(parts.text())
            } else {
                ResultContent::Blocks(parts.0.iter().map(content).collect())
            };
            let tool_use_id = block.tool_use_id.to_string();
            Content::ToolResult(ToolResult { tool_use_id, content, is_error: block.is_error == Some(true) })
        }
        kind => Content::Other(json!({ "type": kind })),
    }
}

/// The blocks for something that Claude Code put in the window by itself. Older versions do not record all of these.
fn attachment(line: &TranscriptLine) -> Vec<Block> {
    let attachment = &line.attachment;
    let text = |value: &Value| value["content"].as_str().unwrap_or_default().to_owned();
    let origin = match &*attachment.kind {
        "instructions" => {
            let memory = |file: &Value| Origin::Memory { path: file["path"].as_str().unwrap_or_default().into() };
            let files: Vec<Value> = part(attachment.files);
            return files.iter().map(|file| Block::text(memory(file), text(file))).collect();
        }
        "nested_memory" => Origin::Memory { path: attachment.path.to_string() },
        "skill_listing" => Origin::Skill { name: None },
        "agent_listing_delta" => Origin::Roster,
        "file" => Origin::Attachment { path: attachment.filename.to_string() },
        "hook_stopped_continuation" => return vec![Block::text(Origin::Notice, &*attachment.message)],
        "hook_additional_context" if let messages @ [_, ..] = steering(line).as_slice() => {
            return messages.iter().map(|words| Block::text(Origin::User, words.as_str())).collect();
        }
        _ => Origin::System,
    };
    let rendered: String = part::<Vec<Value>>(line.rendered).iter().map(text).collect();
    let recorded =
        || if origin == Origin::System { String::new() } else { part::<Text>(attachment.content).to_string() };
    let text = if rendered.is_empty() { recorded() } else { rendered };
    if text.is_empty() { Vec::new() } else { vec![Block::text(origin, text)] }
}

/// Reads the system prompt and the tools from an `api-request-shape` line.
fn header(bytes: &[u8]) -> Option<Header> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct RequestShape<'a> {
        #[serde(borrow)]
        system: RawBlocks<'a>,
        tools: Vec<ToolSpec>,
    }
    let RequestShape { system, mut tools } = part(TranscriptLine::parse(bytes)?.shape);
    // A deferred tool is declared, but takes up no room until it is searched for.
    tools.retain(|tool| tool.fields()["defer_loading"] != true);
    Some(Header { system: system.texts().map(|text| Block::text(Origin::System, text)).collect(), tools })
}
