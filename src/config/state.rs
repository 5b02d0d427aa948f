//! Saves the user's trust and grants in brood's data folder.

use std::{collections::BTreeSet, fs::File, io, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    environment::Environment,
    parse::disk::{self, MIB},
};
use crate::{files, secrets, session::fingerprint};

/// What the user has agreed to in one project.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ProjectTrust {
    /// The project's root, which tells apart two projects whose files happen to get the same name.
    root: String,
    /// The items of trust, in the words that the user was shown.
    pub trusted: BTreeSet<String>,
    /// The allow rules that the user saved by answering "always".
    pub allow: Vec<String>,
}

impl ProjectTrust {
    pub fn path(environment: &Environment) -> PathBuf {
        environment.data_dir.join("trust").join(file_name(&environment.project_root().to_string_lossy()) + ".json")
    }

    /// Reads what is saved for the current project, which is nothing if there is no file.
    pub fn read(environment: &Environment) -> io::Result<Self> {
        let root = environment.project_root().display().to_string();
        let damaged =
            |error| io::Error::other(format!("saved trust and grants cannot be read ({error}); delete the file"));
        let text = disk::read_text(&Self::path(environment), 16 * MIB)?;
        let saved: Option<Self> = text.map(|text| serde_json::from_str(&text)).transpose().map_err(damaged)?;
        Ok(saved.filter(|saved| saved.root == root).unwrap_or(Self { root, ..Self::default() }))
    }

    fn update(environment: &Environment, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let path = Self::path(environment);
        // Two sessions may save at once. The lock is on the folder, because the file is replaced and would lose it.
        let folder_path = path.parent().unwrap_or(&path);
        files::create_private_folder(folder_path)?;
        let folder = File::open(folder_path)?;
        files::lock_briefly(&folder, folder_path)?;
        let mut project =
            Self::read(environment).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        change(&mut project);
        files::replace_private(&path, &serde_json::to_vec_pretty(&project)?)
    }
}

/// Saves the user's agreement to these items, which are worded as `Config::untrusted` words them.
pub fn save_trust(environment: &Environment, items: &[String]) -> io::Result<()> {
    ProjectTrust::update(environment, |project| project.trusted.extend(items.iter().cloned()))
}

/// Saves an allow rule for this project. A rule that holds a credential is refused, because credentials are never
/// saved.
pub fn save_grant(environment: &Environment, rule: &str) -> io::Result<()> {
    if secrets::concealed(rule) != rule {
        return Err(io::Error::other("the rule holds a credential"));
    }
    ProjectTrust::update(environment, |project| {
        if !project.allow.iter().any(|saved| saved == rule) {
            project.allow.push(rule.into());
        }
    })
}

/// Removes an allow rule that [`save_grant`] saved for this project.
pub fn remove_grant(environment: &Environment, rule: &str) -> io::Result<()> {
    ProjectTrust::update(environment, |project| project.allow.retain(|saved| saved != rule))
}

/// A short file name for any text: the end of the text, for people to read, and a hash that is the same in every
/// release.
pub(super) fn file_name(text: &str) -> String {
    let hash = fingerprint(text);
    let readable = text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{}-{hash:016x}", readable[readable.len().saturating_sub(60)..].trim_matches('-'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn file_names_are_those_of_earlier_releases() {
        assert_eq!(super::file_name("a"), "a-af63dc4c8601ec8c");
    }
}
