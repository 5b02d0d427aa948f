//! A conversation as the script reads it: what was asked, and what has happened since.

use std::sync::Arc;

use crate::session::{AgentId, Block, Conversation, Message, Origin, Role, ToolUse};

const COMPACTION_PROMPT: &str = include_str!("../../../assets/prompts/compact.md");

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    /// The brief or prompt that opens it.
    pub cue: &'a str,
    /// Whether this is neither a subagent nor a fork.
    pub is_main: bool,
    messages: &'a [Arc<Message>],
}

/// A call that has been answered.
pub struct Exchange<'a> {
    pub call: &'a ToolUse,
    pub result: String,
}

impl<'a> Scene<'a> {
    /// A fork's scene leaves out what it inherited.
    pub fn new(conversation: &'a Conversation) -> Self {
        let messages = &conversation.messages;
        let brief =
            messages.iter().rposition(|message| message.blocks.iter().any(|block| block.origin == Origin::Brief));
        Self { cue: "", is_main: brief.is_none(), messages: &messages[brief.unwrap_or(0)..] }
    }

    /// From the latest thing that the agent was told and that passes the test.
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

    pub fn exchanges(&self, tool: &str) -> Vec<Exchange<'a>> {
        let result_of = |call: &ToolUse| {
            let mut results = self.messages.iter().flat_map(|message| message.tool_results());
            results.find(|result| result.tool_use_id == call.id).map(|result| result.content.text().into_owned())
        };
        let calls = self.replies().flat_map(|reply| reply.tool_uses()).filter(|call| call.name == tool);
        calls.map(|call| Exchange { call, result: result_of(call).unwrap_or_default() }).collect()
    }

    /// The latest report of the background agent that this call started.
    pub fn report_for(&self, launch: &Exchange) -> Option<&'a str> {
        let is_its = |agent: &AgentId| launch.result.contains(agent.as_str());
        let blocks = self.messages.iter().flat_map(|message| &message.blocks).rev();
        blocks
            .filter(|block| matches!(&block.origin, Origin::Report { agent, .. } if is_its(agent)))
            .find_map(|block| block.content.as_text())
    }

    /// Those that were finished: a stop leaves a draft behind.
    fn replies(&self) -> impl Iterator<Item = &'a Arc<Message>> + use<'a> {
        self.messages.iter().filter(|message| message.reply.is_some())
    }
}

fn instruction(block: &Block) -> Option<&str> {
    block.content.as_text().filter(|_| matches!(block.origin, Origin::User | Origin::Brief))
}
