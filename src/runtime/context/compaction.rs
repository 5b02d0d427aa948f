//! When a conversation is compacted, and what is trimmed for its summary or kept beside it.

use std::sync::Arc;

use crate::session::{Block, Content, Conversation, Origin, ResultContent, format};

/// For a prompt that is too long: the share of its results, oldest first, that each further try trims.
const TRIMS: [f64; 2] = [0.6, 1.0];
const TRIMMED_LENGTH: usize = 400;

#[derive(Default)]
pub struct Compaction {
    /// Set if the user asked for a compaction, to what the summary must keep.
    asked: Option<String>,
    /// Which of `TRIMS` to use, once the API has called the prompt too long.
    trim: Option<usize>,
    under_way: bool,
    /// Whether a compaction was tried since the model last replied, so that another would change nothing.
    tried: bool,
    /// Whether that try got its summary or trimmed all it could, so that a request which is still too long stays so.
    exhausted: bool,
}

impl Compaction {
    /// Notes that the user wants a compaction, with what the summary must keep.
    pub fn ask(&mut self, focus: String) {
        self.asked = Some(focus);
    }

    pub fn focus(&self) -> Option<String> {
        self.asked.clone()
    }

    /// Begins a compaction if one is due, and returns whether it did.
    pub fn begin_if_due(&mut self, is_window_full: bool) -> bool {
        self.under_way = self.asked.is_some() || self.trim.is_some() || is_window_full && !self.tried;
        self.under_way
    }

    /// Trims the copy that is to be summarised, as far as earlier refusals call for.
    pub fn trim(&self, copy: &mut Conversation) {
        if let Some(trim) = self.trim {
            shrink(copy, TRIMS[trim]);
        }
    }

    /// After the API refused the copy as too long, returns whether the next try can trim more.
    pub fn trim_more(&mut self) -> bool {
        let next = self.trim.map_or(0, |trim| trim + 1);
        if next < TRIMS.len() {
            self.trim = Some(next);
        }
        next < TRIMS.len()
    }

    /// Ends the compaction that is under way.
    pub fn finish(&mut self, has_summary: bool) {
        *self = Self { tried: true, exhausted: has_summary || self.trim.is_some(), ..Self::default() };
    }

    pub fn is_asked_for(&self) -> bool {
        self.asked.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way
    }

    /// Notes that the model has replied, after which compacting can help again.
    pub fn note_reply(&mut self) {
        self.tried = false;
        self.exhausted = false;
    }

    /// Returns whether there is anything left to try for a prompt that is too long.
    pub fn make_room(&mut self) -> bool {
        self.trim = if self.exhausted { None } else { Some(0) };
        !self.exhausted
    }
}

/// Returns what a summary cannot replace: first the instructions and the brief, second what has had no answer.
/// Skills and unanswered mail share `room` tokens, newest first.
pub fn carried_over(old: &Conversation, mut room: u64) -> (Vec<Block>, Vec<Block>) {
    let mut lasting = Vec::<Block>::new();
    let mut unanswered = Vec::new();
    let first_unanswered = old.messages.len() - old.unanswered().len();
    for (place, message) in old.messages.iter().enumerate().rev() {
        for block in message.blocks.iter().rev() {
            let content = || match &block.content {
                Content::ToolResult(result) => Content::text(result.content.text()),
                other => other.clone(),
            };
            let mut fits = || room.checked_sub(block.content.estimated_tokens()).map(|left| room = left).is_some();
            let kept = |origin: &Origin| Block { origin: origin.clone(), content: content() };
            match &block.origin {
                Origin::Roster | Origin::System | Origin::Skill { name: None } => lasting.push(kept(&block.origin)),
                origin @ (Origin::Memory { .. } | Origin::Brief | Origin::Skill { .. }) => {
                    let is_latest = lasting.iter().all(|later| later.origin != *origin);
                    if is_latest && (!matches!(origin, Origin::Skill { .. }) || fits()) {
                        lasting.push(kept(origin));
                    }
                }
                _ if place < first_unanswered => {}
                Origin::Tool | Origin::Model | Origin::Summary => {}
                Origin::Notice => {
                    if fits() {
                        unanswered.push(kept(&Origin::Notice));
                    }
                }
                // Prompts and reports are marked as summary, or they would count as a second prompt or a second
                // delivery.
                Origin::User => unanswered.push(kept(&Origin::Summary)),
                Origin::Report { .. } | Origin::Peer { .. } | Origin::Shell | Origin::Attachment { .. } => {
                    if fits() {
                        unanswered.push(kept(&Origin::Summary));
                    }
                }
            }
        }
    }
    lasting.reverse();
    unanswered.reverse();
    (lasting, unanswered)
}

/// Drops thinking, whose signatures a changed prompt would break, and trims this share of the results' bulk.
fn shrink(conversation: &mut Conversation, share: f64) {
    let is_result = |block: &&Block| matches!(block.content, Content::ToolResult(_));
    let results = conversation.messages.iter().flat_map(|message| &message.blocks).filter(is_result);
    let mut to_trim = (results.map(|block| block.content.estimated_tokens()).sum::<u64>() as f64 * share) as u64;
    for message in conversation.messages.iter_mut().map(Arc::make_mut) {
        message.blocks.retain(|block| match &block.content {
            Content::Thinking { .. } => false,
            Content::Other(other) => other["type"] != "redacted_thinking",
            _ => true,
        });
        for block in &mut message.blocks {
            let tokens = block.content.estimated_tokens();
            if let Content::ToolResult(result) = &mut block.content
                && to_trim > 0
            {
                to_trim = to_trim.saturating_sub(tokens);
                result.content = ResultContent::Text(format!(
                    "(trimmed) {}",
                    format::excerpt(&result.content.text(), TRIMMED_LENGTH)
                ));
            }
        }
    }
    conversation.messages.retain(|message| !message.blocks.is_empty());
}
