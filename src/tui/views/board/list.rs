//! The board's rows, under the headings of their groups.

use std::collections::HashMap;

use ratatui::{
    buffer::{Buffer, Cell},
    layout::{Constraint, Rect},
    style::Style,
    text::{Line, Span},
    widgets::Widget,
};

use crate::{
    protocol::{BoardRow, Need, RowState},
    session::{SessionId, Status, format},
    tui::{
        board_rows::{RowGroup, folder_name},
        keys::KeyAction,
        pane::{ViewContext, ViewInput},
        text,
        theme::{Theme, status_glyph},
        views::{
            parts,
            scroll::ListCursor,
            table::{Column, ColumnTable},
        },
    },
};

/// The rows of the frame and of the columns' headings.
const CHROME_ROWS: usize = 3;
const COLUMNS: usize = 7;

#[derive(Default)]
pub struct RowList {
    cursor: ListCursor,
    /// Whether a blank line stood between the groups when the list was last drawn.
    is_spaced: bool,
    /// The rows of the last frame. Copying a row's cells costs far less than laying the row out again.
    drawn: HashMap<SessionId, DrawnRow>,
}

struct DrawnRow {
    look: RowLook,
    cells: Vec<Cell>,
}

/// All that decides what a row's cells hold.
#[derive(PartialEq)]
struct RowLook {
    columns: [Line<'static>; COLUMNS],
    column_widths: [usize; COLUMNS],
    width: u16,
    base: Style,
}

enum ListLine<'a> {
    Blank,
    Heading(RowGroup, usize),
    Row(&'a BoardRow),
}

impl RowList {
    /// The height at which every row shows, with blank lines between the groups.
    pub fn rows_wanted(ctx: &ViewContext) -> u16 {
        u16::try_from(lines(true, ctx).len() + CHROME_ROWS).unwrap_or(u16::MAX)
    }

    /// Returns the row that an input moves the selection to. Headings are passed over.
    pub fn handle(&mut self, input: ViewInput, selected: Option<&SessionId>, ctx: &ViewContext) -> Option<SessionId> {
        let lines = lines(self.is_spaced, ctx);
        let before = place_of(&lines, selected);
        self.cursor.selected = before;
        self.cursor.handle(input, lines.len());
        let place = self.cursor.selected;
        let above = lines.iter().take(place + 1).rev().find_map(ListLine::row);
        let below = lines.iter().skip(place).find_map(ListLine::row);
        let row = if place < before { above.or(below) } else { below.or(above) };
        row.map(|row| row.id.clone())
    }

    pub fn draw(&mut self, selected: Option<&SessionId>, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        let frame = theme.pane("sessions", ctx.focused);
        let mut inner = parts::padded(frame.inner(area).intersection(area));
        frame.render(area, buffer);
        if selected.is_none() {
            return draw_empty(inner, buffer, ctx);
        }
        self.is_spaced = area.height >= Self::rows_wanted(ctx);
        let lines = lines(self.is_spaced, ctx);
        let table = table(inner.width.into(), ctx);
        if inner.height > 3 {
            inner = parts::draw_top(&[table.header(theme)], inner, buffer);
        }
        // The line above the selection is scrolled to first, so that a group's first row brings its heading along.
        let place = place_of(&lines, selected);
        self.cursor.selected = place.saturating_sub(1);
        self.cursor.visible(lines.len(), inner);
        self.cursor.selected = place;
        let visible = self.cursor.visible(lines.len(), inner);
        let mut earlier = std::mem::take(&mut self.drawn);
        let mut shown = Vec::new();
        for (line, area) in lines[visible].iter().zip(inner.rows()) {
            shown.push(match line {
                ListLine::Blank => Line::default(),
                ListLine::Heading(group, count) => heading(*group, *count, inner.width.into(), theme),
                ListLine::Row(row) => {
                    let drawn = draw_row(row, earlier.remove(&row.id), &table, area, buffer, ctx);
                    self.drawn.insert(row.id.clone(), drawn);
                    // The cursor only adds the selection and the scroll bar to this line.
                    Line::default()
                }
            });
        }
        self.cursor.draw(&shown, lines.len(), buffer, theme);
    }
}

impl<'a> ListLine<'a> {
    fn row(&self) -> Option<&'a BoardRow> {
        match self {
            Self::Row(row) => Some(row),
            _ => None,
        }
    }
}

fn lines<'a>(is_spaced: bool, ctx: &ViewContext<'a>) -> Vec<ListLine<'a>> {
    let mut lines = Vec::new();
    for group in ctx.board.in_order().chunk_by(|one, other| RowGroup::of(one) == RowGroup::of(other)) {
        if is_spaced && !lines.is_empty() {
            lines.push(ListLine::Blank);
        }
        lines.push(ListLine::Heading(RowGroup::of(&group[0]), group.len()));
        lines.extend(group.iter().map(ListLine::Row));
    }
    lines
}

fn place_of(lines: &[ListLine], id: Option<&SessionId>) -> usize {
    lines.iter().position(|line| line.row().is_some_and(|row| Some(&row.id) == id)).unwrap_or(0)
}

