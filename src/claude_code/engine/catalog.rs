//! What the session can use: Claude Code's commands and servers, what they take of the window, and the status line.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{
    driver::{Driver, RequestPurpose},
    plugin,
    wire::SlashCommand,
};
use crate::{
    common::{self, MAIN},
    protocol::{Change, CommandListing, ServerListing, ServerState},
    session::{
        Event,
        context::{Category, WindowItem},
    },
};

/// Claude Code's commands that brood has its own of, or that only change Claude Code's own screen.
const LEFT_OUT: [&str; 12] =
    ["agents", "clear", "compact", "context", "diff", "mcp", "model", "rename", "usage", "color", "doctor", "focus"];

/// What Claude Code has said that it offers, and the `statusLine` command while that runs.
#[derive(Default)]
pub struct Offers {
    commands: Option<Vec<CommandListing>>,
    servers: Vec<ServerListing>,
    status_line: Option<AbortOnDropHandle<()>>,
}

impl Driver {
    pub fn send_catalog(&mut self) {
        let mut catalog = self.loaded.config.catalog(&self.loaded.environment);
        if let Some(commands) = &self.offers.commands {
            catalog.commands = commands.clone();
        }
        catalog.servers = self.offers.servers.clone();
        common::list_grants(&mut catalog, self.approvals.grants());
        self.log.send_change(Change::Catalog(Arc::new(catalog)));
    }

    pub fn commands_listed(&mut self, commands: Vec<SlashCommand>) {
        let listing = |SlashCommand { name, description, argument_hint, .. }| CommandListing {
            name,
            description,
            argument_hint: argument_hint.filter(|hint| !hint.is_empty()),
        };
        let is_for_users = |command: &SlashCommand| {
            let is_left_out = command.name.starts_with("__") || LEFT_OUT.contains(&command.name.as_str());
            command.name != plugin::COMMAND && !(command.builtin && is_left_out)
        };
        self.offers.commands = Some(commands.into_iter().filter(is_for_users).map(listing).collect());
        self.refresh_catalog();
    }

    pub fn refresh_catalog(&mut self) {
        self.send_catalog();
        self.ask(json!({"subtype": "mcp_status"}), RequestPurpose::Servers);
    }

    pub fn servers_listed(&mut self, response: Value) {
        let listing = |server: &Value| {
            let tools = server["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str());
            let state = match server["status"].as_str().unwrap_or_default() {
                "connected" => ServerState::Ready { tools: tools.map(String::from).collect() },
                "pending" => ServerState::Starting,
                status => ServerState::Failed(server["error"].as_str().unwrap_or(status).into()),
            };
            ServerListing { name: server["name"].as_str().unwrap_or_default().into(), state }
        };
        let servers: Vec<_> = response["mcpServers"].as_array().into_iter().flatten().map(listing).collect();
        if servers != self.offers.servers {
            self.offers.servers = servers;
            self.send_catalog();
        }
    }

    /// Asks what fills the main window besides messages. The summary is Claude Code's estimate, and costs no request.
    pub fn measure_window(&mut self) {
        if self.services.options.attended {
            self.ask(json!({"subtype": "get_context_usage", "detail": "summary"}), RequestPurpose::Window);
            if self.offers.servers.iter().any(|server| server.state == ServerState::Starting) {
                self.ask(json!({"subtype": "mcp_status"}), RequestPurpose::Servers);
            }
        }
    }

    pub fn window_measured(&mut self, response: Value) {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Measure {
            model: String,
            categories: Vec<Part>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Part {
            id: String,
            name: String,
            tokens: u64,
        }
        let measure: Measure = serde_json::from_value(response).unwrap_or_default();
        if !measure.model.is_empty() {
            self.set_model(MAIN, &measure.model);
            self.refresh_status_line();
        }
        let mut items = Vec::new();
        for Part { id, name, tokens } in measure.categories {
            let category = match id.as_str() {
                "system_prompt" => Category::SystemPrompt,
                "system_tools" => Category::Tools,
                "mcp_tools" | "mcp_instructions" => Category::McpTools,
                "custom_agents" => Category::CustomAgents,
                "memory_files" => Category::MemoryFiles,
                "skills" => Category::Skills,
                _ => continue,
            };
            items.push(WindowItem { name, category, tokens, count: 0 });
        }
        if items != self.log.session().main().measured {
            self.log.record_event(MAIN, Event::WindowMeasured(items));
        }
    }

    pub fn refresh_status_line(&mut self) {
        let publish = |driver: &mut Self, text| driver.log.send_change(Change::StatusLine(text));
        match common::status_line(&self.log, &self.loaded, &self.loaded.environment.cwd, self.user_scope()) {
            Some(text) => self.offers.status_line = Some(AbortOnDropHandle::new(self.after(text, publish))),
            None if self.offers.status_line.take().is_some() => publish(self, String::new()),
            None => {}
        }
    }
}
