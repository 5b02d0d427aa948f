//! What a server has taught us about each of its models. A resumed session learns it again, with one refused request.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::remedy::{Remedies, Remedy};

#[derive(Default)]
pub struct Lessons {
    remedies: HashMap<String, Arc<Remedies>>,
    /// The window of each model that the server was asked about, or `None` if it did not tell.
    windows: HashMap<String, Option<u64>>,
    said: HashSet<String>,
}

impl Lessons {
    pub fn remedies(&self, model: &str) -> Arc<Remedies> {
        self.remedies.get(model).cloned().unwrap_or_default()
    }

    /// Keeps a remedy that has worked for the model's later requests, unless it suited that one prompt alone.
    pub fn keep(&mut self, model: &str, remedy: &Remedy) {
        if !matches!(remedy, Remedy::FitOutput(_)) {
            Arc::make_mut(self.remedies.entry(model.into()).or_default()).add(remedy);
        }
    }

    pub fn window(&self, model: &str) -> Option<u64> {
        self.windows.get(model).copied().flatten()
    }

    pub fn has_asked_for_window(&self, model: &str) -> bool {
        self.windows.contains_key(model)
    }

    pub fn set_window(&mut self, model: &str, tokens: Option<u64>) {
        let known = self.windows.entry(model.into()).or_default();
        *known = tokens.or(*known);
    }

    /// Notes that the user is told this, and returns whether that is the first time.
    pub fn is_news(&mut self, notice: &str) -> bool {
        self.said.insert(notice.into())
    }
}
