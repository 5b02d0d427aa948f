//! The agent tree and the fork panel: which rows there are, and which is selected.

mod detail;
mod row;

use std::collections::{HashMap, HashSet};

use ratatui::{buffer::Buffer, layout::Rect, text::Span};

pub use detail::{detail_lines, detail_title};
pub use row::status;

use super::{attention::Attention, keys::KeyAction, pane::ViewContext, text};
use crate::session::{Agent, Session};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TreeKind {
    /// `main` and its descendants, but for its own forks.
    #[default]
    Agents,
    /// Every fork, with its descendants.
    Forks,
}

/// The order of siblings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortOrder {
    #[default]
    Spawn,
    Spend,
    Window,
    Age,
}

impl SortOrder {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Spawn => None,
            Self::Spend => Some("by spend"),
            Self::Window => Some("by window"),
            Self::Age => Some("newest first"),
        }
    }
}

struct TreeRow {
    /// A place in `Session::agents`.
    agent: usize,
    guides: String,
    /// How many descendants a fold hides.
    hidden: usize,
}

#[derive(Default)]
pub struct Tree {
    kind: TreeKind,
    order: SortOrder,
    filter: String,
    folded: HashSet<usize>,
    /// The rows are kept between frames, so that a frame costs only the rows on show.
    rows: Vec<TreeRow>,
    /// The row of each agent that has one.
    places: HashMap<usize, usize>,
    is_fresh: bool,
    /// The selected row, which follows its agent when the rows change.
    cursor: usize,
    top: usize,
    /// Whether the wheel has scrolled the rows away from the cursor.
    is_adrift: bool,
    /// A row that the next frame keeps in sight in place of the cursor.
    guest: Option<usize>,
    area: Rect,
}

