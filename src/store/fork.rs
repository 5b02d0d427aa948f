//! Begins a new session with a copy of another's main conversation.

use std::sync::Arc;

use anyhow::Context;

use super::Store;
use crate::session::{
    AgentId, Beginning, Cause, Conversation, Entry, Event, LEAD_NAME, Millis, Record, Session, SessionId, SessionInfo,
    Task, TodoStatus,
};

impl Store {
    /// Saves the copy as `id`. The original may be running, and is only read. Its subagents, worktrees, checkpoints
    /// and bill stay its own, so the open tasks of its teammates are free in the copy.
    pub fn fork(&self, original: &SessionId, id: &SessionId, at: Millis) -> anyhow::Result<()> {
        let agent = AgentId::main();
        let mut follower = self.follow(original);
        let mut session = Session::default();
        follower.visit_records(|record| session.apply(&record))?;
        let conversation = Conversation::latest(&follower.transcript(&agent)?).context("it has no conversation yet")?;
        let mut journal = self.create(id);
        let beginning =
            Beginning { cause: Cause::Start, header: conversation.header, base: None, inherited: Vec::new() };
        journal.entry(&agent, &Entry::Begin(Arc::new(beginning)));
        for message in conversation.messages {
            journal.entry(&agent, &Entry::Message(message));
        }
        let main = session.main();
        let mut events = vec![
            Event::Opened(SessionInfo { id: id.clone(), flag_budget_usd: None, ..session.info.clone() }),
            Event::ModeSet(session.mode),
            Event::Equipped(main.profile.clone()),
            Event::TodosSet(main.todos.to_vec()),
            Event::WindowReset { tokens: main.window_tokens },
        ];
        for mut task in session.tasks.all().iter().cloned() {
            if task.is_open() && !task.is_owned_by(LEAD_NAME) {
                task = Task { status: TodoStatus::Pending, owner: None, ..task };
            }
            events.push(Event::TaskSet(task));
        }
        events.push(Event::Closed);
        for event in events {
            journal.record(&Record { at, agent: agent.clone(), event });
        }
        Ok(journal.flush()?)
    }
}
