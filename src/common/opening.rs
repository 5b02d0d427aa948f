//! The agent, mode and limits that a session's flags and settings give it when it opens, new or saved.

use std::{fs, path::Path, sync::Arc};

use anyhow::Context;

use super::{LoadedConfig, MAIN, now};
use crate::{
    config::{self, AgentDefinition, SessionOptions},
    protocol::{Problem, Severity},
    session::{Budget, Event, Level, Mode, Session, SessionInfo, Source},
    store::{SessionLog, Store},
};

/// The agent that the whole session runs as, if any. A saved session keeps its own.
pub fn main_definition(
    log: &SessionLog,
    loaded: &LoadedConfig,
    options: &SessionOptions,
) -> anyhow::Result<Option<Arc<AgentDefinition>>> {
    let config = &loaded.config;
    let asked = options.agent.as_ref().or(config.settings.agent.as_ref());
    let Some(name) = (if log.is_used() { log.session().info.agent.as_ref() } else { asked }) else { return Ok(None) };
    let definition = config.agent(name).with_context(|| {
        let known: Vec<_> = config.agents().map(|agent| agent.name.as_str()).collect();
        let known = known.join(", ");
        format!("there is no agent `{name}`; there are {known}, and `brood agents` shows any that did not load")
    })?;
    Ok(Some(definition.clone()))
}

/// A resumed session does not come back more permissive than its flags and settings make it.
pub fn starting_mode(
    session: &Session,
    loaded: &LoadedConfig,
    options: &SessionOptions,
    definition: Option<&AgentDefinition>,
) -> Mode {
    let still_planning = Some(session.mode).filter(|mode| *mode == Mode::Plan);
    let own_mode = definition.and_then(|agent| agent.permission_mode);
    options.mode.or(still_planning).or(own_mode).or(loaded.config.settings.default_mode).unwrap_or_default()
}

/// Deletes expired sessions on a thread that nothing waits for. The session that is opening is new or locked, and so safe.
pub fn sweep_expired_sessions(store: Store, loaded: &LoadedConfig) {
    let days = loaded.config.settings.cleanup_days;
    std::thread::spawn(move || store.sweep(days, now()));
}

impl SessionLog {
    /// Publishes the session so far, ends what its last process left at work, and records that this one has taken it
    /// up, with the limits of its flags.
    pub fn record_opening(
        &mut self,
        loaded: &LoadedConfig,
        options: &SessionOptions,
        definition: Option<&Arc<AgentDefinition>>,
    ) {
        self.send_change(self.snapshot());
        for record in self.session().abandonment() {
            self.record(record);
        }
        let earlier_flag = self.session().info.flag_budget_usd;
        let spent = self.session().main().subtree.cost_usd().unwrap_or(0.0);
        let info = SessionInfo {
            name: None,
            id: self.id().clone(),
            source: Source::Brood,
            engine: Some(loaded.engine()),
            cwd: loaded.environment.cwd.display().to_string(),
            exact_cwd: Some(loaded.environment.cwd.as_path().into()),
            branch: branch(&loaded.project_root),
            attended: options.attended,
            scripted: self.is_in_memory(),
            agent: definition.map(|agent| agent.name.clone()),
            concurrency: Some(loaded.concurrency()),
            endpoint_from_settings: loaded.sets_endpoint(),
            // The flag caps what is spent from now on.
            flag_budget_usd: options.max_budget_usd.map(|cap| cap + spent),
        };
        self.record_event(MAIN, Event::Opened(info));
        self.track_changes_in(loaded);
        if let Some(definition) = definition.filter(|_| !self.is_used()) {
            self.apply_limits(MAIN, definition, loaded);
        }
        let turns = options.max_turns.or(definition.and_then(|agent| agent.max_turns).map(u64::from));
        if turns != self.agent(MAIN).turn_limit {
            self.record_event(MAIN, Event::TurnLimitSet(turns));
        }
        let earlier = self.agent(MAIN).budget;
        let own_usd = definition.and_then(|agent| agent.budget.usd);
        let kept = if earlier_flag.is_some() && earlier.usd == earlier_flag { own_usd } else { earlier.usd };
        let budget = Budget { usd: self.session().info.flag_budget_usd.or(kept), ..earlier };
        if budget != earlier {
            self.record_event(MAIN, Event::BudgetSet(budget));
        }
        if self.agent(MAIN).pause.is_some() {
            self.record_event(MAIN, Event::Unpaused);
        }
    }

    /// Gives an agent the budget and the turn limit of its file, and counts the run for the list of definitions.
    pub fn apply_limits(&mut self, index: usize, definition: &Arc<AgentDefinition>, loaded: &LoadedConfig) {
        if definition.budget != Budget::default() {
            self.record_event(index, Event::BudgetSet(definition.budget));
        }
        if let Some(limit) = definition.max_turns {
            self.record_event(index, Event::TurnLimitSet(Some(limit.into())));
        }
        if !self.is_in_memory() {
            let (environment, definition) = (loaded.environment.clone(), definition.clone());
            self.write_aside(move || drop(config::note_agent_run(&environment, &definition, now())));
        }
    }

    pub fn note_problems<'a>(&mut self, problems: impl IntoIterator<Item = &'a Problem>) {
        for problem in problems {
            let level = if problem.severity == Severity::Error { Level::Error } else { Level::Warning };
            self.add_note(MAIN, level, problem.to_string());
        }
    }
}

/// Read from the file, as starting git would delay the first frame.
fn branch(root: &Path) -> Option<String> {
    let head = fs::read_to_string(crate::files::git_folder(root).join("HEAD")).ok()?;
    Some(head.trim().strip_prefix("ref: refs/heads/")?.into())
}
