//! Finds text in a transcript, folded or not. Only items whose source text has a match are laid out.

use ratatui::{buffer::Buffer, layout::Rect, style::Style, text::Line};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{
    item::{ItemKind, TranscriptItem},
    layout::{BODY, HEAD, RowAddress, TranscriptLayout},
};
use crate::tui::text;

pub struct Search {
    pub query: String,
    pattern: Regex,
    /// The row of the current match.
    pub place: Option<RowAddress>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SearchDirection {
    Older,
    Newer,
}

impl SearchDirection {
    fn order(self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).map(move |step| if self == Self::Newer { step } else { count - 1 - step })
    }
}

impl Search {
    /// The query is plain text, and its case counts only if it has a capital.
    pub fn new(query: &str) -> Option<Self> {
        let mut builder = RegexBuilder::new(&regex::escape(query));
        let pattern = builder.case_insensitive(!query.contains(char::is_uppercase)).build().ok()?;
        if query.is_empty() { None } else { Some(Self { query: query.into(), pattern, place: None }) }
    }

    /// Moves to the next row with a match, round the end if need be, and unfolds its item.
    pub fn advance(&mut self, layout: &mut TranscriptLayout, direction: SearchDirection) -> Option<RowAddress> {
        let count = layout.feed.items.len();
        let from = self.place;
        let mut first_beyond = |from: Option<RowAddress>| {
            let is_beyond = |place: &RowAddress| {
                from.is_none_or(|from| (*place > from) == (direction == SearchDirection::Newer) && *place != from)
            };
            let reaches =
                |item: &usize| from.is_some_and(|from| from.item == *item) || is_beyond(&RowAddress::start_of(*item));
            direction.order(count).filter(reaches).find_map(|item| self.find_in(layout, item, direction, is_beyond))
        };
        self.place = first_beyond(from).or_else(|| from.and_then(|_| first_beyond(None)));
        self.place
    }

    fn find_in(
        &self,
        layout: &mut TranscriptLayout,
        index: usize,
        direction: SearchDirection,
        is_beyond: impl Fn(&RowAddress) -> bool,
    ) -> Option<RowAddress> {
        let item = &mut layout.feed.items[index];
        if !self.occurs_in(item) {
            return None;
        }
        item.unfolded |= self.pattern.is_match(item.document().text());
        let is_open = item.unfolded;
        for part in direction.order(layout.part_count(index)) {
            let in_source = match part.checked_sub(BODY) {
                Some(piece) => self.pattern.is_match(layout.feed.items[index].document().source(piece)),
                None => part == HEAD && !is_open,
            };
            if part != HEAD && !in_source {
                continue;
            }
            let lines = layout.part(index, part);
            let mut found: Vec<_> =
                direction.order(lines.len()).filter(|line| self.pattern.is_match(&lines[*line].to_string())).collect();
            // Wrapping, markup or a cut may hide the match; its part is then the nearest thing to show.
            if found.is_empty() && in_source {
                found.push(0);
            }
            if let Some(place) = found.into_iter().map(|line| RowAddress { item: index, part, line }).find(&is_beyond) {
                return Some(place);
            }
        }
        None
    }

    fn occurs_in(&self, item: &TranscriptItem) -> bool {
        match &item.kind {
            ItemKind::Call(call) => {
                self.occurs_in_value(&call.request().input)
                    || self.pattern.is_match(&call.request().name)
                    || call.result().is_some_and(|result| self.pattern.is_match(&result.content.text()))
            }
            _ => self.pattern.is_match(&item.source()),
        }
    }

    fn occurs_in_value(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.pattern.is_match(text),
            Value::Array(values) => values.iter().any(|value| self.occurs_in_value(value)),
            Value::Object(fields) => fields.values().any(|value| self.occurs_in_value(value)),
            _ => false,
        }
    }

    /// Marks the matches in a line that was drawn in this row.
    pub fn mark(&self, line: &Line, row: Rect, buffer: &mut Buffer, style: Style) {
        let shown = line.to_string();
        for found in self.pattern.find_iter(&shown) {
            let before = text::width(&shown[..found.start()]);
            let width = text::width(found.as_str());
            let cells = Rect { x: row.x.saturating_add(before as u16), width: width as u16, ..row };
            buffer.set_style(cells.intersection(row), style);
        }
    }
}
