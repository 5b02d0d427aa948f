//! An agent's permission mode, given its file, its ancestors and the session.

use crate::{
    config::AgentDefinition,
    runtime::{MAIN, supervisor::Supervisor},
    session::{Event, Level, Mode},
};

fn overrides_agents(mode: Mode) -> bool {
    matches!(mode, Mode::BypassPermissions | Mode::AcceptEdits | Mode::Auto)
}

impl Supervisor {
    /// A permissive session overrides an agent's own mode. Plan mode binds every descendant.
    pub fn mode(&self, index: usize) -> Mode {
        let session = self.log.session().mode;
        let subagents = self.log.session().lineage(self.log.agent(index)).filter(|agent| agent.index != MAIN);
        let own = |agent: &crate::session::Agent| self.own_definition(agent.index)?.permission_mode;
        let modes: Vec<_> = subagents.map(own).collect();
        match session {
            _ if overrides_agents(session) => session,
            _ if session == Mode::Plan || modes.contains(&Some(Mode::Plan)) => Mode::Plan,
            _ if self.log.agent(index).is_fork() => self.mode(self.log.agent(index).parent.unwrap_or(MAIN)),
            _ => modes.first().copied().flatten().unwrap_or(session),
        }
    }

    /// Sets the session's mode, unless the settings forbid it. Returns whether it was set.
    pub fn set_mode(&mut self, mode: Mode) -> bool {
        if mode == Mode::BypassPermissions && self.config.files().settings.disable_bypass {
            self.log
                .show_toast(Level::Warning, "The settings forbid bypassPermissions (disableBypassPermissionsMode).");
            return false;
        }
        if mode == Mode::Auto {
            self.add_note(MAIN, Level::Warning, "brood has no classifier, so auto mode behaves as acceptEdits.");
        }
        self.record_event(MAIN, Event::ModeSet(mode));
        self.update_main_model();
        let subagents = self.log.session().at_work().filter(|agent| agent.index != MAIN && !agent.is_fork());
        for index in subagents.map(|agent| agent.index).collect::<Vec<_>>() {
            let mut profile = self.log.agent(index).profile.clone();
            if let Some(definition) = &self.workers[index].definition
                && let Some(note) = self.override_note(definition)
                && !profile.notes.contains(&note)
            {
                profile.notes.push(note);
                self.record_event(index, Event::Equipped(profile));
            }
        }
        true
    }

    /// The note for an agent's details, if the session's mode overrides the one in the agent's file.
    pub fn override_note(&self, definition: &AgentDefinition) -> Option<String> {
        let session = self.log.session().mode;
        let own = definition.permission_mode.filter(|own| *own != session)?;
        if !overrides_agents(session) && session != Mode::Plan {
            return None;
        }
        Some(format!("its permissionMode {} is overridden by the session's {}", own.name(), session.name()))
    }
}
