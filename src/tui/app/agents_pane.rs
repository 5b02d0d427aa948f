//! The pane of agents: the tree, one row's details under it, and live output in the room that is left.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    text::{Line, Span},
};

use super::{
    App, Focus,
    draw::draw_centred,
    layout::{CONVERSATION_ROWS, LOWEST_TREE, SHORT, cut_bottom, cut_top, indented},
};
use crate::{
    protocol::Capability,
    session::{Agent, BackgroundCommand, Status, format},
    tui::{
        pane::{View, ViewContext},
        text, tree,
    },
};

/// Live output is shown only where it gets this many rows, its title included.
const FEWEST_OUTPUT_ROWS: u16 = 4;
/// The rows that live output asks for where the tree is below the conversation and has the keys.
const OUTPUT_ROWS: usize = 8;
/// From this height the forks have a frame.
const ROOMY: u16 = 25;

/// What stands under the tree's rows.
struct Details {
    /// The agent's place in `Session::agents`, unless the details are a command's.
    agent: Option<usize>,
    title: String,
    lines: Vec<Line<'static>>,
    /// How many of the lines are alarms, which come first.
    alarms: usize,
}

impl App {
    /// Forgets where the trees were, and tells them whose question is on show.
    pub(super) fn prepare_trees(&mut self) {
        let tab = &mut self.front;
        let session = &tab.replica.session;
        let asker = tab.questions.pending(session).and_then(|pending| session.agent(&pending.agent));
        for tree in [&mut tab.tree, &mut tab.forks] {
            tree.hide();
            if let Some(asker) = asker {
                tree.show_asker(session, asker);
            }
        }
    }

    /// The height that the pane asks for below the conversation. Without the keys it shows no detail but alarms.
    pub(super) fn rows_for_agents(&self, width: u16) -> usize {
        let details = match self.details(width.saturating_sub(4).into(), OUTPUT_ROWS) {
            Some(details) if self.selected_command().is_some() => 1 + details.lines.len(),
            Some(details) if self.focus.is_in_tree() => 1 + details.lines.len() + OUTPUT_ROWS,
            Some(Details { alarms: alarms @ 1.., .. }) => 1 + alarms,
            _ => 0,
        };
        2 + self.front.tree.len() + details
    }

