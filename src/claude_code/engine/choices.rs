//! What the user changes while a session runs that Claude Code takes only when it starts: the effort, the working
//! folders and the revoking of a grant. The process is replaced for these once it is idle.

use super::driver::Driver;
use crate::{
    common::{self, MAIN},
    config,
    session::Level,
};

impl Driver {
    pub fn set_effort(&mut self, effort: Option<String>) {
        self.services.options.effort.clone_from(&effort);
        self.change_profile(MAIN, |profile| profile.effort = effort);
        self.replace_process_for("The effort is changed");
    }

    pub fn add_folder(&mut self, written: &str) -> Result<(), String> {
        let folder = common::folder_to_add(written, &self.loaded.environment)?;
        let done = format!("Added {} to this session's working folders", folder.display());
        self.services.options.flags.add_dirs.push(folder);
        self.reload(move |driver| driver.replace_process_for(&done));
        Ok(())
    }

    pub fn revoke(&mut self, rule: String) {
        self.approvals.forget_grant(&rule);
        let environment = self.loaded.environment.clone();
        let remove = move || (config::remove_grant(&environment, &rule), rule);
        self.in_background(remove, |driver, (removed, rule)| match removed {
            Ok(()) => driver.reload(move |driver| driver.replace_process_for(&format!("Revoked {rule}"))),
            Err(error) => driver.log.add_note(MAIN, Level::Error, format!("Cannot revoke {rule}: {error}")),
        });
    }

    /// Has the next idle moment start a new process, and tells the user what is `done` and from when.
    fn replace_process_for(&mut self, done: &str) {
        if let Some(claude) = &mut self.claude {
            claude.is_outdated = true;
        }
        if self.log.session().has_work() {
            let text =
                format!("{done}. Claude Code takes that up with the first prompt after the work under way has ended.");
            self.log.add_note(MAIN, Level::Warning, text);
        } else {
            self.log.add_note(MAIN, Level::Info, format!("{done}."));
        }
    }
}
