//! Several sessions, watched ones, idling and quitting.

use super::*;
use crate::protocol::Capability;

fn watched() -> Capabilities {
    Capabilities::none("Claude Code runs this session").with([Capability::Terminate, Capability::InstallHook])
}

#[test]
fn an_idle_app_has_no_deadline_and_a_working_one_ticks_each_second() {
    let mut rig = Rig::busy();
    assert_eq!(rig.app.deadline(), Some(rig.uptime + 1_000));
    for agent in ["prices", "refunds", "gifts"] {
        rig.status(agent, Status::Done, None);
    }
    rig.screen();
    assert_eq!((rig.app.deadline(), rig.app.is_dirty()), (None, false));
}

#[test]
fn a_row_names_the_hook_that_its_call_waits_for() {
    let mut rig = Rig::busy();
    rig.status("prices", Status::Running, Some(Reason::Step("PreToolUse hook".into())));
    rig.see(&["find price reads", "PreToolUse hook"]);
}

#[test]
fn the_header_tells_when_another_session_needs_the_user() {
    let mut rig = Rig::busy();
    rig.open("two", Source::Brood, Capabilities::own());
    assert!(!rig.shows(&["audit gifts"]));
    rig.session = SessionId::new("one");
    for (reason, needs_user) in [(Reason::Budget, true), (Reason::User, false)] {
        rig.status("gifts", Status::Paused, Some(reason));
        assert_eq!(rig.shows(&["1 other session needs you"]), needs_user);
    }
    rig.ask("gifts", 1, approval("make"));
    rig.see(&["1 other session needs you"]);
    rig.press("ctrl+x n");
    rig.see(&["audit gifts", "needs you"]);
}

#[test]
fn a_watched_session_offers_only_what_works_and_explains_the_hook() {
    let mut rig = Rig::before_a_session(options());
    rig.open("theirs", Source::ClaudeCode, watched());
    rig.fan_out();
    rig.press("tab down");
    assert!(!rig.shows(&["x stop"]) && !rig.shows(&["p pause"]));
    rig.press("x");
    rig.see(&["brood hook install"]);
    rig.press("enter p");
    rig.see(&["Claude Code runs this session"]);
    assert_eq!(rig.actions(), []);
    rig.press("x y");
    rig.change(Change::Capabilities(watched().with([Capability::Stop])));
    rig.see(&["x stop"]);
    rig.press("x esc");
    rig.submit("hello");
    assert_eq!((rig.actions(), rig.draft()), (vec![Action::InstallHook, Action::Stop(id("prices"))], "hello".into()));
}

#[test]
fn quitting_takes_two_presses_and_asks_while_any_session_works() {
    let mut rig = Rig::new();
    rig.press("ctrl+c");
    assert_eq!(rig.requests(), []);
    rig.press("ctrl+c");
    assert_eq!(rig.requests(), [AppRequest::Quit]);
    rig.fan_out();
    rig.open("two", Source::Brood, Capabilities::own());
    rig.submit("/exit");
    rig.see(&["3 agents at work"]);
    assert!(!rig.requests().contains(&AppRequest::Quit));
    rig.press("y");
    assert_eq!(rig.requests(), [AppRequest::Quit]);
}
