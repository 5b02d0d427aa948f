//! Reads text files and lists folders.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

pub const MIB: u64 = 1 << 20;
const DEEPEST_FOLDER: usize = 16;
/// The byte order mark, and the invisible characters that pasting brings along. In a key or a rule, one of them would
/// make it match nothing, for no reason that the user could see.
const INVISIBLE: [char; 5] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}'];

/// The number of the line, from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// A file's text without carriage returns or invisible characters, or `None` if there is no such file. A file of more
/// than `limit` bytes is an error.
pub fn read_text(path: &Path, limit: u64) -> io::Result<Option<String>> {
    let metadata = match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        other => other?,
    };
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other("this is not a regular file; replace it with one"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!("the file is larger than the limit of {} MiB; shorten it", limit / MIB)));
    }
    let text = fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => io::Error::other("the file is not UTF-8 text; save it as UTF-8"),
        _ => error,
    })?;
    Ok(Some(text.replace(INVISIBLE, "").replace("\r\n", "\n").replace('\r', "\n")))
}

/// The Markdown files at any depth under a folder, in the order of their paths, and the errors met on the way.
pub fn markdown_under(folder: &Path) -> (Vec<PathBuf>, Vec<ignore::Error>) {
    let mut files = Vec::new();
    let mut errors = Vec::new();
    if !folder.exists() {
        return (files, errors);
    }
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(DEEPEST_FOLDER));
    for entry in walk.sort_by_file_name(Ord::cmp).build() {
        match entry {
            Ok(entry) if has_extension(entry.path(), "md") && !entry.path().is_dir() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => errors.push(error),
        }
    }
    (files, errors)
}

/// What a folder holds directly, in the order of the names, without hidden entries.
pub fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether the path has this extension, in any letter case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The file's name without its extension.
pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

pub fn is_readme(path: &Path) -> bool {
    // A translation, such as `README.zh-CN.md`, counts too.
    stem(path).split(['.', '_']).next().is_some_and(|name| name.eq_ignore_ascii_case("readme"))
}

/// The prefix that subfolders give to a name: `a:b:` for the file `folder/a/b/name.md`.
pub fn namespace(folder: &Path, file: &Path) -> String {
    let between = file.strip_prefix(folder).ok().and_then(Path::parent).unwrap_or(Path::new(""));
    between.iter().map(|part| format!("{}:", part.to_string_lossy())).collect()
}
