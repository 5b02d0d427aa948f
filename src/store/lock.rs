//! One writer a session. The lock is on the events file, and the system lifts it when the writer dies.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    thread,
    time::Duration,
};

use super::OpenError;

/// A probe holds the file for microseconds, unless its process is suspended just then.
const PATIENCE_MILLIS: u32 = 2_000;

pub struct Writer(File);

impl Writer {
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
}

impl Drop for Writer {
    /// Closing would not do: between fork and exec, a child shares the descriptor and with it the lock.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// Whether a writer holds the file. The probe's lock is a shared one, which is how a writer tells it from a rival.
pub fn is_held(file: &File) -> bool {
    let probe = file.try_lock_shared();
    _ = file.unlock();
    matches!(probe, Err(TryLockError::WouldBlock))
}
