//! Which sessions are on the board. A session's process sends its own row to the hub, and the monitor makes the rows
//! of all others: Claude Code's, those under `-p` or another release, and those that ended unseen.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use tokio::sync::mpsc::UnboundedSender;

use super::MonitorThread;
use crate::{
    claude_code::Detail,
    monitor::{SessionDirectory, SessionFollower, now, search, source::SharedLocation, sources},
    protocol::{BoardChange, BoardRow, Change, Update},
    session::{Millis, SessionId, Source},
};

/// How long the first look at the disk waits, so that it does not slow the start of a screen that shows no board.
const FIRST_LOOK: Duration = Duration::from_millis(150);
/// How many of the sessions that ended unseen earlier are listed, newest first. Each has to be read through.
const MOST_UNSEEN: usize = 30;
/// Claude Code is at work a moment before it writes a transcript, and with some flags it never writes one. So the
/// pause before looking again doubles from the first of these, and the looking ends at the second.
const LOCATE_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(30)];

pub struct BoardMembers {
    /// Where to name the sessions that the hub is to subscribe to.
    to_subscribe: UnboundedSender<SessionId>,
    members: HashMap<SessionId, Member>,
    /// The running sessions whose process did not take a subscription.
    refusing: HashSet<SessionId>,
    /// When to look at all of brood's sessions.
    scan_due: Option<Instant>,
    /// The sessions of brood's whose process or mark may have changed.
    to_examine: BTreeSet<SessionId>,
    /// When to look for the transcripts of Claude Code's processes that have no row.
    locate_due: Option<Instant>,
    locate_pause: Duration,
    to_read: Vec<SharedLocation>,
}

enum Member {
    Subscribed,
    /// The monitor makes the row. This is the one that it sent last.
    Read(Option<Box<BoardRow>>),
}

/// The session whose tree the board shows.
pub struct Selection {
    pub id: SessionId,
    /// Whether the screen has the session so far, and so needs only its changes.
    pub is_sent: bool,
}

impl BoardMembers {
    pub fn new(to_subscribe: UnboundedSender<SessionId>) -> Self {
        let first_look = Some(Instant::now() + FIRST_LOOK);
        Self {
            to_subscribe,
            members: HashMap::new(),
            refusing: HashSet::new(),
            scan_due: first_look,
            to_examine: BTreeSet::new(),
            locate_due: first_look,
            locate_pause: LOCATE_PAUSES[0],
            to_read: Vec::new(),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        if !self.to_examine.is_empty() || !self.to_read.is_empty() {
            return Some(Instant::now());
        }
        self.scan_due.into_iter().chain(self.locate_due).min()
    }

    /// Whether a session's files must be followed to keep its row current.
    pub fn follows(&self, id: &SessionId) -> bool {
        matches!(self.members.get(id), Some(Member::Read(row)) if row.as_ref().is_none_or(|row| row.is_live()))
    }

    /// Takes note of a changed path. A session's folder is touched whenever its process or its mark changes.
    pub fn notice(&mut self, directory: &SessionDirectory, path: &Path) {
        let root = directory.store().sessions_dir();
        if root.starts_with(path) {
            self.scan_due.get_or_insert_with(Instant::now);
        } else if path.parent() == Some(&root)
            && let Some(name) = path.file_name().and_then(|name| name.to_str())
        {
            self.to_examine.insert(SessionId::new(name));
        }
    }

    pub fn note_process_change(&mut self) {
        self.locate_due = Some(Instant::now());
        self.locate_pause = LOCATE_PAUSES[0];
    }

    pub fn note_unsubscribed(&mut self, id: SessionId, was_refused: bool) {
        if was_refused {
            self.refusing.insert(id.clone());
        }
        self.members.insert(id.clone(), Member::Read(None));
        self.to_examine.insert(id);
    }
}

impl MonitorThread {
    /// Sends what only the board itself shows: the user's titles, and what ended sessions spent since `midnight`.
    pub(super) fn open_board(&mut self, midnight: Millis) {
        if let Some(board) = &mut self.board {
            for due in [&mut board.scan_due, &mut board.locate_due].into_iter().flatten() {
                *due = Instant::now();
            }
        }
        self.send_titles();
        let (directory, processes, updates) = (self.directory.clone(), self.processes.clone(), self.updates.clone());
        thread::spawn(move || {
            for location in directory.locations() {
                if location.modified() >= midnight
                    && !location.is_live(&processes)
                    && let Ok(follower) = SessionFollower::open(&directory, location, Detail::Totals, &processes)
                {
                    let spent = BoardChange::Spent(follower.id().clone(), follower.session().day_spend.clone());
                    let _ = updates.send(Update::Board(spent));
                }
            }
        });
    }

    pub(super) fn send_titles(&self) {
        if self.board.is_some() {
            let labels = self.directory.store().labels().into_iter();
            let titles = labels.filter_map(|(id, label)| Some((id, label.title?))).collect();
            self.send(Update::Board(BoardChange::Titles(titles)));
        }
    }

    /// Finds the sessions that have joined or left. At most one is read at a time, so that no command waits for many.
    pub(super) fn serve_board(&mut self) {
        let Some(mut board) = self.board.take() else { return };
        let now = Instant::now();
        if board.scan_due.take_if(|due| *due <= now).is_some() {
            self.scan_own(&mut board);
        }
        while let Some(id) = board.to_examine.pop_first() {
            self.examine_own(&mut board, id);
        }
        if board.locate_due.take_if(|due| *due <= now).is_some() {
            self.locate_claude_code(&mut board);
        }
        let next = board.to_read.pop().filter(|location| board.follows(location.id()));
        self.board = Some(board);
        if let Some(location) = next {
            let id = location.id().clone();
            if self.follow_at(location).and_then(|()| self.catch_up(&id)).is_err() {
                self.drop_row(&id);
            }
        }
    }

