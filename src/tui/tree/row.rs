//! One agent or background command as one row. Columns drop as the room shrinks; task, window and status stay.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{TreeKind, TreeRow};
use crate::{
    session::{Agent, BackgroundCommand, Reason, Status, format, guard::AlarmKind},
    tui::{attention::Attention, pane::ViewContext, text, theme::status_glyph},
};

/// The status column has room for `◆ needs you` at the least, and for `‖ paused: looping` where it can.
const NARROW_STATUS_CELLS: usize = 11;
const STATUS_CELLS: usize = 17;
/// The cells that a long task keeps from the cost, from the type and the gauge, and from the count of tokens.
const TASK_CELLS: [usize; 3] = [24, 30, 36];
const PERCENT_CELLS: usize = 4;
/// In a wider row the eye would lose its way from the task to the figures.
const WIDEST_ROW: usize = 150;
const LONGEST_TYPE: usize = 16;

pub(super) struct RowTable {
    pub lines: Vec<Line<'static>>,
    /// Each heading with its offset from a row's start.
    pub headings: Vec<(usize, &'static str)>,
}

/// The width of each column. A width of 0 drops the column.
struct Columns {
    task: usize,
    agent_type: usize,
    origin: usize,
    tokens: usize,
    gauge: usize,
    cost: usize,
    /// Whether a cost has room for its budget beside it.
    shows_budgets: bool,
    status: usize,
}

pub(super) fn table(
    rows: &[&TreeRow],
    kind: TreeKind,
    width: usize,
    ctx: &ViewContext,
    attention: &Attention,
) -> RowTable {
    let width = width.min(WIDEST_ROW);
    let columns = Columns::new(rows, kind, width, ctx, attention);
    let line = |row: &&TreeRow| match &row.command {
        Some(command) => command_line(row, command, &columns, width, ctx),
        None => agent_line(row, kind, &columns, ctx, attention),
    };
    RowTable { lines: rows.iter().map(line).collect(), headings: columns.headings(width) }
}

impl Columns {
    fn new(rows: &[&TreeRow], kind: TreeKind, width: usize, ctx: &ViewContext, attention: &Attention) -> Self {
        let widest = |cells: &dyn Fn(&TreeRow, &Agent) -> usize| {
            let agents = rows.iter().filter(|row| row.command.is_none());
            agents.map(|row| cells(row, &ctx.session.agents[row.agent])).max().unwrap_or(0)
        };
        let tasks = widest(&|row, agent| {
            text::width(&row.guides) + text::width(&task_of(agent)) + text::width(&fold_mark(row))
        });
        let [before_cost, before_type, before_tokens] = TASK_CELLS.map(|cells| cells.min(tasks));
        let mut status = widest(&|_, agent| least_status_cells(agent, attention)).min(width / 3);
        let mut room = width.saturating_sub(1 + PERCENT_CELLS + 2 + status);
        let mut grant = |wanted: usize, gap: usize, kept: usize| {
            if wanted == 0 || room < kept + wanted + gap {
                return 0;
            }
            room -= wanted + gap;
            wanted
        };
        let costs = |with_budget| widest(&|row, agent| cost(row, agent, with_budget, ctx).width()).max(6);
        let mut cost = grant(costs(false), 1, before_cost);
        let origin = match kind {
            TreeKind::Forks => grant(widest(&|_, agent| inheritance(agent, width / 4).len()), 2, before_cost),
            TreeKind::Agents => 0,
        };
        let agent_type = match widest(&|_, agent| text::width(type_of(agent, kind))) {
            0 => 0,
            cells => grant(cells.clamp(7, LONGEST_TYPE), 2, before_type),
        };
        let mut gauge = grant(5, 1, before_type);
        status += grant(STATUS_CELLS.saturating_sub(status), 0, before_type);
        let budgets = if cost > 0 { grant(costs(true).saturating_sub(cost), 0, before_type) } else { 0 };
        let shows_budgets = budgets > 0;
        cost += budgets;
        let tokens = grant(widest(&|_, agent| format::window(agent).len()).max(9), 1, before_tokens);
        if gauge > 0 {
            gauge += grant(3, 0, before_tokens);
        }
        // Spare room goes to the current tool, in steps, so that the columns seldom move.
        let spare = (room.saturating_sub(tasks.max(18)) / 3 * 3).min(48);
        Self { task: room - spare, agent_type, origin, tokens, gauge, cost, shows_budgets, status: status + spare }
    }

