use serde_json::{Value, json};

use super::*;
use crate::{
    mock::{call, delegate, say},
    protocol::AgentSeed,
    session::Question,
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
async fn trust_reaches_the_main_agents_own_guard_and_the_starting_mode() {
    let mut stage = Stage::new();
    stage.options.agent = Some("lead".into());
    let guard = "hooks: {PreToolUse: [{command: 'echo GUARDED >&2; exit 2'}]}";
    stage.machine.write(".claude/agents/lead.md", format!("---\nname: lead\ndescription: d\n{guard}\n---\n"));
    let settings = json!({"permissions": {"defaultMode": "acceptEdits"}, "env": {"ANTHROPIC_MODEL": "haiku"}});
    stage.machine.write(".claude/settings.json", settings.to_string());
    stage.mock.script("main", [call("Bash", json!({"command": "pwd"}))]);
    let mut seat = stage.open();
    seat.answer(Answer::Allow).await;
    seat.play("main").await;
    assert!(stage.last("main").mentions("GUARDED") && !seat.notes().contains("Start brood again"));
    assert_eq!(seat.session.mode, Mode::AcceptEdits);
}

#[tokio::test]
async fn a_skills_inline_commands_meet_the_deny_rules_and_plan_mode() {
    for (mode, made) in [(Mode::DontAsk, true), (Mode::Plan, false)] {
        let mut stage = Stage::new();
        stage.options.mode = Some(mode);
        stage.machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(mkdir *)"]}}"#);
        stage.machine.write("~/.claude/commands/s.md", "!`git init -q $0` !`mkdir denied` !`echo in''line $0`");
        stage.mock.script("main", [call("Skill", json!({"skill": "s", "args": "made"}))]);
        stage.played("main").await;
        assert_eq!(["made", "denied"].map(|name| stage.path(name).exists()), [made, false]);
        assert!(stage.last("main").mentions("inline made"), "{}", results(&stage.last("main")));
    }
}

#[tokio::test]
async fn a_skill_in_use_brings_its_guard_its_files_and_limits_that_bind_subagents() {
    let stage = Stage::new();
    let header =
        "allowed-tools: Bash\ndisallowed-tools: Write\nhooks: {PreToolUse: [{matcher: Bash, command: exit 2}]}";
    stage.machine.write("~/.claude/skills/s/SKILL.md", format!("---\n{header}\n---\nSee notes.md."));
    let notes = stage.machine.write("~/.claude/skills/s/notes.md", "NOTED");
    let uses = call("Bash", json!({"command": "touch made"})).and(call("Read", json!({"file_path": notes})));
    stage.mock.script("main", [call("Skill", json!({"skill": "s"})), uses, delegate("child", "general-purpose")]);
    let seat = stage.played("main").await;
    assert!(stage.last("main").mentions("other files are in") && stage.last("main").mentions("NOTED"));
    assert!(!stage.path("made").exists() && !seat.agent("child").profile.tools.contains(&"Write".into()));
}

#[tokio::test]
async fn an_agents_details_say_when_a_later_mode_overrides_its_own() {
    let stage = Stage::new();
    stage.define("careful", "permissionMode: default");
    stage.mock.script("main", [delegate("child", "careful")]);
    stage.mock.script("child", [call("Bash", json!({"command": "touch asked"}))]);
    let mut seat = stage.open();
    seat.start("main");
    seat.question().await;
    seat.send(Action::SetMode(Mode::AcceptEdits));
    seat.barrier().await;
    assert!(seat.agent("child").profile.notes.concat().contains("overridden by the session's acceptEdits"));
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
    stage.define("narrow", "tools: Bash(git *), Agent\ndisallowedTools: Edit\nmemory: user\npermissionMode: plan");
    stage.mock.script("main", [delegate("finder", "Explore"), delegate("keeper", "narrow")]);
    let mut seat = stage.played("main").await;
    for name in ["finder", "keeper"] {
        seat.send(Action::CreateAgent { name: name.into(), from: AgentSeed::Run(seat.agent(name).id.clone()) });
    }
    let is_file = |change: &&Change| matches!(change, Change::AgentFile(_));
    seat.until("both files", |seat| seat.changes.iter().filter(is_file).count() == 2).await;
    let config = stage.machine.load();
    let (finder, keeper) = (config.agent("finder").unwrap(), config.agent("keeper").unwrap());
    assert!(finder.prompt.contains("Play [[finder]]") && finder.offers("Grep") && !finder.offers("Bash"));
    assert_eq!(keeper.tools.as_deref().unwrap(), ["Bash(git *)", "Agent"]);
    assert!(keeper.denies("Edit") && keeper.permission_mode == Some(Mode::Plan));
}

#[tokio::test]
async fn a_parent_without_a_slot_does_not_show_as_running_while_a_hook_reviews_a_report() {
    let mut stage = Stage::new();
    stage.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    hooks(&stage, &[("PostToolUse", "echo $$ > pid; exec sleep 300")]);
    stage.mock.script("main", [delegate("parent", "general-purpose")]);
    stage.mock.script("parent", [delegate("quick", "Explore").and(delegate("slow", "Explore"))]);
    stage.mock.script("slow", [say("Never ending.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    seat.pid("pid").await;
    seat.until_streaming("slow").await;
    seat.send(Action::Pause(seat.agent("parent").id.clone()));
    seat.until_is("parent", Status::Paused).await;
    seat.send(Action::Release(seat.agent("parent").id.clone()));
    seat.until_is("parent", Status::Waiting).await;
    seat.close().await;
}

#[tokio::test]
async fn a_hooks_allow_lifts_no_ask_rule_no_protected_path_and_not_plan_mode() {
    let allows = json!({"hookSpecificOutput": {"permissionDecision": "allow", "decision": {"behavior": "allow"}}});
    for event in ["PreToolUse", "PermissionRequest"] {
        for (mode, made) in [(Mode::Default, [true, false, false]), (Mode::Plan, [false; 3])] {
            let mut stage = Stage::new();
            stage.options.mode = Some(mode);
            stage.options.attended = false;
            hooks(&stage, &[(event, &format!("echo '{allows}'"))]);
            stage.machine.write(".claude/settings.json", r#"{"permissions": {"ask": ["Bash(touch asked)"]}}"#);
            let commands = ["git init -q plain", "touch asked", "touch .envrc"];
            stage.mock.script("main", commands.map(|command| call("Bash", json!({"command": command}))));
            stage.played("main").await;
            assert_eq!(["plain", "asked", ".envrc"].map(|name| stage.path(name).exists()), made, "{event} {mode:?}");
        }
    }
}

#[tokio::test]
async fn a_session_start_hook_exports_variables_to_commands() {
    let mut stage = Stage::unrestricted();
    let own = stage.machine.write("~/own.sh", "export OWN=mine");
    stage.set("CLAUDE_ENV_FILE", own.to_str().unwrap());
    hooks(&stage, &[("SessionStart", r#"echo 'export STAGE="a b" PATH="$PATH:/added"' >> "$CLAUDE_ENV_FILE""#)]);
    stage.mock.script("main", [call("Bash", json!({"command": "echo $OWN $STAGE ${PATH##*:}"}))]);
    stage.played("main").await;
    assert!(results(&stage.last("main")).contains("mine a b /added"), "{}", results(&stage.last("main")));
}

#[tokio::test]
async fn a_skill_attaches_the_files_that_its_author_may_show() {
    let stage = Stage::unrestricted();
    for (path, text) in [("a.txt", "PLAIN"), ("b.txt", "NAMED"), (".env", "DENIED"), ("~/notes.txt", "OUTSIDE")] {
        stage.machine.write(path, text);
    }
    stage.machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
    stage.machine.write(".claude/commands/look.md", "See @a.txt, @$0, @.env and @~/notes.txt.");
    let shown = |script: &str| ["PLAIN", "NAMED", "DENIED", "OUTSIDE"].map(|text| stage.last(script).mentions(text));
    stage.mock.script("model", [call("Skill", json!({"skill": "look", "args": "b.txt"}))]);
    stage.played("model").await;
    assert_eq!(shown("model"), [true, false, false, false]);
    let mut seat = stage.open();
    seat.say("/look b.txt [[user]]");
    seat.settle().await;
    assert_eq!(shown("user"), [true, true, false, false]);
}

#[tokio::test]
async fn a_todo_list_may_come_as_text_and_outlasts_a_compaction() {
    let stage = Stage::new();
    let todos = json!([{"content": "MEND-THE-TILL", "status": "pending"}]).to_string();
    stage.mock.script("main", [call("TodoWrite", json!({"todos": todos})).input_tokens(990_000), say("A summary.")]);
    stage.played("main").await;
    let last = stage.mock.requests().pop().unwrap();
    assert!(last.mentions("Your summary") && last.mentions("MEND-THE-TILL"), "{}", last.body["messages"]);
}

#[tokio::test]
async fn every_subagent_is_told_what_main_is_told_about_safety() {
    let stage = Stage::new();
    stage.define("own", "");
    stage.mock.script("main", [delegate("a", "own").and(delegate("b", "Explore"))]);
    stage.played("main").await;
    for script in ["main", "a", "b"] {
        assert!(stage.last(script).body["system"].to_string().contains("Never work around a denied call"), "{script}");
    }
}
