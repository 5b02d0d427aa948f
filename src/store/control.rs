//! Control from another terminal: a named pipe in the session's folder, one action a line.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use futures::Stream;
use rustix::fs::{CWD, Mode, OFlags};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::unix::pipe,
};

use super::Store;
use crate::{files, protocol::Action, session::SessionId};

const PIPE: &str = "control";
/// POSIX keeps writes up to this size in one piece, so two terminals cannot garble each other's.
const LONGEST_LINE: usize = 512;

/// Whether the pipe accepts an action. Agents' commands run as the owner and can write to the pipe too, so it accepts
/// nothing that approves a call or starts work.
fn is_remote(action: &Action) -> bool {
    matches!(
        action,
        Action::Stop(_)
            | Action::StopBackground
            | Action::StopSubagents
            | Action::Interrupt
            | Action::Pause(_)
            | Action::Unpause(_)
            | Action::SetBudget { .. }
            | Action::SetTurnLimit { .. }
    )
}

pub fn listen(folder: &Path) -> io::Result<impl Stream<Item = Action> + use<>> {
    let path = folder.join(PIPE);
    files::if_exists(fs::remove_file(&path))?;
    rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
    let reader = BufReader::with_capacity(LONGEST_LINE, pipe::OpenOptions::new().open_receiver(&path)?);
    // With a writer of our own, the pipe does not end each time that a sender leaves.
    let keeper = open_to_write(&path)?;
    Ok(futures::stream::unfold((reader, keeper), |(mut reader, keeper)| async move {
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut reader).take(LONGEST_LINE as u64);
            bounded.read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
            if let Some(action) = serde_json::from_slice(&line).ok().filter(is_remote) {
                return Some((action, (reader, keeper)));
            }
        }
    }))
}

/// Opens the pipe without waiting, which fails if nobody reads it.
fn open_to_write(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

impl Store {
    /// Asks the process that runs a session to stop, pause, unpause or limit its agents. The outcome is in its events.
    pub fn send(&self, id: &SessionId, action: &Action) -> io::Result<()> {
        let mut line = serde_json::to_vec(action)?;
        line.push(b'\n');
        if !is_remote(action) || line.len() > LONGEST_LINE {
            let refusal = "only the terminal that runs the session can do that";
            return Err(io::Error::new(io::ErrorKind::Unsupported, refusal));
        }
        let pipe = open_to_write(&self.folder(id).join(PIPE));
        pipe.map_err(|_| io::Error::new(io::ErrorKind::NotConnected, "the session is not running"))?.write_all(&line)
    }
}
