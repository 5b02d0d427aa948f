//! One command of a script against `Bash(...)` rules.

use super::{
    Rule,
    rule::escape,
    shell::{EffectKind, FileEffect, SimpleCommand, Word, effect, is_in, program},
};

/// Variables that change how a program prints or logs, not what it runs.
const HARMLESS_VARIABLES: &str = "LANG LC_ALL LC_COLLATE LC_CTYPE TZ TERM COLUMNS NO_COLOR FORCE_COLOR CI NODE_ENV \
    RUST_LOG RUST_BACKTRACE PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE GOOS GOARCH CGO_ENABLED";
/// Programs whose first argument says what they do, so "always" can stand for all commands that begin alike.
const WITH_SUBCOMMANDS: &str = "git cargo go npm pnpm yarn bun uv pip poetry make just gradle mvn dotnet swift bundle";

fn join(words: &[Word], part: fn(&Word) -> &str) -> String {
    words.iter().map(part).collect::<Vec<_>>().join(" ")
}

/// The ways to write a command that a deny rule sees through: with the program's folder and the quotes removed, and
/// then without git's global options.
fn spellings(words: &[Word]) -> [String; 2] {
    let spelt =
        |arguments: &[Word]| format!("{} {}", program(words), join(arguments, |word| &word.text)).trim_end().to_owned();
    let mut arguments = words.get(1..).unwrap_or_default();
    let with_options = spelt(arguments);
    while let [option, rest @ ..] = arguments
        && program(words) == "git"
        && option.text.starts_with('-')
    {
        arguments = rest.get(usize::from(is_in("-C -c --git-dir --work-tree", &option.text))..).unwrap_or_default();
    }
    [with_options, spelt(arguments)]
}

/// Whether a deny or ask rule matches these words.
pub(super) fn catches(rule: &Rule, words: &[Word]) -> bool {
    rule.command().is_some()
        && (rule.matches_command(&join(words, |word| &word.source))
            || spellings(words).iter().any(|text| rule.matches_command(text)))
}

/// Whether a deny or ask rule could match these words, once those that are known only at run time have their values.
pub(super) fn may_catch(rule: &Rule, words: &[Word]) -> bool {
    // The folder after git's `-C` is not part of what a rule matches.
    let is_open =
        |at: &usize| words[*at].could_be_anything() && !(program(words) == "git" && *at == 2 && words[1].text == "-C");
    let Some(first) = (0..words.len()).find(is_open) else { return false };
    spellings(&words[..first]).iter().any(|start| rule.may_match_command_from(start))
}

impl SimpleCommand {
    /// Variables in capitals can steer the shell or a program; a script's own are in lower case.
    fn sets_nothing_that_matters(&self) -> bool {
        self.assignments.iter().all(|assignment| {
            let name = assignment.text.split('=').next().unwrap_or_default();
            let is_own = self.words.is_empty()
                && name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_');
            is_own || (is_in(HARMLESS_VARIABLES, name) && !assignment.is_unknown)
        })
    }

    pub(super) fn kind(&self, effect: &FileEffect) -> EffectKind {
        if !self.sets_nothing_that_matters() {
            EffectKind::Other
        } else if self.words.is_empty() {
            EffectKind::ReadOnly
        } else {
            effect.kind
        }
    }

    pub(super) fn source(&self) -> String {
        join(&[&self.assignments[..], &self.words].concat(), |word| &word.source)
    }

    pub(super) fn is_allowed_by(&self, rule: &Rule) -> bool {
        let core = self.unwrapped();
        let runs_anything = match program(&core) {
            "find" => effect(&core).kind != EffectKind::ReadOnly || self.invocations().len() > 1,
            name => is_in("watch setsid ionice flock", name),
        };
        let by_core = || self.sets_nothing_that_matters() && rule.matches_command(&join(&core, |word| &word.source));
        rule.is_exactly(&self.source()) || (!runs_anything && (rule.matches_command(&self.source()) || by_core()))
    }

    /// Whether a deny or ask rule matches the command as written, or one that it launches.
    pub(super) fn is_caught_by(&self, rule: &Rule) -> bool {
        rule.command().is_some()
            && (rule.matches_command(&self.source()) || self.tails().any(|words| catches(rule, words)))
    }

    pub(super) fn rule_to_offer(&self) -> String {
        let core = self.unwrapped();
        let is_name = |word: &&Word| {
            word.source.starts_with(char::is_alphabetic)
                && word.source.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it))
        };
        let names: Vec<&str> = core.iter().take_while(is_name).map(|word| word.text.as_str()).collect();
        let length = match names[..] {
            _ if !self.sets_nothing_that_matters() => 0,
            [_, "exec" | "dlx" | "x", ..] | ["uv", "run", ..] => 0,
            [tool, "run", _, ..] if is_in("npm pnpm yarn bun", tool) => 3,
            [tool, _, ..] if is_in(WITH_SUBCOMMANDS, tool) => 2,
            [tool, ..] if is_in("mkdir touch pytest tsc eslint ruff mypy", tool) => 1,
            _ => 0,
        };
        if length == 0 {
            format!("Bash({})", escape(&self.source()))
        } else {
            format!("Bash({} *)", names[..length].join(" "))
        }
    }
}
