//! `/usage`: what all sessions have spent, as bars over time and a table that leads to the sessions.

use std::{collections::HashMap, sync::Arc};

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    text::{Line, Span},
};

use super::{
    parts,
    scroll::ListCursor,
    table::{Column, ColumnTable},
};
use crate::{
    protocol::{Command, Grouping, SpendFilter, SpendHistory, SpendRow, Update, local_date},
    session::{SessionId, context::cache_hit_rate, format},
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
        theme::Theme,
    },
};

/// The lengths of period on offer, in days. The view opens on the first.
const PERIODS: [i32; 4] = [30, 90, 365, 7];
const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const AXIS_WIDTH: usize = 9;
const WIDEST_BAR: usize = 7;

pub struct UsageView {
    zone: TimeZone,
    history: Option<Arc<SpendHistory>>,
    /// How many of the changed sessions have been read, and of how many.
    progress: (usize, usize),
    period: usize,
    by: Grouping,
    /// The row whose sessions are on show, and its place in the table to go back to.
    opened: Option<(String, usize)>,
    rows: Vec<SpendRow>,
    cursor: ListCursor,
    /// The bars as they were last summed, and what each of them spans.
    bars: Option<(Grouping, Vec<SpendRow>)>,
}

impl UsageView {
    pub fn new(zone: TimeZone) -> Self {
        Self {
            zone,
            history: None,
            progress: (0, 0),
            period: 0,
            by: Grouping::Day,
            opened: None,
            rows: Vec::new(),
            cursor: ListCursor::default(),
            bars: None,
        }
    }

    fn filter(&self, ctx: &ViewContext) -> SpendFilter {
        let until = local_date(ctx.now, &self.zone);
        SpendFilter {
            zone: self.zone.clone(),
            since: until.saturating_sub((PERIODS[self.period] - 1).days()),
            until,
            row: self.opened.as_ref().map(|(key, _)| (self.by, key.clone())),
        }
    }

    /// What the table's rows are.
    fn listed(&self) -> Grouping {
        if self.opened.is_some() { Grouping::Session } else { self.by }
    }

    fn sum(&mut self, selected: usize, ctx: &ViewContext) {
        let Some(history) = &self.history else { return };
        self.rows = history.rows(self.listed(), &self.filter(ctx));
        if self.listed().is_by_time() {
            self.rows.reverse();
        }
        self.cursor.selected = selected;
        self.bars = None;
    }

    /// One bar for each day, week or month of the period: the shortest span that fits and is no shorter than a row.
    fn bars(&mut self, room: usize, ctx: &ViewContext) -> &(Grouping, Vec<SpendRow>) {
        let days = PERIODS[self.period] as usize;
        let span = match self.by {
            _ if self.by == Grouping::Month || days / 7 + 2 > room => Grouping::Month,
            _ if self.by == Grouping::Week || days > room => Grouping::Week,
            _ => Grouping::Day,
        };
        self.bars.take_if(|(summed, _)| *summed != span);
        let filter = self.filter(ctx);
        self.bars.get_or_insert_with(|| {
            let rows = self.history.iter().flat_map(|history| history.rows(span, &filter));
            let mut rows: HashMap<_, _> = rows.map(|row| (row.key.clone(), row)).collect();
            let dates = filter.since.series(1.day()).take(days);
            let mut keys: Vec<_> = dates.map(|date: Date| span.key_of_date(date)).collect();
            keys.dedup();
            let bar = |key: String| rows.remove(&key).unwrap_or(SpendRow { key, ..SpendRow::default() });
            (span, keys.into_iter().map(bar).collect())
        })
    }

