//! The messages of a request: a conversation in the shape that the API accepts, without what a server has refused.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use serde::Serialize;

use super::{refusal::WEB_SEARCH, remedy::Remedies};
use crate::session::{Block, Content, Conversation, Origin, ResultContent, Role, ToolResult};

/// The API takes 100 pictures and 32 MB in a request. These limits leave room for the rest of it.
const MOST_PICTURES: usize = 80;
const MOST_PICTURE_BYTES: usize = 20_000_000;
const OLD_PICTURE: &str = "[An old picture was removed here to make room. Read it again if you need it.]";
const REFUSED_PICTURE: &str = "[A picture was removed here, because the server refused it.]";

/// Neighbouring messages of one role.
#[derive(Serialize)]
pub struct Turn<'a> {
    pub role: Role,
    pub content: Vec<BodyBlock<'a>>,
}

#[derive(Serialize)]
pub struct BodyBlock<'a> {
    #[serde(flatten)]
    pub content: Cow<'a, Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_control: Option<Breakpoint>,
    /// Whether this block is a brief or a prompt. From the first such block on, siblings' requests differ.
    #[serde(skip)]
    pub is_task: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub struct Breakpoint {}

impl<'a> BodyBlock<'a> {
    pub fn new(content: Cow<'a, Content>) -> Self {
        Self { content, cache_control: None, is_task: false }
    }
}

/// The kinds of block that a server may refuse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    SignedThinking,
    UnsignedThinking,
    Picture,
    /// A search that the API ran, its result, or text that cites the result.
    Search,
}

pub fn kind_of(content: &Content) -> Option<BlockKind> {
    let has =
        |value: Option<&serde_json::Value>| value.and_then(|value| value.as_str()).is_some_and(|text| !text.is_empty());
    match content {
        Content::Thinking { extra, .. } if has(extra.get("signature")) => Some(BlockKind::SignedThinking),
        Content::Thinking { .. } => Some(BlockKind::UnsignedThinking),
        Content::Text { extra, .. } if extra.get("citations").is_some_and(|list| list.is_array()) => {
            Some(BlockKind::Search)
        }
        Content::Other(block) => match block["type"].as_str()? {
            "redacted_thinking" => Some(BlockKind::SignedThinking),
            "image" => Some(BlockKind::Picture),
            "server_tool_use" | "web_search_tool_result" => Some(BlockKind::Search),
            _ => None,
        },
        _ => None,
    }
}

pub fn is_blank(content: &Content) -> bool {
    content.as_text().is_some_and(|text| text.trim().is_empty())
}

pub fn is_thinking(content: &Content) -> bool {
    matches!(kind_of(content), Some(BlockKind::SignedThinking | BlockKind::UnsignedThinking))
}

/// The same conversation and remedies always give the same turns.
pub fn turns<'a>(conversation: &'a Conversation, remedies: &Remedies, sends_unsigned_thinking: bool) -> Vec<Turn<'a>> {
    let mut filter = BlockFilter {
        remedies,
        sends_unsigned_thinking,
        abandoned_searches: abandoned_searches(conversation),
        old_pictures: count_old_pictures(conversation),
    };
    let mut turns: Vec<Turn> = Vec::new();
    for message in &conversation.messages {
        let mut parts = Vec::new();
        for block in &message.blocks {
            if let Some(content) = filter.block(block) {
                let is_task = matches!(block.origin, Origin::Brief | Origin::User);
                parts.push(BodyBlock { is_task, ..BodyBlock::new(content) });
            }
        }
        // A reply that was cut off while thinking says nothing, and the API takes no turn that says nothing.
        if parts.iter().all(|part| is_thinking(&part.content)) {
            continue;
        }
        match turns.last_mut().filter(|turn| turn.role == message.role) {
            Some(turn) => turn.content.append(&mut parts),
            None => turns.push(Turn { role: message.role, content: parts }),
        }
    }
    for index in 0..turns.len() {
        if let (earlier, [turn @ Turn { role: Role::User, .. }, ..]) = turns.split_at_mut(index) {
            answer_in_order(earlier.last().map_or(&[], |reply| &reply.content), &mut turn.content);
        }
    }
    if remedies.numbers_calls {
        number_calls(&mut turns);
    }
    turns
}

/// Names each call by its place, in nine letters and digits, which is the form that the strictest servers demand. The
/// results must be in the order of their calls.
fn number_calls(turns: &mut [Turn]) {
    let mut calls = 0;
    let mut results = 0;
    for block in turns.iter_mut().flat_map(|turn| &mut turn.content) {
        if !matches!(*block.content, Content::ToolUse(_) | Content::ToolResult(_)) {
            continue;
        }
        let (id, count) = match block.content.to_mut() {
            Content::ToolUse(call) => (&mut call.id, &mut calls),
            Content::ToolResult(result) => (&mut result.tool_use_id, &mut results),
            _ => continue,
        };
        *count += 1;
        *id = format!("call{count:05}");
    }
}

