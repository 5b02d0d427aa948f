//! Files that count only while the process that made them lives. The process keeps its file locked, and the system drops
//! the lock however the process ends.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
    time::SystemTime,
};

use tempfile::NamedTempFile;

use crate::{
    claude_code::home,
    files,
    session::{Millis, millis},
};

/// A younger file that is not locked may be about to be.
const LEFT_OVER_AFTER: Millis = 60_000;

/// Makes a locked file whose name starts with `prefix`. Dropping the result deletes the file.
pub fn take(folder: &Path, prefix: &str) -> io::Result<NamedTempFile> {
    let file = files::private_temp_file(folder, prefix, "")?;
    file.as_file().lock()?;
    Ok(file)
}

pub fn is_held(path: &Path) -> bool {
    // Opening a pipe would block.
    path.is_file() && File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Deletes what killed processes left in `folder`. A file named like a lease and an extension belongs to that lease.
pub fn remove_left_over(folder: &Path) {
    let now = millis(SystemTime::now());
    for path in home::listing(folder).map(|entry| entry.path()) {
        if home::modified(&path) + LEFT_OVER_AFTER < now && !is_held(&path.with_extension("")) {
            // Another process may have removed the file first.
            let _ = fs::remove_file(path);
        }
    }
}
