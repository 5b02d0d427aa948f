//! One line of a transcript, as Claude Code writes it. Message bodies are borrowed or left unparsed, because most lines
//! are read only for their totals. Every key is optional, because the keys differ between versions.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::session::{ApiUsage, Millis};

/// The keys that brood reads from any type of line.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct TranscriptLine<'a> {
    #[serde(rename = "type")]
    pub kind: Text<'a>,
    pub subtype: Text<'a>,
    pub uuid: Text<'a>,
    pub parent_uuid: Text<'a>,
    /// After a compaction, the line that came before it.
    pub logical_parent_uuid: Text<'a>,
    pub timestamp: Text<'a>,
    pub session_id: Text<'a>,
    pub agent_id: Text<'a>,
    pub cwd: Text<'a>,
    pub git_branch: Text<'a>,
    pub version: Text<'a>,
    /// How Claude Code was started. The value begins with `sdk` for a session without a screen.
    pub entrypoint: Text<'a>,
    pub permission_mode: Text<'a>,
    /// The name that the user gave the session, and the one that Claude Code made up for it.
    pub custom_title: Text<'a>,
    pub ai_title: Text<'a>,
    /// The lines of a teammate in a pane have both of these.
    pub team_name: Text<'a>,
    pub agent_name: Text<'a>,
    /// Whether the line is a subagent's.
    pub is_sidechain: Option<bool>,
    /// Whether Claude Code, and not the user, wrote this user message.
    pub is_meta: Option<bool>,
    pub is_compact_summary: Option<bool>,
    pub is_api_error_message: Option<bool>,
    /// Who started the turn. Present when something other than a tool's result starts one.
    pub origin: Option<&'a RawValue>,
    pub message: RawMessage<'a>,
    /// A second, structured copy of a tool's result.
    pub tool_use_result: Option<&'a RawValue>,
    /// For a `queue-operation` line, what happened to the queued `content`.
    pub operation: Text<'a>,
    pub content: RawBlocks<'a>,
    pub attachment: Attachment<'a>,
    /// An attachment as the model saw it.
    pub rendered: Option<&'a RawValue>,
    #[serde(rename = "parentToolUseID")]
    pub parent_tool_use_id: Text<'a>,
    pub data: ProgressData<'a>,
    pub params: Params<'a>,
    /// For an `api-request-shape` line, the system prompt and the tools.
    pub shape: Option<&'a RawValue>,
}

/// A user's or a model's message, in the API's format.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct RawMessage<'a> {
    pub id: Text<'a>,
    pub model: Text<'a>,
    pub stop_reason: Text<'a>,
    pub usage: Option<ApiUsage>,
    pub content: RawBlocks<'a>,
}

/// One block of a message's content. `kind` says which of the other keys are set.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct RawBlock<'a> {
    #[serde(rename = "type")]
    pub kind: Text<'a>,
    pub text: Text<'a>,
    pub thinking: Option<&'a RawValue>,
    pub id: Text<'a>,
    pub name: Text<'a>,
    pub input: Option<&'a RawValue>,
    pub tool_use_id: Text<'a>,
    pub content: Option<&'a RawValue>,
    pub is_error: Option<bool>,
}

/// Something that Claude Code added to the conversation by itself, such as a file or a reminder.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Attachment<'a> {
    #[serde(rename = "type")]
    pub kind: Text<'a>,
    pub prompt: RawBlocks<'a>,
    pub message: Text<'a>,
    pub filename: Text<'a>,
    pub path: Text<'a>,
    pub content: Option<&'a RawValue>,
    pub files: Option<&'a RawValue>,
    /// The parameters of a side request: one made outside the conversation, such as for a compaction.
    pub sent: Option<Params<'a>>,
    /// The reply to a side request.
    pub came: Option<RawMessage<'a>>,
}

/// The `data` of a `progress` line.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ProgressData<'a> {
    pub agent_id: Text<'a>,
}

/// The parameters of a request.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Params<'a> {
    pub model: Text<'a>,
    pub output_config: Option<&'a RawValue>,
    /// For a side request, the agents whose messages it carried.
    pub from: Option<&'a RawValue>,
}

impl<'a> TranscriptLine<'a> {
    /// Returns `None` for a damaged line. A line that is no user or assistant message may use the same keys with other
    /// types. Such a line is read as empty, and not as damaged.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct TypeOnly<'a> {
            #[serde(rename = "type", default, borrow)]
            kind: Text<'a>,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        serde_json::from_slice(bytes).ok().or_else(|| {
            let TypeOnly { kind } = serde_json::from_slice(bytes).ok()?;
            if matches!(&*kind, "user" | "assistant") { None } else { Some(Self::default()) }
        })
    }

    /// The time of the line, if it has a valid one.
    pub fn at(&self) -> Option<Millis> {
        self.timestamp.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()
    }
}

/// Parses a part of a line that was left raw. A part that is absent or has another shape gives the default.
pub fn part<'a, T: Deserialize<'a> + Default>(raw: Option<&'a RawValue>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// A JSON string, which is empty if the value is null. The string is read as bytes, because JavaScript writes half a
/// surrogate pair when it cuts a text, and that is not valid UTF-8.
#[derive(Clone, Default)]
pub struct Text<'a>(Cow<'a, str>);

impl Text<'_> {
    /// The text, unless it is empty.
    pub fn some(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.is_empty())
    }

    /// A copy of the text, unless it is empty.
    pub fn owned(&self) -> Option<String> {
        self.some().map(String::from)
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A message's content. A bare string stands for one text block.
#[derive(Default)]
pub struct RawBlocks<'a>(pub Vec<RawBlock<'a>>);

impl RawBlocks<'_> {
    /// The text of each block that has any.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|block| block.text.some())
    }

    /// The text of all blocks, joined by line ends.
    pub fn text(&self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match deserializer.deserialize_option(TextOrBlocksVisitor(PhantomData))? {
            TextOrBlocks::Text(text) => text,
            TextOrBlocks::RawBlocks(_) => Self::default(),
        })
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawBlocks<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match deserializer.deserialize_option(TextOrBlocksVisitor(PhantomData))? {
            TextOrBlocks::Text(text) if text.is_empty() => Vec::new(),
            TextOrBlocks::Text(text) => vec![RawBlock { kind: Text("text".into()), text, ..RawBlock::default() }],
            TextOrBlocks::RawBlocks(blocks) => blocks,
        }))
    }
}

enum TextOrBlocks<'a> {
    Text(Text<'a>),
    RawBlocks(Vec<RawBlock<'a>>),
}

struct TextOrBlocksVisitor<'a>(PhantomData<&'a ()>);

impl<'de: 'a, 'a> Visitor<'de> for TextOrBlocksVisitor<'a> {
    type Value = TextOrBlocks<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string or a list of blocks")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(TextOrBlocks::Text(Text::default()))
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(TextOrBlocks::Text(Text(String::from_utf8_lossy(bytes))))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(TextOrBlocks::Text(Text(String::from_utf8_lossy(bytes).into_owned().into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let blocks = std::iter::from_fn(|| items.next_element().transpose());
        blocks.collect::<Result<_, _>>().map(TextOrBlocks::RawBlocks)
    }
}
