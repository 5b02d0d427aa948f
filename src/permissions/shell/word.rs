//! One word of a command: its quoting, and what braces, `~` and globs make of it.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::listing::NameListing;

/// A word that stands for more than this counts as unknown.
const MAX_EXPANSIONS: usize = 5_000;

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub source: String,
    /// The word without its quotes. Variables and substitutions are left as written.
    pub text: String,
    /// The text, with a backslash before each character that quoting made ordinary.
    pattern: String,
    /// Whether part of the word is known only when the command runs.
    pub is_unknown: bool,
    origin: ValueOrigin,
    /// Where the variables and substitutions are in `source`.
    expansions: Vec<Range<usize>>,
}

/// Where the value of an unknown word comes from.
#[derive(Clone, Debug, Default)]
enum ValueOrigin {
    #[default]
    Anywhere,
    /// The value is made up when the command runs, as a process id is, and the word's text stands in for it.
    Generated,
    Listed(Rc<NameListing>),
}

/// Whether an expansion can run nothing and set nothing.
pub fn is_inert(source: &str) -> bool {
    let source = source.trim_start();
    let all = |text: &str, others: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it));
    if let Some(inside) = source.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        let (name, rest) = inside.split_at(inside.find([':', '%', '#']).unwrap_or(inside.len()));
        all(name, "_") && !rest.starts_with(':') && all(rest, "%#_./*-")
            || all(name, "_") && rest.strip_prefix(":-").is_some_and(|it| all(it, "_./-"))
    } else if let Some(inside) = source.strip_prefix("$((") {
        inside.chars().all(|it| it.is_ascii_digit() || " +-*/%()".contains(it))
    } else if let Some(inside) = source.strip_prefix("$'") {
        !inside.contains("\\'")
    } else {
        source.strip_prefix('$').is_some_and(|name| all(name, "_$?!#@*-"))
    }
}

impl Word {
    pub fn plain(text: &str) -> Self {
        let mut word = Self { source: text.into(), ..Self::default() };
        word.push_quoted_text(text);
        word
    }

    pub fn unknown(source: &str) -> Self {
        Self { is_unknown: true, ..Self::plain(source) }
    }

    /// An unknown word whose value cannot be a name that a rule was written for. `stand_in` is checked in its place.
    pub fn generated(stand_in: &str) -> Self {
        Self { origin: ValueOrigin::Generated, ..Self::unknown(stand_in) }
    }

    /// An unknown word that stands for the names in `listing`.
    pub(super) fn listed(listing: Rc<NameListing>) -> Self {
        Self { origin: ValueOrigin::Listed(listing), ..Self::unknown("$input") }
    }

    /// The text of `words` with spaces between them, as `eval` joins it.
    pub(super) fn joined(words: &[Self]) -> Self {
        let text = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        Self { is_unknown: words.iter().any(|word| word.is_unknown), ..Self::plain(&text) }
    }

    /// Puts `value` where a word is `placeholder`, as `xargs -I` and `find -exec` do. A word that only contains the
    /// placeholder becomes unknown.
    pub(super) fn replace_placeholder(words: &[Self], placeholder: &str, value: &Self) -> Vec<Self> {
        let replace = |word: &Self| {
            if word.text == placeholder {
                Self { source: word.source.clone(), ..value.clone() }
            } else if word.text.contains(placeholder) {
                Self { source: word.source.clone(), ..Self::unknown(&word.text) }
            } else {
                word.clone()
            }
        };
        words.iter().map(replace).collect()
    }

    /// Whether the word is unknown, and its text is no guide to its value.
    pub fn could_be_anything(&self) -> bool {
        self.is_unknown && !matches!(self.origin, ValueOrigin::Generated)
    }

    pub fn listing(&self) -> Option<&NameListing> {
        if let ValueOrigin::Listed(listing) = &self.origin { Some(listing) } else { None }
    }

    /// The variables and substitutions in the word, as they are written.
    pub(super) fn expansions(&self) -> impl Iterator<Item = &str> {
        self.expansions.iter().filter_map(|range| self.source.get(range.clone()))
    }

