//! The tables and JSON fields that the subcommands print alike.

use std::path::Path;

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::{
    monitor::SessionDirectory,
    session::{Spend, format},
};

/// How many characters of a title or a path fit in a cell.
pub const TEXT_LENGTH: usize = 60;

pub fn spend_json(spend: &Spend) -> Value {
    json!({
        "usage": spend.usage,
        "requests": spend.requests,
        "cost_usd": spend.cost_usd(),
        "lower_bound": spend.is_lower_bound(),
    })
}

pub fn folder(directory: &SessionDirectory, cwd: &str) -> String {
    match Path::new(cwd).strip_prefix(&directory.environment().home) {
        Ok(inside) => Path::new("~").join(inside).display().to_string(),
        Err(_) => format::excerpt(cwd, TEXT_LENGTH),
    }
}

/// A column whose heading starts with `>` is aligned to the right.
pub fn table(columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = columns.iter().map(|column| column.trim_start_matches('>').to_owned()).collect();
    let clean = |row: Vec<String>| row.iter().map(|cell| format::one_line(cell).into_owned()).collect::<Vec<_>>();
    let rows: Vec<_> = std::iter::once(heading).chain(rows.map(clean)).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(columns.iter().zip(&widths)).map(|(cell, (column, width))| {
            let padding = " ".repeat(width - cell.width());
            if column.starts_with('>') { padding + cell } else { cell.clone() + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
