//! Reads an agent's definition from the header of its file, or from `--agents`.

use super::{
    definition::{AgentDefinition, MemoryScope},
    lint,
};
use crate::{
    config::{
        parse::{
            fields::Fields,
            loader::ConfigSource,
            schema::Schema,
            shared_keys::{effort, mode, model},
        },
        settings::{hooks, servers},
        trust,
    },
    protocol::Scope,
    session::{Budget, Mode, format},
};

pub const SCHEMA: Schema = Schema {
    restricting: &[
        "tools",
        "allowedTools",
        "disallowedTools",
        "permissionMode",
        "maxTurns",
        "isolation",
        "hooks",
        "maxBudgetUsd",
        "maxBudgetTokens",
        "readonly",
    ],
    other: &[
        "name",
        "description",
        "prompt",
        "model",
        "effort",
        "background",
        "color",
        "memory",
        "skills",
        "mcpServers",
        "initialPrompt",
        "omitClaudeMd",
    ],
    mistaken: &[
        ("deny denied denyTools deniedTools toolsDenied disallow disallowed toolsDisallowed", "disallowedTools"),
        ("disableTools disabledTools blockTools blockedTools bannedTools forbiddenTools", "disallowedTools"),
        ("excludeTools excludedTools restrictedTools prohibitedTools notAllowedTools", "disallowedTools"),
        ("toolList toolset toolsAllowed availableTools enabledTools permittedTools", "tools"),
        ("turnLimit maximumTurns", "maxTurns"),
        ("maxBudget", "maxBudgetUsd"),
    ],
};

const LONGEST_NAME: usize = 256;

/// Checks that a name can be an agent's. The error is the message for the user.
pub fn check_name(name: &str) -> Result<(), String> {
    let fault = match name {
        "" => "it is empty",
        _ if name.chars().count() > LONGEST_NAME => "it is longer than 256 characters",
        _ if name.starts_with('-') => "it starts with `-`",
        _ if name.contains(':') => "it holds a `:`, which is kept for plugins",
        _ if name.contains(char::is_control) => "it holds a line break or another control character",
        "fork" => "`fork` is kept for forks",
        _ => return Ok(()),
    };
    Err(format!("`{}` cannot name an agent, as {fault}; use one such as `code-reviewer`", format::excerpt(name, 60)))
}

/// Reads one definition. Returns `None` if the source has had an error, because an agent must not run without a
/// restriction that its author gave it.
pub fn read(name: String, prompt: &str, fields: &Fields, source: &mut ConfigSource) -> Option<AgentDefinition> {
    let written_model = fields.text("model");
    let mut agent = AgentDefinition {
        name,
        description: fields.text("description").unwrap_or_default(),
        prompt: if prompt.is_empty() { fields.text("prompt").unwrap_or_default() } else { prompt.into() },
        scope: source.scope,
        path: if matches!(source.scope, Scope::Flag | Scope::BuiltIn) { None } else { Some(source.path.clone()) },
        tools: allow_list(fields, source),
        disallowed_tools: fields.tools("disallowedTools", source).unwrap_or_default(),
        model: model(fields, source),
        effort: effort(fields, "effort", source),
        max_turns: fields.count("maxTurns", source).map(|turns| turns.try_into().unwrap_or(u32::MAX)),
        background: fields.flag("background", source).unwrap_or(false),
        color: fields.text("color").map(|color| color.to_lowercase()),
        permission_mode: mode(fields, "permissionMode", source),
        isolation_worktree: fields.choice("isolation", &["worktree", "none", "false"], source) == Some("worktree"),
        memory: fields.parse("memory", "user, project or local", source, MemoryScope::named),
        skills: fields.names("skills", source),
        initial_prompt: fields.text("initialPrompt"),
        omit_claude_md: fields.flag("omitClaudeMd", source).unwrap_or(false),
        budget: Budget {
            usd: fields.parse("maxBudgetUsd", "an amount of dollars such as 2.50", source, |text| {
                text.trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0)
            }),
            tokens: fields.count("maxBudgetTokens", source),
        },
        written_model,
        read_only: fields.flag("readonly", source).unwrap_or(false),
        unknown_keys: fields.unknown().iter().map(|entry| entry.key.clone()).collect(),
        ..AgentDefinition::default()
    };
    let hooks = fields.get("hooks").map(|entry| hooks::read(entry, source)).unwrap_or_default();
    lint::check_tool_names(&agent, fields, source);
    lint::check_foreign_restrictions(fields, source);
    if source.failed {
        return None;
    }
    if agent.read_only {
        // The Agent tool is taken away too, because a subagent's shell would not be read-only.
        agent.disallowed_tools.extend(["Write", "Edit", "Agent"].map(String::from));
    }
    lint::check_read_only(&agent, &hooks, fields, source);
    if source.scope == Scope::Plugin {
        restrict_plugin_agent(&mut agent, fields, source);
        return Some(agent);
    }
    agent.hooks = hooks.of_agent().admitted(source).into();
    agent.mcp_servers = servers::of_agent(fields, source);
    // An initial prompt starts a billed turn before the user has typed anything.
    if let Some(prompt) = &agent.initial_prompt
        && !source.admits(&format!("send {} when it is the main agent", trust::quote(prompt)))
    {
        agent.initial_prompt = None;
    }
    agent.permission_mode = agent.permission_mode.filter(|mode| {
        if *mode == Mode::BypassPermissions {
            let message =
                "a file cannot grant bypassPermissions, so this is ignored; start the session in that mode instead";
            source.warn(fields.line("permissionMode"), message);
            return false;
        }
        !mode.is_looser_than(Mode::Default) || source.admits(&format!("work in {} mode", mode.name()))
    });
    Some(agent)
}

/// As in Claude Code, a plugin's agent brings no hooks or servers and loosens no mode.
fn restrict_plugin_agent(agent: &mut AgentDefinition, fields: &Fields, source: &mut ConfigSource) {
    agent.permission_mode = agent.permission_mode.filter(|mode| !mode.is_looser_than(Mode::Default));
    agent.initial_prompt = None;
    let mut keys = vec!["hooks", "mcpServers", "initialPrompt"];
    if agent.permission_mode.is_none() {
        keys.push("permissionMode");
    }
    for key in keys.into_iter().filter(|key| fields.value(key).is_some()) {
        source.warn(
            fields.line(key),
            format!("`{key}` is ignored in a plugin; copy the file to .claude/agents to use it"),
        );
    }
}

/// Reads `tools`, or `allowedTools` in its place. `None` stands for all tools.
fn allow_list(fields: &Fields, source: &mut ConfigSource) -> Option<Vec<String>> {
    let key = if fields.get("tools").is_some() { "tools" } else { "allowedTools" };
    if let Some(entry) = fields.get("allowedTools") {
        let effect =
            if key == "tools" { "`tools` is used instead; remove it" } else { "here it works as `tools`; write that" };
        source.warn(entry.line, format!("Claude Code ignores `{}` in an agent file, and {effect}", entry.key));
    }
    // In JSON, null is how a program says that it has no list.
    if source.scope == Scope::Flag && fields.value(key).is_none() {
        return None;
    }
    let tools = fields.tools(key, source)?;
    if fields.text(key).is_none() {
        source.warn(
            fields.line(key),
            format!("`{key}` is blank, so the agent has no tools; remove the line to give it all"),
        );
    }
    Some(tools)
}
