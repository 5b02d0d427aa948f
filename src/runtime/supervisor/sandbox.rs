//! Turns the sandbox on and off, as the settings and the user say.

use std::sync::Arc;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    permissions::SandboxMode,
    runtime::MAIN,
    session::{Event, Level, SandboxState, SandboxStatus},
    tools::Sandbox,
};

#[derive(Default)]
pub struct SessionSandbox {
    /// What `--sandbox` or `/sandbox` said, if either did.
    choice: Option<bool>,
    /// The outcome of the probe, once the sandbox has been wanted. A working one is kept when it is turned off, for the
    /// calls that were allowed on the strength of it.
    probed: Option<Result<Arc<Sandbox>, String>>,
}

impl SessionSandbox {
    pub fn working(&self) -> Option<&Arc<Sandbox>> {
        self.probed.as_ref()?.as_ref().ok()
    }
}

impl Supervisor {
    /// Fails if the settings require a sandbox that does not work.
    pub(super) fn open_sandbox(&mut self) -> anyhow::Result<()> {
        self.sandbox.choice =
            self.config.loaded().starting_sandbox_choice(self.log.session(), self.config.options())?;
        self.apply_sandbox();
        match &self.sandbox.probed {
            Some(Err(why)) if self.config.files().settings.sandbox.is_required => {
                anyhow::bail!("the settings require the sandbox (failIfUnavailable), and it does not work. {why}")
            }
            _ => Ok(()),
        }
    }

    /// Carries out `/sandbox`. A probe that failed is made again, since the user may have mended the cause.
    pub(super) fn choose_sandbox(&mut self, is_on: bool) -> Result<(), String> {
        self.config.files().settings.sandbox.check_choice(is_on)?;
        self.sandbox.choice = Some(is_on);
        self.sandbox.probed.take_if(|probed| probed.is_err());
        self.apply_sandbox();
        match self.log.session().sandbox.state {
            SandboxState::On => self.log.show_toast(Level::Info, "The sandbox is on; /sandbox off turns it off."),
            SandboxState::Off => self.log.show_toast(Level::Info, "The sandbox is off."),
            SandboxState::Unavailable => {}
        }
        Ok(())
    }

    /// Brings the policy and the header into line with the settings. The first probe blocks for a few milliseconds, so
    /// that no call is ever decided without knowing its outcome.
    pub(super) fn apply_sandbox(&mut self) {
        let loaded = self.config.loaded().clone();
        let earlier = self.log.session().sandbox;
        let mut state = SandboxState::Off;
        let mut mode = SandboxMode::Off;
        if let Some(rules) = loaded.sandbox_rules(self.sandbox.choice, &self.config.options().flags) {
            let settings = &loaded.config.settings.sandbox;
            let is_news = self.sandbox.probed.is_none() || earlier.state == SandboxState::Off;
            let mailbox = self.mailbox.clone();
            let tell_user = move |text| drop(mailbox.send(SupervisorMessage::Note(Level::Warning, text)));
            let start = || Sandbox::start(&loaded.environment, &rules.writable_folders(), tell_user).map(Arc::new);
            match self.sandbox.probed.get_or_insert_with(start).clone() {
                Ok(_) => {
                    state = SandboxState::On;
                    mode = SandboxMode::On(Arc::new(rules));
                    if is_news {
                        self.log.note_problems(&settings.unsupported);
                    }
                }
                Err(why) => {
                    state = SandboxState::Unavailable;
                    let mut effect = "commands ask as they do without it";
                    if settings.is_required {
                        mode = SandboxMode::Missing;
                        effect = "no command runs (failIfUnavailable)";
                    }
                    if is_news {
                        self.add_note(MAIN, Level::Warning, format!("The sandbox does not work, so {effect}. {why}"));
                    }
                }
            }
        }
        self.config.set_sandbox(mode);
        let status = SandboxStatus { state, is_chosen: self.sandbox.choice == Some(true) };
        if status != earlier {
            self.record_event(MAIN, Event::SandboxSet(status));
        }
    }
}
