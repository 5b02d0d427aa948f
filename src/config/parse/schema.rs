//! The keys that one kind of file may hold, and one key with its value.

use serde_json::Value;

use crate::config::spelling::{is_one_of, is_same_word, misspelt};

/// The keys of one kind of file.
pub struct Schema {
    /// The keys that restrict what may happen. A mistake in one of these is an error, and in any other key a warning.
    pub restricting: &'static [&'static str],
    pub other: &'static [&'static str],
    /// Pairs of wrong names that people give a key, separated by spaces, and the key's right name.
    pub mistaken: &'static [(&'static str, &'static str)],
}

impl Schema {
    fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.restricting.iter().chain(self.other).copied()
    }

    /// The key that `written` stands for, whatever its letter case and separators.
    pub fn key(&self, written: &str) -> Option<&'static str> {
        self.keys().find(|key| is_same_word(key, written))
    }

    /// Whether `written` stands for one of the restricting keys.
    pub fn restricts(&self, written: &str) -> bool {
        self.restricting.iter().any(|key| is_same_word(key, written))
    }

    /// The key that the unknown key `written` was evidently meant to be.
    pub fn intended_key(&self, written: &str) -> Option<&'static str> {
        let mistaken = self.mistaken.iter().find(|(wrong, _)| is_one_of(wrong, written));
        mistaken.map(|(_, key)| *key).or_else(|| misspelt(written, self.keys()))
    }
}

/// One key of a header or a JSON object, as it was written, with its value.
#[derive(Clone, Debug)]
pub struct KeyValue {
    pub key: String,
    pub value: Value,
    /// The value's text in a header, for use when YAML reads it otherwise than its author meant.
    pub written: Option<String>,
    pub line: Option<usize>,
}
