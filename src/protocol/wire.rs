//! Where an update's serialised form differs from the journal's.
//!
//! A journal leaves out the messages that a conversation inherits, because loading finds them in the parent's
//! transcript. A screen may not have that transcript, so an update carries them.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::session::{Entry, Message};

#[derive(Serialize, Deserialize)]
struct WholeEntry {
    entry: Entry,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inherited: Vec<Arc<Message>>,
}

impl From<&Entry> for WholeEntry {
    fn from(entry: &Entry) -> Self {
        let inherited = match entry {
            Entry::Begin(beginning) => beginning.inherited.clone(),
            _ => Vec::new(),
        };
        Self { entry: entry.clone(), inherited }
    }
}

impl From<WholeEntry> for Entry {
    fn from(WholeEntry { mut entry, inherited }: WholeEntry) -> Self {
        if let Entry::Begin(beginning) = &mut entry {
            Arc::make_mut(beginning).inherited = inherited;
        }
        entry
    }
}

pub mod entry {
    use super::*;

    pub fn serialize<S: Serializer>(entry: &Entry, serializer: S) -> Result<S::Ok, S::Error> {
        WholeEntry::from(entry).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Entry, D::Error> {
        WholeEntry::deserialize(deserializer).map(Entry::from)
    }
}

pub mod entries {
    use super::*;

    pub fn serialize<S: Serializer>(entries: &[Entry], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(entries.iter().map(WholeEntry::from))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Entry>, D::Error> {
        Ok(Vec::<WholeEntry>::deserialize(deserializer)?.into_iter().map(Entry::from).collect())
    }
}

/// A value as it arrives after crossing a socket. Test harnesses pass everything through this.
#[cfg(test)]
pub fn through_json<T: Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    let text = serde_json::to_string(value).unwrap();
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text}"))
}
