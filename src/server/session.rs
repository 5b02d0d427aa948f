//! The loop of a session's process: actions from clients to the engine, updates back, and the decision to end.

use std::{collections::BTreeMap, fs, io, time::Duration};

use tokio::{
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
    sync::mpsc::{self, Receiver, Sender, UnboundedReceiver},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{
    client::{ClientEvent, ClientId, Greeted, SessionClient},
    engine::RunningSession,
    notification::Notifier,
    row::RowPublisher,
    ssh_agent::SshAgentLink,
};
use crate::{
    pace::{self, UrgentSocket},
    protocol::{
        Action, Capabilities, Capability, Change, SessionReplica, Update,
        socket::{ClientMessage, Departure, Hello, ServerMessage},
    },
    session::{AgentId, Event, Level, format},
    socket::{self, Peer},
    store::Store,
};

/// How many of the clients' messages may wait for the loop before their sockets are no longer read.
const EVENT_QUEUE: usize = 64;
/// How many connections may be open, or be waiting to say hello, at once.
const MOST_CLIENTS: usize = 64;
/// How many updates are passed on before the clients are heard again.
const BATCH: usize = 512;
/// How many warnings and returned prompts are kept for the next screen while none is attached.
const MOST_UNHEARD: usize = 32;
/// How soon to look again whether a session that has begun is on disk, which it must be before it can have a socket.
const LISTEN_RETRY: Duration = Duration::from_millis(250);
/// How long a leaving client may take to read its last message.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);
/// How long a process that has nothing left to do waits for its `Notification` hooks.
const NOTIFICATION_PATIENCE: Duration = Duration::from_secs(10);
const NOT_FOR_AGENTS: &str = "An agent started this process, so it may only look, pause and stop";

pub struct SessionServer {
    engine: RunningSession,
    store: Store,
    replica: SessionReplica,
    row: RowPublisher,
    notifier: Notifier,
    /// Whether other processes have been told of this one, which happens once the session is on disk.
    is_announced: bool,
    listener: Option<(UnixListener, UrgentSocket)>,
    ssh_agent: Option<SshAgentLink>,
    /// `[detach] max_usd`, or `None` for no cap.
    max_detached_usd: Option<f64>,
    is_capped: bool,
    clients: BTreeMap<ClientId, SessionClient>,
    last_client: ClientId,
    /// The client that acted last, which is where a returned prompt or a new agent file belongs.
    last_actor: Option<ClientId>,
    /// The clients that asked to leave and are told when the session has ended.
    leaving: Vec<SessionClient>,
    unheard: Vec<Update>,
    /// Work has been asked for or has begun, and the engine has not said `Settled` since.
    is_unsettled: bool,
    is_ending: bool,
}

impl SessionServer {
    pub fn new(
        engine: RunningSession,
        store: Store,
        ssh_agent: Option<SshAgentLink>,
        max_detached_usd: Option<f64>,
        row: RowPublisher,
        notifier: Notifier,
    ) -> Self {
        Self {
            engine,
            store,
            replica: SessionReplica::default(),
            row,
            notifier,
            listener: None,
            ssh_agent,
            max_detached_usd,
            is_capped: false,
            is_announced: false,
            clients: BTreeMap::new(),
            last_client: 0,
            last_actor: None,
            leaving: Vec::new(),
            unheard: Vec::new(),
            is_unsettled: false,
            is_ending: false,
        }
    }

    /// Serves the client that started this process, and any that follow, until the session ends.
    pub async fn run(mut self, first: Greeted, mut updates: UnboundedReceiver<Update>) -> io::Result<()> {
        // An engine first sends the session as it was saved, and no client is served before that.
        while let Some(update) = updates.recv().await {
            let is_opened = matches!(update, Update::Session { change: Change::Opened { .. }, .. });
            self.publish(update);
            if is_opened {
                break;
            }
        }
        while let Ok(update) = updates.try_recv() {
            self.publish(update);
        }
        let (events, inbox) = mpsc::channel(EVENT_QUEUE);
        self.admit(first, &events);
        self.refresh_row();
        let served = self.serve(&mut updates, &events, inbox).await;
        self.end(updates).await;
        served
    }

    async fn serve(
        &mut self,
        updates: &mut UnboundedReceiver<Update>,
        events: &Sender<(ClientId, ClientEvent)>,
        mut inbox: Receiver<(ClientId, ClientEvent)>,
    ) -> io::Result<()> {
        let mut terminated = signal(SignalKind::terminate())?;
        let mut interrupted = signal(SignalKind::interrupt())?;
        let mut hung_up = signal(SignalKind::hangup())?;
        let mut greetings = JoinSet::new();
        let mut batch = Vec::new();
        while !self.is_ending && self.is_wanted() {
            self.listen();
            let awaits_disk = !self.is_announced && !self.replica.session.main().runs.is_empty();
            let due = self.row.due().into_iter().chain(self.notifier.due()).min();
            tokio::select! {
                biased;
                _ = terminated.recv() => break,
                _ = interrupted.recv() => break,
                _ = hung_up.recv() => break,
                Some((id, event)) = inbox.recv() => {
                    pace::hurry();
                    self.handle(id, event);
                }
                Some(greeted) = greetings.join_next() => {
                    if let Ok(Ok(greeted)) = greeted {
                        self.admit(greeted, events);
                    }
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.refresh_row(),
                count = updates.recv_many(&mut batch, BATCH) => {
                    self.is_ending |= count == 0;
                    for update in batch.drain(..) {
                        self.publish(update);
                    }
                }
                stream = accept(self.listener.as_ref().map(|(listener, _)| listener)) => {
                    pace::hurry();
                    if self.clients.len() + greetings.len() < MOST_CLIENTS {
                        greetings.spawn(Greeted::accept(stream));
                    }
                }
                () = tokio::time::sleep(LISTEN_RETRY), if awaits_disk => {}
            }
        }
        if !self.is_ending {
            self.refresh_row();
        }
        Ok(())
    }

    /// Brings the board up to date, and calls the user if that is due.
    fn refresh_row(&mut self) {
        let (earlier, row) = self.row.refresh(&self.replica, self.screens());
        self.notifier.note(&earlier, &row);
        self.notifier.send_if_due(&self.replica.session);
    }

    /// Whether the process has a reason to live: a client of the user's, or work.
    fn is_wanted(&self) -> bool {
        self.is_at_work() || self.clients.values().any(|client| client.peer() == Peer::User)
    }

    /// An agent that waits for the user, or is paused, counts as at work.
    fn is_at_work(&self) -> bool {
        self.is_unsettled || self.replica.session.has_work()
    }

    fn screens(&self) -> usize {
        self.clients.values().filter(|client| client.is_attached()).count()
    }

    /// Opens the socket as soon as the session is on disk. Until then only the first client knows of the session.
    fn listen(&mut self) {
        if self.is_announced || !self.engine.is_saved() {
            return;
        }
        self.is_announced = true;
        // The presence comes first, so that a client that finds no socket yet knows to wait for one.
        self.engine.announce(Some(self.screens()));
        let listening = socket::listen(&self.store.socket_path(self.engine.id()));
        match listening.and_then(|listener| Ok((UrgentSocket::new(&listener)?, listener))) {
            Ok((urgent, listener)) => self.listener = Some((listener, urgent)),
            Err(error) => {
                self.engine.announce(None);
                let text = format!("No other screen can attach, as the session's socket cannot be made: {error}");
                self.publish(Update::Toast { level: Level::Warning, text });
            }
        }
        self.record_screens();
        for client in self.clients.values() {
            client.send(ServerMessage::Listed);
        }
    }

    fn admit(&mut self, greeted: Greeted, events: &Sender<(ClientId, ClientEvent)>) {
        if greeted.is_subscriber() {
            self.row.subscribe(greeted);
            return self.refresh_row();
        }
        self.row.mark_stale();
        self.last_client += 1;
        let mut client = SessionClient::start(self.last_client, greeted, events);
        client.send(ServerMessage::Ready(self.engine.id().clone()));
        if self.is_announced {
            client.send(ServerMessage::Listed);
        }
        if client.is_screen() {
            client.send_snapshot(self.snapshot(client.peer()));
            client.send(ServerMessage::Update(Update::Show(self.engine.id().clone()).into()));
        }
        let is_attached = client.is_attached();
        if is_attached {
            for update in self.unheard.drain(..) {
                client.send(ServerMessage::Update(update.into()));
            }
            if let (Some(link), Hello::Screen { ssh_auth_sock: Some(socket), .. }) = (&self.ssh_agent, client.hello())
                && let Err(error) = link.point_at(socket)
            {
                tracing::warn!("cannot point the session at this screen's ssh agent: {error}");
            }
        }
        self.clients.insert(self.last_client, client);
        if is_attached {
            self.lift_cap();
            self.record_screens();
        }
    }

    /// The session as it is now, as the updates that rebuild it on a screen.
    fn snapshot(&self, peer: Peer) -> impl Iterator<Item = Update> + use<> {
        let mut changes = self.replica.snapshot();
        if peer == Peer::Agent {
            let may = [Capability::Stop, Capability::StopMain, Capability::Pause];
            changes.push(Change::Capabilities(Capabilities::none(NOT_FOR_AGENTS).with(may)));
        }
        let session = self.engine.id().clone();
        changes.into_iter().map(move |change| Update::Session { session: session.clone(), change })
    }

    fn handle(&mut self, id: ClientId, event: ClientEvent) {
        match event {
            ClientEvent::Message(ClientMessage::Act(action)) => self.act(id, action),
            ClientEvent::Message(ClientMessage::Leave(departure)) => self.dismiss(id, departure),
            ClientEvent::CaughtUp => {
                if let Some(mut client) = self.clients.remove(&id) {
                    client.send_snapshot(self.snapshot(client.peer()));
                    self.clients.insert(id, client);
                }
            }
            ClientEvent::Lost => {
                let Some(client) = self.clients.get(&id) else { return };
                let stops =
                    client.is_attached() && matches!(client.hello(), Hello::Screen { stop_on_hangup: true, .. });
                self.dismiss(id, if stops { Departure::EndIfAlone } else { Departure::Detach });
            }
        }
    }

    fn act(&mut self, id: ClientId, action: Action) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        if client.peer() == Peer::Agent && !action.only_looks_or_stops() || matches!(action, Action::SetDetachedCap(_))
        {
            return client.send(ServerMessage::Refused(NOT_FOR_AGENTS.into()));
        }
        if let Action::LoadTranscript(agent) | Action::LoadEarlier { agent, .. } = &action {
            client.expect_transcript(self.engine.id(), agent, self.replica.in_flight(agent));
        }
        if let Action::UnloadTranscript(agent) = &action {
            return client.forget_transcript(self.engine.id(), agent);
        }
        if !action.only_looks_or_stops() {
            self.last_actor = Some(id);
        }
        if action.asks_for_work() {
            self.is_unsettled = true;
            self.set_cap();
        }
        self.engine.send(action);
    }

    fn dismiss(&mut self, id: ClientId, departure: Departure) {
        let Some(client) = self.clients.remove(&id) else { return };
        self.row.mark_stale();
        self.is_ending |= match departure {
            Departure::Detach => false,
            Departure::End => true,
            Departure::EndIfAlone => self.screens() == 0,
        };
        if self.is_ending || !self.is_wanted() {
            return self.leaving.push(client);
        }
        self.set_cap();
        self.record_screens();
        tokio::spawn(client.close(ServerMessage::Detached, CLOSING_PATIENCE));
    }

    /// Starts the count of what is spent with no screen attached, unless one is attached or the count has begun.
    fn set_cap(&mut self) {
        let session = &self.replica.session;
        if let Some(most) = self.max_detached_usd
            && self.screens() == 0
            && !self.is_capped
        {
            self.is_capped = true;
            let spent = session.main().subtree.cost_usd().unwrap_or(0.0);
            self.engine.send(Action::SetDetachedCap(Some(spent + most)));
        }
    }

    /// Ends the count. Agents that the cap has paused stay paused, so that merely looking at a runaway costs nothing.
    fn lift_cap(&mut self) {
        if !std::mem::take(&mut self.is_capped) {
            return;
        }
        if self.replica.session.is_at_detached_cap() {
            self.engine.send(Action::Pause(AgentId::main()));
            let cap = format::dollars(self.max_detached_usd.unwrap_or_default());
            let text = format!("Everything paused after spending {cap} with no screen attached. /unpause goes on.");
            self.publish(Update::Toast { level: Level::Warning, text });
        }
        self.engine.send(Action::SetDetachedCap(None));
    }

    /// Tells other processes how many screens are attached, and whether work goes on unseen.
    fn record_screens(&self) {
        if self.listener.is_none() {
            return;
        }
        let screens = self.screens();
        self.engine.announce(Some(screens));
        if (screens > 0 || self.is_at_work())
            && let Err(error) = self.store.set_unseen(self.engine.id(), screens == 0)
        {
            tracing::warn!("cannot mark the session as seen or unseen: {error}");
        }
    }

    /// Applies one of the engine's updates to the replica, and passes it to the clients that it is for.
    fn publish(&mut self, update: Update) {
        let change = match &update {
            Update::Session { change, .. } => Some(change),
            _ => None,
        };
        if let Some(change) = change {
            self.replica.apply(change);
            self.row.note(change);
        }
        match change {
            Some(Change::Settled) => self.is_unsettled = false,
            Some(Change::Record(record)) => {
                self.is_unsettled |= matches!(&record.event, Event::Status { .. }) && !record.event.ends_run();
            }
            Some(Change::Draft(_) | Change::AgentFile(_)) => return self.send_to_last_actor(update),
            _ => {}
        }
        for client in self.clients.values_mut() {
            client.offer(&update);
        }
        if matches!(update, Update::Toast { level: Level::Warning | Level::Error, .. }) && self.screens() == 0 {
            self.keep_unheard(update);
        }
    }

    fn send_to_last_actor(&mut self, update: Update) {
        let last_actor = self.last_actor.and_then(|id| self.clients.get(&id));
        match last_actor.into_iter().chain(self.clients.values()).find(|client| client.is_attached()) {
            Some(client) => client.send(ServerMessage::Update(update.into())),
            None => self.keep_unheard(update),
        }
    }

    fn keep_unheard(&mut self, update: Update) {
        if self.unheard.len() == MOST_UNHEARD {
            self.unheard.remove(0);
        }
        self.unheard.push(update);
    }

    /// Ends the session and its processes, and only then tells the clients.
    async fn end(mut self, mut updates: UnboundedReceiver<Update>) {
        // The socket goes while this process still holds the lock, as the next holder may bind its own at once.
        if self.listener.take().is_some() {
            let _ = fs::remove_file(self.store.socket_path(self.engine.id()));
        }
        let summary = self.engine.shutdown().await;
        while let Ok(update) = updates.try_recv() {
            for client in self.clients.values_mut().chain(&mut self.leaving) {
                client.offer(&update);
            }
        }
        drop(self.ssh_agent);
        let clients = self.clients.into_values().chain(self.leaving);
        let closing = clients.map(|client| client.close(ServerMessage::Ended(summary.clone()), CLOSING_PATIENCE));
        tokio::join!(futures::future::join_all(closing), self.row.close(CLOSING_PATIENCE));
        self.notifier.finish(NOTIFICATION_PATIENCE).await;
    }
}

/// The next connection. With no socket yet, this waits for ever.
async fn accept(listener: Option<&UnixListener>) -> UnixStream {
    let Some(listener) = listener else { return std::future::pending().await };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // With no descriptor to spare, accepting fails at once and again, so the loop must rest.
            Err(_) => tokio::time::sleep(LISTEN_RETRY).await,
        }
    }
}
