//! Markdown tables.

use pulldown_cmark::Alignment;
use ratatui::text::{Line, Span};

use crate::tui::{text, theme::Theme};

const GAP: usize = 3;
/// The least width at which a column can still be read.
const NARROWEST: usize = 8;

type TableCell = Vec<Span<'static>>;

pub struct MarkdownTable {
    pub alignments: Vec<Alignment>,
    /// The rows, with the header first.
    pub rows: Vec<Vec<TableCell>>,
}

impl MarkdownTable {
    /// Columns that wrap their cells, or, where even those do not fit, each row as a list of fields.
    pub fn lines(&self, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let Some(widths) = self.widths(width) else { return self.records(width, theme) };
        let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─");
        let rows: Vec<_> = self.rows.iter().map(|row| self.row(row, &widths, theme)).collect();
        let wraps = rows.iter().skip(1).any(|row| row.len() > 1);
        let mut lines = Vec::new();
        for (index, row) in rows.into_iter().enumerate() {
            if index == 1 || index > 1 && wraps {
                lines.push(Span::styled(rule.clone(), theme.faint).into());
            }
            lines.extend(row);
        }
        lines
    }

    /// Narrow columns keep their width, and the wide ones share what is left.
    fn widths(&self, width: usize) -> Option<Vec<usize>> {
        let natural = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| text::spans_width(cell)).fold(1, usize::max)
        };
        let natural: Vec<_> = (0..self.alignments.len()).map(natural).collect();
        let room = width.checked_sub(GAP * natural.len().saturating_sub(1))?;
        let fits = |cap: &usize| natural.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
        let cap = (NARROWEST..=room.max(NARROWEST)).rev().find(fits)?;
        Some(natural.into_iter().map(|width| width.min(cap)).collect())
    }

    fn row(&self, row: &[TableCell], widths: &[usize], theme: &Theme) -> Vec<Line<'static>> {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| text::wrap(cell, *width)).collect();
        let mut lines = vec![Line::default(); cells.iter().map(Vec::len).max().unwrap_or(0)];
        for (column, cell) in cells.into_iter().enumerate() {
            for (line, part) in lines.iter_mut().zip(cell.into_iter().chain(std::iter::repeat(Line::default()))) {
                let spare = widths[column].saturating_sub(text::spans_width(&part.spans));
                let before = match self.alignments[column] {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                if column > 0 {
                    line.spans.push(Span::styled(" │ ", theme.faint));
                }
                line.spans.push(" ".repeat(before).into());
                line.spans.extend(part.spans);
                line.spans.push(" ".repeat(spare - before).into());
            }
        }
        lines
    }

    fn records(&self, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        let Some((header, rows)) = self.rows.split_first() else { return Vec::new() };
        if rows.is_empty() {
            return header.iter().flat_map(|name| text::wrap(name, width)).collect();
        }
        let record = |row: &Vec<TableCell>| -> Vec<Line<'static>> {
            let field =
                |(name, value): (&TableCell, &TableCell)| [&name[..], &[Span::styled(": ", theme.dim)], value].concat();
            header.iter().zip(row).flat_map(|pair| text::wrap(&field(pair), width)).collect()
        };
        rows.iter().map(record).collect::<Vec<_>>().join(&Line::default())
    }
}
