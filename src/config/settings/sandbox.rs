//! The `sandbox` key of the settings. A project can always tighten it, and needs trust to loosen it.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::rules::RuleText;
use crate::{
    config::{
        parse::{
            fields::{self, Fields},
            loader::ConfigSource,
            schema::Schema,
        },
        trust::quote,
    },
    protocol::{Problem, Scope},
};

const SANDBOX: Schema = Schema {
    restricting: &[
        "enabled",
        "failIfUnavailable",
        "autoAllowBashIfSandboxed",
        "allowUnsandboxedCommands",
        "filesystem",
        "credentials",
    ],
    other: &["excludedCommands", "network"],
    mistaken: &[("enable on", "enabled"), ("denyRead denyWrite", "filesystem")],
};
const FILESYSTEM: Schema = Schema { restricting: &["denyRead", "denyWrite"], other: &["allowWrite"], mistaken: &[] };
const NETWORK: Schema = Schema { restricting: &["strictAllowlist"], other: &[], mistaken: &[] };
const CREDENTIALS: Schema = Schema { restricting: &["files", "envVars"], other: &[], mistaken: &[] };

#[derive(Clone, Debug, PartialEq)]
pub struct SandboxSettings {
    is_enabled: bool,
    /// Managed settings have set `enabled`, so the user's choice does not count.
    is_managed: bool,
    /// Only a project without trust has enabled the sandbox, so it confines commands but spares no approval.
    lacks_trust: bool,
    /// `failIfUnavailable`: without a working sandbox, no command runs.
    pub is_required: bool,
    /// `autoAllowBashIfSandboxed`.
    pub runs_unasked: bool,
    /// `allowUnsandboxedCommands`.
    pub allows_leaving: bool,
    /// Whether a command may ask for the network, which `network.strictAllowlist` forbids.
    pub allows_network: bool,
    /// Patterns as in a `Bash(...)` rule.
    pub excluded_commands: Vec<String>,
    pub allow_write: Vec<PathBuf>,
    /// `denyRead` and `credentials.files`, as `Read(...)` rules.
    pub deny_read: Vec<RuleText>,
    /// `denyWrite`, as `Edit(...)` rules.
    pub deny_write: Vec<RuleText>,
    pub hidden_variables: Vec<String>,
    /// The keys that brood ignores, to show once the sandbox is on.
    pub unsupported: Vec<Problem>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            is_enabled: false,
            is_managed: false,
            lacks_trust: false,
            is_required: false,
            runs_unasked: true,
            allows_leaving: true,
            allows_network: true,
            excluded_commands: Vec::new(),
            allow_write: Vec::new(),
            deny_read: Vec::new(),
            deny_write: Vec::new(),
            hidden_variables: Vec::new(),
            unsupported: Vec::new(),
        }
    }
}

impl SandboxSettings {
    /// The settings that apply, or `None` if the sandbox is off. `choice` is the user's, by `--sandbox` or `/sandbox`.
    pub fn in_force(&self, choice: Option<bool>) -> Option<Self> {
        match choice {
            Some(true) if !self.is_managed => Some(self.clone()),
            Some(false) if !self.is_managed => None,
            _ if self.is_enabled => Some(Self { runs_unasked: self.runs_unasked && !self.lacks_trust, ..self.clone() }),
            _ => None,
        }
    }

    /// Fails if managed settings forbid turning the sandbox on, or off.
    pub fn check_choice(&self, is_on: bool) -> Result<(), String> {
        if self.is_managed && self.is_enabled != is_on {
            return Err(format!("Managed settings keep the sandbox {}.", if self.is_enabled { "on" } else { "off" }));
        }
        Ok(())
    }

    /// Lays one file's `sandbox` object over the settings so far. Relative paths start from `root`.
    pub(super) fn add(&mut self, object: Map<String, Value>, root: &Path, source: &mut ConfigSource) {
        let fields = self.read("", object, &SANDBOX, source);
        let switches = [
            ("failIfUnavailable", &mut self.is_required, false, "run commands when the sandbox does not work"),
            ("autoAllowBashIfSandboxed", &mut self.runs_unasked, true, "run sandboxed commands without asking"),
            ("allowUnsandboxedCommands", &mut self.allows_leaving, true, "let commands ask to leave the sandbox"),
        ];
        for (key, setting, looser, action) in switches {
            if let Some(value) = fields.flag(key, source)
                && value != *setting
                && (value != looser || source.admits(action))
            {
                *setting = value;
            }
        }
        if let Some(is_enabled) = fields.flag("enabled", source) {
            self.set_enabled(is_enabled, source);
        }
        for pattern in fields.strings("excludedCommands", source) {
            if source.admits(&format!("run {} outside the sandbox", quote(&pattern))) {
                self.excluded_commands.push(pattern);
            }
        }
        let filesystem = self.read("filesystem.", fields.object("filesystem", source), &FILESYSTEM, source);
        self.add_filesystem(&filesystem, root, source);
        let network = self.read("network.", fields.object("network", source), &NETWORK, source);
        self.allows_network &= network.flag("strictAllowlist", source) != Some(true);
        let credentials = self.read("credentials.", fields.object("credentials", source), &CREDENTIALS, source);
        for path in credential_names(&credentials, "files", "path", source) {
            self.deny_read.extend(deny_rules("Read", &path, root, source));
        }
        self.hidden_variables.extend(credential_names(&credentials, "envVars", "name", source));
    }

