//! What the user allows while a session runs: rules answered with "always", and more working folders.

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common, config,
    runtime::{MAIN, context::report::notice},
    session::Level,
};

impl Supervisor {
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
