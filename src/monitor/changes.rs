//! What a session of any source has changed.

use std::io;

use anyhow::Context;

use super::{SessionDirectory, SessionFollower};
use crate::{
    changes::ChangeReader,
    claude_code::Detail,
    protocol::SessionChanges,
    session::{AgentId, SessionId, Source},
};

impl SessionDirectory {
    /// As [`Self::changes`], for a session by its id. One that is not saved yet has changed nothing.
    pub fn changes_by_id(&self, id: &SessionId, share: Option<&AgentId>) -> anyhow::Result<SessionChanges> {
        if self.resolve(id.as_str()).is_err() {
            return Ok(SessionChanges::default());
        }
        self.changes(&mut self.open(id.as_str(), Detail::Full)?, share)
    }

    /// Reads a session's changes, or one agent's share of them. This blocks, and may run git.
    pub fn changes(&self, follower: &mut SessionFollower, share: Option<&AgentId>) -> anyhow::Result<SessionChanges> {
        let session = follower.session().clone();
        let folder = self.store().folder(follower.id());
        let reader = ChangeReader {
            session: &session,
            session_folder: if session.info.source == Source::Brood { Some(&folder) } else { None },
            cwd: session.info.folder(&self.environment().cwd),
            vars: &self.environment().vars,
            is_live: follower.is_live(),
            share,
        };
        let transcript = |agent: &AgentId| follower.transcript(agent).map_err(io::Error::other);
        reader.read(transcript).context("cannot read what the session changed")
    }
}
