//! One writer a session. The lock is on the events file, and the system lifts it when the writer dies.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    thread,
    time::Duration,
};

use super::OpenError;
use crate::files;

/// How long to wait for [`is_held`] in another process. That takes microseconds, unless the process is suspended.
const PATIENCE_MILLIS: u32 = 2_000;

/// A session's events file, locked for as long as this value lives.
pub struct WriterLock(File);

impl WriterLock {
    /// Creates the events file of a new session. The file is locked before it gets its name, so this never waits.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = files::private_temp_file(path.parent().unwrap_or(path), ".tmp", "")?;
        file.as_file().try_lock()?;
        Ok(Self(file.persist_noclobber(path)?))
    }

    /// Locks the events file of a saved session.
    pub fn acquire(file: File) -> Result<Self, OpenError> {
        for _ in 0..PATIENCE_MILLIS {
            match file.try_lock() {
                // The last holder may have been deleting the session.
                Ok(()) if file.metadata()?.nlink() == 0 => return Err(OpenError::Missing),
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if is_held(&file) => break,
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
            }
        }
        Err(OpenError::Busy)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// Whether `path` still names the locked file. The answer is yes unless the system says otherwise.
    pub fn is_at(&self, path: &Path) -> bool {
        match (files::if_exists(fs::metadata(path)), self.0.metadata()) {
            (Ok(None), _) => false,
            (Ok(Some(named)), Ok(locked)) => (named.dev(), named.ino()) == (locked.dev(), locked.ino()),
            _ => true,
        }
    }
}

impl Drop for WriterLock {
    /// Closing would not do: between fork and exec, a child shares the descriptor and with it the lock.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// Whether a writer holds the file. This probe takes a shared lock, which is how a writer tells it from a rival.
pub fn is_held(file: &File) -> bool {
    let probe = file.try_lock_shared();
    _ = file.unlock();
    matches!(probe, Err(TryLockError::WouldBlock))
}
