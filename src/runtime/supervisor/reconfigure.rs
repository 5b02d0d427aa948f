//! Follows a session's configuration while it runs: reloads, and the MCP servers that it names.

use std::{path::PathBuf, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common::{self, LoadedConfig, inline_servers},
    config::{self, ServerConfig},
    protocol::{Change, Problem, Severity},
    runtime::MAIN,
    session::{Level, Mode},
    tools::mcp::Servers,
};

/// What the configuration has set running.
#[derive(Default)]
pub struct SessionServices {
    pub servers: Option<Servers>,
    server_configs: Vec<ServerConfig>,
    watch: Option<(Vec<PathBuf>, config::Watch)>,
    pub(super) is_saving_trust: bool,
    pub status_line: Option<AbortOnDropHandle<()>>,
}

impl SessionServices {
    /// Whether the user has just trusted the project. Requests wait until what was trusted is in force.
    pub fn is_saving_trust(&self) -> bool {
        self.is_saving_trust
    }
}

impl Supervisor {
    /// Says what is wrong, asks for trust if there is anything to trust, and starts what the files ask for.
    pub fn apply_config(&mut self, more_problems: &[Problem]) {
        let loaded = self.config.loaded().clone();
        self.log.note_problems(more_problems.iter().chain(&loaded.config.notices).chain(&loaded.policy().1));
        if !self.ask_for_trust() {
            self.start_session_once();
        }
        self.start_configured_services();
    }

    /// Starts to read the configuration's files again.
    pub fn reload(&self) {
        let loaded = self.config.loaded().clone();
        let flags = self.config.options().flags.clone();
        self.spawn_blocking(move || SupervisorMessage::Reloaded(Box::new(loaded.reload(&flags))));
    }

    /// Puts a newly loaded configuration in force, unless its restrictions cannot be read.
    pub fn adopt(&mut self, loaded: LoadedConfig) {
        let is_new =
            |problem: &&Problem| problem.severity == Severity::Error && !self.config.files().problems.contains(problem);
        for problem in loaded.config.problems.iter().filter(is_new) {
            self.log.show_toast(Level::Error, problem.to_string());
        }
        if loaded.loses_restrictions_of(self.config.loaded()) {
            return;
        }
        if self.models.is_outdated_by(&loaded) {
            self.add_note(
                MAIN,
                Level::Warning,
                "The settings change an ANTHROPIC_ variable or the proxy. Start brood again to use it.",
            );
        }
        let asks_anew = loaded.config.untrusted != self.config.files().untrusted;
        self.config.replace(loaded);
        self.apply_sandbox();
        if self.log.session().mode == Mode::BypassPermissions && self.config.files().settings.disable_bypass {
            self.add_note(MAIN, Level::Warning, "The settings now forbid bypassPermissions, so the mode is default.");
            self.set_mode(Mode::Default);
        }
        self.openings.forget_workspace();
        if asks_anew {
            self.ask_for_trust();
        }
        self.start_configured_services();
    }

    fn start_configured_services(&mut self) {
        let own = self.workers[MAIN].definition.iter().flat_map(|agent| inline_servers(&agent.mcp_servers));
        let configs: Vec<_> = own.chain(self.config.files().servers.iter().cloned()).collect();
        if configs != self.session_services.server_configs {
            let cwd = self.config.environment().cwd.clone();
            let servers = Servers::start(configs.clone(), self.session_scope(), cwd, self.server_listener());
            self.session_services.server_configs = configs;
            if let Some(old) = self.session_services.servers.replace(servers) {
                tokio::spawn(async move { old.close().await });
            }
        }
        let paths = self.config.files().watch_paths();
        let is_watched = self.session_services.watch.as_ref().is_some_and(|(watched, _)| *watched == paths);
        if self.config.is_attended() && !paths.is_empty() && !is_watched {
            let mailbox = self.mailbox.clone();
            self.session_services.watch = Some((
                paths.clone(),
                config::watch(paths, move || drop(mailbox.send(SupervisorMessage::ConfigChanged))),
            ));
        }
        self.send_catalog();
        self.refresh_status_line();
    }

    /// What an MCP server calls when it has changed, or has something to warn the user of.
    pub fn server_listener(&self) -> impl Fn(Option<String>) + Send + Sync + use<> {
        let mailbox = self.mailbox.clone();
        move |warning| {
            let _ = mailbox.send(match warning {
                Some(text) => SupervisorMessage::Note(Level::Warning, text),
                None => SupervisorMessage::ServersChanged,
            });
        }
    }

    /// Sends the screen the agents, commands, servers and problems of the configuration.
    pub fn send_catalog(&self) {
        let mut catalog = self.config.files().catalog(self.config.environment());
        catalog.servers = self.session_services.servers.iter().flat_map(Servers::listings).collect();
        catalog.problems.extend(self.config.loaded().policy().1);
        common::list_grants(&mut catalog, self.config.grants());
        self.log.send_change(Change::Catalog(Arc::new(catalog)));
    }
}
