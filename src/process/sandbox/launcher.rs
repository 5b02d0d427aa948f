//! Finding the program that applies a policy, and proving that it works here.

use std::{
    io::{self, PipeReader, Read, Seek, Write},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::io::{FdFlags, fcntl_setfd};

use super::{SandboxPolicy, bubblewrap, seatbelt};
use crate::process::programs_named;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The probe's command exits with this, which tells a real launch from a program that merely succeeds.
const PROBE_CODE: i32 = 42;
const INSTALL: &str = "Install bubblewrap, as with `apt install bubblewrap` or `dnf install bubblewrap`.";
const ALLOW_NAMESPACES: &str = "bubblewrap needs unprivileged user namespaces. On Ubuntu 24.04 and later, give bwrap \
    an AppArmor profile with `userns`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In a \
    container, start it with leave to create namespaces.";

/// bubblewrap or `sandbox-exec`, once a real launch has shown that it works.
#[derive(Clone, Debug)]
pub struct Launcher {
    program: PathBuf,
    /// The seccomp filter for bubblewrap. `None` stands for `sandbox-exec`.
    filter: Option<Arc<[u8]>>,
}

impl Launcher {
    /// Blocks for one launch. The error gives the cause and the fix.
    ///
    /// `search_path` is the value of `PATH`. A program in one of the `writable` folders is passed over, since a command
    /// could have put it there.
    pub fn probe(search_path: &str, writable: &[PathBuf]) -> Result<Self, String> {
        let launcher = match seccomp_filter()? {
            Some(filter) => Self { program: find_bubblewrap(search_path, writable)?, filter: Some(filter.into()) },
            None => Self { program: SANDBOX_EXEC.into(), filter: None },
        };
        let Err(error) = launcher.try_launch() else { return Ok(launcher) };
        let fix = match launcher.filter {
            Some(_) => ALLOW_NAMESPACES,
            None => "It cannot start inside another sandbox.",
        };
        Err(format!("{} failed: {error}. {fix}", launcher.program.display()))
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// A command that runs the program and arguments that are added to it under `policy`. The pipe holds the seccomp
    /// filter. Any child inherits it, so it must be dropped as soon as the command has been spawned.
    pub(in crate::process) fn command(
        &self,
        policy: &SandboxPolicy,
        cwd: &Path,
    ) -> io::Result<(Command, Option<PipeReader>)> {
        let mut command = Command::new(&self.program);
        let Some(filter) = &self.filter else {
            command.args(seatbelt::arguments(policy));
            return Ok((command, None));
        };
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(filter)?;
        fcntl_setfd(&reader, FdFlags::empty())?;
        command.args(bubblewrap::arguments(policy, cwd)).args(["--seccomp", &reader.as_raw_fd().to_string(), "--"]);
        Ok((command, Some(reader)))
    }

    fn try_launch(&self) -> io::Result<()> {
        let mut errors = tempfile::tempfile()?;
        let (mut command, filter) = self.command(&SandboxPolicy::default(), Path::new("/"))?;
        command.args(["/bin/sh", "-c", &format!("exit {PROBE_CODE}")]).env_clear().current_dir("/");
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone()?).spawn()?;
        drop(filter);
        let began = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if began.elapsed() > PROBE_TIMEOUT {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::other(format!("it did not end within {} s", PROBE_TIMEOUT.as_secs())));
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        if status.code() == Some(PROBE_CODE) {
            return Ok(());
        }
        let mut said = Vec::new();
        errors.rewind()?;
        errors.take(1_000).read_to_end(&mut said)?;
        Err(io::Error::other(match String::from_utf8_lossy(&said).trim().trim_end_matches('.') {
            "" => format!("it ran no command ({status})"),
            said => said.into(),
        }))
    }
}

#[cfg(target_os = "linux")]
fn seccomp_filter() -> Result<Option<Vec<u8>>, String> {
    let unsupported = |error| format!("There is no seccomp filter for this processor: {error}");
    super::seccomp::filter().map(Some).map_err(unsupported)
}

#[cfg(not(target_os = "linux"))]
fn seccomp_filter() -> Result<Option<Vec<u8>>, String> {
    Ok(None)
}

fn find_bubblewrap(search_path: &str, writable: &[PathBuf]) -> Result<PathBuf, String> {
    let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));
    let mut cause = "`bwrap` is not on the PATH.".to_owned();
    for found in programs_named("bwrap", search_path) {
        let (Some(Ok(folder)), Ok(program)) = (found.parent().map(Path::canonicalize), found.canonicalize()) else {
            continue;
        };
        if !is_writable(&folder) && !is_writable(&program) {
            return Ok(program);
        }
        cause = format!("The `bwrap` in {} is not used, because commands could replace it.", folder.display());
    }
    Err(format!("{cause} {INSTALL}"))
}
