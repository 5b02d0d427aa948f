//! The processes that run brood's own sessions: finding them, and ending one.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};

use super::{SessionDirectory, SessionFollower, source::ClaudeProcesses, sources};
use crate::{
    claude_code::Detail,
    process::{self, Signal},
    protocol::{Action, SessionListing},
    session::{AgentId, SessionId, Source},
};

/// How long a process may take to end in good order before it is killed. Its reaper then ends what it started.
const ENDING_PATIENCE: Duration = Duration::from_secs(15);
/// How long a process that has just taken a session's lock may take to say who it is.
const PRESENCE_PATIENCE: Duration = Duration::from_secs(1);
const POLL_PAUSE: Duration = Duration::from_millis(10);

impl SessionDirectory {
    /// The sessions that run with no screen attached, newest first, with their totals.
    pub fn detached(&self) -> Vec<SessionListing> {
        let none = ClaudeProcesses::new();
        let mut listings = Vec::new();
        for location in sources::brood::locations(self.store()) {
            if self.store().presence(location.id()).is_some_and(|presence| presence.screens == Some(0))
                && let Some(mut listing) = location.read_header(&none)
                && let Ok(follower) = SessionFollower::open(self, location, Detail::Totals, &none)
                && follower.is_live()
            {
                self.fill(&mut listing, &follower);
                listings.push(listing);
            }
        }
        super::rows::labelled(listings, &self.store().labels())
    }

    /// The session for a bare `brood attach`: the latest that takes a screen, or else the latest that finished unseen.
    pub fn latest_to_attach(&self) -> anyhow::Result<SessionId> {
        let store = self.store();
        let ids: Vec<_> = store.ids().into_iter().map(|saved| saved.id).collect();
        let takes_screens = |id: &&SessionId| store.presence(id).is_some_and(|presence| presence.screens.is_some());
        let found =
            ids.iter().find(takes_screens).or_else(|| ids.iter().find(|id| store.is_unseen(id) || store.is_live(id)));
        found.cloned().context("no session is running; name one that `brood sessions` lists, or start one with `brood`")
    }

    /// Ends a session's process, and returns once it has gone. Returns false if the session was not running.
    pub fn end(&self, part: &str) -> anyhow::Result<bool> {
        let (source, id) = self.resolve(part)?;
        ensure!(
            source == Source::Brood,
            "Claude Code runs this session; quit it there, or use /terminate in `brood watch`"
        );
        let began = Instant::now();
        let presence = loop {
            match self.store().presence(&id) {
                Some(presence) => break presence,
                None if !self.store().is_live(&id) => return Ok(false),
                None if began.elapsed() < PRESENCE_PATIENCE => thread::sleep(POLL_PAUSE),
                None => {
                    self.store().send(&id, &Action::Stop(AgentId::main()))?;
                    bail!("an older brood runs this session; its work is stopped, but it must be quit in its terminal");
                }
            }
        };
        let start_time = presence.start_time.as_deref();
        // A suspended process handles SIGTERM only once it goes on. A signal fails if the process has just ended.
        for signal in [Signal::TERM, Signal::CONT] {
            let _ = process::signal(presence.pid, start_time, signal);
        }
        while process::is_alive(presence.pid, start_time) {
            if began.elapsed() > ENDING_PATIENCE {
                let _ = process::signal(presence.pid, start_time, Signal::KILL);
            }
            ensure!(began.elapsed() < 2 * ENDING_PATIENCE, "process {} does not end, even when killed", presence.pid);
            thread::sleep(POLL_PAUSE);
        }
        self.store().set_unseen(&id, false)?;
        Ok(true)
    }
}
