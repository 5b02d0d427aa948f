use serde_json::json;

use super::*;
use crate::mock::{Latch, call, delegate, fail, launch, say};

const ANY: &str = "general-purpose";

#[tokio::test]
async fn a_reopened_session_delivers_what_was_pending_reruns_nothing_and_resumes_on_request() {
    let mut stage = Stage::unrestricted();
    stage.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    stage.mock.script("main", [launch("quick", ANY).and(delegate("slow", ANY)).and(launch("queued", ANY))]);
    stage.mock.script("quick", [say("QUICK-REPORT")]).script("queued", [say("QUEUED-REPORT")]);
    stage.mock.script("slow", [call("Bash", json!({"command": "echo $$ >> pid; exec sleep 300"}))]);
    let mut seat = stage.open();
    seat.start("main");
    let pid = seat.pid("pid").await;
    let mut seat = stage.reopen(&seat.close().await);
    let statuses = ["main", "quick", "slow", "queued"].map(|script| seat.agent(script).status);
    assert_eq!(statuses, [Status::Interrupted, Status::Done, Status::Interrupted, Status::Interrupted]);
    seat.barrier().await;
    assert_eq!(stage.mock.requests().len(), 3);

    seat.play("later").await;
    assert_eq!(stage.last("later").body.to_string().matches("QUICK-REPORT").count(), 1);
    for script in ["slow", "queued"] {
        seat.send(Action::Resume(seat.agent(script).id.clone()));
        seat.settle().await;
    }
    assert!(stage.last("slow").mentions("outcome is unknown") && stage.last("later").mentions("QUEUED-REPORT"));
    assert_eq!(stage.read("pid"), Some(format!("{pid}\n")));
}

#[tokio::test]
async fn an_agent_whose_file_is_gone_is_not_resumed_without_its_limits() {
    let stage = Stage::new();
    stage.define("careful", "tools: Read");
    stage.mock.script("main", [delegate("child", "careful")]);
    let id = stage.played("main").await.close().await;
    std::fs::remove_dir_all(stage.machine.environment.claude_dir.join("agents")).unwrap();
    let mut seat = stage.reopen(&id);
    seat.send(Action::Resume(seat.agent("child").id.clone()));
    seat.barrier().await;
    assert!(seat.notices[0].contains("`careful` is gone"));
}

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
    stage.mock.route("second", |request| match request.mentions("replaced by a summary") {
        true => fail(400, "invalid_request_error", "NO-SUMMARY"),
        false => say("Fine."),
    });
    let mut seat = stage.played("first").await;
    seat.play("second").await;
    assert!(seat.notes().contains("NO-SUMMARY") && stage.last("second").mentions("OLD-WORDS"));
    assert_eq!(seat.session.main().status, Status::Done);
}

#[tokio::test]
async fn a_rewind_takes_back_the_conversation_and_a_subagents_edits_also_after_a_restart() {
    let stage = Stage::unrestricted();
    let write = |content: &str| call("Write", json!({"file_path": "a.txt", "content": content}));
    stage.mock.script("first", [write("one"), say("FIRST-ANSWER")]).script("second", [delegate("child", ANY)]);
    let steps =
        [call("Read", json!({"file_path": "a.txt"})), write("two"), call("Bash", json!({"command": "touch b.txt"}))];
    stage.mock.script("child", steps);
    let mut seat = stage.played("first").await;
    seat.play("second").await;
    let mut seat = stage.reopen(&seat.close().await);
    seat.send(Action::PreviewRewind { prompt: 1 });
    let is_whole = |change: &Change| matches!(change, Change::RewindPreview(preview) if preview.files.len() == 1 && preview.commands == ["touch b.txt"]);
    seat.until("the preview", |seat| seat.changes.iter().any(is_whole)).await;
    seat.send(Action::Rewind { prompt: 1, conversation: true, files: true, overwrite: false });
    seat.until("the files", |seat| seat.notes().contains("Restored 1 file")).await;
    assert!(stage.read("a.txt").unwrap() == "one" && seat.changes.contains(&Change::Draft("Play [[second]]".into())));
    let mut seat = stage.reopen(&seat.close().await);
    seat.play("third").await;
    assert!(stage.last("third").mentions("FIRST-ANSWER") && !stage.last("third").mentions("[[second]]"));
}

#[tokio::test]
async fn clear_starts_afresh_without_a_request_and_stays_cleared() {
    let stage = Stage::new();
    let mut seat = stage.played("first").await;
    seat.send(Action::Clear);
    seat.settle().await;
    stage.reopen(&seat.close().await).play("second").await;
    assert_eq!((stage.mock.requests().len(), stage.last("second").mentions("[[first]]")), (2, false));
}

#[tokio::test]
async fn a_session_that_cannot_be_saved_says_so_and_goes_on() {
    let stage = Stage::new();
    let blocker = stage.machine.environment.data_dir.join("sessions");
    stage.machine.write(blocker.to_str().unwrap(), "a file where the folder should be");
    stage.mock.script("first", [say("FIRST-ANSWER")]);
    let mut seat = stage.played("first").await;
    assert_eq!(seat.notes().matches("Cannot save the session").count(), 1);
    std::fs::remove_file(blocker).unwrap();
    seat.play("second").await;
    stage.reopen(&seat.close().await).play("third").await;
    assert!(stage.last("third").mentions("FIRST-ANSWER"));
}

#[tokio::test]
async fn an_unused_session_leaves_nothing_on_disk() {
    let stage = Stage::new();
    stage.open().close().await;
    assert!(!stage.machine.environment.data_dir.join("sessions").exists());
}
