//! `/context`: what fills one agent's window, and what delegation kept out of it.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{
    parts::{self, heading},
    scroll::Scroll,
    table::{Column, ColumnTable},
};
use crate::{
    protocol::{Action, Capability, Change, Update},
    session::{
        Agent, AgentId, Conversation, Entry, Spend,
        context::{self, Breakdown, Category},
        format,
    },
    tui::{
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
        theme::{Colors, Theme},
    },
};

const GRID_ROWS: usize = 10;
const LEGEND_WIDTH: usize = 31;
/// From this width the sections stand in two columns.
const TWO_COLUMNS: usize = 134;
const CHILDREN_SHOWN: usize = 40;

pub struct ContextView {
    agent: AgentId,
    scroll: Scroll,
    breakdown: Breakdown,
    /// The length of the transcript, the window and the spend that the breakdown was made from.
    basis: Option<(usize, u64, Spend)>,
    /// What the main conversation would begin with, shown until it has begun.
    opening: Option<Conversation>,
}

impl ContextView {
    pub fn new(agent: AgentId) -> Self {
        Self { agent, scroll: Scroll::default(), breakdown: Breakdown::default(), basis: None, opening: None }
    }

    fn refresh(&mut self, agent: &Agent, ctx: &ViewContext) {
        let entries = ctx.entries.get(&self.agent).map_or(&[][..], Vec::as_slice);
        let basis = Some((entries.len(), agent.window_tokens, agent.spend));
        if self.basis != basis {
            let conversation = Conversation::latest(entries).or_else(|| self.opening.clone()).unwrap_or_default();
            self.breakdown = Breakdown::of(ctx.session, agent, &conversation);
            self.basis = basis;
        }
    }

    fn window(&self, agent: &Agent, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let breakdown = &self.breakdown;
        let window = agent.profile.window;
        let share = breakdown.total as f64 / window.limit.max(1) as f64;
        let mark = |guessed| if guessed { "~" } else { "" };
        let used = format::tokens(breakdown.total);
        let limit = format::tokens(window.limit);
        let summary = vec![
            Span::styled(
                format!("{}{used} of {}{limit} tokens  ", mark(!breakdown.counted), mark(window.guessed)),
                theme.strong,
            ),
            Span::styled(format::percent(share), theme.gauge(share)),
            Span::styled(format!("  {}", agent.model()), theme.dim),
        ];
        let mut lines = vec![text::fit(summary, width), Line::default()];
        let legend = self.legend(window.limit, width.min(LEGEND_WIDTH), theme);
        match [20, 10].into_iter().find(|columns| columns * 2 + 2 + LEGEND_WIDTH <= width) {
            Some(columns) => lines.extend(beside(self.grid(window.limit, columns, theme), columns * 2 + 2, legend)),
            None => lines.extend(legend),
        }
        let note = match (breakdown.counted, breakdown.tokens(Category::Unrecorded) > 0) {
            (true, true) => {
                "The total is the API's count; the split is an estimate. The transcript does not record the rest, such as the system prompt and tools."
            }
            (true, false) => "The total is the API's count; the split is an estimate scaled to it.",
            (false, _) if breakdown.total == 0 => "Nothing has been sent yet. The window fills with the first request.",
            (false, _) => "These are estimates until the API counts the next request.",
        };
        lines.extend(text::wrap_text(note, theme.dim, width));
        lines
    }

