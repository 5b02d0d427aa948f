//! A tool as offered to the model, in the API's shape.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json, value::RawValue};

use super::estimate_tokens;

/// Every request of every agent repeats the specs, so each is kept as shared JSON text.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct ToolSpec {
    name: Arc<str>,
    json: Arc<RawValue>,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, input_schema: Value) -> Self {
        Self::of(&json!({"name": name, "description": description.trim(), "input_schema": input_schema}))
    }

    /// The spec that has the fields of this object.
    pub fn of(fields: &Value) -> Self {
        let json = serde_json::value::to_raw_value(fields).unwrap_or_default();
        Self { name: fields["name"].as_str().unwrap_or_default().into(), json: json.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn fields(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut fields = self.fields();
        change(&mut fields);
        *self = Self::of(&fields);
    }

    pub fn estimated_tokens(&self) -> u64 {
        estimate_tokens(self.json.get())
    }
}

impl From<Map<String, Value>> for ToolSpec {
    fn from(fields: Map<String, Value>) -> Self {
        Self::of(&fields.into())
    }
}

impl PartialEq for ToolSpec {
    fn eq(&self, other: &Self) -> bool {
        self.json.get() == other.json.get()
    }
}

impl Serialize for ToolSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
