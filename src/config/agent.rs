//! One agent definition, from a file's header or from `--agents`.

use std::path::PathBuf;

use super::{
    AgentServer, Hooks, MemoryScope,
    fields::{Fields, Schema},
    hooks, intent, servers,
    source::Source,
    tool_list, trust,
};
use crate::{
    protocol::Scope,
    session::{Budget, Mode, format},
};

pub(super) const SCHEMA: Schema = Schema {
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
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
const FAMILIES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];
const LONGEST_NAME: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct AgentDefinition {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub scope: Scope,
    pub path: Option<PathBuf>,
    /// As written; `None` for all tools. Ask [`Self::offers`] what it means.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// An alias, an id or `inherit`.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub max_turns: Option<u32>,
    pub background: bool,
    pub color: Option<String>,
    /// Never `BypassPermissions`, which a file cannot grant.
    pub permission_mode: Option<Mode>,
    pub isolation_worktree: bool,
    pub memory: Option<MemoryScope>,
    pub hooks: std::sync::Arc<Hooks>,
    /// The names of the skills to preload.
    pub skills: Vec<String>,
    pub mcp_servers: Vec<AgentServer>,
    pub initial_prompt: Option<String>,
    pub omit_claude_md: bool,
    pub budget: Budget,
    /// It can change nothing, through its shell either, whatever the rules allow.
    pub read_only: bool,
    /// It cannot be resumed. Only built-ins have this and the next.
    pub one_shot: bool,
    pub omit_git_status: bool,
    pub written_model: Option<String>,
    pub unknown_keys: Vec<String>,
}

impl AgentDefinition {
    /// Whether its own two lists leave it this tool, in whole or in part.
    pub fn offers(&self, tool: &str) -> bool {
        let is_listed = |tools: &Vec<String>| tools.iter().any(|entry| tool_list::names(entry, tool));
        self.tools.as_ref().is_none_or(is_listed) && !self.denies(tool)
    }

    /// Whether `disallowedTools` names this tool. As in Claude Code, `Bash(git push *)` there removes all of Bash.
    pub fn denies(&self, tool: &str) -> bool {
        self.disallowed_tools.iter().any(|entry| tool_list::names(entry, tool))
    }

    /// The types in `Agent(a, b)`; `None` if it is not limited to any.
    pub fn spawnable(&self) -> Option<Vec<String>> {
        let lists: Vec<_> = self.narrowed().filter(|(tool, _)| *tool == "Agent").map(|(_, types)| types).collect();
        (!lists.is_empty()).then(|| tool_list::split(&lists.join(",")).unwrap_or_default())
    }

    /// Entries of `tools` such as `Bash(git *)`. A tool named here may be used only for calls that one of them matches.
    pub fn scoped_rules(&self) -> Vec<String> {
        self.narrowed().filter(|(tool, _)| *tool != "Agent").map(|(tool, scope)| format!("{tool}({scope})")).collect()
    }

    /// What it has of this tool: the name, the entries that narrow it, or nothing.
    pub fn entries_for(&self, tool: &str) -> Vec<String> {
        let mut entries = self.scoped_rules();
        entries.retain(|rule| tool_list::names(rule, tool));
        match self.offers(tool) {
            false => Vec::new(),
            true if entries.is_empty() => vec![tool.into()],
            true => entries,
        }
    }

