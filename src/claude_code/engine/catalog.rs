//! What the session can use: its configuration and the trust in it, Claude Code's commands and servers, and what they
//! take of the window.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{
    driver::{Asked, Driver, DriverMessage},
    plugin,
    untrusted::HarmlessParts,
    wire::SlashCommand,
};
use crate::{
    common::{self, MAIN},
    config,
    protocol::{Change, CommandListing, ServerListing, ServerState},
    session::{
        Event, Level, Question,
        context::{Category, WindowItem},
    },
};

/// Claude Code's commands that brood has its own of, or that only change Claude Code's own screen.
const LEFT_OUT: [&str; 12] =
    ["agents", "clear", "compact", "context", "diff", "mcp", "model", "rename", "usage", "color", "doctor", "focus"];

/// What Claude Code has said that it offers, and what the configuration has set running in brood.
#[derive(Default)]
pub struct Offers {
    commands: Option<Vec<CommandListing>>,
    servers: Vec<ServerListing>,
    watch: Option<(Vec<PathBuf>, config::Watch)>,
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
        self.ask(json!({"subtype": "mcp_status"}), Asked::Servers);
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
        if self.setting.options.attended {
            self.ask(json!({"subtype": "get_context_usage", "detail": "summary"}), Asked::Window);
            if self.offers.servers.iter().any(|server| server.state == ServerState::Starting) {
                self.ask(json!({"subtype": "mcp_status"}), Asked::Servers);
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

    pub fn watch_config(&mut self) {
        let paths = self.loaded.config.watch_paths();
        if !self.setting.options.attended || self.offers.watch.as_ref().is_some_and(|(watched, _)| *watched == paths) {
            return;
        }
        let mailbox = self.mailbox.clone();
        let reload = move || drop(mailbox.send(DriverMessage::Finish(Box::new(|driver| driver.reload(|_| {})))));
        self.offers.watch = Some((paths.clone(), config::watch(paths, reload)));
    }

    pub fn refresh_status_line(&mut self) {
        let publish = |driver: &mut Self, text| driver.log.send_change(Change::StatusLine(text));
        match common::status_line(&self.log, &self.loaded, &self.loaded.environment.cwd, self.user_scope()) {
            Some(text) => self.offers.status_line = Some(AbortOnDropHandle::new(self.after(text, publish))),
            None if self.offers.status_line.take().is_some() => publish(self, String::new()),
            None => {}
        }
    }

    /// Loads the configuration again, off the agents' thread, and then runs `then`.
    pub fn reload(&mut self, then: impl FnOnce(&mut Self) + Send + 'static) {
        let (earlier, flags) = (self.loaded.clone(), self.setting.options.flags.clone());
        let load = move || {
            let loaded = earlier.reload(&flags);
            (HarmlessParts::of(&loaded), loaded)
        };
        self.in_background(load, |driver, (harmless_parts, loaded)| {
            let asks_anew = loaded.config.untrusted != driver.loaded.config.untrusted;
            // A settings file in mid-edit must not take its deny rules with it.
            let is_broken = loaded.config.restrictions_unreadable && !driver.loaded.config.restrictions_unreadable;
            if !is_broken && let Some(claude) = &mut driver.claude {
                claude.is_outdated |= claude.harmless_parts != harmless_parts;
                claude.is_outdated |= claude.sandbox != super::sandbox::overrides(&loaded, driver.sandbox_choice);
            }
            driver.loaded = Arc::new(loaded);
            if asks_anew {
                driver.ask_for_trust();
            }
            driver.send_catalog();
            driver.watch_config();
            driver.refresh_status_line();
            then(driver);
        });
    }

    /// Claude Code takes up changed settings while it runs. A project's must be trusted first.
    pub fn review_config_change(&mut self, request_id: String, source: &str) {
        if matches!(source, "user_settings" | "policy_settings") {
            return self.answer(&request_id, json!({}));
        }
        self.reload(move |driver| {
            let reads_project = driver.claude.as_ref().is_some_and(|claude| claude.harmless_parts.is_none());
            if reads_project && !driver.loaded.config.untrusted.is_empty() {
                return driver
                    .answer(&request_id, json!({"decision": "block", "reason": "The change is not trusted."}));
            }
            driver.answer(&request_id, json!({}));
        });
    }

    pub fn ask_for_trust(&mut self) {
        let questions = &self.log.session().questions;
        if let Some(earlier) = questions.iter().find(|pending| matches!(pending.question, Question::Trust { .. })) {
            self.log.record_event(MAIN, Event::Resolved { id: earlier.id });
        }
        let items = self.loaded.config.untrusted.clone();
        if items.is_empty() {
            return;
        }
        if self.setting.options.attended {
            let question = Question::Trust { project: self.loaded.project_root.display().to_string(), items };
            self.log.record_event(MAIN, Event::Asked { id: self.approvals.next_id(), question });
        } else {
            let text = format!(
                "This project is not trusted, so Claude Code gets only its agents, instructions and restrictions \
                 (--trust allows the rest):\n{}",
                crate::config::first_trust_items(&items)
            );
            self.log.add_note(MAIN, Level::Warning, text);
        }
    }

    pub fn trust_answered(&mut self, is_trusted: bool) {
        if !is_trusted {
            return self.start_early();
        }
        if let Err(error) = config::trust_project(&self.loaded.environment, &self.loaded.config) {
            return self.log.add_note(
                MAIN,
                Level::Error,
                format!("Cannot save the trust: {error}. Start with --trust."),
            );
        }
        // The next prompt may follow at once, and must find the project trusted.
        self.loaded = Arc::new(self.loaded.reload(&self.setting.options.flags));
        if let Some(claude) = &mut self.claude {
            claude.is_outdated = true;
        }
        self.ask_for_trust();
        self.start_early();
        if self.claude.as_ref().is_some_and(|claude| claude.is_outdated) {
            let text = "The project's settings take effect with the first prompt after the work under way has ended.";
            self.log.add_note(MAIN, Level::Info, text);
        }
    }

    /// Starts Claude Code before it is needed, so that the first prompt does not wait for it.
    pub fn start_early(&mut self) {
        if let Err(why) = self.ensure_claude() {
            self.log.add_note(MAIN, Level::Error, why);
        }
    }
}
