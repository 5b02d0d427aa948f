//! The text of an agent's latest reply, joined again where the output limit cut it into several.

use super::{Message, Origin, Role};

#[derive(Default)]
pub struct JoinedReply {
    text: String,
    /// Whether the next reply is the rest of `text`.
    is_cut_off: bool,
}

impl JoinedReply {
    /// What the model is told when the part that was cut off was a call. Its next reply starts a new text.
    pub const CALL_AGAIN: &str =
        "[brood] Your last tool call was cut off or malformed, and did not run. Send it again, in smaller parts.";

    /// Takes the next message of the agent's conversation.
    pub fn add(&mut self, message: &Message) {
        if message.role == Role::User {
            let mut notices = message.blocks.iter().filter(|block| block.origin == Origin::Notice);
            self.is_cut_off &= !notices.any(|block| block.content.as_text() == Some(Self::CALL_AGAIN));
            return;
        }
        if !self.is_cut_off {
            self.text.clear();
        }
        self.text += &message.text();
        self.is_cut_off = message.hit_output_limit() && message.tool_uses().next().is_none();
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Message {
    /// Whether this is a reply that the API ended for lack of room.
    pub fn hit_output_limit(&self) -> bool {
        let stop_reason = self.reply.as_ref().and_then(|reply| reply.stop_reason.as_deref());
        matches!(stop_reason, Some("max_tokens" | "model_context_window_exceeded"))
    }
}
