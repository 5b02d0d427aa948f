//! `brood end`.

use std::process::ExitCode;

use crate::{cli::say, monitor::SessionDirectory};

pub fn run(directory: &SessionDirectory, session: &str) -> anyhow::Result<ExitCode> {
    say(if directory.end(session)? { "Ended the session." } else { "The session had already ended." })
}