    fn headings(&self, width: usize) -> Vec<(usize, &'static str)> {
        let status = width.saturating_sub(self.status);
        let mut end = status.saturating_sub(2);
        let mut headings = vec![(status, "status")];
        if self.cost > 0 {
            headings.push((end.saturating_sub("cost".len()), "cost"));
            end = end.saturating_sub(self.cost + 1);
        }
        headings.push((end.saturating_sub("window".len()), "window"));
        if self.agent_type > 0 {
            headings.push((self.task + 2, "type"));
        }
        headings
    }
}

fn agent_line(
    row: &TreeRow,
    kind: TreeKind,
    columns: &Columns,
    ctx: &ViewContext,
    attention: &Attention,
) -> Line<'static> {
    let theme = ctx.theme;
    let agent = &ctx.session.agents[row.agent];
    let share = agent.window_share();
    let is_over = !agent.is_at_work() && agent.parent.is_some();
    let figures = if is_over { theme.dim } else { theme.text };
    // Where the type has no column, the task takes the type's colour.
    let has_type_colour = agent.parent.is_none() || columns.agent_type == 0 && !is_over;
    let task_style = if has_type_colour { theme.agent(agent) } else { figures };
    let mut spans = task_cell(row, &task_of(agent), task_style, columns.task, ctx);
    let mut column = |gap: &'static str, width, content: &dyn Fn() -> Vec<Span<'static>>| {
        if width > 0 {
            spans.push(gap.into());
            spans.extend(content());
        }
    };
    let left = |content: &str, width, style| vec![Span::styled(text::pad(content, width), style)];
    let right = |content: &str, width, style| vec![Span::styled(text::pad_left(content, width), style)];
    column("  ", columns.agent_type, &|| left(type_of(agent, kind), columns.agent_type, theme.agent(agent)));
    column("  ", columns.origin, &|| left(&inheritance(agent, columns.origin), columns.origin, theme.dim));
    column(" ", columns.tokens, &|| right(&format::window(agent), columns.tokens, theme.dim));
    let level = if is_over { theme.dim } else { theme.gauge(share) };
    column(" ", columns.gauge, &|| text::bar(share, columns.gauge, level, theme));
    let percent = format!("{:.0}%", (share * 100.0).min(999.0));
    column(" ", PERCENT_CELLS, &|| right(&percent, PERCENT_CELLS, if share >= 0.6 { level } else { figures }));
    column(" ", columns.cost, &|| {
        let cost = cost(row, agent, columns.shows_budgets, ctx);
        right(&cost.content, columns.cost, figures.patch(cost.style))
    });
    // A fold must not hide a question or an alarm.
    let calling = if row.hidden > 0 { attention.within(ctx.session, agent) } else { None };
    column("  ", columns.status, &|| {
        text::fit(status(calling.unwrap_or(agent), columns.status, ctx, attention), columns.status).spans
    });
    Line::from(spans)
}

/// A command has no figures, so its words run on to the status.
fn command_line(
    row: &TreeRow,
    command: &BackgroundCommand,
    columns: &Columns,
    width: usize,
    ctx: &ViewContext,
) -> Line<'static> {
    let theme = ctx.theme;
    let words = format!("$ {}", format::excerpt(&command.command, width));
    let mut spans = task_cell(row, &words, theme.dim, width.saturating_sub(columns.status + 2), ctx);
    let state = if ctx.session.commands.contains(command) {
        let timed = format!("● running {}", format::duration(ctx.now.saturating_sub(command.started)));
        let words = if columns.status >= STATUS_CELLS { timed } else { "● running".into() };
        Span::styled(words, theme.status(Status::Running))
    } else {
        Span::styled("○ ended", theme.dim)
    };
    spans.push("  ".into());
    spans.extend(text::fit([state], columns.status).spans);
    Line::from(spans)
}

