//! What a screen talks to. The hub routes each command to the process that runs its session, or to the monitor.

mod changes;
mod connection;
mod subscription;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use connection::Parting;
pub use connection::{AttachError, Connection};
use tokio::{
    sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
};

use crate::{
    config::{Environment, Launch, SessionOptions, Target},
    monitor::{Monitor, SessionDirectory},
    protocol::{
        Action, Capabilities, Change, Command, OnHangup, Update,
        socket::{ClientMessage, Departure, Hello, ServerMessage, SessionSummary},
    },
    server::{RunningSession, StartRequest},
    session::{AgentId, Level, SessionId},
};

/// How long quitting waits for sessions to say that they have ended or go on.
const LEAVING_PATIENCE: Duration = Duration::from_secs(15);

/// Why the screen is closing, which decides what becomes of its sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaving {
    /// The user quit, and has already ended the sessions that are to stop.
    Quit,
    /// A signal asked the screen to end, so the sessions that it started end too, unless another screen holds them.
    Terminated,
    HungUp,
}

pub struct Hub {
    launch: Launch,
    directory: SessionDirectory,
    monitor: Monitor,
    screen: Sender<Update>,
    /// The two ends of the queue for updates that are made in this process, such as the monitor's.
    updates: UnboundedSender<Update>,
    local_updates: UnboundedReceiver<Update>,
    attached: HashMap<SessionId, AttachedSession>,
    /// The demo runs in this process, as it saves nothing and is not to outlive the screen.
    demos: HashMap<SessionId, RunningSession>,
    /// The sessions that the monitor has found to subscribe to. This exists once the board is followed.
    to_subscribe: Option<UnboundedReceiver<SessionId>>,
    tasks: JoinSet<HubEvent>,
    change_reads: changes::ChangeReads,
    ended: Vec<SessionSummary>,
    /// The command line's prompt, while the first screen asks what is to run it.
    waiting_prompt: Option<String>,
}

struct AttachedSession {
    outbox: UnboundedSender<ClientMessage>,
    has_started_process: bool,
    /// The screen has let go of the session, so it is not followed once the connection closes.
    is_leaving: bool,
}

/// What one of the hub's tasks came to.
enum HubEvent {
    Connected { connection: Connection, first_action: Option<Action> },
    WatchOnly { session: SessionId, reason: String },
    Parted { session: SessionId, parting: Parting },
    Unsubscribed { session: SessionId, was_refused: bool },
    Done(anyhow::Result<()>),
}

impl Hub {
    pub fn new(launch: Launch, directory: SessionDirectory, screen: Sender<Update>) -> Self {
        let (updates, local_updates) = unbounded_channel();
        Self {
            monitor: Monitor::new(directory.clone(), updates.clone()),
            attached: HashMap::new(),
            demos: HashMap::new(),
            to_subscribe: None,
            tasks: JoinSet::new(),
            change_reads: changes::ChangeReads::default(),
            ended: Vec::new(),
            waiting_prompt: None,
            launch,
            directory,
            screen,
            updates,
            local_updates,
        }
    }

    /// A way for the screen's other helpers to send it updates.
    pub fn updates(&self) -> UnboundedSender<Update> {
        self.updates.clone()
    }

    /// Has the screen told of every live session from now on, and lets the guards act on each.
    pub fn follow_board(&mut self) {
        if self.to_subscribe.is_none() {
            let (sender, to_subscribe) = unbounded_channel();
            self.monitor.follow_board(sender);
            self.to_subscribe = Some(to_subscribe);
        }
    }

    /// Opens the first session, new or saved. Its error is returned, so that it can go to the command line.
    pub async fn open_first(&mut self, saved: Option<SessionId>, prompt: Option<String>) -> anyhow::Result<()> {
        let first_action = prompt.map(|text| Action::Say { agent: AgentId::main(), text });
        let event = match saved {
            Some(id) => self.attach_or_resume(id, self.launch.options.clone(), first_action).await,
            None => self.start_new(self.launch.environment.cwd.clone(), first_action).await,
        };
        self.handle(event)
    }

    /// Gives the prompt to the first new session that the screen starts without one.
    pub fn keep_prompt(&mut self, prompt: Option<String>) {
        self.waiting_prompt = prompt;
    }

