use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, call, delegate, fail, launch, say},
    session::{Budget, Reason},
};

const ANY: &str = "general-purpose";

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
async fn an_agent_whose_spawn_is_held_waits_with_it_until_the_user_speaks() {
    let stage = Stage::new();
    let wave = |size| (0..size).map(|_| launch("leaf", "Explore")).reduce(crate::mock::Answer::and).unwrap();
    stage.mock.script("main", [wave(101), wave(5)]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("a hundred to end", |seat| seat.session.agents.len() > 101 && seat.session.at_work().len() == 2).await;
    assert_eq!((stage.mock.of("main").len(), &seat.session.main().reason), (1, &Some(Reason::SpawnLimit)));
    seat.say("Go on.");
    seat.settle().await;
    assert_eq!(stage.mock.of("leaf").len(), 106);
}

#[tokio::test]
async fn a_dollar_budget_says_once_that_it_cannot_count_a_model() {
    let stage = Stage::new();
    stage.define("local", "model: llama\nmaxBudgetUsd: 1");
    stage.mock.script("main", [delegate("child", "local")]).script("child", [call("Glob", json!({"pattern": "*"}))]);
    assert_eq!(stage.played("main").await.notes().matches("llama has no known price").count(), 1);
}

#[tokio::test]
async fn the_budget_flag_ends_with_its_process_and_a_budget_set_by_hand_does_not() {
    let mut stage = Stage::new();
    stage.options.max_budget_usd = Some(1.0);
    let id = stage.played("first").await.close().await;
    stage.options.max_budget_usd = None;
    let mut seat = stage.reopen(&id);
    assert_eq!(seat.session.main().budget.usd, None);
    seat.send(Action::SetBudget { agent: AgentId::main(), budget: Budget { usd: Some(2.0), tokens: None } });
    seat.barrier().await;
    assert_eq!(stage.reopen(&seat.close().await).session.main().budget.usd, Some(2.0));
}

#[tokio::test]
async fn an_unattended_run_waits_a_little_for_its_command_in_the_background() {
    let mut stage = Stage::unrestricted();
    stage.options.attended = false;
    let command = "until test -e go; do sleep 0.01; done; echo LATE-$((1 + 1))";
    stage.mock.script("main", [call("Bash", json!({"command": command, "run_in_background": true}))]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("the turn to end", |seat| seat.session.main().turns() == 2).await;
    stage.machine.write("go", "");
    seat.until_is("main", Status::Done).await;
    assert!(stage.last("main").mentions("LATE-2"));
}
