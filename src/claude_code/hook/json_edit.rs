//! Adds to and removes from JSON as text, so that the rest of a person's file stays as they wrote it.
//!
//! Removing what was added must give back every byte. The `jsonc-parser` crate cannot do that, because it spreads a
//! one-line object or list over several lines when it adds to it.

use std::{fmt, ops::Range};

use serde::{
    Deserializer, Serialize,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, ser::PrettyFormatter, value::RawValue};

/// The members of the object, or the items of the array, at the range `container`. Each comes with its key, which is
/// empty in an array, and the range of its value.
pub fn items(text: &str, container: &Range<usize>) -> Vec<(String, Range<usize>)> {
    let mut parser = serde_json::Deserializer::from_str(&text[container.clone()]);
    let position = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    parser
        .deserialize_any(ItemsVisitor)
        .unwrap_or_default()
        .into_iter()
        .map(|(key, value)| (key, position(value)))
        .collect()
}

/// The range of the value of `key`. If the key is repeated, the last one counts, as in JavaScript.
pub fn member(text: &str, object: &Range<usize>, key: &str) -> Option<Range<usize>> {
    items(text, object).into_iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
}

/// Adds a last member to an object or, without a key, a last item to an array. The addition is laid out like its
/// neighbours.
pub fn append(text: &mut String, container: &Range<usize>, key: Option<&str>, value: &Value) {
    let end = items(text, container).pop().map(|(_, last)| last.end);
    let indent_at = |position: usize| {
        let line = text[..position].rsplit('\n').next().unwrap_or_default();
        line[..line.len() - line.trim_start_matches([' ', '\t']).len()].to_owned()
    };
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let step = text.find('"').map(indent_at).filter(|indent| !indent.is_empty()).unwrap_or_else(|| "  ".into());
    let outer = format!("{line_end}{}", indent_at(container.start));
    let inner = format!("{outer}{step}");
    let mut pretty = Vec::new();
    let formatter = PrettyFormatter::with_indent(step.as_bytes());
    // Writing a value to memory cannot fail.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut pretty, formatter));
    let key = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();
    let item = format!("{inner}{key}{}", String::from_utf8_lossy(&pretty).replace('\n', &inner));
    match end {
        Some(end) if !text[container.clone()].contains('\n') => text.insert_str(end, &format!(", {key}{value}")),
        Some(end) => text.insert_str(end, &format!(",{item}")),
        None => text.replace_range(container.start + 1..container.end - 1, &format!("{item}{outer}")),
    }
}

/// Removes the member or item whose value is at `value`, with its comma.
pub fn remove(text: &mut String, container: &Range<usize>, value: &Range<usize>) {
    let siblings = items(text, container);
    let before = siblings.iter().rfind(|(_, other)| other.end <= value.start);
    let cut = match before {
        Some((_, before)) => before.end..value.end,
        None if siblings.len() == 1 => container.start + 1..container.end - 1,
        None => container.start + 1..value.end + text[value.end..].find(',').map_or(0, |comma| comma + 1),
    };
    text.replace_range(cut, "");
}

/// Collects the values of an object or array as slices of the source text, from which their ranges follow.
struct ItemsVisitor;

impl<'de> Visitor<'de> for ItemsVisitor {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| Ok((String::new(), item?))).collect()
    }
}
