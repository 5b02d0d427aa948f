//! Follows a session's configuration while it runs: trust, reloads, grants and MCP servers.

use std::{io, path::PathBuf, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common::{self, LoadedConfig, inline_servers},
    config::{self, AgentDefinition, ServerConfig},
    protocol::{Change, Problem, Severity},
    runtime::{MAIN, calls::approvals::OpenQuestion, context::report::notice},
    session::{Event, Level, Mode, Question, SessionInfo},
    tools::mcp::Servers,
};

/// What the configuration has set running.
#[derive(Default)]
pub struct SessionServices {
    pub servers: Option<Servers>,
    server_configs: Vec<ServerConfig>,
    watch: Option<(Vec<PathBuf>, config::Watch)>,
    is_saving_trust: bool,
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

    /// Returns whether the user was asked.
    fn ask_for_trust(&mut self) -> bool {
        let items = self.config.files().untrusted.clone();
        for id in self.approvals.withdraw(|open| open.call.is_none()) {
            self.record_event(MAIN, Event::Resolved { id });
        }
        if items.is_empty() {
            return false;
        }
        if self.config.is_attended() {
            let question = Question::Trust { project: self.config.loaded().project_root.display().to_string(), items };
            let id = self.approvals.open(OpenQuestion { question: question.clone(), asker: MAIN, call: None });
            self.record_event(MAIN, Event::Asked { id, question });
        } else {
            let text = format!(
                "This project is not trusted, so these are left out (--trust allows them):\n{}",
                config::first_trust_items(&items)
            );
            self.add_note(MAIN, Level::Warning, text);
        }
        self.config.is_attended()
    }

    /// Saves the trust on another thread if the user gave it. The SessionStart hook runs only after that.
    pub fn trust_answered(&mut self, is_trusted: bool) {
        if !is_trusted {
            return self.start_session_once();
        }
        self.session_services.is_saving_trust = true;
        let loaded = self.config.loaded().clone();
        let flags = self.config.options().flags.clone();
        self.spawn_blocking(move || {
            let saved = config::trust_project(&loaded.environment, &loaded.config);
            SupervisorMessage::Trusted(saved.map(|()| Box::new(loaded.reload(&flags))))
        });
    }

    /// Puts the newly trusted configuration in force, and lets waiting requests go.
    pub fn trust_saved(&mut self, loaded: io::Result<Box<LoadedConfig>>) {
        self.session_services.is_saving_trust = false;
        match loaded {
            Ok(loaded) => self.adopt_trusted(*loaded),
            Err(error) => {
                self.add_note(MAIN, Level::Error, format!("Cannot save the trust: {error}. Start with --trust."))
            }
        }
        self.start_session_once();
        self.advance_subtree(MAIN);
    }

    /// The main agent's file, the starting mode and the endpoint were settled before the user could answer, so they are
    /// settled again.
    fn adopt_trusted(&mut self, loaded: LoadedConfig) {
        let starting_mode = |agent: Option<&Arc<AgentDefinition>>, loaded: &LoadedConfig| {
            agent.and_then(|agent| agent.permission_mode).or(loaded.config.settings.default_mode).unwrap_or_default()
        };
        let main = &mut self.workers[MAIN].definition;
        let before = starting_mode(main.as_ref(), self.config.loaded());
        *main = main.take().map(|agent| loaded.config.agent(&agent.name).cloned().unwrap_or(agent));
        let after = starting_mode(main.as_ref(), &loaded);
        match self.services.clients.connect(&loaded) {
            Ok(models) => self.models = models,
            Err(error) => {
                self.add_note(MAIN, Level::Error, format!("The trusted settings' endpoint is not used: {error}"))
            }
        }
        let info = SessionInfo { endpoint_from_settings: loaded.sets_endpoint(), ..self.log.session().info.clone() };
        if info != self.log.session().info {
            self.record_event(MAIN, Event::Opened(info));
        }
        self.adopt(loaded);
        self.update_main_model();
        if self.config.options().mode.is_none() && self.log.session().mode == before && after != before {
            self.set_mode(after);
        }
        self.send_initial_prompt();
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
        // A settings file in mid-edit must not take its deny rules and hooks with it.
        if loaded.config.restrictions_unreadable && !self.config.files().restrictions_unreadable {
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

    /// Withdraws a grant from this session and from the project's saved ones.
    pub fn revoke(&mut self, rule: String) {
        self.config.forget_grant(&rule);
        self.add_note(MAIN, Level::Info, format!("Revoked {rule}."));
        let loaded = self.config.loaded().clone();
        let mailbox = self.mailbox.clone();
        self.log.write_aside(move || {
            if let Err(error) = config::remove_grant(&loaded.environment, &rule) {
                let _ = mailbox.send(SupervisorMessage::Note(Level::Error, format!("Cannot revoke {rule}: {error}")));
            }
            let _ = mailbox.send(SupervisorMessage::ConfigChanged);
        });
    }

    pub fn add_folder(&mut self, written: &str) -> Result<(), String> {
        if self.log.session().info.scripted {
            return Err("The demo stays in its own folder.".into());
        }
        let folder = common::folder_to_add(written, self.config.environment())?;
        let name = folder.display().to_string();
        if self.config.policy().is_in_working_folder(&folder) {
            return Err(format!("{name} is already within the working folders."));
        }
        self.config.add_folder(folder);
        self.add_note(MAIN, Level::Info, format!("Added {name} to this session's working folders."));
        self.queue_mail(MAIN, notice(&format!("The user added {name} to your working folders.")), false);
        self.reload();
        Ok(())
    }

    /// Carries out an answer of "always": the rules hold in this session, and most are saved for the project too.
    pub fn grant(&mut self, rules: &[String]) {
        for rule in rules {
            self.config.grant(rule);
            if crate::session::grant_ends_with_session(rule) {
                continue;
            }
            let loaded = self.config.loaded().clone();
            let mailbox = self.mailbox.clone();
            let rule = rule.clone();
            self.log.write_aside(move || {
                let _ = mailbox.send(match config::save_grant(&loaded.environment, &rule) {
                    // Only a session that has loaded a saved rule notices when another session revokes it.
                    Ok(()) => SupervisorMessage::ConfigChanged,
                    Err(error) => {
                        let text = format!("{rule} holds for this session only, as it cannot be saved: {error}");
                        SupervisorMessage::Toast(Level::Warning, text)
                    }
                });
            });
        }
    }
}
