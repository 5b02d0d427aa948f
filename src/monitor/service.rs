//! The thread that serves the screen. It sleeps until a command comes, a file changes or a deadline passes.

use std::{
    collections::{HashMap, HashSet},
    fs::OpenOptions,
    io::{ErrorKind, Write},
    ops::ControlFlow,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, bail};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    ClaudeProcesses, SessionDirectory, SessionLocation,
    folder_watcher::{self, FolderWatcher},
    followed::SessionFollower,
    guards::GuardEnforcer,
    list::List,
    now,
    rows::ListRow,
};
use crate::{
    claude_code::{Detail, PollResult, hook},
    protocol::{Action, Capabilities, Capability, Change, Command, Update},
    session::{AgentId, Budget, Level, Millis, Session, SessionId, Source},
    store,
};

/// Changes are gathered for this long, since a busy session makes hundreds a second.
const GATHER: Millis = 25;
/// How often to look for changes when the system will not report them.
const DEAF_PAUSE: Millis = 1_000;

pub struct Monitor {
    directory: SessionDirectory,
    updates: UnboundedSender<Update>,
    inbox: OnceLock<Sender<Message>>,
}

enum Message {
    Command(Command),
    WatchLatest,
    Budget(Budget),
    Changed(Vec<PathBuf>),
    Totalled(Box<ListRow>),
    Quit,
}

impl SessionDirectory {
    pub fn serve(&self, updates: UnboundedSender<Update>) -> Monitor {
        Monitor { directory: self.clone(), updates, inbox: OnceLock::new() }
    }
}

impl Monitor {
    pub fn send(&self, command: Command) {
        self.post(Message::Command(command));
    }

    /// Opens the most active session. If none is running, the first to start takes its place.
    pub fn watch_latest(&self) {
        self.post(Message::WatchLatest);
    }

    /// Sets a budget on the first running session that is watched.
    pub fn limit(&self, budget: Budget) {
        self.post(Message::Budget(budget));
    }

    fn post(&self, message: Message) {
        let inbox = self.inbox.get_or_init(|| {
            let (inbox, messages) = mpsc::channel();
            let (directory, updates, own) = (self.directory.clone(), self.updates.clone(), inbox.clone());
            thread::spawn(move || Server::new(directory, updates, own).run(&messages));
            inbox
        });
        let _ = inbox.send(message);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some(inbox) = self.inbox.get() {
            let _ = inbox.send(Message::Quit);
        }
    }
}

struct Server {
    directory: SessionDirectory,
    updates: UnboundedSender<Update>,
    inbox: Sender<Message>,
    notifier: FolderWatcher,
    changed: HashSet<PathBuf>,
    gather_until: Option<Millis>,
    processes: ClaudeProcesses,
    has_hook: bool,
    watched: HashMap<SessionId, Watched>,
    /// There while it is on screen or a running session is awaited.
    list: Option<List>,
    /// There while the list is on screen. Totalling goes on only as long as this lasts.
    viewer: Option<Arc<()>>,
    awaits_latest: bool,
    /// For the first running session that is watched.
    budget: Option<Budget>,
    previews: Vec<SessionId>,
}

struct Watched {
    place: SessionLocation,
    followed: SessionFollower,
    capabilities: Capabilities,
    warden: GuardEnforcer,
}

impl Server {
    fn new(directory: SessionDirectory, updates: UnboundedSender<Update>, inbox: Sender<Message>) -> Self {
        let changes = inbox.clone();
        Self {
            notifier: FolderWatcher::new(move |paths| _ = changes.send(Message::Changed(paths))),
            changed: HashSet::new(),
            gather_until: None,
            processes: directory.processes(),
            has_hook: hook::is_installed(&directory.claude),
            watched: HashMap::new(),
            list: None,
            viewer: None,
            awaits_latest: false,
            budget: None,
            previews: Vec::new(),
            directory,
            updates,
            inbox,
        }
    }

