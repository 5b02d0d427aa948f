//! What we keep in our own data folder: trust, grants, each agent's runs and the chosen theme.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use super::{
    AgentDefinition, Config, Environment,
    source::{self, MIB},
};
use crate::{
    protocol::Scope,
    session::{Millis, millis},
};

/// What the user has agreed to in one project.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Project {
    root: String,
    pub trusted: BTreeSet<String>,
    pub allow: Vec<String>,
}

impl Project {
    pub fn path(environment: &Environment) -> PathBuf {
        environment.data_dir.join("trust").join(file_name(&environment.project_root().to_string_lossy()) + ".json")
    }

    pub fn read(environment: &Environment) -> io::Result<Self> {
        let root = environment.project_root().display().to_string();
        let damaged =
            |error| io::Error::other(format!("saved trust and grants cannot be read ({error}); delete the file"));
        let text = source::read_text(&Self::path(environment), 16 * MIB)?;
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

/// Agrees to everything in `config.untrusted`. Load again to have it.
pub fn trust_project(environment: &Environment, config: &Config) -> io::Result<()> {
    Project::update(environment, |project| project.trusted.extend(config.untrusted.iter().cloned()))
}

/// Saves an allow rule for this project.
pub fn save_grant(environment: &Environment, rule: &str) -> io::Result<()> {
    Project::update(environment, |project| {
        if !project.allow.iter().any(|saved| saved == rule) {
            project.allow.push(rule.into());
        }
    })
}

/// Appends one byte to the agent's tally, whose length is then its runs and whose time is its last use. That needs no
/// lock and no reading, however many start at once.
pub fn note_agent_run(environment: &Environment, agent: &AgentDefinition, at: Millis) -> io::Result<()> {
    let path = tally_path(environment, agent);
    make_folder_for(&path)?;
    let mut tally = File::options().append(true).create(true).mode(0o600).open(path)?;
    tally.write_all(b".")?;
    tally.set_modified(UNIX_EPOCH + Duration::from_millis(at))
}

/// How many runs, and when the last began.
pub(super) fn agent_runs(environment: &Environment, agent: &AgentDefinition) -> Option<(u64, Millis)> {
    let tally = fs::metadata(tally_path(environment, agent)).ok()?;
    Some((tally.len(), millis(tally.modified().ok()?)))
}

/// Two projects' agents of one name are counted apart. A plugin's goes by its name, as its path changes with each version.
fn tally_path(environment: &Environment, agent: &AgentDefinition) -> PathBuf {
    let path = agent.path.as_ref().filter(|_| agent.scope != Scope::Plugin).map(|path| path.to_string_lossy());
    environment.data_dir.join("agent-runs").join(file_name(path.as_deref().unwrap_or(&agent.name)))
}

#[derive(Serialize, Deserialize)]
struct ThemeChoice {
    chosen: String,
    /// What `config.toml` said at the time. Once it says something else, that is the later word.
    instead_of: Option<String>,
}

pub fn save_theme(environment: &Environment, name: &str) -> io::Result<()> {
    let instead_of = super::preferences::read_file(environment).0.theme;
    write_json(&environment.data_dir.join("theme.json"), &ThemeChoice { chosen: name.into(), instead_of })
}

pub(super) fn chosen_theme(environment: &Environment, configured: Option<&str>) -> Option<String> {
    let text = source::read_text(&environment.data_dir.join("theme.json"), MIB).ok()??;
    let choice: ThemeChoice = serde_json::from_str(&text).ok()?;
    (choice.instead_of.as_deref() == configured).then_some(choice.chosen)
}

/// A short file name for any text: its readable end, and its FNV-1a hash, which unlike std's is the same in every release.
fn file_name(text: &str) -> String {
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

fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(make_folder_for(path)?)?;
    file.write_all(&serde_json::to_vec_pretty(value)?)?;
    file.persist(path)?;
    Ok(())
}
