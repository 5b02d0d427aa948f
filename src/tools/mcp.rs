//! MCP servers over stdio and streamable HTTP. Each connects by itself, so a slow or dead one holds up no other.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use base64::Engine;
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceExt,
    model::{CallToolRequestParams, ClientConfig, Implementation, Tool},
    service::NotificationContext,
    transport::{
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{Output, image, spool::keep_end, web};
use crate::{
    config::{ServerConfig, Transport},
    permissions::mcp_name,
    process::{OutputChunk, Scope, Spec},
    protocol::{ServerListing, ServerState},
    session::{Content, ResultContent, ToolSpec, format::excerpt},
};

const START_TIMEOUT_MS: u64 = 30_000;
/// How long a server whose connection has closed gets to exit, and so to say why.
const LAST_WORDS: Duration = Duration::from_millis(300);
const MAX_NAME: usize = 128;
const MAX_DESCRIPTION: usize = 2_048;
const MAX_OUTPUT: usize = 100_000;

/// A set of servers. They end when it is closed, or when its last clone is dropped.
#[derive(Clone)]
pub struct Servers {
    states: watch::Receiver<Vec<(String, State)>>,
    tasks: TaskTracker,
    closing: Arc<DropGuard>,
}

enum State {
    Starting,
    /// Each tool with the name that its server knows it by.
    Ready(Peer<RoleClient>, Vec<(String, ToolSpec)>),
    Failed(String),
}

impl Servers {
    /// Returns at once. `on_change` is called whenever a server's state or tools have changed.
    pub fn start(
        configs: Vec<ServerConfig>,
        scope: Scope,
        cwd: PathBuf,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let (sender, states) =
            watch::channel(configs.iter().map(|config| (config.name.clone(), State::Starting)).collect::<Vec<_>>());
        let (tasks, closing, on_change) = (TaskTracker::new(), CancellationToken::new(), Arc::new(on_change));
        for (index, config) in configs.into_iter().enumerate() {
            let (sender, on_change) = (sender.clone(), on_change.clone());
            let report = Box::new(move |state| {
                sender.send_modify(|states| states[index].1 = state);
                on_change();
            });
            tasks.spawn(
                Server { config, scope: scope.clone(), cwd: cwd.clone(), closing: closing.clone(), report }.run(),
            );
        }
        tasks.close();
        Self { states, tasks, closing: Arc::new(closing.drop_guard()) }
    }

    /// Waits until none is still starting, or for so long.
    pub async fn ready(&self, timeout: Duration) {
        let mut states = self.states.clone();
        let settled = states.wait_for(|states| states.iter().all(|(_, state)| !matches!(state, State::Starting)));
        let _ = tokio::time::timeout(timeout, settled).await;
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let (states, mut specs) = (self.states.borrow(), Vec::<ToolSpec>::new());
        for (_, spec) in states.iter().flat_map(|(_, state)| state.tools()) {
            // Two names can come out the same, and the API refuses a request that has both.
            if specs.iter().all(|earlier| earlier.name != spec.name) {
                specs.push(spec.clone());
            }
        }
        specs
    }

    pub fn listings(&self) -> Vec<ServerListing> {
        let describe = |state: &State| match state {
            State::Starting => ServerState::Starting,
            State::Ready(_, tools) => {
                ServerState::Ready { tools: tools.iter().map(|(name, _)| name.clone()).collect() }
            }
            State::Failed(why) => ServerState::Failed(why.clone()),
        };
        self.states
            .borrow()
            .iter()
            .map(|(name, state)| ServerListing { name: name.clone(), state: describe(state) })
            .collect()
    }

    /// Whether the tool's name is that of one of these servers, which may have failed since it was offered.
    pub fn has(&self, tool: &str) -> bool {
        self.states.borrow().iter().any(|(server, _)| tool.starts_with(&prefix(server)))
    }

    /// Dropping the future abandons the call.
    pub async fn call(&self, tool: &str, input: &Value) -> Output {
        let (peer, name) = match self.find(tool) {
            Ok(found) => found,
            Err(why) => return Output::error(why),
        };
        let request = CallToolRequestParams::new(name).with_arguments(input.as_object().cloned().unwrap_or_default());
        match peer.call_tool(request).await {
            Ok(result) => output(&serde_json::to_value(result).unwrap_or_default()),
            Err(error) => {
                Output::error(format!("The MCP call failed: {}", excerpt(&error.to_string(), MAX_DESCRIPTION)))
            }
        }
    }

    /// Returns when the servers' processes are gone.
    pub async fn close(&self) {
        self.closing.token().cancel();
        self.tasks.wait().await;
    }

    fn find(&self, tool: &str) -> Result<(Peer<RoleClient>, String), String> {
        let mut why = format!("There is no MCP tool named {tool}.");
        for (server, state) in self.states.borrow().iter().filter(|(server, _)| tool.starts_with(&prefix(server))) {
            match (state, state.tools().iter().find(|(_, spec)| spec.name == tool)) {
                (State::Ready(peer, _), Some((name, _))) => return Ok((peer.clone(), name.clone())),
                (State::Ready(..), None) => {}
                (State::Starting, _) => why = format!("The MCP server {server} is still starting. Try again shortly."),
                (State::Failed(cause), _) => why = format!("The MCP server {server} is down: {cause}"),
            }
        }
        Err(why)
    }
}

impl State {
    fn tools(&self) -> &[(String, ToolSpec)] {
        if let Self::Ready(_, tools) = self { tools } else { &[] }
    }
}

fn prefix(server: &str) -> String {
    format!("mcp__{}__", mcp_name(server))
}

struct Server {
    config: ServerConfig,
    scope: Scope,
    cwd: PathBuf,
    closing: CancellationToken,
    report: Box<dyn Fn(State) + Send + Sync>,
}

impl Server {
    async fn run(self) {
        let ended = match &self.config.transport {
            Transport::Stdio { command, args, env } => {
                self.over_stdio(Spec { env: env.clone().into_iter().collect(), ..Spec::new(command, args, &self.cwd) })
                    .await
            }
            Transport::Http { url, headers } => self.over_http(url, headers).await,
        };
        (self.report)(State::Failed(excerpt(&ended.err().unwrap_or_else(|| "it was closed".into()), 400)));
    }

    async fn over_stdio(&self, spec: Spec) -> Result<(), String> {
        let mut child = self.scope.spawn(&spec).map_err(|error| error.to_string())?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
        let mut log = Vec::new();
        let ended = {
            let mut exit = std::pin::pin!(
                child
                    .follow(|(OutputChunk::Stdout(bytes) | OutputChunk::Stderr(bytes))| keep_end(&mut log, bytes, 300))
            );
            let exited = |code: std::io::Result<i32>| {
                code.map_or_else(web::explain, |code| format!("it exited with code {code}"))
            };
            tokio::select! {
                code = &mut exit => Err(exited(code)),
                served = self.serve(pipes) => match served {
                    Ok(()) => Ok(()),
                    Err(why) => Err(tokio::time::timeout(LAST_WORDS, exit).await.map_or(why, exited)),
                },
            }
        };
        child.end().await;
        ended.map_err(|why| if log.is_empty() { why } else { format!("{why}: {}", String::from_utf8_lossy(&log)) })
    }

    async fn over_http(&self, url: &str, headers: &BTreeMap<String, String>) -> Result<(), String> {
        let header = |(name, value): (&String, &String)| {
            name.trim()
                .parse()
                .ok()
                .zip(value.trim().parse().ok())
                .ok_or_else(|| format!("its header {name:?} has a character that HTTP forbids"))
        };
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .custom_headers(headers.iter().map(header).collect::<Result<_, _>>()?);
        self.serve(StreamableHttpClientTransport::with_client(web::new_client().await?, config)).await
    }

    /// Goes on until it is closed, which is `Ok`, or the connection fails.
    async fn serve<E, A>(&self, transport: impl IntoTransport<RoleClient, E, A>) -> Result<(), String>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let limit =
            self.scope.variable("MCP_TIMEOUT").and_then(|text| text.trim().parse().ok()).unwrap_or(START_TIMEOUT_MS);
        let tools_changed = Arc::new(Notify::new());
        let connect = async {
            let service =
                McpClient { tools_changed: tools_changed.clone() }.serve(transport).await.map_err(web::explain)?;
            self.list_tools(service.peer()).await.map(|()| service)
        };
        let serve = async {
            let connected = tokio::time::timeout(Duration::from_millis(limit), connect).await;
            let service = connected.map_err(|_| format!("it did not answer within {limit} ms (MCP_TIMEOUT)"))??;
            let peer = service.peer().clone();
            let mut lost = std::pin::pin!(service.waiting());
            loop {
                tokio::select! {
                    _ = &mut lost => return Err("the connection was lost".into()),
                    () = tools_changed.notified() => self.list_tools(&peer).await?,
                }
            }
        };
        self.closing.run_until_cancelled(serve).await.unwrap_or(Ok(()))
    }

    async fn list_tools(&self, peer: &Peer<RoleClient>) -> Result<(), String> {
        let has_tools = peer.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
        let listed = peer
            .list_all_tools()
            .await
            .or_else(|error| if has_tools { Err(web::explain(error)) } else { Ok(Vec::new()) })?;
        let tools = listed.iter().map(|tool| (tool.name.to_string(), spec(&self.config.name, tool)));
        (self.report)(State::Ready(peer.clone(), tools.collect()));
        Ok(())
    }
}

