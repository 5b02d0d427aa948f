//! What a hurried person does: typing ahead, pressing twice, holding a key, pasting into the wrong place.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::*;

const MAKEFILE: &str = "all:\r\tx y p\r\texec ./build\r";

fn said(text: &str) -> Action {
    Action::Say { agent: id("main"), text: text.into() }
}

/// An approval has had the focus for a while.
fn asking(mut rig: Rig) -> Rig {
    rig.ask("refunds", 1, approval("git reset --hard"));
    rig.wait(1_000);
    rig.wait(1_000);
    rig.screen();
    rig
}

#[test]
fn every_printable_key_on_an_approval_goes_to_the_draft() {
    for letter in ' '..='~' {
        let mut rig = asking(Rig::busy());
        rig.type_in(&letter.to_string());
        assert_eq!((rig.actions(), rig.draft()), (vec![], letter.to_string()));
    }
}

#[test]
fn enter_after_typing_sends_the_draft_and_the_approval_then_returns() {
    let mut rig = asking(Rig::busy());
    rig.press("down");
    rig.submit("also fix the docs");
    rig.press("enter");
    assert_eq!(rig.actions(), [said("also fix the docs")]);
    rig.wait(1_000);
    rig.wait(1);
    rig.press("enter");
    assert_eq!(rig.actions(), [Action::Answer { id: 1, answer: Answer::Allow }]);
}

#[test]
fn letters_that_the_user_has_bound_still_answer() {
    let mut options = options();
    let binding = |action: &str, keys: &[&str]| Binding {
        action: action.into(),
        keys: keys.iter().map(|key| key.to_string()).collect(),
        line: 1,
    };
    options.preferences.bindings = vec![binding("allow_always", &["a"]), binding("yes", &["y", "enter"])];
    let mut rig = Rig::before_a_session(options);
    rig.open("one", Source::Brood, Capabilities::own());
    rig.fan_out();
    let mut rig = asking(rig);
    rig.press("a tab x enter");
    assert_eq!(rig.actions(), [Action::Answer { id: 1, answer: Answer::Always }, Action::Stop(id("main"))]);
}

#[test]
fn a_held_enter_answers_one_approval() {
    let mut rig = asking(Rig::busy());
    rig.ask("gifts", 2, approval("make"));
    rig.press("enter");
    rig.wait(660);
    for _ in 0..100 {
        rig.press("enter");
        rig.wait(33);
    }
    assert_eq!(rig.actions(), [Action::Answer { id: 1, answer: Answer::Allow }]);
}

#[test]
fn at_any_size_enter_answers_only_while_the_command_and_the_choices_are_in_view() {
    for (columns, rows) in [(20, 6), (20, 40), (200, 6), (30, 12), (40, 10), (40, 14), (80, 24), (120, 13), (120, 36)] {
        let mut rig = Rig::busy();
        rig.resize(columns, rows);
        let mut rig = asking(rig);
        rig.press("ctrl+x a");
        let is_in_view = ["git reset --hard", "Allow once", "Always", "Deny"].iter().all(|text| rig.shows(&[text]));
        rig.press("enter");
        assert_eq!(rig.actions().len(), usize::from(is_in_view), "{}", rig.screen());
        assert!(is_in_view || rig.shows(&["Enlarge"]) && (rows < 14 || columns < 40), "{}", rig.screen());
    }
}

#[test]
fn always_says_what_it_grants_and_for_how_long_beside_a_long_diff() {
    let mut rig = Rig::busy();
    rig.resize(80, 24);
    let preview = Preview::Diff { path: "/home/ada/shop/long.txt".into(), diff: "+line\n".repeat(100) };
    let always = vec!["Edit(//home/ada/shop/**)".into()];
    rig.ask(
        "gifts",
        1,
        Question::Approval(Approval { tool: "Write".into(), description: None, preview, why: String::new(), always }),
    );
    rig.see(&["Always for this session: edit any file in the working folder"]);
    rig.see(&["long.txt"]);
}

#[test]
fn an_identical_approval_that_arrives_does_not_move_the_selection() {
    let mut rig = asking(Rig::busy());
    rig.press("down down down");
    rig.ask("gifts", 2, approval("git reset --hard"));
    rig.see(&["▸ Deny, and say why"]);
}

#[test]
fn enter_means_no_in_a_confirmation() {
    let mut rig = Rig::busy();
    rig.press("tab x enter esc");
    for command in ["/mode bypassPermissions", "/close"] {
        rig.submit(command);
        rig.see(&["n or Enter no"]);
        rig.press("enter");
    }
    assert!(rig.requests().iter().all(|request| matches!(request, AppRequest::Terminal(_))));
}

#[test]
fn a_sentence_typed_into_the_tree_or_the_transcript_goes_to_the_draft() {
    for keys in ["tab down", "ctrl+o", "tab x"] {
        let mut rig = Rig::busy();
        rig.press(keys);
        rig.type_in("fix the proxy");
        assert_eq!((rig.actions(), rig.draft()), (vec![], "fix the proxy".into()), "{keys}");
    }
}

#[test]
fn a_sentence_typed_into_the_session_list_deletes_and_opens_nothing() {
    let mut rig = Rig::busy();
    rig.press("ctrl+x s");
    rig.update(Update::Sessions(vec![SessionListing { id: SessionId::new("old"), ..SessionListing::default() }]));
    rig.requests();
    rig.submit("fix your proxy");
    assert_eq!(rig.requests(), []);
}

