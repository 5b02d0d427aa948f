//! Tells a `$1` that stands for an argument from one that is a price, an awk field or another language's variable.

use std::{ops::Range, sync::LazyLock};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use crate::config::spelling::is_among;

/// The languages in which `$1` has a meaning of its own.
const LANGUAGES: &str = "awk sql pgsql postgres postgresql plpgsql perl php nginx apache regex js javascript jsx ts \
    typescript tsx go java rust ruby python py swift";

static PRICE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)^\$(?: [0-9]{2} | [0-9](?:
            [.,][0-9] | \+ | [-–]\$?[0-9]{2} | \x20(?:million|billion|USD)\b
            | (?:/|\x20per\x20|\x20a\x20)(?:mo|month|yr|year|week|day|hr|hour|user|seat|request|million|GB)\b
        ))",
    )
});
/// The quoted program of awk or Perl.
static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\b(?:[gmn]?awk|perl)(?: +-F *(?:'[^']*'|\S+)| +-v +\S+| +-\w+)* +(?:'[^']*'|"[^"\n]*")"#)
});
/// A whole script, or the start of a shell function.
static SCRIPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*(?:#!/|function \w+|[\w-]+ ?\(\)\s*\{)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns of this module are valid")
}

/// Whether the text starts with an amount of money, such as `$1.50`, `$20` or `$5/month`.
pub fn starts_with_price(text: &str) -> bool {
    PRICE.is_match(text)
}

/// The stretches of Markdown that are code with numbered variables of its own.
pub fn foreign_code(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = PROGRAM.find_iter(text).map(|found| found.range()).collect();
    for (event, range) in Parser::new(text).into_offset_iter() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))) = event
            && (is_among(LANGUAGES, label.split(' ').next().unwrap_or_default())
                || SCRIPT.is_match(&text[range.clone()]))
        {
            ranges.push(range);
        }
    }
    ranges
}
