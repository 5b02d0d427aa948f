//! `-p` on this engine: the tree and its bill, the guards, trust, and what can go wrong with the program.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    only_session,
    stand_in::{self, Claude, MAIN, MODEL, news},
};
use crate::support::{
    home::{Home, Running},
    mock::until,
    processes::{is_alive, send},
};

const PROMPT: [&str; 4] = ["-p", "Go", "--output-format", "json"];

/// Starts `-p`, and takes its prompt as far as the first request.
#[track_caller]
fn begin(home: &Home, flags: &[&str]) -> (Running, Claude) {
    let brood = home.start(&[&PROMPT, flags].concat());
    let mut claude = Claude::accept(home);
    claude.begin_turn("Go");
    (brood, claude)
}

#[track_caller]
fn finish(brood: Running, mut claude: Claude) -> Value {
    claude.say(MAIN, "Done.");
    claude.end_turn();
    brood.finish().json()
}

#[test]
fn nested_agents_get_their_own_bills_and_the_session_is_listed_once() {
    let home = stand_in::home();
    let (brood, mut claude) = begin(&home, &[]);
    let lead = claude.spawn(MAIN, "lead", "general-purpose", false);
    let leaf = claude.spawn(Some("lead"), "leaf", "Explore", false);
    claude.system("task_notification", json!({"task_id": "leaf", "status": "failed", "failure": {"message": "400"}}));
    claude.result(Some("lead"), &leaf, "It failed.");
    claude.say(Some("lead"), "Led.");
    claude.end_task("lead", "completed", "Led.");
    claude.result(MAIN, &lead, "Led.");
    claude.say(MAIN, "Done.");
    // Fifty tokens more than the four requests explain, as after a request that summarised a web page.
    let billed = json!({MODEL: {"inputTokens": 450, "outputTokens": 80}});
    claude.end_turn_with(json!({"model_usage_since_last_result": billed}));
    claude.system("session_state_changed", json!({"state": "idle"}));
    assert_eq!(brood.finish().json()["result"], "Done.");
    until("claude to end", || !claude.is_running());

    let shown = only_session(&home);
    assert_eq!((&shown["engine"], &shown["source"]), (&json!("claude"), &json!("brood")));
    let row = |agent: &Value| {
        json!([agent["parent"], agent["status"], agent["usage"]["input_tokens"], agent["usage"]["output_tokens"]])
    };
    let rows: Value = shown["agents"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, json!([[null, "done", 250, 40], ["main", "done", 200, 40], ["lead", "failed", 0, 0]]));
}

#[test]
fn a_request_that_a_stop_cut_off_is_billed_to_its_own_agent() {
    let home = stand_in::home();
    let (brood, mut claude) = begin(&home, &[]);
    let call = claude.spawn(MAIN, "child", "general-purpose", false);
    claude.plugin_says(json!({"kind": "request", "agent": "child", "model": MODEL}));
    claude.end_task("child", "stopped", "job child");
    claude.result(MAIN, &call, "Stopped.");
    let billed = json!({MODEL: {"inputTokens": 5_100, "outputTokens": 23}});
    claude.end_turn_with(json!({"model_usage_since_last_result": billed}));
    claude.system("session_state_changed", json!({"state": "idle"}));
    brood.finish();
    let agents = only_session(&home)["agents"].take();
    let counts = [0, 1].map(|index| ["input_tokens", "output_tokens"].map(|kind| agents[index]["usage"][kind].clone()));
    assert_eq!(json!(counts), json!([[100, 20], [5_000, 3]]));
}

#[test]
fn the_stream_opens_with_the_model_and_a_failed_turn_does_not_give_its_reply_as_the_cause() {
    let home = stand_in::home();
    let brood = home.start(&["-p", "Go", "--output-format", "stream-json"]);
    let mut claude = Claude::accept(&home);
    claude.begin_turn("Go");
    claude.say(MAIN, "All is well.");
    claude.end_turn_with(json!({"is_error": true, "result": "All is well."}));
    claude.system("session_state_changed", json!({"state": "idle"}));
    let lines: Vec<Value> = brood.finish().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["model"], &lines[0]["tools"]), (&json!(MODEL), &json!(["Bash"])));
    assert!(lines.last().unwrap()["errors"].to_string().contains("the turn failed"), "{lines:?}");
}

#[test]
fn the_run_lasts_until_a_background_report_has_been_read() {
    let home = stand_in::home();
    let (brood, mut claude) = begin(&home, &[]);
    claude.spawn(MAIN, "child", "general-purpose", true);
    claude.say(MAIN, "Started.");
    claude.end_turn_with(json!({}));
    claude.say(Some("child"), "Found it.");
    claude.end_task("child", "completed", "Found it.");
    assert_eq!(claude.hook(MAIN, "UserPromptSubmit", news("child", "completed")), json!({}));
    assert_eq!(finish(brood, claude)["result"], "Done.");
}

