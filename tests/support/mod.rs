//! What the tests stand on: a strict mock of the Messages API, a scratch home, and a terminal.

pub mod home;
pub mod mock;
pub mod processes;
pub mod terminal;

/// Says that the running test is left out for lack of something. The test harness would swallow `eprintln!`.
pub fn leave_out(lacking: &str) {
    use std::io::Write;
    let thread = std::thread::current();
    _ = writeln!(std::io::stderr(), "LEFT OUT, for lack of {lacking}: {}", thread.name().unwrap_or_default());
}
