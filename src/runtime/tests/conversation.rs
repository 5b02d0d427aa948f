use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, bash, call, launch, say},
    session::{Preview, Question},
};

#[tokio::test]
async fn only_the_asker_waits_and_always_answers_the_next_time_too() {
    let setup = TestSetup::new();
    setup.mock.script("main", [launch("asker", "general-purpose").and(launch("other", "general-purpose"))]);
    setup.mock.script("asker", [bash("mkdir one"), bash("touch two"), bash("touch two")]);
    let mut client = setup.open();
    client.start("main");
    let Question::Approval(approval) = client.question().await.question else { panic!("not an approval") };
    assert_eq!(approval.preview, Preview::Command("mkdir one".into()));
    client.until_is("other", Status::Done).await;
    client.answer(Answer::Deny { reason: Some("NOT-THERE".into()) }).await;
    client.answer(Answer::Always).await;
    client.settle().await;
    assert!(setup.last("asker").mentions("NOT-THERE") && !setup.path("one").exists() && setup.path("two").exists());
}

#[tokio::test]
async fn reads_run_together_and_a_write_waits_for_those_before_it() {
    let setup = TestSetup::unrestricted();
    // The first read ends only once the test writes to the pipe.
    setup
        .mock
        .script("main", [bash("mkfifo pipe"), bash("cat pipe").and(bash("cat ready")).and(bash("echo late > order"))]);
    setup.machine.write("ready", "READY");
    let mut client = setup.open();
    client.start("main");
    client
        .until("the second read", |client| {
            client.session.main().call_count == 4 && client.session.main().open_calls.len() == 2
        })
        .await;
    assert_eq!(setup.read("order"), None);
    std::fs::write(setup.path("pipe"), "PIPED").unwrap();
    client.settle().await;
    assert!(results(&setup.last("main")).contains("PIPED") && setup.read("order").is_some());
}

#[tokio::test]
async fn plan_mode_allows_edits_only_after_the_plan_is_approved() {
    let mut setup = TestSetup::new();
    setup.options.mode = Some(Mode::Plan);
    let write = |name: &str| call("Write", json!({"file_path": name, "content": "x"}));
    setup.mock.script("main", [write("early"), call("ExitPlanMode", json!({"plan": "THE-PLAN"})), write("late")]);
    let mut client = setup.open();
    client.start("main");
    assert_eq!(client.question().await.question, Question::Plan { plan: "THE-PLAN".into() });
    client.answer(Answer::Always).await;
    client.settle().await;
    assert_eq!(
        (setup.read("early").is_some(), setup.read("late").is_some(), client.session.mode),
        (false, true, Mode::AcceptEdits)
    );
    assert!(setup.last("main").mentions("Plan mode is on") && setup.last("main").mentions("Plan mode is off"));
}

#[tokio::test]
async fn the_model_asks_and_keeps_a_todo_list() {
    let setup = TestSetup::new();
    let ask = json!({"questions": [{"question": "Which?", "options": [{"label": "Left"}, {"label": "Right"}]}]});
    let todos = json!({"todos": [{"content": "Ask", "status": "in_progress", "activeForm": "Asking"}]});
    setup.mock.script("main", [call("TodoWrite", todos).and(call("AskUserQuestion", ask))]);
    let mut client = setup.open();
    client.start("main");
    client.answer(Answer::Chosen(vec!["Right".into()])).await;
    client.settle().await;
    assert!(results(&setup.last("main")).contains("→ Right"));
    assert_eq!(client.session.main().todos.len(), 1);
}

#[tokio::test]
async fn a_prompt_typed_during_a_turn_is_read_with_the_next_request() {
    let setup = TestSetup::new();
    let latch = Latch::default();
    setup.mock.script("main", [call("Glob", json!({"pattern": "*"})).held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    client.until_streaming("main").await;
    client.start("also");
    client.barrier().await;
    assert!(client.changes.contains(&Change::Queued { agent: AgentId::main(), texts: vec!["Play [[also]]".into()] }));
    latch.release();
    client.settle().await;
    assert_eq!((setup.mock.requests().len(), setup.last("also").results().len()), (2, 1));
}

#[tokio::test]
async fn shell_output_and_mentioned_files_reach_the_model_but_denied_files_do_not() {
    let setup = TestSetup::new();
    setup.machine.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
    setup.machine.write("my notes.txt", "NOTED");
    setup.machine.write(".env", "SECRET");
    let mut client = setup.open();
    client.send(Action::Shell("echo FROM-$((1+1))".into()));
    client.until("the output", |client| client.notes().contains("FROM-2")).await;
    assert!(setup.mock.requests().is_empty());
    client.say("[[main]] see @\"my notes.txt\" and @.env.");
    client.settle().await;
    assert_eq!(["FROM-2", "NOTED", "SECRET"].map(|text| setup.last("main").mentions(text)), [true, true, false]);
}

#[tokio::test]
async fn the_end_of_a_background_command_wakes_the_model() {
    let setup = TestSetup::unrestricted();
    setup.mock.script(
        "main",
        [call("Bash", json!({"command": "until [ -e go ]; do sleep 0.02; done", "run_in_background": true}))],
    );
    let mut client = setup.played("main").await;
    setup.machine.write("go", "");
    client.settle().await;
    assert_eq!(setup.mock.of("main").len(), 3);
}

#[tokio::test]
async fn opusplan_plans_on_opus_and_the_model_can_be_changed() {
    let mut setup = TestSetup::new();
    (setup.options.model, setup.options.mode) = (Some("opusplan".into()), Some(Mode::Plan));
    let mut client = setup.played("one").await;
    client.send(Action::SetMode(Mode::Default));
    client.play("two").await;
    client.send(Action::SetModel("haiku[1m]".into()));
    client.play("three").await;
    let models: Vec<_> = setup.mock.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"]);
}

#[tokio::test]
async fn a_new_agent_file_is_news_at_the_end_of_the_conversation() {
    let setup = TestSetup::new();
    setup.mock.script("first", [say("Fine.")]);
    let mut client = setup.played("first").await;
    setup.define("newcomer", "");
    let lists_it = |change: &Change| matches!(change, Change::Catalog(catalog) if catalog.agents.iter().any(|agent| agent.name == "newcomer"));
    client.until("the new file", |client| client.changes.iter().any(lists_it)).await;
    client.play("second").await;
    let (first, second) = (setup.last("first"), setup.last("second"));
    assert!(second.mentions("newcomer: For newcomer work."));
    assert_eq!(second.usage["cache_read_input_tokens"], first.usage["cache_creation_input_tokens"]);
}
