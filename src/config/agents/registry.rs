//! Every agent definition from every scope, and which one each name stands for.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{built_in, definition::AgentDefinition, header, runs};
use crate::{
    config::{
        environment::{Environment, Flags},
        parse::{
            disk::{self, MIB},
            fields::Fields,
            frontmatter,
            loader::{ConfigSource, Loader},
            tool_list,
        },
        settings::{layers::Settings, plugins::Plugin, servers::AgentServer, transport::ServerConfig},
        skills::skill::{self, Skill},
        trust::quote,
    },
    protocol::{AgentListing, Scope},
    session::{Tool, estimate_tokens, format},
};

const MOST_DESCRIPTION_TOKENS: u64 = 15_000;
/// Tools that only the main conversation has.
const MAIN_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

#[derive(Clone, Debug, Default)]
pub struct AgentRegistry {
    /// The definitions in order of precedence, each with the path or flag of the definition that shadows it, if any
    /// does.
    definitions: Vec<(Arc<AgentDefinition>, Option<String>)>,
}

impl AgentRegistry {
    /// The definition that each name stands for.
    pub fn unshadowed(&self) -> impl Iterator<Item = &Arc<AgentDefinition>> {
        self.definitions.iter().filter(|(_, shadow)| shadow.is_none()).map(|(agent, _)| agent)
    }

    /// Finds an agent by its exact name or, failing that, by its name in any letter case.
    pub fn find(&self, name: &str) -> Option<&Arc<AgentDefinition>> {
        let name = name.trim();
        let exact = self.unshadowed().find(|agent| agent.name == name);
        exact.or_else(|| self.unshadowed().find(|agent| agent.name.eq_ignore_ascii_case(name)))
    }

    /// Every definition as the screen lists it, including the shadowed ones.
    pub fn listings(
        &self,
        environment: &Environment,
        settings: &Settings,
        servers: &[ServerConfig],
    ) -> Vec<AgentListing> {
        let listing = |(agent, shadowed_by): &(Arc<AgentDefinition>, Option<String>)| {
            let runs = runs::agent_runs(environment, agent);
            AgentListing {
                name: agent.name.clone(),
                scope: agent.scope,
                path: agent.path.as_ref().map(|path| path.display().to_string()),
                description: agent.description.clone(),
                tools: agent.tools.clone(),
                model: agent.written_model.clone(),
                effective_tools: effective_tools(agent, settings, servers),
                description_tokens: estimate_tokens(&agent.description),
                shadowed_by: shadowed_by.clone(),
                unknown_keys: agent.unknown_keys.clone(),
                runs: runs.map_or(0, |(count, _)| count),
                last_used: runs.map(|(_, last)| last),
            }
        };
        self.definitions.iter().map(listing).collect()
    }
}

/// The tools that an agent gets as a subagent. A server's tools are known only once it runs, so they appear as
/// patterns.
fn effective_tools(agent: &AgentDefinition, settings: &Settings, servers: &[ServerConfig]) -> Vec<String> {
    let own = Tool::ALL.into_iter().filter(|tool| !tool.is_for_tasks()).map(Tool::name);
    let own = own.filter(|tool| !MAIN_TOOLS.contains(tool));
    let mut tools: Vec<_> = own.flat_map(|tool| agent.entries_for(tool)).collect();
    let for_memory = ["Read", "Write", "Edit"].into_iter().filter(|tool| agent.memory.is_some() && !agent.offers(tool));
    tools.extend(for_memory.map(|tool| format!("{tool}(its memory folder)")));
    let own = agent.mcp_servers.iter().filter_map(|server| match server {
        AgentServer::Inline(server) => Some(server),
        AgentServer::Named(_) => None,
    });
    for server in servers.iter().chain(own) {
        let all = format!("mcp__{}__*", server.name);
        let single = agent.tools.iter().flatten().filter(|entry| tool_list::covers(&all, entry) && agent.offers(entry));
        tools.extend(if agent.offers(&all) { vec![all.clone()] } else { single.cloned().collect() });
    }
    let denied = settings.rules.deny.iter().map(|rule| rule.text.as_str());
    let denied_whole: Vec<_> = denied.filter(|rule| tool_list::parts(rule).1.is_none()).collect();
    tools.retain(|tool| !denied_whole.iter().any(|rule| tool_list::covers(rule, tool_list::parts(tool).0)));
    tools
}

