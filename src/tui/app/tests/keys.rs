//! The tree's keys, the stop chord and Esc.

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::*;
use crate::protocol::TerminalRequest;

#[test]
fn x_stops_the_selected_subtree_at_once_but_asks_on_main() {
    let mut rig = Rig::busy();
    rig.press("tab down down x");
    assert_eq!(rig.actions(), [Action::Stop(id("gifts"))]);
    rig.press("g x");
    assert_eq!(rig.actions(), []);
    rig.press("n x y");
    assert_eq!(rig.actions(), [Action::Stop(id("main"))]);
}

#[test]
fn keys_typed_ahead_reach_an_agent_whose_start_is_still_queued() {
    let mut rig = Rig::new();
    let (sender, mut updates) = tokio::sync::mpsc::channel(2);
    let spawn = Spawn { parent: id("main"), background: true, ..Spawn::default() };
    for event in [Event::Spawned(spawn), Event::status(Status::Running, None)] {
        let change = Change::Record(Record { at: rig.now, agent: id("prices"), event });
        sender.try_send(Update::Session { session: rig.session.clone(), change }).unwrap();
    }
    crate::tui::event_loop::catch_up(&mut rig.app, &mut updates);
    rig.press("tab down x");
    assert_eq!(rig.actions(), [Action::Stop(id("prices"))]);
}

#[test]
fn the_stop_chord_says_how_many_and_acts_only_when_repeated_in_time() {
    let mut rig = Rig::busy();
    rig.type_in("draft");
    rig.press("ctrl+a ctrl+x ctrl+k");
    rig.see(&["again to stop 3 background agents"]);
    rig.wait(3_001);
    rig.press("ctrl+x ctrl+k");
    assert_eq!(rig.actions(), []);
    rig.press("ctrl+x ctrl+k ctrl+x z");
    assert_eq!((rig.actions(), rig.draft()), (vec![Action::StopBackground], "draft".into()));
}

#[test]
fn escape_closes_first_and_interrupts_only_after_a_pause() {
    let mut rig = Rig::busy();
    rig.status("main", Status::Running, None);
    rig.press("tab down enter esc esc");
    assert_eq!(rig.actions(), []);
    rig.wait(500);
    rig.press("esc");
    assert_eq!(rig.actions(), [Action::Interrupt]);
}

#[test]
fn a_double_escape_clears_a_draft_and_otherwise_opens_rewind() {
    let mut rig = Rig::busy();
    rig.type_in("half a thought");
    rig.press("esc esc");
    assert_eq!((rig.draft(), rig.app.views.len()), (String::new(), 0));
    rig.press("esc esc");
    assert_eq!(rig.app.views.len(), 1);
}

#[test]
fn an_open_agent_shows_its_reply_in_flight_and_takes_what_is_typed() {
    let mut rig = Rig::busy();
    rig.screen();
    for text in ["half ", "a reply"] {
        rig.change(Change::Delta { agent: id("gifts"), delta: Delta::Text(text.into()) });
    }
    assert!(!rig.app.is_dirty(), "a delta out of sight costs no frame");
    rig.press("tab down down enter");
    rig.see(&["half a reply"]);
    let load = AppRequest::Send(Command::Session {
        session: rig.session.clone(),
        action: Action::LoadTranscript(id("gifts")),
    });
    assert!(rig.requests().contains(&load));
    rig.change(Change::Transcript { agent: id("gifts"), entries: vec![message(Role::Assistant, "earlier words")] });
    rig.see(&["earlier words"]);
    rig.see(&["half a reply"]);
    rig.submit("look at coupons");
    assert_eq!(rig.actions(), [Action::Say { agent: id("gifts"), text: "look at coupons".into() }]);
    rig.press("esc");
    rig.requests();
    assert!(!rig.app.front.replica.entries.contains_key(&id("gifts")));
}

#[test]
fn pause_toggles_and_resume_is_refused_where_it_cannot_work() {
    let mut rig = Rig::busy();
    rig.press("tab down down p");
    rig.record("gifts", Event::Paused(Reason::User));
    rig.press("p G r");
    assert_eq!(rig.actions(), [Action::Pause(id("gifts")), Action::Unpause(id("gifts")), Action::Resume(id("suite"))]);
    rig.status("prices", Status::Stopped, Some(Reason::User));
    rig.press("g down r");
    rig.see(&["cannot be resumed"]);
    assert_eq!(rig.actions(), []);
}

