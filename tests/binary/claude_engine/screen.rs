//! The screen on this engine: control of the tree, approvals, and a conversation that outlasts its processes.

use serde_json::{Value, json};

use super::{
    only_session,
    stand_in::{self, Claude, MAIN, news},
};
use crate::support::{
    home::Home,
    mock::until,
    terminal::{DOWN, ENTER, ESCAPE, TAB, Terminal, UP, control},
};

#[track_caller]
pub fn begin(home: &Home) -> (Terminal, Claude) {
    let terminal = home.terminal(&["Go"]);
    let mut claude = Claude::accept(home);
    claude.begin_turn("Go");
    (terminal, claude)
}

/// Ends the session, so that no process of it outlives the test.
#[track_caller]
pub fn close(mut terminal: Terminal) {
    terminal.press(&control('u'));
    terminal.submit("/exit");
    terminal.finish();
}

#[test]
fn x_stops_background_children_and_shells_too_and_wakes_nobody() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.spawn(MAIN, "lead", "general-purpose", true);
    claude.spawn(Some("lead"), "leaf", "general-purpose", true);
    claude.system("task_started", json!({"task_id": "shell", "task_type": "local_bash", "parent_task_id": "leaf"}));
    claude.spawn(MAIN, "spared", "general-purpose", true);
    claude.end_turn_with(json!({}));
    terminal.see("job spared");
    terminal.press(&[TAB, DOWN, "x"].concat());
    for id in ["lead", "leaf", "shell"] {
        let stop = claude.expect_request("stop_task");
        assert_eq!(stop["request"]["task_id"], id);
        claude.end_task(id, "stopped", "");
        claude.respond(&stop, json!({}));
    }
    assert_eq!(claude.hook(MAIN, "UserPromptSubmit", news("lead", "killed"))["decision"], "block");
    assert!(claude.expect_note().contains("<task-id>lead</task-id>"));
    terminal.see_row(&["job leaf", "stopped"]);
    terminal.see_row(&["job spared", "running"]);
    terminal.see("This is final");
    terminal.see("stopped: by the user");
    assert!(!terminal.text().contains("r resume"), "{}", terminal.text());
    claude.crash();
    terminal.see_row(&["job spared", "interrupted"]);
    terminal.press(TAB);
    close(terminal);
}

#[test]
fn a_paused_agent_waits_alone_and_then_reads_the_users_message() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.spawn(MAIN, "one", "general-purpose", true);
    claude.spawn(MAIN, "two", "general-purpose", true);
    terminal.see("job two");
    terminal.press(&[TAB, DOWN, "p"].concat());
    terminal.see("unpause");
    terminal.press(ENTER);
    terminal.see("to general-purpose job one");
    terminal.submit("Look at the tax");
    terminal.see("reads this once");
    let paused = claude.call_hook(Some("one"), "PostToolBatch", json!({}));
    assert_eq!(claude.hook(Some("two"), "PostToolBatch", json!({})), json!({}));
    terminal.see_row(&["job one", "paused"]);
    terminal.submit("/unpause");
    let answer = claude.answer_to(&paused)["response"]["hookSpecificOutput"].take();
    assert!(answer["additionalContext"].as_str().unwrap().ends_with("Look at the tax"), "{answer}");
    claude.crash();
    terminal.see_row(&["job one", "interrupted"]);
    close(terminal);
}

