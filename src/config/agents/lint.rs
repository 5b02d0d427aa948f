//! Finds the places where a valid file would still give an agent other powers than its author meant.

use super::definition::AgentDefinition;
use crate::{
    config::{
        parse::{
            fields::Fields,
            loader::ConfigSource,
            tool_list,
            tool_names::{check_denied_names, unknown_tool},
        },
        settings::hooks::Hooks,
        spelling,
    },
    protocol::Scope,
    session::Mode,
};

/// Restrictions as other programs' agent files write them: the keys, a word in the value, and what to write here.
const FOREIGN_RESTRICTIONS: [(&str, &str, &str); 3] = [
    ("permission permissions", "deny", "name the tools in `disallowedTools`, or put deny rules in the settings"),
    ("permission permissions mode", "plan", "write `permissionMode: plan`"),
    ("worktree useWorktree isolate isolated", "true worktree", "write `isolation: worktree`"),
];

/// Tools of Claude Code's, and the tool that does their work here. An agent that has that tool loses nothing.
const REPLACEMENTS: [(&str, &str); 6] = [
    ("MultiEdit NotebookEdit", "Edit"),
    ("NotebookRead", "Read"),
    ("LS", "Glob"),
    ("LS BashOutput KillBash KillShell", "Bash"),
    ("TodoRead", "TodoWrite"),
    ("SlashCommand", "Skill"),
];

/// Words in a name or a description which show that the agent's work is to run things.
const SHELL_WORK: &str = "run runs runner running execute executes executor build builds deploy deploys deployment \
    commit commits install installs release releases debug debugs debugger devops docker kubernetes terraform shell \
    bash commands benchmark benchmarks";

/// Reports, as errors, the keys by which other programs restrict an agent and which would do nothing here.
pub fn check_foreign_restrictions(fields: &Fields, source: &mut ConfigSource) {
    for entry in fields.unknown() {
        let value = entry.value.to_string();
        let says = |words| value.split(['"', ' ']).any(|word| spelling::is_among(words, word));
        let is_meant =
            |(keys, words, _): &(&str, &'static str, &str)| spelling::is_one_of(keys, &entry.key) && says(words);
        if let Some((.., fix)) = FOREIGN_RESTRICTIONS.into_iter().find(is_meant) {
            source.error(entry.line, format!("`{}` is not a key, and would restrict nothing; {fix}", entry.key));
        }
    }
}

/// Reports the names in `tools` and `disallowedTools` that match no tool.
pub fn check_tool_names(agent: &AgentDefinition, fields: &Fields, source: &mut ConfigSource) {
    let line = fields.line("tools").or(fields.line("allowedTools"));
    let listed = agent.tools.iter().flatten().filter_map(|entry| unknown_tool(entry));
    let (mut lacking, unknown): (Vec<_>, Vec<_>) = listed.partition(|(name, _)| tool_list::is_unsupported(name));
    let is_replaced =
        |name: &str| REPLACEMENTS.iter().any(|(names, tool)| spelling::is_among(names, name) && agent.offers(tool));
    lacking.retain(|(name, _)| !is_replaced(name));
    if !lacking.is_empty() {
        let names: Vec<_> = lacking.iter().map(|(name, _)| format!("`{name}`")).collect();
        source.warn(line, format!("on brood's own engine this agent works without Claude Code's {}", names.join(", ")));
    }
    if let Some(word) = agent.tools.iter().flatten().find(|entry| tool_list::means_all(entry)) {
        source.warn(line, format!("`{word}` gives every tool here, but none in Claude Code; remove the line"));
    } else if !unknown.is_empty() {
        let describe = |(name, intended): &(&str, Option<&str>)| match intended {
            Some(intended) => format!("`{name}` (did you mean `{intended}`?)"),
            None => format!("`{name}`"),
        };
        let mut names: Vec<_> = unknown.iter().take(12).map(describe).collect();
        if unknown.len() > names.len() {
            names.push("…".into());
        }
        source.warn(line, format!("unknown in `tools`, and so left out: {}; remove or correct each", names.join(", ")));
    }
    check_denied_names(&agent.disallowed_tools, "disallowedTools", fields, source);
}

/// Warns if an agent has neither Write nor Edit, and so looks read-only, but can write through Bash or a subagent.
pub fn check_read_only(agent: &AgentDefinition, hooks: &Hooks, fields: &Fields, source: &mut ConfigSource) {
    let is_guarded = source.scope == Scope::BuiltIn
        || agent.read_only
        || agent.permission_mode == Some(Mode::Plan)
        || hooks.guards_tools();
    if agent.offers("Write") || agent.offers("Edit") || is_guarded {
        return;
    }
    let by_shell = agent.offers("Bash") && !needs_shell(agent) && !agent.narrowed().any(|(tool, _)| tool == "Bash");
    let by_child = agent.offers("Agent") && !["Write", "Edit", "Bash"].iter().all(|tool| agent.denies(tool));
    let (way, fix) = match (by_shell, by_child) {
        (true, true) => ("Bash and Agent", "remove them"),
        (true, false) => ("Bash", "remove it, or narrow it as in `Bash(git diff *)`"),
        (false, true) => ("Agent", "remove it, or add `disallowedTools: Write, Edit, Bash`, which binds its subagents"),
        (false, false) => return,
    };
    let message = format!("this agent looks read-only, but can still write through {way}; if it must not, {fix}");
    source.warn(fields.line("tools").or(fields.line("disallowedTools")), message);
}

/// Whether the agent is there to run commands, and its author has not said that it must change nothing.
fn needs_shell(agent: &AgentDefinition) -> bool {
    let purpose = format!("{} {}", agent.name, agent.description).to_lowercase();
    let is_meant_to_only_read =
        agent.denies("Write") || ["read-only", "read only", "readonly"].iter().any(|words| purpose.contains(words));
    !is_meant_to_only_read
        && purpose.split(|c: char| !c.is_alphabetic()).any(|word| spelling::is_among(SHELL_WORK, word))
}
