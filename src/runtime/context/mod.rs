//! What goes into an agent's window. Nothing here knows the supervisor.

pub mod compaction;
pub mod initial;
pub mod prepare;
pub mod report;
pub mod skills;
pub mod user_prompt;
