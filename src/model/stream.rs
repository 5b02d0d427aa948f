//! Assembles a reply from the events of its stream.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Reply, RequestProgress,
    failure::ApiError,
    turns::{self, BlockKind},
};
use crate::session::{ApiUsage, Content, Delta, Usage};

/// The events that we read. Others may come in any shape.
pub const EVENTS: [&str; 6] =
    ["content_block_delta", "content_block_start", "message_start", "message_delta", "message_stop", "error"];

/// Every event in one flat shape: a tagged enum would buffer each delta once more before reading it. Most events
/// are deltas, so the large fields of the others are boxed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamEvent<'a> {
    #[serde(rename = "type", borrow)]
    name: Cow<'a, str>,
    index: usize,
    message: Option<Box<MessageStart>>,
    content_block: Option<Box<Map<String, Value>>>,
    delta: EventDelta,
    usage: Option<Box<ApiUsage>>,
    error: Option<Box<ApiError>>,
}

#[derive(Deserialize)]
struct MessageStart {
    id: Option<String>,
    model: Option<String>,
    usage: Option<ApiUsage>,
}

#[derive(Default, Deserialize)]
struct EventDelta {
    text: Option<String>,
    thinking: Option<String>,
    partial_json: Option<String>,
    signature: Option<String>,
    citation: Option<Box<Value>>,
    stop_reason: Option<String>,
    stop_details: Option<Box<Value>>,
}

pub enum StreamStep {
    Quiet,
    /// The model is at work on something that is not shown.
    Alive,
    Progress(RequestProgress),
    Failed(ApiError),
    Finished,
}

pub struct ReplyBuilder {
    reply: Reply,
    blocks: BTreeMap<usize, PartialBlock>,
    /// The size of the prompt when the reply began.
    first_prompt: u64,
}

/// A block's fields from its first event, and the text, thinking or input that has streamed since.
struct PartialBlock {
    fields: Map<String, Value>,
    streamed: String,
}

impl ReplyBuilder {
    /// The reply is attributed to `model` unless the server names another.
    pub fn new(model: &str) -> Self {
        Self { reply: Reply { model: model.into(), ..Reply::default() }, blocks: BTreeMap::new(), first_prompt: 0 }
    }

    pub fn take(&mut self, data: &str) -> serde_json::Result<StreamStep> {
        let event: StreamEvent = serde_json::from_str(data)?;
        let delta = match &*event.name {
            "content_block_delta" => {
                match self.blocks.get_mut(&event.index).and_then(|partial| partial.extend(event.delta)) {
                    None => return Ok(StreamStep::Alive),
                    delta => delta,
                }
            }
            "content_block_start" => event.content_block.and_then(|fields| self.begin_block(event.index, *fields)),
            "message_start" => return Ok(event.message.map_or(StreamStep::Quiet, |opening| self.begin(*opening))),
            "message_delta" => {
                self.count(event.usage.as_deref());
                self.reply.stop_reason = event.delta.stop_reason.or(self.reply.stop_reason.take());
                if let Some(details) = event.delta.stop_details {
                    self.reply.explanation =
                        details["explanation"].as_str().or(details["category"].as_str()).map(String::from);
                }
                None
            }
            "message_stop" => return Ok(StreamStep::Finished),
            _ => return Ok(event.error.map_or(StreamStep::Quiet, |error| StreamStep::Failed(*error))),
        };
        Ok(delta.map_or(StreamStep::Quiet, |delta| StreamStep::Progress(RequestProgress::Delta(delta))))
    }

    /// The API holds back a call's input until it is whole, and may hide thinking. Only pings come meanwhile.
    pub fn ping(&self) -> StreamStep {
        match self.blocks.last_key_value() {
            Some((_, latest)) if latest.is_call() || latest.field("type") == "thinking" => StreamStep::Alive,
            _ => StreamStep::Quiet,
        }
    }

