//! `sessions`, `show`, `stop`, `hook` and `watch`, on both sources.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{
    home::{BINARY, Home},
    mock::{Mock, delegate, say},
    terminal::{DOWN, TAB},
};

/// A home whose Claude Code history is the fixtures.
pub fn with_history() -> Home {
    let home = Home::offline();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts");
    for file in ignore::Walk::new(&fixtures).flatten().filter(|entry| entry.path().is_file()) {
        let inside = file.path().strip_prefix(&fixtures).expect("a path inside");
        home.write(&format!("~/.claude/{}", inside.display()), fs::read(file.path()).expect("a fixture"));
    }
    home
}

/// Has this process stand in for the one that runs the session `unfinished`.
fn mark_as_running(home: &Home) {
    let process = json!({ "pid": std::process::id(), "sessionId": "unfinished", "status": "busy" });
    home.write("~/.claude/sessions/1.json", process.to_string());
}

pub fn statuses(home: &Home, session: &str) -> Vec<Value> {
    let shown = home.run(&["show", session, "--json"]).json();
    shown["agents"].as_array().expect("a list").iter().map(|agent| agent["status"].clone()).collect()
}

#[test]
fn sessions_and_show_print_the_promised_json() {
    let home = with_history();
    let cold = home.run(&["sessions", "--json"]).json();
    assert_eq!(cold.as_array().unwrap().len(), 8);
    assert_eq!(home.run(&["sessions", "--json"]).json(), cold);
    let usage = |input, output| json!({ "input_tokens": input, "output_tokens": output, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0 });
    let totals = json!({ "usage": usage(9233, 923), "requests": 13, "cost_usd": 0.013848, "lower_bound": false });
    let newest = json!({
        "id": "nested", "source": "claude-code", "title": "Audit the checkout", "cwd": "/work/shop", "branch": "main",
        "updated": "2026-03-01T10:00:27.000Z", "live": false, "pinned": false, "status": "done", "subagents": 2,
        "running": 0, "needs_you": 0, "alarms": 0, "totals": totals, "engine": null, "pid": null, "attached": 0,
    });
    assert_eq!(cold[0], newest);
    let shown = home.run(&["show", "nest", "--json"]).json();
    let leaf = json!({
        "id": "aleaf", "parent": "alead", "agent_type": "Explore", "description": "trace refunds", "name": null,
        "status": "done", "reason": null, "model": "claude-haiku-4-5", "usage": usage(33, 3), "requests": 2,
        "cost_usd": 0.000048, "lower_bound": false, "window_tokens": 22, "window_limit": 200_000,
        "window_limit_guessed": true, "alarms": [],
    });
    assert_eq!((&shown["totals"], &shown["agents"][0]["parent"], &shown["agents"][2]), (&totals, &Value::Null, &leaf));
}

#[test]
fn tables_show_the_tree_and_escape_control_characters() {
    let home = with_history();
    let prompt = json!({ "type": "user", "cwd": "/a\nb", "message": { "content": "Clear \u{1b}[2J this" } });
    home.write("~/.claude/projects/-a/escape.jsonl", format!("{prompt}\nnot JSON\n"));
    let [listed, escaped, nested] =
        [&["sessions"][..], &["show", "escape"], &["show", "nested"]].map(|arguments| home.run(arguments).stdout);
    assert!([&listed, &escaped].iter().all(|text| text.contains("Clear ␛[2J this") && text.contains("/a b")));
    assert!(escaped.contains("1 damaged line"), "{escaped}");
    assert!(nested.contains("\n  └ Explore trace refunds") && nested.contains("at API prices"), "{nested}");
}

