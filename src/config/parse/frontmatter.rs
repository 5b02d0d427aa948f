//! Splits a Markdown file into its header's entries and its body.
//!
//! Many published headers are not YAML: a description holds a colon, or runs on over lines of example dialogue. Then
//! each entry is read on its own, so that one broken entry costs no other, least of all a restriction.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{
    disk::line_at,
    schema::{KeyValue, Schema},
};
use crate::config::spelling::unquoted;

const LARGEST_HEADER: usize = 64 << 10;
const DEEPEST_NESTING: usize = 64;
const MOST_ALIASES: usize = 16;
/// Words that start a line of an example, and so are not keys when they follow a description.
const DIALOGUE: [&str; 8] = ["user", "assistant", "User", "Assistant", "Context", "commentary", "Example", "Examples"];

/// A Markdown file, split into its header and its body.
pub struct MarkdownFile<'a> {
    /// The header's keys and values, or `None` if the file has no header.
    pub entries: Option<Vec<KeyValue>>,
    /// The line of the opening dashes.
    pub line: usize,
    pub body: &'a str,
}

/// Why a header cannot be read at all, and at which line.
#[derive(Debug)]
pub struct MalformedHeader {
    pub line: usize,
    pub message: String,
}

/// Splits `text`. The `schema` helps to tell keys from prose in a header that is not valid YAML.
pub fn parse<'a>(text: &'a str, schema: &Schema) -> Result<MarkdownFile<'a>, MalformedHeader> {
    let start = text.trim_start();
    let line = line_at(text, text.len() - start.len());
    let malformed = |message: &str| MalformedHeader { line, message: message.into() };
    let plain = MarkdownFile { entries: None, line, body: text.trim() };
    let Some((_, rest)) = start.split_once('\n').filter(|(first, _)| is_fence(first.trim_start())) else {
        return Ok(plain);
    };
    // Pasted YAML brings its own `---`. Unless that line is skipped, the header is empty and the file is not an agent.
    let has_key = |line: &str| split_key(line).is_some_and(|(key, _)| schema.key(key).is_some());
    let doubled = rest.strip_prefix("---\n").filter(|after| after.lines().next().is_some_and(has_key));
    let (rest, first_line) = match doubled {
        Some(after) => (after, line + 2),
        None => (rest, line + 1),
    };
    let Some((header, body)) = split_at_fence(rest) else {
        let has_keys = rest.lines().any(has_key);
        return if has_keys {
            Err(malformed("the header is never closed; end it with a line of `---`"))
        } else {
            Ok(plain)
        };
    };
    if let Some(message) = exceeded_limit(header) {
        return Err(malformed(&message));
    }
    let entries = entries(header, first_line, schema);
    if let Some(key) = restriction_after_header(body, &entries, schema) {
        let message =
            format!("this line of dashes ends the header before `{key}`; remove it, or move `{key}` above it");
        return Err(MalformedHeader { line: first_line + header.lines().count(), message });
    }
    Ok(MarkdownFile { entries: Some(entries), line, body: body.trim() })
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

/// Splits the text into the header and the body, at the closing line of dashes. An indented line of dashes can be part
/// of a block of text, so it closes the header only if no other line does.
fn split_at_fence(text: &str) -> Option<(&str, &str)> {
    let split = |closes: fn(&str) -> bool| {
        let mut at = 0;
        for line in text.split_inclusive('\n') {
            if closes(line) {
                return Some((&text[..at], &text[at + line.len()..]));
            }
            at += line.len();
        }
        None
    };
    split(|line| is_fence(line.strip_prefix(' ').unwrap_or(line))).or_else(|| split(|line| is_fence(line.trim_start())))
}

/// Finds a restricting key that ended up in the body. That happens when a description holds a line of dashes, which
/// closes the header early.
fn restriction_after_header(body: &str, entries: &[KeyValue], schema: &Schema) -> Option<&'static str> {
    // The search stops at a code block or a `name:` key, because what follows is an example of another file.
    let lines: Vec<_> = body.lines().take_while(|line| !line.contains("```") && !line.starts_with("name:")).collect();
    let last_fence = lines.iter().rposition(|line| is_fence(line))?;
    let keys: Vec<_> = unindented_keys(lines[..last_fence].iter().copied()).collect();
    // A key with a capital letter is taken for a line of the prompt, such as `Tools: use them sparingly`.
    let is_written = |key| keys.iter().any(|one| one.starts_with(char::is_lowercase) && schema.key(one) == Some(key));
    let is_only_in_body =
        |key: &&'static str| is_written(*key) && !entries.iter().any(|entry| schema.key(&entry.key) == Some(key));
    schema.restricting.iter().copied().find(is_only_in_body)
}

