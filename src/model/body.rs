//! A request's JSON, written straight from the shared messages. The same conversation always gives the same bytes.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::Serialize;

use super::{
    Request,
    remedy::Remedies,
    turns::{BodyBlock, Breakpoint, Turn, is_blank, is_thinking, turns},
};
use crate::session::{ModelInfo, Role, ToolSpec};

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a ToolSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<BodyBlock<'a>>,
    messages: Vec<Turn<'a>>,
    #[serde(skip)]
    sends_unsigned_thinking: bool,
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

impl<'a> Body<'a> {
    pub fn new(request: &'a Request, info: Option<&ModelInfo>, remedies: &Remedies) -> Self {
        let ceiling = info.and_then(|info| info.max_output);
        let usual = if ceiling.is_some() { USUAL_MAX_TOKENS } else { UNKNOWN_MODEL_MAX_TOKENS };
        let header = &request.conversation.header;
        let system = header.system.iter().map(|block| &block.content).filter(|content| !is_blank(content));
        // Claude refuses thinking without a signature. Other models never sign theirs, and some need it back.
        let sends_unsigned_thinking = remedies.sends_unsigned_thinking.unwrap_or(!request.model.contains("claude"));
        let mut body = Self {
            model: &request.model,
            max_tokens: [ceiling, remedies.most_output]
                .into_iter()
                .flatten()
                .fold(request.max_tokens.unwrap_or(usual), u64::min),
            stream: true,
            thinking: None,
            output_config: effort(request, info, remedies).map(|effort| OutputConfig { effort }),
            tools: header.tools.iter().filter(|tool| !remedies.dropped_tools.contains(tool.name())).collect(),
            system: system.map(|content| BodyBlock::new(Cow::Borrowed(content))).collect(),
            messages: turns(&request.conversation, remedies, sends_unsigned_thinking),
            sends_unsigned_thinking,
        };
        if info.is_some_and(|info| info.adaptive == Some(true)) && !remedies.drops_thinking_option {
            body.thinking = Some(Thinking { display: "summarized" });
        }
        if !remedies.drops_cache_marks {
            body.place_breakpoints();
        }
        body
    }

    pub fn max_tokens(&self) -> u64 {
        self.max_tokens
    }

    pub fn effort(&self) -> Option<&str> {
        self.output_config.as_ref().map(|config| config.effort)
    }

    pub fn asks_for_thinking(&self) -> bool {
        self.thinking.is_some()
    }

    /// Whether thinking that has no signature is left out.
    pub fn withholds_thinking(&self) -> bool {
        !self.sends_unsigned_thinking
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name())
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tool_names().any(|name| name == tool)
    }

    pub fn turns(&self) -> &[Turn<'a>] {
        &self.messages
    }

    /// A hash of the prefix that a first request shares with its siblings', if that is worth waiting for.
    pub fn large_shared_prefix(&self) -> Option<u64> {
        let [first] = &self.messages[..] else { return None };
        let preamble = &first.content[..preamble_length(first)];
        let prefix =
            serde_json::to_vec(&(self.model, &self.output_config, &self.tools, &self.system, preamble)).ok()?;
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
            let length = preamble_length(first);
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

/// The level that was asked for, or `high` in place of a higher one that the model lacks.
fn effort<'a>(request: &'a Request, info: Option<&ModelInfo>, remedies: &Remedies) -> Option<&'a str> {
    let asked = request.effort.as_deref()?;
    let info = info?;
    if remedies.drops_effort {
        return None;
    }
    let is_too_high = matches!(asked, "xhigh" | "max") && (remedies.lowers_effort || !info.takes_effort(asked));
    Some(if is_too_high { "high" } else { asked }).filter(|level| info.takes_effort(level))
}

fn preamble_length(turn: &Turn) -> usize {
    turn.content.iter().position(|part| part.is_task).unwrap_or(0)
}

fn mark_end(parts: &mut [BodyBlock<'_>]) {
    if let Some(part) = parts.iter_mut().rfind(|part| !is_thinking(&part.content)) {
        part.cache_control = Some(Breakpoint {});
    }
}
