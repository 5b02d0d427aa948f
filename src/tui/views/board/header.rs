//! The board's top line: how all sessions together are doing.

use ratatui::text::{Line, Span};

use crate::{
    protocol::RowState,
    session::format,
    tui::{pane::ViewContext, text},
};

const GAP: &str = "   ";

pub fn line(width: usize, ctx: &ViewContext) -> Line<'static> {
    let (theme, board) = (ctx.theme, ctx.board);
    let left = vec![Span::styled(" brood ", theme.badge), Span::styled("  board", theme.strong)];
    // The fact with the lowest rank is the first to go on a narrow screen.
    let mut facts = Vec::new();
    match board.count_waiting(&[]) {
        0 => {}
        1 => facts.push((6, Span::styled("◆ 1 needs you", theme.attention))),
        count => facts.push((6, Span::styled(format!("◆ {count} need you"), theme.attention))),
    }
    if let count @ 1.. = board.iter().map(|row| row.alarms).sum() {
        facts.push((5, Span::styled(format!("▲ {}", format::count(count, "alarm")), theme.alarm)));
    }
    if let count @ 1.. = board.iter().filter(|row| row.state == RowState::Working).count() {
        facts.push((1, Span::styled(format!("{count} working"), theme.text)));
    }
    facts.push((3, Span::styled(format!("today {}", format::dollars(board.usd_today(ctx.now))), theme.strong)));
    for (name, limit) in board.limits().current(ctx.now) {
        let rank = if limit.used >= 0.8 { 4 } else { 2 };
        facts.push((rank, Span::styled(format!("{name} limit {:.0}%", limit.used * 100.0), theme.gauge(limit.used))));
    }
    let room = width.saturating_sub(text::spans_width(&left));
    while facts.iter().map(|(_, fact)| fact.width() + GAP.len()).sum::<usize>() > room
        && let Some(least) = (0..facts.len()).rev().min_by_key(|&place| facts[place].0)
    {
        facts.remove(least);
    }
    text::spread(left, facts.into_iter().flat_map(|(_, fact)| [GAP.into(), fact]).skip(1).collect(), width)
}
