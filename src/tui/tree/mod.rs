//! The agent tree and the fork panel: which rows there are, and which is selected.

mod detail;
mod row;
mod visible;

use std::collections::{HashMap, HashSet};

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
    widgets::Widget,
};

pub use detail::{detail_lines, detail_title};
pub use row::status;

use super::{attention::Attention, keys::KeyAction, pane::ViewContext, text};
use crate::session::{Agent, BackgroundCommand, Session};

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

#[derive(Default)]
struct TreeRow {
    /// A place in `Session::agents`.
    agent: usize,
    /// The agent's background command, if the row shows that and not the agent.
    command: Option<BackgroundCommand>,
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
    /// The row of the agent whose question is on show, which the next frame keeps in sight before any other.
    asker: Option<usize>,
    /// The rows that were last drawn, from top to bottom.
    visible: Vec<usize>,
    /// The column headings of those rows, each with its offset from a row's start.
    headings: Vec<(usize, &'static str)>,
    area: Rect,
}

impl Tree {
    pub fn new(kind: TreeKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    /// The selected agent. A row that shows a command has none, so that an agent's keys do not act through that row.
    pub fn selected(&self) -> Option<usize> {
        self.rows.get(self.cursor).filter(|row| row.command.is_none()).map(|row| row.agent)
    }

    pub fn selected_command(&self) -> Option<&BackgroundCommand> {
        self.rows.get(self.cursor)?.command.as_ref()
    }

    /// Marks the rows as stale after an event. Unless they are sorted or filtered, only some events change them.
    pub fn note(&mut self, changes_rows: bool) {
        self.is_fresh &= !changes_rows && self.order == SortOrder::Spawn && self.filter.is_empty();
    }

    /// Moves the selection from a command that has ended to its agent, which lets the command's row go.
    pub fn leave_ended_command(&mut self, session: &Session) {
        if self.selected_command().is_some_and(|command| !session.commands.contains(command)) {
            self.cursor = self.places.get(&self.rows[self.cursor].agent).copied().unwrap_or(0);
            self.is_fresh = false;
        }
    }

    /// Keeps the selection and the folds for a fresh copy of the session, in which agents may have other places.
    pub fn carry_over(&mut self, old: &Session, fresh: &Session) {
        let fresh_place = |place: usize| Some(fresh.agent(&old.agents.get(place)?.id)?.index);
        self.folded = self.folded.iter().filter_map(|place| fresh_place(*place)).collect();
        let selected = std::mem::take(&mut self.rows).into_iter().nth(self.cursor);
        self.rows = Vec::from_iter(selected.and_then(|row| Some(TreeRow { agent: fresh_place(row.agent)?, ..row })));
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
        let Some(row) = self.rows.get(self.cursor) else { return };
        let agent = &session.agents[row.agent];
        let is_command = row.command.is_some();
        let page = usize::from(self.area.height.max(2)) - 1;
        let cursor = match action {
            KeyAction::Up => self.cursor.saturating_sub(1),
            KeyAction::Down => self.cursor + 1,
            KeyAction::PageUp => self.cursor.saturating_sub(page),
            KeyAction::PageDown => self.cursor + page,
            KeyAction::Top => 0,
            KeyAction::Bottom => usize::MAX,
            KeyAction::Left if is_command => self.places[&agent.index],
            KeyAction::Right if is_command => self.cursor,
            KeyAction::Left if !agent.children.is_empty() && self.folded.insert(agent.index) => self.cursor,
            KeyAction::Left => agent.parent.and_then(|parent| self.places.get(&parent).copied()).unwrap_or(self.cursor),
            KeyAction::Right if self.folded.remove(&agent.index) || agent.children.is_empty() => self.cursor,
            KeyAction::Right => self.cursor + 1,
            _ => self.cursor,
        };
        self.is_fresh &= !is_command && !matches!(action, KeyAction::Left | KeyAction::Right);
        self.cursor = cursor.min(self.rows.len() - 1);
        self.is_adrift = false;
    }

    /// Keeps in sight the row of the agent whose question is on show, and leaves the selection alone.
    pub fn show_asker(&mut self, session: &Session, agent: &Agent) {
        self.asker = self.place_of(session, agent);
    }

    /// An agent's row, or the one that it is folded into.
    fn place_of(&self, session: &Session, agent: &Agent) -> Option<usize> {
        session.lineage(agent).find_map(|agent| self.places.get(&agent.index).copied())
    }

    /// Notes that the rows are not on the screen, so that no click reaches them.
    pub fn hide(&mut self) {
        self.area = Rect::ZERO;
    }

    pub fn area(&self) -> Rect {
        self.area
    }

    /// Selects the row at this line of the screen, and returns whether it already was.
    pub fn click(&mut self, line: u16) -> bool {
        let Some(&row) = self.visible.get(usize::from(line.saturating_sub(self.area.y))) else { return false };
        self.is_fresh &= self.selected_command().is_none();
        std::mem::replace(&mut self.cursor, row) == row
    }

    pub fn scroll(&mut self, by: isize) {
        self.top = self.top.saturating_add_signed(by);
        self.is_adrift = true;
    }

    pub fn refresh(&mut self, session: &Session, attention: &Attention) {
        if std::mem::replace(&mut self.is_fresh, true) {
            return;
        }
        let selected = self.rows.get(self.cursor).map(|row| row.agent);
        let selected_command = self.selected_command().cloned();
        let mut commands: Vec<_> = session.commands.iter().filter(|command| !command.is_users()).collect();
        // A selected command keeps its row once it has ended. A stop that was meant for it would hit the next row.
        commands.extend(selected_command.iter().filter(|command| !session.commands.contains(command)));
        commands.sort_by_key(|command| command.started);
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
            let waiting = stack.len();
            if self.folded.contains(&index) && shown.is_none() {
                hidden = children.map(|child| session.subtree(&session.agents[child]).count()).sum();
            } else {
                for (place, child) in arrange(children.collect()).into_iter().rev().enumerate() {
                    let (branch, below) = if place == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
                    stack.push((child, format!("{stem}{branch}"), format!("{stem}{below}")));
                }
            }
            rows.push(TreeRow { agent: index, command: None, guides, hidden });
            let mut own = commands.iter().filter(|command| command.agent == agent.id).peekable();
            while let Some(&command) = own.next() {
                let branch = if own.peek().is_none() && stack.len() == waiting { "└ " } else { "├ " };
                let guides = format!("{stem}{branch}");
                rows.push(TreeRow { agent: index, command: Some(command.clone()), guides, hidden: 0 });
            }
        }
        let agent_rows = rows.iter().enumerate().filter(|(_, row)| row.command.is_none());
        self.places = agent_rows.map(|(place, row)| (row.agent, place)).collect();
        self.rows = rows;
        let followed = match selected_command {
            Some(_) => self.rows.iter().position(|row| row.command == selected_command),
            None => selected.and_then(|agent| self.places.get(&agent).copied()),
        };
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
        self.choose_visible(ctx, attention);
        let visible: Vec<_> = self.visible.iter().map(|&place| &self.rows[place]).collect();
        let table = row::table(&visible, self.kind, usize::from(area.width.saturating_sub(2)), ctx, attention);
        self.headings = table.headings;
        for ((line, &place), cells) in table.lines.iter().zip(&self.visible).zip(area.rows()) {
            let row = &self.rows[place];
            let is_selected = place == self.cursor;
            let mark = match is_selected {
                true if ctx.focused => Span::styled("▌", ctx.theme.accent),
                _ if open == Some(row.agent) && row.command.is_none() => Span::styled("▸", ctx.theme.accent),
                true if place > 0 => Span::styled("▌", ctx.theme.faint),
                _ => Span::raw(" "),
            };
            text::draw([&Line::from(mark)], cells, buffer);
            text::draw([line], Rect { x: cells.x + 1, width: cells.width.saturating_sub(1), ..cells }, buffer);
            if is_selected && ctx.focused {
                buffer.set_style(cells, ctx.theme.selection);
            }
        }
    }

    /// Draws the frame around rows that have been drawn. Its top holds the headings, so that they cost no row.
    pub fn draw_frame(&self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        let title = if self.kind == TreeKind::Forks { "forks" } else { "agents" };
        let mut notes = Vec::new();
        if !self.filter.is_empty() {
            notes.push(format!("/{}", text::truncate(&self.filter, 20)));
        }
        notes.extend(self.order.name().map(String::from));
        if self.visible.len() < self.rows.len() {
            notes.push(format!("{} of {} rows", self.visible.len(), self.rows.len()));
        }
        let mut block = theme.pane(title, ctx.focused);
        if !notes.is_empty() {
            block = block.title_bottom(Line::styled(format!(" {} ", notes.join(" · ")), theme.accent).right_aligned());
        }
        block.render(area, buffer);
        for &(offset, heading) in self.headings.iter().filter(|(offset, _)| *offset > title.len() + 1) {
            let width = heading.len() as u16 + 2;
            let cells = Rect { x: self.area.x + offset as u16, width, height: 1, ..area };
            if !self.visible.is_empty() && cells.right() < area.right() {
                text::draw([&Line::styled(format!(" {heading} "), theme.dim)], cells, buffer);
            }
        }
    }
}