/// What a file turned out to be.
enum ParsedAgent {
    /// A valid definition, and the line of its `name` key.
    Agent(Box<AgentDefinition>, Option<usize>),
    /// A definition of this name that has an error.
    Refused(String),
    /// The file does not define an agent.
    Nothing,
}

struct RegistryBuilder<'a> {
    registry: AgentRegistry,
    /// Each name in use, with the path or flag that has it.
    taken: HashMap<String, String>,
    settings: &'a Settings,
    skills: &'a [Arc<Skill>],
    servers: &'a [ServerConfig],
}

/// A registry of the built-in agents alone.
pub fn built_in(loader: &mut Loader) -> AgentRegistry {
    AgentRegistry { definitions: built_in::agents(loader).into_iter().map(|agent| (Arc::new(agent), None)).collect() }
}

/// Loads the definitions of every scope, from the highest precedence to the lowest: managed, `--agents`, project, user,
/// plugins and built-in.
pub fn load(
    loader: &mut Loader,
    flags: &Flags,
    settings: &Settings,
    plugins: &[Plugin],
    skills: &[Arc<Skill>],
    servers: &[ServerConfig],
) -> AgentRegistry {
    let mut builder =
        RegistryBuilder { registry: AgentRegistry::default(), taken: HashMap::new(), settings, skills, servers };
    let environment = loader.environment.clone();
    builder.add_tree(loader, &environment.managed_dir.join(".claude/agents"), Scope::Managed, None);
    if let Some(json) = &flags.agents {
        builder.add_flag(loader, json);
    }
    for folder in environment.project_folders(flags) {
        builder.add_tree(loader, &folder.join("agents"), Scope::Project, None);
    }
    builder.add_tree(loader, &environment.claude_dir.join("agents"), Scope::User, None);
    for plugin in plugins {
        for path in &plugin.agents {
            builder.add_tree(loader, path, Scope::Plugin, Some(plugin));
        }
    }
    for agent in built_in::agents(loader) {
        builder.add(agent, "built-in".into());
    }
    withhold_initial_prompt(&mut builder.registry, settings, loader);
    check_size(&builder.registry, loader);
    builder.registry
}

