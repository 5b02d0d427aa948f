//! The conversation of any agent: what it was told, said and did.

mod feed;
mod head;
mod item;
mod layout;
mod search;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use crossterm::event::{MouseEvent, MouseEventKind};
use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    text::{Line, Span},
};

use self::{
    feed::ItemFeed,
    item::{Folded, ItemKind},
    layout::{HEAD, RowAddress, TranscriptLayout, TranscriptRow},
    search::{Search, SearchDirection},
};
use super::{
    keys::{KeyAction, KeyContext},
    pane::{View, ViewContext, ViewEffect, ViewInput},
    text,
};
use crate::session::{AgentId, Delta, Entry, Level, Origin, Status, format};

/// Rows for a turn of the wheel, or for a key inside an item that is taller than the pane.
const STEP: usize = 3;
/// Earlier messages are asked for when the top of the screen is this many items from the first that is loaded.
const LOOKAHEAD: usize = 50;

pub struct Transcript {
    agent: AgentId,
    feed: ItemFeed,
    laid_out: VecDeque<usize>,
    /// Where the transcript was last drawn.
    area: Rect,
    /// The first row on the screen, or `None` while it follows the end.
    top: Option<RowAddress>,
    selected: Option<usize>,
    search: Option<Search>,
    /// How many code blocks have been copied from the selected item.
    copied: usize,
    settling: bool,
    /// Whether only the end of the transcript is loaded.
    is_partial: bool,
    /// Whether the user has searched or gone to the top, and so needs all of the transcript.
    needs_all: bool,
}

impl Transcript {
    pub fn new(agent: AgentId) -> Self {
        Self {
            agent,
            feed: ItemFeed::default(),
            laid_out: VecDeque::new(),
            area: Rect::ZERO,
            top: None,
            selected: None,
            search: None,
            copied: 0,
            settling: false,
            is_partial: false,
            needs_all: false,
        }
    }

    /// Replaces the whole transcript, and keeps the same place in view and the same items unfolded.
    pub fn load(&mut self, entries: &[Entry]) {
        let old_count = self.feed.settled();
        let old_feed = std::mem::take(&mut self.feed);
        self.feed.unfolded = old_feed.unfolded;
        self.laid_out.clear();
        for entry in entries {
            self.feed.push(entry);
        }
        let was_partial = std::mem::replace(&mut self.is_partial, entries.first() == Some(&Entry::Omitted));
        let stays_at_start = self.needs_all && self.top == Some(RowAddress::default());
        if (was_partial || self.is_partial) && !stays_at_start {
            // The two copies start at different places, so an item is found by its distance from the end.
            let new_count = self.feed.settled();
            let moved = |item: usize| (item + new_count).checked_sub(old_count).filter(|item| *item < new_count);
            self.top = self.top.and_then(|top| Some(RowAddress { item: moved(top.item)?, ..top }));
            self.selected = self.selected.and_then(moved);
            let pairs = self.feed.items.iter_mut().rev().zip(old_feed.items[..old_count].iter().rev());
            for (item, old) in pairs.filter(|(item, old)| item.unfolded != old.unfolded && item.is_same_as(old)) {
                item.unfolded = old.unfolded;
            }
            if let Some(search) = &mut self.search {
                search.place = search.place.and_then(|place| Some(RowAddress { item: moved(place.item)?, ..place }));
            }
        }
        self.needs_all &= self.is_partial;
    }

    /// Whether the end is in view and nothing earlier is in use, so that the transcript's past can be let go.
    pub fn is_following(&self) -> bool {
        self.top.is_none() && self.search.is_none() && !self.needs_all
    }

    pub fn push(&mut self, entry: &Entry) {
        self.feed.push(entry);
    }

    pub fn delta(&mut self, delta: &Delta) {
        self.feed.delta(delta);
    }

    /// Scrolls to the end, and keeps the end in view as text arrives.
    pub fn follow(&mut self) {
        self.top = None;
        self.selected = None;
        self.search = None;
    }

