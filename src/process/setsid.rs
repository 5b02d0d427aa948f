//! Starting a command in a session of its own without `fork`.
//!
//! The standard library can call `setsid` for a child only after a `fork`, whose cost grows with the parent's memory.
//! With thousands of agents that is most of brood's CPU time. So a large session starts the system's `setsid`, which
//! needs no fork, and that process leaves the session and then becomes the command.

use std::{io, path::Path, thread, time::Duration};

use nix::unistd::{Pid, getsid};
use process_wrap::tokio::ChildWrapper;
use tokio::process::Command;

/// The path is fixed, because a project can put programs of its own on the `PATH`. macOS has no such program.
pub(super) const PROGRAM: &str = "/usr/bin/setsid";
/// With about this many agents that have started processes, a fork costs more than the extra program does.
const FEWEST_OWNERS: usize = 64;
const CHECK_PAUSE: Duration = Duration::from_micros(200);

/// Whether to go through [`PROGRAM`] in a session where this many agents have started processes.
pub(super) fn is_cheaper(owners: usize) -> bool {
    owners >= FEWEST_OWNERS && Path::new(PROGRAM).is_file()
}

/// Starts [`PROGRAM`], and returns once it leads its session, as every way of ending it relies on that.
pub(super) fn spawn(mut command: Command) -> io::Result<Box<dyn ChildWrapper>> {
    let child = command.spawn()?;
    while let Some(pid) = child.id().map(|pid| Pid::from_raw(pid.cast_signed()))
        && getsid(Some(pid)).is_ok_and(|session| session != pid)
        && !has_exited(pid)
    {
        thread::sleep(CHECK_PAUSE);
    }
    Ok(Box::new(child))
}

/// Whether a child has ended. It is left for its owner to collect.
fn has_exited(pid: Pid) -> bool {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let pid = rustix::process::Pid::from_raw(pid.as_raw());
    pid.is_none_or(|pid| !matches!(waitid(WaitId::Pid(pid), options), Ok(None)))
}
