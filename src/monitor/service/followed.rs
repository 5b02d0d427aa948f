//! The sessions whose files are followed: those that the screen has open, and those that the board needs. Guards act
//! on all of them.

use std::collections::HashSet;

use anyhow::{Context, ensure};

use super::MonitorThread;
use crate::{
    claude_code::{Detail, PollResult},
    monitor::{SessionFollower, guards::GuardEnforcer, source::SharedLocation},
    protocol::{Action, Capabilities, Capability, Change, Update},
    session::{AgentId, Level, SessionId, format},
};

pub struct FollowedSession {
    pub follower: SessionFollower,
    pub capabilities: Capabilities,
    /// Whether the screen has the session open, and so gets its changes.
    pub is_open: bool,
    /// The agents whose transcripts the screen has loaded.
    transcripts: HashSet<AgentId>,
    guards: GuardEnforcer,
}

impl FollowedSession {
    pub fn close(&mut self) {
        self.is_open = false;
        for agent in self.transcripts.drain() {
            self.follower.unfollow(&agent);
        }
    }
}

impl MonitorThread {
    /// Sends a session to the screen, and from then on its changes.
    pub(super) fn follow(&mut self, id: &SessionId) -> anyhow::Result<()> {
        self.refresh_hook();
        self.follow_quietly(id)?;
        let mut followed = self.followed.remove(id).context("that session is not open")?;
        followed.close();
        followed.is_open = true;
        followed.follower.mark_changed();
        self.send_change(id, self.opened(&followed));
        self.followed.insert(id.clone(), followed);
        Ok(())
    }

    /// Has a session read up to now, without opening it on the screen.
    pub(super) fn follow_quietly(&mut self, id: &SessionId) -> anyhow::Result<()> {
        self.refresh_processes();
        if self.followed.contains_key(id) {
            return self.catch_up(id);
        }
        self.follow_at(self.location(id)?)
    }

    pub(super) fn follow_at(&mut self, location: SharedLocation) -> anyhow::Result<()> {
        let id = location.id().clone();
        if self.followed.contains_key(&id) {
            return Ok(());
        }
        let mut follower = SessionFollower::open(&self.directory, location, Detail::Full, &self.processes)?;
        follower.mark_changed();
        let followed = FollowedSession {
            capabilities: follower.reader().capabilities(&self.processes, self.has_hook),
            follower,
            is_open: false,
            transcripts: HashSet::new(),
            guards: GuardEnforcer::default(),
        };
        self.followed.insert(id, followed);
        Ok(())
    }

    pub(super) fn opened(&self, followed: &FollowedSession) -> Change {
        Change::Opened { state: self.state(&followed.follower), capabilities: followed.capabilities.clone() }
    }

    pub(super) fn has_open_session(&self) -> bool {
        self.followed.values().any(|followed| followed.is_open)
    }

    /// Stops following the sessions that neither the screen nor the board needs any longer.
    pub(super) fn release_followed(&mut self) {
        self.followed.retain(|id, followed| {
            followed.is_open
                || self.selection.as_ref().is_some_and(|selection| selection.id == *id)
                || self.board.as_ref().is_some_and(|board| board.follows(id))
        });
    }

    /// Sends what is new in a followed session, and lets the guards act on it.
    pub(super) fn catch_up(&mut self, id: &SessionId) -> anyhow::Result<()> {
        let Some(mut followed) = self.followed.remove(id) else { return Ok(()) };
        let news = match followed.follower.poll(&self.processes) {
            Ok(news) => news,
            Err(error) => {
                self.drop_row(id);
                return if followed.is_open { Err(error.context("no longer watching this session")) } else { Ok(()) };
            }
        };
        let capabilities = followed.follower.reader().capabilities(&self.processes, self.has_hook);
        let mut changes = match news {
            PollResult::Changes(changes) => changes,
            PollResult::Reset => vec![self.opened(&followed)],
        };
        if followed.capabilities != capabilities {
            followed.capabilities = capabilities.clone();
            changes.push(Change::Capabilities(capabilities));
        }
        for change in changes {
            self.send_if_selected(id, &change);
            if followed.is_open {
                self.send_change(id, change);
            }
        }
        let guarded = self.guard(&mut followed);
        self.report(guarded);
        self.followed.insert(id.clone(), followed);
        self.update_row(id);
        Ok(())
    }

    fn guard(&mut self, followed: &mut FollowedSession) -> anyhow::Result<()> {
        if followed.is_open
            && followed.follower.is_live()
            && let Some(budget) = self.budget.take()
        {
            self.act_on(followed, &Action::SetBudget { agent: AgentId::main(), budget })
                .context("the budget is not set")?;
        }
        let FollowedSession { follower, capabilities, guards, is_open, .. } = followed;
        if capabilities.has(Capability::Stop) && !follower.reader().controls_itself() {
            for mut text in guards.enforce(&self.directory, follower)? {
                if !*is_open {
                    text = format!("In “{}”: {text}", format::excerpt(&self.directory.title(follower), 30));
                }
                self.send(Update::Toast { level: Level::Warning, text });
            }
        }
        Ok(())
    }

    /// Carries out an action. Only one that loads something needs the session to be open.
    pub(super) fn act(&mut self, id: &SessionId, action: &Action) -> anyhow::Result<()> {
        if matches!(
            action,
            Action::LoadTranscript(_) | Action::LoadEarlier { .. } | Action::UnloadTranscript(_) | Action::LoadRecords
        ) {
            ensure!(self.followed.get(id).is_some_and(|followed| followed.is_open), "that session is not open");
        } else {
            self.refresh_hook();
        }
        // The screen gets every earlier change first, so that an answer fits the session as the screen has it.
        self.follow_quietly(id)?;
        let mut followed = self.followed.remove(id).context("that session cannot be read")?;
        let outcome = self.act_on(&mut followed, action);
        self.followed.insert(id.clone(), followed);
        outcome
    }

    fn act_on(&self, followed: &mut FollowedSession, action: &Action) -> anyhow::Result<()> {
        let follower = &mut followed.follower;
        match action {
            Action::LoadTranscript(agent) | Action::LoadEarlier { agent, .. } => {
                let entries = follower.transcript(agent).context("cannot read the transcript")?;
                followed.transcripts.insert(agent.clone());
                self.send_change(follower.id(), Change::Transcript { agent: agent.clone(), entries });
            }
            Action::UnloadTranscript(agent) => follower.unfollow(agent),
            Action::LoadRecords => {
                self.send_change(follower.id(), Change::Records(follower.records(&self.directory, &self.processes)?));
            }
            action => {
                follower.mark_changed();
                if let Some(text) = follower.reader().act(action)? {
                    self.inform(text);
                }
            }
        }
        Ok(())
    }
}
