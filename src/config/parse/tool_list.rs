//! Lists of tools, as agent files, skills and flags write them.

use crate::{
    config::spelling::{is_among, is_same_word},
    session::TOOL_NAMES,
};

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
/// Tools of Claude Code's, past and present, that brood does not have.
const UNSUPPORTED_TOOLS: &str = "Artifact BashOutput CronCreate CronDelete CronList EnterPlanMode EnterWorktree \
    ExitWorktree KillBash KillShell LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit NotebookEdit NotebookRead \
    PowerShell ReadMcpResourceTool SlashCommand TaskOutput TodoRead ToolSearch Workflow";

/// Words that show a text to be a sentence and not a list. A sentence may name a tool in order to forbid it.
const SENTENCE_WORDS: &str = "except but not no never without excluding minus only for to";

/// Splits a list at the commas, spaces and list marks outside parentheses. Returns `None` if the parentheses do not
/// balance.
pub fn split(text: &str) -> Option<Vec<String>> {
    Some(bare_entries(items(text)?))
}

/// As [`split`], but also returns `None` for text that names a tool and may not mean to list it, such as `all except
/// Write`, `!Write` or `Bash git *`.
pub fn split_tools(text: &str) -> Option<Vec<String>> {
    let items = items(text)?;
    // A dash is a list mark if the list opens with one, and otherwise a minus.
    let signs: &[char] = if text.trim_start().starts_with('-') { &['!'] } else { &['!', '-'] };
    let is_negated = |word: &String| word.trim_matches(QUOTES).strip_prefix(signs).is_some_and(is_supported);
    let is_sentence = |words: &Vec<String>| {
        let words: Vec<_> = words.iter().map(|word| bare(word)).filter(|word| !word.is_empty()).collect();
        let is_stray = |word: &&str| {
            let is_plainly_prose =
                is_among(SENTENCE_WORDS, word) || word.ends_with(':') || !word.contains(char::is_alphanumeric);
            // In a list with only spaces, an unknown word may be another program's tool. In a list with commas, a tool
            // would be an item of its own, so an unknown word beside a tool is prose.
            is_plainly_prose
                || items.len() > 1 && !is_supported(word) && !is_unsupported(word) && !is_among("tools", word)
        };
        words.len() > 1 && words.iter().any(|word| is_supported(word)) && words.iter().any(is_stray)
    };
    if items.iter().flatten().any(is_negated) || items.iter().any(is_sentence) {
        return None;
    }
    Some(bare_entries(items))
}

/// Splits the text into items at commas and line ends, and each item into words. The mark that opens an item of a
/// Markdown list is dropped.
fn items(text: &str) -> Option<Vec<Vec<String>>> {
    let mut items: Vec<Vec<String>> = Vec::new();
    let mut words: Vec<String> = Vec::new();
    let mut word = String::new();
    let mut depth = 0_usize;
    let mut in_comment = false;
    for character in text.replace('\u{a0}', " ").replace('（', "(").replace('）', ")").chars().chain(['\n']) {
        in_comment = character != '\n' && (in_comment || character == '#' && word.is_empty());
        // A `[` opens a list only at the start of an item, so `Bash[git *]` stays one item.
        let ends_item = ",;|]，、\n".contains(character) || character == '[' && word.is_empty() && words.is_empty();
        match character {
            _ if in_comment => continue,
            '(' => {
                // `Bash (git *)` is one entry. Read as two entries, the first would grant all of Bash.
                if word.is_empty() {
                    word = words.pop().or_else(|| items.last_mut().and_then(Vec::pop)).unwrap_or_default();
                }
                depth += 1;
            }
            ')' => depth = depth.checked_sub(1)?,
            _ if depth == 0 && (ends_item || character.is_whitespace()) => {
                let ended = std::mem::take(&mut word);
                // YAML folds a numbered list into one line, so its numbers can stand anywhere.
                let is_number = ended.strip_suffix('.').is_some_and(|number| number.parse::<u8>().is_ok());
                if !ended.is_empty() && !is_number && !is_among("and &", &ended) {
                    words.push(ended);
                }
                if ends_item && !words.is_empty() {
                    let marks = usize::from(words.len() > 1 && is_among("* + •", &words[0]));
                    items.push(words.drain(..).skip(marks).collect());
                }
                continue;
            }
            _ => {}
        }
        word.push(character);
    }
    if depth == 0 { Some(items) } else { None }
}

fn bare_entries(items: Vec<Vec<String>>) -> Vec<String> {
    items.iter().flatten().map(|word| bare(word)).filter(|entry| !entry.is_empty()).map(String::from).collect()
}

fn bare(word: &str) -> &str {
    word.trim_matches(QUOTES).trim_start_matches('-').trim_end_matches('.')
}

/// Whether the entry is a word that people write for `*`.
pub fn means_all(entry: &str) -> bool {
    is_among("all everything inherit", entry)
}

/// Whether an entry is about a tool that brood has, or that a server may have.
pub fn is_supported(entry: &str) -> bool {
    entry.to_ascii_lowercase().starts_with("mcp__") || TOOL_NAMES.iter().any(|tool| covers(entry, tool))
}

/// Splits an entry such as `Bash(git *)` into the tool's canonical name and the scope in the parentheses.
pub fn parts(entry: &str) -> (&str, Option<&str>) {
    let (name, scope) = entry.split_once('(').map_or((entry, None), |(name, rest)| (name, Some(rest)));
    let scope = scope.map(|rest| rest.strip_suffix(')').unwrap_or(rest).trim());
    (canonical_name(name).unwrap_or(name), scope.filter(|scope| *scope != "*"))
}

/// The canonical name of one of brood's tools, given its name in any letter case or its former name.
pub fn canonical_name(name: &str) -> Option<&'static str> {
    let name = if name.eq_ignore_ascii_case("Task") { "Agent" } else { name };
    TOOL_NAMES.into_iter().find(|tool| is_same_word(tool, name))
}

/// Whether this is a tool of Claude Code's that brood does not have.
pub fn is_unsupported(name: &str) -> bool {
    is_among(UNSUPPORTED_TOOLS, name)
}

/// Whether an entry is about this tool, in whole or in part.
pub fn covers(entry: &str, tool: &str) -> bool {
    let name = parts(entry).0.to_ascii_lowercase();
    let tool = canonical_name(tool).unwrap_or(tool).to_ascii_lowercase();
    if !name.starts_with("mcp__") {
        return means_all(&name) || name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start));
    }
    // A server's name reaches the model in the characters that the API accepts.
    let [name, tool] =
        [name, tool].map(|text| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-*".contains(c), "_"));
    matches_pattern(&name, &tool)
}

/// Whether an MCP tool's name matches a pattern. `*` matches any text, and a server's name matches all of its tools.
fn matches_pattern(pattern: &str, tool: &str) -> bool {
    let is_end = |rest: &str| rest.is_empty() || rest.starts_with("__");
    let mut pieces = pattern.split('*');
    let Some(rest) = tool.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return is_end(rest) };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.match_indices(last).any(|(at, _)| is_end(&rest[at + last.len()..])))
}
