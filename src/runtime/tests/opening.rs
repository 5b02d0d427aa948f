use serde_json::json;

use super::*;
use crate::mock::say;

/// Plays a first prompt in the project, and then moves the process to the home folder.
async fn played_and_left(stage: &mut Stage) -> SessionId {
    let id = stage.played("first").await.close().await;
    stage.machine.environment.cwd = stage.machine.environment.home.clone();
    id
}

fn refusal(stage: &Stage, id: &SessionId) -> String {
    format!(
        "{:#}",
        crate::runtime::open(stage.launch(), Target::Saved(id.clone()), None, unbounded_channel().0).err().unwrap()
    )
}

#[tokio::test]
async fn a_session_resumed_from_another_folder_keeps_its_endpoint_or_does_not_open() {
    let mut stage = Stage::new();
    let private = Mock::start();
    stage.options.flags.trust = true;
    stage.machine.write(".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": private.url}}).to_string());
    let id = played_and_left(&mut stage).await;
    let mut seat = stage.reopen(&id);
    seat.play("later").await;
    seat.close().await;
    stage.options.flags.trust = false;
    assert!(refusal(&stage, &id).contains("--trust"));
    assert_eq!((private.requests().len(), stage.mock.requests().len()), (2, 0));
}

#[tokio::test]
async fn an_unattended_resume_from_another_folder_needs_its_own_rules_readable() {
    let mut stage = Stage::new();
    stage.options.attended = false;
    let settings = stage.path(".claude/settings.json");
    let id = played_and_left(&mut stage).await;
    stage.machine.write(settings.to_str().unwrap(), r#"{"permissions": {"deny": ["Bash"]}"#);
    assert!(refusal(&stage, &id).contains("nothing runs unattended"));
}

#[tokio::test]
async fn forbidding_bypass_binds_a_resumed_session() {
    let stage = Stage::new();
    let mut settings = json!({"permissions": {"defaultMode": "bypassPermissions"}});
    stage.machine.write("~/.claude/settings.json", settings.to_string());
    let id = stage.played("first").await.close().await;
    settings["permissions"]["disableBypassPermissionsMode"] = "disable".into();
    stage.machine.write("~/.claude/settings.json", settings.to_string());
    assert_eq!(stage.reopen(&id).session.mode, Mode::Default);
}

#[tokio::test]
async fn an_untrusted_projects_initial_prompt_waits_for_trust() {
    let stage = Stage::new();
    stage
        .machine
        .write(".claude/agents/greeter.md", "---\nname: greeter\ndescription: d\ninitialPrompt: Play [[main]]\n---\n");
    stage.machine.write(".claude/settings.json", r#"{"agent": "greeter"}"#);
    let mut seat = stage.open();
    seat.barrier().await;
    assert!(seat.session.main().runs.is_empty());
    seat.answer(Answer::Allow).await;
    seat.settle().await;
    assert_eq!(stage.mock.of("main").len(), 1);
}

#[tokio::test]
async fn a_transcript_that_is_loaded_while_it_grows_comes_whole() {
    let stage = Stage::new();
    stage.mock.script("main", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    let main = seat.until_streaming("main").await;
    seat.send(Action::LoadTranscript(main.clone()));
    seat.send(Action::Shell("true".into()));
    let has_note = |entry: &Entry| matches!(entry, Entry::Note { text, .. } if text.contains("Running `true`"));
    let is_whole =
        |change: &Change| matches!(change, Change::Transcript { entries, .. } if entries.iter().any(has_note));
    seat.until("the transcript", |seat| seat.changes.iter().any(is_whole)).await;
}
