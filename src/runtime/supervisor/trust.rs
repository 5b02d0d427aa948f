//! Asks the user to trust a project, and puts what they trusted in force.

use std::{io, sync::Arc};

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common::LoadedConfig,
    config::{self, AgentDefinition},
    runtime::{MAIN, calls::approvals::OpenQuestion},
    session::{Event, Level, Question, SessionInfo},
};

impl Supervisor {
    /// Returns whether the user was asked.
    pub(super) fn ask_for_trust(&mut self) -> bool {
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
}
