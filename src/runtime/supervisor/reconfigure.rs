//! A session's configuration while it runs: loading it again, trust, grants, servers and the status line.

use std::{path::PathBuf, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    config::{self, AgentDefinition, ServerConfig},
    protocol::{Change, Problem, Severity},
    runtime::loaded_config::{LoadedConfig, inline_servers},
    session::{Event, Level, Question},
    tools::mcp::Servers,
};

/// What the configuration has set running or the user has added to it.
#[derive(Default)]
pub struct SessionServices {
    pub servers: Option<Servers>,
    server_configs: Vec<ServerConfig>,
    watch: Option<(Vec<PathBuf>, config::Watch)>,
    grants: Vec<String>,
    pub status_line: Option<AbortOnDropHandle<()>>,
}

impl Supervisor {
    /// Says what is wrong, asks for trust if there is anything to trust, and starts what the files ask for.
    pub fn take_up_setup(&mut self, more_problems: &[Problem]) {
        let setup = self.setup.clone();
        for problem in more_problems.iter().chain(&setup.config.notices).chain(&setup.policy().1) {
            let level = if problem.severity == Severity::Error { Level::Error } else { Level::Warning };
            self.add_note(0, level, problem.to_string());
        }
        if !self.ask_for_trust() {
            self.start_session_once();
        }
        self.follow_setup();
    }

    /// Returns whether the user was asked.
    fn ask_for_trust(&mut self) -> bool {
        let items = self.setup.config.untrusted.clone();
        let earlier = self.session.questions.iter().find(|pending| matches!(pending.question, Question::Trust { .. }));
        if let Some(id) = earlier.map(|pending| pending.id) {
            self.record_event(0, Event::Resolved { id });
        }
        if items.is_empty() {
            return false;
        }
        if self.options.attended {
            let (id, project) = (self.next_number(), self.setup.project_root.display().to_string());
            self.record_event(0, Event::Asked { id, question: Question::Trust { project, items } });
        } else {
            let text = format!(
                "This project is not trusted, so these are left out (--trust allows them):\n{}",
                items.join("\n")
            );
            self.add_note(0, Level::Warning, text);
        }
        self.options.attended
    }

    pub fn trust_answered(&mut self, trusted: bool) {
        if trusted {
            match config::trust_project(&self.setup.environment, &self.setup.config) {
                Ok(()) => self.adopt_trusted(LoadedConfig::load(&self.setup.bare, &self.options.flags)),
                Err(error) => {
                    self.add_note(0, Level::Error, format!("Cannot save the trust: {error}. Start with --trust."))
                }
            }
        }
        self.start_session_once();
    }

    /// The main agent's own hooks and the starting mode were settled before the user could answer, and are so again.
    fn adopt_trusted(&mut self, setup: LoadedConfig) {
        let starting_mode = |agent: Option<&Arc<AgentDefinition>>, setup: &LoadedConfig| {
            agent.and_then(|agent| agent.permission_mode).or(setup.config.settings.default_mode).unwrap_or_default()
        };
        let main = &mut self.workers[0].definition;
        let before = starting_mode(main.as_ref(), &self.setup);
        *main = main.take().map(|agent| setup.config.agent(&agent.name).cloned().unwrap_or(agent));
        let after = starting_mode(main.as_ref(), &setup);
        self.adopt(setup);
        if self.options.mode.is_none() && self.session.mode == before && after != before {
            self.set_mode(after);
        }
    }

    pub fn reload(&self) {
        let (environment, flags, mailbox) = (self.setup.bare.clone(), self.options.flags.clone(), self.mailbox.clone());
        tokio::task::spawn_blocking(move || {
            let _ = mailbox.send(SupervisorMessage::Reloaded(Box::new(LoadedConfig::load(&environment, &flags))));
        });
    }

    pub fn adopt(&mut self, setup: LoadedConfig) {
        let is_new =
            |problem: &&Problem| problem.severity == Severity::Error && !self.setup.config.problems.contains(problem);
        setup
            .config
            .problems
            .iter()
            .filter(is_new)
            .for_each(|problem| self.show_toast(Level::Error, problem.to_string()));
        // A settings file in mid-edit must not take its deny rules and hooks with it.
        if setup.config.restrictions_unreadable && !self.setup.config.restrictions_unreadable {
            return;
        }
        if !setup.model_variables().eq(self.setup.model_variables()) {
            self.add_note(
                0,
                Level::Warning,
                "The settings change an ANTHROPIC_ variable. Start brood again to use it.",
            );
        }
        let is_new = |server| !self.setup.config.servers.contains(server);
        if self.workers[0].conversation.is_some() && setup.config.servers.iter().any(is_new) {
            self.add_note(0, Level::Info, "New MCP tools reach new subagents, and this conversation after /clear.");
        }
        let asks_anew = setup.config.untrusted != self.setup.config.untrusted;
        let mut policy = setup.policy().0;
        self.session_services.grants.iter().for_each(|rule| policy.grant(rule));
        (self.setup, self.policy) = (Arc::new(setup), Arc::new(policy));
        self.openings.forget_workspace();
        if asks_anew {
            self.ask_for_trust();
        }
        self.follow_setup();
    }

    fn follow_setup(&mut self) {
        let own = self.workers[0].definition.iter().flat_map(|agent| inline_servers(&agent.mcp_servers));
        let configs: Vec<_> = own.chain(self.setup.config.servers.iter().cloned()).collect();
        if configs != self.session_services.server_configs {
            let mailbox = self.mailbox.clone();
            let on_change = move || drop(mailbox.send(SupervisorMessage::ServersChanged));
            let servers =
                Servers::start(configs.clone(), self.session_scope(), self.setup.environment.cwd.clone(), on_change);
            self.session_services.server_configs = configs;
            if let Some(old) = self.session_services.servers.replace(servers) {
                tokio::spawn(async move { old.close().await });
            }
        }
        let paths = self.setup.config.watch_paths();
        let is_watched = self.session_services.watch.as_ref().is_some_and(|(watched, _)| *watched == paths);
        if self.options.attended && !paths.is_empty() && !is_watched {
            let mailbox = self.mailbox.clone();
            self.session_services.watch = Some((
                paths.clone(),
                config::watch(paths, move || drop(mailbox.send(SupervisorMessage::ConfigChanged))),
            ));
        }
        self.send_catalog();
        self.refresh_status_line();
    }

    pub fn send_catalog(&self) {
        let mut catalog = self.setup.config.catalog(&self.setup.environment);
        catalog.servers = self.session_services.servers.iter().flat_map(Servers::listings).collect();
        catalog.problems.extend(self.setup.policy().1);
        self.send_change(Change::Catalog(Arc::new(catalog)));
    }

    /// "Always": for this session, and but for edits also for the project's later ones.
    pub fn grant(&mut self, rules: &[String]) {
        for rule in rules {
            Arc::make_mut(&mut self.policy).grant(rule);
            self.session_services.grants.push(rule.clone());
            if !rule.starts_with("Edit")
                && let Err(error) = config::save_grant(&self.setup.environment, rule)
            {
                self.show_toast(
                    Level::Warning,
                    format!("{rule} holds for this session only, as it cannot be saved: {error}"),
                );
            }
        }
    }
}
