//! Pausing and unpausing, as far as that is a matter of events. Each engine then lets its agents move on.

use super::MAIN;
use crate::{
    session::{Agent, Event, Reason, format, guard},
    store::SessionLog,
};

impl SessionLog {
    pub fn pause(&mut self, index: usize) -> Result<(), String> {
        if index != MAIN && !self.agent(index).is_at_work() {
            return Err("It has already ended.".into());
        }
        self.record_event(index, Event::Paused(Reason::User));
        Ok(())
    }

    /// Lifts every pause in a subtree. The error tells what still keeps its first agent from going on.
    pub fn unpause(&mut self, index: usize) -> Result<(), String> {
        let subtree = self.session().subtree(self.agent(index));
        let paused = subtree.filter(|agent| agent.pause.is_some() || agent.index == MAIN);
        for member in paused.map(|agent| agent.index).collect::<Vec<_>>() {
            self.record_event(member, Event::Unpaused);
        }
        let (session, agent) = (self.session(), self.agent(index));
        let pauses_subtree = |above: &&Agent| above.pause.as_ref().is_some_and(|why| *why != Reason::Loop);
        if let Some(above) = session.lineage(agent).find(pauses_subtree) {
            return Err(format!("The agent is paused with {}; unpause that one.", above.label()));
        }
        match guard::spent_budget(session, agent) {
            Some(owner) => {
                let spent = format::budget(&owner.budget, &owner.subtree);
                Err(format!("The budget of {} is spent ({spent}); raise it to go on.", owner.label()))
            }
            None => Ok(()),
        }
    }

    /// A loop and a spawn storm wait for a word from the user. This lifts those that words to this agent answer, and
    /// returns whether there were any.
    pub fn unpause_for_words(&mut self, index: usize) -> bool {
        let session = self.session();
        let waits_for_user = |agent: &&Agent| match agent.pause {
            Some(Reason::Loop) => agent.index == index,
            Some(Reason::SpawnLimit) => session.lineage(agent).any(|above| above.index == index),
            _ => false,
        };
        let paused: Vec<_> = session.at_work().filter(waits_for_user).map(|agent| agent.index).collect();
        for &agent in &paused {
            self.record_event(agent, Event::Unpaused);
        }
        // The count of spawns starts again now, as main may not read these words until the storm is over.
        if index == MAIN && !paused.is_empty() && self.agent(MAIN).pause.is_none() {
            self.record_event(MAIN, Event::Unpaused);
        }
        !paused.is_empty()
    }
}
