//! What sits under the conversation: its todo list, the user's own command, and the prompts that are queued.

use std::borrow::Cow;

use ratatui::text::{Line, Span};

use super::App;
use crate::{
    session::{Todo, TodoStatus, format},
    tui::{keys::KeyAction, text, theme::Theme},
};

const TODO_LINES: usize = 5;
/// With fewer rows than this, the todo list shrinks to its current item in the conversation's frame.
const FEWEST_TODO_ROWS: usize = 5;
const COMMAND_OUTPUT_LINES: usize = 6;
const QUEUE_LINES: usize = 3;

impl App {
    /// The shown agent's todo list and its title. A lead that has none shows its team's tasks.
    pub(super) fn shown_todos(&self) -> (Cow<'_, [Todo]>, &'static str) {
        let agent = self.front.shown();
        if agent.todos.is_empty() && agent.parent.is_none() {
            return (self.front.replica.session.tasks.all().iter().map(Todo::from).collect(), "/team tasks");
        }
        (Cow::Borrowed(&agent.todos), "todo")
    }

    pub(super) fn undertext(&self, width: usize, room: usize, todo_rows: usize) -> Vec<Line<'static>> {
        let ctx = self.view_context();
        let agent = self.front.shown();
        let queued: Vec<_> = self.front.replica.queued.get(&agent.id).into_iter().flatten().chain(&self.kept).collect();
        let shown = queued.len().min(QUEUE_LINES).min(room);
        let skipped = queued.len() - shown;
        let command = self.users_command(width, room - shown);
        let mut lines = Vec::new();
        if self.shows_todos && todo_rows >= FEWEST_TODO_ROWS {
            let (todos, title) = self.shown_todos();
            lines = todo_lines(&todos, title, width, todo_rows.min(room - shown - command.len()), ctx.theme);
        }
        lines.extend(command);
        lines.extend(queued.iter().enumerate().skip(skipped).map(|(place, words)| {
            let label = if queued.len() > 1 { format!("queued {} › ", place + 1) } else { "queued › ".into() };
            let words =
                vec![Span::styled(label, ctx.theme.accent), Span::styled(format::excerpt(words, width), ctx.theme.dim)];
            let mut hint = Vec::new();
            if place + 1 == queued.len() && self.can_take_back() {
                hint.push(Span::styled(format!(" {} edits", ctx.keys.label(KeyAction::Earlier)), ctx.theme.dim));
            }
            text::spread(words, hint, width)
        }));
        if (1..todo_rows).contains(&lines.len()) {
            lines.insert(0, Line::default());
        }
        lines
    }

    /// The `!` command that runs, with its latest output.
    fn users_command(&self, width: usize, room: usize) -> Vec<Line<'static>> {
        let replica = &self.front.replica;
        let theme = &self.shared.theme;
        let running = replica.session.commands.iter().rfind(|command| command.is_users());
        let Some(command) = running.filter(|command| room > 0 && command.agent == self.front.shown().id) else {
            return Vec::new();
        };
        let words = vec![Span::styled("! ", theme.accent), Span::styled(command.command.as_str(), theme.strong)];
        let hint = Span::styled(format!("{} interrupts it", self.shared.keys.label(KeyAction::Back)), theme.dim);
        let mut lines = vec![text::spread(words, vec![hint], width)];
        lines.extend(text::output_lines(replica.output_of(command), COMMAND_OUTPUT_LINES.min(room - 1), width, theme));
        lines
    }

    /// The todo in hand, for the conversation's frame, where the list has too few rows.
    pub(super) fn todo_in_brief(&self, width: usize, todo_rows: usize) -> Option<Line<'static>> {
        let (todos, title) = self.shown_todos();
        let next = todos.iter().find(|todo| todo.status != TodoStatus::Completed)?;
        if !self.shows_todos || todo_rows >= FEWEST_TODO_ROWS {
            return None;
        }
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let words =
            text::truncate(&format!("{title} {done}/{}: {}", todos.len(), next.content), width.saturating_sub(2));
        Some(Line::styled(format!(" {words} "), self.shared.theme.dim))
    }
}

/// The part of the list around the item in hand, until all are done.
fn todo_lines(todos: &[Todo], title: &str, width: usize, room: usize, theme: &Theme) -> Vec<Line<'static>> {
    let Some(next) = todos.iter().position(|todo| todo.status != TodoStatus::Completed) else { return Vec::new() };
    let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
    let heading = [
        Span::styled(format!("{title} {done}/{} ", todos.len()), theme.dim),
        Span::styled("─".repeat(width), theme.faint),
    ];
    let rows = TODO_LINES.min(room.saturating_sub(1));
    let first = next.saturating_sub(usize::from(rows > 2)).min(todos.len().saturating_sub(rows));
    let items = todos.iter().skip(first).take(rows).map(|todo| {
        let (mark, mark_style, style) = match todo.status {
            TodoStatus::Completed => ("✓ ", theme.success, theme.dim),
            TodoStatus::InProgress => ("● ", theme.accent, theme.strong),
            TodoStatus::Pending => ("○ ", theme.dim, theme.text),
        };
        text::fit([Span::styled(mark, mark_style), Span::styled(&todo.content, style)], width)
    });
    std::iter::once(Line::from(heading.to_vec())).chain(items).take(room).collect()
}
