//! One rule: how it is written, and which calls it names.

use std::path::Path;

use serde_json::Value;

use super::place::PathPattern;
use crate::{
    config::RuleText,
    session::{TOOL_NAMES, Tool, ToolClass},
};

/// In doubt, a rule that grants matches less and one that restricts matches more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Intent {
    Grant,
    Restrict,
}

#[derive(Clone)]
pub(super) struct Rule {
    pub text: String,
    tool: String,
    intent: Intent,
    /// What is in the parentheses, unless that is everything.
    specifier: Option<String>,
    pub path: Option<PathPattern>,
}

/// A server's or tool's name in the characters that the API accepts.
pub fn mcp_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

/// The tool that a rule is about, spelt as we spell it.
pub(super) fn tool_of(text: &str) -> String {
    let name = text.split('(').next().unwrap_or_default().trim();
    match TOOL_NAMES.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => (*known).into(),
        None if name.eq_ignore_ascii_case("Task") => "Agent".into(),
        None if name.starts_with("mcp__") => name.split('*').map(mcp_name).collect::<Vec<_>>().join("*"),
        None => name.into(),
    }
}

impl Rule {
    pub fn parse(text: &str, root: &Path, intent: Intent) -> Result<Self, String> {
        let text = text.trim();
        let tool = tool_of(text);
        let unclosed = || format!("`{text}` does not end in `)`; write it as Tool or Tool(pattern)");
        let inside = text.split_once('(').map(|(_, rest)| rest.strip_suffix(')').ok_or_else(unclosed)).transpose()?;
        let specifier = inside.map(str::trim).filter(|inside| *inside != "*");
        if tool.is_empty() || tool.contains([' ', ',', ')']) {
            return Err(format!("`{text}` is not one rule; write each as Tool or Tool(pattern)"));
        }
        if specifier == Some("") {
            return Err(format!("`{text}` has an empty pattern; write `{tool}` to mean every call"));
        }
        let names_a_server = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        if intent == Intent::Grant
            && tool.contains('*')
            && names_a_server.is_none_or(|(server, _)| server.contains('*'))
        {
            return Err(format!("`{text}` cannot allow tools by wildcard; name the tool or the MCP server"));
        }
        let path = family(&tool).and(specifier).map(|path| PathPattern::new(path, root, intent));
        let path = path.transpose().map_err(|error| format!("`{text}` has a bad path pattern: {}", error.kind()))?;
        Ok(Self { text: text.into(), tool, intent, specifier: specifier.map(Into::into), path })
    }

    /// The rule to apply, if any, and what is wrong with it. A restriction whose meaning is evident is kept.
    pub fn from_settings(written: &RuleText, intent: Intent) -> (Option<Self>, Option<String>) {
        let text = written.text.trim();
        let restricts = intent == Intent::Restrict;
        let parse = |text: &str| Self::parse(text, &written.root, intent);
        let corrected = |text: &str| if restricts { parse(text).ok() } else { None };
        let plain = in_ascii_width(text);
        let names_a_path = family(&tool_of(text)).is_some();
        if plain != text && (plain.is_ascii() || !tool_of(text).is_ascii()) {
            // A file's name can really hold such characters, so a path rule stays as it is written.
            let rule = if names_a_path { parse(text).ok() } else { None };
            let mistake = format!("`{text}` is typed in full-width characters; write `{plain}`");
            return (rule.or_else(|| Self::mended(written, plain, intent)), Some(mistake));
        }
        if names_a_path && let Some(variable) = ["($HOME", "(${HOME}"].into_iter().find(|it| text.contains(it)) {
            let meant = text.replacen(variable, "(~", 1);
            let mistake = format!("`{text}` holds a variable, which a rule does not expand; write `{meant}`");
            return (Self::mended(written, meant, intent), Some(mistake));
        }
        let rule = match parse(text) {
            Ok(rule) => rule,
            Err(mistake) => {
                let mended = if text.ends_with("()") { tool_of(text) } else { format!("{text})") };
                return (corrected(&mended), Some(mistake));
            }
        };
        let resembles =
            |known: &&&str| strsim::damerau_levenshtein(&known.to_lowercase(), &rule.tool.to_lowercase()) == 1;
        match (family(&rule.tool), &rule.specifier) {
            (Some(family), Some(path)) if family != rule.tool => {
                let meant = format!("{family}({path})");
                let effect = if restricts { "is ignored by Claude Code" } else { "has no effect" };
                (corrected(&meant), Some(format!("`{text}` {effect}; write `{meant}`")))
            }
            (_, Some(host)) if rule.tool == "WebFetch" && !host.contains(':') => {
                let meant = format!("WebFetch(domain:{host})");
                (corrected(&meant), Some(format!("`{text}` lacks `domain:`; write `{meant}`")))
            }
            _ => match TOOL_NAMES.iter().find(resembles) {
                Some(known) => (None, Some(format!("`{text}` names no tool; did you mean `{known}`?"))),
                None if !rule.tool.is_ascii() => {
                    (None, Some(format!("`{text}` names no tool; write its name in ASCII")))
                }
                None => (Some(rule), None),
            },
        }
    }

    /// The restriction that was evidently meant. A mistaken grant grants nothing.
    fn mended(written: &RuleText, text: String, intent: Intent) -> Option<Self> {
        match intent {
            Intent::Restrict => Self::from_settings(&RuleText { text, ..written.clone() }, intent).0,
            Intent::Grant => None,
        }
    }

    pub fn is_bare(&self) -> bool {
        self.specifier.is_none()
    }