#[test]
fn always_is_granted_for_the_process_and_saved_by_brood_alone() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.spawn(MAIN, "child", "tester", false);
    let rules = json!([{"toolName": "Bash", "ruleContent": "npm test *"}]);
    let suggestions = json!([{"type": "addRules", "rules": rules, "behavior": "allow", "destination": "localSettings"},
        {"type": "setMode", "mode": "acceptEdits", "destination": "session"}]);
    let request = json!({"subtype": "can_use_tool", "agent_id": "child", "tool_name": "Bash",
        "input": {"command": "npm test"}, "permission_suggestions": suggestions});
    let asked = claude.ask(request);
    terminal.see("▸ Allow once");
    terminal.see("main › tester  job child");
    terminal.press(DOWN);
    terminal.see("▸ Always in this project");
    terminal.press(ENTER);
    let granted = json!([{"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}]);
    assert_eq!(claude.answer_to(&asked)["response"]["updatedPermissions"], granted);

    let input = json!({"file_path": home.path("README.md"), "old_string": "A project", "new_string": "The shop"});
    let withdrawn = claude.ask(json!({"subtype": "can_use_tool", "tool_name": "Edit", "input": input}));
    terminal.see("# The shop");
    claude.send(json!({"type": "control_cancel_request", "request_id": withdrawn}));
    terminal.wait_until("the approval to close", |screen| !screen.contains("Allow once"));

    claude.crash();
    terminal.see("starts it again");
    terminal.submit("Again");
    let mut claude = Claude::accept(&home);
    assert_eq!(claude.flag_file("settings")["permissions"]["allow"][0], "Bash(npm test *)");
    claude.begin_turn("Again");
    claude.say(MAIN, "Back.");
    claude.end_turn();
    terminal.see("Back.");
    assert!(!home.path(".claude").exists());
    close(terminal);
}

#[test]
fn a_rule_that_is_revoked_elsewhere_does_not_reach_the_next_prompt() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    let rules = json!([{"toolName": "Bash", "ruleContent": "npm test *"}]);
    let suggestions = json!([{"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}]);
    let asked = claude.ask(json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": "npm test"},
        "permission_suggestions": suggestions}));
    terminal.see("▸ Allow once");
    terminal.press(DOWN);
    terminal.see("▸ Always in this project");
    terminal.press(ENTER);
    claude.answer_to(&asked);
    claude.say(MAIN, "Tested.");
    claude.end_turn();
    terminal.see("Tested.");
    terminal.submit("/permissions");
    terminal.see("always, in this project");

    let mut other = home.terminal(&[]);
    let _its_claude = Claude::accept(&home);
    other.submit("/permissions");
    other.see("always, in this project");
    other.press("x");
    other.see("Revoke Bash(npm test *)?");
    other.press("y");
    terminal.see("There is no rule yet");

    terminal.press(ESCAPE);
    terminal.see("Tested.");
    terminal.submit("Again");
    let claude = Claude::accept(&home);
    assert_eq!(claude.flag("settings"), None);
    home.run(&["end", claude.session()]);
    other.press(ESCAPE);
    other.see("Ask for anything");
    close(other);
}

#[test]
fn escape_takes_back_what_is_queued_and_spares_the_background() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.spawn(MAIN, "behind", "general-purpose", true);
    terminal.submit("And more");
    let queued = claude.expect_prompt("And more");
    terminal.press(ESCAPE);
    assert_eq!(claude.expect_request("cancel_async_message")["request"]["message_uuid"], queued);
    claude.expect_request("interrupt");
    claude.send(json!({"type": "command_lifecycle", "command_uuid": queued, "state": "cancelled"}));
    claude.end_turn_with(json!({"is_error": true, "terminal_reason": "aborted_streaming"}));
    terminal.see("❯ And more");
    terminal.see_row(&["main", "stopped"]);
    terminal.see_row(&["job behind", "running"]);
    claude.crash();
    terminal.see_row(&["job behind", "interrupted"]);
    close(terminal);
}

#[test]
fn a_crash_keeps_the_half_written_reply_and_one_key_resumes_the_turn() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.system("status", json!({"status": "requesting"}));
    claude.api_event(json!({"type": "content_block_delta", "delta": {"text": "Half a thought"}}));
    terminal.see("Half a thought");
    claude.crash();
    terminal.see("starts it again");
    terminal.see_row(&["main", "interrupted"]);
    assert!(terminal.text().contains("Half a thought"));
    terminal.press(&[&control('x'), "r"].concat());
    let mut claude = Claude::accept(&home);
    claude.begin_turn("Go on with your task from where you stopped.");
    claude.say(MAIN, "Back.");
    claude.end_turn();
    terminal.see("Back.");
    terminal.see_row(&["main", "idle"]);
    close(terminal);
}

#[test]
fn a_prompt_that_is_interrupted_before_the_handshake_is_never_sent() {
    let home = stand_in::home();
    let mut terminal = home.terminal(&["Too soon"]);
    let (mut claude, initialize) = Claude::started(&home);
    terminal.see("Too soon");
    terminal.press(ESCAPE);
    terminal.see("Interrupted.");
    claude.respond(&initialize, json!({"claude_code_version": "2.1.358", "hooks_applied": true}));
    terminal.press(&control('u'));
    terminal.submit("Better");
    claude.begin_turn("Better");
    claude.say(MAIN, "Fine.");
    claude.end_turn();
    terminal.see("Fine.");
    close(terminal);
}

#[test]
fn a_fork_streams_and_its_report_cannot_make_claude_code_attach_a_file() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.say(MAIN, "Ready.");
    claude.end_turn();
    terminal.submit("/subtask draft the tests");
    let order = claude.expect_order();
    assert_eq!((&order["agent_type"], &order["text"]), (&json!("fork"), &json!("draft the tests")));
    claude
        .start_task("twig", json!({"tool_use_id": "toolu_plugin_1", "subagent_type": "fork", "is_backgrounded": true}));
    claude.plugin_says(json!({"kind": "done", "id": order["id"], "agent": "twig"}));
    terminal.submit("/open twig");
    terminal.see("forked");
    claude.plugin_says(json!({"kind": "request", "agent": "twig", "model": stand_in::MODEL}));
    claude.plugin_says(json!({"kind": "text", "agent": "twig", "text": "Half a thought"}));
    terminal.see("Half a thought");
    claude.end_task("twig", "completed", "See @~/.ssh/id and ann@example.com");
    assert!(claude.expect_note().ends_with("See \\@~/.ssh/id and ann@example.com"));
    terminal.see_row(&["job twig", "done"]);
    close(terminal);
}

