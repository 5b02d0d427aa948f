//! The copies of files that a rewind puts back. brood keeps its own, because Claude Code's leave out what subagents
//! change.

use std::path::PathBuf;

use serde_json::json;

use super::driver::Driver;
use crate::{changes::TrackedCall, common::MAIN, permissions::real, session::Level};

impl Driver {
    /// Copies a file that a call is about to change, and then lets the call run.
    pub fn checkpoint_then_pass(&mut self, path: &str, tracked: TrackedCall, request_id: String) {
        let (checkpoints, path) = (self.log.checkpoints(), PathBuf::from(path));
        let prompt = self.log.session().prompts.len().saturating_sub(1);
        let copy = async move {
            let path = tokio::task::spawn_blocking(move || real(&path)).await?;
            tracked.prepare(Some(path.clone())).await;
            tokio::task::spawn_blocking(move || checkpoints.before_write(prompt, &path)).await?
        };
        self.after(copy, move |driver, copied| {
            if let Err(error) = copied {
                driver.log.add_note(MAIN, Level::Warning, format!("A rewind cannot undo this edit: {error}"));
            }
            driver.answer(&request_id, json!({}));
        });
    }

    /// Records the file as the call left it, so that a rewind can detect a later change from outside.
    pub fn note_written(&mut self, path: &str) {
        let (checkpoints, path) = (self.log.checkpoints(), PathBuf::from(path));
        self.log.write_aside(move || drop(checkpoints.after_write(&real(&path))));
    }
}
