//! Opens a session, new or saved, with the agent, model, mode and limits that its flags and settings give it.

use std::{fs, path::Path};

use anyhow::{Context, anyhow};

use super::Supervisor;
use crate::{
    protocol::{Action, Capabilities, Change, Problem, Update},
    runtime::agent::worker::Worker,
    session::{AgentId, Budget, Event, SessionInfo, Source},
};

impl Supervisor {
    pub fn open(&mut self, problems: &[Problem]) -> anyhow::Result<()> {
        let (setup, is_saved) = (self.setup.clone(), self.used);
        let settings = &setup.config.settings;
        let chosen = if is_saved {
            self.session.info.agent.clone()
        } else {
            self.options.agent.clone().or(settings.agent.clone())
        };
        let definition = chosen.map(|name| {
            setup.config.agent(&name).cloned().with_context(|| {
                let known: Vec<_> = setup.config.agents().map(|agent| agent.name.as_str()).collect();
                format!(
                    "there is no agent `{name}`; there are {}, and `brood agents` shows any that did not load",
                    known.join(", ")
                )
            })
        });
        let definition = definition.transpose()?;
        self.workers.push(Worker::new(definition.clone(), setup.environment.cwd.clone()));
        self.load_conversation(0).map_err(|error| anyhow!(error))?;

        self.send_change(Change::Opened { state: Box::new(self.session.clone()), capabilities: Capabilities::own() });
        self.session.abandonment().into_iter().for_each(|record| self.record(record));
        let earlier_flag = self.session.info.flag_budget_usd;
        let spent = self.session.main().subtree.cost_usd().unwrap_or(0.0);
        let info = SessionInfo {
            id: self.id.clone(),
            source: Source::Brood,
            cwd: setup.environment.cwd.display().to_string(),
            exact_cwd: Some(setup.environment.cwd.as_path().into()),
            branch: branch(&setup.project_root),
            attended: self.options.attended,
            scripted: self.journal.folder().is_none(),
            agent: definition.as_ref().map(|agent| agent.name.clone()),
            concurrency: Some(self.free_slots),
            // The flag caps what is spent from now on.
            flag_budget_usd: self.options.max_budget_usd.map(|cap| cap + spent),
        };
        self.record_event(0, Event::Opened(info));
        let _ = self.services.updates.send(Update::Show(self.id.clone()));
        self.recover();
        self.clean_up_worktrees();
        self.continue_rewind();

        let own_model =
            definition.as_ref().and_then(|agent| agent.model.as_deref()).filter(|model| *model != "inherit");
        let saved_model = Some(self.session.main().equipment.model.as_str()).filter(|model| !model.is_empty());
        let choices = [
            self.options.model.as_deref(),
            saved_model,
            own_model,
            setup.environment.var("ANTHROPIC_MODEL"),
            settings.model.as_deref(),
            setup.environment.var("ANTHROPIC_DEFAULT_MODEL"),
        ];
        self.model_choice = choices.into_iter().flatten().next().unwrap_or("sonnet").into();
        // A resumed session does not come back more permissive than its flags and settings make it.
        let own_mode = definition.as_ref().and_then(|agent| agent.permission_mode);
        let still_planning = Some(self.session.mode).filter(|mode| *mode == crate::session::Mode::Plan);
        self.set_mode(self.options.mode.or(still_planning).or(own_mode).or(settings.default_mode).unwrap_or_default());
        self.update_main_model();
        self.set_limits(is_saved, earlier_flag);
        self.take_up_setup(problems);
        if let Some(text) = definition.and_then(|agent| agent.initial_prompt.clone()).filter(|_| !is_saved) {
            self.act(Action::Say { agent: AgentId::main(), text });
        }
        Ok(())
    }

    fn set_limits(&mut self, is_saved: bool, earlier_flag: Option<f64>) {
        if let Some(definition) = self.workers[0].definition.clone().filter(|_| !is_saved) {
            self.apply_limits(0, &definition);
        }
        let own_turns = self.workers[0].definition.as_ref().and_then(|agent| agent.max_turns).map(u64::from);
        let (main, turns) = (self.session.main(), self.options.max_turns.or(own_turns));
        let own_usd = self.workers[0].definition.as_ref().and_then(|agent| agent.budget.usd);
        let kept = if earlier_flag.is_some() && main.budget.usd == earlier_flag { own_usd } else { main.budget.usd };
        let budget = Budget { usd: self.session.info.flag_budget_usd.or(kept), ..main.budget };
        if turns != main.turn_limit {
            self.record_event(0, Event::TurnLimitSet(turns));
        }
        if budget != self.session.main().budget {
            self.record_event(0, Event::BudgetSet(budget));
        }
        if self.session.main().held.is_some() {
            self.record_event(0, Event::Released);
        }
    }
}

/// Read from the file, as starting git would delay the first frame.
fn branch(root: &Path) -> Option<String> {
    let git = root.join(".git");
    let link = fs::read_to_string(&git).ok();
    let folder = link.and_then(|link| Some(root.join(link.trim().strip_prefix("gitdir: ")?))).unwrap_or(git);
    Some(fs::read_to_string(folder.join("HEAD")).ok()?.trim().strip_prefix("ref: refs/heads/")?.into())
}
