//! Follows a file's lines through its changes, so that the diff shows the changes that count and names their authors.

use std::{
    collections::VecDeque,
    fmt::Write,
    ops::Range,
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::protocol::{Authors, Hunk};

/// After this long, a comparison is finished coarsely.
const DIFF_TIME: Duration = Duration::from_millis(250);
const CONTEXT_LINES: usize = 3;
/// How far ahead a line that was put back is looked for among the removed ones.
const RESTORE_REACH: usize = 200;

/// The lines of a file, and among them those that a counted change has removed.
pub struct BlamedText {
    lines: Vec<BlamedLine>,
    /// The authors of each counted change.
    changes: Vec<Authors>,
}

/// A line, with the indices of the counted changes that added and removed it.
struct BlamedLine {
    text: String,
    added_by: Option<usize>,
    removed_by: Option<usize>,
}

impl BlamedText {
    pub fn new(text: &str) -> Self {
        let line = |text: &str| BlamedLine { text: text.into(), added_by: None, removed_by: None };
        Self { lines: text.split_inclusive('\n').map(line).collect(), changes: Vec::new() }
    }

    pub fn text(&self) -> String {
        self.present().map(|line| line.text.as_str()).collect()
    }

    fn present(&self) -> impl Iterator<Item = &BlamedLine> {
        self.lines.iter().filter(|line| line.removed_by.is_none())
    }

    /// Changes the file to `text`. A change without authors does not count: it is as if it had been made first.
    pub fn change(&mut self, text: &str, authors: Option<&Authors>) {
        let change = authors.map(|_| self.changes.len());
        self.changes.extend(authors.cloned());
        let new: Vec<_> = text.split_inclusive('\n').collect();
        let operations = compare(&self.present().map(|line| line.text.as_str()).collect::<Vec<_>>(), &new);
        let mut old = std::mem::take(&mut self.lines).into_iter().peekable();
        for (tag, old_range, new_range) in operations.iter().map(DiffOp::as_tag_tuple) {
            let mut passed = VecDeque::new();
            let mut left = old_range.len();
            while let Some(mut line) =
                old.next_if(|line| left > 0 || tag != DiffTag::Equal && line.removed_by.is_some())
            {
                if line.removed_by.is_none() {
                    left -= 1;
                    if tag != DiffTag::Equal {
                        // Only a line of the original can show as removed.
                        if change.is_none() || line.added_by.is_some() {
                            continue;
                        }
                        line.removed_by = change;
                    }
                }
                passed.push_back(line);
            }
            if tag != DiffTag::Equal {
                self.insert(&new[new_range], change, &mut passed);
            }
            self.lines.extend(passed);
        }
        self.lines.extend(old);
    }

    /// Adds lines at the place of the `removed` ones. A change that does not count may be putting some of those back.
    fn insert(&mut self, texts: &[&str], change: Option<usize>, removed: &mut VecDeque<BlamedLine>) {
        for text in texts {
            let reach = if change.is_none() { RESTORE_REACH } else { 0 };
            if let Some(place) = removed.iter().take(reach).position(|line| line.text == *text) {
                self.lines.extend(removed.drain(..place));
                removed.pop_front();
            }
            self.lines.push(BlamedLine { text: (*text).into(), added_by: change, removed_by: None });
        }
    }

    /// The counted changes as hunks, which have line numbers if the text is a whole file.
    pub fn hunks(&self, is_whole_file: bool) -> Vec<Hunk> {
        let old: Vec<_> = self.lines.iter().filter(|line| line.added_by.is_none()).collect();
        let new: Vec<_> = self.present().collect();
        let [old_texts, new_texts] = [&old, &new].map(|lines| lines.iter().map(|line| &*line.text).collect::<Vec<_>>());
        let mut hunks = Vec::new();
        for group in similar::group_diff_ops(compare(&old_texts, &new_texts), CONTEXT_LINES) {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let mut diff = String::from("@@");
            if is_whole_file {
                let old_span = span(first.old_range().start..last.old_range().end);
                let _ = write!(diff, " -{old_span} +{} @@", span(first.new_range().start..last.new_range().end));
            }
            diff.push('\n');
            let mut changes = Vec::new();
            for (tag, old_range, new_range) in group.iter().map(DiffOp::as_tag_tuple) {
                if tag == DiffTag::Equal {
                    push_lines(&mut diff, ' ', &old_texts[old_range]);
                    continue;
                }
                push_lines(&mut diff, '-', &old_texts[old_range.clone()]);
                push_lines(&mut diff, '+', &new_texts[new_range.clone()]);
                changes.extend(old[old_range].iter().filter_map(|line| line.removed_by));
                changes.extend(new[new_range].iter().filter_map(|line| line.added_by));
            }
            hunks.push(Hunk { diff, authors: self.authors_of(changes) });
        }
        hunks
    }

    fn authors_of(&self, mut changes: Vec<usize>) -> Authors {
        // Among equal lines, the comparison may have picked other ones than were changed.
        if changes.is_empty() {
            changes.extend(0..self.changes.len());
        }
        changes.sort_unstable();
        changes.dedup();
        let mut authors = Authors::default();
        for change in changes {
            authors.add(&self.changes[change]);
        }
        authors
    }
}

fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME));
    // The library can give an insertion or deletion the wrong place on its other side, so places are counted afresh.
    let (mut old_index, mut new_index) = (0, 0);
    let mut placed = Vec::with_capacity(operations.len());
    for (tag, old_range, new_range) in operations.iter().map(DiffOp::as_tag_tuple) {
        let (old_len, new_len) = (old_range.len(), new_range.len());
        placed.push(match tag {
            DiffTag::Equal => DiffOp::Equal { old_index, new_index, len: old_len },
            _ => DiffOp::Replace { old_index, old_len, new_index, new_len },
        });
        old_index += old_len;
        new_index += new_len;
    }
    placed
}

/// A range of lines as a hunk's header has it, where an empty one is named by the line before it.
fn span(lines: Range<usize>) -> String {
    format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len())
}

fn push_lines(diff: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        diff.push(sign);
        diff.push_str(line);
        if !line.ends_with('\n') {
            diff.push_str("\n\\ No newline at end of file\n");
        }
    }
}
