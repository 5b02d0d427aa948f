//! The layers of settings files and flags, resolved into one value.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value};

use super::{
    hooks::{self, Hooks},
    rules::{RuleText, RuleTexts},
    sandbox::SandboxSettings,
};
use crate::{
    config::{
        environment::{Environment, Flags},
        parse::{
            disk::{self, MIB},
            fields::{self, Fields},
            loader::{ConfigSource, Loader},
            schema::Schema,
            shared_keys, tool_list,
        },
        spelling, state,
        trust::quote,
    },
    protocol::Scope,
    session::Mode,
};

const SCHEMA: Schema = Schema {
    restricting: &["permissions", "hooks", "sandbox", "allowManagedHooksOnly", "allowManagedPermissionRulesOnly"],
    other: &[
        "env",
        "model",
        "effortLevel",
        "agent",
        "cleanupPeriodDays",
        "worktree",
        "autoMemoryEnabled",
        "statusLine",
        "enabledPlugins",
        "claudeMdExcludes",
        "disabledMcpjsonServers",
        "disableAllHooks",
        "apiKeyHelper",
        "availableModels",
        "allowedMcpServers",
        "deniedMcpServers",
    ],
    mistaken: &[("deny ask disallowedTools deniedTools", "permissions")],
};
const PERMISSIONS: Schema = Schema {
    restricting: &["deny", "ask", "defaultMode", "disableBypassPermissionsMode"],
    other: &["allow", "additionalDirectories"],
    mistaken: &[("denied denyList disallow disallowed disallowedTools deniedTools block blocked forbid", "deny")],
};

/// The settings in force, after every layer has been applied.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The permission rules of every file, the flags and the saved grants.
    pub rules: RuleTexts,
    /// The absolute paths of the additional working folders, including those of `--add-dir`.
    pub additional_dirs: Vec<PathBuf>,
    pub default_mode: Option<Mode>,
    /// The mode `bypassPermissions` is forbidden.
    pub disable_bypass: bool,
    pub sandbox: SandboxSettings,
    pub env: BTreeMap<String, String>,
    pub hooks: Arc<Hooks>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The agent that the main conversation runs as.
    pub agent: Option<String>,
    /// The project's settings file that chose `agent`, if the choice is the project's.
    pub agent_chosen_by: Option<PathBuf>,
    /// For how many days an unused session is kept.
    pub cleanup_days: u64,
    /// A new worktree starts from the current commit.
    pub worktree_from_head: bool,
    pub auto_memory: bool,
    /// The shell command that prints the status line.
    pub status_line: Option<String>,
    /// The shell command that prints the API key.
    pub key_helper: Option<String>,
    /// Whether each plugin is switched on, by its id.
    pub(super) plugins: BTreeMap<String, bool>,
    pub claude_md_excludes: Vec<String>,
    pub(super) disabled_servers: Vec<String>,
    pub(super) managed_hooks_only: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: RuleTexts::default(),
            additional_dirs: Vec::new(),
            default_mode: None,
            disable_bypass: false,
            sandbox: SandboxSettings::default(),
            env: BTreeMap::new(),
            hooks: Arc::default(),
            model: None,
            effort: None,
            agent: None,
            agent_chosen_by: None,
            cleanup_days: 30,
            worktree_from_head: false,
            auto_memory: true,
            status_line: None,
            key_helper: None,
            plugins: BTreeMap::new(),
            claude_md_excludes: Vec::new(),
            disabled_servers: Vec::new(),
            managed_hooks_only: false,
        }
    }
}

/// The path of brood's own status line script, which takes precedence over `statusLine` in the settings.
pub fn status_line_path(environment: &Environment) -> PathBuf {
    environment.config_dir.join("statusline.sh")
}

