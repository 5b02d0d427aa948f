//! Rules and modes in; allow, ask or deny out.
//!
//! The order is always the same: deny rules, the limits of the agent, ask rules, allow rules, then the mode.

mod bash;
mod command;
mod decision;
mod files;
mod place;
mod repository;
mod restricted_paths;
mod rule;
mod sandbox;
mod shell;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    cell::Cell,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub use bash::may_run_git_unasked;
pub use decision::{AskCause, Decision};
use files::Access;
pub use place::{ResolvedPath, real};
pub use restricted_paths::{RestrictedPaths, Restriction};
pub use rule::mcp_name;
use rule::{Intent, Rule};
use sandbox::Route;
pub use sandbox::{LEAVE_FIELD, NETWORK_FIELD, Reach, SandboxMode, SandboxRules};
pub use walk::has_blocking_ignore_file;

use crate::{
    config::{RuleText, RuleTexts},
    protocol::{Problem, Severity},
    session::{Mode, Tool, ToolClass},
};

/// A session's rules and working folders.
#[derive(Clone)]
pub struct Policy {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    home: PathBuf,
    cwd: PathBuf,
    /// The working folders, with their links resolved.
    working_folders: Vec<PathBuf>,
    sandbox: SandboxMode,
}

/// The agent that makes a call.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub mode: Mode,
    pub cwd: &'a Path,
    /// Whether the agent may change nothing, whatever the rules and the mode.
    pub read_only: bool,
    /// The agent's worktree, and the main checkout that it must leave alone.
    pub worktree: Option<(&'a Path, &'a Path)>,
    /// Folders that the agent reads and writes without asking: those of its memory and spill files.
    pub free_folders: &'a [PathBuf],
    /// If set, the only folder in which Write and Edit work.
    pub write_only_in: Option<&'a Path>,
    /// Entries such as `Bash(git *)` from the agent's `tools`. Other calls of those tools are denied.
    pub narrowed: &'a [String],
    /// A skill's `allowed-tools`.
    pub extra_allow: &'a [String],
}

impl<'a> Asker<'a> {
    pub fn new(mode: Mode, cwd: &'a Path) -> Self {
        Self {
            mode,
            cwd,
            read_only: false,
            worktree: None,
            free_folders: &[],
            write_only_in: None,
            narrowed: &[],
            extra_allow: &[],
        }
    }
}

