use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, call, delegate, fail, launch, say},
    process::is_alive,
    session::{Budget, Reason},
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
    assert!(seat.notes().contains("Stopped 2 agents and 1 process"), "{}", seat.notes());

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
async fn a_pause_lets_a_reply_finish_but_starts_none_of_its_calls() {
    let stage = Stage::unrestricted();
    let latch = Latch::default();
    stage.mock.script("main", [launch("child", ANY)]);
    stage.mock.script("child", [call("Bash", json!({"command": "touch ran"})).and(launch("leaf", ANY)).held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    let child = seat.until_streaming("child").await;
    seat.send(Action::Pause(child.clone()));
    seat.barrier().await;
    latch.release();
    seat.until_is("child", Status::Paused).await;
    assert_eq!((stage.read("ran"), seat.session.agents.len()), (None, 2));
    seat.send(Action::Release(child));
    seat.settle().await;
    assert_eq!((stage.read("ran").is_some(), seat.agent("leaf").status), (true, Status::Done));
}

#[tokio::test]
async fn a_pause_holds_a_retry_too() {
    let stage = Stage::new();
    stage.mock.route("main", |request| match request.attempt {
        0 => fail(529, "overloaded_error", "busy").header("retry-after", "3600"),
        _ => say("Through."),
    });
    let mut seat = stage.open();
    seat.start("main");
    let main = seat.until_is("main", Status::Waiting).await;
    seat.send(Action::Pause(main.clone()));
    seat.until_is("main", Status::Paused).await;
    seat.send(Action::Release(main));
    seat.until_is("main", Status::Done).await;
}

#[tokio::test]
async fn a_spent_budget_pauses_the_subtree_until_it_is_raised() {
    let stage = Stage::new();
    stage.define("thrifty", "maxBudgetTokens: 25000");
    stage.mock.script("main", [delegate("child", "thrifty")]);
    stage.mock.script("child", (0..5).map(|n| call("Glob", json!({"pattern": format!("{n}")})).input_tokens(10_000)));
    let mut seat = stage.open();
    seat.start("main");
    let agent = seat.until_is("child", Status::Paused).await;
    assert_eq!((stage.mock.of("child").len(), &seat.agent("child").reason), (3, &Some(Reason::Budget)));
    seat.send(Action::SetBudget { agent, budget: Budget { usd: Some(5.0), tokens: None } });
    seat.settle().await;
    assert_eq!((stage.mock.of("child").len(), seat.agent("child").status), (6, Status::Done));
}

#[tokio::test]
async fn a_turn_limit_can_be_raised_on_a_live_agent() {
    let stage = Stage::new();
    stage.define("short", "maxTurns: 1");
    let (latch, glob) = (Latch::default(), |n: u8| call("Glob", json!({"pattern": format!("{n}")})));
    stage
        .mock
        .script("main", [delegate("child", "short")])
        .script("child", [glob(0).held(&latch), glob(1), glob(2), glob(3)]);
    let mut seat = stage.open();
    seat.start("main");
    let agent = seat.until_streaming("child").await;
    seat.send(Action::SetTurnLimit { agent, limit: Some(3) });
    seat.barrier().await;
    latch.release();
    seat.settle().await;
    assert_eq!(stage.mock.of("child").len(), 3);
    assert!(results(&stage.last("main")).contains("partial (turn limit)"));
}

#[tokio::test]
async fn a_loop_is_held_until_the_user_speaks_to_it() {
    let stage = Stage::new();
    stage.mock.script("main", [launch("child", ANY)]).route("child", |_| call("Glob", json!({"pattern": "*"})));
    let mut seat = stage.open();
    seat.start("main");
    let agent = seat.until_is("child", Status::Paused).await;
    assert_eq!(stage.mock.of("child").len(), 10);
    seat.send(Action::Say { agent, text: "Enough [[better]]".into() });
    seat.until_is("child", Status::Done).await;
}

#[tokio::test]
async fn spawns_past_the_storm_limit_wait_for_the_user() {
    let stage = Stage::new();
    stage
        .mock
        .script("main", [(0..102).map(|_| delegate("leaf", "Explore")).reduce(crate::mock::Answer::and).unwrap()]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("a hundred to end", |seat| seat.session.agents.len() == 103 && seat.session.at_work().len() == 3).await;
    assert_eq!((stage.mock.of("leaf").len(), &seat.session.agents[102].reason), (100, &Some(Reason::SpawnLimit)));
    seat.send(Action::Release(AgentId::main()));
    seat.settle().await;
    assert_eq!(stage.mock.of("leaf").len(), 102);
}

#[tokio::test]
async fn one_slot_is_enough_for_nested_agents() {
    let mut stage = Stage::new();
    stage.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    stage.mock.script("main", [delegate("lead", ANY).and(launch("lead", ANY))]);
    stage.mock.script("lead", [delegate("leaf", ANY).and(launch("leaf", ANY))]);
    let seat = stage.played("main").await;
    assert_eq!(seat.session.agents.iter().filter(|agent| agent.status == Status::Done).count(), 7);
}

#[tokio::test]
async fn a_foreground_agent_can_be_sent_to_the_background() {
    let stage = Stage::new();
    let latch = Latch::default();
    stage.mock.script("main", [delegate("child", ANY)]).script("child", [say("LATE-REPORT").held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_streaming("child").await;
    seat.send(Action::Background);
    seat.until("main to go on", |seat| seat.stage.mock.of("main").len() == 2).await;
    latch.release();
    seat.settle().await;
    assert!(stage.last("main").mentions("LATE-REPORT"));
}

#[tokio::test]
async fn a_panic_fails_one_agent_and_spares_its_sibling() {
    let stage = Stage::new();
    let latch = Latch::default();
    stage.mock.script("main", [delegate("doomed", ANY).and(delegate("sibling", ANY))]);
    stage.mock.script("doomed", [say("On.").endless()]).script("sibling", [say("SIBLING-REPORT").held(&latch)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_streaming("doomed").await;
    let news = super::super::supervisor::News::Panicked("index out of bounds".into());
    let signal = super::super::supervisor::Signal::Job { index: 1, epoch: 0, news };
    assert!(seat.host.sessions[&seat.id].mailbox.send(signal).is_ok());
    seat.until_is("doomed", Status::Failed).await;
    latch.release();
    seat.settle().await;
    assert!(stage.last("main").mentions("index out of bounds") && stage.last("main").mentions("SIBLING-REPORT"));
}
