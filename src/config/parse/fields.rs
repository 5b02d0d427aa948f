//! Typed values from a header or a JSON object, however their keys are spelt.

use serde_json::{Map, Value};

use super::{
    loader::ConfigSource,
    schema::{KeyValue, Schema},
    tool_list,
};
use crate::{
    config::spelling::{is_same_word, parse_bool, unquoted},
    session::format,
};

/// A string, number or boolean as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The items of a list. Any other value counts as a list of one, and null as an empty list.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        other => std::slice::from_ref(other),
    }
}

/// The keys of one header or JSON object, matched against a schema.
///
/// A method that takes a `source` reports a bad value to it, and then returns what it would for an absent key.
pub struct Fields {
    schema: &'static Schema,
    known: Vec<(&'static str, KeyValue)>,
    unknown: Vec<KeyValue>,
}

impl Fields {
    /// As [`Self::new`], for the members of a JSON object.
    pub fn from_json(object: Map<String, Value>, schema: &'static Schema, source: &mut ConfigSource) -> Self {
        let entry = |(key, value): (String, Value)| {
            let line = schema.key(&key).or_else(|| schema.intended_key(&key)).and_then(|_| source.line_of(&key));
            KeyValue { key, value, written: None, line }
        };
        let entries = object.into_iter().map(entry).collect();
        Self::new(entries, schema, source)
    }

    /// Sorts the entries into known and unknown keys, and reports those that are misspelt or repeated.
    pub fn new(entries: Vec<KeyValue>, schema: &'static Schema, source: &mut ConfigSource) -> Self {
        let mut fields = Self { schema, known: Vec::new(), unknown: Vec::new() };
        let (known, unknown): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| schema.key(&entry.key).is_some());
        for entry in known {
            let Some(key) = schema.key(&entry.key) else { continue };
            if entry.key != key {
                let message = format!("`{}` works here, but Claude Code would ignore it; write `{key}`", entry.key);
                source.warn(entry.line, message);
            }
            match fields.get(key) {
                None => fields.known.push((key, entry)),
                Some(first) if first.value == entry.value => {}
                Some(_) => fields.report(key, entry.line, format!("`{key}` is given twice; keep one"), source),
            }
        }
        for entry in unknown {
            // Other programs' agent files have a key `mode`, which is not a mistake for `model`.
            match schema.intended_key(&entry.key) {
                Some(key)
                    if schema.restricting.contains(&key)
                        || fields.get(key).is_none() && scalar(&entry.value).is_some() && entry.key != "mode" =>
                {
                    fields.report(
                        key,
                        entry.line,
                        format!("`{}` is not a key; did you mean `{key}`?", entry.key),
                        source,
                    );
                }
                _ => fields.unknown.push(entry),
            }
        }
        fields
    }

    /// Reports a problem with a key: as an error if the key is a restriction, and otherwise as a warning.
    fn report(&self, key: &str, line: Option<usize>, message: String, source: &mut ConfigSource) {
        if self.schema.restricting.contains(&key) { source.error(line, message) } else { source.warn(line, message) }
    }

    /// The entries whose keys are not in the schema.
    pub fn unknown(&self) -> &[KeyValue] {
        &self.unknown
    }

    /// The entry for a key, which is named as the schema spells it.
    pub fn get(&self, key: &str) -> Option<&KeyValue> {
        self.known.iter().find(|(known, _)| *known == key).map(|(_, entry)| entry)
    }

    /// The key's value, unless it is absent or null.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.get(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// The line on which the key stands, if that is known.
    pub fn line(&self, key: &str) -> Option<usize> {
        self.get(key)?.line
    }

    /// Reports that a key's value is not what it `must` be.
    pub fn reject(&self, key: &str, must: &str, source: &mut ConfigSource) {
        let found = format::excerpt(&self.text(key).unwrap_or_default(), 60);
        self.report(key, self.line(key), format!("`{key}` must be {must}, not `{found}`"), source);
    }

