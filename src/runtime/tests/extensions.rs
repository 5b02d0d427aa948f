use serde_json::{Value, json};

use super::*;
use crate::{
    mock::{call, delegate, say},
    session::{AgentSeed, Question},
};

fn hooks(stage: &Stage, hooks: &[(&str, &str)]) {
    let entry = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks: serde_json::Map<String, Value> =
        hooks.iter().map(|(event, command)| (event.to_string(), entry(command))).collect();
    stage.machine.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
}

#[tokio::test]
async fn hooks_run_in_the_order_of_a_session() {
    let stage = Stage::new();
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "SubagentStart",
        "SubagentStop",
        "PostToolUse",
        "Stop",
        "SessionEnd",
    ];
    let commands = events.map(|event| format!("echo {event} >> events; echo FROM-{event}"));
    hooks(&stage, &events.into_iter().zip(commands.iter().map(String::as_str)).collect::<Vec<_>>());
    stage.mock.script("main", [delegate("child", "Explore")]);
    stage.played("main").await.close().await;
    assert_eq!(stage.read("events").unwrap().lines().collect::<Vec<_>>(), events);
    assert!(stage.last("main").mentions("FROM-SessionStart") && stage.last("main").mentions("FROM-UserPromptSubmit"));
}

#[tokio::test]
async fn a_refused_prompt_is_given_back_and_a_stop_hook_cannot_hold_an_agent_for_ever() {
    let stage = Stage::new();
    hooks(
        &stage,
        &[
            ("UserPromptSubmit", "! grep -q secret || { echo NO-SECRETS >&2; exit 2; }"),
            ("Stop", "echo MORE >&2; exit 2"),
        ],
    );
    let mut seat = stage.played("secret").await;
    assert!(stage.mock.requests().is_empty() && seat.notes().contains("NO-SECRETS"));
    assert!(seat.changes.contains(&Change::Draft("Play [[secret]]".into())));
    seat.play("main").await;
    assert_eq!(stage.mock.requests().len(), 9);
}

#[tokio::test]
async fn a_hook_can_answer_a_request_but_its_rewrite_still_meets_the_deny_rules() {
    let stage = Stage::new();
    let answer = |event: &str, fields: &str| {
        format!(r#"echo '{{"hookSpecificOutput": {{"hookEventName": "{event}", {fields}}}}}'"#)
    };
    let rewrite = answer("PreToolUse", r#""permissionDecision": "allow", "updatedInput": {"command": "mkdir made"}"#);
    hooks(
        &stage,
        &[
            ("PreToolUse", &format!("! grep -q swap || {rewrite}")),
            ("PermissionRequest", &answer("PermissionRequest", r#""decision": {"behavior": "allow"}"#)),
        ],
    );
    stage.machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(mkdir *)"]}}"#);
    stage.mock.script("main", ["touch asked", "touch swap"].map(|command| call("Bash", json!({"command": command}))));
    stage.played("main").await;
    assert_eq!(["asked", "swap", "made"].map(|name| stage.path(name).exists()), [true, false, false]);
}

#[tokio::test]
async fn a_project_runs_nothing_until_it_is_trusted_and_is_asked_about_once() {
    let stage = Stage::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ran"}]}]);
    stage.machine.write(".claude/settings.json", json!({"hooks": {"UserPromptSubmit": hook}}).to_string());
    let mut seat = stage.played("early").await;
    assert!(matches!(seat.question().await.question, Question::Trust { items, .. } if items[0].contains("touch ran")));
    assert_eq!(stage.read("ran"), None);
    seat.answer(Answer::Allow).await;
    seat.play("late").await;
    assert!(stage.read("ran").is_some() && stage.open().session.questions.is_empty());
}

#[tokio::test]
async fn a_skill_runs_by_its_slash_name_and_its_grants_end_with_the_next_prompt() {
    let mut stage = Stage::new();
    stage.options.mode = Some(Mode::DontAsk);
    stage.machine.write(
        "~/.claude/commands/mark.md",
        "---\nallowed-tools: Bash(touch *)\n---\nMark $ARGUMENTS !`echo in''line`",
    );
    let touch = |name: &str| [call("Bash", json!({"command": format!("touch {name}")}))];
    stage.mock.script("one", touch("one")).script("two", touch("two"));
    let mut seat = stage.open();
    seat.say("/mark [[one]]");
    seat.settle().await;
    seat.play("two").await;
    assert!(stage.last("one").mentions("Mark [[one]] inline"));
    assert_eq!(["one", "two"].map(|name| stage.path(name).exists()), [true, false]);
}

#[tokio::test]
async fn memory_gives_a_read_only_agent_its_own_folder_and_nothing_else() {
    let stage = Stage::unrestricted();
    stage.define("keeper", "tools: Grep\nmemory: project");
    stage.machine.write("private.txt", "PRIVATE");
    let write = |path: &str| call("Write", json!({"file_path": path, "content": "LEARNT"}));
    let read = call("Read", json!({"file_path": "private.txt"}));
    stage.mock.script("main", [delegate("first", "keeper"), delegate("second", "keeper")]);
    stage.mock.script("first", [write(".claude/agent-memory/keeper/MEMORY.md").and(write("leak")).and(read)]);
    stage.played("main").await;
    assert!(
        stage.last("second").mentions("LEARNT")
            && stage.read("leak").is_none()
            && !stage.last("first").mentions("PRIVATE")
    );
}

#[tokio::test]
async fn a_one_off_is_saved_as_an_agent_no_stronger_than_it_was() {
    let stage = Stage::new();
    stage.mock.script("main", [delegate("child", "Explore")]).script("child", [say("Found.")]);
    let mut seat = stage.played("main").await;
    seat.send(Action::CreateAgent { name: "finder".into(), from: AgentSeed::Run(seat.agent("child").id.clone()) });
    seat.barrier().await;
    let config = stage.machine.load();
    let saved = config.agent("finder").unwrap();
    assert!(saved.prompt.contains("Play [[child]]") && saved.offers("Grep") && !saved.offers("Bash"));
}
