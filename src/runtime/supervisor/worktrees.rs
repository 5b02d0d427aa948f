//! Which worktree an agent gets when a run starts, and what becomes of those that a killed process left locked.

use std::{collections::BTreeMap, path::Path};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common::worktree::{self, Settlement, Unclaimed},
    runtime::{MAIN, context::report::notice},
    session::{Agent, Event, Status, Worktree, WorktreeFate},
};

/// The removal of untouched worktrees after a resume, which yields each worktree's new state and its agent's index.
pub type WorktreeCleanup = Shared<BoxFuture<'static, Vec<(usize, Worktree)>>>;

impl Supervisor {
    /// Checks the worktree that a subagent's run comes back to, or makes a new one if the agent needs one.
    pub fn enter_worktree(&self, index: usize) -> impl Future<Output = Result<Option<Unclaimed>, String>> + use<> {
        let agent = self.log.agent(index);
        let is_isolated = self.workers[index].isolated;
        let known = if is_isolated {
            agent.worktree.clone()
        } else if agent.runs.len() > 1 {
            // An agent without isolation of its own works where its parent does.
            self.log.session().lineage(agent).find_map(|above| above.worktree.clone())
        } else {
            None
        };
        let name = worktree_name(agent);
        let cleanup = self.worktree_cleanup.clone();
        let scope = self.session_scope();
        let setup = self.config.loaded().clone();
        async move {
            if !is_isolated && known.is_none() {
                return Ok(None);
            }
            if let Some(cleanup) = cleanup {
                cleanup.await;
            }
            if let Some(kept) = known.filter(|kept| !kept.removed && Path::new(&kept.path).exists()) {
                worktree::reenter(&scope, &kept).await?;
            } else if is_isolated {
                let from_head = setup.config.settings.worktree_from_head;
                return worktree::create(&scope, &setup.environment.cwd, &name, from_head).await.map(Some);
            }
            Ok(None)
        }
    }

    /// Starts to unlock the worktrees of interrupted agents, and to remove those that are untouched.
    pub fn clean_up_worktrees(&mut self) {
        let mut jobs = Vec::new();
        for agent in self.log.session().agents[1..].iter().filter(|agent| agent.status == Status::Interrupted) {
            let recorded = agent.worktree.clone().filter(|worktree| !worktree.removed);
            let index = agent.index;
            let name = worktree_name(agent);
            let scope = self.session_scope();
            let cwd = self.config.environment().cwd.clone();
            jobs.push(async move {
                let left = match recorded {
                    Some(recorded) => recorded,
                    None => worktree::find_unrecorded(&scope, &cwd, &name).await?,
                };
                Some((index, worktree::finish(&scope, left).await))
            });
        }
        if !jobs.is_empty() {
            let cleanup = join_all(jobs).map(|finished| finished.into_iter().flatten().collect()).boxed().shared();
            self.spawn_session_task(cleanup.clone().map(|_| SupervisorMessage::WorktreesCleaned));
            self.worktree_cleanup = Some(cleanup);
        }
    }

    /// Records the outcome of the clean-up, once that is over.
    pub fn worktrees_cleaned(&mut self) {
        let Some(finished) = self.worktree_cleanup.take().and_then(|cleanup| cleanup.peek().cloned()) else { return };
        let mut told_as_kept: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for (index, worktree) in finished {
            let agent = self.log.agent(index);
            // A worktree that was never recorded was never the agent's, and may be only half checked out.
            if worktree.removed && agent.worktree.as_ref().is_some_and(|recorded| !recorded.removed) {
                told_as_kept.entry(agent.parent.unwrap_or(MAIN)).or_default().push(worktree.path.clone());
                self.record_event(index, Event::WorktreeSet(worktree));
            }
        }
        for (parent, paths) in told_as_kept {
            let text = format!("These worktrees held no work, and have been removed: {}", paths.join(", "));
            self.queue_mail(parent, notice(&text), false);
        }
    }

    pub fn settle_worktree(&mut self, index: usize, fate: WorktreeFate) -> Result<(), String> {
        let settling = self.log.settle_worktree(index, fate, self.session_scope())?;
        self.spawn_session_task(settling.map(|settlement| SupervisorMessage::WorktreeSettled(settlement.into())));
        Ok(())
    }

    pub fn worktree_settled(&mut self, settlement: Settlement) {
        if let Some(news) = self.log.worktree_settled(settlement) {
            self.queue_mail(MAIN, notice(&news), false);
        }
    }

    /// Lets a rewind and a clean-up of worktrees finish, so that a session that closes leaves neither half done.
    pub async fn finish_file_work(&mut self) {
        self.await_rewind().await;
        if let Some(cleanup) = self.worktree_cleanup.clone() {
            cleanup.await;
            self.worktrees_cleaned();
        }
    }
}

fn worktree_name(agent: &Agent) -> String {
    format!("agent-{}", agent.id)
}
