use serde_json::json;

use super::*;
use crate::{
    mock::{Latch, call, delegate, fail, launch, say, together},
    session::{Budget, Reason},
};

#[tokio::test]
async fn a_pause_lets_a_reply_finish_but_starts_none_of_its_calls() {
    let setup = TestSetup::unrestricted();
    let latch = Latch::default();
    setup.mock.script("main", [launch("child", ANY)]);
    setup.mock.script("child", [call("Bash", json!({"command": "touch ran"})).and(launch("leaf", ANY)).held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    let child = client.until_streaming("child").await;
    client.send(Action::Pause(child.clone()));
    client.barrier().await;
    latch.release();
    client.until_is("child", Status::Paused).await;
    assert_eq!((setup.read("ran"), client.session.agents.len()), (None, 2));
    client.send(Action::Unpause(child));
    client.settle().await;
    assert_eq!((setup.read("ran").is_some(), client.agent("leaf").status), (true, Status::Done));
}

#[tokio::test]
async fn a_pause_holds_a_retry_too() {
    let setup = TestSetup::new();
    setup.mock.route("main", |request| match request.attempt {
        0 => fail(529, "overloaded_error", "busy").header("retry-after", "3600"),
        _ => say("Through."),
    });
    let mut client = setup.open();
    client.start("main");
    let main = client.until_is("main", Status::Waiting).await;
    client.send(Action::Pause(main.clone()));
    client.until_is("main", Status::Paused).await;
    client.send(Action::Unpause(main));
    client.until_is("main", Status::Done).await;
}

#[tokio::test]
async fn a_spent_budget_pauses_the_subtree_until_it_is_raised() {
    let setup = TestSetup::new();
    setup.define("thrifty", "maxBudgetTokens: 25000");
    setup.mock.script("main", [delegate("child", "thrifty")]);
    setup.mock.script("child", (0..5).map(|n| call("Glob", json!({"pattern": format!("{n}")})).input_tokens(10_000)));
    let mut client = setup.open();
    client.start("main");
    let agent = client.until_is("child", Status::Paused).await;
    assert_eq!((setup.mock.of("child").len(), &client.agent("child").reason), (3, &Some(Reason::Budget)));
    client.send(Action::SetBudget { agent, budget: Budget { usd: Some(5.0), tokens: None } });
    client.settle().await;
    assert_eq!((setup.mock.of("child").len(), client.agent("child").status), (6, Status::Done));
}

#[tokio::test]
async fn a_turn_limit_can_be_raised_on_a_live_agent() {
    let setup = TestSetup::new();
    setup.define("short", "maxTurns: 1");
    let (latch, glob) = (Latch::default(), |n: u8| call("Glob", json!({"pattern": format!("{n}")})));
    setup
        .mock
        .script("main", [delegate("child", "short")])
        .script("child", [glob(0).held(&latch), glob(1), glob(2), glob(3)]);
    let mut client = setup.open();
    client.start("main");
    let agent = client.until_streaming("child").await;
    client.send(Action::SetTurnLimit { agent, limit: Some(3) });
    client.barrier().await;
    latch.release();
    client.settle().await;
    assert_eq!(setup.mock.of("child").len(), 3);
    assert!(results(&setup.last("main")).contains("partial (turn limit)"));
}

#[tokio::test]
async fn a_loop_is_held_until_the_user_speaks_to_it() {
    let setup = TestSetup::new();
    setup.mock.script("main", [launch("child", ANY)]).route("child", |_| call("Glob", json!({"pattern": "*"})));
    let mut client = setup.open();
    client.start("main");
    let agent = client.until_is("child", Status::Paused).await;
    assert_eq!(setup.mock.of("child").len(), 10);
    client.send(Action::Say { agent, text: "Enough [[better]]".into() });
    client.until_is("child", Status::Done).await;
}

#[tokio::test]
async fn spawns_past_the_storm_limit_wait_for_the_user() {
    let setup = TestSetup::new();
    setup.mock.script("main", [together((0..102).map(|_| delegate("leaf", "Explore")))]);
    let mut client = setup.open();
    client.start("main");
    client
        .until("a hundred to end", |client| client.session.agents.len() == 103 && client.session.at_work().len() == 3)
        .await;
    assert_eq!((setup.mock.of("leaf").len(), &client.session.agents[102].reason), (100, &Some(Reason::SpawnLimit)));
    client.send(Action::Unpause(AgentId::main()));
    client.settle().await;
    assert_eq!(setup.mock.of("leaf").len(), 102);
}

#[tokio::test]
async fn one_slot_is_enough_for_nested_agents() {
    let mut setup = TestSetup::new();
    setup.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    setup.mock.script("main", [delegate("lead", ANY).and(launch("lead", ANY))]);
    setup.mock.script("lead", [delegate("leaf", ANY).and(launch("leaf", ANY))]);
    let client = setup.played("main").await;
    assert_eq!(client.session.agents.iter().filter(|agent| agent.status == Status::Done).count(), 7);
}

#[tokio::test]
async fn a_foreground_agent_can_be_sent_to_the_background() {
    let setup = TestSetup::new();
    let latch = Latch::default();
    setup.mock.script("main", [delegate("child", ANY)]).script("child", [say("LATE-REPORT").held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    client.until_streaming("child").await;
    client.send(Action::Background);
    client.until("main to go on", |client| client.setup.mock.of("main").len() == 2).await;
    latch.release();
    client.settle().await;
    assert!(setup.last("main").mentions("LATE-REPORT"));
}

#[tokio::test]
async fn an_agent_whose_spawn_is_held_waits_with_it_until_the_user_speaks() {
    let setup = TestSetup::new();
    let wave = |size| together((0..size).map(|_| launch("leaf", "Explore")));
    setup.mock.script("main", [wave(101), wave(5)]);
    let mut client = setup.open();
    client.start("main");
    client
        .until("a hundred to end", |client| client.session.agents.len() > 101 && client.session.at_work().len() == 2)
        .await;
    assert_eq!((setup.mock.of("main").len(), &client.session.main().reason), (1, &Some(Reason::SpawnLimit)));
    client.say("Go on.");
    client.settle().await;
    assert_eq!(setup.mock.of("leaf").len(), 106);
}

#[tokio::test]
async fn a_dollar_budget_says_once_that_it_cannot_count_a_model() {
    let setup = TestSetup::new();
    setup.define("local", "model: llama\nmaxBudgetUsd: 1");
    setup.mock.script("main", [delegate("child", "local")]).script("child", [call("Glob", json!({"pattern": "*"}))]);
    assert_eq!(setup.played("main").await.notes().matches("llama has no known price").count(), 1);
}

#[tokio::test]
async fn the_budget_flag_ends_with_its_process_and_a_budget_set_by_hand_does_not() {
    let mut setup = TestSetup::new();
    setup.options.max_budget_usd = Some(1.0);
    let id = setup.played("first").await.close().await;
    setup.options.max_budget_usd = None;
    let mut client = setup.reopen(&id);
    assert_eq!(client.session.main().budget.usd, None);
    client.send(Action::SetBudget { agent: AgentId::main(), budget: Budget { usd: Some(2.0), tokens: None } });
    client.barrier().await;
    assert_eq!(setup.reopen(&client.close().await).session.main().budget.usd, Some(2.0));
}

#[tokio::test]
async fn an_unattended_run_waits_a_little_for_its_command_in_the_background() {
    let mut setup = TestSetup::unrestricted();
    setup.options.attended = false;
    let command = "until test -e go; do sleep 0.01; done; echo LATE-$((1 + 1))";
    setup.mock.script("main", [call("Bash", json!({"command": command, "run_in_background": true}))]);
    let mut client = setup.open();
    client.start("main");
    client.until("the turn to end", |client| client.session.main().turns() == 2).await;
    setup.machine.write("go", "");
    client.until_is("main", Status::Done).await;
    assert!(setup.last("main").mentions("LATE-2"));
}
