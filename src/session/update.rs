//! What the screen and headless output receive, in order. It is the same for own, watched and replayed sessions.

use std::sync::Arc;

use super::{AgentId, Catalog, Conversation, Delta, Entry, Level, Record, Session, SessionId, SessionListing};

#[derive(Clone, Debug, PartialEq)]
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
    Files {
        query: String,
        paths: Vec<String>,
    },
    /// Earlier prompts, oldest first.
    History(Vec<String>),
    /// The editor has ended; with the new text if it was given a draft and succeeded.
    Edited(Option<String>),
    /// A passing message, such as why a command was refused.
    Notice {
        level: Level,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The session so far. It comes first, and again whenever what was sent is void; transcripts are then reloaded.
    Opened {
        state: Box<Session>,
        capabilities: Capabilities,
    },
    Capabilities(Capabilities),
    Record(Record),
    /// A whole transcript. Every later `Entry` for the agent comes after it, so earlier ones can be dropped.
    Transcript {
        agent: AgentId,
        entries: Vec<Entry>,
    },
    Entry {
        agent: AgentId,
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
    WorktreeDiff {
        agent: AgentId,
        diff: String,
        merge_command: String,
    },
    /// The path of an agent file that was just created.
    AgentFile(String),
    /// Text for the prompt: what a rewind took back, or what was queued when the turn was interrupted.
    Draft(String),
    /// Nothing is at work, and nothing will start by itself.
    Settled,
}

/// What can be done to a session from here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// It runs in this process, so every action but `Terminate` works.
    pub drive: bool,
    pub stop: bool,
    pub pause: bool,
    pub budget: bool,
    /// A live Claude Code process that can be ended by signal.
    pub terminate: bool,
}

impl Capabilities {
    pub const OWN: Self = Self { drive: true, stop: true, pause: true, budget: true, terminate: false };
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RewindPreview {
    pub prompt: usize,
    pub files: Vec<FileRewind>,
    /// Shell commands that ran since, whose changes cannot be restored.
    pub commands: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileRewind {
    pub path: String,
    /// From the file as it is to the file as it would be: a unified diff without file headers.
    pub diff: String,
    /// It did not exist then.
    pub deletes: bool,
    /// It is not as brood last left it.
    pub changed_outside: bool,
}
