//! Every agent as a bar in time, with a cursor that shows the tree as it was.

use crossterm::event::MouseEventKind;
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
    protocol::{Action, Change, Update},
    session::{Agent, Millis, Record, Run, Session, format},
    tui::{
        keys::{KeyAction, KeyContext},
        pane::{View, ViewContext, ViewEffect, ViewInput},
        text,
    },
};

/// The bars' place among the columns.
const BARS: usize = 5;
const LONG_STEP: isize = 10;

#[derive(Default)]
pub struct Timeline {
    cursor: ListCursor,
    records: Option<Vec<Record>>,
    /// The session as it was at the time cursor, while that is away from the present.
    past: Option<Past>,
    /// Where the bars were last drawn.
    bars: Rect,
}

#[derive(Default)]
struct Past {
    at: Millis,
    session: Session,
    folded: usize,
}

/// The time in which any agent was at work. Pauses between prompts are left out, or they would dwarf the work.
struct Axis {
    /// Each stretch's start and end, and the working time before it.
    stretches: Vec<(Millis, Millis, Millis)>,
    length: Millis,
    now: Millis,
    cells: usize,
}

impl Axis {
    fn new(ctx: &ViewContext, cells: usize) -> Self {
        let mut axis = Self { stretches: Vec::new(), length: 0, now: ctx.now, cells: cells.max(1) };
        let runs = ctx.session.agents.iter().flat_map(|agent| &agent.runs);
        let mut runs: Vec<_> = runs.map(|run| (run.started, axis.end_of(run))).collect();
        runs.sort_unstable();
        for (start, end) in runs {
            match axis.stretches.last_mut().filter(|last| start <= last.1) {
                Some(last) => last.1 = last.1.max(end),
                None => axis.stretches.push((start, end, axis.length)),
            }
            axis.length = axis.stretches.last().map_or(0, |(start, end, before)| before + (end - start));
        }
        axis
    }

    fn end_of(&self, run: &Run) -> Millis {
        run.ended.unwrap_or(self.now).max(run.started)
    }

    /// The working time up to a moment.
    fn offset(&self, at: Millis) -> Millis {
        let begun = &self.stretches[..self.stretches.partition_point(|stretch| stretch.0 <= at)];
        begun.last().map_or(0, |(start, end, before)| before + (at.min(*end) - start))
    }

    fn cell(&self, at: Millis) -> usize {
        ((self.offset(at) as f64 / self.length.max(1) as f64 * self.cells as f64) as usize).min(self.cells - 1)
    }

    /// The moment in the middle of a cell.
    fn moment(&self, cell: usize) -> Millis {
        let offset = ((cell as f64 + 0.5) / self.cells as f64 * self.length as f64) as Millis;
        let begun = &self.stretches[..self.stretches.partition_point(|stretch| stretch.2 <= offset)];
        begun.last().map_or(0, |(start, _, before)| start + (offset - before))
    }

    fn cells_of(&self, run: &Run) -> std::ops::RangeInclusive<usize> {
        self.cell(run.started)..=self.cell(self.end_of(run).saturating_sub(1).max(run.started))
    }

    /// Round times at their places, and the whole length at the end.
    fn scale(&self) -> String {
        const ROUND_SECONDS: [Millis; 13] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1_800, 3_600, 21_600];
        const SPACING: usize = 10;
        let place = |time: Millis| (time as f64 / self.length.max(1) as f64 * self.cells as f64) as usize;
        let step = ROUND_SECONDS.map(|seconds| seconds * 1000).into_iter().find(|step| place(*step) >= SPACING);
        let end = time(self.length);
        let mut scale = String::from("0s");
        let times = step.into_iter().flat_map(|step| (1..).map(move |count| count * step));
        for time in times.take_while(|time| place(*time).saturating_add(end.len() + 7) < self.cells) {
            scale = text::pad(&scale, place(time)) + &format::duration(time);
        }
        text::pad(&scale, self.cells.saturating_sub(end.len())) + &end
    }
}

/// Whole seconds would make the moments of a short run all look the same.
fn time(span: Millis) -> String {
    if span < 9_950 { format!("{:.1}s", span as f64 / 1e3) } else { format::duration(span) }
}

/// From `main`, the child that took longest, then its own, and so on.
fn slowest_branch(session: &Session, now: Millis) -> Vec<&Agent> {
    let slowest = |agent: &&Agent| {
        agent.children.iter().map(|&child| &session.agents[child]).max_by_key(|child| child.elapsed(now))
    };
    std::iter::successors(Some(session.main()), slowest).skip(1).collect()
}

