//! Asks a server how large a model's window is. The Messages API does not say, but local servers have pages that do.

use std::time::Duration;

use reqwest::Url;
use serde_json::Value;

/// A server that has no such page says so at once. This bounds the wait for one that does not.
const TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_PAGE: usize = 4 << 20;
/// Below this, the tools and a few files fill the window.
const SMALL_WINDOW: u64 = 16_000;

pub struct ToldWindow {
    pub tokens: u64,
    /// Advice for the user, if the server will cut the conversation short without saying so.
    pub warning: Option<String>,
}

/// Asks as llama.cpp, Ollama and vLLM each expect. Ollama tells only of a model that it has loaded, so the question
/// belongs after a request.
pub async fn ask(get: impl Fn(Url) -> reqwest::RequestBuilder, messages_url: &Url, model: &str) -> Option<ToldWindow> {
    let page = async |path: &str| {
        let mut response = get(messages_url.join(path).ok()?).timeout(TIMEOUT).send().await.ok()?;
        let mut body = Vec::new();
        while body.len() < LONGEST_PAGE
            && let Some(chunk) = response.chunk().await.ok()?
        {
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice::<Value>(&body).ok()
    };
    let (properties, loaded, listed) = tokio::join!(page("../props"), page("../api/ps"), page("models"));
    if let Some(tokens) = properties.and_then(|page| size(&page["default_generation_settings"]["n_ctx"])) {
        return Some(ToldWindow { tokens, warning: None });
    }
    if let Some(tokens) = loaded.and_then(|page| size(&entry(&page["models"], "name", model)?["context_length"])) {
        let warning = format!(
            "Ollama gives {model} a window of {tokens} tokens, and silently drops what does not fit. \
             Start it with OLLAMA_CONTEXT_LENGTH=64000 or more."
        );
        return Some(ToldWindow { tokens, warning: if tokens < SMALL_WINDOW { Some(warning) } else { None } });
    }
    let listed = listed?;
    let entry = entry(&listed["data"], "id", model)?;
    let tokens = ["max_model_len", "context_length", "max_input_tokens"].iter().find_map(|key| size(&entry[key]))?;
    Some(ToldWindow { tokens, warning: None })
}

fn entry<'a>(list: &'a Value, key: &str, model: &str) -> Option<&'a Value> {
    let untagged = |name: &'a Value| name.as_str().map(|name| name.trim_end_matches(":latest"));
    list.as_array()?.iter().find(|entry| untagged(&entry[key]) == Some(model.trim_end_matches(":latest")))
}

fn size(value: &Value) -> Option<u64> {
    value.as_u64().filter(|tokens| *tokens > 0)
}