    fn layout<'a>(&'a mut self, ctx: &'a ViewContext) -> TranscriptLayout<'a> {
        let width = usize::from(self.area.width);
        let owner = &self.agent;
        TranscriptLayout { feed: &mut self.feed, laid_out: &mut self.laid_out, owner, width, ctx, settling: false }
    }

    fn height(&self) -> usize {
        usize::from(self.area.height).max(1)
    }

    /// The rows on the screen. A view that reaches the end follows it from then on.
    fn rows(&mut self, ctx: &ViewContext) -> Vec<TranscriptRow> {
        let top = self.top;
        let height = self.height();
        let end = RowAddress::start_of(self.feed.items.len());
        let mut layout = self.layout(ctx);
        let mut rows = top.map(|top| layout.rows_from(top, height + 1)).unwrap_or_default();
        let reaches_end = rows.len() <= height;
        if reaches_end {
            rows = layout.rows_before(end, height);
        }
        rows.truncate(height);
        self.settling = layout.settling;
        self.top = if reaches_end { None } else { top };
        rows
    }

    fn scroll_up(&mut self, count: usize, ctx: &ViewContext) {
        let Some(top) = self.rows(ctx).first().map(|row| row.place) else { return };
        self.top = Some(self.layout(ctx).rows_before(top, count).first().map_or(top, |row| row.place));
    }

    fn scroll_down(&mut self, count: usize, ctx: &ViewContext) {
        self.top = self.top.and_then(|top| self.layout(ctx).rows_from(top, count + 1).last().map(|row| row.place));
    }

    /// The selected item, which is moved onto the screen if scrolling left it behind.
    fn selection(&mut self, rows: &[TranscriptRow]) -> Option<usize> {
        let mut items = rows.iter().filter(|row| row.place.part >= HEAD).map(|row| row.place.item);
        let first = items.next()?;
        let last = items.next_back().unwrap_or(first);
        Some(*self.selected.insert(self.selected.unwrap_or(last).clamp(first, last)))
    }

    /// Selects the item above, once the selected one has been scrolled through.
    fn step_up(&mut self, ctx: &ViewContext) {
        let rows = self.rows(ctx);
        let Some(selected) = self.selection(&rows) else { return };
        let top = rows[0].place;
        let height = self.height();
        let above = self.layout(ctx).rows_before(top, height + 1);
        let hidden = |item| above.iter().filter(|row| row.place >= RowAddress { item, part: HEAD, line: 0 }).count();
        if hidden(selected) > 0 {
            return self.scroll_up(hidden(selected).min(STEP), ctx);
        }
        let previous = selected.saturating_sub(1);
        self.selected = Some(previous);
        self.copied = 0;
        self.scroll_up(hidden(previous).min(height.div_ceil(2).max(2)), ctx);
    }

    fn step_down(&mut self, ctx: &ViewContext) {
        let rows = self.rows(ctx);
        let Some(selected) = self.selection(&rows) else { return };
        let bottom = rows[rows.len() - 1].place;
        let height = self.height();
        let below = self.layout(ctx).rows_from(bottom, height + 1);
        let hidden = |item| below.iter().skip(1).filter(|row| row.place.item <= item).count();
        if hidden(selected) > 0 {
            return self.scroll_down(hidden(selected).min(STEP), ctx);
        }
        let next = (selected + 1).min(self.feed.items.len() - 1);
        self.selected = Some(next);
        self.copied = 0;
        self.scroll_down(hidden(next).min(height.div_ceil(2).max(2)), ctx);
    }

    /// The item's head stays where it is, or comes into view if it was above.
    fn set_unfolded(&mut self, index: usize, unfolded: bool, ctx: &ViewContext) {
        if self.feed.items[index].folded(ctx.session) != Folded::Whole {
            let head = RowAddress { item: index, part: HEAD, line: 0 };
            self.top = self.rows(ctx).first().map(|row| row.place.min(head));
            self.feed.items[index].unfolded = unfolded;
        }
    }