/// Loads the settings, and says whether any restriction in them could not be read. `grants` are the saved allow rules.
pub fn load(loader: &mut Loader, flags: &Flags, grants: Vec<String>) -> (Settings, bool) {
    let environment = loader.environment.clone();
    let Environment { cwd, claude_dir, managed_dir, .. } = &environment;
    let mut layers = Layers::default();
    // The layers are added from the lowest precedence to the highest, so that a later value replaces an earlier one.
    layers.add_file(loader, claude_dir.join("settings.json"), Scope::User, claude_dir);
    let root = loader.root.clone();
    let mut folders = vec![&root, cwd];
    folders.dedup();
    for folder in folders.iter().filter(|folder| !environment.is_user_folder(&folder.join(".claude"))) {
        layers.add_file(loader, folder.join(".claude/settings.json"), Scope::Project, folder);
    }
    for folder in folders {
        let scope = if environment.is_user_folder(&folder.join(".claude")) { Scope::User } else { Scope::Project };
        layers.add_file(loader, folder.join(".claude/settings.local.json"), scope, cwd);
    }
    layers.add_flags(loader, flags, grants);
    let drop_ins = disk::entries_of(&managed_dir.join("managed-settings.d"));
    let drop_ins = drop_ins.into_iter().filter(|path| disk::has_extension(path, "json"));
    for path in [managed_dir.join("managed-settings.json")].into_iter().chain(drop_ins) {
        layers.add_file(loader, path, Scope::Managed, cwd);
    }
    layers.finish(loader)
}

impl Settings {
    /// Applies the environment variables that act as settings.
    pub fn apply_variables(&mut self, loader: &mut Loader) {
        self.auto_memory &= !loader.environment.is_on("CLAUDE_CODE_DISABLE_AUTO_MEMORY");
    }

    /// Whether hooks from this scope may run.
    pub fn runs_hooks_of(&self, scope: Scope) -> bool {
        !self.managed_hooks_only || scope == Scope::Managed
    }
}

/// The settings so far. Hooks and allow rules keep their scope until the end, because a later layer may switch off all
/// but the managed ones.
#[derive(Default)]
struct Layers {
    settings: Settings,
    hooks: Vec<(Scope, Hooks)>,
    allow: Vec<(Scope, RuleText)>,
    hooks_disabled_by: Option<Scope>,
    managed_rules_only: bool,
    unreadable: bool,
}

impl Layers {
    /// `root` is the folder that a leading `/` in this file's path rules stands for.
    fn add_file(&mut self, loader: &mut Loader, path: PathBuf, scope: Scope, root: &Path) {
        if scope != Scope::Managed {
            loader.watch_paths.push(path.clone());
        }
        let mut source = loader.source(path, scope);
        if let Some(object) = source.read_json(MIB) {
            self.add(object, root, &mut source);
        }
        self.unreadable |= source.failed;
    }

    fn add_flags(&mut self, loader: &mut Loader, flags: &Flags, grants: Vec<String>) {
        let cwd = loader.environment.cwd.clone();
        if let Some(value) = &flags.settings {
            let file = Some(loader.environment.path(value.trim())).filter(|path| path.is_file());
            let mut source = loader.source("--settings", Scope::Flag);
            if let Some(object) = source.flag_json(value) {
                self.add(object, file.as_deref().and_then(Path::parent).unwrap_or(&cwd), &mut source);
            }
            self.unreadable |= source.failed;
        }
        for (flag, values) in [("--allowedTools", &flags.allowed_tools), ("--disallowedTools", &flags.disallowed_tools)]
        {
            let mut source = loader.source(flag, Scope::Flag);
            // The values are joined before they are split, because a shell splits an unquoted rule at its spaces.
            let Some(rules) = tool_list::split(&values.join(" ")) else {
                source.error(None, "a parenthesis is not closed; write each rule as in \"Bash(git diff *)\"");
                self.unreadable = true;
                continue;
            };
            let rules = rules.into_iter().map(|text| rule(text, &cwd, &source));
            match flag {
                "--allowedTools" => self.allow.extend(rules.map(|rule| (Scope::Flag, rule))),
                _ => self.settings.rules.deny.extend(rules),
            }
        }
        for added in &flags.add_dirs {
            let folder = loader.environment.path(added);
            if folder.is_dir() {
                self.settings.additional_dirs.push(folder);
            } else {
                loader.source("--add-dir", Scope::Flag).error(None, format!("{} is not a folder", folder.display()));
            }
        }
        let saved = loader.source(state::ProjectTrust::path(&loader.environment), Scope::User);
        self.allow.extend(grants.into_iter().map(|text| (Scope::User, rule(text, &cwd, &saved))));
    }

