//! One file for each subcommand that runs without the screen.

pub mod agents;
pub mod changes;
pub mod doctor;
pub mod end;
pub mod hook;
pub mod sessions;
pub mod stop;
pub mod usage;