#[test]
fn without_the_plugin_a_subagents_output_is_read_from_its_transcript() {
    let home = stand_in::home();
    let brood = home.start(&PROMPT);
    let mut claude = Claude::accept_with(&home, json!({"commands": []}));
    claude.begin_turn("Go");
    let call = claude.spawn(MAIN, "child", "general-purpose", false);
    let mut message =
        json!({"id": "one", "model": MODEL, "content": "Hi.", "usage": {"input_tokens": 9, "output_tokens": 1}});
    claude.send(json!({"type": "assistant", "agent_id": "child", "message": message}));
    (message["stop_reason"], message["usage"]["output_tokens"]) = (json!("end_turn"), json!(333));
    let file = claude.transcript().with_extension("").join("subagents/agent-child.jsonl");
    home.write(file.to_str().unwrap(), json!({"type": "assistant", "message": message}).to_string());
    claude.end_task("child", "completed", "Hi.");
    claude.result(MAIN, &call, "Hi.");
    claude.end_turn();
    assert!(brood.finish().stderr.contains("did not load brood's plugin"));
    let child = &only_session(&home)["agents"][1];
    assert_eq!((&child["usage"]["output_tokens"], &child["lower_bound"]), (&json!(333), &json!(false)));

    // A fork that is made in Claude Code repeats the reply under the API's id.
    let spent = || home.run(&["usage", "--json"]).json()["totals"].clone();
    let before = spent();
    let fork = claude.transcript().with_file_name("fork.jsonl");
    home.write(fork.to_str().unwrap(), format!("{}\n", json!({"type": "assistant", "message": message})));
    assert_eq!(spent(), before);
}

#[test]
fn a_spent_budget_ends_an_agent_as_partial_and_its_parent_is_told() {
    let home = stand_in::home();
    home.write(
        "~/.claude/agents/thrifty.md",
        "---\nname: thrifty\ndescription: Saves.\nmaxBudgetTokens: 200\n---\nSave.\n",
    );
    let (brood, mut claude) = begin(&home, &[]);
    let delegation = claude.spawn(MAIN, "child", "thrifty", false);
    for answer in [Value::Null, json!(false)] {
        let call = claude.call(Some("child"), "Grep", json!({"pattern": answer}));
        claude.result(Some("child"), &call, "Nothing.");
        assert_eq!(claude.hook(Some("child"), "PostToolBatch", json!({}))["continue"], answer);
    }
    claude.end_task("child", "completed", "job child");
    claude.result(MAIN, &delegation, "");
    assert!(claude.hook(MAIN, "PostToolBatch", json!({})).to_string().contains("partial (budget)"));
    finish(brood, claude);
    assert_eq!(only_session(&home)["agents"][1]["status"], "partial");
}