#[test]
fn control_b_backgrounds_a_foreground_agent_and_otherwise_moves_the_cursor() {
    let mut rig = Rig::new();
    rig.type_in("ac");
    rig.press("ctrl+b b");
    rig.record("child", Event::Spawned(Spawn { parent: id("main"), ..Spawn::default() }));
    rig.press("ctrl+b");
    assert_eq!((rig.draft(), rig.actions()), ("abc".into(), vec![Action::Background]));
}

#[test]
fn a_budget_that_cannot_be_read_stays_in_its_field() {
    let mut rig = Rig::busy();
    rig.press("tab down down b");
    rig.submit("60000");
    rig.see(&["dollars or tokens"]);
    rig.submit(" tokens");
    assert_eq!(
        rig.actions(),
        [Action::SetBudget { agent: id("gifts"), budget: Budget { usd: None, tokens: Some(60_000) } }]
    );
}

#[test]
fn y_copies_the_report_once_its_transcript_has_loaded() {
    let mut rig = Rig::busy();
    rig.press("tab G y");
    rig.requests();
    rig.change(Change::Transcript {
        agent: id("suite"),
        entries: vec![Entry::Report { run: 0, text: "All **green**".into() }],
    });
    assert_eq!(
        rig.requests()[..2],
        [AppRequest::Copy("All **green**".into()), AppRequest::Terminal(TerminalRequest::Copy("All **green**".into()))]
    );
}

#[test]
fn the_selection_follows_its_agent_through_sorting_and_filtering() {
    let mut rig = Rig::busy();
    rig.press("tab down down s");
    assert!(rig.screen().find("audit gifts") < rig.screen().find("find price reads"));
    rig.press("/");
    rig.submit("REFUNDS");
    assert!(!rig.shows(&["find price reads"]));
    rig.press("x esc");
    rig.see(&["find price reads"]);
    assert_eq!(rig.actions(), [Action::Stop(id("gifts"))]);
}

#[test]
fn the_next_alarm_is_unfolded_and_shows_its_evidence() {
    let mut rig = Rig::busy();
    rig.go_round("refunds", 4);
    rig.press("tab down down left");
    rig.see(&["audit gifts ▸ +1"]);
    rig.press("! x");
    rig.see(&["trace refunds", "looping"]);
    rig.see(&["Read gifts.ts ×4, same result"]);
    assert_eq!(rig.actions(), [Action::Stop(id("refunds"))]);
}

#[test]
fn forks_have_their_own_panel_with_the_same_keys() {
    let mut rig = Rig::busy();
    rig.spawn("tests", "main", "fork", "draft unit tests", 45_000);
    rig.press("tab tab x");
    assert_eq!(rig.actions(), [Action::Stop(id("tests"))]);
}

#[test]
fn a_click_selects_a_row_and_a_second_opens_it() {
    let mut rig = Rig::busy();
    let row = rig.screen().lines().position(|row| row.contains("trace refunds")).unwrap() as u16;
    let click =
        MouseEvent { kind: MouseEventKind::Down(MouseButton::Left), column: 100, row, modifiers: KeyModifiers::NONE };
    rig.app.input(Input::Mouse(click));
    assert_eq!((&rig.app.selected().unwrap().id, &rig.app.front.shown().id), (&id("refunds"), &id("main")));
    rig.app.input(Input::Mouse(click));
    assert_eq!(rig.app.front.shown().id, id("refunds"));
}

#[test]
fn five_hundred_rows_scroll_with_the_selection() {
    let mut rig = Rig::new();
    for number in 0..500 {
        rig.spawn(&format!("a{number}"), "main", "worker", &format!("job {number}"), 2_000);
    }
    rig.press("tab G");
    rig.see(&["job 499"]);
    rig.see(&[" of 501 rows"]);
}

#[test]
fn a_rebound_key_works_and_is_hinted_and_a_mistake_is_reported() {
    let mut options = options();
    let binding = |action: &str, key: &str, line| Binding { action: action.into(), keys: vec![key.into()], line };
    options.preferences.bindings = vec![binding("stop", "Delete", 2), binding("puase", "z", 3)];
    let mut rig = Rig::before_a_session(options);
    rig.see(&["config.toml:3", "did you mean `pause`"]);
    rig.open("one", Source::Brood, Capabilities::own());
    rig.fan_out();
    rig.wait(60_000);
    rig.press("tab down");
    rig.see(&["Delete stop"]);
    rig.press("delete x");
    assert_eq!((rig.actions(), rig.draft()), (vec![Action::Stop(id("prices"))], "x".into()));
}