/// The task matters more than the guides of a deep row.
fn task_cell(row: &TreeRow, task: &str, style: Style, width: usize, ctx: &ViewContext) -> Vec<Span<'static>> {
    let guides = text::truncate_start(&row.guides, width / 3);
    let fold = fold_mark(row);
    let task = text::truncate(task, width.saturating_sub(text::width(&guides) + text::width(&fold)));
    let spans =
        vec![Span::styled(guides, ctx.theme.faint), Span::styled(task, style), Span::styled(fold, ctx.theme.accent)];
    text::spread(spans, Vec::new(), width).spans
}

/// What an agent's row is known by: its task, or its type if it has no task. A teammate's name comes first.
fn task_of(agent: &Agent) -> String {
    let fork = if agent.is_fork() { "↳ " } else { "" };
    let worktree = if agent.worktree.as_ref().is_some_and(|worktree| !worktree.removed) { "⎇ " } else { "" };
    match agent.spawn.description.as_str() {
        "" => format!("{fork}{worktree}{}", agent.title()),
        task if agent.spawn.teammate => format!("{worktree}{}: {task}", agent.title()),
        task => format!("{fork}{worktree}{task}"),
    }
}

fn type_of(agent: &Agent, kind: TreeKind) -> &str {
    match agent.spawn.agent_type.as_str() {
        _ if agent.spawn.description.is_empty() || agent.is_fork() && kind == TreeKind::Forks => "",
        "general-purpose" => "general",
        name => name,
    }
}

fn fold_mark(row: &TreeRow) -> String {
    if row.hidden > 0 { format!(" ▸ +{}", row.hidden) } else { String::new() }
}

/// The cells that an agent's status needs in its shortest form.
fn least_status_cells(agent: &Agent, attention: &Attention) -> usize {
    let words = match (attention.alarms_of(agent).first(), &agent.reason) {
        (Some(alarm), _) => alarm.kind.name(),
        (None, Some(Reason::Compaction | Reason::RateLimit)) => "compacting",
        (None, Some(Reason::Step(step))) => step,
        (None, _) => agent.status.name(),
    };
    (words.len() + 2).clamp(NARROW_STATUS_CELLS, STATUS_CELLS + 2)
}

/// What a fork inherited and has added, such as `inherited 42k (cached) +3k`. The cache is named only if that fits.
fn inheritance(agent: &Agent, width: usize) -> String {
    let Some(inherited) = agent.spawn.inherited_tokens else { return String::new() };
    let is_cached = agent.bills.first_turn_cached() > inherited / 2;
    let own = format::tokens(agent.window_tokens.saturating_sub(inherited));
    let inherited = format::tokens(inherited);
    let whole = format!("inherited {inherited} (cached) +{own}");
    if is_cached && whole.len() <= width { whole } else { format!("inherited {inherited} +{own}") }
}

/// An agent's own spend, or its subtree's if the subtree is folded away or has a budget.
fn cost(row: &TreeRow, agent: &Agent, with_budget: bool, ctx: &ViewContext) -> Span<'static> {
    let style = agent.budget.used(&agent.subtree).map(|used| ctx.theme.gauge(used)).unwrap_or_default();
    let spent = agent.subtree.usage.total();
    let is_tighter = |cap: u64| Some(spent as f64 / cap as f64) >= agent.budget.used(&agent.subtree);
    let shown = match (agent.budget.usd, agent.budget.tokens) {
        (Some(_), _) | (_, Some(_)) if !with_budget => format::spend(&agent.subtree),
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
        _ if agent.is_idle() => say("○", "idle", theme.dim),
        (Status::Done, ..) if agent.parent.is_none() && ctx.session.open => {
            say("○", if agent.pause.is_some() { "paused" } else { "idle" }, theme.dim)
        }
        (Status::Running, ..) if ctx.session.pause_on(agent).is_some() => {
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
