//! The rows of the team view's three lists.

use std::ops::Range;

use ratatui::text::{Line, Span};

use super::{Section, members};
use crate::{
    session::{Agent, PeerMessage, Session, Status, Task, TodoStatus, format},
    tui::{
        pane::ViewContext,
        text,
        views::{
            parts,
            table::{Column, ColumnTable},
        },
    },
};

/// A name longer than this is cut, so that one long name does not push every row's words aside.
const NAME_CELLS: usize = 16;

pub fn title(section: Section, session: &Session) -> String {
    match section {
        Section::Members => "Members".into(),
        Section::Tasks => {
            let all = session.tasks.all().len();
            format!("Tasks · {} of {all} done", all - session.tasks.open().count())
        }
        Section::Messages => match (session.talk.count(), session.talk.messages().len()) {
            (count, kept) if kept < count => format!("Messages · the last {kept} of {count}"),
            (count, _) => format!("Messages · {count}"),
        },
    }
}

pub fn lines(section: Section, visible: Range<usize>, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let session = ctx.session;
    let names = members(session).map(|agent| text::width(agent.address())).max().unwrap_or(0).min(NAME_CELLS);
    match section {
        Section::Members => {
            let table = member_table(names, width);
            members(session).take(visible.end).skip(visible.start).map(|agent| member(agent, &table, ctx)).collect()
        }
        Section::Tasks => {
            let table = task_table(session, names, width);
            session.tasks.all()[visible].iter().map(|one| task(one, &table, ctx)).collect()
        }
        Section::Messages => {
            let table = message_table(session, width);
            session.talk.messages().range(visible).map(|one| message(one, &table, ctx)).collect()
        }
    }
}

/// A member's name in its colour. A name that no agent has yet is plain.
pub fn name(name: &str, ctx: &ViewContext) -> Span<'static> {
    Span::styled(name.to_owned(), ctx.session.addressed(name).map_or(ctx.theme.text, |agent| ctx.theme.agent(agent)))
}

fn member_table(names: usize, width: usize) -> ColumnTable<7> {
    let columns = [
        Column::words("", names, 0),
        Column::words("", 15, 4),
        Column::words("", 13, 0),
        Column::words("", 18, 1).up_to(200),
        Column::figure("", 8, 2),
        Column::figure("", 9, 5),
        Column::figure("", 7, 3),
    ];
    ColumnTable::new(columns, width)
}

fn member(agent: &Agent, table: &ColumnTable<7>, ctx: &ViewContext) -> Line<'static> {
    let theme = ctx.theme;
    let mut own = ctx.session.tasks.open().filter(|task| task.is_owned_by(agent.address()));
    let work = match own.find(|task| task.status == TodoStatus::InProgress) {
        Some(task) => {
            Line::styled(format!("#{} {}", task.id, task.active_form.as_ref().unwrap_or(&task.subject)), theme.text)
        }
        None => Line::styled(agent.spawn.description.clone(), theme.dim),
    };
    let unread = match agent.unread_messages.len() {
        0 => String::new(),
        count => format!("{count} unread"),
    };
    // A teammate's cost has its subagents' in it. The lead's subtree is the whole team, which the summary gives.
    let (role, spend) =
        if agent.parent.is_some() { (agent.spawn.agent_type.as_str(), &agent.subtree) } else { ("", &agent.spend) };
    table.row([
        name(agent.address(), ctx).into(),
        Line::styled(role, theme.dim),
        status(agent, ctx).into(),
        work,
        Line::styled(unread, theme.warning),
        Line::styled(format::window(agent), theme.dim),
        Line::styled(format::spend(spend), theme.text),
    ])
}

/// A live lead between two turns is idle, as its teammates are.
fn status(agent: &Agent, ctx: &ViewContext) -> Span<'static> {
    if agent.parent.is_none() && agent.status == Status::Done && ctx.session.open {
        return Span::styled("○ idle", ctx.theme.dim);
    }
    parts::status(agent, ctx.theme)
}

