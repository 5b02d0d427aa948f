//! A file as it was at one moment.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use crate::{secrets, session::fingerprint};

/// The lines of a larger file are not compared.
pub const LARGEST_TEXT: u64 = 2 << 20;
/// A file's times come from a clock that can be this far behind the real one.
pub const CLOCK_TICK: Duration = Duration::from_millis(10);

/// What a file holds, in a form that can be compared and saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Absent,
    /// Text, by its fingerprint.
    Text(u64),
    /// Content that is not kept. The number stands for a binary file's bytes, or else for the file's size and time.
    Opaque(u64),
}

/// The facts about a file that change whenever its content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    /// The time of the last change, which no program can set as it can the time of modification.
    pub changed: SystemTime,
    modified: (i64, i64),
    inode: u64,
    pub length: u64,
    is_link: bool,
}

impl FileStamp {
    /// Returns `None` unless the path is a regular file or a link.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok().filter(|found| found.is_file() || found.is_symlink())?;
        Some(Self {
            changed: change_time(&metadata),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            inode: metadata.ino(),
            length: metadata.len(),
            is_link: metadata.is_symlink(),
        })
    }
}

pub fn change_time(metadata: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub version: Version,
    pub stamp: Option<FileStamp>,
    /// The text, until the log has saved it.
    pub text: Option<String>,
    pub taken: SystemTime,
}

impl Snapshot {
    pub fn take(path: &Path) -> Self {
        Self::take_within(path, LARGEST_TEXT)
    }

    /// Takes a snapshot, which holds no content if the file has more than `most_bytes`.
    pub fn take_within(path: &Path, most_bytes: u64) -> Self {
        let taken = SystemTime::now();
        let Some(stamp) = FileStamp::of(path) else { return Self { taken, ..Self::of_version(Version::Absent) } };
        let bytes = if stamp.length <= most_bytes.min(LARGEST_TEXT) { read(path, stamp).ok() } else { None };
        let content = match bytes {
            Some(bytes) => Self::of_bytes(bytes),
            None => Self::of_version(Version::Opaque(fingerprint(&format!("{:?}", (stamp.length, stamp.modified))))),
        };
        Self { stamp: Some(stamp), taken, ..content }
    }

    pub fn of_bytes(mut bytes: Vec<u8>) -> Self {
        if memchr::memchr(0, &bytes).is_some() {
            return Self::of_version(Version::Opaque(fingerprint(&bytes.escape_ascii().to_string())));
        }
        secrets::conceal(&mut bytes);
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let version = Version::Text(fingerprint(&text));
        Self { text: Some(text), ..Self::of_version(version) }
    }

    pub fn of_version(version: Version) -> Self {
        Self { version, stamp: None, text: None, taken: UNIX_EPOCH }
    }

    /// Whether a file with this stamp is certain to hold what the snapshot does. A file that changed within a tick of
    /// the snapshot could have changed again and kept its stamp.
    pub fn is_current(&self, stamp: Option<FileStamp>) -> bool {
        match stamp {
            Some(stamp) => self.stamp == Some(stamp) && stamp.changed + CLOCK_TICK < self.taken,
            None => self.version == Version::Absent,
        }
    }

    pub fn held_bytes(&self) -> u64 {
        self.text.as_ref().map_or(0, |text| text.len() as u64)
    }

    /// Gives text from git the line ends that it had in the checkout, if git converts them. That is taken to be so when
    /// the file now has CRLF and differs from git's text in more than that.
    pub fn with_line_ends_of(self, now: &Self) -> Self {
        let (Some(stored), Some(text)) = (&self.text, &now.text) else { return self };
        if stored.contains('\r') || !text.contains("\r\n") {
            return self;
        }
        let converted = stored.replace('\n', "\r\n");
        if converted == *text { self } else { Self::of_bytes(converted.into_bytes()) }
    }
}

/// Reads a file, or a link's target as git does. The flags keep a file that was just replaced by a pipe from blocking.
fn read(path: &Path, stamp: FileStamp) -> io::Result<Vec<u8>> {
    if stamp.is_link {
        return Ok(fs::read_link(path)?.into_os_string().into_vec());
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut bytes = Vec::with_capacity(stamp.length as usize);
    File::from(rustix::fs::open(path, flags, Mode::empty())?).take(LARGEST_TEXT).read_to_end(&mut bytes)?;
    Ok(bytes)
}