    /// The sandbox spares approvals, so turning it on loosens one thing while it tightens another.
    fn set_enabled(&mut self, is_enabled: bool, source: &mut ConfigSource) {
        self.is_managed |= source.scope == Scope::Managed;
        if is_enabled && (!self.is_enabled || self.lacks_trust) {
            self.lacks_trust = self.runs_unasked && !source.admits("run commands in the sandbox without asking");
            self.is_enabled = true;
        } else if !is_enabled && self.is_enabled && source.admits("switch off the sandbox") {
            self.is_enabled = false;
        }
    }

    fn add_filesystem(&mut self, fields: &Fields, root: &Path, source: &mut ConfigSource) {
        for written in fields.strings("allowWrite", source) {
            let folder = written.strip_suffix("/**").unwrap_or(&written);
            if folder.contains(['*', '?']) {
                let message = format!("`{written}` in `allowWrite` is ignored; name a folder, with no wildcard");
                self.report(source.line_of(&written), message, source);
            } else if folder.starts_with('$') {
                let message = format!("`{written}` in `allowWrite` is ignored; write `~` or a path, with no variable");
                self.report(source.line_of(&written), message, source);
            } else if source.admits(&format!("let sandboxed commands write in {}", quote(&written))) {
                self.allow_write.push(source.loader.environment.path_from(root, folder));
            }
        }
        for path in fields.strings("denyRead", source) {
            self.deny_read.extend(deny_rules("Read", &path, root, source));
        }
        for path in fields.strings("denyWrite", source) {
            self.deny_write.extend(deny_rules("Edit", &path, root, source));
        }
    }

    /// Matches an object against its schema, and reports each other key that asks for something.
    fn read(
        &mut self,
        parent: &str,
        object: Map<String, Value>,
        schema: &'static Schema,
        source: &mut ConfigSource,
    ) -> Fields {
        let fields = Fields::from_json(object, schema, source);
        for entry in fields.unknown() {
            if entry.value == false || fields::items(&entry.value).is_empty() {
                continue;
            }
            let effect = match entry.key.as_str() {
                "allowedDomains" | "deniedDomains" => "a command has no network, or all of it if you allow that",
                _ => "it opens nothing",
            };
            let message = format!("brood does not support `sandbox.{parent}{}`: {effect}", entry.key);
            self.report(source.line_of(&entry.key), message, source);
        }
        fields
    }

    fn report(&mut self, line: Option<usize>, message: String, source: &mut ConfigSource) {
        source.warn(line, message);
        self.unsupported.extend(source.loader.problems.last().cloned());
    }
}

/// The rules for a path of the sandbox's settings, in which one leading `/` is the root of the file system. A relative
/// path could start from the settings' folder or from the working folder, and is denied in both.
fn deny_rules(tool: &str, path: &str, root: &Path, source: &ConfigSource) -> Vec<RuleText> {
    let patterns = if path.starts_with('/') {
        vec![format!("/{path}")]
    } else if path.starts_with('~') {
        vec![path.into()]
    } else {
        vec![format!("/{}", path.strip_prefix("./").unwrap_or(path)), path.into()]
    };
    let rule = |pattern| RuleText {
        text: format!("{tool}({pattern})"),
        root: root.into(),
        source: source.path.display().to_string(),
        line: source.line_of(path),
    };
    patterns.into_iter().map(rule).collect()
}

/// The paths or names in a list of credentials. Each is hidden, also if its `mode` asks only for a mask.
fn credential_names(fields: &Fields, key: &str, member: &str, source: &mut ConfigSource) -> Vec<String> {
    let mut names = Vec::new();
    for item in fields.value(key).map(fields::items).unwrap_or_default() {
        match item.get(member).unwrap_or(item).as_str().map(str::trim) {
            Some(name) if !name.is_empty() => names.push(name.into()),
            _ => fields.reject(key, &format!("a list of objects that each have a `{member}`"), source),
        }
    }
    names
}