    /// Carries out commands until the screen lets go of its handle.
    pub async fn run(&mut self, mut commands: UnboundedReceiver<Command>) {
        loop {
            let screen = self.screen.clone();
            let next_local = async { Some((screen.reserve().await.ok()?, self.local_updates.recv().await?)) };
            let next_to_subscribe = async { self.to_subscribe.as_mut()?.recv().await };
            let outcome = tokio::select! {
                biased;
                command = commands.recv() => match command {
                    Some(command) => self.route(command),
                    None => return,
                },
                Some(event) = self.tasks.join_next() => event.context("the hub failed").and_then(|event| self.handle(event)),
                Some(session) = next_to_subscribe => {
                    self.tasks.spawn(self.subscribe(session));
                    Ok(())
                }
                Some((room, update)) = next_local => {
                    // The monitor may still tell of a session that has just been attached, which would garble it.
                    if !matches!(&update, Update::Session { session, .. } if self.attached.contains_key(session)) {
                        room.send(update);
                    }
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                self.notify(Level::Error, format!("{error:#}"));
            }
        }
    }

    /// Leaves every session, and returns those that have ended while the screen had them open.
    pub async fn leave(mut self, leaving: Leaving) -> Vec<SessionSummary> {
        let stops_on_hangup = self.launch.preferences.detach.on_hangup == OnHangup::Stop;
        for attachment in self.attached.values_mut() {
            attachment.leave(match leaving {
                Leaving::Terminated if attachment.has_started_process => Departure::EndIfAlone,
                Leaving::HungUp if stops_on_hangup => Departure::EndIfAlone,
                _ => Departure::Detach,
            });
        }
        for (_, demo) in self.demos.drain() {
            demo.shutdown().await;
        }
        let partings = async {
            while !self.attached.is_empty()
                && let Some(event) = self.tasks.join_next().await
            {
                if let Ok(HubEvent::Parted { session, parting }) = event {
                    self.part(&session, parting);
                }
            }
        };
        let _ = tokio::time::timeout(LEAVING_PATIENCE, partings).await;
        self.ended
    }

    pub fn route(&mut self, command: Command) -> anyhow::Result<()> {
        match command {
            Command::Session { session, action } => self.act(session, action),
            Command::New { folder, prompt } => {
                let folder = self.folder(folder.as_deref())?;
                let prompt = prompt.or_else(|| self.waiting_prompt.take());
                let first_action = prompt.map(|text| Action::Say { agent: AgentId::main(), text });
                self.tasks.spawn(self.start_new(folder, first_action));
            }
            Command::Demo => {
                let demo = RunningSession::open(self.launch.clone(), Target::Demo, self.updates.clone())?;
                self.send(Update::Show(demo.id().clone()));
                self.demos.insert(demo.id().clone(), demo);
            }
            Command::Resume(id) | Command::Watch(id) if self.holds(&id) => self.send(Update::Show(id)),
            Command::Resume(id) => self.resume(id, None),
            Command::Unwatch(id) => self.let_go(id, Departure::Detach),
            Command::End(id) if self.holds(&id) => self.let_go(id, Departure::End),
            Command::End(id) => {
                let directory = self.directory.clone();
                self.tasks.spawn_blocking(move || HubEvent::Done(directory.end(id.as_str()).map(drop)));
            }
            Command::OpenBoard { .. } => {
                self.follow_board();
                self.monitor.send(command);
            }
            Command::LoadChanges { session, share } => self.load_changes(session, share),
            command => self.monitor.send(command),
        }
        Ok(())
    }

    fn holds(&self, id: &SessionId) -> bool {
        self.demos.contains_key(id) || self.attached.get(id).is_some_and(|attachment| !attachment.is_leaving)
    }

    fn act(&mut self, session: SessionId, action: Action) {
        if let Some(attachment) = self.attached.get(&session) {
            let _ = attachment.outbox.send(ClientMessage::Act(action));
        } else if let Some(demo) = self.demos.get(&session) {
            demo.send(action);
        } else if action == Action::ResumeInterrupted {
            self.resume(session, Some(action));
        } else if matches!(action, Action::Answer { .. }) && self.directory.store().is_live(&session) {
            self.tasks.spawn(self.visit(session, action));
        } else {
            self.monitor.send(Command::Session { session, action });
        }
    }

    fn let_go(&mut self, id: SessionId, departure: Departure) {
        if let Some(attachment) = self.attached.get_mut(&id) {
            attachment.leave(departure);
        } else if let Some(demo) = self.demos.remove(&id) {
            tokio::spawn(demo.shutdown());
        } else {
            self.monitor.send(Command::Unwatch(id));
        }
    }

    /// The folder for a new session, as the user wrote it.
    fn folder(&self, written: Option<&str>) -> anyhow::Result<PathBuf> {
        let folder = self.launch.environment.path(written.map(str::trim).filter(|it| !it.is_empty()).unwrap_or("."));
        ensure!(folder.is_dir(), "there is no folder {}; make it first, or give another", folder.display());
        Ok(folder.canonicalize()?)
    }

    fn hello(&self) -> Hello {
        Hello::Screen {
            ssh_auth_sock: self.launch.environment.var("SSH_AUTH_SOCK").map(String::from),
            stop_on_hangup: self.launch.preferences.detach.on_hangup == OnHangup::Stop,
        }
    }

    /// The command line's options for a session in `folder`.
    fn options_for(&self, folder: &Path) -> SessionOptions {
        let mut options = self.launch.options.clone();
        // `--trust` vouches for the project that brood was started in, and for no other.
        let there = Environment { cwd: folder.into(), ..self.launch.environment.clone() };
        options.flags.trust &= there.project_root() == self.launch.environment.project_root();
        options
    }

    /// Opens a session that the user has picked on the screen, and so may be any project's.
    fn resume(&mut self, session: SessionId, first_action: Option<Action>) {
        let store = self.directory.store();
        let listing = store.saved(&session).and_then(|saved| store.head(&saved)).unwrap_or_default();
        let options = self.options_for(Path::new(&listing.cwd));
        self.tasks.spawn(self.attach_or_resume(session, options, first_action));
    }

    fn start_new(&self, folder: PathBuf, first_action: Option<Action>) -> impl Future<Output = HubEvent> + use<> {
        let options = self.options_for(&folder);
        let hello = self.hello();
        async move {
            match Connection::start(&folder, &StartRequest { target: Target::New, options }, &hello).await {
                Ok(connection) => HubEvent::Connected { connection, first_action },
                Err(error) => HubEvent::Done(Err(error)),
            }
        }
    }

    fn attach_or_resume(
        &self,
        session: SessionId,
        options: SessionOptions,
        first_action: Option<Action>,
    ) -> impl Future<Output = HubEvent> + use<> {
        let (store, hello) = (self.directory.store().clone(), self.hello());
        let folder = self.launch.environment.cwd.clone();
        async move {
            match Connection::attach_or_resume(&store, &folder, &session, &options, &hello).await {
                Ok(connection) => HubEvent::Connected { connection, first_action },
                Err(AttachError::WatchOnly(reason)) if first_action.is_none() => {
                    HubEvent::WatchOnly { session, reason }
                }
                Err(error) => HubEvent::Done(Err(error.into())),
            }
        }
    }

    /// Sends one action to a running session without attaching to it, as the board does with an answer.
    fn visit(&self, session: SessionId, action: Action) -> impl Future<Output = HubEvent> + use<> {
        let (store, updates) = (self.directory.store().clone(), self.updates.clone());
        let visit = async move {
            let mut connection = Connection::attach(&store, &session, &Hello::Visitor).await?;
            connection.act(action).await?;
            connection.leave(Departure::Detach).await?;
            while let Ok(message) = connection.receive().await {
                match message {
                    ServerMessage::Update(notice) => _ = updates.send(*notice),
                    ServerMessage::Refused(reason) => anyhow::bail!(reason),
                    _ => {}
                }
            }
            Ok(())
        };
        async move { HubEvent::Done(visit.await) }
    }

    fn subscribe(&self, session: SessionId) -> impl Future<Output = HubEvent> + use<> {
        let (store, screen) = (self.directory.store().clone(), self.screen.clone());
        async move {
            let was_refused = !subscription::relay_rows(&store, &session, &screen).await;
            HubEvent::Unsubscribed { session, was_refused }
        }
    }

    fn handle(&mut self, event: HubEvent) -> anyhow::Result<()> {
        match event {
            HubEvent::Connected { connection, first_action } => self.adopt(connection, first_action),
            HubEvent::WatchOnly { session, reason } => {
                self.monitor.send(Command::Watch(session));
                let text =
                    format!("Watching only, as {reason}. You can pause and stop; `brood end` lets you resume it here.");
                self.notify(Level::Warning, text);
            }
            HubEvent::Parted { session, parting } => self.part(&session, parting),
            HubEvent::Unsubscribed { session, was_refused } => self.monitor.note_unsubscribed(session, was_refused),
            HubEvent::Done(outcome) => return outcome,
        }
        Ok(())
    }

    fn adopt(&mut self, connection: Connection, first_action: Option<Action>) {
        let session = connection.session().clone();
        // A key pressed twice connects twice. The second connection is dropped, with its action.
        if self.attached.contains_key(&session) {
            return self.send(Update::Show(session));
        }
        self.monitor.unwatch(&session);
        let (outbox, queue) = unbounded_channel();
        if let Some(action) = first_action {
            let _ = outbox.send(ClientMessage::Act(action));
        }
        let has_started_process = connection.has_started_process();
        self.attached.insert(session.clone(), AttachedSession { outbox, has_started_process, is_leaving: false });
        let screen = self.screen.clone();
        self.tasks.spawn(async move { HubEvent::Parted { session, parting: connection.relay(queue, screen).await } });
    }

    /// Forgets a connection that has closed. If the screen still shows its session, the monitor takes that over.
    fn part(&mut self, session: &SessionId, parting: Parting) {
        let Some(attachment) = self.attached.remove(session) else { return };
        if !attachment.is_leaving {
            let capabilities = Capabilities::none("The process of this session has ended; /new starts another");
            self.send(Update::Session { session: session.clone(), change: Change::Capabilities(capabilities) });
            self.monitor.send(Command::Follow(session.clone()));
            match parting {
                Parting::Lost => self.notify(Level::Warning, "The session's process ended unexpectedly.".into()),
                _ => self.notify(Level::Info, "The session was ended from outside this screen.".into()),
            }
        }
        if let Parting::Ended(Some(summary)) = parting {
            self.ended.retain(|earlier| earlier.id != summary.id);
            self.ended.push(summary);
        }
    }

    fn notify(&self, level: Level, text: String) {
        self.send(Update::Toast { level, text });
    }

    fn send(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}

impl AttachedSession {
    fn leave(&mut self, departure: Departure) {
        if !std::mem::replace(&mut self.is_leaving, true) {
            let _ = self.outbox.send(ClientMessage::Leave(departure));
        }
    }
}
