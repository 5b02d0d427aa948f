//! The host, the supervisor and the agent loop.
//!
//! One supervisor task owns a session's state and moves every agent through its phases without ever waiting. What
//! takes time (a request, a tool, a hook) is a job that reports back. So a stop, a fork or a crash always finds each
//! agent between two steps, and a job's panic ends one agent at most.

mod actions;
mod agent_tools;
mod authoring;
mod calls;
mod compaction;
mod ending;
mod expander;
mod hooks;
mod host;
mod intake;
mod opening;
mod preamble;
mod profile;
mod recovery;
mod report;
mod request;
mod rewind;
mod setup;
mod spawn;
mod supervisor;
#[cfg(test)]
mod tests;
mod turn;
mod vetting;
mod worker;
mod worktree;

pub use host::{Closed, Host, Launch, Options};
pub use request::asks_for_a_call_again;

use crate::session::{Millis, millis};

fn now() -> Millis {
    millis(std::time::SystemTime::now())
}