/// Decides how each block of a conversation is sent. The blocks must be given in order.
struct BlockFilter<'a> {
    remedies: &'a Remedies,
    sends_unsigned_thinking: bool,
    abandoned_searches: HashSet<&'a str>,
    /// How many of the pictures still to come are left out for their age.
    old_pictures: usize,
}

impl BlockFilter<'_> {
    fn block<'a>(&mut self, Block { origin, content }: &'a Block) -> Option<Cow<'a, Content>> {
        match content {
            // Local servers join blocks with nothing between, which would run ours into the user's words.
            Content::Text { text, .. }
                if !is_blank(content) && !matches!(origin, Origin::User | Origin::Brief | Origin::Model) =>
            {
                Some(Cow::Owned(Content::text(format!("{text}\n\n"))))
            }
            Content::ToolResult(result) => Some(self.result(result).map_or(Cow::Borrowed(content), Cow::Owned)),
            _ => self.part(content),
        }
    }

    /// The result as it is sent, if that differs. The API refuses an error without content, and blank text in a result.
    fn result(&mut self, result: &ToolResult) -> Option<Content> {
        let is_silent = match &result.content {
            ResultContent::Text(text) => text.trim().is_empty(),
            ResultContent::Blocks(blocks) => blocks.iter().all(is_blank),
        };
        if result.is_error && is_silent {
            return Some(failure(&result.tool_use_id, "The call failed without a message."));
        }
        let ResultContent::Blocks(blocks) = &result.content else { return None };
        let parts: Vec<_> = blocks.iter().filter_map(|block| self.part(block)).collect();
        if parts.len() == blocks.len() && parts.iter().all(|part| matches!(part, Cow::Borrowed(_))) {
            return None;
        }
        let content = ResultContent::Blocks(parts.into_iter().map(Cow::into_owned).collect());
        Some(Content::ToolResult(ToolResult {
            tool_use_id: result.tool_use_id.clone(),
            content,
            is_error: result.is_error,
        }))
    }

    fn part<'a>(&mut self, content: &'a Content) -> Option<Cow<'a, Content>> {
        let replacement = match kind_of(content) {
            _ if is_blank(content) => None,
            Some(BlockKind::Picture) if self.old_pictures > 0 => {
                self.old_pictures -= 1;
                Some(OLD_PICTURE)
            }
            Some(BlockKind::Picture) if self.remedies.drops(content) => Some(REFUSED_PICTURE),
            Some(BlockKind::SignedThinking) if self.remedies.drops(content) => None,
            Some(BlockKind::UnsignedThinking) if !self.sends_unsigned_thinking => None,
            // Text stays, without its citations.
            Some(BlockKind::Search) if self.drops_search(content) => content.as_text(),
            _ => return Some(Cow::Borrowed(content)),
        };
        replacement.map(|text| Cow::Owned(Content::text(text)))
    }

    fn drops_search(&self, content: &Content) -> bool {
        self.remedies.dropped_tools.contains(WEB_SEARCH)
            || self.remedies.drops(content)
            || content.search_id().is_some_and(|id| self.abandoned_searches.contains(id))
    }
}

/// The ids of the searches that have no result and can no longer get one. The API runs a search that came beside other
/// calls with the next request, but only if that request adds nothing except their results.
fn abandoned_searches(conversation: &Conversation) -> HashSet<&str> {
    let mut searches = HashSet::new();
    for block in conversation.messages.iter().flat_map(|message| &message.blocks) {
        searches.extend(block.content.search_id());
        if let Some(id) = block.content.answered_search() {
            searches.remove(id);
        }
    }
    for id in conversation.deferred_searches() {
        searches.remove(id);
    }
    searches
}

/// How many of the oldest pictures are left out. Each time a limit is passed, half of them go, so that the start of the
/// prompt changes seldom and stays cached.
fn count_old_pictures(conversation: &Conversation) -> usize {
    let blocks = conversation.messages.iter().flat_map(|message| &message.blocks);
    let mut sizes = Vec::new();
    let mut old = 0;
    for part in blocks.flat_map(|block| block.content.with_parts()) {
        if let (Some(BlockKind::Picture), Content::Other(picture)) = (kind_of(part), part) {
            sizes.push(picture["source"]["data"].as_str().map_or(0, str::len));
            while sizes.len() - old > MOST_PICTURES || sizes[old..].iter().sum::<usize>() > MOST_PICTURE_BYTES {
                old += (sizes.len() - old).div_ceil(2);
            }
        }
    }
    old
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
            let lost = || BodyBlock::new(Cow::Owned(failure(&call.id, "The result of this call was lost.")));
            parts.push(results.remove(&call.id).unwrap_or_else(lost));
        }
    }
    parts.append(&mut rest);
    if parts.is_empty() {
        parts.push(BodyBlock::new(Cow::Owned(Content::text("A part of the conversation was lost here."))));
    }
}

fn failure(call: &str, text: &str) -> Content {
    Content::ToolResult(ToolResult {
        tool_use_id: call.into(),
        content: ResultContent::Text(text.into()),
        is_error: true,
    })
}
