//! The optional hook, through which brood stops a subagent of Claude Code's and learns which agent waits for approval.
//!
//! 1. `notes` is the file that brood and the hook share for each session.
//! 2. `answer` is what `brood hook answer` does when Claude Code runs it.
//! 3. `install` adds the hook to Claude Code's settings and removes it again.

mod answer;
mod install;
mod json_edit;
pub mod notes;

pub use answer::answer;
pub(super) use answer::stop_reason;
pub use install::{EVENTS, entry, install, is_installed, uninstall};
