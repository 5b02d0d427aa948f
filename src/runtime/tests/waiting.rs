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
        let setup = TestSetup::unrestricted();
        let echo = |number: u8| call("Bash", json!({"command": format!("echo OUT-$((0 + {number}))")}));
        setup.mock.script("main", [echo(1).and(echo(2)).with_call_id(id), echo(3).with_call_id(id)]);
        setup.played("main").await;
        assert!(["OUT-1", "OUT-2", "OUT-3"].iter().all(|text| setup.last("main").mentions(text)));
    }
}

#[tokio::test]
async fn only_an_answer_of_the_right_kind_settles_an_approval() {
    let setup = TestSetup::new();
    setup.mock.script("main", [call("Bash", json!({"command": "touch ran"}))]);
    let mut client = setup.open();
    client.start("main");
    let id = client.question().await.id;
    client.send(Action::Answer { id, answer: Answer::Chosen(vec!["no".into()]) });
    client.barrier().await;
    assert_eq!(client.session.questions.len(), 1);
    client.answer(Answer::Deny { reason: None }).await;
    client.settle().await;
    assert_eq!(setup.read("ran"), None);
}

#[tokio::test]
async fn a_prompt_too_long_for_the_window_is_handed_back_and_is_left_out_of_later_requests() {
    let setup = TestSetup::new();
    setup.mock.script("first", [say("FIRST-ANSWER")]);
    setup.mock.route("big", |_| fail(400, "invalid_request_error", "prompt is too long"));
    let mut client = setup.played("first").await;
    client.play("big").await;
    assert!(client.changes.contains(&Change::Draft("Play [[big]]".into())) && client.notes().contains("taken back"));
    setup.reopen(&client.close().await).play("next").await;
    assert!(setup.last("next").mentions("FIRST-ANSWER") && !setup.last("next").mentions("[[big]]"));
}

#[tokio::test]
async fn a_hanging_hook_is_named_and_an_interrupt_ends_it() {
    for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"] {
        let setup = TestSetup::new();
        let hook = json!([{"hooks": [{"command": "test -e pid || { echo $$ > pid; exec sleep 300; }"}]}]);
        setup.machine.write("~/.claude/settings.json", json!({"hooks": {event: hook}}).to_string());
        setup.mock.script("main", [call("Glob", json!({"pattern": "*"}))]);
        let mut client = setup.open();
        client.start("main");
        let pid = client.pid("pid").await;
        client.until(event, |client| client.session.main().reason == Some(Reason::Step(format!("{event} hook")))).await;
        client.send(Action::Interrupt);
        client.settle().await;
        client.until("the hook to end", |_| !crate::process::is_alive(pid, None)).await;
        client.play("later").await;
        assert_eq!(setup.mock.of("later").len(), 1);
    }
}

#[tokio::test]
async fn a_run_that_cannot_begin_is_not_started_again_by_its_own_prompt() {
    let setup = TestSetup::new();
    setup.define("apart", "isolation: worktree");
    setup.mock.script("main", [delegate("child", "apart")]);
    let mut client = setup.played("main").await;
    client.send(Action::Say { agent: client.agent("child").id.clone(), text: "Try again".into() });
    client.settle().await;
    assert_eq!((client.agent("child").status, client.agent("child").runs.len()), (Status::Failed, 2));
    assert!(client.changes.contains(&Change::Draft("Try again".into())));
}
