use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use super::*;
use crate::{
    claude_code::{AgentNote, hook},
    session::{Reason, SessionId},
};

fn install(scratch: &Scratch, program: &str) -> anyhow::Result<bool> {
    hook::install(&scratch.home, &hook::entry(Path::new(program)).unwrap())
}

fn settings(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.home.settings_file()).unwrap()
}

fn ask(scratch: &Scratch, event: &str, agent: Option<&str>) -> Option<Value> {
    let transcript = scratch.path("unfinished.jsonl");
    let input = json!({ "session_id": "unfinished", "transcript_path": transcript, "hook_event_name": event, "agent_id": agent });
    hook::answer(&scratch.home, &BTreeMap::new(), input.to_string().as_bytes())
}

#[test]
fn uninstalling_gives_back_every_byte() {
    let scratch = Scratch::new();
    for original in [
        "{}",
        r#"{"model":"opus","ratio":1.50,"text":"\u00e9"}"#,
        "\u{feff}{\r\n\t\"model\": \"opus\"\r\n}\r\n",
        "{\n    \"hooks\": {\n        \"PreToolUse\": [ { \"hooks\": [{ \"command\": \"lint\" }] } ]\n    },\n    \"z\": 1\n}\n",
    ] {
        fs::write(scratch.home.settings_file(), original).unwrap();
        assert!(install(&scratch, "/my tools/brood").unwrap() && hook::is_installed(&scratch.home));
        assert!(!install(&scratch, "/my tools/brood").unwrap());
        assert!(install(&scratch, "/bin/brood").unwrap());
        assert_eq!(settings(&scratch).matches("hook answer").count(), 3);
        assert!(hook::uninstall(&scratch.home).unwrap() && !hook::is_installed(&scratch.home));
        assert_eq!(settings(&scratch), original);
    }
}

#[test]
fn handlers_that_the_user_put_beside_ours_stay() {
    let scratch = Scratch::new();
    let ours = hook::entry(Path::new("/bin/brood")).unwrap()["hooks"][0].clone();
    let with = |handlers: Value| json!({ "hooks": { "PreToolUse": [{ "hooks": handlers }] } }).to_string();
    fs::write(scratch.home.settings_file(), with(json!([ours, { "command": "lint" }]))).unwrap();
    hook::uninstall(&scratch.home).unwrap();
    assert_eq!(settings(&scratch), with(json!([{ "command": "lint" }])));
}

