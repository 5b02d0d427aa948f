//! Lays out one piece of a diff. Every character of a line is shown, since a diff may be what the user approves.

use std::{borrow::Cow, ops::Range};

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    parse::{DiffPiece, DiffRow, ParsedDiff, RowKind},
    words::{self, Marks},
};
use crate::{
    session::format,
    tui::{
        markdown::highlight,
        text,
        theme::{Colors, Theme, Token},
    },
};

/// From this width a line has its old number and its new one. Below it, it has one of them, and below the least none.
const TWO_NUMBERS: usize = 90;
const ONE_NUMBER: usize = 28;
const LEAST_DIGITS: usize = 3;
const TAB_STOP: usize = 4;

type LineTokens = Vec<(Range<usize>, Token)>;

/// The line between two hunks, with any words about the second.
pub fn separator(words: &str, width: usize, theme: &Theme) -> Line<'static> {
    let words =
        if words.is_empty() { String::new() } else { format!(" {} ", text::truncate(words, width.saturating_sub(8))) };
    let rest = "╌".repeat(width.saturating_sub(text::width(&words) + 3));
    text::fit(
        [Span::styled("╌╌╌", theme.faint), Span::styled(words, theme.hunk), Span::styled(rest, theme.faint)],
        width,
    )
}

/// The added and removed lines, each after a space, and neither if it is zero.
pub fn counts(added: usize, removed: usize, theme: &Theme) -> Vec<Span<'static>> {
    let both = [('+', added, theme.success), ('-', removed, theme.error)].into_iter();
    both.filter(|(_, lines, _)| *lines > 0)
        .map(|(sign, lines, style)| Span::styled(format!(" {sign}{lines}"), style))
        .collect()
}

impl ParsedDiff {
    /// A piece's lines, and whether they are final. `source` is the text that was parsed.
    pub fn lay_out(&self, source: &str, index: usize, width: usize, theme: &Theme) -> (Vec<Line<'static>>, bool) {
        let piece = &self.pieces[index];
        let texts = line_texts(piece, source);
        let (tokens, is_final) = tokens(piece, &texts);
        let marks = marks(piece, &texts);
        let mut lines = Vec::new();
        for (place, row) in piece.rows.iter().enumerate() {
            let words = texts[place];
            match row.kind {
                RowKind::File => {
                    if index > 1 || !self.pieces[0].rows.is_empty() {
                        lines.push(Line::default());
                    }
                    let title = text::wrap_code(&[Span::styled(words, theme.strong)], width);
                    lines.extend(title.into_iter().map(|line| text::fill(line, width, theme.surface)));
                }
                RowKind::Gap => lines.push(separator(words, width, theme)),
                RowKind::Remark => lines.extend(text::wrap_text(words, theme.dim.italic(), width)),
                RowKind::Other => lines.extend(text::wrap_code(&[Span::styled(words, theme.dim)], width)),
                RowKind::Same | RowKind::Removed | RowKind::Added => {
                    let code = CodeLine { row, text: words, tokens: &tokens[place], marks: &marks[place] };
                    lines.extend(code.lay_out(self.last_number, width, theme));
                }
            }
        }
        (lines, is_final)
    }
}

/// The text of each row. A carriage return at the end is left out, unless the lines differ in having one.
fn line_texts<'a>(piece: &DiffPiece, source: &'a str) -> Vec<&'a str> {
    let texts = piece.rows.iter().map(|row| &source[row.text.clone()]);
    let mut code = piece.rows.iter().filter(|row| is_code(row.kind));
    let is_crlf =
        code.all(|row| source[row.text.clone()].ends_with('\r') || source[row.text.end..].starts_with("\n\\"));
    texts.map(|text| if is_crlf { text.strip_suffix('\r').unwrap_or(text) } else { text }).collect()
}

fn is_code(kind: RowKind) -> bool {
    matches!(kind, RowKind::Same | RowKind::Removed | RowKind::Added)
}

/// The syntax of each row, from the old and the new side each parsed alone, and whether all of it has come.
fn tokens(piece: &DiffPiece, texts: &[&str]) -> (Vec<LineTokens>, bool) {
    let mut by_row = vec![LineTokens::new(); texts.len()];
    let mut is_final = true;
    for side in [RowKind::Removed, RowKind::Added] {
        if side == RowKind::Removed && piece.rows.iter().all(|row| row.kind != side) {
            continue;
        }
        let places = || (0..texts.len()).filter(|place| [side, RowKind::Same].contains(&piece.rows[*place].kind));
        let code: String = places().flat_map(|place| [texts[place], "\n"]).collect();
        let (found, is_whole) = highlight::tokens(&piece.language, &code);
        is_final &= is_whole;
        let mut start = 0;
        for place in places() {
            let end = start + texts[place].len();
            let from_here = &found[found.partition_point(|(range, _)| range.start < start)..];
            let within = from_here.iter().take_while(|(range, _)| range.start < end);
            by_row[place] = within.map(|(range, token)| (range.start - start..range.end - start, *token)).collect();
            start = end + 1;
        }
    }
    (by_row, is_final)
}

/// The changed words of each row.
fn marks(piece: &DiffPiece, texts: &[&str]) -> Vec<Marks> {
    let mut marks = vec![Marks::new(); texts.len()];
    let mut places = (0..texts.len()).filter(|place| piece.rows[*place].kind != RowKind::Remark).peekable();
    while places.peek().is_some() {
        let [removed, added] = [RowKind::Removed, RowKind::Added].map(|kind| {
            std::iter::from_fn(|| places.next_if(|place| piece.rows[*place].kind == kind)).collect::<Vec<_>>()
        });
        if removed.is_empty() && added.is_empty() {
            places.next();
            continue;
        }
        let [old, new] = [&removed, &added].map(|run| run.iter().map(|place| texts[*place]).collect::<Vec<_>>());
        for (place, found) in removed.into_iter().chain(added).zip(words::changed(&old, &new)) {
            marks[place] = found;
        }
    }
    marks
}

