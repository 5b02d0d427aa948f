//! The thread that compares files and writes the log. A *scan* finds what has changed since the scan before it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs, io,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant, SystemTime},
};

use tokio::sync::oneshot;

use super::{
    commands::CommandTimes,
    git::{self, Checkout},
    log::ChangeLog,
    snapshot::{self, CLOCK_TICK, FileStamp, Snapshot, Version},
    tracker::{EditClaim, SharedCalls},
};
use crate::{protocol::Authors, session::AgentId};

/// After a scan that took this long, commands no longer wait for scans.
const SLOW_SCAN: Duration = Duration::from_millis(750);
/// So many uncommitted files make a checkout large, however few its index has.
const MANY_FILES: usize = 10_000;
/// While commands keep running, the rest between scans is this many times as long as a scan, or the least rest.
const REST_FACTOR: u32 = 4;
const LEAST_REST: Duration = Duration::from_secs(1);
/// The most memory for the text of the user's own uncommitted files, which a command may come to change.
const MOST_HELD: u64 = 16 << 20;
/// One scan reads at most this many files and bytes. Any further file is listed without its lines.
const MOST_FILES_READ: usize = 5_000;
const MOST_BYTES_READ: u64 = 64 << 20;

/// Where a session works.
#[derive(Clone)]
pub struct Workspace {
    /// The session's folder in the store.
    pub session_folder: PathBuf,
    pub cwd: PathBuf,
    /// Folders that change with every request, and that a repository in the home folder would hold.
    pub skipped: Vec<PathBuf>,
    pub vars: Arc<BTreeMap<String, String>>,
}

pub enum RecorderMessage {
    /// The user gave a prompt, and may have changed files before it.
    Prompted,
    /// A command waits until files are as the recorder knows them.
    CommandWaits(oneshot::Sender<()>),
    CommandEnded,
    /// The user is likely to look at the changes now.
    TurnEnded,
    Edited {
        agent: AgentId,
        claim: EditClaim,
        before: Box<Snapshot>,
        after: Box<Snapshot>,
    },
    Close(oneshot::Sender<()>),
}

pub struct Recorder {
    workspace: Workspace,
    calls: SharedCalls,
    log: ChangeLog,
    announce: Arc<dyn Fn() + Send + Sync>,
    checkout: Option<Checkout>,
    /// The commit of the last scan. The outer `None` means that git has not answered yet.
    head: Option<Option<String>>,
    /// Each file as it was last seen. Any other file of the checkout was then as it is in `head`.
    known: HashMap<PathBuf, Snapshot>,
    /// The files that the log has a step for.
    logged: HashSet<PathBuf>,
    last_scan_began: SystemTime,
    rest_until: Instant,
}

/// What is left for one scan to read.
struct ReadAllowance {
    files: usize,
    bytes: u64,
}

impl ReadAllowance {
    fn take(&mut self, path: &Path) -> Snapshot {
        let snapshot = Snapshot::take_within(path, if self.files == 0 { 0 } else { self.bytes });
        self.files = self.files.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(snapshot.held_bytes());
        snapshot
    }
}

impl Recorder {
    pub fn new(mut workspace: Workspace, calls: SharedCalls, announce: Arc<dyn Fn() + Send + Sync>) -> Self {
        for folder in workspace.skipped.iter_mut().chain([&mut workspace.cwd]) {
            *folder = folder.canonicalize().unwrap_or_else(|_| folder.clone());
        }
        workspace.skipped.retain(|folder| !workspace.cwd.starts_with(folder));
        let log = ChangeLog::new(&workspace.session_folder);
        let steps = log.steps().unwrap_or_default().into_iter();
        let known: HashMap<PathBuf, _> =
            steps.map(|step| (step.path.as_path().into(), Snapshot::of_version(step.after))).collect();
        Self {
            logged: known.keys().cloned().collect(),
            known,
            workspace,
            calls,
            log,
            announce,
            checkout: None,
            head: None,
            last_scan_began: SystemTime::now(),
            rest_until: Instant::now(),
        }
    }

