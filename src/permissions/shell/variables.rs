//! The values that a script's own variables can have, where its text settles them.

use std::{ops::Range, path::Path};

use super::{NameListing, ShellScript, ShellStep, SimpleCommand, Word, is_in, program};

/// A command with more combinations of values than this keeps its variables unknown.
const MAX_INSTANCES: usize = 1_000;
/// How many variables deep one variable's value is followed.
const MAX_INDIRECTION: usize = 3;
/// Commands that can set any variable or change the folder unseen.
const SETS_ANYTHING: &str = "eval source . trap pushd popd";
/// Commands that set the variables that their arguments name.
const SETS_NAMED: &str = "read declare typeset local export readonly unset mapfile readarray getopts let wait";

/// A variable that a loop or an assignment has certainly set during some steps.
pub struct VariableBinding {
    pub name: String,
    pub values: BoundValues,
    pub steps: Range<usize>,
}

pub enum BoundValues {
    /// The words after the `in` of a `for` loop.
    Loop(Vec<Word>),
    /// The whole `name=value` word.
    Assignment(Word),
}

/// The variables as they are at one step of a script.
#[derive(Clone, Copy)]
pub struct StepVariables<'a> {
    pub script: &'a ShellScript,
    pub step: usize,
    /// The shell's folder at that step, if it is known.
    pub folder: Option<&'a Path>,
    pub home: &'a Path,
}

impl StepVariables<'_> {
    /// One copy of `words` for each combination of values that their variables can have. A variable whose value is
    /// not settled stays as it is written.
    pub fn instances(self, words: &[Word]) -> Vec<Vec<Word>> {
        self.instances_within(words, MAX_INDIRECTION)
    }

    fn instances_within(self, words: &[Word], depth: usize) -> Vec<Vec<Word>> {
        let mut names: Vec<&str> = words.iter().flat_map(Word::expansions).map(variable_name).collect();
        names.sort_unstable();
        names.dedup();
        let mut combinations: Vec<Vec<(&str, Word)>> = vec![Vec::new()];
        for name in names {
            let Some(values) = self.values(name, depth) else { continue };
            if values.is_empty() || combinations.len() * values.len() > MAX_INSTANCES {
                continue;
            }
            let mut extended = Vec::new();
            for combination in &combinations {
                extended.extend(values.iter().map(|value| [&combination[..], &[(name, value.clone())]].concat()));
            }
            combinations = extended;
        }
        let instance = |combination: &Vec<(&str, Word)>| {
            let value_of = |expansion: &str| {
                combination.iter().find(|(name, _)| *name == variable_name(expansion)).map(|(_, value)| value.clone())
            };
            words.iter().map(|word| word.substitute(&value_of)).collect()
        };
        combinations.iter().map(instance).collect()
    }

    fn values(self, name: &str, depth: usize) -> Option<Vec<Word>> {
        if let Some(value) = stand_in(name) {
            return Some(vec![value]);
        }
        if self.script.unchecked.is_some() || self.may_change("IFS", 0..usize::MAX) {
            return None;
        }
        // A listing's names are relative, so they mean nothing where the folder is not known.
        if self.folder.is_some()
            && let Some(names) = NameListing::substituted(name)
        {
            return Some(vec![names]);
        }
        let folder = match name {
            "HOME" => Some(self.home),
            "PWD" | "$(pwd)" | "`pwd`" => self.folder,
            _ => return self.bound_values(name, depth.checked_sub(1)?),
        };
        if self.may_change(name, 0..usize::MAX) {
            return None;
        }
        Some(vec![Word::plain(folder?.to_str()?)])
    }

    fn bound_values(self, name: &str, depth: usize) -> Option<Vec<Word>> {
        let holds = |binding: &&VariableBinding| binding.name == name && binding.steps.contains(&self.step);
        let binding = self.script.bindings.iter().rfind(holds)?;
        if self.may_change(name, binding.steps.clone()) {
            return None;
        }
        let has_moved = self.commands_in(binding.steps.clone()).any(|command| program(&command.unwrapped()) == "cd");
        let earlier =
            Self { step: binding.steps.start - 1, folder: if has_moved { None } else { self.folder }, ..self };
        let mut values = Vec::new();
        match &binding.values {
            BoundValues::Loop(words) => {
                for word in earlier.instances_within(words, depth).concat() {
                    values.extend(word.expand(earlier.folder, self.home));
                }
            }
            BoundValues::Assignment(word) => {
                for word in earlier.instances_within(std::slice::from_ref(word), depth).concat() {
                    // Globs and braces are not expanded in an assignment, and a `~` is also expanded after a colon.
                    let value = word.value();
                    if !value.is_unknown && (!value.is_plain() || value.text.contains(":~")) {
                        return None;
                    }
                    values.extend(value.expand(earlier.folder, self.home));
                }
            }
        }
        Some(values)
    }

    fn commands_in(&self, steps: Range<usize>) -> impl Iterator<Item = &SimpleCommand> {
        self.script.steps.iter().take(steps.end).skip(steps.start).filter_map(ShellStep::command)
    }

    /// Whether one of these steps may give the variable another value.
    fn may_change(&self, name: &str, steps: Range<usize>) -> bool {
        let is_named = |word: &Word| word.text.split(['=', '+', '[']).next() == Some(name);
        let changes = |command: &SimpleCommand| {
            let words = command.unwrapped();
            let stores = program(&words) == "printf" && words.get(1).is_some_and(|it| it.text.starts_with("-v"));
            let names_it = words.iter().any(|word| word.text.contains(name) || word.text.starts_with(['$', '-']));
            command.assignments.iter().any(is_named) || stores || (is_in(SETS_NAMED, program(&words)) && names_it)
        };
        self.commands_in(steps).any(changes)
            || self.script.commands().any(|command| is_in(SETS_ANYTHING, program(&command.unwrapped())))
    }
}

/// The name in `$name` or `${name}`. Any other expansion is returned whole.
fn variable_name(expansion: &str) -> &str {
    let name = expansion.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).or(expansion.strip_prefix('$'));
    let is_name = |name: &&str| name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    name.filter(is_name).unwrap_or(expansion)
}

/// A value to check in place of one that is made up when the command runs, and so cannot be a denied name.
fn stand_in(expansion: &str) -> Option<Word> {
    let date_format = expansion.strip_prefix("$(date +%").and_then(|rest| rest.strip_suffix(')'));
    let is_date =
        date_format.is_some_and(|format| format.chars().all(|it| it.is_ascii_alphanumeric() || "%-_".contains(it)));
    match expansion {
        "$(mktemp)" | "$(mktemp -d)" => Some(Word::generated("/tmp/tmp.0")),
        _ if is_date || is_in("$$ RANDOM", expansion) => Some(Word::generated("0")),
        _ if expansion.starts_with("<(") || expansion.starts_with(">(") => Some(Word::plain("/dev/stdin")),
        _ => None,
    }
}
