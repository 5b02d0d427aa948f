use serde_json::json;

use super::*;
use crate::mock::{Latch, call, fail, launch, say};

const ANY: &str = "general-purpose";
const ASKS_FOR_SUMMARY: &str = "replaced by a summary";

#[tokio::test]
async fn compaction_lowers_the_gauge_is_billed_and_children_still_report() {
    let stage = Stage::new();
    let latch = Latch::default();
    stage.mock.route("main", |request| match request.step {
        0 => say("OLD-WORDS").and(launch("child", ANY)),
        _ if request.mentions("Above all, keep: the tests") => say("THE-SUMMARY").input_tokens(50_000),
        _ => say("Started.").input_tokens(50_000),
    });
    stage.mock.script("child", [say("LATE-REPORT").held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("main to rest", |seat| seat.session.main().turns() == 2).await;
    seat.send(Action::Compact { agent: AgentId::main(), focus: Some("the tests".into()) });
    seat.until("the summary", |seat| seat.notes().contains("Compacted")).await;
    assert!(seat.session.main().window_tokens < 10_000 && seat.session.main().spend.usage.input_tokens == 100_000);
    latch.release();
    seat.settle().await;
    assert_eq!(
        ["THE-SUMMARY", "LATE-REPORT", "OLD-WORDS"].map(|text| stage.last("").mentions(text)),
        [true, true, false]
    );
}

#[tokio::test]
async fn a_prompt_that_is_too_long_is_summarised_from_a_trimmed_copy() {
    let stage = Stage::new();
    stage.machine.write("big.txt", format!("{}BIG-END", "word\n".repeat(1_000)));
    stage.mock.route("main", |request| match request.step {
        0 => call("Read", json!({"file_path": "big.txt"})),
        _ if request.mentions("BIG-END") => fail(400, "invalid_request_error", "prompt is too long: 1200000 tokens"),
        _ => say("THE-SUMMARY"),
    });
    let seat = stage.played("main").await;
    assert!(stage.last("").mentions("THE-SUMMARY"));
    assert_eq!(seat.session.main().status, Status::Done);
}

#[tokio::test]
async fn a_failed_compaction_loses_nothing() {
    let mut stage = Stage::new();
    stage.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "100000");
    stage.mock.script("first", [say("OLD-WORDS").input_tokens(90_000)]);
    stage.mock.route("second", |request| match request.mentions(ASKS_FOR_SUMMARY) {
        true => fail(400, "invalid_request_error", "NO-SUMMARY"),
        false => say("Fine."),
    });
    let mut seat = stage.played("first").await;
    seat.play("second").await;
    assert!(seat.notes().contains("NO-SUMMARY") && stage.last("second").mentions("OLD-WORDS"));
    assert_eq!(seat.session.main().status, Status::Done);
}

#[tokio::test]
async fn an_unread_report_a_skill_and_the_start_hooks_context_all_follow_the_summary() {
    let (stage, latch) = (Stage::new(), Latch::default());
    let hook = json!([{"matcher": "compact", "hooks": [{"type": "command", "command": "echo FROM-THE-HOOK"}]}]);
    stage.machine.write("~/.claude/settings.json", json!({"hooks": {"SessionStart": hook}}).to_string());
    stage.machine.write("~/.claude/skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nSKILL-TEXT");
    let tidy = || call("Skill", json!({"skill": "tidy"}));
    let full = say("OLD-WORDS").input_tokens(990_000);
    stage.mock.script("main", [tidy().and(tidy()).and(launch("child", ANY)), full, say("THE-SUMMARY")]);
    stage.mock.script("child", [say("LATE-REPORT").held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("main to rest", |seat| seat.session.main().turns() == 2).await;
    latch.release();
    seat.settle().await;
    let body = stage.last("").body.to_string();
    let texts = ["THE-SUMMARY", "LATE-REPORT", "SKILL-TEXT", "FROM-THE-HOOK", "OLD-WORDS"];
    assert_eq!(texts.map(|text| body.matches(text).count()), [1, 1, 1, 1, 0]);
}

#[tokio::test]
async fn a_prompt_that_is_too_long_is_still_trimmed_after_a_compaction_has_failed() {
    let stage = Stage::new();
    stage.machine.write("big.txt", format!("{}BIG-END", "word\n".repeat(1_000)));
    stage.mock.route("main", |request| match (request.step, request.attempt) {
        (0, _) => call("Read", json!({"file_path": "big.txt"})).input_tokens(990_000),
        (_, 0) => say("Half a summ").stop_reason("max_tokens"),
        _ if request.mentions("BIG-END") => fail(400, "invalid_request_error", "prompt is too long"),
        _ => say("THE-SUMMARY"),
    });
    assert_eq!(stage.played("main").await.session.main().status, Status::Done);
    assert!(stage.last("").mentions("THE-SUMMARY"));
}

#[tokio::test]
async fn a_stop_or_a_torn_summary_leaves_the_old_conversation() {
    let stage = Stage::new();
    stage.mock.route("first", |request| match (request.step, request.attempt) {
        (0, _) => say("OLD-WORDS"),
        (_, 0) => say("HALF-A-SUMMARY").endless(),
        _ => say("THE-SUMMARY"),
    });
    let compact = Action::Compact { agent: AgentId::main(), focus: None };
    let mut seat = stage.played("first").await;
    seat.send(compact.clone());
    seat.until_streaming("main").await;
    seat.send(Action::Interrupt);
    seat.settle().await;
    seat.send(compact.clone());
    seat.settle().await;
    assert!(stage.last("first").mentions("OLD-WORDS") && !stage.last("first").mentions("HALF-A-SUMMARY"));
    seat.send(compact);
    seat.barrier().await;
    assert_eq!(seat.notices, ["There is nothing to compact yet."]);

    let id = seat.close().await;
    let path = stage.machine.environment.data_dir.join(format!("sessions/{id}/main.jsonl"));
    let saved = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, saved.split_once("THE-SUMMARY").unwrap().0).unwrap();
    for script in ["second", "third"] {
        let mut seat = stage.reopen(&id);
        seat.play(script).await;
        seat.close().await;
        assert!(stage.last(script).mentions("OLD-WORDS"));
    }
}
