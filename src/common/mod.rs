//! What both engines do alike, so that a session opens, pauses and rewinds the same way on either.

mod agent_file;
mod clock;
mod handle;
mod loaded_config;
mod opening;
mod pausing;
mod permissions;
mod recording;
mod rewind;
mod sandbox;
mod status_line;
mod tracking;
pub mod worktree;

pub use agent_file::agent_file_writer;
pub use clock::now;
pub use handle::{EngineHandle, EngineRequest};
pub use loaded_config::{LoadedConfig, inline_servers};
pub use opening::{main_definition, starting_mode, sweep_expired_sessions};
pub use permissions::{folder_to_add, list_grants};
pub use rewind::{EarlierConversation, RewindError, RewindOutcome};
pub use status_line::status_line;

/// The index of the main conversation among a session's agents.
pub const MAIN: usize = 0;
