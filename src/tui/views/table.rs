//! Aligned columns that drop out, the least needed first, as the width shrinks.

use ratatui::text::{Line, Span};

use crate::tui::{text, theme::Theme};

const GAP: usize = 2;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: usize,
    /// How wide the column may grow when there is room.
    widest: usize,
    right: bool,
    /// Higher ranks are dropped first, and rank 0 never.
    rank: u8,
}

impl Column {
    pub const fn words(title: &'static str, width: usize, rank: u8) -> Self {
        Self { title, width, widest: width, right: false, rank }
    }

    pub const fn figure(title: &'static str, width: usize, rank: u8) -> Self {
        Self { right: true, ..Self::words(title, width, rank) }
    }

    pub const fn up_to(self, widest: usize) -> Self {
        Self { widest, ..self }
    }
}

pub struct ColumnTable<const N: usize> {
    columns: [Option<Column>; N],
    width: usize,
}

impl<const N: usize> ColumnTable<N> {
    pub fn new(columns: [Column; N], width: usize) -> Self {
        let mut columns = columns.map(Some);
        let needed = |columns: &[Option<Column>]| {
            columns.iter().flatten().map(|column| column.width + GAP).sum::<usize>().saturating_sub(GAP)
        };
        let rank = |column: &&mut Option<Column>| column.map_or(0, |column| column.rank);
        while needed(&columns) > width {
            match columns.iter_mut().filter(|column| rank(column) > 0).max_by_key(rank) {
                Some(least_needed) => *least_needed = None,
                None => break,
            }
        }
        let mut spare = width.saturating_sub(needed(&columns));
        let mut excess = needed(&columns).saturating_sub(width);
        let mut flexible: Vec<_> = columns.iter_mut().flatten().filter(|column| column.widest > column.width).collect();
        flexible.sort_by_key(|column| column.widest - column.width);
        let count = flexible.len();
        for (index, column) in flexible.into_iter().enumerate() {
            let gain = (spare / (count - index)).min(column.widest - column.width);
            let loss = (excess / (count - index)).min(column.width / 2);
            column.width = column.width + gain - loss;
            spare -= gain;
            excess -= loss;
        }
        Self { columns, width }
    }

    /// A column's width, which is 0 if the column was dropped.
    pub fn width_of(&self, column: usize) -> usize {
        self.columns[column].map_or(0, |column| column.width)
    }

    pub fn header(&self, theme: &Theme) -> Line<'static> {
        self.row(self.columns.map(|column| Span::styled(column.map_or("", |column| column.title), theme.dim).into()))
    }

    pub fn row(&self, cells: [Line; N]) -> Line<'static> {
        let mut spans = Vec::new();
        for (column, cell) in self.columns.iter().zip(cells).filter_map(|(column, cell)| Some(((*column)?, cell))) {
            let style = cell.style;
            let cell = text::fit(
                cell.spans.into_iter().map(|span| Span::styled(span.content, style.patch(span.style))),
                column.width,
            );
            let spare = column.width.saturating_sub(text::spans_width(&cell.spans));
            let before = if column.right { spare } else { 0 };
            spans.push(" ".repeat(before + if spans.is_empty() { 0 } else { GAP }).into());
            spans.extend(cell.spans);
            spans.push(" ".repeat(spare - before).into());
        }
        text::fit(spans, self.width)
    }
}
