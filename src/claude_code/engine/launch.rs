//! The command line and the variables that Claude Code is started with. None of the user's files is changed.

use std::{fs, path::Path};

use anyhow::Context;
use serde_json::{Map, Value};

use super::{
    installation::Installation,
    sandbox,
    untrusted::{HarmlessParts, anchored},
};
use crate::{
    common::LoadedConfig,
    config::{Environment, SessionOptions},
    process::Spec,
    session::{Mode, Session, SessionId},
};

/// Set for Claude Code and so for its hooks. brood's installed hook does nothing where it finds this.
pub const SESSION_VARIABLE: &str = "BROOD_ENGINE_SESSION";

const PROTOCOL: &str = "-p --input-format stream-json --output-format stream-json --verbose \
    --permission-prompt-tool stdio --include-partial-messages --forward-subagent-text --replay-user-messages";

const VARIABLES: [(&str, &str); 3] = [
    ("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1"),
    // Otherwise Claude Code fails a background agent that has been paused for ten minutes.
    ("CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS", "2000000000"),
    // The session's process runs the Notification hooks for a question, so Claude Code would call the user twice.
    ("CLAUDE_CODE_DISABLE_PERMISSION_PROMPT_NOTIFY_HOOKS", "1"),
];

/// Everything that decides how one process is started.
pub struct CommandLine<'a> {
    pub session: &'a Session,
    pub options: &'a SessionOptions,
    pub loaded: &'a LoadedConfig,
    pub harmless_parts: Option<&'a HarmlessParts>,
    /// What to lay over the `sandbox` key of the settings.
    pub sandbox: Option<&'a Value>,
    /// What the user has always allowed in this session.
    pub grants: &'a [String],
    /// Claude Code's id for the conversation, and whether it has a transcript under that id.
    pub conversation: &'a SessionId,
    pub resumes: bool,
    /// The line of that transcript after which a rewind has taken everything back.
    pub resume_point: Option<&'a str>,
    /// A private folder for what is too long for a command line.
    pub folder: &'a Path,
    pub plugin: &'a Path,
}

impl CommandLine<'_> {
    pub fn spec(&self, installation: &Installation) -> anyhow::Result<Spec> {
        let mut spec = installation.spec(self.arguments()?, self.loaded.process_environment());
        spec.env.extend(VARIABLES.map(|(name, value)| (name.into(), value.into())));
        spec.env.push((SESSION_VARIABLE.into(), self.session.info.id.to_string()));
        if self.harmless_parts.is_some() {
            spec.env.push(("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD".into(), "1".into()));
        }
        Ok(spec)
    }

    fn arguments(&self) -> anyhow::Result<Vec<String>> {
        let (options, flags) = (self.options, &self.options.flags);
        let mut arguments: Vec<String> = PROTOCOL.split_whitespace().map(String::from).collect();
        if options.mode == Some(Mode::BypassPermissions) {
            // With this, the user can leave that mode and come back to it.
            arguments.push("--allow-dangerously-skip-permissions".into());
        }
        // Each value is joined to its flag, so that none can be taken for a flag itself.
        let mut add =
            |flag: &str, value: Option<&str>| arguments.extend(value.map(|value| format!("--{flag}={value}")));
        add(if self.resumes { "resume" } else { "session-id" }, Some(self.conversation.as_str()));
        add("resume-session-at", self.resume_point);
        add("permission-mode", Some(self.session.mode.name()));
        add("plugin-dir", Some(&self.plugin.to_string_lossy()));
        add("model", options.model.as_deref());
        add("effort", options.effort.as_deref());
        add("agent", self.session.info.agent.as_deref());
        add("settings", self.settings()?.as_deref());
        add("agents", self.agents()?.as_deref());
        if let Some(text) = &options.system_prompt {
            add("system-prompt-file", self.write("whole-system-prompt.md", text)?.as_deref());
        }
        if let Some(text) = &options.append_system_prompt {
            add("append-system-prompt-file", self.write("system-prompt.md", text)?.as_deref());
        }
        for (flag, rules) in [("allowedTools", &flags.allowed_tools), ("disallowedTools", &flags.disallowed_tools)] {
            if !rules.is_empty() {
                add(flag, Some(&rules.join(" ")));
            }
        }
        for servers in &flags.mcp_config {
            add("mcp-config", Some(servers));
        }
        for folder in &flags.add_dirs {
            add("add-dir", Some(&self.loaded.environment.path(folder).to_string_lossy()));
        }
        if let Some(parts) = self.harmless_parts {
            add("setting-sources", Some("user"));
            // Unlike a system prompt, an added folder's CLAUDE.md reaches the subagents too.
            let folder = self.folder.join("instructions");
            fs::create_dir_all(&folder)?;
            self.write("instructions/CLAUDE.md", &parts.instructions)?;
            add("add-dir", Some(&folder.to_string_lossy()));
        }
        Ok(arguments)
    }

    /// The user's `--settings`, with the rules added that Claude Code would not find by itself.
    fn settings(&self) -> anyhow::Result<Option<String>> {
        let (rules, flag) = (&self.loaded.config.settings.rules, &self.options.flags.settings);
        let saved =
            rules.allow.iter().filter(|rule| Path::new(&rule.source).starts_with(&self.loaded.environment.data_dir));
        let allow: Vec<_> = saved.map(anchored).chain(self.grants.iter().cloned()).collect();
        if allow.is_empty() && self.harmless_parts.is_none() && self.sandbox.is_none() {
            return Ok(flag.clone());
        }
        let mut settings =
            flag_object(flag.as_deref(), self.loaded.process_environment()).context("cannot read --settings")?;
        let mut permissions = settings.get("permissions").and_then(Value::as_object).cloned().unwrap_or_default();
        let (ask, deny) = self.harmless_parts.map(|parts| (parts.ask.clone(), parts.deny.clone())).unwrap_or_default();
        for (key, read, added) in
            [("allow", &rules.allow, allow), ("ask", &rules.ask, ask), ("deny", &rules.deny, deny)]
        {
            let of_flag = read.iter().filter(|rule| rule.source == "--settings").map(anchored);
            permissions.insert(key.into(), of_flag.chain(added).collect());
        }
        if self.harmless_parts.is_some_and(|parts| parts.forbids_bypass) {
            permissions.insert("disableBypassPermissionsMode".into(), "disable".into());
        }
        settings.insert("permissions".into(), permissions.into());
        if let Some(overrides) = self.sandbox {
            sandbox::lay_over(&mut settings, "sandbox", overrides);
        }
        self.write("settings.json", &Value::from(settings).to_string())
    }

    fn agents(&self) -> anyhow::Result<Option<String>> {
        let flag = &self.options.flags.agents;
        let Some(parts) = self.harmless_parts.filter(|parts| !parts.agents.is_empty()) else { return Ok(flag.clone()) };
        let mut agents = parts.agents.clone();
        agents.extend(flag_object(flag.as_deref(), self.loaded.process_environment()).context("cannot read --agents")?);
        self.write("agents.json", &Value::from(agents).to_string())
    }

    /// Returns the file's path.
    fn write(&self, name: &str, text: &str) -> anyhow::Result<Option<String>> {
        let path = self.folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Some(path.to_string_lossy().into()))
    }
}

/// The value of a flag that takes a JSON object or the path of a file of one.
fn flag_object(value: Option<&str>, environment: &Environment) -> anyhow::Result<Map<String, Value>> {
    let text = match value.map(str::trim) {
        None => return Ok(Map::new()),
        Some(json) if json.starts_with('{') => json.into(),
        Some(path) => fs::read_to_string(environment.path(path))?,
    };
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}
