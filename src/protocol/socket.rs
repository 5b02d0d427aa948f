//! What crosses the socket between a session's process and its clients: one JSON value a line.
//!
//! The server speaks first, with a [`Greeting`]. The client answers with a [`Hello`], and the server with
//! [`ServerMessage::Ready`]. From then on the client sends [`ClientMessage`]s and the server [`ServerMessage`]s.

use std::io;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Action, BoardRow, Update};
use crate::session::{Session, SessionId, Spend};

/// Raise this with any change to a type that crosses the socket. Both ends must have the same version.
pub const PROTOCOL_VERSION: u32 = 2;

/// The longest line that a server reads. The longest that a screen sends is a prompt, and a draft is far shorter.
pub const LONGEST_CLIENT_LINE: u64 = 32 << 20;

/// The server's first line. Its shape never changes, so that any release can tell that it met another.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub release: String,
}

impl Greeting {
    pub fn current() -> Self {
        Self { protocol: PROTOCOL_VERSION, release: env!("CARGO_PKG_VERSION").into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hello {
    /// A screen attaches. It gets the session so far, and then every change.
    Screen {
        /// The screen's `SSH_AUTH_SOCK`, which the session's commands use from now on.
        ssh_auth_sock: Option<String>,
        /// Whether the session ends if this screen is lost and no other is attached.
        stop_on_hangup: bool,
    },
    /// A client that only sends actions. It gets notices and no changes, and does not count as attached.
    Visitor,
    /// A client that gets the session's row for the board, now and whenever it changes, and sends nothing.
    Subscriber,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientMessage {
    Act(Action),
    /// The client's last message. The server answers with `Detached` or `Ended`.
    Leave(Departure),
}

/// What a leaving client wants of the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    /// The session goes on for as long as it has work.
    Detach,
    End,
    /// The session ends unless another screen is attached.
    EndIfAlone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerMessage {
    Ready(SessionId),
    /// The client may not do what it asked. In place of `Ready`, a new process could not open its session.
    Refused(String),
    Update(Box<Update>),
    Row(Box<BoardRow>),
    /// The session is on disk, so other processes can list it and attach to it.
    Listed,
    /// The session goes on without this client.
    Detached,
    /// The session and all its processes have ended. A session that was never saved has no summary.
    Ended(Option<SessionSummary>),
}

/// What the user is told of a session after the screen has closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionSummary {
    pub id: SessionId,
    pub title: String,
    pub spend: Spend,
    pub subagents: usize,
    /// Whether all of the session could be saved.
    pub is_whole: bool,
}

impl SessionSummary {
    pub const NOT_WHOLE: &str = "The session's latest part could not be saved; it reopens as it was before that.";

    pub fn new(session: &Session, is_whole: bool) -> Self {
        Self {
            id: session.info.id.clone(),
            title: session.title.clone(),
            spend: session.main().subtree,
            subagents: session.agents.len() - 1,
            is_whole,
        }
    }
}

/// Adds a value to `lines`, as one line.
pub fn encode(value: &impl Serialize, lines: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, value)?;
    lines.push(b'\n');
    Ok(())
}

pub async fn write_line(writer: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    encode(value, &mut line)?;
    writer.write_all(&line).await
}

/// Reads one value. The end of the stream, a line longer than `limit` and a line that is no `T` are all errors.
///
/// Dropping the future loses the part of the line that it has read.
pub async fn read_line<T>(reader: &mut (impl AsyncBufRead + Unpin), limit: u64) -> io::Result<T>
where
    T: DeserializeOwned + Send + 'static,
{
    /// A longer line is parsed on another thread, so that it delays no stop.
    const LONG_LINE: usize = 256 << 10;
    let mut line = Vec::new();
    reader.take(limit).read_until(b'\n', &mut line).await?;
    if line.last() != Some(&b'\n') {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if line.len() > LONG_LINE {
        return Ok(tokio::task::spawn_blocking(move || serde_json::from_slice(&line)).await??);
    }
    Ok(serde_json::from_slice(&line)?)
}
