//! Inputs that must not hang a run, and waits that must be named and must end.

use serde_json::json;

use super::*;
use crate::{
    mock::{call, delegate, fail, say},
    session::Reason,
};

#[tokio::test]
async fn calls_with_repeated_or_blank_ids_each_get_their_own_result() {
    for id in ["call_0", ""] {
        let stage = Stage::unrestricted();
        let echo = |number: u8| call("Bash", json!({"command": format!("echo OUT-$((0 + {number}))")}));
        stage.mock.script("main", [echo(1).and(echo(2)).with_call_id(id), echo(3).with_call_id(id)]);
        stage.played("main").await;
        assert!(["OUT-1", "OUT-2", "OUT-3"].iter().all(|text| stage.last("main").mentions(text)));
    }
}

#[tokio::test]
async fn only_an_answer_of_the_right_kind_settles_an_approval() {
    let stage = Stage::new();
    stage.mock.script("main", [call("Bash", json!({"command": "touch ran"}))]);
    let mut seat = stage.open();
    seat.start("main");
    let id = seat.question().await.id;
    seat.send(Action::Answer { id, answer: Answer::Chosen(vec!["no".into()]) });
    seat.barrier().await;
    assert_eq!(seat.session.questions.len(), 1);
    seat.answer(Answer::Deny { reason: None }).await;
    seat.settle().await;
    assert_eq!(stage.read("ran"), None);
}

#[tokio::test]
async fn a_prompt_too_long_for_the_window_is_handed_back_and_poisons_nothing() {
    let stage = Stage::new();
    stage.mock.script("first", [say("FIRST-ANSWER")]);
    stage.mock.route("big", |_| fail(400, "invalid_request_error", "prompt is too long"));
    let mut seat = stage.played("first").await;
    seat.play("big").await;
    assert!(seat.changes.contains(&Change::Draft("Play [[big]]".into())) && seat.notes().contains("taken back"));
    stage.reopen(&seat.close().await).play("next").await;
    assert!(stage.last("next").mentions("FIRST-ANSWER") && !stage.last("next").mentions("[[big]]"));
}

#[tokio::test]
async fn a_hanging_hook_is_named_and_an_interrupt_ends_it() {
    for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"] {
        let stage = Stage::new();
        let hook = json!([{"hooks": [{"command": "test -e pid || { echo $$ > pid; exec sleep 300; }"}]}]);
        stage.machine.write("~/.claude/settings.json", json!({"hooks": {event: hook}}).to_string());
        stage.mock.script("main", [call("Glob", json!({"pattern": "*"}))]);
        let mut seat = stage.open();
        seat.start("main");
        let pid = seat.pid("pid").await;
        seat.until(event, |seat| seat.session.main().reason == Some(Reason::Step(format!("{event} hook")))).await;
        seat.send(Action::Interrupt);
        seat.settle().await;
        seat.until("the hook to end", |_| !crate::process::is_alive(pid, None)).await;
        seat.play("later").await;
        assert_eq!(stage.mock.of("later").len(), 1);
    }
}

#[tokio::test]
async fn a_run_that_cannot_begin_is_not_started_again_by_its_own_prompt() {
    let stage = Stage::new();
    stage.define("apart", "isolation: worktree");
    stage.mock.script("main", [delegate("child", "apart")]);
    let mut seat = stage.played("main").await;
    seat.send(Action::Say { agent: seat.agent("child").id.clone(), text: "Try again".into() });
    seat.settle().await;
    assert_eq!((seat.agent("child").status, seat.agent("child").runs.len()), (Status::Failed, 2));
    assert!(seat.changes.contains(&Change::Draft("Try again".into())));
}
