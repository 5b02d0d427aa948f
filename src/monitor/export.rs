//! Writing a session to a Markdown file.

use std::{
    fs::OpenOptions,
    io::{ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};

use super::{SessionDirectory, SessionFollower};
use crate::{session::SessionId, store};

/// Writes to `path`, or to a file named after the session, and returns where. No file is ever overwritten.
pub fn write(
    directory: &SessionDirectory,
    mut follower: SessionFollower,
    path: Option<&str>,
) -> anyhow::Result<PathBuf> {
    let mut session = follower.session().clone();
    session.title = directory.title(&follower);
    let mut failure = None;
    let text = store::markdown(&session, |agent| {
        follower.transcript(agent).unwrap_or_else(|error| {
            failure = Some(error);
            Vec::new()
        })
    });
    if let Some(error) = failure {
        return Err(error.context("cannot read a transcript of the session"));
    }
    let mut path = directory.environment().path(path.map(str::trim).filter(|path| !path.is_empty()).unwrap_or("."));
    if path.is_dir() {
        path = free_name(&path, follower.id());
    }
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
    match file.and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => Ok(path),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{} exists; give another name", path.display()),
        Err(error) => Err(error).with_context(|| format!("cannot write {}", path.display())),
    }
}

fn free_name(folder: &Path, id: &SessionId) -> PathBuf {
    let mut path = folder.join(format!("{id}.md"));
    let mut number = 1;
    while path.exists() {
        number += 1;
        path = folder.join(format!("{id}-{number}.md"));
    }
    path
}
