//! Opening and replacing files.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    time::Duration,
};

use rustix::fs::OFlags;

use super::{
    Context, Input, Output,
    seen::{Freshness, Seen},
};
use crate::{permissions::ResolvedPath, session::Preview};

/// The largest file that is held in memory whole, and so the largest that can be changed.
pub const MAX_WHOLE: u64 = 16 << 20;
pub const BOM: &str = "\u{feff}";

/// The place that a Write or an Edit names, which must be a file's.
pub fn target(context: &Context, input: Input) -> Result<ResolvedPath, String> {
    let path = input.required("file_path")?;
    if matches!(path.rsplit('/').next(), Some("" | "." | "..")) {
        return Err(format!("{path} names a folder. Add a file name; the folders above a file are made with it."));
    }
    Ok(context.policy.place(path, &context.cwd))
}

/// Opens a file without waiting, in case it has become a pipe or is one of the kernel's files that block.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, rustix::fs::Mode::empty())?.into())
}

/// The metadata of a regular file, or `None` if nothing is there. Anything else, such as a pipe, is an error.
pub fn inspect(place: &ResolvedPath) -> Result<Option<Metadata>, String> {
    let path = place.named.display();
    match fs::metadata(&place.real) {
        Ok(metadata) if metadata.is_file() => Ok(Some(metadata)),
        Ok(metadata) if metadata.is_dir() => Err(format!("{path} is a folder. List it with Glob.")),
        Ok(_) => Err(format!("{path} is a device, pipe or socket, not a regular file.")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot_read(place, &error)),
    }
}

pub fn cannot_read(place: &ResolvedPath, error: &io::Error) -> String {
    format!("{} cannot be read: {error}.", place.named.display())
}

pub fn load(place: &ResolvedPath, metadata: &Metadata) -> Result<Vec<u8>, String> {
    let mut content = Vec::with_capacity(metadata.len().min(MAX_WHOLE) as usize + 1);
    let loaded = open(&place.real).and_then(|file| file.take(MAX_WHOLE + 1).read_to_end(&mut content));
    loaded.map_err(|error| cannot_read(place, &error))?;
    Ok(content)
}

pub fn is_binary(start: &[u8]) -> bool {
    start[..start.len().min(8192)].contains(&0)
}

/// The message for a file that does not exist. It names a neighbour that may have been meant.
pub fn missing(context: &Context, place: &ResolvedPath) -> String {
    let name = place.named.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let neighbours = place.real.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut names = neighbours.take(2_000).map(|entry| entry.file_name().to_string_lossy().into_owned());
    let hint = match names.find(|other| strsim::normalized_damerau_levenshtein(&other.to_lowercase(), &name) > 0.75) {
        Some(other) => format!("Did you mean {other}?"),
        None => format!("The working folder is {}.", context.cwd.display()),
    };
    format!("{} does not exist. {hint}", place.named.display())
}

/// A text file that is about to be changed.
pub struct Original {
    pub text: String,
    metadata: Metadata,
    pub freshness: Freshness,
}

impl Original {
    pub fn load(context: &Context, place: &ResolvedPath) -> Result<Option<Self>, String> {
        let Some(metadata) = inspect(place)? else { return Ok(None) };
        let path = place.named.display();
        if metadata.len() > MAX_WHOLE {
            return Err(format!("{path} is over 16 MB, too large for this tool. Use a shell command."));
        }
        if metadata.permissions().readonly() {
            return Err(format!("{path} is read-only. If it is meant to be changed, make it writable first."));
        }
        let text = String::from_utf8(load(place, &metadata)?).ok().filter(|text| !is_binary(text.as_bytes()));
        let text = text.ok_or_else(|| {
            format!("{path} is binary or not UTF-8, and this tool would damage it. Use a shell command.")
        })?;
        Ok(Some(Self { freshness: context.seen.freshness(&place.real, text.as_bytes()), text, metadata }))
    }
}

/// What a Write or an Edit would do.
pub struct FileChange {
    pub place: ResolvedPath,
    pub original: Option<Original>,
    pub text: String,
    pub summary: String,
}

impl FileChange {
    pub fn preview(&self) -> Preview {
        let before = self.original.as_ref().map_or("", |original| &original.text);
        let diff =
            similar::TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(before, self.text.as_str());
        Preview::Diff { path: self.place.named.to_string_lossy().into_owned(), diff: diff.unified_diff().to_string() }
    }

    pub fn apply(self, seen: &Seen) -> Result<Output, String> {
        self.replace().map_err(|error| format!("{} cannot be written: {error}.", self.place.named.display()))?;
        // An edit to a file that the agent has not read as it was shows the agent nothing of the rest.
        if self.original.is_none_or(|original| original.freshness == Freshness::Current) {
            seen.record(&self.place.real, self.text.as_bytes());
        }
        Ok(Output::text(self.summary).touching(&self.place.real, true))
    }

    /// Puts the new text in place in one step, so that a reader sees the old file or the new one, never a part.
    fn replace(&self) -> io::Result<()> {
        let folder = self.place.real.parent().unwrap_or(Path::new("/"));
        fs::create_dir_all(folder)?;
        let old = self.original.as_ref().map(|original| &original.metadata);
        let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
        let mut new = tempfile::Builder::new().prefix(".brood-").permissions(mode).tempfile_in(folder)?;
        new.write_all(self.text.as_bytes())?;
        if let Some(old) = old {
            // Only root can give a file away; for anyone else it becomes their own.
            let _ = std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
            new.as_file().set_permissions(old.permissions())?;
        }
        if old.is_some() {
            new.persist(&self.place.real)?;
        } else {
            // Another process may have created the file since it was looked for.
            new.persist_noclobber(&self.place.real)?;
        }
        Ok(())
    }
}
