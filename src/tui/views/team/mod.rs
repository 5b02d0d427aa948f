//! `/team`: the teammates, the tasks with their owners and blockers, and who said what to whom.

mod details;
mod rows;
#[cfg(test)]
mod tests;

use crossterm::event::MouseEventKind;
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    text::Line,
};

use super::{
    parts,
    scroll::{ListCursor, Scroll},
};
use crate::{
    session::{Agent, PeerMessage, Session, Task},
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

const NO_TEAM: &str = "This session has no team.\n\nWith CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1 set, ask for one: \
    \"have three teammates review this branch\". They share a task list and write to each other, and both show here.";
/// From this width the details stand beside the lists, and not below them.
const SIDE_BY_SIDE: u16 = 140;
/// From this height a blank line stands between the lists.
const TALL: u16 = 26;

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Members,
    Tasks,
    Messages,
}

impl Section {
    const ALL: [Self; 3] = [Self::Members, Self::Tasks, Self::Messages];

    fn len(self, session: &Session) -> usize {
        match self {
            Self::Members => session.teammates().len() + 1,
            Self::Tasks => session.tasks.all().len(),
            Self::Messages => session.talk.messages().len(),
        }
    }

    fn item(self, row: usize, session: &Session) -> Option<TeamItem<'_>> {
        match self {
            Self::Members => members(session).nth(row).map(TeamItem::Member),
            Self::Tasks => session.tasks.all().get(row).map(TeamItem::Task),
            Self::Messages => session.talk.messages().get(row).map(TeamItem::Message),
        }
    }
}

