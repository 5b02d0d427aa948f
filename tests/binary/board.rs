//! The board, and being called to sessions that have no screen.

#![cfg(target_os = "linux")]

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    detach::{listed, pid_of, start_detached},
    support::{
        home::Home,
        mock::{Latch, Mock, bash, say, until},
        processes::{is_alive, send},
        terminal::ENTER,
    },
};

const FOCUS_LOST: &str = "\x1b[O";

#[test]
fn the_board_calls_takes_an_answer_and_neither_attaches_nor_keeps_the_process() {
    let (mock, latch) = (Mock::start(), Latch::default());
    mock.script("main", [bash("touch approved").delayed(&latch), say("ALL-DONE")]);
    let home = Home::new(&mock).with_var("TMUX", "/nowhere,1,0");
    let mut board = home.terminal(&["board"]);
    board.press(FOCUS_LOST);
    let id = start_detached(&home, "main", &[]);
    let pid = pid_of(&home, &id);
    board.see("1 working");
    latch.release();
    board.see("main asks: Bash touch approved");
    assert_eq!(listed(&home, &id)["attached"], 0);
    let call = "\x1bPtmux;\x1b\x1b]9;brood: Play [[main]]: main asks: Bash touch approved\x1b\x1b\\\x1b\\\x07";
    until("the call and the title", || [call, "[needs you] board"].iter().all(|it| board.output().contains(it)));
    board.press("!");
    board.see("Allow once");
    // An answer counts only once the question has been in view for a moment.
    until("the approved command", || {
        if board.text().contains("Allow once") {
            board.send(ENTER);
            std::thread::sleep(std::time::Duration::from_millis(400));
        }
        home.path("approved").exists()
    });
    board.see("Finished, not yet seen");
    board.see_row(&["Play [[main]]", "ALL-DONE"]);
    until("the process to end", || !is_alive(pid));
    board.press("x");
    board.see("No session is running");
}

#[test]
fn a_killed_session_stays_on_the_board_and_one_key_resumes_it() {
    let mock = Mock::start();
    mock.route(
        "main",
        |request| if request.step + request.attempt == 0 { say("half").endless() } else { say("RESUMED") },
    );
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[]);
    let mut board = home.terminal(&["board"]);
    board.see("1 working");
    mock.wait_for("main", 0);
    send(Signal::KILL, pid_of(&home, &id));
    board.see("r resume");
    board.press("r");
    board.see("RESUMED");
}

#[test]
fn the_notification_hook_runs_with_no_screen_for_a_question_and_at_the_end() {
    let mock = Mock::start();
    mock.script("asks", [bash("touch approved")]).script("ends", [say("ALL-DONE")]);
    let home = Home::new(&mock);
    // The hook is slow, to show that a session's process waits for it before ending.
    let hook = |kind: &str| json!({"matcher": kind, "hooks": [{"type": "command", "command": format!("sleep 0.2; cat >> {kind}")}]});
    let hooks = json!({"hooks": {"Notification": [hook("permission_prompt"), hook("idle_prompt")]}});
    home.write("~/.claude/settings.json", hooks.to_string());
    for (script, kind, message) in
        [("asks", "permission_prompt", "main asks: Bash touch approved"), ("ends", "idle_prompt", "Finished. ALL-DONE")]
    {
        let id = start_detached(&home, script, &[]);
        until(kind, || home.read(kind).ends_with('\n'));
        let input: Value = serde_json::from_str(&home.read(kind)).unwrap();
        assert_eq!((&input["message"], &input["session_id"]), (&json!(message), &json!(id)));
        assert_eq!((&input["hook_event_name"], &input["notification_type"]), (&json!("Notification"), &json!(kind)));
        home.run(&["end", &id]);
    }
}

#[test]
fn a_session_is_found_by_what_was_said_and_reading_it_changes_no_date() {
    let mock = Mock::start();
    mock.script("old", [say("The quokka is in the cache")]).script("new", [say("NEWER-REPLY")]);
    let home = Home::new(&mock);
    let old = home.ask("old", &[])["session_id"].as_str().unwrap().to_owned();
    home.ask("new", &[]);
    let before = home.run(&["sessions", "--json"]).json();
    let mut screen = home.terminal(&["board"]);
    screen.see("No session is running");
    screen.press("/");
    screen.see("[[new]]");
    screen.press("Quokka");
    screen.see_row(&["[[old]]", "The quokka is in the cache"]);
    screen.press(ENTER);
    screen.see("Enter open");
    screen.press(ENTER);
    screen.see("Ask for anything");
    screen.submit("/exit");
    screen.finish();
    assert_eq!(listed(&home, &old)["live"], false);
    assert_eq!(home.run(&["sessions", "--json"]).json(), before);
    home.terminal(&["--continue"]).see("NEWER-REPLY");
}
