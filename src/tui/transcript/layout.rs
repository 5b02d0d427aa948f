//! Finds the rows around a place in a transcript. Nothing else is laid out, so its length costs nothing.

use std::{collections::VecDeque, rc::Rc};

use ratatui::text::{Line, Span};

use super::{
    feed::ItemFeed,
    head::head,
    item::{Folded, ItemKind, TranscriptItem},
};
use crate::{
    session::{AgentId, Content, Origin, format},
    tui::{keys::KeyAction, pane::ViewContext, text},
};

/// An item's parts are the blank line above it, its head, and then its preview or the pieces of its text.
pub const HEAD: usize = 1;
pub const BODY: usize = 2;
/// How many items keep their layout once out of view.
const LAYOUTS_KEPT: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowAddress {
    pub item: usize,
    pub part: usize,
    pub line: usize,
}

impl RowAddress {
    pub fn start_of(item: usize) -> Self {
        Self { item, part: 0, line: 0 }
    }
}

pub struct TranscriptRow {
    pub place: RowAddress,
    lines: Rc<[Line<'static>]>,
}

/// What stands to the left of an item's text.
#[derive(PartialEq)]
enum Margin {
    None,
    Prompt,
    Rail,
}

pub struct TranscriptLayout<'a> {
    pub feed: &'a mut ItemFeed,
    /// The items that hold a layout, oldest first.
    pub laid_out: &'a mut VecDeque<usize>,
    pub owner: &'a AgentId,
    pub width: usize,
    pub ctx: &'a ViewContext<'a>,
    /// Whether any row so far still waits for its highlighting.
    pub settling: bool,
}

impl TranscriptLayout<'_> {
    /// Up to `count` rows, from this place on.
    pub fn rows_from(&mut self, from: RowAddress, count: usize) -> Vec<TranscriptRow> {
        let mut rows = Vec::new();
        for item in from.item..self.feed.items.len() {
            for part in if item == from.item { from.part } else { 0 }..self.part_count(item) {
                let lines = self.part(item, part);
                let first = if (item, part) == (from.item, from.part) { from.line } else { 0 };
                let row = |line| TranscriptRow { place: RowAddress { item, part, line }, lines: lines.clone() };
                rows.extend((first..lines.len()).take(count - rows.len()).map(row));
                if rows.len() == count {
                    return rows;
                }
            }
        }
        rows
    }

    /// Up to `count` rows that end just above this place.
    pub fn rows_before(&mut self, end: RowAddress, count: usize) -> Vec<TranscriptRow> {
        let mut rows = Vec::new();
        'items: for item in (0..self.feed.items.len().min(end.item + 1)).rev() {
            for part in (0..self.part_count(item)).rev().filter(|part| (item, *part) <= (end.item, end.part)) {
                let lines = self.part(item, part);
                let places =
                    (0..lines.len()).rev().map(|line| RowAddress { item, part, line }).filter(|place| *place < end);
                rows.extend(places.take(count - rows.len()).map(|place| TranscriptRow { place, lines: lines.clone() }));
                if rows.len() == count {
                    break 'items;
                }
            }
        }
        rows.reverse();
        rows
    }

    /// A row as it is drawn.
    pub fn line(&self, row: &TranscriptRow) -> Line<'static> {
        let theme = self.ctx.theme;
        let mut line = row.lines[row.place.line].clone();
        match margin(&self.feed.items[row.place.item]) {
            _ if row.place.part < BODY => {}
            Margin::None => {}
            Margin::Rail => line.spans.insert(0, Span::styled("│ ", theme.faint)),
            Margin::Prompt => {
                let is_first = (row.place.part, row.place.line) == (BODY, 0);
                line.spans.insert(0, Span::styled(if is_first { "❯ " } else { "  " }, theme.key));
                line = text::fill(line, self.width, theme.surface);
            }
        }
        line
    }

    pub fn part_count(&mut self, index: usize) -> usize {
        self.remember(index);
        let item = &mut self.feed.items[index];
        match item.folded(self.ctx.session) {
            Folded::Lines(0) if !item.unfolded => BODY,
            Folded::Lines(_) if !item.unfolded => BODY + 1,
            _ => BODY + item.document().piece_count(),
        }
    }

    pub fn part(&mut self, index: usize, part: usize) -> Rc<[Line<'static>]> {
        let items = &mut self.feed.items;
        let is_tight = |item: &TranscriptItem| item.is_slight(self.ctx.session) && !item.unfolded;
        match (part, items[index].folded(self.ctx.session)) {
            (0, _) if index == 0 || is_tight(&items[index - 1]) && items[index].is_slight(self.ctx.session) => {
                Rc::default()
            }
            (0, _) => Rc::new([Line::default()]),
            (HEAD, _) => head(&mut items[index], self.owner, self.width, self.ctx).into(),
            (_, Folded::Lines(count)) if !items[index].unfolded => self.preview(index, count).into(),
            _ => self.piece(index, part - BODY),
        }
    }

    fn piece(&mut self, index: usize, piece: usize) -> Rc<[Line<'static>]> {
        let item = &mut self.feed.items[index];
        let width = self.width.saturating_sub(if margin(item) == Margin::None { 0 } else { 2 });
        let (lines, is_final) = item.document().lines(piece, width, self.ctx.theme);
        self.settling |= !is_final;
        lines
    }

    fn preview(&mut self, index: usize, count: usize) -> Vec<Line<'static>> {
        let pieces = self.feed.items[index].document().piece_count();
        let mut lines = Vec::new();
        // Folding away a line or two would save nothing.
        let most = count + 2;
        for piece in 0..pieces {
            lines.extend(self.piece(index, piece).iter().take(most + 1 - lines.len()).cloned());
            if lines.len() > most {
                lines.truncate(count);
                let text = self.feed.items[index].document().text().trim_end();
                let total = memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1;
                let size =
                    if total > most { format!("{} in all", format::count(total, "line")) } else { "more".into() };
                let key = self.ctx.keys.label(if self.ctx.focused { KeyAction::Right } else { KeyAction::Browse });
                lines.push(Span::styled(format!("… {size} ({key})"), self.ctx.theme.dim).into());
                break;
            }
        }
        lines
    }

    /// Frees the layouts of items that left the screen long ago.
    fn remember(&mut self, index: usize) {
        let item = &self.feed.items[index];
        let is_shown = item.unfolded || item.folded(self.ctx.session) != Folded::Lines(0);
        if item.document.is_none() && is_shown {
            self.laid_out.push_back(index);
        }
        if self.laid_out.len() > LAYOUTS_KEPT {
            let oldest = self.laid_out.pop_front().and_then(|oldest| self.feed.items.get_mut(oldest));
            if let Some(item) = oldest
                && !item.is_streaming()
            {
                item.document = None;
            }
        }
    }
}

fn margin(item: &TranscriptItem) -> Margin {
    match (&item.kind, item.content(), item.origin()) {
        (ItemKind::StreamingText, ..) | (_, Some(Content::Text { .. }), Some(Origin::Model)) => Margin::None,
        (_, Some(Content::Text { .. }), Some(Origin::User)) => Margin::Prompt,
        _ => Margin::Rail,
    }
}
