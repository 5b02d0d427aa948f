//! The help: the keys and commands that work here, from their tables.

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
};
use crate::protocol::Problem;

const NAME_CELLS: usize = 22;
/// The narrowest that one of two columns may be.
const COLUMN_CELLS: u16 = 70;

pub const EDITING: [(&str, &str); 6] = [
    ("Ctrl+A, Ctrl+E", "Go to the start or the end of the line"),
    ("Alt+B, Alt+F", "Go a word back or on"),
    ("Ctrl+W, Alt+D", "Cut the word before or after the cursor"),
    ("Ctrl+U, Ctrl+K", "Cut to the start or the end of the line"),
    ("Ctrl+Y, Ctrl+_", "Put back what was cut; undo"),
    ("/, @, !", "Begin a command; mention a file or an agent; run a shell command"),
];

pub struct Help {
    /// Mistakes in the user's keys and theme, which a passing notice shows only once.
    problems: Vec<Problem>,
    /// Where the user was on opening the help. The keys of that place are listed first.
    context: KeyContext,
    top: usize,
    page: usize,
}

impl Help {
    pub fn new(context: KeyContext, problems: Vec<Problem>) -> Self {
        Self { problems, context, top: 0, page: 1 }
    }
}

impl View for Help {
    fn title(&self, _: &ViewContext) -> String {
        "help".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = area.inner(Margin::new(1, 0));
        let is_wide = area.width >= 2 * COLUMN_CELLS;
        let width = if is_wide { area.width / 2 - 1 } else { area.width };
        let cells = usize::from(width);
        let problems = self.problems.iter().flat_map(|it| text::wrap_text(&it.to_string(), ctx.theme.error, cells));
        let mut first: Vec<_> = problems.chain(keys(self.context, cells, ctx)).collect();
        let mut second = commands(cells, ctx);
        if !is_wide {
            first.append(&mut second);
        }
        let total = first.len().max(second.len());
        let foot = area.rows().next_back().unwrap_or_default();
        let area = Rect { height: area.height.saturating_sub(1), ..area };
        self.page = usize::from(area.height).max(1);
        self.top = self.top.min(total.saturating_sub(self.page));
        let extent = format!("↑↓ {}-{} of {total}", self.top + 1, total.min(self.top + self.page));
        text::draw(
            [&text::spread(Vec::new(), vec![Span::styled(extent, ctx.theme.dim)], foot.width.into())],
            foot,
            buffer,
        );
        text::draw(first.iter().skip(self.top), Rect { width, ..area }, buffer);
        text::draw(second.iter().skip(self.top), Rect { x: area.right() - width, width, ..area }, buffer);
    }

    fn handle(&mut self, input: ViewInput, _: &ViewContext) -> Vec<ViewEffect> {
        self.top = match input {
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
}

fn keys(first: KeyContext, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut groups: Vec<_> = ROWS.chunk_by(|one, other| one.context == other.context).collect();
    groups.sort_by_key(|rows| rows[0].context != first);
    for rows in groups {
        let usable = rows.iter().filter(|row| available::allow_key(row.action, ctx.capabilities));
        let entries =
            usable.map(|row| (ctx.keys.names(row.action).join(", "), row.help)).filter(|(keys, _)| !keys.is_empty());
        lines.extend(section(rows[0].context.title(), entries, width, ctx));
    }
    lines.extend(section("Editing", EDITING.into_iter().map(|(keys, help)| (keys.into(), help)), width, ctx));
    lines
}

fn commands(width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let usable = slash::in_force(ctx.catalog).filter(|slash| available::allow_command(slash.action, ctx.capabilities));
    let own = usable.map(|slash| (format!("/{} {}", slash.name, slash.argument), slash.help));
    let custom = ctx.catalog.commands.iter().map(|custom| (format!("/{}", custom.name), custom.description.as_str()));
    [section("Commands", own, width, ctx), section("Your skills and commands", custom, width, ctx)].concat()
}

fn section<'a>(
    title: &str,
    entries: impl Iterator<Item = (String, &'a str)>,
    width: usize,
    ctx: &ViewContext,
) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let name_cells = NAME_CELLS.min(width / 2);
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
