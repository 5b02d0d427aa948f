//! Where a shell command runs when the sandbox is on, and what it may touch there.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{
    AskCause, Asker, Decision, Mode, Policy, Rule, command_of,
    place::real,
    rule::Intent,
    shell::{EffectKind, ShellScript, SimpleCommand, Word, effect, is_in, program},
};
use crate::{
    config::{RuleText, SandboxSettings},
    protocol::{Problem, Severity},
};

/// The field of a Bash call that asks to run outside the sandbox. The name is Claude Code's.
pub const LEAVE_FIELD: &str = "dangerouslyDisableSandbox";
/// The field of a Bash call that asks for the network.
pub const NETWORK_FIELD: &str = "network";

/// The everyday subcommands that write in `.git`. Those made for running a program, such as `config`, are left out.
const GIT_WRITERS: &str = "add am branch checkout cherry-pick commit fetch merge mv pull push rebase reset restore revert rm stash switch tag";
/// How the options begin with which those subcommands run a program.
const GIT_PROGRAM_OPTIONS: [&str; 4] = ["-x", "--ex", "--upl", "--rece"];
/// Programs, each with the subcommands that download.
const DOWNLOADERS: [(&str, &str); 2] =
    [("npm pnpm yarn bun", "install i ci add update"), ("pip pip3", "install download")];
const LOOPBACK: [&str; 4] = ["//localhost", "//127.", "//0.0.0.0", "//[::1]"];

#[derive(Clone, Default)]
pub enum SandboxMode {
    #[default]
    Off,
    On(Arc<SandboxRules>),
    /// The settings require a sandbox and there is none, so no command runs.
    Missing,
}

/// The sandbox's settings, ready to be applied.
pub struct SandboxRules {
    pub(super) settings: SandboxSettings,
    excluded: Vec<Rule>,
    /// What only commands may not read or write, besides the paths of the permission rules.
    pub(super) denied: Vec<Rule>,
    working_folders: Vec<PathBuf>,
    other_folders: Vec<PathBuf>,
}

/// What one sandboxed command may do.
#[derive(Clone)]
pub struct Reach {
    pub(super) rules: Arc<SandboxRules>,
    /// The writable working folders. A read-only agent and plan mode have none.
    pub working_folders: Vec<PathBuf>,
    /// The writable paths of `allowWrite`.
    pub other_folders: Vec<PathBuf>,
    pub worktree: Option<PathBuf>,
    pub has_network: bool,
    /// Whether the command runs only once the user has answered an ask rule, which then restricts no path.
    pub lifts_ask_rules: bool,
}

