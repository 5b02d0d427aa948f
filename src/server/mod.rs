//! One session's process: its engine, its socket, its clients, and when it ends.
//!
//! `engine` opens a session on either engine; `-p` and the demo use it too, with no socket. `start` is how a process
//! is started and told what to run. `session` is that process's loop, and `client` one connection to it. `row`
//! sends the session's row to every board, and `notification` calls the user.

mod client;
mod engine;
mod notification;
mod row;
mod session;
mod ssh_agent;
mod start;

pub use crate::socket::connect;
pub use engine::RunningSession;
pub use start::{StartRequest, run, start};
