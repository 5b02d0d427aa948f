//! One agent as one row. Columns drop as the room shrinks; task, tokens, percentage and status stay.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{TreeKind, TreeRow};
use crate::{
    session::{Agent, Reason, Status, format, guard::AlarmKind},
    tui::{attention::Attention, pane::ViewContext, text, theme::status_glyph},
};

/// The status column has room for `‖ paused: looping`, and for `⊘ interrupted`.
const STATUS_CELLS: usize = 17;
const TIGHT_STATUS_CELLS: usize = 13;
/// The cells that the name gets before a column that can be dropped gets any room.
const NAME_CELLS: usize = 22;
/// The gauge's widths, each with the room that the name must keep for it.
const GAUGES: [(usize, usize); 2] = [(8, 34), (5, 28)];
const PERCENT_CELLS: usize = 4;

struct Cells<'a> {
    row: &'a TreeRow,
    agent: &'a Agent,
    origin: String,
    window: String,
    cost: Span<'static>,
}

/// The width of each column. A width of 0 drops the column.
struct Columns {
    name: usize,
    /// Whether some name does not fit. Every row then shortens `general-purpose` in the same way.
    is_tight: bool,
    origin: usize,
    window: usize,
    gauge: usize,
    cost: usize,
    status: usize,
}

pub(super) fn lines(
    rows: &[TreeRow],
    kind: TreeKind,
    width: usize,
    ctx: &ViewContext,
    attention: &Attention,
) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let cells: Vec<_> = rows
        .iter()
        .map(|row| {
            let agent = &ctx.session.agents[row.agent];
            let origin = if kind == TreeKind::Forks { inheritance(agent, width) } else { String::new() };
            Cells { row, agent, origin, window: format::window(agent), cost: cost(row, agent, ctx) }
        })
        .collect();
    let columns = Columns::new(&cells, width);
    let line = |cells: Cells| {
        let agent = cells.agent;
        let share = cells.agent.window_share();
        let is_over = !agent.is_at_work() && agent.parent.is_some();
        let figures = if is_over { theme.dim } else { theme.text };
        let mut spans = name(&cells, kind, &columns, figures, ctx).spans;
        let mut column = |gap: &'static str, width, content: Vec<Span<'static>>| {
            if width > 0 {
                spans.push(gap.into());
                spans.extend(content);
            }
        };
        let right = |content: &str, width, style| vec![Span::styled(text::pad_left(content, width), style)];
        column("  ", columns.origin, vec![Span::styled(text::pad(&cells.origin, columns.origin), theme.dim)]);
        column(" ", columns.window, right(&cells.window, columns.window, theme.dim));
        let level = if is_over { theme.dim } else { theme.gauge(share) };
        column(" ", columns.gauge, text::bar(share, columns.gauge, level, theme));
        let percent = format!("{:.0}%", (share * 100.0).min(999.0));
        column(" ", PERCENT_CELLS, right(&percent, PERCENT_CELLS, if share >= 0.6 { level } else { figures }));
        column(" ", columns.cost, right(&cells.cost.content, columns.cost, figures.patch(cells.cost.style)));
        // A fold must not hide a question or an alarm.
        let calling = if cells.row.hidden > 0 { attention.within(ctx.session, agent) } else { None };
        let state = status(calling.unwrap_or(agent), columns.status, ctx, attention);
        column("  ", columns.status, text::fit(state, columns.status).spans);
        Line::from(spans)
    };
    cells.into_iter().map(line).collect()
}

