//! The monitor's thread. It sleeps until a command comes, a file changes or a deadline passes.

mod board;
mod followed;
mod list;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use notify::{EventKindMask, RecursiveMode};
use tokio::sync::mpsc::UnboundedSender;

use self::{
    board::{BoardMembers, Selection},
    followed::FollowedSession,
};
use super::{
    SessionDirectory, SessionFollower, export,
    list::SessionList,
    rows::ListRow,
    source::{ClaudeProcesses, SharedLocation},
    sources,
};
use crate::{
    claude_code::{Detail, hook},
    folder_watcher::{self, Debouncer, FolderWatcher},
    protocol::{Change, Command, Update},
    session::{Budget, Level, Session, SessionId},
};

/// File changes are gathered for this long, since a busy session makes hundreds a second.
const GATHER: Duration = Duration::from_millis(25);
/// How often to look for changes when the system will not report them.
const POLL_PAUSE: Duration = Duration::from_secs(1);

/// A handle on the monitor's thread, which starts with the first command and ends when this is dropped.
pub struct Monitor {
    directory: SessionDirectory,
    updates: UnboundedSender<Update>,
    inbox: OnceLock<Sender<MonitorMessage>>,
}

enum MonitorMessage {
    Command(Command),
    Changed(Vec<PathBuf>),
    Totalled(Box<ListRow>),
    FollowBoard(UnboundedSender<SessionId>),
    Unsubscribed { session: SessionId, was_refused: bool },
    Quit,
}

impl Monitor {
    pub fn new(directory: SessionDirectory, updates: UnboundedSender<Update>) -> Self {
        Self { directory, updates, inbox: OnceLock::new() }
    }

    /// Stops following a session, without starting the thread if nothing was ever followed.
    pub fn unwatch(&self, id: &SessionId) {
        if self.inbox.get().is_some() {
            self.send(Command::Unwatch(id.clone()));
        }
    }

    /// Keeps the board current from now on. Each session whose own process can send its row is named on `to_subscribe`.
    pub fn follow_board(&self, to_subscribe: UnboundedSender<SessionId>) {
        self.post(MonitorMessage::FollowBoard(to_subscribe));
    }

    /// Hands a session's row back to the monitor, because its process has ended or would not send it.
    pub fn note_unsubscribed(&self, session: SessionId, was_refused: bool) {
        self.post(MonitorMessage::Unsubscribed { session, was_refused });
    }

    pub fn send(&self, command: Command) {
        self.post(MonitorMessage::Command(command));
    }

    fn post(&self, message: MonitorMessage) {
        let inbox = self.inbox.get_or_init(|| {
            let (inbox, messages) = mpsc::channel();
            let (directory, updates, own_inbox) = (self.directory.clone(), self.updates.clone(), inbox.clone());
            thread::spawn(move || MonitorThread::new(directory, updates, own_inbox).run(&messages));
            inbox
        });
        let _ = inbox.send(message);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some(inbox) = self.inbox.get() {
            let _ = inbox.send(MonitorMessage::Quit);
        }
    }
}

struct MonitorThread {
    directory: SessionDirectory,
    updates: UnboundedSender<Update>,
    inbox: Sender<MonitorMessage>,
    watcher: FolderWatcher,
    changed: HashSet<PathBuf>,
    debouncer: Debouncer,
    processes: ClaudeProcesses,
    has_hook: bool,
    followed: HashMap<SessionId, FollowedSession>,
    board: Option<BoardMembers>,
    selection: Option<Selection>,
    /// A search of transcripts goes on only as long as this token exists.
    search: Option<Arc<()>>,
    /// The list exists while it is on screen, or while a running session is awaited.
    list: Option<SessionList>,
    /// This token exists while the list is on screen. Reading totals goes on only as long as it does.
    list_on_screen: Option<Arc<()>>,
    awaits_latest: bool,
    /// The budget for the first running session that is watched.
    budget: Option<Budget>,
    previews: Vec<SessionId>,
}

impl MonitorThread {
    fn new(directory: SessionDirectory, updates: UnboundedSender<Update>, inbox: Sender<MonitorMessage>) -> Self {
        let changes = inbox.clone();
        Self {
            // brood's own reading must wake nobody, but a file closed after writing may mean that its writer died.
            watcher: FolderWatcher::new(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE, move |event| {
                _ = changes.send(MonitorMessage::Changed(event.paths))
            }),
            changed: HashSet::new(),
            debouncer: Debouncer::new(GATHER, GATHER),
            processes: directory.processes(),
            has_hook: hook::is_installed(directory.claude_home()),
            followed: HashMap::new(),
            board: None,
            selection: None,
            search: None,
            list: None,
            list_on_screen: None,
            awaits_latest: false,
            budget: None,
            previews: Vec::new(),
            directory,
            updates,
            inbox,
        }
    }

