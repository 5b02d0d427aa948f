//! Reads a unified diff: hunks alone, or all that git prints. Whatever is not understood is kept as plain text.

use std::{
    ops::{Range, RangeInclusive},
    rc::Rc,
};

/// A piece ends at the first unchanged line past this many, and at any line past the most.
const PIECE_ROWS: usize = 60;
const MOST_PIECE_ROWS: usize = 240;
const FILE_HEADER: &str = "diff --git ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowKind {
    File,
    /// The start of a hunk that is not its file's first, with the function that git says it is in.
    Gap,
    Same,
    Removed,
    Added,
    /// A line about a file or a hunk, such as its mode.
    Remark,
    /// A line outside the diff, such as a commit's message.
    Other,
}

pub(super) struct DiffRow {
    pub kind: RowKind,
    /// The row's place in the diff's text, without its sign and its line feed.
    pub text: Range<usize>,
    pub old_number: Option<usize>,
    pub new_number: Option<usize>,
}

pub(super) struct DiffPiece {
    start: usize,
    pub rows: Vec<DiffRow>,
    /// What the highlighter knows the file's language by.
    pub language: Rc<str>,
}

pub struct ParsedDiff {
    pub(super) pieces: Vec<DiffPiece>,
    /// The largest line number, unless the lines have none.
    pub(super) last_number: Option<usize>,
}

/// Where a hunk has got to on one of its sides.
#[derive(Clone, Copy)]
struct HunkSide {
    next: usize,
    left: usize,
}

impl HunkSide {
    fn parse(range: &str) -> Option<Self> {
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some(Self { next: start.parse::<u32>().ok()? as usize, left: length.parse().ok()? })
    }

    fn take(&mut self) -> usize {
        self.next += 1;
        self.left = self.left.saturating_sub(1);
        self.next - 1
    }
}

/// The old and the new side of a hunk's header, and the words after them.
fn hunk_header(line: &str) -> Option<([HunkSide; 2], &str)> {
    let (ranges, rest) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    Some(([HunkSide::parse(old)?, HunkSide::parse(new)?], rest.trim_start()))
}

impl ParsedDiff {
    /// `path` is the file of a diff that has no file headers. Without one, the text is taken for git's output.
    pub fn new(text: &str, path: &str) -> Self {
        let has_headers = path.is_empty() && is_from_git(text);
        let mut diff = Self { pieces: Vec::new(), last_number: None };
        let mut piece = DiffPiece { start: 0, rows: Vec::new(), language: language(path) };
        let mut sides: Option<[HunkSide; 2]> = None;
        let mut in_header = false;
        let mut end = 0;
        for whole_line in text.split_inclusive('\n') {
            let start = end;
            end += whole_line.len();
            let line = whole_line.strip_suffix('\n').unwrap_or(whole_line);
            // Only git's counts are trusted to say where a hunk ends, since only there may something else follow.
            let in_hunk = !has_headers || sides.is_some_and(|sides| sides.iter().any(|side| side.left > 0));
            let (kind, shown) = match line.as_bytes().first() {
                Some(b'+') if in_hunk => (RowKind::Added, &line[1..]),
                Some(b'-') if in_hunk => (RowKind::Removed, &line[1..]),
                Some(b' ') if in_hunk => (RowKind::Same, &line[1..]),
                Some(b'\\') if in_hunk || sides.is_some() => (RowKind::Remark, line[1..].trim_start()),
                _ if line.starts_with("@@ -") || line == "@@" => {
                    let header = hunk_header(line);
                    sides = header.map(|(sides, _)| sides);
                    if std::mem::take(&mut in_header) || start == 0 {
                        continue;
                    }
                    (RowKind::Gap, header.map_or("", |(_, function)| function))
                }
                _ if has_headers && line.starts_with(FILE_HEADER) => {
                    sides = None;
                    in_header = true;
                    (RowKind::File, line.rsplit_once(" b/").map_or(&line[FILE_HEADER.len()..], |(_, path)| path))
                }
                _ if in_header && ["index ", "--- ", "+++ "].iter().any(|word| line.starts_with(word)) => continue,
                _ if in_header => (RowKind::Remark, line),
                _ => (RowKind::Other, line),
            };
            let is_long = piece.rows.len() >= if kind == RowKind::Same { PIECE_ROWS } else { MOST_PIECE_ROWS };
            if is_long || matches!(kind, RowKind::File | RowKind::Gap) {
                let language = if kind == RowKind::File { language(shown) } else { piece.language.clone() };
                diff.pieces.push(std::mem::replace(&mut piece, DiffPiece { start, rows: Vec::new(), language }));
            }
            // What is shown of a line is always its end.
            let text = start + line.len() - shown.len()..start + line.len();
            let mut row = DiffRow { kind, text, old_number: None, new_number: None };
            if let Some([old, new]) = &mut sides {
                if matches!(kind, RowKind::Same | RowKind::Removed) {
                    row.old_number = Some(old.take());
                }
                if matches!(kind, RowKind::Same | RowKind::Added) {
                    row.new_number = Some(new.take());
                }
            }
            diff.last_number = diff.last_number.max(row.old_number).max(row.new_number);
            piece.rows.push(row);
        }
        diff.pieces.push(piece);
        diff
    }

    /// Where each piece begins in the diff's text. There is always one.
    pub fn piece_starts(&self) -> impl Iterator<Item = usize> {
        self.pieces.iter().map(|piece| piece.start)
    }
}

/// A file's extension, or its name if it has none, as `Makefile` does.
fn language(path: &str) -> Rc<str> {
    path.trim_end_matches('"').rsplit(['/', '.']).next().unwrap_or_default().into()
}

/// Whether a command's output holds a diff as git prints it.
pub fn is_from_git(output: &str) -> bool {
    output.lines().any(|line| line.starts_with(FILE_HEADER)) && output.contains("\n@@ -")
}

/// Each hunk of a diff that has no file headers.
pub fn hunks(diff: &str) -> impl Iterator<Item = &str> {
    let mut rest = diff;
    std::iter::from_fn(move || {
        let hunk;
        (hunk, rest) = rest.split_at(rest.find("\n@@").map_or(rest.len(), |at| at + 1));
        if hunk.is_empty() { None } else { Some(hunk) }
    })
}

/// The lines of the new file from a hunk's first change to its last, if the hunk has line numbers.
pub fn changed_lines(hunk: &str) -> Option<RangeInclusive<usize>> {
    let mut lines = hunk.lines();
    let ([_, mut new], _) = hunk_header(lines.next()?)?;
    let mut changed: Option<RangeInclusive<usize>> = None;
    for line in lines.filter(|line| !line.starts_with('\\')) {
        let number = if line.starts_with('-') { new.next.max(1) } else { new.take() };
        if !line.starts_with(' ') {
            changed = Some(changed.map_or(number, |earlier| *earlier.start())..=number);
        }
    }
    changed
}
