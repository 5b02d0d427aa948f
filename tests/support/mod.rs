//! What the tests stand on: a strict mock of the Messages API, a scratch home, and a terminal.

pub mod home;
pub mod mock;
pub mod processes;
pub mod terminal;
