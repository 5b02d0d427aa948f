//! What each pane looks like, wide and narrow.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::protocol::Capability;
use crate::tui::{FirstScreen, keys::ROWS};

#[track_caller]
pub(super) fn snapshot(name: &str, rig: &mut Rig) {
    let screens = [(150, 28), (80, 24)].map(|(columns, rows)| {
        rig.resize(columns, rows);
        rig.screen()
    });
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, screens.join("\n"));
    });
}

/// A session with something in every corner of the screen.
fn crowded() -> Rig {
    let mut rig = Rig::busy();
    rig.spawn("tests", "main", "fork", "draft unit tests", 45_000);
    rig.status("main", Status::Running, None);
    rig.record("main", Event::ModeSet(Mode::BypassPermissions));
    let todos = [
        ("Map the flow", TodoStatus::Completed),
        ("Audit gifts", TodoStatus::InProgress),
        ("Report", TodoStatus::Pending),
    ];
    rig.record("main", Event::TodosSet(todos.map(|(content, status)| Todo { content: content.into(), status }).into()));
    rig.change(Change::Queued { agent: id("main"), texts: vec!["also check 优惠券".into()] });
    rig.change(Change::StatusLine("\x1b[32mshop\x1b[0m on main\n".into()));
    rig
}

#[test]
fn first_screens() {
    snapshot("new_session", &mut Rig::new());
    snapshot(
        "waiting_to_watch",
        &mut Rig::before_a_session(ScreenOptions { start: FirstScreen::Watching, ..options() }),
    );
}

#[test]
fn the_tree_with_alarms_and_details() {
    let mut rig = Rig::busy();
    rig.bill("gifts", 182_000);
    rig.go_round("gifts", 10);
    rig.record("gifts", Event::Paused(Reason::Loop));
    rig.status("gifts", Status::Paused, Some(Reason::Loop));
    rig.record("gifts", Event::TurnLimitSet(Some(40)));
    rig.record("gifts", Event::BudgetSet(Budget { usd: Some(2.0), tokens: None }));
    let worktree = Worktree {
        path: "/home/ada/shop/.claude/worktrees/gifts".into(),
        branch: "gifts".into(),
        base: "main".into(),
        base_commit: "0123456789".into(),
        ..Worktree::default()
    };
    rig.record("gifts", Event::WorktreeSet(worktree));
    rig.record(
        "refunds",
        Event::Status { status: Status::Waiting, reason: Some(Reason::RateLimit), until: Some(rig.now + 12_000) },
    );
    rig.press("tab down down");
    snapshot("tree", &mut rig);
}

#[test]
fn forks_todos_queue_and_status_line() {
    let mut rig = crowded();
    rig.type_in("/subtask write the docs");
    snapshot("crowded", &mut rig);
}

#[test]
fn the_key_that_hides_todos_hides_a_teams_tasks_too() {
    let mut rig = Rig::busy();
    let task = crate::session::Task { id: "1".into(), subject: "Count the stock".into(), ..Default::default() };
    rig.record("main", Event::TaskSet(task));
    rig.see(&["Count the stock"]);
    rig.press("ctrl+t");
    assert!(!rig.shows(&["Count the stock"]), "{}", rig.screen());
}

#[test]
fn an_open_agent() {
    let mut rig = Rig::busy();
    rig.press("tab down enter");
    rig.write("prices", Role::Assistant, "Prices are read in two places.");
    snapshot("open_agent", &mut rig);
}

#[test]
fn a_watched_session() {
    let mut rig = Rig::before_a_session(options());
    rig.open(
        "theirs",
        Source::ClaudeCode,
        Capabilities::default().with([Capability::Terminate, Capability::InstallHook]),
    );
    rig.fan_out();
    rig.record("main", Event::Damaged { lines: 2 });
    rig.status("refunds", Status::Waiting, Some(Reason::Approval));
    snapshot("watched", &mut rig);
    rig.press("tab down x");
    snapshot("confirmation", &mut rig);
}

#[test]
fn each_kind_of_request() {
    let preview =
        Preview::Diff { path: "/home/ada/shop/tax.ts".into(), diff: "@@ -1 +1 @@\n-rate = 19\n+rate = 20\n".into() };
    let edit = Question::Approval(Approval {
        tool: "Edit".into(),
        description: None,
        preview,
        why: String::new(),
        always: Vec::new(),
    });
    let plan = Question::Plan { plan: "1. Read the rates\n2. Mend the **rounding**".into() };
    let trust = Question::Trust { project: "/home/ada/shop".into(), items: vec!["hook: ./lint.sh".into()] };
    let requests =
        [("command", approval("npm test")), ("edit", edit), ("plan", plan), ("trust", trust), ("choices", choices())];
    for (name, question) in requests {
        let mut rig = Rig::busy();
        let asker = if matches!(question, Question::Approval(_)) { "refunds" } else { "main" };
        rig.ask(asker, 1, question);
        rig.wait(1_000);
        snapshot(&format!("request_{name}"), &mut rig);
    }
}

#[test]
fn completion_field_and_help() {
    let mut rig = Rig::busy();
    rig.type_in("/co");
    snapshot("completion", &mut rig);
    rig.press("ctrl+u tab down down b");
    snapshot("field", &mut rig);
    rig.press("esc f1");
    snapshot("help", &mut rig);
}

#[test]
fn without_unicode_every_cell_is_ascii() {
    let mut options = options();
    options.preferences.ascii = Some(true);
    let mut rig = Rig::before_a_session(options);
    rig.open("one", Source::Brood, Capabilities::own());
    rig.fan_out();
    rig.go_round("gifts", 3);
    rig.ask("refunds", 1, approval("make"));
    rig.press("tab down");
    assert!(rig.screen().is_ascii(), "{}", rig.screen());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_keys_at_any_size_are_safe(
        steps in prop::collection::vec((0..ROWS.len(), prop_oneof![1..12u16, 1..140u16], prop_oneof![1..8u16, 1..30u16]), 1..30),
    ) {
        let mut rig = crowded();
        rig.ask("refunds", 1, approval("make"));
        rig.ask("main", 2, choices());
        for (row, columns, rows) in steps {
            rig.resize(columns, rows);
            rig.press(ROWS[row].keys.first().unwrap_or(&"enter"));
            rig.wait(400);
            prop_assert!(!rig.screen().contains(|cell: char| cell.is_control() && cell != '\n'));
        }
    }
}
