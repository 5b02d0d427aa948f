//! When a session's latest day of spending happened, so that a screen can add up what was spent today.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Millis;

/// Midnight falls on a quarter of an hour in every time zone.
const STEP: Millis = 15 * 60_000;
/// A day has 25 hours when the clocks go back.
const SPAN: Millis = 25 * 3_600_000;

/// The dollars spent in each quarter of an hour, for one day back from the latest bill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DaySpend {
    /// Whole billionths of a dollar, by the start of the quarter. A corrected bill can make one negative.
    quarters: BTreeMap<Millis, i64>,
}

impl DaySpend {
    pub(super) fn add(&mut self, at: Millis, usd: f64) {
        let quarter = self.quarters.entry(at - at % STEP).or_default();
        *quarter = quarter.saturating_add((usd * 1e9).round() as i64);
        let latest = self.quarters.last_key_value().map_or(0, |(start, _)| *start);
        while self.quarters.first_key_value().is_some_and(|(start, _)| latest - start > SPAN) {
            self.quarters.pop_first();
        }
    }

    pub fn usd_since(&self, midnight: Millis) -> f64 {
        self.quarters.range(midnight..).map(|(_, spent)| *spent as f64 / 1e9).sum::<f64>().max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bills_count_from_midnight_in_any_order_and_old_ones_are_forgotten() {
        let (midnight, mut spend) = (400 * STEP, DaySpend::default());
        for (at, usd) in [(0, 8.0), (midnight + SPAN / 2, 0.25), (midnight - 1, 4.0), (midnight, 1.0)] {
            spend.add(at, usd);
        }
        assert_eq!((spend.usd_since(midnight), spend.usd_since(0)), (1.25, 5.25));
    }
}
