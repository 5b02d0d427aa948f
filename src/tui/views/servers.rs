//! `/mcp`: each server, and its tools or why it has none.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{parts, scroll::Scroll};
use crate::{
    protocol::{ServerListing, ServerState},
    session::format,
    tui::{
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
        theme::Theme,
    },
};

const NONE: &str = "No MCP server is running. Add one to .mcp.json, to an agent file under mcpServers, or with \
    --mcp-config. A project's own servers start once the project is trusted.";

#[derive(Default)]
pub struct ServersView {
    scroll: Scroll,
}

fn server_lines(server: &ServerListing, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let (mark, state, style, detail) = match &server.state {
        ServerState::Starting => ("◌ ", "starting".into(), theme.warning, Span::default()),
        ServerState::Failed(why) => ("✗ ", "failed".into(), theme.error, Span::styled(why.trim(), theme.text)),
        ServerState::Ready { tools } => {
            let prefix = format!("mcp__{}__", server.name);
            let names: Vec<_> = tools.iter().map(|tool| tool.strip_prefix(&prefix).unwrap_or(tool)).collect();
            let state = format!("ready, {}", format::count(tools.len(), "tool"));
            ("✓ ", state, theme.success, Span::styled(names.join(", "), theme.dim))
        }
    };
    let title = [
        Span::styled(mark, style),
        Span::styled(&server.name, theme.strong),
        Span::styled(format!("  {state}"), style),
    ];
    let mut lines = vec![text::fit(title, width)];
    if !detail.content.is_empty() {
        lines.extend(text::hang("  ".into(), text::wrap(&[detail], width.saturating_sub(2))));
    }
    lines
}

impl View for ServersView {
    fn title(&self, _: &ViewContext) -> String {
        "MCP servers".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let theme = ctx.theme;
        let width = usize::from(area.width);
        let servers: Vec<_> = ctx.catalog.servers.iter().map(|server| server_lines(server, width, theme)).collect();
        let lines =
            if servers.is_empty() { text::wrap_text(NONE, theme.dim, width) } else { servers.join(&Line::default()) };
        self.scroll.draw(lines, area, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, _: &ViewContext) -> Vec<ViewEffect> {
        self.scroll.handle(input);
        Vec::new()
    }
}
