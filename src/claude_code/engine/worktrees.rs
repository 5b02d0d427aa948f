//! Claude Code makes and removes its subagents' worktrees, and tells of one only as the folder that a hook is called in.

use std::path::Path;

use super::driver::Driver;
use crate::{
    common::MAIN,
    session::{AgentId, Event, Worktree, WorktreeFate},
};

impl Driver {
    /// Records the worktree that a subagent works in, if that is its own.
    pub fn note_folder(&mut self, index: usize, folder: &Path) {
        let is_worktree = |top: &&Path| top.parent().is_some_and(|parent| parent.ends_with(".claude/worktrees"));
        let Some(top) = folder.ancestors().find(is_worktree) else { return };
        let is_known = |worktree: &Worktree| !worktree.removed && Path::new(&worktree.path) == top;
        let is_recorded = self.log.agent(index).worktree.as_ref().is_some_and(is_known);
        // A subagent can also `cd` into a worktree, but its own is named after it.
        let name = top.file_name().unwrap_or_default().to_string_lossy();
        let is_own = name.strip_prefix("agent-").is_some_and(|id| self.log.agent(index).id.as_str().starts_with(id));
        if index != MAIN && is_own && !is_recorded {
            let path = top.display().to_string();
            let worktree = Worktree { path, branch: format!("worktree-{name}"), ..Worktree::default() };
            self.log.record_event(index, Event::WorktreeSet(worktree));
        }
    }

    /// Finds out whether Claude Code has removed the worktree of a subagent that has ended.
    pub fn check_worktree(&mut self, index: usize) {
        let Some(worktree) = self.log.agent(index).worktree.clone().filter(|worktree| !worktree.removed) else {
            return;
        };
        let path = worktree.path.clone();
        let is_gone = async move {
            // Claude Code may tell of the end before it cleans up.
            for seconds in [0, 1, 4] {
                tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
                if matches!(tokio::fs::try_exists(&path).await, Ok(false)) {
                    return true;
                }
            }
            false
        };
        self.after(is_gone, move |driver, is_gone| {
            if is_gone && driver.log.agent(index).worktree.as_ref() == Some(&worktree) {
                driver.log.record_event(index, Event::WorktreeSet(Worktree { removed: true, ..worktree }));
            }
        });
    }

    pub fn settle_worktree(&mut self, agent: &AgentId, fate: WorktreeFate) -> Result<(), String> {
        let settling = self.log.settle_worktree(self.log.index_of(agent)?, fate, self.user_scope())?;
        self.after(settling, |driver, settlement| {
            if let Some(news) = driver.log.worktree_settled(settlement) {
                driver.tell_main(&format!("[brood] {news}"));
            }
        });
        Ok(())
    }
}
