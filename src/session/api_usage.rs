//! The `usage` object of the Messages API, as it comes in a stream and as Claude Code's transcripts record it.

use serde::Deserialize;

use super::{Surcharges, Usage};

/// The API's counts for one request. Any of them may be absent or null.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ApiUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
    server_tool_use: Option<ServerToolUse>,
    speed: Option<Premium>,
    inference_geo: Option<Premium>,
    /// The passes that the server made for this request. The counts above sum only those of the type `message`.
    iterations: Option<Vec<Pass>>,
}

/// The values of `speed` and `inference_geo` that raise the price.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Premium {
    Fast,
    Us,
    #[serde(other)]
    None,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Pass {
    #[serde(rename = "type")]
    kind: PassKind,
    model: Option<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PassKind {
    #[default]
    Message,
    AdvisorMessage,
    #[serde(other)]
    Other,
}

impl Pass {
    fn counts(&self) -> ApiUsage {
        ApiUsage {
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            cache_creation_input_tokens: self.cache_creation_input_tokens,
            cache_read_input_tokens: self.cache_read_input_tokens,
            cache_creation: self.cache_creation,
            ..ApiUsage::default()
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
struct CacheWrites {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
struct ServerToolUse {
    web_search_requests: Option<u64>,
}

impl ApiUsage {
    /// Overwrites each count that is given, and leaves the others. The counts in a stream are cumulative, so this is how
    /// a later event updates an earlier one.
    pub fn overwrite(&self, usage: &mut Usage, surcharges: &mut Surcharges) {
        let updates = [
            (&mut usage.input_tokens, self.input_tokens),
            (&mut usage.output_tokens, self.output_tokens),
            (&mut usage.cache_creation_input_tokens, self.cache_creation_input_tokens),
            (&mut usage.cache_read_input_tokens, self.cache_read_input_tokens),
            (&mut surcharges.hour_cache_tokens, self.cache_creation.and_then(|cache| cache.ephemeral_1h_input_tokens)),
            (&mut surcharges.web_searches, self.server_tool_use.and_then(|tools| tools.web_search_requests)),
        ];
        for (count, update) in updates {
            *count = update.unwrap_or(*count);
        }
        surcharges.is_fast |= self.speed == Some(Premium::Fast);
        surcharges.is_us_only |= self.inference_geo == Some(Premium::Us);
        surcharges.prompt_tokens = self.last_prompt().or(surcharges.prompt_tokens);
    }

    /// The four billed counts, with 0 for any that is absent.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.overwrite(&mut usage, &mut Surcharges::default());
        usage
    }

    /// The turns of an advisor within the request, each with its model. They are billed beside the request's own counts.
    pub fn advisor_turns(&self) -> impl Iterator<Item = (&str, ApiUsage)> {
        self.passes(PassKind::AdvisorMessage).map(|pass| (pass.model.as_deref().unwrap_or_default(), pass.counts()))
    }

    /// The prompt size of the last pass, if there were several. Their sum says nothing of how full the window is.
    fn last_prompt(&self) -> Option<u64> {
        self.passes(PassKind::Message).skip(1).last().map(|pass| pass.counts().usage().prompt())
    }

    /// Whether the server made a pass that brood does not know how to bill.
    pub fn has_unknown_pass(&self) -> bool {
        self.passes(PassKind::Other).next().is_some()
    }

    fn passes(&self, kind: PassKind) -> impl Iterator<Item = &Pass> {
        self.iterations.iter().flatten().filter(move |pass| pass.kind == kind)
    }

    /// What is billed beyond the four counts.
    pub fn surcharges(&self) -> Surcharges {
        let mut surcharges = Surcharges::default();
        self.overwrite(&mut Usage::default(), &mut surcharges);
        surcharges
    }
}
