//! Sessions as their files tell them: the list, following one live, and guarding it. The monitor runs no session.
//!
//! `source` says what the monitor needs of a kind of session, and `sources/` has one file for each kind. `directory`
//! finds sessions, `follower` keeps one current, and `rows` and `list` make the session list, and `search` finds what
//! was said. `service/` is the thread that does all this for a screen, and keeps the board's members.

mod changes;
mod directory;
mod export;
mod follower;
mod guards;
mod list;
mod rows;
mod running;
mod search;
mod service;
mod source;
mod sources;
mod spending;
#[cfg(test)]
mod tests;

pub use directory::SessionDirectory;
pub use follower::SessionFollower;
pub use service::Monitor;

use crate::session::{Millis, millis};

/// The wall clock, for comparing with the times in records. Deadlines use `Instant`, as this one can be set back.
pub fn now() -> Millis {
    millis(std::time::SystemTime::now())
}