    fn run(mut self, messages: &Receiver<MonitorMessage>) {
        loop {
            let first = match self.deadline() {
                Some(deadline) => messages.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok(),
                None => messages.recv().ok(),
            };
            let mut had_command = false;
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    MonitorMessage::Changed(paths) => self.gather(paths),
                    MonitorMessage::Totalled(row) => {
                        if let Some(list) = &mut self.list {
                            list.accept(*row);
                        }
                    }
                    MonitorMessage::Command(command) => {
                        had_command = true;
                        let outcome = self.carry_out(command);
                        self.report(outcome);
                    }
                    MonitorMessage::FollowBoard(to_subscribe) => {
                        self.board = Some(BoardMembers::new(to_subscribe));
                        self.watch_folders();
                    }
                    MonitorMessage::Unsubscribed { session, was_refused } => {
                        if let Some(board) = &mut self.board {
                            board.note_unsubscribed(session, was_refused);
                        }
                    }
                    MonitorMessage::Quit => return,
                }
            }
            if had_command || self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                self.do_what_is_due();
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let followed = self.followed.values().filter_map(|followed| followed.follower.deadline());
        let list = self.list.as_ref().and_then(SessionList::deadline);
        let board = self.board.as_ref().and_then(BoardMembers::deadline);
        followed.chain(list).chain(board).chain(self.debouncer.due()).min()
    }

    fn gather(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            self.watcher.rewatch(&path);
            self.changed.insert(path);
            self.debouncer.note_change(Instant::now());
        }
    }

    fn do_what_is_due(&mut self) {
        self.take_changes();
        self.refresh_processes();
        let due = self.followed.iter().filter(|(_, followed)| followed.follower.is_due());
        for id in due.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let outcome = self.catch_up(&id);
            self.report(outcome);
        }
        self.serve_list();
        let outcome = self.serve_previews();
        self.report(outcome);
        self.serve_selection();
        self.serve_board();
        self.release_followed();
        self.watch_folders();
    }

    fn watch_folders(&mut self) {
        let mut folders: Vec<_> = self.followed.values().flat_map(|followed| followed.follower.folders()).collect();
        folders.extend(self.list.iter().flat_map(SessionList::folders));
        if self.board.is_some() {
            folders.push(self.directory.store().sessions_dir());
        }
        if !folders.is_empty() {
            folders.push(self.directory.claude_home().processes_folder());
            folders.push(self.directory.environment().claude_dir.clone());
        }
        // No folder is watched recursively, because a long history has thousands and only a few of them can change.
        let added = self.watcher.watch(folders.into_iter().map(|folder| (folder, RecursiveMode::NonRecursive)));
        if !added.is_empty() {
            self.changed.extend(added);
            self.debouncer.note_change(Instant::now());
        } else if self.watcher.needs_polling() && self.debouncer.due().is_none() {
            self.changed.insert(folder_watcher::everything());
            self.debouncer.schedule(Instant::now() + POLL_PAUSE);
        }
    }

    fn take_changes(&mut self) {
        if !self.debouncer.take_due(Instant::now()) {
            return;
        }
        let changed = std::mem::take(&mut self.changed);
        for path in &changed {
            for followed in self.followed.values_mut() {
                followed.follower.notice(path);
            }
            if let Some(board) = &mut self.board {
                board.notice(&self.directory, path);
            }
            if let Some(list) = &mut self.list {
                list.notice(&self.directory, path);
            }
        }
        if changed.iter().any(|path| self.directory.claude_home().settings_file().starts_with(path)) {
            self.refresh_hook();
        }
    }

    fn refresh_hook(&mut self) {
        self.has_hook = hook::is_installed(self.directory.claude_home());
        for followed in self.followed.values_mut() {
            followed.follower.mark_changed();
        }
    }

    fn refresh_processes(&mut self) {
        let processes = self.directory.claude_home().processes(&self.processes);
        let earlier = std::mem::replace(&mut self.processes, processes);
        let followed = self.followed.values_mut().map(|followed| &mut followed.follower);
        for follower in followed.chain(self.list.iter_mut().flat_map(SessionList::followers_mut)) {
            if earlier.get(follower.id()) != self.processes.get(follower.id()) {
                follower.mark_changed();
            }
        }
        if let Some(list) = &mut self.list
            && self.processes.keys().any(|id| !earlier.contains_key(id))
        {
            list.rescan();
        }
        if let Some(board) = &mut self.board
            && self.processes != earlier
        {
            board.note_process_change();
        }
    }

    fn carry_out(&mut self, command: Command) -> anyhow::Result<()> {
        match command {
            Command::Watch(id) => {
                self.awaits_latest = false;
                self.watch(&id)?;
            }
            Command::Follow(id) => self.follow(&id)?,
            Command::LoadSpending => {
                let (directory, updates) = (self.directory.clone(), self.updates.clone());
                thread::spawn(move || directory.send_spending(&updates));
            }
            Command::WatchLatest => self.awaits_latest = true,
            Command::BudgetWatched(budget) => self.budget = Some(budget),
            Command::Unwatch(id) => {
                self.awaits_latest = false;
                if let Some(followed) = self.followed.get_mut(&id) {
                    followed.close();
                }
            }
            Command::FollowList(true) => {
                self.list_on_screen.get_or_insert_default();
                // Someone who turns from a session to the list has stopped waiting for another.
                self.awaits_latest &= !self.has_open_session();
                self.resend_list();
            }
            Command::FollowList(false) => {
                self.list_on_screen = None;
                self.list = None;
                self.search = None;
            }
            Command::Preview(id) => self.previews.push(id),
            Command::Search(query) => self.start_search(query),
            Command::OpenBoard { midnight } => self.open_board(midnight),
            Command::Select(id) => self.selection = id.map(|id| Selection { id, is_sent: false }),
            Command::MarkSeen(id) => {
                self.directory.store().set_unseen(&id, false).context("cannot mark the session as seen")?;
            }
            Command::Rename { session, title } => {
                self.directory.store().rename(&session, &title).context("cannot rename the session")?;
                self.send_titles();
                self.resend_list();
            }
            Command::Pin { session, pinned } => {
                self.directory.store().pin(&session, pinned).context("cannot pin the session")?;
                self.resend_list();
            }
            Command::Export { session, path } => {
                let follower = self.open(&session, Detail::Full)?;
                let path = export::write(&self.directory, follower, path.as_deref())?;
                self.inform(format!("Exported to {}", path.display()));
            }
            Command::Delete(id) => {
                self.location(&id)?.delete()?;
                self.followed.remove(&id);
                if let Some(list) = &mut self.list {
                    list.rescan();
                }
                self.inform("Deleted the session.".into());
            }
            Command::Session { session, action } => self.act(&session, &action)?,
            _ => bail!("that cannot be done to a watched session"),
        }
        Ok(())
    }

    fn location(&self, id: &SessionId) -> anyhow::Result<SharedLocation> {
        match self.list.as_ref().and_then(|list| list.location(id)) {
            Some(listed) => Ok(listed.clone()),
            None => sources::brood::location(self.directory.store(), id)
                .map_or_else(|| self.directory.find(id.as_str()), Ok),
        }
    }

    fn open(&mut self, id: &SessionId, detail: Detail) -> anyhow::Result<SessionFollower> {
        self.refresh_processes();
        SessionFollower::open(&self.directory, self.location(id)?, detail, &self.processes)
    }

    fn watch(&mut self, id: &SessionId) -> anyhow::Result<()> {
        self.follow(id)?;
        self.send(Update::Show(id.clone()));
        let store = self.directory.store();
        if !store.is_live(id) {
            store.set_unseen(id, false).context("cannot mark the session as seen")?;
        }
        Ok(())
    }

    /// A copy of the session for the screen, under the title that the user gave it.
    fn state(&self, follower: &SessionFollower) -> Box<Session> {
        let mut state = Box::new(follower.session().clone());
        state.title = self.directory.title(follower);
        state.stop_itemizing();
        state
    }

    fn send_change(&self, id: &SessionId, change: Change) {
        self.send(Update::Session { session: id.clone(), change });
    }

    fn inform(&self, text: String) {
        self.send(Update::Toast { level: Level::Info, text });
    }

    fn report(&self, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            self.send(Update::Toast { level: Level::Error, text: format!("{error:#}") });
        }
    }

    /// Sending fails only once the screen has gone, and then there is nobody to tell.
    fn send(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}
