//! The one way that a diff is drawn: with line numbers, syntax colours and the changed words marked.
//!
//! `parse` reads a unified diff and cuts it into pieces, `words` finds what changed within a line, and `draw` lays a
//! piece out. A long diff belongs in a `LongText`, which lays out only the pieces in view.

mod draw;
mod parse;
#[cfg(test)]
mod tests;
mod words;

pub use draw::{counts, separator};
pub use parse::{ParsedDiff, changed_lines, hunks, is_from_git};
use ratatui::text::Line;

use super::theme::Theme;

/// A diff with more lines than this gets no syntax colours when it is laid out whole, which is repeated until they come.
const MOST_COLOURED_LINES: usize = 1_500;

/// Lays out a whole diff of the file at `path`, and says whether that is final. Syntax colours come a few frames late.
pub fn lines(diff: &str, path: &str, width: usize, theme: &Theme) -> (Vec<Line<'static>>, bool) {
    let parsed = ParsedDiff::new(diff, if diff.lines().count() > MOST_COLOURED_LINES { "" } else { path });
    let mut lines = Vec::new();
    let mut is_final = true;
    for piece in 0..parsed.piece_starts().count() {
        let (more, is_piece_final) = parsed.lay_out(diff, piece, width, theme);
        lines.extend(more);
        is_final &= is_piece_final;
    }
    (lines, is_final)
}
