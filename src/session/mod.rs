//! Pure data and functions: events, commands, messages, and the fold that every view reads.

mod agent;
mod bills;
mod catalog;
mod command;
pub mod context;
mod event;
mod extension;
mod fold;
pub mod format;
pub mod guard;
mod ids;
mod message;
mod models;
mod preferences;
mod question;
#[cfg(test)]
mod tests;
mod transcript;
mod update;
mod usage;

pub use agent::*;
pub use bills::*;
pub use catalog::*;
pub use command::*;
pub use event::*;
pub use extension::*;
pub use fold::*;
pub use ids::*;
pub use message::*;
pub use models::*;
pub use preferences::*;
pub use question::*;
pub use transcript::*;
pub use update::*;
pub use usage::*;
