//! How brood handles files: writing for the owner alone, replacing in one step, locking, and following a `.git` link.
//!
//! This module imports no other, so every module may use it. All of it is blocking I/O.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use tempfile::{NamedTempFile, TempPath};

/// brood holds a lock for a few milliseconds, so one that is held this long belongs to a stuck or suspended process.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(2);

/// Creates a folder and any missing parents, for the owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file with `options`. A file that this creates, and any missing folder above it, is for the owner alone.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    match options.mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create_private_folder(folder_of(path))?;
            options.open(path)
        }
        opened => opened,
    }
}

/// Creates a file with a fresh name in `folder`, for the owner alone. The file is deleted when it is dropped.
pub fn private_temp_file(folder: &Path, prefix: &str, suffix: &str) -> io::Result<NamedTempFile> {
    create_private_folder(folder)?;
    tempfile::Builder::new().prefix(prefix).suffix(suffix).tempfile_in(folder)
}

/// Replaces one of brood's own files in one step, so that a reader or a crash sees the old content or the new.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private_temp_file(folder_of(path), ".tmp", "")?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Replaces or creates one of the user's files in one step. See [`Replacement`] for what is kept.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Replacement::write(path, &uuid::Uuid::new_v4().to_string(), bytes, None)?.commit()
}

/// The new content of one of the user's files, written beside it and ready to take its place.
///
/// A link is followed and not replaced, and the file keeps its owner and mode. Dropping the replacement deletes it.
pub struct Replacement {
    written: TempPath,
    target: PathBuf,
}

impl Replacement {
    /// Writes the content to a hidden file named after `tag`. With `permissions`, the file gets those and not its own.
    pub fn write(path: &Path, tag: &str, bytes: &[u8], permissions: Option<Permissions>) -> io::Result<Self> {
        let (hidden, target) = Self::paths(path, tag);
        fs::create_dir_all(folder_of(&target))?;
        let old = if_exists(fs::metadata(&target))?;
        let permissions = permissions.or(old.as_ref().map(fs::Metadata::permissions));
        let first_mode = if permissions.is_some() { 0o600 } else { 0o666 };
        let mut file = File::options().write(true).create_new(true).mode(first_mode).open(&hidden)?;
        let written = TempPath::try_from_path(hidden)?;
        file.write_all(bytes)?;
        if let Some(old) = old {
            // Only root can give a file away. For anyone else, the file becomes their own.
            _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        }
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        Ok(Self { written, target })
    }

    pub fn commit(self) -> io::Result<()> {
        Ok(self.written.persist(self.target)?)
    }

    /// Deletes the hidden file that a killed process may have left between `write` and `commit`.
    pub fn remove_leftover(path: &Path, tag: &str) {
        _ = fs::remove_file(Self::paths(path, tag).0);
    }

    /// The hidden file, and the file that it replaces.
    fn paths(path: &Path, tag: &str) -> (PathBuf, PathBuf) {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        (folder_of(&target).join(format!(".brood-{tag}")), target)
    }
}

/// The git folder of the checkout at `top`: its `.git`, or the folder that a `.git` file links to.
pub fn git_folder(top: &Path) -> PathBuf {
    let dot_git = top.join(".git");
    // Reading anything but a small regular file could block, as a named pipe does.
    let is_link = fs::metadata(&dot_git).is_ok_and(|found| found.is_file() && found.len() < 4_096);
    match is_link.then(|| fs::read_to_string(&dot_git)) {
        Some(Ok(link)) => top.join(link.trim_start_matches("gitdir:").trim()),
        _ => dot_git,
    }
}

/// Locks `file`, which is open at `path`, until it is closed. Gives up if another process keeps the lock.
///
/// The wait can take two seconds, so the agents' thread must not call this.
pub fn lock_briefly(file: &File, path: &Path) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() >= LONGEST_LOCK_WAIT => {
                let cause = format!("another process keeps {} locked; let it go on, or end it", path.display());
                return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
            }
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// Turns the error for a missing file into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// When a file was made, or else when it was last changed, as not every file system keeps the first.
pub fn created(path: &Path) -> io::Result<std::time::SystemTime> {
    let metadata = fs::metadata(path)?;
    metadata.created().or_else(|_| metadata.modified())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_link_and_mode_and_nothing_is_left_beside_it() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o751)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        replace(&link, b"new").unwrap();
        drop(Replacement::write(&link, "dropped", b"never", None).unwrap());
        assert_eq!(
            (fs::read_to_string(&file).unwrap(), file.metadata().unwrap().mode() & 0o777),
            ("new".into(), 0o751)
        );
        assert!(link.is_symlink() && fs::read_dir(folder.path()).unwrap().count() == 2);
    }

    #[test]
    fn a_lock_that_stays_held_is_given_up_and_named() {
        let holder = NamedTempFile::new().unwrap();
        holder.as_file().lock().unwrap();
        let error = lock_briefly(&holder.reopen().unwrap(), holder.path()).unwrap_err();
        assert!(error.to_string().contains(holder.path().to_str().unwrap()), "{error}");
    }
}
