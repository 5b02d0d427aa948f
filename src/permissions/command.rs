//! One command of a script against `Bash(...)` rules.

use super::{
    Rule,
    rule::escape,
    shell::{SimpleCommand, FileEffect, EffectKind, Word, effect, is_in},
};

/// They change how a program prints or logs, not what it runs.
const HARMLESS_VARIABLES: &str = "LANG LC_ALL LC_COLLATE LC_CTYPE TZ TERM COLUMNS NO_COLOR FORCE_COLOR CI NODE_ENV \
    RUST_LOG RUST_BACKTRACE PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE GOOS GOARCH CGO_ENABLED";
/// They run the command among their arguments.
const LAUNCHERS: &str = "timeout time nice nohup stdbuf command builtin noglob xargs env sudo doas exec watch setsid \
    ionice flock find chrt taskset busybox coproc";
/// Their first argument says what they do, so "always" can stand for all commands that begin alike.
const WITH_SUBCOMMANDS: &str = "git cargo go npm pnpm yarn bun uv pip poetry make just gradle mvn dotnet swift bundle";

fn join(words: &[Word], part: fn(&Word) -> &str) -> String {
    words.iter().map(part).collect::<Vec<_>>().join(" ")
}

pub(super) fn program(words: &[Word]) -> &str {
    words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
}

impl SimpleCommand {
    /// Its words, without the wrappers that change nothing of what it may do.
    pub(super) fn core(&self) -> Vec<Word> {
        let (mut words, mut from_input) = (&self.words[..], None);
        let is_number = |text: &str| text.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
        loop {
            let texts: Vec<&str> = words.iter().take(4).map(|word| word.text.as_str()).collect();
            let length = match texts[..] {
                ["timeout", limit, _, ..] if is_number(limit) => 2,
                ["nice", "-n", level, _] if is_number(level) => 3,
                ["stdbuf", "-oL" | "-o0", _, ..] => 2,
                ["time" | "nice" | "nohup" | "command" | "builtin" | "noglob", next, ..] if !next.starts_with('-') => 1,
                ["xargs", next, ..] if !next.starts_with('-') => {
                    from_input = Some(Word::unknown("$input"));
                    1
                }
                _ => break,
            };
            words = &words[length..];
        }
        words.iter().cloned().chain(from_input).collect()
    }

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
        match self.sets_nothing_that_matters() {
            true if self.words.is_empty() => EffectKind::ReadOnly,
            true => effect.kind,
            false => EffectKind::Other,
        }
    }

    pub(super) fn source(&self) -> String {
        join(&[&self.assignments[..], &self.words].concat(), |word| &word.source)
    }

    pub(super) fn is_allowed_by(&self, rule: &Rule) -> bool {
        let core = self.core();
        let runs_anything = match program(&core) {
            "find" => effect(&core).kind != EffectKind::ReadOnly,
            name => is_in("watch setsid ionice flock", name),
        };
        let by_core = || self.sets_nothing_that_matters() && rule.matches_command(&join(&core, |word| &word.source));
        rule.is_exactly(&self.source()) || (!runs_anything && (rule.matches_command(&self.source()) || by_core()))
    }

    /// Itself, and each tail that a launcher in it may run.
    pub(super) fn readings(&self) -> impl Iterator<Item = &[Word]> {
        let tails = if is_in(LAUNCHERS, program(&self.words)) { self.words.len().min(32) } else { 1 };
        (0..tails).map(|start| &self.words[start..])
    }

    /// The text that it hands to another shell.
    pub(super) fn inner_scripts(&self) -> impl Iterator<Item = String> {
        self.readings().filter_map(|words| match program(words) {
            "eval" => Some(join(&words[1..], |word| &word.text)),
            "sh" | "bash" | "zsh" | "dash" => {
                let flag = words.iter().position(|word| word.text.starts_with('-') && word.text.contains('c'))?;
                Some(words[flag..].iter().find(|word| !word.text.starts_with('-'))?.text.clone())
            }
            _ => None,
        })
    }

    pub(super) fn is_caught_by(&self, rule: &Rule) -> bool {
        let catches = |words: &[Word]| {
            let mut arguments = words.get(1..).unwrap_or_default();
            let spelt = |arguments: &[Word]| format!("{} {}", program(words), join(arguments, |word| &word.text));
            let as_written = rule.matches_command(&join(words, |word| &word.source))
                || rule.matches_command(spelt(arguments).trim_end());
            while let Some(option) =
                arguments.first().filter(|word| program(words) == "git" && word.text.starts_with('-'))
            {
                arguments = arguments
                    .get(1 + usize::from(is_in("-C -c --git-dir --work-tree", &option.text))..)
                    .unwrap_or_default();
            }
            as_written || rule.matches_command(spelt(arguments).trim_end())
        };
        rule.command().is_some() && (rule.matches_command(&self.source()) || self.readings().any(catches))
    }

    pub(super) fn rule_to_offer(&self) -> String {
        let core = self.core();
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
