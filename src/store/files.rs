//! Private files, and files of lines that a crash or a full disk may cut anywhere.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::Path,
};

use serde::Serialize;
use tempfile::NamedTempFile;

const CHUNK: usize = 64 * 1024;

/// An id as one part of a path.
pub fn safe_name(id: &str) -> String {
    id.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to read and write, creating it and its folders if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    match (open(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            create_dir(parent).and_then(|()| open())
        }
        (opened, _) => opened,
    }
}

/// Replaces a file in one step, so that a reader or a crash sees the old one or the new one.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_dir(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Visits the lines that are whole, without the blank ones, and returns how many bytes they take.
pub fn read_lines(source: impl Read, mut visit: impl FnMut(&[u8])) -> io::Result<u64> {
    let (mut reader, mut line, mut length) = (BufReader::with_capacity(CHUNK, source), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        length += line.len() as u64;
        if !line.trim_ascii().is_empty() {
            visit(&line);
        }
        line.clear();
    }
    Ok(length)
}

/// A file from `offset` on; nothing if it does not exist.
pub fn read_from(path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
    let Some(mut file) = if_exists(File::open(path))? else { return Ok(Box::new(io::empty())) };
    file.seek(SeekFrom::Start(offset))?;
    Ok(Box::new(file))
}

/// Lines on their way to the end of a file.
#[derive(Default)]
pub struct Tail {
    pending: Vec<u8>,
    /// Where they belong, once a write has been tried. One that fails halfway is repeated over the same bytes, so
    /// nothing is doubled, and a reader never sees a byte change.
    offset: Option<u64>,
}

impl Tail {
    /// Returns the line as it will be written.
    pub fn push(&mut self, line: &impl Serialize) -> &mut [u8] {
        let length = self.pending.len();
        match serde_json::to_writer(&mut self.pending, line) {
            Ok(()) => self.pending.push(b'\n'),
            Err(error) => {
                self.pending.truncate(length);
                tracing::error!("cannot save a line: {error}");
            }
        }
        &mut self.pending[length..]
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn write(&mut self, file: &File) -> io::Result<()> {
        let offset = self.offset.map_or_else(|| heal(file), Ok)?;
        self.offset = Some(offset);
        file.write_all_at(&self.pending, offset)?;
        *self = Self::default();
        Ok(())
    }

    /// The file as it will be once these lines are written.
    pub fn read_through(&self, path: Option<&Path>) -> io::Result<impl Read + use<'_>> {
        // A path through something that is no folder has no saved lines either.
        let saved: Box<dyn Read> = match path.filter(|path| path.exists()).map(File::open).transpose()? {
            Some(file) => {
                let length = self.offset.map_or_else(|| whole_length(&file), Ok)?;
                Box::new(file.take(length))
            }
            None => Box::new(io::empty()),
        };
        Ok(saved.chain(&self.pending[..]))
    }
}

/// Cuts off a torn last line, and returns the length that is left.
fn heal(file: &File) -> io::Result<u64> {
    let length = whole_length(file)?;
    if length < file.metadata()?.len() {
        file.set_len(length)?;
    }
    Ok(length)
}

/// The length up to the last line end.
fn whole_length(file: &File) -> io::Result<u64> {
    let (mut end, mut chunk) = (file.metadata()?.len(), [0; 512]);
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
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, "1\n").unwrap();
        let mut tail = Tail::default();
        tail.push(&22);
        tail.push(&333);
        assert!(tail.write(&File::open(&file).unwrap()).is_err());
        // What a disk that filled up in mid-write leaves behind.
        std::fs::write(&file, "1\n22\n3").unwrap();
        tail.push(&4);
        assert_eq!(io::read_to_string(tail.read_through(Some(file.path())).unwrap()).unwrap(), "1\n22\n333\n4\n");
        tail.write(file.as_file()).unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "1\n22\n333\n4\n");
    }
}
