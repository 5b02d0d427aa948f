//! Turns entries and deltas into items.

use std::{collections::HashMap, sync::Arc};

use super::item::{CallItem, ItemKind, TranscriptItem};
use crate::{
    session::{Block, Cause, Content, Delta, Entry, Message, Origin, Role},
    tui::markdown::{Format, LongText},
};

/// How much of a running command's output is kept.
const OUTPUT_KEPT: usize = 8 * 1024;

#[derive(Default)]
pub struct ItemFeed {
    pub items: Vec<TranscriptItem>,
    /// Whether new items start unfolded.
    pub unfolded: bool,
    /// How many items at the end belong to the reply in flight.
    streaming: usize,
    open_calls: HashMap<String, usize>,
    /// The user's shell commands that a note has shown, and that the conversation has yet to take in.
    shown_early: Vec<Block>,
}

impl ItemFeed {
    pub fn push(&mut self, entry: &Entry) {
        match entry {
            Entry::Begin(beginning) => {
                let words = match beginning.cause {
                    Cause::Start => return,
                    Cause::Fork => "forked, with the whole conversation so far",
                    Cause::Rewind => "rewound to an earlier prompt",
                    Cause::Compaction => "compacted: the model now has a summary of the above",
                    Cause::Renewal => "the model has new MCP tools or a new system prompt",
                    Cause::Clear => "cleared: the model no longer sees the above",
                };
                self.add(ItemKind::Divider(words));
            }
            Entry::Message(message) => self.message(message),
            Entry::Note { text, .. } if text.starts_with("! ") => {
                let block = Block::text(Origin::Shell, text);
                self.add(ItemKind::Said { message: Message::user(0, vec![block.clone()]).into(), blocks: 0..1 });
                self.shown_early.push(block);
            }
            Entry::Note { level, text } => self.add(ItemKind::Note(*level, text.clone())),
            Entry::Omitted => self.add(ItemKind::Divider("loading earlier messages")),
            Entry::Report { .. } => self.add(ItemKind::Divider("reported back")),
        }
    }

    pub fn delta(&mut self, delta: &Delta) {
        match delta {
            Delta::Text(text) => self.stream(ItemKind::StreamingText, Format::Markdown, text),
            Delta::Thinking(text) => self.stream(ItemKind::StreamingThought, Format::Aside, text),
            Delta::Calling(tool) => self.add_streaming(ItemKind::Calling(tool.clone()), None),
            Delta::Discard => self.discard(),
            Delta::Output { call, text } => {
                if let Some(ItemKind::Call(call)) = self.open_calls.get(call).map(|&index| &mut self.items[index].kind)
                {
                    call.output.push_str(text);
                    call.output.drain(..call.output.ceil_char_boundary(call.output.len().saturating_sub(OUTPUT_KEPT)));
                }
            }
        }
    }

    fn message(&mut self, message: &Arc<Message>) {
        // An item that the user unfolded while it streamed stays unfolded.
        let is_open_thought = |item: &TranscriptItem| matches!(item.kind, ItemKind::StreamingThought) && item.unfolded;
        let thought_is_open = self.items[self.settled()..].iter().any(is_open_thought);
        if message.role == Role::Assistant {
            self.discard();
        }
        let is_reply_text = |block: &Block| block.origin == Origin::Model && block.content.as_text().is_some();
        let mut start = 0;
        for run in message.blocks.chunk_by(|one, next| is_reply_text(one) && is_reply_text(next)) {
            let blocks = start..start + run.len();
            start = blocks.end;
            match &run[0].content {
                Content::ToolUse(request) => {
                    self.open_calls.insert(request.id.clone(), self.settled());
                    let request = (message.clone(), blocks.start);
                    self.add(ItemKind::Call(CallItem {
                        request,
                        answer: None,
                        output: String::new(),
                        child: None,
                        changes: None,
                    }));
                }
                Content::ToolResult(result) if let Some(index) = self.open_calls.remove(&result.tool_use_id) => {
                    let item = &mut self.items[index];
                    if let ItemKind::Call(call) = &mut item.kind {
                        call.answer = Some((message.clone(), blocks.start));
                        call.output = String::new();
                        call.changes = None;
                    }
                    item.document = None;
                }
                _ if let Some(place) = self.shown_early.iter().position(|early| *early == run[0]) => {
                    self.shown_early.remove(place);
                }
                content if run.iter().any(is_shown) => {
                    let index = self.settled();
                    self.add(ItemKind::Said { message: message.clone(), blocks });
                    self.items[index].unfolded |= thought_is_open && matches!(content, Content::Thinking { .. });
                }
                _ => {}
            }
        }
    }

    /// How many items there are before the reply in flight.
    pub fn settled(&self) -> usize {
        self.items.len() - self.streaming
    }

    /// The reply in flight stays last, where its message will go.
    fn add(&mut self, kind: ItemKind) {
        self.items.insert(self.settled(), TranscriptItem { kind, unfolded: self.unfolded, document: None });
    }

    fn add_streaming(&mut self, kind: ItemKind, document: Option<LongText>) {
        self.items.push(TranscriptItem { kind, unfolded: self.unfolded, document: document.map(Box::new) });
        self.streaming += 1;
    }

    fn stream(&mut self, kind: ItemKind, format: Format, text: &str) {
        let continues =
            |last: &&mut TranscriptItem| std::mem::discriminant(&last.kind) == std::mem::discriminant(&kind);
        match self.items.last_mut().filter(continues) {
            Some(last) => last.document().append(text),
            None if text.trim().is_empty() => {}
            None => self.add_streaming(kind, Some(LongText::new(text, format))),
        }
    }

    fn discard(&mut self) {
        self.items.truncate(self.settled());
        self.streaming = 0;
    }
}

/// The text that every conversation starts with is left out of the transcript. `/context` accounts for it.
fn is_shown(block: &Block) -> bool {
    match (&block.origin, &block.content) {
        (Origin::System | Origin::Roster | Origin::Skill { name: None }, _) => false,
        // A fork's stand-in for a result that its parent is still waiting for.
        (Origin::Notice, Content::ToolResult(_)) => false,
        (_, Content::Text { text, .. } | Content::Thinking { thinking: text, .. }) => !text.trim().is_empty(),
        (_, Content::Other(block)) => block["type"] != "redacted_thinking",
        (_, Content::ToolUse(_) | Content::ToolResult(_)) => true,
    }
}