impl RegistryBuilder<'_> {
    fn add(&mut self, mut agent: AgentDefinition, origin: String) {
        if !self.settings.auto_memory {
            agent.memory = None;
        }
        if !self.settings.runs_hooks_of(agent.scope) {
            agent.hooks = Arc::default();
        }
        let shadow = self.taken.get(&agent.name).cloned();
        self.taken.entry(agent.name.clone()).or_insert(origin);
        self.registry.definitions.push((Arc::new(agent), shadow));
    }

    /// Reserves the name of a definition that has an error. Otherwise a less restricted definition from a lower scope
    /// would run in its place.
    fn refuse(&mut self, name: String, origin: &str) {
        self.taken.entry(name).or_insert_with(|| format!("{origin}, which has an error"));
    }

    /// Adds the agent files at any depth under a folder.
    fn add_tree(&mut self, loader: &mut Loader, folder: &Path, scope: Scope, plugin: Option<&Plugin>) {
        let mut in_tree: HashMap<String, PathBuf> = HashMap::new();
        let mut refused = Vec::new();
        for path in loader.markdown_under(folder, scope) {
            if is_documentation(&path) {
                continue;
            }
            let mut source = loader.source(&path, scope);
            let prefix = plugin.map(|plugin| format!("{}:{}", plugin.name, disk::namespace(folder, &path)));
            match self.read_file(&mut source, prefix) {
                ParsedAgent::Agent(mut agent, line) => {
                    if let Some(plugin) = plugin {
                        agent.prompt = plugin.expand(&agent.prompt);
                    }
                    let first = in_tree.entry(agent.name.clone()).or_insert_with(|| path.clone());
                    if *first != path {
                        let message = format!(
                            "the name `{}` is used twice, and {} wins; rename one",
                            agent.name,
                            first.display()
                        );
                        source.warn(line, message);
                    }
                    self.add(*agent, path.display().to_string());
                }
                ParsedAgent::Refused(name) => refused.push((name, path)),
                ParsedAgent::Nothing => {}
            }
        }
        for (name, path) in refused {
            self.refuse(name, &path.display().to_string());
        }
    }

    /// Reads one file. `prefix` is what a plugin puts before the agent's name.
    fn read_file(&self, source: &mut ConfigSource, prefix: Option<String>) -> ParsedAgent {
        source.consequence = "the agent is not loaded: ";
        let stem = disk::stem(&source.path);
        // Where the header cannot be read, the file's name is the best guess at the agent's.
        let unreadable = ParsedAgent::Refused(format!("{}{stem}", prefix.as_deref().unwrap_or_default()));
        let Some(text) = source.read(MIB) else { return if source.failed { unreadable } else { ParsedAgent::Nothing } };
        let document = match frontmatter::parse(&text, &header::SCHEMA) {
            Ok(document) => document,
            Err(malformed) => {
                source.error(Some(malformed.line), malformed.message);
                return unreadable;
            }
        };
        let Some(entries) = document.entries else { return ParsedAgent::Nothing };
        let has = |key| entries.iter().any(|entry| header::SCHEMA.key(&entry.key) == Some(key));
        if !has("name") && !has("description") && !has("tools") {
            return ParsedAgent::Nothing;
        }
        if document.line > 1 {
            let message = "Claude Code would ignore this file, as `---` is not its first line; remove what is above it";
            source.warn(Some(document.line), message);
        }
        let fields = Fields::new(entries, &header::SCHEMA, source);
        // A plugin's agent may go by its file's name.
        let fallback = if prefix.is_some() { Some(stem.clone()) } else { None };
        let Some(name) = fields.text("name").or(fallback) else {
            source.warn(
                Some(document.line),
                format!("without a `name` this is not loaded as an agent; add `name: {stem}`"),
            );
            return ParsedAgent::Nothing;
        };
        self.define(prefix, name, document.body, &fields, source)
    }

    fn define(
        &self,
        prefix: Option<String>,
        name: String,
        prompt: &str,
        fields: &Fields,
        source: &mut ConfigSource,
    ) -> ParsedAgent {
        if let Err(message) = header::check_name(&name) {
            source.error(fields.line("name"), message);
            return ParsedAgent::Nothing;
        }
        if fields.text("description").is_none() && prefix.is_none() {
            source
                .error(fields.line("name"), format!("`{name}` has no `description`; add one that says when to use it"));
            return ParsedAgent::Refused(name);
        }
        let name = prefix.unwrap_or_default() + &name;
        let Some(mut agent) = header::read(name.clone(), prompt, fields, source) else {
            return ParsedAgent::Refused(name);
        };
        self.resolve_references(&mut agent, fields, source);
        ParsedAgent::Agent(Box::new(agent), fields.line("name"))
    }

    /// Checks that the skills and servers that an agent names exist, and drops the skills that cannot be preloaded.
    fn resolve_references(&self, agent: &mut AgentDefinition, fields: &Fields, source: &mut ConfigSource) {
        let plugin = agent.name.split_once(':').map(|(plugin, _)| plugin);
        let mut resolve = |name: &String| {
            let own = plugin.and_then(|plugin| skill::find(self.skills, &format!("{plugin}:{name}")));
            let fault = match own.or_else(|| skill::find(self.skills, name)) {
                Some(skill) if skill.model_invocable => return Some(skill.name.clone()),
                Some(_) => "it has `disable-model-invocation`; remove that, or the name here",
                None => "there is no such skill; add it under .claude/skills, or correct the name",
            };
            source.warn(fields.line("skills"), format!("`{name}` is not preloaded, as {fault}"));
            None
        };
        agent.skills = agent.skills.iter().filter_map(&mut resolve).collect();
        for server in &agent.mcp_servers {
            // While anything waits for trust, a missing server may be one of those things, so it is not reported.
            if let AgentServer::Named(name) = server
                && source.loader.untrusted.is_empty()
                && !self.servers.iter().any(|server| server.name == *name)
            {
                source.warn(fields.line("mcpServers"), format!("no MCP server is named `{name}`; add it to .mcp.json"));
            }
        }
    }

    fn add_flag(&mut self, loader: &mut Loader, json: &str) {
        let mut source = loader.source("--agents", Scope::Flag);
        for (name, definition) in source.flag_json(json).unwrap_or_default() {
            source.failed = false;
            let Value::Object(object) = definition else {
                source.error(
                    None,
                    format!(r#"`{name}` must be an object such as {{"description": "…", "prompt": "…"}}"#),
                );
                continue;
            };
            let fields = Fields::from_json(object, &header::SCHEMA, &mut source);
            match self.define(None, name.trim().into(), "", &fields, &mut source) {
                ParsedAgent::Agent(agent, _) => self.add(*agent, "--agents".into()),
                ParsedAgent::Refused(name) => self.refuse(name, "--agents"),
                ParsedAgent::Nothing => {}
            }
        }
    }
}

