//! The lines around the panes: hints, notices, todos, what is queued, and the price of a fork.

use ratatui::text::{Line, Span};

use super::{App, Focus};
use crate::protocol::Capability;
use crate::{
    session::{Agent, Level, Millis, Surcharges, Todo, TodoStatus, Usage, format},
    tui::{
        FirstScreen, available,
        keys::{KeyAction, KeyContext, ROWS},
        pane::ViewContext,
        slash::{self, SlashAction},
        text,
    },
};

const NOTICE_LINES: usize = 4;
const TODO_LINES: usize = 5;
/// With fewer rows than this, the todo list shrinks to its current item in the conversation's frame.
const FEWEST_TODO_ROWS: usize = 5;
const COMMAND_OUTPUT_LINES: usize = 6;
const QUEUE_LINES: usize = 3;
/// How long the API keeps a prompt in its cache.
const CACHE_LIFE: Millis = 5 * 60_000;

impl App {
    /// The foot of the screen: a notice if there is one, or else the keys on offer.
    pub(super) fn foot(&self, width: usize) -> Vec<Line<'static>> {
        let theme = &self.shared.theme;
        let (Some(notice), None) = (&self.notice, self.prefix) else {
            return vec![self.hints(width)];
        };
        let (mark, style) = match notice.level {
            Level::Info => ("● ", theme.accent),
            Level::Warning => ("▲ ", theme.warning),
            Level::Error => ("✗ ", theme.error),
        };
        let mut lines = text::wrap_text(&notice.text, style, width.saturating_sub(2));
        if lines.len() > NOTICE_LINES {
            let more = format!("… and {} more lines", lines.len() - NOTICE_LINES + 1);
            lines.splice(NOTICE_LINES - 1.., [Line::styled(more, theme.dim)]);
        }
        text::hang(Span::styled(mark, style), lines)
    }

    /// As many hints as fit, in the key table's order, with the help always at the end.
    fn hints(&self, width: usize) -> Line<'static> {
        let context = self.context();
        let keys = &self.shared.keys;
        let theme = &self.shared.theme;
        let hint =
            |key: String, word: &str| [Span::styled(key, theme.key), Span::styled(format!(" {word}"), theme.dim)];
        let mut spans = Vec::new();
        let offered: Vec<_> = match self.prefix {
            Some(prefix) => {
                spans.push(Span::styled(format!("{prefix:#} …"), theme.strong));
                let rest = keys.after(context, prefix).into_iter().filter(|(action, _)| self.offers(*action));
                rest.map(|(action, stroke)| (format!("{stroke:#}"), self.word(action).unwrap_or(action.row().name)))
                    .collect()
            }
            None => {
                let rows =
                    context.chain().into_iter().flat_map(|context| ROWS.iter().filter(move |it| it.context == context));
                let mut actions: Vec<_> = rows
                    .map(|row| row.action)
                    .filter(|action| *action != KeyAction::Help && self.is_hinted(*action))
                    .collect();
                // The way out, and at the prompt the way to the agents, matter most.
                actions.sort_by_key(|action| match action {
                    KeyAction::ResumeAll => 0,
                    KeyAction::Back if context != KeyContext::Agents => 0,
                    KeyAction::CycleMode | KeyAction::Sessions => 2,
                    KeyAction::Board => 3,
                    KeyAction::CopyReport | KeyAction::Sort | KeyAction::Filter | KeyAction::Timeline => 2,
                    KeyAction::StopAll | KeyAction::PauseAll if context != KeyContext::Prompt => 3,
                    _ => 1,
                });
                actions.into_iter().filter_map(|action| Some((keys.label(action), self.word(action)?))).collect()
            }
        };
        let mut help = Vec::new();
        if self.prefix.is_none() && self.offers(KeyAction::Help) {
            help.extend(hint(keys.label(KeyAction::Help), "help"));
        }
        let between = if width < 100 { "  " } else { "   " };
        let room = width.saturating_sub(text::spans_width(&help) + 2);
        for (key, word) in offered.into_iter().filter(|(key, _)| !key.is_empty()) {
            let gap = if spans.is_empty() { "" } else { between };
            let hint = hint(key, word);
            if text::spans_width(&spans) + gap.len() + text::spans_width(&hint) > room {
                break;
            }
            spans.push(gap.into());
            spans.extend(hint);
        }
        text::spread(spans, help, width)
    }

    fn is_hinted(&self, action: KeyAction) -> bool {
        let context = self.context();
        let row = action.row();
        let is_beside_the_point = match context {
            KeyContext::Prompt => false,
            KeyContext::Agents | KeyContext::Question => {
                matches!(action, KeyAction::Browse | KeyAction::Sessions | KeyAction::Board)
            }
            KeyContext::Completion => row.context != context && action != KeyAction::Back,
            _ => {
                row.context == KeyContext::Anywhere
                    && !matches!(action, KeyAction::Back | KeyAction::NextTab | KeyAction::Answer)
            }
        };
        !row.hint.is_empty() && !is_beside_the_point && self.offers(action)
    }

    /// The table's word for an action, or a more exact one for what it would do now.
    fn word(&self, action: KeyAction) -> Option<&'static str> {
        let tab = &self.front;
        let context = self.context();
        let main = tab.replica.session.main();
        Some(match action {
            KeyAction::Back
                if context == KeyContext::Prompt
                    && tab.conversation.opened.is_none()
                    && !self.prompt.is_searching() =>
            {
                return if self.is_in_turn() { Some("interrupt") } else { None };
            }
            KeyAction::Yes if self.is_asking_to_quit() => "stop and quit",
            KeyAction::No if self.is_asking_to_quit() => "quit and leave running",
            KeyAction::Back if matches!(context, KeyContext::Field | KeyContext::Confirm) => "cancel",
            KeyAction::Back if context == KeyContext::Question => "later",
            KeyAction::Back if self.has_no_way_back() => return None,
            KeyAction::Allow if self.asking().questions.in_view_since().is_none() => return None,
            KeyAction::Answer if self.focus == Focus::Question => return None,
            KeyAction::FocusNext => match self.focus {
                Focus::Agents if tab.forks.len() > 0 => "forks",
                Focus::Agents | Focus::Forks => "prompt",
                _ => "agents",
            },
            KeyAction::Open if self.selected_command().is_some() => "output",
            KeyAction::Zoom if self.is_zoomed => "unzoom",
            KeyAction::Pause if self.selected().is_some_and(|agent| self.is_paused(agent)) => "unpause",
            KeyAction::PauseAll if self.is_paused(main) => "unpause all",
            _ if let Some(word) = self.top_pane().hint(action, &self.view_context()) => word,
            _ => return Some(action.row().hint).filter(|hint| !hint.is_empty()),
        })
    }

    /// What sits under the conversation: its todo list, the user's own command, and what was typed but is not read yet.
    pub(super) fn undertext(&self, width: usize, room: usize, todo_rows: usize) -> Vec<Line<'static>> {
        let ctx = self.view_context();
        let agent = self.front.shown();
        let queued: Vec<_> = self.front.replica.queued.get(&agent.id).into_iter().flatten().chain(&self.kept).collect();
        let shown = queued.len().min(QUEUE_LINES).min(room);
        let skipped = queued.len() - shown;
        let command = self.users_command(width, room - shown);
        let mut lines = Vec::new();
        if self.shows_todos && todo_rows >= FEWEST_TODO_ROWS {
            lines = todos(agent, width, todo_rows.min(room - shown - command.len()), &ctx);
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
        let todos = &self.front.shown().todos;
        let next = todos.iter().find(|todo| todo.status != TodoStatus::Completed)?;
        if !self.shows_todos || todo_rows >= FEWEST_TODO_ROWS {
            return None;
        }
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let words = text::truncate(&format!("todo {done}/{}: {}", todos.len(), next.content), width.saturating_sub(2));
        Some(Line::styled(format!(" {words} "), self.shared.theme.dim))
    }

    /// While `/subtask` is being typed: what the fork would inherit, and what its first request would cost.
    pub(super) fn fork_estimate(&self) -> Option<String> {
        let (name, _) = slash::split(self.prompt.editor.first_line())?;
        slash::find(name, &self.front.replica.catalog)
            .filter(|command| command.action == SlashAction::Subtask && self.front.replica.can(Capability::Fork))?;
        let main = self.front.replica.session.main();
        let Some(last) = main.turn_bills().next_back() else { return Some("↳ no tokens to inherit yet".into()) };
        let reply = if main.window_estimated { 0 } else { last.usage.output_tokens };
        let is_warm = !main.window_estimated
            && last.usage.prompt() > last.usage.input_tokens
            && self.shared.now < main.last_event + CACHE_LIFE;
        let (tokens, cached) = (main.window_tokens + reply, if is_warm { main.window_tokens } else { 0 });
        let usage =
            Usage { cache_read_input_tokens: cached, cache_creation_input_tokens: tokens - cached, ..Usage::default() };
        let price = self.shared.options.preferences.models.cost(&main.profile.model, &usage, Surcharges::default());
        let price = price.map_or("no known price".into(), |usd| format!("about {} to start", format::dollars(usd)));
        Some(format!(
            "↳ inherits ~{} tokens, {} · {price}",
            format::tokens(tokens),
            if is_warm { "cached" } else { "not cached" }
        ))
    }

    pub(super) fn placeholder(&self) -> &'static str {
        let agent = self.front.shown();
        match agent.parent {
            _ if self.prompt.is_searching() => "part of an earlier prompt",
            _ if !self.front.replica.can(if agent.id.is_main() { Capability::Drive } else { Capability::Steer })
                && (self.has_session() || self.shared.options.start != FirstScreen::Session) =>
            {
                "/ for commands"
            }
            None => "Ask for anything; / for commands, @ for files and agents, ! for the shell",
            Some(_) if agent.is_at_work() => "Steer this agent; it alone reads what you send",
            Some(_) if !self.front.replica.can(Capability::Resume) && !agent.is_idle() => "/ for commands",
            Some(_) if agent.spawn.one_shot => "This agent answers once and cannot be resumed",
            Some(_) if available::is_stop_final(agent, &self.front.replica.capabilities) => {
                "This agent was stopped and cannot be resumed"
            }
            Some(_) => "Write to resume this agent",
        }
    }

    /// What stands in for a conversation that has not begun.
    pub(super) fn welcome(&self, width: usize) -> Vec<Line<'static>> {
        let theme = &self.shared.theme;
        let keys = &self.shared.keys;
        let (title, tips) = match (self.shared.options.start, self.front.replica.can(Capability::Drive)) {
            (_, false) if self.has_session() => return Vec::new(),
            (FirstScreen::Watching, false) => (
                "Waiting for a session to watch",
                vec![
                    ("claude".into(), "or brood, in another terminal"),
                    (keys.label(KeyAction::Sessions), "lists earlier sessions"),
                ],
            ),
            _ => (
                "Say what you want done",
                vec![
                    ("@".into(), "mentions a file, or an agent to run"),
                    ("/subtask".into(), "forks the conversation"),
                    (keys.label(KeyAction::FocusNext), "goes to the agents, to open or stop one"),
                    (keys.label(KeyAction::Sessions), "lists your sessions, Claude Code's too"),
                    (keys.label(KeyAction::Help), "shows the keys"),
                ],
            ),
        };
        let tips = tips.iter().map(|(key, does)| {
            text::fit([Span::styled(text::pad(key, 10), theme.key), Span::styled(*does, theme.dim)], width)
        });
        [text::fit([Span::styled(title, theme.strong)], width), Line::default()].into_iter().chain(tips).collect()
    }
}

/// The part of the list around the item in hand, until all are done.
fn todos(agent: &Agent, width: usize, room: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let shows_tasks = agent.todos.is_empty() && agent.parent.is_none();
    let tasks: Vec<_> = if shows_tasks { ctx.session.tasks.all().iter().map(Todo::from).collect() } else { Vec::new() };
    let (todos, title) = if shows_tasks { (&tasks, "/team tasks") } else { (&agent.todos, "todo") };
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
