//! Claude Code from outside: its transcripts as our events, whether it runs, and the hook that controls its agents.
//!
//! Each part imports only those that are listed before it:
//!
//! 1. `home` knows the folders.
//! 2. `sidecar` reads the small file beside a subagent's transcript, and `liveness` tells which sessions are running.
//!    `permission` turns Claude Code's requests for permission into questions, and answers into its decisions.
//!    `patch` reads what a call did to a file.
//! 3. `hook/` installs the hook and answers it.
//! 4. `transcript/` follows one session's files, and turns them into events.
//! 5. `control` acts on a watched session through the hook.
//! 6. `engine/` runs a session of brood's on it.

mod control;
pub mod engine;
mod home;
pub mod hook;
mod liveness;
mod patch;
mod permission;
mod sidecar;
#[cfg(test)]
mod tests;
mod transcript;

pub use control::Control;
pub use home::Home;
pub use hook::notes::AgentNote;
pub use liveness::Process;
pub use transcript::{
    classify::Detail,
    layout::Location,
    reader::{PollResult, TranscriptReader},
    said::said,
};
