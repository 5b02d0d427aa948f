//! Compares words as people write them: in any case style, in any kind of quotes, or with a typing mistake.

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|c| !matches!(c, '_' | '-') && !c.is_whitespace()).map(|c| c.to_ascii_lowercase())
}

/// Whether two words differ only in case style.
pub fn is_same_word(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Whether it is one of these words, which have spaces between them, in any case style.
pub fn is_one_of(words: &str, written: &str) -> bool {
    words.split_whitespace().any(|word| is_same_word(word, written))
}

/// The word that `written` is a slip of the fingers away from.
pub fn misspelt<'a>(written: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written: String = letters(written).take(64).collect();
    let slip = |word: &'a str| {
        let right: String = letters(word).collect();
        // A short word with another first letter is another word: `books` is no slip for `hooks`, but `ooks` is.
        let starts_alike = written.chars().next().is_some_and(|first| right.chars().take(2).any(|c| c == first));
        let most = match (right.len(), starts_alike) {
            (..8, false) => 0,
            (..8, true) | (_, false) => 1,
            (..13, true) => 2,
            (_, true) => 3,
        };
        let distance = (right.len().abs_diff(written.len()) <= most).then(|| strsim::osa_distance(&right, &written))?;
        (distance <= most).then_some((distance, word))
    };
    words.into_iter().filter_map(slip).min().map(|(_, word)| word)
}

pub fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|one| one.eq_ignore_ascii_case(word))
}

pub fn unquoted(text: &str) -> &str {
    let pairs = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’'), ('`', '`')];
    pairs.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close)).unwrap_or(text)
}