    /// Leads to the agent that an item is about, or else folds or unfolds it.
    fn enter(&mut self, index: usize, ctx: &ViewContext) -> Vec<ViewEffect> {
        let item = &mut self.feed.items[index];
        let agent = match &mut item.kind {
            ItemKind::Call(call) => call.child(ctx.session, &self.agent),
            _ => match item.origin() {
                Some(Origin::Report { agent, .. }) => ctx.session.agent(agent),
                _ => None,
            },
        };
        let unfolded = !item.unfolded;
        if agent.is_none() {
            self.set_unfolded(index, unfolded, ctx);
        }
        agent.map(|agent| ViewEffect::OpenAgent(agent.id.clone())).into_iter().collect()
    }

    fn copy_code(&mut self, index: usize) -> Vec<ViewEffect> {
        let mut blocks = self.feed.items[index].code_blocks();
        let count = blocks.len();
        if count == 0 {
            return vec![ViewEffect::Toast(Level::Info, "The selected item has no code block".into())];
        }
        let place = self.copied % count;
        self.copied += 1;
        let toast = ViewEffect::Toast(Level::Info, format!("Copied code block {} of {count}", place + 1));
        vec![ViewEffect::Copy(blocks.swap_remove(place)), toast]
    }

    fn find(&mut self, direction: SearchDirection, ctx: &ViewContext) -> Vec<ViewEffect> {
        let Some(mut search) = self.search.take() else { return Vec::new() };
        let Some(place) = search.advance(&mut self.layout(ctx), direction) else {
            if self.is_partial {
                self.search = Some(search);
                let text = "No match so far. Earlier messages are still loading; ask for the next match to search them";
                return vec![ViewEffect::Toast(Level::Info, text.into())];
            }
            return vec![ViewEffect::Toast(Level::Warning, format!("No match for “{}”", search.query))];
        };
        if !self.rows(ctx).iter().any(|row| row.place == place) {
            let lead = self.height() / 3;
            self.top = Some(self.layout(ctx).rows_before(place, lead).first().map_or(place, |row| row.place));
        }
        self.selected = Some(place.item);
        self.copied = 0;
        self.search = Some(search);
        Vec::new()
    }

    fn mouse(&mut self, event: MouseEvent, ctx: &ViewContext) -> Vec<ViewEffect> {
        match event.kind {
            MouseEventKind::ScrollUp => self.scroll_up(STEP, ctx),
            MouseEventKind::ScrollDown => self.scroll_down(STEP, ctx),
            _ => {
                let row = usize::from(event.row.saturating_sub(self.area.y));
                if let Some(place) = self.rows(ctx).get(row).map(|row| row.place) {
                    self.selected = Some(place.item);
                    self.copied = 0;
                    if place.part == HEAD {
                        return self.enter(place.item, ctx);
                    }
                }
            }
        }
        Vec::new()
    }

    fn action(&mut self, action: KeyAction, ctx: &ViewContext) -> Vec<ViewEffect> {
        let page = self.height().saturating_sub(2).max(1);
        let rows = self.rows(ctx);
        let Some(selected) = self.selection(&rows) else { return Vec::new() };
        self.needs_all |= self.is_partial && matches!(action, KeyAction::Top | KeyAction::Search);
        match action {
            KeyAction::PageUp => self.scroll_up(page, ctx),
            KeyAction::PageDown => self.scroll_down(page, ctx),
            KeyAction::Up => self.step_up(ctx),
            KeyAction::Down => self.step_down(ctx),
            KeyAction::Top => (self.top, self.selected) = (Some(RowAddress::default()), Some(0)),
            KeyAction::Bottom => (self.top, self.selected) = (None, None),
            KeyAction::Left | KeyAction::Right => self.set_unfolded(selected, action == KeyAction::Right, ctx),
            KeyAction::Unfold => return self.enter(selected, ctx),
            KeyAction::UnfoldAll => {
                self.feed.unfolded = !self.feed.unfolded;
                for item in &mut self.feed.items {
                    item.unfolded = self.feed.unfolded;
                }
            }
            KeyAction::Copy => return vec![ViewEffect::Copy(self.feed.items[selected].copied())],
            KeyAction::CopyCode => return self.copy_code(selected),
            KeyAction::Search => return vec![ViewEffect::Ask { label: "search".into(), text: String::new() }],
            KeyAction::NextMatch => return self.find(SearchDirection::Older, ctx),
            KeyAction::PreviousMatch => return self.find(SearchDirection::Newer, ctx),
            _ => {}
        }
        Vec::new()
    }

