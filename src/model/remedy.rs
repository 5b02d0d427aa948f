//! The changes to a request that make a server accept it, and those that are in force for one model.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use super::refusal::WEB_SEARCH;
use crate::session::{Content, format};

/// One change to a request. Blocks are named by their [`block_key`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    DropSearches(Vec<u64>),
    DropPictures(Vec<u64>),
    DropThinking(Vec<u64>),
    SendUnsignedThinking(bool),
    DropTool(String),
    /// Leaves out MCP tools that the server has not named: there are too many, or one of them is odd.
    DropServerTools(Vec<String>),
    /// Gives every call and its result a plain id of our own.
    NumberCalls,
    /// Asks for `high` in place of the levels above it.
    LowerEffort,
    DropEffort,
    DropThinkingOption,
    DropCacheMarks,
    /// The most output that the model allows.
    LimitOutput(u64),
    /// The output that fits beside this one prompt.
    FitOutput(u64),
}

impl Remedy {
    /// What the user is told once the remedy has worked.
    pub fn notice(&self) -> String {
        match self {
            Self::DropSearches(_) => {
                "The server refused the conversation's earlier web searches, so they are left out.".into()
            }
            Self::DropPictures(keys) => {
                format!(
                    "The server refused a picture, so the model goes on without {}.",
                    format::count(keys.len(), "picture")
                )
            }
            Self::DropThinking(_) | Self::SendUnsignedThinking(false) => {
                "The server refused the model's earlier thinking, so that is left out.".into()
            }
            Self::SendUnsignedThinking(true) => {
                "The server wants the model's earlier thinking back, so that is sent.".into()
            }
            Self::DropTool(name) if name == WEB_SEARCH => {
                "The server has no web search, so WebSearch is left out.".into()
            }
            Self::DropTool(name) => format!("The server refused the tool {name}, so it is left out."),
            Self::DropServerTools(names) => format!(
                "The server refused the list of tools, so the model goes on without {}. \
                 Switch off the MCP servers that you do not need.",
                format::count(names.len(), "MCP tool")
            ),
            Self::NumberCalls => "The server refused the ids of earlier tool calls, so plain ones are sent.".into(),
            Self::LowerEffort => "The server refused the effort level, so it is lowered to high.".into(),
            Self::DropEffort => "The server takes no effort level for this model, so none is sent.".into(),
            Self::DropThinkingOption => "The server refused adaptive thinking, so it is not asked for.".into(),
            Self::DropCacheMarks => {
                "The server refused prompt caching, so requests go without it and may cost more.".into()
            }
            Self::LimitOutput(_) => "The server refused the limit on a reply's length, so it is lowered.".into(),
            Self::FitOutput(_) => "The window is nearly full, so replies are kept shorter. /compact makes room.".into(),
        }
    }
}

/// The sum of the remedies for one model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remedies {
    /// A dropped block stays dropped. Thinking that came back would make the API refuse the thinking after it.
    pub dropped_blocks: HashSet<u64>,
    pub dropped_tools: HashSet<String>,
    /// Whether unsigned thinking is sent, once a server has said.
    pub sends_unsigned_thinking: Option<bool>,
    pub numbers_calls: bool,
    pub lowers_effort: bool,
    pub drops_effort: bool,
    pub drops_thinking_option: bool,
    pub drops_cache_marks: bool,
    pub most_output: Option<u64>,
}

impl Remedies {
    pub fn add(&mut self, remedy: &Remedy) {
        match remedy {
            Remedy::DropSearches(keys) | Remedy::DropPictures(keys) | Remedy::DropThinking(keys) => {
                self.dropped_blocks.extend(keys);
            }
            Remedy::SendUnsignedThinking(sends) => self.sends_unsigned_thinking = Some(*sends),
            Remedy::DropTool(name) => _ = self.dropped_tools.insert(name.clone()),
            Remedy::DropServerTools(names) => self.dropped_tools.extend(names.iter().cloned()),
            Remedy::NumberCalls => self.numbers_calls = true,
            Remedy::LowerEffort => self.lowers_effort = true,
            Remedy::DropEffort => self.drops_effort = true,
            Remedy::DropThinkingOption => self.drops_thinking_option = true,
            Remedy::DropCacheMarks => self.drops_cache_marks = true,
            Remedy::LimitOutput(tokens) | Remedy::FitOutput(tokens) => self.most_output = Some(*tokens),
        }
    }

    pub fn drops(&self, content: &Content) -> bool {
        !self.dropped_blocks.is_empty() && self.dropped_blocks.contains(&block_key(content))
    }
}

/// Identifies a block by its content, so that it is found again in a fork and after a compaction.
pub fn block_key(content: &Content) -> u64 {
    let mut hasher = DefaultHasher::new();
    match content {
        Content::Text { text, extra } | Content::Thinking { thinking: text, extra } => (text, extra).hash(&mut hasher),
        Content::ToolUse(call) => call.id.hash(&mut hasher),
        Content::ToolResult(result) => result.tool_use_id.hash(&mut hasher),
        Content::Other(block) => block.hash(&mut hasher),
    }
    hasher.finish()
}