    fn tabs(&self, width: usize, ctx: &ViewContext) -> Line<'static> {
        let theme = ctx.theme;
        let period = vec![Span::styled(format!("last {} days", PERIODS[self.period]), theme.dim)];
        if let Some((key, _)) = &self.opened {
            let name = Span::styled(parts::from_home(key, ctx), theme.strong);
            return text::spread(
                vec![Span::styled(format!("Sessions of {} ", self.by.name()), theme.dim), name],
                period,
                width,
            );
        }
        let tab = |by: Grouping| {
            Span::styled(format!(" {} ", by.name()), if by == self.by { theme.badge } else { theme.dim })
        };
        let tabs: Vec<_> = Grouping::ALL.map(tab).into();
        let fits = text::spans_width(&tabs) + text::spans_width(&period) < width;
        text::spread(if fits { tabs } else { vec![tab(self.by)] }, period, width)
    }

    fn summary(&self, history: &SpendHistory, width: usize, ctx: &ViewContext) -> Vec<Line<'static>> {
        let total = SpendRow::total(&self.rows);
        let mut facts = vec![
            "at API prices".into(),
            format!("{} tokens", format::tokens(total.spend.usage.total())),
            format!("subagents took {}", format::percent(total.subagent_share())),
        ];
        facts
            .extend(cache_hit_rate(&total.spend.usage).map(|rate| format!("{} from the cache", format::percent(rate))));
        if total.spend.is_lower_bound() {
            facts.push("~ is a lower bound".into());
        }
        let whole_since = local_date(history.whole_since, &self.zone);
        if whole_since > self.filter(ctx).since {
            facts.push(format!("the record is whole from {whole_since}"));
        }
        let facts = Span::styled(format!(" {}", facts.join(" · ")), ctx.theme.dim);
        text::wrap(&[Span::styled(format::spend(&total.spend), ctx.theme.strong), facts], width)
    }

    fn draw_table(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let theme = ctx.theme;
        let by = self.listed();
        let name =
            if by.is_by_time() { Column::words(by.name(), 14, 0) } else { Column::words(by.name(), 22, 0).up_to(60) };
        let columns = [
            name,
            Column::figure("cost", 9, 0),
            Column::words("", 8, 4).up_to(40),
            Column::figure("subagents", 9, 1),
            Column::figure("cached", 6, 2),
            Column::figure("tokens", 6, 3),
            Column::figure("requests", 8, 5),
        ];
        let table = ColumnTable::new(columns, area.width.into());
        let size = size_of_rows(&self.rows);
        let largest = self.rows.iter().map(size).fold(f64::MIN_POSITIVE, f64::max);
        let visible = self.cursor.visible(self.rows.len(), parts::draw_top(&[table.header(theme)], area, buffer));
        let line = |row: &SpendRow| {
            let name = match (&row.title, row.key.parse::<Date>()) {
                (Some(title), _) if !title.is_empty() => title.clone(),
                (None, Ok(date)) if by == Grouping::Day => date.strftime("%F %a").to_string(),
                _ => parts::from_home(&row.key, ctx),
            };
            table.row([
                Line::styled(name, theme.text),
                Line::styled(format::spend(&row.spend), theme.strong),
                text::bar(size(row) / largest, table.width_of(2), theme.accent, theme).into(),
                Line::styled(format::percent(row.subagent_share()), theme.text),
                Line::styled(cache_hit_rate(&row.spend.usage).map(format::percent).unwrap_or_default(), theme.dim),
                Line::styled(format::tokens(row.spend.usage.total()), theme.dim),
                Line::styled(row.spend.requests.to_string(), theme.dim),
            ])
        };
        self.cursor.draw(&self.rows[visible].iter().map(line).collect::<Vec<_>>(), self.rows.len(), buffer, theme);
    }
}

fn has_costs(rows: &[SpendRow]) -> bool {
    rows.iter().any(|row| row.spend.cost_usd().is_some_and(|usd| usd > 0.0))
}

/// Rows are compared by cost, or by tokens if none of them cost anything, as with a local model.
fn size_of_rows(rows: &[SpendRow]) -> fn(&SpendRow) -> f64 {
    if has_costs(rows) { |row| row.spend.cost_usd().unwrap_or(0.0) } else { |row| row.spend.usage.total() as f64 }
}

/// The bars, `height` rows tall, with their scale on the left and their first and last keys below.
fn chart(bars: &[SpendRow], selected: Option<&str>, room: usize, height: usize, theme: &Theme) -> Vec<Line<'static>> {
    let size = size_of_rows(bars);
    let largest = bars.iter().map(size).fold(f64::MIN_POSITIVE, f64::max);
    let step = (room / bars.len().max(1)).clamp(1, WIDEST_BAR + 1);
    let bar_width = (step - 1).max(1);
    let scale = if has_costs(bars) { format::dollars(largest) } else { format::tokens(largest as u64) };
    let mut lines = Vec::new();
    for level in (0..height).rev() {
        let label = if level + 1 == height { scale.as_str() } else { "" };
        let mut spans = vec![Span::styled(format!("{} ", text::pad_left(label, AXIS_WIDTH - 1)), theme.dim)];
        for bar in bars {
            let eighths = (size(bar) / largest * (8 * height) as f64).ceil() as usize;
            let (glyph, style) = match eighths {
                0 if level == 0 => ("·", theme.faint),
                _ if selected == Some(&bar.key) => (EIGHTHS[eighths.saturating_sub(8 * level).min(8)], theme.strong),
                _ => (EIGHTHS[eighths.saturating_sub(8 * level).min(8)], theme.accent),
            };
            spans.push(Span::styled(text::pad(&glyph.repeat(bar_width), step), style));
        }
        lines.push(Line::from(spans));
    }
    let key =
        |bar: Option<&SpendRow>| vec![Span::styled(bar.map(|bar| bar.key.clone()).unwrap_or_default(), theme.dim)];
    let span = (bars.len() * step + bar_width - step).max(22).min(room);
    let mut axis = text::spread(key(bars.first()), key(bars.last()), span);
    axis.spans.insert(0, " ".repeat(AXIS_WIDTH).into());
    lines.extend([axis, Line::default()]);
    lines
}

