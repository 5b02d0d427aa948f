//! A page of diffs with a selected hunk. Only what is in view is laid out, so its length costs nothing.

use std::rc::Rc;

use crossterm::event::MouseEventKind;
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    text::Line,
};

use super::scroll::movement;
use crate::tui::{
    keys::{KeyAction, KeyContext},
    markdown::LongText,
    pane::ViewInput,
    text,
    theme::Theme,
};

/// Gives the lines above a hunk, from the index of its file, its own index in that file, and the width.
type Heading<'a> = &'a dyn Fn(usize, usize, usize) -> Vec<Line<'static>>;

/// One hunk, or the place of a file that has none.
pub struct DiffSection {
    file: usize,
    hunk: usize,
    text: LongText,
}

impl DiffSection {
    pub fn of_file<'a>(file: usize, path: &str, hunks: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let section = |(hunk, diff)| Self { file, hunk, text: LongText::diff(diff, path) };
        let sections: Vec<_> = hunks.enumerate().map(section).collect();
        if sections.is_empty() { vec![section((0, ""))] } else { sections }
    }
}

/// A row of the page. A section's first part is its heading, and the others are the pieces of its text.
#[derive(Clone, Copy, Default, PartialEq)]
struct PageRow {
    section: usize,
    part: usize,
    line: usize,
}

#[derive(Default)]
pub struct DiffPager {
    sections: Vec<DiffSection>,
    top: PageRow,
    selected: usize,
    /// The rows to scroll by at the next frame, when the layout is known.
    pending_rows: isize,
    /// Whether the next frame is to bring the selection into view.
    reveals: bool,
    area: Rect,
    /// The section of each row that was last drawn.
    drawn: Vec<usize>,
    is_settling: bool,
}

impl DiffPager {
    pub fn new(sections: Vec<DiffSection>) -> Self {
        Self { sections, ..Self::default() }
    }

    /// Takes other sections, and stays in the same place. `moved` gives the new index of a file that is still there.
    pub fn replace(&mut self, sections: Vec<DiffSection>, moved: impl Fn(usize) -> Option<usize>) {
        let find = |old: usize| {
            let old = self.sections.get(old)?;
            let file = moved(old.file)?;
            sections.iter().rposition(|new| new.file == file && new.hunk <= old.hunk)
        };
        let selected = find(self.selected).unwrap_or(self.selected.min(sections.len().saturating_sub(1)));
        self.top = match find(self.top.section) {
            Some(section) => PageRow { section, ..self.top },
            None => PageRow { section: selected, ..PageRow::default() },
        };
        self.selected = selected;
        self.sections = sections;
        self.drawn.clear();
    }

    /// The indices of the selected file, and of the selected hunk in it.
    pub fn selection(&self) -> Option<(usize, usize)> {
        self.sections.get(self.selected).map(|section| (section.file, section.hunk))
    }

    pub fn has_several(&self) -> bool {
        self.sections.len() > 1
    }

    pub fn is_settling(&self) -> bool {
        self.is_settling
    }

    /// Whether an input is meant for this page and not for a list beside it.
    pub fn claims(&self, input: ViewInput) -> bool {
        match input {
            ViewInput::Mouse(event) => self.area.contains(Position::new(event.column, event.row)),
            ViewInput::Key(KeyAction::PageUp | KeyAction::PageDown) => true,
            ViewInput::Key(action) => action.row().context == KeyContext::Diffs,
            _ => false,
        }
    }

    pub fn handle(&mut self, input: ViewInput) {
        let Some((file, hunk)) = self.selection() else { return };
        match input {
            ViewInput::Key(KeyAction::NextHunk) => self.select(self.selected + 1),
            ViewInput::Key(KeyAction::PreviousHunk) => self.select(self.selected.saturating_sub(1)),
            ViewInput::Key(KeyAction::NextFile | KeyAction::Right) => self.select_file(file + 1),
            ViewInput::Key(KeyAction::PreviousFile | KeyAction::Left) => {
                self.select_file(if hunk > 0 { file } else { file.saturating_sub(1) });
            }
            ViewInput::Key(KeyAction::Top) => self.select_file(0),
            ViewInput::Key(KeyAction::Bottom) => {
                self.selected = self.sections.len() - 1;
                self.top = PageRow { section: self.selected, part: usize::MAX, line: usize::MAX };
            }
            ViewInput::Mouse(event) if matches!(event.kind, MouseEventKind::Down(_)) => {
                let row = usize::from(event.row.saturating_sub(self.area.y));
                self.selected = self.drawn.get(row).copied().unwrap_or(self.selected);
            }
            _ => self.pending_rows = self.pending_rows.saturating_add(movement(input, self.area.height)),
        }
    }

    /// Selects a file's first hunk, and puts it at the top.
    pub fn select_file(&mut self, file: usize) {
        if let Some(section) = self.sections.iter().position(|section| section.file == file) {
            self.select(section);
            self.top = PageRow { section, ..PageRow::default() };
        }
    }

