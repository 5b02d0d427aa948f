use serde_json::json;

use super::*;
use crate::mock::say;

/// Plays a first prompt in the project, and then moves the process to the home folder.
async fn played_and_left(setup: &mut TestSetup) -> SessionId {
    let id = setup.played("first").await.close().await;
    setup.machine.environment.cwd = setup.machine.environment.home.clone();
    id
}

fn refusal(setup: &TestSetup, id: &SessionId) -> String {
    format!(
        "{:#}",
        crate::runtime::open(setup.launch(), Target::Saved(id.clone()), None, unbounded_channel().0).err().unwrap()
    )
}

#[tokio::test]
async fn a_session_resumed_from_another_folder_keeps_its_endpoint_or_does_not_open() {
    let mut setup = TestSetup::new();
    let private = Mock::start();
    setup.options.flags.trust = true;
    setup.machine.write(".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": private.url}}).to_string());
    let id = played_and_left(&mut setup).await;
    let mut client = setup.reopen(&id);
    client.play("later").await;
    client.close().await;
    setup.options.flags.trust = false;
    assert!(refusal(&setup, &id).contains("--trust"));
    assert_eq!((private.requests().len(), setup.mock.requests().len()), (2, 0));
}

#[tokio::test]
async fn an_unattended_resume_from_another_folder_needs_its_own_rules_readable() {
    let mut setup = TestSetup::new();
    setup.options.attended = false;
    let settings = setup.path(".claude/settings.json");
    let id = played_and_left(&mut setup).await;
    setup.machine.write(settings.to_str().unwrap(), r#"{"permissions": {"deny": ["Bash"]}"#);
    assert!(refusal(&setup, &id).contains("nothing runs unattended"));
}

#[tokio::test]
async fn forbidding_bypass_binds_a_resumed_session() {
    let setup = TestSetup::new();
    let mut settings = json!({"permissions": {"defaultMode": "bypassPermissions"}});
    setup.machine.write("~/.claude/settings.json", settings.to_string());
    let id = setup.played("first").await.close().await;
    settings["permissions"]["disableBypassPermissionsMode"] = "disable".into();
    setup.machine.write("~/.claude/settings.json", settings.to_string());
    assert_eq!(setup.reopen(&id).session.mode, Mode::Default);
}

#[tokio::test]
async fn an_untrusted_projects_initial_prompt_waits_for_trust() {
    let setup = TestSetup::new();
    setup
        .machine
        .write(".claude/agents/greeter.md", "---\nname: greeter\ndescription: d\ninitialPrompt: Play [[main]]\n---\n");
    setup.machine.write(".claude/settings.json", r#"{"agent": "greeter"}"#);
    let mut client = setup.open();
    client.barrier().await;
    assert!(client.session.main().runs.is_empty());
    client.answer(Answer::Allow).await;
    client.settle().await;
    assert_eq!(setup.mock.of("main").len(), 1);
}

#[tokio::test]
async fn a_transcript_that_is_loaded_while_it_grows_comes_whole() {
    let setup = TestSetup::new();
    setup.mock.script("main", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    let main = client.until_streaming("main").await;
    client.send(Action::LoadTranscript(main.clone()));
    client.send(Action::Shell("sleep 600".into()));
    client.send(Action::Interrupt);
    let has_note = |entry: &Entry| matches!(entry, Entry::Note { text, .. } if text.contains("was interrupted"));
    let is_whole =
        |change: &Change| matches!(change, Change::Transcript { entries, .. } if entries.iter().any(has_note));
    client.until("the transcript", |client| client.changes.iter().any(is_whole)).await;
}
