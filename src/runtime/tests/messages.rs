use serde_json::json;

use super::*;
use crate::mock::{self, Latch, call, delegate, say};

fn named(script: &str, agent_type: &str, background: bool) -> mock::Answer {
    let input = json!({"description": format!("job {script}"), "prompt": format!("[[{script}]]"), "name": script,
        "subagent_type": agent_type, "run_in_background": background});
    call("Agent", input)
}

#[tokio::test]
async fn an_agent_cannot_message_a_sibling_that_is_freer_than_itself() {
    let limits = [
        ("permissionMode: plan", "plan mode"),
        ("disallowedTools: Write", "it has Write"),
        ("maxBudgetTokens: 900000", "your budget"),
    ];
    for (limit, refusal) in limits {
        let setup = TestSetup::new();
        let latch = Latch::default();
        setup.define("bound", limit);
        let siblings = named("ended", "general-purpose", false).and(named("busy", "general-purpose", true));
        setup.mock.script("main", [siblings, delegate("asker", "bound")]).script("busy", [say("On.").held(&latch)]);
        setup.mock.script(
            "asker",
            [message("ended", "[[errand]]").and(message("busy", "[[errand]]")).and(message("main", "Hi"))],
        );
        let mut client = setup.open();
        client.start("main");
        client.until_is("asker", Status::Done).await;
        latch.release();
        client.settle().await;
        let results = results(&setup.last("asker"));
        assert_eq!((results.matches(refusal).count(), results.matches("Sent.").count()), (2, 1), "{results}");
        assert!(setup.mock.of("errand").is_empty());
    }
}

#[tokio::test]
async fn siblings_that_resume_each_other_both_end() {
    let setup = TestSetup::new();
    let (resumed, stopped) = (Latch::default(), Latch::default());
    let stop = call("TaskStop", json!({"task_id": "ant"})).held(&resumed);
    setup.mock.script("main", [named("bee", "general-purpose", false), named("ant", "general-purpose", true), stop]);
    setup
        .mock
        .script("ant", [message("bee", "[[again]]")])
        .script("again", [message("ant", "[[back]]").held(&stopped)]);
    let mut client = setup.open();
    client.start("main");
    client.until_is("ant", Status::Waiting).await;
    resumed.release();
    client.until_is("ant", Status::Stopped).await;
    stopped.release();
    client.settle().await;
    assert_eq!(
        ["ant", "bee"].map(|name| (client.agent(name).status, client.agent(name).runs.len())),
        [(Status::Done, 2); 2]
    );
}

#[tokio::test]
async fn a_message_that_was_called_sent_survives_a_crash_once() {
    let setup = TestSetup::new();
    let latch = Latch::default();
    setup.mock.script("main", [named("busy", "general-purpose", true), message("busy", "KEEP-ME").held(&latch)]);
    setup.mock.script("busy", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    let agent = client.until_streaming("busy").await;
    latch.release();
    client.until("main to hear that it was sent", |client| client.session.main().turns() == 3).await;
    let files = history::snapshot(&setup);
    let id = client.close().await;
    for (path, bytes) in files {
        std::fs::write(path, bytes).unwrap();
    }
    let mut client = setup.reopen(&setup.reopen(&id).close().await);
    client.send(Action::Say { agent, text: "[[later]]".into() });
    client.settle().await;
    assert_eq!(setup.last("later").body.to_string().matches("KEEP-ME").count(), 1);
}
