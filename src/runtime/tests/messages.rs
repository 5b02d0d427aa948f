use serde_json::json;

use super::*;
use crate::mock::{self, Latch, call, delegate, say};

fn named(script: &str, agent_type: &str, background: bool) -> mock::Answer {
    let input = json!({"description": format!("job {script}"), "prompt": format!("[[{script}]]"), "name": script,
        "subagent_type": agent_type, "run_in_background": background});
    call("Agent", input)
}

fn message(to: &str, text: &str) -> mock::Answer {
    call("SendMessage", json!({"to": to, "message": text}))
}

#[tokio::test]
async fn an_agent_cannot_message_a_sibling_that_is_freer_than_itself() {
    let limits = [
        ("permissionMode: plan", "plan mode"),
        ("disallowedTools: Write", "it has Write"),
        ("maxBudgetTokens: 900000", "your budget"),
    ];
    for (limit, refusal) in limits {
        let stage = Stage::new();
        let latch = Latch::default();
        stage.define("bound", limit);
        let siblings = named("ended", "general-purpose", false).and(named("busy", "general-purpose", true));
        stage.mock.script("main", [siblings, delegate("asker", "bound")]).script("busy", [say("On.").held(&latch)]);
        stage.mock.script(
            "asker",
            [message("ended", "[[errand]]").and(message("busy", "[[errand]]")).and(message("main", "Hi"))],
        );
        let mut seat = stage.open();
        seat.start("main");
        seat.until_is("asker", Status::Done).await;
        latch.release();
        seat.settle().await;
        let results = results(&stage.last("asker"));
        assert_eq!((results.matches(refusal).count(), results.matches("Sent.").count()), (2, 1), "{results}");
        assert!(stage.mock.of("errand").is_empty());
    }
}

#[tokio::test]
async fn siblings_that_resume_each_other_both_end() {
    let stage = Stage::new();
    let (resumed, stopped) = (Latch::default(), Latch::default());
    let stop = call("TaskStop", json!({"task_id": "ant"})).held(&resumed);
    stage.mock.script("main", [named("bee", "general-purpose", false), named("ant", "general-purpose", true), stop]);
    stage
        .mock
        .script("ant", [message("bee", "[[again]]")])
        .script("again", [message("ant", "[[back]]").held(&stopped)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_is("ant", Status::Waiting).await;
    resumed.release();
    seat.until_is("ant", Status::Stopped).await;
    stopped.release();
    seat.settle().await;
    assert_eq!(
        ["ant", "bee"].map(|name| (seat.agent(name).status, seat.agent(name).runs.len())),
        [(Status::Done, 2); 2]
    );
}

#[tokio::test]
async fn a_message_that_was_called_sent_survives_a_crash_once() {
    let stage = Stage::new();
    let latch = Latch::default();
    stage.mock.script("main", [named("busy", "general-purpose", true), message("busy", "KEEP-ME").held(&latch)]);
    stage.mock.script("busy", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    let agent = seat.until_streaming("busy").await;
    latch.release();
    seat.until("main to hear that it was sent", |seat| seat.session.main().turns() == 3).await;
    let files = history::snapshot(&stage);
    let id = seat.close().await;
    for (path, bytes) in files {
        std::fs::write(path, bytes).unwrap();
    }
    let mut seat = stage.reopen(&stage.reopen(&id).close().await);
    seat.send(Action::Say { agent, text: "[[later]]".into() });
    seat.settle().await;
    assert_eq!(stage.last("later").body.to_string().matches("KEEP-ME").count(), 1);
}
