//! Compares words as people write them: in any case style, in any kind of quotes, or with a typing mistake.

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|c| !matches!(c, '_' | '-') && !c.is_whitespace()).map(|c| c.to_ascii_lowercase())
}

/// Whether two words differ only in letter case and separators, as `maxTurns` and `max_turns` do.
pub fn is_same_word(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// Whether `written` is one of the space-separated `words`, as [`is_same_word`] compares them.
pub fn is_one_of(words: &str, written: &str) -> bool {
    words.split_whitespace().any(|word| is_same_word(word, written))
}

/// The one of `words` that `written` is most likely a typing mistake for, if any is close enough.
pub fn misspelt<'a>(written: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written: String = letters(written).take(64).collect();
    let distance_if_close = |word: &'a str| {
        let right: String = letters(word).collect();
        // The longer a word, the more mistakes it may hold. A short word with another first letter is a different word:
        // `books` is no mistake for `hooks`, but `ooks` is.
        let starts_alike = written.chars().next().is_some_and(|first| right.chars().take(2).any(|c| c == first));
        let most = match (right.len(), starts_alike) {
            (..8, false) => 0,
            (..8, true) | (_, false) => 1,
            (..13, true) => 2,
            (_, true) => 3,
        };
        if right.len().abs_diff(written.len()) > most {
            return None;
        }
        let distance = strsim::osa_distance(&right, &written);
        if distance <= most { Some((distance, word)) } else { None }
    };
    words.into_iter().filter_map(distance_if_close).min().map(|(_, word)| word)
}

/// Reads the usual words for true and false, in any letter case.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Whether `word` is one of the space-separated `words`, in any letter case.
pub fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|one| one.eq_ignore_ascii_case(word))
}

/// The text without one pair of quotes around it, whether straight, curly or backticks.
pub fn unquoted(text: &str) -> &str {
    let pairs = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’'), ('`', '`')];
    pairs.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close)).unwrap_or(text)
}