fn unindented_keys<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    lines.filter(|line| indent(line) == 0).filter_map(split_key).map(|(key, _)| key)
}

/// The message for a header that is too large or complex to parse. The YAML parser's time and memory grow faster than
/// the text does with brackets and with aliases.
fn exceeded_limit(header: &str) -> Option<String> {
    if header.len() > LARGEST_HEADER {
        return Some(format!(
            "the header is larger than the limit of {} KiB; move text to the body",
            LARGEST_HEADER >> 10
        ));
    }
    let mut depths = header.bytes().scan(0_usize, |depth, byte| {
        *depth = match byte {
            b'[' | b'{' => *depth + 1,
            b']' | b'}' => depth.saturating_sub(1),
            _ => *depth,
        };
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST_NESTING) {
        return Some(format!("the header nests deeper than the limit of {DEEPEST_NESTING} levels; flatten it"));
    }
    let names_after = |sign: char| {
        let names = header.split(sign).skip(1).filter_map(|rest| rest.split(|c| !is_name_character(c)).next());
        names.filter(|name| !name.is_empty())
    };
    let anchors: HashSet<_> = names_after('&').collect();
    let aliases = names_after('*').filter(|name| anchors.contains(name)).count();
    if aliases > MOST_ALIASES {
        return Some(format!("the header uses more than {MOST_ALIASES} YAML aliases; write the values out"));
    }
    None
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// The lines that belong to one key.
struct KeyBlock<'a> {
    key: &'a str,
    line: usize,
    /// What follows the colon on the key's own line.
    first: &'a str,
    rest: Vec<&'a str>,
    /// The indentation of the first line in `rest` that is not blank.
    depth: Option<usize>,
}

impl KeyBlock<'_> {
    /// Whether the value starts on the next line.
    fn is_nested(&self) -> bool {
        self.first.is_empty() || self.first.starts_with(['|', '>', '#', '&']) && !self.first.contains(": ")
    }

    fn is_description(&self) -> bool {
        self.key.eq_ignore_ascii_case("description")
    }

    /// The value as plain text.
    fn text(&self) -> String {
        let first = Some(self.first).filter(|first| !matches!(*first, "|" | "|-" | "|+" | ">" | ">-" | ">+"));
        let lines: Vec<_> = first.into_iter().chain(self.rest.iter().map(|line| line.trim())).collect();
        lines.join("\n").trim().into()
    }

    /// Parses this key's value as YAML on its own, for a header that is not valid YAML as a whole.
    fn parse_alone(&self) -> Option<Value> {
        // YAML takes only spaces for indentation.
        let spaced = |line: &&str| {
            format!("\n{}{}", line[..indent(line)].replace('\t', "  ").replace('\u{a0}', " "), line.trim_start())
        };
        let mut parsed = yaml(&format!("key: {}{}\n", self.first, self.rest.iter().map(spaced).collect::<String>()))?;
        let value = parsed.remove("key");
        // Any other key means that YAML took part of the value for something else.
        if parsed.is_empty() { value } else { None }
    }

    /// Whether YAML would cut a description short, as it does at the `#` of `issue #12` and at unindented dialogue.
    fn is_cut_by_yaml(&self) -> bool {
        let has_hash = self.first.split(" #").skip(1).any(|after| after.starts_with(|c: char| !c.is_whitespace()));
        let has_dialogue = self.rest.iter().any(|line| indent(line) == 0 && split_key(line).is_some());
        self.is_description() && (has_dialogue || has_hash && !self.first.starts_with(['"', '\'']))
    }

    fn entry(&self, parsed: Option<Value>) -> KeyValue {
        let text = self.text();
        let value = match parsed {
            Some(value) if !self.is_cut_by_yaml() => value,
            _ => unquoted(&text).into(),
        };
        KeyValue { key: self.key.into(), value, written: Some(text), line: Some(self.line) }
    }
}

