//! What `find` lists, runs and deletes.

use std::rc::Rc;

use super::{
    EffectKind, FileEffect, Word, effect, is_in,
    listing::{FileSelection, NameListing},
    programs::read_only_if,
};

const RUNNING_ACTIONS: &str = "-exec -execdir -ok -okdir";
const FILE_OUTPUTS: &str = "-fls -fprint -fprint0 -fprintf";
/// With one of these, find may reach files that do not lie below its starting points.
const WIDENING: &str = "-L -follow -files0-from";

/// The arguments of `find`, taken apart.
struct FindArguments<'a> {
    roots: Vec<Word>,
    /// The expression and the leading options, without the commands of `-exec` and its like.
    expression: Vec<&'a Word>,
    commands: Vec<&'a [Word]>,
}

impl<'a> FindArguments<'a> {
    fn parse(arguments: &'a [Word]) -> Self {
        let flags = arguments.iter().take_while(|word| is_in("-H -L -P -E -X -d -s -x -f --", &word.text)).count();
        let is_root = |word: &&Word| !word.text.starts_with(['-', '(', '!']);
        let mut roots: Vec<Word> = arguments[flags..].iter().take_while(is_root).cloned().collect();
        let mut rest = &arguments[flags + roots.len()..];
        if roots.is_empty() {
            roots.push(Word::plain("."));
        }
        let mut find = Self { roots, expression: arguments[..flags].iter().collect(), commands: Vec::new() };
        while let [word, after @ ..] = rest {
            find.expression.push(word);
            rest = after;
            if is_in(RUNNING_ACTIONS, &word.text) {
                let ends = |at: &usize| {
                    rest[*at].text == ";" || (rest[*at].text == "+" && *at > 0 && rest[at - 1].text == "{}")
                };
                let (command, after) = rest.split_at((0..rest.len()).find(ends).unwrap_or(rest.len()));
                find.commands.push(command);
                rest = after;
            }
        }
        find
    }

    fn has(&self, names: &str) -> bool {
        self.expression.iter().any(|word| is_in(names, &word.text))
    }

    /// The files that the expression may pick, or `None` if they could be anywhere.
    fn listing(&self) -> Option<NameListing> {
        if self.has(WIDENING) || self.expression.iter().any(|word| word.is_unknown) {
            return None;
        }
        Some(NameListing { roots: self.roots.clone(), selection: self.selection(), ..NameListing::default() })
    }

    /// Reads the tests at the start of the expression, which every file that reaches an action has passed.
    fn selection(&self) -> FileSelection {
        let mut selection = FileSelection::default();
        if self.has("-o -or ,") {
            return selection;
        }
        let mut rest = &self.expression[..];
        loop {
            rest = match rest {
                [not, test, _, rest @ ..] if is_in("! -not", &not.text) && is_in("-name -path", &test.text) => rest,
                [test, value, rest @ ..] => {
                    match test.text.as_str() {
                        "-name" if !value.text.contains('{') => {
                            selection.names = FileSelection::named([*value].into_iter()).names
                        }
                        "-type" => selection.regular_files_only = value.text == "f",
                        name if is_in("-maxdepth -mindepth -path -iname -size -mtime -mmin -newer", name) => {}
                        _ => return selection,
                    }
                    rest
                }
                _ => return selection,
            };
        }
    }

    /// One word that stands for each file that find picks.
    fn found(&self) -> Word {
        self.listing().map_or_else(|| Word::unknown("{}"), |listing| Word::listed(Rc::new(listing)))
    }

    fn launched(&self) -> Vec<Vec<Word>> {
        let found = self.found();
        self.commands.iter().map(|command| Word::replace_placeholder(command, "{}", &found)).collect()
    }
}

/// The commands that `-exec` and its like run, with each `{}` standing for the files found.
pub fn launched(arguments: &[Word]) -> Vec<Vec<Word>> {
    FindArguments::parse(arguments).launched()
}

/// The names that find prints, unless it prints anything else.
pub fn printed_names(arguments: &[Word]) -> Option<NameListing> {
    let find = FindArguments::parse(arguments);
    if !find.commands.is_empty() || find.has("-printf -ls -help --help -version --version") || find.has(FILE_OUTPUTS) {
        return None;
    }
    find.listing()
}

pub fn find_effect(arguments: &[Word]) -> FileEffect {
    let find = FindArguments::parse(arguments);
    let mut outputs = Vec::new();
    for pair in find.expression.windows(2) {
        if is_in(FILE_OUTPUTS, &pair[0].text) {
            outputs.push(pair[1].clone());
        }
    }
    if find.has("-delete") {
        outputs.push(find.found());
    }
    // An `-exec` may be the value of a test such as `-name`, so an action is looked for in its command too.
    let is_action =
        |word: &Word| is_in(FILE_OUTPUTS, &word.text) || is_in("-delete -execdir -ok -okdir -files0-from", &word.text);
    let only_reads = |command: &Vec<Word>| {
        command.iter().all(|word| word.text != "-exec") && effect(command).kind == EffectKind::ReadOnly
    };
    let is_plain = arguments.iter().all(|word| !word.is_unknown && !is_action(word));
    let kind = read_only_if(is_plain && find.launched().iter().all(only_reads));
    FileEffect { kind, reads: find.roots, outputs, ..FileEffect::default() }
}