impl Timeline {
    fn go_to(&mut self, at: Option<Millis>) {
        let Some((at, records)) = at.zip(self.records.as_ref()) else { return self.past = None };
        let mut past = self.past.take().filter(|past| past.at <= at).unwrap_or_default();
        for record in records[past.folded..].iter().take_while(|record| record.at <= at) {
            past.session.apply(record);
            past.folded += 1;
        }
        self.past = Some(Past { at, ..past });
    }

    fn step(&mut self, cells: isize, ctx: &ViewContext) {
        let axis = Axis::new(ctx, self.bars.width.into());
        let from = self.past.as_ref().map_or(axis.cells, |past| axis.cell(past.at));
        // In a very short session several cells may share a millisecond.
        let mut beyond = (1..).map(|extra| from.saturating_add_signed(cells * extra)).take(axis.cells + 1);
        let moved =
            beyond.find(|cell| self.past.as_ref().is_none_or(|past| axis.moment(*cell) != past.at) || *cell == 0);
        self.go_to(moved.filter(|cell| *cell < axis.cells).map(|cell| axis.moment(cell)));
    }

    fn summary(&self, axis: &Axis, slowest: &[&Agent], width: usize, ctx: &ViewContext) -> Line<'static> {
        let theme = ctx.theme;
        let spans = match &self.past {
            Some(past) => {
                let at_work = past.session.at_work().len();
                let spend = format::spend(&past.session.main().subtree);
                let time = format!(" as it was at {} ", time(axis.offset(past.at)));
                [
                    Span::styled(time, theme.badge),
                    Span::styled(format!("  {at_work} at work · {spend} spent"), theme.text),
                ]
            }
            None => {
                let names: Vec<_> = slowest.iter().map(|agent| agent.label()).collect();
                let branch = if names.is_empty() {
                    String::new()
                } else {
                    format!("  slowest branch (▆): {}", names.join(" › "))
                };
                [Span::styled(format!("{} of work", time(axis.length)), theme.strong), Span::styled(branch, theme.dim)]
            }
        };
        text::fit(spans, width)
    }

    fn row(
        &self,
        agent: &Agent,
        table: &ColumnTable<6>,
        axis: &Axis,
        is_slowest: bool,
        ctx: &ViewContext,
    ) -> Line<'static> {
        let theme = ctx.theme;
        let (then, at) =
            self.past.as_ref().map_or((Some(agent), ctx.now), |past| (past.session.agent(&agent.id), past.at));
        let mut cells = vec![" "; axis.cells];
        for run in &agent.runs {
            cells[axis.cells_of(run)].fill(if is_slowest { "▆" } else { "▃" });
        }
        let now = self.past.as_ref().map_or(axis.cells, |past| axis.cell(past.at));
        let style = if agent.parent.is_some() { theme.agent(agent) } else { theme.dim };
        let mut bar = vec![Span::styled(cells[..now].concat(), style)];
        if let Some(later) = cells.get(now + 1..) {
            bar.extend([Span::styled("│", theme.strong), Span::styled(later.concat(), theme.faint)]);
        }
        let mut name = parts::tree_name(ctx.session, agent, theme);
        let Some(then) = then else {
            for span in &mut name.spans {
                span.style = theme.faint;
            }
            return table.row([
                name,
                Line::styled("  not yet", theme.dim),
                "".into(),
                "".into(),
                "".into(),
                bar.into(),
            ]);
        };
        table.row([
            name,
            parts::status(then, theme).into(),
            Line::styled(format::window(then), theme.gauge(then.window_share())),
            Line::styled(format::spend(&then.spend), theme.text),
            Line::styled(time(then.elapsed(at)), theme.dim),
            bar.into(),
        ])
    }
}

/// How many subagents were at work in each cell, and the most at any moment.
fn parallelism(session: &Session, axis: &Axis) -> (Vec<u64>, usize) {
    let (mut starts, mut ends): (Vec<_>, Vec<_>) =
        session.agents[1..].iter().flat_map(|agent| &agent.runs).map(|run| (run.started, axis.end_of(run))).unzip();
    starts.sort_unstable();
    ends.sort_unstable();
    let at_work = |at| starts.partition_point(|start| *start <= at) - ends.partition_point(|end| *end <= at);
    let peak = starts.iter().map(|start| at_work(*start)).max().unwrap_or(0);
    ((0..axis.cells).map(|cell| at_work(axis.moment(cell)) as u64).collect(), peak)
}