struct CodeLine<'a> {
    row: &'a DiffRow,
    text: &'a str,
    tokens: &'a [(Range<usize>, Token)],
    marks: &'a [Range<usize>],
}

struct CodeCell<'a> {
    symbol: Cow<'a, str>,
    style: Style,
    width: usize,
}

impl CodeLine<'_> {
    fn lay_out(&self, last_number: Option<usize>, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let (sign, style, word_style) = match self.row.kind {
            RowKind::Added => ("+ ", theme.added, theme.added_word),
            RowKind::Removed => ("- ", theme.removed, theme.removed_word),
            _ => ("  ", theme.dim, Style::new()),
        };
        let mut gutter = self.numbers(last_number, width);
        gutter.push_str(if width > 3 { sign } else { "" });
        let room = width.saturating_sub(gutter.len()).max(1);
        let background = Style { bg: style.bg, ..Style::new() };
        // Where a theme gives a changed line no background, its colour is what marks it, so the syntax gets none.
        let is_plain = self.row.kind != RowKind::Same && style.bg.is_none();
        // With only 256 colours the backgrounds are strong, and pale text would be lost on them.
        let is_loud = style.bg.is_some() && theme.support.colors == Colors::Indexed;
        let cells = self.cells(room, |token, is_marked| {
            let ink = match token {
                _ if is_plain => style,
                _ if is_marked && is_loud => theme.strong,
                Some(Token::Comment) if is_loud => theme.text.italic(),
                Some(token) => theme.token(token),
                None => theme.text,
            };
            if is_marked { ink.patch(word_style) } else { ink }
        });
        let indent =
            cells.iter().take_while(|cell| cell.symbol.trim().is_empty()).map(|cell| cell.width).sum::<usize>();
        let indent = indent.min(room / 4);
        let mut lines = Vec::new();
        let mut rest = &cells[..];
        while lines.is_empty() || !rest.is_empty() {
            let mut line = Line::default();
            let length = if lines.is_empty() {
                line.push_span(Span::styled(gutter.clone(), style));
                row_length(rest, room)
            } else {
                let mark = if gutter.len() < 2 { "" } else { "↳ " };
                line.push_span(Span::styled(format!("{mark:>0$}{1}", gutter.len(), " ".repeat(indent)), style));
                row_length(rest, room - indent)
            };
            for run in rest[..length].chunk_by(|one, next| one.style == next.style) {
                line.push_span(Span::styled(run.iter().map(|cell| &*cell.symbol).collect::<String>(), run[0].style));
            }
            rest = &rest[length..];
            lines.push(text::fill(line, width, background));
        }
        lines
    }

    fn numbers(&self, last_number: Option<usize>, width: usize) -> String {
        let Some(last) = last_number else { return String::new() };
        let digits = last.to_string().len().max(LEAST_DIGITS);
        let column =
            |number: Option<usize>| format!("{:>digits$} ", number.map(|it| it.to_string()).unwrap_or_default());
        match width {
            TWO_NUMBERS.. => column(self.row.old_number) + &column(self.row.new_number),
            ONE_NUMBER.. => column(self.row.new_number.or(self.row.old_number)),
            _ => String::new(),
        }
    }

    /// The line's graphemes, made harmless. None is wider than half of `room`, so each fits on any row.
    fn cells(&self, room: usize, style: impl Fn(Option<Token>, bool) -> Style) -> Vec<CodeCell<'_>> {
        let mut cells = Vec::new();
        let mut column = 0;
        for (at, grapheme) in self.text.grapheme_indices(true) {
            let token = self.tokens.get(self.tokens.partition_point(|(range, _)| range.end <= at));
            let token = token.filter(|(range, _)| range.contains(&at)).map(|(_, token)| *token);
            let style = style(token, self.marks.iter().any(|mark| mark.contains(&at)));
            let mut symbol = match grapheme {
                "\t" => Cow::Borrowed(&"    "[..TAB_STOP - column % TAB_STOP]),
                _ => format::printable(grapheme),
            };
            if text::width(&symbol) > (room / 2).max(1) {
                symbol = "…".into();
            }
            let width = text::width(&symbol);
            column += width;
            cells.push(CodeCell { symbol, style, width });
        }
        cells
    }
}

/// How many cells go on a row. It ends after a space if it can, else after punctuation, and else at the edge.
fn row_length(cells: &[CodeCell], room: usize) -> usize {
    let mut used = 0;
    let fits = |cell: &&CodeCell| {
        used += cell.width;
        used <= room
    };
    let fitting = cells.iter().take_while(fits).count();
    if fitting == cells.len() {
        return fitting;
    }
    let is_space = |cell: &CodeCell| cell.symbol.trim().is_empty();
    let is_in_word =
        |cell: &CodeCell| cell.width < 2 && cell.symbol.starts_with(|it: char| it.is_alphanumeric() || it == '_');
    let indent = cells[..fitting].iter().take_while(|cell| is_space(cell)).count();
    let after_space = (fitting / 2..fitting).rev().find(|at| *at > indent && is_space(&cells[*at]));
    let after_word = || (indent + 1..fitting).rev().find(|at| !is_in_word(&cells[*at]));
    after_space.or_else(after_word).map_or(fitting.max(1), |at| at + 1)
}
