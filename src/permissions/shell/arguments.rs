//! A command's arguments, split as `getopt` would.

use super::Word;

#[derive(Default)]
pub struct ParsedArguments {
    /// `-x` and `--name`, with their values.
    pub given: Vec<(String, Option<Word>)>,
    pub operands: Vec<Word>,
}

impl ParsedArguments {
    /// `valued` holds the letters that take a value. A long option's separate value counts as an operand.
    pub fn split(arguments: &[Word], valued: &str) -> Self {
        let mut options = Self::default();
        let mut arguments = arguments.iter();
        while let Some(word) = arguments.next() {
            let part = |text: &str| if word.is_unknown { Word::unknown(text) } else { Word::plain(text) };
            if word.text == "--" {
                options.operands.extend(arguments.by_ref().cloned());
            } else if word.text.starts_with("--") {
                let (name, value) =
                    word.text.split_once('=').map_or((&*word.text, None), |(name, value)| (name, Some(value)));
                options.given.push((name.into(), value.map(part)));
            } else if word.text.starts_with('-') && word.text.len() > 1 {
                for (at, letter) in word.text.char_indices().skip(1) {
                    let value = match &word.text[at + letter.len_utf8()..] {
                        _ if !valued.contains(letter) => None,
                        "" => arguments.next().cloned(),
                        rest => Some(part(rest)),
                    };
                    options.given.push((format!("-{letter}"), value));
                    if valued.contains(letter) {
                        break;
                    }
                }
            } else {
                options.operands.push(word.clone());
            }
        }
        options
    }

    /// Whether the command has one of the options in `names`, which are separated by spaces, in full or abbreviated.
    pub fn has(&self, names: &str) -> bool {
        self.given.iter().any(|(given, _)| is_among(given, names))
    }

    pub fn has_only(&self, names: &str) -> bool {
        self.given.iter().all(|(given, _)| names.split(' ').any(|name| name == given))
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &Word> {
        self.given.iter().filter(move |(given, _)| is_among(given, names)).filter_map(|(_, value)| value.as_ref())
    }

    /// The values of options such as `-f` and `--from-file`.
    pub fn files(&self) -> impl Iterator<Item = &Word> {
        let names_a_file =
            |name: &str| is_among(name, "-f --file --contents") || name.contains("file") || name.contains("from");
        self.given.iter().filter(move |(name, _)| names_a_file(name)).filter_map(|(_, value)| value.as_ref())
    }
}

fn is_among(given: &str, names: &str) -> bool {
    names
        .split(' ')
        .any(|name| name == given || (given.starts_with("--") && given.len() > 2 && name.starts_with(given)))
}

/// Whether one of these options may be in force. Every word is looked at alone, because a `--` or a letter that
/// seems to take the next word may itself be the value of the option before it.
pub fn may_have(arguments: &[Word], valued: &str, names: &str) -> bool {
    let is_one = |word: &Word| word.is_unknown || ParsedArguments::split(std::slice::from_ref(word), valued).has(names);
    !names.is_empty() && arguments.iter().any(is_one)
}
