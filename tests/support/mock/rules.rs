//! The real API's rules: which requests it refuses, and what it bills.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::{Request, items, tokens};

/// How far before a breakpoint the API looks for a cached prefix, in blocks.
const LOOK_BACK: usize = 20;

/// In the order in which the cache reads them.
fn prompt(body: &Value) -> impl Iterator<Item = &Value> {
    let spoken = items(&body["messages"]).iter().flat_map(|message| items(&message["content"]));
    items(&body["tools"]).iter().chain(items(&body["system"])).chain(spoken)
}

pub(super) fn validate(Request { body, headers, .. }: &Request) -> Result<(), &'static str> {
    let require = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
    let is_blank = |text: &Value| text.as_str().is_none_or(|text| text.trim().is_empty());
    let has_breakpoint = |block: &Value| block["cache_control"]["type"] == "ephemeral";
    require(headers.contains_key("anthropic-version"), "the version header is required")?;
    require(!is_blank(&body["model"]) && body["max_tokens"].as_u64() > Some(0), "model and max_tokens are required")?;
    require(prompt(body).filter(|block| has_breakpoint(block)).count() <= 4, "at most four breakpoints")?;
    let is_claude = body["model"].as_str().is_some_and(|model| model.contains("claude"));
    let (mut names, mut ids) = (HashSet::new(), HashSet::new());
    require(items(&body["tools"]).iter().all(|tool| names.insert(&tool["name"])), "tool names must be unique")?;
    for block in prompt(body) {
        let is_silent = is_blank(&block["content"]) && items(&block["content"]).is_empty();
        match block["type"].as_str().unwrap_or_default() {
            "text" => require(!is_blank(&block["text"]), "text must not be blank"),
            "thinking" if has_breakpoint(block) => Err("thinking takes no breakpoint"),
            "thinking" if is_claude => require(!is_blank(&block["signature"]), "thinking lost its signature"),
            "tool_use" => require(block["input"].is_object() && ids.insert(&block["id"]), "a call is malformed"),
            "tool_result" => require(block["is_error"] != true || !is_silent, "an error result needs content"),
            _ => Ok(()),
        }?;
    }
    let mut calls = Vec::new();
    let messages = items(&body["messages"]);
    for (message, role) in messages.iter().zip(["user", "assistant"].into_iter().cycle()) {
        let blocks = items(&message["content"]);
        require(message["role"] == role && !blocks.is_empty(), "roles must alternate, and no message may be empty")?;
        let ids = |kind, key| blocks.iter().filter(|block| block["type"] == kind).map(|block| &block[key]).collect();
        let (results, leading): (Vec<_>, _) = (ids("tool_result", "tool_use_id"), blocks.iter().take(calls.len()));
        require(results == calls, "each call needs exactly one result, in the next message")?;
        require(leading.map(|block| &block["tool_use_id"]).eq(results), "results must come first")?;
        calls = ids("tool_use", "id");
    }
    let last = messages.last().ok_or("messages are required")?;
    let is_paused = items(&last["content"]).iter().any(|block| block["type"] == "server_tool_use");
    require(last["role"] == "user" || is_paused, "the last message must be the user's")
}

/// The tokens that are uncached, written to the cache and read from it. Here no prefix is too short to cache.
pub(super) fn bill(body: &Value, cached: &mut HashSet<u64>) -> [u64; 3] {
    let (mut hasher, mut prefixes, mut entries) = (DefaultHasher::new(), Vec::new(), Vec::new());
    let (mut total, mut marked, mut read) = (0, 0, 0);
    (&body["model"], &body["thinking"], &body["output_config"]).hash(&mut hasher);
    for mut block in prompt(body).cloned() {
        let breakpoint = block.as_object_mut().and_then(|fields| fields.shift_remove("cache_control"));
        let text = block.to_string();
        text.hash(&mut hasher);
        total += tokens(&text);
        prefixes.push((hasher.finish(), total));
        if breakpoint.is_some() {
            let hit = prefixes.iter().rev().take(LOOK_BACK).find(|(key, _)| cached.contains(key));
            (marked, read) = (total, hit.map_or(read, |(_, size)| *size));
            entries.push(hasher.finish());
        }
    }
    cached.extend(entries);
    [total - marked, marked - read, read]
}