struct McpClient {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for McpClient {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), Implementation::new("brood", env!("CARGO_PKG_VERSION")))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

fn spec(server: &str, tool: &Tool) -> ToolSpec {
    let mut name = prefix(server) + &mcp_name(&tool.name);
    name.truncate(MAX_NAME);
    let description = tool.description.as_deref().unwrap_or_default();
    // The API wants an object, and no alternatives at its top.
    let mut schema = (*tool.input_schema).clone();
    schema.retain(|key, _| !matches!(key.as_str(), "$schema" | "anyOf" | "oneOf" | "allOf"));
    schema.insert("type".into(), "object".into());
    ToolSpec::new(&name, &description[..description.floor_char_boundary(MAX_DESCRIPTION)], schema.into())
}

pub(super) fn output(result: &Value) -> Output {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        let bytes = block["data"].as_str().and_then(|data| base64::engine::general_purpose::STANDARD.decode(data).ok());
        match (block["text"].as_str().or(block["resource"]["text"].as_str()), bytes.as_deref().and_then(image)) {
            (Some(text), _) => texts.push(text.to_owned()),
            (_, Some(Ok(picture))) => images.push(picture),
            (_, Some(Err(why))) => texts.push(why),
            _ => {
                let facts = [&block["type"], &block["mimeType"], &block["uri"], &block["resource"]["uri"]];
                texts.push(format!("[{}]", facts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")));
            }
        }
    }
    let mut text = texts.join("\n");
    if text.trim().is_empty() {
        text = result.get("structuredContent").map_or_else(|| "(no text)".into(), Value::to_string);
    }
    if text.len() > MAX_OUTPUT {
        let cut = text.split_off(text.floor_char_boundary(MAX_OUTPUT)).len();
        text.push_str(&format!("\n[{cut} more bytes left out. Ask the tool for less.]"));
    }
    let content = match images.is_empty() {
        true => ResultContent::Text(text),
        false => ResultContent::Blocks([vec![Content::text(text)], images].concat()),
    };
    Output { content, is_error: result["isError"] == true, ..Output::default() }
}
