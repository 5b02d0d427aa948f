//! Unix sockets that are for the owner alone: a session's, and that of a hook which holds an approval.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net,
    },
    path::Path,
};

use tokio::net::{UnixListener, UnixStream};

use crate::{files, process};

/// macOS takes a socket's path of up to 103 bytes, and Linux one of up to 107.
const LONGEST_PATH: usize = 100;

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    User,
    /// A process of the same user that an agent started. It may look and stop, and no more.
    Agent,
}

/// The caller must hold a lock that goes with `path`, so that a socket which is already there is a dead process's.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    files::if_exists(fs::remove_file(path))?;
    let listener = by_short_path(path, |short| net::UnixListener::bind(short))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    let path = path.to_owned();
    let stream = tokio::task::spawn_blocking(move || connect_blocking(&path)).await??;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

pub fn connect_blocking(path: &Path) -> io::Result<net::UnixStream> {
    by_short_path(path, |short| net::UnixStream::connect(short))
}

/// Tells who connected. Another user gets an error.
pub async fn identify(stream: &UnixStream) -> io::Result<Peer> {
    let credentials = stream.peer_cred()?;
    if credentials.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // A process outside the session's container has no id here, and no agent can have started it.
    let Some(pid) = credentials.pid().filter(|pid| *pid > 0) else { return Ok(Peer::User) };
    let is_agent = tokio::task::spawn_blocking(move || process::is_started_by_agent(pid)).await?;
    Ok(if is_agent { Peer::Agent } else { Peer::User })
}

/// Calls `open` with a path to the socket that fits in a socket's address, through a passing link if need be.
fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > LONGEST_PATH => {
            // `TMPDIR` can be too long itself.
            let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
            let link = scratch.path().join("session");
            symlink(folder, &link)?;
            open(&link.join(name))
        }
        _ => open(path),
    }
}