    /// The word with each expansion replaced that `value_of` has a value for.
    pub(super) fn substitute(&self, value_of: &dyn Fn(&str) -> Option<Self>) -> Self {
        // Braces are expanded before variables, and can change a variable's name.
        if self.expansions.is_empty() || active(&self.pattern).any(|(_, character)| character == '{') {
            return self.clone();
        }
        // Text beside a listed name could lead anywhere, so only a word that is nothing else stands for a listing.
        if let Some(expansion) = self.expansions().next()
            && (self.source == expansion || self.source == format!("\"{expansion}\""))
            && let Some(value) = value_of(expansion).filter(|value| value.listing().is_some())
        {
            return Self { source: self.source.clone(), ..value };
        }
        Self::read(&self.source, &self.expansions, value_of).unwrap_or_else(|| self.clone())
    }

    fn push_expansion(&mut self, written: &str, value: Option<Self>, is_quoted: bool) {
        // Outside quotes, bash would split the value, expand its globs, or drop it if it is empty.
        let stays_whole = |value: &Self| {
            is_quoted || !(value.text.is_empty() || value.text.contains([' ', '\t', '\n', '*', '?', '[']))
        };
        match value {
            Some(value) if !value.could_be_anything() && stays_whole(&value) => {
                if value.is_unknown && !self.is_unknown {
                    self.is_unknown = true;
                    self.origin = ValueOrigin::Generated;
                }
                self.push_quoted_text(&value.text);
            }
            _ => {
                self.is_unknown = true;
                self.origin = ValueOrigin::Anywhere;
                self.push_quoted_text(written);
            }
        }
    }

    fn push_quoted_text(&mut self, text: &str) {
        for character in text.chars() {
            self.push_quoted(character);
        }
    }

    /// Reads `source` as bash would. Returns `None` if that does not give one word with just these expansions.
    pub(super) fn read(
        source: &str,
        expansions: &[Range<usize>],
        value_of: &dyn Fn(&str) -> Option<Self>,
    ) -> Option<Self> {
        let mut word = Self { source: source.into(), expansions: expansions.into(), ..Self::default() };
        let mut expansions = expansions.iter().peekable();
        let mut quote = None;
        let mut at = 0;
        while let Some(character) = source.get(at..)?.chars().next() {
            if let Some(expansion) = expansions.next_if(|expansion| expansion.start == at && quote != Some('\'')) {
                let written = source.get(expansion.clone())?;
                word.push_expansion(written, value_of(written), quote.is_some());
                at = expansion.end;
                continue;
            }
            at += character.len_utf8();
            let next = source[at..].chars().next();
            match (quote, character) {
                (Some(open), _) if open == character => quote = None,
                (Some('\''), _) => word.push_quoted(character),
                (_, '\\') if quote.is_none() || next.is_some_and(|next| "$`\"\\\n".contains(next)) => {
                    at += next?.len_utf8();
                    if next != Some('\n') {
                        word.push_quoted(next?);
                    }
                }
                (_, '`') => return None,
                (_, '$')
                    if next.is_some_and(|next| !" /|),.".contains(next) && Some(next) != quote)
                        && !source[at..].starts_with("\\|") =>
                {
                    return None;
                }
                (Some(_), _) => word.push_quoted(character),
                (None, '\'' | '"') => quote = Some(character),
                (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')') => return None,
                (None, _) => {
                    word.text.push(character);
                    word.pattern.push(character);
                }
            }
        }
        if quote.is_none() && expansions.next().is_none() { Some(word) } else { None }
    }

    fn push_quoted(&mut self, character: char) {
        self.text.push(character);
        if "\\*?[]{},~".contains(character) {
            self.pattern.push('\\');
        }
        self.pattern.push(character);
    }

    pub(super) fn assigned_to(self, name: &str) -> Self {
        let assign = |value: String| format!("{name}={value}");
        Self {
            source: assign(self.source),
            text: assign(self.text),
            pattern: assign(self.pattern),
            expansions: Vec::new(),
            ..self
        }
    }

    /// What an assignment assigns.
    pub fn value(&self) -> Self {
        let value = |text: &str| text.split_once('=').map_or("", |(_, value)| value).to_owned();
        Self {
            source: value(&self.source),
            text: value(&self.text),
            pattern: value(&self.pattern),
            expansions: Vec::new(),
            ..self.clone()
        }
    }

    /// Whether the word stands for its text and nothing else.
    pub fn is_plain(&self) -> bool {
        !self.is_unknown && !is_glob(&self.pattern) && braces(&self.pattern).is_some_and(|words| words.len() == 1)
    }

