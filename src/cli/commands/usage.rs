//! `brood usage`: spend over time, as a table and as JSON.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::ensure;
use clap::Args;
use jiff::{Span, civil::Date, tz::TimeZone};
use serde_json::{Value, json};

use crate::{
    cli::{
        listing::{TEXT_LENGTH, folder, spend_json, table},
        say,
    },
    monitor::{SessionDirectory, now},
    protocol::{Grouping, SpendFilter, SpendRow, local_date},
    session::{context::cache_hit_rate, format},
};

/// Progress is shown only if reading takes this long, and then this often.
const PROGRESS_PAUSE: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct UsageArguments {
    /// The first day: a date such as 2026-09-01, or 7d for the last seven days
    #[arg(long, value_name = "DAY", value_parser = day)]
    since: Option<Date>,
    /// The last day, written the same way [default: today]
    #[arg(long, value_name = "DAY", value_parser = day)]
    until: Option<Date>,
    #[arg(long, value_enum, default_value = "day", ignore_case = true)]
    by: Grouping,
    #[arg(long)]
    json: bool,
}

/// The first of the last `count` days that end with `last`.
fn first_of_days(count: i64, last: Date) -> Option<Date> {
    last.checked_sub(Span::new().try_days(count - 1).ok()?).ok()
}

fn day(text: &str) -> Result<Date, String> {
    let text = text.trim().to_lowercase();
    let date = match text.strip_suffix('d').map(|count| count.trim().parse()) {
        Some(Ok(count @ 1..)) => first_of_days(count, local_date(now(), &TimeZone::system())),
        Some(_) => None,
        None => text.parse().ok(),
    };
    date.ok_or_else(|| "give a date such as 2026-09-01, or a number of days such as 7d".into())
}

pub fn run(directory: &SessionDirectory, arguments: &UsageArguments) -> anyhow::Result<ExitCode> {
    let UsageArguments { since, until, by, json } = *arguments;
    let zone = TimeZone::system();
    let until = until.unwrap_or_else(|| local_date(now(), &zone));
    let since = since.or_else(|| first_of_days(30, until)).unwrap_or(until);
    ensure!(since <= until, "--since {since} is after the last day, {until}; give an earlier day or a later --until");

    let began = Instant::now();
    let mut shown = began;
    let history = directory.spend_history(|done, count| {
        if shown.elapsed() >= PROGRESS_PAUSE && io::stderr().is_terminal() {
            shown = Instant::now();
            eprint!("\rReading sessions: {done} of {count}");
        }
    });
    if shown != began {
        eprint!("\r\x1b[K");
    }
    let history = history?;
    let whole_since = local_date(history.whole_since, &zone);
    let rows = history.rows(by, &SpendFilter { zone, since, until, row: None });
    let total = SpendRow::total(&rows);
    if json {
        let report = json!({
            "by": by.name(),
            "since": since.to_string(),
            "until": until.to_string(),
            "whole_since": whole_since.to_string(),
            "rows": rows.iter().map(|row| row_json(row, json!({ "key": row.key }))).collect::<Value>(),
            "totals": row_json(&total, json!({})),
        });
        return say(&format!("{report:#}"));
    }
    let mut text = format!("Nothing was spent from {since} to {until}.");
    if !rows.is_empty() {
        let heading = by.name().to_uppercase();
        let columns =
            [&heading, ">REQUESTS", ">INPUT", ">CACHE+", ">CACHED", ">OUTPUT", ">CACHE HITS", ">SUBAGENTS", ">COST"];
        let named = rows.iter().map(|row| (name(directory, by, row), row)).chain([("Total".into(), &total)]);
        text = table(&columns, named.map(|(name, row)| cells(name, row)));
        text += &format!("\n\nFrom {since} to {until}, at API prices.");
        if total.spend.is_lower_bound() {
            text += " ~ marks a lower bound.";
        }
    }
    if whole_since > since {
        text += &format!(" The record is whole from {whole_since}; earlier sessions may have been deleted unseen.");
    }
    say(&text)
}

fn name(directory: &SessionDirectory, by: Grouping, row: &SpendRow) -> String {
    match &row.title {
        Some(title) => format!("{:8.8}  {}", row.key, format::excerpt(title, TEXT_LENGTH / 2)),
        None if by == Grouping::Project => folder(directory, &row.key),
        None => format::excerpt(&row.key, TEXT_LENGTH),
    }
}

fn cells(name: String, row: &SpendRow) -> Vec<String> {
    let usage = row.spend.usage;
    let counts =
        [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens, usage.output_tokens];
    let mut cells = vec![name, row.spend.requests.to_string()];
    cells.extend(counts.map(format::tokens));
    cells.push(cache_hit_rate(&usage).map(format::percent).unwrap_or_default());
    cells.extend([format::percent(row.subagent_share()), format::spend(&row.spend)]);
    cells
}

/// Adds a row's figures to `fields`.
fn row_json(row: &SpendRow, mut fields: Value) -> Value {
    for (name, value) in spend_json(&row.spend).as_object().into_iter().flatten() {
        fields[name] = value.clone();
    }
    if let Some(title) = &row.title {
        fields["title"] = json!(title);
    }
    fields["subagent_share"] = json!(row.subagent_share());
    fields["cache_hit_rate"] = json!(cache_hit_rate(&row.spend.usage));
    fields
}
