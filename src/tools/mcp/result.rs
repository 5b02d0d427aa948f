//! What a server answers to a call, as a result for the model.

use base64::Engine;
use serde_json::Value;

use crate::{
    session::{Content, ResultContent},
    tools::{Output, picture},
};

const MAX_TEXT_BYTES: usize = 100_000;

/// This decodes pictures, so it must not run on the agents' thread.
pub fn output(result: &Value) -> Output {
    let mut texts = Vec::new();
    let mut pictures = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        if let Some(text) = block["text"].as_str().or(block["resource"]["text"].as_str()) {
            texts.push(text.to_owned());
            continue;
        }
        match picture_in(block) {
            Some(Ok(blocks)) => pictures.extend(blocks),
            Some(Err(why)) => texts.push(why),
            None => {
                let facts = [&block["type"], &block["mimeType"], &block["uri"], &block["resource"]["uri"]];
                texts.push(format!("[{}]", facts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")));
            }
        }
    }
    let mut text = texts.join("\n");
    if text.trim().is_empty() {
        text = result.get("structuredContent").map_or_else(|| "(no text)".into(), Value::to_string);
    }
    if text.len() > MAX_TEXT_BYTES {
        let cut = text.split_off(text.floor_char_boundary(MAX_TEXT_BYTES)).len();
        text.push_str(&format!("\n[{cut} more bytes left out. Ask the tool for less.]"));
    }
    let content = if pictures.is_empty() {
        ResultContent::Text(text)
    } else {
        ResultContent::Blocks([vec![Content::text(text)], pictures].concat())
    };
    Output { content, is_error: result["isError"] == true, ..Output::default() }
}

fn picture_in(block: &Value) -> Option<Result<Vec<Content>, String>> {
    let data = block["data"].as_str().or(block["resource"]["blob"].as_str())?;
    let bytes = base64::engine::general_purpose::STANDARD.decode(data).ok()?;
    Some(picture::blocks(&bytes, picture::format(&bytes)?))
}
