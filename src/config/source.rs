//! Reading files, and keeping account of their problems and of what they need trust for.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use super::{Environment, saved, trust::Trust};
use crate::{
    protocol::{Problem, Scope, Severity},
    session::format,
};

pub(super) const MIB: u64 = 1 << 20;
const DEEPEST_FOLDER: usize = 16;
/// The byte order mark, and what pasting brings along. Unseen in a key or a rule, one would make it match nothing.
const INVISIBLE: [char; 5] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}'];

/// The state of one [`super::Config::load`].
pub(super) struct Loader {
    pub environment: Environment,
    pub root: PathBuf,
    pub trust: Trust,
    /// The rules saved by answering "always".
    pub grants: Vec<String>,
    pub untrusted: Vec<String>,
    pub problems: Vec<Problem>,
    pub notices: Vec<Problem>,
    pub watch_paths: Vec<PathBuf>,
}

impl Loader {
    pub fn new(environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            root: environment.project_root(),
            trust: Trust::default(),
            grants: Vec::new(),
            untrusted: Vec::new(),
            problems: Vec::new(),
            notices: Vec::new(),
            watch_paths: Vec::new(),
        }
    }

    /// Takes in what the user has agreed to for this project, earlier or by `--trust`.
    pub fn recall_trust(&mut self, everything: bool) {
        self.trust.everything = everything;
        match saved::Project::read(&self.environment) {
            Ok(project) => (self.trust.items, self.grants) = (project.trusted, project.allow),
            Err(error) => {
                self.source(saved::Project::path(&self.environment), Scope::User).warn(None, error.to_string())
            }
        }
    }

    /// Starts on a file, or on a flag or variable given by its name.
    pub fn source(&mut self, path: impl Into<PathBuf>, scope: Scope) -> Source<'_> {
        Source { loader: self, path: path.into(), scope, text: String::new(), consequence: "", failed: false }
    }

    /// The Markdown files under a folder, in the order of their paths. The folder is watched from now on.
    pub fn markdown_under(&mut self, folder: &Path, scope: Scope) -> Vec<PathBuf> {
        self.watch_paths.push(folder.into());
        let (files, errors) = markdown_under(folder);
        for error in errors {
            self.source(folder, scope).warn(None, format!("part of this folder cannot be read: {error}"));
        }
        files
    }
}

/// One file or flag, while it is being read.
pub(super) struct Source<'a> {
    pub loader: &'a mut Loader,
    pub path: PathBuf,
    pub scope: Scope,
    /// The JSON that was read, in which to look for a key's line.
    text: String,
    /// What an error here leads to, as the opening of its message.
    pub consequence: &'static str,
    /// Whether it has had an error.
    pub failed: bool,
}

