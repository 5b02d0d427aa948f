//! A text of any length, cut into pieces that are laid out only when they come into view.

use std::{ops::Range, rc::Rc};

use ratatui::text::{Line, Span};

use super::render::render;
use crate::tui::{diff::ParsedDiff, text, theme::Theme};

/// Past this many lines, code and output are cut at the next good place.
const LONG_PIECE: usize = 40;
/// Past this many bytes a piece is cut wherever it is, which bounds the work that a delta or a frame can cause.
const LARGEST_PIECE: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Markdown,
    /// What a person typed, as it was typed.
    Plain,
    /// Prose of little weight, such as thinking.
    Aside,
    /// A tool's or command's output.
    Output,
    /// A unified diff. One without file headers is better made with [`LongText::diff`], which takes its path.
    Diff,
}

pub struct LongText {
    text: String,
    format: Format,
    pieces: Vec<TextPiece>,
    /// The parsed form of a diff, which decides its pieces.
    diff: Option<ParsedDiff>,
    settling: bool,
}

#[derive(Default)]
struct TextPiece {
    start: usize,
    /// The opening line of the code block that the piece starts inside.
    fence: Option<Range<usize>>,
    /// Whether a blank line parts this piece from the one before.
    gap: bool,
    layout: Option<PieceLayout>,
}

struct PieceLayout {
    width: usize,
    theme: String,
    lines: Rc<[Line<'static>]>,
    highlighted: bool,
}

impl LongText {
    pub fn new(text: impl Into<String>, format: Format) -> Self {
        if format == Format::Diff {
            return Self::diff(text, "");
        }
        let pieces = vec![TextPiece::default()];
        let mut document = Self { text: text.into(), format, pieces, diff: None, settling: false };
        document.cut_tail();
        document
    }

    /// The diff of the file at `path`, whose name chooses the syntax colours.
    pub fn diff(text: impl Into<String>, path: &str) -> Self {
        let text = text.into();
        let diff = ParsedDiff::new(&text, path);
        let pieces = diff.piece_starts().map(|start| TextPiece { start, ..TextPiece::default() }).collect();
        Self { text, format: Format::Diff, pieces, diff: Some(diff), settling: false }
    }