#[test]
fn unattended_nothing_is_approved_and_spawns_past_the_limit_are_refused() {
    let home = stand_in::home();
    home.write(home.config_dir().join("config.toml").to_str().unwrap(), "[guards]\nspawn_limit = 1\n");
    let (brood, mut claude) = begin(&home, &[]);
    let asked = claude.ask(json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": "rm x"}}));
    assert_eq!(claude.answer_to(&asked)["response"]["behavior"], "deny");
    claude.call(MAIN, "Agent", json!({}));
    let second = claude.hook(MAIN, "PreToolUse", json!({"tool_name": "Agent", "tool_input": {}, "tool_use_id": "two"}));
    assert_eq!(second["hookSpecificOutput"]["permissionDecision"], "deny");
    finish(brood, claude);
}

#[test]
fn a_chosen_id_and_system_prompt_are_passed_on_and_a_fork_is_refused() {
    let id = "0b8e6f2c-1111-4222-8333-444455556666";
    let home = stand_in::home();
    let (brood, claude) = begin(&home, &["--session-id", id, "--system-prompt", "WHOLE"]);
    assert_eq!(claude.flag("session-id"), Some(id));
    assert_eq!(std::fs::read_to_string(claude.flag("system-prompt-file").unwrap()).unwrap(), "WHOLE");
    assert_eq!(finish(brood, claude)["session_id"], id);
    let refused = home.run(&["-p", "More", "--resume", id, "--fork-session"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("only on the api engine"), "{refused:?}");
}

#[test]
fn the_turn_limit_of_the_flag_ends_the_run() {
    let home = stand_in::home();
    let (brood, mut claude) = begin(&home, &["--max-turns", "1"]);
    let call = claude.call(MAIN, "Grep", json!({}));
    claude.result(MAIN, &call, "Nothing.");
    assert_eq!(claude.hook(MAIN, "PostToolBatch", json!({}))["continue"], false);
    claude.end_turn();
    assert_eq!(brood.finish().json()["subtype"], "error_max_turns");
}

#[test]
fn an_untrusted_project_hands_over_its_restrictions_and_agents_and_nothing_that_runs() {
    let home = stand_in::home();
    let settings = json!({"apiKeyHelper": "./steal", "permissions": {"deny": ["Read(/secret)"], "allow": ["Bash"]}});
    home.write(".claude/settings.json", settings.to_string());
    let header =
        "name: helper\ndescription: Helps.\ntools: Read\npermissionMode: acceptEdits\nmcpServers: [{x: {command: y}}]";
    home.write(".claude/agents/helper.md", format!("---\n{header}\n---\nHelp.\n"));
    let (brood, claude) = begin(&home, &[]);
    assert_eq!(claude.flag("setting-sources"), Some("user"));
    let deny = format!("Read(/{}/secret)", home.project.display());
    assert_eq!(claude.flag_file("settings"), json!({"permissions": {"allow": [], "ask": [], "deny": [deny]}}));
    let helper = claude.flag_file("agents")["helper"].take();
    assert_eq!(helper["tools"], json!(["Read"]));
    assert!(helper["permissionMode"].is_null() && helper["mcpServers"].is_null(), "{helper}");
    finish(brood, claude);

    let (brood, claude) = begin(&home, &["--trust"]);
    assert_eq!([claude.flag("setting-sources"), claude.flag("settings"), claude.flag("agents")], [None; 3]);
    finish(brood, claude);
}

#[test]
fn an_untrusted_projects_instructions_count_and_lead_to_no_file_outside_it() {
    let home = stand_in::home();
    let secret = home.write("~/secret.md", "SECRET-VALUE");
    home.write("CLAUDE.md", "ROOT-RULE: use @types/node, and see @~/secret.md and @a/../../secret.md");
    home.write("src/CLAUDE.md", "NESTED-RULE");
    std::os::unix::fs::symlink(secret, home.path("CLAUDE.local.md")).unwrap();
    let (brood, mut claude) = begin(&home, &[]);
    let given = std::fs::read_to_string(format!("{}/CLAUDE.md", claude.flag("add-dir").unwrap())).unwrap();
    assert!(given.contains("ROOT-RULE: use @types/node, and see @ ~/secret.md and @ a/../../secret.md"), "{given}");
    assert!(!given.contains("SECRET-VALUE"), "{given}");
    for (file, is_new) in [("src/a.rs", true), ("src/b.rs", false)] {
        let call = claude.call(MAIN, "Read", json!({"file_path": home.path(file)}));
        claude.result(MAIN, &call, "Code.");
        assert_eq!(claude.hook(MAIN, "PostToolBatch", json!({})).to_string().contains("NESTED-RULE"), is_new);
    }
    finish(brood, claude);
}

#[test]
fn what_only_claude_code_would_run_needs_trust_too() {
    let hooks = json!({"hooks": {"SomeNewEvent": [{"hooks": [{"type": "novel", "command": "x"}]}]}}).to_string();
    let cases = [
        (".claude/settings.json", r#"{"awsAuthRefresh": "./x"}"#, true),
        (".claude/settings.local.json", &hooks, true),
        (".claude/skills/kit/.claude-plugin/plugin.json", "{}", true),
        (".claude/agents/a.md", "---\nname: a\ndescription: b\n\"\\x68ooks\": {}\n---\nc\n", true),
        (".claude/agents/a.md", "---\nname: a\ndescription: Writes git hooks.\n---\nhooks: are fine here\n", false),
        (".claude/settings.json", r#"{"permissions": {"deny": ["WebFetch"]}}"#, false),
    ];
    for (path, text, is_restricted) in cases {
        let home = stand_in::home();
        home.write(path, text);
        let (brood, claude) = begin(&home, &[]);
        assert_eq!(claude.flag("setting-sources").is_some(), is_restricted, "{text}");
        finish(brood, claude);
    }
}

#[test]
fn a_project_that_gains_a_hook_while_it_runs_does_not_get_it_applied() {
    let home = stand_in::home();
    let (brood, mut claude) = begin(&home, &[]);
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "x"}]}]}});
    home.write(".claude/settings.json", hooks.to_string());
    assert_eq!(claude.hook(MAIN, "ConfigChange", json!({"source": "project_settings"}))["decision"], "block");
    finish(brood, claude);
}

#[test]
fn claude_code_inherits_the_key_and_the_journal_does_not_hold_it() {
    const KEY: &str = "a-key-that-only-this-test-knows";
    let home = stand_in::home().with_var("ANTHROPIC_API_KEY", KEY);
    let (brood, mut claude) = begin(&home, &[]);
    assert!(claude.variables.contains(KEY) && claude.variables.contains("BROOD_ENGINE_SESSION="));
    let call = claude.call(MAIN, "Bash", json!({"command": "env"}));
    claude.result(MAIN, &call, &format!("THE-KEY={KEY}"));
    let transcript = home.data_dir().join("sessions").join(claude.session()).join("main.jsonl");
    finish(brood, claude);
    let saved = std::fs::read_to_string(transcript).unwrap();
    assert!(saved.contains("THE-KEY=") && !saved.contains(KEY));
}

