//! The `usage` object of the Messages API, as it comes in a stream and as Claude Code's transcripts record it.

use serde::Deserialize;

use super::{Surcharges, Usage};

/// The API's counts for one request. Any of them may be absent or null.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct ApiUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
    server_tool_use: Option<ServerToolUse>,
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
    }

    /// The four billed counts, with 0 for any that is absent.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.overwrite(&mut usage, &mut Surcharges::default());
        usage
    }

    /// What is billed beyond the four counts.
    pub fn surcharges(&self) -> Surcharges {
        let mut surcharges = Surcharges::default();
        self.overwrite(&mut Usage::default(), &mut surcharges);
        surcharges
    }
}
