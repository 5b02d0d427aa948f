use serde_json::{Value, json};

use super::*;
use crate::{
    mock::{call, delegate, say},
    protocol::AgentSeed,
    session::Question,
};

fn hooks(setup: &TestSetup, hooks: &[(&str, &str)]) {
    let entry = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks: serde_json::Map<String, Value> =
        hooks.iter().map(|(event, command)| (event.to_string(), entry(command))).collect();
    setup.machine.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
}

#[tokio::test]
async fn hooks_run_in_the_order_of_a_session() {
    let setup = TestSetup::new();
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
    hooks(&setup, &events.into_iter().zip(commands.iter().map(String::as_str)).collect::<Vec<_>>());
    setup.mock.script("main", [delegate("child", "Explore")]);
    setup.played("main").await.close().await;
    assert_eq!(setup.read("events").unwrap().lines().collect::<Vec<_>>(), events);
    assert!(setup.last("main").mentions("FROM-SessionStart") && setup.last("main").mentions("FROM-UserPromptSubmit"));
}

#[tokio::test]
async fn a_refused_prompt_is_given_back_and_a_stop_hook_cannot_hold_an_agent_for_ever() {
    let setup = TestSetup::new();
    hooks(
        &setup,
        &[
            ("UserPromptSubmit", "! grep -q secret || { echo NO-SECRETS >&2; exit 2; }"),
            ("Stop", "echo MORE >&2; exit 2"),
        ],
    );
    let mut client = setup.played("secret").await;
    assert!(setup.mock.requests().is_empty() && client.notes().contains("NO-SECRETS"));
    assert!(client.changes.contains(&Change::Draft("Play [[secret]]".into())));
    client.play("main").await;
    assert_eq!(setup.mock.requests().len(), 9);
}