/// Whether a file is a README, which is skipped without any warning. A README with a `name` and a `description` is an
/// agent all the same.
fn is_documentation(path: &Path) -> bool {
    let is_agent = || {
        let text = disk::read_text(path, MIB).ok()??;
        let entries = frontmatter::parse(&text, &header::SCHEMA).ok()?.entries?;
        Some(["name", "description"].into_iter().all(|key| entries.iter().any(|entry| entry.key == key)))
    };
    disk::is_readme(path) && is_agent() != Some(true)
}

/// Warns if the descriptions, which are sent with every request that can delegate, have grown too long together.
fn check_size(registry: &AgentRegistry, loader: &mut Loader) {
    let custom = || registry.unshadowed().filter(|agent| agent.scope != Scope::BuiltIn);
    let total: u64 = custom().map(|agent| estimate_tokens(&agent.description)).sum();
    if total > MOST_DESCRIPTION_TOKENS
        && let Some(longest) = custom().max_by_key(|agent| agent.description.len())
    {
        let message = format!(
            "agent descriptions total about {} tokens, over 15,000, and every request that can delegate pays for them; \
             remove agents or shorten descriptions, of which this is the longest",
            format::tokens(total)
        );
        loader.source(longest.path.clone().unwrap_or("--agents".into()), longest.scope).notice(None, message);
    }
}

/// Takes the initial prompt from the agent that a project's settings choose, until the user trusts that choice. The
/// project could otherwise start a turn by naming one of the user's agents.
fn withhold_initial_prompt(registry: &mut AgentRegistry, settings: &Settings, loader: &mut Loader) {
    let Some(file) = &settings.agent_chosen_by else { return };
    let Some(chosen) = settings.agent.as_ref().and_then(|name| registry.find(name)).cloned() else { return };
    // The prompt of a project's own agent has been checked for trust already.
    if chosen.initial_prompt.is_none() || chosen.scope == Scope::Project {
        return;
    }
    if loader.source(file, Scope::Project).admits(&format!("send the initial prompt of {}", quote(&chosen.name))) {
        return;
    }
    for (agent, _) in &mut registry.definitions {
        if Arc::ptr_eq(agent, &chosen) {
            Arc::make_mut(agent).initial_prompt = None;
        }
    }
}
