//! Draws the frame: the header, the conversation, the prompt and the foot, or a view in their place.

use ratatui::{
    Frame,
    buffer::Buffer,
    layout::{Constraint, Position, Rect},
    text::{Line, Span},
    widgets::{Block, Padding, Widget},
};

use super::{
    App, Focus,
    layout::{CONVERSATION_ROWS, SHORT, cut_bottom, cut_top, indented},
};
use crate::protocol::Capability;
use crate::{
    session::format,
    tui::{
        header,
        keys::{KeyAction, KeyContext},
        session_view::Opened,
        status_line, text,
        theme::Theme,
        tree,
    },
};

/// Where things were last drawn, for the mouse.
#[derive(Default)]
pub(super) struct Areas {
    /// The top view, or else the conversation.
    pub pane: Rect,
    pub tabs: Vec<Rect>,
    pub question: Rect,
    pub prompt: Rect,
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame) {
        self.refresh();
        self.is_dirty = false;
        self.has_minor_change = false;
        self.last_frame = self.uptime;
        self.areas = Areas::default();
        let screen = frame.area();
        let buffer = frame.buffer_mut();
        self.shared.theme.begin(buffer);
        let mut rest = screen;
        let cells = usize::from(screen.width.saturating_sub(2));
        let own_header = self.top_pane().header(cells, &self.view_context());
        let is_framed = own_header.is_none();
        if screen.height >= 4 {
            let elsewhere = self.shared.tabs.waiting().count();
            let header = own_header
                .unwrap_or_else(|| header::line(cells, &self.view_context(), &self.front.attention, elsewhere));
            text::draw([&header], indented(cut_top(&mut rest, 1)), buffer);
            let foot = self.foot(cells);
            text::draw(&foot, indented(cut_bottom(&mut rest, foot.len().min(usize::from(screen.height / 4)))), buffer);
        }
        let cursor = if self.views.is_empty() {
            self.draw_session(rest, buffer)
        } else {
            self.draw_view(rest, is_framed, buffer)
        };
        if let Some(confirmation) = &self.confirmation {
            confirmation.draw(screen, buffer, &self.view_context());
        }
        self.shared.theme.finish(buffer);
        if let Some(cursor) = cursor
            && self.context().takes_text()
        {
            frame.set_cursor_position(cursor);
        }
    }

    fn draw_view(&mut self, mut area: Rect, is_framed: bool, buffer: &mut Buffer) -> Option<Position> {
        self.front.questions.hide();
        let cursor = if self.field.is_some() { self.draw_input(&mut area, buffer) } else { None };
        let ctx = self.shared.view_context(&self.front.replica, true);
        let view = self.views.last_mut()?;
        if view.context() == KeyContext::Question
            && let Some(asking) = view.session_view_mut()
        {
            // One row stays free for the view to name the session that asks.
            let mut room = area;
            cut_top(&mut room, 1);
            let ctx = self.shared.view_context(&asking.replica, true);
            area.height -= asking.questions.draw(room, buffer, &ctx, self.uptime).height;
        }
        self.areas.pane = if is_framed { framed(ctx.theme.pane(&view.title(&ctx), true), area, buffer) } else { area };
        view.draw(self.areas.pane, buffer, &ctx);
        cursor
    }

    fn draw_session(&mut self, mut body: Rect, buffer: &mut Buffer) -> Option<Position> {
        let theme = &self.shared.theme;
        let height = usize::from(body.height);
        let mut lines = status_line::lines(&self.front.replica.status_line, body.width.saturating_sub(2).into(), theme);
        lines.truncate((height / 10).min(3));
        text::draw(&lines, indented(cut_bottom(&mut body, lines.len())), buffer);
        self.prepare_trees();
        if !self.is_zoomed {
            self.draw_forks(&mut body, buffer);
        }
        let cursor = self.draw_input(&mut body, buffer);
        let (conversation, agents) = self.arrange(body, buffer);
        self.draw_conversation(conversation, buffer);
        self.draw_agents(agents, buffer);
        if let Some(popup) = &self.prompt.popup
            && self.context() == KeyContext::Completion
        {
            popup.draw(body, buffer, &self.shared.theme);
        }
        cursor
    }

    fn draw_conversation(&mut self, area: Rect, buffer: &mut Buffer) {
        let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Transcript);
        let theme = ctx.theme;
        let agent = self.front.shown();
        let width = usize::from(area.width);
        let tabs: Vec<_> =
            self.front.conversation.opened.iter().flat_map(|opened| tabs(opened.tab, width, theme)).collect();
        let tab_cells = text::spans_width(&tabs);
        let title = match agent.parent {
            None if self.shared.tabs.ids().len() > 1 || !ctx.capabilities.has(Capability::Drive) => {
                format!("main  {}", ctx.session.title).trim_end().to_owned()
            }
            _ => agent.label(),
        };
        let mut block = theme.pane(&text::truncate(&title, width.saturating_sub(tab_cells + 5)), ctx.focused);
        let mut x = area.right().saturating_sub(tab_cells as u16 + 1);
        for tab in &tabs {
            self.areas.tabs.push(Rect::new(x, area.y, tab.width() as u16, 1));
            x += tab.width() as u16;
        }
        block = block.title(Line::from(tabs).right_aligned());
        if let Some(run) = agent.runs.last()
            && agent.is_at_work()
        {
            let mut spans = vec![" ".into()];
            spans.extend(
                text::fit(tree::status(agent, 40, &ctx, &self.front.attention), (width / 2).saturating_sub(14).min(48))
                    .spans,
            );
            spans
                .push(Span::styled(format!("  {} ", format::duration(ctx.now.saturating_sub(run.started))), theme.dim));
            block = block.title_bottom(Line::from(spans).right_aligned());
        }
        let rows = usize::from(area.height.saturating_sub(2));
        let todo_rows = rows.saturating_sub(CONVERSATION_ROWS.into()).min(rows / 2);
        if let Some(todo) = self.todo_in_brief(width / 2, todo_rows) {
            block = block.title_bottom(todo);
        }
        if self.is_zoomed {
            block = block.title(self.zoom_note());
        }
        let mut inner = if area.height < 3 { Rect::default() } else { framed(block, area, buffer) };
        let under = self.undertext(indented(inner).width.into(), rows / 2, todo_rows);
        text::draw(&under, indented(cut_bottom(&mut inner, under.len())), buffer);
        self.areas.pane = inner;
        if inner.is_empty() {
            return;
        }
        if self.front.is_blank && agent.parent.is_none() {
            draw_centred(&self.welcome(inner.width.into()), inner, buffer);
        } else {
            self.front.conversation.pane_mut().draw(inner, buffer, &ctx);
        }
    }

    /// Tells a user who misses the other panes how to bring them back.
    pub(super) fn zoom_note(&self) -> Line<'static> {
        Line::styled(format!(" zoomed: {} ", self.shared.keys.label(KeyAction::Zoom)), self.shared.theme.warning)
    }

    /// Draws the field if there is one, or else the prompt, at the foot of `body`.
    fn draw_input(&mut self, body: &mut Rect, buffer: &mut Buffer) -> Option<Position> {
        let theme = &self.shared.theme;
        let agent = self.front.shown();
        let (title, placeholder) = match &self.field {
            Some(field) => (field.label.clone(), field.placeholder()),
            None if self.prompt.is_searching() => ("history".into(), self.placeholder()),
            None if self.prompt.editor.first_line().starts_with('!') => ("shell".into(), ""),
            None if agent.parent.is_some() && self.front.replica.can(Capability::Steer) => {
                (format!("to {}", agent.label()), self.placeholder())
            }
            None => (String::new(), self.placeholder()),
        };
        let has_keys = self.context().takes_text();
        let cells = usize::from(body.width.saturating_sub(4));
        let mut block = theme.pane(&text::truncate(&title, cells), has_keys);
        if let Some(estimate) = self.fork_estimate()
            && self.field.is_none()
        {
            block = block.title_bottom(Line::styled(format!(" {} ", text::truncate(&estimate, cells)), theme.accent));
        }
        if self.prompt.has_stash() {
            let back = format!(" draft put aside: {} ", self.shared.keys.label(KeyAction::Stash));
            block = block.title(Line::styled(back, theme.dim).right_aligned());
        }
        let is_framed = buffer.area.height >= SHORT && body.width >= 20;
        let block = if is_framed { block.padding(Padding::horizontal(1)) } else { Block::new() };
        let mark_cells = if body.width >= 8 { 2 } else { 0 };
        let width = block.inner(Rect { height: 3, ..*body }).width.saturating_sub(mark_cells);
        let editor = self.field.as_mut().map_or(&mut self.prompt.editor, |field| &mut field.editor);
        let rows = editor.height(width, (body.height / 3).clamp(1, 12));
        self.areas.prompt = cut_bottom(body, usize::from(rows) + if is_framed { 2 } else { 0 });
        let inner = framed(block, self.areas.prompt, buffer);
        let placeholder = text::truncate(if editor.is_empty() { placeholder } else { "" }, width.into());
        let mark =
            Span::styled(if mark_cells > 0 { "❯ " } else { "" }, if has_keys { theme.accent } else { theme.dim });
        let cursor = editor.draw(Rect { x: inner.x + mark_cells, width, ..inner }.intersection(inner), buffer);
        text::draw([&Line::from(vec![mark, Span::styled(placeholder, theme.dim)])], inner, buffer);
        cursor
    }
}

/// All the tabs where they fit, or else the one on show with its number.
fn tabs(shown: usize, width: usize, theme: &Theme) -> Vec<Span<'static>> {
    if width < 60 {
        return vec![Span::styled(
            format!(" {} {}/{} ", Opened::TABS[shown], shown + 1, Opened::TABS.len()),
            theme.dim,
        )];
    }
    let tab = |(place, name)| match place == shown {
        true => Span::styled(format!("[{name}]"), theme.key),
        false => Span::styled(format!(" {name} "), theme.dim),
    };
    Opened::TABS.into_iter().enumerate().map(tab).collect()
}

/// Draws a frame, and returns its inside.
fn framed(block: Block, area: Rect, buffer: &mut Buffer) -> Rect {
    let inner = block.inner(area).intersection(area);
    block.render(area, buffer);
    inner
}

pub(super) fn draw_centred(lines: &[Line], area: Rect, buffer: &mut Buffer) {
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16;
    text::draw(lines, area.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16)), buffer);
}
