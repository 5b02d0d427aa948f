//! Fetches single lines of the transcripts by their position.

use std::{collections::HashMap, fs::File, os::unix::fs::FileExt, path::Path};

use super::step::LineSpan;

/// Reads lines by their position, and keeps each file open for the next line.
pub struct LineFetcher<'a> {
    paths: Vec<&'a Path>,
    open: HashMap<usize, File>,
}

impl<'a> LineFetcher<'a> {
    /// [`LineSpan::file`] is an index into `paths`.
    pub fn new(paths: Vec<&'a Path>) -> Self {
        Self { paths, open: HashMap::new() }
    }

    /// The bytes of one line, or `None` if the file can no longer be read there.
    pub fn bytes(&mut self, span: LineSpan) -> Option<Vec<u8>> {
        if !self.open.contains_key(&span.file) {
            self.open.insert(span.file, File::open(self.paths.get(span.file)?).ok()?);
        }
        let mut bytes = vec![0; span.length];
        self.open.get(&span.file)?.read_exact_at(&mut bytes, span.offset).ok()?;
        Some(bytes)
    }
}
