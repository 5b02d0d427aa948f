//! How the room is shared, what stays in sight, and what the header counts.

use super::*;
use crate::tui::views;

fn with_workers(count: usize) -> Rig {
    let mut rig = Rig::busy();
    for number in 0..count {
        rig.spawn(&format!("a{number}"), "main", "worker", &format!("job {number}."), 2_000);
    }
    rig
}

fn start_command(rig: &mut Rig, agent: &str, command_id: &str, command: &str, output: &str) {
    rig.record(agent, Event::CommandStarted { id: command_id.into(), command: command.into() });
    rig.change(Change::Delta {
        agent: id(agent),
        delta: Delta::Output { call: command_id.into(), text: output.into() },
    });
}

#[test]
fn at_120_columns_the_conversation_is_the_wider_pane_and_a_task_is_whole() {
    let mut rig = Rig::busy();
    rig.resize(120, 36);
    rig.spawn("docs", "main", "general-purpose", "Document shipping rules", 3_100);
    rig.see(&["Document shipping rules", "2%", "$", "running"]);
    rig.see(&["agents", "window", "cost", "status"]);
    assert_eq!(rig.app.areas.pane.width + 2, 66);
}

#[test]
fn a_small_screen_keeps_eight_rows_of_conversation_and_the_rows_that_call() {
    let mut rig = with_workers(30);
    rig.resize(80, 24);
    rig.spawn("tests", "main", "fork", "draft unit tests", 45_000);
    rig.record("main", Event::TodosSet(vec![Todo { content: "Audit".into(), status: TodoStatus::InProgress }]));
    rig.go_round("a25", 4);
    for keys in ["ctrl+l", "tab", "down down"] {
        rig.press(keys);
        rig.see(&["job 25.", "looping"]);
        rig.see(&["todo 0/1: Audit"]);
        assert!(rig.app.areas.pane.height >= 8, "{}", rig.screen());
    }
    rig.see(&["▌", "audit gifts"]);
}

#[test]
fn a_long_tree_follows_the_agents_at_work_and_keeps_main() {
    let mut rig = with_workers(80);
    for agent in ["prices", "gifts", "refunds"].map(String::from).into_iter().chain((0..50).map(|n| format!("a{n}"))) {
        rig.status(&agent, Status::Done, None);
    }
    rig.see(&["job 50.", "running"]);
    rig.see(&["main", "idle"]);
}

#[test]
fn a_tree_of_one_row_shows_an_agent_at_work() {
    let mut rig = Rig::busy();
    rig.status("prices", Status::Done, None);
    rig.resize(60, 16);
    rig.see(&["1 of 5 rows"]);
    rig.see(&["audit gifts", "running"]);
}

#[test]
fn zoom_gives_the_focused_pane_the_screen_until_the_focus_leaves_it() {
    let mut rig = Rig::busy();
    rig.press("f2");
    rig.see(&["zoomed: F2"]);
    assert!(!rig.shows(&["audit gifts"]));
    rig.press("tab z");
    assert!(rig.shows(&["audit gifts"]) && !rig.shows(&["three ways"]));
    rig.press("esc");
    assert!(rig.shows(&["audit gifts"]) && rig.shows(&["three ways"]));
}

#[test]
fn a_question_takes_the_full_width_only_when_it_needs_it() {
    let long_plan = Question::Plan { plan: "- a step\n".repeat(40) };
    for (question, width) in [(approval("make"), 66), (approval(&"make all ".repeat(10)), 120), (long_plan, 120)] {
        let mut rig = Rig::busy();
        rig.resize(120, 36);
        rig.ask("main", 1, question);
        assert_eq!(rig.app.areas.question.width, width);
    }
}

#[test]
fn spare_room_shows_the_selected_agents_output_at_a_lower_frame_rate() {
    let mut rig = Rig::busy();
    rig.press("tab down down tab");
    rig.wait(200);
    assert!(rig.app.take_requests().contains(&AppRequest::Send(Command::Session {
        session: rig.session.clone(),
        action: Action::LoadTranscript(id("gifts"))
    })));
    rig.change(Change::Transcript { agent: id("gifts"), entries: vec![message(Role::Assistant, "Gifts round down.")] });
    rig.see(&["Gifts round down."]);
    rig.change(Change::Delta { agent: id("gifts"), delta: Delta::Text("So do refunds".into()) });
    assert_eq!((rig.app.is_dirty(), rig.app.deadline()), (false, Some(rig.uptime + 250)));
    rig.see(&["So do refunds"]);
}

#[test]
fn a_delegation_is_drawn_with_its_agents_row_unless_a_key_or_the_time_comes_first() {
    let endings: [fn(&mut Rig); 3] = [
        |rig| rig.spawn("prices", "main", "Explore", "find price reads", 9_000),
        |rig| rig.type_in("a"),
        |rig| rig.app.advance(Moment { wall: rig.now, uptime: rig.app.deadline().unwrap() }),
    ];
    for end_wait in endings {
        let mut rig = Rig::new();
        rig.screen();
        let entry = crate::tui::views::test_support::call("1", "Agent", serde_json::json!({}));
        rig.change(Change::Entry { agent: id("main"), entry });
        assert_eq!((rig.app.is_dirty(), rig.app.deadline()), (false, Some(rig.uptime + 100)));
        end_wait(&mut rig);
        assert!(rig.app.is_dirty());
    }
}

