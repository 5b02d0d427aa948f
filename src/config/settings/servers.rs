//! Which MCP servers to start, and how.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Map, Value};

use super::{
    layers::Settings,
    plugins::Plugin,
    transport::{ServerConfig, Transport},
};
use crate::{
    config::{
        environment::Flags,
        parse::{
            disk::MIB,
            fields::{self, Fields},
            loader::{ConfigSource, Loader},
        },
        spelling,
        trust::quote,
    },
    protocol::Scope,
};

/// Claude Code keeps its own state in the user's file, which grows large.
const LARGEST_USER_FILE: u64 = 64 * MIB;

/// One item of an agent's `mcpServers`.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentServer {
    /// The name of one of the session's servers, whose connection the agent shares.
    Named(String),
    /// A server of the agent's own, which starts and ends with the agent.
    Inline(ServerConfig),
}

/// Finds the session's servers: in the flags, the user's entries for this project, `.mcp.json`, the user's own entries
/// and the plugins, in that order. Of two servers with one name, the first found wins.
pub fn load(loader: &mut Loader, flags: &Flags, settings: &Settings, plugins: &[Plugin]) -> Vec<ServerConfig> {
    let mut servers = Vec::new();
    for value in &flags.mcp_config {
        let mut source = loader.source("--mcp-config", Scope::Flag);
        let listed = source.flag_json(value).map(listed).unwrap_or_default();
        add(&mut servers, listed, &mut source);
    }
    let environment = &loader.environment;
    let user_folder =
        if environment.var("CLAUDE_CONFIG_DIR").is_some() { &environment.claude_dir } else { &environment.home };
    let user_path = user_folder.join(".claude.json");
    let mut folders = vec![environment.cwd.clone(), loader.root.clone()];
    folders.dedup();
    let mut user = UserFile::read(&mut loader.source(&user_path, Scope::User));
    let mut disabled = settings.disabled_servers.clone();
    let mut switched_off = Vec::new();
    for project in folders.iter().filter_map(|folder| user.projects.remove(folder.to_str()?)) {
        add(&mut servers, project.mcp_servers, &mut loader.source(&user_path, Scope::User));
        disabled.extend(project.disabled_mcpjson_servers);
        switched_off.extend(project.disabled_mcp_servers);
    }
    for folder in folders {
        let path = folder.join(".mcp.json");
        loader.watch_paths.push(path.clone());
        let mut source = loader.source(path, Scope::Project);
        let mut listed = source.read_json(MIB).map(listed).unwrap_or_default();
        listed.retain(|name, _| !disabled.contains(name) && !switched_off.contains(name));
        add(&mut servers, listed, &mut source);
    }
    add(&mut servers, user.mcp_servers, &mut loader.source(&user_path, Scope::User));
    for plugin in plugins {
        let vars = loader.environment.vars.clone();
        loader.environment.vars.extend(plugin.folders.clone());
        plugin.read_part(loader, "mcpServers", ".mcp.json", |object, source| {
            let named =
                listed(object).into_iter().map(|(name, entry)| (format!("plugin_{}_{name}", plugin.name), entry));
            add(&mut servers, named.collect(), source);
        });
        loader.environment.vars = vars;
    }
    servers.retain(|server| !switched_off.contains(&server.name));
    servers
}

/// The parts of `~/.claude.json` that are about servers. The rest is skipped without being built.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UserFile {
    mcp_servers: Map<String, Value>,
    disabled_mcp_servers: Vec<String>,
    disabled_mcpjson_servers: Vec<String>,
    projects: BTreeMap<String, UserFile>,
}

impl UserFile {
    fn read(source: &mut ConfigSource) -> Self {
        let Some(text) = source.read(LARGEST_USER_FILE).filter(|text| !text.trim().is_empty()) else {
            return Self::default();
        };
        serde_json::from_str(&text).unwrap_or_else(|error| {
            source.notice(Some(error.line()), format!("its MCP servers are left out, as it cannot be read: {error}"));
            Self::default()
        })
    }
}

/// The servers in a file, with or without the `mcpServers` object around them.
fn listed(mut file: Map<String, Value>) -> Map<String, Value> {
    file.retain(|key, _| !key.starts_with('$'));
    let key = file.keys().find(|key| spelling::is_same_word(key, "mcpServers") || *key == "servers").cloned();
    match key.and_then(|key| file.remove(&key)) {
        Some(Value::Object(servers)) => servers,
        Some(Value::Null) | None => file,
        Some(other) => Map::from_iter([("mcpServers".into(), other)]),
    }
}

fn add(servers: &mut Vec<ServerConfig>, listed: Map<String, Value>, source: &mut ConfigSource) {
    for (name, entry) in listed {
        if !servers.iter().any(|server| server.name == name.trim()) {
            servers.extend(read(&name, &entry, source.line_of(&name), source));
        }
    }
}

