use serde_json::json;

use super::*;
use crate::mock::{Latch, call, fail, launch, say};

const ASKS_FOR_SUMMARY: &str = "replaced by a summary";

#[tokio::test]
async fn compaction_lowers_the_gauge_is_billed_and_children_still_report() {
    let setup = TestSetup::new();
    let latch = Latch::default();
    setup.mock.route("main", |request| match request.step {
        0 => say("OLD-WORDS").and(launch("child", ANY)),
        _ if request.mentions("Above all, keep: the tests") => say("THE-SUMMARY").input_tokens(50_000),
        _ => say("Started.").input_tokens(50_000),
    });
    setup.mock.script("child", [say("LATE-REPORT").held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    client.until("main to rest", |client| client.session.main().turns() == 2).await;
    client.send(Action::Compact { agent: AgentId::main(), focus: Some("the tests".into()) });
    client.until("the summary", |client| client.notes().contains("Compacted")).await;
    assert!(client.session.main().window_tokens < 10_000 && client.session.main().spend.usage.input_tokens == 100_000);
    latch.release();
    client.settle().await;
    assert_eq!(
        ["THE-SUMMARY", "LATE-REPORT", "OLD-WORDS"].map(|text| setup.last("").mentions(text)),
        [true, true, false]
    );
}

#[tokio::test]
async fn a_prompt_that_is_too_long_is_summarised_from_a_trimmed_copy() {
    let setup = TestSetup::new();
    setup.machine.write("big.txt", format!("{}BIG-END", "word\n".repeat(1_000)));
    setup.mock.route("main", |request| match request.step {
        0 => call("Read", json!({"file_path": "big.txt"})),
        _ if request.mentions("BIG-END") => fail(400, "invalid_request_error", "prompt is too long: 1200000 tokens"),
        _ => say("THE-SUMMARY"),
    });
    let client = setup.played("main").await;
    assert!(setup.last("").mentions("THE-SUMMARY"));
    assert_eq!(client.session.main().status, Status::Done);
}

#[tokio::test]
async fn a_failed_compaction_loses_nothing() {
    let mut setup = TestSetup::new();
    setup.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "100000");
    setup.mock.script("first", [say("OLD-WORDS").input_tokens(90_000)]);
    setup.mock.route("second", |request| match request.mentions(ASKS_FOR_SUMMARY) {
        true => fail(400, "invalid_request_error", "NO-SUMMARY"),
        false => say("Fine."),
    });
    let mut client = setup.played("first").await;
    client.play("second").await;
    assert!(client.notes().contains("NO-SUMMARY") && setup.last("second").mentions("OLD-WORDS"));
    assert_eq!(client.session.main().status, Status::Done);
}

#[tokio::test]
async fn an_unread_report_a_skill_and_the_start_hooks_context_all_follow_the_summary() {
    let (setup, latch) = (TestSetup::new(), Latch::default());
    let hook = json!([{"matcher": "compact", "hooks": [{"type": "command", "command": "echo FROM-THE-HOOK"}]}]);
    setup.machine.write("~/.claude/settings.json", json!({"hooks": {"SessionStart": hook}}).to_string());
    setup.machine.write("~/.claude/skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nSKILL-TEXT");
    let tidy = || call("Skill", json!({"skill": "tidy"}));
    let full = say("OLD-WORDS").input_tokens(990_000);
    setup.mock.script("main", [tidy().and(tidy()).and(launch("child", ANY)), full, say("THE-SUMMARY")]);
    setup.mock.script("child", [say("LATE-REPORT").held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    client.until("main to rest", |client| client.session.main().turns() == 2).await;
    latch.release();
    client.settle().await;
    let body = setup.last("").body.to_string();
    let texts = ["THE-SUMMARY", "LATE-REPORT", "SKILL-TEXT", "FROM-THE-HOOK", "OLD-WORDS"];
    assert_eq!(texts.map(|text| body.matches(text).count()), [1, 1, 1, 1, 0]);
}

#[tokio::test]
async fn a_prompt_that_is_too_long_is_still_trimmed_after_a_compaction_has_failed() {
    let setup = TestSetup::new();
    setup.machine.write("big.txt", format!("{}BIG-END", "word\n".repeat(1_000)));
    setup.mock.route("main", |request| match (request.step, request.attempt) {
        (0, _) => call("Read", json!({"file_path": "big.txt"})).input_tokens(990_000),
        (_, 0) => say("Half a summ").stop_reason("max_tokens"),
        _ if request.mentions("BIG-END") => fail(400, "invalid_request_error", "prompt is too long"),
        _ => say("THE-SUMMARY"),
    });
    assert_eq!(setup.played("main").await.session.main().status, Status::Done);
    assert!(setup.last("").mentions("THE-SUMMARY"));
}

#[tokio::test]
async fn a_stop_or_a_torn_summary_leaves_the_old_conversation() {
    let setup = TestSetup::new();
    setup.mock.route("first", |request| match (request.step, request.attempt) {
        (0, _) => say("OLD-WORDS"),
        (_, 0) => say("HALF-A-SUMMARY").endless(),
        _ => say("THE-SUMMARY"),
    });
    let compact = Action::Compact { agent: AgentId::main(), focus: None };
    let mut client = setup.played("first").await;
    client.send(compact.clone());
    client.until_streaming("main").await;
    client.send(Action::Interrupt);
    client.settle().await;
    client.send(compact.clone());
    client.settle().await;
    assert!(setup.last("first").mentions("OLD-WORDS") && !setup.last("first").mentions("HALF-A-SUMMARY"));
    client.send(compact);
    client.barrier().await;
    assert_eq!(client.notices, ["There is nothing to compact yet."]);

    let id = client.close().await;
    let path = setup.machine.environment.data_dir.join(format!("sessions/{id}/main.jsonl"));
    let saved = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, saved.split_once("THE-SUMMARY").unwrap().0).unwrap();
    for script in ["second", "third"] {
        let mut client = setup.reopen(&id);
        client.play(script).await;
        client.close().await;
        assert!(setup.last(script).mentions("OLD-WORDS"));
    }
}