    /// Every category that holds anything gets a cell, however little that is.
    fn grid(&self, limit: u64, columns: usize, theme: &Theme) -> Vec<Line<'static>> {
        let count = columns * GRID_ROWS;
        let whole = limit.max(self.breakdown.total).max(1);
        let mut cells = Vec::new();
        let mut tokens = 0;
        for category in Category::ALL.into_iter().filter(|category| self.breakdown.tokens(*category) > 0) {
            tokens += self.breakdown.tokens(category);
            let end = (tokens as f64 / whole as f64 * count as f64).round() as usize;
            cells.resize(end.max(cells.len() + 1), swatch(category, theme));
        }
        cells.resize(count, Span::styled("· ", theme.faint));
        cells.chunks(columns).map(|row| row.iter().cloned().collect()).collect()
    }

    fn legend(&self, limit: u64, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let columns =
            [Column::words("", 16, 0).up_to(17), Column::figure("tokens", 6, 0), Column::figure("share", 5, 1)];
        let table = ColumnTable::new(columns, width);
        let is_partial = self.breakdown.tokens(Category::Unrecorded) > 0;
        let row = |swatch: Span<'static>, name: &'static str, tokens: u64, may_be_hidden: bool| {
            let (style, share) = (if tokens > 0 { theme.text } else { theme.dim }, tokens as f64 / limit.max(1) as f64);
            let (tokens, share) = match tokens {
                0 if may_be_hidden => ("?".into(), String::new()),
                1.. if share < 0.0005 => (format::tokens(tokens), "<0.1%".into()),
                _ if share < 0.9995 => (format::tokens(tokens), format!("{:.1}%", share * 100.0)),
                _ => (format::tokens(tokens), format::percent(share)),
            };
            let name = vec![swatch, Span::styled(name, style)];
            table.row([name.into(), Line::styled(tokens, style), Line::styled(share, theme.dim)])
        };
        let listed = |category: &Category| *category != Category::Unrecorded || is_partial;
        let used = Category::ALL.into_iter().filter(listed);
        let mut lines = vec![table.header(theme)];
        lines.extend(used.map(|category| {
            row(swatch(category, theme), category.name(), self.breakdown.tokens(category), is_partial)
        }));
        lines.push(row(
            Span::styled("· ", theme.faint),
            "Free space",
            limit.saturating_sub(self.breakdown.total),
            false,
        ));
        lines
    }

    fn largest(&self, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let Some(top) = self.breakdown.largest.first() else { return Vec::new() };
        let columns = [Column::words("", 20, 0).up_to(width), Column::words("", 12, 1), Column::figure("", 6, 0)];
        let table = ColumnTable::new(columns, width);
        let rows = self.breakdown.largest.iter().map(|item| {
            let times = if item.count > 1 { format!(" ×{}", item.count) } else { String::new() };
            let name = text::truncate(&item.name, table.width_of(0).saturating_sub(2 + text::width(&times)));
            let swatch = swatch(item.category, theme);
            let bar = text::bar(item.tokens as f64 / top.tokens.max(1) as f64, 12, swatch.style, theme);
            let name = vec![swatch, Span::styled(name, theme.text), Span::styled(times, theme.dim)];
            table.row([name.into(), bar.into(), Line::styled(format!("~{}", format::tokens(item.tokens)), theme.text)])
        });
        std::iter::once(heading("Largest items", width, theme)).chain(rows).collect()
    }
}

/// Without colours, a digit ties the grid to its legend.
fn swatch(category: Category, theme: &Theme) -> Span<'static> {
    const SERIES: [usize; 7] = [1, 2, 5, 3, 4, 6, 0];
    let style = SERIES.get(category as usize).map_or(theme.dim, |series| theme.series(*series));
    match theme.support.colors {
        Colors::None => Span::styled(format!("{} ", category as usize + 1), style),
        _ => Span::styled("■ ", style),
    }
}

/// One bar a turn, or for a long conversation the peak of each few, against the largest.
fn chart(sizes: &[u64], width: usize, height: usize, theme: &Theme) -> Vec<Line<'static>> {
    const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    let top = sizes.iter().copied().max().unwrap_or(0);
    let room = width.saturating_sub(parts::LABEL_WIDTH).max(1);
    let peaks = || sizes.chunks(sizes.len().div_ceil(room).max(1)).filter_map(|turns| turns.iter().max());
    let (thickness, gap) = if peaks().count() * 3 <= room { (2, " ") } else { (1, "") };
    let row = |row: usize| {
        let bar = |peak: &u64| {
            let eighths = (*peak as f64 / top.max(1) as f64 * (height * 8) as f64).ceil() as usize;
            EIGHTHS[eighths.saturating_sub(row * 8).min(8)].repeat(thickness) + gap
        };
        let label = text::pad(&if row + 1 == height { format::tokens(top) } else { String::new() }, parts::LABEL_WIDTH);
        text::fit(
            [Span::styled(label, theme.dim), Span::styled(peaks().map(bar).collect::<String>(), theme.accent)],
            width,
        )
    };
    (0..height).rev().map(row).collect()
}

fn growth(agent: &Agent, width: usize, chart_height: usize, theme: &Theme) -> Vec<Line<'static>> {
    let sizes: Vec<_> = agent.bills.turn_sizes().collect();
    let Some(hit_rate) = context::cache_hit_rate(&agent.spend.usage) else { return Vec::new() };
    let steps: Vec<_> = sizes.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    let pace = match steps.last() {
        Some(last) => {
            let mean = steps.iter().fold(0u64, |sum, step| sum.saturating_add(*step)) / steps.len() as u64;
            let mean = format::tokens(mean);
            let last = format::tokens(*last);
            let turns = format::count(sizes.len(), "turn");
            format!("+{mean} a turn over {turns}, +{last} in the last")
        }
        None => "one turn so far".into(),
    };
    let mut lines = vec![heading("Window by turn", width, theme)];
    lines.extend(chart(&sizes, width, chart_height, theme));
    lines.extend(parts::field("Growth", &pace, theme.text, width, theme));
    let cache = format!(
        "{} hit rate, of {} prompt tokens",
        format::percent(hit_rate),
        format::tokens(agent.spend.usage.prompt())
    );
    lines.extend(parts::field("Cache", &cache, theme.text, width, theme));
    lines
}

