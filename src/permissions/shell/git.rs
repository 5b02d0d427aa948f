//! Which uses of git only read.

use super::{
    FileEffect, Word,
    options::{ParsedArguments, may_have},
    programs::{is_in, read_only_if},
};

const READERS: &str = "status log show diff blame annotate shortlog whatchanged rev-parse rev-list ls-files ls-tree \
    cat-file describe merge-base name-rev show-ref for-each-ref grep diff-tree range-diff cherry count-objects \
    check-ignore version --version";
/// With one of these, the operands of `branch` and `tag` are patterns and commits, not names to create.
const LISTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const LAYOUT: &str = "-v -r -n --verbose --all --remotes --show-current --sort --format --no-color --color";

pub fn effect(mut arguments: &[Word]) -> FileEffect {
    let (mut folder, mut is_plain) = (None::<Word>, arguments.iter().all(|word| !word.is_unknown));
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
            is_in(reads, action) && options.has_only(&format!("{reads} --show-origin --global --local"))
        }
        ("remote", [] | ["-v" | "--verbose"] | ["get-url", ..])
        | ("stash", ["list" | "show", ..])
        | ("worktree", ["list", ..])
        | ("reflog", [] | ["show", ..]) => true,
        (name, _) => is_in(READERS, name),
    };
    let is_safe = is_plain && only_reads && !may_have(arguments, "", "--output --help");
    let searches = subcommand.text == "grep";
    let mut reads: Vec<Word> = options.operands.iter().chain(options.files()).filter(|_| only_reads).cloned().collect();
    let in_commits: Vec<Word> =
        reads.iter().filter_map(|word| Some(Word::plain(word.text.rsplit_once(':')?.1))).collect();
    reads.extend(in_commits.into_iter().chain(searches.then(|| Word::plain("."))));
    FileEffect { kind: read_only_if(is_safe), reads, writes: Vec::new(), recurses: searches, folder }
}