    /// The words that the program gets when this runs in `cwd`, if that is known.
    pub fn expand(&self, cwd: Option<&Path>, home: &Path) -> Vec<Self> {
        if self.is_unknown {
            // Variables can be set anew, so this is a guess: good enough to deny by, but not to allow by.
            let folders = [("HOME", Some(home)), ("PWD", cwd)]
                .into_iter()
                .filter_map(|(name, path)| Some((name, path?.to_str()?)));
            let guess = folders.fold(self.text.clone(), |text, (name, path)| {
                text.replace(&format!("${name}"), path).replace(&format!("${{{name}}}"), path)
            });
            return vec![Self { source: self.source.clone(), origin: self.origin.clone(), ..Self::unknown(&guess) }];
        }
        let expand_one = |pattern: String| {
            let pattern = match pattern.strip_prefix('~') {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => Self::plain(home.to_str()?).pattern + rest,
                Some(_) => return None,
                None => pattern,
            };
            let matches = if is_glob(&pattern) { glob(&pattern, cwd?)? } else { Vec::new() };
            Some(if matches.is_empty() { vec![unescape(&pattern)] } else { matches })
        };
        let texts =
            braces(&self.pattern).and_then(|patterns| patterns.into_iter().map(expand_one).collect::<Option<Vec<_>>>());
        texts.map_or_else(
            || vec![Self::unknown(&self.text)],
            |texts| texts.concat().iter().map(|text| Self::plain(text)).collect(),
        )
    }
}

/// Each character that is not escaped, with its place.
fn active(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_escaped = false;
    pattern.char_indices().filter(move |(_, character)| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && *character == '\\';
        !was_escaped && !is_escaped
    })
}

fn is_glob(pattern: &str) -> bool {
    active(pattern)
        .any(|(at, character)| matches!(character, '*' | '?') || (character == '[' && pattern[at..].contains(']')))
}

fn unescape(pattern: &str) -> String {
    let mut characters = pattern.chars();
    std::iter::from_fn(|| characters.next().and_then(|it| if it == '\\' { characters.next() } else { Some(it) }))
        .collect()
}

/// Expands one `{a,b}`. `None` for ranges and for more braces than that.
fn braces(pattern: &str) -> Option<Vec<String>> {
    let marks: Vec<(usize, char)> = active(pattern).filter(|(_, character)| "{,}".contains(*character)).collect();
    let places =
        |wanted: char| marks.iter().filter(move |(_, mark)| *mark == wanted).map(|(at, _)| *at).collect::<Vec<_>>();
    let opens = places('{');
    let commas = places(',');
    let closes = places('}');
    let (Some(&open), Some(&close)) = (opens.first(), closes.last()) else { return Some(vec![pattern.into()]) };
    let inside = pattern.get(open..close).unwrap_or_default();
    let cuts: Vec<usize> = commas.into_iter().filter(|at| (open..close).contains(at)).collect();
    if cuts.is_empty() {
        return if inside.contains("..") { None } else { Some(vec![pattern.into()]) };
    }
    let bounds = [&[open], &cuts[..], &[close]].concat();
    let choice = |pair: &[usize]| [&pattern[..open], &pattern[pair[0] + 1..pair[1]], &pattern[close + 1..]].concat();
    if opens.len() == 1 && closes.len() == 1 { Some(bounds.windows(2).map(choice).collect()) } else { None }
}

fn glob(pattern: &str, cwd: &Path) -> Option<Vec<String>> {
    let mut found = vec![PathBuf::from(if pattern.starts_with('/') { "/" } else { "" })];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        if !is_glob(part) {
            for path in &mut found {
                path.push(unescape(part));
            }
            continue;
        }
        if ["[:", "[=", "[.", "{"].iter().any(|unsupported| part.contains(unsupported)) {
            return None;
        }
        let matcher = globset::Glob::new(part).ok()?.compile_matcher();
        // Older versions of bash let `.*` match the parent.
        if part.starts_with('.') && matcher.is_match("..") {
            return None;
        }
        let mut matches = Vec::new();
        for folder in found {
            let names = fs::read_dir(cwd.join(&folder)).into_iter().flatten().flatten().map(|entry| entry.file_name());
            let visible = names.filter(|name| part.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."));
            matches.extend(visible.filter(|name| matcher.is_match(name)).map(|name| folder.join(name)));
            if matches.len() > MAX_EXPANSIONS {
                return None;
            }
        }
        found = matches;
    }
    found.retain(|path| cwd.join(path).symlink_metadata().is_ok());
    found.sort();
    found.into_iter().map(|path| path.into_os_string().into_string().ok()).collect()
}