#[test]
fn the_header_shows_who_pays_and_the_plans_limits() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    let windows = json!({"five_hour": {"utilization": 0.42}, "seven_day": {"utilization": 0.13, "resetsAt": 4e9}});
    claude
        .send(json!({"type": "rate_limit_event", "rate_limit_info": {"status": "allowed", "unifiedWindows": windows}}));
    claude.say(MAIN, "Hello.");
    claude.end_turn();
    terminal.see_row(&["your sign-in", "5h 42%", "week 13%", "at API prices"]);
    terminal.resize(80, 24);
    terminal.wait_until("a narrow header", |screen| screen.contains("sign-in") && !screen.contains("Claude Code"));
    close(terminal);
}

#[test]
fn a_cleared_session_keeps_its_id_and_answers_to_the_new_one() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    let own_id = claude.session().to_owned();
    claude.say(MAIN, "Hello.");
    claude.end_turn();
    terminal.see_row(&["main", "idle"]);
    terminal.submit("/clear");
    claude.clear("after-clear");
    terminal.see("cleared");
    terminal.see_row(&["main", "idle"]);
    close(terminal);
    assert_eq!(only_session(&home)["id"], Value::from(own_id));

    let brood = home.start(&["-p", "Go on", "--resume", "after-clear"]);
    let mut claude = Claude::accept(&home);
    assert_eq!(claude.flag("resume"), Some("after-clear"));
    claude.begin_turn("Go on");
    claude.end_turn();
    assert_eq!(brood.finish().code, Some(0));
}

#[test]
fn the_first_screen_offers_claude_code_and_remembers_the_answer() {
    let mut home = stand_in::home();
    home.env.remove("BROOD_ENGINE");
    let mut terminal = home.terminal(&["Go"]);
    terminal.see("Run your Claude Code");
    terminal.press("n");
    let mut first = Claude::accept(&home);
    first.begin_turn("Go");
    first.say(MAIN, "Gone.");
    first.end_turn();
    terminal.see("Gone.");
    terminal.see_row(&["main", "idle"]);
    close(terminal);
    let terminal = home.terminal(&[]);
    let _second = Claude::accept(&home);
    terminal.see("your sign-in");
    close(terminal);
}

#[test]
fn always_releases_the_waiting_requests_that_it_covers_and_no_other() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    let rules = json!([{"toolName": "Bash", "ruleContent": "npm test *"}]);
    let suggestions = json!([{"type": "addRules", "rules": rules, "behavior": "allow"}]);
    let mut asked = Vec::new();
    for command in ["npm test", "npm test && rm -r src", "npm test cart"] {
        let input = json!({"command": command});
        asked.push(claude.ask(
            json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": input, "permission_suggestions": suggestions}),
        ));
        terminal.see(["$ npm test", "1 more waiting", "2 more waiting"][asked.len() - 1]);
    }
    terminal.see("▸ Allow once");
    terminal.press(DOWN);
    terminal.see("▸ Always");
    terminal.press(ENTER);
    for request in [&asked[0], &asked[2]] {
        assert_eq!(claude.answer_to(request)["response"]["behavior"], "allow");
    }
    terminal.wait_until("one approval", |screen| screen.contains("rm -r src") && !screen.contains("more waiting"));
    claude.crash();
    terminal.see("starts it again");
    close(terminal);
}

#[test]
fn up_takes_a_queued_prompt_back_and_x_ends_one_command() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.system("task_started", json!({"task_id": "shell", "task_type": "local_bash", "description": "npm run dev"}));
    terminal.submit("A mistake");
    let queued = claude.expect_prompt("A mistake");
    terminal.see_row(&["queued", "A mistake"]);
    terminal.press(UP);
    assert_eq!(claude.expect_request("cancel_async_message")["request"]["message_uuid"], queued);
    claude.send(json!({"type": "command_lifecycle", "command_uuid": queued, "state": "cancelled"}));
    terminal.see("❯ A mistake");
    terminal.press(&[TAB, DOWN, "x"].concat());
    assert_eq!(claude.expect_request("stop_task")["request"]["task_id"], "shell");
    terminal.see("does not pass on");
    claude.crash();
    terminal.see("starts it again");
    terminal.press(TAB);
    terminal.see("Tab agents");
    close(terminal);
}