fn delegation(agent: &Agent, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let mut lines = vec![heading("What delegation saved", width, theme)];
    let children = agent.children.iter().map(|&child| &ctx.session.agents[child]);
    let mut children: Vec<_> = children.map(|child| (context::tokens_read(child), child)).collect();
    if children.is_empty() {
        lines.extend(text::wrap_text("This agent has not delegated anything.", theme.dim, width));
        return lines;
    }
    children.sort_by_key(|(read, _)| std::cmp::Reverse(*read));
    let read = children.iter().fold(0u64, |sum, (read, _)| sum.saturating_add(*read));
    let returned: u64 = children.iter().map(|(_, child)| child.returned_tokens()).sum();
    let count = format::count(children.len(), "agent");
    let saved = format::tokens(read.saturating_sub(returned));
    let detail = format!(": {count} read {} and returned {}.", format::tokens(read), format::tokens(returned));
    let saved = Span::styled(format!("{saved} tokens kept out of this window"), theme.success);
    lines.extend(text::wrap(&[saved, Span::styled(detail, theme.text)], width));
    let columns = [
        Column::words("", 18, 0).up_to(width),
        Column::figure("consumed", 8, 1),
        Column::figure("read", 5, 0),
        Column::figure("returned", 8, 0),
    ];
    let table = ColumnTable::new(columns, width);
    lines.push(table.header(theme));
    lines.extend(children.iter().take(CHILDREN_SHOWN).map(|(read, child)| {
        let returned = match child.returned_tokens() {
            0 => Line::styled(if child.is_at_work() { "not yet" } else { "0" }, theme.dim),
            tokens => Line::styled(format::tokens(tokens), theme.text),
        };
        let consumed = Line::styled(format::tokens(child.subtree.usage.total()), theme.dim);
        table.row([
            parts::agent_name(child, theme).into(),
            consumed,
            Line::styled(format::tokens(*read), theme.text),
            returned,
        ])
    }));
    let unlisted = children.len().saturating_sub(CHILDREN_SHOWN);
    if unlisted > 0 {
        lines.push(Line::styled(format!("… and {unlisted} that read less"), theme.dim));
    }
    lines
}

fn stacked<const N: usize>(sections: [Vec<Line<'static>>; N]) -> Vec<Line<'static>> {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join(&Line::default())
}

fn beside(mut left: Vec<Line<'static>>, column: usize, right: Vec<Line<'static>>) -> Vec<Line<'static>> {
    left.resize(left.len().max(right.len()), Line::default());
    for (line, right) in left.iter_mut().zip(right) {
        line.spans.push(" ".repeat(column.saturating_sub(text::spans_width(&line.spans))).into());
        line.spans
            .extend(right.spans.into_iter().map(|span| Span::styled(span.content, right.style.patch(span.style))));
    }
    left
}

impl View for ContextView {
    fn title(&self, ctx: &ViewContext) -> String {
        format!("context · {}", ctx.session.agent(&self.agent).map_or(self.agent.to_string(), Agent::label))
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let Some(agent) = ctx.session.agent(&self.agent) else { return };
        self.refresh(agent, ctx);
        let area = parts::padded(area);
        let theme = ctx.theme;
        let width = usize::from(area.width);
        let lines = if width >= TWO_COLUMNS {
            let left = 42 + LEGEND_WIDTH;
            let right = (width - left - 4).min(90);
            let window = stacked([self.window(agent, left, theme), self.largest(left, theme)]);
            beside(
                window,
                left + 4,
                stacked([growth(agent, right, GRID_ROWS - 1, theme), delegation(agent, right, ctx)]),
            )
        } else {
            let window = self.window(agent, width, theme);
            let largest = self.largest(width, theme);
            stacked([window, largest, growth(agent, width, 3, theme), delegation(agent, width, ctx)])
        };
        self.scroll.draw(lines, area, buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let is_unborn =
            self.agent.is_main() && ctx.capabilities.has(Capability::Drive) && ctx.session.main().runs.is_empty();
        if is_unborn && matches!(input, ViewInput::Opened) {
            return vec![ctx.send(Action::PreviewOpening)];
        }
        self.scroll.handle(input);
        Vec::new()
    }

    fn update(&mut self, update: &Update, _: &ViewContext) -> Vec<ViewEffect> {
        if let Update::Session { change: Change::Opening(opening), .. } = update {
            self.opening = Some(opening.clone());
            self.basis = None;
        }
        Vec::new()
    }

    fn agent(&self) -> Option<&AgentId> {
        Some(&self.agent)
    }

    fn needs_earlier(&self, loaded: &[Entry]) -> bool {
        !loaded.iter().any(|entry| matches!(entry, Entry::Begin(_)))
    }
}