impl View for UsageView {
    fn title(&self, _: &ViewContext) -> String {
        "usage".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let width = usize::from(area.width);
        let mut lines = vec![self.tabs(width, ctx), Line::default()];
        let (Some(history), false) = (self.history.clone(), self.rows.is_empty()) else {
            let words = match self.progress {
                _ if self.history.is_some() => "Nothing was spent in this period.".into(),
                (_, 0) => "Looking over the sessions…".into(),
                (done, count) => {
                    format!("Reading sessions: {done} of {count}. Next time only the changed ones are read.")
                }
            };
            lines.extend(text::wrap_text(&words, ctx.theme.dim, width));
            return text::draw(&lines, area, buffer);
        };
        lines.extend(self.summary(&history, width, ctx));
        lines.push(Line::default());
        let height = (usize::from(area.height) / 4).min(10);
        let room = width.saturating_sub(AXIS_WIDTH);
        if height >= 3 && room >= 24 {
            let listed = self.listed();
            let selected = self.rows.get(self.cursor.selected).map(|row| row.key.clone());
            let (span, bars) = self.bars(room, ctx);
            let selected = if *span == listed { selected.as_deref() } else { None };
            lines.extend(chart(bars, selected, room, height, ctx.theme));
        }
        self.draw_table(parts::draw_top(&lines, area, buffer), buffer, ctx);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        self.cursor.handle(input, self.rows.len());
        let selected = self.rows.get(self.cursor.selected).map(|row| row.key.clone());
        let place = Grouping::ALL.iter().position(|by| *by == self.by).unwrap_or(0);
        let count = Grouping::ALL.len();
        match (input, selected) {
            (ViewInput::Opened, _) => return vec![ViewEffect::Send(Command::LoadSpending)],
            (ViewInput::Key(KeyAction::OpenSpend), Some(id)) if self.listed() == Grouping::Session => {
                return vec![ViewEffect::Send(Command::Watch(SessionId::new(id)))];
            }
            (ViewInput::Key(KeyAction::OpenSpend), Some(key)) => {
                self.opened = Some((key, self.cursor.selected));
                self.sum(0, ctx);
            }
            (ViewInput::Key(KeyAction::Back | KeyAction::Left), _) if let Some((_, place)) = self.opened.take() => {
                self.sum(place, ctx);
            }
            (ViewInput::Key(action @ (KeyAction::Left | KeyAction::Right | KeyAction::NextGrouping)), _) => {
                self.by = Grouping::ALL[(place + if action == KeyAction::Left { count - 1 } else { 1 }) % count];
                self.opened = None;
                self.sum(0, ctx);
            }
            (ViewInput::Key(KeyAction::NextPeriod), _) => {
                self.period = (self.period + 1) % PERIODS.len();
                self.sum(0, ctx);
            }
            _ => {}
        }
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Usage
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        match action {
            KeyAction::Back => self.opened.is_some(),
            KeyAction::OpenSpend => !self.rows.is_empty(),
            KeyAction::PageUp | KeyAction::PageDown => true,
            _ => matches!(action.row().context, KeyContext::List | KeyContext::Usage),
        }
    }

    fn update(&mut self, update: &Update, ctx: &ViewContext) -> Vec<ViewEffect> {
        match update {
            Update::SpendingProgress { done, count } => self.progress = (*done, *count),
            Update::Spending(history) => {
                self.history = Some(history.clone());
                self.sum(0, ctx);
            }
            _ => {}
        }
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::views::test_support::ViewFixture;

    fn opened() -> (ViewFixture, UsageView) {
        let (mut fixture, mut view) = (ViewFixture::new(), UsageView::new(TimeZone::UTC));
        fixture.now = "2026-06-05T12:00:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond().cast_unsigned();
        assert_eq!(fixture.input(&mut view, ViewInput::Opened), [ViewEffect::Send(Command::LoadSpending)]);
        view.update(&Update::SpendingProgress { done: 3, count: 40 }, &fixture.view_context());
        assert!(fixture.screen(&mut view, 80, 20).contains("Reading sessions: 3 of 40"));
        view.update(&Update::Spending(SpendHistory::example().into()), &fixture.view_context());
        (fixture, view)
    }

    #[test]
    fn spend_by_day() {
        let (fixture, mut view) = opened();
        insta::assert_snapshot!(fixture.sizes(&mut view, 20));
    }

    #[test]
    fn a_row_leads_to_its_sessions_and_a_session_opens() {
        let (fixture, mut view) = opened();
        fixture.press(&mut view, &[KeyAction::Down, KeyAction::OpenSpend]);
        let screen = fixture.screen(&mut view, 80, 20);
        assert!(screen.contains("Sessions of day 2026-06-01") && screen.contains("Fix the checkout"), "{screen}");
        assert!(!screen.contains("Design"), "{screen}");
        let watch = ViewEffect::Send(Command::Watch(SessionId::new("a")));
        assert_eq!(fixture.press(&mut view, &[KeyAction::OpenSpend]), [watch]);
        fixture.press(&mut view, &[KeyAction::Back]);
        assert_eq!(view.rows[view.cursor.selected].key, "2026-06-01");
    }
}