    /// The key's value as trimmed text, whatever its type, unless that text is blank.
    pub fn text(&self, key: &str) -> Option<String> {
        let value = self.value(key)?;
        let text = scalar(value).or_else(|| self.get(key)?.written.clone()).unwrap_or_else(|| value.to_string());
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Converts the key's text with `parse`. If that fails, reports that the value is not what it `must` be.
    pub fn parse<T>(
        &self,
        key: &str,
        must: &str,
        source: &mut ConfigSource,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let parsed = parse(unquoted(&self.text(key)?).trim());
        if parsed.is_none() {
            self.reject(key, must, source);
        }
        parsed
    }

    /// The key's value as true or false.
    pub fn flag(&self, key: &str, source: &mut ConfigSource) -> Option<bool> {
        self.parse(key, "true or false", source, parse_bool)
    }

    /// The one of `words` that the key's value is, whatever its letter case and separators.
    pub fn choice(&self, key: &str, words: &[&'static str], source: &mut ConfigSource) -> Option<&'static str> {
        let must = format!("one of {}", words.join(", "));
        self.parse(key, &must, source, |text| words.iter().copied().find(|word| is_same_word(word, text)))
    }

    /// The key's value as a whole number above 0.
    pub fn count(&self, key: &str, source: &mut ConfigSource) -> Option<u64> {
        self.parse(key, "a whole number above 0, in plain digits", source, |text| {
            text.strip_suffix(".0").unwrap_or(text).replace('_', "").parse().ok().filter(|count| *count > 0)
        })
    }

    /// The key's value as a list of names, written as a YAML list or as one text.
    pub fn names(&self, key: &str, source: &mut ConfigSource) -> Vec<String> {
        self.list(key, "a list of names, with commas between them", source, tool_list::split).unwrap_or_default()
    }

    /// The key's value as a list of tools. Returns `None` only if the key is absent or its value was reported.
    pub fn tools(&self, key: &str, source: &mut ConfigSource) -> Option<Vec<String>> {
        let must =
            "a list of names such as `Read, Bash(git *)`, with every parenthesis closed and no remark or exception";
        self.list(key, must, source, tool_list::split_tools)
    }

    fn list(
        &self,
        key: &str,
        must: &str,
        source: &mut ConfigSource,
        split: fn(&str) -> Option<Vec<String>>,
    ) -> Option<Vec<String>> {
        let entry = self.get(key)?;
        let text = match &entry.value {
            Value::Null => Some(String::new()),
            Value::String(text) => Some(text.clone()),
            // The items are joined and split again, because YAML cuts `[Agent(a, b)]` at the comma and takes `-
            // Bash(echo a: b)` for a map.
            Value::Array(items) => {
                let items: Option<Vec<_>> = items.iter().filter(|item| !item.is_null()).map(scalar).collect();
                items.map(|items| items.join(", ")).or_else(|| entry.written.clone())
            }
            Value::Bool(_) | Value::Number(_) | Value::Object(_) => None,
        };
        let list = text.and_then(|text| split(&text));
        if list.is_none() {
            self.reject(key, must, source);
        }
        list
    }

    /// The key's value as a list of strings, which are not split further. One string counts as a list of one.
    pub fn strings(&self, key: &str, source: &mut ConfigSource) -> Vec<String> {
        let Some(value) = self.value(key) else { return Vec::new() };
        let items = items(value);
        if !items.iter().all(Value::is_string) {
            self.reject(key, "a list of strings", source);
        }
        items
            .iter()
            .filter_map(Value::as_str)
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
    }

    /// The key's value as an object, which is empty if the key is absent.
    pub fn object(&self, key: &str, source: &mut ConfigSource) -> Map<String, Value> {
        match self.value(key) {
            Some(Value::Object(object)) => return object.clone(),
            Some(Value::Array(items)) if items.is_empty() => {}
            Some(_) => self.reject(key, "an object, in `{` and `}`", source),
            None => {}
        }
        Map::new()
    }
}
