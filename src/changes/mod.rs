//! What a session changes in the user's files, and which agent does. `docs/changes.md` describes the method.
//!
//! - Recording: `tracker` follows the agents' calls, and `recorder` is its thread, which compares files after them.
//!   `commands` says whose command ran when, `git` lists the files that may have changed, `snapshot` reads one, and
//!   `log` keeps each step on disk.
//! - Reading: `report` turns steps and worktrees into diffs, `transcript_edits` does so for a session without a log,
//!   and `blame` follows each line to its author.

mod blame;
mod commands;
mod git;
mod log;
mod recorder;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;
mod tracker;
mod transcript_edits;

pub use recorder::Workspace;
pub use report::ChangeReader;
pub use tracker::{ChangeTracker, TrackedCall};
