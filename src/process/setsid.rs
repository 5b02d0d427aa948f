//! Starting a command in a session of its own without `fork`.
//!
//! The standard library can call `setsid` for a child only after a `fork`, whose cost grows with the parent's memory.
//! With thousands of agents that is most of brood's CPU time. So a large session starts `brood __setsid`, which needs
//! no fork, and that process leaves the session and then becomes the command.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{self, ExitCode},
    thread,
    time::Duration,
};

use nix::unistd::{Pid, getsid};
use process_wrap::tokio::ChildWrapper;
use tokio::process::Command;

pub const SETSID_ARGUMENT: &str = "__setsid";
/// With about this many agents that have started processes, a fork costs more than the extra program does.
pub(super) const FEWEST_OWNERS: usize = 256;
/// What a shell exits with when it cannot start a command.
const NOT_STARTED: u8 = 127;
const CHECK_PAUSE: Duration = Duration::from_micros(200);

/// Starts `brood __setsid`, and returns once it leads its session, as every way of ending it relies on that.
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

/// The whole of `brood __setsid PROGRAM ARGUMENT…`. It returns only if the program cannot be started.
pub fn run_in_new_session() -> ExitCode {
    let mut words = std::env::args_os().skip(2);
    let program = words.next().unwrap_or_default();
    let error = match rustix::process::setsid() {
        Ok(_) => process::Command::new(&program).args(words).exec(),
        Err(error) => error.into(),
    };
    eprintln!("`{}` could not be started: {error}", program.display());
    NOT_STARTED.into()
}
