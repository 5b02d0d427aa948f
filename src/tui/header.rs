//! The top line: where we are on the left, and how it is going on the right.

use ratatui::{
    style::{Modifier, Style},
    text::{Line, Span},
};

use super::{attention::Attention, keys::KeyAction, pane::ViewContext, text, views::from_home};
use crate::protocol::Capability;
use crate::session::{Mode, Payer, Reason, SandboxState, format};

const GAP: &str = "  ";

/// The segment with the lowest rank is the first to go on a narrow screen.
struct Segment {
    rank: u8,
    is_left: bool,
    span: Span<'static>,
    /// What takes the segment's place, with its rank, before the segment goes altogether.
    shorter: Option<(u8, String)>,
}

/// `elsewhere` counts the other open sessions that wait for the user.
pub fn line(width: usize, ctx: &ViewContext, attention: &Attention, elsewhere: usize) -> Line<'static> {
    let mut segments = Vec::new();
    place(ctx, width, &mut |rank, words, style| segments.push(Segment::new(rank, true, &words, style)));
    segments.extend(agent_counts(ctx, attention));
    progress(ctx, attention, elsewhere, &mut |rank, words, style| {
        segments.push(Segment::new(rank, false, &words, style))
    });
    let needed =
        |segments: &[Segment]| segments.iter().map(|it| text::width(&it.span.content) + GAP.len()).sum::<usize>();
    while needed(&segments) > width + 1
        && segments.len() > 1
        && let Some(least) = (0..segments.len()).min_by_key(|&index| segments[index].rank)
    {
        match segments[least].shorter.take() {
            Some((rank, words)) => segments[least] = Segment::new(rank, false, &words, segments[least].span.style),
            None => drop(segments.remove(least)),
        }
    }
    let side = |is_left| -> Vec<_> {
        let spans = segments.iter().filter(|segment| segment.is_left == is_left);
        spans.flat_map(|segment| [GAP.into(), segment.span.clone()]).skip(1).collect()
    };
    text::spread(side(true), side(false), width)
}

impl Segment {
    fn new(rank: u8, is_left: bool, words: &str, style: Style) -> Self {
        Self { rank, is_left, span: Span::styled(format::one_line(words).into_owned(), style), shorter: None }
    }
}

fn place(ctx: &ViewContext, width: usize, add: &mut dyn FnMut(u8, String, Style)) {
    let session = ctx.session;
    let theme = ctx.theme;
    let badge = |style: Style| style.add_modifier(Modifier::REVERSED | Modifier::BOLD);
    add(6, " brood ".into(), theme.badge);
    let cwd = if session.info.cwd.is_empty() { &ctx.options.cwd } else { &session.info.cwd };
    let path = from_home(cwd, ctx);
    let room = width / 4;
    let folder = if text::width(&path) > room { path.rsplit('/').next().unwrap_or(&path) } else { &path };
    add(4, text::truncate(folder, room.max(12)), theme.strong);
    if let Some(branch) = &session.info.branch {
        add(0, format!("on {}", text::truncate(branch, 24)), theme.dim);
    }
    if ctx.open.is_empty() {
        return;
    }
    // A session that we drive shows the model that will be asked next, so that `/model` shows at once.
    let model =
        if ctx.capabilities.has(Capability::Drive) { &session.main().profile.model } else { session.main().model() };
    if !model.is_empty() {
        add(3, text::truncate(model_name(model), 28), theme.text);
    }
    if let Some(effort) = &session.main().profile.effort {
        add(1, format!("{} effort", text::truncate(effort, 8)), theme.dim);
    }
    match session.mode {
        Mode::BypassPermissions => add(9, " bypass permissions ".into(), badge(theme.error)),
        Mode::Default => add(1, "default mode".into(), theme.dim),
        Mode::Auto if !session.info.runs_in_claude_code() => add(7, "auto mode (as acceptEdits)".into(), theme.warning),
        mode => add(7, format!("{} mode", mode.name()), theme.warning),
    }
    match session.sandbox.state {
        SandboxState::Off => {}
        SandboxState::On => add(7, "sandbox".into(), theme.accent),
        SandboxState::Unavailable => add(9, " no sandbox ".into(), badge(theme.warning)),
    }
    if let Some(agent) = &session.info.agent {
        add(7, format!("@{}", text::truncate(agent, 24)), theme.accent);
    }
    let engine = if width >= 140 { "Claude Code " } else { "" };
    match &session.payer {
        Some(Payer::Nobody) => add(9, " not signed in ".into(), badge(theme.warning)),
        Some(Payer::Key) => add(6, format!("{engine}on your API key"), theme.dim),
        Some(Payer::SignIn) => add(6, format!("{engine}on your sign-in"), theme.dim),
        Some(Payer::Provider(name)) => add(6, format!("{engine}on {}", text::truncate(name, 16)), theme.dim),
        None => {}
    }
    if session.info.scripted {
        add(10, " scripted ".into(), badge(theme.warning));
    }
    if !ctx.capabilities.has(Capability::Drive) {
        let source = if width >= 120 { format!(" {}", session.info.source.label()) } else { String::new() };
        match session.open {
            true => add(7, format!(" watching{source} "), badge(theme.accent)),
            false if session.interrupted().next().is_some() => add(8, " interrupted ".into(), badge(theme.warning)),
            false => add(7, " ended ".into(), badge(theme.dim)),
        }
    }
    if let Some(reason) = &session.main().pause {
        add(
            8,
            if *reason == Reason::User { " all paused ".into() } else { format!(" paused: {reason} ") },
            badge(theme.warning),
        );
    }
}

