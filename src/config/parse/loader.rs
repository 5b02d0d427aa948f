//! Collects the problems of one load, and the items that the project needs trust for.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::disk::{MIB, line_at, markdown_under, read_text};
use crate::{
    config::{environment::Environment, trust::Trust},
    protocol::{Problem, Scope, Severity},
    secrets,
    session::{fingerprint, format},
};

/// The state of one [`crate::config::Config::load`].
pub struct Loader {
    pub environment: Environment,
    /// The project's root.
    pub root: PathBuf,
    pub trust: Trust,
    /// The items that were left out for lack of trust.
    pub untrusted: Vec<String>,
    pub problems: Vec<Problem>,
    /// The problems that are also shown at start.
    pub notices: Vec<Problem>,
    pub watch_paths: Vec<PathBuf>,
}

impl Loader {
    pub fn new(environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            root: environment.project_root(),
            trust: Trust::default(),
            untrusted: Vec::new(),
            problems: Vec::new(),
            notices: Vec::new(),
            watch_paths: Vec::new(),
        }
    }

    /// Begins reading a file, or a flag or variable whose name is given as the `path`.
    pub fn source(&mut self, path: impl Into<PathBuf>, scope: Scope) -> ConfigSource<'_> {
        ConfigSource { loader: self, path: path.into(), scope, text: String::new(), consequence: "", failed: false }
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
pub struct ConfigSource<'a> {
    pub loader: &'a mut Loader,
    pub path: PathBuf,
    pub scope: Scope,
    /// The JSON that was read, which is kept in order to find the line of a key.
    text: String,
    /// The opening of each error's message, which says what the error leads to, such as "the agent is not loaded: ".
    pub consequence: &'static str,
    /// Whether an error has been reported for this source.
    pub failed: bool,
}

impl ConfigSource<'_> {
    /// Reports a problem that is listed, but not shown at start.
    pub fn warn(&mut self, line: Option<usize>, message: impl Into<String>) {
        let path = self.path.display().to_string();
        self.loader.problems.push(Problem { path, line, severity: Severity::Warning, message: message.into() });
    }

    /// Reports a warning that is also shown at start, because something that was asked for will not happen.
    pub fn notice(&mut self, line: Option<usize>, message: impl Into<String>) {
        self.warn(line, message);
        self.loader.notices.extend(self.loader.problems.last().cloned());
    }

    /// Reports an error, which is shown at start, and marks the source as failed.
    pub fn error(&mut self, line: Option<usize>, message: impl Into<String>) {
        let path = self.path.display().to_string();
        let message = self.consequence.to_owned() + &message.into();
        let problem = Problem { path, line, severity: Severity::Error, message };
        self.loader.notices.push(problem.clone());
        self.loader.problems.push(problem);
        self.failed = true;
    }

    /// Whether this source may do what `action` describes. A project's file may only if the user has agreed to exactly
    /// that. Otherwise the action is added to the items that the user will be asked about.
    pub fn admits(&mut self, action: &str) -> bool {
        self.admits_as(action, &secrets::concealed(action))
    }

    /// Whether this source may set a variable. A credential's value is left out of the item.
    pub fn admits_variable(&mut self, name: &str, value: &str) -> bool {
        let action = format!("set {}", crate::config::trust::quote(&format!("{name}={value}")));
        if secrets::CREDENTIALS.contains(&name) {
            self.admits_as(&action, &format!("set `{name}`"))
        } else {
            self.admits(&action)
        }
    }

    /// Items are saved, so one is worded as `concealed`, which holds no credential. A fingerprint stands for the rest.
    fn admits_as(&mut self, action: &str, concealed: &str) -> bool {
        if self.scope != Scope::Project {
            return true;
        }
        let path = self.path.strip_prefix(&self.loader.root).unwrap_or(&self.path).to_string_lossy();
        let path = format::printable(&path).replace('\n', "\\n");
        let mut item = format!("{path}: {concealed}");
        if concealed != action {
            item += &format!(" (credential {:016x})", fingerprint(action));
        }
        // Release 0.1 saved every item in full.
        let is_covered = self.loader.trust.covers(&item) || self.loader.trust.covers(&format!("{path}: {action}"));
        if !is_covered && self.loader.untrusted.last() != Some(&item) {
            self.loader.untrusted.push(item);
        }
        is_covered
    }

    /// For a project's file, the folder whose `.claude` holds it.
    pub fn project_dir(&self) -> Option<PathBuf> {
        if self.scope != Scope::Project {
            return None;
        }
        Some(self.path.ancestors().find(|folder| folder.ends_with(".claude"))?.parent()?.into())
    }

    /// The file's text. Returns `None` if there is no such file, or after reporting why it cannot be read.
    pub fn read(&mut self, limit: u64) -> Option<String> {
        read_text(&self.path, limit).unwrap_or_else(|error| {
            self.error(Some(1), error.to_string());
            None
        })
    }

    /// As [`Self::read`], for a file that holds one JSON object. A blank file counts as an empty object.
    pub fn read_json(&mut self, limit: u64) -> Option<Map<String, Value>> {
        let text = self.read(limit)?;
        self.parse_json(text)
    }

    /// Reads the value of a flag that takes either a JSON object or the path of a file that holds one.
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

    /// Reports a repeated key, as an error if it is one of `restricting`. JSON keeps only the last of two equal keys,
    /// so a list of restrictions could otherwise be dropped unnoticed.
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
