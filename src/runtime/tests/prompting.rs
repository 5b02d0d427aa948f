//! The user's prompts and commands on their way in: mentions, the queue, the effort, and background commands.

use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, call, delegate, say},
    session::{Delta, Origin},
};

/// The text of everything that was attached to the main conversation.
fn attached(seat: &Seat) -> String {
    let blocks = seat.entries[&AgentId::main()].iter().filter_map(Entry::message).flat_map(|message| &message.blocks);
    let attachments = blocks.filter(|block| matches!(block.origin, Origin::Attachment { .. }));
    attachments.filter_map(|block| block.content.as_text()).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn a_folder_attaches_its_listing_and_a_range_its_lines_but_nothing_that_is_denied() {
    let stage = Stage::new();
    stage.machine.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Read(docs/secret.md)"]}}"#);
    for path in ["docs/guide/start.md", "docs/secret.md"] {
        stage.machine.write(path, "one\ntwo\nthree\nfour\n");
    }
    stage.mock.script("main", [say("Seen.")]);
    let mut seat = stage.open();
    seat.say("Play [[main]] with @docs/, @docs/guide/start.md#L2-3 and @docs/secret.md#L1");
    seat.settle().await;
    let listing = "The user attached docs/:\nguide/\nguide/start.md";
    assert_eq!(attached(&seat), format!("{listing}\nThe user attached docs/guide/start.md#L2-3:\n2\ttwo\n3\tthree\n"));
}

#[tokio::test]
async fn a_prompt_that_is_taken_back_never_reaches_the_model() {
    let stage = Stage::new();
    let latch = Latch::default();
    stage.mock.script("main", [say("Slowly.").held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    let main = seat.until_streaming("main").await;
    seat.say("a mistake");
    seat.send(Action::TakeBack(main));
    seat.until("the draft", |seat| seat.changes.contains(&Change::Draft("a mistake".into()))).await;
    latch.release();
    seat.settle().await;
    assert_eq!((stage.mock.of("main").len(), seat.session.prompts.len()), (1, 1));
}

#[tokio::test]
async fn a_chosen_effort_is_sent_with_the_next_request() {
    let stage = Stage::new();
    stage.mock.script("main", [say("Done.")]);
    let mut seat = stage.open();
    seat.send(Action::SetEffort(Some("low".into())));
    seat.play("main").await;
    assert_eq!(stage.last("main").body["output_config"]["effort"], "low");
}

#[tokio::test]
async fn a_background_command_shows_its_output_after_the_turn_and_can_be_stopped_alone() {
    let stage = Stage::unrestricted();
    let command = "until [ -e go ]; do sleep 0.01; done; echo LISTENING; echo $$ > pid; exec sleep 600";
    stage.mock.script("main", [call("Bash", json!({"command": command, "run_in_background": true})), say("Started.")]);
    let mut seat = stage.played("main").await;
    std::fs::write(stage.path("go"), "").unwrap();
    let id = seat.session.commands[0].id.clone();
    let delta = Delta::Output { call: id.clone(), text: "LISTENING\n".into() };
    let output = Change::Delta { agent: AgentId::main(), delta };
    seat.until("the output", |seat| seat.changes.contains(&output)).await;
    let pid = rustix::process::Pid::from_raw(seat.pid("pid").await as i32).unwrap();
    seat.send(Action::StopCommand(id));
    seat.until("its end", |seat| seat.session.commands.is_empty() && rustix::process::test_kill_process(pid).is_err())
        .await;
    assert_eq!(stage.mock.of("main").len(), 2, "the stop costs no request");
}

#[tokio::test]
async fn an_agent_that_ends_without_a_word_is_said_to_have_changed_its_files() {
    let stage = Stage::unrestricted();
    stage.define("brief", "maxTurns: 1");
    stage.mock.script("main", [delegate("child", "brief"), say("Done.")]);
    stage.mock.script("child", [call("Write", json!({"file_path": "new.txt", "content": "x"}))]);
    stage.played("main").await;
    assert!(results(&stage.last("main")).contains("no report, but has changed 1 file"));
}
