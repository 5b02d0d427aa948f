//! A server's tool in the shape that the API accepts: an object with plainly named properties, and no union at its top.

use serde_json::{Map, Value, json};

use super::{prefix, shortened};
use crate::{permissions::mcp_name, session::ToolSpec};

const MAX_NAME: usize = 128;
const MAX_PROPERTY_NAME: usize = 64;
/// References can form a circle, so only this many branches of one schema are merged.
const MAX_BRANCHES: usize = 200;
const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The error says why the API would refuse the tool, and with it every request.
pub fn spec(server: &str, tool: &Value) -> Result<ToolSpec, String> {
    let own_name = tool["name"].as_str().filter(|name| !name.is_empty()).ok_or("it has no name")?;
    let mut name = prefix(server) + &mcp_name(own_name);
    name.truncate(MAX_NAME);
    let written = &tool["inputSchema"];
    if !written.is_object() && !written.is_null() {
        return Err("its schema is not an object".into());
    }
    let merged = MergedSchema::of(written);
    if let Some(key) = merged.properties.keys().find(|key| !is_plain_name(key)) {
        return Err(format!("the API takes no parameter named `{key}`"));
    }
    let mut description = shortened(tool["description"].as_str().unwrap_or_default()).to_owned();
    if merged.alternatives.len() > 1 {
        description +=
            shortened(&format!(" Give one of these sets of parameters: {}.", merged.alternatives.join("; ")));
    }
    let mut schema = written.as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| !UNIONS.contains(&key.as_str()) && !["$schema", "$ref", "required"].contains(&key.as_str()));
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), merged.properties.into());
    if !merged.required.is_empty() {
        schema.insert("required".into(), merged.required.into());
    }
    Ok(ToolSpec::new(&name, description.trim_start(), schema.into()))
}

fn is_plain_name(key: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    (1..=MAX_PROPERTY_NAME).contains(&key.len()) && key.bytes().all(is_plain)
}

/// The parameters of a schema and of all its branches.
#[derive(Default)]
struct MergedSchema {
    properties: Map<String, Value>,
    /// The parameters that every call needs.
    required: Vec<String>,
    /// For each optional branch, the parameters that it needs.
    alternatives: Vec<String>,
}

impl MergedSchema {
    fn of(root: &Value) -> Self {
        let mut merged = Self::default();
        // Each branch comes with whether every call must match it.
        let mut branches = vec![(root, true)];
        for next in 0..MAX_BRANCHES {
            let Some(&(branch, always_holds)) = branches.get(next) else { break };
            merged.add(branch, always_holds);
            let referred = branch["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
            branches.extend(referred.map(|referred| (referred, always_holds)));
            for union in UNIONS {
                let members = branch[union].as_array().into_iter().flatten();
                branches.extend(members.map(|member| (member, always_holds && union == "allOf")));
            }
        }
        merged
    }

    fn add(&mut self, branch: &Value, always_holds: bool) {
        for (key, property) in branch["properties"].as_object().into_iter().flatten() {
            let known = self.properties.entry(key).or_insert_with(|| property.clone());
            if known == property {
                continue;
            }
            // Branches that are told apart by one parameter each give it another value.
            match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(members) if members.contains(property) => {}
                Some(members) => members.push(property.clone()),
                None => *known = json!({"anyOf": [known.take(), property]}),
            }
        }
        let required: Vec<_> = branch["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        if always_holds {
            for key in required {
                if !self.required.iter().any(|known| known == key) {
                    self.required.push(key.into());
                }
            }
        } else if !required.is_empty() && !self.alternatives.contains(&required.join(", ")) {
            self.alternatives.push(required.join(", "));
        }
    }
}