    pub fn finish(self) -> Reply {
        let Self { mut reply, blocks, first_prompt } = self;
        let stop = reply.stop_reason.as_deref().unwrap_or_default();
        let is_cut = matches!(stop, "max_tokens" | "model_context_window_exceeded");
        let is_void = matches!(stop, "refusal" | "schema_enforcement_failed");
        let count = blocks.len();
        // The API charges nothing for a refusal that comes before any output.
        if stop == "refusal" && count == 0 {
            reply.surcharges.prompt_tokens = Some(reply.usage.prompt());
            reply.usage = Usage::default();
        }
        for (number, partial) in (1..).zip(blocks.into_values()) {
            let is_call = partial.is_call();
            let is_unsafe = is_call && (is_void || is_cut && number == count);
            match partial.finish() {
                // The API takes no blank block back, but the space between two cited passages keeps their words apart.
                Some(blank) if turns::is_blank(&blank) => {
                    if let Some(Content::Text { text, .. }) = reply.content.last_mut() {
                        text.push_str(blank.as_text().unwrap_or_default());
                    }
                }
                Some(content) if !is_unsafe => reply.content.push(content),
                _ => reply.dropped_call |= is_call,
            }
        }
        // The model reads the whole prompt again after each search, and the usage is the sum of all those readings.
        if reply.surcharges.web_searches > 0 && first_prompt > 0 {
            let results = reply.content.iter().filter(|block| block.answered_search().is_some());
            let found: u64 = results.map(Content::estimated_tokens).sum();
            reply.surcharges.prompt_tokens = Some(reply.usage.prompt().min(first_prompt + found));
        }
        reply
    }

    fn begin(&mut self, opening: MessageStart) -> StreamStep {
        self.count(opening.usage.as_ref());
        self.first_prompt = self.reply.usage.prompt();
        let reply = &mut self.reply;
        reply.id = opening.id.unwrap_or_default();
        if let Some(model) = opening.model.filter(|model| !model.is_empty()) {
            reply.model = model;
        }
        StreamStep::Progress(RequestProgress::Started {
            model: reply.model.clone(),
            usage: reply.usage,
            surcharges: reply.surcharges,
        })
    }

    fn begin_block(&mut self, index: usize, fields: Map<String, Value>) -> Option<Delta> {
        let partial = PartialBlock { fields, streamed: String::new() };
        let delta = if partial.is_call() { Some(Delta::Calling(partial.field("name").into())) } else { None };
        self.blocks.insert(index, partial);
        delta
    }

    fn count(&mut self, counts: Option<&ApiUsage>) {
        if let Some(counts) = counts {
            counts.overwrite(&mut self.reply.usage, &mut self.reply.surcharges);
        }
    }
}

impl PartialBlock {
    fn field(&self, name: &str) -> &str {
        self.fields.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether the block is a tool call. A call of the server's own tools is one too, as its input streams alike.
    fn is_call(&self) -> bool {
        self.field("type").ends_with("tool_use")
    }

    fn extend(&mut self, change: EventDelta) -> Option<Delta> {
        if let Some(piece) = change.text.as_ref().or(change.thinking.as_ref()).or(change.partial_json.as_ref()) {
            self.streamed.push_str(piece);
        }
        if let Some(signature) = change.signature {
            self.fields.insert("signature".into(), signature.into());
        }
        if let Some(citation) = change.citation {
            match self.fields.entry("citations").or_insert(Value::Null) {
                Value::Array(citations) => citations.push(*citation),
                none => *none = vec![*citation].into(),
            }
        }
        change.text.map(Delta::Text).or(change.thinking.map(Delta::Thinking))
    }

    /// The whole block, or `None` if the API would not accept it back.
    fn finish(mut self) -> Option<Content> {
        if let Some(key) = ["text", "thinking"].into_iter().find(|kind| self.field("type") == *kind) {
            self.fields.insert(key.into(), [self.field(key), &self.streamed].concat().into());
        } else if self.is_call() && self.streamed.trim().is_empty() {
            self.fields.entry("input").or_insert(Map::new().into()).as_object()?;
        } else if self.is_call() {
            self.fields.insert("input".into(), serde_json::from_str::<Map<_, _>>(&self.streamed).ok()?.into());
        }
        let content = serde_json::from_value(self.fields.into()).ok()?;
        let is_unusable = match &content {
            Content::Thinking { thinking, .. } => {
                thinking.trim().is_empty() && turns::kind_of(&content) == Some(BlockKind::UnsignedThinking)
            }
            Content::Other(block) => block["type"] == "tool_use",
            _ => false,
        };
        if is_unusable { None } else { Some(content) }
    }
}
