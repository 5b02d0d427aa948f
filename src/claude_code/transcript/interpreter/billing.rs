//! Bills each request once, at the highest output count that any line records for it.

use super::Interpreter;
use crate::{
    claude_code::transcript::{parentage::AgentNode, step::RecordedUsage},
    session::{ApiUsage, Bill, Event, Millis, Usage, WIDE_WINDOW, Window, split_wide},
};

impl Interpreter {
    /// No transcript says how large a window is, so it is always a guess.
    pub(super) fn window(&self, index: usize, model: &str) -> Window {
        let least = if self.states[index].has_wide_window || split_wide(model).1.is_some() { WIDE_WINDOW } else { 0 };
        Window { limit: self.models.window(model).limit.max(least), guessed: true }
    }

    /// Bills a request, unless it has been billed already with a count that is as high and as final.
    pub(super) fn bill(&mut self, index: usize, at: Millis, mut recorded: RecordedUsage) {
        let is_latest = self.states[index].latest.as_ref().is_some_and(|latest| latest.request == recorded.request);
        let is_same =
            |last: &Usage| is_latest && Usage { output_tokens: last.output_tokens, ..recorded.usage } == *last;
        if let Some(last) = self.states[index].final_usage.filter(is_same) {
            recorded.usage.output_tokens = recorded.usage.output_tokens.max(last.output_tokens);
            recorded.understated = false;
        }
        let count = (recorded.usage.output_tokens, !recorded.understated);
        let earlier = self.billed.get(&recorded.request);
        if recorded.usage.total() == 0 || earlier.is_some_and(|earlier| *earlier >= count) {
            return;
        }
        if self.agent(index).profile.model.is_empty() {
            self.update_profile(index, at, |profile| profile.model = recorded.model.clone());
        }
        if recorded.window_tokens() > self.agent(index).profile.window.limit {
            self.states[index].has_wide_window |= recorded.window_tokens() > self.models.window(&recorded.model).limit;
        }
        let bill = self.price(index, &recorded);
        self.emit_bill(index, at, bill);
        for (number, (model, counts)) in recorded.passes.iter().flat_map(|passes| passes.advisor_turns()).enumerate() {
            let request = format!("{}-advisor-{number}", recorded.request);
            self.bill_aside(index, at, &RecordedUsage::new(request, model.into(), &counts, false));
        }
        self.billed.insert(recorded.request, count);
    }

    /// Takes the count of a copy of an earlier reply, which may be higher than the original's.
    pub(super) fn bill_copy(&mut self, index: usize, at: Millis, recorded: RecordedUsage) {
        if self.billed.contains_key(&recorded.request) {
            self.bill(self.parentage.owner(&recorded.request).unwrap_or(index), at, recorded);
        }
    }

    /// Takes the count of an agent's last request from the result that its parent got.
    pub(super) fn bill_final(&mut self, index: usize, at: Millis, usage: Usage) {
        self.states[index].final_usage = Some(usage);
        if let Some(latest) = self.states[index].latest.clone() {
            self.bill(index, at, latest);
        }
    }

    /// Bills a side request. One that names no model is priced as the agent's model.
    pub(super) fn bill_aside(&mut self, index: usize, at: Millis, recorded: &RecordedUsage) {
        let model = if recorded.model.is_empty() { self.agent(index).model() } else { &recorded.model };
        let bill = self.price(index, &RecordedUsage { model: model.into(), ..recorded.clone() });
        self.emit_bill(index, at, Bill { aside: true, ..bill });
    }

    /// Bills a compaction as unrecorded, unless this version records what compactions cost.
    pub(super) fn bill_compaction(&mut self, index: usize, at: Millis) {
        if !self.logs_requests && !self.parentage.nodes.iter().any(AgentNode::is_compaction) {
            self.bill_unrecorded(index, at);
        }
    }

    /// Bills a request that left no usage, such as one that was cut off. The bill is empty and incomplete, which makes
    /// the spend a lower bound.
    pub(super) fn bill_unrecorded(&mut self, index: usize, at: Millis) {
        let model = self.agent(index).model();
        let bill = self.models.bill(&format!("unrecorded-{at}"), model, Usage::default(), Default::default());
        self.emit_bill(index, at, Bill { complete: false, aside: true, ..bill });
    }

    fn emit_bill(&mut self, index: usize, at: Millis, bill: Bill) {
        let replaces = self.agent(index).bills.final_spend(&bill.request);
        self.emit(index, at, Event::Billed(Bill { replaces, ..bill }));
    }

    fn price(&self, index: usize, recorded: &RecordedUsage) -> Bill {
        let bill = self.models.bill(&recorded.request, &recorded.model, recorded.usage, recorded.surcharges);
        let passes = recorded.passes.as_deref();
        Bill {
            window: self.window(index, &recorded.model),
            understated: recorded.understated
                || passes.is_some_and(ApiUsage::has_unknown_pass)
                || self.models.lacks_fast_price(&recorded.model, recorded.surcharges),
            ..bill
        }
    }
}
