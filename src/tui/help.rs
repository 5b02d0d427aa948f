//! The help: one screen with the main keys and a legend for the tree, and behind it every key and command that works
//! here, from their tables.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    text::{Line, Span},
};

use super::{
    available,
    keys::{KeyAction, KeyContext, ROWS},
    pane::{View, ViewContext, ViewEffect, ViewInput},
    slash, text,
    theme::status_glyph,
};
use crate::{protocol::Problem, session::Status};

const NAME_CELLS: usize = 22;
const KEY_CELLS: usize = 10;
/// The narrowest that one of two columns may be.
const COLUMN_CELLS: u16 = 70;

/// The width of each column on the first screen, which shows both side by side at 80 columns.
const SUMMARY_CELLS: (u16, u16) = (37, 48);

pub const SELECTING: &str = "To select text, hold Shift as you drag (Option or Fn on macOS), or type /mouse";

const MAIN_KEYS: [(KeyAction, &str); 10] = [
    (KeyAction::FocusNext, "Go to the agents, and back"),
    (KeyAction::Open, "Open the selected agent"),
    (KeyAction::Stop, "Stop it"),
    (KeyAction::Pause, "Pause or unpause it"),
    (KeyAction::Diff, "See what it changed"),
    (KeyAction::Back, "Go back, or interrupt"),
    (KeyAction::Zoom, "Zoom in on this pane"),
    (KeyAction::CycleMode, "Change the permission mode"),
    (KeyAction::Browse, "Unfold, search and copy"),
    (KeyAction::Sessions, "List your sessions"),
];

pub const EDITING: [(&str, &str); 6] = [
    ("Ctrl+A, Ctrl+E", "Go to the start or the end of the line"),
    ("Alt+B, Alt+F", "Go a word back or on"),
    ("Ctrl+W, Alt+D", "Cut the word before or after the cursor"),
    ("Ctrl+U, Ctrl+K", "Cut to the start or the end of the line"),
    ("Ctrl+Y, Ctrl+_", "Put back what was cut; undo"),
    ("/, @, !", "Begin a command; mention a file or an agent; run a shell command"),
];

pub struct Help {
    /// Mistakes in the user's keys and theme, which a toast shows only once.
    problems: Vec<Problem>,
    /// Where the user was on opening the help. The keys of that place are listed first.
    context: KeyContext,
    shows_all: bool,
    top: usize,
    page: usize,
}

impl Help {
    pub fn new(context: KeyContext, problems: Vec<Problem>) -> Self {
        Self { problems, context, shows_all: false, top: 0, page: 1 }
    }
}

impl View for Help {
    fn title(&self, _: &ViewContext) -> String {
        "help".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = area.inner(Margin::new(1, 0));
        let (least, most) = if self.shows_all { (COLUMN_CELLS, u16::MAX) } else { SUMMARY_CELLS };
        let is_wide = area.width >= 2 * least;
        let width = if is_wide { (area.width / 2 - 1).min(most) } else { area.width };
        let cells = usize::from(width);
        let problems = self.problems.iter().flat_map(|it| text::wrap_text(&it.to_string(), ctx.theme.error, cells));
        let mut first: Vec<_> = problems.collect();
        first.extend(if self.shows_all { keys(self.context, cells, ctx) } else { main_keys(self.context, cells, ctx) });
        let mut second = if self.shows_all { commands(cells, ctx) } else { legend(cells, ctx) };
        if !is_wide {
            first.append(&mut second);
        }
        let total = first.len().max(second.len());
        let foot = area.rows().next_back().unwrap_or_default();
        let area = Rect { height: area.height.saturating_sub(1), ..area };
        self.page = usize::from(area.height).max(1);
        self.top = self.top.min(total.saturating_sub(self.page));
        let mut extent = Vec::new();
        if total > self.page {
            let words = format!("↑↓ {}-{} of {total}", self.top + 1, total.min(self.top + self.page));
            extent.push(Span::styled(words, ctx.theme.dim));
        }
        text::draw([&text::spread(Vec::new(), extent, foot.width.into())], foot, buffer);
        text::draw(first.iter().skip(self.top), Rect { width, ..area }, buffer);
        text::draw(second.iter().skip(self.top), Rect { x: area.x + width + 2, width, ..area }, buffer);
    }

    fn handle(&mut self, input: ViewInput, _: &ViewContext) -> Vec<ViewEffect> {
        self.top = match input {
            ViewInput::Key(KeyAction::AllKeys) => {
                self.shows_all = !self.shows_all;
                0
            }
            ViewInput::Key(KeyAction::Up) => self.top.saturating_sub(1),
            ViewInput::Key(KeyAction::Down) => self.top.saturating_add(1),
            ViewInput::Key(KeyAction::PageUp) => self.top.saturating_sub(self.page),
            ViewInput::Key(KeyAction::PageDown) => self.top.saturating_add(self.page),
            ViewInput::Key(KeyAction::Top) => 0,
            ViewInput::Key(KeyAction::Bottom) => usize::MAX,
            ViewInput::Mouse(mouse) => self.top.saturating_add_signed(super::app::wheel(mouse)),
            _ => self.top,
        };
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Help
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        matches!(action.row().context, KeyContext::List | KeyContext::Help)
    }
}

