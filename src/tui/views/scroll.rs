//! Moving through a page of lines, and through a list with a selected row.

use std::{ops::Range, rc::Rc};

use crossterm::event::MouseEventKind;
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    text::Line,
};

use crate::tui::{keys::KeyAction, pane::ViewInput, text, theme::Theme};

const WHEEL_ROWS: isize = 3;

/// How many rows an input asks to move by.
pub fn movement(input: ViewInput, height: u16) -> isize {
    let page = (height as isize - 1).max(1);
    match input {
        ViewInput::Key(KeyAction::Up) => -1,
        ViewInput::Key(KeyAction::Down) => 1,
        ViewInput::Key(KeyAction::PageUp) => -page,
        ViewInput::Key(KeyAction::PageDown) => page,
        ViewInput::Key(KeyAction::Top) => isize::MIN,
        ViewInput::Key(KeyAction::Bottom) => isize::MAX,
        ViewInput::Mouse(event) if event.kind == MouseEventKind::ScrollUp => -WHEEL_ROWS,
        ViewInput::Mouse(event) if event.kind == MouseEventKind::ScrollDown => WHEEL_ROWS,
        _ => 0,
    }
}

#[derive(Default)]
pub struct Scroll {
    offset: usize,
    area: Rect,
}

impl Scroll {
    pub fn handle(&mut self, input: ViewInput) {
        self.offset = self.offset.saturating_add_signed(movement(input, self.area.height));
    }

    /// Whether an input is meant for this page and not for the list beside it.
    pub fn claims(&self, input: ViewInput) -> bool {
        match input {
            ViewInput::Mouse(event) => self.area.contains(Position::new(event.column, event.row)),
            _ => matches!(input, ViewInput::Key(KeyAction::PageUp | KeyAction::PageDown)),
        }
    }

    pub fn draw(&mut self, lines: Vec<Line<'static>>, area: Rect, buffer: &mut Buffer, theme: &Theme) {
        self.draw_pieces([lines.into()], area, buffer, theme);
    }

    /// Takes no more pieces than reach the bottom of the view, so the rest need never be laid out.
    pub fn draw_pieces(
        &mut self,
        pieces: impl IntoIterator<Item = Rc<[Line<'static>]>>,
        area: Rect,
        buffer: &mut Buffer,
        theme: &Theme,
    ) {
        let height = usize::from(area.height);
        let mut taken = Vec::new();
        let mut total = 0;
        for piece in pieces {
            total += piece.len();
            taken.push(piece);
            if total > self.offset.saturating_add(height) {
                break;
            }
        }
        self.area = area;
        self.offset = self.offset.min(total.saturating_sub(height));
        text::draw(taken.iter().flat_map(|piece| piece.iter()).skip(self.offset), area, buffer);
        if total > self.offset + height && height > 1 {
            let last = Rect { y: area.bottom() - 1, height: 1, ..area };
            theme.clear(last, buffer);
            text::draw(&[Line::styled("↓ more", theme.dim)], last, buffer);
        }
    }
}

#[derive(Default)]
pub struct ListCursor {
    pub selected: usize,
    offset: usize,
    area: Rect,
}

impl ListCursor {
    /// Returns whether the selection moved.
    pub fn handle(&mut self, input: ViewInput, count: usize) -> bool {
        let before = self.selected;
        self.selected = match input {
            ViewInput::Mouse(event) if matches!(event.kind, MouseEventKind::Down(_)) => {
                let row = self.offset + usize::from(event.row.saturating_sub(self.area.y));
                let is_on_row = row < count && self.area.contains(Position::new(event.column, event.row));
                if is_on_row { row } else { before }
            }
            _ => before.saturating_add_signed(movement(input, self.area.height)).min(count.saturating_sub(1)),
        };
        self.selected != before
    }

    /// Scrolls the selection into an area, and returns the rows that are then in it.
    pub fn visible(&mut self, count: usize, area: Rect) -> Range<usize> {
        let height = usize::from(area.height).max(1);
        self.area = area;
        self.selected = self.selected.min(count.saturating_sub(1));
        let lowest = (self.selected + 1).saturating_sub(height);
        self.offset = self.offset.clamp(lowest, self.selected).min(count.saturating_sub(height));
        self.offset..count.min(self.offset + height)
    }

    /// Draws the rows that [`Self::visible`] named. The selection and a scroll bar go in the margins.
    pub fn draw(&self, rows: &[Line<'static>], count: usize, buffer: &mut Buffer, theme: &Theme) {
        let area = self.area;
        let height = usize::from(self.area.height);
        text::draw(rows, area, buffer);
        let thumb = self.offset * height / count.max(1)..((self.offset + height) * height).div_ceil(count.max(1));
        for (index, row) in area.rows().enumerate().take(rows.len()) {
            let left = Rect { x: row.x.saturating_sub(1), width: row.x.min(1), ..row };
            let right = Rect { x: row.right(), width: 1, ..row };
            let has_margins = area.width >= super::parts::PADDED_WIDTH;
            if self.offset + index == self.selected {
                buffer.set_style(if has_margins { left.union(right) } else { row }, theme.selection);
                if has_margins {
                    text::draw([&Line::styled("▎", theme.focus)], left, buffer);
                }
            }
            if has_margins && count > height && thumb.contains(&index) {
                text::draw(&[Line::styled("▐", theme.faint)], right, buffer);
            }
        }
    }
}
