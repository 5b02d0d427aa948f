//! The store on a real file system.

mod formats;
mod reading;
mod rewind;
mod saving;
mod sessions;

use std::{os::unix::fs::PermissionsExt, sync::Arc};

use futures::StreamExt;
use proptest::prelude::*;
use pulldown_cmark::{Event as Markup, Parser, Tag};
use tempfile::TempDir;

use super::*;
use crate::{
    protocol::Action,
    session::{
        AgentId, Base, Beginning, Bill, Block, Cause, Conversation, Entry, Event, Message, Origin, Record, Session,
        SessionInfo, Spawn, Spend, Status, Usage,
    },
};

fn scratch() -> (TempDir, Store, SessionId) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path().join("data"));
    (folder, store, SessionId::new("one"))
}

fn record(agent: &str, event: Event) -> Record {
    Record { at: 1, agent: AgentId::new(agent), event }
}

/// Main has a child and a grandchild, each billed twice for one request.
fn story(cwd: &str) -> Vec<Record> {
    let mut records = vec![
        record("main", Event::Opened(SessionInfo { cwd: cwd.into(), ..SessionInfo::default() })),
        record("main", Event::Prompted { excerpt: "Größe 🐣".into(), before: None }),
    ];
    for (agent, parent) in [("child", "main"), ("grandchild", "child")] {
        let bill = |output_tokens| Bill { usage: Usage { output_tokens, ..Usage::default() }, ..Bill::default() };
        let spawn = Spawn { parent: AgentId::new(parent), ..Spawn::default() };
        let events =
            [Event::Spawned(spawn), Event::Billed(bill(1)), Event::Billed(bill(9)), Event::status(Status::Done, None)];
        records.extend(events.map(|event| record(agent, event)));
    }
    records
}

fn saved(store: &Store, id: &SessionId, cwd: &str) -> Journal {
    let mut journal = store.create(id);
    for record in story(cwd).iter() {
        journal.record(record);
    }
    journal.flush().unwrap();
    journal
}

fn said(text: &str) -> Entry {
    Entry::Message(Message::user(1, vec![Block::text(Origin::User, text)]).into())
}

fn begin(base: Option<(&str, usize, usize)>) -> Entry {
    let base = base.map(|(agent, conversation, length)| Base { agent: AgentId::new(agent), conversation, length });
    Entry::Begin(Arc::new(Beginning { cause: Cause::Start, header: Arc::default(), base, inherited: Vec::new() }))
}

fn texts(entries: &[Entry]) -> Vec<String> {
    Conversation::latest(entries).unwrap().messages.iter().map(|message| message.text()).collect()
}

fn append(path: &Path, text: &str) {
    io::Write::write_all(&mut File::options().append(true).open(path).unwrap(), text.as_bytes()).unwrap();
}