    fn add(&mut self, object: Map<String, Value>, root: &Path, source: &mut ConfigSource) {
        source.check_repeated_keys(&[
            "permissions",
            "deny",
            "ask",
            "hooks",
            "PreToolUse",
            "sandbox",
            "denyRead",
            "denyWrite",
        ]);
        let fields = Fields::from_json(object, &SCHEMA, source);
        let permissions = fields.object("permissions", source);
        self.add_permissions(&Fields::from_json(permissions, &PERMISSIONS, source), root, source);
        self.add_hooks(&fields, source);
        self.add_code(&fields, source);
        self.settings.sandbox.add(fields.object("sandbox", source), root, source);
        let settings = &mut self.settings;
        settings.model = fields.text("model").or(settings.model.take());
        settings.effort = shared_keys::effort(&fields, "effortLevel", source).or(settings.effort.take());
        if let Some(agent) = fields.text("agent") {
            settings.agent = Some(agent);
            settings.agent_chosen_by = if source.scope == Scope::Project { Some(source.path.clone()) } else { None };
        }
        settings.auto_memory = fields.flag("autoMemoryEnabled", source).unwrap_or(settings.auto_memory);
        settings.claude_md_excludes.extend(fields.strings("claudeMdExcludes", source));
        settings.disabled_servers.extend(fields.strings("disabledMcpjsonServers", source));
        // The cleanup covers the sessions of every project, so no single project may shorten the period.
        if let Some(days) = fields.count("cleanupPeriodDays", source) {
            settings.cleanup_days = if source.scope == Scope::Project { days.max(settings.cleanup_days) } else { days };
        }
        match fields.object("worktree", source).get("baseRef").and_then(Value::as_str).map(str::trim) {
            Some(base) if base.eq_ignore_ascii_case("head") => settings.worktree_from_head = true,
            Some(base) if base.eq_ignore_ascii_case("fresh") => settings.worktree_from_head = false,
            Some(base) => source
                .warn(source.line_of("baseRef"), format!("`worktree.baseRef` must be fresh or head, not `{base}`")),
            None => {}
        }
        if source.scope == Scope::Managed {
            self.managed_rules_only |= fields.flag("allowManagedPermissionRulesOnly", source) == Some(true);
        }
        report_unsupported(&fields, source);
    }

    fn add_permissions(&mut self, fields: &Fields, root: &Path, source: &mut ConfigSource) {
        let settings = &mut self.settings;
        for (key, rules) in [("deny", &mut settings.rules.deny), ("ask", &mut settings.rules.ask)] {
            rules.extend(fields.strings(key, source).into_iter().map(|text| rule(text, root, source)));
        }
        for text in fields.strings("allow", source) {
            if source.admits(&format!("allow {}", quote(&text))) {
                self.allow.push((source.scope, rule(text, root, source)));
            }
        }
        for folder in fields.strings("additionalDirectories", source) {
            if source.admits(&format!("work in the folder {}", quote(&folder))) {
                let base = if source.scope == Scope::Project { root } else { &source.loader.environment.cwd };
                settings.additional_dirs.push(source.loader.environment.path_from(base, folder));
            }
        }
        if let Some(mode) = shared_keys::mode(fields, "defaultMode", source) {
            let loosens = mode.is_looser_than(settings.default_mode.unwrap_or_default());
            if !loosens || source.admits(&format!("start in {} mode", mode.name())) {
                settings.default_mode = Some(mode);
            }
        }
        let disables =
            |text: &str| if text.eq_ignore_ascii_case("disable") { Some(true) } else { spelling::parse_bool(text) };
        settings.disable_bypass |=
            fields.parse("disableBypassPermissionsMode", "\"disable\"", source, disables) == Some(true);
    }

