//! Pure data and functions: events, messages, and the fold that every view reads.

mod agent;
mod bills;
pub mod context;
mod event;
mod fold;
pub mod format;
mod grant;
pub mod guard;
mod ids;
mod message;
mod models;
mod question;
#[cfg(test)]
mod tests;
mod tool;
mod transcript;
mod usage;

pub use agent::*;
pub use bills::*;
pub use event::*;
pub use fold::*;
pub use ids::*;
pub use message::*;
pub use models::*;
pub use question::*;
pub use tool::*;
pub use transcript::*;
pub use usage::*;
