use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, call, launch, say},
    session::{Preview, Question},
};

fn bash(command: &str) -> crate::mock::Answer {
    call("Bash", json!({"command": command}))
}

#[tokio::test]
async fn only_the_asker_waits_and_always_answers_the_next_time_too() {
    let stage = Stage::new();
    stage.mock.script("main", [launch("asker", "general-purpose").and(launch("other", "general-purpose"))]);
    stage.mock.script("asker", [bash("mkdir one"), bash("touch two"), bash("touch two")]);
    let mut seat = stage.open();
    seat.start("main");
    let Question::Approval(approval) = seat.question().await.question else { panic!("not an approval") };
    assert_eq!(approval.preview, Preview::Command("mkdir one".into()));
    seat.until_is("other", Status::Done).await;
    seat.answer(Answer::Deny { reason: Some("NOT-THERE".into()) }).await;
    seat.answer(Answer::Always).await;
    seat.settle().await;
    assert!(stage.last("asker").mentions("NOT-THERE") && !stage.path("one").exists() && stage.path("two").exists());
}

#[tokio::test]
async fn reads_run_together_and_a_write_waits_for_those_before_it() {
    let stage = Stage::unrestricted();
    // The first read ends only once the test writes to the pipe.
    stage
        .mock
        .script("main", [bash("mkfifo pipe"), bash("cat pipe").and(bash("cat ready")).and(bash("echo late > order"))]);
    stage.machine.write("ready", "READY");
    let mut seat = stage.open();
    seat.start("main");
    seat.until("the second read", |seat| {
        seat.session.main().call_count == 4 && seat.session.main().open_calls.len() == 2
    })
    .await;
    assert_eq!(stage.read("order"), None);
    std::fs::write(stage.path("pipe"), "PIPED").unwrap();
    seat.settle().await;
    assert!(results(&stage.last("main")).contains("PIPED") && stage.read("order").is_some());
}

#[tokio::test]
async fn plan_mode_allows_edits_only_after_the_plan_is_approved() {
    let mut stage = Stage::new();
    stage.options.mode = Some(Mode::Plan);
    let write = |name: &str| call("Write", json!({"file_path": name, "content": "x"}));
    stage.mock.script("main", [write("early"), call("ExitPlanMode", json!({"plan": "THE-PLAN"})), write("late")]);
    let mut seat = stage.open();
    seat.start("main");
    assert_eq!(seat.question().await.question, Question::Plan { plan: "THE-PLAN".into() });
    seat.answer(Answer::Always).await;
    seat.settle().await;
    assert_eq!(
        (stage.read("early").is_some(), stage.read("late").is_some(), seat.session.mode),
        (false, true, Mode::AcceptEdits)
    );
    assert!(stage.last("main").mentions("Plan mode is on") && stage.last("main").mentions("Plan mode is off"));
}

#[tokio::test]
async fn the_model_asks_and_keeps_a_todo_list() {
    let stage = Stage::new();
    let ask = json!({"questions": [{"question": "Which?", "options": [{"label": "Left"}, {"label": "Right"}]}]});
    let todos = json!({"todos": [{"content": "Ask", "status": "in_progress", "activeForm": "Asking"}]});
    stage.mock.script("main", [call("TodoWrite", todos).and(call("AskUserQuestion", ask))]);
    let mut seat = stage.open();
    seat.start("main");
    seat.answer(Answer::Chosen(vec!["Right".into()])).await;
    seat.settle().await;
    assert!(results(&stage.last("main")).contains("→ Right"));
    assert_eq!(seat.session.main().todos.len(), 1);
}

#[tokio::test]
async fn a_prompt_typed_during_a_turn_is_read_with_the_next_request() {
    let stage = Stage::new();
    let latch = Latch::default();
    stage.mock.script("main", [call("Glob", json!({"pattern": "*"})).held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_streaming("main").await;
    seat.start("also");
    seat.barrier().await;
    assert!(seat.changes.contains(&Change::Queued { agent: AgentId::main(), texts: vec!["Play [[also]]".into()] }));
    latch.release();
    seat.settle().await;
    assert_eq!((stage.mock.requests().len(), stage.last("also").results().len()), (2, 1));
}

#[tokio::test]
async fn shell_output_and_mentioned_files_reach_the_model_but_denied_files_do_not() {
    let stage = Stage::new();
    stage.machine.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
    stage.machine.write("my notes.txt", "NOTED");
    stage.machine.write(".env", "SECRET");
    let mut seat = stage.open();
    seat.send(Action::Shell("echo FROM-$((1+1))".into()));
    seat.until("the output", |seat| seat.notes().contains("FROM-2")).await;
    assert!(stage.mock.requests().is_empty());
    seat.say("[[main]] see @\"my notes.txt\" and @.env.");
    seat.settle().await;
    assert_eq!(["FROM-2", "NOTED", "SECRET"].map(|text| stage.last("main").mentions(text)), [true, true, false]);
}

#[tokio::test]
async fn the_end_of_a_background_command_wakes_the_model() {
    let stage = Stage::unrestricted();
    stage.mock.script(
        "main",
        [call("Bash", json!({"command": "until [ -e go ]; do sleep 0.02; done", "run_in_background": true}))],
    );
    let mut seat = stage.played("main").await;
    stage.machine.write("go", "");
    seat.settle().await;
    assert_eq!(stage.mock.of("main").len(), 3);
}

#[tokio::test]
async fn opusplan_plans_on_opus_and_the_model_can_be_changed() {
    let mut stage = Stage::new();
    (stage.options.model, stage.options.mode) = (Some("opusplan".into()), Some(Mode::Plan));
    let mut seat = stage.played("one").await;
    seat.send(Action::SetMode(Mode::Default));
    seat.play("two").await;
    seat.send(Action::SetModel("haiku[1m]".into()));
    seat.play("three").await;
    let models: Vec<_> = stage.mock.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"]);
}

#[tokio::test]
async fn a_new_agent_file_is_news_at_the_end_of_the_conversation() {
    let stage = Stage::new();
    stage.mock.script("first", [say("Fine.")]);
    let mut seat = stage.played("first").await;
    stage.define("newcomer", "");
    let lists_it = |change: &Change| matches!(change, Change::Catalog(catalog) if catalog.agents.iter().any(|agent| agent.name == "newcomer"));
    seat.until("the new file", |seat| seat.changes.iter().any(lists_it)).await;
    seat.play("second").await;
    let (first, second) = (stage.last("first"), stage.last("second"));
    assert!(second.mentions("newcomer: For newcomer work."));
    assert_eq!(second.usage["cache_read_input_tokens"], first.usage["cache_creation_input_tokens"]);
}
