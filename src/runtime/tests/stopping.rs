use serde_json::json;

use super::*;
use crate::{
    mock::{call, delegate, launch, say},
    process::is_alive,
};

fn sleeper(file: &str) -> crate::mock::Answer {
    call("Bash", json!({"command": format!("echo $$ > {file}; exec sleep 300")}))
}

#[tokio::test]
async fn a_stop_ends_the_subtree_and_its_processes_wakes_nobody_and_can_be_undone() {
    let setup = TestSetup::unrestricted();
    setup.mock.script("main", [launch("lead", ANY).and(launch("other", ANY))]);
    setup.mock.script("lead", [say("HALF-DONE").and(delegate("leaf", ANY)), say("FINISHED")]);
    setup.mock.script("leaf", [sleeper("pid")]).script("other", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    let pid = client.pid("pid").await;
    client.until_is("main", Status::Waiting).await;
    let lead = client.agent("lead").id.clone();
    client.send(Action::Stop(lead.clone()));
    client.until_is("lead", Status::Stopped).await;
    assert!(!is_alive(pid, None));
    assert_eq!((client.agent("leaf").status, client.agent("other").status), (Status::Stopped, Status::Running));
    assert!(
        ["Stopped 2 agents", "ended 1 process"].iter().all(|part| client.notes().contains(part)),
        "{}",
        client.notes()
    );

    setup.mock.script("next", [call("SendMessage", json!({"to": lead, "message": "go on"}))]);
    client.start("next");
    client.until("the refusal", |client| client.setup.mock.of("next").len() == 2).await;
    let request = setup.last("next");
    assert!(
        request.mentions("stopped (by the user)")
            && request.mentions("HALF-DONE")
            && request.mentions("only they can resume")
    );
    assert_eq!(setup.mock.of("main").len(), 2);

    client.send(Action::Resume(lead));
    client.until("the report", |client| client.setup.last("next").mentions("FINISHED")).await;
}

#[tokio::test]
async fn an_interrupt_spares_everything_in_the_background_and_keeps_what_was_said() {
    let setup = TestSetup::unrestricted();
    let server = call("Bash", json!({"command": "echo $$ > server; exec sleep 300", "run_in_background": true}));
    setup.mock.script("main", [server, delegate("front", ANY)]);
    setup.mock.script("front", [launch("back", ANY), say("SO-FAR").endless()]).script("back", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    let server = client.pid("server").await;
    client.until_streaming("back").await;
    let streams = |change: &Change| format!("{change:?}").contains("SO-FAR");
    client.until("the text", |client| client.changes.iter().any(streams)).await;
    client.say("queued words");
    client.send(Action::Interrupt);
    client.until_is("main", Status::Stopped).await;
    assert_eq!((client.agent("front").status, client.agent("back").status), (Status::Stopped, Status::Running));
    assert!(is_alive(server, None) && client.changes.contains(&Change::Draft("queued words".into())));
    client.start("next");
    client.until("the next turn", |client| !client.setup.mock.of("next").is_empty()).await;
    assert!(setup.last("next").mentions("SO-FAR"));
    client.close().await;
    assert!(!is_alive(server, None));
}

#[tokio::test]
async fn a_lead_whose_child_was_stopped_says_so() {
    let setup = TestSetup::new();
    setup.mock.script("main", [delegate("lead", ANY)]);
    setup.mock.script("lead", [launch("leaf", ANY), say("Launched.")]).script("leaf", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    client.until_streaming("leaf").await;
    client.until("the lead to wait", |client| client.agent("lead").turns() == 2).await;
    client.send(Action::StopBackground);
    client.settle().await;
    assert!(results(&setup.last("main")).contains("stopped (by the user)"));
    assert_eq!(setup.mock.of("lead").len(), 2);
}

#[tokio::test]
async fn a_lead_that_ends_because_its_last_child_was_stopped_wakes_nobody() {
    let setup = TestSetup::new();
    setup.mock.script("main", [launch("lead", ANY)]);
    setup.mock.script("lead", [launch("leaf", ANY), say("LEAD-REPORT")]).script("leaf", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    let leaf = client.until_streaming("leaf").await;
    client
        .until("both to wait", |client| client.agent("lead").turns() == 2 && client.session.main().turns() == 2)
        .await;
    client.send(Action::Stop(leaf));
    client.settle().await;
    assert_eq!((setup.mock.of("main").len(), client.agent("lead").status), (2, Status::Done));
    client.play("next").await;
    assert!(setup.last("next").mentions("LEAD-REPORT"));
}

#[tokio::test]
async fn a_stop_that_overtakes_an_ending_leaves_nothing_to_start() {
    let setup = TestSetup::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "echo $$ > pid; exec sleep 300"}]}]);
    setup.machine.write("~/.claude/settings.json", json!({"hooks": {"SubagentStop": hook}}).to_string());
    setup.define("short", "maxTurns: 1");
    setup.mock.script("main", [launch("child", "short")]).script("child", [call("Glob", json!({"pattern": "*"}))]);
    let mut client = setup.open();
    client.start("main");
    client.pid("pid").await;
    client.until("main to wait", |client| client.session.main().turns() == 2).await;
    client.send(Action::StopBackground);
    client.settle().await;
    assert_eq!((setup.mock.of("main").len(), client.agent("child").status), (2, Status::Partial));
}

#[tokio::test]
async fn a_child_that_outlives_its_paused_lead_stays_paused_until_it_is_released() {
    let (setup, latch) = (TestSetup::new(), crate::mock::Latch::default());
    setup.mock.script("main", [delegate("lead", ANY)]).script("lead", [launch("leaf", ANY)]);
    setup.mock.script("leaf", [call("Glob", json!({"pattern": "*"})).held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    let leaf = client.until_streaming("leaf").await;
    client.send(Action::Pause(client.agent("lead").id.clone()));
    client.send(Action::Interrupt);
    client.until_is("lead", Status::Stopped).await;
    latch.release();
    client.until_is("leaf", Status::Paused).await;
    client.send(Action::Unpause(leaf));
    client.until_is("leaf", Status::Done).await;
}

#[tokio::test]
async fn quitting_removes_the_unchanged_worktree_of_an_agent_at_work() {
    let setup = TestSetup::new();
    let script = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Start";
    let spec = crate::process::Spec::new("sh", ["-c", script], setup.path(""));
    assert_eq!(crate::process::ProcessScope::scratch(&setup.path("")).capture(spec).await.unwrap().code, Some(0));
    setup.define("apart", "isolation: worktree");
    setup.mock.script("main", [launch("child", "apart")]).script("child", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    client.until_streaming("child").await;
    let path = PathBuf::from(&client.agent("child").worktree.as_ref().unwrap().path);
    assert!(path.is_dir());
    client.close().await;
    assert!(!path.exists());
}