/// Where a call would run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// The sandbox is off, or the call is no shell command.
    Unconfined,
    Inside {
        has_network: bool,
        is_unasked: bool,
    },
    /// The command runs outside under the ordinary rules, for this reason.
    Exempt(&'static str),
    /// The model asks to run the command outside.
    Leaving,
    Refused(&'static str),
}

impl SandboxRules {
    /// `working_folders` are the session's, as they were written.
    pub fn new(settings: SandboxSettings, working_folders: &[PathBuf]) -> Self {
        let mut excluded = Vec::new();
        for pattern in &settings.excluded_commands {
            // A program's name alone stands for any use of it.
            let rest = if pattern.contains([' ', '*']) { "" } else { " *" };
            excluded.extend(Rule::parse(&format!("Bash({pattern}{rest})"), Path::new("/"), Intent::Grant));
        }
        let parse = |rule: &RuleText| Rule::from_settings(rule, Intent::Restrict).0;
        let denied = settings.deny_read.iter().chain(&settings.deny_write).filter_map(parse).collect();
        let all: Vec<PathBuf> = working_folders.iter().chain(&settings.allow_write).map(|path| real(path)).collect();
        // A command could point a link in a writable folder anywhere, so no folder is writable by way of one.
        let is_movable_link = |path: &Path| {
            path.is_symlink() && path.parent().is_some_and(|it| all.iter().any(|folder| real(it).starts_with(folder)))
        };
        let resolve = |folders: &[PathBuf]| -> Vec<PathBuf> {
            folders.iter().filter(|folder| !folder.ancestors().any(is_movable_link)).map(|it| real(it)).collect()
        };
        let working_folders = resolve(working_folders);
        let other_folders = resolve(&settings.allow_write);
        Self { settings, excluded, denied, working_folders, other_folders }
    }

    /// The denied paths that cannot be read, each reported once.
    pub fn problems(settings: &SandboxSettings) -> Vec<Problem> {
        let mut problems = Vec::new();
        for rule in settings.deny_read.iter().chain(&settings.deny_write) {
            if let (None, Some(message)) = Rule::from_settings(rule, Intent::Restrict) {
                problems.push(Problem {
                    path: rule.source.clone(),
                    line: rule.line,
                    severity: Severity::Error,
                    message,
                });
            }
        }
        problems.dedup_by(|later, earlier| later.path == earlier.path && later.line == earlier.line);
        problems
    }

    /// Every folder that some command may write in.
    pub fn writable_folders(&self) -> Vec<PathBuf> {
        [&self.working_folders[..], &self.other_folders].concat()
    }

    /// Why a script runs outside, if it does. Every command in it must be exempt or only read, so that an exempt one
    /// cannot take another along.
    fn exemption(&self, script: &ShellScript) -> Option<&'static str> {
        if script.unchecked.is_some() || super::bash::writes_by_redirect(script) {
            return None;
        }
        let mut reason = None;
        for command in script.commands() {
            if self.excluded.iter().any(|rule| command.is_allowed_by(rule)) {
                reason = Some("This runs outside the sandbox, as `excludedCommands` says.");
            } else if command.kind(&effect(&command.unwrapped())) == EffectKind::ReadOnly {
                continue;
            } else if self.settings.allows_leaving && is_everyday_git_write(command) {
                reason = Some("This runs outside the sandbox, since git must write in `.git`.");
            } else {
                return None;
            }
        }
        reason
    }
}

impl Reach {
    /// Whether the command has no way to get more than it has.
    pub fn is_sealed(&self) -> bool {
        self.working_folders.is_empty()
    }

    pub fn may_ask_to_leave(&self) -> bool {
        !self.is_sealed() && self.rules.settings.allows_leaving
    }

    pub fn may_ask_for_network(&self) -> bool {
        !self.is_sealed() && self.rules.settings.allows_network
    }

    pub fn hidden_variables(&self) -> &[String] {
        &self.rules.settings.hidden_variables
    }
}

impl Route {
    /// Whether the system keeps the command in bounds, so that its text need not prove it harmless.
    pub fn is_unasked(self) -> bool {
        matches!(self, Self::Inside { is_unasked: true, .. })
    }

    /// Adds what the route needs to the decision on the command itself. No allow rule lets a command have more than the
    /// sandbox gives.
    pub fn amend(self, decision: Decision) -> Decision {
        let need = match self {
            Self::Unconfined | Self::Inside { has_network: false, .. } => return decision,
            Self::Refused(why) => return decision.and(Decision::Deny(why.into())),
            Self::Exempt(reason) => {
                let Decision::Ask { why, always, cause } = decision else { return decision };
                return Decision::Ask { why: format!("{reason} {why}"), always, cause };
            }
            Self::Inside { .. } => "This needs the network. The sandbox's limits on files still hold.",
            Self::Leaving => "This leaves the sandbox, and can then do whatever you can.",
        };
        match decision {
            Decision::Deny(_) => decision,
            Decision::Ask { why, cause, .. } if cause > AskCause::Sandbox => {
                Decision::ask_because(cause, format!("{need} {why}"))
            }
            Decision::Allow | Decision::Ask { .. } => Decision::ask_because(AskCause::Sandbox, need),
        }
    }
}

impl Policy {
    pub fn set_sandbox(&mut self, mode: SandboxMode) {
        self.sandbox = mode;
    }

    pub fn has_sandbox(&self) -> bool {
        matches!(self.sandbox, SandboxMode::On(_))
    }

