//! Writes new agent files, from a template or from an agent that has run.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Context, bail};
use serde_json::{Map, Value, json};

use super::{definition::AgentDefinition, header};
use crate::{config::environment::Environment, files};

/// What a new agent file starts from.
#[derive(Clone, Debug)]
pub enum Seed {
    Blank,
    Reviewer,
    TestRunner,
    /// An agent that has run, with the limits that it had.
    Run(Box<AgentDefinition>),
}

/// Writes `.claude/agents/NAME.md` in the project, unless it exists, and returns its path.
pub fn create_agent_file(environment: &Environment, name: &str, seed: &Seed) -> anyhow::Result<PathBuf> {
    let name = name.trim();
    header::check_name(name).map_err(anyhow::Error::msg)?;
    if name.starts_with('.') || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        bail!("`{name}` cannot name an agent's file; use letters, digits and hyphens, as in `code-reviewer`");
    }
    // Each template is a whole agent file except for its `name` key.
    let template = match seed {
        Seed::Blank => include_str!("../../../assets/templates/blank.md").into(),
        Seed::Reviewer => include_str!("../../../assets/templates/reviewer.md").into(),
        Seed::TestRunner => include_str!("../../../assets/templates/test-runner.md").into(),
        Seed::Run(agent) => {
            format!("---\n{}---\n\n{}\n", serde_yaml::to_string(&header(name, agent))?, agent.prompt.trim())
        }
    };
    let text = template.replacen("---\n", &format!("---\nname: {}", serde_yaml::to_string(name)?), 1);
    let path = environment.project_root().join(".claude/agents").join(format!("{name}.md"));
    let created = files::open_private(&path, File::options().write(true).create_new(true));
    match created.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists; edit it, or choose another name", path.display())
        }
        result => result.with_context(|| format!("cannot write {}", path.display()))?,
    }
    Ok(path)
}

fn header(name: &str, agent: &AgentDefinition) -> Map<String, Value> {
    let denied = Some(agent.disallowed_tools.join(", ")).filter(|tools| !tools.is_empty());
    let fields = [
        ("description", json!(Some(agent.description.trim()).filter(|text| !text.is_empty()).unwrap_or(name))),
        ("tools", json!(agent.tools.as_ref().map(|tools| tools.join(", ")))),
        ("disallowedTools", json!(denied)),
        ("model", json!(agent.model)),
        ("permissionMode", json!(agent.permission_mode.map(|mode| mode.name()))),
        ("isolation", json!(agent.isolation_worktree.then_some("worktree"))),
        ("maxTurns", json!(agent.max_turns)),
        ("maxBudgetUsd", json!(agent.budget.usd)),
        ("maxBudgetTokens", json!(agent.budget.tokens)),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)).collect()
}
