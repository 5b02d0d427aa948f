//! Which calls the tracker of changes follows.

use serde_json::Value;

use super::LoadedConfig;
use crate::{
    changes::{TrackedCall, Workspace},
    permissions,
    session::ToolClass,
    store::SessionLog,
};

impl SessionLog {
    pub(super) fn track_changes_in(&mut self, loaded: &LoadedConfig) {
        let environment = &loaded.environment;
        self.start_tracking(|session_folder| Workspace {
            session_folder,
            cwd: environment.cwd.clone(),
            skipped: vec![environment.data_dir.clone(), environment.claude_dir.clone()],
            vars: loaded.vars.clone(),
        });
    }

    /// Starts to follow a call that is about to run, if it can change files. Its answer ends that.
    pub fn track_call(&self, index: usize, id: &str, tool: &str, input: &Value) -> TrackedCall {
        let agent = self.agent(index);
        // Git knows all that was changed in a worktree.
        if self.session().lineage(agent).any(|above| above.worktree.as_ref().is_some_and(|kept| !kept.removed)) {
            return TrackedCall::default();
        }
        let edits_file = matches!(tool, "MultiEdit" | "NotebookEdit");
        match ToolClass::of(tool) {
            Some(ToolClass::Shell) if !permissions::is_read_only(tool, input) => {
                self.changes().note_agents_at_work(self.session().at_work().len());
                self.changes().track_command(&agent.id, id, input["command"].as_str().unwrap_or_default())
            }
            class if edits_file || class == Some(ToolClass::WritesFiles) => self.changes().track_edit(&agent.id, id),
            _ => TrackedCall::default(),
        }
    }
}
