//! Which tools, agent types or causes a hook is for.

use std::sync::Arc;

use onig::{MatchParam, Regex, SearchOptions};

use crate::{
    config::{parse::tool_list, spelling},
    session::TOOL_NAMES,
};

/// A hook's `matcher`: either a list of names, such as `Edit|Write`, or a regular expression.
#[derive(Clone, Debug)]
pub struct Matcher {
    /// The matcher's text, which is empty if it matches everything.
    written: String,
    /// The compiled expression, or `None` if the matcher is a list of plain names.
    pattern: Option<Arc<Regex>>,
}

impl Matcher {
    pub fn new(written: &str) -> Result<Self, onig::Error> {
        let written = if written.trim() == "*" { "" } else { written.trim() };
        let is_names = written.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
        Ok(Self { written: written.into(), pattern: if is_names { None } else { Some(Regex::new(written)?.into()) } })
    }

    /// The matcher's text, or `None` if it matches everything.
    pub fn written(&self) -> Option<&String> {
        if self.written.is_empty() { None } else { Some(&self.written) }
    }

    /// Whether the hook is for this tool, agent type or cause. A matcher for `Task` also matches its new name, `Agent`.
    pub fn matches(&self, subject: &str) -> bool {
        let Some(pattern) = &self.pattern else {
            let is_named =
                |name: &str| name.eq_ignore_ascii_case(subject) || tool_list::canonical_name(name) == Some(subject);
            return self.written.is_empty() || self.alternatives().any(is_named);
        };
        // A search that fails at the engine's limits counts as a match, so that a hook which guards a tool still runs.
        let finds = |text: &str| {
            let options = SearchOptions::SEARCH_OPTION_NONE;
            !matches!(pattern.search_with_param(text, 0, text.len(), options, None, MatchParam::default()), Ok(None))
        };
        finds(subject) || subject == "Agent" && self.written.contains("Task") && finds("Task")
    }

    /// Why a matcher of tools will miss calls that it was evidently written for.
    pub fn why_it_misses_calls(&self) -> Option<String> {
        self.alternatives().find_map(|name| match (tool_list::canonical_name(name), name.split_once('(')) {
            (Some("WebSearch"), _) => {
                Some("WebSearch runs at the API, where no hook sees it; a deny rule can forbid it".into())
            }
            (Some(_), _) => None,
            (_, Some((tool, _))) => tool_list::canonical_name(tool)
                .filter(|tool| !self.matches(tool))
                .map(|tool| format!("it sees only a tool's name; write `{tool}`, and put `{name}` in the hook's `if`")),
            _ if self.pattern.is_some() || tool_list::is_unsupported(name) => None,
            _ if name.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__")) => {
                Some(format!("`{name}` is a server and not a tool; write `{name}__.*`"))
            }
            _ => spelling::misspelt(name, TOOL_NAMES)
                .map(|intended| format!("`{name}` is not a tool; did you mean `{intended}`?")),
        })
    }

    fn alternatives(&self) -> impl Iterator<Item = &str> {
        self.written.split(['|', ',']).map(str::trim)
    }
}
