use serde_json::json;

use super::*;
use crate::{
    mock::{call, delegate, launch, say},
    process::is_alive,
};

const ANY: &str = "general-purpose";

fn sleeper(file: &str) -> crate::mock::Answer {
    call("Bash", json!({"command": format!("echo $$ > {file}; exec sleep 300")}))
}

#[tokio::test]
async fn a_stop_ends_the_subtree_and_its_processes_wakes_nobody_and_can_be_undone() {
    let stage = Stage::unrestricted();
    stage.mock.script("main", [launch("lead", ANY).and(launch("other", ANY))]);
    stage.mock.script("lead", [say("HALF-DONE").and(delegate("leaf", ANY)), say("FINISHED")]);
    stage.mock.script("leaf", [sleeper("pid")]).script("other", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    let pid = seat.pid("pid").await;
    seat.until_is("main", Status::Waiting).await;
    let lead = seat.agent("lead").id.clone();
    seat.send(Action::Stop(lead.clone()));
    seat.until_is("lead", Status::Stopped).await;
    assert!(!is_alive(pid, None));
    assert_eq!((seat.agent("leaf").status, seat.agent("other").status), (Status::Stopped, Status::Running));
    assert!(["Stopped 2 agents", "ended 1 process"].iter().all(|part| seat.notes().contains(part)), "{}", seat.notes());

    stage.mock.script("next", [call("SendMessage", json!({"to": lead, "message": "go on"}))]);
    seat.start("next");
    seat.until("the refusal", |seat| seat.stage.mock.of("next").len() == 2).await;
    let request = stage.last("next");
    assert!(
        request.mentions("stopped (by the user)")
            && request.mentions("HALF-DONE")
            && request.mentions("only they can resume")
    );
    assert_eq!(stage.mock.of("main").len(), 2);

    seat.send(Action::Resume(lead));
    seat.until("the report", |seat| seat.stage.last("next").mentions("FINISHED")).await;
}

#[tokio::test]
async fn an_interrupt_spares_everything_in_the_background_and_keeps_what_was_said() {
    let stage = Stage::unrestricted();
    let server = call("Bash", json!({"command": "echo $$ > server; exec sleep 300", "run_in_background": true}));
    stage.mock.script("main", [server, delegate("front", ANY)]);
    stage.mock.script("front", [launch("back", ANY), say("SO-FAR").endless()]).script("back", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    let server = seat.pid("server").await;
    seat.until_streaming("back").await;
    let streams = |change: &Change| format!("{change:?}").contains("SO-FAR");
    seat.until("the text", |seat| seat.changes.iter().any(streams)).await;
    seat.say("queued words");
    seat.send(Action::Interrupt);
    seat.until_is("main", Status::Stopped).await;
    assert_eq!((seat.agent("front").status, seat.agent("back").status), (Status::Stopped, Status::Running));
    assert!(is_alive(server, None) && seat.changes.contains(&Change::Draft("queued words".into())));
    seat.start("next");
    seat.until("the next turn", |seat| !seat.stage.mock.of("next").is_empty()).await;
    assert!(stage.last("next").mentions("SO-FAR"));
    seat.close().await;
    assert!(!is_alive(server, None));
}

#[tokio::test]
async fn a_lead_whose_child_was_stopped_says_so() {
    let stage = Stage::new();
    stage.mock.script("main", [delegate("lead", ANY)]);
    stage.mock.script("lead", [launch("leaf", ANY), say("Launched.")]).script("leaf", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_streaming("leaf").await;
    seat.until("the lead to wait", |seat| seat.agent("lead").turns() == 2).await;
    seat.send(Action::StopBackground);
    seat.settle().await;
    assert!(results(&stage.last("main")).contains("stopped (by the user)"));
    assert_eq!(stage.mock.of("lead").len(), 2);
}

#[tokio::test]
async fn a_lead_that_ends_because_its_last_child_was_stopped_wakes_nobody() {
    let stage = Stage::new();
    stage.mock.script("main", [launch("lead", ANY)]);
    stage.mock.script("lead", [launch("leaf", ANY), say("LEAD-REPORT")]).script("leaf", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    let leaf = seat.until_streaming("leaf").await;
    seat.until("both to wait", |seat| seat.agent("lead").turns() == 2 && seat.session.main().turns() == 2).await;
    seat.send(Action::Stop(leaf));
    seat.settle().await;
    assert_eq!((stage.mock.of("main").len(), seat.agent("lead").status), (2, Status::Done));
    seat.play("next").await;
    assert!(stage.last("next").mentions("LEAD-REPORT"));
}

#[tokio::test]
async fn a_stop_that_overtakes_an_ending_leaves_nothing_to_start() {
    let stage = Stage::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "echo $$ > pid; exec sleep 300"}]}]);
    stage.machine.write("~/.claude/settings.json", json!({"hooks": {"SubagentStop": hook}}).to_string());
    stage.define("short", "maxTurns: 1");
    stage.mock.script("main", [launch("child", "short")]).script("child", [call("Glob", json!({"pattern": "*"}))]);
    let mut seat = stage.open();
    seat.start("main");
    seat.pid("pid").await;
    seat.until("main to wait", |seat| seat.session.main().turns() == 2).await;
    seat.send(Action::StopBackground);
    seat.settle().await;
    assert_eq!((stage.mock.of("main").len(), seat.agent("child").status), (2, Status::Partial));
}

#[tokio::test]
async fn a_child_that_outlives_its_paused_lead_stays_paused_until_it_is_released() {
    let (stage, latch) = (Stage::new(), crate::mock::Latch::default());
    stage.mock.script("main", [delegate("lead", ANY)]).script("lead", [launch("leaf", ANY)]);
    stage.mock.script("leaf", [call("Glob", json!({"pattern": "*"})).held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    let leaf = seat.until_streaming("leaf").await;
    seat.send(Action::Pause(seat.agent("lead").id.clone()));
    seat.send(Action::Interrupt);
    seat.until_is("lead", Status::Stopped).await;
    latch.release();
    seat.until_is("leaf", Status::Paused).await;
    seat.send(Action::Release(leaf));
    seat.until_is("leaf", Status::Done).await;
}

#[tokio::test]
async fn quitting_removes_the_unchanged_worktree_of_an_agent_at_work() {
    let stage = Stage::new();
    let script = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Start";
    let spec = crate::process::Spec::new("sh", ["-c", script], stage.path(""));
    assert_eq!(crate::process::Scope::scratch(&stage.path("")).capture(spec).await.unwrap().code, Some(0));
    stage.define("apart", "isolation: worktree");
    stage.mock.script("main", [launch("child", "apart")]).script("child", [say("On.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_streaming("child").await;
    let path = PathBuf::from(&seat.agent("child").worktree.as_ref().unwrap().path);
    assert!(path.is_dir());
    seat.close().await;
    assert!(!path.exists());
}
