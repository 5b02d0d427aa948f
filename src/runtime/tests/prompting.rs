//! The user's prompts and commands on their way in: mentions, the queue, the effort, and background commands.

use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, call, delegate, say},
    session::{Delta, Origin},
};

/// The text of everything that was attached to the main conversation.
fn attached(client: &TestClient) -> String {
    let blocks = client.entries[&AgentId::main()].iter().filter_map(Entry::message).flat_map(|message| &message.blocks);
    let attachments = blocks.filter(|block| matches!(block.origin, Origin::Attachment { .. }));
    attachments.filter_map(|block| block.content.as_text()).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn a_folder_attaches_its_listing_and_a_range_its_lines_but_nothing_that_is_denied() {
    let setup = TestSetup::new();
    setup.machine.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Read(docs/secret.md)"]}}"#);
    for path in ["docs/guide/start.md", "docs/secret.md"] {
        setup.machine.write(path, "one\ntwo\nthree\nfour\n");
    }
    setup.mock.script("main", [say("Seen.")]);
    let mut client = setup.open();
    client.say("Play [[main]] with @docs/, @docs/guide/start.md#L2-3 and @docs/secret.md#L1");
    client.settle().await;
    let listing = "The user attached docs/:\nguide/\nguide/start.md";
    assert_eq!(
        attached(&client),
        format!("{listing}\nThe user attached docs/guide/start.md#L2-3:\n2\ttwo\n3\tthree\n")
    );
}

#[tokio::test]
async fn a_prompt_that_is_taken_back_never_reaches_the_model() {
    let setup = TestSetup::new();
    let latch = Latch::default();
    setup.mock.script("main", [say("Slowly.").held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    let main = client.until_streaming("main").await;
    client.say("a mistake");
    client.send(Action::TakeBack(main));
    client.until("the draft", |client| client.changes.contains(&Change::Draft("a mistake".into()))).await;
    latch.release();
    client.settle().await;
    assert_eq!((setup.mock.of("main").len(), client.session.prompts.len()), (1, 1));
}

#[tokio::test]
async fn a_chosen_effort_is_sent_with_the_next_request() {
    let setup = TestSetup::new();
    setup.mock.script("main", [say("Done.")]);
    let mut client = setup.open();
    client.send(Action::SetEffort(Some("low".into())));
    client.play("main").await;
    assert_eq!(setup.last("main").body["output_config"]["effort"], "low");
}

#[tokio::test]
async fn a_background_command_shows_its_output_after_the_turn_and_can_be_stopped_alone() {
    let setup = TestSetup::unrestricted();
    let command = "until [ -e go ]; do sleep 0.01; done; echo LISTENING; echo $$ > pid; exec sleep 600";
    setup.mock.script("main", [call("Bash", json!({"command": command, "run_in_background": true})), say("Started.")]);
    let mut client = setup.played("main").await;
    std::fs::write(setup.path("go"), "").unwrap();
    let id = client.session.commands[0].id.clone();
    let delta = Delta::Output { call: id.clone(), text: "LISTENING\n".into() };
    let output = Change::Delta { agent: AgentId::main(), delta };
    client.until("the output", |client| client.changes.contains(&output)).await;
    let pid = rustix::process::Pid::from_raw(client.pid("pid").await as i32).unwrap();
    client.send(Action::StopCommand(id));
    client
        .until("its end", |client| {
            client.session.commands.is_empty() && rustix::process::test_kill_process(pid).is_err()
        })
        .await;
    assert_eq!(setup.mock.of("main").len(), 2, "the stop costs no request");
}

#[tokio::test]
async fn an_agent_that_ends_without_a_word_is_said_to_have_changed_its_files() {
    let setup = TestSetup::unrestricted();
    setup.define("brief", "maxTurns: 1");
    setup.mock.script("main", [delegate("child", "brief"), say("Done.")]);
    setup.mock.script("child", [call("Write", json!({"file_path": "new.txt", "content": "x"}))]);
    setup.played("main").await;
    assert!(results(&setup.last("main")).contains("no report, but has changed 1 file"));
}
