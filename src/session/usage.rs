//! Tokens, money and budgets.

use serde::{Deserialize, Serialize};

/// The four counts that the API bills.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub cache_read_input_tokens: u64,
}

impl Usage {
    /// The size of the prompt: what the request put in the window.
    pub fn prompt(&self) -> u64 {
        self.input_tokens.saturating_add(self.cache_creation_input_tokens).saturating_add(self.cache_read_input_tokens)
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output_tokens)
    }

    fn combine(&mut self, other: &Usage, operation: fn(u64, u64) -> u64) {
        self.input_tokens = operation(self.input_tokens, other.input_tokens);
        self.output_tokens = operation(self.output_tokens, other.output_tokens);
        self.cache_creation_input_tokens =
            operation(self.cache_creation_input_tokens, other.cache_creation_input_tokens);
        self.cache_read_input_tokens = operation(self.cache_read_input_tokens, other.cache_read_input_tokens);
    }
}

/// What a request is billed for beyond its four counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Surcharges {
    /// The part of the cache write that is kept for an hour.
    pub hour_cache_tokens: u64,
    pub web_searches: u64,
    /// The request ran in fast mode.
    pub is_fast: bool,
    /// Inference was confined to the United States.
    pub is_us_only: bool,
    /// The prompt's size, where the counts do not give it: after searches they are a sum of several readings.
    pub prompt_tokens: Option<u64>,
}

/// A sum over requests. Money is whole billionths of a dollar, so that overwriting a request leaves no residue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub usage: Usage,
    pub requests: u64,
    nano_usd: u64,
    unpriced: u64,
    unfinished: u64,
}

impl Spend {
    /// The spend of one request.
    pub fn of(usage: Usage, cost_usd: Option<f64>, complete: bool) -> Self {
        Self {
            usage,
            requests: 1,
            nano_usd: (cost_usd.unwrap_or(0.0) * 1e9).round() as u64,
            unpriced: cost_usd.is_none().into(),
            unfinished: (!complete).into(),
        }
    }

    /// The cost in dollars, or `None` when no request had a known price.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.unpriced == 0 || self.unpriced < self.requests).then(|| self.nano_usd as f64 / 1e9)
    }

    pub fn has_unpriced(&self) -> bool {
        self.unpriced > 0
    }

    /// Whether the cost leaves something out: an unknown price, or output that is not counted yet or was cut off.
    pub fn is_lower_bound(&self) -> bool {
        self.unpriced > 0 || self.unfinished > 0
    }

    /// This part's share of a bill: by price where every request has one, and otherwise by tokens.
    pub fn share_of(&self, whole: &Spend) -> f64 {
        if whole.has_unpriced() || whole.nano_usd == 0 {
            return self.usage.total() as f64 / whole.usage.total().max(1) as f64;
        }
        self.nano_usd as f64 / whole.nano_usd as f64
    }

    pub fn add(&mut self, other: &Spend) {
        self.combine(other, u64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Spend) {
        self.combine(other, u64::saturating_sub);
    }

    fn combine(&mut self, other: &Spend, operation: fn(u64, u64) -> u64) {
        self.usage.combine(&other.usage, operation);
        self.requests = operation(self.requests, other.requests);
        self.nano_usd = operation(self.nano_usd, other.nano_usd);
        self.unpriced = operation(self.unpriced, other.unpriced);
        self.unfinished = operation(self.unfinished, other.unfinished);
    }
}

impl From<Spend> for [u64; 8] {
    fn from(Spend { usage, requests, nano_usd, unpriced, unfinished }: Spend) -> Self {
        let Usage { input_tokens, output_tokens, cache_creation_input_tokens: written, cache_read_input_tokens: read } =
            usage;
        [input_tokens, output_tokens, written, read, requests, nano_usd, unpriced, unfinished]
    }
}

impl From<[u64; 8]> for Spend {
    fn from([input_tokens, output_tokens, written, read, requests, nano_usd, unpriced, unfinished]: [u64; 8]) -> Self {
        let usage =
            Usage { input_tokens, output_tokens, cache_creation_input_tokens: written, cache_read_input_tokens: read };
        Self { usage, requests, nano_usd, unpriced, unfinished }
    }
}

/// The size of a model's context window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub limit: u64,
    pub guessed: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self { limit: 200_000, guessed: true }
    }
}

/// A cap on what a subtree may spend. Tokens are all four counts summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
}

impl Budget {
    /// The share used of the tighter cap, from 0 and possibly past 1; `None` without a cap.
    pub fn used(&self, spend: &Spend) -> Option<f64> {
        let share = |spent: f64, cap: f64| if cap > 0.0 { spent / cap } else { 1.0 };
        let usd = self.usd.map(|cap| share(spend.cost_usd().unwrap_or(0.0), cap));
        let tokens = self.tokens.map(|cap| share(spend.usage.total() as f64, cap as f64));
        usd.into_iter().chain(tokens).reduce(f64::max)
    }

    pub fn is_spent(&self, spend: &Spend) -> bool {
        self.used(spend).is_some_and(|used| used >= 1.0)
    }
}

/// A rough token count, for splits that are then scaled to the API's own total.
pub fn estimate_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