impl Policy {
    pub fn new(texts: &RuleTexts, home: &Path, cwd: &Path, additional_dirs: &[PathBuf]) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let mut read = |texts: &[RuleText], intent| {
            let read_one = |text: &RuleText| {
                let (rule, mistake) = Rule::from_settings(text, intent);
                let severity =
                    if rule.is_none() && intent == Intent::Restrict { Severity::Error } else { Severity::Warning };
                problems.extend(mistake.map(|message| Problem {
                    path: text.source.clone(),
                    line: text.line,
                    severity,
                    message,
                }));
                rule
            };
            texts.iter().filter(|text| !text.text.trim().is_empty()).filter_map(read_one).collect()
        };
        let folders = std::iter::once(cwd).chain(additional_dirs.iter().map(PathBuf::as_path));
        let policy = Self {
            allow: read(&texts.allow, Intent::Grant),
            ask: read(&texts.ask, Intent::Restrict),
            deny: read(&texts.deny, Intent::Restrict),
            home: home.into(),
            cwd: cwd.into(),
            working_folders: folders.map(|folder| ResolvedPath::new(folder, cwd, home).real).collect(),
            sandbox: SandboxMode::Off,
        };
        (policy, problems)
    }

    /// Adds an allow rule, such as one from [`Decision::Ask`].
    pub fn grant(&mut self, rule: &str) {
        self.allow.extend(Rule::parse(rule, &self.cwd, Intent::Grant).ok());
    }

    /// Whether the tool is not to be offered at all. A search runs at the API, where nobody can be asked first.
    pub fn hides(&self, tool: &str) -> bool {
        let names_it = |rule: &Rule| rule.is_bare() && rule.names(tool);
        self.deny.iter().any(names_it) || (tool == Tool::WebSearch.name() && self.ask.iter().any(names_it))
    }

    /// Where a path in a tool's input leads.
    pub fn place(&self, path: &str, cwd: &Path) -> ResolvedPath {
        ResolvedPath::new(Path::new(path), cwd, &self.home)
    }

    pub fn is_in_working_folder(&self, real: &Path) -> bool {
        self.working_folders.iter().any(|folder| real.starts_with(folder))
    }

    /// Decides one call. A shell command that is going to run needs [`Self::decide_shell`] instead.
    pub fn decide(&self, asker: &Asker, tool: &str, input: &Value) -> Decision {
        self.decide_by_route(asker, tool, input, Route::Unconfined)
    }

    /// Decides a Bash call, and says what it may do if it is to run in the sandbox. The decision holds only for a command
    /// that is confined so. This may walk folders, so it must not run on the agents' thread.
    pub fn decide_shell(&self, asker: &Asker, input: &Value) -> (Decision, Option<Reach>) {
        let route = self.route(asker, input);
        let decision = self.decide_by_route(asker, Tool::Bash.name(), input, route);
        let reach = self.reach(asker, route, &decision);
        (decision, reach)
    }

    fn decide_by_route(&self, asker: &Asker, tool: &str, input: &Value, route: Route) -> Decision {
        let parse = |texts: &[String]| -> Vec<Rule> {
            texts.iter().filter_map(|text| Rule::parse(text, &self.cwd, Intent::Grant).ok()).collect()
        };
        let check =
            Check { policy: self, asker, route, extra_allow: parse(asker.extra_allow), entries_seen: Cell::new(0) };
        // An entry that cannot be read still narrows its tool, to nothing.
        let is_narrowed = asker.narrowed.iter().any(|entry| rule::tool_of(entry) == tool);
        if is_narrowed && !check.is_within(&parse(asker.narrowed), tool, input) {
            let entries: Vec<&str> =
                asker.narrowed.iter().map(String::as_str).filter(|entry| rule::tool_of(entry) == tool).collect();
            return Decision::Deny(format!("This agent may use {tool} only as {}.", entries.join(", ")));
        }
        let own = match Tool::named(tool) {
            Some(tool) => check.built_in_tool(tool, input),
            None if tool.starts_with("mcp__") => check.mcp_tool(tool, input),
            None => Decision::Deny(format!("There is no tool named {tool}.")),
        };
        match (route.amend(check.restrictions(|rule| rule.matches_call(tool, input)).and(own)), asker.mode) {
            (Decision::Ask { cause, .. }, Mode::BypassPermissions) if cause <= AskCause::ProtectedPath => {
                Decision::Allow
            }
            (Decision::Ask { why, .. }, Mode::DontAsk) => {
                Decision::Deny(format!("{why} In dontAsk mode only what a rule allows can run."))
            }
            (decision, _) => decision,
        }
    }
}

/// One call being decided.
struct Check<'a> {
    policy: &'a Policy,
    asker: &'a Asker<'a>,
    route: Route,
    extra_allow: Vec<Rule>,
    /// How many folder entries the walks for this call have looked at.
    entries_seen: Cell<usize>,
}

