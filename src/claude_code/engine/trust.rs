//! The project's configuration as it changes, and the user's trust in it.

use std::sync::Arc;

use serde_json::json;

use super::{
    driver::{Driver, DriverMessage},
    sandbox,
    untrusted::HarmlessParts,
};
use crate::{
    common::{LoadedConfig, MAIN},
    config,
    session::{Event, Level, Question},
};

impl Driver {
    pub fn watch_config(&mut self) {
        let paths = self.loaded.config.watch_paths();
        if !self.services.options.attended || self.config_watch.as_ref().is_some_and(|(watched, _)| *watched == paths) {
            return;
        }
        let mailbox = self.mailbox.clone();
        let reload = move || drop(mailbox.send(DriverMessage::Finish(Box::new(|driver| driver.reload(|_| {})))));
        self.config_watch = Some((paths.clone(), config::watch(paths, reload)));
    }

    /// Loads the configuration again, off the agents' thread, and then runs `then`.
    pub fn reload(&mut self, then: impl FnOnce(&mut Self) + Send + 'static) {
        let (earlier, flags) = (self.loaded.clone(), self.services.options.flags.clone());
        let load = move || {
            let loaded = earlier.reload(&flags);
            (HarmlessParts::of(&loaded), loaded)
        };
        self.in_background(load, |driver, (harmless_parts, loaded)| {
            if !loaded.loses_restrictions_of(&driver.loaded)
                && let Some(claude) = &mut driver.claude
            {
                claude.is_outdated |= claude.harmless_parts != harmless_parts;
                claude.is_outdated |= claude.sandbox != sandbox::overrides(&loaded, driver.sandbox_choice);
            }
            driver.adopt_config(loaded);
            driver.refresh_status_line();
            then(driver);
        });
    }

    /// Loads the configuration again at once. A new process reads the project as it is now, and not all that it reads
    /// is watched.
    pub fn reload_now(&mut self) {
        self.adopt_config(self.loaded.reload(&self.services.options.flags));
    }

    fn adopt_config(&mut self, loaded: LoadedConfig) {
        self.has_broken_settings = loaded.loses_restrictions_of(&self.loaded);
        if self.has_broken_settings {
            return;
        }
        let asks_anew = loaded.config.untrusted != self.loaded.config.untrusted;
        for revoked in self.loaded.config.grants_revoked_by(&loaded.config) {
            self.approvals.forget_grant(revoked);
            if let Some(claude) = &mut self.claude {
                claude.is_outdated = true;
            }
        }
        self.loaded = Arc::new(loaded);
        if asks_anew {
            self.ask_for_trust();
        }
        self.send_catalog();
        self.watch_config();
    }

    /// Claude Code takes up changed settings while it runs. A project's must be trusted first.
    pub fn review_config_change(&mut self, request_id: String, source: &str) {
        if matches!(source, "user_settings" | "policy_settings") {
            return self.answer(&request_id, json!({}));
        }
        self.reload(move |driver| {
            let reads_project = driver.claude.as_ref().is_some_and(|claude| claude.harmless_parts.is_none());
            if reads_project && (driver.has_broken_settings || !driver.loaded.config.untrusted.is_empty()) {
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
        if self.services.options.attended {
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
        self.reload_now();
        if let Some(claude) = &mut self.claude {
            claude.is_outdated = true;
        }
        self.start_early();
        if self.claude.as_ref().is_some_and(|claude| claude.is_outdated) {
            let text = "The project's settings take effect with the first prompt after the work under way has ended.";
            self.log.add_note(MAIN, Level::Info, text);
        }
    }
}