/// Every state's count or, where that has no room, the sum of the working states. A part is never dropped alone.
fn agent_counts(ctx: &ViewContext, attention: &Attention) -> Option<Segment> {
    let counts = &attention.counts;
    let states = [
        (counts.running, "running"),
        (counts.waiting, "waiting"),
        (counts.queued, "queued"),
        (counts.paused, "paused"),
        (counts.idle, "idle"),
        (counts.done, "done"),
        (counts.unfinished, "unfinished"),
    ];
    let parts: Vec<_> =
        states.iter().filter(|(count, _)| *count > 0).map(|(n, state)| format!("{n} {state}")).collect();
    if parts.is_empty() || ctx.session.agents.len() == 1 {
        return None;
    }
    let shorter = match counts.running + counts.waiting + counts.queued + counts.paused {
        0 => None,
        count => Some((7, format!("{count} at work"))),
    };
    Some(Segment { shorter, ..Segment::new(2, false, &parts.join(", "), ctx.theme.text) })
}

fn progress(ctx: &ViewContext, attention: &Attention, elsewhere: usize, add: &mut dyn FnMut(u8, String, Style)) {
    let session = ctx.session;
    let theme = ctx.theme;
    let needs = |count| if count == 1 { "needs" } else { "need" };
    let unopened = ctx.board.count_waiting(ctx.open);
    if let count @ 1.. = elsewhere + unopened {
        let sessions = format::count(count, "other session");
        let key = ctx.keys.label(if unopened > 0 { KeyAction::Board } else { KeyAction::NextSession });
        add(9, format!("◆ {sessions} {} you ({key})", needs(count)), theme.attention);
    } else if ctx.open.len() > 1 {
        add(1, format::count(ctx.open.len(), "session"), theme.dim);
    }
    if session.damaged_lines > 0 {
        add(6, format::count(session.damaged_lines as usize, "damaged line"), theme.warning);
    }
    if let count @ 1.. = session.commands.iter().filter(|command| !command.is_users()).count() {
        add(6, format::count(count, "command"), theme.text);
    }
    if let count @ 1.. = attention.asking_count() {
        add(10, format!("◆ {count} {} you", needs(count)), theme.attention);
    }
    if let count @ 1.. = attention.alarm_count() {
        add(9, format!("▲ {}", format::count(count, "alarm")), theme.alarm);
    }
    for (name, limit) in session.limits.current(ctx.now) {
        let rank = if limit.used >= 0.8 { 8 } else { 4 };
        add(rank, format!("{name} {:.0}%", limit.used * 100.0), theme.gauge(limit.used));
    }
    let main = session.main();
    let total = &session.main().subtree;
    if total.requests == 0 && main.budget.used(total).is_none() {
        return;
    }
    if total.cost_usd().is_some() && main.budget.tokens.is_none() {
        add(0, format!("{} tokens", format::tokens(total.usage.total())), theme.dim);
    }
    let basis = match session.info.price_note() {
        Some(note) if total.cost_usd().is_some() => format!(" {note}"),
        _ => String::new(),
    };
    match main.budget.used(total) {
        Some(used) => add(8, format::budget(&main.budget, total) + &basis, theme.gauge(used)),
        None => add(8, format::spend(total) + &basis, theme.strong),
    }
    // The rate shows only while an agent works, because a rate that decays would keep waking an idle app.
    if let Some((usd, tokens)) = session.rate(ctx.now) {
        let rate = match total.cost_usd() {
            Some(_) => format::dollars(usd),
            None => format!("{} tokens", format::tokens(tokens)),
        };
        add(5, format!("{rate}/min"), theme.dim);
    }
}

/// An id without the maker's prefix and the release date.
pub fn model_name(id: &str) -> &str {
    let name = id.strip_prefix("claude-").unwrap_or(id);
    let is_date = |part: &str| part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_digit());
    name.rsplit_once('-').filter(|(_, end)| is_date(end)).map_or(name, |(name, _)| name)
}
