//! Finds the names in a list of tools that match no tool.

use super::{fields::Fields, loader::ConfigSource, tool_list};
use crate::{config::spelling, session::TOOL_NAMES};

/// Reports the names in a deny list that match no tool. A misspelt name is an error, because it would leave the agent
/// the very tool that its author meant to take away.
pub fn check_denied_names(entries: &[String], key: &str, fields: &Fields, source: &mut ConfigSource) {
    for (name, intended) in entries.iter().filter_map(|entry| unknown_tool(entry)) {
        let is_break = |c: char| !c.is_alphanumeric() && c != '_';
        let within = || name.trim_end_matches("Tool").split(is_break).find_map(tool_list::canonical_name);
        let server = if name.to_ascii_lowercase().starts_with("mcp") { Some("mcp__SERVER") } else { None };
        match intended.or_else(within).or(server) {
            Some(intended) => {
                source.error(fields.line(key), format!("`{name}` in `{key}` is not a tool; did you mean `{intended}`?"))
            }
            None if tool_list::is_unsupported(name) => {}
            None => source.warn(
                fields.line(key),
                format!("`{name}` in `{key}` is unknown, and denies nothing; remove or correct it"),
            ),
        }
    }
}

/// For an entry that matches no tool, returns its name and the tool that it may be a typing mistake for.
pub fn unknown_tool(entry: &str) -> Option<(&str, Option<&'static str>)> {
    let name = tool_list::parts(entry).0;
    if tool_list::is_supported(entry) {
        return None;
    }
    if tool_list::is_unsupported(name) {
        return Some((name, None));
    }
    Some((name, spelling::misspelt(name, TOOL_NAMES)))
}
