//! The model table: aliases, windows and prices.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Bill, Surcharges, Usage, Window};

pub const WIDE_WINDOW: u64 = 1_000_000;

/// How hard a model can be asked to think, from the least to the most.
pub const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
const USD_PER_WEB_SEARCH: f64 = 0.01;
/// Inference that is confined to the United States costs this many times the usual price.
const US_ONLY_FACTOR: f64 = 1.1;

/// The shape of `assets/models.toml`, and of the same two tables in `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelTable {
    pub aliases: BTreeMap<String, String>,
    pub models: BTreeMap<String, ModelInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelInfo {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    /// Whether the model takes adaptive thinking and an effort level.
    pub adaptive: Option<bool>,
    /// The effort levels that the model takes, where `adaptive` does not tell.
    pub efforts: Option<Vec<String>>,
    pub price: Option<Price>,
    /// The price of a request whose prompt is longer than `long_above` tokens.
    pub long_price: Option<Price>,
    pub long_above: Option<u64>,
    /// Fast mode costs this many times the usual price.
    pub fast_factor: Option<f64>,
}

impl ModelInfo {
    pub fn takes_effort(&self, level: &str) -> bool {
        match &self.efforts {
            Some(levels) => levels.iter().any(|known| known.trim().eq_ignore_ascii_case(level)),
            None => self.adaptive == Some(true),
        }
    }
}

/// Dollars per million tokens. Cache prices default to the usual multiples of the input price.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_write: Option<f64>,
    pub cache_read: Option<f64>,
}

impl ModelTable {
    pub const FAMILIES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];

    /// Points aliases where `ANTHROPIC_DEFAULT_SONNET_MODEL` and its like say.
    pub fn with_targets(mut self, vars: &BTreeMap<String, String>) -> Self {
        for alias in Self::FAMILIES {
            let target = vars.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.to_uppercase())).map(|id| id.trim());
            self.aliases.extend(target.filter(|id| !id.is_empty()).map(|id| (alias.into(), id.into())));
        }
        self
    }

    pub fn built_in() -> Self {
        toml::from_str(include_str!("../../assets/models.toml")).expect("the built-in model table is valid")
    }

    /// Lays the user's entries over these, field by field.
    pub fn extend(&mut self, other: ModelTable) {
        self.aliases.extend(other.aliases.into_iter().map(|(alias, id)| (alias.to_lowercase(), id)));
        for (id, new) in other.models {
            let old = self.models.entry(id).or_default();
            *old = ModelInfo {
                window: new.window.or(old.window),
                max_output: new.max_output.or(old.max_output),
                adaptive: new.adaptive.or(old.adaptive),
                efforts: if new.adaptive == Some(false) { new.efforts } else { new.efforts.or(old.efforts.take()) },
                price: new.price.or(old.price),
                long_price: if new.price.is_some() { new.long_price } else { new.long_price.or(old.long_price) },
                fast_factor: new.fast_factor.or(old.fast_factor),
                long_above: new.long_above.or(old.long_above),
            };
        }
    }

    /// The id to send for an alias or an id, with or without `[1m]`.
    pub fn resolve(&self, name: &str) -> String {
        let bare = |name: &str| split_wide(name.trim()).0.to_owned();
        // An alias is looked up twice, as `default` names `sonnet`, which names an id.
        (0..2).fold(bare(name), |name, _| self.aliases.get(&name.to_lowercase()).map_or(name, |id| bare(id)))
    }

    /// The entry for an id, also in a gateway's spelling: with a prefix, dots, a date, a version or a variant.
    pub fn info(&self, id: &str) -> Option<&ModelInfo> {
        self.models.get(id).or_else(|| {
            let id = id.to_lowercase();
            let name = id[id.find("claude-")?..].split(['@', ':', '[']).next()?;
            let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
            let is_suffix = |part: &str| {
                part.len() == 8 && is_number(part)
                    || part.strip_prefix('v').is_some_and(is_number)
                    || ["latest", "0", "thinking", "1m"].contains(&part)
            };
            let parts = name.split(['-', '.']).skip(1).take_while(|part| !is_suffix(part));
            // The family comes before its version in some ids and after it in others.
            let (version, family): (Vec<_>, Vec<_>) = parts.partition(|part| is_number(part));
            let (version, family) = (version.join("-"), family.join("-"));
            self.models
                .get(&format!("claude-{family}-{version}"))
                .or_else(|| self.models.get(&format!("claude-{version}-{family}")))
        })
    }

    pub fn window(&self, id: &str) -> Window {
        let limit = self.info(id).and_then(|info| info.window);
        limit.map_or_else(Window::default, |limit| Window { limit, guessed: false })
    }

    pub fn cost(&self, id: &str, usage: &Usage, surcharges: Surcharges) -> Option<f64> {
        let info = self.info(id)?;
        let is_long = info.long_above.is_some_and(|tokens| surcharges.prompt_tokens.unwrap_or(usage.prompt()) > tokens);
        let price = if is_long { info.long_price.or(info.price)? } else { info.price? };
        let hour = surcharges.hour_cache_tokens.min(usage.cache_creation_input_tokens);
        let millionths = usage.input_tokens as f64 * price.input
            + usage.output_tokens as f64 * price.output
            + (usage.cache_creation_input_tokens - hour) as f64 * price.cache_write.unwrap_or(price.input * 1.25)
            + hour as f64 * price.input * 2.0
            + usage.cache_read_input_tokens as f64 * price.cache_read.unwrap_or(price.input * 0.1);
        let speed = if surcharges.is_fast { info.fast_factor.unwrap_or(1.0) } else { 1.0 };
        let place = if surcharges.is_us_only { US_ONLY_FACTOR } else { 1.0 };
        Some(millionths * speed * place / 1e6 + surcharges.web_searches as f64 * USD_PER_WEB_SEARCH)
    }

    /// Whether [`Self::cost`] is too low, because the request ran in fast mode and the price of that is not known.
    pub fn lacks_fast_price(&self, id: &str, surcharges: Surcharges) -> bool {
        surcharges.is_fast && self.info(id).is_none_or(|info| info.fast_factor.is_none())
    }

    /// The bill of a finished turn.
    pub fn bill(&self, request: &str, model: &str, usage: Usage, surcharges: Surcharges) -> Bill {
        Bill {
            request: request.into(),
            model: model.into(),
            usage,
            window: self.window(model),
            cost_usd: self.cost(model, &usage, surcharges),
            complete: true,
            prompt_tokens: surcharges.prompt_tokens,
            ..Bill::default()
        }
    }
}

/// A model's name without `[1m]`, and the window that this ending asks for.
pub fn split_wide(name: &str) -> (&str, Option<u64>) {
    match name.strip_suffix("[1m]").or(name.strip_suffix("[1M]")) {
        Some(model) => (model, Some(WIDE_WINDOW)),
        None => (name, None),
    }
}
