//! Which model an agent uses, and with how much effort.

use super::spawn::SpawnRequest;
use crate::{
    config::AgentDefinition,
    runtime::{MAIN, supervisor::Supervisor},
    session::{AgentProfile, Event, Mode, Window},
};

impl Supervisor {
    /// Brings the main conversation's model up to date with the user's choice and the mode.
    pub fn update_main_model(&mut self) {
        let plans_on_opus =
            self.config.model_choice().trim().eq_ignore_ascii_case("opusplan") && self.log.session().mode == Mode::Plan;
        let model = self.models.table.resolve(if plans_on_opus { "opus" } else { self.config.model_choice() });
        let own_effort = self.workers[MAIN].definition.as_ref().and_then(|agent| agent.effort.clone());
        let effort = self.config.options().effort.clone().or(self.effort(own_effort)).or(self
            .config
            .files()
            .settings
            .effort
            .clone());
        let current = &self.log.session().main().profile;
        let profile = AgentProfile { window: self.window_of(&model), model, effort, ..current.clone() };
        if profile != *current {
            self.record_event(MAIN, Event::Equipped(profile));
        }
    }

    fn window_of(&self, model: &str) -> Window {
        self.true_window(model, self.models.table.window(model))
    }

    /// Corrects the table's window for a model by what the server has told or, for a guess, by what the user has set.
    pub fn true_window(&self, model: &str, listed: Window) -> Window {
        let set = if listed.guessed { self.config.loaded().number("CLAUDE_CODE_MAX_CONTEXT_TOKENS") } else { None };
        let limit = set.map(|tokens| tokens as u64).or(self.models.client.told_window(model));
        limit.map_or(listed, |limit| Window { limit, guessed: false })
    }

    /// Records the agent's window anew, after the server has named it in a refusal.
    pub fn update_window(&mut self, index: usize) {
        let profile = &self.log.agent(index).profile;
        let window = self.true_window(&profile.model, profile.window);
        if window != profile.window {
            self.record_event(index, Event::Equipped(AgentProfile { window, ..profile.clone() }));
        }
    }

    fn effort(&self, own: Option<String>) -> Option<String> {
        self.config.environment().var("CLAUDE_CODE_EFFORT_LEVEL").map(str::to_lowercase).or(own)
    }

    /// Chooses a new subagent's model and effort. The model is the first that is named by the call, the agent's file,
    /// `CLAUDE_CODE_SUBAGENT_MODEL` or the main conversation.
    pub fn profile_for(&self, definition: &AgentDefinition, request: &SpawnRequest) -> AgentProfile {
        let environment = self.config.environment();
        let models = &self.models.table;
        let main = &self.log.session().main().profile;
        let is_inherit = |name: &str| name.eq_ignore_ascii_case("inherit");
        let variable = environment.var("CLAUDE_CODE_SUBAGENT_MODEL").filter(|name| !is_inherit(name));
        let is_forced = variable.is_some() && environment.is_on("CLAUDE_CODE_SUBAGENT_MODEL_FORCE");
        let is_mains_family = |name: &str| {
            main.model.split('-').any(|part| part.eq_ignore_ascii_case(name)) && models.resolve(name) != name
        };
        let named = if is_forced { None } else { request.model.as_deref().or(definition.model.as_deref()) };
        let model = match named {
            Some(name) if is_inherit(name) || is_mains_family(name) => main.model.clone(),
            chosen => chosen.or(variable).map_or(main.model.clone(), |name| models.resolve(name)),
        };
        AgentProfile {
            window: self.window_of(&model),
            model,
            effort: self.effort(request.effort.clone().or(definition.effort.clone())).or(main.effort.clone()),
            tools: Default::default(),
            notes: self.override_note(definition).into_iter().collect(),
        }
    }
}
