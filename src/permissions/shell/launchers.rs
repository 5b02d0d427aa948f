//! Commands that run other commands: wrappers, `xargs`, `find -exec` and shells.

use std::rc::Rc;

use super::{SimpleCommand, StandardInput, Word, find, is_in, listing::NameListing, program};

/// Programs that run the command among their arguments.
const LAUNCHERS: &str = "timeout time nice nohup stdbuf command builtin noglob xargs env sudo doas exec watch setsid \
    ionice flock find chrt taskset busybox coproc parallel strace chroot caffeinate";
const SHELLS: &str = "sh bash zsh dash ksh ash fish";
/// How many words after a launcher may be the start of the command that it runs.
const MAX_LAUNCHER_WORDS: usize = 32;

impl SimpleCommand {
    /// The command's words, without the wrappers that change nothing of what it may do. What `xargs` adds is an
    /// unknown word.
    pub fn unwrapped(&self) -> Vec<Word> {
        let mut words = self.words.clone();
        let mut listing = self.piped_from().and_then(NameListing::printed_by);
        let is_number = |text: &str| text.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
        for _ in 0..MAX_LAUNCHER_WORDS {
            let texts: Vec<&str> = words.iter().take(4).map(|word| word.text.as_str()).collect();
            let length = match texts[..] {
                ["timeout", limit, _, ..] if is_number(limit) => 2,
                ["nice", "-n", level, _] if is_number(level) => 3,
                ["stdbuf", "-oL" | "-o0", _, ..] => 2,
                ["time" | "nice" | "nohup" | "command" | "builtin" | "noglob", next, ..] if !next.starts_with('-') => 1,
                ["xargs", ..] => {
                    let input = listing.take().map_or_else(|| Word::unknown("$input"), |it| Word::listed(Rc::new(it)));
                    let Some(command) = xargs_command(&words[1..], input) else { break };
                    words = command;
                    0
                }
                _ => break,
            };
            words.drain(..length);
        }
        words
    }

    /// The command as written, and each tail of it that a launcher at its start may run.
    pub fn tails(&self) -> impl Iterator<Item = &[Word]> {
        let tails = if is_in(LAUNCHERS, program(&self.words)) { self.words.len().min(MAX_LAUNCHER_WORDS) } else { 1 };
        (0..tails).map(|start| &self.words[start..])
    }

    /// The unwrapped command, followed by every command that it may launch.
    pub fn invocations(&self) -> Vec<Vec<Word>> {
        invocations(self.unwrapped())
    }

    /// The scripts that the command hands to a shell. One that is known only when it runs is an unknown word.
    pub fn inner_scripts(&self) -> Vec<Word> {
        self.invocations().iter().filter_map(|words| self.script_run_by(words)).collect()
    }

    fn script_run_by(&self, words: &[Word]) -> Option<Word> {
        let arguments = words.get(1..)?;
        let after = |option: &str| arguments.iter().skip_while(|word| !is_in(option, &word.text)).nth(1).cloned();
        match program(words) {
            "eval" => Some(Word::joined(arguments)),
            "trap" => arguments.iter().find(|word| !word.text.starts_with('-')).cloned(),
            "source" | "." => self.script_in_file(arguments.first()?),
            "su" | "flock" | "script" => after("-c --command"),
            "env" => after("-S --split-string"),
            "git" => after("foreach --exec"),
            "watch" | "parallel" => arguments.iter().find(|word| word.text.contains(' ')).cloned(),
            name if is_in(SHELLS, name) => self.script_of_shell(arguments),
            _ => None,
        }
    }