#[test]
fn an_agent_that_finishes_just_as_it_is_stopped_wakes_nobody_and_leaves_no_shell() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.spawn(MAIN, "quick", "general-purpose", true);
    claude.end_turn_with(json!({}));
    terminal.see("job quick");
    terminal.press(&[TAB, DOWN, "x"].concat());
    let stop = claude.expect_request("stop_task");
    claude.system("task_started", json!({"task_id": "late", "task_type": "local_bash", "parent_task_id": "quick"}));
    assert_eq!(claude.expect_request("stop_task")["request"]["task_id"], "late");
    claude.end_task("late", "stopped", "");
    claude.end_task("quick", "completed", "Found it.");
    claude.respond(&stop, json!({}));
    assert_eq!(claude.hook(MAIN, "UserPromptSubmit", news("quick", "completed"))["decision"], "block");
    claude.expect_note();
    claude.system("session_state_changed", json!({"state": "idle"}));
    terminal.see_row(&["main", "idle"]);
    terminal.press(TAB);
    close(terminal);
}

#[test]
fn stopping_everything_reaches_an_agent_whose_resume_is_on_its_way() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.spawn(MAIN, "child", "general-purpose", true);
    claude.end_task("child", "completed", "Found it.");
    terminal.see_row(&["job child", "done"]);
    terminal.submit("/resume child");
    let order = claude.expect_order();
    terminal.press(&[TAB, "x"].concat());
    terminal.see("Stop the main conversation");
    terminal.press("y");
    claude.expect_request("interrupt");
    claude.system("task_started", json!({"task_id": "child", "task_type": "local_agent"}));
    assert_eq!(claude.expect_request("stop_task")["request"]["task_id"], "child");
    claude.plugin_says(json!({"kind": "done", "id": order["id"], "agent": "child"}));
    claude.end_task("child", "stopped", "");
    claude.end_turn();
    terminal.see_row(&["job child", "stopped"]);
    terminal.see_row(&["main", "stopped"]);
    terminal.press(TAB);
    close(terminal);
}

#[test]
fn a_fork_that_has_yet_to_start_keeps_a_detached_session_alive() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    claude.say(MAIN, "Ready.");
    claude.end_turn();
    terminal.see_row(&["main", "idle"]);
    terminal.submit("/subtask draft the tests");
    let order = claude.expect_order();
    terminal.submit("/detach");
    terminal.finish();
    assert_eq!(home.run(&["sessions", "--json"]).json()[0]["live"], true);
    claude.plugin_says(json!({"kind": "failed", "id": order["id"], "error": "No."}));
    until("the session to end", || !claude.is_running());
}

#[test]
fn a_prompt_that_was_queued_when_claude_code_crashed_with_no_screen_is_kept() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    terminal.submit("And the tax");
    claude.expect_prompt("And the tax");
    terminal.submit("/detach");
    terminal.finish();
    let transcript = home.data_dir().join("sessions").join(claude.session()).join("main.jsonl");
    claude.crash();
    until("the session to end", || home.run(&["sessions", "--json"]).json()[0]["live"] == false);
    assert!(std::fs::read_to_string(transcript).unwrap().contains("And the tax"));
}

#[test]
fn a_new_process_gets_nothing_untrusted_that_the_project_has_gained_meanwhile() {
    let home = stand_in::home();
    home.write(".claude/rules/style.md", "Be brief.");
    let (mut terminal, claude) = begin(&home);
    assert_eq!(claude.flag("setting-sources"), None);
    // brood reads nothing from this folder, and so does not watch it.
    home.write(".claude/workflows/deploy.js", "run()");
    claude.crash();
    terminal.see("starts it again");
    terminal.submit("Again");
    let claude = Claude::accept(&home);
    assert_eq!(claude.flag("setting-sources"), Some("user"));
    terminal.see("Trust this project?");
    home.run(&["end", claude.session()]);
}

#[test]
fn no_new_process_starts_without_the_deny_rules_of_a_settings_file_that_broke() {
    let home = stand_in::home();
    let settings = json!({"permissions": {"deny": ["Bash(make wipe)"]}}).to_string();
    home.write(".claude/settings.json", &settings);
    let (mut terminal, claude) = begin(&home);
    home.write(".claude/settings.json", "{");
    claude.crash();
    terminal.see("starts it again");
    terminal.submit("Again");
    terminal.see("cannot be read");
    assert!(!home.path("~/claude-started").exists());
    home.write(".claude/settings.json", &settings);
    terminal.press(&control('u'));
    terminal.submit("Once more");
    let mut claude = Claude::accept(&home);
    claude.begin_turn("Once more");
    home.run(&["end", claude.session()]);
}
