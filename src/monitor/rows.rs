//! The rows of the session list: at a glance, from the index, or from reading a session through.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    ops::ControlFlow,
    sync::{Mutex, mpsc},
    thread,
};

use super::{ClaudeProcesses, SessionDirectory, SessionLocation, followed::SessionFollower, now};
use crate::{
    claude_code::Detail,
    protocol::{SessionListing, Totals},
    session::{Agent, Reason, SessionId, guard},
    store::{Index, Label},
};

/// More readers than this would add memory faster than speed.
const MOST_THREADS: usize = 4;

/// A session as far as it is known without reading it through.
#[derive(Clone)]
pub struct ListRow {
    pub place: SessionLocation,
    /// It has totals if the index is current.
    pub row: SessionListing,
    /// Taken before the session is read, so that a change during the reading is not missed.
    pub stamp: u64,
}

impl SessionDirectory {
    pub fn glance(&self, place: &SessionLocation) -> Option<SessionListing> {
        match place {
            SessionLocation::Own(saved) => self.store.head(saved),
            SessionLocation::ClaudeCode(location) => location.read_header(),
        }
    }

    /// Every session in which anything was said, newest first. The index forgets the others.
    pub fn sketches(&self, index: &mut Index, processes: &ClaudeProcesses) -> Vec<ListRow> {
        // Claude Code's requests are priced as they are read, so a new price list voids their totals.
        let prices = hash(format!("{:?}", self.models));
        let known = &*index;
        let sketch = |place: SessionLocation| {
            let (stamp, live) = match &place {
                SessionLocation::Own(saved) => (hash((saved.modified, saved.length)), self.store.is_live(&saved.id)),
                SessionLocation::ClaudeCode(location) => {
                    (location.stamp().0 ^ prices, processes.contains_key(&location.id))
                }
            };
            // Claude Code is at work a moment before it writes its first prompt.
            let unwritten = || {
                let (id, source) = (place.id().clone(), place.source());
                processes.get(&id)?.is_busy().then(|| SessionListing {
                    id,
                    source,
                    updated: now(),
                    ..Default::default()
                })
            };
            let row = known.get(place.id(), stamp).filter(|_| !live).cloned();
            let row = row.or_else(|| self.glance(&place)).or_else(unwritten)?;
            Some(ListRow { place, row: SessionListing { live, ..row }, stamp })
        };
        let mut sketches = Vec::new();
        spread(self.places(), sketch, |sketch| {
            sketches.extend(sketch);
            ControlFlow::Continue(())
        });
        sketches.sort_by_key(|sketch| Reverse(sketch.row.updated));
        let ids: HashSet<_> = sketches.iter().map(|sketch| sketch.place.id()).collect();
        index.retain(|id| ids.contains(id));
        sketches
    }

    /// Reads sessions through, and passes each on with its totals. One that cannot be read is passed on without.
    pub fn total(
        &self,
        sketches: Vec<ListRow>,
        processes: &ClaudeProcesses,
        each: impl FnMut(ListRow) -> ControlFlow<()>,
    ) {
        let total = |mut sketch: ListRow| {
            // Only a running session has alarms, and only they need its tool calls.
            let detail = if sketch.row.live { Detail::Full } else { Detail::Totals };
            match SessionFollower::open(self, &sketch.place, detail, processes) {
                Ok(followed) => self.fill(&mut sketch.row, &followed),
                Err(error) => tracing::warn!("cannot read session {}: {error:#}", sketch.row.id),
            }
            sketch
        };
        spread(sketches, total, each);
    }

    pub fn fill(&self, row: &mut SessionListing, followed: &SessionFollower) {
        let session = followed.session();
        let asked = |agent: &&Agent| {
            agent.reason == Some(Reason::Approval) && !session.questions.iter().any(|pending| pending.agent == agent.id)
        };
        row.totals = Some(Totals {
            status: session.main().status,
            subagents: session.agents.len() - 1,
            running: session.at_work().filter(|agent| agent.parent.is_some()).count(),
            needs_you: session.questions.len() + session.at_work().filter(asked).count(),
            alarms: guard::assess(session, &self.guards, now()).alarms.len(),
            spend: session.main().subtree,
        });
        row.live = followed.is_live();
        if session.updated > 0 {
            row.updated = session.updated;
        }
        (row.cwd, row.branch) = (session.info.cwd.clone(), session.info.branch.clone());
        if !session.title.is_empty() {
            row.title = session.title.clone();
        }
    }

    /// Every row with its totals, newest first.
    pub fn rows(&self) -> Vec<SessionListing> {
        let (mut index, processes) = (self.store.index(), self.processes());
        let (known, unread): (Vec<_>, Vec<_>) =
            self.sketches(&mut index, &processes).into_iter().partition(|sketch| sketch.row.totals.is_some());
        let mut rows: Vec<_> = known.into_iter().map(|sketch| sketch.row).collect();
        self.total(unread, &processes, |sketch| {
            sketch.remember(&mut index);
            rows.push(sketch.row);
            ControlFlow::Continue(())
        });
        save(&mut index);
        labelled(rows, &self.store.labels())
    }
}

impl ListRow {
    /// What a running session's row says can change with no file changing, so only ended ones are kept.
    pub fn remember(&self, index: &mut Index) {
        if self.row.totals.is_some() && !self.row.live {
            index.insert(self.row.clone(), self.stamp);
        }
    }
}

/// The index only saves time, so a full or read-only disk is no reason to fail.
pub fn save(index: &mut Index) {
    if let Err(error) = index.save() {
        tracing::warn!("cannot save the session index: {error}");
    }
}

/// With the user's titles and pins, newest first.
pub fn labelled(mut rows: Vec<SessionListing>, labels: &BTreeMap<SessionId, Label>) -> Vec<SessionListing> {
    for row in &mut rows {
        if let Some(label) = labels.get(&row.id) {
            row.pinned = label.pinned;
            label.title.iter().for_each(|title| row.title.clone_from(title));
        }
    }
    rows.sort_by(|one, other| (other.updated, &one.id).cmp(&(one.updated, &other.id)));
    rows
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Does `work` on several threads, starting at the front, and hands each result to `each` on this one.
fn spread<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync, each: impl FnMut(R) -> ControlFlow<()>) {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(items.len());
    let queue = Mutex::new(items.into_iter());
    let (results, received) = mpsc::channel();
    thread::scope(|scope| {
        for results in std::iter::repeat_n(results, threads) {
            let (next, work) = (|| queue.lock().ok()?.next(), &work);
            scope.spawn(move || std::iter::from_fn(next).try_for_each(|item| results.send(work(item))).is_ok());
        }
        let _ = received.into_iter().try_for_each(each);
    });
}
