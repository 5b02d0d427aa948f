//! MCP servers over stdio and streamable HTTP. Each connects by itself, so a slow or dead one holds up no other.

mod result;
mod schema;
mod server;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, sync::Arc, time::Duration};

use rmcp::{Peer, RoleClient, model::CallToolRequestParams};
use serde_json::Value;
use server::Server;
use tokio::sync::watch;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::Output;
use crate::{
    config::ServerConfig,
    permissions::mcp_name,
    process::{ProcessScope, with_timeout},
    protocol::{ServerListing, ServerState},
    session::{ToolSpec, format::excerpt},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The most that is kept of a tool's description, a server's instructions or an error, in bytes.
const MAX_TEXT: usize = 2_048;

/// A set of servers. They end when it is closed, or when its last clone is dropped.
#[derive(Clone)]
pub struct Servers {
    statuses: watch::Sender<Vec<ServerStatus>>,
    tasks: TaskTracker,
    closing: Arc<DropGuard>,
}

struct ServerStatus {
    name: String,
    call_timeout: Duration,
    link: ServerLink,
    /// Each tool with the name that its server knows it by. The tools outlast an exit, since a call restarts the server.
    tools: Vec<(String, ToolSpec)>,
    instructions: Option<String>,
}

enum ServerLink {
    /// Setting a failed server to this state has its task start it again.
    Starting,
    Ready(Peer<RoleClient>),
    Failed(String),
}

impl Servers {
    /// Returns at once. `on_change` is called whenever a server's state or tools have changed, with a warning for the
    /// user if something went wrong.
    pub fn start(
        configs: Vec<ServerConfig>,
        scope: ProcessScope,
        cwd: PathBuf,
        on_change: impl Fn(Option<String>) + Send + Sync + 'static,
    ) -> Self {
        let usual_timeout = milliseconds(&scope, "MCP_TOOL_TIMEOUT").unwrap_or(CALL_TIMEOUT);
        let starting = |config: &ServerConfig| ServerStatus {
            name: config.name.clone(),
            call_timeout: config.call_timeout.unwrap_or(usual_timeout),
            link: ServerLink::Starting,
            tools: Vec::new(),
            instructions: None,
        };
        let statuses = watch::Sender::new(configs.iter().map(starting).collect::<Vec<_>>());
        let tasks = TaskTracker::new();
        let closing = CancellationToken::new();
        let on_change = Arc::new(on_change);
        for (index, config) in configs.into_iter().enumerate() {
            let server = Server {
                config,
                scope: scope.clone(),
                cwd: cwd.clone(),
                closing: closing.clone(),
                statuses: statuses.clone(),
                index,
                on_change: on_change.clone(),
            };
            tasks.spawn(server.run());
        }
        tasks.close();
        Self { statuses, tasks, closing: Arc::new(closing.drop_guard()) }
    }

    /// Waits until none is still starting, which `MCP_TIMEOUT` bounds.
    pub async fn ready(&self) {
        self.wait_until(|statuses| !statuses.iter().any(ServerStatus::is_unsettled)).await;
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let mut specs = Vec::<ToolSpec>::new();
        for (_, spec) in self.statuses.borrow().iter().flat_map(|status| &status.tools) {
            // Two names can come out the same, and the API refuses a request that has both.
            if specs.iter().all(|earlier| earlier.name() != spec.name()) {
                specs.push(spec.clone());
            }
        }
        specs
    }

    /// The name of each server that has one of these tools, with what it says about how to use them.
    pub fn instructions(&self, offered: &[ToolSpec]) -> Vec<(String, String)> {
        let statuses = self.statuses.borrow();
        let in_use = statuses.iter().filter(|status| offered.iter().any(|spec| status.own_name(spec.name()).is_some()));
        in_use.filter_map(|status| Some((status.name.clone(), status.instructions.clone()?))).collect()
    }

    pub fn listings(&self) -> Vec<ServerListing> {
        self.statuses.borrow().iter().map(ServerStatus::listing).collect()
    }

    /// Whether the tool's name is that of one of these servers, which may have failed since it was offered.
    pub fn has(&self, tool: &str) -> bool {
        self.index_of(tool).is_some()
    }

    /// Starts the tool's server again if it has ended. Dropping the future abandons the call.
    pub async fn call(&self, tool: &str, input: &Value) -> Output {
        self.try_call(tool, input).await.unwrap_or_else(Output::error)
    }

    /// Returns when the servers' processes are gone.
    pub async fn close(&self) {
        self.closing.token().cancel();
        self.tasks.wait().await;
    }

    async fn try_call(&self, tool: &str, input: &Value) -> Result<Output, String> {
        let unknown = || format!("There is no MCP tool named {tool}.");
        let index = self.index_of(tool).ok_or_else(unknown)?;
        let peer = self.connect(index).await?;
        let name = self.statuses.borrow()[index].own_name(tool).ok_or_else(unknown)?.to_owned();
        let timeout = self.statuses.borrow()[index].call_timeout;
        let request = CallToolRequestParams::new(name).with_arguments(input.as_object().cloned().unwrap_or_default());
        let answer = with_timeout(timeout, peer.call_tool(request)).await.ok_or_else(|| {
            format!(
                "The MCP call got no answer within {} s (MCP_TOOL_TIMEOUT), and was given up.",
                timeout.as_secs_f64()
            )
        })?;
        let answer =
            answer.map_err(|error| format!("The MCP call failed: {}", excerpt(&error.to_string(), MAX_TEXT)))?;
        let answer = serde_json::to_value(answer).unwrap_or_default();
        tokio::task::spawn_blocking(move || result::output(&answer)).await.map_err(|error| error.to_string())
    }

    /// The server's connection, after one try at a restart if it has none.
    async fn connect(&self, index: usize) -> Result<Peer<RoleClient>, String> {
        self.wait_until(|statuses| !statuses[index].is_unsettled()).await;
        self.statuses.send_if_modified(|statuses| {
            let has_failed = matches!(statuses[index].link, ServerLink::Failed(_));
            if has_failed {
                statuses[index].link = ServerLink::Starting;
            }
            has_failed
        });
        self.wait_until(|statuses| !statuses[index].is_unsettled()).await;
        let status = &self.statuses.borrow()[index];
        match &status.link {
            ServerLink::Ready(peer) => Ok(peer.clone()),
            ServerLink::Failed(cause) => Err(format!("The MCP server {} is down: {cause}", status.name)),
            ServerLink::Starting => Err(format!("The MCP server {} was closed.", status.name)),
        }
    }

    /// Also returns once the servers are closed, after which nothing changes any more.
    async fn wait_until(&self, holds: impl Fn(&[ServerStatus]) -> bool) {
        let mut statuses = self.statuses.subscribe();
        let held = async { statuses.wait_for(|statuses| holds(statuses)).await.is_ok() };
        self.closing.token().run_until_cancelled(held).await;
    }

    /// One server's prefix can be the start of another's, so a server that lists the tool comes first.
    fn index_of(&self, tool: &str) -> Option<usize> {
        let statuses = self.statuses.borrow();
        let listing = statuses.iter().position(|status| status.own_name(tool).is_some());
        listing.or_else(|| statuses.iter().position(|status| tool.starts_with(&prefix(&status.name))))
    }
}

impl ServerStatus {
    /// Whether the server is starting, or has just lost its connection and not yet said why.
    fn is_unsettled(&self) -> bool {
        match &self.link {
            ServerLink::Starting => true,
            ServerLink::Ready(peer) => peer.is_transport_closed(),
            ServerLink::Failed(_) => false,
        }
    }

    /// The server's own name for a tool, given the name that the model knows.
    fn own_name(&self, tool: &str) -> Option<&str> {
        self.tools.iter().find(|(_, spec)| spec.name() == tool).map(|(name, _)| name.as_str())
    }

    fn listing(&self) -> ServerListing {
        let state = match &self.link {
            ServerLink::Starting => ServerState::Starting,
            ServerLink::Ready(_) => {
                ServerState::Ready { tools: self.tools.iter().map(|(name, _)| name.clone()).collect() }
            }
            ServerLink::Failed(why) => ServerState::Failed(why.clone()),
        };
        ServerListing { name: self.name.clone(), state }
    }
}

fn prefix(server: &str) -> String {
    format!("mcp__{}__", mcp_name(server))
}

fn milliseconds(scope: &ProcessScope, variable: &str) -> Option<Duration> {
    scope.variable(variable)?.trim().parse().ok().filter(|count| *count > 0).map(Duration::from_millis)
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}
