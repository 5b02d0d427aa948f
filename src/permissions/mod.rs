//! Rules and modes in; allow, ask or deny out.
//!
//! The order is always the same: deny rules, the limits of the agent, ask rules, allow rules, then the mode.

mod bash;
mod command;
mod files;
mod place;
mod rule;
mod shell;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use place::{ResolvedPath, split_glob};
pub use rule::mcp_name;
use rule::{Intent, Rule};

use crate::{
    config::{RuleText, RuleTexts},
    protocol::{Problem, Severity},
    session::Mode,
};

/// A session's rules and working folders.
#[derive(Clone)]
pub struct Policy {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    home: PathBuf,
    cwd: PathBuf,
    /// With their links resolved.
    working_folders: Vec<PathBuf>,
}

/// The agent that makes a call.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub mode: Mode,
    pub cwd: &'a Path,
    /// It changes nothing, whatever the rules and the mode.
    pub read_only: bool,
    /// Its worktree, and the main checkout that it must leave alone.
    pub worktree: Option<(&'a Path, &'a Path)>,
    /// Read and written without asking: its memory and spill files.
    pub free_folders: &'a [PathBuf],
    /// Write and Edit work here and nowhere else.
    pub write_only_in: Option<&'a Path>,
    /// Entries such as `Bash(git *)` from its `tools`. Other calls of those tools are denied.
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

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allow,
    Ask {
        why: String,
        /// The rules that would let this call through from now on; empty if none can.
        always: Vec<String>,
        /// A hook's allow does not answer this.
        by_rule: bool,
    },
    /// The reason, for the model.
    Deny(String),
}

impl Decision {
    fn ask(why: impl Into<String>, always: Option<String>) -> Self {
        Self::Ask { why: why.into(), always: always.into_iter().collect(), by_rule: false }
    }

    fn ask_always(why: impl Into<String>) -> Self {
        Self::Ask { why: why.into(), always: Vec::new(), by_rule: true }
    }

    /// The decision on a call that does both things.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Deny(why), _) | (_, Self::Deny(why)) => Self::Deny(why),
            (Self::Allow, decision) | (decision, Self::Allow) => decision,
            (Self::Ask { why, mut always, by_rule }, Self::Ask { why: next, always: more, by_rule: next_by_rule }) => {
                let is_final = more.is_empty() && !always.is_empty();
                if always.is_empty() || more.is_empty() {
                    always.clear();
                } else if !more.iter().all(|rule| always.contains(rule)) {
                    always.extend(more);
                }
                let why = if is_final || (next_by_rule && !by_rule) { next } else { why };
                Self::Ask { why, always, by_rule: by_rule || next_by_rule }
            }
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
        };
        (policy, problems)
    }

    /// Adds an allow rule, such as one from [`Decision::Ask`].
    pub fn grant(&mut self, rule: &str) {
        self.allow.extend(Rule::parse(rule, &self.cwd, Intent::Grant).ok());
    }

    /// Whether the tool is not to be offered at all. A search runs at the API, where nobody can be asked first.
    pub fn hides(&self, tool: &str) -> bool {
        let asks = self.ask.iter().filter(|_| tool == "WebSearch");
        self.deny.iter().chain(asks).any(|rule| rule.is_bare() && rule.names(tool))
    }

    /// Where a path in a tool's input leads.
    pub fn place(&self, path: &str, cwd: &Path) -> ResolvedPath {
        ResolvedPath::new(Path::new(path), cwd, &self.home)
    }

    pub fn is_in_working_folder(&self, real: &Path) -> bool {
        self.working_folders.iter().any(|folder| real.starts_with(folder))
    }

    pub fn decide(&self, asker: &Asker, tool: &str, input: &Value) -> Decision {
        let parse = |texts: &[String]| -> Vec<Rule> {
            texts.iter().filter_map(|text| Rule::parse(text, &self.cwd, Intent::Grant).ok()).collect()
        };
        let check = Check { policy: self, asker, extra_allow: parse(asker.extra_allow) };
        // An entry that cannot be read still narrows its tool, to nothing.
        let is_narrowed = asker.narrowed.iter().any(|entry| rule::tool_of(entry) == tool);
        if is_narrowed && !check.is_within(&parse(asker.narrowed), tool, input) {
            let entries: Vec<&str> =
                asker.narrowed.iter().map(String::as_str).filter(|entry| rule::tool_of(entry) == tool).collect();
            return Decision::Deny(format!("This agent may use {tool} only as {}.", entries.join(", ")));
        }
        let own = match tool {
            "Bash" => check.bash(input["command"].as_str().unwrap_or_default()),
            "Read" | "Glob" | "Grep" | "Write" | "Edit" => check.file_tool(tool, input),
            _ => check.other_tool(tool, input),
        };
        match (check.restrictions(|rule| rule.matches_call(tool, input)).and(own), asker.mode) {
            (Decision::Ask { by_rule: false, .. }, Mode::BypassPermissions) => Decision::Allow,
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
    extra_allow: Vec<Rule>,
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
        match (tool, self.policy.place_of(tool, input, self.asker.cwd)) {
            ("Bash", _) => bash::is_covered(&entries, input["command"].as_str().unwrap_or_default()),
            (_, Some(place)) => entries.iter().any(|rule| rule.is_bare() || self.policy.covers(rule, &place)),
            _ => entries.iter().any(|rule| rule.matches_call(tool, input)),
        }
    }

    fn other_tool(&self, tool: &str, input: &Value) -> Decision {
        let is_mcp = tool.starts_with("mcp__");
        if is_mcp && self.asker.read_only {
            Decision::Deny("This agent is read-only, and an MCP tool could change things.".into())
        } else if self.allow_rules().any(|rule| rule.matches_call(tool, input)) {
            Decision::Allow
        } else if is_mcp {
            Decision::ask("No rule allows this MCP tool.", Some(tool.into()))
        } else if let Some(host) = rule::host_of(input).filter(|_| tool == "WebFetch") {
            let always = (!host.contains('*')).then(|| format!("WebFetch(domain:{host})"));
            Decision::ask(format!("No rule allows fetching from {host}."), always)
        } else {
            Decision::Allow
        }
    }
}

/// Whether a call changes nothing, and so may run beside others.
pub fn is_read_only(tool: &str, input: &Value) -> bool {
    match tool {
        "Bash" => bash::is_read_only(input["command"].as_str().unwrap_or_default()),
        _ => matches!(tool, "Read" | "Glob" | "Grep" | "WebFetch" | "WebSearch"),
    }
}

/// Whether a rule would catch this call if it were a deny rule, which is what a hook's `if` asks. A rule or a
/// command that cannot be read counts as a match, so that a guard runs.
pub fn rule_matches(rule: &str, tool: &str, input: &Value, cwd: &Path, home: &Path) -> bool {
    let Ok(rule) = Rule::parse(rule, cwd, Intent::Restrict) else { return true };
    let (policy, _) = Policy::new(&RuleTexts::default(), home, cwd, &[]);
    rule.matches_call(tool, input)
        || match policy.place_of(tool, input, cwd) {
            Some(place) => rule.reaches(tool) && policy.covers(&rule, &place),
            None => tool == "Bash" && bash::may_match(&rule, input["command"].as_str().unwrap_or_default()),
        }
}
