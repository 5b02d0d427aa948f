//! Whose shell command ran when, from which the author of a change is told.

use std::{collections::HashMap, ops::RangeInclusive, sync::Arc, time::SystemTime};

use super::snapshot::CLOCK_TICK;
use crate::{protocol::Authors, session::AgentId};

/// An agent, and the id of its call or background command.
pub type CallKey = (AgentId, String);

#[derive(Clone, Default)]
pub struct CommandTimes {
    open: HashMap<CallKey, CommandRun>,
    /// The runs that have ended since the last scan began.
    ended: Vec<CommandRun>,
}

#[derive(Clone)]
struct CommandRun {
    agent: AgentId,
    text: Arc<str>,
    is_background: bool,
    /// A command has no start while it waits for a scan or an approval.
    start: Option<SystemTime>,
    end: Option<SystemTime>,
}

impl CommandTimes {
    /// Notes a command that will run once [`Self::start`] is called.
    pub fn expect(&mut self, key: CallKey, text: &str, is_background: bool) {
        let run = CommandRun { agent: key.0.clone(), text: text.into(), is_background, start: None, end: None };
        self.open.insert(key, run);
    }

    pub fn start(&mut self, key: &CallKey) {
        if let Some(run) = self.open.get_mut(key) {
            run.start = Some(SystemTime::now());
        }
    }

    /// Ends a command, and says whether it was one that is followed.
    pub fn end(&mut self, key: &CallKey) -> bool {
        let Some(run) = self.open.remove(key) else { return false };
        self.ended.push(CommandRun { end: Some(SystemTime::now()), ..run });
        true
    }

    /// The calls of an agent that are open, without its background commands.
    pub fn calls_of(&self, agent: &AgentId) -> Vec<CallKey> {
        let calls = self.open.iter().filter(|(_, run)| run.agent == *agent && !run.is_background);
        calls.map(|(key, _)| key.clone()).collect()
    }

    /// Makes a command count as not running until it is started again.
    pub fn suspend(&mut self, key: &CallKey) {
        if let Some(run) = self.open.get_mut(key) {
            self.ended.push(CommandRun { end: Some(SystemTime::now()), ..run.clone() });
            run.start = None;
        }
    }

    /// Whether any command is running that an agent waits for.
    pub fn is_any_running(&self) -> bool {
        self.open.values().any(|run| run.start.is_some() && !run.is_background)
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.ended.is_empty()
    }

    /// Forgets the commands that ended before this time, once a scan has seen all that they did.
    pub fn forget_before(&mut self, time: SystemTime) {
        self.ended.retain(|run| run.end.is_some_and(|end| end >= time));
    }

    /// Who changed the file of this name at some time in `when`, or `None` if no command ran then.
    pub fn authors(&self, when: RangeInclusive<SystemTime>, name: &str) -> Option<Authors> {
        let has_started = |run: &&CommandRun| run.start.is_some_and(|start| start <= *when.end() + CLOCK_TICK);
        let ran_then = |run: &CommandRun| run.end.is_none_or(|end| end >= *when.start());
        let mut runs: Vec<_> = self.ended.iter().chain(self.open.values()).filter(has_started).collect();
        if !runs.iter().any(|run| ran_then(run)) {
            return None;
        }
        // A file keeps only the time of its last change, so an earlier command that names it may have changed it too.
        runs.retain(|run| ran_then(run) || run.names(name));
        runs.sort_by_key(|run| run.start);
        let first = runs.first()?;
        // A background command can run for hours, while the user edits files too.
        let is_guess = runs.iter().any(|run| run.agent != first.agent) || runs.iter().all(|run| run.is_background);
        if runs.iter().any(|run| ran_then(run) && run.names(name)) {
            runs.retain(|run| run.names(name));
        } else if runs.iter().any(|run| ran_then(run) && !run.is_background) {
            runs.retain(|run| !run.is_background);
        }
        let mut authors = Authors { agents: Vec::new(), is_guess };
        for run in runs {
            authors.add(&Authors::one(run.agent.clone()));
        }
        Some(authors)
    }
}

impl CommandRun {
    fn names(&self, file_name: &str) -> bool {
        let is_part_of_name = |character: char| character.is_alphanumeric() || "._-".contains(character);
        self.text.match_indices(file_name).any(|(at, _)| {
            !self.text[..at].ends_with(is_part_of_name)
                && !self.text[at + file_name.len()..].starts_with(is_part_of_name)
        })
    }
}