#[tokio::test]
async fn a_hook_can_answer_a_request_but_its_rewrite_still_meets_the_deny_rules() {
    let setup = TestSetup::new();
    let answer = |event: &str, fields: &str| {
        format!(r#"echo '{{"hookSpecificOutput": {{"hookEventName": "{event}", {fields}}}}}'"#)
    };
    let rewrite = answer("PreToolUse", r#""permissionDecision": "allow", "updatedInput": {"command": "mkdir made"}"#);
    hooks(
        &setup,
        &[
            ("PreToolUse", &format!("! grep -q swap || {rewrite}")),
            ("PermissionRequest", &answer("PermissionRequest", r#""decision": {"behavior": "allow"}"#)),
        ],
    );
    setup.machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(mkdir *)"]}}"#);
    setup.mock.script("main", ["touch asked", "touch swap"].map(|command| call("Bash", json!({"command": command}))));
    setup.played("main").await;
    assert_eq!(["asked", "swap", "made"].map(|name| setup.path(name).exists()), [true, false, false]);
}

#[tokio::test]
async fn a_project_runs_nothing_until_it_is_trusted_and_is_asked_about_once() {
    let setup = TestSetup::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ran"}]}]);
    setup.machine.write(".claude/settings.json", json!({"hooks": {"UserPromptSubmit": hook}}).to_string());
    let mut client = setup.played("early").await;
    assert!(
        matches!(client.question().await.question, Question::Trust { items, .. } if items[0].contains("touch ran"))
    );
    assert_eq!(setup.read("ran"), None);
    client.answer(Answer::Allow).await;
    client.play("late").await;
    assert!(setup.read("ran").is_some() && setup.open().session.questions.is_empty());
}

#[tokio::test]
async fn a_skill_runs_by_its_slash_name_and_its_grants_end_with_the_next_prompt() {
    let mut setup = TestSetup::new();
    setup.options.mode = Some(Mode::DontAsk);
    setup.machine.write(
        "~/.claude/commands/mark.md",
        "---\nallowed-tools: Bash(touch *)\n---\nMark $ARGUMENTS !`echo in''line`",
    );
    let touch = |name: &str| [call("Bash", json!({"command": format!("touch {name}")}))];
    setup.mock.script("one", touch("one")).script("two", touch("two"));
    let mut client = setup.open();
    client.say("/mark [[one]]");
    client.settle().await;
    client.play("two").await;
    assert!(setup.last("one").mentions("Mark [[one]] inline"));
    assert_eq!(["one", "two"].map(|name| setup.path(name).exists()), [true, false]);
}

#[tokio::test]
async fn trust_reaches_the_main_agents_own_guard_and_the_starting_mode() {
    let mut setup = TestSetup::new();
    setup.options.agent = Some("lead".into());
    let guard = "hooks: {PreToolUse: [{command: 'echo GUARDED >&2; exit 2'}]}";
    setup.machine.write(".claude/agents/lead.md", format!("---\nname: lead\ndescription: d\n{guard}\n---\n"));
    let settings = json!({"permissions": {"defaultMode": "acceptEdits"}, "env": {"ANTHROPIC_MODEL": "haiku"}});
    setup.machine.write(".claude/settings.json", settings.to_string());
    setup.mock.script("main", [call("Bash", json!({"command": "pwd"}))]);
    let mut client = setup.open();
    client.answer(Answer::Allow).await;
    client.play("main").await;
    assert!(setup.last("main").mentions("GUARDED") && !client.notes().contains("Start brood again"));
    assert_eq!(client.session.mode, Mode::AcceptEdits);
}

#[tokio::test]
async fn a_skills_inline_commands_meet_the_deny_rules_and_plan_mode() {
    for (mode, made) in [(Mode::DontAsk, true), (Mode::Plan, false)] {
        let mut setup = TestSetup::new();
        setup.options.mode = Some(mode);
        setup.machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(mkdir *)"]}}"#);
        setup.machine.write("~/.claude/commands/s.md", "!`git init -q $0` !`mkdir denied` !`echo in''line $0`");
        setup.mock.script("main", [call("Skill", json!({"skill": "s", "args": "made"}))]);
        setup.played("main").await;
        assert_eq!(["made", "denied"].map(|name| setup.path(name).exists()), [made, false]);
        assert!(setup.last("main").mentions("inline made"), "{}", results(&setup.last("main")));
    }
}

#[tokio::test]
async fn a_skill_in_use_brings_its_guard_its_files_and_limits_that_bind_subagents() {
    let setup = TestSetup::new();
    let header =
        "allowed-tools: Bash\ndisallowed-tools: Write\nhooks: {PreToolUse: [{matcher: Bash, command: exit 2}]}";
    setup.machine.write("~/.claude/skills/s/SKILL.md", format!("---\n{header}\n---\nSee notes.md."));
    let notes = setup.machine.write("~/.claude/skills/s/notes.md", "NOTED");
    let uses = call("Bash", json!({"command": "touch made"})).and(call("Read", json!({"file_path": notes})));
    setup.mock.script("main", [call("Skill", json!({"skill": "s"})), uses, delegate("child", "general-purpose")]);
    let client = setup.played("main").await;
    assert!(setup.last("main").mentions("other files are in") && setup.last("main").mentions("NOTED"));
    assert!(!setup.path("made").exists() && !client.agent("child").profile.tools.contains(&"Write".into()));
}

#[tokio::test]
async fn an_agents_details_say_when_a_later_mode_overrides_its_own() {
    let setup = TestSetup::new();
    setup.define("careful", "permissionMode: default");
    setup.mock.script("main", [delegate("child", "careful")]);
    setup.mock.script("child", [call("Bash", json!({"command": "touch asked"}))]);
    let mut client = setup.open();
    client.start("main");
    client.question().await;
    client.send(Action::SetMode(Mode::AcceptEdits));
    client.barrier().await;
    assert!(client.agent("child").profile.notes.concat().contains("overridden by the session's acceptEdits"));
}

#[tokio::test]
async fn memory_gives_a_read_only_agent_its_own_folder_and_nothing_else() {
    let setup = TestSetup::unrestricted();
    setup.define("keeper", "tools: Grep\nmemory: project");
    setup.machine.write("private.txt", "PRIVATE");
    let write = |path: &str| call("Write", json!({"file_path": path, "content": "LEARNT"}));
    let read = call("Read", json!({"file_path": "private.txt"}));
    setup.mock.script("main", [delegate("first", "keeper"), delegate("second", "keeper")]);
    setup.mock.script("first", [write(".claude/agent-memory/keeper/MEMORY.md").and(write("leak")).and(read)]);
    setup.played("main").await;
    assert!(
        setup.last("second").mentions("LEARNT")
            && setup.read("leak").is_none()
            && !setup.last("first").mentions("PRIVATE")
    );
}

#[tokio::test]
async fn a_one_off_is_saved_as_an_agent_no_stronger_than_it_was() {
    let setup = TestSetup::new();
    setup.define("narrow", "tools: Bash(git *), Agent\ndisallowedTools: Edit\nmemory: user\npermissionMode: plan");
    setup.mock.script("main", [delegate("finder", "Explore"), delegate("keeper", "narrow")]);
    let mut client = setup.played("main").await;
    for name in ["finder", "keeper"] {
        client.send(Action::CreateAgent { name: name.into(), from: AgentSeed::Run(client.agent(name).id.clone()) });
    }
    let is_file = |change: &&Change| matches!(change, Change::AgentFile(_));
    client.until("both files", |client| client.changes.iter().filter(is_file).count() == 2).await;
    let config = setup.machine.load();
    let (finder, keeper) = (config.agent("finder").unwrap(), config.agent("keeper").unwrap());
    assert!(finder.prompt.contains("Play [[finder]]") && finder.offers("Grep") && !finder.offers("Bash"));
    assert_eq!(keeper.tools.as_deref().unwrap(), ["Bash(git *)", "Agent"]);
    assert!(keeper.denies("Edit") && keeper.permission_mode == Some(Mode::Plan));
}

#[tokio::test]
async fn a_parent_without_a_slot_does_not_show_as_running_while_a_hook_reviews_a_report() {
    let mut setup = TestSetup::new();
    setup.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    hooks(&setup, &[("PostToolUse", "echo $$ > pid; exec sleep 300")]);
    setup.mock.script("main", [delegate("parent", "general-purpose")]);
    setup.mock.script("parent", [delegate("quick", "Explore").and(delegate("slow", "Explore"))]);
    setup.mock.script("slow", [say("Never ending.").endless()]);
    let mut client = setup.open();
    client.start("main");
    client.pid("pid").await;
    client.until_streaming("slow").await;
    client.send(Action::Pause(client.agent("parent").id.clone()));
    client.until_is("parent", Status::Paused).await;
    client.send(Action::Unpause(client.agent("parent").id.clone()));
    client.until_is("parent", Status::Waiting).await;
    client.close().await;
}

#[tokio::test]
async fn a_hooks_allow_lifts_no_ask_rule_no_protected_path_and_not_plan_mode() {
    let allows = json!({"hookSpecificOutput": {"permissionDecision": "allow", "decision": {"behavior": "allow"}}});
    for event in ["PreToolUse", "PermissionRequest"] {
        for (mode, made) in [(Mode::Default, [true, false, false]), (Mode::Plan, [false; 3])] {
            let mut setup = TestSetup::new();
            setup.options.mode = Some(mode);
            setup.options.attended = false;
            hooks(&setup, &[(event, &format!("echo '{allows}'"))]);
            setup.machine.write(".claude/settings.json", r#"{"permissions": {"ask": ["Bash(touch asked)"]}}"#);
            let commands = ["git init -q plain", "touch asked", "touch .envrc"];
            setup.mock.script("main", commands.map(|command| call("Bash", json!({"command": command}))));
            setup.played("main").await;
            assert_eq!(["plain", "asked", ".envrc"].map(|name| setup.path(name).exists()), made, "{event} {mode:?}");
        }
    }
}

#[tokio::test]
async fn a_session_start_hook_exports_variables_to_commands() {
    let mut setup = TestSetup::unrestricted();
    let own = setup.machine.write("~/own.sh", "export OWN=mine");
    setup.set("CLAUDE_ENV_FILE", own.to_str().unwrap());
    hooks(&setup, &[("SessionStart", r#"echo 'export STAGE="a b" PATH="$PATH:/added"' >> "$CLAUDE_ENV_FILE""#)]);
    setup.mock.script("main", [call("Bash", json!({"command": "echo $OWN $STAGE ${PATH##*:}"}))]);
    setup.played("main").await;
    assert!(results(&setup.last("main")).contains("mine a b /added"), "{}", results(&setup.last("main")));
}

#[tokio::test]
async fn a_skill_attaches_the_files_that_its_author_may_show() {
    let setup = TestSetup::unrestricted();
    for (path, text) in [("a.txt", "PLAIN"), ("b.txt", "NAMED"), (".env", "DENIED"), ("~/notes.txt", "OUTSIDE")] {
        setup.machine.write(path, text);
    }
    setup.machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
    setup.machine.write(".claude/commands/look.md", "See @a.txt, @$0, @.env and @~/notes.txt.");
    let shown = |script: &str| ["PLAIN", "NAMED", "DENIED", "OUTSIDE"].map(|text| setup.last(script).mentions(text));
    setup.mock.script("model", [call("Skill", json!({"skill": "look", "args": "b.txt"}))]);
    setup.played("model").await;
    assert_eq!(shown("model"), [true, false, false, false]);
    let mut client = setup.open();
    client.say("/look b.txt [[user]]");
    client.settle().await;
    assert_eq!(shown("user"), [true, true, false, false]);
}

#[tokio::test]
async fn a_todo_list_may_come_as_text_and_outlasts_a_compaction() {
    let setup = TestSetup::new();
    let todos = json!([{"content": "MEND-THE-TILL", "status": "pending"}]).to_string();
    setup.mock.script("main", [call("TodoWrite", json!({"todos": todos})).input_tokens(990_000), say("A summary.")]);
    setup.played("main").await;
    let last = setup.mock.requests().pop().unwrap();
    assert!(last.mentions("Your summary") && last.mentions("MEND-THE-TILL"), "{}", last.body["messages"]);
}

#[tokio::test]
async fn every_subagent_is_told_what_main_is_told_about_safety() {
    let setup = TestSetup::new();
    setup.define("own", "");
    setup.mock.script("main", [delegate("a", "own").and(delegate("b", "Explore"))]);
    setup.played("main").await;
    for script in ["main", "a", "b"] {
        assert!(setup.last(script).body["system"].to_string().contains("Never work around a denied call"), "{script}");
    }
}
