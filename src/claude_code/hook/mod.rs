//! The optional hook, through which brood stops, pauses and steers Claude Code's agents and takes their approvals.
//!
//! 1. `notes` is the file that brood and the hook share for each session.
//! 2. `lease` is a file that counts while its process lives, and `screens` tells by those whether a screen is open.
//! 3. `approval` holds an approval for a screen to answer.
//! 4. `answer` is what `brood hook answer` does when Claude Code runs it.
//! 5. `install` adds the hook to Claude Code's settings and removes it again, with `json_edit`.

mod answer;
pub mod approval;
mod install;
mod json_edit;
mod lease;
pub mod notes;
mod screens;

pub use answer::{answer, message_in, stop_reason};
pub use install::{EVENTS, Installed, entry, install, installed, is_installed, uninstall};
