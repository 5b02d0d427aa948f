//! An agent's transcript, and the conversations in it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AgentId, Block, Message, Role, ToolSpec, ToolUse};

/// The end of a transcript has at least this many entries, however large they are, so that it fills any screen.
pub const FEWEST_RECENT: usize = 400;

/// One line of an agent's transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Begin(Arc<Beginning>),
    Message(Arc<Message>),
    /// A remark for the user, which the model never sees.
    Note {
        level: Level,
        text: String,
    },
    /// What a run of a subagent returned, whole.
    Report {
        run: usize,
        text: Arc<str>,
    },
    /// Comes first when only the end of a transcript is loaded, in place of the rest. It is never saved.
    Omitted,
}

impl Entry {
    pub fn message(&self) -> Option<&Arc<Message>> {
        match self {
            Self::Message(message) => Some(message),
            _ => None,
        }
    }

    pub fn is_reply(&self) -> bool {
        self.message().is_some_and(|message| message.role == Role::Assistant)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// The start of a conversation. The messages that follow it in the transcript are its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Beginning {
    pub cause: Cause,
    pub header: Arc<Header>,
    pub base: Option<Base>,
    /// The messages that `base` names. They are shared, so they are not saved again; loading fills them in.
    #[serde(skip)]
    pub inherited: Vec<Arc<Message>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Start,
    Fork,
    Rewind,
    Compaction,
    Clear,
    /// The same messages go on under another header.
    Renewal,
}

/// The part of a prompt that is frozen for a conversation: thinking signatures and the cache are bound to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub system: Vec<Block>,
    pub tools: Vec<ToolSpec>,
}

/// The first `length` messages, inherited ones included, of an agent's conversation; conversations count from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub agent: AgentId,
    pub conversation: usize,
    pub length: usize,
}

/// What a request sends. A conversation only ever grows at its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub number: usize,
    pub header: Arc<Header>,
    pub messages: Vec<Arc<Message>>,
}

impl Conversation {
    pub fn begin(number: usize, beginning: &Beginning) -> Self {
        Self { number, header: beginning.header.clone(), messages: beginning.inherited.clone() }
    }

    pub fn nth(entries: &[Entry], number: usize) -> Option<Self> {
        let mut beginnings = entries.iter().enumerate().filter_map(|(index, entry)| match entry {
            Entry::Begin(beginning) => Some((index, beginning)),
            _ => None,
        });
        let (start, beginning) = beginnings.nth(number)?;
        let end = beginnings.next().map_or(entries.len(), |(index, _)| index);
        let mut conversation = Self::begin(number, beginning);
        conversation.messages.extend(entries[start..end].iter().filter_map(Entry::message).cloned());
        Some(conversation)
    }

    pub fn latest(entries: &[Entry]) -> Option<Self> {
        let count = entries.iter().filter(|entry| matches!(entry, Entry::Begin(_))).count();
        Self::nth(entries, count.checked_sub(1)?)
    }

    /// The messages after the model last spoke.
    pub fn unanswered(&self) -> &[Arc<Message>] {
        let last_reply = self.messages.iter().rposition(|message| message.role == Role::Assistant);
        &self.messages[last_reply.map_or(0, |index| index + 1)..]
    }

    /// The ids of the searches that the API will run with the next request. It does so only for those of the last reply,
    /// and only while nothing but results has followed that reply.
    pub fn deferred_searches(&self) -> Vec<&str> {
        let (earlier, unanswered) = self.messages.split_at(self.messages.len() - self.unanswered().len());
        let has_only_results = unanswered.iter().all(|message| message.tool_results().count() == message.blocks.len());
        let Some(reply) = earlier.last() else { return Vec::new() };
        let blocks = || reply.blocks.iter().map(|block| &block.content);
        let is_open = |id: &&str| has_only_results && !blocks().any(|block| block.answered_search() == Some(id));
        blocks().filter_map(|block| block.search_id()).filter(is_open).collect()
    }

    /// The calls of the last reply that have no result yet.
    pub fn open_calls(&self) -> Vec<&ToolUse> {
        let results = self.unanswered().iter().flat_map(|message| message.tool_results());
        let answered: std::collections::HashSet<_> = results.map(|result| &result.tool_use_id).collect();
        let last_reply = self.messages.iter().rfind(|message| message.role == Role::Assistant);
        last_reply.iter().flat_map(|reply| reply.tool_uses()).filter(|call| !answered.contains(&call.id)).collect()
    }

    /// Whether this call is among [`Self::open_calls`]. It builds no set, since a reply may hold thousands of calls.
    pub fn is_call_open(&self, id: &str) -> bool {
        let mut results = self.unanswered().iter().flat_map(|message| message.tool_results());
        let last_reply = self.messages.iter().rfind(|message| message.role == Role::Assistant);
        last_reply.is_some_and(|reply| reply.tool_uses().any(|call| call.id == id))
            && !results.any(|result| result.tool_use_id == id)
    }
}

/// A piece of a reply or of a command's output, shown while it streams.
///
/// Deltas are never saved, and never change a total or a status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Delta {
    Text(String),
    Thinking(String),
    /// The model has begun to write a call of this tool.
    Calling(String),
    /// The reply so far is to be thrown away. Its deltas also lapse once its message is saved or the agent ends.
    Discard,
    /// A running command's output. A flood is thinned to its latest part.
    Output {
        call: String,
        text: String,
    },
}

impl Delta {
    /// Adds this delta to the end of a list, joined to the last one where both are text or both are thinking.
    pub fn merge_into(self, deltas: &mut Vec<Self>) {
        match (deltas.last_mut(), self) {
            (Some(Self::Text(text)), Self::Text(more)) | (Some(Self::Thinking(text)), Self::Thinking(more)) => {
                text.push_str(&more);
            }
            (_, delta) => deltas.push(delta),
        }
    }
}