impl Columns {
    fn new(cells: &[Cells], width: usize) -> Self {
        let widest = |cell: fn(&Cells) -> usize| cells.iter().map(cell).max().unwrap_or(0);
        let window = widest(|cells| cells.window.len()).max(if width < 50 { 0 } else { 9 });
        let status = if width < 56 { TIGHT_STATUS_CELLS.min(width / 4) } else { STATUS_CELLS };
        let mut room = width.saturating_sub(window + PERCENT_CELLS + status + 4);
        let names = widest(|cells| text::width(&cells.row.guides) + text::width(&cells.agent.label()) + 3);
        let mut grant = |wanted: usize, gap: usize, kept: usize| {
            let fits = wanted > 0 && room >= kept + wanted + gap;
            room -= if fits { wanted + gap } else { 0 };
            if fits { wanted } else { 0 }
        };
        let origin = grant(widest(|cells| cells.origin.len()), 2, 12);
        let cost = grant(widest(|cells| cells.cost.content.len()).max(6), 1, names.min(NAME_CELLS));
        let gauge = GAUGES.into_iter().map(|(cells, kept)| grant(cells, 1, names.min(kept))).find(|cells| *cells > 0);
        let gauge = gauge.unwrap_or(0);
        // Spare room goes to the current tool, in steps, so that the columns seldom move.
        let spare = (room.saturating_sub(names.max(GAUGES[0].1)) / 6 * 6).min(36);
        Self { name: room - spare, is_tight: room + 2 < names, origin, window, gauge, cost, status: status + spare }
    }
}

/// The task matters more than the type, and both more than the guides of a deep row.
fn name(cells: &Cells, kind: TreeKind, columns: &Columns, task_style: Style, ctx: &ViewContext) -> Line<'static> {
    let agent = cells.agent;
    let theme = ctx.theme;
    let width = columns.name;
    let guides = text::truncate_start(&cells.row.guides, width / 3);
    let fold = if cells.row.hidden > 0 { format!(" ▸ +{}", cells.row.hidden) } else { String::new() };
    let room = width.saturating_sub(text::width(&guides) + text::width(&fold));
    let kind = match agent.is_fork() {
        true if kind == TreeKind::Forks => "↳",
        true => "↳ fork",
        false if columns.is_tight && agent.spawn.agent_type == "general-purpose" => "general",
        false => &agent.spawn.agent_type,
    };
    let task = &agent.spawn.description;
    let kind_room = room.saturating_sub(text::width(task) + 2).max(if room < 20 { 0 } else { 8 });
    let kind = text::truncate(kind, if task.is_empty() { room } else { kind_room });
    let gap = if kind.is_empty() || task.is_empty() { "" } else { "  " };
    let task = text::truncate(task, room.saturating_sub(text::width(&kind) + gap.len()));
    let spans = vec![
        Span::styled(guides, theme.faint),
        Span::styled(kind, theme.agent(agent)),
        gap.into(),
        Span::styled(task, task_style),
        Span::styled(fold, theme.accent),
    ];
    text::spread(spans, Vec::new(), width)
}

/// What a fork inherited and has added, such as `inherited 42k (cached) +3k`.
fn inheritance(agent: &Agent, width: usize) -> String {
    let Some(inherited) = agent.spawn.inherited_tokens else { return String::new() };
    let first = agent.turn_bills().next();
    let is_cached = width >= 100 && first.is_some_and(|bill| bill.usage.cache_read_input_tokens * 2 > inherited);
    let own = format::tokens(agent.window_tokens.saturating_sub(inherited));
    format!("inherited {}{} +{own}", format::tokens(inherited), if is_cached { " (cached)" } else { "" })
}

/// An agent's own spend, or its subtree's if the subtree is folded away or has a budget.
fn cost(row: &TreeRow, agent: &Agent, ctx: &ViewContext) -> Span<'static> {
    let style = agent.budget.used(&agent.subtree).map(|used| ctx.theme.gauge(used)).unwrap_or_default();
    let spent = agent.subtree.usage.total();
    let is_tighter = |cap: u64| Some(spent as f64 / cap as f64) >= agent.budget.used(&agent.subtree);
    let shown = match (agent.budget.usd, agent.budget.tokens) {
        (_, Some(cap)) if is_tighter(cap) => format!("{}/{} tok", format::tokens(spent), format::tokens(cap)),
        (Some(cap), _) => format!("{}/{}", format::spend(&agent.subtree), format::dollars(cap)),
        _ => format::spend(if row.hidden > 0 { &agent.subtree } else { &agent.spend }),
    };
    Span::styled(shown, style)
}

