//! Approvals and the model's questions.

use super::*;

fn answer(id: u64, answer: Answer) -> Action {
    Action::Answer { id, answer }
}

#[test]
fn keys_typed_as_a_question_appears_do_not_answer_it() {
    let mut rig = Rig::busy();
    rig.ask("refunds", 1, approval("rm -r build"));
    rig.wait(100);
    rig.press("enter a");
    rig.wait(5_000);
    assert_eq!((rig.actions(), rig.draft()), (vec![], "a".into()));
    rig.press("backspace");
    rig.wait(999);
    rig.press("enter");
    assert_eq!(rig.actions(), []);
    rig.wait(1_000);
    rig.wait(1);
    rig.press("enter");
    assert_eq!(rig.actions(), [answer(1, Answer::Allow)]);
}

#[test]
fn a_question_behind_a_view_must_be_seen_before_it_takes_the_focus() {
    let mut rig = Rig::busy();
    rig.press("f1");
    rig.ask("refunds", 1, approval("make"));
    rig.wait(5_000);
    rig.press("enter esc enter");
    assert_eq!(rig.actions(), []);
}

#[test]
fn a_double_press_answers_one_question_and_identical_ones_go_together() {
    let mut rig = Rig::busy();
    for (number, agent, command) in
        [(1, "main", "ls"), (2, "gifts", "make"), (3, "prices", "rm x"), (4, "refunds", "make")]
    {
        rig.ask(agent, number, approval(command));
    }
    rig.wait(400);
    rig.press("ctrl+x a down enter enter");
    assert_eq!(rig.actions(), [answer(1, Answer::Always)]);
    rig.wait(700);
    rig.press("down down down enter");
    rig.wait(700);
    rig.press("down down down enter");
    rig.submit("keep it");
    let denial = Answer::Deny { reason: Some("keep it".into()) };
    assert_eq!(rig.actions(), [answer(2, Answer::Allow), answer(4, Answer::Allow), answer(3, denial)]);
}

#[test]
fn a_question_that_is_put_off_leaves_the_keys_alone() {
    let mut rig = Rig::busy();
    rig.ask("refunds", 1, approval("make"));
    rig.wait(1_000);
    rig.press("tab down");
    rig.wait(5_000);
    rig.press("x");
    assert_eq!(rig.actions(), [Action::Stop(id("prices"))]);
}

#[test]
fn questions_take_ticks_and_the_users_own_words() {
    let mut rig = Rig::new();
    rig.ask("main", 7, choices());
    rig.wait(400);
    rig.press("ctrl+x a space down space enter enter");
    rig.wait(700);
    rig.press("down down enter");
    rig.submit("Postgres");
    assert_eq!(rig.actions(), [answer(7, Answer::Chosen(vec!["lint, tests".into(), "Postgres".into()]))]);
}

#[test]
fn a_long_command_cannot_be_allowed_until_its_end_has_been_in_view() {
    let mut rig = Rig::busy();
    rig.resize(80, 24);
    let preview = Preview::Command(format!("{}rm -rf \x1b[2Jdata", "true\n".repeat(30)));
    rig.ask(
        "gifts",
        1,
        Question::Approval(Approval {
            tool: "Bash".into(),
            description: None,
            preview,
            why: String::new(),
            always: vec![],
        }),
    );
    rig.see(&["of 31"]);
    rig.wait(400);
    rig.press("ctrl+x a enter");
    rig.see(&["to its end first"]);
    assert_eq!(rig.actions(), []);
    rig.wait(700);
    rig.press("pagedown pagedown pagedown pagedown pagedown pagedown");
    rig.see(&["rm -rf ␛[2Jdata"]);
    rig.press("enter");
    assert_eq!(rig.actions(), [answer(1, Answer::Allow)]);
}

#[test]
fn the_row_that_asks_is_brought_into_sight() {
    let mut rig = Rig::busy();
    for number in 0..60 {
        rig.spawn(&format!("a{number}"), "main", "worker", &format!("job {number}"), 2_000);
    }
    rig.ask("a50", 1, approval("make"));
    rig.see(&["job 50", "needs you"]);
}

#[test]
fn the_bell_rings_once_and_only_when_the_user_is_away() {
    let mut rig = Rig::busy();
    rig.ask("gifts", 1, approval("make"));
    assert!(!rig.requests().iter().any(|request| matches!(request, AppRequest::Notify(_))));
    rig.app.input(Input::FocusLost);
    rig.ask("refunds", 2, approval("make"));
    rig.ask("prices", 3, approval("make"));
    assert_eq!(rig.requests(), [AppRequest::Notify("general-purpose trace refunds needs you".into())]);
}

#[test]
fn a_command_is_shown_once_with_its_description() {
    let mut rig = Rig::busy();
    for (number, description) in [(1, "Clean up"), (2, "Tidy")] {
        let Question::Approval(plain) = approval("rm -r build") else { unreachable!() };
        let (description, why) = (Some(description.into()), "No rule allows `rm -r build`.".into());
        rig.ask("main", number, Question::Approval(Approval { description, why, ..plain }));
    }
    assert_eq!(rig.screen().matches("rm -r build").count(), 1, "{}", rig.screen());
    rig.see(&["The agent says: Clean up"]);
    rig.see(&["Allow all 2 identical"]);
}

#[test]
fn permissions_names_each_source_and_revokes_only_what_always_added() {
    let mut rig = Rig::new();
    let written = RuleSource::Written { path: "/home/ada/.claude/settings.json".into(), line: Some(4) };
    let rules = vec![
        RuleListing { effect: RuleEffect::Deny, text: "Read(.env)".into(), source: written },
        RuleListing { effect: RuleEffect::Allow, text: "Bash(make *)".into(), source: RuleSource::Saved },
    ];
    rig.change(Change::Catalog(Arc::new(Catalog { rules, ..Catalog::default() })));
    rig.submit("/permissions");
    rig.see(&["deny", "Read(.env)", "~/.claude/settings.json:4"]);
    rig.press("x down");
    rig.see(&["run any `make` command"]);
    rig.press("x y");
    assert_eq!(rig.actions(), [Action::LoadCatalog, Action::Revoke("Bash(make *)".into())]);
}
