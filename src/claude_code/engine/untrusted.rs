//! What Claude Code gets of a project that is not trusted.
//!
//! Without its screen, Claude Code asks no question of trust and runs whatever a project says. So it is told to read no
//! settings of such a project, and is handed the parts that run no code and widen no permission.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value, json};

use super::driver::Driver;
use crate::{
    common::LoadedConfig,
    config::{self, AgentDefinition, Environment, InstructionFile, RuleText},
    protocol::Scope,
};

#[derive(Debug, PartialEq)]
pub struct HarmlessParts {
    /// In the shape that `--agents` takes.
    pub agents: Map<String, Value>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub forbids_bypass: bool,
    /// The project's instructions as one text. Given the files, Claude Code would follow a link out of the project.
    pub instructions: String,
}

impl HarmlessParts {
    /// `None` if the user trusts all of the project, so that Claude Code may read it by itself.
    pub fn of(loaded: &LoadedConfig) -> Option<Self> {
        let LoadedConfig { config, environment, .. } = loaded;
        if config.untrusted.is_empty() {
            return None;
        }
        let files = config::instructions(environment, config, &environment.cwd);
        let texts: Vec<_> = files.iter().filter_map(|file| project_text(file, environment)).collect();
        let agents = config.agents().filter(|agent| agent.scope == Scope::Project);
        Some(Self {
            agents: agents.map(|agent| (agent.name.clone(), definition(agent))).collect(),
            deny: config.settings.rules.deny.iter().map(anchored).collect(),
            ask: config.settings.rules.ask.iter().map(anchored).collect(),
            forbids_bypass: config.settings.disable_bypass,
            instructions: without_imports(&texts.join("\n\n")),
        })
    }
}

impl Driver {
    /// Lets an agent read a file, and gives it the instructions that apply to that file with its next request.
    pub fn instruct_then_pass(&mut self, index: usize, path: String, request_id: String) {
        let loaded = self.loaded.clone();
        let find = move || {
            let LoadedConfig { config, environment, .. } = &*loaded;
            config::instructions_for_file(environment, config, &environment.cwd, Path::new(&path))
        };
        self.in_background(find, move |driver, files| {
            let task = &mut driver.tasks[index];
            for file in files {
                if task.instructions.insert(file.path.clone()) {
                    task.notices.extend(project_text(&file, &driver.loaded.environment));
                }
            }
            driver.answer(&request_id, json!({}));
        });
    }
}

/// `None` for the user's and the organisation's files, which Claude Code reads by itself.
fn project_text(file: &InstructionFile, environment: &Environment) -> Option<String> {
    if file.managed || file.path.starts_with(&environment.claude_dir) {
        return None;
    }
    Some(format!("The project's instructions in {}:\n\n{}", file.path.display(), file.text))
}

/// Breaks up each `@path` that could lead out of the text's own folder. The imports that count are in the text already.
fn without_imports(text: &str) -> String {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"@([/~]|[^\s@]*\.\.)").expect("the pattern is valid"));
    IMPORT.replace_all(text, "@ $1").into_owned()
}

/// Hooks and servers are left out. Loading has already dropped a permission mode that the user has not trusted.
fn definition(agent: &AgentDefinition) -> Value {
    let or_name = |text: &str| if text.trim().is_empty() { agent.name.clone() } else { text.into() };
    let mut fields = json!({
        "description": or_name(&agent.description),
        "prompt": or_name(&agent.prompt),
        "tools": agent.tools,
        "disallowedTools": agent.disallowed_tools,
        "model": agent.model,
        "effort": agent.effort,
        "maxTurns": agent.max_turns,
        "background": agent.background,
        "permissionMode": agent.permission_mode,
        "omitClaudeMd": agent.omit_claude_md,
    });
    if agent.isolation_worktree {
        fields["isolation"] = "worktree".into();
    }
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

/// A rule that means the same in any settings file. A path with one leading `/` starts at its own file's folder.
pub fn anchored(rule: &RuleText) -> String {
    match rule.text.trim().split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
            format!("{tool}(/{}/{path}", rule.root.display())
        }
        _ => rule.text.trim().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_from_the_settings_folder_is_rewritten() {
        let rule = |text: &str| RuleText { text: text.into(), root: "/shop".into(), source: String::new(), line: None };
        assert_eq!(anchored(&rule("Read(/secrets/**)")), "Read(//shop/secrets/**)");
        for same in ["Read(.env)", "Edit(//etc/**)", "Read(~/.ssh/**)", "Bash(/bin/rm *)", "WebFetch"] {
            assert_eq!(anchored(&rule(same)), same);
        }
    }
}
