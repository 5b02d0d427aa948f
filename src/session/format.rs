//! Figures and foreign text as the user reads them. `~` marks a guess or a lower bound.

use std::borrow::Cow;

use super::{Agent, Budget, Millis, Session, Spend};

/// A count of tokens, such as `310`, `4.2k`, `48k`, `1M`, `1.5M`.
pub fn tokens(count: u64) -> String {
    let (value, unit) = match count {
        0..1_000 => return count.to_string(),
        1_000..999_500 => (count as f64 / 1e3, "k"),
        999_500..999_500_000 => (count as f64 / 1e6, "M"),
        _ => (count as f64 / 1e9, "B"),
    };
    let digits = if value < 9.95 { format!("{value:.1}") } else { format!("{value:.0}") };
    format!("{}{unit}", digits.trim_end_matches(".0"))
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.005 { "<$0.01".into() } else { format!("${usd:.2}") }
}

/// Dollars, or tokens where there is no price.
pub fn spend(spend: &Spend) -> String {
    match spend.cost_usd() {
        Some(usd) if spend.is_lower_bound() && usd < 0.005 => "<$0.01".into(),
        Some(usd) if spend.is_lower_bound() => format!("~${usd:.2}"),
        Some(usd) => dollars(usd),
        None => format!("{} tok", tokens(spend.usage.total())),
    }
}

/// How full an agent's window is, such as `48k/200k`.
pub fn window(agent: &Agent) -> String {
    let mark = |guessed| if guessed { "~" } else { "" };
    let window = agent.profile.window;
    let used = tokens(agent.window_tokens);
    format!("{}{used}/{}{}", mark(agent.window_estimated), mark(window.guessed), tokens(window.limit))
}

/// How much of a budget is spent, such as `$0.42 of $1.00, 30k of 60k tokens`.
pub fn budget(budget: &Budget, spend: &Spend) -> String {
    let usd = budget.usd.map(|cap| format!("{} of {}", dollars(spend.cost_usd().unwrap_or(0.0)), dollars(cap)));
    let count = budget.tokens.map(|cap| format!("{} of {} tokens", tokens(spend.usage.total()), tokens(cap)));
    usd.into_iter().chain(count).collect::<Vec<_>>().join(", ")
}

/// A span of time, such as `8s`, `4m12s`, `2h05m`, `3d`.
pub fn duration(span: Millis) -> String {
    match span / 1000 {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3_600..86_400 => format!("{}h{:02}m", seconds / 3_600, seconds / 60 % 60),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A number with its noun, such as `1 agent`, `3 agents`, `2 processes`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { ending })
}

/// A path relative to `cwd` if it lies inside that folder, and otherwise as it is.
pub fn path<'a>(path: &'a str, cwd: &str) -> &'a str {
    if cwd.is_empty() {
        return path;
    }
    path.strip_prefix(cwd).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}

/// A sentence in which each path inside `cwd` is relative to that folder.
pub fn with_short_paths(text: &str, cwd: &str) -> String {
    if cwd.is_empty() { text.into() } else { format!(" {text}").replace(&format!(" {cwd}/"), " ")[1..].into() }
}

/// The box-drawing lines that lead to an agent's row in the whole tree.
pub fn branches(session: &Session, agent: &Agent) -> String {
    let mut pieces = Vec::new();
    for member in session.lineage(agent) {
        let Some(parent) = member.parent else { break };
        let is_last = session.agents[parent].children.last() == Some(&member.index);
        pieces.push(match (member.index == agent.index, is_last) {
            (true, true) => "└ ",
            (true, false) => "├ ",
            (false, true) => "  ",
            (false, false) => "│ ",
        });
    }
    pieces.reverse();
    pieces.concat()
}

/// The start of a text on one line, at most `limit` characters long.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Text that a terminal shows and cannot obey: controls other than line feed and tab become visible pictures.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_harmful = |character: char| {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || character.is_control() && !matches!(character, '\n' | '\t')
    };
    if !text.contains(is_harmful) {
        return text.into();
    }
    let picture = |character: char| match character {
        _ if !is_harmful(character) => character,
        '\0'..='\u{1f}' => char::from_u32(0x2400 + u32::from(character)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ => char::REPLACEMENT_CHARACTER,
    };
    text.replace("\r\n", "\n").chars().map(picture).collect::<String>().into()
}

/// The text with control characters made visible, and line ends and tabs as spaces.
pub fn one_line(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.contains(['\n', '\t']) { text.replace(['\n', '\t'], " ").into() } else { text }
}
