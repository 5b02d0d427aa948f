//! A request's JSON, written straight from the shared messages. The same conversation always gives the same bytes.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::Serialize;

use super::Request;
use crate::session::{
    Block, Content, Conversation, ModelInfo, Origin, ResultContent, Role, ToolResult, ToolSpec, fingerprint,
};

/// The usual output limit leaves room for long thinking and a large file, yet bounds what a runaway reply can cost.
const USUAL_MAX_TOKENS: u64 = 64_000;
const UNKNOWN_MODEL_MAX_TOKENS: u64 = 8_192;
/// A prefix is large from about 10,000 tokens. Below that, a sibling's wait for the cache costs more than it saves.
const LARGE_PREFIX_BYTES: usize = 40_000;

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    max_tokens: u64,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [ToolSpec],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<BodyBlock<'a>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "adaptive")]
struct Thinking {
    display: &'static str,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    effort: &'a str,
}

/// Neighbouring messages of one role.
#[derive(Serialize)]
struct Turn<'a> {
    role: Role,
    content: Vec<BodyBlock<'a>>,
}

#[derive(Serialize)]
struct BodyBlock<'a> {
    #[serde(flatten)]
    content: Cow<'a, Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Breakpoint>,
    /// Whether this block is a brief or a prompt. From the first such block on, siblings' requests differ.
    #[serde(skip)]
    is_task: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Breakpoint {}

impl<'a> Body<'a> {
    /// Thinking blocks whose signature hashes are in `refused` are left out.
    pub fn new(request: &'a Request, info: Option<&ModelInfo>, refused: &HashSet<u64>) -> Self {
        let adaptive = info.is_some_and(|info| info.adaptive == Some(true));
        let ceiling = info.and_then(|info| info.max_output);
        let usual = if ceiling.is_some() { USUAL_MAX_TOKENS } else { UNKNOWN_MODEL_MAX_TOKENS };
        let header = &request.conversation.header;
        let system = header.system.iter().map(|block| &block.content).filter(|content| !is_blank(content));
        let mut body = Self {
            model: &request.model,
            max_tokens: request.max_tokens.unwrap_or(usual).min(ceiling.unwrap_or(u64::MAX)),
            stream: true,
            thinking: None,
            output_config: None,
            tools: &header.tools,
            system: system.map(|content| BodyBlock::new(Cow::Borrowed(content))).collect(),
            messages: turns(&request.conversation, refused),
        };
        if adaptive {
            body.thinking = Some(Thinking { display: "summarized" });
            body.output_config = request.effort.as_deref().map(|effort| OutputConfig { effort });
        }
        body.place_breakpoints();
        body
    }

    /// A hash of the prefix that a first request shares with its siblings', if that is worth waiting for.
    pub fn large_shared_prefix(&self) -> Option<u64> {
        let [first] = &self.messages[..] else { return None };
        let preamble = &first.content[..first.preamble_length()];
        let prefix = serde_json::to_vec(&(self.model, &self.output_config, self.tools, &self.system, preamble)).ok()?;
        if prefix.len() <= LARGE_PREFIX_BYTES {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        prefix.hash(&mut hasher);
        Some(hasher.finish())
    }

    /// Marks the four places up to which the API is to cache the prompt.
    ///
    /// The previous request's end gets one because a look-up reaches back only 20 blocks,
    /// which a turn with many calls outruns; it is also where a fork finds its parent's entry.
    fn place_breakpoints(&mut self) {
        mark_end(&mut self.system);
        if let Some(first) = self.messages.first_mut() {
            let length = first.preamble_length();
            mark_end(&mut first.content[..length]);
        }
        let last_reply = self.messages.iter().rposition(|turn| turn.role == Role::Assistant);
        if let Some(previous) = last_reply.and_then(|reply| reply.checked_sub(1)) {
            mark_end(&mut self.messages[previous].content);
        }
        if let Some(last) = self.messages.last_mut() {
            mark_end(&mut last.content);
        }
    }
}

impl Turn<'_> {
    fn preamble_length(&self) -> usize {
        self.content.iter().position(|part| part.is_task).unwrap_or(0)
    }
}

impl<'a> BodyBlock<'a> {
    fn new(content: Cow<'a, Content>) -> Self {
        Self { content, cache_control: None, is_task: false }
    }
}

