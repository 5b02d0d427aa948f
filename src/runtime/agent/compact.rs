//! Replaces a full conversation with its summary. The old one stays whole until the new one has begun.

use std::sync::Arc;

use super::worker::Phase;
use crate::{
    common::now,
    model::{self, Reply},
    runtime::{
        MAIN,
        context::{compaction::carried_over, report::notice},
        hooks::HookEvent,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{Beginning, Block, Cause, Content, Event, Level, Message, Origin, Reason, Role, Status, format},
};

/// The share of its window, in percent, at which an agent compacts.
const FULL: u64 = 85;

/// The share of a full window, in percent, that skills and unanswered messages may take beside a summary.
const CARRIED: u64 = 25;

impl Supervisor {
    /// Estimates the tokens of the next request: the last reply's own count, plus what was added after it.
    pub fn window_fill(&self, index: usize) -> u64 {
        let Some(conversation) = &self.workers[index].conversation else { return 0 };
        let mut later = 0;
        for message in conversation.messages.iter().rev() {
            match &message.reply {
                Some(reply) => return reply.window_fill().saturating_add(later),
                None => later += message.estimated_tokens(),
            }
        }
        let header = &conversation.header;
        let system = header.system.iter().map(|block| block.content.estimated_tokens());
        later + system.chain(header.tools.iter().map(|tool| tool.estimated_tokens())).sum::<u64>()
    }

    /// The fill at which an agent compacts.
    fn full_window(&self, index: usize) -> u64 {
        let loaded = self.config.loaded();
        let lowered = loaded.number("CLAUDE_CODE_AUTO_COMPACT_WINDOW").map_or(u64::MAX, |tokens| tokens as u64);
        let percent = loaded.number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE").map_or(FULL, |percent| FULL.min(percent as u64));
        self.log.agent(index).profile.window.limit.min(lowered) / 100 * percent
    }

    fn has_spoken(&self, index: usize) -> bool {
        let mut messages = self.workers[index].conversation.iter().flat_map(|now| &now.messages);
        messages.any(|message| message.role == Role::Assistant)
    }

    /// Has the agent compact before its next request. `focus` is what the summary must keep.
    pub fn ask_to_compact(&mut self, index: usize, focus: Option<String>) -> Result<(), String> {
        if index != MAIN && !self.log.agent(index).is_at_work() {
            return Err("It has ended. Resume it first, if it is to go on with less in its window.".into());
        }
        if !self.has_spoken(index) {
            return Err("There is nothing to compact yet.".into());
        }
        let run = &mut self.workers[index].run;
        run.compaction.ask(focus.unwrap_or_default());
        if matches!(run.phase(), Phase::Requesting { .. } | Phase::Calling(_)) {
            self.log.show_toast(Level::Info, "The conversation is compacted before the model is next called.");
        }
        self.due.insert(index);
        Ok(())
    }

    /// Begins a compaction if the user asked for one or the window is full, and returns whether it did.
    pub fn should_compact(&mut self, index: usize) -> bool {
        let is_full = !self.config.environment().is_on("DISABLE_AUTO_COMPACT")
            && self.window_fill(index) >= self.full_window(index)
            && self.has_spoken(index);
        self.workers[index].run.compaction.begin_if_due(is_full)
    }

    /// Runs the PreCompact hook, and then asks the model for a summary of a copy of the conversation.
    pub fn compact(&mut self, index: usize) {
        let worker = &self.workers[index];
        let Some(mut copy) = worker.conversation.clone() else { return };
        worker.run.compaction.trim(&mut copy);
        let focus = worker.run.compaction.focus();
        let kept =
            focus.iter().filter(|focus| !focus.trim().is_empty()).map(|focus| format!("Above all, keep: {focus}"));
        let instruction = format!("{}{}", include_str!("../../../assets/prompts/compact.md"), kept.collect::<String>());
        copy.messages.push(Arc::new(Message::user(now(), vec![notice(&instruction)])));
        self.set_status(index, Status::Running, Some(Reason::Compaction));
        let hooks = self.hooks(index);
        let send = self.sender(index, copy);
        self.start_job(index, async move {
            let (trigger, instructions) = focus.as_deref().map_or(("auto", ""), |focus| ("manual", focus));
            JobEvent::Replied(match hooks.run(HookEvent::PreCompact { trigger, instructions }).await.block {
                Some(why) => Err(model::Error::Fatal(format!("a hook blocked it: {why}"))),
                None => send.await,
            })
        });
    }

    /// Takes the reply to `compact`: starts the new conversation, trims more for another try, or gives up.
    pub fn summarised(&mut self, index: usize, reply: Result<Reply, model::Error>) {
        let compaction = &mut self.workers[index].run.compaction;
        if reply == Err(model::Error::TooLong) && compaction.trim_more() {
            return;
        }
        let summary = reply.map_err(|error| error.to_string()).and_then(|reply| {
            let text: String = reply.content.iter().filter_map(Content::as_text).collect();
            let is_whole =
                !text.trim().is_empty() && reply.stop_reason.as_deref().is_none_or(|reason| reason == "end_turn");
            if is_whole { Ok(text) } else { Err("the model wrote no whole summary".into()) }
        });
        compaction.finish(summary.is_ok());
        match summary {
            Ok(summary) => self.restart_from(index, &summary),
            Err(error) => {
                self.add_note(index, Level::Warning, format!("Compaction failed, and nothing was lost: {error}"))
            }
        }
    }

    fn restart_from(&mut self, index: usize, summary: &str) {
        let Some(old) = self.workers[index].conversation.clone() else { return };
        let (mut blocks, unanswered) = carried_over(&old, self.full_window(index) / 100 * CARRIED);
        blocks
            .push(Block::text(Origin::Summary, format!("[brood] Your summary of the conversation so far:\n{summary}")));
        let children = self.waits.awaited_by(index).map(|child| self.log.agent(child));
        let children: Vec<_> = children.map(|child| format!("{} ({})", child.id, child.label())).collect();
        if !children.is_empty() {
            blocks.push(notice(&format!("Still at work, and yet to report: {}.", children.join(", "))));
        }
        blocks.extend(self.team_notice(index));
        let todos = &self.log.agent(index).todos;
        if !todos.is_empty() {
            blocks.push(notice(&format!("Your todo list: {}", serde_json::json!(todos))));
        }
        blocks.extend(unanswered);

        let before = self.window_fill(index);
        self.begin(
            index,
            Beginning { cause: Cause::Compaction, header: old.header, base: None, inherited: Vec::new() },
        );
        self.append(index, Message::user(now(), blocks));
        self.workers[index].run.announced_plan_mode = None;
        if index == MAIN {
            // The main conversation is prepared again, since that step waits for the hook and adds its context.
            self.workers[MAIN].run.prepared = false;
            self.run_session_start_hook("compact");
        }
        let tokens = self.window_fill(index);
        self.record_event(index, Event::WindowReset { tokens });
        self.add_note(
            index,
            Level::Info,
            format!("Compacted from {} to about {} tokens.", format::tokens(before), format::tokens(tokens)),
        );
    }
}
