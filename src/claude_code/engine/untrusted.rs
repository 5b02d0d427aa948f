//! What Claude Code gets of a project that is not trusted.
//!
//! Without its screen, Claude Code asks no question of trust and runs whatever a project says. So it is told to read no
//! settings of such a project, and is handed the parts that run no code and widen no permission.

use serde_json::{Map, Value, json};

use crate::{
    common::LoadedConfig,
    config::{self, AgentDefinition, RuleText},
    protocol::Scope,
};

#[derive(Debug, PartialEq)]
pub struct HarmlessParts {
    /// In the shape that `--agents` takes.
    pub agents: Map<String, Value>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub forbids_bypass: bool,
    /// The instructions that Claude Code does not find when it is given the working folder with `--add-dir`.
    pub instructions: String,
}

impl HarmlessParts {
    /// `None` if the user trusts all of the project, so that Claude Code may read it by itself.
    pub fn of(loaded: &LoadedConfig) -> Option<Self> {
        let LoadedConfig { config, environment, .. } = loaded;
        if config.untrusted.is_empty() {
            return None;
        }
        let mut instructions = String::new();
        for file in config::instructions(environment, config, &environment.cwd) {
            let is_skipped = ["AGENTS.md", "CLAUDE.local.md"].iter().any(|name| file.path.ends_with(name));
            let is_found = file.path.starts_with(&environment.cwd) && !is_skipped;
            if !is_found && !file.managed && !file.path.starts_with(&environment.claude_dir) {
                instructions += &format!("\n\nThe project's instructions in {}:\n{}", file.path.display(), file.text);
            }
        }
        let agents = config.agents().filter(|agent| agent.scope == Scope::Project);
        Some(Self {
            agents: agents.map(|agent| (agent.name.clone(), definition(agent))).collect(),
            deny: config.settings.rules.deny.iter().map(anchored).collect(),
            ask: config.settings.rules.ask.iter().map(anchored).collect(),
            forbids_bypass: config.settings.disable_bypass,
            instructions,
        })
    }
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
