//! The programs whose effect on files can be told from their arguments.

use std::path::Path;

use super::{
    FileSelection, Word,
    arguments::{ParsedArguments, may_have},
    find, git,
    outputs::outputs,
    scripts,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EffectKind {
    ReadOnly,
    /// The command changes the paths in `writes` and nothing else.
    Edit,
    /// The command may do anything, beyond the paths that are listed.
    #[default]
    Other,
}

#[derive(Default)]
pub struct FileEffect {
    pub kind: EffectKind,
    /// Words that may be paths that the program reads or lists.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// Further paths that the program may write. Only the deny and ask rules are applied to them.
    pub outputs: Vec<Word>,
    /// Whether the program goes through the folders among `reads` and `writes`.
    pub recurses: bool,
    /// The entries of those folders that the program uses.
    pub selection: FileSelection,
    /// The folder that the program moves to, relative to the shell's folder.
    pub folder: Option<Word>,
    /// The names of the files that can make the program do more, if they are in its folder or in one above.
    pub steering_files: &'static [&'static str],
}

/// Programs that touch no file, whatever their arguments.
const INERT: &str = ": true false echo pwd sleep exit whoami id uname nproc basename dirname seq tr which type \
    uptime free groups arch locale getconf";

/// Programs that read their operands: the letters that take a value, and the options that write or run something.
const READERS: [(&str, &str, &str); 16] = [
    ("cat wc nl tac rev comm cmp fold od hexdump strings md5sum sha1sum sha256sum shasum cksum", "", ""),
    ("sha224sum sha384sum sha512sum b2sum expand unexpand fmt join", "", ""),
    ("ls stat du df realpath readlink cd diff", "", ""),
    ("head tail", "cn", ""),
    ("cut", "bcdf", ""),
    ("paste", "d", ""),
    ("column", "s", ""),
    ("grep egrep fgrep", "ABCdDefm", ""),
    ("rg", "ABCEefgjMmrTt", "--pre --hostname-bin -z --search-zip"),
    ("jq", "", ""),
    ("sort", "kSt", "-o -T --output --compress-program --temporary-directory --files0-from"),
    ("uniq", "fsw", ""),
    ("tree", "", "-o -R"),
    ("file", "", "-C --compile -z -Z --uncompress"),
    ("base64", "", "-o --output"),
    ("date", "d", "-s --set -f --file"),
];

/// Programs that read their operands, but may also write files or run something.
const OTHER_READERS: &str = "less more bat source . tar zip gzip zcat rsync scp yq pr iconv split";
const OTHER_WRITERS: &str = "tee ln chmod chown truncate shred unlink install";
const EDIT_OPTIONS: &str = "-r -R -f -p -i -v -n -a -d --recursive --force --parents --verbose";
/// Programs that print their version without running anything that a project can name. That rules out go, pnpm and
/// yarn, whose launchers obey a file that every project has.
const PLAIN_VERSIONS: &str = "python python3 node ruby perl php java gcc g++ cc clang make cmake bash curl \
    pip pip3 uv gh docker";

/// Whether `name` is in `list`, whose entries are separated by spaces.
pub fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|entry| entry == name)
}

/// The name of a command's program, without its folder.
pub fn program(words: &[Word]) -> &str {
    words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
}

pub(super) fn read_only_if(condition: bool) -> EffectKind {
    if condition { EffectKind::ReadOnly } else { EffectKind::Other }
}

/// What the command in `words` would do to files.
pub fn effect(words: &[Word]) -> FileEffect {
    let Some((program, arguments)) = words.split_first() else { return FileEffect::default() };
    let name = program.text.rsplit('/').next().unwrap_or_default();
    let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
    let is_known = arguments.iter().all(|word| !word.is_unknown);
    let only = |kind| FileEffect { kind, ..FileEffect::default() };
    let steered_by = |steering_files| FileEffect { steering_files, ..only(EffectKind::ReadOnly) };
    let operands = || ParsedArguments::split(arguments, "").operands;
    let mut effect = match name {
        _ if texts == ["--version"] && is_in(PLAIN_VERSIONS, name) => only(EffectKind::ReadOnly),
        "python" | "python3" if texts == ["-V"] => only(EffectKind::ReadOnly),
        "node" | "ruby" | "perl" | "php" if texts == ["-v"] => only(EffectKind::ReadOnly),
        "java" if texts == ["-version"] => only(EffectKind::ReadOnly),
        "rustc" | "cargo" if matches!(texts[..], ["--version" | "-V"]) => {
            steered_by(&["rust-toolchain", "rust-toolchain.toml"])
        }
        "npm" if matches!(texts[..], ["--version" | "-v"]) => steered_by(&[".npmrc"]),
        "xxd" => FileEffect { reads: operands(), ..only(read_only_if(is_known && xxd_only_prints(&texts))) },
        "hostname" if texts.is_empty() => only(EffectKind::ReadOnly),
        _ if is_in(INERT, name) => only(EffectKind::ReadOnly),
        "command" => only(read_only_if(matches!(texts[..], ["-v" | "-V", ..]))),
        "printf" => only(read_only_if(arguments.first().is_some_and(scripts::is_plain_format))),
        "test" => {
            let is_simple = matches!(texts[..], [operator, _] if is_in("-e -f -d -s -r -w -x -L -n -z", operator));
            only(read_only_if(is_simple && is_known))
        }
        "git" => git::effect(arguments),
        "sed" => scripts::sed(arguments),
        "awk" => scripts::awk(arguments),
        "find" => find::find_effect(arguments),
        "dd" => {
            let inputs = arguments.iter().filter(|word| word.text.starts_with("if="));
            FileEffect { reads: inputs.map(Word::value).collect(), ..FileEffect::default() }
        }
        "mkdir" | "touch" | "rm" | "rmdir" | "mv" | "cp" => editor(name, arguments),
        _ if is_in(OTHER_READERS, name) => {
            FileEffect { reads: operands(), recurses: is_in("tar zip rsync scp", name), ..FileEffect::default() }
        }
        _ if is_in(OTHER_WRITERS, name) => FileEffect { writes: operands(), ..FileEffect::default() },
        _ => reader(name, arguments).unwrap_or_default(),
    };
    effect.outputs.extend(outputs(name, arguments));
    // `./ls` could be anything, but `/bin/cat` still reads.
    if name == program.text { effect } else { FileEffect { kind: EffectKind::Other, ..effect } }
}

