//! Messages as the API carries them, each block knowing where it came from.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{AgentId, Millis, Usage, estimate_tokens};

/// What the API costs for a picture of ordinary size.
const IMAGE_TOKENS: u64 = 1_500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

/// One step of a conversation. Each tool result is a user message of its own, saved as soon as it is known; a
/// request merges neighbours of one role and puts results first, in the order of their calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub at: Millis,
    pub blocks: Vec<Block>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<ReplyInfo>,
    /// With the result of an edit, the unified diff that Claude Code recorded for it. The model does not see this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
}

/// What the API said about an assistant message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplyInfo {
    pub id: String,
    pub model: String,
    pub stop_reason: Option<String>,
    pub usage: Usage,
    /// The prompt's size, if that differs from what was billed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
}

impl ReplyInfo {
    /// How full the window was once the reply had ended.
    pub fn window_fill(&self) -> u64 {
        self.prompt_tokens.unwrap_or(self.usage.prompt()).saturating_add(self.usage.output_tokens)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub origin: Origin,
    pub content: Content,
}

/// Who put a block in the window, which decides how the transcript and `/context` show the block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Text that the user typed.
    User,
    Model,
    Tool,
    /// The task that a subagent or fork was given.
    Brief,
    /// How one run of a child ended: a tool result in the foreground, text in the background.
    Report {
        agent: AgentId,
        run: usize,
    },
    /// A message that another agent sent with SendMessage.
    Peer {
        from: AgentId,
    },
    /// A `!` command and its output.
    Shell,
    /// A file that the user mentioned with `@`.
    Attachment {
        path: String,
    },
    /// The system prompt, and facts such as the folder and git status.
    System,
    /// CLAUDE.md, a rule or a memory file.
    Memory {
        path: String,
    },
    /// The agent types on offer.
    Roster,
    /// One skill's text, or with no name the list of skills.
    Skill {
        name: Option<String>,
    },
    /// What a compaction kept.
    Summary,
    /// News for the model: a mode change, a hook's context, a background command's end.
    Notice,
}

/// A content block in the API's shape. Unknown blocks and fields are kept, because they must be sent back intact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    Text {
        text: String,
        #[serde(flatten)]
        extra: Map<String, Value>,
    },
    Thinking {
        thinking: String,
        #[serde(flatten)]
        extra: Map<String, Value>,
    },
    ToolUse(ToolUse),
    ToolResult(ToolResult),
    #[serde(untagged)]
    Other(Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    pub input: Value,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub tool_use_id: String,
    #[serde(default)]
    pub content: ResultContent,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

/// Plain text, or blocks when there is a picture among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ResultContent {
    Text(String),
    Blocks(Vec<Content>),
}

impl Default for ResultContent {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl ResultContent {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Blocks(blocks) => blocks.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n").into(),
        }
    }
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), extra: Map::new() }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    /// This block and, for a tool's result, the blocks inside it.
    pub fn with_parts(&self) -> impl Iterator<Item = &Self> {
        let inside = match self {
            Self::ToolResult(ToolResult { content: ResultContent::Blocks(blocks), .. }) => &blocks[..],
            _ => &[],
        };
        std::iter::once(self).chain(inside)
    }

    /// The id of the search that this block asks the API to run.
    pub fn search_id(&self) -> Option<&str> {
        match self {
            Self::Other(block) if block["type"] == "server_tool_use" => block["id"].as_str(),
            _ => None,
        }
    }

    /// The id of the search whose result this block is.
    pub fn answered_search(&self) -> Option<&str> {
        match self {
            Self::Other(block) => block["tool_use_id"].as_str(),
            _ => None,
        }
    }

    pub fn estimated_tokens(&self) -> u64 {
        match self {
            Self::Text { text, .. } | Self::Thinking { thinking: text, .. } => estimate_tokens(text),
            Self::ToolUse(call) => estimate_tokens(&call.name) + estimate_tokens(&call.input.to_string()),
            Self::ToolResult(result) => match &result.content {
                ResultContent::Text(text) => estimate_tokens(text),
                ResultContent::Blocks(blocks) => blocks.iter().map(Self::estimated_tokens).sum(),
            },
            Self::Other(block) if block["type"] == "image" => IMAGE_TOKENS,
            Self::Other(block) => estimate_tokens(&block.to_string()),
        }
    }
}

impl Block {
    pub fn text(origin: Origin, text: impl Into<String>) -> Self {
        Self { origin, content: Content::text(text) }
    }
}

impl Message {
    pub fn user(at: Millis, blocks: Vec<Block>) -> Self {
        Self { role: Role::User, at, blocks, reply: None, patch: None }
    }

    /// The text blocks joined with nothing between them, since the API splits one text into blocks at each citation.
    pub fn text(&self) -> String {
        self.blocks.iter().filter_map(|block| block.content.as_text()).collect()
    }

    pub fn tool_uses(&self) -> impl Iterator<Item = &ToolUse> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::ToolUse(call) => Some(call),
            _ => None,
        })
    }

    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    pub fn estimated_tokens(&self) -> u64 {
        self.blocks.iter().map(|block| block.content.estimated_tokens()).sum()
    }
}

impl ToolUse {
    pub fn is_delegation(&self) -> bool {
        matches!(self.name.as_str(), "Agent" | "Task")
    }

    /// The input that says what the call is about: its file, pattern, command or task, on one line.
    pub fn subject(&self) -> String {
        const SUBJECT_KEYS: [&str; 13] = [
            "command",
            "file_path",
            "pattern",
            "url",
            "query",
            "skill",
            "to",
            "task_id",
            "taskId",
            "subject",
            "description",
            "path",
            "text",
        ];
        let subject = SUBJECT_KEYS.iter().find_map(|key| self.input[key].as_str());
        super::format::excerpt(subject.unwrap_or_default(), 200)
    }
}
