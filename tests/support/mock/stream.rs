//! An answer as the events of a stream.

use serde_json::{Value, json};

use super::{Answer, Request};

/// The stream up to the end of its blocks, and the rest.
pub(super) fn events(number: usize, request: &Request, answer: &Answer) -> (Vec<String>, String) {
    let event = |name: &str, mut data: Value| {
        data["type"] = name.into();
        format!("event: {name}\ndata: {data}\n\n")
    };
    let mut usage = request.usage.clone();
    let output = std::mem::replace(&mut usage["output_tokens"], 1.into());
    let message = json!({"id": format!("msg_{number}"), "model": request.body["model"], "content": [], "usage": usage});
    let mut opening = vec![event("message_start", json!({"message": message})) + &event("ping", json!({}))];
    for (index, mut block) in answer.blocks.iter().cloned().enumerate() {
        if block["type"] == "tool_use" {
            block["id"] = block.get("id").cloned().unwrap_or(format!("toolu_{number}_{index}").into());
        }
        let deltas = take_deltas(&mut block);
        opening.push(event("content_block_start", json!({"index": index, "content_block": block})));
        opening
            .extend(deltas.iter().map(|delta| event("content_block_delta", json!({"index": index, "delta": delta}))));
        opening.push(event("content_block_stop", json!({"index": index})));
    }
    let natural = if answer.blocks.iter().any(|block| block["type"] == "tool_use") { "tool_use" } else { "end_turn" };
    let ending = json!({
        "delta": {"stop_reason": answer.stop_reason.as_deref().unwrap_or(natural)},
        "usage": {"input_tokens": null, "output_tokens": output},
    });
    (opening, event("message_delta", ending) + &event("message_stop", json!({})))
}

/// Empties the parts of a block that stream, and returns them as deltas.
fn take_deltas(block: &mut Value) -> Vec<Value> {
    let streamed = [
        ("text", "text_delta", "text", 16),
        ("thinking", "thinking_delta", "thinking", 16),
        ("signature", "signature_delta", "signature", usize::MAX),
        ("input", "input_json_delta", "partial_json", 16),
    ];
    let mut deltas = Vec::new();
    for (field, kind, key, size) in streamed {
        let Some(value) = block.get_mut(field) else { continue };
        let whole = std::mem::replace(value, if field == "input" { json!({}) } else { json!("") });
        let characters: Vec<_> = whole.as_str().map_or_else(|| whole.to_string(), str::to_owned).chars().collect();
        deltas.extend(characters.chunks(size).map(|piece| json!({"type": kind, key: String::from_iter(piece)})));
    }
    deltas
}
