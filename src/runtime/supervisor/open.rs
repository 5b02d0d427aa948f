//! Opens a session, new or saved, with the agent, model, mode and limits that its flags and settings give it.

use std::{fs, path::Path};

use anyhow::Context;

use super::Supervisor;
use crate::{
    protocol::{Action, Problem},
    runtime::{MAIN, agent::worker::Worker},
    session::{AgentId, Budget, Conversation, Event, Mode, SessionInfo, Source},
};

impl Supervisor {
    /// Blocks while it reads a saved session's transcripts. Fails if the session's agent or transcript is missing.
    pub fn open(&mut self, problems: &[Problem]) -> anyhow::Result<()> {
        let loaded = self.config.loaded().clone();
        let is_saved = self.log.is_used();
        let settings = &loaded.config.settings;
        let chosen = if is_saved {
            self.log.session().info.agent.clone()
        } else {
            self.config.options().agent.clone().or(settings.agent.clone())
        };
        let definition = chosen.map(|name| {
            loaded.config.agent(&name).cloned().with_context(|| {
                let known: Vec<_> = loaded.config.agents().map(|agent| agent.name.as_str()).collect();
                format!(
                    "there is no agent `{name}`; there are {}, and `brood agents` shows any that did not load",
                    known.join(", ")
                )
            })
        });
        let definition = definition.transpose()?;
        self.workers.push(Worker::new(definition.clone(), loaded.environment.cwd.clone()));
        if is_saved {
            let entries = self.read_transcript(MAIN).context("cannot read the session's transcript")?;
            self.workers[MAIN].take_up(Conversation::latest(&entries));
        }

        self.log.send_change(self.log.snapshot());
        for record in self.log.session().abandonment() {
            self.log.record(record);
        }
        let earlier_flag = self.log.session().info.flag_budget_usd;
        let spent = self.log.session().main().subtree.cost_usd().unwrap_or(0.0);
        let info = SessionInfo {
            id: self.log.id().clone(),
            source: Source::Brood,
            cwd: loaded.environment.cwd.display().to_string(),
            exact_cwd: Some(loaded.environment.cwd.as_path().into()),
            branch: branch(&loaded.project_root),
            attended: self.config.is_attended(),
            scripted: self.log.is_in_memory(),
            agent: definition.as_ref().map(|agent| agent.name.clone()),
            concurrency: Some(loaded.concurrency()),
            endpoint_from_settings: loaded.sets_endpoint(),
            // The flag caps what is spent from now on.
            flag_budget_usd: self.config.options().max_budget_usd.map(|cap| cap + spent),
        };
        self.record_event(MAIN, Event::Opened(info));
        self.recover();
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
        // A resumed session does not come back more permissive than its flags and settings make it.
        let own_mode = definition.as_ref().and_then(|agent| agent.permission_mode);
        let still_planning = Some(self.log.session().mode).filter(|mode| *mode == crate::session::Mode::Plan);
        let mode =
            self.config.options().mode.or(still_planning).or(own_mode).or(settings.default_mode).unwrap_or_default();
        if !self.set_mode(mode) {
            self.set_mode(Mode::Default);
        }
        self.update_main_model();
        self.set_limits(is_saved, earlier_flag);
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

    fn set_limits(&mut self, is_saved: bool, earlier_flag: Option<f64>) {
        if !is_saved && let Some(definition) = self.workers[MAIN].definition.clone() {
            self.apply_limits(MAIN, &definition);
        }
        let own_turns = self.workers[MAIN].definition.as_ref().and_then(|agent| agent.max_turns).map(u64::from);
        let main = self.log.session().main();
        let turns = self.config.options().max_turns.or(own_turns);
        let own_usd = self.workers[MAIN].definition.as_ref().and_then(|agent| agent.budget.usd);
        let kept = if earlier_flag.is_some() && main.budget.usd == earlier_flag { own_usd } else { main.budget.usd };
        let budget = Budget { usd: self.log.session().info.flag_budget_usd.or(kept), ..main.budget };
        if turns != main.turn_limit {
            self.record_event(MAIN, Event::TurnLimitSet(turns));
        }
        if budget != self.log.session().main().budget {
            self.record_event(MAIN, Event::BudgetSet(budget));
        }
        if self.log.session().main().held.is_some() {
            self.record_event(MAIN, Event::Released);
        }
    }
}

/// Reads the branch from git's HEAD file, since starting git would delay the first frame.
fn branch(root: &Path) -> Option<String> {
    let git = root.join(".git");
    let link = fs::read_to_string(&git).ok();
    let folder = link.and_then(|link| Some(root.join(link.trim().strip_prefix("gitdir: ")?))).unwrap_or(git);
    Some(fs::read_to_string(folder.join("HEAD")).ok()?.trim().strip_prefix("ref: refs/heads/")?.into())
}