fn heading(group: RowGroup, count: usize, width: usize, theme: &Theme) -> Line<'static> {
    let (name, style) = match group {
        RowGroup::NeedsYou => ("Needs you", theme.attention),
        RowGroup::Working => ("Working", theme.strong),
        RowGroup::Idle => ("Idle", theme.strong),
        RowGroup::Unseen => ("Finished, not yet seen", theme.strong),
    };
    let count = format!(" {count} ");
    let rule = "─".repeat(width.saturating_sub(name.len() + count.len()));
    text::fit([Span::styled(name, style), Span::styled(count, theme.dim), Span::styled(rule, theme.faint)], width)
}

/// The titles and folders get no more room than they need, so that the rest goes to the news.
fn table(width: usize, ctx: &ViewContext) -> ColumnTable<COLUMNS> {
    let widest = ctx.board.widest();
    let title = (widest.title + 2).clamp(18, (width / 4).max(18));
    let folder = widest.folder.clamp(6, 18);
    let columns = [
        Column::words("  session", 18, 0).up_to(title),
        Column::words("folder", folder.min(8), 3).up_to(folder),
        Column::words("runs on", 7, 5),
        Column::figure("for", 3, 4),
        Column::figure("agents", 6, 2),
        Column::figure("spend", 7, 1),
        Column::words("latest", 29, 0).up_to(width),
    ];
    ColumnTable::new(columns, width)
}

/// Draws a row, by copying its `earlier` cells if it looks as it did then.
fn draw_row(
    row: &BoardRow,
    earlier: Option<DrawnRow>,
    table: &ColumnTable<COLUMNS>,
    area: Rect,
    buffer: &mut Buffer,
    ctx: &ViewContext,
) -> DrawnRow {
    let column_widths = std::array::from_fn(|column| table.width_of(column));
    let look = RowLook { columns: columns(row, ctx), column_widths, width: area.width, base: ctx.theme.base };
    if area.is_empty() {
        return DrawnRow { look, cells: Vec::new() };
    }
    let start = buffer.index_of(area.x, area.y);
    let cells = start..start + usize::from(area.width);
    if let Some(earlier) = earlier.filter(|earlier| earlier.look == look) {
        buffer.content[cells].clone_from_slice(&earlier.cells);
        return earlier;
    }
    text::draw([&table.row(look.columns.clone())], area, buffer);
    DrawnRow { look, cells: buffer.content[cells].to_vec() }
}

fn columns(row: &BoardRow, ctx: &ViewContext) -> [Line<'static>; COLUMNS] {
    let theme = ctx.theme;
    let (glyph, style) = mark(row, theme);
    let title_style = if ctx.open.contains(&row.id) { theme.accent } else { theme.text };
    let agents = match (row.running, row.subagents) {
        (_, 0) => String::new(),
        (0, all) => all.to_string(),
        (running, all) => format!("{running}/{all}"),
    };
    let mut news = vec![Span::styled(row.news.clone(), news_style(row, theme))];
    if row.state == RowState::NeedsYou(Need::QuestionElsewhere) {
        news.insert(0, Span::styled("in Claude Code: ", theme.dim));
    } else if row.questions > 1 {
        news.insert(0, Span::styled(format!("1 of {}: ", row.questions), theme.dim));
    }
    let age = parts::age(row.since, ctx.now);
    let title = Span::styled(ctx.board.title(row).to_owned(), title_style);
    [
        vec![Span::styled(format!("{glyph} "), style), title].into(),
        Line::styled(folder_name(row).to_owned(), theme.dim),
        Line::styled(runner(row), theme.dim),
        Line::styled(age.trim_end_matches(" ago").to_owned(), theme.dim),
        Line::styled(agents, theme.text),
        Line::styled(format::spend(&row.spend), theme.text),
        news.into(),
    ]
}

fn mark(row: &BoardRow, theme: &Theme) -> (&'static str, Style) {
    let status = match row.state {
        RowState::NeedsYou(_) => return ("◆", theme.attention),
        _ if row.alarms > 0 => return ("▲", theme.alarm),
        RowState::Idle if !row.is_interrupted => return ("○", theme.dim),
        RowState::Idle => Status::Interrupted,
        RowState::Working => Status::Running,
        RowState::Paused => Status::Paused,
        RowState::Ended(status) => status,
    };
    (status_glyph(status), theme.status(status))
}

pub fn news_style(row: &BoardRow, theme: &Theme) -> Style {
    match row.state {
        RowState::NeedsYou(_) => theme.attention,
        _ if row.alarms > 0 => theme.alarm,
        RowState::Ended(Status::Done) => theme.text,
        RowState::Ended(status) => theme.status(status),
        _ => theme.dim,
    }
}

/// The engine, or how Claude Code runs the session by itself.
pub fn runner(row: &BoardRow) -> &'static str {
    match row.engine {
        Some(engine) => engine.name(),
        None if row.job.is_some() => "bg job",
        None => "watched",
    }
}

fn draw_empty(area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
    let theme = ctx.theme;
    let tips = [
        (ctx.keys.label(KeyAction::StartSession), "starts one in any folder"),
        ("brood --bg".into(), "starts one from a shell"),
        ("claude".into(), "in another terminal shows here too"),
        (ctx.keys.label(KeyAction::SearchSessions), "searches earlier sessions"),
    ];
    let mut lines = vec![Line::styled("No session is running", theme.strong), Line::default()];
    for (key, does) in tips {
        lines.push(vec![Span::styled(text::pad(&key, 12), theme.key), Span::styled(does, theme.dim)].into());
    }
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16;
    text::draw(&lines, area.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16)), buffer);
}
