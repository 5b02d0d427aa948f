//! `usage.json`: what each session spent and when. It outlives the sessions, which both programs delete when old.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io,
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::{DAY, Store, events};
use crate::{
    protocol::{SessionSpend, SpendHistory, SpendSlice},
    session::{Agent, Millis, RequestCost, Session, SessionId, Spend, fingerprint},
};

const FILE: &str = "usage.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// When all sessions were last looked over, or 0 if they never were.
    scanned: Millis,
    whole_since: Millis,
    sessions: BTreeMap<SessionId, LedgerEntry>,
}

#[derive(Default, Serialize, Deserialize)]
struct LedgerEntry {
    stamp: u64,
    title: String,
    project: String,
    slices: Vec<StoredSlice>,
}

/// A [`SpendSlice`]'s fields, and then the keys of its requests as base64 of eight bytes each. A slice is stored as a
/// list, not an object, since there are thousands.
#[derive(Serialize, Deserialize)]
struct StoredSlice(Millis, String, Option<String>, [u64; 8], String);

impl StoredSlice {
    fn start(&self) -> Millis {
        self.0
    }

    fn keys(&self) -> Vec<u64> {
        let bytes = STANDARD.decode(&self.4).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
    }
}

/// One session's requests, before those that another session has too are taken out.
#[cfg_attr(test, derive(Clone))]
pub struct SessionRequests {
    id: SessionId,
    stamp: u64,
    /// When the session's files were made. Of two sessions that hold one request, the older made it.
    created: Millis,
    title: String,
    project: String,
    requests: Vec<(u64, SpendSlice)>,
}

impl SessionRequests {
    /// `stamp` is a number that changes whenever the session's files do.
    pub fn of(id: &SessionId, session: &Session, stamp: u64, created: Millis) -> Self {
        let mut requests = Vec::new();
        for agent in &session.agents {
            requests.extend(agent.bills.listed().map(|bill| keyed_slice(session, agent, bill)));
        }
        let (title, project) = (session.title.clone(), session.info.cwd.clone());
        Self { id: id.clone(), stamp, created, title, project, requests }
    }

    /// Adds the requests that were made when the user went on with a session of brood's in Claude Code's own screen.
    ///
    /// `journal` is the session as brood ran it. That also counts what its runs spent under no id, so `transcript` adds
    /// only the replies that came between those runs.
    pub fn add_continuation(&mut self, journal: &Session, transcript: &Session) {
        let known: HashSet<_> = self.requests.iter().map(|(key, _)| *key).collect();
        let runs = || journal.agents.iter().flat_map(|agent| &agent.runs);
        let is_in_run = |at| runs().any(|run| run.started <= at && run.ended.is_none_or(|ended| at <= ended));
        for agent in &transcript.agents {
            for bill in agent.bills.listed().filter(|bill| !bill.aside) {
                let (key, slice) = keyed_slice(transcript, agent, bill);
                if !known.contains(&key) && !is_in_run(bill.at) {
                    self.requests.push((key, slice));
                }
            }
        }
    }
}

/// What one request spent, with a key that is the same in every session that holds the request.
fn keyed_slice(session: &Session, agent: &Agent, bill: &RequestCost) -> (u64, SpendSlice) {
    assert!(session.is_itemized(), "only an itemized session lists every request");
    // Claude Code's ids are the API's, and our own only count within one agent. Local servers repeat theirs.
    let mut key = bill.message ^ bill.usage.prompt().rotate_left(32);
    if !session.info.runs_in_claude_code() {
        key ^= fingerprint(&format!("{} {}", agent.id, bill.at));
    }
    let slice = SpendSlice {
        start: bill.at - bill.at % SpendSlice::LENGTH,
        model: if bill.model.is_empty() { "unknown".into() } else { bill.model.to_string() },
        subagent_type: agent.parent.map(|_| agent.spawn.agent_type.clone()),
        spend: bill.spend(),
    };
    (key, slice)
}

impl LedgerEntry {
    fn keys(&self) -> impl Iterator<Item = u64> {
        self.slices.iter().flat_map(StoredSlice::keys)
    }

