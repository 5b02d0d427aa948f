//! An agent's permission mode, given its file, its ancestors and the session.

use crate::{
    config::AgentDefinition,
    runtime::supervisor::Supervisor,
    session::{Event, Level, Mode},
};

fn overrides_agents(mode: Mode) -> bool {
    matches!(mode, Mode::BypassPermissions | Mode::AcceptEdits | Mode::Auto)
}

impl Supervisor {
    /// A permissive session overrides an agent's own mode. Plan mode binds every descendant.
    pub fn mode(&self, index: usize) -> Mode {
        let session = self.session.mode;
        let subagents = self.session.lineage(&self.session.agents[index]).filter(|agent| agent.index != 0);
        let own = |agent: &crate::session::Agent| {
            self.workers[agent.index].definition.as_ref()?.permission_mode.filter(|_| !agent.is_fork())
        };
        let modes: Vec<_> = subagents.map(own).collect();
        match session {
            _ if overrides_agents(session) => session,
            _ if session == Mode::Plan || modes.contains(&Some(Mode::Plan)) => Mode::Plan,
            _ if self.session.agents[index].is_fork() => self.mode(self.session.agents[index].parent.unwrap_or(0)),
            _ => modes.first().copied().flatten().unwrap_or(session),
        }
    }

    pub fn set_mode(&mut self, mode: Mode) {
        if mode == Mode::BypassPermissions && self.setup.config.settings.disable_bypass {
            return self
                .show_toast(Level::Warning, "The settings forbid bypassPermissions (disableBypassPermissionsMode).");
        }
        if mode == Mode::Auto {
            self.add_note(0, Level::Warning, "brood has no classifier, so auto mode behaves as acceptEdits.");
        }
        self.record_event(0, Event::ModeSet(mode));
        self.update_main_model();
        let subagents: Vec<_> = self.session.at_work().filter(|agent| agent.index != 0 && !agent.is_fork()).collect();
        let told = subagents.into_iter().filter_map(|agent| {
            let note = self.override_note(self.workers[agent.index].definition.as_ref()?)?;
            let mut equipment = Some(agent.equipment.clone()).filter(|equipment| !equipment.notes.contains(&note))?;
            equipment.notes.push(note);
            Some((agent.index, equipment))
        });
        for (index, equipment) in told.collect::<Vec<_>>() {
            self.record_event(index, Event::Equipped(equipment));
        }
    }

    /// For an agent's details, if the session's mode sets aside the one in its file.
    pub fn override_note(&self, definition: &AgentDefinition) -> Option<String> {
        let session = self.session.mode;
        let own = definition.permission_mode.filter(|own| *own != session)?;
        (overrides_agents(session) || session == Mode::Plan)
            .then(|| format!("its permissionMode {} is overridden by the session's {}", own.name(), session.name()))
    }
}
