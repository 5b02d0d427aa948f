//! The `claude` engine, against a stand-in for Claude Code.

mod headless;
mod real;
mod rewind;
mod screen;
mod stand_in;

use serde_json::Value;

use crate::support::home::Home;

/// What `brood show --json` says of the only session.
#[track_caller]
fn only_session(home: &Home) -> Value {
    let sessions = home.run(&["sessions", "--json"]).json();
    assert_eq!(sessions.as_array().map(Vec::len), Some(1), "{sessions:#}");
    home.run(&["show", sessions[0]["id"].as_str().expect("an id"), "--json"]).json()
}
