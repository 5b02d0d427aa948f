//! Reads a file of lines as it grows, each byte once.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::line::TranscriptLine;
use crate::session::{Millis, millis};

/// This limit is well above a line full of pictures. A longer line is passed on cut short, and so counts as damaged.
const LONGEST_LINE: u64 = 64 << 20;
/// How many bytes before the offset are compared, to tell a file that was rewritten from one that grew.
const OVERLAP: usize = 256;
const BUFFER: u64 = 128 << 10;
/// How many bytes at the start of a file are searched for its first prompt or its session's id.
const HEAD: u64 = 4 << 20;

/// The reading position in a file that another process appends to.
pub struct FileTail {
    path: PathBuf,
    /// Where the first unread line starts.
    offset: u64,
    /// The last bytes that were read, at most [`OVERLAP`] of them.
    overlap: Vec<u8>,
    /// The state of the file at the last read.
    seen: Option<FileState>,
}

#[derive(Clone, Copy, PartialEq)]
struct FileState {
    inode: u64,
    length: u64,
    modified: SystemTime,
}

/// What was reported about the session no longer holds, so the session must be read again from its start. Either a file
/// was truncated, replaced or deleted, or a new line contradicts an earlier guess.
#[derive(Debug)]
pub struct NeedsReread;

impl FileTail {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0, overlap: Vec::new(), seen: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// When the file had last been written at the last read, or 0 before the first read.
    pub fn modified(&self) -> Millis {
        self.seen.map_or(0, |seen| millis(seen.modified))
    }

    /// Whether the file ends in half a line.
    pub fn is_torn(&self) -> bool {
        self.seen.is_some_and(|seen| seen.length > self.offset)
    }

    /// Calls `each` with every new line and its offset. A file that has been absent or unreadable all along has no
    /// lines.
    pub fn read(&mut self, each: impl FnMut(&[u8], u64)) -> Result<(), NeedsReread> {
        match self.read_new(each) {
            Ok(true) => Ok(()),
            Err(_) if self.offset == 0 => Ok(()),
            Ok(false) | Err(_) => Err(NeedsReread),
        }
    }

    /// Returns false if the bytes that were read earlier are no longer in the file.
    fn read_new(&mut self, mut each: impl FnMut(&[u8], u64)) -> io::Result<bool> {
        let metadata = fs::metadata(&self.path)?;
        let now = FileState { inode: metadata.ino(), length: metadata.len(), modified: metadata.modified()? };
        if self.seen == Some(now) || !metadata.is_file() {
            return Ok(true);
        }
        let mut file = File::open(&self.path)?;
        if self.offset > 0 {
            let mut before = vec![0; self.overlap.len()];
            file.read_exact_at(&mut before, self.offset - self.overlap.len() as u64)?;
            if before != self.overlap || self.seen.is_some_and(|seen| seen.inode != now.inode) {
                return Ok(false);
            }
            file.seek(SeekFrom::Start(self.offset))?;
        }
        let unread = now.length.saturating_sub(self.offset);
        let mut reader = BufReader::with_capacity(unread.min(BUFFER) as usize, file.take(unread));
        let mut line = Vec::new();
        loop {
            // Most lines lie whole in the buffer, and need no copy.
            let buffered = reader.fill_buf()?;
            if let Some(end) = memchr::memchr(b'\n', buffered) {
                self.pass_on(&buffered[..=end], &mut each);
                reader.consume(end + 1);
                continue;
            }
            line.clear();
            let is_cut = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64 == LONGEST_LINE;
            if line.ends_with(b"\n") {
                self.pass_on(&line, &mut each);
            } else if is_cut {
                self.pass_on(&line, &mut each);
                self.offset += reader.skip_until(b'\n')? as u64;
                self.overlap.clear();
            } else if line.trim_ascii().ends_with(b"}") && TranscriptLine::parse(&line).is_some() {
                // The last line counts without its line end if it is a complete JSON object.
                self.pass_on(&line, &mut each);
            } else {
                break;
            }
        }
        self.seen = Some(now);
        Ok(true)
    }

    fn pass_on(&mut self, line: &[u8], each: &mut impl FnMut(&[u8], u64)) {
        if !line.trim_ascii().is_empty() {
            each(line, self.offset);
        }
        self.offset += line.len() as u64;
        self.overlap.clear();
        self.overlap.extend(&line[line.len().saturating_sub(OVERLAP)..]);
    }
}

/// The lines in the first [`HEAD`] bytes of a file.
pub fn head(path: &Path) -> impl Iterator<Item = Vec<u8>> + use<> {
    // Opening a pipe would block.
    let file = if path.is_file() { File::open(path).ok() } else { None };
    file.into_iter().flat_map(|file| BufReader::new(file.take(HEAD)).split(b'\n').map_while(Result::ok))
}