impl Source<'_> {
    pub fn warn(&mut self, line: Option<usize>, message: impl Into<String>) {
        let path = self.path.display().to_string();
        self.loader.problems.push(Problem { path, line, severity: Severity::Warning, message: message.into() });
    }

    /// A warning that is also shown at start, because something that was asked for will not happen.
    pub fn notice(&mut self, line: Option<usize>, message: impl Into<String>) {
        self.warn(line, message);
        self.loader.notices.extend(self.loader.problems.last().cloned());
    }

    pub fn error(&mut self, line: Option<usize>, message: impl Into<String>) {
        let path = self.path.display().to_string();
        let message = self.consequence.to_owned() + &message.into();
        let problem = Problem { path, line, severity: Severity::Error, message };
        self.loader.notices.push(problem.clone());
        self.loader.problems.push(problem);
        self.failed = true;
    }

    /// Whether this file may do what `action` describes. A project's may only if the user has agreed to just that.
    pub fn admits(&mut self, action: &str) -> bool {
        if self.scope != Scope::Project {
            return true;
        }
        let path = self.path.strip_prefix(&self.loader.root).unwrap_or(&self.path).to_string_lossy();
        let item = format!("{}: {action}", format::printable(&path).replace('\n', "\\n"));
        let is_covered = self.loader.trust.covers(&item);
        if !is_covered && self.loader.untrusted.last() != Some(&item) {
            self.loader.untrusted.push(item);
        }
        is_covered
    }

    /// The folder whose `.claude` holds this file, if it is a project's.
    pub fn project_dir(&self) -> Option<PathBuf> {
        let folder = self.path.ancestors().find(|folder| folder.ends_with(".claude"))?.parent()?;
        (self.scope == Scope::Project).then(|| folder.into())
    }

    /// The file's text; `None` if there is no such file, or after an error.
    pub fn read(&mut self, limit: u64) -> Option<String> {
        read_text(&self.path, limit).unwrap_or_else(|error| {
            self.error(Some(1), error.to_string());
            None
        })
    }

    pub fn read_json(&mut self, limit: u64) -> Option<Map<String, Value>> {
        let text = self.read(limit)?;
        self.parse_json(text)
    }

    /// The value of a flag that takes JSON or the path of a file of it.
    pub fn flag_json(&mut self, value: &str) -> Option<Map<String, Value>> {
        let value = value.trim();
        if value.starts_with(['{', '[']) {
            return self.parse_json(value.into());
        }
        let shown = format::excerpt(value, 200);
        match read_text(&self.loader.environment.path(value), MIB) {
            Ok(Some(text)) => return self.parse_json(text),
            Ok(None) => self.error(None, format!("`{shown}` is neither a JSON object nor a file that exists")),
            Err(error) => self.error(None, format!("{shown}: {error}")),
        }
        None
    }

    fn parse_json(&mut self, text: String) -> Option<Map<String, Value>> {
        self.text = text;
        if self.text.trim().is_empty() {
            return Some(Map::new());
        }
        match serde_json::from_str(&self.text) {
            Ok(Value::Object(object)) => return Some(object),
            Ok(_) => self.error(Some(1), "this must be one JSON object, in `{` and `}`"),
            Err(error) => self.error(
                Some(error.line()),
                format!(
                    "not valid JSON: {error}. JSON needs straight double quotes, and takes no comment or trailing comma"
                ),
            ),
        }
        None
    }

    /// JSON keeps only the last of two equal keys, which can drop a list of restrictions unseen.
    pub fn check_repeated_keys(&mut self, restricting: &[&str]) {
        // Unlike JSON's own value type, YAML's refuses a repeated key.
        let Err(error) = serde_json::from_str::<serde_yaml::Value>(&self.text) else { return };
        let cause = error.to_string();
        let message = format!("{cause}; only the last counts, so merge them");
        if restricting.iter().any(|key| cause.contains(&format!("\"{key}\""))) {
            self.error(Some(error.line()), message);
        } else if error.is_data() {
            self.warn(Some(error.line()), message);
        }
    }

    /// The first line of the JSON that holds this key or string.
    pub fn line_of(&self, string: &str) -> Option<usize> {
        let at = self.text.find(&Value::from(string).to_string())?;
        Some(line_at(&self.text, at))
    }
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// A file's text without carriage returns or invisible marks; `None` if there is no such file.
pub(super) fn read_text(path: &Path, limit: u64) -> io::Result<Option<String>> {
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

pub(super) fn markdown_under(folder: &Path) -> (Vec<PathBuf>, Vec<ignore::Error>) {
    let (mut files, mut errors) = (Vec::new(), Vec::new());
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
pub(super) fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(super) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn is_readme(path: &Path) -> bool {
    // Also a translation, such as `README.zh-CN.md`.
    stem(path).split(['.', '_']).next().is_some_and(|name| name.eq_ignore_ascii_case("readme"))
}

/// The folders between `folder` and a file under it, each followed by a colon, as they appear in a name.
pub(super) fn namespace(folder: &Path, file: &Path) -> String {
    let between = file.strip_prefix(folder).ok().and_then(Path::parent).unwrap_or(Path::new(""));
    between.iter().map(|part| format!("{}:", part.to_string_lossy())).collect()
}
