//! Random spawns, forks, stops, pauses, failures, resumes and restarts, and what must hold whatever they were.

use std::{collections::HashSet, sync::Mutex};

use futures::StreamExt;
use serde_json::json;

use super::*;
use crate::{
    mock::{self, call, delegate, fail, launch, say},
    session::{Budget, Conversation, Event, Origin, Reason, guard},
    store::Store,
};

const SLOTS: usize = 3;
/// The job that sends a request for this model panics.
const DOOMED_MODEL: &str = "doomed-model";

fn random_answer(random: &mut fastrand::Rng, has_team: bool) -> mock::Answer {
    let name = format!("n{}", random.u8(..3));
    let named = json!({"description": "job chaos", "prompt": "[[chaos]]", "name": name});
    let message = |to: &str| call("SendMessage", json!({"to": to, "message": "[[chaos]]"}));
    let sibling = |name: &str| call("Agent", json!({"description": "job chaos", "prompt": "[[chaos]]", "name": name}));
    let task = random.u8(1..4).to_string();
    let mark = |status: &str| call("TaskUpdate", json!({"taskId": task, "status": status}));
    let answer = match random.u8(..if has_team { 32 } else { 24 }) {
        0..2 => delegate("chaos", "general-purpose").and(launch("chaos", "Explore")),
        2..4 => launch("chaos", "general-purpose"),
        4 => delegate("chaos", "fork"),
        5 => call("Agent", named),
        6 => message(&name),
        7 => call("TaskStop", json!({"task_id": name})),
        8 => call("Bash", json!({"command": "touch asked"})).and(call("Glob", json!({"pattern": "*"}))),
        9 => fail(400, "invalid_request_error", "random failure"),
        10 => say("Cut").stop_reason("max_tokens"),
        11..13 => say("Never ending.").endless(),
        13 => sibling("n0").and(sibling("n1")),
        14..16 => message("n0").and(message("n1")),
        16 => call("Agent", json!({"description": "job chaos", "prompt": "[[chaos]]", "model": DOOMED_MODEL})),
        24..26 => call("TaskCreate", json!({"subject": "Work", "description": "[[chaos]]"})).and(sibling(&name)),
        26..29 => mark("in_progress"),
        29 => mark(["completed", "pending", "deleted"][random.usize(..3)]),
        30 => call("TaskUpdate", json!({"taskId": task, "owner": name, "addBlockedBy": [random.u8(1..4)]})),
        _ => say("Done."),
    };
    match random.u8(..6) {
        0 => answer.with_call_id("call_0"),
        1 => answer.with_call_id(""),
        _ => answer,
    }
}

fn random_action(random: &mut fastrand::Rng, session: &Session) -> Action {
    let agent = session.agents[random.usize(..session.agents.len())].id.clone();
    let question = session.questions.first().map_or(0, |pending| pending.id);
    match random.u8(..21) {
        0..3 => Action::Say { agent: AgentId::main(), text: "[[chaos]]".into() },
        3 => Action::Say { agent, text: "[[chaos]]".into() },
        4 => Action::Fork("[[chaos]]".into()),
        5..7 => Action::Stop(agent),
        7 => Action::Interrupt,
        8 => Action::StopBackground,
        9 => Action::Pause(agent),
        10..12 => Action::Unpause(AgentId::main()),
        12..14 => Action::Resume(agent),
        14 => Action::Background,
        15 => Action::Answer { id: question, answer: Answer::Allow },
        16 => Action::Answer { id: question, answer: Answer::Deny { reason: None } },
        17 => Action::Compact { agent, focus: None },
        18 => Action::Clear,
        19 => Action::Rewind {
            prompt: random.usize(..=session.prompts.len()),
            conversation: true,
            files: true,
            overwrite: true,
        },
        _ => Action::SetBudget { agent, budget: Budget { usd: None, tokens: random.bool().then_some(30_000) } },
    }
}

