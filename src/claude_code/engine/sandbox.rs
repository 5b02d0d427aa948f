//! Passing the sandbox on to Claude Code, which has one of its own and reads its settings for it when it starts.

use serde_json::{Map, Value, json};

use super::{driver::Driver, untrusted::anchored};
use crate::{
    common::{LoadedConfig, MAIN},
    config::RuleText,
    session::{Event, Level, SandboxState, SandboxStatus},
};

/// What brood lays over the `sandbox` key of Claude Code's settings, or `None` if it has nothing to say.
///
/// Without `failIfUnavailable`, Claude Code runs commands unconfined when its sandbox does not work. The restrictions are
/// repeated because it reads no settings of a project that is not trusted.
pub fn overrides(loaded: &LoadedConfig, choice: Option<bool>) -> Option<Value> {
    let Some(settings) = loaded.config.settings.sandbox.in_force(choice) else {
        return choice.map(|_| json!({"enabled": false}));
    };
    let mut deny_read = paths(&settings.deny_read);
    deny_read.push(loaded.environment.data_dir.display().to_string());
    let mut sandbox = json!({
        "enabled": true,
        "failIfUnavailable": true,
        "autoAllowBashIfSandboxed": settings.runs_unasked,
        "allowUnsandboxedCommands": settings.allows_leaving,
        "filesystem": {"denyRead": deny_read, "denyWrite": paths(&settings.deny_write)},
    });
    if !settings.allows_network {
        sandbox["network"] = json!({"strictAllowlist": true});
    }
    if !settings.hidden_variables.is_empty() {
        let denied = settings.hidden_variables.iter().map(|name| json!({"name": name, "mode": "deny"}));
        sandbox["credentials"] = json!({"envVars": denied.collect::<Value>()});
    }
    Some(sandbox)
}

/// Adds `overrides` to the settings of `--settings`, whose other keys stay.
pub fn lay_over(settings: &mut Map<String, Value>, key: &str, overrides: &Value) {
    match (settings.get_mut(key), overrides) {
        (Some(Value::Object(inner)), Value::Object(members)) => {
            for (key, value) in members {
                lay_over(inner, key, value);
            }
        }
        _ => _ = settings.insert(key.into(), overrides.clone()),
    }
}

/// The rules' paths as the sandbox's settings write them. A relative one also has an anchored twin, which is the one kept.
fn paths(rules: &[RuleText]) -> Vec<String> {
    let path = |rule: &RuleText| {
        let text = anchored(rule);
        let pattern = text.split_once('(')?.1.strip_suffix(')')?;
        if pattern.starts_with('~') { Some(pattern.into()) } else { pattern.strip_prefix('/').map(String::from) }
    };
    rules.iter().filter_map(path).collect()
}

impl Driver {
    /// Carries out `/sandbox`, which takes a new process.
    pub fn choose_sandbox(&mut self, is_on: bool) -> Result<(), String> {
        self.loaded.config.settings.sandbox.check_choice(is_on)?;
        let wanted = overrides(&self.loaded, Some(is_on));
        if self.claude.as_ref().is_some_and(|claude| claude.sandbox != wanted) && !self.is_idle() {
            return Err(
                "Claude Code must start again for that, so wait until its agents are idle, or stop them.".into()
            );
        }
        self.sandbox_choice = Some(is_on);
        if let Some(claude) = &mut self.claude {
            claude.is_outdated |= claude.sandbox != wanted;
        }
        self.ensure_claude()?;
        self.record_sandbox();
        let text =
            if is_on { "Claude Code's sandbox is on; /sandbox off turns it off." } else { "The sandbox is off." };
        self.log.show_toast(Level::Info, text);
        Ok(())
    }

    /// Records what a process that starts now is told.
    pub fn record_sandbox(&mut self) {
        let state = match self.loaded.config.settings.sandbox.in_force(self.sandbox_choice) {
            Some(_) => SandboxState::On,
            None => SandboxState::Off,
        };
        let status = SandboxStatus { state, is_chosen: self.sandbox_choice == Some(true) };
        if status != self.log.session().sandbox {
            self.log.record_event(MAIN, Event::SandboxSet(status));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::{Flags, testing::Machine},
        session::Engine,
    };

    #[test]
    fn claude_code_must_fail_without_a_sandbox_and_gets_an_untrusted_projects_restrictions() {
        let machine = Machine::new();
        let load = || LoadedConfig::load(Engine::Claude, &machine.environment, &Flags::default());
        assert_eq!(overrides(&load(), None), None);
        let project = json!({"sandbox": {"enabled": true, "excludedCommands": ["sh"],
            "filesystem": {"denyRead": ["./keys", "~/.ssh"], "allowWrite": ["~"]}}});
        machine.write(".claude/settings.json", project.to_string());
        assert_eq!(overrides(&load(), Some(false)), Some(json!({"enabled": false})));
        let mut settings = Map::new();
        settings.insert("sandbox".into(), json!({"failIfUnavailable": false, "filesystem": {"allowWrite": ["/var"]}}));
        lay_over(&mut settings, "sandbox", &overrides(&load(), None).unwrap());
        let hidden = json!([machine.environment.cwd.join("keys"), "~/.ssh", machine.environment.data_dir]);
        let expected = json!({"enabled": true, "failIfUnavailable": true, "autoAllowBashIfSandboxed": false,
            "allowUnsandboxedCommands": true, "filesystem": {"allowWrite": ["/var"], "denyRead": hidden, "denyWrite": []}});
        assert_eq!(settings["sandbox"], expected);
    }
}
