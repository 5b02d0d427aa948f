//! The session's row on the board: when it is made afresh, and the connections that it is sent to.

use std::{io, time::Duration};

use tokio::{io::AsyncReadExt, sync::watch, task::JoinSet, time::Instant};

use super::client::Greeted;
use crate::{
    protocol::{
        BoardRow, Change, SessionReplica,
        socket::{self as wire, ServerMessage},
    },
    session::{Entry, Role, Status, format, guard::Thresholds, millis},
};

/// The row is made at most this often.
const PAUSE: Duration = Duration::from_millis(200);
/// A stall is the lack of any event, so while an agent runs the row is also made this often for subscribers.
const STALL_PROBE: Duration = Duration::from_secs(5);
const MOST_SUBSCRIBERS: usize = 64;
/// How many characters of the latest reply are kept.
const LAST_WORDS: usize = 300;

/// A subscriber is no screen: it gets the latest row and nothing else, and the session neither waits nor lives for it.
pub struct RowPublisher {
    thresholds: Thresholds,
    last_words: String,
    /// Only the latest row is kept, so a slow subscriber costs no memory.
    latest: watch::Sender<BoardRow>,
    subscribers: JoinSet<io::Result<()>>,
    due: Option<Instant>,
    earliest: Instant,
}

impl RowPublisher {
    pub fn new(thresholds: Thresholds) -> Self {
        Self {
            thresholds,
            last_words: String::new(),
            latest: watch::Sender::default(),
            subscribers: JoinSet::new(),
            due: None,
            earliest: Instant::now(),
        }
    }

    pub fn note(&mut self, change: &Change) {
        match change {
            Change::Entry { agent, entry } if agent.is_main() => self.keep_last_words(std::slice::from_ref(entry)),
            // A resumed session has said nothing in this process, but its screen loads what it said before.
            Change::Transcript { agent, entries } if agent.is_main() && self.last_words.is_empty() => {
                self.keep_last_words(entries);
                self.mark_stale();
            }
            Change::Opened { .. } | Change::Capabilities(_) | Change::Record(_) => self.mark_stale(),
            _ => {}
        }
    }

    fn keep_last_words(&mut self, entries: &[Entry]) {
        if let Some(reply) = entries.iter().filter_map(Entry::message).rfind(|message| message.role == Role::Assistant)
        {
            self.last_words = format::excerpt(&reply.text(), LAST_WORDS);
        }
    }

    pub fn mark_stale(&mut self) {
        self.due = Some(self.earliest);
    }

    /// When to call [`Self::refresh`]. A session in which nothing runs or happens has no such time.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Makes the row afresh and sends it if it has changed. Returns the earlier row, and the new one.
    pub fn refresh(&mut self, replica: &SessionReplica, screens: usize) -> (BoardRow, BoardRow) {
        let session = &replica.session;
        let row = BoardRow {
            capabilities: replica.capabilities.clone(),
            screens,
            ..BoardRow::of(session, &self.last_words, &self.thresholds, millis(std::time::SystemTime::now()))
        };
        let earlier = self.latest.borrow().clone();
        if row != earlier {
            self.latest.send_replace(row.clone());
        }
        self.earliest = Instant::now() + PAUSE;
        let can_stall = session.at_work().any(|agent| agent.status == Status::Running);
        self.due =
            if can_stall && self.latest.receiver_count() > 0 { Some(Instant::now() + STALL_PROBE) } else { None };
        (earlier, row)
    }

    pub fn subscribe(&mut self, greeted: Greeted) {
        while self.subscribers.try_join_next().is_some() {}
        if self.subscribers.len() < MOST_SUBSCRIBERS {
            self.subscribers.spawn(send_rows(greeted, self.latest.subscribe()));
        }
    }

    /// Tells the subscribers that the session has ended, and waits at most `patience` for them to take that.
    pub async fn close(mut self, patience: Duration) {
        drop(self.latest);
        let _ = tokio::time::timeout(patience, async { while self.subscribers.join_next().await.is_some() {} }).await;
    }
}

async fn send_rows(greeted: Greeted, mut rows: watch::Receiver<BoardRow>) -> io::Result<()> {
    let (mut reader, mut writer) = greeted.into_halves();
    let id = rows.borrow().id.clone();
    wire::write_line(&mut writer, &ServerMessage::Ready(id)).await?;
    loop {
        let row = Box::new(rows.borrow_and_update().clone());
        wire::write_line(&mut writer, &ServerMessage::Row(row)).await?;
        tokio::select! {
            changed = rows.changed() => if changed.is_err() {
                return wire::write_line(&mut writer, &ServerMessage::Ended(None)).await;
            },
            // A subscriber has nothing to say, so a byte ends the connection just as its closing does.
            _ = reader.read_u8() => return Ok(()),
        }
    }
}
