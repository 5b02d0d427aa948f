//! Starting brood itself again, as a session's process.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::Stdio,
};

use super::{child::spawn_in_session, table};

/// The first argument of a session's process.
pub const SERVER_ARGUMENT: &str = "__session";

/// This program's file. On Linux the path still works after an upgrade has replaced or removed the file.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// The system's start time of this process, in the form that [`super::is_alive`] takes.
pub fn own_start_time() -> Option<String> {
    Some(table::own_start()).filter(|start| *start > 0).map(|start| start.to_string())
}

/// Starts a session's process in `folder`, with `socket` as its standard input. The process has no terminal and
/// outlives this one. It inherits the whole environment, credentials included.
pub fn start_server(folder: &Path, socket: OwnedFd) -> io::Result<()> {
    // Profilers can follow a program only by its own path. On Linux that path is gone once the file has been replaced.
    let program = std::env::current_exe().ok().filter(|path| path.exists()).map_or_else(own_program, Ok)?;
    let mut command = tokio::process::Command::new(program);
    command.arg0("brood").arg(SERVER_ARGUMENT).current_dir(folder);
    command.stdin(socket).stdout(Stdio::null()).stderr(Stdio::null());
    // tokio collects a dropped child when it ends, so it leaves no zombie.
    spawn_in_session(command).map(drop)
}