    pub(super) fn draw_agents(&mut self, area: Rect, buffer: &mut Buffer) {
        if area.height < LOWEST_TREE {
            return self.front.conversation.latest.want(None, self.uptime);
        }
        let shows_forks = self.is_zoomed && self.focus == Focus::Forks;
        let count = if shows_forks { self.front.forks.len() } else { self.front.tree.len() };
        let mut rest = area.inner(Margin::new(1, 1));
        let height = usize::from(rest.height);
        let room = height.saturating_sub(count).max(height / 3);
        let details = self.details(usize::from(rest.width.saturating_sub(2)), room.saturating_sub(1));
        let detail_rows = match &details {
            Some(details) if room > 1 && (self.focus.is_in_tree() || details.alarms > 0 || count + room <= height) => {
                room.min(1 + details.lines.len())
            }
            _ => 0,
        };
        let rows = cut_top(&mut rest, count.min(height - detail_rows) as u16);
        let strip = cut_top(&mut rest, detail_rows as u16);
        let detailed = details.as_ref().and_then(|details| details.agent);
        let latest = match detailed {
            Some(detailed) if rest.height >= FEWEST_OUTPUT_ROWS => self.agent_for_output(detailed),
            _ => None,
        };
        let latest = latest.map(|agent| {
            let whose =
                if detailed == Some(agent.index) { String::new() } else { format!(": {}", agent.spawn.description) };
            (agent.id.clone(), format!("latest output{whose}"))
        });
        self.front.conversation.latest.want(latest.as_ref().map(|(id, _)| id), self.uptime);

        let has_session = self.has_session();
        let open = self.front.conversation.opened.as_ref().map(|_| self.front.shown().index);
        let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Agents || shows_forks);
        let tree = if shows_forks { &mut self.front.forks } else { &mut self.front.tree };
        if has_session {
            tree.draw(rows, buffer, &ctx, &self.front.attention, open);
        }
        tree.draw_frame(area, buffer, &ctx);
        if self.is_zoomed {
            text::draw([&self.zoom_note()], indented(Rect { y: area.bottom() - 1, height: 1, ..area }), buffer);
        }
        if let Some(details) = details
            && !strip.is_empty()
        {
            text::draw(&details.lines, indented(draw_divider(&details.title, strip, buffer, &ctx)), buffer);
        }
        if let Some((id, title)) = latest {
            let below = draw_divider(&title, rest, buffer, &ctx);
            if let Some(transcript) = self.front.conversation.latest.transcript(&id) {
                transcript.draw(below, buffer, &ViewContext { focused: false, ..ctx });
            }
        } else if ctx.session.agents.len() == 1 && rest.height > 6 {
            let lines = ["Each subagent gets a row here,", "with its window, cost and output."];
            draw_centred(&lines.map(|line| Line::styled(line, ctx.theme.dim)), rest, buffer);
        }
    }

    /// Draws the forks under the prompt, in no more room than the conversation and the tree can spare.
    pub(super) fn draw_forks(&mut self, body: &mut Rect, buffer: &mut Buffer) {
        let forks = &self.front.forks;
        if forks.len() == 0 && forks.filter().is_empty() || body.height < SHORT - 4 {
            return;
        }
        let ctx = self.shared.view_context(&self.front.replica, self.focus == Focus::Forks);
        let open = self.front.conversation.opened.as_ref().map(|_| self.front.shown().index);
        let share = body.height / if ctx.focused { 3 } else { 5 };
        let most = share.min(body.height.saturating_sub(2 * CONVERSATION_ROWS + 2));
        // On a short screen the frame's two rows are worth more to the tree, until the forks have the keys.
        if body.height < ROOMY && !ctx.focused {
            return self.front.forks.draw(indented(cut_bottom(body, 1)), buffer, &ctx, &self.front.attention, open);
        }
        let area = cut_bottom(body, (forks.len() + 2).min(most.into()).max(LOWEST_TREE.into()));
        self.front.forks.draw(area.inner(Margin::new(1, 1)), buffer, &ctx, &self.front.attention, open);
        self.front.forks.draw_frame(area, buffer, &ctx);
    }

    /// The selected row's details. While the keys are elsewhere, the agent whose question is on show comes first, then
    /// the worst alarm, and `main` gives way to the agent that is open. `rows` limits a command's output.
    fn details(&self, width: usize, rows: usize) -> Option<Details> {
        if !self.has_session() {
            return None;
        }
        let ctx = self.view_context();
        let attention = &self.front.attention;
        let mut calling = None;
        if !self.focus.is_in_tree() && self.front.conversation.opened.is_none() {
            let asker = self.front.questions.pending(ctx.session).and_then(|pending| ctx.session.agent(&pending.agent));
            calling = asker.or(attention.worst().map(|index| &ctx.session.agents[index]));
        }
        if let (None, Some(command)) = (calling, self.selected_command()) {
            return Some(self.command_details(command, width, rows));
        }
        let agent = match calling.or(self.selected())? {
            agent if agent.parent.is_none() && calling.is_none() && !self.focus.is_in_tree() => self.front.shown(),
            agent => agent,
        };
        Some(Details {
            agent: Some(agent.index),
            title: tree::detail_title(agent, width),
            lines: tree::detail_lines(agent, width, &ctx, attention),
            alarms: attention.alarms_of(agent).len(),
        })
    }

    fn command_details(&self, command: &BackgroundCommand, width: usize, rows: usize) -> Details {
        let ctx = self.view_context();
        let replica = &self.front.replica;
        let remark = |words: &str| text::wrap_text(words, ctx.theme.dim, width);
        let mut title = "shell command".to_owned();
        let lines = if !ctx.session.commands.contains(command) {
            remark("The command has ended.")
        } else {
            title += &format!(" · {}", format::duration(ctx.now.saturating_sub(command.started)));
            match (replica.capabilities.why_not(Capability::CommandOutput), replica.output_of(command)) {
                (Some(why), _) => remark(why),
                (None, "") => remark("No output yet."),
                (None, output) => text::output_lines(output, rows, width, ctx.theme),
            }
        };
        Details { agent: None, title, lines, alarms: 0 }
    }

    /// The subagent whose details are shown or, where its conversation is on show already, one that is at work. The choice stays while that
    /// agent works, so that the output does not jump about.
    fn agent_for_output(&self, detailed: usize) -> Option<&Agent> {
        let session = &self.front.replica.session;
        let is_elsewhere = |agent: &&Agent| agent.parent.is_some() && agent.id != self.front.shown().id;
        let is_running = |agent: &&Agent| agent.status == Status::Running;
        let current = self.front.conversation.latest.agent().and_then(|id| session.agent(id)).filter(is_elsewhere);
        let running = || current.filter(is_running).or_else(|| session.at_work().filter(is_elsewhere).find(is_running));
        let newest = || session.agents.iter().rfind(is_elsewhere);
        session.agents.get(detailed).filter(is_elsewhere).or_else(running).or(current).or_else(newest)
    }
}

/// Draws a titled rule across the frame on the first row of `area`, and returns the rows below.
fn draw_divider(title: &str, mut area: Rect, buffer: &mut Buffer, ctx: &ViewContext) -> Rect {
    let theme = ctx.theme;
    let border = if ctx.focused { theme.focus } else { theme.border };
    let row = cut_top(&mut area, 1);
    let cells = usize::from(row.width);
    let title = format!(" {} ", text::truncate(title, cells.saturating_sub(2)));
    let rule = format!("{}┤", "─".repeat(cells.saturating_sub(text::width(&title))));
    let divider =
        Line::from(vec![Span::styled("├", border), Span::styled(title, theme.text), Span::styled(rule, border)]);
    text::draw([&divider], Rect { x: row.x.saturating_sub(1), width: row.width + 2, ..row }, buffer);
    area
}
