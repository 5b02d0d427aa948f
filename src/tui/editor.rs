//! A text box with soft wrap and readline keys.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    style::Style,
    widgets::Widget,
};
use tui_textarea::{CursorMove, TextArea, WrapMode};

/// The longest draft, in bytes. Every keystroke wraps the whole of it.
pub const LONGEST: usize = 1 << 20;
pub const TOO_LONG: &str = "A draft holds at most 1 MB; save that text to a file and mention it with @";

/// A paste with more lines or bytes than these is folded.
const LONGEST_UNFOLDED: (usize, usize) = (20, 4_000);

pub struct Editor {
    area: TextArea<'static>,
    /// The label that stands in the text for each folded paste, and the paste.
    folds: Vec<(String, String)>,
    /// The width that the text was last wrapped to.
    width: u16,
}

impl Default for Editor {
    fn default() -> Self {
        Self::new("")
    }
}

impl Editor {
    /// An editor that holds this text, with the cursor at the end.
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        // The terminal's own cursor shows the place, so that input methods can find it.
        area.set_cursor_style(Style::new());
        let mut editor = Self { area, folds: Vec::new(), width: 0 };
        editor.insert(text);
        editor
    }

    /// The whole text, with each folded paste in the place of its label.
    pub fn text(&self) -> String {
        let shown = self.shown();
        let mut whole = String::new();
        let mut rest = shown.as_str();
        // The text is gone through once, because a paste may itself hold what looks like a label.
        while let Some((at, label, paste)) = self
            .folds
            .iter()
            .filter_map(|(label, paste)| Some((rest.find(label)?, label, paste)))
            .min_by_key(|found| found.0)
        {
            whole.extend([&rest[..at], paste]);
            rest = &rest[at + label.len()..];
        }
        whole + rest
    }

    fn shown(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn first_line(&self) -> &str {
        self.area.lines().first().map_or("", String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The size of the text as it is shown, with its pastes folded.
    pub fn bytes(&self) -> usize {
        self.area.lines().iter().map(|line| line.len() + 1).sum()
    }

    /// The cursor's line, up to the cursor.
    pub fn before_cursor(&self) -> &str {
        let cursor = self.area.cursor();
        let line = &self.area.lines()[cursor.0];
        &line[..line.char_indices().nth(cursor.1).map_or(line.len(), |(offset, _)| offset)]
    }

    /// Inserts text at the cursor.
    pub fn insert(&mut self, text: &str) {
        self.change(|area| area.insert_str(with_line_feeds(text)));
    }

    /// Inserts pasted text. A long paste is shown as a label, unless it would begin a command out of the user's sight.
    pub fn paste(&mut self, text: &str) {
        let text = with_line_feeds(text);
        let lines = text.lines().count();
        let begins_command = self.shown().trim().is_empty() && text.trim_start().starts_with(['!', '/']);
        if lines <= LONGEST_UNFOLDED.0 && text.len() <= LONGEST_UNFOLDED.1 || begins_command {
            return self.insert(&text);
        }
        let size = if lines > 1 { format!("{lines} lines") } else { format!("{} characters", text.chars().count()) };
        let label = format!("[paste {}: {size}]", self.folds.len() + 1);
        self.folds.push((label.clone(), text));
        self.insert(&label);
    }

    /// Makes a change. One that would break into a label unfolds the pastes instead, so that none is lost unseen.
    fn change(&mut self, change: impl FnOnce(&mut TextArea<'static>) -> bool) {
        let before = if self.folds.is_empty() { String::new() } else { self.shown() };
        if !change(&mut self.area) || self.folds.is_empty() {
            return;
        }
        let after = self.shown();
        let removed = before.len().saturating_sub(after.len());
        if self.folds.iter().any(|(label, _)| before.contains(label) && !after.contains(label) && removed < label.len())
        {
            *self = Self::new(&Self { folds: std::mem::take(&mut self.folds), ..Self::new(&before) }.text());
        }
    }

    /// Replaces that many characters before the cursor.
    pub fn replace(&mut self, characters: usize, text: &str) {
        for _ in 0..characters {
            self.area.delete_char();
        }
        self.insert(text);
    }

    pub fn key(&mut self, key: KeyEvent) {
        let label = self.folds.iter().map(|(label, _)| label).find(|label| self.before_cursor().ends_with(*label));
        if let (KeyCode::Backspace, Some(label)) = (key.code, label) {
            return self.replace(label.len(), "");
        }
        self.change(|area| match (key.code, key.modifiers) {
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => area.delete_line_by_head(),
            // Terminals without the kitty protocol report Ctrl+_ as Ctrl+7.
            (KeyCode::Char('_' | '7' | '-'), KeyModifiers::CONTROL) => area.undo(),
            (KeyCode::Enter | KeyCode::Tab, _) | (KeyCode::Char('j' | 'm' | 'v'), KeyModifiers::CONTROL) => false,
            _ => area.input(key),
        });
    }

    /// Moves one row up or down, and returns whether there was one.
    pub fn step(&mut self, direction: CursorMove) -> bool {
        let before = self.area.screen_cursor().row;
        self.area.move_cursor(direction);
        self.area.screen_cursor().row != before
    }

    /// The rows that the text needs at this width, up to `most`.
    pub fn height(&mut self, width: u16, most: u16) -> u16 {
        if self.bytes() > usize::from(width) * usize::from(most) || self.area.lines().len() > usize::from(most) {
            return most;
        }
        // The text area tells no row count and never scrolls back by itself, so the cursor visits both ends.
        let cursor = self.area.cursor();
        let is_scrolled = self.area.scroll_offset().0 > 0;
        if self.width != width {
            self.wrap_to(width, most);
        }
        self.area.move_cursor(CursorMove::Jump(u16::MAX, u16::MAX));
        let rows = self.area.screen_cursor().row + 1;
        if is_scrolled && rows <= usize::from(most) {
            self.area.move_cursor(CursorMove::Jump(0, 0));
            self.wrap_to(width, most);
        }
        self.area.move_cursor(CursorMove::Jump(cursor.0 as u16, cursor.1 as u16));
        rows.min(most.into()) as u16
    }

    /// Draws the text, and returns where the cursor is.
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Option<Position> {
        let text = text_area(area);
        if text.is_empty() {
            return None;
        }
        self.width = area.width;
        self.area.render(text, buffer);
        let cursor = self.area.screen_cursor();
        let top = self.area.scroll_offset().0;
        let row = (cursor.row as u16).saturating_sub(top).min(area.height - 1);
        Some(Position::new(area.x + (cursor.col as u16).min(text.width), area.y + row))
    }

    fn wrap_to(&mut self, width: u16, height: u16) {
        let area = Rect::new(0, 0, width, height);
        self.draw(area, &mut Buffer::empty(area));
    }
}

/// Terminals paste a line end as a carriage return.
fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The last column is kept for the cursor after a full row.
fn text_area(area: Rect) -> Rect {
    Rect { width: area.width.saturating_sub(1), ..area }
}
