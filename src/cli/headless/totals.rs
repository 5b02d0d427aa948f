//! The figures in the result of `-p`.

use std::collections::BTreeMap;

use crate::session::{Session, Spend, Window};

#[derive(Default)]
pub struct SessionTotals {
    pub total: Spend,
    /// The spend of the main conversation alone.
    pub own: Spend,
    /// The finished turns of the main conversation.
    pub turns: u64,
    pub by_model: BTreeMap<String, (Spend, Window)>,
}

impl SessionTotals {
    pub fn of(session: &Session) -> Self {
        let mut by_model = BTreeMap::<String, (Spend, Window)>::new();
        for model in session.agents.iter().flat_map(|agent| agent.bills.by_model()) {
            let (sum, window) = by_model.entry(model.name.to_string()).or_default();
            sum.add(&model.spend);
            *window = model.window;
        }
        let main = session.main();
        Self { total: main.subtree, own: main.spend, turns: main.runs.iter().map(|run| run.turns).sum(), by_model }
    }

    /// What has been added to the same session's `earlier` totals.
    pub fn since(mut self, earlier: &Self) -> Self {
        self.total.subtract(&earlier.total);
        self.own.subtract(&earlier.own);
        self.turns = self.turns.saturating_sub(earlier.turns);
        self.by_model.retain(|model, (spend, _)| {
            if let Some((earlier, _)) = earlier.by_model.get(model) {
                spend.subtract(earlier);
            }
            spend.requests > 0
        });
        self
    }
}