/// Reads a header as one YAML document or, if that fails, key by key.
fn entries(header: &str, first_line: usize, schema: &Schema) -> Vec<KeyValue> {
    let blocks = blocks(header, first_line, schema);
    // A quote that is closed too late gives valid YAML in which the keys before it are text. That result is rejected if
    // it has lost a restriction.
    let is_complete = |whole: &Map<_, _>| {
        unindented_keys(header.lines()).all(|key| whole.contains_key(key) || !schema.restricts(key))
    };
    let Some(whole) = yaml(header).filter(is_complete) else {
        return blocks.iter().map(|block| block.entry(block.parse_alone())).collect();
    };
    let by_key: HashMap<_, _> = blocks.iter().rev().map(|block| (block.key, block)).collect();
    let entry = |(key, value): (String, Value)| match by_key.get(key.as_str()) {
        Some(block) => Some(block.entry(Some(value))),
        None if DIALOGUE.contains(&key.as_str()) => None,
        None => Some(KeyValue { key, value, written: None, line: Some(first_line) }),
    };
    whole.into_iter().filter_map(entry).collect()
}

/// Groups a header's lines by the key that they belong to. A line inside an `<example>` never starts a key.
fn blocks<'a>(header: &'a str, first_line: usize, schema: &Schema) -> Vec<KeyBlock<'a>> {
    let lines: Vec<_> = header.lines().collect();
    let mut blocks: Vec<KeyBlock> = Vec::new();
    let mut is_in_example = false;
    for (index, &line) in lines.iter().enumerate() {
        let found = split_key(line).or_else(|| split_miswritten_key(line, schema));
        match (
            found.filter(|(key, _)| !is_in_example && starts_block(line, key, blocks.last(), schema)),
            blocks.last_mut(),
        ) {
            (Some((key, first)), _) => {
                blocks.push(KeyBlock { key, line: first_line + index, first, rest: Vec::new(), depth: None });
            }
            (None, Some(block)) => {
                if block.depth.is_none() && !line.trim().is_empty() {
                    block.depth = Some(indent(line));
                }
                block.rest.push(line);
            }
            (None, None) => {}
        }
        let opens = line.rfind("<example>");
        let closes = line.rfind("</example>");
        if opens != closes && blocks.last().is_some_and(KeyBlock::is_description) {
            is_in_example = opens > closes && closes_example(&lines[index + 1..]);
        }
    }
    blocks
}

/// Whether an open `<example>` is closed in these lines. An example that is left open must not swallow the keys after
/// it.
fn closes_example(lines: &[&str]) -> bool {
    lines.iter().find_map(|line| line.split_once("example>")).is_some_and(|(before, _)| before.ends_with("</"))
}

/// Whether a line that looks like `key: value` starts a new key, rather than continuing the `current` one.
fn starts_block(line: &str, key: &str, current: Option<&KeyBlock>, schema: &Schema) -> bool {
    let Some(current) = current else { return true };
    let is_ours = || schema.key(key).is_some() || schema.intended_key(key).is_some();
    if indent(line) > 0 {
        // An indented line starts a key only if the indentation is a stray space, and not that of a nested value.
        let is_outside = !current.is_nested() || current.depth.is_some_and(|depth| depth == 0 || indent(line) < depth);
        return is_outside && key.starts_with(char::is_lowercase) && is_ours();
    }
    let is_prose = || key.contains(' ') || key.starts_with(char::is_uppercase) || key.starts_with("http");
    !current.is_description() || !DIALOGUE.contains(&key) && (is_ours() || !is_prose())
}

/// The key and the value of a line that looks like `key: value`.
fn split_key(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = unquoted(key.trim());
    let is_key = key.len() <= 40
        && key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c == ' ' || is_name_character(c));
    if is_key { Some((key, value.trim())) } else { None }
}

/// Splits a restricting key that has something else in place of its colon, as in `tools = Read`. Such a line must not
/// be taken for more of the description, or the restriction would be lost.
fn split_miswritten_key<'a>(line: &'a str, schema: &Schema) -> Option<(&'a str, &'a str)> {
    let (key, rest) = line.split_at(line.find(|c| !is_name_character(c))?);
    let rest = rest.trim();
    if !schema.restricts(key) {
        return None;
    }
    if let Some(value) = rest.strip_prefix(['=', '：', ';']) {
        return Some((key, value.trim()));
    }
    let value = rest.trim_start_matches("- ");
    let looks_like_value = value.starts_with(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '[');
    if looks_like_value && key.starts_with(char::is_lowercase) { Some((key, value.trim())) } else { None }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn yaml(text: &str) -> Option<Map<String, Value>> {
    let mut value: serde_yaml::Value = serde_yaml::from_str(text).ok()?;
    value.apply_merge().ok()?;
    match serde_json::to_value(value) {
        Ok(Value::Object(object)) => Some(object),
        _ => None,
    }
}
