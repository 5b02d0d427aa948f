//! Running a short process from a thread that has no async runtime.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
};

use super::{Spec, programs_named, without_credentials};

/// Runs a process that starts no other, and returns the bytes that it printed. It is an error if the process fails,
/// outlasts the spec's timeout or prints more than its limit. It ignores `unset`, `confinement` and `guards_git`.
pub fn output_blocking(spec: Spec, env: &BTreeMap<String, String>) -> io::Result<Vec<u8>> {
    let Spec { program, args, cwd, env: added, stdin: input, timeout, output_limit, .. } = spec;
    // To look for a bare name in a new environment, the standard library forks, which costs more the larger brood is.
    let path = programs_named(&program, env.get("PATH").map_or("", String::as_str)).next();
    let mut command = Command::new(path.unwrap_or_else(|| program.as_str().into()));
    command.args(args).current_dir(cwd).env_clear().envs(without_credentials(env)).envs(added);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let (sender, printed) = mpsc::channel();
    let read = thread::Builder::new().spawn(move || {
        thread::scope(|scope| {
            if !input.is_empty() {
                // A process is free to end without reading its input.
                scope.spawn(move || drop(stdin.write_all(&input)));
            }
            let mut bytes = Vec::new();
            let _ = sender.send(stdout.take(output_limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes));
        });
    });
    let output = match read.map(|_| printed.recv_timeout(timeout)) {
        Ok(Ok(Ok(bytes))) if bytes.len() > output_limit => Err(io::Error::other(format!("{program} printed too much"))),
        Ok(Ok(output)) => output,
        Ok(Err(_)) => Err(io::Error::new(io::ErrorKind::TimedOut, format!("{program} took too long"))),
        Err(error) => Err(error),
    };
    if output.is_err() {
        let _ = child.kill();
    }
    let status = child.wait()?;
    if output.is_ok() && !status.success() {
        return Err(io::Error::other(format!("{program} failed with {status}")));
    }
    output
}