    fn run(mut self, messages: &Receiver<Message>) {
        loop {
            let first = match self.deadline() {
                Some(deadline) => messages.recv_timeout(Duration::from_millis(deadline.saturating_sub(now()))).ok(),
                None => messages.recv().ok(),
            };
            let mut is_due = false;
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    Message::Changed(paths) => self.gather(paths),
                    Message::Totalled(sketch) => _ = self.list.as_mut().map(|list| list.accept(*sketch)),
                    Message::WatchLatest => (self.awaits_latest, is_due) = (true, true),
                    Message::Budget(budget) => self.budget = Some(budget),
                    Message::Command(command) => {
                        is_due = true;
                        self.obey(command).unwrap_or_else(|error| self.complain(&error));
                    }
                    Message::Quit => return,
                }
            }
            if is_due || self.deadline().is_some_and(|deadline| deadline <= now()) {
                self.round();
            }
        }
    }

    fn deadline(&self) -> Option<Millis> {
        let watched = self.watched.values().filter_map(|watched| watched.followed.deadline());
        watched.chain(self.list.as_ref().and_then(List::deadline)).chain(self.gather_until).min()
    }

    fn gather(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            self.notifier.distrust(&path);
            self.changed.insert(path);
            let until = now() + GATHER;
            self.gather_until = Some(self.gather_until.map_or(until, |earlier| earlier.min(until)));
        }
    }

    fn round(&mut self) {
        self.take_changes();
        self.refresh_processes();
        let is_due = |(_, watched): &(_, &Watched)| watched.followed.deadline().is_some_and(|due| due <= now());
        for id in self.watched.iter().filter(is_due).map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.catch_up(&id).unwrap_or_else(|error| self.complain(&error));
        }
        self.serve_list();
        self.serve_previews().unwrap_or_else(|error| self.complain(&error));
        let mut folders: Vec<_> = self.watched.values().flat_map(|watched| watched.followed.folders()).collect();
        folders.extend(self.list.iter().flat_map(List::folders));
        if !folders.is_empty() {
            folders.extend([self.directory.claude.processes_folder(), self.directory.environment.claude_dir.clone()]);
        }
        let added = self.notifier.watch(folders);
        if !added.is_empty() {
            self.changed.extend(added);
            self.gather_until = Some(now() + GATHER);
        } else if self.notifier.is_deaf && self.gather_until.is_none() {
            self.changed.insert(folder_watcher::everything());
            self.gather_until = Some(now() + DEAF_PAUSE);
        }
    }

    fn take_changes(&mut self) {
        if self.gather_until.take_if(|until| *until <= now()).is_none() {
            return;
        }
        let changed = std::mem::take(&mut self.changed);
        for path in &changed {
            self.watched.values_mut().for_each(|watched| _ = watched.followed.notice(path));
            self.list.iter_mut().for_each(|list| list.notice(&self.directory, path));
        }
        if changed.iter().any(|path| self.directory.claude.settings_file().starts_with(path)) {
            self.refresh_hook();
        }
    }

    fn refresh_hook(&mut self) {
        self.has_hook = hook::is_installed(&self.directory.claude);
        self.watched.values_mut().for_each(|watched| watched.followed.touch());
    }

    fn refresh_processes(&mut self) {
        let processes = self.directory.claude.processes(&self.processes);
        let earlier = std::mem::replace(&mut self.processes, processes);
        let watched = self.watched.values_mut().map(|watched| &mut watched.followed);
        for followed in watched.chain(self.list.iter_mut().flat_map(List::live)) {
            if earlier.get(&followed.id) != self.processes.get(&followed.id) {
                followed.touch();
            }
        }
        if self.processes.keys().any(|id| !earlier.contains_key(id)) {
            self.list.iter_mut().for_each(List::rescan);
        }
    }

    /// Sends what is new in a watched session, and lets the guards act on it.
    fn catch_up(&mut self, id: &SessionId) -> anyhow::Result<()> {
        let Some(mut watched) = self.watched.remove(id) else { return Ok(()) };
        let news = watched.followed.poll(&self.processes, now()).context("no longer watching this session")?;
        let capabilities = self.directory.capabilities(&watched.followed, &self.processes, self.has_hook);
        let mut changes = match news {
            PollResult::Changes(changes) => changes,
            PollResult::Reset => {
                vec![Change::Opened { state: self.state(&watched.followed), capabilities: capabilities.clone() }]
            }
        };
        if std::mem::replace(&mut watched.capabilities, capabilities.clone()) != capabilities {
            changes.push(Change::Capabilities(capabilities));
        }
        changes.into_iter().for_each(|change| self.change(id, change));
        let guarded = self.guard(&mut watched);
        self.watched.insert(id.clone(), watched);
        guarded
    }

    fn guard(&mut self, Watched { place, followed, capabilities, warden }: &mut Watched) -> anyhow::Result<()> {
        if let Some(budget) = self.budget.take_if(|_| followed.is_live()) {
            followed.touch();
            let told = self.directory.act(followed, &Action::SetBudget { agent: AgentId::main(), budget });
            told.context("the budget is not set")?.into_iter().for_each(|text| self.inform(text));
        }
        // Another brood guards its own session.
        if capabilities.has(Capability::Stop) && place.source() == Source::ClaudeCode {
            for text in warden.patrol(&self.directory, followed)? {
                self.tell(Update::Notice { level: Level::Warning, text });
            }
        }
        Ok(())
    }

    fn serve_list(&mut self) {
        if self.viewer.is_none() && !self.awaits_latest {
            self.list = None;
            return;
        }
        let list = self.list.get_or_insert_with(|| List::new(&self.directory));
        list.scan(&self.directory, &self.processes);
        // Sent before any session is read, so that the first paint waits for none.
        if let Some(rows) = list.frame().filter(|_| self.viewer.is_some()) {
            let _ = self.updates.send(Update::Sessions(rows));
        }
        if let Some(viewer) = self.viewer.as_ref().map(Arc::downgrade) {
            list.follow(&self.directory, &self.processes);
            let unread = list.unread();
            if !unread.is_empty() {
                let (directory, processes, inbox) =
                    (self.directory.clone(), self.processes.clone(), self.inbox.clone());
                thread::spawn(move || {
                    directory.total(unread, &processes, |sketch| match inbox.send(Message::Totalled(sketch.into())) {
                        Ok(()) if viewer.strong_count() > 0 => ControlFlow::Continue(()),
                        _ => ControlFlow::Break(()),
                    });
                });
            }
        }
        let latest = self.directory.most_active(list.rows()).map(|row| (row.id.clone(), row.live));
        if let Some((id, live)) = latest.filter(|(_, live)| self.awaits_latest && (*live || self.watched.is_empty())) {
            let outcome = self.watch(&id);
            self.awaits_latest = !live && outcome.is_ok();
            outcome.unwrap_or_else(|error| self.complain(&error));
            self.list.take_if(|_| self.viewer.is_none() && !self.awaits_latest);
        }
    }

    /// The list has the running sessions at hand. Of the others, only the last one asked for is still selected.
    fn serve_previews(&mut self) -> anyhow::Result<()> {
        let mut to_read = None;
        for id in std::mem::take(&mut self.previews) {
            match self.list.as_ref().and_then(|list| list.followed(&id)) {
                Some(followed) => self.tell(Update::Preview(self.state(followed))),
                None => to_read = Some(id),
            }
        }
        if let Some(id) = to_read {
            let (_, followed) = self.open(&id, Detail::Totals)?;
            self.tell(Update::Preview(self.state(&followed)));
        }
        Ok(())
    }

    fn obey(&mut self, command: Command) -> anyhow::Result<()> {
        match command {
            Command::Watch(id) => {
                self.awaits_latest = false;
                self.watch(&id)?;
            }
            Command::Unwatch(id) => {
                self.awaits_latest = false;
                self.watched.remove(&id);
            }
            Command::FollowList(true) => {
                self.viewer.get_or_insert_default();
                // Someone who turns from a session to the list has stopped waiting for another.
                self.awaits_latest &= self.watched.is_empty();
                self.refresh_list();
            }
            Command::FollowList(false) => (self.viewer, self.list) = (None, None),
            Command::Preview(id) => self.previews.push(id),
            Command::Rename { session, title } => {
                self.directory.store.rename(&session, &title).context("cannot rename the session")?;
                self.refresh_list();
            }
            Command::Pin { session, pinned } => {
                self.directory.store.pin(&session, pinned).context("cannot pin the session")?;
                self.refresh_list();
            }
            Command::Export { session, path } => {
                let path = self.export(&session, path.as_deref())?;
                self.inform(format!("Exported to {}", path.display()));
            }
            Command::Delete(id) => {
                match self.place(&id)? {
                    SessionLocation::Own(_) if self.directory.store.is_live(&id) => {
                        bail!("this session is open; end it first")
                    }
                    SessionLocation::Own(_) => self.directory.store.delete(&id).context("cannot delete the session")?,
                    SessionLocation::ClaudeCode(_) => {
                        bail!("this session is Claude Code's, and brood deletes only its own")
                    }
                }
                self.watched.remove(&id);
                self.list.iter_mut().for_each(List::rescan);
                self.inform("Deleted the session.".into());
            }
            Command::Session { session, action } => self.act(&session, &action)?,
            _ => bail!("that cannot be done to a watched session"),
        }
        Ok(())
    }

    fn refresh_list(&mut self) {
        self.list.iter_mut().for_each(|list| list.resend(&self.directory));
    }

    fn act(&mut self, id: &SessionId, action: &Action) -> anyhow::Result<()> {
        self.refresh_processes();
        if !matches!(action, Action::LoadTranscript(_) | Action::LoadRecords) {
            self.refresh_hook();
        }
        // What follows must be about the session as the screen has it.
        self.catch_up(id)?;
        let Watched { place, followed, .. } = self.watched.get_mut(id).context("that session is not open")?;
        let change = match action {
            Action::LoadTranscript(agent) => {
                let entries = followed.transcript(agent).context("cannot read the transcript")?;
                Change::Transcript { agent: agent.clone(), entries }
            }
            Action::LoadRecords => Change::Records(SessionFollower::records(&self.directory, place, &self.processes)?),
            action => {
                followed.touch();
                self.directory.act(followed, action)?.into_iter().for_each(|text| self.inform(text));
                return Ok(());
            }
        };
        self.change(id, change);
        Ok(())
    }

    fn place(&self, id: &SessionId) -> anyhow::Result<SessionLocation> {
        let listed = self.list.as_ref().and_then(|list| list.place(id));
        listed.map_or_else(|| self.directory.find(id.as_str()), |place| Ok(place.clone()))
    }

    fn open(&mut self, id: &SessionId, detail: Detail) -> anyhow::Result<(SessionLocation, SessionFollower)> {
        self.refresh_processes();
        let place = self.place(id)?;
        SessionFollower::open(&self.directory, &place, detail, &self.processes).map(|followed| (place, followed))
    }

    fn watch(&mut self, id: &SessionId) -> anyhow::Result<()> {
        let (place, mut followed) = self.open(id, Detail::Full)?;
        self.refresh_hook();
        let capabilities = self.directory.capabilities(&followed, &self.processes, self.has_hook);
        self.change(id, Change::Opened { state: self.state(&followed), capabilities: capabilities.clone() });
        self.tell(Update::Show(id.clone()));
        followed.touch();
        self.watched.insert(id.clone(), Watched { place, followed, capabilities, warden: GuardEnforcer::default() });
        Ok(())
    }

    /// Never overwrites a file.
    fn export(&mut self, id: &SessionId, path: Option<&str>) -> anyhow::Result<PathBuf> {
        let (_, mut followed) = self.open(id, Detail::Full)?;
        let mut failure = None;
        let text = store::markdown(&self.state(&followed), |agent| {
            followed.transcript(agent).map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        if let Some(error) = failure {
            return Err(error.context("cannot read a transcript of the session"));
        }
        let wanted =
            self.directory.environment.path(path.map(str::trim).filter(|path| !path.is_empty()).unwrap_or("."));
        let names = (1..).map(|number| if number == 1 { format!("{id}.md") } else { format!("{id}-{number}.md") });
        let free = || names.map(|name| wanted.join(name)).find(|path| !path.exists());
        let path = wanted.is_dir().then(free).flatten().unwrap_or(wanted);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        match file.and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{} exists; give another name", path.display())
            }
            written => written.with_context(|| format!("cannot write {}", path.display())).map(|()| path),
        }
    }

    fn state(&self, followed: &SessionFollower) -> Box<Session> {
        let mut state = Box::new(followed.session().clone());
        state.title = self.directory.title(followed);
        state
    }

    fn change(&self, id: &SessionId, change: Change) {
        self.tell(Update::Session { session: id.clone(), change });
    }

    fn inform(&self, text: String) {
        self.tell(Update::Notice { level: Level::Info, text });
    }

    fn complain(&self, error: &anyhow::Error) {
        self.tell(Update::Notice { level: Level::Error, text: format!("{error:#}") });
    }

    /// With the screen gone, there is nobody to tell.
    fn tell(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}
