//! Replacing a full conversation with its summary. The old one stays whole until the new one has begun.

use std::sync::Arc;

use super::{
    hooks::HookEvent,
    now,
    report::notice,
    supervisor::{News, Supervisor},
    worker::Phase,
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
/// The share of that size, in percent, that skills and unanswered news may take beside a summary.
const CARRIED: u64 = 25;

#[derive(Default)]
pub struct Compaction {
    /// By the user, with what to keep in focus.
    asked: Option<String>,
    /// Which of `TRIMS` to use, once the API has called the prompt too long.
    trim: Option<usize>,
    under_way: bool,
    /// It has been tried since the model last replied, so trying again would change nothing.
    tried: bool,
    /// That try got its summary or trimmed all that it could, so a prompt that is still too long stays so.
    exhausted: bool,
}

impl Compaction {
    pub fn is_asked_for(&self) -> bool {
        self.asked.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way
    }

    pub fn note_reply(&mut self) {
        (self.tried, self.exhausted) = (false, false);
    }

    /// Returns whether there is anything left to try for a prompt that is too long.
    pub fn make_room(&mut self) -> bool {
        self.trim = (!self.exhausted).then_some(0);
        !self.exhausted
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

    /// The fill at which an agent compacts.
    fn full_window(&self, index: usize) -> u64 {
        let setup = &self.setup;
        let lowered = setup.number("CLAUDE_CODE_AUTO_COMPACT_WINDOW").map_or(u64::MAX, |tokens| tokens as u64);
        let percent = setup.number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE").map_or(FULL, |percent| FULL.min(percent as u64));
        self.session.agents[index].equipment.window.limit.min(lowered) / 100 * percent
    }

    fn has_spoken(&self, index: usize) -> bool {
        let mut messages = self.workers[index].conversation.iter().flat_map(|now| &now.messages);
        messages.any(|message| message.role == Role::Assistant)
    }

    pub fn ask_to_compact(&mut self, index: usize, focus: Option<String>) -> Result<(), String> {
        if index != 0 && !self.session.agents[index].is_at_work() {
            return Err("It has ended. Resume it first, if it is to go on with less in its window.".into());
        }
        if !self.has_spoken(index) {
            return Err("There is nothing to compact yet.".into());
        }
        let run = &mut self.workers[index].run;
        run.compaction.asked = Some(focus.unwrap_or_default());
        if matches!(run.phase, Phase::Requesting { .. } | Phase::Calling(_)) {
            self.notify(Level::Info, "It compacts before its next request.");
        }
        self.due.insert(index);
        Ok(())
    }

    pub fn should_compact(&mut self, index: usize) -> bool {
        let compaction = &self.workers[index].run.compaction;
        let is_automatic = !compaction.tried && !self.setup.environment.is_on("DISABLE_AUTO_COMPACT");
        let is_due = compaction.asked.is_some()
            || compaction.trim.is_some()
            || is_automatic && self.window_fill(index) >= self.full_window(index) && self.has_spoken(index);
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
        let summary = reply.map_err(|error| error.to_string()).and_then(|reply| {
            let text: String = reply.content.iter().filter_map(Content::as_text).collect();
            let is_whole =
                !text.trim().is_empty() && reply.stop_reason.as_deref().is_none_or(|reason| reason == "end_turn");
            if is_whole { Ok(text) } else { Err("the model wrote no whole summary".into()) }
        });
        let exhausted = summary.is_ok() || compaction.trim.is_some();
        *compaction = Compaction { tried: true, exhausted, ..Compaction::default() };
        match summary {
            Ok(summary) => self.restart_from(index, &summary),
            Err(error) => self.note(index, Level::Warning, format!("Compaction failed, and nothing was lost: {error}")),
        }
    }

    fn restart_from(&mut self, index: usize, summary: &str) {
        let Some(old) = self.workers[index].conversation.clone() else { return };
        let (mut blocks, unanswered) = carried_over(&old, self.full_window(index) / 100 * CARRIED);
        blocks
            .push(Block::text(Origin::Summary, format!("[brood] Your summary of the conversation so far:\n{summary}")));
        let children = self.workers[index].expects.iter().map(|&child| &self.session.agents[child]);
        let children: Vec<_> = children.map(|child| format!("{} ({})", child.id, child.label())).collect();
        if !children.is_empty() {
            blocks.push(notice(&format!("Still at work, and yet to report: {}.", children.join(", "))));
        }
        blocks.extend(unanswered);

        let before = self.window_fill(index);
        self.begin(
            index,
            Beginning { cause: Cause::Compaction, header: old.header, base: None, inherited: Vec::new() },
        );
        self.append(index, Message::user(now(), blocks));
        self.workers[index].run.told_of_plan_mode = None;
        if index == 0 {
            // Preparing again is what waits for the hook and takes in its context.
            self.workers[0].run.prepared = false;
            self.greet_for("compact");
        }
        let tokens = self.window_fill(index);
        self.emit(index, Event::WindowReset { tokens });
        self.note(
            index,
            Level::Info,
            format!("Compacted from {} to about {} tokens.", format::tokens(before), format::tokens(tokens)),
        );
    }
}

/// What a summary cannot stand in for: the instructions and the brief, and then what has had no answer. Skills and news
/// share `room` tokens, newest first.
fn carried_over(old: &Conversation, mut room: u64) -> (Vec<Block>, Vec<Block>) {
    let (mut lasting, mut unanswered) = (Vec::<Block>::new(), Vec::new());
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
                Origin::Notice => unanswered.extend(fits().then(|| kept(&Origin::Notice))),
                // Under their own origins they would count as a second prompt, or a second delivery.
                Origin::User => unanswered.push(kept(&Origin::Summary)),
                Origin::Report { .. } | Origin::Peer { .. } | Origin::Shell | Origin::Attachment { .. } => {
                    unanswered.extend(fits().then(|| kept(&Origin::Summary)))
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
