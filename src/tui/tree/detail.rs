//! The strip under the tree, with what a row has no room for.

use ratatui::text::{Line, Span};

use crate::{
    session::{Agent, Reason, Status, format},
    tui::{attention::Attention, available, header::model_name, keys::KeyAction, pane::ViewContext, text},
};

const SPARKLINE_CELLS: usize = 20;

/// `reviewer  audit gifts · haiku-4-5 · 4m12s · turn 31/40`. The name is the first part to be cut.
pub fn detail_title(agent: &Agent, width: usize, ctx: &ViewContext) -> String {
    let limit = agent.turn_limit.map(|limit| format!("/{limit}")).unwrap_or_default();
    // A turn limit counts only the turns of the latest run.
    let turns = if limit.is_empty() { agent.runs.iter().map(|run| run.turns).sum() } else { agent.turns() };
    let mut parts = Vec::new();
    if !agent.model().is_empty() {
        parts.push(model_name(agent.model()).to_owned());
    }
    parts.extend(agent.profile.effort.clone());
    if !agent.runs.is_empty() {
        parts.push(format::duration(agent.elapsed(ctx.now)));
    }
    if turns > 0 {
        parts.push(format!("turn {turns}{limit}"));
    }
    let facts: String = parts.iter().map(|part| format!(" · {part}")).collect();
    let name = format!("{}  {}", agent.spawn.agent_type, agent.spawn.description);
    text::truncate(name.trim_end(), width.saturating_sub(text::width(&facts)).max(12)) + &facts
}

/// An agent's details, the most urgent first, because the last lines are cut where room is short.
pub fn detail_lines(agent: &Agent, width: usize, ctx: &ViewContext, attention: &Attention) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let cwd = &ctx.session.info.cwd;
    let mut lines = Vec::new();
    let mut note = |mark: &'static str, words: String, style| {
        let wrapped = text::wrap_text(&words, style, width.saturating_sub(2));
        lines.extend(text::hang(Span::styled(mark, style), wrapped).into_iter().take(3));
    };
    for alarm in attention.alarms_of(agent) {
        let evidence = alarm.evidence.replace(&format!(" {cwd}/"), if cwd.is_empty() { " /" } else { " " });
        note("▲ ", format!("{}: {evidence}", alarm.kind.name()), theme.alarm);
    }
    if let Some(state) = state(agent, ctx) {
        note("● ", state, theme.status(agent.status));
    }
    if let Some(used) = agent.budget.used(&agent.subtree).filter(|used| *used < 1.0 || !agent.is_at_work()) {
        note("$ ", format!("budget: {}", format::budget(&agent.budget, &agent.subtree)), theme.gauge(used));
    }
    let mut late = Vec::new();
    if let Some(worktree) = &agent.worktree {
        let place = if worktree.removed { "removed, unchanged" } else { format::path(&worktree.path, cwd) };
        let commit = worktree.base_commit.get(..7).unwrap_or(&worktree.base_commit);
        late.push((format!("worktree {} from {} {commit}: {place}", worktree.branch, worktree.base), theme.dim));
        late.extend(worktree.warning.iter().map(|warning| (warning.clone(), theme.warning)));
    }
    late.extend(agent.profile.notes.iter().map(|note| (note.clone(), theme.warning)));
    lines.extend(figures(agent, width, ctx));
    lines.extend(late.iter().flat_map(|(words, style)| text::wrap_text(words, *style, width)));
    lines
}

/// Why an agent waits or has ended, and the key that helps.
fn state(agent: &Agent, ctx: &ViewContext) -> Option<String> {
    let reason = agent.reason.as_ref().filter(|reason| **reason != Reason::Children)?;
    let remedy = match (agent.status, reason) {
        (Status::Paused, Reason::Budget) => Some((KeyAction::Budget, "raises it")),
        (Status::Paused, _) => Some((KeyAction::Pause, "unpauses it")),
        (_, Reason::SpawnLimit) => Some((KeyAction::PauseAll, "lets more start")),
        (status, _) if status.is_end() && !agent.spawn.one_shot => Some((KeyAction::Resume, "resumes it")),
        _ => None,
    };
    let remedy = match remedy {
        Some((action, does)) if available::allow_key(action, ctx.capabilities) => {
            format!(" ({} {does})", ctx.keys.label(action))
        }
        _ => String::new(),
    };
    Some(format!("{}: {}{remedy}", agent.status.name(), format::excerpt(&reason.to_string(), 300)))
}

fn figures(agent: &Agent, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
    let theme = ctx.theme;
    let usage = agent.spend.usage;
    let pair = |label: &str, value: String| {
        [Span::styled(format!("{label} "), theme.dim), Span::styled(value + "  ", theme.text)]
    };
    let cache = if width < 52 { ["write", "read"] } else { ["cache write", "cache read"] };
    let counts = [
        ("in", usage.input_tokens),
        ("out", usage.output_tokens),
        (cache[0], usage.cache_creation_input_tokens),
        (cache[1], usage.cache_read_input_tokens),
    ];
    let counts = counts.into_iter().flat_map(|(label, count)| pair(label, format::tokens(count))).collect();
    let mut bill: Vec<_> = pair("cost", format::spend(&agent.spend)).into();
    if !agent.children.is_empty() {
        bill.extend(pair("subtree", format::spend(&agent.subtree)));
    }
    bill.extend(pair("calls", agent.call_count.to_string()));
    if agent.returned_tokens() > 0 {
        bill.extend(pair("returned", format::tokens(agent.returned_tokens())));
    }
    let growth: Vec<_> = agent.turn_bills().map(|bill| bill.usage.prompt()).collect();
    let mut window = vec![Span::styled("window ", theme.dim)];
    if !growth.is_empty() {
        window.push(Span::styled(text::sparkline(&growth, SPARKLINE_CELLS) + " ", theme.gauge(agent.window_share())));
    }
    window.push(Span::styled(format::window(agent), theme.text));
    // Most calls are over at once, so the last one stands in while the model writes.
    let open = agent.open_calls.last().map(|call| ("now", call.tool.as_str(), call.subject.as_str()));
    let last = agent.rounds.back().and_then(|round| round.label.split_once(' '));
    if let Some((when, tool, subject)) = open.or(last.map(|(tool, subject)| ("last", tool, subject))) {
        let subject = format::excerpt(format::path(subject, &ctx.session.info.cwd), width);
        window.extend([
            Span::styled(format!("  {when} "), theme.dim),
            Span::styled(format!("{tool} {subject}"), theme.text),
        ]);
    }
    let address =
        if width < 70 { None } else { agent.spawn.name.clone().or(agent.parent.map(|_| agent.id.to_string())) };
    let trimmed = |mut spans: Vec<Span<'static>>| {
        if let Some(last) = spans.last_mut() {
            last.content = last.content.trim_end().to_owned().into();
        }
        spans
    };
    vec![
        text::fit(window, width),
        text::fit(trimmed(counts), width),
        text::spread(
            trimmed(bill),
            address.map(|address| Span::styled(address, theme.dim)).into_iter().collect(),
            width,
        ),
    ]
}
