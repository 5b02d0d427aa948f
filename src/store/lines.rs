//! Files of lines that a crash or a full disk may cut anywhere.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
};

use serde::Serialize;

use crate::files;

const CHUNK: usize = 64 * 1024;

/// Visits the lines that are whole, without the blank ones, and returns how many bytes they take.
pub fn read(source: impl Read, mut visit: impl FnMut(&[u8])) -> io::Result<u64> {
    read_with_offsets(source, |_, line| visit(line))
}

/// Like [`read`], and gives the offset at which each line starts.
pub fn read_with_offsets(source: impl Read, mut visit: impl FnMut(u64, &[u8])) -> io::Result<u64> {
    let mut reader = BufReader::with_capacity(CHUNK, source);
    let mut line = Vec::new();
    let mut length = 0;
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        if !line.trim_ascii().is_empty() {
            visit(length, &line);
        }
        length += line.len() as u64;
        line.clear();
    }
    Ok(length)
}

/// Opens a file to read from `offset` on. A file that does not exist reads as empty.
pub fn open_at(path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
    let Some(mut file) = files::if_exists(File::open(path))? else { return Ok(Box::new(io::empty())) };
    file.seek(SeekFrom::Start(offset))?;
    Ok(Box::new(file))
}

/// Lines that are still to be written to the end of a file.
#[derive(Clone, Default)]
pub struct PendingLines {
    bytes: Vec<u8>,
    /// Where the lines belong, once a write has been tried. A write that fails halfway is repeated over the same
    /// bytes, so nothing is doubled and a reader never sees a byte change.
    offset: Option<u64>,
    /// How long the last write left the file. A file that still has that length needs no search for a torn line.
    written_length: u64,
}

impl PendingLines {
    /// Adds a value as a line of JSON, and returns that line for the caller to conceal credentials in.
    pub fn push(&mut self, line: &impl Serialize) -> &mut [u8] {
        let length = self.bytes.len();
        match serde_json::to_writer(&mut self.bytes, line) {
            Ok(()) => self.bytes.push(b'\n'),
            Err(error) => {
                self.bytes.truncate(length);
                tracing::error!("cannot save a line: {error}");
            }
        }
        &mut self.bytes[length..]
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Writes the lines after the last whole line of `file`. If that fails, they stay pending.
    pub fn write(&mut self, file: &File) -> io::Result<()> {
        let offset = match self.offset {
            Some(offset) => offset,
            None => *self.offset.insert(cut_torn_line(file, self.written_length)?),
        };
        file.write_all_at(&self.bytes, offset)?;
        *self = Self { written_length: offset + self.bytes.len() as u64, ..Self::default() };
        Ok(())
    }

    /// Like [`Self::write`], for a file that is created if need be.
    pub fn write_to(&mut self, path: &Path) -> io::Result<()> {
        self.write(&files::open_private(path, File::options().read(true).write(true).create(true))?)
    }

    /// A copy whose [`Self::read_through`] leaves out whatever is written to the file from now on.
    pub fn snapshot(&self, path: Option<&Path>) -> io::Result<Self> {
        let offset = match (self.offset, open_saved(path)?) {
            (Some(offset), _) => offset,
            (None, Some(file)) => whole_length(&file)?,
            (None, None) => 0,
        };
        Ok(Self { bytes: self.bytes.clone(), offset: Some(offset), ..*self })
    }

    /// The length that a snapshot's file will have once these lines are written.
    pub fn end(&self) -> u64 {
        self.offset.unwrap_or(0) + self.bytes.len() as u64
    }

    /// Reads the file as it will be once these lines are written, from the byte `start` on.
    pub fn read_through(&self, path: Option<&Path>, start: u64) -> io::Result<impl Read + use<'_>> {
        let mut saved_length = 0;
        let mut saved: Box<dyn Read> = Box::new(io::empty());
        if let Some(mut file) = open_saved(path)? {
            saved_length = self.offset.map_or_else(|| whole_length(&file), Ok)?;
            file.seek(SeekFrom::Start(start))?;
            saved = Box::new(file.take(saved_length.saturating_sub(start)));
        }
        let skipped = start.saturating_sub(saved_length) as usize;
        Ok(saved.chain(self.bytes.get(skipped..).unwrap_or_default()))
    }
}

/// A path that leads through something other than a folder has no saved lines, just as a missing file has none.
fn open_saved(path: Option<&Path>) -> io::Result<Option<File>> {
    match path {
        Some(path) if fs::metadata(path).is_ok() => File::open(path).map(Some),
        _ => Ok(None),
    }
}

/// Cuts off a last line that has no line end, and returns the length that is left.
fn cut_torn_line(file: &File, known_whole: u64) -> io::Result<u64> {
    let end = file.metadata()?.len();
    let length = if end == known_whole { end } else { whole_length(file)? };
    if length < end {
        file.set_len(length)?;
    }
    Ok(length)
}

/// The length of the file up to its last line end.
fn whole_length(file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    let mut chunk = [0; 512];
    while end > 0 {
        let start = end.saturating_sub(chunk.len() as u64);
        let chunk = &mut chunk[..(end - start) as usize];
        file.read_exact_at(chunk, start)?;
        if let Some(index) = memchr::memrchr(b'\n', chunk) {
            return Ok(start + index as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_halfway_is_finished_by_the_next() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "1\n").unwrap();
        let mut pending = PendingLines::default();
        pending.push(&22);
        pending.push(&333);
        assert!(pending.write(&File::open(&file).unwrap()).is_err());
        // This is what a disk that filled up in mid-write leaves behind.
        fs::write(&file, "1\n22\n3").unwrap();
        pending.push(&4);
        assert_eq!(io::read_to_string(pending.read_through(Some(file.path()), 0).unwrap()).unwrap(), "1\n22\n333\n4\n");
        pending.write(file.as_file()).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "1\n22\n333\n4\n");
    }
}
