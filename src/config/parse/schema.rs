//! The keys that one kind of file may hold, and one key with its value.

use serde_json::Value;

use crate::config::spelling::{is_one_of, is_same_word, misspelt};

/// The keys of one kind of file.
pub struct Schema {
    /// Keys that hold something back. A mistake in one is an error, where elsewhere it is a warning.
    pub restricting: &'static [&'static str],
    pub other: &'static [&'static str],
    /// Wrong names that people give a key, with spaces between them, and the right one.
    pub mistaken: &'static [(&'static str, &'static str)],
}

impl Schema {
    fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.restricting.iter().chain(self.other).copied()
    }

    /// The key that this one is, in any case style.
    pub fn key(&self, written: &str) -> Option<&'static str> {
        self.keys().find(|key| is_same_word(key, written))
    }

    pub fn restricts(&self, written: &str) -> bool {
        self.restricting.iter().any(|key| is_same_word(key, written))
    }

    /// The key that this unknown one is evidently a slip for.
    pub fn intended_key(&self, written: &str) -> Option<&'static str> {
        let mistaken = self.mistaken.iter().find(|(wrong, _)| is_one_of(wrong, written));
        mistaken.map(|(_, key)| *key).or_else(|| misspelt(written, self.keys()))
    }
}

#[derive(Clone, Debug)]
pub struct KeyValue {
    pub key: String,
    pub value: Value,
    /// The value's text in a header, for when YAML makes something else of it than its author did.
    pub written: Option<String>,
    pub line: Option<usize>,
}
