//! Which words differ between a removed line and the added line that takes its place.

use std::ops::Range;

use similar::{Algorithm, DiffTag};

/// Longer lines are not compared, as that takes quadratic time.
const LONGEST_LINE: usize = 1_000;
/// A removed line's counterpart is looked for among this many added lines.
const REACH: usize = 4;
/// Two lines are counterparts if, on average, this share of the letters of each is in words that they have in common.
const LEAST_LIKENESS: f64 = 0.51;

/// Byte ranges of one line, in order.
pub type Marks = Vec<Range<usize>>;

/// The changed words of each line of a run of removed lines, and then of each of the added lines that follow it.
pub fn changed(removed: &[&str], added: &[&str]) -> Vec<Marks> {
    let mut marks = vec![Marks::new(); removed.len() + added.len()];
    let mut first_free = 0;
    for (place, old) in removed.iter().enumerate() {
        let candidates = (first_free..added.len()).take(REACH);
        let compared = candidates.filter_map(|other| Some((other, compare(old, added[other])?)));
        // Of equally good ones, the first is taken.
        if let Some((other, pair)) = compared.min_by(|(_, one), (_, two)| two.likeness.total_cmp(&one.likeness)) {
            marks[place] = pair.old;
            marks[removed.len() + other] = pair.new;
            first_free = other + 1;
        }
    }
    marks
}

struct LinePair {
    likeness: f64,
    old: Marks,
    new: Marks,
}

fn compare(old: &str, new: &str) -> Option<LinePair> {
    if old.len().max(new.len()) > LONGEST_LINE {
        return None;
    }
    let (old_words, new_words) = (split(old), split(new));
    let letters = |text: &str| text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count();
    let mut pair = LinePair { likeness: 0.0, old: Marks::new(), new: Marks::new() };
    let (mut old_at, mut new_at, mut common) = (0, 0, 0);
    for operation in similar::capture_diff_slices(Algorithm::Myers, &old_words, &new_words) {
        let (tag, old_range, new_range) = operation.as_tag_tuple();
        let length = |words: &[&str], range: Range<usize>| range.map(|index| words[index].len()).sum::<usize>();
        let (old_end, new_end) = (old_at + length(&old_words, old_range), new_at + length(&new_words, new_range));
        if tag == DiffTag::Equal {
            common += letters(old.get(old_at..old_end)?);
        } else {
            mark(&mut pair.old, old, old_at..old_end);
            mark(&mut pair.new, new, new_at..new_end);
        }
        (old_at, new_at) = (old_end, new_end);
    }
    let share = |line: &str| if letters(line) == 0 { 1.0 } else { common as f64 / letters(line) as f64 };
    pair.likeness = (share(old) + share(new)) / 2.0;
    if pair.likeness < LEAST_LIKENESS { None } else { Some(pair) }
}

/// Adds a mark, which joins the one before it if only spaces lie between them.
fn mark(marks: &mut Marks, line: &str, range: Range<usize>) {
    match marks.last_mut() {
        _ if range.is_empty() => {}
        Some(last) if line.get(last.end..range.start).is_some_and(|gap| gap.trim().is_empty()) => last.end = range.end,
        _ => marks.push(range),
    }
}

/// A line as its words, and every other character alone.
fn split(line: &str) -> Vec<&str> {
    let is_letter = |character: char| character.is_alphanumeric() || character == '_';
    let mut words = Vec::new();
    let mut rest = line;
    while let Some(first) = rest.chars().next() {
        let length = if is_letter(first) { rest.find(|next| !is_letter(next)) } else { Some(first.len_utf8()) };
        let word;
        (word, rest) = rest.split_at(length.unwrap_or(rest.len()));
        words.push(word);
    }
    words
}