#[test]
fn settings_that_are_not_understood_are_refused_untouched() {
    let scratch = Scratch::new();
    for (broken, cause) in
        [("{\"a\": 1,}", "line 1"), ("[]", "object"), (r#"{"hooks":{"PermissionRequest":7}}"#, "PermissionRequest")]
    {
        fs::write(scratch.home.settings_file(), broken).unwrap();
        let error = format!("{:#}", install(&scratch, "/bin/brood").unwrap_err());
        assert!(error.contains(cause) && error.contains("settings.json"), "{error}");
        assert_eq!(settings(&scratch), broken);
    }
}

#[test]
fn linked_settings_stay_linked_and_keep_their_mode() {
    let scratch = Scratch::new();
    let target = scratch.root.path().join("dotfiles.json");
    fs::write(&target, "{}").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, scratch.home.settings_file()).unwrap();
    install(&scratch, "/bin/brood").unwrap();
    assert!(scratch.home.settings_file().is_symlink() && hook::is_installed(&scratch.home));
    assert_eq!(fs::metadata(target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_stop_refuses_the_calls_of_an_agent_and_of_descendants_it_never_named() {
    let scratch = Scratch::new();
    assert_eq!(ask(&scratch, "PreToolUse", Some("adocs")), None);
    scratch
        .home
        .add_note(&SessionId::new("unfinished"), &[AgentId::new("adocs")], &AgentNote::Stop(Reason::User))
        .unwrap();
    for agent in ["adocs", "acharts"] {
        let answer = ask(&scratch, "PreToolUse", Some(agent)).unwrap();
        assert_eq!(
            (&answer["continue"], &answer["hookSpecificOutput"]["permissionDecision"]),
            (&json!(false), &json!("deny"))
        );
    }
    assert_eq!([Some("atests"), None].map(|agent| ask(&scratch, "PreToolUse", agent)), [None, None]);
}

#[test]
fn a_permission_request_is_noted_and_left_to_the_user() {
    let scratch = Scratch::new();
    assert_eq!(ask(&scratch, "PermissionRequest", Some("atests")), None);
    let mut reader = scratch.reader("unfinished", Detail::Totals);
    reader.poll(Some(&process("waiting", 0)), 0);
    assert_eq!(state(agent(&reader, "atests")), "waiting (approval)");
}

#[test]
fn bad_input_gets_no_answer_and_writes_nothing() {
    let scratch = Scratch::new();
    for input in ["", "nonsense", r#"{"session_id":"../out","hook_event_name":"PermissionRequest"}"#] {
        assert_eq!(hook::answer(&scratch.home, &BTreeMap::new(), input.as_bytes()), None);
    }
    assert!(!scratch.root.path().join("data").exists());
}

#[test]
fn the_entry_of_the_first_release_never_waits_and_is_upgraded_in_place() {
    let scratch = Scratch::new();
    let old = json!([{ "hooks": [{ "type": "command", "command": "/bin/brood hook answer 2>/dev/null || true", "timeout": 5 }] }]);
    let original = json!({ "model": "opus", "hooks": { "PreToolUse": old, "PermissionRequest": old } });
    fs::write(scratch.home.settings_file(), original.to_string()).unwrap();
    assert_eq!(hook::installed(&scratch.home), hook::Installed::StopOnly);
    scratch.home.announce_screen().unwrap();
    scratch.note("main", AgentNote::Pause(Reason::User));
    scratch.note("adocs", AgentNote::Stop(Reason::User));
    assert_eq!(["PreToolUse", "PermissionRequest"].map(|event| ask(&scratch, event, Some("atests"))), [None, None]);
    assert_eq!(ask(&scratch, "PreToolUse", Some("adocs")).unwrap()["continue"], false);
    assert!(install(&scratch, "/bin/brood").unwrap());
    assert_eq!(hook::installed(&scratch.home), hook::Installed::Full);
    assert_eq!(settings(&scratch).matches("hook answer").count(), hook::EVENTS.len());
}

#[test]
fn a_message_reaches_its_agent_alone_and_once_also_if_that_was_about_to_end() {
    let scratch = Scratch::new();
    for (id, event) in [(1, "PreToolUse"), (2, "SubagentStop")] {
        scratch.note("adocs", AgentNote::Message { id, text: "Look at tax".into() });
        assert_eq!(ask(&scratch, event, Some("acharts")), None);
        let output = &ask(&scratch, event, Some("adocs")).unwrap()["hookSpecificOutput"];
        assert_eq!(output["hookEventName"], event);
        assert_eq!(hook::message_in(output["additionalContext"].as_str().unwrap()), Some("Look at tax"));
        assert_eq!(ask(&scratch, event, Some("adocs")), None);
    }
}

#[test]
fn a_pause_lasts_while_screens_overlap_and_does_not_come_back_after_a_gap() {
    let scratch = Scratch::new();
    let open_screen = || {
        let home = Home::new(scratch.root.path(), &scratch.root.path().join("data"));
        home.announce_screen().unwrap();
        home
    };
    let shown = || {
        let mut reader = scratch.reader("unfinished", Detail::Totals);
        reader.poll(Some(&process("busy", 0)), 0);
        state(agent(&reader, "acharts"))
    };
    let first = open_screen();
    scratch.note("adocs", AgentNote::Pause(Reason::User));
    scratch.note("acharts", AgentNote::AtPause);
    let paused_at = scratch.home.orders(&SessionId::new("unfinished")).paused_at(&[AgentId::new("adocs")]).unwrap();
    crate::mock::until("the clock to move", || crate::session::millis(std::time::SystemTime::now()) > paused_at);
    let second = open_screen();
    drop(first);
    assert_eq!(shown(), "paused (by the user)");
    drop(second);
    assert_eq!(shown(), "running");
    let _third = open_screen();
    assert_eq!(shown(), "running");
}