impl Tree {
    pub fn new(kind: TreeKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn order(&self) -> SortOrder {
        self.order
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn selected(&self) -> Option<usize> {
        self.rows.get(self.cursor).map(|row| row.agent)
    }

    /// Marks the rows as stale after an event. Unless they are sorted or filtered, only a spawn changes them.
    pub fn note(&mut self, is_spawn: bool) {
        self.is_fresh &= !is_spawn && self.order == SortOrder::Spawn && self.filter.is_empty();
    }

    /// Keeps the selection and the folds for a fresh copy of the session, in which agents may have other places.
    pub fn carry_over(&mut self, old: &Session, fresh: &Session) {
        let fresh_place = |place: usize| Some(fresh.agent(&old.agents.get(place)?.id)?.index);
        self.folded = self.folded.iter().filter_map(|place| fresh_place(*place)).collect();
        let selected = self.selected().and_then(fresh_place);
        self.rows = Vec::from_iter(selected.map(|agent| TreeRow { agent, guides: String::new(), hidden: 0 }));
        self.cursor = 0;
        self.is_fresh = false;
    }

    pub fn set_filter(&mut self, filter: &str) {
        self.filter = filter.trim().to_lowercase();
        self.is_fresh = false;
    }

    pub fn next_order(&mut self) {
        self.order = match self.order {
            SortOrder::Spawn => SortOrder::Spend,
            SortOrder::Spend => SortOrder::Window,
            SortOrder::Window => SortOrder::Age,
            SortOrder::Age => SortOrder::Spawn,
        };
        self.is_fresh = false;
    }

    /// Selects an agent, undoing whatever hides it, and returns whether it belongs here.
    pub fn reveal(&mut self, session: &Session, attention: &Attention, agent: &Agent) -> bool {
        self.refresh(session, attention);
        if !self.places.contains_key(&agent.index) {
            for ancestor in session.lineage(agent) {
                self.folded.remove(&ancestor.index);
            }
            self.set_filter("");
            self.refresh(session, attention);
        }
        let place = self.places.get(&agent.index).copied();
        self.cursor = place.unwrap_or(self.cursor);
        self.is_adrift = false;
        place.is_some()
    }

    /// Moves the selection, or folds or unfolds its row.
    pub fn navigate(&mut self, action: KeyAction, session: &Session) {
        let Some(agent) = self.selected().and_then(|index| session.agents.get(index)) else { return };
        let page = usize::from(self.area.height.max(2)) - 1;
        let cursor = match action {
            KeyAction::Up => self.cursor.saturating_sub(1),
            KeyAction::Down => self.cursor + 1,
            KeyAction::PageUp => self.cursor.saturating_sub(page),
            KeyAction::PageDown => self.cursor + page,
            KeyAction::Top => 0,
            KeyAction::Bottom => usize::MAX,
            KeyAction::Left if !agent.children.is_empty() && self.folded.insert(agent.index) => self.cursor,
            KeyAction::Left => agent.parent.and_then(|parent| self.places.get(&parent).copied()).unwrap_or(self.cursor),
            KeyAction::Right if self.folded.remove(&agent.index) || agent.children.is_empty() => self.cursor,
            KeyAction::Right => self.cursor + 1,
            _ => self.cursor,
        };
        self.is_fresh &= !matches!(action, KeyAction::Left | KeyAction::Right);
        self.cursor = cursor.min(self.rows.len() - 1);
        self.is_adrift = false;
    }

    /// Brings into sight an agent's row, or the one that it is folded into, and leaves the selection alone.
    pub fn show(&mut self, session: &Session, agent: &Agent) {
        self.guest = session.lineage(agent).find_map(|agent| self.places.get(&agent.index).copied());
    }

    pub fn area(&self) -> Rect {
        self.area
    }

    /// Selects the row at this line of the screen, and returns whether it already was.
    pub fn click(&mut self, line: u16) -> bool {
        let row = self.top + usize::from(line.saturating_sub(self.area.y));
        row < self.rows.len() && std::mem::replace(&mut self.cursor, row) == row
    }

    pub fn scroll(&mut self, by: isize) {
        self.top = self.top.saturating_add_signed(by);
        self.is_adrift = true;
    }

    /// Which rows are on show, if not all.
    pub fn extent(&self) -> Option<String> {
        let last = (self.top + usize::from(self.area.height)).min(self.rows.len());
        if last <= self.top || last - self.top >= self.rows.len() {
            return None;
        }
        Some(format!("{}-{last} of {}", self.top + 1, self.rows.len()))
    }

    pub fn refresh(&mut self, session: &Session, attention: &Attention) {
        if std::mem::replace(&mut self.is_fresh, true) {
            return;
        }
        let selected = self.selected();
        let shown = self.matches(session, attention);
        let arrange = |mut places: Vec<usize>| {
            places.retain(|&index| shown.as_ref().is_none_or(|shown| shown[index]));
            places.sort_by(|&one, &other| {
                self.weight(&session.agents[other]).total_cmp(&self.weight(&session.agents[one]))
            });
            places
        };
        let roots = match self.kind {
            TreeKind::Agents => vec![0],
            TreeKind::Forks => arrange(session.agents.iter().filter(|it| it.is_fork()).map(|it| it.index).collect()),
        };
        let is_listed_apart = |child: &Agent| child.is_fork() && (self.kind == TreeKind::Forks || child.depth == 1);
        let mut rows = Vec::new();
        // Each entry holds its own guides, and those that its children continue.
        let mut stack: Vec<_> = roots.into_iter().rev().map(|root| (root, String::new(), String::new())).collect();
        while let Some((index, guides, stem)) = stack.pop() {
            let agent = &session.agents[index];
            let children = agent.children.iter().copied().filter(|&child| !is_listed_apart(&session.agents[child]));
            let mut hidden = 0;
            if self.folded.contains(&index) && shown.is_none() {
                hidden = children.map(|child| session.subtree(&session.agents[child]).count()).sum();
            } else {
                for (place, child) in arrange(children.collect()).into_iter().rev().enumerate() {
                    let (branch, below) = if place == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
                    stack.push((child, format!("{stem}{branch}"), format!("{stem}{below}")));
                }
            }
            rows.push(TreeRow { agent: index, guides, hidden });
        }
        self.places = rows.iter().enumerate().map(|(place, row)| (row.agent, place)).collect();
        self.rows = rows;
        let followed = selected.and_then(|agent| self.places.get(&agent).copied());
        self.cursor = followed.unwrap_or(self.cursor).min(self.rows.len().saturating_sub(1));
    }

    /// With a filter, whether each agent matches it or leads to one that does. An agent that needs the user always matches.
    fn matches(&self, session: &Session, attention: &Attention) -> Option<Vec<bool>> {
        if self.filter.is_empty() {
            return None;
        }
        let mut shown = vec![false; session.agents.len()];
        for agent in session.agents.iter().rev() {
            let alarms: Vec<_> = attention.alarms_of(agent).iter().map(|alarm| alarm.kind.name()).collect();
            let name = agent.spawn.name.as_deref().unwrap_or("");
            let words = [&agent.label(), name, agent.status.name(), agent.model(), &alarms.join(" ")];
            let words = words.join(" ").to_lowercase();
            shown[agent.index] |=
                attention.needs_user(agent) || self.filter.split_whitespace().all(|word| words.contains(word));
            if let Some(parent) = agent.parent {
                shown[parent] |= shown[agent.index];
            }
        }
        Some(shown)
    }

    /// The figure that siblings are sorted by, the largest first.
    fn weight(&self, agent: &Agent) -> f64 {
        match self.order {
            SortOrder::Spawn => 0.0,
            // Agents without a price are ordered by tokens, below every agent that has a price.
            SortOrder::Spend => agent.subtree.cost_usd().unwrap_or(-1.0 / (agent.subtree.usage.total() + 1) as f64),
            SortOrder::Window => agent.window_share(),
            SortOrder::Age => agent.index as f64,
        }
    }

    /// `open` is the agent whose transcript is on show.
    pub fn draw(
        &mut self,
        area: Rect,
        buffer: &mut Buffer,
        ctx: &ViewContext,
        attention: &Attention,
        open: Option<usize>,
    ) {
        self.area = area;
        let height = usize::from(area.height);
        let row = self.guest.take().unwrap_or(self.cursor);
        if !self.is_adrift {
            self.top = self.top.min(row).max((row + 1).saturating_sub(height));
        }
        self.top = self.top.min(self.rows.len().saturating_sub(height));
        let visible = &self.rows[self.top..(self.top + height).min(self.rows.len())];
        let lines = row::lines(visible, self.kind, usize::from(area.width.saturating_sub(2)), ctx, attention);
        for (offset, ((line, row), place)) in lines.into_iter().zip(visible).zip(area.rows()).enumerate() {
            let is_selected = ctx.focused && self.top + offset == self.cursor;
            let mark = match (is_selected, open == Some(row.agent)) {
                (true, _) => "▌",
                (_, true) => "▸",
                _ => " ",
            };
            text::draw(&text::hang(Span::styled(mark, ctx.theme.accent), vec![line]), place, buffer);
            if is_selected {
                buffer.set_style(place, ctx.theme.selection);
            }
        }
    }
}
