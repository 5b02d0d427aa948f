//! `brood -p`, and the commands that help to set it up.

use std::{fs, net::TcpListener, process::Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    home::{API_KEY, BINARY, Home},
    mock::{Latch, Mock, call, delegate, fail, launch, say, until},
    processes::send,
};

#[test]
fn text_is_the_last_reply_and_piped_input_joins_the_prompt() {
    let mock = Mock::start();
    mock.script("main", [say("Looking.").and(call("Read", json!({"file_path": "README.md"}))), say("It is short.")]);
    let done = Home::new(&mock).run_with_input(&["-p", "Play [[main]]"], "\u{feff}a piped line\n");
    assert_eq!((done.code, done.stdout.as_str()), (Some(0), "It is short.\n"), "{done:?}");
    assert!(mock.of("main")[0].mentions("Play [[main]]\n\na piped line"));
}

#[test]
fn the_name_of_a_subcommand_that_release_0_1_lacked_is_still_a_prompt() {
    for arguments in [["-p", "usage"], ["end", "-p"]] {
        let mock = Mock::start();
        mock.script("main", [say("Heard.")]);
        let done = Home::new(&mock).run_with_input(&arguments, "Play [[main]]");
        assert_eq!(done.stdout, "Heard.\n", "{done:?}");
    }
}

#[test]
fn an_empty_prompt_is_refused_before_any_request() {
    let mock = Mock::start();
    let done = Home::new(&mock).run_with_input(&["-p"], " \n");
    assert!(done.code == Some(1) && done.stderr.contains("needs a prompt") && mock.requests().is_empty(), "{done:?}");
}

#[test]
fn the_result_waits_for_background_agents_and_bills_them() {
    let mock = Mock::start();
    mock.script("child", [say("THE REPORT")]);
    mock.route("main", |request| match request.step {
        0 => launch("child", "general-purpose"),
        _ => say(if request.mentions("THE REPORT") { "Heard." } else { "Waiting." }),
    });
    let result = Home::new(&mock).ask("main", &[]);
    assert_eq!((&result["subtype"], &result["result"]), (&json!("success"), &json!("Heard.")));
    let billed: u64 = mock.requests().iter().map(|request| request.usage["output_tokens"].as_u64().unwrap()).sum();
    let models = result["modelUsage"].as_object().unwrap().values();
    assert_eq!(models.map(|model| model["outputTokens"].as_u64().unwrap()).sum::<u64>(), billed);
}

#[test]
fn the_stream_tells_of_a_subagent_and_leaves_its_text_out() {
    let mock = Mock::start();
    mock.script("main", [delegate("child", "Explore"), say("Done.")]);
    mock.script("child", [say("Musing.").and(call("Glob", json!({"pattern": "*"}))), say("Found.")]);
    let done = Home::new(&mock).run(&["-p", "Play [[main]]", "--output-format", "stream-json"]);
    let lines: Vec<Value> = done.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> = lines.iter().map(|line| line["subtype"].as_str().or(line["type"].as_str()).unwrap()).collect();
    let expected = "init assistant task_started assistant task_progress user task_updated task_notification user \
        assistant success";
    assert_eq!(kinds.join(" "), expected);
    assert_eq!(lines[3]["parent_tool_use_id"], lines[1]["message"]["content"][0]["id"]);
    assert_eq!(lines[2]["prompt"], lines[1]["message"]["content"][0]["input"]["prompt"]);
    assert_eq!((&lines[4]["last_tool_name"], &lines[7]["summary"]), (&json!("Glob"), &json!("Found.")));
    assert!(!done.stdout.contains("Musing."));
}