#[derive(Clone, Copy)]
enum TeamItem<'a> {
    Member(&'a Agent),
    Task(&'a Task),
    Message(&'a PeerMessage),
}

impl<'a> TeamItem<'a> {
    /// The agent that Enter opens: the member, the task's owner or the message's sender.
    fn agent(self, session: &'a Session) -> Option<&'a Agent> {
        match self {
            Self::Member(agent) => Some(agent),
            Self::Task(task) => session.addressed(task.owner.as_deref()?),
            Self::Message(message) => session.agents.get(message.from),
        }
    }

    fn text_to_copy(self) -> Option<String> {
        match self {
            Self::Member(_) => None,
            Self::Task(task) => Some(format!("{}\n\n{}", task.subject, task.description).trim_end().into()),
            Self::Message(message) => Some(message.text.clone()),
        }
    }
}

/// The lead, and then its teammates.
fn members(session: &Session) -> impl Iterator<Item = &Agent> {
    std::iter::once(session.main()).chain(session.teammates())
}

#[derive(Default)]
pub struct TeamView {
    focus: Section,
    /// The cursor and the area of each section, in the order of `Section::ALL`.
    cursors: [ListCursor; 3],
    areas: [Rect; 3],
    details: Scroll,
    has_visited_tasks: bool,
    /// How many messages there had been at the last frame, and how many of them were still kept.
    seen_messages: (usize, usize),
}

impl TeamView {
    fn selected<'a>(&self, session: &'a Session) -> Option<TeamItem<'a>> {
        self.focus.item(self.cursors[self.focus as usize].selected, session)
    }

    /// Keeps the cursor on the newest message if it was there, and otherwise on the message that it was on.
    fn follow_messages(&mut self, session: &Session) {
        let now = (session.talk.count(), session.talk.messages().len());
        let (count, kept) = std::mem::replace(&mut self.seen_messages, now);
        let selected = &mut self.cursors[Section::Messages as usize].selected;
        if *selected + 1 >= kept {
            *selected = now.1.saturating_sub(1);
        } else {
            *selected = selected.saturating_sub((now.0 - now.1).saturating_sub(count - kept));
        }
    }

    /// The nearest section above or below the focus that has any rows.
    fn neighbour(&self, is_below: bool, session: &Session) -> Option<Section> {
        let (above, below) = Section::ALL.split_at(self.focus as usize);
        let has_rows = |section: &&Section| section.len(session) > 0;
        if is_below { below[1..].iter().find(has_rows).copied() } else { above.iter().rfind(has_rows).copied() }
    }

    fn navigate(&mut self, input: ViewInput, session: &Session) {
        if let ViewInput::Mouse(event) = input {
            let at = Position::new(event.column, event.row);
            let Some(section) = Section::ALL.into_iter().find(|it| self.areas[*it as usize].contains(at)) else {
                return;
            };
            if matches!(event.kind, MouseEventKind::Down(_) | MouseEventKind::ScrollUp | MouseEventKind::ScrollDown) {
                self.focus = section;
            }
        }
        let has_moved = self.cursors[self.focus as usize].handle(input, self.focus.len(session));
        let is_below = match input {
            ViewInput::Key(KeyAction::Right) => true,
            ViewInput::Key(KeyAction::Left) => false,
            ViewInput::Key(KeyAction::Down) if !has_moved => true,
            ViewInput::Key(KeyAction::Up) if !has_moved => false,
            _ => return,
        };
        self.focus = self.neighbour(is_below, session).unwrap_or(self.focus);
    }

    /// Scrolls the first open task to the top of its list, so that completed tasks do not hide the work that is left.
    fn show_open_tasks(&mut self, area: Rect, session: &Session) {
        let tasks = session.tasks.all();
        let cursor = &mut self.cursors[Section::Tasks as usize];
        cursor.selected = tasks.len();
        cursor.visible(tasks.len(), area);
        cursor.selected = tasks.iter().position(Task::is_open).unwrap_or(0);
    }

    /// `gap` is the number of blank lines above each list.
    fn draw_lists(&mut self, mut area: Rect, gap: usize, buffer: &mut Buffer, ctx: &ViewContext) {
        let width = usize::from(area.width);
        let counts = Section::ALL.map(|section| section.len(ctx.session));
        let headings = counts.iter().filter(|count| **count > 0).count() * (1 + gap);
        let heights = share_rows(counts, usize::from(area.height).saturating_sub(headings));
        self.areas = Default::default();
        self.has_visited_tasks |= self.focus == Section::Tasks;
        for section in Section::ALL.into_iter().filter(|section| counts[*section as usize] > 0) {
            let place = section as usize;
            let mut title = rows::title(section, ctx.session);
            if heights[place] < counts[place] {
                title += &format!(" · {} in view", heights[place]);
            }
            let mut head = vec![Line::default(); gap];
            head.push(parts::heading(&title, width, ctx.theme));
            area = parts::draw_top(&head, area, buffer);
            let own = Rect { height: area.height.min(heights[place] as u16), ..area };
            if section == Section::Tasks && !self.has_visited_tasks {
                self.show_open_tasks(own, ctx.session);
            }
            let visible = self.cursors[place].visible(counts[place], own);
            let lines = rows::lines(section, visible, width, ctx);
            if section == self.focus {
                self.cursors[place].draw(&lines, counts[place], buffer, ctx.theme);
            } else {
                text::draw(&lines, own, buffer);
            }
            self.areas[place] = own;
            area = Rect { y: own.bottom(), height: area.height - own.height, ..area };
        }
    }
}

/// Deals rows out to the sections in turn, so that a short one is whole and the long ones share the rest.
fn share_rows(wanted: [usize; 3], mut room: usize) -> [usize; 3] {
    let mut given = [0; 3];
    while room > 0 && given != wanted {
        for place in 0..given.len() {
            if room > 0 && given[place] < wanted[place] {
                given[place] += 1;
                room -= 1;
            }
        }
    }
    given
}

impl View for TeamView {
    fn title(&self, _: &ViewContext) -> String {
        "team".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let (session, theme) = (ctx.session, ctx.theme);
        let area = parts::padded(area);
        if session.teammates().len() == 0 && session.tasks.all().is_empty() && session.talk.count() == 0 {
            return text::draw(&text::wrap_text(NO_TEAM, theme.dim, area.width.into()), area, buffer);
        }
        self.follow_messages(session);
        if self.focus.len(session) == 0 {
            self.focus = Section::Members;
        }
        let area = parts::draw_top(&details::summary(area.width.into(), ctx), area, buffer);
        let gap = usize::from(area.height >= TALL);
        let (lists, details) = if area.width >= SIDE_BY_SIDE {
            parts::split(area, 0, area.width * 2 / 3, buffer, theme)
        } else {
            let wanted: usize = Section::ALL.iter().map(|section| section.len(session) + 1 + gap).sum();
            let lists = Rect { height: wanted.min(usize::from(area.height - area.height / 4)) as u16, ..area };
            let below = Rect { y: lists.bottom(), height: area.height - lists.height, ..area };
            (lists, parts::draw_top(&[Line::styled("─".repeat(area.width.into()), theme.faint)], below, buffer))
        };
        self.draw_lists(lists, gap, buffer, ctx);
        let lines = self.selected(session).map(|item| details::lines(item, details.width.into(), ctx));
        self.details.draw(lines.unwrap_or_default(), details, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let selected = self.selected(ctx.session);
        match input {
            ViewInput::Key(KeyAction::Choose) => {
                let agent = selected.and_then(|item| item.agent(ctx.session));
                return agent.map(|agent| ViewEffect::OpenAgent(agent.id.clone())).into_iter().collect();
            }
            ViewInput::Key(KeyAction::CopyView) => {
                return selected.and_then(TeamItem::text_to_copy).map(ViewEffect::Copy).into_iter().collect();
            }
            _ if self.details.claims(input) => self.details.handle(input),
            _ => {
                self.navigate(input, ctx.session);
                self.details = Scroll::default();
            }
        }
        Vec::new()
    }

    fn offers(&self, action: KeyAction, ctx: &ViewContext) -> bool {
        let selected = self.selected(ctx.session);
        match action {
            KeyAction::Choose => selected.and_then(|item| item.agent(ctx.session)).is_some(),
            KeyAction::CopyView => matches!(selected, Some(TeamItem::Task(_) | TeamItem::Message(_))),
            _ => action.row().context == KeyContext::List || matches!(action, KeyAction::PageUp | KeyAction::PageDown),
        }
    }
}
