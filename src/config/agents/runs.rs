//! Counts how often each agent has run.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use super::definition::AgentDefinition;
use crate::{
    config::{
        environment::Environment,
        state::{file_name, make_folder_for},
    },
    protocol::Scope,
    session::{Millis, millis},
};

/// Appends one byte to the agent's tally, whose length is then its runs and whose time is its last use. That needs no
/// lock and no reading, however many start at once.
pub fn note_agent_run(environment: &Environment, agent: &AgentDefinition, at: Millis) -> io::Result<()> {
    let path = counter_path(environment, agent);
    make_folder_for(&path)?;
    let mut counter = File::options().append(true).create(true).mode(0o600).open(path)?;
    counter.write_all(b".")?;
    counter.set_modified(UNIX_EPOCH + Duration::from_millis(at))
}

/// How many runs, and when the last began.
pub(super) fn agent_runs(environment: &Environment, agent: &AgentDefinition) -> Option<(u64, Millis)> {
    let counter = fs::metadata(counter_path(environment, agent)).ok()?;
    Some((counter.len(), millis(counter.modified().ok()?)))
}

/// Two projects' agents of one name are counted apart. A plugin's goes by its name, as its path changes with each version.
fn counter_path(environment: &Environment, agent: &AgentDefinition) -> PathBuf {
    let path = agent.path.as_ref().filter(|_| agent.scope != Scope::Plugin).map(|path| path.to_string_lossy());
    environment.data_dir.join("agent-runs").join(file_name(path.as_deref().unwrap_or(&agent.name)))
}
