//! A conversation as the script reads it: what was asked, and what has happened since.

use std::sync::Arc;

use crate::session::{AgentId, Block, Conversation, Message, Origin, Role, ToolUse};

const COMPACTION_PROMPT: &str = include_str!("../../../assets/prompts/compact.md");

#[derive(Clone, Copy)]
pub struct History<'a> {
    /// The brief or prompt with which this part of the conversation opens.
    pub cue: &'a str,
    /// Whether this is neither a subagent nor a fork.
    pub is_main: bool,
    messages: &'a [Arc<Message>],
}

/// A call that has been answered.
pub struct AnsweredCall<'a> {
    pub call: &'a ToolUse,
    pub result: String,
}

impl<'a> History<'a> {
    /// The whole conversation, but for what a fork inherited.
    pub fn new(conversation: &'a Conversation) -> Self {
        let messages = &conversation.messages;
        let brief =
            messages.iter().rposition(|message| message.blocks.iter().any(|block| block.origin == Origin::Brief));
        Self { cue: "", is_main: brief.is_none(), messages: &messages[brief.unwrap_or(0)..] }
    }

    /// The part from the latest brief or prompt that passes the test.
    pub fn since(&self, is_cue: impl Fn(&str) -> bool) -> Option<Self> {
        self.messages.iter().enumerate().rev().find_map(|(index, message)| {
            let cue = message.blocks.iter().rev().filter_map(instruction).find(|text| is_cue(text))?;
            Some(Self { cue, messages: &self.messages[index..], ..*self })
        })
    }

    /// What the agent was told since it last spoke, other than the cue.
    pub fn interjection(&self) -> Option<&'a str> {
        let unread = self.messages[1..].iter().rev().take_while(|message| message.role == Role::User);
        unread.flat_map(|message| &message.blocks).find_map(instruction)
    }

    /// Whether a reply without calls has ended a turn.
    pub fn is_answered(&self) -> bool {
        self.replies().any(|reply| reply.tool_uses().next().is_none())
    }

    pub fn has_begun(&self) -> bool {
        self.replies().next().is_some()
    }

    pub fn has_said(&self, text: &str) -> bool {
        self.replies().any(|reply| reply.text().contains(text))
    }

    pub fn is_compacting(&self) -> bool {
        self.messages.last().is_some_and(|message| message.text().contains(COMPACTION_PROMPT.trim()))
    }

    pub fn answered_calls(&self, tool: &str) -> Vec<AnsweredCall<'a>> {
        let result_of = |call: &ToolUse| {
            let mut results = self.messages.iter().flat_map(|message| message.tool_results());
            results.find(|result| result.tool_use_id == call.id).map(|result| result.content.text().into_owned())
        };
        let calls = self.replies().flat_map(|reply| reply.tool_uses()).filter(|call| call.name == tool);
        calls.map(|call| AnsweredCall { call, result: result_of(call).unwrap_or_default() }).collect()
    }

    /// The latest report of the background agent that this call started.
    pub fn report_for(&self, launch: &AnsweredCall) -> Option<&'a str> {
        let is_its = |agent: &AgentId| launch.result.contains(agent.as_str());
        let blocks = self.messages.iter().flat_map(|message| &message.blocks).rev();
        blocks
            .filter(|block| matches!(&block.origin, Origin::Report { agent, .. } if is_its(agent)))
            .find_map(|block| block.content.as_text())
    }

    /// The finished replies, without any half-written one that a stop left behind.
    fn replies(&self) -> impl Iterator<Item = &'a Arc<Message>> + use<'a> {
        self.messages.iter().filter(|message| message.reply.is_some())
    }
}

fn instruction(block: &Block) -> Option<&str> {
    match block.origin {
        Origin::User | Origin::Brief => block.content.as_text(),
        _ => None,
    }
}
