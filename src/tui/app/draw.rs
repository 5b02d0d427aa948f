//! The layout. Every part is cut from what the parts before it left, so any size is safe.

use ratatui::{
    Frame,
    buffer::Buffer,
    layout::{Constraint, Margin, Position, Rect},
    text::{Line, Span},
    widgets::{Block, Padding, Widget},
};

use super::{App, Focus};
use crate::protocol::Capability;
use crate::{
    session::format,
    tui::{
        header,
        keys::{KeyAction, KeyContext},
        session_view::Opened,
        status_line, text,
        theme::Theme,
        tree::{self, Tree},
    },
};

/// From this width the tree stands beside the conversation, and not below it.
const WIDE: u16 = 120;
/// Below this height the prompt does without its frame.
const SHORT: u16 = 14;
/// The tree's width while it holds `main` alone.
const LONE_TREE: u16 = 50;

/// Where things were last drawn, for the mouse.
#[derive(Default)]
pub(super) struct Areas {
    /// The top view, or else the conversation.
    pub pane: Rect,
    pub tabs: Vec<Rect>,
    pub question: Rect,
    pub prompt: Rect,
    is_narrow: bool,
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame) {
        self.refresh();
        self.is_dirty = false;
        self.areas = Areas { is_narrow: frame.area().width < WIDE, ..Areas::default() };
        let screen = frame.area();
        let buffer = frame.buffer_mut();
        buffer.set_style(screen, self.shared.theme.base);
        let mut rest = screen;
        let cells = usize::from(screen.width.saturating_sub(2));
        if screen.height >= 4 {
            let elsewhere = self.shared.tabs.waiting().count();
            let header = header::line(cells, &self.view_context(), &self.front.attention, elsewhere);
            text::draw([&header], indented(cut_top(&mut rest, 1)), buffer);
            let foot = self.foot(cells);
            text::draw(&foot, indented(cut_bottom(&mut rest, foot.len().min(usize::from(screen.height / 4)))), buffer);
        }
        let cursor = if self.views.is_empty() { self.draw_session(rest, buffer) } else { self.draw_view(rest, buffer) };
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

    fn draw_view(&mut self, mut area: Rect, buffer: &mut Buffer) -> Option<Position> {
        self.front.questions.hide();
        let cursor = if self.field.is_some() { self.draw_input(&mut area, buffer) } else { None };
        let ctx = self.shared.view_context(&self.front.replica, true);
        let view = self.views.last_mut()?;
        self.areas.pane = framed(ctx.theme.pane(&view.title(&ctx), true), area, buffer);
        view.draw(self.areas.pane, buffer, &ctx);
        cursor
    }

    fn draw_session(&mut self, mut body: Rect, buffer: &mut Buffer) -> Option<Position> {
        let theme = &self.shared.theme;
        let height = usize::from(body.height);
        let mut lines = status_line::lines(&self.front.replica.status_line, body.width.saturating_sub(2).into(), theme);
        lines.truncate((height / 10).min(3));
        text::draw(&lines, indented(cut_bottom(&mut body, lines.len())), buffer);
        self.show_asker();
        self.draw_forks(&mut body, buffer);
        let cursor = self.draw_input(&mut body, buffer);
        let (mut left, mut agents) = self.split(body);
        if self.has_question() {
            let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Question);
            if self.front.questions.fits(left, &ctx) {
                self.areas.question = self.front.questions.draw(left, buffer, &ctx, self.uptime);
                left.height -= self.areas.question.height;
            } else if matches!(self.focus, Focus::Agents | Focus::Forks) {
                // The tree's keys must never act on rows that are out of view.
                self.areas.question = self.front.questions.draw_folded(left, buffer, &ctx);
                left.height -= self.areas.question.height;
            } else {
                // A question that does not fit beside or above the tree takes the tree's room too.
                self.areas.question = self.front.questions.draw(body, buffer, &ctx, self.uptime);
                (left, agents) = self.split(Rect { height: body.height - self.areas.question.height, ..body });
            }
        }
        self.draw_conversation(left, buffer);
        self.draw_agents(agents, buffer);
        if let Some(popup) = &self.prompt.popup
            && self.context() == KeyContext::Completion
        {
            popup.draw(Rect { width: left.width, ..body }, buffer, &self.shared.theme);
        }
        cursor
    }

    /// Brings the row that asks into sight, except where the user is moving about.
    fn show_asker(&mut self) {
        let tab = &mut self.front;
        let focus = self.focus;
        let session = &tab.replica.session;
        let Some(asker) = tab.questions.pending(session).and_then(|it| session.agent(&it.agent)) else { return };
        let trees = [(&mut tab.tree, Focus::Agents), (&mut tab.forks, Focus::Forks)];
        for (tree, own) in trees {
            if own != focus {
                tree.show(session, asker);
            }
        }
    }

    /// The areas of the conversation and of the tree.
    fn split(&self, mut body: Rect) -> (Rect, Rect) {
        let rows = self.front.tree.len();
        if !self.areas.is_narrow {
            let is_lone = self.front.replica.session.agents.len() == 1;
            let width = if is_lone { LONE_TREE } else { body.width.min(208) * 14 / 25 };
            return (Rect { width: body.width - width, ..body }, Rect { x: body.right() - width, width, ..body });
        }
        let (height, detail) =
            (usize::from(body.height), self.detail(body.width).map_or(0, |(_, lines)| lines.len() + 1));
        // The pane with the focus gets the room, but a question must always be readable.
        let most = match self.focus {
            Focus::Agents | Focus::Forks if self.has_question() => (height / 3).max(3).min(height),
            Focus::Agents | Focus::Forks => height * 3 / 4,
            _ if self.has_question() => height / 3,
            _ => height / 2,
        };
        let agents = cut_bottom(&mut body, if most < 3 { 0 } else { (rows + detail + 2).min(most) });
        (body, agents)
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
                text::fit(tree::status(agent, 40, &ctx, &self.front.attention), width.saturating_sub(16).min(48)).spans,
            );
            spans
                .push(Span::styled(format!("  {} ", format::duration(ctx.now.saturating_sub(run.started))), theme.dim));
            block = block.title_bottom(Line::from(spans).right_aligned());
        }
        let mut inner = if area.height < 3 { Rect::default() } else { framed(block, area, buffer) };
        let under = self.undertext(indented(inner).width.into(), usize::from(inner.height / 2));
        text::draw(&under, indented(cut_bottom(&mut inner, under.len())), buffer);
        self.areas.pane = inner;
        if self.front.is_blank && agent.parent.is_none() {
            draw_centred(&self.welcome(inner.width.into()), inner, buffer);
        } else {
            self.front.conversation.pane_mut().draw(inner, buffer, &ctx);
        }
    }

    fn draw_agents(&mut self, area: Rect, buffer: &mut Buffer) {
        let has_session = self.has_session();
        let detail = if has_session { self.detail(area.width) } else { None };
        let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Agents);
        let (theme, open) = (ctx.theme, self.front.conversation.opened.as_ref().map(|_| self.front.shown().index));
        let mut inner = area.inner(Margin::new(1, 1));
        let spare = usize::from(inner.height).saturating_sub(self.front.tree.len());
        let room = spare.max(usize::from(inner.height / 3));
        let strip_rows = match &detail {
            Some((_, lines)) if room > 1 => room.min(lines.len() + 1),
            _ => 0,
        };
        let strip = cut_bottom(&mut inner, strip_rows);
        if has_session {
            self.front.tree.draw(inner, buffer, &ctx, &self.front.attention, open);
        }
        tree_frame("agents", &self.front.tree, ctx.focused, theme).render(area, buffer);
        if ctx.session.agents.len() == 1 && inner.height > 6 {
            let lines = ["Each subagent gets a row here,", "with its own window and its cost."];
            draw_centred(&lines.map(|line| Line::styled(line, theme.dim)), inner, buffer);
        }
        if let Some((title, lines)) = detail
            && !strip.is_empty()
        {
            let (border, cells) = (if ctx.focused { theme.focus } else { theme.border }, usize::from(strip.width));
            let title = text::truncate(&format!(" {title} "), cells);
            let rule = format!("{}┤", "─".repeat(cells.saturating_sub(text::width(&title))));
            let divider = Line::from(vec![
                Span::styled("├", border),
                Span::styled(title, theme.text),
                Span::styled(rule, border),
            ]);
            text::draw([&divider], Rect { y: strip.y, height: 1, ..area }, buffer);
            text::draw(&lines, indented(Rect { y: strip.y + 1, height: strip.height - 1, ..strip }), buffer);
        }
    }

    /// The selected agent's details; while the keys are elsewhere, those of the worst alarm or the agent on show.
    fn detail(&self, width: u16) -> Option<(String, Vec<Line<'static>>)> {
        let ctx = self.view_context();
        let attention = &self.front.attention;
        let has_keys = matches!(self.focus, Focus::Agents | Focus::Forks);
        let alarmed = match attention.worst() {
            Some(index) if self.front.conversation.opened.is_none() => Some(&ctx.session.agents[index]),
            _ => None,
        };
        let agent = if has_keys { self.selected()? } else { alarmed.unwrap_or(self.front.shown()) };
        let mut lines = tree::detail_lines(agent, usize::from(width.saturating_sub(4)), &ctx, attention);
        if !has_keys && self.areas.is_narrow {
            lines.truncate(attention.alarms_of(agent).len());
        }
        if lines.is_empty() {
            return None;
        }
        Some((tree::detail_title(agent, usize::from(width.saturating_sub(6)), &ctx), lines))
    }

    fn draw_forks(&mut self, body: &mut Rect, buffer: &mut Buffer) {
        let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Forks);
        let most = usize::from(body.height) / if ctx.focused { 3 } else { 5 };
        let rows = self
            .front
            .forks
            .len()
            .max(usize::from(!self.front.forks.filter().is_empty()))
            .min(most.saturating_sub(2).max(1));
        let area = cut_bottom(body, if rows == 0 || body.height < SHORT - 4 { 0 } else { rows + 2 });
        let open = self.front.conversation.opened.as_ref().map(|_| self.front.shown().index);
        self.front.forks.draw(area.inner(Margin::new(1, 1)), buffer, &ctx, &self.front.attention, open);
        tree_frame("forks", &self.front.forks, ctx.focused, ctx.theme).render(area, buffer);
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

/// The frame of a tree that has been drawn, with its filter, order and extent.
fn tree_frame(title: &str, tree: &Tree, focused: bool, theme: &Theme) -> Block<'static> {
    let filter = if tree.filter().is_empty() { None } else { Some(format!("/{}", text::truncate(tree.filter(), 20))) };
    let notes: Vec<_> = [filter, tree.order().name().map(String::from), tree.extent()].into_iter().flatten().collect();
    let notes = if notes.is_empty() { String::new() } else { format!(" {} ", notes.join(" · ")) };
    theme.pane(title, focused).title(Line::styled(notes, theme.accent).right_aligned())
}

/// Draws a frame, and returns its inside.
fn framed(block: Block, area: Rect, buffer: &mut Buffer) -> Rect {
    let inner = block.inner(area).intersection(area);
    block.render(area, buffer);
    inner
}

fn draw_centred(lines: &[Line], area: Rect, buffer: &mut Buffer) {
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16;
    text::draw(lines, area.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16)), buffer);
}

fn indented(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

fn cut_top(area: &mut Rect, rows: u16) -> Rect {
    let cut = Rect { height: rows.min(area.height), ..*area };
    area.y = cut.bottom();
    area.height -= cut.height;
    cut
}

fn cut_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}
