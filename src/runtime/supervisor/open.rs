//! Opens a session, new or saved, with the agent, model, mode and limits that its flags and settings give it.

use anyhow::Context;

use super::Supervisor;
use crate::{
    common,
    protocol::{Action, Problem},
    runtime::{MAIN, agent::worker::Worker},
    session::{AgentId, Mode},
};

impl Supervisor {
    /// Blocks while it reads a saved session's transcripts. Fails if the session's agent or transcript is missing,
    /// or a sandbox that the settings require.
    pub fn open(&mut self, problems: &[Problem]) -> anyhow::Result<()> {
        let loaded = self.config.loaded().clone();
        let is_saved = self.log.is_used();
        let settings = &loaded.config.settings;
        let definition = common::main_definition(&self.log, &loaded, self.config.options())?;
        self.workers.push(Worker::new(definition.clone(), loaded.environment.cwd.clone()));
        self.workers[MAIN].is_history_on_disk = is_saved;

        self.log.record_opening(&loaded, self.config.options(), definition.as_ref());
        self.open_sandbox()?;
        self.recover().context("cannot read the session's transcript")?;
        self.clean_up_worktrees();
        self.continue_rewind();

        let own_model =
            definition.as_ref().and_then(|agent| agent.model.as_deref()).filter(|model| *model != "inherit");
        let saved_model = Some(self.log.session().main().profile.model.as_str()).filter(|model| !model.is_empty());
        let choices = [
            self.config.options().model.as_deref(),
            saved_model,
            own_model,
            loaded.environment.var("ANTHROPIC_MODEL"),
            settings.model.as_deref(),
            loaded.environment.var("ANTHROPIC_DEFAULT_MODEL"),
        ];
        let choice = choices.into_iter().flatten().next().unwrap_or("sonnet").to_owned();
        self.config.choose_model(choice);
        let mode = common::starting_mode(self.log.session(), &loaded, self.config.options(), definition.as_deref());
        if !self.set_mode(mode) {
            self.set_mode(Mode::Default);
        }
        self.update_main_model();
        self.apply_config(problems);
        self.send_initial_prompt();
        Ok(())
    }

    /// Starts an unused session's first turn, if its agent's file gives an `initialPrompt`.
    pub(super) fn send_initial_prompt(&mut self) {
        let prompt = self.workers[MAIN].definition.as_ref().and_then(|agent| agent.initial_prompt.clone());
        if let Some(text) = prompt
            && !self.log.is_used()
            && !self.unsettled
        {
            self.act(Action::Say { agent: AgentId::main(), text });
        }
    }
}