    fn draw_empty(&self, buffer: &mut Buffer, ctx: &ViewContext) {
        let words = match ctx.session.agent(&self.agent).map(|agent| agent.status) {
            _ if !ctx.entries.contains_key(&self.agent) => "Loading the transcript…",
            Some(Status::Queued) => "This agent is queued, and starts once fewer are at work.",
            Some(status) if !status.is_end() => "Nothing has been said yet. It will appear here as it happens.",
            _ => "There is nothing in this transcript.",
        };
        text::draw(&text::wrap_text(words, ctx.theme.dim, self.area.width.into()), self.area, buffer);
    }

    /// Draws the mark that shows there is more below.
    fn draw_more(&self, last_shown: usize, buffer: &mut Buffer, ctx: &ViewContext) {
        let words = match self.feed.items.len() - last_shown - 1 {
            0 => " ↓ more ".into(),
            count => format!(" ↓ {} below ", format::count(count, "item")),
        };
        let width = (text::width(&words) as u16).min(self.area.width);
        let corner = Rect::new(self.area.right() - width, self.area.bottom().saturating_sub(1), width, 1);
        ctx.theme.clear(corner.intersection(self.area), buffer);
        text::draw(&[Line::from(Span::styled(words, ctx.theme.badge))], corner.intersection(self.area), buffer);
    }
}

impl View for Transcript {
    fn title(&self, _: &ViewContext) -> String {
        "transcript".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        self.area = if area.width > 8 { area.inner(Margin::new(1, 0)) } else { area };
        let rows = self.rows(ctx);
        let Some(last) = rows.last() else { return self.draw_empty(buffer, ctx) };
        let selection = if ctx.focused { self.selection(&rows) } else { None };
        let selected = if self.area == area { None } else { selection };
        let layout = self.layout(ctx);
        let lines: Vec<_> = rows.iter().map(|row| layout.line(row)).collect();
        for ((row, line), cells) in rows.iter().zip(&lines).zip(self.area.rows()) {
            if selected == Some(row.place.item) && row.place.part >= HEAD {
                text::draw(&[Span::styled("▎", theme.focus).into()], Rect { x: area.x, width: 1, ..cells }, buffer);
            }
            text::draw([line], cells, buffer);
            if let Some(search) = &self.search {
                let is_current = search.place == Some(row.place);
                search.mark(line, cells, buffer, if is_current { theme.badge } else { theme.found });
            }
        }
        if self.top.is_some() {
            self.draw_more(last.place.item, buffer, ctx);
        }
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        match input {
            ViewInput::Key(action) => return self.action(action, ctx),
            ViewInput::Mouse(event) => return self.mouse(event, ctx),
            ViewInput::Typing(query) => self.search = Search::new(query),
            ViewInput::Typed(query) => {
                self.search = Search::new(query);
                return self.find(SearchDirection::Older, ctx);
            }
            ViewInput::Cancelled => self.search = None,
            ViewInput::Opened => {}
            ViewInput::Closed => (self.selected, self.search) = (None, None),
        }
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Transcript
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        match action {
            KeyAction::NextMatch | KeyAction::PreviousMatch => self.search.is_some(),
            KeyAction::PageUp | KeyAction::PageDown => true,
            _ => matches!(action.row().context, KeyContext::List | KeyContext::Transcript),
        }
    }

    fn agent(&self) -> Option<&AgentId> {
        Some(&self.agent)
    }

    fn needs_earlier(&self, _: &[Entry]) -> bool {
        self.needs_all || self.top.is_some_and(|top| top.item < LOOKAHEAD)
    }

    fn is_settling(&self) -> bool {
        self.settling
    }
}