/// Reads an agent's `mcpServers`.
pub fn of_agent(fields: &Fields, source: &mut ConfigSource) -> Vec<AgentServer> {
    let items = match fields.value("mcpServers") {
        Some(Value::Array(items)) => items.clone(),
        Some(object @ Value::Object(_)) => vec![object.clone()],
        _ => fields.names("mcpServers", source).into_iter().map(Value::from).collect(),
    };
    let line = fields.line("mcpServers");
    let mut servers = Vec::new();
    for item in items {
        match item {
            Value::String(name) => servers.push(AgentServer::Named(name.trim().into())),
            Value::Object(inline) => {
                servers.extend(
                    inline.iter().filter_map(|(name, entry)| read(name, entry, line, source)).map(AgentServer::Inline),
                );
            }
            _ => fields.reject("mcpServers", "a list of names and `name: {command: …}` items", source),
        }
    }
    servers
}

/// Reads one server's entry. Returns `None` if the entry is invalid, disabled or not trusted.
fn read(name: &str, entry: &Value, line: Option<usize>, source: &mut ConfigSource) -> Option<ServerConfig> {
    let name = name.trim();
    let mut transport = match transport(entry) {
        Ok(transport) => transport,
        Err(fault) => {
            let message = format!("the MCP server `{name}` is left out: {fault}");
            if source.scope == Scope::Flag {
                source.error(line, message)
            } else {
                source.notice(line, message)
            }
            return None;
        }
    };
    // Trust is given to the text as written, so that no secret is shown or saved with it.
    if entry["disabled"] == true || !source.admits(&describe(name, &transport)) {
        return None;
    }
    let texts: Vec<&mut String> = match &mut transport {
        Transport::Stdio { command, args, env } => [command].into_iter().chain(args).chain(env.values_mut()).collect(),
        Transport::Http { url, headers } => [url].into_iter().chain(headers.values_mut()).collect(),
    };
    for text in texts {
        *text = expand(text, line, source);
    }
    if entry.get("headersHelper").is_some() {
        source.notice(line, format!("the `headersHelper` of `{name}` is not run; use `headers` with `${{VARIABLE}}`"));
    }
    // Other programs' files give this key in seconds, so a value below one second is passed over.
    let call_timeout =
        entry["timeout"].as_u64().filter(|milliseconds| *milliseconds >= 1_000).map(Duration::from_millis);
    Some(ServerConfig { name: name.into(), transport, call_timeout })
}

fn transport(entry: &Value) -> Result<Transport, String> {
    let text = |key| entry[key].as_str().map(str::trim).filter(|text| !text.is_empty());
    let table = |key| match &entry[key] {
        Value::Null => Ok(BTreeMap::new()),
        Value::Object(table) => {
            Ok(table.iter().filter_map(|(name, value)| Some((name.clone(), fields::scalar(value)?))).collect())
        }
        _ => Err(format!("`{key}` must be an object")),
    };
    let kind = text("type").map(str::to_lowercase);
    match kind.as_deref().unwrap_or(if text("command").is_none() && text("url").is_some() { "http" } else { "stdio" }) {
        "stdio" => Ok(Transport::Stdio {
            command: text("command").ok_or("it needs a `command` or a `url`")?.into(),
            args: match &entry["args"] {
                Value::Null => Vec::new(),
                Value::Array(args) => args.iter().filter_map(fields::scalar).collect(),
                _ => return Err("`args` must be a list".into()),
            },
            env: table("env")?,
        }),
        "http" | "streamable-http" => {
            Ok(Transport::Http { url: text("url").ok_or("it needs a `url`")?.into(), headers: table("headers")? })
        }
        other => Err(format!("brood does not support the type `{other}`; use stdio or http")),
    }
}

/// The item of trust for a server, which shows everything that would be run or sent.
fn describe(name: &str, transport: &Transport) -> String {
    let (way, words, table) = match transport {
        Transport::Stdio { command, args, env } => ("start", [command].into_iter().chain(args).collect(), env),
        Transport::Http { url, headers } => ("connect to", vec![url], headers),
    };
    let words: Vec<_> = words.into_iter().map(|word| shlex::try_quote(word).unwrap_or(word.into())).collect();
    let with: String =
        table.iter().map(|(name, value)| format!(" with {}", quote(&format!("{name}={value}")))).collect();
    format!("{way} the MCP server {}: {}{with}", quote(name), quote(&words.join(" ")))
}

/// Replaces `${NAME}` and `${NAME:-default}`. An unset variable stays as written.
fn expand(text: &str, line: Option<usize>, source: &mut ConfigSource) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let project = if name == "CLAUDE_PROJECT_DIR" { Some(source.loader.root.display().to_string()) } else { None };
        let value =
            project.or(source.loader.environment.var(name).or(default).map(String::from)).unwrap_or_else(|| {
                source.warn(line, format!("the variable {name} is not set; set it, or write `${{{name}:-default}}`"));
                format!("${{{inside}}}")
            });
        expanded.extend([before, &value]);
        rest = after;
    }
    expanded + rest
}