    /// The entries with parentheses, but for those whose tool is also listed whole.
    pub(super) fn narrowed(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = || self.tools.iter().flatten().map(|entry| tool_list::parts(entry));
        let whole: std::collections::HashSet<_> =
            entries().filter(|(_, scope)| scope.is_none()).map(|(tool, _)| tool).collect();
        entries().filter(move |(tool, _)| !whole.contains(tool)).filter_map(|(tool, scope)| Some((tool, scope?)))
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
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

/// `None` if the source has had an error: an agent does not run without a restriction that its author gave it.
pub(super) fn read(name: String, prompt: &str, fields: &Fields, source: &mut Source) -> Option<AgentDefinition> {
    let written_model = fields.text("model");
    let mut agent = AgentDefinition {
        name,
        description: fields.text("description").unwrap_or_default(),
        prompt: if prompt.is_empty() { fields.text("prompt").unwrap_or_default() } else { prompt.into() },
        scope: source.scope,
        path: (!matches!(source.scope, Scope::Flag | Scope::BuiltIn)).then(|| source.path.clone()),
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
        unknown_keys: fields.unknown.iter().map(|entry| entry.key.clone()).collect(),
        ..AgentDefinition::default()
    };
    let hooks = fields.get("hooks").map(|entry| hooks::read(entry, source)).unwrap_or_default();
    intent::check_tool_names(&agent, fields, source);
    intent::check_foreign_restrictions(fields, source);
    if source.failed {
        return None;
    }
    if agent.read_only {
        // Without Agent, as a subagent's shell would not be read-only.
        agent.disallowed_tools.extend(["Write", "Edit", "Agent"].map(String::from));
    }
    intent::check_read_only(&agent, &hooks, fields, source);
    if source.scope == Scope::Plugin {
        restrain_plugin_agent(&mut agent, fields, source);
        return Some(agent);
    }
    agent.hooks = hooks.of_agent().admitted(source).into();
    agent.mcp_servers = servers::of_agent(fields, source);
    agent.permission_mode = agent.permission_mode.filter(|mode| {
        if *mode == Mode::BypassPermissions {
            let message =
                "a file cannot grant bypassPermissions, so this is ignored; start the session in that mode instead";
            source.warn(fields.line("permissionMode"), message);
            return false;
        }
        !trust::is_looser(*mode, Mode::Default) || source.admits(&format!("work in {} mode", mode.name()))
    });
    Some(agent)
}

/// As in Claude Code, a plugin's agent brings no hooks or servers and loosens no mode.
fn restrain_plugin_agent(agent: &mut AgentDefinition, fields: &Fields, source: &mut Source) {
    agent.permission_mode = agent.permission_mode.filter(|mode| !trust::is_looser(*mode, Mode::Default));
    agent.initial_prompt = None;
    let keys = ["hooks", "mcpServers", "initialPrompt"]
        .into_iter()
        .chain(agent.permission_mode.is_none().then_some("permissionMode"));
    for key in keys.filter(|key| fields.value(key).is_some()) {
        source.warn(
            fields.line(key),
            format!("`{key}` is ignored in a plugin; copy the file to .claude/agents to use it"),
        );
    }
}

fn allow_list(fields: &Fields, source: &mut Source) -> Option<Vec<String>> {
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

pub(super) fn model(fields: &Fields, source: &mut Source) -> Option<String> {
    let written = fields.text("model")?;
    let lower = written.to_lowercase();
    if lower == "inherit" || FAMILIES.contains(&lower.as_str()) {
        return Some(lower);
    }
    if !written.contains(char::is_whitespace) {
        return Some(written);
    }
    // A display name such as `Claude Sonnet 4.5`, which the API would refuse.
    let used = FAMILIES.into_iter().find(|family| lower.contains(family)).unwrap_or("inherit");
    let shown = format::excerpt(&written, 60);
    source.warn(
        fields.line("model"),
        format!("`{shown}` is not a model's id, so `{used}` is used; write an alias or an id"),
    );
    Some(used.into())
}

pub(super) fn effort(fields: &Fields, key: &str, source: &mut Source) -> Option<String> {
    fields.choice(key, &EFFORTS, source).map(String::from)
}

pub(super) fn mode(fields: &Fields, key: &str, source: &mut Source) -> Option<Mode> {
    let must = "one of default, acceptEdits, plan, dontAsk, auto, bypassPermissions";
    fields.parse(key, must, source, |text| text.replace(' ', "").parse().ok())
}