    /// The route of a Bash call.
    pub(super) fn route(&self, asker: &Asker, input: &Value) -> Route {
        let rules = match &self.sandbox {
            SandboxMode::Off => return Route::Unconfined,
            SandboxMode::Missing => {
                return Route::Refused("No command can run: the settings require the sandbox, and it does not work.");
            }
            SandboxMode::On(rules) => rules,
        };
        let settings = &rules.settings;
        let inside = |has_network| Route::Inside { has_network, is_unasked: settings.runs_unasked };
        let asks_to_leave = flag(input, LEAVE_FIELD) == Some(true);
        let asks_for_network = flag(input, NETWORK_FIELD);
        if is_sealed(asker) {
            if asks_to_leave || asks_for_network == Some(true) {
                return Route::Refused(
                    "A read-only agent, or one in plan mode, cannot leave the sandbox or use the network.",
                );
            }
            return inside(false);
        }
        let script = ShellScript::parse(command_of(input));
        if let Some(reason) = rules.exemption(&script) {
            return Route::Exempt(reason);
        }
        match asks_for_network {
            _ if asks_to_leave && settings.allows_leaving => Route::Leaving,
            _ if asks_to_leave => Route::Refused("The settings let no command leave the sandbox. Run it inside."),
            Some(true) if !settings.allows_network => Route::Refused("The settings give no command the network."),
            Some(has_network) => inside(has_network),
            None => inside(settings.allows_network && script.commands().any(evidently_downloads)),
        }
    }

    /// What a call may do, or `None` if it runs outside the sandbox.
    pub(super) fn reach(&self, asker: &Asker, route: Route, decision: &Decision) -> Option<Reach> {
        let (SandboxMode::On(rules), Route::Inside { has_network, .. }) = (&self.sandbox, route) else { return None };
        let mut reach = Reach {
            rules: rules.clone(),
            working_folders: Vec::new(),
            other_folders: Vec::new(),
            worktree: asker.worktree.map(|(worktree, _)| real(worktree)),
            has_network,
            lifts_ask_rules: matches!(decision, Decision::Ask { cause: AskCause::Rule, .. }),
        };
        match &reach.worktree {
            _ if is_sealed(asker) => {}
            Some(worktree) => reach.working_folders.push(worktree.clone()),
            None => {
                reach.working_folders.clone_from(&rules.working_folders);
                reach.other_folders.clone_from(&rules.other_folders);
            }
        }
        Some(reach)
    }
}

fn is_sealed(asker: &Asker) -> bool {
    asker.read_only || asker.mode == Mode::Plan
}

/// Small models put booleans in quotes.
fn flag(input: &Value, key: &str) -> Option<bool> {
    input[key].as_bool().or_else(|| input[key].as_str()?.to_lowercase().parse().ok())
}

fn is_everyday_git_write(command: &SimpleCommand) -> bool {
    let texts: Vec<&str> = command.words.iter().map(|word| word.text.as_str()).collect();
    let (["git", "-C", _, subcommand, arguments @ ..] | ["git", subcommand, arguments @ ..]) = &texts[..] else {
        return false;
    };
    let names_a_program = |text: &&str| GIT_PROGRAM_OPTIONS.iter().any(|option| text.starts_with(option));
    command.assignments.is_empty() && is_in(GIT_WRITERS, subcommand) && !arguments.iter().any(names_a_program)
}

/// Whether a command is sure to fail without the network, so that asking at once saves the model a request.
fn evidently_downloads(command: &SimpleCommand) -> bool {
    let words = command.unwrapped();
    let is_remote = |word: &Word| {
        !word.is_unknown && word.text.contains("://") && !LOOPBACK.iter().any(|host| word.text.contains(host))
    };
    if is_in("curl wget", program(&words)) {
        return words.iter().any(is_remote);
    }
    let subcommand = words.get(1).map_or("", |word| word.text.as_str());
    DOWNLOADERS.iter().any(|(programs, subcommands)| is_in(programs, program(&words)) && is_in(subcommands, subcommand))
        && !words.iter().any(|word| is_in("--offline --no-index", &word.text))
}