    /// Replaces the slices with the sums of `requests`.
    ///
    /// Claude Code deletes a session file by file, so a quarter of an hour that now has fewer requests keeps its slices.
    fn recount(&mut self, requests: Vec<(u64, SpendSlice)>) {
        let mut missing = HashMap::<Millis, usize>::new();
        for slice in &self.slices {
            *missing.entry(slice.start()).or_default() += slice.keys().len();
        }
        for (_, slice) in &requests {
            missing.entry(slice.start).and_modify(|count| *count = count.saturating_sub(1));
        }
        self.slices.retain(|slice| missing[&slice.start()] > 0);
        let kept: HashSet<_> = self.keys().collect();
        let mut sums = HashMap::<_, (Spend, Vec<u8>)>::new();
        for (key, slice) in requests.into_iter().filter(|(key, _)| !kept.contains(key)) {
            let (spend, keys) = sums.entry((slice.start, slice.model, slice.subagent_type)).or_default();
            spend.add(&slice.spend);
            keys.extend(key.to_le_bytes());
        }
        for ((start, model, subagent_type), (spend, keys)) in sums {
            self.slices.push(StoredSlice(start, model, subagent_type, spend.into(), STANDARD.encode(keys)));
        }
    }
}

impl Ledger {
    pub fn is_current(&self, id: &SessionId, stamp: u64) -> bool {
        self.sessions.get(id).is_some_and(|entry| entry.stamp == stamp)
    }

    pub fn scanned(&self) -> Millis {
        self.scanned
    }

    /// Brings the entries of these sessions up to date. A request stays with the session that it was first entered for.
    pub fn enter(&mut self, mut sessions: Vec<SessionRequests>) {
        if sessions.is_empty() {
            return;
        }
        sessions.sort_by(|one, other| (one.created, &one.id).cmp(&(other.created, &other.id)));
        let mut counted: HashSet<_> = self.sessions.values().flat_map(LedgerEntry::keys).collect();
        for SessionRequests { id, stamp, title, project, mut requests, .. } in sessions {
            let entry = self.sessions.entry(id).or_default();
            let own: HashSet<_> = entry.keys().collect();
            requests.retain(|(key, _)| own.contains(key) || !counted.contains(key));
            entry.recount(requests);
            entry.stamp = stamp;
            // A session whose main transcript has been deleted may no longer tell these.
            if !title.is_empty() {
                entry.title = title;
            }
            if !project.is_empty() {
                entry.project = project;
            }
            counted.extend(entry.keys());
        }
    }

    /// Notes that every session on disk has been entered. Sessions are kept for `kept_days`, so after a longer gap
    /// some may have come and gone unseen.
    pub fn note_scan(&mut self, now: Millis, kept_days: u64) {
        let oldest_kept = now.saturating_sub(kept_days.saturating_mul(DAY));
        if self.scanned < oldest_kept {
            self.whole_since = oldest_kept;
        }
        self.scanned = now;
    }

    pub fn into_history(self) -> SpendHistory {
        let slice = |StoredSlice(start, model, subagent_type, spend, _)| SpendSlice {
            start,
            model,
            subagent_type,
            spend: spend.into(),
        };
        let session = |(id, LedgerEntry { title, project, slices, .. })| SessionSpend {
            id,
            title,
            project,
            slices: Vec::into_iter(slices).map(slice).collect(),
        };
        SpendHistory { whole_since: self.whole_since, sessions: self.sessions.into_iter().map(session).collect() }
    }
}

impl Store {
    pub fn ledger(&self) -> io::Result<Ledger> {
        self.load(FILE)
    }

    /// How long ago the ledger was saved, or `None` if it never was.
    pub fn ledger_age(&self) -> Option<Duration> {
        fs::metadata(self.root.join(FILE)).ok()?.modified().ok()?.elapsed().ok()
    }

