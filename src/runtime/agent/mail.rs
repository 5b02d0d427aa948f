//! An agent's inbox: reports, messages and notices wait there until its conversation can take them.

use std::time::Duration;

use futures::FutureExt;

use super::worker::{Delay, Mail};
use crate::{
    common::now,
    runtime::{
        MAIN,
        context::report::notice,
        hooks::HookOutcome,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{Block, Event, Level, Message, Origin},
};

/// How long a report waits for others, while more are to come.
const GATHERING: Duration = Duration::from_millis(300);

impl Supervisor {
    /// Puts a block in the agent's inbox. If `wakes` is set, an idle or waiting agent makes a request for it.
    pub fn queue_mail(&mut self, index: usize, block: Block, wakes: bool) {
        self.workers[index].inbox.push(Mail { block, wakes });
        self.due.insert(index);
    }

    /// Whether the agent has something to answer now. A report first waits briefly for others that are expected.
    pub fn should_wake(&mut self, index: usize) -> bool {
        if index == MAIN {
            self.tell_lead_if_team_is_still();
        }
        let worker = &mut self.workers[index];
        let wakers = || worker.inbox.iter().filter(|mail| mail.wakes);
        let is_urgent = wakers().any(|mail| !matches!(mail.block.origin, Origin::Report { .. }));
        let has_reports = wakers().next().is_some();
        let is_gathered = !self.waits.is_waiting(index) || worker.run.gathering == Delay::Over;
        if is_urgent || !worker.prompts.is_empty() || worker.run.compaction.is_asked_for() || has_reports && is_gathered
        {
            worker.run.gathering = Delay::No;
            return true;
        }
        if has_reports && worker.run.gathering == Delay::No {
            worker.run.gathering = Delay::Waiting;
            self.start_job(index, tokio::time::sleep(GATHERING).map(|()| JobEvent::Gathered));
        }
        false
    }

    /// Moves mail that wakes nobody into the idle main conversation, where the user sees it and it is saved.
    pub fn read_quiet_mail(&mut self) {
        if !self.workers[MAIN].inbox.iter().any(|mail| mail.wakes) {
            self.read_mail(MAIN);
        }
    }

    /// Whether the mail should wait for one request, because any text now would cancel a search that the API has put
    /// off. The user's own words never wait.
    pub fn keeps_mail_for_search(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        worker.run.needs_reply
            && worker.inbox.iter().all(|mail| mail.block.origin != Origin::User)
            && worker.conversation.as_ref().is_some_and(|conversation| !conversation.deferred_searches().is_empty())
    }

    /// Moves the inbox into the conversation, unless that has not begun or still has calls to answer.
    pub fn read_mail(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let agent = self.log.agent(index);
        let can_take_it = match &worker.conversation {
            _ if worker.inbox.is_empty() => false,
            Some(conversation) => conversation.open_calls().is_empty(),
            None => index != MAIN && !agent.is_at_work() && !agent.profile.tools.is_empty(),
        };
        if can_take_it {
            worker.run.needs_reply |= agent.is_at_work() && worker.inbox.iter().any(|mail| mail.wakes);
            let blocks = worker.inbox.drain(..).map(|mail| mail.block).collect();
            self.append(index, Message::user(now(), blocks));
            if !self.log.agent(index).unread_messages.is_empty() {
                self.record_event(index, Event::MessagesRead);
            }
        }
    }

    /// Passes a hook's words on to the user and the model, and notes if the hook halts the agent.
    pub fn apply_hook_outcome(&mut self, index: usize, hook: HookOutcome) {
        self.show_hook_messages(index, &hook);
        for text in hook.block.iter().chain(&hook.context) {
            self.queue_mail(index, notice(&format!("A hook says: {text}")), false);
        }
        if hook.halt.is_some() {
            self.workers[index].run.halted = hook.halt;
        }
    }

    pub fn show_hook_messages(&mut self, index: usize, outcome: &HookOutcome) {
        for text in &outcome.user_messages {
            self.add_note(index, Level::Warning, text);
        }
    }
}
