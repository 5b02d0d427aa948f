//! The client's end of the socket to one session's process.

use std::{
    io,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use tokio::{
    io::BufReader,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc::{Sender, UnboundedReceiver},
};

use crate::{
    config::{SessionOptions, Target},
    protocol::{
        Action, Update,
        socket::{
            self as wire, ClientMessage, Departure, Greeting, Hello, PROTOCOL_VERSION, ServerMessage, SessionSummary,
        },
    },
    server::{self, StartRequest},
    session::{Level, SessionId, format},
    store::Store,
};

/// How long a process may take to greet before it counts as stuck.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// How long to wait for the socket of a process that says it has one. The process may be starting or ending.
const SOCKET_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for a process to say whether it has a socket. One of release 0.1 never says.
const PRESENCE_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_GREETING: u64 = 4 << 10;

#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    #[error("the session is not running")]
    NotRunning,
    /// The session runs but takes no client from here. Its journal can still be watched, and its pipe stops it.
    #[error("{0}")]
    WatchOnly(String),
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

/// How a connection came to its end.
#[derive(Debug)]
pub enum Parting {
    Detached,
    Ended(Option<SessionSummary>),
    /// The session's process went without a word, as when it is killed.
    Lost,
}

pub struct Connection {
    session: SessionId,
    reader: BufReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
    has_started_process: bool,
}

impl Connection {
    /// Starts a process in `folder` and connects to it. This returns once the session is open there.
    pub async fn start(folder: &Path, request: &StartRequest, hello: &Hello) -> anyhow::Result<Self> {
        let stream = server::start(folder, request).await.context("cannot start the session's process")?;
        match Self::shake_hands(stream, hello, None).await {
            Ok(connection) => Ok(Self { has_started_process: true, ..connection }),
            Err(AttachError::NotRunning) => {
                Err(anyhow!("the session's process ended at once; `brood doctor` names the log"))
            }
            Err(AttachError::WatchOnly(_)) => Err(anyhow!("brood has been upgraded; quit and start it again")),
            Err(AttachError::Failed(error)) => Err(error),
        }
    }

    /// Connects to the process that runs a session.
    pub async fn attach(store: &Store, id: &SessionId, hello: &Hello) -> Result<Self, AttachError> {
        let began = Instant::now();
        while store.is_live(id) {
            if let Ok(stream) = server::connect(&store.socket_path(id)).await {
                match Self::shake_hands(stream, hello, Some(GREETING_PATIENCE)).await {
                    Err(AttachError::NotRunning) => {}
                    outcome => return outcome,
                }
            }
            let (patience, reason) = match store.presence(id).map(|presence| presence.screens) {
                Some(Some(_)) => (SOCKET_PATIENCE, "the session's process does not answer"),
                Some(None) => (Duration::ZERO, "the session runs under -p, which takes no screen"),
                None => (PRESENCE_PATIENCE, "an older brood runs the session in its own terminal"),
            };
            if began.elapsed() >= patience {
                return Err(AttachError::WatchOnly(reason.into()));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Err(AttachError::NotRunning)
    }

    /// Connects to a session's process, and first resumes the session if none runs it.
    pub async fn attach_or_resume(
        store: &Store,
        folder: &Path,
        id: &SessionId,
        options: &SessionOptions,
        hello: &Hello,
    ) -> Result<Self, AttachError> {
        match Self::attach(store, id, hello).await {
            Err(AttachError::NotRunning) => {}
            outcome => return outcome,
        }
        let request = StartRequest { target: Target::Saved(id.clone()), options: options.clone() };
        match Self::start(folder, &request, hello).await {
            // Another screen resumed the session at the same moment, and its process got the lock.
            Err(_) if store.is_live(id) => Self::attach(store, id, hello).await,
            started => Ok(started?),
        }
    }

    async fn shake_hands(stream: UnixStream, hello: &Hello, patience: Option<Duration>) -> Result<Self, AttachError> {
        let (reader, mut writer) = stream.into_split();
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        let greeting = wire::read_line::<Greeting>(&mut reader, LONGEST_GREETING);
        let greeting = match tokio::time::timeout(patience.unwrap_or(Duration::MAX), greeting).await {
            Ok(greeting) => greeting.map_err(|_| AttachError::NotRunning)?,
            Err(_) => return Err(AttachError::WatchOnly("the session's process does not answer".into())),
        };
        if greeting.protocol != PROTOCOL_VERSION {
            let release = format::excerpt(&greeting.release, 20);
            return Err(AttachError::WatchOnly(format!("another release of brood ({release}) runs the session")));
        }
        wire::write_line(&mut writer, hello).await.map_err(|_| AttachError::NotRunning)?;
        match wire::read_line(&mut reader, u64::MAX).await {
            Ok(ServerMessage::Ready(session)) => Ok(Self { session, reader, writer, has_started_process: false }),
            Ok(ServerMessage::Refused(reason)) => Err(anyhow::Error::msg(reason).into()),
            _ => Err(AttachError::NotRunning),
        }
    }

    pub fn session(&self) -> &SessionId {
        &self.session
    }

    pub fn has_started_process(&self) -> bool {
        self.has_started_process
    }

    pub async fn act(&mut self, action: Action) -> io::Result<()> {
        wire::write_line(&mut self.writer, &ClientMessage::Act(action)).await
    }

    pub async fn leave(&mut self, departure: Departure) -> io::Result<()> {
        wire::write_line(&mut self.writer, &ClientMessage::Leave(departure)).await
    }

    pub async fn receive(&mut self) -> io::Result<ServerMessage> {
        wire::read_line(&mut self.reader, u64::MAX).await
    }

    /// Passes messages to the session and its updates to the screen, until one side leaves.
    ///
    /// While the screen's queue is full, the socket is not read. The session's process then sees a slow client, and
    /// sends a snapshot in place of what it missed.
    pub async fn relay(self, mut outbox: UnboundedReceiver<ClientMessage>, screen: Sender<Update>) -> Parting {
        let Self { mut reader, mut writer, .. } = self;
        let sending = async {
            while let Some(message) = outbox.recv().await {
                // A failure to write shows on the reading side too, after whatever the process said last.
                let _ = wire::write_line(&mut writer, &message).await;
            }
            std::future::pending().await
        };
        let receiving = async {
            loop {
                match wire::read_line(&mut reader, u64::MAX).await {
                    // A screen that has quit takes no update, but the session's last word is still wanted.
                    Ok(ServerMessage::Update(update)) => _ = screen.send(*update).await,
                    Ok(ServerMessage::Refused(text)) => {
                        _ = screen.send(Update::Toast { level: Level::Warning, text }).await
                    }
                    Ok(ServerMessage::Detached) => return Parting::Detached,
                    Ok(ServerMessage::Ended(summary)) => return Parting::Ended(summary),
                    Ok(_) => {}
                    Err(_) => return Parting::Lost,
                }
            }
        };
        tokio::select! {
            parting = receiving => parting,
            parting = sending => parting,
        }
    }
}
