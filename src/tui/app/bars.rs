//! The lines around the panes: hints, notices, todos, what is queued, and the price of a fork.

use ratatui::text::{Line, Span};

use super::{App, Focus};
use crate::protocol::Capability;
use crate::{
    session::{Agent, Level, Millis, Surcharges, TodoStatus, Usage, format},
    tui::{
        Start,
        keys::{Act, Context, ROWS},
        pane::Scene,
        slash::{self, Does},
        text,
    },
};

const NOTICE_LINES: usize = 4;
const TODO_LINES: usize = 5;
const QUEUE_LINES: usize = 3;
/// How long the API keeps a prompt in its cache.
const CACHE_LIFE: Millis = 5 * 60_000;

impl App {
    /// The foot of the screen: a notice if there is one, or else the keys on offer.
    pub(super) fn foot(&self, width: usize) -> Vec<Line<'static>> {
        let theme = &self.setting.theme;
        let Some(notice) = self.notice.as_ref().filter(|_| self.prefix.is_none()) else {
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

    /// As many as fit, in the table's order, with the help always at the end.
    fn hints(&self, width: usize) -> Line<'static> {
        let (context, keys, theme) = (self.context(), &self.setting.keys, &self.setting.theme);
        let hint =
            |key: String, word: &str| [Span::styled(key, theme.key), Span::styled(format!(" {word}"), theme.dim)];
        let mut spans = Vec::new();
        let offered: Vec<_> = match self.prefix {
            Some(prefix) => {
                spans.push(Span::styled(format!("{prefix:#} …"), theme.strong));
                let rest = keys.after(context, prefix).into_iter().filter(|(act, _)| self.offers(*act));
                rest.map(|(act, stroke)| (format!("{stroke:#}"), self.word(act).unwrap_or(act.row().name))).collect()
            }
            None => {
                let rows =
                    context.chain().into_iter().flat_map(|context| ROWS.iter().filter(move |it| it.context == context));
                let mut acts: Vec<_> =
                    rows.map(|row| row.act).filter(|act| *act != Act::Help && self.is_hinted(*act)).collect();
                // The way out, and at the prompt the way to the agents, matter most.
                acts.sort_by_key(|act| match act {
                    Act::Back if context != Context::Agents => 0,
                    Act::CycleMode | Act::Sessions => 2,
                    _ => 1,
                });
                acts.into_iter().filter_map(|act| Some((keys.label(act), self.word(act)?))).collect()
            }
        };
        let help = (self.prefix.is_none() && self.offers(Act::Help)).then(|| hint(keys.label(Act::Help), "help"));
        let help = help.map(Vec::from).unwrap_or_default();
        let room = width.saturating_sub(text::spans_width(&help) + 2);
        for (key, word) in offered.into_iter().filter(|(key, _)| !key.is_empty()) {
            let (gap, hint) = (
                if spans.is_empty() {
                    ""
                } else if width < 100 {
                    "  "
                } else {
                    "   "
                },
                hint(key, word),
            );
            if text::spans_width(&spans) + gap.len() + text::spans_width(&hint) > room {
                break;
            }
            spans.push(gap.into());
            spans.extend(hint);
        }
        text::spread(spans, help, width)
    }

    fn is_hinted(&self, act: Act) -> bool {
        let (context, row) = (self.context(), act.row());
        let is_beside_the_point = match context {
            Context::Prompt => false,
            Context::Agents | Context::Question => matches!(act, Act::Browse | Act::Sessions),
            Context::Completion => row.context != context && act != Act::Back,
            _ => row.context == Context::Anywhere && !matches!(act, Act::Back | Act::NextTab | Act::Answer),
        };
        !row.hint.is_empty() && !is_beside_the_point && self.offers(act)
    }

