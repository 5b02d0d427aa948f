//! What the screen knows of every session on the board. Its header and bell need that too, with no board on show.

use std::{cmp::Reverse, collections::HashMap};

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    protocol::{BoardChange, BoardRow, RowState},
    session::{DaySpend, Millis, PlanLimits, SessionId},
};

#[derive(Default)]
pub struct BoardRows {
    rows: HashMap<SessionId, BoardRow>,
    titles: HashMap<SessionId, String>,
    /// Sessions stay in here after they have left the board, because what they spent today still counts.
    spent: HashMap<SessionId, DaySpend>,
}

/// The parts of the board, from the top.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowGroup {
    NeedsYou,
    Working,
    Idle,
    Unseen,
}

impl RowGroup {
    pub fn of(row: &BoardRow) -> Self {
        match row.state {
            RowState::NeedsYou(_) => Self::NeedsYou,
            RowState::Working | RowState::Paused => Self::Working,
            RowState::Idle => Self::Idle,
            RowState::Ended(_) => Self::Unseen,
        }
    }
}

impl BoardRows {
    pub fn apply(&mut self, change: &BoardChange) {
        match change {
            BoardChange::Row(row) => {
                self.spent.insert(row.id.clone(), row.day_spend.clone());
                self.rows.insert(row.id.clone(), (**row).clone());
            }
            BoardChange::Gone(id) => _ = self.rows.remove(id),
            BoardChange::Titles(titles) => self.titles.clone_from(titles),
            BoardChange::Spent(id, spend) => _ = self.spent.insert(id.clone(), spend.clone()),
            BoardChange::Selected(..) => {}
        }
    }

    pub fn get(&self, id: &SessionId) -> Option<&BoardRow> {
        self.rows.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &BoardRow> {
        self.rows.values()
    }

    /// The rows as the board lists them: whoever has waited longest first, then alarms, and otherwise the newest. No
    /// figure that changes with every request decides the order, so rows stay where they are while they work.
    pub fn in_order(&self) -> Vec<&BoardRow> {
        let mut rows: Vec<_> = self.rows.values().collect();
        rows.sort_unstable_by_key(|row| {
            let group = RowGroup::of(row);
            let waits_since = if group == RowGroup::NeedsYou { row.since } else { 0 };
            let age = if group == RowGroup::Working { row.started } else { row.since };
            (group, waits_since, row.alarms == 0, Reverse(age), &row.id)
        });
        rows
    }

    /// How many sessions need the user, apart from those that this screen has open.
    pub fn count_waiting(&self, open: &[SessionId]) -> usize {
        self.iter().filter(|row| row.needs_you() && !open.contains(&row.id)).count()
    }

    pub fn title<'a>(&'a self, row: &'a BoardRow) -> &'a str {
        match self.titles.get(&row.id) {
            Some(title) => title,
            None if row.title.is_empty() => "(no prompt yet)",
            None => &row.title,
        }
    }

    pub fn usd_today(&self, now: Millis) -> f64 {
        let midnight = midnight(now);
        self.spent.values().map(|spend| spend.usd_since(midnight)).fold(0.0, |sum, usd| sum + usd)
    }

    /// The plan's limits belong to the account, so the session that was active last has the latest word on them.
    pub fn limits(&self) -> PlanLimits {
        let reporting = self.iter().filter(|row| row.limits != PlanLimits::default());
        reporting.max_by_key(|row| row.last_activity).map(|row| row.limits).unwrap_or_default()
    }
}

/// When the user's day began.
pub fn midnight(now: Millis) -> Millis {
    let local = Timestamp::from_millisecond(now.cast_signed()).map(|time| time.to_zoned_datetime(TimeZone::system()));
    let start = local.and_then(|time| time.start_of_day());
    start.map_or(0, |start| start.timestamp().as_millisecond().max(0).cast_unsigned())
}
