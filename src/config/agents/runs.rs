//! Counts how often each agent has run.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use super::definition::AgentDefinition;
use crate::{
    config::{environment::Environment, state::file_name},
    files,
    protocol::Scope,
    session::{Millis, millis},
};

/// Counts one run by appending a byte to the agent's counter file. The file's length is then the number of runs, and
/// its time is the last use. This needs no lock and no read, however many agents start at once.
pub fn note_agent_run(environment: &Environment, agent: &AgentDefinition, at: Millis) -> io::Result<()> {
    let path = counter_path(environment, agent);
    let mut counter = files::open_private(&path, File::options().append(true).create(true))?;
    counter.write_all(b".")?;
    counter.set_modified(UNIX_EPOCH + Duration::from_millis(at))
}

/// How many times the agent has run, and when the last run began.
pub(super) fn agent_runs(environment: &Environment, agent: &AgentDefinition) -> Option<(u64, Millis)> {
    let counter = fs::metadata(counter_path(environment, agent)).ok()?;
    Some((counter.len(), millis(counter.modified().ok()?)))
}

/// The counter is named after the agent's path, so that two projects' agents of one name are counted apart. A plugin's
/// agent goes by its name, because its path changes with each version.
fn counter_path(environment: &Environment, agent: &AgentDefinition) -> PathBuf {
    let key = match &agent.path {
        Some(path) if agent.scope != Scope::Plugin => path.to_string_lossy(),
        _ => agent.name.as_str().into(),
    };
    environment.data_dir.join("agent-runs").join(file_name(&key))
}