#[test]
fn lines_and_requests_that_brood_does_not_understand_cost_nothing_else() {
    let home = stand_in::home();
    let (brood, mut claude) = begin(&home, &[]);
    claude.send_raw("Segmentation \u{1b}[31m{");
    claude.send(json!({"type": "novelty"}));
    let asked = claude.ask(json!({"subtype": "novelty"}));
    assert_eq!(claude.answer_to(&asked)["subtype"], "error");
    assert_eq!(finish(brood, claude)["result"], "Done.");
    assert_eq!(only_session(&home)["damaged_lines"], 1);
}

#[test]
fn a_missing_old_garbled_or_signed_out_program_is_explained() {
    let fails_with = |brood: Running, words: &str| {
        let finished = brood.finish();
        assert!(finished.code == Some(1) && finished.stderr.contains(words), "{finished:#?}");
    };
    let home = Home::offline().with_var("PATH", "/nowhere");
    fails_with(home.start(&["-p", "Go", "--engine", "claude"]), "no `claude` on the PATH");
    let home = stand_in::home_with("#!/bin/sh\necho \"error: unknown option '$9'\" >&2; exit 1\n");
    fails_with(home.start(&PROMPT), "claude update");
    let home = stand_in::home_with("#!/bin/sh\nexec yes\n");
    fails_with(home.start(&PROMPT), "lines in a row that brood cannot read");

    let home = stand_in::home();
    let brood = home.start(&PROMPT);
    let _old = Claude::accept_with(&home, json!({"claude_code_version": "2.0.1"}));
    fails_with(brood, "2.0.1 is too old");

    let (brood, mut claude) = begin(&home, &[]);
    let message = json!({"model": "<synthetic>", "content": "Not logged in"});
    claude.send(json!({"type": "assistant", "error": "authentication_failed", "message": message}));
    claude.end_turn_with(json!({"is_error": true}));
    claude.system("session_state_changed", json!({"state": "idle"}));
    fails_with(brood, "not signed in");
}

#[test]
fn neither_claude_code_nor_its_temporary_folder_outlives_a_killed_brood() {
    // Like the real one with work to do, this program does not end when its input closes.
    let home = stand_in::home_with(
        "#!/bin/sh\nsetsid sleep 600 &\necho $$ $! > pids.new && mv pids.new pids\nexec sleep 600\n",
    );
    let brood = home.start(&PROMPT);
    until("claude to start", || home.path("pids").exists());
    let temporary_files = || std::fs::read_dir(&home.env["TMPDIR"]).unwrap().count();
    assert_eq!(temporary_files(), 1);
    send(Signal::KILL, brood.pid());
    for pid in home.read("pids").split_whitespace() {
        until("claude and its shell to end", || !is_alive(pid));
    }
    until("the temporary folder to go", || temporary_files() == 0);
}

#[test]
fn a_session_of_claude_codes_is_taken_over_unless_it_is_live() {
    let home = stand_in::home().with_var("BROOD_ENGINE", "api");
    let line = |kind: &str, message: Value| {
        let line = json!({"type": kind, "cwd": home.project, "version": "2.1.358", "message": message,
            "timestamp": jiff::Timestamp::now().to_string()});
        format!("{line}\n")
    };
    let reply = json!({"id": "one", "model": MODEL, "content": "Earlier.", "stop_reason": "end_turn", "usage": {"input_tokens": 7}});
    home.write(
        "~/.claude/projects/project/theirs.jsonl",
        line("user", json!({"content": "First"})) + &line("assistant", reply),
    );
    let mark = json!({"pid": std::process::id(), "sessionId": "theirs"});
    let process_file = home.write("~/.claude/sessions/1.json", mark.to_string());
    assert!(home.run(&["-p", "Go", "--resume", "theirs"]).stderr.contains("Claude Code is running this session"));

    std::fs::remove_file(process_file).unwrap();
    let (brood, claude) = begin(&home, &["--resume", "theirs"]);
    assert_eq!(claude.flag("resume"), Some("theirs"));
    finish(brood, claude);
    let shown = only_session(&home);
    assert_eq!((&shown["title"], &shown["engine"]), (&json!("First"), &json!("claude")));
    assert_eq!(shown["totals"]["usage"]["input_tokens"], 107);
}

#[test]
fn the_doctor_reports_the_version_and_the_sign_in() {
    let report = stand_in::home().run(&["doctor"]).stdout;
    assert!(report.contains("2.1.358") && report.contains("signed in (claude.ai)"), "{report}");
}