    /// Changes the saved ledger, and returns it as changed even if it cannot be saved, as on a full disk.
    pub fn update_ledger(&self, change: impl FnOnce(&mut Ledger)) -> io::Result<Ledger> {
        let lock = self.lock_shared_files();
        let mut ledger = self.ledger()?;
        change(&mut ledger);
        if let Err(error) = lock.and_then(|_held| self.save(FILE, &ledger)) {
            tracing::warn!("cannot save the record of spend: {error}");
        }
        Ok(ledger)
    }

    /// Enters sessions of our own that are about to be deleted. A failure is no reason to keep them.
    pub(super) fn keep_spend(&self, ids: &[SessionId]) {
        let mut sessions = Vec::new();
        for id in ids {
            let mut session = Session::itemized();
            if let Ok(file) = File::open(events::path(&self.folder(id)))
                && events::read(file, |record| session.apply(&record)).is_ok()
            {
                sessions.push(SessionRequests::of(id, &session, 0, session.started));
            }
        }
        if !sessions.is_empty()
            && let Err(error) = self.update_ledger(|ledger| ledger.enter(sessions))
        {
            tracing::warn!("cannot keep the spend of deleted sessions: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{AgentId, Bill, Event, Record, SessionInfo, Source, Usage};

    fn session(id: &str, source: Source, created: Millis, requests: &[(&str, Millis)]) -> SessionRequests {
        let mut session = Session::itemized();
        let mut apply = |at, event| session.apply(&Record { at, agent: AgentId::main(), event });
        apply(1, Event::Opened(SessionInfo { source, ..SessionInfo::default() }));
        for (request, at) in requests {
            let usage = Usage { input_tokens: 10, ..Usage::default() };
            apply(*at, Event::Billed(Bill { request: (*request).into(), usage, ..Bill::default() }));
        }
        SessionRequests::of(&SessionId::new(id), &session, 0, created)
    }

    fn counts(ledger: Ledger) -> Vec<u64> {
        let count = |session: &SessionSpend| session.slices.iter().map(|slice| slice.spend.requests).sum();
        ledger.into_history().sessions.iter().map(count).collect()
    }

    #[test]
    fn a_repeated_request_counts_once_for_the_older_session_however_often_either_is_entered() {
        let original = session("z-original", Source::ClaudeCode, 1, &[("msg_1", 5)]);
        let fork = session("fork", Source::ClaudeCode, 2, &[("msg_1", 5), ("msg_2", 6), ("msg_3", 7)]);
        let mut ledger = Ledger::default();
        for sessions in [vec![fork.clone(), original.clone()], vec![fork], vec![original]] {
            ledger.enter(sessions);
        }
        assert_eq!(counts(ledger), [2, 1]);
    }

    #[test]
    fn a_session_that_loses_files_keeps_what_they_spent_and_counts_what_is_new() {
        const HOUR: Millis = 3_600_000;
        let mut ledger = Ledger::default();
        for requests in [
            &[("lead_1", 5), ("teammate_1", 6), ("teammate_2", HOUR)][..],
            &[("lead_1", 5), ("lead_2", 2 * HOUR)],
            &[("lead_1", 5), ("lead_2", 2 * HOUR), ("lead_3", 2 * HOUR)],
            &[("lead_3", 3 * HOUR)],
            &[],
        ] {
            ledger.enter(vec![session("team", Source::ClaudeCode, 1, requests)]);
        }
        assert_eq!(counts(ledger), [5]);
    }

    #[test]
    fn our_own_sessions_may_share_an_id_for_different_requests() {
        let mut ledger = Ledger::default();
        ledger.enter(vec![session("a", Source::Brood, 1, &[("r0", 5)]), session("b", Source::Brood, 2, &[("r0", 6)])]);
        assert_eq!(counts(ledger), [1, 1]);
    }

    #[test]
    fn the_record_is_whole_from_the_last_gap_that_was_longer_than_sessions_are_kept() {
        let mut ledger = Ledger::default();
        let mut whole_since = |day| {
            ledger.note_scan(day * DAY, 30);
            ledger.whole_since / DAY
        };
        assert_eq!([100, 129, 159, 200].map(&mut whole_since), [70, 70, 70, 170]);
    }
}
