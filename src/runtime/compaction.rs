//! Replacing a full conversation with its summary. The old one stays whole until the new one has begun.

use std::sync::Arc;

use super::{
    hooks::HookEvent,
    now,
    report::notice,
    supervisor::{News, Supervisor},
};
use crate::{
    model::{self, Reply},
    session::{
        Beginning, Block, Cause, Content, Conversation, Event, Level, Message, Origin, Reason, ResultContent, Role,
        Status, format,
    },
};

/// The share of its window, in percent, at which an agent compacts.
const FULL: u64 = 85;
/// For a prompt that is too long: the share of its results, oldest first, that each further try trims.
const TRIMS: [f64; 2] = [0.6, 1.0];
const TRIMMED_LENGTH: usize = 400;

#[derive(Default)]
pub struct Compaction {
    /// By the user, with what to keep in focus.
    asked: Option<String>,
    /// Which of `TRIMS` to use, once the API has called the prompt too long.
    trim: Option<usize>,
    under_way: bool,
    /// It has been tried since the model last replied, so trying again would change nothing.
    tried: bool,
}

impl Compaction {
    pub fn ask(&mut self, focus: Option<String>) {
        self.asked = Some(focus.unwrap_or_default());
    }

    pub fn is_asked_for(&self) -> bool {
        self.asked.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way
    }

    pub fn note_reply(&mut self) {
        self.tried = false;
    }

    /// Returns whether there is anything left to try for a prompt that is too long.
    pub fn make_room(&mut self) -> bool {
        self.trim = (!self.tried).then_some(0);
        !self.tried
    }
}

impl Supervisor {
    /// What the next request would hold: the last reply's own count, and an estimate of what came after.
    pub fn window_fill(&self, index: usize) -> u64 {
        let Some(conversation) = &self.workers[index].conversation else { return 0 };
        let mut later = 0;
        for message in conversation.messages.iter().rev() {
            match &message.reply {
                Some(reply) => return reply.usage.total().saturating_add(later),
                None => later += message.estimated_tokens(),
            }
        }
        let header = &conversation.header;
        let system = header.system.iter().map(|block| block.content.estimated_tokens());
        later + system.chain(header.tools.iter().map(|tool| tool.estimated_tokens())).sum::<u64>()
    }

    pub fn should_compact(&mut self, index: usize) -> bool {
        let (worker, setup) = (&self.workers[index], &self.setup);
        let lowered = setup.number("CLAUDE_CODE_AUTO_COMPACT_WINDOW").map_or(u64::MAX, |tokens| tokens as u64);
        let percent = setup.number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE").map_or(FULL, |percent| FULL.min(percent as u64));
        let limit = self.session.agents[index].equipment.window.limit.min(lowered) / 100 * percent;
        let has_spoken =
            || worker.conversation.iter().flat_map(|now| &now.messages).any(|message| message.role == Role::Assistant);
        let compaction = &worker.run.compaction;
        let is_automatic = !compaction.tried && !setup.environment.is_on("DISABLE_AUTO_COMPACT");
        let is_due = compaction.asked.is_some()
            || compaction.trim.is_some()
            || is_automatic && self.window_fill(index) >= limit && has_spoken();
        self.workers[index].run.compaction.under_way = is_due;
        is_due
    }

    pub fn compact(&mut self, index: usize) {
        let worker = &self.workers[index];
        let Some(mut copy) = worker.conversation.clone() else { return };
        let (focus, trim) = (worker.run.compaction.asked.clone(), worker.run.compaction.trim);
        if let Some(trim) = trim {
            shrink(&mut copy, TRIMS[trim]);
        }
        let kept =
            focus.iter().filter(|focus| !focus.trim().is_empty()).map(|focus| format!("Above all, keep: {focus}"));
        let instruction = format!("{}{}", include_str!("../../assets/prompts/compact.md"), kept.collect::<String>());
        copy.messages.push(Arc::new(Message::user(now(), vec![notice(&instruction)])));
        self.set_status(index, Status::Running, Some(Reason::Compaction));
        let (hooks, send) = (self.hooks(index), self.sender(index, copy));
        self.start_job(index, async move {
            let (trigger, instructions) = focus.as_deref().map_or(("auto", ""), |focus| ("manual", focus));
            News::Replied(match hooks.run(HookEvent::PreCompact { trigger, instructions }).await.block {
                Some(why) => Err(model::Error::Fatal(format!("a hook blocked it: {why}"))),
                None => send.await,
            })
        });
    }