#[test]
fn a_stop_needs_a_running_session_and_the_hook_and_then_refuses_the_agents_next_call() {
    let home = with_history();
    let stop = || home.run(&["stop", "unfinished", "docs"]);
    assert!(stop().stderr.contains("has ended"));
    mark_as_running(&home);
    assert!(stop().stderr.contains("brood hook install"));
    assert!(home.run(&["hook", "install"]).stdout.contains("hook answer"));
    assert_eq!(stop().code, Some(0));
    assert_eq!(statuses(&home, "unfinished"), ["waiting", "stopping", "stopping", "running"]);
    let answer = |agent: &str| {
        let input = json!({ "session_id": "unfinished", "hook_event_name": "PreToolUse", "agent_id": agent });
        home.run_with_input(&["hook", "answer"], &input.to_string())
    };
    assert_eq!((&answer("acharts").json()["continue"], answer("atests").stdout.as_str()), (&json!(false), ""));
}

#[test]
fn the_installed_command_is_silent_and_succeeds_when_brood_is_gone() {
    let home = Home::offline();
    home.run(&["hook", "install"]);
    let settings: Value = serde_json::from_str(&home.read("~/.claude/settings.json")).unwrap();
    let command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    assert!(command.contains(BINARY), "{command}");
    let command = command.replace(BINARY, "/gone/brood");
    let output = Command::new("/bin/sh").env_clear().envs(&home.env).args(["-c", &command]).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty());
}

#[test]
fn x_on_a_watched_row_asks_that_subtree_to_stop() {
    let home = with_history();
    mark_as_running(&home);
    home.run(&["hook", "install"]);
    let mut terminal = home.terminal(&["watch"]);
    terminal.see_row(&["run tests", "%"]);
    terminal.press(&format!("{TAB}{DOWN}x"));
    terminal.see_row(&["draw charts", "stopping"]);
    assert_eq!(statuses(&home, "unfinished"), ["waiting", "stopping", "stopping", "running"]);
}

#[test]
fn a_headless_run_is_watched_and_stopped_from_another_terminal() {
    let mock = Mock::start();
    mock.script("main", [delegate("child", "general-purpose"), say("All done.")])
        .script("child", [say("word ").endless()]);
    let home = Home::new(&mock);
    let run = home.start(&["-p", "Play [[main]]"]);
    let terminal = home.terminal(&["watch"]);
    terminal.see_row(&["job child", "%"]);
    let listed = home.run(&["sessions", "--json"]).json();
    assert_eq!((&listed[0]["source"], &listed[0]["live"]), (&json!("brood"), &json!(true)));
    assert_eq!(home.run(&["stop", listed[0]["id"].as_str().unwrap()]).stdout, "Stopped 1 agent.\n");
    assert_eq!(run.finish().stdout.trim(), "All done.");
    terminal.see_row(&["job child", "stopped"]);
}

#[test]
fn usage_equals_the_sessions_totals_and_outlives_their_files() {
    let home = with_history();
    // The other transcripts reuse this one's message ids, as a fork would.
    for entry in std::fs::read_dir(home.path("~/.claude/projects/-work-shop")).unwrap().flatten() {
        if !entry.file_name().to_string_lossy().starts_with("nested") {
            std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path())).unwrap();
        }
    }
    let listed = home.run(&["sessions", "--json"]).json();
    let usage = |by| home.run(&["usage", "--json", "--by", by, "--since", " 2026-01-01 "]).json();
    let by_session = usage("Session");
    assert_eq!(by_session["rows"][0]["title"], "Audit the checkout");
    for figure in ["usage", "requests", "cost_usd"] {
        assert_eq!(by_session["totals"][figure], listed[0]["totals"][figure]);
    }

    std::fs::remove_dir_all(home.path("~/.claude/projects")).unwrap();
    assert_eq!(usage("agent-type")["totals"], by_session["totals"]);
    let table = home.run(&["usage", "--by", "project", "--since", "2026-01-01"]).stdout;
    assert!(table.contains("/work/shop") && table.contains("The record is whole from"), "{table}");
    assert!(home.run(&["usage", "--since", "last week"]).stderr.contains("a number of days such as 7d"));
}
