//! The notes that brood and its hook leave for each other about a Claude Code session. Each session has one file of
//! JSON lines in brood's data folder.

use std::{
    collections::HashMap,
    fs::{self, OpenOptions},
    io::{self, Write},
    path::PathBuf,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::{
    claude_code::home::{self, Home},
    files,
    session::{AgentId, Budget, Millis, Reason, SessionId, millis},
};

/// Notes are kept for as long as Claude Code keeps its sessions by default.
const KEPT_FOR: Millis = 30 * 24 * 60 * 60 * 1000;

/// Something noted about one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentNote {
    /// The agent and all of its descendants, including later ones, end at their next tool call. A stop is never taken
    /// back, because a child's report would wake the agent again.
    Stop(Reason),
    /// The agent waits for the user to approve a call of this tool.
    Asking(String),
    /// The user gave the agent this budget.
    Budget(Budget),
    /// The agent and its descendants wait at their next tool call. A pause for a loop applies to the agent alone.
    Pause(Reason),
    Unpause,
    /// The hook keeps the agent waiting, because of a pause.
    AtPause,
    /// The user wrote to the agent.
    Message {
        id: u64,
        text: String,
    },
    /// The hook has given the agent the message with this id.
    MessageRead(u64),
    /// The hook holds an approval of the agent's, under this name.
    Holding(String),
    /// The hook holds the approval no longer. The note is there to wake the screens.
    HoldOver,
    /// The user answered "always", and this is what that granted, in words.
    Granted(String),
    /// This session is a teammate in a pane, and the notes about it are those of the session that leads its team.
    TeammateOf(SessionId),
}

/// One line of a session's file of notes.
#[derive(Serialize, Deserialize)]
pub struct NoteLine {
    pub at: Millis,
    pub agent: AgentId,
    #[serde(rename = "mark")]
    pub note: AgentNote,
}

impl NoteLine {
    /// Returns `None` for a damaged line.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

/// What a session's notes ask of the hook, when they are taken together.
#[derive(Default)]
pub struct Orders {
    stops: HashMap<AgentId, Reason>,
    /// When and why each paused agent was paused.
    pauses: HashMap<AgentId, (Millis, Reason)>,
    /// The id and the text of each message that its agent has not been given, oldest first.
    unread: HashMap<AgentId, Vec<(u64, String)>>,
    lead: Option<SessionId>,
}

impl Orders {
    pub fn apply(&mut self, line: &NoteLine) {
        let agent = line.agent.clone();
        match &line.note {
            AgentNote::Stop(reason) => _ = self.stops.entry(agent).or_insert_with(|| reason.clone()),
            AgentNote::Pause(reason) => _ = self.pauses.insert(agent, (line.at, reason.clone())),
            AgentNote::Unpause => _ = self.pauses.remove(&agent),
            AgentNote::Message { id, text } => self.unread.entry(agent).or_default().push((*id, text.clone())),
            AgentNote::MessageRead(read) => self.unread.entry(agent).or_default().retain(|(id, _)| id != read),
            AgentNote::TeammateOf(lead) => self.lead = Some(lead.clone()),
            AgentNote::Asking(_)
            | AgentNote::Budget(_)
            | AgentNote::AtPause
            | AgentNote::Holding(_)
            | AgentNote::HoldOver
            | AgentNote::Granted(_) => {}
        }
    }

    /// Whether any agent is to stop or to wait, so that it matters who an agent's ancestors are.
    pub fn concern_subtrees(&self) -> bool {
        !self.stops.is_empty() || !self.pauses.is_empty()
    }

    /// Why an agent is to stop, if it is. `lineage` is the agent and then its ancestors.
    pub fn stop(&self, lineage: &[AgentId]) -> Option<&Reason> {
        lineage.iter().find_map(|agent| self.stops.get(agent))
    }

    /// When the latest pause that applies to an agent was set, if one does. `lineage` is as for [`Self::stop`].
    pub fn paused_at(&self, lineage: &[AgentId]) -> Option<Millis> {
        let applying = lineage.iter().enumerate().filter_map(|(height, agent)| {
            self.pauses.get(agent).filter(|(_, reason)| height == 0 || *reason != Reason::Loop)
        });
        applying.map(|(at, _)| *at).max()
    }

    /// Why the agent itself was paused, if it was.
    pub fn pause(&self, agent: &AgentId) -> Option<&Reason> {
        self.pauses.get(agent).map(|(_, reason)| reason)
    }

    pub fn unread(&self, agent: &AgentId) -> &[(u64, String)] {
        self.unread.get(agent).map_or(&[], Vec::as_slice)
    }

    /// The session that leads this one, if this one is a teammate in a pane.
    pub fn lead(&self) -> Option<&SessionId> {
        self.lead.as_ref()
    }
}

impl Home {
    /// Reads a session's notes. A session that has none has no orders.
    pub fn orders(&self, session: &SessionId) -> Orders {
        let mut orders = Orders::default();
        let lines = fs::read(self.notes_file(session)).unwrap_or_default();
        for line in lines.split(|byte| *byte == b'\n').filter_map(NoteLine::parse) {
            orders.apply(&line);
        }
        orders
    }

    /// Returns an agent's unread messages and marks them as read. The calls of one reply run their hooks side by side,
    /// so the notes are locked meanwhile.
    pub(super) fn take_messages(&self, session: &SessionId, agent: &AgentId) -> io::Result<Vec<String>> {
        let path = self.notes_file(session);
        let lock = fs::File::open(&path)?;
        files::lock_briefly(&lock, &path)?;
        let mut texts = Vec::new();
        for (id, text) in self.orders(session).unread(agent) {
            self.add_note(session, std::slice::from_ref(agent), &AgentNote::MessageRead(*id))?;
            texts.push(text.clone());
        }
        Ok(texts)
    }

    pub fn notes_file(&self, session: &SessionId) -> PathBuf {
        self.notes_folder().join(format!("{session}.jsonl"))
    }

    /// Notes the same thing about each of `agents`. The lines are appended in one write, so that the hook and any
    /// number of brood processes can share the file.
    pub fn add_note(&self, session: &SessionId, agents: &[AgentId], note: &AgentNote) -> io::Result<()> {
        let path = self.notes_file(session);
        let at = millis(SystemTime::now());
        if !path.exists() {
            files::create_private_folder(self.notes_folder())?;
            self.remove_old_notes(at);
        }
        let mut lines = Vec::new();
        for agent in agents {
            serde_json::to_writer(&mut lines, &NoteLine { at, agent: agent.clone(), note: note.clone() })?;
            lines.push(b'\n');
        }
        files::open_private(&path, OpenOptions::new().append(true).create(true))?.write_all(&lines)
    }

    fn remove_old_notes(&self, now: Millis) {
        for entry in home::listing(self.notes_folder()) {
            if home::modified(&entry.path()) + KEPT_FOR < now {
                // Another process may have removed the file first.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