    pub fn summarised(&mut self, index: usize, reply: Result<Reply, model::Error>) {
        let compaction = &mut self.workers[index].run.compaction;
        let next_trim = compaction.trim.map_or(0, |trim| trim + 1);
        if reply == Err(model::Error::TooLong) && next_trim < TRIMS.len() {
            compaction.trim = Some(next_trim);
            return;
        }
        *compaction = Compaction { tried: true, ..Compaction::default() };
        let summary = reply.map_err(|error| error.to_string()).and_then(|reply| {
            let text: String = reply.content.iter().filter_map(Content::as_text).collect();
            let is_whole =
                !text.trim().is_empty() && reply.stop_reason.as_deref().is_none_or(|reason| reason == "end_turn");
            if is_whole { Ok(text) } else { Err("the model wrote no whole summary".into()) }
        });
        match summary {
            Ok(summary) => self.restart_from(index, &summary),
            Err(error) => self.note(index, Level::Warning, format!("Compaction failed, and nothing was lost: {error}")),
        }
    }

    /// The summary, with what it cannot stand in for: instructions, the brief, and words that have had no answer.
    fn restart_from(&mut self, index: usize, summary: &str) {
        let Some(old) = self.workers[index].conversation.clone() else { return };
        let texts = |messages: &[Arc<Message>]| -> Vec<Block> {
            messages
                .iter()
                .flat_map(|message| &message.blocks)
                .filter(|block| block.content.as_text().is_some())
                .cloned()
                .collect()
        };
        let all = texts(&old.messages);
        let is_latest = |place: usize| !all[place + 1..].iter().any(|later| later.origin == all[place].origin);
        let lasting = all.iter().enumerate().filter(|(place, block)| match block.origin {
            Origin::Roster | Origin::Skill { .. } | Origin::System => true,
            Origin::Memory { .. } | Origin::Brief => is_latest(*place),
            _ => false,
        });
        let mut blocks: Vec<_> = lasting.map(|(_, block)| block.clone()).collect();
        blocks
            .push(Block::text(Origin::Summary, format!("[brood] Your summary of the conversation so far:\n{summary}")));
        let children = self.workers[index].expects.iter().map(|&child| &self.session.agents[child]);
        let children: Vec<_> = children.map(|child| format!("{} ({})", child.id, child.label())).collect();
        if !children.is_empty() {
            blocks.push(notice(&format!("Still at work, and yet to report: {}.", children.join(", "))));
        }
        let is_addressed = |block: &Block| matches!(block.origin, Origin::User | Origin::Peer { .. });
        let unanswered = texts(old.unanswered()).into_iter().filter(is_addressed);
        blocks.extend(unanswered.map(|block| Block { origin: Origin::Summary, ..block }));

        let before = self.window_fill(index);
        self.begin(
            index,
            Beginning { cause: Cause::Compaction, header: old.header, base: None, inherited: Vec::new() },
        );
        self.append(index, Message::user(now(), blocks));
        self.workers[index].run.told_of_plan_mode = None;
        let tokens = self.window_fill(index);
        self.emit(index, Event::WindowReset { tokens });
        self.note(
            index,
            Level::Info,
            format!("Compacted from {} to about {} tokens.", format::tokens(before), format::tokens(tokens)),
        );
    }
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