impl Check<'_> {
    fn allow_rules(&self) -> impl Iterator<Item = &Rule> {
        self.policy.allow.iter().chain(&self.extra_allow)
    }

    fn restrictions(&self, applies: impl Fn(&Rule) -> bool) -> Decision {
        if let Some(rule) = self.policy.deny.iter().find(|rule| applies(rule)) {
            return Decision::Deny(format!("Denied by the rule {}. Do not try to get around it.", rule.text));
        }
        let rule = self.policy.ask.iter().find(|rule| applies(rule));
        rule.map_or(Decision::Allow, |rule| Decision::ask_always(format!("The rule {} asks first.", rule.text)))
    }

    fn is_within(&self, entries: &[Rule], tool: &str, input: &Value) -> bool {
        let entries: Vec<&Rule> = entries.iter().filter(|rule| rule.names(tool)).collect();
        let built_in = Tool::named(tool);
        if built_in == Some(Tool::Bash) {
            return bash::is_covered(&entries, command_of(input));
        }
        match built_in.and_then(|tool| self.policy.place_of(tool, input, self.asker.cwd)) {
            Some(place) => entries.iter().any(|rule| rule.is_bare() || self.policy.covers(rule, &place)),
            None => entries.iter().any(|rule| rule.matches_call(tool, input)),
        }
    }

    fn built_in_tool(&self, tool: Tool, input: &Value) -> Decision {
        match tool.class() {
            ToolClass::ReadsFiles => self.file_tool(tool, input, Access::Read),
            ToolClass::WritesFiles => self.file_tool(tool, input, Access::Write),
            ToolClass::Shell => self.bash(command_of(input)),
            ToolClass::Web => self.web_tool(tool, input),
            ToolClass::Session => Decision::Allow,
        }
    }

    fn web_tool(&self, tool: Tool, input: &Value) -> Decision {
        // A call with no host is a search, which the API runs, or a fetch that will fail.
        let Some(host) = rule::host_of(input) else { return Decision::Allow };
        if self.allow_rules().any(|rule| rule.matches_call(tool.name(), input)) {
            return Decision::Allow;
        }
        let always = if host.contains('*') { None } else { Some(format!("WebFetch(domain:{host})")) };
        Decision::ask(format!("No rule allows fetching from {host}."), always)
    }

    fn mcp_tool(&self, tool: &str, input: &Value) -> Decision {
        if self.asker.read_only {
            Decision::Deny("This agent is read-only, and an MCP tool could change things.".into())
        } else if self.allow_rules().any(|rule| rule.matches_call(tool, input)) {
            Decision::Allow
        } else {
            Decision::ask("No rule allows this MCP tool.", Some(tool.into()))
        }
    }
}

fn command_of(input: &Value) -> &str {
    input["command"].as_str().unwrap_or_default()
}

/// Whether a call changes nothing, and so may run beside others.
pub fn is_read_only(tool: &str, input: &Value) -> bool {
    match ToolClass::of(tool) {
        Some(ToolClass::ReadsFiles | ToolClass::Web) => true,
        Some(ToolClass::Shell) => bash::is_read_only(command_of(input)),
        Some(ToolClass::WritesFiles | ToolClass::Session) | None => false,
    }
}

/// A call's input as hooks see it: each path is absolute and free of `~`, `.` and `..`, as the tool will take it.
pub fn with_absolute_paths(tool: &str, input: &Value, cwd: &Path, home: &Path) -> Value {
    let mut input = input.clone();
    if !matches!(ToolClass::of(tool), Some(ToolClass::ReadsFiles | ToolClass::WritesFiles)) {
        return input;
    }
    for key in ["file_path", "path"] {
        if let Some(path) = input[key].as_str() {
            let place = ResolvedPath::new(Path::new(path), cwd, home);
            // A `..` after a link leads elsewhere than the name suggests, and the tool follows the link.
            let is_same_file = place::real(&place.named) == place.real;
            input[key] = if is_same_file { place.named } else { place.real }.to_string_lossy().into();
        }
    }
    input
}

/// Whether a rule would catch this call if it were a deny rule, which is what a hook's `if` asks. A rule or a
/// command that cannot be read counts as a match, so that a guard runs.
pub fn rule_matches(rule: &str, tool: &str, input: &Value, cwd: &Path, home: &Path) -> bool {
    let Ok(rule) = Rule::parse(rule, cwd, Intent::Restrict) else { return true };
    let (policy, _) = Policy::new(&RuleTexts::default(), home, cwd, &[]);
    if rule.matches_call(tool, input) {
        return true;
    }
    match Tool::named(tool) {
        Some(Tool::Bash) => bash::may_match(&rule, command_of(input)),
        Some(built_in) => policy
            .place_of(built_in, input, cwd)
            .is_some_and(|place| rule.reaches(tool) && policy.covers(&rule, &place)),
        None => false,
    }
}