fn task_table(session: &Session, names: usize, width: usize) -> ColumnTable<4> {
    let tasks = session.tasks.all();
    let ids = tasks.iter().map(|task| text::width(&task.id)).max().unwrap_or(0).min(NAME_CELLS);
    let subjects = tasks.iter().map(|task| text::width(&task.subject)).max().unwrap_or(0);
    let columns = [
        Column::words("", ids + 3, 0),
        Column::words("", subjects.min(16), 0).up_to(subjects),
        Column::words("", names, 0),
        Column::words("", 13, 1).up_to(20),
    ];
    ColumnTable::new(columns, width)
}

fn task(task: &Task, table: &ColumnTable<4>, ctx: &ViewContext) -> Line<'static> {
    let theme = ctx.theme;
    let is_blocked = !ctx.session.tasks.blockers(task).is_empty();
    let (mark, style) = match task.status {
        TodoStatus::Completed => (Span::styled("✓", theme.success), theme.dim),
        TodoStatus::InProgress => (Span::styled("●", theme.accent), theme.strong),
        TodoStatus::Pending if is_blocked => (Span::styled("◌", theme.dim), theme.dim),
        TodoStatus::Pending => (Span::styled("○", theme.text), theme.text),
    };
    table.row([
        vec![mark, Span::styled(format!(" #{}", task.id), theme.dim)].into(),
        Line::styled(task.subject.as_str(), style),
        task.owner.as_deref().map(|owner| name(owner, ctx)).unwrap_or_default().into(),
        task_state(task, ctx).into(),
    ])
}

/// What keeps a task from being done. A task in progress whose owner is not working says so, as it would look alive.
pub fn task_state(task: &Task, ctx: &ViewContext) -> Span<'static> {
    let theme = ctx.theme;
    let blockers = ctx.session.tasks.blockers(task);
    let owner = task.owner.as_deref().and_then(|name| ctx.session.addressed(name));
    match (task.status, owner) {
        (TodoStatus::Completed, _) => Span::styled("done", theme.dim),
        _ if !blockers.is_empty() => Span::styled(format!("blocked by #{}", blockers.join(", #")), theme.warning),
        (TodoStatus::InProgress, Some(owner)) if owner.is_idle() => Span::styled("owner idle", theme.warning),
        (TodoStatus::InProgress, Some(owner)) if owner.spawn.teammate && !owner.is_at_work() => {
            Span::styled("owner gone", theme.warning)
        }
        (TodoStatus::InProgress, _) => Span::styled("in progress", theme.accent),
        (TodoStatus::Pending, _) => Span::styled(if task.owner.is_some() { "assigned" } else { "free" }, theme.dim),
    }
}

fn message_table(session: &Session, width: usize) -> ColumnTable<3> {
    let cells = |index: usize| text::width(session.agents[index].address()).min(NAME_CELLS);
    let routes = session.talk.messages().iter().map(|message| cells(message.from) + 3 + cells(message.to)).max();
    let columns =
        [Column::figure("", 7, 1), Column::words("", routes.unwrap_or(0), 0), Column::words("", 16, 0).up_to(400)];
    ColumnTable::new(columns, width)
}

fn message(message: &PeerMessage, table: &ColumnTable<3>, ctx: &ViewContext) -> Line<'static> {
    let theme = ctx.theme;
    let mut words = Vec::new();
    if message.is_unread {
        words.push(Span::styled("unread: ", theme.warning));
    }
    if message.is_report {
        words.push(Span::styled(if message.text.trim().is_empty() { "went idle" } else { "report: " }, theme.dim));
    }
    words.push(Span::styled(format::excerpt(&message.text, table.width_of(2) + 1), theme.text));
    table.row([Line::styled(parts::age(message.at, ctx.now), theme.dim), route(message, ctx).into(), words.into()])
}

/// A message's sender and addressee, such as `alice → bob`.
pub fn route(message: &PeerMessage, ctx: &ViewContext) -> Vec<Span<'static>> {
    let named = |index: usize| {
        let agent = &ctx.session.agents[index];
        Span::styled(text::truncate(agent.address(), NAME_CELLS), ctx.theme.agent(agent))
    };
    vec![named(message.from), Span::styled(" → ", ctx.theme.dim), named(message.to)]
}
