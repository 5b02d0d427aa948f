//! What the screen knows of every session on the board. Its header and bell need that too, with no board on show.

use std::{cmp::Reverse, collections::HashMap};

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    protocol::{BoardChange, BoardRow, RowState},
    session::{DaySpend, Millis, PlanLimits, SessionId},
    tui::text,
};

#[derive(Default)]
pub struct BoardRows {
    /// The rows in the board's order. Most changes leave that order alone, so it is kept and not made for each frame.
    rows: Vec<BoardRow>,
    places: HashMap<SessionId, usize>,
    widest: WidestNames,
    titles: HashMap<SessionId, String>,
    /// Sessions stay in here after they have left the board, because what they spent today still counts.
    spent: HashMap<SessionId, DaySpend>,
}

/// How many cells the longest title and the longest folder's name take.
#[derive(Clone, Copy, Default)]
pub struct WidestNames {
    pub title: usize,
    pub folder: usize,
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
                self.put(row);
            }
            BoardChange::Gone(id) => {
                self.rows.retain(|row| row.id != *id);
                self.arrange();
            }
            BoardChange::Titles(titles) => {
                self.titles.clone_from(titles);
                self.arrange();
            }
            BoardChange::Spent(id, spend) => _ = self.spent.insert(id.clone(), spend.clone()),
            BoardChange::Selected(..) => {}
        }
    }

    fn put(&mut self, row: &BoardRow) {
        let Some(place) = self.place_of(&row.id) else {
            self.rows.push(row.clone());
            return self.arrange();
        };
        let earlier = std::mem::replace(&mut self.rows[place], row.clone());
        if rank(&earlier) != rank(row) || earlier.title != row.title || earlier.cwd != row.cwd {
            self.arrange();
        }
    }

    /// Sorts and measures the rows.
    fn arrange(&mut self) {
        self.rows.sort_by(|one, other| rank(one).cmp(&rank(other)));
        self.places = self.rows.iter().enumerate().map(|(place, row)| (row.id.clone(), place)).collect();
        self.widest = WidestNames {
            title: self.iter().map(|row| text::width(self.title(row))).max().unwrap_or(0),
            folder: self.iter().map(|row| text::width(folder_name(row))).max().unwrap_or(0),
        };
    }

    pub fn get(&self, id: &SessionId) -> Option<&BoardRow> {
        self.rows.get(self.place_of(id)?)
    }

    /// A row's index in [`Self::in_order`].
    pub fn place_of(&self, id: &SessionId) -> Option<usize> {
        self.places.get(id).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &BoardRow> {
        self.rows.iter()
    }

    pub fn in_order(&self) -> &[BoardRow] {
        &self.rows
    }

    pub fn widest(&self) -> WidestNames {
        self.widest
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

/// Where a row belongs in its group: whoever has waited longest first, then alarms, and otherwise the newest. No
/// figure that changes with every request counts, so rows stay where they are while they work.
fn rank(row: &BoardRow) -> impl Ord + '_ {
    let group = RowGroup::of(row);
    let waits_since = if group == RowGroup::NeedsYou { row.since } else { 0 };
    let age = if group == RowGroup::Working { row.started } else { row.since };
    (group, waits_since, row.alarms == 0, Reverse(age), &row.id)
}

pub fn folder_name(row: &BoardRow) -> &str {
    row.cwd.rsplit('/').find(|part| !part.is_empty()).unwrap_or(&row.cwd)
}

/// When the user's day began.
pub fn midnight(now: Millis) -> Millis {
    let local = Timestamp::from_millisecond(now.cast_signed()).map(|time| time.to_zoned_datetime(TimeZone::system()));
    let start = local.and_then(|time| time.start_of_day());
    start.map_or(0, |start| start.timestamp().as_millisecond().max(0).cast_unsigned())
}
