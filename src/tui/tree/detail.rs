//! The strip under the tree, with what a row has no room for.

use ratatui::text::{Line, Span};

use crate::{
    protocol::Capability,
    session::{Agent, Reason, Status, WorktreeFate, format},
    tui::{attention::Attention, available, header::model_name, keys::KeyAction, pane::ViewContext, text},
};

const GAUGE_CELLS: usize = 10;

/// Such as `audit gifts · reviewer`. The task is the part to be cut.
pub fn detail_title(agent: &Agent, width: usize) -> String {
    let spawn = &agent.spawn;
    let kind = match &spawn.name {
        Some(name) => format!("{name} ({})", spawn.agent_type),
        None => spawn.agent_type.clone(),
    };
    if spawn.description.is_empty() {
        return kind;
    }
    format!("{} · {kind}", text::truncate(&spawn.description, width.saturating_sub(text::width(&kind) + 3).max(12)))
}

/// The model, its effort, and how long the agent has worked.
fn run_facts(agent: &Agent, ctx: &ViewContext) -> Vec<String> {
    let limit = agent.turn_limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    // A turn limit counts only the turns of the latest run.
    let turns = if limit.is_empty() { agent.runs.iter().map(|run| run.turns).sum() } else { agent.turns() };
    let mut facts = Vec::new();
    if !agent.model().is_empty() {
        facts.push(model_name(agent.model()).to_owned());
    }
    if turns > 0 {
        facts.push(format!("turn {turns}{limit}"));
    }
    if !agent.runs.is_empty() {
        facts.push(format::duration(agent.elapsed(ctx.now)));
    }
    facts.extend(agent.profile.effort.as_ref().map(|effort| format!("{effort} effort")));
    facts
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
        let evidence = format::with_short_paths(&alarm.evidence, cwd);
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
        let place = match worktree.fate {
            Some(WorktreeFate::Merged) => "merged",
            Some(WorktreeFate::Discarded) => "discarded",
            None if worktree.removed => "removed, unchanged",
            None => format::path(&worktree.path, cwd),
        };
        let commit = worktree.base_commit.get(..7).unwrap_or(&worktree.base_commit);
        let base = if commit.is_empty() { String::new() } else { format!(" from {} {commit}", worktree.base) };
        late.push((format!("worktree {}{base}: {place}", worktree.branch), theme.dim));
        if !worktree.removed && !agent.is_at_work() {
            let key = ctx.keys.label(KeyAction::Diff);
            late.push((format!("{key} shows its changes, to merge or discard"), theme.accent));
        }
        late.extend(worktree.warning.iter().map(|warning| (warning.clone(), theme.warning)));
    }
    late.extend(agent.profile.notes.iter().map(|note| (note.clone(), theme.warning)));
    lines.extend(figures(agent, width, ctx));
    lines.extend(late.iter().flat_map(|(words, style)| text::wrap_text(words, *style, width)));
    lines
}

/// Why an agent waits or has ended, and the key that helps.
fn state(agent: &Agent, ctx: &ViewContext) -> Option<String> {
    if agent.is_idle() {
        return Some("idle: a message or a free task wakes it".into());
    }
    let reason = agent.reason.as_ref().filter(|reason| **reason != Reason::Children)?;
    if *reason == Reason::Approval
        && !ctx.capabilities.has(Capability::Drive)
        && ctx.session.questions.iter().all(|pending| pending.agent != agent.id)
    {
        return Some("asks in Claude Code's own terminal".into());
    }
    let remedy = match (agent.status, reason) {
        (Status::Paused, Reason::Budget) => Some((KeyAction::Budget, "raises it")),
        (Status::Paused, _) => Some((KeyAction::Pause, "unpauses it")),
        (_, Reason::SpawnLimit) => Some((KeyAction::PauseAll, "lets more start")),
        _ if available::is_stop_final(agent, ctx.capabilities) => None,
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
    let line = |label: &'static str, values: Vec<Span<'static>>| {
        text::fit([Span::styled(text::pad(label, 7), theme.dim)].into_iter().chain(values), width)
    };
    // A part that does not fit is left out whole, because half a figure says nothing.
    let parts = |parts: Vec<String>| {
        let mut words = String::new();
        for part in parts {
            if words.is_empty() {
                words = part;
            } else if 7 + text::width(&words) + 3 + text::width(&part) <= width {
                words += &format!(" · {part}");
            }
        }
        vec![Span::styled(words, theme.text)]
    };
    let mut window = text::gauge(agent.window_share(), GAUGE_CELLS, theme);
    window.push(Span::styled(format!(" {} tokens", format::window(agent).replace('/', " of ")), theme.text));
    let mut lines = vec![line("window", window)];
    let facts = run_facts(agent, ctx);
    if !facts.is_empty() {
        lines.push(line("model", parts(facts)));
    }
    if agent.spend.requests > 0 {
        let mut bill = vec![format::spend(&agent.spend)];
        if !agent.children.is_empty() {
            bill.push(format!("{} with its agents", format::spend(&agent.subtree)));
        }
        bill.push(format::count(agent.call_count as usize, "tool call"));
        lines.push(line("cost", parts(bill)));
        let cached = usage.cache_read_input_tokens * 100 / usage.prompt().max(1);
        let mut tokens = vec![
            format!("{} sent, {cached}% cached", format::tokens(usage.prompt())),
            format!("{} written", format::tokens(usage.output_tokens)),
        ];
        if agent.returned_tokens() > 0 {
            tokens.push(format!("{} returned", format::tokens(agent.returned_tokens())));
        }
        lines.push(line("tokens", parts(tokens)));
    }
    lines
}
