//! What an agent's requests cost. A request that has its final count is kept only in sums, since a session runs for days.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Bill, Millis, Spend, Usage, Window, fingerprint};

/// The bills of one agent. A turn is a request of its conversation, as opposed to an aside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bills {
    by_model: Vec<ModelSpend>,
    /// What each turn put in the window, oldest first.
    turn_sizes: Vec<u32>,
    first_turn_cached: u64,
    /// The fullest window of the turns that are no longer listed.
    unlisted_peak: u64,
    latest_turn: Option<RequestCost>,
    /// The other requests that are listed, by the fingerprint of their id.
    listed: HashMap<u64, RequestCost>,
}

/// What is kept of a [`Bill`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestCost {
    /// The fingerprint of the request's id.
    request: u64,
    /// The fingerprint of the bill's `message_id`, or else the same as `request`.
    pub message: u64,
    /// When the request was first billed.
    pub at: Millis,
    pub model: Arc<str>,
    pub usage: Usage,
    cost_usd: Option<f64>,
    pub complete: bool,
    pub aside: bool,
    understated: bool,
    /// The request's index among the turns. It is `None` for an aside, and for a correction of an unlisted request.
    turn: Option<u32>,
}

/// What an agent has spent on one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSpend {
    pub name: Arc<str>,
    /// The model's window, as its latest bill gave it.
    pub window: Window,
    pub spend: Spend,
}

/// What entering a bill changed.
pub(super) struct BillEffect {
    pub spend: Spend,
    /// The spend of the earlier bill for the same request, which is zero if there was none.
    pub replaced: Spend,
    pub is_latest_turn: bool,
    pub completes_turn: bool,
}

impl RequestCost {
    pub fn spend(&self) -> Spend {
        Spend::of(self.usage, self.cost_usd, self.is_final())
    }

    fn is_final(&self) -> bool {
        self.complete && !self.understated
    }
}

impl Bills {
    pub fn latest_turn(&self) -> Option<&RequestCost> {
        self.latest_turn.as_ref()
    }

    /// What each turn put in the window, oldest first.
    pub fn turn_sizes(&self) -> impl Iterator<Item = u64> {
        self.turn_sizes.iter().map(|&size| size.into())
    }

    /// How many tokens the first turn read from the cache.
    pub fn first_turn_cached(&self) -> u64 {
        self.first_turn_cached
    }

    /// The most that a turn's prompt and reply came to.
    pub fn peak_window(&self) -> u64 {
        self.listed().map(|cost| self.window_after(cost)).fold(self.unlisted_peak, u64::max)
    }

    pub fn by_model(&self) -> impl Iterator<Item = &ModelSpend> {
        self.by_model.iter().filter(|model| model.spend.requests > 0)
    }

    /// The latest turn and the requests without a final count, in no order. An itemized session lists every request.
    pub fn listed(&self) -> impl Iterator<Item = &RequestCost> {
        self.listed.values().chain(&self.latest_turn)
    }

    /// The spend of a listed request that has its final count, which a new bill for it gives as [`Bill::replaces`].
    pub fn final_spend(&self, request: &str) -> Option<Spend> {
        let request = fingerprint(request);
        let latest = self.latest_turn.as_ref().filter(|latest| latest.request == request);
        latest.or_else(|| self.listed.get(&request)).filter(|cost| cost.is_final()).map(RequestCost::spend)
    }

    /// Adds a bill, or replaces the one for the same request.
    pub(super) fn enter(&mut self, at: Millis, bill: &Bill, is_itemized: bool) -> BillEffect {
        let Bill { usage, cost_usd, complete, aside, understated, .. } = *bill;
        let request = fingerprint(&bill.request);
        let message = bill.message_id.as_deref().map_or(request, fingerprint);
        let earlier =
            self.latest_turn.take_if(|latest| latest.request == request).or_else(|| self.listed.remove(&request));
        let model = self.model_of(bill);
        let (at, turn) = match &earlier {
            Some(earlier) if earlier.aside => (earlier.at, earlier.turn.or_else(|| self.begin_turn(bill))),
            Some(earlier) => (earlier.at, earlier.turn),
            None if bill.replaces.is_some() => (at, None),
            None => (at, self.begin_turn(bill)),
        };
        let cost = RequestCost { request, message, at, model, usage, cost_usd, complete, aside, understated, turn };
        let effect = BillEffect {
            spend: cost.spend(),
            replaced: earlier.as_ref().map(RequestCost::spend).or(bill.replaces).unwrap_or_default(),
            is_latest_turn: turn.is_some_and(|turn| turn as usize + 1 == self.turn_sizes.len()),
            completes_turn: turn.is_some() && complete && !earlier.as_ref().is_some_and(|earlier| earlier.complete),
        };
        for model in &mut self.by_model {
            if model.name == earlier.as_ref().unwrap_or(&cost).model {
                model.spend.subtract(&effect.replaced);
            }
            if model.name == cost.model {
                model.spend.add(&effect.spend);
                model.window = bill.window;
            }
        }
        if let Some(size) = turn.and_then(|turn| self.turn_sizes.get_mut(turn as usize)) {
            *size = bill.window_tokens().try_into().unwrap_or(u32::MAX);
        }
        if turn == Some(0) {
            self.first_turn_cached = usage.cache_read_input_tokens;
        }
        let displaced = if effect.is_latest_turn { self.latest_turn.replace(cost) } else { Some(cost) };
        if let Some(cost) = displaced {
            self.list_or_drop(cost, is_itemized);
        }
        effect
    }

    /// Keeps the requests with a final count only in sums, as a session that is not itemized does.
    pub(super) fn drop_final(&mut self) {
        for cost in std::mem::take(&mut self.listed).into_values() {
            self.list_or_drop(cost, false);
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.by_model.shrink_to_fit();
        self.turn_sizes.shrink_to_fit();
        self.listed.shrink_to_fit();
    }

    fn list_or_drop(&mut self, cost: RequestCost, is_itemized: bool) {
        if is_itemized || !cost.is_final() {
            self.listed.insert(cost.request, cost);
        } else {
            self.unlisted_peak = self.unlisted_peak.max(self.window_after(&cost));
        }
    }

    /// The shared name of the bill's model, which gets a sum if it has none.
    fn model_of(&mut self, bill: &Bill) -> Arc<str> {
        if let Some(known) = self.by_model.iter().find(|model| *model.name == bill.model) {
            return known.name.clone();
        }
        let name = Arc::<str>::from(bill.model.as_str());
        self.by_model.push(ModelSpend { name: name.clone(), window: bill.window, spend: Spend::default() });
        name
    }

    /// Returns the index of the new turn, or `None` if the bill is an aside's.
    fn begin_turn(&mut self, bill: &Bill) -> Option<u32> {
        let turn = self.turn_sizes.len().try_into().ok().filter(|_| !bill.aside)?;
        self.turn_sizes.push(0);
        Some(turn)
    }

    fn window_after(&self, cost: &RequestCost) -> u64 {
        let size = cost.turn.and_then(|turn| self.turn_sizes.get(turn as usize));
        size.map_or(0, |&size| cost.usage.output_tokens.saturating_add(size.into()))
    }
}
