//! A call's arguments, and the schema that announces them.

use serde_json::{Map, Value, json};

use crate::session::{ToolSpec, format::excerpt};

/// `fields` are names with their JSON types, the `required` ones first.
pub fn spec(name: &str, description: &str, required: usize, fields: &[(&str, &str)]) -> ToolSpec {
    let properties: Map<String, Value> =
        fields.iter().map(|(name, kind)| ((*name).into(), json!({"type": kind}))).collect();
    let required: Vec<&str> = fields.iter().take(required).map(|(name, _)| *name).collect();
    ToolSpec::new(name, description, json!({"type": "object", "properties": properties, "required": required}))
}

/// A call's arguments. Small models put numbers and booleans in quotes, so those are accepted.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a Value);

impl<'a> Input<'a> {
    fn get<T>(self, key: &str, kind: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>, String> {
        let value = &self.0[key];
        let wrong = || format!("`{key}` must be {kind}, not {}.", excerpt(&value.to_string(), 60));
        if value.is_null() { Ok(None) } else { read(value).map(Some).ok_or_else(wrong) }
    }

    /// A string that may be empty.
    pub fn text(self, key: &str) -> Result<&'a str, String> {
        self.get(key, "a string", Value::as_str)?.ok_or_else(|| format!("The input lacks `{key}`, a string."))
    }

    pub fn required(self, key: &str) -> Result<&'a str, String> {
        Some(self.text(key)?).filter(|text| !text.is_empty()).ok_or_else(|| format!("`{key}` must not be empty."))
    }

    pub fn optional(self, key: &str) -> Result<Option<&'a str>, String> {
        Ok(self.get(key, "a string", Value::as_str)?.filter(|text| !text.is_empty()))
    }

    pub fn choice(self, key: &str, choices: &[&'static str]) -> Result<Option<&'static str>, String> {
        let Some(given) = self.optional(key)? else { return Ok(None) };
        let chosen = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(given.trim()));
        chosen.map(Some).ok_or_else(|| format!("`{key}` must be {}, not {}.", choices.join(" or "), excerpt(given, 60)))
    }

    pub fn number(self, key: &str) -> Result<Option<usize>, String> {
        self.get(key, "a whole number, 0 or more", |value| {
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
            if number >= 0.0 && number.fract() == 0.0 { Some(number as usize) } else { None }
        })
    }

    pub fn flag(self, key: &str) -> Result<Option<bool>, String> {
        self.get(key, "true or false", |value| value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok()))
    }
}
