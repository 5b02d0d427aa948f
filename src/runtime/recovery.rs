//! Opening a session, and making a saved one whole again however its process ended. Nothing runs until asked.

use std::{fs, path::Path};

use anyhow::{Context, anyhow};

use super::{supervisor::Supervisor, worker::Worker, worktree};
use crate::session::{
    Action, AgentId, Budget, Capabilities, Change, Entry, Event, Origin, Problem, Record, Role, SessionInfo, Source,
    Status, Update,
};

const CUT_OFF: &str = "brood ended before this call finished, so its outcome is unknown. Check before you repeat it.";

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

        self.tell(Change::Opened { state: Box::new(self.session.clone()), capabilities: Capabilities::OWN });
        self.session.abandonment().into_iter().for_each(|record| self.record(record));
        let info = SessionInfo {
            id: self.id.clone(),
            source: Source::Brood,
            cwd: setup.environment.cwd.display().to_string(),
            branch: branch(&setup.project_root),
            attended: self.options.attended,
            scripted: self.journal.folder().is_none(),
            agent: definition.as_ref().map(|agent| agent.name.clone()),
            concurrency: Some(self.free_slots),
        };
        self.emit(0, Event::Opened(info));
        let _ = self.services.updates.send(Update::Show(self.id.clone()));
        self.recover();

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
        self.equip_main();
        self.set_limits(is_saved);
        self.take_up_setup(problems);
        if let Some(text) = definition.and_then(|agent| agent.initial_prompt.clone()).filter(|_| !is_saved) {
            self.act(Action::Say { agent: AgentId::main(), text });
        }
        Ok(())
    }

    fn set_limits(&mut self, is_saved: bool) {
        if let Some(definition) = self.workers[0].definition.clone().filter(|_| !is_saved) {
            self.apply_limits(0, &definition);
        }
        let own_turns = self.workers[0].definition.as_ref().and_then(|agent| agent.max_turns).map(u64::from);
        let (main, turns) = (self.session.main(), self.options.max_turns.or(own_turns));
        // The flag caps what is spent from now on.
        let usd = self.options.max_budget_usd.map(|cap| cap + main.subtree.cost_usd().unwrap_or(0.0));
        let budget = Budget { usd: usd.or(main.budget.usd), ..main.budget };
        if turns != main.turn_limit {
            self.emit(0, Event::TurnLimitSet(turns));
        }
        if budget != self.session.main().budget {
            self.emit(0, Event::BudgetSet(budget));
        }
        if self.session.main().held.is_some() {
            self.emit(0, Event::Released);
        }
    }

    fn recover(&mut self) {
        for agent in &self.session.agents[1..] {
            let parent = &self.workers[agent.parent.unwrap_or(0)];
            let own = self.setup.config.agent(&agent.spawn.agent_type).cloned();
            let definition = if agent.is_fork() { parent.definition.clone() } else { own };
            let cwd = &self.setup.environment.cwd;
            let cwd = agent.worktree.as_ref().map_or(parent.cwd.clone(), |kept| worktree::folder(kept, cwd));
            let isolated = agent.worktree.is_some()
                || !agent.is_fork() && definition.as_ref().is_some_and(|own| own.isolation_worktree);
            self.workers.push(Worker { isolated, ..Worker::new(definition, cwd) });
        }
        let is_unreported =
            |agent: &&crate::session::Agent| agent.runs.last().is_some_and(|run| run.returned_tokens.is_none());
        let unreported: Vec<_> =
            self.session.agents[1..].iter().filter(is_unreported).map(|agent| agent.index).collect();
        let parents = unreported.iter().filter_map(|&index| self.session.agents[index].parent);
        let touched: std::collections::BTreeSet<_> = parents.chain(unreported.iter().copied()).chain([0]).collect();
        for &index in &touched {
            // An unreadable transcript keeps that one agent from resuming, and is reported then.
            let _ = self.load_conversation(index);
        }
        for &index in touched.iter().rev() {
            self.close_calls(index, CUT_OFF);
            self.workers[index].inbox.iter_mut().for_each(|mail| mail.wakes = false);
            self.read_mail(index);
            if unreported.contains(&index) {
                self.deliver_late(index);
            }
            if index != 0 {
                self.workers[index].conversation = None;
            }
        }
    }

    /// A message is saved before the event that tells of it, so the parent may have the report after all.
    fn deliver_late(&mut self, index: usize) {
        let agent = &self.session.agents[index];
        let run = agent.runs.len().saturating_sub(1);
        let origin = Origin::Report { agent: agent.id.clone(), run };
        let parents = self.workers[agent.parent.unwrap_or(0)].conversation.iter().flat_map(|now| &now.messages);
        if let Some(block) = parents.flat_map(|message| &message.blocks).find(|block| block.origin == origin) {
            let event = Event::Delivered { run, tokens: block.content.estimated_tokens() };
            return self.record(Record { at: super::now(), agent: agent.id.clone(), event });
        }
        let entries = self.journal.transcript(&agent.id).unwrap_or_default();
        let said = entries.iter().rev().find_map(|entry| match entry {
            Entry::Report { run: of, text } if *of == run || agent.status != Status::Interrupted => {
                Some(text.to_string())
            }
            Entry::Message(message) if message.role == Role::Assistant => {
                Some(message.text()).filter(|text| !text.is_empty())
            }
            _ => None,
        });
        self.deliver(index, &said.unwrap_or_default(), &[]);
    }
}

/// Read from the file, as starting git would delay the first frame.
fn branch(root: &Path) -> Option<String> {
    let git = root.join(".git");
    let link = fs::read_to_string(&git).ok();
    let folder = link.and_then(|link| Some(root.join(link.trim().strip_prefix("gitdir: ")?))).unwrap_or(git);
    Some(fs::read_to_string(folder.join("HEAD")).ok()?.trim().strip_prefix("ref: refs/heads/")?.into())
}