/// The keys that matter most on the main screen or, if the help was opened over a view, that view's keys.
fn main_keys(context: KeyContext, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    use KeyContext::{Agents, Completion, Prompt, Question, View};
    let is_general = matches!(context, Prompt | Completion | Agents | Question | View);
    let actions: Vec<_> = if is_general {
        MAIN_KEYS.into()
    } else {
        ROWS.iter().filter(|row| row.context == context).map(|row| (row.action, row.help)).collect()
    };
    let usable = actions.into_iter().filter(|(action, _)| available::allow_key(*action, ctx.capabilities));
    let keys = usable.filter_map(|(action, does)| Some((ctx.keys.names(action).into_iter().next()?, does)));
    let mut lines = section(if is_general { "Keys" } else { context.title() }, keys, KEY_CELLS, width, ctx);
    if is_general {
        let starts = [("/", "Commands"), ("@", "Files, folders and agents"), ("!", "A shell command")];
        let starts = starts.into_iter().map(|(start, does)| (start.into(), does));
        lines.extend(section("In the prompt", starts, KEY_CELLS, width, ctx));
        lines.pop();
        lines.extend(text::wrap_text(SELECTING, ctx.theme.dim, width));
    }
    lines
}

fn legend(width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let status = |status, means| (status_glyph(status), theme.status(status), means);
    let marks = [
        ("◆", theme.attention, "needs you, to allow or answer"),
        ("▲", theme.alarm, "an alarm, such as a loop"),
        status(Status::Running, "running"),
        status(Status::Waiting, "waiting, mostly for agents"),
        status(Status::Queued, "queued, or idle"),
        status(Status::Paused, "paused"),
        status(Status::Done, "done"),
        status(Status::Partial, "cut short by a limit"),
        status(Status::Failed, "failed"),
        status(Status::Stopped, "stopped"),
        status(Status::Interrupted, "cut off when brood ended"),
        ("↳", theme.text, "a fork of the conversation"),
        ("⎇", theme.text, "has a git worktree of its own"),
        ("$", theme.text, "a background command"),
        ("window", theme.dim, "how full its context is"),
        ("cost", theme.dim, "its own; ~ means at least"),
    ];
    let line = |(mark, style, means)| {
        text::fit([Span::styled(text::pad(mark, 7), style), Span::styled(means, theme.text)], width)
    };
    let mut lines = vec![Line::styled("The tree", theme.strong)];
    lines.extend(marks.map(line));
    lines
}

fn keys(first: KeyContext, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut groups: Vec<_> = ROWS.chunk_by(|one, other| one.context == other.context).collect();
    groups.sort_by_key(|rows| rows[0].context != first);
    for rows in groups {
        let usable = rows.iter().filter(|row| available::allow_key(row.action, ctx.capabilities));
        let entries =
            usable.map(|row| (ctx.keys.names(row.action).join(", "), row.help)).filter(|(keys, _)| !keys.is_empty());
        lines.extend(section(rows[0].context.title(), entries, NAME_CELLS, width, ctx));
    }
    lines.extend(section(
        "Editing",
        EDITING.into_iter().map(|(keys, help)| (keys.into(), help)),
        NAME_CELLS,
        width,
        ctx,
    ));
    lines
}

fn commands(width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let usable = slash::in_force(ctx.catalog).filter(|slash| available::allow_command(slash.action, ctx.capabilities));
    let own = usable.map(|slash| (format!("/{} {}", slash.name, slash.argument), slash.help));
    let custom = ctx.catalog.commands.iter().map(|custom| (format!("/{}", custom.name), custom.description.as_str()));
    [
        section("Commands", own, NAME_CELLS, width, ctx),
        section("Your skills and commands", custom, NAME_CELLS, width, ctx),
    ]
    .concat()
}

fn section<'a>(
    title: &str,
    entries: impl Iterator<Item = (String, &'a str)>,
    name_cells: usize,
    width: usize,
    ctx: &ViewContext,
) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let name_cells = name_cells.min(width / 2);
    let mut lines = Vec::new();
    for (name, help) in entries {
        let names = text::wrap_text(&name, theme.key, name_cells.saturating_sub(1));
        let mut helps = text::wrap_text(&help.replace('`', ""), theme.text, width - name_cells).into_iter();
        for name in names {
            let mut line = text::spread(name.spans, Vec::new(), name_cells);
            line.spans.extend(helps.next().unwrap_or_default().spans);
            lines.push(line);
        }
        lines.extend(text::hang(Span::raw(" ".repeat(name_cells)), helps.collect()));
    }
    if !lines.is_empty() {
        lines.insert(0, Line::styled(title.to_owned(), theme.strong));
        lines.push(Line::default());
    }
    lines
}
