//! The keys that agent files, skills and settings all write in the same way: a model, an effort and a mode.

use super::{fields::Fields, loader::ConfigSource};
use crate::{
    config::spelling,
    session::{Mode, format},
};

const FAMILIES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];

/// Reads the `model` key: an alias, an id or `inherit`.
pub fn model(fields: &Fields, source: &mut ConfigSource) -> Option<String> {
    let written = fields.text("model")?;
    let lower = written.to_lowercase();
    if lower == "inherit" || FAMILIES.contains(&lower.as_str()) {
        return Some(lower);
    }
    let is_alias_with_punctuation = FAMILIES.contains(&lower.trim_matches(|c: char| !c.is_alphanumeric()));
    if !written.contains(char::is_whitespace) && !is_alias_with_punctuation {
        if let Some(alias) = spelling::misspelt(&lower, FAMILIES) {
            source.warn(fields.line("model"), format!("`{written}` is sent as a model's id; did you mean `{alias}`?"));
        }
        return Some(written);
    }
    // The API would refuse `haiku.`, and a display name such as `Claude Sonnet 4.5`.
    let used = FAMILIES.into_iter().find(|family| lower.contains(family)).unwrap_or("inherit");
    let shown = format::excerpt(&written, 60);
    source.warn(
        fields.line("model"),
        format!("`{shown}` is not a model's id, so `{used}` is used; write an alias or an id"),
    );
    Some(used.into())
}

/// Reads a level of effort from `key`.
pub fn effort(fields: &Fields, key: &str, source: &mut ConfigSource) -> Option<String> {
    fields.choice(key, &crate::session::EFFORTS, source).map(String::from)
}

/// Reads a permission mode from `key`.
pub fn mode(fields: &Fields, key: &str, source: &mut ConfigSource) -> Option<Mode> {
    let must = "one of default, acceptEdits, plan, dontAsk, auto, bypassPermissions";
    fields.parse(key, must, source, |text| text.replace(' ', "").parse().ok())
}
