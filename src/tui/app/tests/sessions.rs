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
    rig.press("enter r");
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
    rig.press("esc");
    assert!(!rig.shows(&["3 agents at work"]) && rig.requests().is_empty());
    rig.submit("/exit");
    rig.press("enter");
    assert_eq!(rig.requests(), [AppRequest::Quit]);
    rig.submit("/exit");
    rig.press("y");
    assert_eq!(rig.requests(), [AppRequest::Send(Command::End(SessionId::new("one"))), AppRequest::Quit]);
    rig.submit("/detach");
    assert!(rig.requests().contains(&AppRequest::Quit));
}

#[test]
fn closing_asks_only_while_work_is_under_way_and_then_shows_what_is_left() {
    let ends = |name: &str| AppRequest::Send(Command::End(SessionId::new(name)));
    let mut rig = Rig::busy();
    rig.open("two", Source::Brood, Capabilities::own());
    rig.submit("/close");
    assert!(rig.requests().contains(&ends("two")));
    rig.see(&["audit gifts"]);
    rig.submit("/close");
    rig.press("enter");
    assert!(!rig.requests().contains(&ends("one")));
    rig.submit("/close");
    rig.press("y");
    assert!(rig.requests().contains(&ends("one")) && !rig.shows(&["audit gifts"]));
}

#[test]
fn a_session_that_is_left_unused_is_let_go() {
    let mut rig = Rig::new();
    rig.submit("/new ~/web");
    assert!(rig.requests().contains(&AppRequest::Send(Command::New { folder: Some("~/web".into()), prompt: None })));
    rig.open("two", Source::Brood, Capabilities::own());
    assert!(rig.requests().contains(&AppRequest::Send(Command::Unwatch(SessionId::new("one")))));
}

#[test]
fn a_users_command_wins_over_an_added_one_but_not_over_a_released_one() {
    let mut rig = Rig::new();
    let custom = |name: &str| CommandListing { name: name.into(), description: "Mine".into(), argument_hint: None };
    let commands = vec![custom("close"), custom("clear")];
    rig.change(Change::Catalog(Arc::new(Catalog { commands, ..Catalog::default() })));
    rig.type_in("/clos");
    assert!(rig.shows(&["/close", "Mine"]) && !rig.shows(&["End this session"]));
    rig.submit("e 12");
    rig.submit("/clear");
    assert_eq!(rig.actions(), [Action::Say { agent: AgentId::main(), text: "/close 12".into() }, Action::Clear]);
}

#[test]
fn a_killed_session_reads_interrupted_and_one_key_resumes_it() {
    let mut rig = Rig::busy();
    assert!(!rig.shows(&["resume all"]));
    for record in rig.app.front.replica.session.abandonment() {
        rig.change(Change::Record(record));
    }
    rig.change(Change::Capabilities(Capabilities::none("Ended").with([Capability::ResumeInterrupted])));
    rig.see(&["brood", "interrupted"]);
    rig.see(&["^X r resume all"]);
    rig.press("ctrl+x r");
    assert_eq!(rig.actions(), [Action::ResumeInterrupted]);
}

#[test]
fn catching_up_keeps_the_draft_the_selection_the_open_agent_and_the_focus() {
    let mut rig = Rig::busy();
    rig.press("tab down down enter");
    rig.change(Change::Delta { agent: id("gifts"), delta: Delta::Text("half a reply".into()) });
    rig.type_in("a draft");
    rig.press("tab down");
    let before = rig.screen();
    for change in rig.app.front.replica.snapshot() {
        rig.change(change);
    }
    assert_eq!(rig.screen(), before);
    rig.press("x");
    assert_eq!(rig.actions(), [Action::Stop(id("refunds"))]);
}

#[test]
fn the_answer_to_a_question_that_another_screen_answered_acts_on_nothing_else() {
    let mut rig = Rig::busy();
    rig.submit("an earlier prompt");
    rig.requests();
    rig.ask("gifts", 1, approval("make"));
    rig.ask("prices", 2, approval("make clean"));
    for number in [1, 2] {
        rig.wait(2_000);
        rig.record("gifts", Event::Resolved { id: number });
        rig.see(&["answered elsewhere"]);
        rig.wait(800);
        rig.press("up enter");
        assert_eq!((rig.actions(), rig.draft()), (Vec::new(), String::new()));
    }
    rig.submit("go on");
    assert_eq!(rig.actions().len(), 1);
}

#[test]
fn a_watched_question_is_kept_once_the_user_turns_to_it_and_one_key_hands_it_back() {
    let mut rig = Rig::before_a_session(options());
    rig.open("theirs", Source::ClaudeCode, watched().with([Capability::Answer, Capability::HandBack]));
    rig.fan_out();
    rig.ask("refunds", 7, approval("make"));
    rig.wait(2_000);
    rig.wait(2_000);
    rig.see(&["hand back"]);
    assert_eq!(rig.actions(), []);
    rig.press("down up");
    assert_eq!(rig.actions(), [Action::KeepQuestion(7)]);
    rig.press("ctrl+y");
    assert_eq!(rig.actions(), [Action::HandBack(7)]);
    assert!(!rig.shows(&["Allow once"]));
}
