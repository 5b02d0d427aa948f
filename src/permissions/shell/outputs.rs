//! The files that well-known programs write, other than as plain operands.

use super::{FileSelection, SkippedFiles, Word, arguments::ParsedArguments, is_in, listing::NameListing};

/// Programs that write where an option says: the letters that take a value, and those options.
const OUTPUT_OPTIONS: [(&str, &str, &str); 7] = [
    ("sort", "kStTo", "-o --output"),
    ("tree base64 shuf iconv pandoc patch gcc g++ cc clang rustc go time", "o", "-o --output"),
    ("curl", "odHXuAeDc", "-o -D -c --output --output-dir"),
    ("wget", "OoP", "-O -o -P --output-document --directory-prefix"),
    ("cp mv ln install", "tm", "-t --target-directory"),
    ("openssl", "", "-out"),
    ("git", "", "--output"),
];

/// The paths that the program `name` may write. They are checked against the deny and ask rules, and nothing else.
pub fn outputs(name: &str, arguments: &[Word]) -> Vec<Word> {
    let mut outputs = Vec::new();
    if let Some((_, valued, names)) = OUTPUT_OPTIONS.iter().find(|(programs, ..)| is_in(programs, name)) {
        outputs.extend(option_values(arguments, valued, names));
    }
    let options = ParsedArguments::split(arguments, "");
    let all_below = |roots: Vec<Word>| NameListing::word(roots, FileSelection::default());
    let folder_or_here = |valued, names| {
        let folders = option_values(arguments, valued, names);
        if folders.is_empty() { vec![Word::plain(".")] } else { folders }
    };
    match name {
        "uniq" => outputs.extend(ParsedArguments::split(arguments, "fsw").operands.into_iter().skip(1)),
        "xxd" => outputs.extend(ParsedArguments::split(arguments, "cglos").operands.into_iter().skip(1)),
        "dd" => outputs.extend(arguments.iter().filter(|word| word.text.starts_with("of=")).map(Word::value)),
        "perl" | "ruby" if options.has("-i") => outputs.extend(ParsedArguments::split(arguments, "eE").operands),
        "awk" | "gawk" | "yq" if options.has("-i --inplace") => outputs.extend(options.operands),
        "gzip" | "gunzip" | "bzip2" | "xz" if !options.has("-c --stdout") => outputs.extend(options.operands),
        "sponge" | "dos2unix" | "unix2dos" | "ed" | "ex" | "rename" => outputs.extend(options.operands),
        "zip" => outputs.extend(options.operands.first().cloned()),
        "rsync" | "scp" => {
            let target: Vec<Word> = options.operands.last().into_iter().cloned().collect();
            outputs.extend(target.clone());
            outputs.push(all_below(target));
        }
        "mv" => outputs.extend(options.operands.split_last().map(|(_, sources)| all_below(sources.to_vec()))),
        "cp" => {
            // `cp -r source/. target` writes into the target what the source holds.
            if let [sources @ .., target] = &options.operands[..]
                && (options.has("-T") || sources.iter().any(|source| source.text.ends_with("/.")))
            {
                outputs.push(all_below(vec![target.clone()]));
            }
        }
        "chmod" | "chown" if options.has("-R --recursive") => outputs.push(all_below(options.operands)),
        "unzip" if !options.has("-l -p -t") => outputs.push(all_below(folder_or_here("d", "-d"))),
        "tar" => {
            // The first word holds tar's options, with or without a dash.
            let letters =
                arguments.first().map_or("", |word| if word.text.starts_with("--") { "" } else { &word.text });
            if letters.contains('x') || options.has("--extract") {
                outputs.push(all_below(folder_or_here("Cf", "-C --directory")));
            } else if letters.contains('c') || options.has("--create") {
                outputs.extend(option_values(arguments, "Cf", "-f --file"));
                if letters.ends_with('f') {
                    outputs.extend(arguments.get(1).cloned());
                }
            }
        }
        "patch" => {
            outputs.extend(ParsedArguments::split(arguments, "pdio").operands.first().cloned());
            outputs.push(NameListing::word(
                folder_or_here("pdio", "-d"),
                FileSelection::skipping(SkippedFiles::Untracked),
            ));
        }
        _ => {}
    }
    outputs
}

/// The values of the options in `names`, whether a value is in its option's word or in the next one.
fn option_values(arguments: &[Word], valued: &str, names: &str) -> Vec<Word> {
    let mut values: Vec<Word> = ParsedArguments::split(arguments, valued).values(names).cloned().collect();
    for pair in arguments.windows(2) {
        if is_in(names, &pair[0].text) {
            values.push(pair[1].clone());
        }
    }
    values
}
