//! The host, the supervisor and the agent loop.

mod hooks;
mod worktree;
