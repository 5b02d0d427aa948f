//! The pieces that views are made of, so that they all look alike.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    style::Style,
    text::{Line, Span},
};

use crate::{
    session::{Agent, Millis, Reason, Session, format},
    tui::{
        pane::ViewContext,
        text,
        theme::{Theme, status_glyph},
    },
};

/// An area at least this wide has had margins left around it.
pub const PADDED_WIDTH: u16 = 10;
pub const LABEL_WIDTH: usize = 10;
/// From this width a list has its details beside it and not below.
const SIDE_BY_SIDE: u16 = 120;

pub fn padded(area: Rect) -> Rect {
    if area.width >= PADDED_WIDTH + 2 {
        area.inner(Margin::new(1, 0))
    } else {
        Rect { width: area.width.min(PADDED_WIDTH - 1), ..area }
    }
}

/// Draws lines at the top of an area, and returns the rest of it.
pub fn draw_top(lines: &[Line<'static>], area: Rect, buffer: &mut Buffer) -> Rect {
    text::draw(lines, area, buffer);
    let used = lines.len().min(area.height.into()) as u16;
    Rect { y: area.y + used, height: area.height - used, ..area }
}

/// Divides an area between a list that wants this many rows and the details of its selection, and draws the rule.
pub fn split(area: Rect, rows: usize, list_width: u16, buffer: &mut Buffer, theme: &Theme) -> (Rect, Rect) {
    if area.width >= SIDE_BY_SIDE {
        return beside(area, list_width, buffer, theme);
    }
    stack(area, rows, buffer, theme)
}

/// Like [`split`], with the details to the right at any width from twelve columns.
pub fn beside(area: Rect, list_width: u16, buffer: &mut Buffer, theme: &Theme) -> (Rect, Rect) {
    let list = Rect { width: list_width.min(area.width * 2 / 3), ..area };
    let rule = Rect { x: list.right() + 1, width: 1, ..area };
    text::draw(&vec![Line::styled("│", theme.faint); area.height.into()], rule, buffer);
    (list, Rect { x: rule.x + 2, width: area.width - list.width - 3, ..area })
}

/// Like [`split`], with the details below at any width.
pub fn stack(area: Rect, rows: usize, buffer: &mut Buffer, theme: &Theme) -> (Rect, Rect) {
    if area.height < 8 {
        return (area, Rect { height: 0, ..area });
    }
    let list = Rect { height: rows.min(usize::from(area.height) * 11 / 20) as u16, ..area };
    let below = Rect { y: list.bottom(), height: area.height - list.height, ..area };
    (list, draw_top(&[Line::styled("─".repeat(area.width.into()), theme.faint)], below, buffer))
}

/// A section's title, with a rule to the edge.
pub fn heading(title: &str, width: usize, theme: &Theme) -> Line<'static> {
    let rule = "─".repeat(width.saturating_sub(text::width(title) + 1));
    text::fit([Span::styled(title, theme.strong), Span::styled(format!(" {rule}"), theme.faint)], width)
}

/// A label, and its value wrapped beside it.
pub fn field(label: &str, value: &str, style: Style, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    text::hang(
        Span::styled(text::pad(label, LABEL_WIDTH), theme.dim),
        text::wrap_text(value, style, width.saturating_sub(LABEL_WIDTH)),
    )
}

/// An agent's type and task.
pub fn agent_name(agent: &Agent, theme: &Theme) -> Vec<Span<'static>> {
    let kind = Span::styled(agent.title().to_owned(), theme.agent(agent));
    vec![kind, Span::styled(format!("  {}", agent.spawn.description), theme.text)]
}

/// An agent's name after the guides that place it in the tree.
pub fn tree_name(session: &Session, agent: &Agent, theme: &Theme) -> Line<'static> {
    std::iter::once(Span::styled(format::branches(session, agent), theme.faint))
        .chain(agent_name(agent, theme))
        .collect()
}

pub fn status(agent: &Agent, theme: &Theme) -> Span<'static> {
    match agent.reason {
        Some(Reason::Approval) => Span::styled("◆ needs you", theme.attention),
        Some(Reason::Idle) => Span::styled("○ idle", theme.dim),
        _ => {
            Span::styled(format!("{} {}", status_glyph(agent.status), agent.status.name()), theme.status(agent.status))
        }
    }
}

/// `now`, `4m ago`, `3d ago`.
pub fn age(then: Millis, now: Millis) -> String {
    match now.saturating_sub(then) / 60_000 {
        0 => "now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..1_440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1_440),
    }
}

/// A folder or file from `~`, if it lies there.
pub fn from_home(path: &str, ctx: &ViewContext) -> String {
    let home = ctx.options.home.trim_end_matches('/');
    match path.strip_prefix(home).filter(|rest| !home.is_empty() && (rest.is_empty() || rest.starts_with('/'))) {
        Some(rest) => format!("~{rest}"),
        None => path.into(),
    }
}

/// A file from the session's folder, or else from `~`.
pub fn short_path(path: &str, ctx: &ViewContext) -> String {
    from_home(format::path(path, &ctx.session.info.cwd), ctx)
}