impl View for Timeline {
    fn title(&self, _: &ViewContext) -> String {
        "timeline".into()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, ctx: &ViewContext) {
        let area = parts::padded(area);
        let session = ctx.session;
        let theme = ctx.theme;
        let width = usize::from(area.width);
        let columns = [
            Column::words("agent", 24, 0).up_to(40),
            Column::words("status", 13, 1),
            Column::figure("window", 10, 2),
            Column::figure("cost", 7, 3),
            Column::figure("time", 6, 4),
            Column::words("", width * 3 / 10, 0).up_to(width),
        ];
        let table = ColumnTable::new(columns, width);
        let axis = Axis::new(ctx, table.width_of(BARS));
        let cells = (axis.cells as u16).min(area.width);
        self.bars = Rect { x: area.right() - cells, width: cells, ..area };

        let (slowest, (counts, peak)) = (slowest_branch(session, ctx.now), parallelism(session, &axis));
        let peak = Line::styled(format!("up to {peak} at once"), theme.dim);
        let load = text::sparkline(&counts, axis.cells)
            .chars()
            .zip(&counts)
            .map(|(bar, count)| if *count > 0 { bar } else { ' ' })
            .collect::<String>();
        let load = table.row([peak, "".into(), "".into(), "".into(), "".into(), Line::styled(load, theme.accent)]);
        let list =
            parts::draw_top(&[self.summary(&axis, &slowest, width, ctx), load, table.header(theme)], area, buffer);
        let scale = Rect { y: area.y + 2, height: 1, ..self.bars }.intersection(area);
        text::draw(&[Line::styled(axis.scale(), theme.dim)], scale, buffer);

        let visible = self.cursor.visible(session.agents.len(), list);
        let rows = session
            .subtree(session.main())
            .take(visible.end)
            .skip(visible.start)
            .map(|agent| self.row(agent, &table, &axis, slowest.iter().any(|slow| slow.index == agent.index), ctx));
        self.cursor.draw(&rows.collect::<Vec<_>>(), session.agents.len(), buffer, theme);
    }

    fn handle(&mut self, input: ViewInput, ctx: &ViewContext) -> Vec<ViewEffect> {
        let session = ctx.session;
        self.cursor.handle(input, session.agents.len());
        match input {
            ViewInput::Opened => return vec![ctx.send(Action::LoadRecords)],
            ViewInput::Key(KeyAction::Left) => self.step(-1, ctx),
            ViewInput::Key(KeyAction::Right) => self.step(1, ctx),
            ViewInput::Key(KeyAction::CursorBack) => self.step(-LONG_STEP, ctx),
            ViewInput::Key(KeyAction::CursorOn) => self.step(LONG_STEP, ctx),
            ViewInput::Key(KeyAction::CursorNow) => self.past = None,
            ViewInput::Key(KeyAction::OpenBar) => {
                let selected = session.subtree(session.main()).nth(self.cursor.selected);
                return selected.map(|agent| ViewEffect::OpenAgent(agent.id.clone())).into_iter().collect();
            }
            ViewInput::Mouse(event) if matches!(event.kind, MouseEventKind::Down(_)) && event.column >= self.bars.x => {
                let axis = Axis::new(ctx, self.bars.width.into());
                self.go_to(Some(axis.moment(usize::from(event.column - self.bars.x).min(axis.cells - 1))));
            }
            _ => {}
        }
        Vec::new()
    }

    fn context(&self) -> KeyContext {
        KeyContext::Timeline
    }

    fn offers(&self, action: KeyAction, _: &ViewContext) -> bool {
        match action {
            KeyAction::CursorBack => self.records.is_some(),
            KeyAction::CursorOn | KeyAction::CursorNow => self.past.is_some(),
            _ => {
                action.row().context == KeyContext::List
                    || matches!(action, KeyAction::PageUp | KeyAction::PageDown | KeyAction::OpenBar)
            }
        }
    }

    fn update(&mut self, update: &Update, ctx: &ViewContext) -> Vec<ViewEffect> {
        let Update::Session { change, .. } = update else { return Vec::new() };
        match change {
            Change::Records(records) => (self.records, self.past) = (Some(records.clone()), None),
            Change::Record(record) => {
                if let Some(records) = &mut self.records {
                    records.push(record.clone());
                }
            }
            Change::Opened { .. } => return vec![ctx.send(Action::LoadRecords)],
            _ => {}
        }
        Vec::new()
    }
}