    /// Adds streamed text. Only the last piece is looked at again.
    pub fn append(&mut self, text: &str) {
        self.text.push_str(text);
        self.cut_tail();
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    pub fn source(&self, piece: usize) -> &str {
        &self.text[self.pieces[piece].start..self.pieces.get(piece + 1).map_or(self.text.len(), |next| next.start)]
    }

    /// A piece's lines, and whether they are final; highlighting arrives a few frames late.
    pub fn lines(&mut self, piece: usize, width: usize, theme: &Theme) -> (Rc<[Line<'static>]>, bool) {
        let fits = |layout: &PieceLayout| layout.width == width && layout.theme == theme.name && layout.highlighted;
        let layout = self.pieces[piece].layout.take().filter(fits).unwrap_or_else(|| {
            let (lines, highlighted) = self.lay_out(piece, width, theme);
            PieceLayout { width, theme: theme.name.clone(), lines: lines.into(), highlighted }
        });
        let layout = self.pieces[piece].layout.insert(layout);
        (layout.lines.clone(), layout.highlighted)
    }

    /// Each piece's lines in turn, laid out as they are asked for.
    pub fn pieces(&mut self, width: usize, theme: &Theme) -> impl Iterator<Item = Rc<[Line<'static>]>> {
        self.settling = false;
        (0..self.pieces.len()).map(move |piece| {
            let (lines, is_final) = self.lines(piece, width, theme);
            self.settling |= !is_final;
            lines
        })
    }

    /// Whether any piece from the last call of [`Self::pieces`] still waits for its highlighting.
    pub fn is_settling(&self) -> bool {
        self.settling
    }

    fn lay_out(&self, index: usize, width: usize, theme: &Theme) -> (Vec<Line<'static>>, bool) {
        let piece = &self.pieces[index];
        let source = self.source(index);
        let bare = source.strip_suffix('\n').map_or(source, |rest| rest.strip_suffix('\r').unwrap_or(rest));
        let lines = match self.format {
            _ if source.is_empty() => Vec::new(),
            Format::Plain => text::wrap_text(bare, theme.text, width),
            Format::Aside => text::wrap_text(bare, theme.dim.italic(), width),
            Format::Output => text::wrap_code(&[Span::styled(bare, theme.dim)], width),
            Format::Diff => {
                return self
                    .diff
                    .as_ref()
                    .map_or((Vec::new(), true), |diff| diff.lay_out(&self.text, index, width, theme));
            }
            Format::Markdown => {
                let opening = piece.fence.clone().map_or("", |fence| &self.text[fence]);
                let (mut lines, highlighted) = render(&format!("{opening}{source}"), width, theme);
                // Link definitions render as nothing, yet the links that use them are in other pieces.
                if lines.is_empty() && source.starts_with('[') {
                    lines = text::wrap_text(source.trim_end(), theme.dim, width);
                }
                if piece.gap {
                    lines.insert(0, Line::default());
                }
                return (lines, highlighted);
            }
        };
        (lines, true)
    }

    fn cut_tail(&mut self) {
        let mut piece = TextPiece { layout: None, ..self.pieces.pop().unwrap_or_default() };
        let mut offset = piece.start;
        let mut fence = piece.fence.clone();
        let mut lines = 0;
        let mut after_blank = false;
        let mut has_words = false;
        for line in self.text[offset..].split_inclusive('\n') {
            let starts_block = has_words && after_blank && !line.starts_with(char::is_whitespace);
            let is_good_place = match self.format {
                Format::Markdown => starts_block && (fence.is_none() || lines >= LONG_PIECE),
                Format::Plain | Format::Aside | Format::Output | Format::Diff => lines >= LONG_PIECE,
            };
            if is_good_place || offset - piece.start >= LARGEST_PIECE {
                let next = TextPiece {
                    start: offset,
                    fence: fence.clone(),
                    gap: after_blank && fence.is_none(),
                    layout: None,
                };
                self.pieces.push(std::mem::replace(&mut piece, next));
                lines = 0;
            }
            let mut start = offset;
            let end = offset + line.len();
            while end - start > LARGEST_PIECE {
                let edge = self.text.floor_char_boundary(start + LARGEST_PIECE);
                start = self.text[start..edge].rfind(' ').map_or(edge, |space| start + space + 1);
                let next = TextPiece { start, fence: fence.clone(), gap: false, layout: None };
                self.pieces.push(std::mem::replace(&mut piece, next));
            }
            if self.format == Format::Markdown && start == offset {
                fence = match fence {
                    Some(open) if closes(line, &self.text[open.clone()]) => None,
                    None if fence_mark(line).is_some() => Some(offset..end),
                    unchanged => unchanged,
                };
            }
            after_blank = line.trim().is_empty();
            (offset, lines, has_words) = (end, lines + 1, has_words || !after_blank);
        }
        self.pieces.push(piece);
    }
}

/// The run of backticks or tildes that makes a line a fence.
fn fence_mark(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let sign = line.chars().next().filter(|sign| matches!(sign, '`' | '~'))?;
    let (mark, rest) = line.split_at(line.len() - line.trim_start_matches(sign).len());
    if mark.len() < 3 || sign == '`' && rest.contains('`') { None } else { Some(mark) }
}

fn closes(line: &str, opening: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let marks = fence_mark(line).zip(fence_mark(opening));
    marks.is_some_and(|(mark, open)| mark.starts_with(open) && line.trim() == mark)
        && indent(line) < indent(opening) + 4
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn shown(document: &mut LongText, width: usize) -> Vec<String> {
        let theme = Theme::dark();
        let pieces = (0..document.piece_count()).flat_map(|piece| document.lines(piece, width, &theme).0.to_vec());
        pieces.map(|line| line.to_string()).collect()
    }

    #[test]
    fn a_long_code_block_is_cut_and_still_reads_as_one() {
        let source = format!("Intro\n\n````\n{}````\n\nAfter", "# not a heading\n```\n\n".repeat(60));
        let mut document = LongText::new(&source, Format::Markdown);
        let whole: Vec<_> = render(&source, 30, &Theme::dark()).0.iter().map(Line::to_string).collect();
        assert!(document.piece_count() > 5);
        assert_eq!(shown(&mut document, 30), whole);
    }

    #[test]
    fn a_delta_lays_out_only_the_last_piece() {
        let theme = Theme::dark();
        let mut document = LongText::new("One.\n\nTwo", Format::Markdown);
        let first = document.lines(0, 20, &theme).0;
        document.append(&" more".repeat(20_000));
        assert!(Rc::ptr_eq(&first, &document.lines(0, 20, &theme).0));
        assert!((0..document.piece_count()).all(|piece| document.source(piece).len() <= LARGEST_PIECE));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn streaming_shows_what_the_whole_text_shows(
            deltas in prop::collection::vec("(\n|\n\n|```|~~~|- |1\\. |> |# |\\||-|\\*|  |\r|word|你|\x1b){0,5}", 0..16),
            width in 0usize..24,
        ) {
            let mut streamed = LongText::new("", Format::Markdown);
            for delta in &deltas {
                streamed.append(delta);
                prop_assert!(!shown(&mut streamed, width).concat().contains(char::is_control));
            }
            prop_assert_eq!(shown(&mut streamed, width), shown(&mut LongText::new(deltas.concat(), Format::Markdown), width));
        }
    }
}