    fn add_hooks(&mut self, fields: &Fields, source: &mut ConfigSource) {
        if let Some(entry) = fields.get("hooks") {
            self.hooks.push((source.scope, hooks::read(entry, source).admitted(source)));
        }
        // A change in either direction needs trust, because it switches off the user's hooks or switches on hooks that
        // the user switched off.
        if let Some(disables) =
            fields.flag("disableAllHooks", source).filter(|disables| *disables != self.hooks_disabled_by.is_some())
            && source.admits(if disables { "switch off all hooks" } else { "switch hooks back on" })
        {
            self.hooks_disabled_by = if disables { Some(source.scope) } else { None };
        }
        if source.scope == Scope::Managed {
            self.settings.managed_hooks_only |= fields.flag("allowManagedHooksOnly", source) == Some(true);
        }
    }

    /// Reads the keys other than `hooks` that can lead to running code.
    fn add_code(&mut self, fields: &Fields, source: &mut ConfigSource) {
        for (name, value) in fields.object("env", source) {
            let name = name.trim();
            match fields::scalar(&value)
                .filter(|value| !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'))
            {
                Some(value) if source.admits_variable(name, &value) => {
                    self.settings.env.insert(name.into(), value);
                }
                Some(_) => {}
                None => source
                    .warn(fields.line("env"), format!("`{name}` in `env` must be a variable's name with a string")),
            }
        }
        if let Some(status_line) = fields.value("statusLine") {
            match status_line.get("command").unwrap_or(status_line).as_str().map(str::trim) {
                Some(command) if source.admits(&format!("run {} for the status line", quote(command))) => {
                    self.settings.status_line = Some(command.to_owned()).filter(|command| !command.is_empty());
                }
                Some(_) => {}
                None => fields.reject("statusLine", r#"{"type": "command", "command": "…"}"#, source),
            }
        }
        if let Some(command) = fields.text("apiKeyHelper")
            && source.admits(&format!("run {} for the API key", quote(&command)))
        {
            self.settings.key_helper = Some(command);
        }
        for (plugin, value) in fields.object("enabledPlugins", source) {
            let is_on = fields::scalar(&value).and_then(|text| spelling::parse_bool(&text)).unwrap_or(value.is_array());
            let is_newly_on = is_on && self.settings.plugins.get(&plugin) != Some(&true);
            if !is_newly_on || source.admits(&format!("switch on the plugin {}", quote(&plugin))) {
                self.settings.plugins.insert(plugin, is_on);
            }
        }
    }

    fn finish(self, loader: &mut Loader) -> (Settings, bool) {
        let Self { mut settings, hooks, allow, hooks_disabled_by, managed_rules_only, unreadable } = self;
        let allow = allow.into_iter().filter(|(scope, _)| !managed_rules_only || *scope == Scope::Managed);
        settings.rules.allow = allow.map(|(_, rule)| rule).collect();
        settings.managed_hooks_only |= hooks_disabled_by.is_some();
        let mut in_force = Hooks::default();
        for (scope, hooks) in hooks {
            if settings.runs_hooks_of(scope) && hooks_disabled_by != Some(Scope::Managed) {
                in_force.append(hooks);
            }
        }
        settings.hooks = Arc::new(in_force);
        let path = status_line_path(&loader.environment);
        loader.watch_paths.push(path.clone());
        if let Some(script) = loader.source(path, Scope::User).read(MIB) {
            settings.status_line = Some(script.trim().to_owned()).filter(|script| !script.is_empty());
        }
        (settings, unreadable)
    }
}

fn rule(text: String, root: &Path, source: &ConfigSource) -> RuleText {
    let line = source.line_of(&text);
    // A rule pasted from a web page can hold no-break spaces, and would then match nothing.
    RuleText { text: text.replace('\u{a0}', " "), root: root.into(), source: source.path.display().to_string(), line }
}

/// Warns about the settings that brood ignores and that the user might rely on.
fn report_unsupported(fields: &Fields, source: &mut ConfigSource) {
    let effects = [
        ("availableModels", "any model can be chosen"),
        ("allowedMcpServers", "any server can start; use deny rules such as `mcp__NAME`"),
        ("deniedMcpServers", "any server can start; use deny rules such as `mcp__NAME`"),
    ];
    for (key, effect) in effects {
        if fields.value(key).is_some() {
            source.notice(fields.line(key), format!("brood does not support `{key}`: {effect}"));
        }
    }
}