/// Writes about 2 MB to a transcript, and returns how many of the 2,000 entries the screen still holds.
fn held_after_a_flood(rig: &mut Rig, agent: &str) -> usize {
    rig.change(Change::Transcript { agent: id(agent), entries: Vec::new() });
    for number in 0..2_000 {
        rig.write(agent, Role::Assistant, &format!("{} Reply {number}.", "word ".repeat(200)));
        rig.requests();
    }
    let tab = rig.app.shared.tabs.behind().iter().chain([&rig.app.front]).find(|tab| *tab.id() == rig.session);
    tab.unwrap().replica.entries[&id(agent)].len()
}

#[test]
fn a_transcript_that_grows_is_cut_back_wherever_it_is_held() {
    let mut rig = Rig::busy();
    rig.press("tab down down tab");
    rig.wait(200);
    rig.requests();
    assert!(held_after_a_flood(&mut rig, "gifts") < 700, "under the tree");
    rig.see(&["Reply 1999."]);

    rig.app.show_view(views::board());
    assert!(held_after_a_flood(&mut rig, "main") < 700, "under the board");

    rig.open("two", Source::Brood, Capabilities::own());
    rig.session = SessionId::new("one");
    assert!(held_after_a_flood(&mut rig, "main") < 700, "in a session behind");
}

#[test]
fn a_transcript_is_kept_whole_while_a_view_reads_it() {
    let mut rig = Rig::busy();
    rig.app.show_view(views::context(id("main")));
    assert_eq!(held_after_a_flood(&mut rig, "main"), 2_000);
}

#[test]
fn while_a_question_is_on_show_the_details_and_the_output_are_the_askers() {
    let mut rig = Rig::busy();
    rig.ask("refunds", 1, approval("make"));
    rig.see(&["├ trace refunds · general-purpose"]);
    assert_eq!(rig.app.front.conversation.latest.agent(), Some(&id("refunds")));
}

#[test]
fn the_header_counts_each_row_once_and_the_rate_from_the_start_of_the_work() {
    let mut rig = Rig::busy();
    rig.status("main", Status::Waiting, Some(Reason::Children));
    rig.status("prices", Status::Failed, None);
    rig.ask("refunds", 1, approval("make"));
    // The five agents have cost $0.845 in four seconds.
    rig.see(&["1 running, 1 waiting, 1 done, 1 unfinished", "1 needs you", "$12.6"]);
    rig.resize(80, 24);
    rig.see(&["2 at work", "1 needs you"]);
}

#[test]
fn a_background_command_has_a_row_with_its_output_and_is_stopped_alone() {
    let mut rig = Rig::busy();
    start_command(&mut rig, "main", "b1", "npm run dev", "listening on 3000\n");
    rig.status("main", Status::Done, None);
    rig.see(&["1 command"]);
    rig.press("tab down p");
    rig.see(&["├ $ npm run dev", "running"]);
    rig.see(&["listening on 3000"]);
    rig.press("x");
    assert_eq!(rig.actions(), [Action::StopCommand("b1".into())]);
}

#[test]
fn a_stop_that_was_meant_for_a_command_that_has_just_ended_hits_nothing() {
    let mut rig = Rig::busy();
    start_command(&mut rig, "main", "b1", "make", "");
    rig.press("tab down");
    rig.record("main", Event::CommandEnded { id: "b1".into() });
    rig.press("x");
    assert_eq!(rig.actions(), []);
    rig.press("down");
    rig.see(&["▌", "find price reads"]);
    assert!(!rig.shows(&["$ make"]));
}

#[test]
fn the_users_own_command_shows_only_while_it_runs() {
    let mut rig = Rig::busy();
    start_command(&mut rig, "main", "!1", "cargo test", "test cart ... ok\n");
    rig.see(&["! cargo test", "Esc interrupts it"]);
    rig.see(&["test cart ... ok"]);
    rig.record("main", Event::CommandEnded { id: "!1".into() });
    assert!(!rig.shows(&["interrupts it"]));
}

#[test]
fn the_help_fits_a_small_screen_and_leads_to_every_key() {
    let mut rig = Rig::busy();
    rig.resize(80, 24);
    rig.press("f1");
    rig.see(&["◆", "needs you"]);
    assert!(!rig.shows(&["↑↓"]), "{}", rig.screen());
    rig.press("enter end");
    rig.see(&["/deploy"]);
}

#[test]
fn a_drag_says_how_to_select_text() {
    use crossterm::event::{KeyModifiers, MouseButton::Left, MouseEvent, MouseEventKind};
    let mut rig = Rig::busy();
    for (kind, column) in [(MouseEventKind::Down(Left), 4), (MouseEventKind::Up(Left), 20)] {
        rig.app.input(Input::Mouse(MouseEvent { kind, column, row: 4, modifiers: KeyModifiers::NONE }));
    }
    rig.see(&["hold Shift"]);
}
