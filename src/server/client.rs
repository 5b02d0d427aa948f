//! One connection to a session's process: the tasks that read and write it, and its bounded queue.

use std::{
    collections::HashSet,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{
        Notify,
        mpsc::{Sender, UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    pace::UrgentSocket,
    protocol::{
        Change, Update,
        socket::{self as wire, ClientMessage, Greeting, Hello, LONGEST_CLIENT_LINE, ServerMessage},
    },
    session::{AgentId, Delta, Entry, Event, Record, SessionId},
    socket::{self, Peer},
};

/// About how many bytes may wait for a client. Past that it gets nothing more until it has read them.
const QUEUE_LIMIT: usize = 8 << 20;
/// What a message counts for beyond its text.
const MESSAGE_WEIGHT: usize = 256;
/// What a whole session or transcript counts for. Its true size would put a client behind merely for attaching.
const BULK_WEIGHT: usize = QUEUE_LIMIT / 32;
/// The pause after a write, so that a busy session wakes its screen once for many changes.
const WRITE_PAUSE: Duration = Duration::from_millis(15);
/// How long a new connection may take to say hello.
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_HELLO: u64 = 16 << 10;

pub type ClientId = u64;

/// A connection whose greeting has been answered.
pub struct Greeted {
    reader: BufReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
    peer: Peer,
    hello: Hello,
}

impl Greeted {
    /// Greets a connection that the socket accepted.
    pub async fn accept(stream: UnixStream) -> io::Result<Self> {
        let peer = socket::identify(&stream).await?;
        let (reader, writer) = stream.into_split();
        tokio::time::timeout(HELLO_PATIENCE, Self::greet(BufReader::new(reader), writer, peer)).await?
    }

    pub async fn greet(
        mut reader: BufReader<OwnedReadHalf>,
        mut writer: OwnedWriteHalf,
        peer: Peer,
    ) -> io::Result<Self> {
        wire::write_line(&mut writer, &Greeting::current()).await?;
        let hello = wire::read_line(&mut reader, LONGEST_HELLO).await?;
        Ok(Self { reader, writer, peer, hello })
    }

    pub fn is_subscriber(&self) -> bool {
        self.hello == Hello::Subscriber
    }

    pub fn into_halves(self) -> (BufReader<OwnedReadHalf>, OwnedWriteHalf) {
        (self.reader, self.writer)
    }

    pub async fn refuse(mut self, reason: String) -> io::Result<()> {
        wire::write_line(&mut self.writer, &ServerMessage::Refused(reason)).await
    }
}

/// What a client's tasks tell the session's loop.
pub enum ClientEvent {
    Message(ClientMessage),
    /// The client had fallen behind, and has now read all that was queued.
    CaughtUp,
    /// The connection closed, or carried something that is no message.
    Lost,
}

enum Outgoing {
    Message {
        message: ServerMessage,
        weight: usize,
    },
    /// Nothing was queued after this, as the queue was full.
    Gap,
}

pub struct SessionClient {
    peer: Peer,
    hello: Hello,
    queue: UnboundedSender<Outgoing>,
    queued_weight: Arc<AtomicUsize>,
    /// Ends the writer's pause. An agent's start does not wait, since the user's next key may be meant for that agent.
    agent_started: Arc<Notify>,
    is_behind: bool,
    /// The agents whose transcripts the client has asked for. It gets the entries and replies of no others.
    transcripts: HashSet<AgentId>,
    /// The transcripts among those that the engine has yet to send.
    awaited: Vec<AgentId>,
    _reader: AbortOnDropHandle<()>,
    writer: AbortOnDropHandle<io::Result<()>>,
}

impl SessionClient {
    pub fn start(id: ClientId, greeted: Greeted, events: &Sender<(ClientId, ClientEvent)>) -> Self {
        let Greeted { reader, writer, peer, hello } = greeted;
        let (queue, outgoing) = unbounded_channel();
        let queued_weight = Arc::new(AtomicUsize::new(0));
        let agent_started = Arc::new(Notify::new());
        let writing = write(id, writer, outgoing, queued_weight.clone(), agent_started.clone(), events.clone());
        Self {
            peer,
            hello,
            queue,
            queued_weight,
            agent_started,
            is_behind: false,
            transcripts: HashSet::new(),
            awaited: Vec::new(),
            _reader: AbortOnDropHandle::new(tokio::spawn(read(id, reader, events.clone()))),
            writer: AbortOnDropHandle::new(tokio::spawn(writing)),
        }
    }

    pub fn peer(&self) -> Peer {
        self.peer
    }

    pub fn hello(&self) -> &Hello {
        &self.hello
    }

    pub fn is_screen(&self) -> bool {
        matches!(self.hello, Hello::Screen { .. })
    }

    /// Whether the user is looking through this client.
    pub fn is_attached(&self) -> bool {
        self.is_screen() && self.peer == Peer::User
    }

    /// Queues a message whether or not the client is behind. This is for the few that a snapshot would not replace.
    pub fn send(&self, message: ServerMessage) {
        // Only a client that sends refused actions without ever reading could pass this second limit.
        if self.queued_weight.load(Ordering::Relaxed) < 2 * QUEUE_LIMIT || !matches!(message, ServerMessage::Refused(_))
        {
            self.enqueue(message, MESSAGE_WEIGHT);
        }
    }

    /// Queues the session as it is now, in place of all that the client may have missed.
    pub fn send_snapshot(&mut self, snapshot: impl Iterator<Item = Update>) {
        self.is_behind = false;
        self.transcripts.clear();
        self.awaited.clear();
        for update in snapshot {
            if matches!(&update, Update::Session { change, .. } if !self.is_wanted(change)) {
                continue;
            }
            let weight = weight(&update);
            self.enqueue(ServerMessage::Update(update.into()), weight);
        }
    }

    /// Passes on the agent's entries and deltas from now on, beginning with its reply so far.
    pub fn expect_transcript(&mut self, session: &SessionId, agent: &AgentId, in_flight: &[Delta]) {
        self.awaited.push(agent.clone());
        if self.transcripts.insert(agent.clone()) {
            for delta in in_flight.iter().filter(|delta| !matches!(delta, Delta::Output { .. })) {
                self.offer_delta(session, agent, delta.clone());
            }
        }
    }

    /// The client will not hear the rest of the agent's reply, so it is told to drop the start.
    pub fn forget_transcript(&mut self, session: &SessionId, agent: &AgentId) {
        self.offer_delta(session, agent, Delta::Discard);
        self.transcripts.remove(agent);
    }

    /// Queues an update, if it is for this client and the client is keeping up.
    pub fn offer(&mut self, update: &Update) {
        if self.is_behind {
            return;
        }
        let Some(update) = self.own_share(update) else { return };
        if self.queued_weight.load(Ordering::Relaxed) > QUEUE_LIMIT {
            self.is_behind = true;
            let _ = self.queue.send(Outgoing::Gap);
            return;
        }
        if let Update::Session { change: Change::Record(Record { event: Event::Spawned(_), .. }), .. } = update {
            self.agent_started.notify_waiters();
        }
        let weight = weight(&update);
        self.enqueue(ServerMessage::Update(update.into()), weight);
    }

    /// Sends a last message, and returns once the client has taken all that is queued or `patience` has passed.
    pub async fn close(self, last: ServerMessage, patience: Duration) {
        self.send(last);
        drop(self.queue);
        let _ = tokio::time::timeout(patience, self.writer).await;
    }

    fn offer_delta(&mut self, session: &SessionId, agent: &AgentId, delta: Delta) {
        self.offer(&Update::Session {
            session: session.clone(),
            change: Change::Delta { agent: agent.clone(), delta },
        });
    }

    fn own_share(&mut self, update: &Update) -> Option<Update> {
        let Update::Session { change, .. } = update else { return Some(update.clone()) };
        if !self.is_screen() {
            return None;
        }
        match change {
            Change::Transcript { agent, .. } => {
                let place = self.awaited.iter().position(|awaited| awaited == agent)?;
                self.awaited.swap_remove(place);
            }
            _ if !self.is_wanted(change) => return None,
            _ => {}
        }
        Some(update.clone())
    }

    fn is_wanted(&self, change: &Change) -> bool {
        match change {
            // The tree shows the output of commands.
            Change::Delta { delta: Delta::Output { .. }, .. } => true,
            Change::Delta { agent, .. } | Change::Entry { agent, .. } => self.transcripts.contains(agent),
            _ => true,
        }
    }

    fn enqueue(&self, message: ServerMessage, weight: usize) {
        self.queued_weight.fetch_add(weight, Ordering::Relaxed);
        // The queue closes only when writing has failed, and the reading task reports that.
        let _ = self.queue.send(Outgoing::Message { message, weight });
    }
}

/// About how much memory an update holds while it waits.
fn weight(update: &Update) -> usize {
    let Update::Session { change, .. } = update else { return MESSAGE_WEIGHT };
    let text_length = match change {
        Change::Opened { .. } | Change::Transcript { .. } | Change::Records(_) => return BULK_WEIGHT,
        Change::Delta { delta: Delta::Text(text) | Delta::Thinking(text) | Delta::Output { text, .. }, .. } => {
            text.len()
        }
        Change::Entry { entry: Entry::Message(message), .. } => message.estimated_tokens() as usize * 4,
        Change::Entry { entry: Entry::Report { text, .. }, .. } => text.len(),
        _ => 0,
    };
    MESSAGE_WEIGHT + text_length
}

async fn read(id: ClientId, mut reader: BufReader<OwnedReadHalf>, events: Sender<(ClientId, ClientEvent)>) {
    let _urgent = UrgentSocket::new(reader.get_ref().as_ref());
    while let Ok(message) = wire::read_line(&mut reader, LONGEST_CLIENT_LINE).await {
        let _ = events.send((id, ClientEvent::Message(message))).await;
    }
    let _ = events.send((id, ClientEvent::Lost)).await;
}

async fn write(
    id: ClientId,
    mut writer: OwnedWriteHalf,
    mut queue: UnboundedReceiver<Outgoing>,
    queued_weight: Arc<AtomicUsize>,
    agent_started: Arc<Notify>,
    events: Sender<(ClientId, ClientEvent)>,
) -> io::Result<()> {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, usize::MAX).await > 0 {
        // The wait begins here, so that a start during the write counts too.
        let next_start = agent_started.notified();
        let mut messages = Vec::with_capacity(batch.len());
        let mut total_weight = 0;
        let mut has_gap = false;
        for outgoing in std::mem::take(&mut batch) {
            match outgoing {
                Outgoing::Message { message, weight } => {
                    messages.push(message);
                    total_weight += weight;
                }
                Outgoing::Gap => has_gap = true,
            }
        }
        let encode = move || {
            let mut lines = Vec::new();
            messages.iter().try_for_each(|message| wire::encode(message, &mut lines)).map(|()| lines)
        };
        // This task shares the agents' thread, so a large batch is encoded on another.
        let lines = if total_weight < BULK_WEIGHT { encode()? } else { tokio::task::spawn_blocking(encode).await?? };
        writer.write_all(&lines).await?;
        queued_weight.fetch_sub(total_weight, Ordering::Relaxed);
        if has_gap {
            let _ = events.send((id, ClientEvent::CaughtUp)).await;
        }
        if !queue.is_closed() {
            let _ = tokio::time::timeout(WRITE_PAUSE, next_start).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;
    use crate::session::Spawn;

    /// A screen as its server has it, the screen's end of the socket, and what the server's loop would hear of it.
    async fn screen() -> (SessionClient, UnixStream, mpsc::Receiver<(ClientId, ClientEvent)>) {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let hello = Hello::Screen { ssh_auth_sock: None, stop_on_hangup: false };
        wire::write_line(&mut theirs, &hello).await.unwrap();
        let (events, inbox) = mpsc::channel(1);
        let (reader, writer) = ours.into_split();
        let greeted = Greeted::greet(BufReader::new(reader), writer, Peer::User).await.unwrap();
        (SessionClient::start(1, greeted, &events), theirs, inbox)
    }

    #[tokio::test]
    async fn a_screen_hears_a_reply_from_its_start_and_only_while_it_has_the_transcript() {
        let (mut client, theirs, _inbox) = screen().await;
        let (session, agent) = (SessionId::new("one"), AgentId::new("child"));
        let text = |text: &str| Delta::Text(text.into());
        let output = Delta::Output { call: "1".into(), text: "ok".into() };
        let update =
            |delta| Update::Session { session: session.clone(), change: Change::Delta { agent: agent.clone(), delta } };
        client.send_snapshot([output.clone(), text("One ")].into_iter().map(update));
        client.offer(&update(text("two ")));
        for _ in 0..2 {
            client.expect_transcript(&session, &agent, &[output.clone(), text("One two ")]);
        }
        client.offer(&update(text("three ")));
        client.forget_transcript(&session, &agent);
        client.offer(&update(text("four")));
        client.close(ServerMessage::Detached, Duration::MAX).await;

        let (mut reader, mut heard) = (BufReader::new(theirs), Vec::new());
        wire::read_line::<Greeting>(&mut reader, u64::MAX).await.unwrap();
        while let ServerMessage::Update(update) = wire::read_line(&mut reader, u64::MAX).await.unwrap() {
            if let Update::Session { change: Change::Delta { delta, .. }, .. } = *update {
                heard.push(delta);
            }
        }
        assert_eq!(heard, [output, text("One two "), text("three "), Delta::Discard]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_agents_start_is_written_without_the_pause() {
        let (mut client, _theirs, _inbox) = screen().await;
        let started = Event::Spawned(Spawn::default());
        for (event, is_written) in [(Event::Alive, true), (Event::Alive, false), (started, true)] {
            let change = Change::Record(Record { at: 0, agent: AgentId::new("child"), event });
            client.offer(&Update::Session { session: SessionId::new("one"), change });
            // The paused clock moves only once the writer has done all that it can.
            tokio::time::sleep(WRITE_PAUSE / 10).await;
            assert_eq!(client.queued_weight.load(Ordering::Relaxed) == 0, is_written);
        }
    }

    #[tokio::test]
    async fn a_client_that_does_not_read_is_queued_a_bounded_amount_and_asks_for_a_snapshot_once_it_does() {
        let (mut client, mut theirs, mut inbox) = screen().await;
        client.expect_transcript(&SessionId::new("one"), &AgentId::main(), &[]);
        let change = Change::Delta { agent: AgentId::main(), delta: Delta::Text("x".repeat(1 << 20)) };
        let update = Update::Session { session: SessionId::new("one"), change };
        for _ in 0..100 {
            client.offer(&update);
            tokio::task::yield_now().await;
        }
        assert!(client.is_behind && client.queued_weight.load(Ordering::Relaxed) < QUEUE_LIMIT + (2 << 20));

        tokio::spawn(async move { tokio::io::copy(&mut theirs, &mut tokio::io::sink()).await });
        assert!(matches!(inbox.recv().await, Some((1, ClientEvent::CaughtUp))));
        assert_eq!(client.queued_weight.load(Ordering::Relaxed), 0);
    }
}
