use serde_json::{Value, json};

use super::{outcome::LONGEST_TEXT, *};
use crate::{config::testing::Machine, process::Processes};

/// Runs these groups of hooks, as the user's settings would hold them, for one event.
async fn hear(machine: &Machine, groups: Value, event: HookEvent<'_>) -> HookOutcome {
    machine.write("~/.claude/settings.json", json!({"hooks": {event.kind().name(): groups}}).to_string());
    let env = [("PATH".into(), "/usr/bin:/bin".into()), ("ANTHROPIC_API_KEY".into(), "secret".into())];
    let context = HookContext {
        session_id: "s1".into(),
        transcript_path: "/t/main.jsonl".into(),
        cwd: machine.environment.cwd.clone(),
        project_dir: machine.environment.cwd.clone(),
        mode: Mode::Plan,
        agent: Some(("a1".into(), "Explore".into())),
        scope: Processes::new(None).scope("test", Arc::new(env.into())),
    };
    run(&[machine.load().settings.hooks], &context, event).await
}

fn commands(commands: &[&str]) -> Value {
    json!([{"hooks": commands.iter().map(|command| json!({"type": "command", "command": command})).collect::<Vec<_>>()}])
}

fn prints(answer: Value) -> String {
    format!("echo '{answer}'")
}

async fn before_bash(groups: Value) -> HookOutcome {
    let input = json!({"command": "git push"});
    hear(&Machine::new(), groups, HookEvent::PreToolUse { tool: "Bash", input: &input, id: "t1" }).await
}

#[tokio::test]
async fn a_hook_gets_the_event_and_the_project_but_no_credentials() {
    let machine = Machine::new();
    let cwd = &machine.environment.cwd;
    let input = json!({"file_path": "./a.txt"});
    let event = HookEvent::PreToolUse { tool: "Write", input: &input, id: "t1" };
    hear(&machine, commands(&[r#"cat > "$CLAUDE_PROJECT_DIR/seen$ANTHROPIC_API_KEY""#]), event).await;
    let seen: Value = serde_json::from_slice(&std::fs::read(cwd.join("seen")).unwrap()).unwrap();
    let expected = json!({
        "session_id": "s1", "transcript_path": "/t/main.jsonl", "cwd": cwd, "permission_mode": "plan",
        "hook_event_name": "PreToolUse", "agent_id": "a1", "agent_type": "Explore",
        "tool_name": "Write", "tool_input": {"file_path": cwd.join("a.txt")}, "tool_use_id": "t1",
    });
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_response_has_the_fields_that_scripts_read() {
    let (machine, input) = (Machine::new(), json!({"command": "date"}));
    let event = HookEvent::PostToolUse { tool: "Bash", input: &input, id: "t1", response: "noon" };
    let outcome = hear(&machine, commands(&["cat >&2; exit 2"]), event).await;
    let seen: Value = serde_json::from_str(&outcome.block.unwrap()).unwrap();
    assert_eq!(seen["tool_response"]["stdout"], "noon");
}

#[tokio::test]
async fn only_exit_code_two_blocks_and_no_answer_undoes_it() {
    let allows = prints(json!({"hookSpecificOutput": {"permissionDecision": "allow"}}));
    assert_eq!(before_bash(commands(&[&format!("{allows}; echo no >&2; exit 2")])).await.block.as_deref(), Some("no"));
    let failed = before_bash(commands(&["echo oops >&2; exit 1"])).await;
    assert!(failed.block.is_none() && failed.user_messages[0].ends_with("failed with exit code 1: oops"));
    let start = hear(&Machine::new(), commands(&["echo no >&2; exit 2"]), HookEvent::SubagentStart).await;
    assert_eq!(start, HookOutcome { user_messages: vec!["no".into()], ..HookOutcome::default() });
}

#[tokio::test]
async fn a_timeout_blocks_only_if_the_hook_asks_for_that() {
    for action in ["continue", "block"] {
        let outcome =
            before_bash(json!([{"hooks": [{"command": "sleep 600", "timeout": 0.01, "onFailure": action}]}])).await;
        assert_eq!(outcome.block.is_some(), action == "block");
        assert!(outcome.block.iter().chain(&outcome.user_messages).any(|text| text.ends_with("timed out")));
    }
}

#[tokio::test]
async fn the_strictest_decision_wins() {
    let decides = |decision| {
        prints(json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": "why"}}))
    };
    let outcome = before_bash(commands(&[&decides("ask"), &decides("deny"), &decides("allow")])).await;
    assert_eq!(outcome.permission, Some(HookPermission::Deny("why".into())));
    assert_eq!(
        before_bash(commands(&[&decides("defer"), &decides("allow")])).await.permission,
        Some(HookPermission::Ask)
    );
}

#[tokio::test]
async fn an_answer_can_halt_rewrite_and_inform() {
    let answer = json!({
        "continue": false, "stopReason": "enough", "systemMessage": "note",
        "hookSpecificOutput": {"updatedInput": {"command": "true"}, "additionalContext": "fact"},
    });
    let expected = HookOutcome {
        halt: Some("enough".into()),
        updated_input: Some(json!({"command": "true"})),
        context: vec!["fact".into()],
        user_messages: vec!["note".into()],
        ..HookOutcome::default()
    };
    assert_eq!(before_bash(commands(&[&prints(answer)])).await, expected);
}

#[tokio::test]
async fn a_permission_request_is_answered_in_json() {
    let answer = prints(json!({"hookSpecificOutput": {"decision": {"behavior": "deny", "message": "not here"}}}));
    let event = HookEvent::PermissionRequest { tool: "Bash", input: &Value::Null };
    let outcome = hear(&Machine::new(), commands(&[&answer]), event).await;
    assert_eq!(outcome.permission, Some(HookPermission::Deny("not here".into())));
}

#[tokio::test]
async fn plain_output_is_context_only_for_a_prompt_and_a_repeated_hook_runs_once() {
    let hooks = || commands(&["echo fact", "echo fact", "yes x | head -c 50000"]);
    let context = hear(&Machine::new(), hooks(), HookEvent::UserPromptSubmit { prompt: "hi" }).await.context;
    assert_eq!(context.iter().map(|text| text.chars().count()).collect::<Vec<_>>(), [4, LONGEST_TEXT + 1]);
    assert_eq!(before_bash(hooks()).await, HookOutcome::default());
}

#[tokio::test]
async fn matchers_and_conditions_choose_the_hooks() {
    let cases = [
        ("Edit|Bash", "Bash(git *)", true),
        ("^Ba.*", "Bash", true),
        ("*", "Bash(npm *)", false),
        ("Bas", "Bash", false),
    ];
    for (matcher, condition, runs) in cases {
        let groups = json!([{"matcher": matcher, "hooks": [{"command": "exit 2", "if": condition}]}]);
        assert_eq!(before_bash(groups).await.block.is_some(), runs, "{matcher} {condition}");
    }
}

#[tokio::test]
async fn args_reach_the_program_without_a_shell() {
    let groups = json!([{"hooks": [{"command": "echo", "args": ["$(date); *"]}]}]);
    let outcome = hear(&Machine::new(), groups, HookEvent::SessionStart { source: "startup", model: "m" }).await;
    assert_eq!(outcome.context, ["$(date); *"]);
}
