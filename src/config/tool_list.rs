//! Lists of tools, as agent files, skills and flags write them.

use crate::session::TOOL_NAMES;

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
/// Tools of Claude Code's, past and present, that brood does not have.
const ABSENT_TOOLS: &str = "Artifact BashOutput CronCreate CronDelete CronList EnterPlanMode EnterWorktree ExitWorktree \
    KillBash KillShell LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit NotebookEdit NotebookRead PowerShell \
    ReadMcpResourceTool SlashCommand TaskCreate TaskGet TaskList TaskOutput TaskUpdate TodoRead ToolSearch Workflow";

/// Splits at commas, spaces and list marks outside parentheses. `None` if the parentheses do not balance.
pub(super) fn split(text: &str) -> Option<Vec<String>> {
    let mut entries = vec![String::new()];
    let mut depth = 0_usize;
    let mut in_comment = false;
    for character in text.chars() {
        let is_between = entries.last().is_some_and(String::is_empty);
        in_comment = character != '\n' && (in_comment || character == '#' && is_between);
        if in_comment {
            continue;
        }
        if depth == 0 && (character.is_whitespace() || matches!(character, ',' | ';' | '|' | '[' | ']' | '，' | '、'))
        {
            entries.extend((!is_between).then(String::new));
            continue;
        }
        // `Bash (git *)` is one entry. As two, the first would grant all of Bash.
        if character == '(' && is_between && entries.len() > 1 {
            entries.pop();
        }
        match character {
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1)?,
            _ => {}
        }
        entries.last_mut()?.push(if character == '\u{a0}' { ' ' } else { character });
    }
    let bare = entries.iter().map(|entry| entry.trim_matches(QUOTES).trim_start_matches('-').trim_end_matches('.'));
    (depth == 0).then(|| bare.filter(|entry| !entry.is_empty()).map(String::from).collect())
}

/// An entry's tool, under our name for it, and what the parentheses narrow it to.
pub(super) fn parts(entry: &str) -> (&str, Option<&str>) {
    let (name, scope) = entry.split_once('(').map_or((entry, None), |(name, rest)| (name, Some(rest)));
    let scope = scope.map(|rest| rest.strip_suffix(')').unwrap_or(rest).trim());
    (own_name(name).unwrap_or(name), scope.filter(|scope| *scope != "*"))
}

/// The name of one of our own tools, from any letter case or its old name.
pub(super) fn own_name(name: &str) -> Option<&'static str> {
    let name = if name.eq_ignore_ascii_case("Task") { "Agent" } else { name };
    TOOL_NAMES.into_iter().find(|tool| super::fields::is_same_word(tool, name))
}

pub(super) fn is_absent(name: &str) -> bool {
    ABSENT_TOOLS.split_whitespace().any(|tool| tool.eq_ignore_ascii_case(name))
}

/// Whether an entry is about this tool, in whole or in part.
pub(super) fn names(entry: &str, tool: &str) -> bool {
    let (name, tool) = (parts(entry).0.to_ascii_lowercase(), own_name(tool).unwrap_or(tool).to_ascii_lowercase());
    match name.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix),
        None => tool
            .strip_prefix(&name)
            .is_some_and(|rest| rest.is_empty() || name.starts_with("mcp__") && rest.starts_with("__")),
    }
}
