//! Programs that take a script, which may itself write files or run commands.

use super::{EffectKind, FileEffect, Word, arguments::ParsedArguments, programs::read_only_if};

/// Whether printf's first argument only prints. Both `-v` and `%n` set a variable.
pub fn is_plain_format(format: &Word) -> bool {
    let stores =
        |conversion: &str| conversion.trim_start_matches(|it| "-+ #'*.0123456789hjlLtz".contains(it)).starts_with('n');
    !format.is_unknown && !format.text.starts_with('-') && !format.text.split('%').skip(1).any(stores)
}

pub fn awk(arguments: &[Word]) -> FileEffect {
    let options = ParsedArguments::split(arguments, "Fvf");
    // Output can be redirected or piped only after the word `print`, and a command's output read only by `getline`.
    let after_print =
        |program: &Word| program.text.split_once("print").map_or("", |(_, after)| after).replace("||", "");
    let only_prints = |program: &Word| {
        let reaches_out = ["system", "getline", "ARGV", "SYMTAB", "extension", "@", "\\\n"];
        !after_print(program).contains(['>', '|']) && !reaches_out.iter().any(|word| program.text.contains(word))
    };
    let is_known = arguments.iter().all(|word| !word.is_unknown);
    let kind = read_only_if(is_known && options.has_only("-F -v") && options.operands.first().is_some_and(only_prints));
    let files = options.operands.iter().skip(usize::from(kind == EffectKind::ReadOnly));
    let mut outputs = Vec::new();
    if options.operands.first().is_some_and(|program| after_print(program).contains('>')) {
        outputs.push(Word::unknown("print >"));
    }
    FileEffect { kind, reads: files.chain(options.files()).cloned().collect(), outputs, ..FileEffect::default() }
}

pub fn sed(arguments: &[Word]) -> FileEffect {
    // What follows `-i` in its word is a backup suffix; macOS takes the next word for one, usually an empty one.
    let is_suffixed =
        |word: &Word| word.text.strip_prefix("-i.").is_some_and(|rest| rest.chars().all(char::is_alphanumeric));
    let tidied = arguments.iter().filter(|word| word.is_unknown || !word.text.is_empty());
    let tidied: Vec<Word> =
        tidied.map(|word| if is_suffixed(word) { Word::plain("-i") } else { word.clone() }).collect();
    let options = ParsedArguments::split(&tidied, "ef");
    let mut scripts: Vec<&Word> = options.values("-e --expression").collect();
    let mut files = options.operands.iter();
    if !options.has("-e -f --expression --file") {
        scripts.extend(files.next());
    }
    // After the first operand, macOS takes options for files; with `-i` before `e`, GNU takes `e` for a suffix.
    let hides_a_script = tidied.iter().any(|word| {
        !word.text.starts_with("--")
            && word.text.starts_with('-')
            && word.text.contains('i')
            && !word.text.ends_with('i')
    });
    let leads_with_script = options.operands.is_empty()
        || !options.has("-e")
        || tidied.first().is_some_and(|word| word.text.starts_with('-'));
    let is_plain = arguments.iter().all(|word| !word.is_unknown)
        && options.has_only("-n -E -r -s -u -z -e -i --quiet --silent --regexp-extended")
        && !hides_a_script
        && leads_with_script
        && scripts.iter().all(|script| only_edits_text(&script.text).is_some());
    let reads: Vec<Word> = files.chain(options.files()).cloned().collect();
    // The `w` command and flag write to the file that the rest of their line names.
    let lines = scripts.iter().flat_map(|script| script.text.lines());
    let mut outputs: Vec<Word> = lines.filter_map(|line| Some(Word::plain(line.rsplit_once("w ")?.1.trim()))).collect();
    if is_plain {
        outputs.clear();
    }
    if options.has("-i -I --in-place") {
        let kind = if is_plain { EffectKind::Edit } else { EffectKind::Other };
        FileEffect { kind, writes: reads, outputs, ..FileEffect::default() }
    } else {
        FileEffect { kind: read_only_if(is_plain), reads, outputs, ..FileEffect::default() }
    }
}

/// `Some` if a sed script holds only addresses and commands that touch no file and run nothing.
fn only_edits_text(script: &str) -> Option<()> {
    let mut rest = script.chars();
    while let Some(character) = rest.next() {
        match character {
            '/' => skip_part(&mut rest, '/', true)?,
            's' => {
                let delimiter = rest.next().filter(|delimiter| "/|#,:@!%".contains(*delimiter))?;
                skip_part(&mut rest, delimiter, true)?;
                skip_part(&mut rest, delimiter, false)?;
                let mut flags = rest.by_ref().take_while(|flag| !";\n}".contains(*flag));
                if !flags.all(|flag| "gpiImM 0123456789".contains(flag)) {
                    return None;
                }
            }
            _ if " \t\n;,$+~!{}0123456789IpPdDqQnNgGhHxl=".contains(character) => {}
            _ => return None,
        }
    }
    Some(())
}

/// Skips a pattern or a replacement up to its delimiter. Versions of sed disagree on whether a delimiter inside
/// brackets ends a pattern, so such a pattern gives `None`.
fn skip_part(rest: &mut std::str::Chars, delimiter: char, is_regex: bool) -> Option<()> {
    let mut part = String::new();
    loop {
        match rest.next()? {
            '\n' => return None,
            '\\' => part.extend(rest.next().filter(|escaped| *escaped == '[' && part.contains('['))),
            character if character == delimiter => break,
            character => part.push(character),
        }
    }
    let part = part.replace("[^]", "[^").replace("[]", "[");
    let depth = part.chars().fold(0_usize, |depth, character| match character {
        '[' => depth + 1,
        ']' => depth.saturating_sub(1),
        _ => depth,
    });
    if is_regex && depth > 0 { None } else { Some(()) }
}
