//! A command's output in bounded memory: its start, its end, and a capped file for what lies between.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::TempPath;

use crate::{files, secrets::ConcealingWriter, session::fingerprint};

const HEAD: usize = 12_000;
/// A failure is usually explained at the end.
const TAIL: usize = 18_000;
const MAX_FILE: usize = 16 << 20;

pub struct Spool {
    folder: PathBuf,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
    /// Made when the output first outgrows memory.
    file: Option<io::Result<SpillFile>>,
}

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), head: Vec::new(), tail: Vec::new(), total: 0, file: None }
    }

    /// A spool that writes its file from the first byte, to be read while the command runs.
    pub fn to_file(folder: &Path) -> io::Result<(Self, PathBuf)> {
        let mut file = SpillFile::create(folder, &[])?;
        file.path.disable_cleanup(true);
        let path = file.path.to_path_buf();
        Ok((Self { file: Some(Ok(file)), ..Self::new(folder) }, path))
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.file.is_none() && self.total + bytes.len() > HEAD + TAIL {
            let so_far = [&self.head[..], &self.tail].concat();
            self.file = Some(SpillFile::create(&self.folder, &so_far));
        }
        if let (Some(Ok(SpillFile { writer: file, .. })), Some(room)) =
            (&mut self.file, MAX_FILE.checked_sub(self.total))
        {
            let notice = if bytes.len() > room { "\n[Output past 16 MB is not saved.]\n" } else { "" };
            let written =
                file.write_all(&bytes[..bytes.len().min(room)]).and_then(|()| file.write_all(notice.as_bytes()));
            if let Err(error) = written {
                self.file = Some(Err(error));
            }
        }
        self.total += bytes.len();
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        keep_end(&mut self.tail, rest, TAIL);
    }

    pub fn last(&self, length: usize) -> String {
        let kept = [&self.head[..], &self.tail].concat();
        String::from_utf8_lossy(&kept[kept.len().saturating_sub(length)..]).trim_end().to_owned()
    }

    pub fn into_text(self) -> String {
        let Some(file) = self.file else {
            return String::from_utf8_lossy(&[self.head, self.tail].concat()).into_owned();
        };
        let head = String::from_utf8_lossy(&self.head);
        let tail = String::from_utf8_lossy(&self.tail);
        // Named for its content, so that the loop guard sees the same result for the same output.
        let path = self.folder.join(format!("output-{:016x}.txt", fingerprint(&format!("{head}{}{tail}", self.total))));
        let whereabouts = match file.and_then(|file| file.keep_as(&path)) {
            Ok(()) if self.total > MAX_FILE => format!("The first 16 MB are in {}", path.display()),
            Ok(()) => format!("The whole output is in {}", path.display()),
            Err(error) => format!("It could not be saved: {error}"),
        };
        format!("{head}\n[{} bytes left out. {whereabouts} ]\n{tail}", self.total - HEAD - TAIL)
    }
}

/// Appends, and keeps only the last `limit` bytes.
pub fn keep_end(kept: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    let bytes = &bytes[bytes.len().saturating_sub(limit)..];
    kept.drain(..(kept.len() + bytes.len()).saturating_sub(limit));
    kept.extend_from_slice(bytes);
}

/// A file for output, with credentials concealed. It is deleted when dropped, unless it was told to stay.
struct SpillFile {
    writer: ConcealingWriter<File>,
    path: TempPath,
}

impl SpillFile {
    fn create(folder: &Path, start: &[u8]) -> io::Result<Self> {
        let (file, path) = files::private_temp_file(folder, "sh-", ".txt")?.into_parts();
        let mut writer = ConcealingWriter::new(file);
        writer.write_all(start)?;
        Ok(Self { writer, path })
    }

    fn keep_as(mut self, path: &Path) -> io::Result<()> {
        self.writer.flush()?;
        Ok(self.path.persist(path)?)
    }
}
