//! One agent definition, from a file's header or from `--agents`.

use std::path::PathBuf;

use super::{
    AgentServer, Hooks, MemoryScope,
    fields::{self, Fields, Schema},
    hooks, servers,
    source::Source,
    tool_list, trust,
};
use crate::session::{Budget, Mode, Scope, TOOL_NAMES, format};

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
        ("deniedTools", "disallowedTools"),
        ("denyTools", "disallowedTools"),
        ("disabledTools", "disallowedTools"),
        ("blockedTools", "disallowedTools"),
        ("forbiddenTools", "disallowedTools"),
        ("excludeTools", "disallowedTools"),
        ("excludedTools", "disallowedTools"),
        ("disallowed", "disallowedTools"),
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
    /// It can change nothing, through its shell either, whatever the rules allow. Only built-ins have these three.
    pub read_only: bool,
    /// It cannot be resumed.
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

    /// The entries with parentheses, but for those whose tool is also listed whole.
    fn narrowed(&self) -> impl Iterator<Item = (&str, &str)> {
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
        disallowed_tools: fields.list("disallowedTools", source).unwrap_or_default(),
        model: model(fields, source),
        effort: effort(fields, "effort", source),
        max_turns: fields.count("maxTurns", source).map(|turns| turns.try_into().unwrap_or(u32::MAX)),
        background: fields.flag("background", source).unwrap_or(false),
        color: fields.text("color").map(|color| color.to_lowercase()),
        permission_mode: mode(fields, "permissionMode", source),
        isolation_worktree: fields.choice("isolation", &["worktree", "none", "false"], source) == Some("worktree"),
        memory: fields.parse("memory", "user, project or local", source, MemoryScope::named),
        skills: fields.list("skills", source).unwrap_or_default(),
        initial_prompt: fields.text("initialPrompt"),
        omit_claude_md: fields.flag("omitClaudeMd", source).unwrap_or(false),
        budget: Budget {
            usd: fields.parse("maxBudgetUsd", "an amount of dollars such as 2.50", source, |text| {
                text.trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0)
            }),
            tokens: fields.count("maxBudgetTokens", source),
        },
        written_model,
        unknown_keys: fields.unknown.clone(),
        ..AgentDefinition::default()
    };
    let hooks = fields.get("hooks").map(|entry| hooks::read(entry, source)).unwrap_or_default();
    check_tool_names(&agent, fields, source);
    if source.failed {
        return None;
    }
    check_read_only(&agent, &hooks, fields, source);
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
    let tools = fields.list(key, source)?;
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

fn check_tool_names(agent: &AgentDefinition, fields: &Fields, source: &mut Source) {
    let line = fields.line("tools").or(fields.line("allowedTools"));
    let unknown: Vec<_> = agent.tools.iter().flatten().filter_map(|entry| unknown_tool(entry)).collect();
    if !unknown.is_empty() {
        let describe = |(name, meant): &(&str, Option<&str>)| match meant {
            Some(meant) => format!("`{name}` (did you mean `{meant}`?)"),
            None => format!("`{name}`"),
        };
        let names: Vec<_> =
            unknown.iter().take(12).map(describe).chain((unknown.len() > 12).then(|| "…".into())).collect();
        source.warn(line, format!("unknown in `tools`, and so left out: {}; remove or correct each", names.join(", ")));
    }
    check_denied_names(&agent.disallowed_tools, "disallowedTools", fields, source);
}

/// A misspelt name in a deny list would leave the agent the very tool that its author meant to take away.
pub(super) fn check_denied_names(entries: &[String], key: &str, fields: &Fields, source: &mut Source) {
    for (name, meant) in entries.iter().filter_map(|entry| unknown_tool(entry)) {
        match meant {
            Some(meant) => {
                source.error(fields.line(key), format!("`{name}` in `{key}` is not a tool; did you mean `{meant}`?"))
            }
            None if tool_list::is_absent(name) => {}
            None => source.warn(
                fields.line(key),
                format!("`{name}` in `{key}` is unknown, and denies nothing; remove or correct it"),
            ),
        }
    }
}

/// The name in an entry that matches no tool, and the tool it may be a slip for.
fn unknown_tool(entry: &str) -> Option<(&str, Option<&'static str>)> {
    let name = tool_list::parts(entry).0;
    if name.to_ascii_lowercase().starts_with("mcp__") || TOOL_NAMES.iter().any(|tool| tool_list::names(entry, tool)) {
        return None;
    }
    Some((name, fields::misspelt(name, TOOL_NAMES).filter(|_| !tool_list::is_absent(name))))
}

fn check_read_only(agent: &AgentDefinition, hooks: &Hooks, fields: &Fields, source: &mut Source) {
    let is_guarded =
        source.scope == Scope::BuiltIn || agent.permission_mode == Some(Mode::Plan) || hooks.guards_tools();
    if agent.offers("Write") || agent.offers("Edit") || is_guarded {
        return;
    }
    let by_shell = agent.offers("Bash") && !agent.narrowed().any(|(tool, _)| tool == "Bash");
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