    fn scan_own(&self, board: &mut BoardMembers) {
        let store = self.directory.store();
        let mut unseen = 0;
        for saved in store.ids() {
            if store.is_live(&saved.id) {
                board.to_examine.insert(saved.id);
            } else if unseen < MOST_UNSEEN && store.is_unseen(&saved.id) {
                unseen += 1;
                if !board.members.contains_key(&saved.id) {
                    board.to_examine.insert(saved.id);
                }
            }
        }
    }

    fn examine_own(&self, board: &mut BoardMembers, id: SessionId) {
        if matches!(board.members.get(&id), Some(Member::Subscribed)) {
            return;
        }
        let store = self.directory.store();
        let is_live = store.is_live(&id);
        if !is_live {
            board.refusing.remove(&id);
        }
        let has_socket = is_live && store.presence(&id).is_some_and(|presence| presence.screens.is_some());
        if has_socket && !board.refusing.contains(&id) {
            board.members.insert(id.clone(), Member::Subscribed);
            let _ = board.to_subscribe.send(id);
        } else if (is_live || store.is_unseen(&id))
            && let Some(location) = sources::brood::location(store, &id)
        {
            board.members.insert(id, Member::Read(None));
            board.to_read.push(location);
        } else if board.members.remove(&id).is_some() {
            self.send(Update::Board(BoardChange::Gone(id)));
        }
    }

    fn locate_claude_code(&self, board: &mut BoardMembers) {
        let mut wanted: HashSet<_> = self.processes.keys().filter(|id| !board.members.contains_key(id)).collect();
        wanted.retain(|id| !self.directory.is_own(id));
        if wanted.is_empty() {
            return;
        }
        for location in sources::claude_code::locations(self.directory.claude_home()) {
            if wanted.remove(location.id()) {
                board.members.insert(location.id().clone(), Member::Read(None));
                board.to_read.push(location);
            }
        }
        if board.locate_pause < LOCATE_PAUSES[1] && wanted.iter().any(|id| self.processes[*id].is_busy()) {
            board.locate_due = Some(Instant::now() + board.locate_pause);
            board.locate_pause *= 2;
        }
    }

    /// Sends the row of a session that has just been read, if the monitor makes that row and it has changed.
    pub(super) fn update_row(&mut self, id: &SessionId) {
        let (Some(board), Some(followed)) = (&mut self.board, self.followed.get(id)) else { return };
        let Some(Member::Read(sent)) = board.members.get_mut(id) else { return };
        let follower = &followed.follower;
        let session = follower.session();
        let process = self.processes.get(id).filter(|_| session.info.source == Source::ClaudeCode);
        // Claude Code can write a transcript for one of brood's sessions a moment before brood learns its id.
        if process.is_some() && sent.is_none() && self.directory.is_own(id) {
            return self.drop_row(id);
        }
        let last_words = if session.has_work() { None } else { search::last_words(follower.location()) };
        let row = Box::new(BoardRow {
            id: id.clone(),
            capabilities: followed.capabilities.clone(),
            pid: process.map(|process| process.pid),
            job: process.and_then(|process| process.job_id.clone()),
            ..BoardRow::of(session, &last_words.unwrap_or_default(), self.directory.thresholds(), now())
        });
        if !follower.is_live() && !self.directory.store().is_unseen(id) {
            self.send(Update::Board(BoardChange::Spent(id.clone(), row.day_spend)));
            return self.drop_row(id);
        }
        // Claude Code keeps spare processes for its background sessions, in which nothing has been said.
        let is_used = !session.prompts.is_empty() || session.has_work() || row.spend.requests > 0;
        if is_used && sent.as_ref() != Some(&row) {
            *sent = Some(row.clone());
            self.send(Update::Board(BoardChange::Row(row)));
        }
    }

    /// Takes a session off the board, unless its own process keeps its row.
    pub(super) fn drop_row(&mut self, id: &SessionId) {
        if let Some(board) = &mut self.board
            && matches!(board.members.get(id), Some(Member::Read(_)))
        {
            board.members.remove(id);
            self.send(Update::Board(BoardChange::Gone(id.clone())));
        }
    }

    /// Sends the session that the board has selected, unless the screen has it.
    pub(super) fn serve_selection(&mut self) {
        let Some(Selection { id, is_sent: false }) = &self.selection else { return };
        let id = id.clone();
        // A session that cannot be read is about to leave the board, so there is nothing to tell the user.
        if self.follow_quietly(&id).is_ok()
            && let Some(followed) = self.followed.get(&id)
        {
            let opened = Box::new(self.opened(followed));
            self.send(Update::Board(BoardChange::Selected(id.clone(), opened)));
        }
        self.selection = Some(Selection { id, is_sent: true });
    }

    pub(super) fn send_if_selected(&self, id: &SessionId, change: &Change) {
        let is_selected = self.selection.as_ref().is_some_and(|selection| selection.is_sent && selection.id == *id);
        if is_selected && matches!(change, Change::Opened { .. } | Change::Record(_) | Change::Capabilities(_)) {
            self.send(Update::Board(BoardChange::Selected(id.clone(), change.clone().into())));
        }
    }
}
