//! Makes a saved session whole again, however its process ended. Nothing runs until the user asks.

use std::{collections::BTreeSet, io};

use super::Supervisor;
use crate::{
    common::now,
    common::worktree,
    runtime::{MAIN, agent::worker::Worker, context::report},
    session::{AgentId, Entry, Event, Origin, Record, Role, Status},
};

const CUT_OFF: &str = "brood ended before this call finished, so its outcome is unknown. Check before you repeat it.";

impl Supervisor {
    /// Gives every saved agent a worker, answers the calls that were cut off, and delivers what was unread.
    pub fn recover(&mut self) -> io::Result<()> {
        for agent in &self.log.session().agents[1..] {
            let parent = &self.workers[agent.parent.unwrap_or(MAIN)];
            let own = self.config.files().agent(&agent.spawn.agent_type).cloned();
            let definition = if agent.is_fork() { parent.definition.clone() } else { own };
            let cwd = &self.config.environment().cwd;
            let cwd = agent.worktree.as_ref().map_or(parent.cwd.clone(), |kept| worktree::folder(kept, cwd));
            let isolated = agent.worktree.is_some()
                || !agent.is_fork() && definition.as_ref().is_some_and(|own| own.isolation_worktree);
            self.workers.push(Worker { isolated, ..Worker::new(definition, cwd) });
        }
        let unreported = self.log.session().agents[1..].iter().filter(|agent| agent.unreported_runs().next().is_some());
        let with_messages = self.log.session().agents.iter().filter(|agent| !agent.unread_messages.is_empty());
        let mut touched: BTreeSet<_> =
            unreported.flat_map(|agent| [agent.index, agent.parent.unwrap_or(MAIN)]).collect();
        touched.extend(with_messages.map(|agent| agent.index));
        let has_rewind = self.log.checkpoints().unfinished_rewind().is_some();
        if !touched.is_empty() || has_rewind || self.log.session().main().status != Status::Done {
            self.read_main_history()?;
            touched.insert(MAIN);
        }
        for &index in &touched {
            if index != MAIN {
                // An unreadable transcript keeps that one agent from resuming, and is reported then.
                let agent = self.log.agent(index).id.clone();
                self.workers[index].take_up(self.log.conversation_reader(&agent)().unwrap_or_default());
            }
            self.note_arrivals(index);
            self.restore_messages(index);
        }
        for &index in touched.iter().rev() {
            self.close_calls(index, CUT_OFF);
            self.read_mail(index);
            if index != MAIN {
                self.deliver_late(index);
                self.workers[index].conversation = None;
            }
        }
        Ok(())
    }

    /// Reads the main conversation of a resumed session, unless that has been done.
    ///
    /// A session that is only looked at never needs it. This blocks, but it comes before any agent is put to work.
    pub(super) fn read_main_history(&mut self) -> io::Result<()> {
        if self.workers[MAIN].is_history_on_disk {
            let latest = self.log.conversation_reader(&AgentId::main())()?;
            self.workers[MAIN].take_up(latest);
            self.workers[MAIN].is_history_on_disk = false;
        }
        Ok(())
    }

    /// Blocks while it reads, so only a session that is still opening may call this.
    fn read_transcript(&mut self, index: usize) -> io::Result<Vec<Entry>> {
        let agent = self.log.agent(index).id.clone();
        self.log.transcript_reader(&agent)()
    }

    /// Records the reports that the agent has received after all: a transcript is saved before the events about it.
    fn note_arrivals(&mut self, index: usize) {
        let messages = self.workers[index].conversation.clone().unwrap_or_default().messages;
        for block in messages.iter().flat_map(|message| &message.blocks) {
            if let Origin::Report { agent, run } = &block.origin
                && self.log.session().agent(agent).is_some_and(|child| child.unreported_runs().any(|open| open == *run))
            {
                let event = Event::Delivered { run: *run, tokens: block.content.estimated_tokens() };
                self.log.record(Record { at: now(), agent: agent.clone(), event });
            }
        }
    }

    /// Puts the messages that the agent had not read back in its inbox. None of them starts a request.
    fn restore_messages(&mut self, index: usize) {
        let conversation = self.workers[index].conversation.clone().unwrap_or_default();
        let unread = self.log.agent(index).unread_messages.clone();
        for (from, text) in &unread {
            let Some(sender) = self.log.session().agent(from) else { continue };
            let block = report::message(sender, text);
            // The transcript is saved before the events, so the agent may have the message after all.
            if !conversation.unanswered().iter().any(|message| message.blocks.contains(&block)) {
                self.queue_mail(index, block, false);
            }
        }
        if !unread.is_empty() && self.workers[index].inbox.is_empty() {
            self.record_event(index, Event::MessagesRead);
        }
    }

    /// Delivers the reports that the parent never got. There can be several, if the agent was resumed meanwhile.
    fn deliver_late(&mut self, index: usize) {
        let mut agent = self.log.agent(index).clone();
        let entries = self.read_transcript(index).unwrap_or_default();
        for run in self.log.agent(index).unreported_runs().collect::<Vec<_>>() {
            (agent.status, agent.reason) = agent.runs[run].ending.clone().unwrap_or((Status::Interrupted, None));
            let report = entries.iter().rev().find_map(|entry| match entry {
                Entry::Report { run: of, text } if *of == run => Some(text.to_string()),
                _ => None,
            });
            let replies = entries.iter().filter_map(Entry::message).filter(|message| message.role == Role::Assistant);
            let said = report.or_else(|| replies.map(|reply| reply.text()).rfind(|text| !text.is_empty()));
            let text = self.report_text(&agent, &said.unwrap_or_default(), &[]);
            self.deliver(index, run, text, true);
        }
    }
}