#[test]
fn the_result_joins_a_cut_text_but_not_the_words_before_a_cut_call_or_a_failure() {
    let mock = Mock::start();
    let cut_call = say("Writing.").and(call("Write", json!(r#"{"content": "ab"#))).stop_reason("max_tokens");
    mock.script("cut", [cut_call, say("One, ").stop_reason("max_tokens"), say("two.")]);
    let look = say("Looking.").and(call("Glob", json!({"pattern": "*"})));
    mock.script("broken", [look, fail(400, "invalid_request_error", "The cause")]);
    let home = Home::new(&mock);
    assert_eq!(home.ask("cut", &[])["result"], "One, two.");
    let way_out = "If it happens again, /rewind to an earlier prompt, choose another /model, or /clear";
    assert_eq!(home.ask("broken", &[])["result"], format!("API error 400: The cause. {way_out}"));
}

#[test]
fn a_request_for_approval_is_a_recorded_denial() {
    let mock = Mock::start();
    mock.script("main", [call("Bash", json!({"command": "touch made"}))]);
    let home = Home::new(&mock);
    let result = home.ask("main", &[]);
    assert_eq!(result["permission_denials"][0]["tool_input"]["command"], "touch made");
    assert!(!home.path("made").exists());
}

#[test]
fn a_bad_key_or_endpoint_names_its_variable() {
    let mock = Mock::start();
    mock.script("main", [fail(401, "authentication_error", "invalid x-api-key")]);
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let homes = [
        (Home::new(&mock), "ANTHROPIC_API_KEY"),
        (Home::offline(), "ANTHROPIC_API_KEY"),
        (Home::offline().with_var("ANTHROPIC_BASE_URL", &closed), "ANTHROPIC_BASE_URL"),
    ];
    for (home, variable) in homes {
        let done = home.run(&["-p", "Play [[main]]"]);
        assert!(done.code == Some(1) && done.stderr.contains(variable), "{done:?}");
    }
}

#[test]
fn a_signal_ends_the_run_with_a_result_and_its_status() {
    let mock = Mock::start();
    mock.script("main", [say("On and on").endless()]);
    let home = Home::new(&mock);
    let brood = home.start(&["-p", "Play [[main]]", "--output-format", "json"]);
    mock.wait_for("main", 0);
    send(Signal::TERM, brood.pid());
    let done = brood.finish();
    assert_eq!((done.code, &done.json()["is_error"]), (Some(143), &json!(true)));
}

#[test]
fn a_killed_run_continues_with_its_finished_reports() {
    let mock = Mock::start();
    let both = delegate("quick", "general-purpose").and(launch("slow", "general-purpose"));
    mock.script("main", [both, say("Reading").endless()]);
    mock.script("quick", [say("QUICK REPORT")]).script("slow", [say("On and on").endless()]);
    let home = Home::new(&mock);
    let brood = home.start(&["-p", "Play [[main]]"]);
    mock.wait_for("main", 1);
    mock.wait_for("slow", 0);
    send(Signal::KILL, brood.pid());
    brood.finish();

    let result = home.ask("again", &["--continue"]);
    assert!(mock.of("again")[0].mentions("QUICK REPORT"));
    let shown = home.run(&["show", result["session_id"].as_str().unwrap(), "--json"]).json();
    let statuses: Vec<_> = shown["agents"].as_array().unwrap().iter().map(|agent| &agent["status"]).collect();
    assert_eq!((json!(statuses), mock.of("slow").len()), (json!(["done", "done", "interrupted"]), 1));
}

#[test]
fn the_doctor_and_the_log_tell_much_but_never_the_key_or_the_prompt() {
    let mock = Mock::start();
    let home = Home::new(&mock);
    home.ask("main", &["--verbose"]);
    let log = fs::read_to_string(home.data_dir().join("brood.log")).unwrap();
    assert!(log.contains("status=200") && !log.contains(API_KEY) && !log.contains("Play"), "{log}");

    let healthy = home.run(&["doctor"]);
    assert!(healthy.stdout.contains("present in ANTHROPIC_API_KEY") && !healthy.stdout.contains(API_KEY));
    home.write(".claude/settings.json", "{");
    let broken = home.run(&["doctor"]);
    assert_eq!((healthy.code, broken.code, mock.requests().len()), (Some(0), Some(1), 1));
    assert!(broken.stdout.contains("settings.json"), "{broken:?}");
}

#[test]
fn doctor_names_a_rule_that_cannot_be_read() {
    let home = Home::new(&Mock::start());
    home.write(".claude/settings.json", json!({"permissions": {"deny": ["Read(secrets/[)"]}}).to_string());
    let report = home.run(&["doctor"]);
    assert!(report.code == Some(1) && report.stdout.contains("Read(secrets/[)"), "{report:?}");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Home::offline().run(&["completions", shell]).stdout.contains("max-budget-usd"), "{shell}");
    }
}

#[test]
fn a_run_under_nohup_survives_a_hangup() {
    let (mock, latch) = (Mock::start(), Latch::default());
    mock.script("main", [say("FINISHED").delayed(&latch)]);
    let mut home = Home::new(&mock);
    home.program = "nohup".into();
    let run = home.start(&[BINARY, "-p", "Play [[main]]"]);
    mock.wait_for("main", 0);
    send(Signal::HUP, run.pid());
    latch.release();
    let finished = run.finish();
    assert_eq!((finished.code, finished.stdout.trim()), (Some(0), "FINISHED"));
}

#[test]
fn a_reader_that_stalls_holds_up_neither_the_agents_nor_sigterm() {
    let mock = Mock::start();
    let long = say(&"word ".repeat(60_000)).and(call("Read", json!({"file_path": "README.md"})));
    mock.script("main", [long, say("More").endless()]);
    let home = Home::new(&mock);
    let mut command = home.command(&["-p", "Play [[main]]", "--output-format", "stream-json"]);
    let mut run = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    mock.wait_for("main", 1);
    send(Signal::TERM, run.id());
    until("the run to end", || run.try_wait().unwrap().is_some());
    assert_eq!(run.wait().unwrap().code(), Some(143));
}

#[cfg(target_os = "linux")]
#[test]
fn a_log_that_cannot_be_written_prints_nothing() {
    let mock = Mock::start();
    mock.script("main", [say("FINISHED")]);
    let home = Home::new(&mock);
    fs::create_dir_all(home.data_dir()).unwrap();
    std::os::unix::fs::symlink("/dev/full", home.data_dir().join("brood.log")).unwrap();
    let finished = home.run(&["-p", "Play [[main]]", "--verbose"]);
    assert_eq!((finished.stdout.trim(), finished.stderr.as_str()), ("FINISHED", ""));
}

#[test]
fn a_session_takes_a_chosen_id_and_system_prompt_and_can_be_forked() {
    let (first, second) = ("0b8e6f2c-1111-4222-8333-444455556666", "0b8e6f2c-1111-4222-8333-777788889999");
    let mock = Mock::start();
    let home = Home::new(&mock);
    let system = |script: &str| mock.of(script)[0].body["system"][0]["text"].as_str().unwrap().trim().to_owned();
    let result =
        home.ask("one", &["--session-id", first, "--system-prompt", "WHOLE", "--append-system-prompt", "MORE"]);
    assert_eq!((&result["session_id"], system("one")), (&json!(first), "WHOLE\n\nMORE".into()));

    let result = home.ask("two", &["-r", first, "--fork-session", "--session-id", second, "--system-prompt", "OTHER"]);
    assert_eq!((&result["session_id"], system("two")), (&json!(second), "OTHER".into()));
    assert!(mock.of("two")[0].mentions("[[one]]"));
    home.ask("three", &["-r", first]);
    assert!(mock.of("three")[0].mentions("[[one]]") && !mock.of("three")[0].mentions("[[two]]"));

    let unused = first.replace('1', "0");
    for (flags, error) in [
        (&["--session-id", first][..], "already in use"),
        (&["--session-id", "mine"], "UUID"),
        (&["--session-id", &unused, "-c"], "--fork-session"),
    ] {
        let done = home.run(&[&["-p", "hello"], flags].concat());
        assert!(done.code != Some(0) && done.stderr.contains(error), "{done:?}");
    }
}

#[test]
fn what_waits_for_trust_is_summarised() {
    let mock = Mock::start();
    let home = Home::new(&mock);
    let allow: Vec<_> = (0..100).map(|number| format!("Bash(make {number})")).collect();
    home.write(".claude/settings.json", json!({"permissions": {"allow": allow}}).to_string());
    let done = home.run(&["-p", "hello"]);
    assert!(done.stderr.lines().count() == 7 && done.stderr.contains("and 95 more"), "{done:?}");
}
