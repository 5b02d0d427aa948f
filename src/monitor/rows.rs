//! The rows of the session list: from a session's first lines, from the index, or from reading it through.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    ops::ControlFlow,
    sync::{Mutex, mpsc},
    thread,
};

use super::{
    SessionDirectory, SessionFollower, now,
    source::{ClaudeProcesses, SharedLocation},
};
use crate::{
    claude_code::Detail,
    protocol::{SessionListing, Totals},
    session::{Agent, Reason, SessionId, fingerprint, guard},
    store::{Index, Label},
};

/// More reading threads than this would add memory faster than speed.
const MOST_THREADS: usize = 4;

/// A session as far as it is known without reading it through.
#[derive(Clone)]
pub struct ListRow {
    pub location: SharedLocation,
    /// The listing has totals if the index is current.
    pub listing: SessionListing,
    /// The stamp is taken before the session is read, so that a change during the reading is not missed.
    pub stamp: u64,
}

impl ListRow {
    /// Adds the row to the index. A running session's row can change with no file changing, so it is left out.
    pub fn add_to(&self, index: &mut Index) {
        if self.listing.totals.is_some() && !self.listing.live {
            index.insert(self.listing.clone(), self.stamp);
        }
    }
}

impl SessionDirectory {
    /// Every session's listing with its totals, newest first.
    pub fn listings(&self) -> Vec<SessionListing> {
        let mut index = self.store().index();
        let processes = self.processes();
        let (known, unread): (Vec<_>, Vec<_>) =
            self.scan(&mut index, &processes).into_iter().partition(|row| row.listing.totals.is_some());
        let mut listings: Vec<_> = known.into_iter().map(|row| row.listing).collect();
        self.read_totals(unread, &processes, |row| {
            row.add_to(&mut index);
            listings.push(row.listing);
            ControlFlow::Continue(())
        });
        save_index(&mut index);
        labelled(listings, &self.store().labels())
    }

    /// A number that changes when the price list does.
    pub(super) fn price_stamp(&self) -> u64 {
        fingerprint(&format!("{:?}", self.models()))
    }

    /// Every session in which anything was said, newest first. The index forgets the others.
    pub(super) fn scan(&self, index: &mut Index, processes: &ClaudeProcesses) -> Vec<ListRow> {
        let price_stamp = self.price_stamp();
        let known = &*index;
        let read_row = |location: SharedLocation| {
            let stamp = location.stamp(price_stamp);
            let live = location.is_live(processes);
            let listing = match known.get(location.id(), stamp) {
                Some(indexed) if !live => indexed.clone(),
                _ => location.read_header(processes)?,
            };
            Some(ListRow { location, listing: SessionListing { live, ..listing }, stamp })
        };
        let mut rows = Vec::new();
        parallel_map(self.locations(), read_row, |row| {
            rows.extend(row);
            ControlFlow::Continue(())
        });
        rows.sort_by_key(|row| Reverse(row.listing.updated));
        let ids: HashSet<_> = rows.iter().map(|row| row.location.id()).collect();
        index.retain(|id| ids.contains(id));
        rows
    }

    /// Reads sessions through, and passes each on with its totals. One that cannot be read is passed on without.
    pub(super) fn read_totals(
        &self,
        rows: Vec<ListRow>,
        processes: &ClaudeProcesses,
        each: impl FnMut(ListRow) -> ControlFlow<()>,
    ) {
        let read = |mut row: ListRow| {
            // Only a running session has alarms, and only alarms need the tool calls.
            let detail = if row.listing.live { Detail::Full } else { Detail::Totals };
            match SessionFollower::open(self, row.location.clone(), detail, processes) {
                Ok(follower) => self.fill(&mut row.listing, &follower),
                Err(error) => tracing::warn!("cannot read session {}: {error:#}", row.listing.id),
            }
            row
        };
        parallel_map(rows, read, each);
    }

    /// Brings a listing up to date with a session that has been read through.
    pub(super) fn fill(&self, listing: &mut SessionListing, follower: &SessionFollower) {
        let session = follower.session();
        // A watched agent can be known to wait for an approval although its question is not.
        let asks_elsewhere = |agent: &&Agent| {
            agent.reason == Some(Reason::Approval) && !session.questions.iter().any(|pending| pending.agent == agent.id)
        };
        listing.totals = Some(Totals {
            status: session.main().status,
            subagents: session.agents.len() - 1,
            running: session.at_work().filter(|agent| agent.parent.is_some()).count(),
            needs_you: session.questions.len()
                + session.at_work().filter(asks_elsewhere).count()
                + usize::from(session.is_at_detached_cap()),
            alarms: guard::alarms(session, self.thresholds(), now()).len(),
            spend: session.main().subtree,
        });
        listing.live = follower.is_live();
        (listing.pid, listing.attached) = follower.reader().presence();
        listing.cwd = session.info.cwd.clone();
        listing.branch = session.info.branch.clone();
        if session.last_activity > 0 {
            listing.updated = session.last_activity;
        }
        if !session.title.is_empty() {
            listing.title = session.title.clone();
        }
    }
}

/// Saves the index if it can. The index only saves time, so a full or read-only disk is no reason to fail.
pub fn save_index(index: &mut Index) {
    if let Err(error) = index.save() {
        tracing::warn!("cannot save the session index: {error}");
    }
}

/// The listings with the user's titles and pins, newest first.
pub fn labelled(mut listings: Vec<SessionListing>, labels: &BTreeMap<SessionId, Label>) -> Vec<SessionListing> {
    for listing in &mut listings {
        let Some(label) = labels.get(&listing.id) else { continue };
        listing.pinned = label.pinned;
        if let Some(title) = &label.title {
            listing.title.clone_from(title);
        }
    }
    listings.sort_by(|one, other| (other.updated, &one.id).cmp(&(one.updated, &other.id)));
    listings
}

/// Does `work` on several threads, starting at the front, and hands each result to `each` on this thread.
pub fn parallel_map<T: Send, R: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> R + Sync,
    each: impl FnMut(R) -> ControlFlow<()>,
) {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(items.len());
    let queue = Mutex::new(items.into_iter());
    let next = || queue.lock().ok()?.next();
    let (results, received) = mpsc::channel();
    thread::scope(|scope| {
        for results in std::iter::repeat_n(results, threads) {
            let (next, work) = (&next, &work);
            scope.spawn(move || {
                while let Some(item) = next() {
                    if results.send(work(item)).is_err() {
                        break;
                    }
                }
            });
        }
        let _ = received.into_iter().try_for_each(each);
    });
}
