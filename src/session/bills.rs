//! An agent's requests. They stay in memory for as long as the session, so each is kept small.

use std::{collections::HashMap, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Bill, Spend, Usage, Window, fingerprint};

/// Most agents make fewer requests than this, and then need no index.
const UNINDEXED: usize = 128;

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bills {
    charges: Vec<Charge>,
    later_places: HashMap<u64, usize>,
}

/// What is kept of a [`Bill`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    request: u64,
    pub model: Arc<Answerer>,
    pub usage: Usage,
    cost_usd: Option<f64>,
    pub complete: bool,
    pub aside: bool,
    understated: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Answerer {
    pub name: String,
    pub window: Window,
}

impl Charge {
    pub fn spend(&self) -> Spend {
        Spend::of(self.usage, self.cost_usd, self.complete && !self.understated)
    }
}

impl Bills {
    /// Returns the bill's place, and the earlier one for the same request, which it overwrites.
    pub(super) fn enter(&mut self, bill: &Bill) -> (usize, Option<Charge>) {
        let Bill { usage, window, cost_usd, complete, aside, understated, .. } = *bill;
        let latest = self.last().map(|latest| &latest.model);
        let same = latest.filter(|model| model.name == bill.model && model.window == window);
        let model = same.cloned().unwrap_or_else(|| Arc::new(Answerer { name: bill.model.clone(), window }));
        let request = fingerprint(&bill.request);
        let charge = Charge { request, model, usage, cost_usd, complete, aside, understated };
        let early = || self.iter().take(UNINDEXED).position(|charge| charge.request == request);
        if let Some(place) = self.later_places.get(&request).copied().or_else(early) {
            return (place, Some(std::mem::replace(&mut self.charges[place], charge)));
        }
        let place = self.len();
        if place >= UNINDEXED {
            self.later_places.insert(request, place);
        }
        self.charges.push(charge);
        (place, None)
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.charges.shrink_to_fit();
    }
}

impl Deref for Bills {
    type Target = [Charge];

    fn deref(&self) -> &[Charge] {
        &self.charges
    }
}
