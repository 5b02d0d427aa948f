//! Brings the ledger of spend up to date from the sessions on disk.

use std::ops::ControlFlow;

use anyhow::Context;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    SessionDirectory, SessionFollower, now,
    rows::parallel_map,
    source::{ClaudeProcesses, SharedLocation},
};
use crate::{
    claude_code::Detail,
    config::{Config, Flags},
    protocol::{SpendHistory, Update},
    session::{Level, Millis, fingerprint},
    store::{Ledger, SessionRequests},
};

/// With nothing new, the ledger is saved this often, to note that it has no gap. A screen looks as often.
const SCAN_PERIOD: Millis = 24 * 3_600_000;
/// How many times a screen is told of the progress of a scan.
const PROGRESS_STEPS: usize = 50;
/// How many sessions a thread checks at a time. Handing back one result costs as much as one check.
const CHECK_BATCH: usize = 32;

/// A session that the ledger does not have as it is now.
struct ChangedSession {
    location: SharedLocation,
    /// Claude Code's transcripts of the session, if brood ran it on that engine.
    transcripts: Vec<SharedLocation>,
    stamp: u64,
}

impl SessionDirectory {
    /// Everything that was spent. `progress` is told how many of the changed sessions have been read, and of how many.
    pub fn spend_history(&self, mut progress: impl FnMut(usize, usize)) -> anyhow::Result<SpendHistory> {
        let mut ledger = self.store().ledger().context("cannot read the record of spend")?;
        let changed = self.changed_since(&ledger);
        let (count, processes) = (changed.len(), self.processes());
        let read = |session: ChangedSession| {
            let requests = self.read_requests(&session, &processes);
            requests
                .inspect_err(|error| tracing::warn!("cannot read session {}: {error:#}", session.location.id()))
                .ok()
        };
        let mut sessions = Vec::new();
        let mut done = 0;
        parallel_map(changed, read, |session| {
            sessions.extend(session);
            done += 1;
            progress(done, count);
            ControlFlow::Continue(())
        });
        if !sessions.is_empty() || now().abs_diff(ledger.scanned()) > SCAN_PERIOD {
            let kept_days = Config::load(self.environment(), &Flags::default()).settings.cleanup_days;
            ledger = self.store().update_ledger(|ledger| {
                ledger.enter(sessions);
                ledger.note_scan(now(), kept_days);
            })?;
        }
        let mut history = ledger.into_history();
        let mut labels = self.store().labels();
        for session in &mut history.sessions {
            if let Some(title) = labels.remove(&session.id).and_then(|label| label.title) {
                session.title = title;
            }
        }
        Ok(history)
    }

    /// Sends a screen everything that was spent, and its progress until then.
    pub(super) fn send_spending(&self, updates: &UnboundedSender<Update>) {
        let history = self.spend_history(|done, count| {
            if done % count.div_ceil(PROGRESS_STEPS) == 0 {
                let _ = updates.send(Update::SpendingProgress { done, count });
            }
        });
        let _ = updates.send(match history {
            Ok(history) => Update::Spending(history.into()),
            Err(error) => Update::Toast { level: Level::Error, text: format!("{error:#}") },
        });
    }

    /// Enters what is new once a day, so that Claude Code deletes no session that the ledger has not seen.
    pub fn keep_spend_daily(&self) {
        if self.store().ledger_age().is_none_or(|age| age.as_millis() > SCAN_PERIOD.into())
            && !self.claude_home().project_folders().is_empty()
            && let Err(error) = self.spend_history(|_, _| {})
        {
            tracing::warn!("{error:#}");
        }
    }

    fn read_requests(&self, changed: &ChangedSession, processes: &ClaudeProcesses) -> anyhow::Result<SessionRequests> {
        let ChangedSession { location, transcripts, stamp } = changed;
        let open = |location: &SharedLocation| SessionFollower::open(self, location.clone(), Detail::Totals, processes);
        let follower = open(location)?;
        // A session that was taken over is as old as its transcript.
        let created = transcripts.iter().map(|transcript| transcript.created()).fold(location.created(), Millis::min);
        let mut requests = SessionRequests::of(location.id(), follower.session(), *stamp, created);
        for transcript in transcripts {
            requests.add_continuation(follower.session(), open(transcript)?.session());
        }
        Ok(requests)
    }

    fn changed_since(&self, ledger: &Ledger) -> Vec<ChangedSession> {
        // Another release may count differently, so what is still on disk is then read again.
        let (price_stamp, release) = (self.price_stamp(), fingerprint(env!("CARGO_PKG_VERSION")));
        let (locations, transcripts) = self.locations_and_transcripts();
        let check = |location: &SharedLocation| {
            let transcripts = transcripts.get(location.id()).cloned().unwrap_or_default();
            let stamps = transcripts.iter().chain([location]).map(|part| part.stamp(price_stamp));
            let stamp = stamps.fold(release, u64::wrapping_add);
            if ledger.is_current(location.id(), stamp) {
                None
            } else {
                Some(ChangedSession { location: location.clone(), transcripts, stamp })
            }
        };
        let mut changed = Vec::new();
        let check_all = |batch: &[SharedLocation]| batch.iter().filter_map(check).collect::<Vec<_>>();
        parallel_map(locations.chunks(CHECK_BATCH).collect(), check_all, |found| {
            changed.extend(found);
            ControlFlow::Continue(())
        });
        changed
    }
}