    fn script_of_shell(&self, mut arguments: &[Word]) -> Option<Word> {
        let mut letters = String::new();
        while let [option, rest @ ..] = arguments
            && option.text.starts_with(['-', '+'])
        {
            if is_in("--version --help", &option.text) {
                return None;
            }
            let is_short = !option.text.starts_with("--");
            if is_short {
                letters.push_str(&option.text);
            }
            let has_value =
                (is_short && option.text.ends_with(['o', 'O'])) || is_in("--rcfile --init-file", &option.text);
            arguments = rest.get(usize::from(has_value)..).unwrap_or_default();
        }
        match arguments.first() {
            script if letters.contains('c') => script.cloned(),
            Some(file) if !letters.contains('s') => self.script_in_file(file),
            _ => Some(self.script_on_input()),
        }
    }

    /// A script in a real file is a program like any other, and is not looked into.
    fn script_in_file(&self, file: &Word) -> Option<Word> {
        if file.text == "/dev/stdin" {
            Some(self.script_on_input())
        } else if file.text.starts_with("<(") || file.text.starts_with("/dev/fd/") {
            Some(Word::unknown(""))
        } else {
            None
        }
    }

    fn script_on_input(&self) -> Word {
        match &self.input {
            StandardInput::Text(text) => text.clone(),
            StandardInput::Pipe(_) | StandardInput::Unknown => Word::unknown(""),
        }
    }
}

/// `words`, followed by every command that they may launch.
pub fn invocations(words: Vec<Word>) -> Vec<Vec<Word>> {
    let mut all = vec![words];
    let mut next = 0;
    while next < all.len() && next < 4 * MAX_LAUNCHER_WORDS {
        let launched = launched_by(&all[next]);
        all.extend(launched);
        next += 1;
    }
    all
}

/// A launcher's options are not known here, so each word that could start its command gives one candidate.
fn launched_by(words: &[Word]) -> Vec<Vec<Word>> {
    let launcher = program(words);
    if launcher == "find" {
        return find::launched(&words[1..]);
    }
    let mut candidates = Vec::new();
    if !is_in(LAUNCHERS, launcher) || (launcher == "command" && words.get(1).is_some_and(|it| is_in("-v -V", &it.text)))
    {
        return candidates;
    }
    for start in 1..words.len().min(MAX_LAUNCHER_WORDS) {
        let previous = &words[start - 1].text;
        let first = &words[start].text;
        if first.starts_with(|start: char| start == '-' || start.is_ascii_digit()) || first.contains('=') {
            continue;
        }
        let mut candidate = words[start..].to_vec();
        if is_in("xargs parallel", launcher) {
            let input = Word::unknown("$input");
            candidate = Word::replace_placeholder(&candidate, "{}", &input);
            candidate.push(input);
        }
        candidates.push(candidate);
        let may_be_a_value = previous.starts_with('-') || (start == 1 && is_in("flock chroot coproc", launcher));
        if !may_be_a_value {
            break;
        }
    }
    candidates
}

/// The command that `xargs` runs with `input` for its names, or `None` if it has an option that is not known.
fn xargs_command(mut arguments: &[Word], input: Word) -> Option<Vec<Word>> {
    let mut placeholder = None;
    while let [option, rest @ ..] = arguments
        && option.text.starts_with('-')
    {
        arguments = rest;
        if is_in("-0 -r -t -0r -r0 --null --no-run-if-empty", &option.text) {
            continue;
        }
        let (name, mut value) = option.text.split_at_checked(2)?;
        if !is_in("-n -L -P -I", name) || option.is_unknown {
            return None;
        }
        if value.is_empty() {
            let (word, rest) = arguments.split_first().filter(|(word, _)| word.is_plain())?;
            value = &word.text;
            arguments = rest;
        }
        if name == "-I" {
            placeholder = Some(value);
        } else if placeholder.is_some() && name != "-P" {
            // Versions of xargs disagree on whether `-n` and `-L` turn an earlier `-I` off.
            return None;
        }
    }
    arguments.first()?;
    Some(match placeholder {
        Some(placeholder) => Word::replace_placeholder(arguments, placeholder, &input),
        None => [arguments, &[input]].concat(),
    })
}
