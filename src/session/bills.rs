//! What an agent's requests cost. The figures stay in memory for as long as the session, so each is kept small.

use std::{collections::HashMap, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Bill, Millis, Spend, Usage, Window, fingerprint};

/// Most agents make fewer requests than this, and then need no index.
const UNINDEXED: usize = 128;

/// The cost of each request of one agent, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bills {
    costs: Vec<RequestCost>,
    /// The index of each request after the first `UNINDEXED`, by the fingerprint of its id.
    later_indices: HashMap<u64, usize>,
}

/// What is kept of a [`Bill`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestCost {
    /// The fingerprint of the request's id.
    pub request: u64,
    /// The fingerprint of the bill's `message_id`, or else the same as `request`.
    pub message: u64,
    /// When the request was first billed.
    pub at: Millis,
    pub model: Arc<BilledModel>,
    pub usage: Usage,
    cost_usd: Option<f64>,
    pub complete: bool,
    pub aside: bool,
    understated: bool,
    /// What the request put in the window.
    pub prompt_tokens: u64,
}

/// The model that answered a request. Consecutive requests share one of these.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct BilledModel {
    pub name: String,
    pub window: Window,
}

impl RequestCost {
    pub fn spend(&self) -> Spend {
        Spend::of(self.usage, self.cost_usd, self.complete && !self.understated)
    }
}

impl Bills {
    /// Adds a bill, or replaces the one for the same request. Returns its index, and the cost that it replaced.
    pub(super) fn enter(&mut self, at: Millis, bill: &Bill) -> (usize, Option<RequestCost>) {
        let Bill { usage, window, cost_usd, complete, aside, understated, .. } = *bill;
        let latest = self.last().map(|latest| &latest.model);
        let same = latest.filter(|model| model.name == bill.model && model.window == window);
        let model = same.cloned().unwrap_or_else(|| Arc::new(BilledModel { name: bill.model.clone(), window }));
        let prompt_tokens = bill.prompt_tokens.unwrap_or(usage.prompt());
        let request = fingerprint(&bill.request);
        let message = bill.message_id.as_deref().map_or(request, fingerprint);
        let cost =
            RequestCost { request, message, at, model, usage, cost_usd, complete, aside, understated, prompt_tokens };
        let early = || self.iter().take(UNINDEXED).position(|cost| cost.request == request);
        if let Some(place) = self.later_indices.get(&request).copied().or_else(early) {
            let cost = RequestCost { at: self.costs[place].at, ..cost };
            return (place, Some(std::mem::replace(&mut self.costs[place], cost)));
        }
        let place = self.len();
        if place >= UNINDEXED {
            self.later_indices.insert(request, place);
        }
        self.costs.push(cost);
        (place, None)
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.costs.shrink_to_fit();
    }
}

impl Deref for Bills {
    type Target = [RequestCost];

    fn deref(&self) -> &[RequestCost] {
        &self.costs
    }
}
