//! One thing in a transcript that can be selected, and the text that it unfolds to.

use std::{borrow::Cow, ops::Range, sync::Arc, time::Duration};

use serde_json::Value;
use similar::TextDiff;

use crate::{
    session::{Agent, AgentId, Content, Level, Message, Origin, Session, ToolResult, ToolUse},
    tui::{
        diff,
        markdown::{self, Format, LongText},
    },
};

/// The time that computing a diff may take. After it the diff is coarser, but still right.
const DIFF_TIME: Duration = Duration::from_millis(10);

pub struct TranscriptItem {
    pub kind: ItemKind,
    pub unfolded: bool,
    /// The item's text, made when the item first comes into view. Text that is streaming is kept only here.
    pub document: Option<Box<LongText>>,
}

pub enum ItemKind {
    /// A run of text blocks, or one block of another type.
    Said {
        message: Arc<Message>,
        blocks: Range<usize>,
    },
    Call(CallItem),
    StreamingText,
    StreamingThought,
    /// The model is still writing a call of this tool.
    Calling(String),
    Note(Level, String),
    Divider(&'static str),
}

pub struct CallItem {
    /// The message that holds the call, and the call's place in it. `result` has the same form.
    pub request: (Arc<Message>, usize),
    pub answer: Option<(Arc<Message>, usize)>,
    /// The latest of a running command's output.
    pub output: String,
    pub child: Option<usize>,
    /// The lines that an edit adds and removes, once counted.
    pub changes: Option<(usize, usize)>,
}

/// How much of an item's text shows while it is folded.
#[derive(Clone, Copy, PartialEq)]
pub enum Folded {
    Lines(usize),
    /// The item is never folded.
    Whole,
}

impl CallItem {
    pub fn request(&self) -> &ToolUse {
        match &self.request.0.blocks[self.request.1].content {
            Content::ToolUse(request) => request,
            _ => unreachable!("a call is made from a tool_use block"),
        }
    }

    pub fn result(&self) -> Option<&ToolResult> {
        let (message, block) = self.answer.as_ref()?;
        match &message.blocks[*block].content {
            Content::ToolResult(result) => Some(result),
            _ => None,
        }
    }

    pub fn failed(&self) -> bool {
        self.result().is_some_and(|result| result.is_error)
    }

    pub fn is_edit(&self) -> bool {
        matches!(self.request().name.as_str(), "Edit" | "MultiEdit" | "Write") && !self.failed()
    }

    /// The agent that this call started.
    pub fn child<'a>(&mut self, session: &'a Session, caller: &AgentId) -> Option<&'a Agent> {
        if self.child.is_none() && (self.request().is_delegation() || self.request().name == "Skill") {
            let started_here = |index: &usize| session.agents[*index].spawn.call.as_ref() == Some(&self.request().id);
            self.child = session.agent(caller)?.children.iter().copied().rfind(started_here);
        }
        session.agents.get(self.child?)
    }

    fn input(&self, key: &str) -> Option<&str> {
        self.request().input[key].as_str()
    }

    fn body(&self) -> (String, Format) {
        let result = self.result().map(|result| result.content.text());
        if self.is_edit() {
            let recorded = self.answer.as_ref().and_then(|(message, _)| message.patch.clone());
            return (recorded.unwrap_or_else(|| edit_diff(&self.request().input, result.as_deref())), Format::Diff);
        }
        if let Some(plan) = self.input("plan") {
            return (plan.into(), Format::Markdown);
        }
        if self.request().is_delegation() && !self.failed() {
            return (result.as_deref().map(unframed).or(self.input("prompt")).unwrap_or("").into(), Format::Markdown);
        }
        let asked = match (self.input("command"), self.request().name.as_str()) {
            (Some(command), _) => format!("$ {command}\n"),
            (None, "Read" | "Edit" | "Write") => String::new(),
            (None, _) => self.request().input.as_object().into_iter().flatten().map(field).collect(),
        };
        (asked + result.as_deref().unwrap_or(""), Format::Output)
    }
}

