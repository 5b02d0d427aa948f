//! Each request once, at its highest count.

use super::Interpreter;
use crate::{
    claude_code::transcript::{parentage::Member, step::Charge},
    session::{Bill, Event, Millis, Usage, Window},
};

/// The window of a model that has taken a prompt longer than its usual one.
const WIDE_WINDOW: u64 = 1_000_000;

impl Interpreter {
    /// No transcript says how large a window is, so it is always a guess.
    pub(super) fn window(&self, place: usize, model: &str) -> Window {
        let least = if self.lives[place].has_wide_window || model.ends_with("[1m]") { WIDE_WINDOW } else { 0 };
        Window { limit: self.models.window(model).limit.max(least), guessed: true }
    }

    pub(super) fn bill(&mut self, place: usize, at: Millis, mut charge: Charge) {
        let is_latest = self.lives[place].latest.as_ref().is_some_and(|latest| latest.request == charge.request);
        let is_same = |last: &Usage| is_latest && Usage { output_tokens: last.output_tokens, ..charge.usage } == *last;
        if let Some(last) = self.lives[place].final_usage.filter(is_same) {
            charge.usage.output_tokens = charge.usage.output_tokens.max(last.output_tokens);
            charge.understated = false;
        }
        let count = (charge.usage.output_tokens, !charge.understated);
        let earlier = self.billed.get(&charge.request);
        if charge.usage.total() == 0 || earlier.is_some_and(|earlier| *earlier >= count) {
            return;
        }
        if self.agent(place).equipment.model.is_empty() {
            self.equip(place, at, |equipment| equipment.model = charge.model.clone());
        }
        if charge.usage.prompt() > self.agent(place).equipment.window.limit {
            self.lives[place].has_wide_window |= charge.usage.prompt() > self.models.window(&charge.model).limit;
        }
        let bill = self.price(place, &charge);
        self.billed.insert(charge.request, count);
        self.emit(place, at, Event::Billed(bill));
    }

    /// Takes the count of an agent's last request from the result that its parent got.
    pub(super) fn bill_final(&mut self, place: usize, at: Millis, usage: Usage) {
        self.lives[place].final_usage = Some(usage);
        if let Some(latest) = self.lives[place].latest.clone() {
            self.bill(place, at, latest);
        }
    }

    pub(super) fn bill_aside(&mut self, place: usize, at: Millis, charge: &Charge) {
        let model = if charge.model.is_empty() { self.agent(place).model() } else { &charge.model };
        let bill = self.price(place, &Charge { model: model.into(), ..charge.clone() });
        self.emit(place, at, Event::Billed(Bill { aside: true, ..bill }));
    }

    /// Many versions record that they compacted, and not what it cost.
    pub(super) fn bill_compaction(&mut self, place: usize, at: Millis) {
        if !self.logs_requests && !self.family.members.iter().any(Member::is_compaction) {
            self.bill_unrecorded(place, at);
        }
    }

    /// For a request that left no usage, as one cut off does. An empty, unfinished bill makes the spend a lower bound.
    pub(super) fn bill_unrecorded(&mut self, place: usize, at: Millis) {
        let model = self.agent(place).model();
        let bill = self.models.bill(&format!("unrecorded-{at}"), model, Usage::default(), Default::default());
        self.emit(place, at, Event::Billed(Bill { complete: false, aside: true, ..bill }));
    }

    fn price(&self, place: usize, charge: &Charge) -> Bill {
        let bill = self.models.bill(&charge.request, &charge.model, charge.usage, charge.surcharges);
        Bill { window: self.window(place, &charge.model), understated: charge.understated, ..bill }
    }
}