    pub fn names(&self, tool: &str) -> bool {
        let is_server = self.tool.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__"));
        wildcard(&self.tool, tool) || (is_server && wildcard(&format!("{}__*", self.tool), tool))
    }

    /// Whether the rule governs `tool`. Edit rules also cover Write, and Read rules Grep and Glob.
    pub fn reaches(&self, tool: &str) -> bool {
        self.names(tool) || family(tool) == Some(&self.tool)
    }

    /// Whether the rule matches a call by its input alone. Paths and shell commands are matched elsewhere.
    pub fn matches_call(&self, tool: &str, input: &Value) -> bool {
        if !self.reaches(tool) {
            return false;
        }
        let Some(specifier) = self.specifier.as_deref() else { return true };
        let text = |key: &str| input[key].as_str().map(str::trim).filter(|text| !text.is_empty());
        let by_subject = match Tool::named(tool) {
            Some(Tool::Agent) => {
                let agent = text("subagent_type").unwrap_or("general-purpose").to_lowercase();
                specifier.split(',').any(|name| wildcard(&name.trim().to_lowercase(), &agent))
            }
            Some(Tool::Skill) => {
                let skill = text("skill").unwrap_or_default().trim_start_matches('/');
                let pattern = specifier.trim_start_matches('/');
                prefix(pattern, skill) || prefix(pattern, &format!("{skill} {}", text("args").unwrap_or_default()))
            }
            Some(Tool::WebFetch) => specifier
                .strip_prefix("domain:")
                .zip(host_of(input))
                .is_some_and(|(pattern, host)| domain(pattern, &host)),
            _ => false,
        };
        let by_field = |(key, pattern): (&str, &str)| match &input[key.trim()] {
            Value::Null => false,
            Value::String(value) => wildcard(pattern.trim(), value),
            value => wildcard(pattern.trim(), &value.to_string()),
        };
        let field = specifier.split_once(':').filter(|(key, _)| self.intent == Intent::Restrict && *key != "command");
        by_subject || field.is_some_and(by_field)
    }

    /// The pattern of a `Bash(...)` rule.
    pub fn command(&self) -> Option<&str> {
        if self.tool == Tool::Bash.name() { self.specifier.as_deref() } else { None }
    }

    pub fn matches_command(&self, command: &str) -> bool {
        self.command().is_some_and(|pattern| prefix(pattern, command))
    }

    /// Whether some command that begins with the words in `start`, and has more words, would match.
    pub fn may_match_command_from(&self, start: &str) -> bool {
        let Some(pattern) = self.command() else { return false };
        let start = format!("{start} ");
        let start = start.trim_start();
        match pattern.trim_end_matches(":*").split_once('*') {
            Some((literal, _)) => literal.starts_with(start) || start.starts_with(literal),
            None => pattern.starts_with(start),
        }
    }

    /// Whether the rule spells out this command, with no wildcard doing any work.
    pub fn is_exactly(&self, command: &str) -> bool {
        self.command().is_some_and(|pattern| pattern == command || pattern == escape(command))
    }
}

/// The text with ASCII in place of the full-width forms that a Chinese, Japanese or Korean keyboard types.
fn in_ascii_width(text: &str) -> String {
    const OFFSET: u32 = '！' as u32 - '!' as u32;
    let narrow = |character: char| match character {
        '！'..='～' => char::from_u32(u32::from(character) - OFFSET).unwrap_or(character),
        '\u{3000}' => ' ',
        _ => character,
    };
    text.chars().map(narrow).collect()
}

/// The tool whose path rules govern this one.
fn family(tool: &str) -> Option<&'static str> {
    match ToolClass::of(tool) {
        Some(ToolClass::ReadsFiles) => Some("Read"),
        Some(ToolClass::WritesFiles) => Some("Edit"),
        Some(ToolClass::Shell | ToolClass::Web | ToolClass::Session) => None,
        // Rules written for Claude Code may name the other editing tools that it has.
        None if matches!(tool, "MultiEdit" | "NotebookEdit") => Some("Edit"),
        None => None,
    }
}

pub(super) fn host_of(input: &Value) -> Option<String> {
    let url = reqwest::Url::parse(input["url"].as_str()?).ok()?;
    Some(url.host_str()?.trim_end_matches('.').to_lowercase())
}

/// Whether `host` matches. A leading `*.` is any number of labels; any other `*` stays within one.
fn domain(pattern: &str, host: &str) -> bool {
    let pattern = pattern.trim().trim_end_matches('.').to_lowercase();
    let wanted: Vec<&str> = pattern.rsplit('.').collect();
    let labels: Vec<&str> = host.rsplit('.').collect();
    let fits = labels.len() == wanted.len() || (labels.len() > wanted.len() && wanted.last() == Some(&"*"));
    fits && wanted.iter().zip(labels).all(|(wanted, label)| wildcard(wanted, label))
}

/// A pattern that matches this text alone.
pub(super) fn escape(text: &str) -> String {
    text.replace('*', "\\*")
}

/// A wildcard match in which a last ` *` or `:*` also matches nothing at all.
fn prefix(pattern: &str, text: &str) -> bool {
    match pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
        Some(start) => wildcard(start, text) || wildcard(&format!("{} *", start.trim_end()), text),
        None => wildcard(pattern, text),
    }
}

/// Whether `text` matches a pattern in which `*` is any text, and `\*` a star.
fn wildcard(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == text;
    }
    let pattern = pattern.replace("\\*", "\0");
    let pieces: Vec<String> = pattern.split('*').map(|piece| piece.replace('\0', "*")).collect();
    let [first, middle @ .., last] = &pieces[..] else { return pieces == [text] };
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|between| middle.iter().try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