impl TranscriptItem {
    pub fn origin(&self) -> Option<&Origin> {
        match &self.kind {
            ItemKind::Said { message, blocks } => Some(&message.blocks[blocks.start].origin),
            _ => None,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match &self.kind {
            ItemKind::Said { message, blocks } => Some(&message.blocks[blocks.start].content),
            _ => None,
        }
    }

    /// Whether both items show the same call or words, as they do in two copies of one transcript.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (ItemKind::Call(one), ItemKind::Call(other)) => one.request == other.request,
            _ => self.content() == other.content(),
        }
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.kind, ItemKind::StreamingText | ItemKind::StreamingThought)
    }

    pub fn folded(&self, session: &Session) -> Folded {
        match (&self.kind, self.content(), self.origin()) {
            // A fork's result is for the user as much as for the model.
            (_, _, Some(Origin::Report { agent, .. })) if session.agent(agent).is_some_and(Agent::is_fork) => {
                Folded::Whole
            }
            (ItemKind::StreamingText, ..) | (_, Some(Content::Text { .. }), Some(Origin::Model)) => Folded::Whole,
            (ItemKind::Call(call), ..) if call.is_edit() => Folded::Lines(12),
            (_, Some(Content::Text { .. }), Some(Origin::User | Origin::Shell)) => Folded::Lines(20),
            (_, Some(Content::Text { .. }), Some(Origin::Brief | Origin::Report { .. } | Origin::Peer { .. })) => {
                Folded::Lines(10)
            }
            _ => Folded::Lines(0),
        }
    }

    /// Whether the item is usually a single line, so that a run of such items needs no blank lines.
    pub fn is_slight(&self, session: &Session) -> bool {
        self.folded(session) == Folded::Lines(0) && !matches!(self.kind, ItemKind::Note(..) | ItemKind::Divider(_))
    }

    /// The text to copy: the item's source, less the line that introduces an agent's words to the model.
    pub fn copied(&self) -> String {
        let origin = match &self.kind {
            ItemKind::Call(call) => call.answer.as_ref().map(|(message, block)| &message.blocks[*block].origin),
            _ => self.origin(),
        };
        let (source, is_framed) = (self.source(), matches!(origin, Some(Origin::Report { .. } | Origin::Peer { .. })));
        if is_framed { unframed(&source).into() } else { source.into() }
    }

    /// The item's text exactly as it was written.
    pub fn source(&self) -> Cow<'_, str> {
        match &self.kind {
            ItemKind::Said { message, blocks } => match &message.blocks[blocks.clone()] {
                [block] => match &block.content {
                    Content::Text { text, .. } | Content::Thinking { thinking: text, .. } => text.into(),
                    Content::ToolResult(result) => result.content.text(),
                    Content::ToolUse(_) | Content::Other(_) => "".into(),
                },
                run => run.iter().filter_map(|block| block.content.as_text()).collect(),
            },
            ItemKind::Call(call) => match call.result() {
                Some(result) if !call.is_edit() => result.content.text(),
                _ => call.body().0.into(),
            },
            ItemKind::StreamingText | ItemKind::StreamingThought => {
                self.document.as_ref().map_or("", |text| text.text()).into()
            }
            ItemKind::Note(_, text) => text.into(),
            ItemKind::Calling(_) | ItemKind::Divider(_) => "".into(),
        }
    }

    /// A reply's code blocks, or the command or new text of a call.
    pub fn code_blocks(&self) -> Vec<String> {
        match &self.kind {
            ItemKind::Call(call) if !call.request().is_delegation() => {
                ["command", "content", "new_string"].iter().filter_map(|key| call.input(key).map(Into::into)).collect()
            }
            _ => markdown::code_blocks(&self.source()),
        }
    }

    /// The lines added and removed, if the item is an edit.
    pub fn changes(&mut self) -> Option<(usize, usize)> {
        let ItemKind::Call(call) = &mut self.kind else { return None };
        if call.is_edit() && call.changes.is_none() {
            let diff = call.body().0;
            let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
            call.changes = Some((count('+'), count('-')));
        }
        if call.is_edit() { call.changes } else { None }
    }

    pub fn document(&mut self) -> &mut LongText {
        let document = self.document.take().unwrap_or_else(|| {
            let (text, format) = self.body();
            Box::new(match (&self.kind, format) {
                (ItemKind::Call(call), Format::Diff) => LongText::diff(text, call.input("file_path").unwrap_or("")),
                (_, Format::Output) if diff::is_from_git(&text) => LongText::new(text, Format::Diff),
                _ => LongText::new(text, format),
            })
        });
        self.document.insert(document)
    }

    fn body(&self) -> (String, Format) {
        if let ItemKind::Call(call) = &self.kind {
            return call.body();
        }
        let source = self.source();
        let (text, format) = match (self.content(), self.origin()) {
            (None, _) => ("", Format::Plain),
            (Some(Content::Thinking { .. }), _) => (&*source, Format::Aside),
            (_, Some(Origin::User)) => (&*source, Format::Plain),
            (_, Some(Origin::Model | Origin::Brief)) => (&*source, Format::Markdown),
            (_, Some(Origin::Shell)) => (source.split_once('\n').map_or("", |parts| parts.1), Format::Output),
            (_, Some(Origin::Tool | Origin::Attachment { .. } | Origin::Notice)) => (&*source, Format::Output),
            _ => (unframed(&source), Format::Markdown),
        };
        (text.trim_end().into(), format)
    }
}

/// A text without the first line in square brackets that explains it to the model.
fn unframed(text: &str) -> &str {
    match text.split_once('\n') {
        Some((first, rest)) if first.starts_with('[') && first.trim_end().ends_with(']') => {
            rest.trim_start_matches(['\r', '\n'])
        }
        _ => text,
    }
}

fn field((key, value): (&String, &Value)) -> String {
    value.as_str().map_or_else(|| format!("{key}: {value}\n"), |text| format!("{key}: {text}\n"))
}

/// The diff of an edit. A call holds only the changed part of its file, so line numbers come from its result.
fn edit_diff(input: &Value, result: Option<&str>) -> String {
    let edits = input["edits"].as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
    let stated_line = || result?.split_once(" at line ")?.1.split('.').next()?.parse::<usize>().ok();
    let first_line = if input["content"].is_string() { Some(1) } else { stated_line() };
    let mut text = String::new();
    for edit in edits {
        let old: Vec<_> = edit["old_string"].as_str().unwrap_or("").lines().collect();
        let new: Vec<_> = edit["new_string"].as_str().or(edit["content"].as_str()).unwrap_or("").lines().collect();
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
        for group in diff.grouped_ops(2) {
            text += &match first_line.zip(group.first()) {
                Some((line, first)) => {
                    format!("@@ -{} +{} @@\n", line + first.old_range().start, line + first.new_range().start)
                }
                None => "@@\n".into(),
            };
            let changes = group.iter().flat_map(|operation| diff.iter_changes(operation));
            text.extend(changes.map(|change| format!("{}{}\n", change.tag(), change.value())));
        }
    }
    text
}
