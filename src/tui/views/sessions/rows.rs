//! One session as a row of the list.

use ratatui::text::{Line, Span};

use super::findings::Findings;
use crate::{
    protocol::SessionListing,
    session::{Status, format},
    tui::{
        pane::ViewContext,
        text,
        theme::{Theme, status_glyph},
        views::{
            parts,
            table::{Column, ColumnTable},
        },
    },
};

pub fn table(width: usize, folders_differ: bool, has_excerpts: bool) -> ColumnTable<8> {
    let columns = [
        Column::words("title", if has_excerpts { (width * 3 / 5).max(24) } else { 24 }, 0).up_to(width),
        Column::words("folder", 12, if folders_differ { 4 } else { 7 }).up_to(26),
        Column::words("branch", 10, 5).up_to(18),
        Column::words("from", 11, 6),
        Column::figure("updated", 7, 1),
        Column::words("state", 13, 0),
        Column::figure("agents", 6, 3),
        Column::figure("spend", 8, 2),
    ];
    ColumnTable::new(columns, width)
}

pub fn title(listing: &SessionListing) -> &str {
    if listing.title.is_empty() { "(no prompt yet)" } else { &listing.title }
}

fn state(listing: &SessionListing, theme: &Theme) -> Span<'static> {
    match &listing.totals {
        Some(totals) if listing.live && totals.needs_you > 0 => Span::styled("◆ needs you", theme.attention),
        Some(totals) if listing.live && totals.alarms > 0 => {
            Span::styled(format!("▲ {}", format::count(totals.alarms, "alarm")), theme.alarm)
        }
        Some(totals) if listing.live && totals.status.is_end() && totals.running == 0 => {
            Span::styled("○ idle", theme.accent)
        }
        Some(totals) if !listing.live => Span::styled(
            format!("{} {}", status_glyph(totals.status), totals.status.name()),
            theme.status(totals.status),
        ),
        _ if listing.live => Span::styled("● live", theme.status(Status::Running)),
        _ => Span::styled("…", theme.dim),
    }
}

pub fn row(listing: &SessionListing, findings: &Findings, table: &ColumnTable<8>, ctx: &ViewContext) -> Line<'static> {
    let theme = ctx.theme;
    let totals = listing.totals.as_ref();
    let dim = |words: String| Line::styled(words, theme.dim);
    let pin = Span::styled(if listing.pinned { "★ " } else { "" }, theme.warning);
    let name = Span::styled(title(listing), if ctx.open.contains(&listing.id) { theme.accent } else { theme.text });
    let agents = totals.map_or(String::new(), |totals| match (totals.running, totals.subagents) {
        (_, 0) => String::new(),
        (0, all) => all.to_string(),
        (running, all) => format!("{running}/{all}"),
    });
    let mut words = vec![pin, name];
    if let Some(said) = findings.excerpt(&listing.id, theme.dim, theme.warning) {
        words = text::fit(words, table.width_of(0) / 3).spans;
        words.push("  ".into());
        words.extend(said);
    }
    table.row([
        words.into(),
        dim(text::truncate_start(&parts::from_home(&listing.cwd, ctx), table.width_of(1))),
        dim(listing.branch.clone().unwrap_or_default()),
        dim(listing.source.label().into()),
        dim(parts::age(listing.updated, ctx.now)),
        state(listing, theme).into(),
        Line::styled(agents, theme.text),
        Line::styled(totals.map_or(String::new(), |totals| format::spend(&totals.spend)), theme.text),
    ])
}
