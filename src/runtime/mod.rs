//! The `api` engine: the supervisor and the agent loop.
//!
//! One supervisor task owns a session's state and moves every agent through its phases. What takes time (a request, a
//! tool, a hook, reading a transcript) is a job that reports back. So a stop, a fork or a crash always finds each
//! agent between two steps, and a job's panic ends one agent at most.

mod agent;
mod calls;
mod clients;
mod context;
mod hooks;
mod live_config;
mod open;
mod slow_step;
mod supervisor;
mod team;
#[cfg(test)]
mod tests;

pub use hooks::{Notification, run_notification_hooks};
pub use open::{can_run, open};

use crate::common::MAIN;
