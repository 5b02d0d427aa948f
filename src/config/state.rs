//! What we keep in our own data folder: trust, grants, each agent's runs and the chosen theme.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    environment::Environment,
    parse::disk::{self, MIB},
};

/// What the user has agreed to in one project.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ProjectTrust {
    root: String,
    pub trusted: BTreeSet<String>,
    pub allow: Vec<String>,
}

impl ProjectTrust {
    pub fn path(environment: &Environment) -> PathBuf {
        environment.data_dir.join("trust").join(file_name(&environment.project_root().to_string_lossy()) + ".json")
    }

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
        // Two sessions may save at once. The lock is on the folder, as the file is replaced.
        let folder = File::open(make_folder_for(&path)?)?;
        folder.lock()?;
        let mut project =
            Self::read(environment).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        change(&mut project);
        write_json(&path, &project)
    }
}

/// Saves the user's agreement to these items, which are worded as `Config::untrusted` words them.
pub fn save_trust(environment: &Environment, items: &[String]) -> io::Result<()> {
    ProjectTrust::update(environment, |project| project.trusted.extend(items.iter().cloned()))
}

/// Saves an allow rule for this project.
pub fn save_grant(environment: &Environment, rule: &str) -> io::Result<()> {
    ProjectTrust::update(environment, |project| {
        if !project.allow.iter().any(|saved| saved == rule) {
            project.allow.push(rule.into());
        }
    })
}

/// A short file name for any text: its readable end, and its FNV-1a hash, which unlike std's is the same in every release.
pub(super) fn file_name(text: &str) -> String {
    let hash = text
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let readable = text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{}-{hash:016x}", readable[readable.len().saturating_sub(60)..].trim_matches('-'))
}

pub(super) fn make_folder_for(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().unwrap_or(file);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    Ok(folder)
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(make_folder_for(path)?)?;
    file.write_all(&serde_json::to_vec_pretty(value)?)?;
    file.persist(path)?;
    Ok(())
}