fn mark_end(parts: &mut [BodyBlock<'_>]) {
    if let Some(part) = parts.iter_mut().rfind(|part| !is_thinking(&part.content)) {
        part.cache_control = Some(Breakpoint {});
    }
}

fn turns<'a>(conversation: &'a Conversation, refused: &HashSet<u64>) -> Vec<Turn<'a>> {
    let is_refused = |content| {
        !refused.is_empty() && signature_hash(content).is_some_and(|signature_hash| refused.contains(&signature_hash))
    };
    let mut turns: Vec<Turn> = Vec::new();
    for message in &conversation.messages {
        // A reply that was cut off while thinking says nothing, and the API takes no turn that says nothing.
        if message.blocks.iter().all(|block| is_blank(&block.content) || is_thinking(&block.content)) {
            continue;
        }
        let blocks = message.blocks.iter().filter(|block| !is_blank(&block.content) && !is_refused(&block.content));
        let parts = blocks.map(|block| BodyBlock {
            is_task: matches!(block.origin, Origin::Brief | Origin::User),
            ..BodyBlock::new(sendable(block))
        });
        match turns.last_mut().filter(|turn| turn.role == message.role) {
            Some(turn) => turn.content.extend(parts),
            None => turns.push(Turn { role: message.role, content: parts.collect() }),
        }
    }
    for index in 0..turns.len() {
        if let (earlier, [turn @ Turn { role: Role::User, .. }, ..]) = turns.split_at_mut(index) {
            answer_in_order(earlier.last().map_or(&[], |reply| &reply.content), &mut turn.content);
        }
    }
    turns
}

/// Puts one result for each call first. Calls and results fail to pair only where a line of a saved transcript was
/// damaged, and that must not make the API refuse the conversation for good.
fn answer_in_order<'a>(reply: &[BodyBlock<'a>], parts: &mut Vec<BodyBlock<'a>>) {
    let mut results = HashMap::new();
    let mut rest = Vec::new();
    for part in parts.drain(..) {
        match &*part.content {
            Content::ToolResult(result) => drop(results.insert(result.tool_use_id.clone(), part)),
            _ => rest.push(part),
        }
    }
    for part in reply {
        if let Content::ToolUse(call) = &*part.content {
            let lost = || BodyBlock::new(failure(&call.id, "The result of this call was lost."));
            parts.push(results.remove(&call.id).unwrap_or_else(lost));
        }
    }
    parts.append(&mut rest);
    if parts.is_empty() {
        parts.push(BodyBlock::new(Cow::Owned(Content::text("A part of the conversation was lost here."))));
    }
}

/// A block's content as it is sent. The API refuses an error without content, and blank text inside a result.
fn sendable(Block { origin, content }: &Block) -> Cow<'_, Content> {
    // Local servers join blocks with nothing between, which would run ours into the user's words.
    if let Some(text) = content.as_text()
        && !matches!(origin, Origin::User | Origin::Brief | Origin::Model)
    {
        return Cow::Owned(Content::text(format!("{text}\n\n")));
    }
    let Content::ToolResult(result) = content else { return Cow::Borrowed(content) };
    let is_silent = match &result.content {
        ResultContent::Text(text) => text.trim().is_empty(),
        ResultContent::Blocks(blocks) => blocks.iter().all(is_blank),
    };
    match &result.content {
        _ if result.is_error && is_silent => failure(&result.tool_use_id, "The call failed without a message."),
        ResultContent::Blocks(blocks) if blocks.iter().any(is_blank) => {
            let content = ResultContent::Blocks(blocks.iter().filter(|block| !is_blank(block)).cloned().collect());
            Cow::Owned(Content::ToolResult(ToolResult { content, ..result.clone() }))
        }
        _ => Cow::Borrowed(content),
    }
}

fn failure(call: &str, text: &str) -> Cow<'static, Content> {
    let content = ResultContent::Text(text.into());
    Cow::Owned(Content::ToolResult(ToolResult { tool_use_id: call.into(), content, is_error: true }))
}

pub fn is_blank(content: &Content) -> bool {
    content.as_text().is_some_and(|text| text.trim().is_empty())
}

fn is_thinking(content: &Content) -> bool {
    match content {
        Content::Thinking { .. } => true,
        Content::Other(block) => block["type"] == "redacted_thinking",
        _ => false,
    }
}

/// Identifies a thinking block by what binds it to its conversation; `None` for other blocks and unsigned ones.
pub fn signature_hash(content: &Content) -> Option<u64> {
    let value = match content {
        Content::Thinking { extra, .. } => extra.get("signature")?,
        Content::Other(block) if is_thinking(content) => &block["data"],
        _ => return None,
    };
    value.as_str().filter(|text| !text.is_empty()).map(fingerprint)
}
