//! The files that a command lists or searches, as far as its arguments tell.

use std::rc::Rc;

use super::{
    ShellScript, SimpleCommand, Word,
    arguments::{ParsedArguments, may_have},
    effect, find, is_in, program,
};

/// File names that are known only when a command runs, but that all lie in known folders.
#[derive(Clone, Debug, Default)]
pub struct NameListing {
    pub roots: Vec<Word>,
    pub selection: FileSelection,
    /// Whether the receiver cuts names at blanks, as `xargs` does, so that one name may become several.
    pub may_be_split: bool,
    /// Whether the receiver is the shell, which takes a name such as `.e*` for a glob.
    pub may_be_globbed: bool,
}

/// Which entries of a folder a command may pick. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct FileSelection {
    /// Globs, of which a file's name must match one. An empty list allows every name.
    pub names: Vec<String>,
    /// Whether folders and links are left out.
    pub regular_files_only: bool,
    pub skips: SkippedFiles,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SkippedFiles {
    #[default]
    Nothing,
    /// Hidden and ignored files, which rg leaves out by default.
    Ignored,
    /// Files that git does not track.
    Untracked,
}

impl FileSelection {
    pub fn skipping(skips: SkippedFiles) -> Self {
        Self { skips, ..Self::default() }
    }

    /// The files whose names match one of `globs`. A glob that is not simple selects everything, which is safe.
    pub fn named<'a>(globs: impl Iterator<Item = &'a Word>) -> Self {
        let mut names = Vec::new();
        for glob in globs {
            if glob.is_unknown || glob.text.contains(['/', '!', '[', '\\', '#', ' ']) {
                return Self::default();
            }
            names.push(glob.text.clone());
        }
        Self { names, ..Self::default() }
    }

    /// What a recursive `grep` or `rg` with these options searches.
    pub fn of_search(name: &str, options: &ParsedArguments) -> Self {
        let lacks_value = |option: &str| options.given.iter().any(|(given, value)| given == option && value.is_none());
        if name != "rg" {
            // After an `--exclude`, grep also searches the files that match no pattern at all.
            let excludes = options.given.iter().any(|(given, _)| given.starts_with("--ex") && given != "--exclude-dir");
            if excludes || lacks_value("--include") {
                return Self::default();
            }
            return Self::named(options.values("--include"));
        }
        if options.has_only(RG_OPTIONS) {
            Self::skipping(SkippedFiles::Ignored)
        } else if options.has_only(&format!("{RG_OPTIONS} -g --glob")) && !lacks_value("--glob") {
            Self::named(options.values("-g --glob"))
        } else if options.has_only(&format!("{RG_OPTIONS} -t")) {
            let types = ignore::types::TypesBuilder::new().add_defaults().definitions();
            let mut names = Vec::new();
            for wanted in options.values("-t") {
                let Some(known) = types.iter().find(|known| known.name() == wanted.text) else {
                    return Self::default();
                };
                names.extend_from_slice(known.globs());
            }
            Self { names, ..Self::default() }
        } else {
            Self::default()
        }
    }
}

/// The options of rg that do not widen the set of files that it searches.
const RG_OPTIONS: &str = "-n -N -i -S -s -w -x -F -P -U -l -c -o -v -q -H -I -e -A -B -C -m -M -0 --files --count \
    --line-number --ignore-case --smart-case --fixed-strings --files-with-matches --no-heading --color --max-count --null";

impl NameListing {
    /// One word that stands for the files in and below `roots`.
    pub fn word(roots: Vec<Word>, selection: FileSelection) -> Word {
        Word::listed(Rc::new(Self { roots, selection, ..Self::default() }))
    }

    /// The word for a substitution such as `$(git ls-files)`, if that is one pipeline which prints a name a line.
    pub fn substituted(expansion: &str) -> Option<Word> {
        let text = expansion.strip_prefix("$(")?.strip_suffix(')')?;
        if text.replace("2>/dev/null", "").contains(['<', '>', '&', '$', '`']) {
            return None;
        }
        let script = ShellScript::parse(text);
        let last = script.commands().last()?;
        let pipeline = std::iter::successors(Some(last), |command| command.piped_from());
        // The shell drops zero bytes, which would join the names into one that is none of them.
        let ends_names_with_zero = |command: &SimpleCommand| match program(&command.words) {
            "find" => command.words.iter().any(|word| word.text == "-print0"),
            _ => may_have(&command.words, "", "-z -Z -0 --null"),
        };
        if script.unchecked.is_some()
            || pipeline.count() != script.commands().count()
            || script.commands().any(ends_names_with_zero)
        {
            return None;
        }
        Some(Word::listed(Rc::new(Self { may_be_globbed: true, ..Self::printed_by(last)? })))
    }

    /// The names that `command` prints, if it is known to print file names and nothing else.
    pub fn printed_by(command: &SimpleCommand) -> Option<Self> {
        let (name, arguments) = command.words.split_first()?;
        if !command.assignments.is_empty() || !command.words.iter().all(Word::is_plain) {
            return None;
        }
        if passes_lines_on(&command.words) {
            return Self::printed_by(command.piped_from()?);
        }
        let here = vec![Word::plain(".")];
        let options = ParsedArguments::split(arguments, "egt");
        let listing = match name.text.as_str() {
            "find" => find::printed_names(arguments)?,
            "git" if arguments.first()?.text == "ls-files" => {
                let stays_below = |path: &Word| !path.text.starts_with(['/', ':', '~']) && !path.text.contains("..");
                if !options.operands.iter().all(stays_below) || !options.has_only("-z -c -m --cached --modified") {
                    return None;
                }
                Self { roots: here, selection: FileSelection::skipping(SkippedFiles::Untracked), ..Self::default() }
            }
            "ls" if arguments.is_empty() => Self { roots: here, ..Self::default() },
            "grep" | "rg" => {
                let known = "-l -r -i -w -E -F -I -e -g -t -Z -0 --null --files --include --exclude-dir";
                if !options.has("-l --files") || !options.has_only(known) {
                    return None;
                }
                let search = effect(&command.words);
                Self { roots: search.reads, selection: search.selection, ..Self::default() }
            }
            _ => return None,
        };
        if listing.roots.is_empty() { None } else { Some(Self { may_be_split: true, ..listing }) }
    }
}

/// Whether a command only drops or reorders the lines of its input.
fn passes_lines_on(words: &[Word]) -> bool {
    let options = ParsedArguments::split(&words[1..], "");
    let is_count = |word: &Word| word.text.trim_start_matches('-').parse::<u32>().is_ok();
    match program(words) {
        name if name != words[0].text => false,
        name if is_in("sort uniq", name) => options.operands.is_empty() && options.has_only("-u -r -V"),
        "head" | "tail" => match &words[1..] {
            [] => true,
            [count] => count.text.starts_with('-') && is_count(count),
            [option, count] => option.text == "-n" && is_count(count),
            _ => false,
        },
        "grep" => options.operands.len() == 1 && options.has_only("-v -i -E -F"),
        _ => false,
    }
}