/// A second operand is xxd's output, and its options are words that `getopt` would misread.
fn xxd_only_prints(mut arguments: &[&str]) -> bool {
    loop {
        arguments = match arguments {
            [] | [_] => return true,
            [flag, rest @ ..] if is_in("-a -b -e -i -p -u", flag) => rest,
            [option, _, rest @ ..] if is_in("-c -g -l -s", option) => rest,
            _ => return false,
        };
    }
}

fn reader(name: &str, arguments: &[Word]) -> Option<FileEffect> {
    let (_, valued, unsafe_options) = READERS.iter().find(|(names, ..)| is_in(names, name))?;
    let options = ParsedArguments::split(arguments, valued);
    let mut is_safe = !may_have(arguments, valued, unsafe_options);
    let mut operands = options.operands.clone();
    let mut recurses = false;
    let mut selection = FileSelection::default();
    match name {
        "grep" | "egrep" | "fgrep" | "rg" | "jq" => {
            let mut lacks_paths = false;
            let has_pattern =
                options.has("-f --file --files --from-file") || (name != "jq" && options.has("-e --regexp"));
            if !has_pattern && operands.first().is_some_and(|pattern| !pattern.is_unknown) {
                operands.remove(0);
            } else if !has_pattern && let Some(pattern) = operands.first_mut().filter(|it| it.source.starts_with('"')) {
                // An unknown pattern in quotes stays one word, so it is no path, though it could be an option.
                *pattern = Word::generated(&pattern.text);
                lacks_paths = operands.len() == 1;
            }
            selection = FileSelection::of_search(name, &options);
            recurses = name == "rg"
                || (name != "jq" && options.has("-r -R -d --recursive --dereference-recursive --directories"));
            // What looks like a path may be the value of a long option, which leaves the current folder to search.
            let may_lack_paths = options.given.iter().any(|(name, value)| name.starts_with("--") && value.is_none());
            // A listing may be empty, which leaves the current folder too.
            let may_be_none = operands.iter().all(|path| path.listing().is_some());
            if recurses && (may_be_none || lacks_paths || may_lack_paths) {
                operands.push(Word::plain("."));
            }
        }
        "diff" => recurses = true,
        "uniq" => {
            // A second operand is the output, and on macOS everything after the first is an operand.
            let is_last = |input: &Word| {
                arguments.last().is_some_and(|last| last.text == input.text && !last.text.starts_with('-'))
            };
            is_safe =
                arguments.iter().all(|word| !word.is_unknown) && operands.len() <= 1 && operands.iter().all(is_last);
        }
        "date" => is_safe &= operands.iter().all(|format| format.text.starts_with('+')),
        _ => {}
    }
    let mut reads: Vec<Word> = operands.into_iter().chain(options.files().cloned()).collect();
    if options.has("--files0-from") && is_in("wc du sort", name) {
        reads.push(Word::unknown("--files0-from"));
    }
    Some(FileEffect { kind: read_only_if(is_safe), reads, recurses, selection, ..FileEffect::default() })
}

fn editor(name: &str, arguments: &[Word]) -> FileEffect {
    let options = ParsedArguments::split(arguments, "");
    let is_plain = options.has_only(EDIT_OPTIONS) && arguments.iter().all(|word| !word.is_unknown);
    let mut reads = Vec::new();
    let mut writes = options.operands.clone();
    if let ("cp" | "mv", Some((target, sources))) = (name, options.operands.split_last()) {
        let copy_of = |source: &Word| {
            let path = Path::new(&target.text).join(Path::new(&source.text).file_name()?);
            let path = path.to_string_lossy();
            Some(if source.could_be_anything() { Word::unknown(&path) } else { Word::plain(&path) })
        };
        reads = sources.to_vec();
        if name == "cp" && !options.has("-t --target-directory") {
            writes = vec![target.clone()];
        }
        if !target.is_unknown {
            writes.extend(sources.iter().filter_map(copy_of));
        }
        writes.extend(options.values("--target-directory").cloned());
    }
    let kind =
        if is_plain && (name == "mkdir" || !options.has("--parents")) { EffectKind::Edit } else { EffectKind::Other };
    FileEffect { kind, reads, writes, recurses: is_in("rm mv cp", name), ..FileEffect::default() }
}
