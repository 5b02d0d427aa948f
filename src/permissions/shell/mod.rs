//! What a shell command would do, as far as its text tells.

mod arguments;
mod find;
mod git;
mod launchers;
mod listing;
mod outputs;
mod parser;
mod programs;
mod scripts;
mod variables;
mod word;

use std::rc::Rc;

pub use launchers::invocations;
pub use listing::{FileSelection, NameListing, SkippedFiles};
pub use programs::{EffectKind, FileEffect, effect, is_in, program};
pub use variables::StepVariables;
use variables::VariableBinding;
pub use word::Word;

#[derive(Default)]
pub struct ShellScript {
    /// The steps, in the order that they start.
    pub steps: Vec<ShellStep>,
    /// Why we cannot vouch that the steps are all that the script does.
    pub unchecked: Option<&'static str>,
    /// Whether the script may run commands that are not among the steps.
    pub is_opaque: bool,
    /// Whether whole commands, with their paths, are unknown. A script that is only written in an unusual way is
    /// opaque without this.
    pub hides_paths: bool,
    /// Whether the script begins with a `cd` that holds for all the rest.
    pub starts_with_cd: bool,
    bindings: Vec<VariableBinding>,
}

pub enum ShellStep {
    Run(SimpleCommand),
    ReadFrom(Word),
    WriteTo(Word),
}

/// One program with its arguments, and the variables that are set for it.
#[derive(Clone, Default)]
pub struct SimpleCommand {
    pub assignments: Vec<Word>,
    /// The list is empty when the command only sets variables.
    pub words: Vec<Word>,
    pub input: StandardInput,
}

#[derive(Clone, Default)]
pub enum StandardInput {
    #[default]
    Unknown,
    /// A here-document or a here-string.
    Text(Word),
    /// The standard output of the command before it in a pipeline.
    Pipe(Rc<SimpleCommand>),
}

impl ShellScript {
    pub fn parse(text: &str) -> Self {
        parser::parse(text)
    }

    /// A script of which nothing is known, for the reason given.
    pub fn opaque(why: &'static str) -> Self {
        Self { unchecked: Some(why), is_opaque: true, hides_paths: true, ..Self::default() }
    }

    pub fn mark_opaque(&mut self, why: &'static str) {
        self.unchecked.get_or_insert(why);
        self.is_opaque = true;
        self.hides_paths = true;
    }

    pub fn commands(&self) -> impl Iterator<Item = &SimpleCommand> {
        self.steps.iter().filter_map(ShellStep::command)
    }
}

impl ShellStep {
    fn command(&self) -> Option<&SimpleCommand> {
        if let Self::Run(command) = self { Some(command) } else { None }
    }
}

impl SimpleCommand {
    fn piped_from(&self) -> Option<&Self> {
        if let StandardInput::Pipe(source) = &self.input { Some(source) } else { None }
    }
}