/// The most urgent thing to say of an agent: a question, an alarm, the current tool or the status.
pub fn status(agent: &Agent, width: usize, ctx: &ViewContext, attention: &Attention) -> Vec<Span<'static>> {
    let theme = ctx.theme;
    let glyph = status_glyph(agent.status);
    let style = theme.status(agent.status);
    let say = |glyph: &str, words: &str, style| vec![Span::styled(format!("{glyph} {words}"), style)];
    // The longer form is used only if it fits, because cut short it would say less than the shorter form.
    let either = |long: String, short: &str| if text::width(&long) + 2 <= width { long } else { short.to_owned() };
    let alarm = attention.alarms_of(agent).first().map(|alarm| alarm.kind);
    let name = agent.status.name();
    match (agent.status, &agent.reason, alarm) {
        (Status::Stopping, ..) => say(glyph, name, style),
        _ if attention.needs_user(agent) => say("◆", "needs you", theme.attention),
        (Status::Paused, _, Some(AlarmKind::Budget)) | (Status::Paused, Some(Reason::Budget), _) => {
            say(glyph, &either("paused: budget".into(), "budget"), theme.alarm)
        }
        (Status::Paused, _, Some(alarm)) if alarm <= AlarmKind::SpawnStorm => {
            say(glyph, &either(format!("paused: {}", alarm.name()), alarm.name()), theme.alarm)
        }
        (Status::Paused, _, Some(alarm)) => say("▲", &either(format!("paused: {}", alarm.name()), name), theme.alarm),
        (_, reason, _) if agent.until.is_some_and(|until| until > ctx.now) => {
            let left = format::duration(agent.until.unwrap_or(0) - ctx.now + 999);
            let why = if matches!(reason, Some(Reason::RateLimit)) { "rate limit" } else { "retry in" };
            say(glyph, &either(format!("{why} {left}"), &format!("wait {left}")), theme.warning)
        }
        (.., Some(alarm)) => say("▲", alarm.name(), theme.alarm),
        (Status::Done, ..) if agent.parent.is_none() && ctx.session.open => {
            say("○", if agent.held.is_some() { "paused" } else { "idle" }, theme.dim)
        }
        (Status::Running, ..) if ctx.session.hold_on(agent).is_some() => {
            say(glyph, "pausing", theme.status(Status::Paused))
        }
        (Status::Running | Status::Waiting, Some(Reason::Step(step)), _) => say(glyph, step, style),
        (Status::Running, ..) if let Some(call) = agent.open_calls.last() => {
            let subject = format::path(&call.subject, &ctx.session.info.cwd);
            let mut spans = say(glyph, &call.tool, style);
            spans.push(Span::styled(format!(" {}", format::excerpt(subject, width)), theme.dim));
            spans
        }
        (Status::Waiting, Some(Reason::Children), _) => {
            let children = agent.children.iter().filter(|&&child| ctx.session.agents[child].is_at_work());
            match children.count() {
                0 => say(glyph, name, style),
                count => say(glyph, &either(format!("waiting for {count}"), name), style),
            }
        }
        (_, Some(Reason::Compaction), _) => say(glyph, "compacting", style),
        (_, Some(Reason::RateLimit), _) => say(glyph, "rate limit", theme.warning),
        (_, Some(Reason::Retry(_)), _) => say(glyph, "retrying", theme.warning),
        (_, Some(reason @ (Reason::SpawnLimit | Reason::TurnLimit | Reason::Budget | Reason::Loop)), _) => {
            say(glyph, &either(format!("{name}: {reason}"), name), style)
        }
        _ => say(glyph, name, style),
    }
}
