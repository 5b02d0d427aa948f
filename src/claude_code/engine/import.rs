//! Takes over a session that Claude Code's own screen began, by copying what its transcripts tell into a journal.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;

use crate::{
    claude_code::{Detail, Home, PollResult, TranscriptReader},
    common::now,
    protocol::Change,
    session::{Engine, Event, ModelTable, Session, SessionId, Source},
    store::{Journal, Store},
};

/// Returns a new journal that holds the session's past, and the fold of that past.
pub fn import(
    home: &Home,
    store: &Store,
    id: &SessionId,
    models: Arc<ModelTable>,
) -> anyhow::Result<(Journal, Session)> {
    let location = home.sessions().into_iter().find(|location| location.id == *id);
    let location = location.context("there is no such session; `brood sessions` lists them")?;
    let mut reader = TranscriptReader::new(home, location, models, Detail::Full);
    let mut journal = store.create(id);
    let mut session = Session::default();
    if let PollResult::Changes(changes) = reader.poll(None, now()) {
        for change in changes {
            if let Change::Record(mut record) = change {
                if let Event::Opened(info) = &mut record.event {
                    info.source = Source::Brood;
                    info.engine = Some(Engine::Claude);
                }
                journal.record(&record);
                session.apply(&record);
            }
        }
    }
    let agents: Vec<_> = reader.session().agents.iter().map(|agent| agent.id.clone()).collect();
    for agent in agents {
        for entry in reader.transcript(&agent) {
            journal.entry(&agent, &entry);
        }
    }
    Ok((journal, session))
}

/// Two processes that continue one conversation would both write its transcript.
pub fn ensure_not_live(home: &Home, id: &SessionId) -> anyhow::Result<()> {
    match home.processes(&HashMap::new()).get(id) {
        Some(process) => anyhow::bail!(
            "Claude Code is running this session (process {}); quit it there first, or follow it with `brood watch {id}`",
            process.pid
        ),
        None => Ok(()),
    }
}
