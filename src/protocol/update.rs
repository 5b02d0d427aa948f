//! What the screen and headless output receive, in order. It is the same for own, watched and replayed sessions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BoardChange, Capabilities, Catalog, SessionChanges, SessionListing, SpendHistory, wire};
use crate::session::{AgentId, Conversation, Delta, Entry, Level, Record, Session, SessionId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "nearly every update is of the large kind")]
pub enum Update {
    Session {
        session: SessionId,
        change: Change,
    },
    /// Bring this open session to the front.
    Show(SessionId),
    /// Pinned first, then newest first. Rows without totals are still being read.
    Sessions(Vec<SessionListing>),
    Preview(Box<Session>),
    /// How many of the sessions that must be read for `Spending` have been.
    SpendingProgress {
        done: usize,
        count: usize,
    },
    Spending(Arc<SpendHistory>),
    /// More sessions in which something was said that matches the query of `Command::Search`, each with an excerpt.
    Found {
        query: String,
        excerpts: Vec<(SessionId, String)>,
        /// Whether every transcript has now been searched.
        is_last: bool,
    },
    Board(BoardChange),
    Files {
        query: String,
        paths: Vec<String>,
    },
    /// Earlier prompts, oldest first.
    History(Vec<String>),
    /// The editor has ended; with the new text if it was given a draft and succeeded.
    Edited(Option<String>),
    /// A passing message, such as why a command was refused.
    Toast {
        level: Level,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The session so far. It comes first, and again whenever what was sent is void; transcripts are then reloaded.
    Opened {
        state: Box<Session>,
        capabilities: Capabilities,
    },
    Capabilities(Capabilities),
    Record(Record),
    /// A transcript, or its end after an `Entry::Omitted`. Every later `Entry` for the agent comes after it, so earlier ones can be dropped.
    Transcript {
        agent: AgentId,
        #[serde(with = "wire::entries")]
        entries: Vec<Entry>,
    },
    Entry {
        agent: AgentId,
        #[serde(with = "wire::entry")]
        entry: Entry,
    },
    Delta {
        agent: AgentId,
        delta: Delta,
    },
    /// What the user has typed that the agent has not read yet.
    Queued {
        agent: AgentId,
        texts: Vec<String>,
    },
    Catalog(Arc<Catalog>),
    /// The output of the `statusLine` command.
    StatusLine(String),
    /// Every record so far, to fold the tree as it was at some moment.
    Records(Vec<Record>),
    /// What the main conversation would begin with, but for what takes a command to find out.
    Opening(Conversation),
    RewindPreview(RewindPreview),
    /// What the session changed, or the share of one agent in that, or why it cannot be told.
    Changes {
        share: Option<AgentId>,
        changes: Result<SessionChanges, String>,
    },
    /// The session has recorded further changes to files.
    FilesChanged,
    /// The path of an agent file that was just created.
    AgentFile(String),
    /// Text for the prompt: what a rewind took back, or what was queued when the turn was interrupted.
    Draft(String),
    /// Nothing is at work, and nothing will start by itself.
    Settled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RewindPreview {
    pub prompt: usize,
    pub files: Vec<FileRewind>,
    /// Shell commands that ran since, whose changes cannot be restored.
    pub commands: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRewind {
    pub path: String,
    /// From the file as it is to the file as it would be: a unified diff without file headers.
    pub diff: String,
    /// It did not exist then.
    pub deletes: bool,
    /// It is not as brood last left it.
    pub changed_outside: bool,
}