    /// The table's word for an act, or a more exact one for what it would do now.
    fn word(&self, act: Act) -> Option<&'static str> {
        let (desk, context) = (&self.desk, self.context());
        let main = desk.facts.session.main();
        Some(match act {
            Act::Back if context == Context::Prompt && desk.reader.opened.is_none() && !self.prompt.is_searching() => {
                return self.is_in_turn().then_some("interrupt");
            }
            Act::Back if matches!(context, Context::Field | Context::Confirm) => "cancel",
            Act::Back if context == Context::Question => "later",
            Act::Back if self.views.len() == 1 && !self.has_session() && !self.setting.options.can_run => return None,
            Act::Answer if self.focus == Focus::Question => return None,
            Act::FocusNext => match self.focus {
                Focus::Agents if desk.forks.len() > 0 => "forks",
                Focus::Agents | Focus::Forks => "prompt",
                _ => "agents",
            },
            Act::Pause if self.selected().is_some_and(|agent| self.is_held(agent)) => "release",
            Act::PauseAll if self.is_held(main) => "release all",
            _ => return Some(act.row().hint).filter(|hint| !hint.is_empty()),
        })
    }

    /// What sits under the conversation: its todo list, and what was typed but is not read yet.
    pub(super) fn undertext(&self, width: usize, room: usize) -> Vec<Line<'static>> {
        let (scene, agent) = (self.scene(), self.desk.shown());

        let queued: Vec<_> = self.desk.queued.get(&agent.id).into_iter().flatten().chain(&self.kept).collect();
        let shown = queued.len().min(QUEUE_LINES).min(room);
        let skipped = queued.len() - shown;
        let mut lines = if self.shows_todos { todos(agent, width, room - shown, &scene) } else { Vec::new() };
        lines.extend(queued.iter().enumerate().skip(skipped).map(|(place, words)| {
            let label = if queued.len() > 1 { format!("queued {} › ", place + 1) } else { "queued › ".into() };
            text::fit(
                [Span::styled(label, scene.theme.accent), Span::styled(format::excerpt(words, width), scene.theme.dim)],
                width,
            )
        }));
        if (1..room).contains(&lines.len()) {
            lines.insert(0, Line::default());
        }
        lines
    }

    /// While `/subtask` is being typed: what the fork would inherit, and what its first request would cost.
    pub(super) fn fork_estimate(&self) -> Option<String> {
        let (name, _) = slash::split(self.prompt.editor.first_line())?;
        slash::find(name)
            .filter(|command| command.does == Does::Subtask && self.desk.facts.capabilities.has(Capability::Drive))?;
        let main = self.desk.facts.session.main();
        let Some(last) = main.turn_bills().next_back() else { return Some("↳ no tokens to inherit yet".into()) };
        let reply = if main.window_estimated { 0 } else { last.usage.output_tokens };
        let is_warm = !main.window_estimated
            && last.usage.prompt() > last.usage.input_tokens
            && self.setting.now < main.last_event + CACHE_LIFE;
        let (tokens, cached) = (main.window_tokens + reply, if is_warm { main.window_tokens } else { 0 });
        let usage =
            Usage { cache_read_input_tokens: cached, cache_creation_input_tokens: tokens - cached, ..Usage::default() };
        let price = self.setting.options.preferences.models.cost(&main.equipment.model, &usage, Surcharges::default());
        let price = price.map_or("no known price".into(), |usd| format!("about {} to start", format::dollars(usd)));
        Some(format!(
            "↳ inherits ~{} tokens, {} · {price}",
            format::tokens(tokens),
            if is_warm { "cached" } else { "not cached" }
        ))
    }

    pub(super) fn placeholder(&self) -> &'static str {
        let agent = self.desk.shown();
        match agent.parent {
            _ if self.prompt.is_searching() => "part of an earlier prompt",
            _ if !self.desk.facts.capabilities.has(Capability::Drive)
                && (self.has_session() || self.setting.options.start != Start::Session) =>
            {
                "/ for commands"
            }
            None => "Ask for anything; / for commands, @ for files and agents, ! for the shell",
            Some(_) if agent.is_at_work() => "Steer this agent; it alone reads what you send",
            Some(_) if agent.spawn.one_shot => "This agent answers once and cannot be resumed",
            Some(_) => "Write to resume this agent",
        }
    }

    /// What stands in for a conversation that has not begun.
    pub(super) fn welcome(&self, width: usize) -> Vec<Line<'static>> {
        let (theme, keys) = (&self.setting.theme, &self.setting.keys);
        let (title, tips) = match (self.setting.options.start, self.desk.facts.capabilities.has(Capability::Drive)) {
            (_, false) if self.has_session() => return Vec::new(),
            (Start::Watching, false) => (
                "Waiting for a session to watch",
                vec![
                    ("claude".into(), "or brood, in another terminal"),
                    (keys.label(Act::Sessions), "lists earlier sessions"),
                ],
            ),
            _ => (
                "Say what you want done",
                vec![
                    ("@".into(), "mentions a file, or an agent to run"),
                    ("/subtask".into(), "forks the conversation"),
                    (keys.label(Act::FocusNext), "goes to the agents, to open or stop one"),
                    (keys.label(Act::Sessions), "lists your sessions, Claude Code's too"),
                    (keys.label(Act::Help), "shows every key and command"),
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
fn todos(agent: &Agent, width: usize, room: usize, scene: &Scene) -> Vec<Line<'static>> {
    let (theme, todos) = (scene.theme, &agent.todos);
    let Some(next) = todos.iter().position(|todo| todo.status != TodoStatus::Completed) else { return Vec::new() };
    let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
    let heading = [
        Span::styled(format!("todo {done}/{} ", todos.len()), theme.dim),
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
