//! Which uses of git only read.

use super::{
    FileEffect, FileSelection, NameListing, SkippedFiles, Word,
    arguments::{ParsedArguments, may_have},
    programs::{is_in, read_only_if},
};

const READERS: &str = "status log show diff blame annotate shortlog whatchanged rev-parse rev-list ls-files ls-tree \
    cat-file describe merge-base name-rev show-ref for-each-ref grep diff-tree range-diff cherry count-objects \
    check-ignore check-attr diff-index diff-files show-branch version --version";
/// With one of these, the operands of `branch` and `tag` are patterns and commits, not names to create.
const LISTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const LAYOUT: &str = "-v -r -n --verbose --all --remotes --show-current --sort --format --no-color --color";

pub fn effect(written: &[Word]) -> FileEffect {
    let mut folder: Option<Word> = None;
    let compares = written.first().is_some_and(|subcommand| is_in("diff log show rev-list", &subcommand.text));
    let words: Vec<Word> = if compares { written.iter().map(with_known_commit).collect() } else { written.to_vec() };
    let mut arguments = &words[..];
    let mut is_plain = arguments.iter().all(|word| !word.is_unknown);
    while let [option, rest @ ..] = arguments {
        arguments = match (option.text.as_str(), rest) {
            ("--no-pager" | "-P" | "--no-optional-locks", _) => rest,
            ("-C", [path, rest @ ..]) => {
                folder = Some(if folder.is_none() { path.clone() } else { Word::unknown(&path.text) });
                rest
            }
            (text, _) if !text.starts_with('-') || text == "--version" => break,
            (text, _) => {
                is_plain = false;
                if text.starts_with("--git-dir") || text.starts_with("--work-tree") {
                    folder = Some(Word::unknown(text));
                }
                rest.get(usize::from(is_in("-c --git-dir --work-tree", text))..).unwrap_or_default()
            }
        };
    }
    let Some((subcommand, arguments)) = arguments.split_first() else { return FileEffect::default() };
    let options = ParsedArguments::split(arguments, "");
    let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
    let only_reads = match (subcommand.text.as_str(), &texts[..]) {
        ("grep", _) => !may_have(arguments, "", "-O --open-files-in-pager"),
        (name @ ("branch" | "tag"), _) => {
            let known = format!("{LISTING} {LAYOUT}{}", if name == "branch" { " -a" } else { "" });
            let takes_next_word = texts.iter().any(|text| is_in("--sort --format", text));
            let lists = options.given.iter().any(|(option, _)| is_in(LISTING, option)) && !takes_next_word;
            options.has_only(&known) && (options.operands.is_empty() || lists)
        }
        ("config", [action, ..]) => {
            let reads = "--get --get-all --get-regexp --list -l get list";
            let names_one_key = matches!(&options.operands[..], [key] if key.text.contains('.'));
            (is_in(reads, action) || names_one_key)
                && options.has_only(&format!("{reads} --show-origin --global --local"))
        }
        ("remote", [] | ["-v" | "--verbose" | "show"] | ["get-url", ..])
        | ("stash" | "notes", ["list" | "show", ..])
        | ("submodule", [] | ["status", ..])
        | ("worktree", ["list", ..])
        | ("reflog", ["show", ..]) => true,
        ("reflog", _) => options.operands.iter().all(|word| word.text == "HEAD" || word.text.parse::<u32>().is_ok()),
        ("symbolic-ref", _) => options.operands.len() == 1 && options.has_only("-q --quiet --short"),
        (name, _) => is_in(READERS, name),
    };
    let is_safe = is_plain && only_reads && !may_have(arguments, "", "--output --help");
    let mut reads = Vec::new();
    if only_reads {
        for word in options.operands.iter().chain(options.files()) {
            reads.push(word.clone());
            // `HEAD:path` names a file in a commit.
            reads.extend(word.text.rsplit_once(':').map(|(_, path)| Word::plain(path)));
        }
    }
    let searches = subcommand.text == "grep";
    let mut selection = FileSelection::default();
    if searches {
        reads.push(Word::plain("."));
        // A second operand before `--` could be a commit, which may hold files that are no longer tracked.
        let before_paths = arguments.split(|word| word.text == "--").next().unwrap_or_default();
        let names_no_commit = ParsedArguments::split(before_paths, "").operands.len() <= 1;
        if is_plain && names_no_commit && options.has_only("-n -i -l -w -E -F -P -c -I -h -v -o --line-number") {
            selection.skips = SkippedFiles::Untracked;
        }
    }
    let outputs = changed_files(&subcommand.text, arguments);
    FileEffect {
        kind: read_only_if(is_safe),
        reads,
        outputs,
        recurses: searches,
        selection,
        folder,
        ..FileEffect::default()
    }
}

/// Takes `$(git merge-base main HEAD)`, alone or before `..HEAD`, for a commit. It prints hashes or nothing, and so
/// never an option or a path.
fn with_known_commit(word: &Word) -> Word {
    let is_revisions = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || " _./~^-".contains(it));
    let substitution =
        word.source.trim_matches('"').strip_prefix("$(git merge-base ").and_then(|rest| rest.split_once(')'));
    match substitution {
        Some((revisions, "" | "..HEAD" | "...HEAD")) if is_revisions(revisions) => Word::plain("HEAD"),
        _ => word.clone(),
    }
}

/// The files that a subcommand changes because its arguments name them or their folders.
fn changed_files(subcommand: &str, arguments: &[Word]) -> Vec<Word> {
    let options = ParsedArguments::split(arguments, "bBse");
    let mut paths = options.operands.clone();
    let mut skips = SkippedFiles::Untracked;
    match subcommand {
        "rm" | "mv" if !options.has("--cached") => {}
        "restore" if !options.has("--staged -S") || options.has("--worktree -W") => {}
        "checkout" => {
            // Without `--`, an unknown operand is far more likely a branch than a path.
            if !arguments.iter().any(|word| word.text == "--") {
                paths.retain(|word| !word.is_unknown);
            }
        }
        "apply" if !options.has("--check --stat") => paths = vec![Word::plain(".")],
        "clean" if !options.has("-n --dry-run") => {
            skips = SkippedFiles::Nothing;
            if paths.is_empty() {
                paths.push(Word::plain("."));
            }
        }
        _ => return Vec::new(),
    }
    let below = NameListing::word(paths.clone(), FileSelection::skipping(skips));
    paths.push(below);
    paths
}