    pub fn run(mut self, messages: &Receiver<RecorderMessage>) {
        loop {
            let first = match self.next_scan() {
                Some(due) => messages.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => messages.recv().map_err(RecvTimeoutError::from),
            };
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let mut waiting = Vec::new();
            let mut scans_ahead = false;
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    // A large checkout is scanned while the model thinks, so that the first command need not wait.
                    RecorderMessage::Prompted => scans_ahead = self.is_large(),
                    RecorderMessage::CommandWaits(sender) => waiting.push(sender),
                    RecorderMessage::CommandEnded => {}
                    RecorderMessage::TurnEnded => self.rest_until = Instant::now(),
                    RecorderMessage::Edited { agent, claim, before, after } => {
                        self.record_edit(agent, claim.path(), *before, *after);
                    }
                    RecorderMessage::Close(sender) => {
                        let asks_git = !self.calls.lock().commands.is_empty();
                        self.scan(asks_git);
                        self.save();
                        let _ = sender.send(());
                        return;
                    }
                }
            }
            let is_awaited = !waiting.is_empty() && self.calls.lock().must_wait_for_scan();
            if scans_ahead || is_awaited || self.next_scan().is_some_and(|due| due <= Instant::now()) {
                self.save();
                self.scan(true);
            }
            self.save();
            for sender in waiting {
                let _ = sender.send(());
            }
        }
    }

    /// When to look at what the commands that have ended did, if any have.
    fn next_scan(&self) -> Option<Instant> {
        let calls = self.calls.lock();
        if !calls.commands.has_ended() {
            return None;
        }
        Some(if calls.can_scan_at_once() { Instant::now() } else { self.rest_until })
    }

    fn save(&mut self) {
        match self.log.flush() {
            Ok(true) => (self.announce)(),
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot save the session's changes: {error}"),
        }
    }

    fn scan(&mut self, asks_git: bool) {
        let began = SystemTime::now();
        let timer = Instant::now();
        let prompts = self.calls.lock().prompts;
        let mut head = self.head.clone();
        let mut listed = Vec::new();
        let mut committed = Vec::new();
        if asks_git {
            match self.ask_git() {
                Ok(Some((status, files))) => {
                    head = Some(status.head);
                    listed = status.files;
                    committed = files;
                }
                Ok(None) => {}
                Err(error) => {
                    tracing::warn!("cannot ask git what has changed: {error}");
                    self.log.note_gap();
                }
            }
        }
        self.compare(listed, committed);
        self.head = head;
        self.last_scan_began = began;
        let took = timer.elapsed();
        self.rest_until = Instant::now() + (took * REST_FACTOR).max(LEAST_REST);
        let is_slow = self.is_large() || took > SLOW_SCAN;
        self.calls.lock().note_scan(began, prompts, is_slow);
    }

    fn is_large(&self) -> bool {
        self.known.len() >= MANY_FILES || git::top_of(&self.workspace.cwd).is_some_and(git::is_large)
    }

    /// The checkout's status, and the files that commits have changed since the last scan. `None` outside git.
    fn ask_git(&mut self) -> io::Result<Option<(git::CheckoutStatus, Vec<PathBuf>)>> {
        if self.checkout.is_none() {
            self.checkout = git::top_of(&self.workspace.cwd).map(|top| Checkout::new(top, &self.workspace.vars));
        }
        let Some(checkout) = &self.checkout else { return Ok(None) };
        let status = checkout.status()?;
        // The earlier commit may be gone, which must not keep every later scan from working.
        let committed = self.head.as_ref().map(|head| checkout.files_between(head.as_deref(), status.head.as_deref()));
        Ok(Some((status, committed.and_then(Result::ok).unwrap_or_default())))
    }

    /// Logs what commands did to these files and the known ones, and notes what anybody else did.
    fn compare(&mut self, listed: Vec<PathBuf>, committed: Vec<PathBuf>) {
        let uncommitted: HashSet<_> = listed.iter().cloned().collect();
        let mut seen = HashSet::new();
        let mut moved = Vec::new();
        for path in listed.into_iter().chain(committed).chain(self.known.keys().cloned()) {
            if !seen.insert(path.clone()) || self.workspace.skipped.iter().any(|folder| path.starts_with(folder)) {
                continue;
            }
            let stamp = FileStamp::of(&path);
            if !self.known.get(&path).is_some_and(|known| known.is_current(stamp)) {
                moved.push((path, stamp));
            }
        }
        // The calls are read after the stamps, so that they include whichever call left a stamp.
        let (commands, being_edited) = self.calls.lock().activity();
        let held: u64 = self.known.values().map(Snapshot::held_bytes).sum();
        let mut for_user = ReadAllowance { files: MOST_FILES_READ, bytes: MOST_HELD.saturating_sub(held) };
        let mut by_agents = Vec::new();
        for (path, stamp) in moved.into_iter().filter(|(path, _)| !being_edited.contains(path)) {
            let is_known = self.known.contains_key(&path);
            match self.authors(&commands, &path, stamp) {
                Some(authors) if is_known || self.head.is_some() => by_agents.push((path, authors)),
                _ if self.logged.contains(&path) => self.record(&path, Snapshot::take(&path), None),
                _ if is_known || uncommitted.contains(&path) => self.record(&path, for_user.take(&path), None),
                _ => {}
            }
        }
        let unknown = by_agents.iter().map(|(path, _)| path.as_path()).filter(|path| !self.known.contains_key(*path));
        let mut from_git = self.committed_contents(&unknown.collect::<Vec<_>>());
        let mut allowance = ReadAllowance { files: MOST_FILES_READ, bytes: MOST_BYTES_READ };
        for (path, authors) in by_agents {
            let now = allowance.take(&path);
            if let Some(before) = from_git.remove(&path) {
                self.known.insert(path.clone(), before.with_line_ends_of(&now));
            }
            self.record(&path, now, Some(authors));
        }
    }

    /// What these files held in the commit of the last scan.
    fn committed_contents(&self, files: &[&Path]) -> HashMap<PathBuf, Snapshot> {
        let commit = self.head.as_ref().and_then(Option::as_deref);
        let contents = self.checkout.as_ref().and_then(|checkout| checkout.contents(commit, files).ok());
        let contents = contents.unwrap_or_else(|| vec![Snapshot::of_version(Version::Opaque(0)); files.len()]);
        files.iter().map(PathBuf::from).zip(contents).collect()
    }

    fn authors(&self, commands: &CommandTimes, path: &Path, stamp: Option<FileStamp>) -> Option<Authors> {
        commands.authors(self.time_of_change(path, stamp), &path.file_name()?.to_string_lossy())
    }

    /// When a file that has changed since the last scan did so, as exactly as can be told.
    fn time_of_change(&self, path: &Path, stamp: Option<FileStamp>) -> RangeInclusive<SystemTime> {
        let earliest = self.last_scan_began - CLOCK_TICK;
        let since_scan = earliest..=SystemTime::now();
        match stamp {
            Some(stamp) if since_scan.contains(&stamp.changed) => stamp.changed..=stamp.changed,
            // The file's folder was moved, or its file system has another clock.
            Some(_) => since_scan,
            // A deletion changes the nearest folder that is left, but so does much else afterwards.
            None => match path.ancestors().find_map(|folder| fs::metadata(folder).ok()) {
                Some(folder) if since_scan.contains(&snapshot::change_time(&folder)) => {
                    earliest..=snapshot::change_time(&folder)
                }
                _ => since_scan,
            },
        }
    }

    /// Takes note of how a file is now. A change that no agent made is logged only if the log already has the file.
    fn record(&mut self, path: &Path, mut now: Snapshot, authors: Option<Authors>) {
        if let Some(mut before) = self.known.remove(path) {
            let is_same = before.version == now.version || is_unread(&before, &now);
            if !is_same && (authors.is_some() || self.logged.contains(path)) {
                self.log.add(path, &mut before, &mut now, authors);
                self.logged.insert(path.into());
            }
        }
        self.known.insert(path.into(), now);
    }

    fn record_edit(&mut self, agent: AgentId, path: &Path, before: Snapshot, mut after: Snapshot) {
        // Another agent's edit may have come between this one's snapshots, and is then already in the log.
        if self.known.get(path).is_none_or(|known| known.taken <= before.taken) {
            self.catch_up_with(path, before);
        }
        if let Some(mut before) = self.known.remove(path) {
            self.log.add(path, &mut before, &mut after, Some(Authors::one(agent)));
            self.logged.insert(path.into());
        }
        self.known.insert(path.into(), after);
    }

    /// Accounts for whatever has happened to a file between the last scan and the start of an edit.
    fn catch_up_with(&mut self, path: &Path, now: Snapshot) {
        let commands = self.calls.lock().commands.clone();
        let is_recent = now.stamp.is_none_or(|stamp| stamp.changed + CLOCK_TICK >= self.last_scan_began);
        let authors = if is_recent { self.authors(&commands, path, now.stamp) } else { None };
        let is_in_checkout = self.checkout.as_ref().is_some_and(|checkout| path.starts_with(checkout.top()));
        if authors.is_some() && is_in_checkout && self.head.is_some() && !self.known.contains_key(path) {
            for (path, before) in self.committed_contents(&[path]) {
                self.known.insert(path, before.with_line_ends_of(&now));
            }
        }
        self.record(path, now, authors);
    }
}

/// Whether two snapshots differ only in that one of them was taken without reading the file.
fn is_unread(one: &Snapshot, other: &Snapshot) -> bool {
    let is_opaque = |snapshot: &Snapshot| matches!(snapshot.version, Version::Opaque(_));
    one.stamp.is_some() && one.stamp == other.stamp && is_opaque(one) != is_opaque(other)
}