#[test]
fn a_paste_without_brackets_is_a_draft_whatever_has_the_focus() {
    for keys in ["ctrl+a", "tab", "tab down", "tab x", "ctrl+o", "ctrl+x a", "ctrl+x s", "ctrl+x"] {
        for text in [MAKEFILE, "\tx y", "x\ny", "x y and then some"] {
            let mut rig = asking(Rig::busy());
            rig.press("esc");
            rig.press(keys);
            rig.requests();
            rig.burst(text);
            assert_eq!((rig.requests(), rig.draft()), (vec![], text.replace('\r', "\n")), "{keys}");
        }
    }
}

#[test]
fn one_line_and_enter_in_one_burst_submits() {
    for text in ["ok\r", "a longer line\r", "a longer line\r\n"] {
        let mut rig = Rig::new();
        rig.burst(text);
        assert_eq!(rig.actions(), [said(text.trim_end())]);
    }
}

#[test]
fn a_burst_can_repeat_a_key_or_fill_a_filter() {
    let mut rig = Rig::busy();
    rig.press("tab");
    rig.burst("jjjjjjjjjjjj");
    assert_eq!(rig.app.selected().unwrap().id, id("suite"));
    rig.burst("/trace refunds\r");
    assert!(!rig.shows(&["find price reads"]) && rig.draft().is_empty());
}

#[test]
fn enter_runs_only_a_command_that_is_typed_in_full_or_picked() {
    let mut rig = Rig::busy();
    for typed in ["/status", "/cle", "/dep", "/"] {
        rig.submit(typed);
        rig.press("enter");
        assert_eq!((rig.actions(), rig.draft()), (vec![], String::new()), "{typed}");
    }
    rig.submit("/review");
    rig.see(&["/help lists them"]);
    rig.type_in("/clea");
    rig.press("down up enter");
    assert_eq!(rig.actions(), [Action::Clear]);
}

#[test]
fn a_list_of_values_opens_on_the_one_in_use() {
    let mut rig = Rig::new();
    rig.record("main", Event::ModeSet(Mode::Plan));
    rig.submit("/mode");
    rig.see(&["▌plan", "in use"]);
    rig.press("enter");
    rig.submit("/model");
    rig.press("enter");
    let [Action::SetMode(Mode::Plan), Action::SetModel(model)] = &rig.actions()[..] else { panic!() };
    assert_eq!(options().preferences.models.resolve(model), "claude-sonnet-5");
}

#[test]
fn a_draft_belongs_to_its_session() {
    let mut rig = Rig::new();
    rig.type_in("for the first");
    rig.open("two", Source::Brood, Capabilities::own());
    rig.type_in("for the second");
    rig.session = SessionId::new("one");
    rig.change(Change::Draft("handed back".into()));
    assert_eq!(rig.draft(), "for the second");
    rig.press("ctrl+x n");
    assert_eq!(rig.draft(), "handed back\nfor the first");
    rig.press("ctrl+x n");
    assert_eq!(rig.draft(), "for the second");
}

#[test]
fn what_is_typed_while_a_new_session_opens_is_for_that_session() {
    let mut rig = Rig::new();
    rig.submit("/new");
    rig.type_in("ahead");
    rig.open("two", Source::Brood, Capabilities::own());
    assert_eq!(rig.draft(), "ahead");
}

#[test]
fn keys_and_focus_do_not_wait_for_a_clock_that_was_set_back() {
    let mut rig = Rig::busy();
    rig.status("main", Status::Running, None);
    rig.press("f1 esc");
    rig.now -= 3_600_000;
    rig.wait(500);
    rig.press("esc");
    let mut rig = asking(rig);
    rig.press("enter");
    assert_eq!(rig.actions(), [Action::Interrupt, Action::Answer { id: 1, answer: Answer::Allow }]);
}

#[test]
fn control_keys_and_chords_work_on_a_cyrillic_layout() {
    let mut rig = Rig::new();
    let control = |letter| Input::Key(KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL));
    rig.type_in("стоп");
    assert_eq!(rig.draft(), "стоп");
    rig.app.input(control('ч'));
    rig.type_in("ы");
    assert_eq!(rig.app.views.len(), 1);
    rig.app.burst(vec![control('с'), control('с')]);
    assert!(rig.requests().contains(&AppRequest::Quit));
}

#[test]
fn a_held_stop_key_stops_one_agent_of_a_filtered_tree() {
    let mut rig = Rig::busy();
    rig.press("tab /");
    rig.submit("running");
    rig.press("down x");
    rig.status("prices", Status::Stopped, Some(Reason::User));
    rig.wait(500);
    rig.press("x x");
    assert_eq!(rig.actions(), [Action::Stop(id("prices"))]);
    assert!(rig.app.confirmation.is_none());
}

#[test]
fn on_a_short_screen_the_menu_shrinks_and_the_tree_stays_in_view_while_it_has_the_keys() {
    let mut rig = Rig::busy();
    rig.resize(80, 14);
    rig.ask("gifts", 2, approval("git reset --hard"));
    let mut rig = asking(rig);
    rig.see(&["▸ Allow once"]);
    assert!(!rig.shows(&["identical"]));
    rig.press("tab down");
    rig.see(&["find price reads"]);
    rig.see(&["A question waits"]);
}
