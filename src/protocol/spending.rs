//! What all sessions have spent over time, and its sums by day, project and the rest.

use std::collections::HashMap;

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::session::{Millis, SessionId, Spend};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpendHistory {
    /// Sessions from before this time may have been deleted before brood saw them.
    pub whole_since: Millis,
    pub sessions: Vec<SessionSpend>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionSpend {
    pub id: SessionId,
    pub title: String,
    /// The session's working folder.
    pub project: String,
    pub slices: Vec<SpendSlice>,
}

/// What one type of agent spent on one model in a quarter of an hour. No such slice straddles a midnight anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpendSlice {
    pub start: Millis,
    pub model: String,
    /// This is `None` for the main conversation.
    pub subagent_type: Option<String>,
    pub spend: Spend,
}

impl SpendSlice {
    pub const LENGTH: Millis = 15 * 60_000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    Day,
    Week,
    Month,
    Project,
    Model,
    AgentType,
    Session,
}

impl Grouping {
    pub const ALL: [Self; 7] =
        [Self::Day, Self::Week, Self::Month, Self::Project, Self::Model, Self::AgentType, Self::Session];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Project => "project",
            Self::Model => "model",
            Self::AgentType => "agent-type",
            Self::Session => "session",
        }
    }

    pub fn is_by_time(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }

    /// The key of the day, week or month that holds a date. A week's key is its Monday.
    pub fn key_of_date(self, date: Date) -> String {
        match self {
            Self::Month => date.strftime("%Y-%m").to_string(),
            Self::Week => date.saturating_sub(date.weekday().to_monday_zero_offset().days()).to_string(),
            _ => date.to_string(),
        }
    }

    fn key(self, session: &SessionSpend, slice: &SpendSlice, date: Date) -> String {
        match self {
            Self::Day | Self::Week | Self::Month => self.key_of_date(date),
            Self::Project => session.project.clone(),
            Self::Model => slice.model.clone(),
            Self::AgentType => slice.subagent_type.as_deref().unwrap_or("main").into(),
            Self::Session => session.id.to_string(),
        }
    }
}

/// Which part of the history to sum.
#[derive(Clone, Debug)]
pub struct SpendFilter {
    pub zone: TimeZone,
    /// The first and the last local day that count.
    pub since: Date,
    pub until: Date,
    /// If set, only what falls in this row counts.
    pub row: Option<(Grouping, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpendRow {
    pub key: String,
    /// The session's title, in a row that is one session.
    pub title: Option<String>,
    pub spend: Spend,
    /// The part of `spend` that subagents took.
    pub subagents: Spend,
}

impl SpendRow {
    /// The sum of some rows.
    pub fn total(rows: &[Self]) -> Self {
        let mut total = Self::default();
        for row in rows {
            total.spend.add(&row.spend);
            total.subagents.add(&row.subagents);
        }
        total
    }

    pub fn subagent_share(&self) -> f64 {
        self.subagents.share_of(&self.spend)
    }
}

pub fn local_date(at: Millis, zone: &TimeZone) -> Date {
    zone.to_datetime(Timestamp::from_millisecond(at.cast_signed()).unwrap_or_default()).date()
}

impl SpendHistory {
    /// The rows that spent anything: the oldest first if they are periods, and otherwise the dearest first.
    pub fn rows(&self, by: Grouping, filter: &SpendFilter) -> Vec<SpendRow> {
        let mut rows = HashMap::<String, SpendRow>::new();
        for session in &self.sessions {
            for slice in &session.slices {
                let date = local_date(slice.start, &filter.zone);
                let is_in_row = |(by, key): &(Grouping, String)| by.key(session, slice, date) == *key;
                if !(filter.since..=filter.until).contains(&date) || !filter.row.as_ref().is_none_or(is_in_row) {
                    continue;
                }
                let row = rows.entry(by.key(session, slice, date)).or_insert_with_key(|key| SpendRow {
                    key: key.clone(),
                    title: if by == Grouping::Session { Some(session.title.clone()) } else { None },
                    ..SpendRow::default()
                });
                row.spend.add(&slice.spend);
                if slice.subagent_type.is_some() {
                    row.subagents.add(&slice.spend);
                }
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by(|one, other| one.key.cmp(&other.key));
        if !by.is_by_time() {
            let cost = |row: &SpendRow| row.spend.cost_usd().unwrap_or(0.0);
            let tokens = |row: &SpendRow| row.spend.usage.total();
            rows.sort_by(|one, other| cost(other).total_cmp(&cost(one)).then(tokens(other).cmp(&tokens(one))));
        }
        rows
    }
}

#[cfg(test)]
impl SpendHistory {
    /// Two sessions around the midnight, in UTC, between Sunday 31 May and Monday 1 June 2026.
    pub fn example() -> Self {
        let slice = |time: &str, model: &str, subagent_type: Option<&str>, dollars: u64| SpendSlice {
            start: time.parse::<Timestamp>().unwrap().as_millisecond().cast_unsigned(),
            model: model.into(),
            subagent_type: subagent_type.map(String::from),
            spend: Spend::of(
                crate::session::Usage {
                    input_tokens: dollars * 1000,
                    cache_read_input_tokens: 3000,
                    ..Default::default()
                },
                Some(dollars as f64),
                true,
            ),
        };
        let session = |id: &str, title: &str, project: &str, slices| SessionSpend {
            id: SessionId::new(id),
            title: title.into(),
            project: project.into(),
            slices,
        };
        let checkout = vec![
            slice("2026-05-31T23:45:00Z", "claude-opus-5-6", None, 1),
            slice("2026-06-01T00:00:00Z", "claude-haiku-4-5", Some("Explore"), 2),
        ];
        let schema = vec![slice("2026-06-03T12:00:00Z", "claude-opus-5-6", None, 4)];
        Self {
            whole_since: checkout[0].start,
            sessions: vec![session("a", "Fix the checkout", "/shop", checkout), session("b", "Design", "/api", schema)],
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::offset;

    use super::*;

    fn sums(by: Grouping, hours: i8, row: Option<(Grouping, String)>) -> String {
        let filter = SpendFilter { zone: TimeZone::fixed(offset(hours)), since: Date::MIN, until: Date::MAX, row };
        let rows = SpendHistory::example().rows(by, &filter);
        let sum = |row: &SpendRow| format!("{}={}", row.key, row.spend.cost_usd().unwrap());
        rows.iter().map(sum).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn periods_are_local_and_oldest_first() {
        assert_eq!(sums(Grouping::Day, 0, None), "2026-05-31=1 2026-06-01=2 2026-06-03=4");
        assert_eq!(sums(Grouping::Day, -5, None), "2026-05-31=3 2026-06-03=4");
        assert_eq!(sums(Grouping::Week, 0, None), "2026-05-25=1 2026-06-01=6");
        assert_eq!(sums(Grouping::Month, 1, None), "2026-06=7");
    }

    #[test]
    fn other_rows_are_dearest_first_and_lead_to_their_sessions() {
        assert_eq!(sums(Grouping::Project, 0, None), "/api=4 /shop=3");
        assert_eq!(sums(Grouping::AgentType, 0, None), "main=5 Explore=2");
        assert_eq!(sums(Grouping::Session, 0, Some((Grouping::Model, "claude-opus-5-6".into()))), "b=4 a=1");
    }
}
