//! The task that starts one server, keeps its list of tools current, and starts it again when a call needs it.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use reqwest::{Client, Url};
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceExt,
    model::{ClientConfig, ClientRequest, Implementation, ListToolsRequest, PaginatedRequestParams},
    service::NotificationContext,
    transport::{
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{ServerLink, ServerStatus, milliseconds, schema, shortened};
use crate::{
    config::{ServerConfig, Transport},
    network::Network,
    process::{OutputChunk, ProcessScope, Spec},
    session::{ToolSpec, format::excerpt},
    tools::{spool::keep_end, web::explain},
};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a server whose connection has closed gets to exit, and so to say why.
const LAST_WORDS: Duration = Duration::from_millis(300);
const MAX_PAGES: usize = 100;

pub(super) struct Server {
    pub config: ServerConfig,
    pub scope: ProcessScope,
    pub cwd: PathBuf,
    pub closing: CancellationToken,
    pub statuses: watch::Sender<Vec<ServerStatus>>,
    /// The place of this server's own status.
    pub index: usize,
    pub on_change: Arc<dyn Fn(Option<String>) + Send + Sync>,
}

impl Server {
    pub async fn run(self) {
        let mut statuses = self.statuses.subscribe();
        while let Err(why) = self.start().await {
            let why = excerpt(&why, 400);
            // The warning goes first, so that it is not overtaken by the work that waits for this server.
            self.warn(format!("The MCP server {} is down: {why}", self.config.name));
            self.update(|status| status.link = ServerLink::Failed(why));
            let is_wanted = |all: &Vec<ServerStatus>| matches!(all[self.index].link, ServerLink::Starting);
            let wanted = async { statuses.wait_for(is_wanted).await.is_ok() };
            if self.closing.run_until_cancelled(wanted).await.is_none() {
                return;
            }
        }
        self.update(|status| status.link = ServerLink::Failed("it was closed".into()));
    }

    fn update(&self, change: impl FnOnce(&mut ServerStatus)) {
        self.statuses.send_modify(|statuses| change(&mut statuses[self.index]));
        (self.on_change)(None);
    }

    fn warn(&self, text: String) {
        (self.on_change)(Some(text));
    }

    /// Goes on until the server is closed, which is `Ok`, or the connection fails.
    async fn start(&self) -> Result<(), String> {
        match &self.config.transport {
            Transport::Stdio { command, args, env } => {
                let mut spec = Spec::new(command, args, &self.cwd);
                spec.env.push(("CLAUDE_PROJECT_DIR".into(), self.cwd.display().to_string()));
                spec.env.extend(env.clone());
                self.over_stdio(spec).await
            }
            Transport::Http { url, headers } => self.over_http(url, headers).await,
        }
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
            let exited =
                |code: std::io::Result<i32>| code.map_or_else(explain, |code| format!("it exited with code {code}"));
            tokio::select! {
                code = &mut exit => Err(exited(code)),
                served = self.serve(pipes) => match served {
                    Ok(()) => Ok(()),
                    Err(why) => match tokio::time::timeout(LAST_WORDS, exit).await {
                        // A server that we have hung up on exits cleanly, which explains nothing.
                        Ok(Ok(0)) | Err(_) => Err(why),
                        Ok(code) => Err(exited(code)),
                    },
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
        let address = Url::parse(url).map_err(|error| format!("its `url` is not a URL: {error}"))?;
        let network = Network::from_vars(|name| self.scope.variable(name))?;
        let client = network.client(&address, Client::builder()).await?;
        self.serve(StreamableHttpClientTransport::with_client(client, config)).await
    }

    async fn serve<E, A>(&self, transport: impl IntoTransport<RoleClient, E, A>) -> Result<(), String>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let limit = milliseconds(&self.scope, "MCP_TIMEOUT").unwrap_or(START_TIMEOUT);
        let tools_changed = Arc::new(Notify::new());
        let connect = async {
            let service = McpClient { tools_changed: tools_changed.clone() }.serve(transport).await.map_err(explain)?;
            self.refresh(service.peer()).await.map(|()| service)
        };
        let serve = async {
            let connected = tokio::time::timeout(limit, connect).await;
            let service =
                connected.map_err(|_| format!("it did not answer within {} ms (MCP_TIMEOUT)", limit.as_millis()))??;
            let peer = service.peer().clone();
            let mut lost = std::pin::pin!(service.waiting());
            loop {
                tokio::select! {
                    _ = &mut lost => return Err("the connection was lost".into()),
                    // If the new list cannot be had, the earlier one stays.
                    () = tools_changed.notified() => drop(tokio::time::timeout(limit, self.refresh(&peer)).await),
                }
            }
        };
        self.closing.run_until_cancelled(serve).await.unwrap_or(Ok(()))
    }

    async fn refresh(&self, peer: &Peer<RoleClient>) -> Result<(), String> {
        let info = peer.peer_info();
        let listed = match list_tools(peer).await {
            Err(_) if info.as_ref().is_some_and(|info| info.capabilities.tools.is_none()) => Vec::new(),
            listed => listed?,
        };
        let server = &self.config.name;
        let mut tools = Vec::<(String, ToolSpec)>::new();
        let mut left_out = Vec::new();
        for tool in &listed {
            let name = tool["name"].as_str().unwrap_or_default();
            match schema::spec(server, tool) {
                Ok(spec) => match tools.iter().find(|(_, earlier)| earlier.name() == spec.name()) {
                    Some((earlier, _)) => left_out.push(format!("`{name}`, as the API would take it for `{earlier}`")),
                    None => tools.push((name.to_owned(), spec)),
                },
                Err(why) => left_out.push(format!("`{name}`, as {why}")),
            }
        }
        if !left_out.is_empty() {
            self.warn(format!("Of the MCP server {server}, this is left out: {}", excerpt(&left_out.join("; "), 400)));
        }
        let instructions = info.as_ref().and_then(|info| info.instructions.as_deref()).map(str::trim);
        self.update(|status| {
            status.link = ServerLink::Ready(peer.clone());
            status.tools = tools;
            status.instructions = instructions.filter(|text| !text.is_empty()).map(|text| shortened(text).into());
        });
        Ok(())
    }
}

/// Each tool once, as plain JSON, so that one which breaks the protocol's rules does not spoil its page. Paging stops
/// at a page that fails and at a cursor that has come before.
async fn list_tools(peer: &Peer<RoleClient>) -> Result<Vec<Value>, String> {
    let mut tools = Vec::new();
    let mut names = HashSet::new();
    let mut cursors = HashSet::new();
    let mut cursor = None;
    while cursors.len() < MAX_PAGES && cursors.insert(cursor.clone()) {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = match peer.send_request(ClientRequest::ListToolsRequest(request)).await {
            Ok(page) => serde_json::to_value(page).unwrap_or_default(),
            Err(error) if tools.is_empty() => return Err(explain(error)),
            Err(_) => break,
        };
        for tool in page["tools"].as_array().into_iter().flatten() {
            if names.insert(tool["name"].to_string()) {
                tools.push(tool.clone());
            }
        }
        // The first page's cursor is `None` too, so the last page ends the loop.
        cursor = page["nextCursor"].as_str().map(String::from);
    }
    Ok(tools)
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