/// The mock checks the rest: that every call has exactly one result, in the next message.
fn check(setup: &TestSetup, id: &SessionId, seen: &Session) -> Vec<Record> {
    let mut saved = Store::new(&setup.machine.environment.data_dir).follow(id);
    let records = saved.records().unwrap();
    let mut session = Session::default();
    let is_free = |session: &Session, agent: &Agent| {
        session.pause_on(agent).is_none() && guard::spent_budget(session, agent).is_none()
    };
    // A request's record can queue behind a pause, so a request that was due before the pause may be recorded after it.
    let mut was_due = HashSet::new();
    for record in &records {
        let before = session.agent(&record.agent).map(|agent| (agent.status, agent.reason.clone()));
        match (&record.event, before) {
            (Event::Status { status, .. }, Some((was, _))) if status.is_end() && !record.agent.is_main() => {
                // An interrupted teammate keeps its tasks, so it can still be stopped.
                let is_teammate = session.agent(&record.agent).is_some_and(|agent| agent.spawn.teammate);
                let is_dismissal = is_teammate && was == Status::Interrupted && *status == Status::Stopped;
                assert!(!was.is_end() || is_dismissal, "a run ended twice: {record:?}");
            }
            (Event::Requested { .. } | Event::Called(_), Some((was, reason))) => {
                assert!(!was.is_end() && was != Status::Stopping, "work after the end: {record:?}");
                assert!(reason != Some(Reason::Idle), "work while idle: {record:?}");
            }
            _ => {}
        }
        if let Some(agent) = session.agent(&record.agent) {
            match &record.event {
                Event::Requested { .. } => assert!(was_due.remove(&agent.index) || is_free(&session, agent)),
                Event::Status { status, .. } if *status == Status::Paused || record.event.ends_run() => {
                    let is_between_runs =
                        agent.is_idle() || agent.spawn.teammate && agent.status == Status::Interrupted;
                    assert!(*status != Status::Stopped || agent.status == Status::Stopping || is_between_runs);
                    let mut own = session.tasks.open().filter(|task| task.is_owned_by(agent.address()));
                    let is_dismissed = agent.spawn.teammate && matches!(status, Status::Stopped | Status::Failed);
                    assert!(!is_dismissed || own.next().is_none(), "a task was not freed: {record:?}");
                    was_due.remove(&agent.index);
                }
                Event::Billed(_) | Event::Called(_) => _ = was_due.remove(&agent.index),
                _ => {}
            }
        }
        session.apply(record);
        let is_due = |agent: &&Agent| agent.open_calls.is_empty() && is_free(&session, agent);
        was_due.extend(session.at_work().filter(is_due).map(|agent| agent.index));
        assert!(session.at_work().filter(|agent| agent.index != 0 && agent.status == Status::Running).count() <= SLOTS);
    }
    let tree = |session: &Session| -> Vec<_> {
        session.agents.iter().map(|agent| (agent.id.clone(), agent.status, agent.spend)).collect()
    };
    assert_eq!(tree(&session), tree(seen), "the journal and the screen disagree");
    assert!(session.questions.is_empty());
    for agent in &session.agents {
        let entries = saved.transcript(&agent.id).unwrap();
        assert!(agent.depth <= 3 && Conversation::latest(&entries).is_none_or(|latest| latest.open_calls().is_empty()));
        assert!(
            !matches!(&agent.reason, Some(Reason::Error(error)) if error.contains("fault in brood") && !error.contains(faults::PANIC))
        );
        let origins: Vec<_> = entries
            .iter()
            .filter_map(Entry::message)
            .flat_map(|message| &message.blocks)
            .map(|block| &block.origin)
            .collect();
        for child in agent.children.iter().map(|&child| &session.agents[child]) {
            for run in 0..child.runs.len() {
                let report = Origin::Report { agent: child.id.clone(), run };
                assert_eq!(
                    origins.iter().filter(|origin| ***origin == report).count(),
                    1,
                    "{report:?} to {}",
                    agent.id
                );
            }
        }
    }
    records
}

async fn play(seed: u64) -> Vec<Record> {
    let mut setup = TestSetup::new();
    setup.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", &SLOTS.to_string());
    let has_team = seed % 3 == 2;
    setup.set("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", &has_team.to_string());
    for script in ["chaos", ""] {
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        setup.mock.route(script, move |_| random_answer(&mut random.lock().unwrap(), has_team));
    }
    let mut random = fastrand::Rng::with_seed(seed + 1_000);
    let mut client = setup.open();
    client.start("chaos");
    for _ in 0..60 {
        if random.u8(..40) == 0 {
            client.barrier().await;
            client = setup.reopen(&client.close().await);
        }
        client.send(random_action(&mut random, &client.session));
        // Some actions come in a burst, some in the middle of a step, and some once every request has its answer.
        let patience = random.u8(..3);
        if patience > 0 {
            client.barrier().await;
        }
        if patience > 1 {
            let count = client.records.len();
            client
                .until("a lull", |client| {
                    let moves = |agent: &Agent| agent.status == Status::Running && !client.is_streaming(agent);
                    client.records.len() > count + 30 || !client.session.at_work().any(moves)
                })
                .await;
        }
    }
    client.barrier().await;
    let waits_for_others = |agent: &Agent| agent.reason == Some(Reason::Children);
    let is_stuck = |session: &Session| session.at_work().len() > 0 && session.at_work().all(waits_for_others);
    client.until("agents not to wait for each other", |client| !is_stuck(&client.session)).await;
    let began = std::time::Instant::now();
    while client.session.at_work().len() > 0 {
        assert!(began.elapsed() < PATIENCE, "gave up stopping the agents");
        client.send(Action::Stop(AgentId::main()));
        client.barrier().await;
    }
    // A /clear that was stopped at once leaves no conversation, so reports wait for a prompt or a restart.
    let mut own = client.records.iter().filter(|record| record.agent.is_main()).map(|record| &record.event);
    let last = own.rfind(|event| matches!(event, Event::WindowReset { .. } | Event::Requested { .. }));
    if last == Some(&Event::WindowReset { tokens: 0 }) {
        client = setup.reopen(&client.close().await);
        client.barrier().await;
    }
    let seen = client.session.clone();
    check(&setup, &client.close().await, &seen)
}

/// `CHAOS_SEEDS=500` tries more.
#[tokio::test]
async fn whatever_happens_every_run_ends_once_and_every_report_arrives_once() {
    let _planted = faults::panic_on_log_line(|line| line.contains(DOOMED_MODEL));
    let seeds = std::env::var("CHAOS_SEEDS").map_or(15, |seeds| seeds.parse().unwrap());
    let records = futures::stream::iter(0..seeds).map(play).buffer_unordered(6).concat().await;
    let seen = serde_json::to_string(&records).unwrap();
    // Timing decides part of a run, so this makes sure that the runs were eventful.
    for word in [
        "done",
        "failed",
        "stopped",
        "interrupted",
        "paused",
        "children",
        "fork",
        "called",
        "delivered",
        "messaged",
        "idle",
        "task_set",
    ] {
        assert!(seen.contains(&format!("\"{word}\"")), "nothing came to `{word}`");
    }
}