    fn select(&mut self, section: usize) {
        if section < self.sections.len() {
            self.selected = section;
            self.reveals = true;
            self.pending_rows = 0;
        }
    }

    /// Draws the page. The mark of the selection goes in the column to the left of `area`.
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer, theme: &Theme, heading: Heading) {
        self.area = area;
        self.is_settling = false;
        self.drawn.clear();
        if self.sections.is_empty() || area.is_empty() {
            return;
        }
        let height = usize::from(area.height);
        let mut page =
            Page { sections: &mut self.sections, width: area.width.into(), theme, heading, is_settling: false };
        let mut top = page.existing(self.top);
        if std::mem::take(&mut self.reveals) {
            let start = PageRow { section: self.selected, ..PageRow::default() };
            let rows = page.rows_from(top, height + 1);
            let runs_past_end = rows.get(height).is_some_and(|(row, _)| row.section == self.selected);
            if runs_past_end || !rows.iter().any(|(row, _)| *row == start) {
                top = start;
            }
            // The blank line above a file parts it from the one before, which is out of view.
            if top == start && page.lines(start).first().is_some_and(|line| line.spans.is_empty()) {
                top.line = 1;
            }
        }
        let top_before = page.filling(top, height);
        let scrolled = std::mem::take(&mut self.pending_rows);
        let moved = page.moved(top_before, scrolled);
        self.top = page.filling(moved, height);
        let rows = page.rows_from(self.top, height);
        self.is_settling = page.is_settling;
        self.drawn = rows.iter().map(|(row, _)| row.section).collect();
        // Where the page cannot scroll further, the selection moves instead.
        if self.top == top_before {
            self.selected = self.selected.saturating_add_signed(scrolled);
        }
        if let (Some(first), Some(last)) = (self.drawn.first(), self.drawn.last()) {
            self.selected = self.selected.clamp(*first, *last);
        }
        text::draw(rows.iter().map(|(row, lines)| &lines[row.line]), area, buffer);
        if self.has_several() && area.x > 0 && area.width >= super::parts::PADDED_WIDTH {
            for ((row, lines), y) in rows.iter().zip(area.y..) {
                if row.section == self.selected && !lines[row.line].spans.is_empty() {
                    text::draw([&Line::styled("▎", theme.focus)], Rect::new(area.x - 1, y, 1, 1), buffer);
                }
            }
        }
    }
}

/// The sections as they are laid out for one frame.
struct Page<'a> {
    sections: &'a mut [DiffSection],
    width: usize,
    theme: &'a Theme,
    heading: Heading<'a>,
    is_settling: bool,
}

impl Page<'_> {
    fn lines(&mut self, at: PageRow) -> Rc<[Line<'static>]> {
        let section = &mut self.sections[at.section];
        let Some(piece) = at.part.checked_sub(1) else {
            return (self.heading)(section.file, section.hunk, self.width).into();
        };
        let (lines, is_final) = section.text.lines(piece, self.width, self.theme);
        self.is_settling |= !is_final;
        lines
    }

    fn last_part(&self, section: usize) -> usize {
        self.sections[section].text.piece_count()
    }

    /// The nearest row that exists, after the width or the text has changed.
    fn existing(&mut self, mut row: PageRow) -> PageRow {
        row.part = row.part.min(self.last_part(row.section));
        row.line = row.line.min(self.lines(row).len().saturating_sub(1));
        row
    }

    /// Up to `count` rows from this one on, each with the lines of its part.
    fn rows_from(&mut self, mut at: PageRow, count: usize) -> Vec<(PageRow, Rc<[Line<'static>]>)> {
        let mut rows = Vec::new();
        while rows.len() < count && at.section < self.sections.len() {
            let lines = self.lines(at);
            rows.extend(
                (at.line..lines.len()).take(count - rows.len()).map(|line| (PageRow { line, ..at }, lines.clone())),
            );
            at = if at.part < self.last_part(at.section) {
                PageRow { part: at.part + 1, line: 0, ..at }
            } else {
                PageRow { section: at.section + 1, ..PageRow::default() }
            };
        }
        rows
    }

    /// The row that is this many rows further on or back, or else the last or the first.
    fn moved(&mut self, mut at: PageRow, rows: isize) -> PageRow {
        let mut left = rows.unsigned_abs();
        if rows >= 0 {
            return self.rows_from(at, left + 1).last().map_or(at, |(row, _)| *row);
        }
        while left > at.line {
            left -= at.line;
            at = match (at.section, at.part) {
                (0, 0) => return PageRow::default(),
                (section, 0) => PageRow { section: section - 1, part: self.last_part(section - 1), line: 0 },
                (_, part) => PageRow { part: part - 1, ..at },
            };
            at.line = self.lines(at).len();
        }
        PageRow { line: at.line - left, ..at }
    }

    /// This row, or an earlier one if the rows from this one on would not fill the height.
    fn filling(&mut self, top: PageRow, height: usize) -> PageRow {
        let missing = height - self.rows_from(top, height).len();
        self.moved(top, -(missing as isize))
    }
}
