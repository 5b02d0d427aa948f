//! Sessions that are being written.

use std::{collections::HashMap, fs};

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    claude_code::AgentNote,
    session::{Entry, Reason, SessionId, millis},
};

const TESTS: &str = "unfinished/subagents/agent-atests.jsonl";

fn follow(scratch: &Scratch) -> TranscriptReader {
    let mut reader = scratch.reader("unfinished", Detail::Full);
    reader.poll(Some(&process("busy", 0)), 0);
    reader
}

fn states(reader: &TranscriptReader) -> [String; 4] {
    ["main", "adocs", "acharts", "atests"].map(|id| state(agent(reader, id)))
}

#[test]
fn a_half_written_line_waits_and_then_reaches_an_open_transcript() {
    let (scratch, busy) = (Scratch::new(), process("busy", 0));
    let mut reader = follow(&scratch);
    assert_eq!(states(&reader), ["waiting (children)", "waiting (children)", "running", "running"]);
    reader.transcript(&AgentId::new("atests"));
    let message = json!({ "id": "m9", "content": "Green.", "stop_reason": "end_turn" });
    let reply = line(json!({ "type": "assistant", "message": message }));
    scratch.append(TESTS, &reply[..40]);
    assert_eq!(changes(reader.poll(Some(&busy), 0)), []);
    scratch.append(TESTS, &reply[40..]);
    let last = changes(reader.poll(Some(&busy), 0)).pop();
    let entry = Entry::Report { run: 0, text: "Green.".into() };
    assert_eq!(last, Some(Change::Entry { agent: AgentId::new("atests"), entry }));
    assert_eq!((state(agent(&reader, "atests")).as_str(), reader.session().damaged_lines), ("done", 0));
}

#[test]
fn siblings_stand_in_the_order_of_their_calls_whichever_writes_first() {
    let (scratch, busy) = (Scratch::new(), process("busy", 0));
    let mut reader = follow(&scratch);
    let names = ["aone", "atwo", "athree"];
    for name in ["athree", "aone", "atwo"] {
        let path = format!("unfinished/subagents/agent-{name}");
        scratch.append(format!("{path}.meta.json"), json!({ "toolUseId": name }).to_string());
        scratch.append(format!("{path}.jsonl"), line(json!({ "type": "user", "message": { "content": name } })));
        reader.poll(Some(&busy), 0);
        if name == "aone" {
            let calls = names.map(|id| json!({ "type": "tool_use", "id": id, "name": "Agent", "input": {} }));
            let message = json!({ "id": "m10", "content": calls });
            scratch.append("unfinished.jsonl", line(json!({ "type": "assistant", "message": message })));
        }
    }
    let session = reader.session();
    let rows: Vec<_> = session.subtree(session.main()).map(|agent| agent.id.as_str()).collect();
    assert!(rows.ends_with(&names), "{rows:?}");
}

#[test]
fn a_truncated_rewritten_or_deleted_file_has_the_session_read_anew() {
    let (scratch, busy) = (Scratch::new(), process("busy", 0));
    let mut reader = follow(&scratch);
    let text = fs::read_to_string(scratch.path(TESTS)).unwrap();
    let mut input_after = |text: Option<&str>| {
        text.map_or_else(|| fs::remove_file(scratch.path(TESTS)), |text| fs::write(scratch.path(TESTS), text)).unwrap();
        assert!(matches!(reader.poll(Some(&busy), 0), PollResult::Reset));
        reader.session().agent(&AgentId::new("atests")).map(|agent| agent.spend.usage.input_tokens)
    };
    assert_eq!(input_after(Some(&text.replace(r#""input_tokens":20"#, r#""input_tokens":2000"#))), Some(2000));
    assert_eq!(input_after(text.split_inclusive('\n').next()), Some(0));
    assert_eq!(input_after(None), None);
}

#[test]
fn an_agent_whose_file_lands_after_the_news_of_its_end_is_not_left_running() {
    let (scratch, busy) = (Scratch::new(), process("busy", 0));
    let (file, aside) = (scratch.path("ends/subagents/agent-acapped.jsonl"), scratch.path("aside"));
    fs::rename(&file, &aside).unwrap();
    let mut reader = scratch.reader("ends", Detail::Full);
    reader.poll(Some(&busy), 0);
    fs::rename(aside, file).unwrap();
    reader.poll(Some(&busy), 0);
    assert_eq!(state(agent(&reader, "acapped")), "partial (turn limit)");
}

#[test]
fn a_process_that_returns_takes_back_the_interruptions() {
    let scratch = Scratch::new();
    let mut reader = follow(&scratch);
    reader.poll(None, LATER);
    assert!(!reader.session().open && reader.session().at_work().len() == 0);
    assert!(matches!(reader.poll(Some(&process("busy", 0)), LATER), PollResult::Reset));
    assert!(reader.session().open && reader.session().at_work().len() == 4);
}

#[test]
fn a_stop_reads_stopping_for_the_whole_subtree_and_no_other() {
    let scratch = Scratch::new();
    let mut reader = follow(&scratch);
    scratch.note("adocs", AgentNote::Stop(Reason::User));
    reader.poll(Some(&process("busy", 0)), 0);
    assert_eq!(states(&reader), ["waiting (children)", "stopping (by the user)", "stopping (by the user)", "running"]);
}

#[test]
fn main_waits_for_approval_until_the_hook_says_who_does() {
    let scratch = Scratch::new();
    let mut reader = follow(&scratch);
    reader.poll(Some(&process("waiting", 0)), 0);
    assert_eq!(states(&reader)[0], "waiting (approval)");
    scratch.note("atests", AgentNote::Asking("Bash".into()));
    reader.poll(Some(&process("waiting", 0)), 0);
    assert_eq!(states(&reader), ["waiting (children)", "waiting (children)", "running", "waiting (approval)"]);
    reader.poll(Some(&process("busy", u64::MAX)), 0);
    assert_eq!(states(&reader)[3], "running");
}

#[test]
fn a_sidecar_alone_ends_an_agent_once_late_lines_have_had_their_chance() {
    let (scratch, busy) = (Scratch::new(), process("busy", 0));
    let mut reader = follow(&scratch);
    let sidecar = scratch.path(TESTS).with_extension("meta.json");
    fs::write(&sidecar, r#"{"stoppedByUser":true}"#).unwrap();
    let moment = std::time::SystemTime::now() + std::time::Duration::from_secs(1);
    fs::File::open(sidecar).unwrap().set_modified(moment).unwrap();
    let written = millis(moment);
    reader.poll(Some(&busy), written);
    assert_eq!(states(&reader)[3], "running");
    reader.poll(Some(&busy), reader.deadline().unwrap());
    assert_eq!((states(&reader)[3].as_str(), reader.deadline()), ("stopped (by the user)", None));
}

#[test]
fn a_version_with_no_process_file_runs_for_ten_minutes_after_its_last_line() {
    let scratch = Scratch::new();
    let is_open_at_once = |id| {
        let mut reader = scratch.reader(id, Detail::Totals);
        reader.poll(None, scratch.read(id).session().updated + 1);
        reader.session().open
    };
    assert_eq!(["flat", "unfinished"].map(is_open_at_once), [true, false]);
}

#[test]
fn only_a_running_process_makes_its_session_live() {
    let scratch = Scratch::new();
    let folder = scratch.home.processes_folder();
    fs::create_dir(&folder).unwrap();
    let own = std::process::id();
    for (session, pid) in [("running", own), ("killed", i32::MAX as u32)] {
        fs::write(folder.join(format!("{pid}.json")), json!({ "pid": pid, "sessionId": session }).to_string()).unwrap();
    }
    if cfg!(target_os = "linux") {
        fs::write(folder.join("1.json"), json!({ "pid": own, "sessionId": "reused", "procStart": "1" }).to_string())
            .unwrap();
    }
    let known = scratch.home.processes(&HashMap::new());
    assert_eq!(known.keys().collect::<Vec<_>>(), [&SessionId::new("running")]);
    fs::write(folder.join(format!("{own}.json")), "{\"pid\":").unwrap();
    assert_eq!(scratch.home.processes(&known), known);
}

/// Writes the lines again in the given order, polling now and then, and returns what a screen would have folded.
fn replay(id: &str, order: impl Fn(usize, &str) -> String, polls: &[bool]) -> (Session, Session) {
    let (scratch, busy) = (Scratch::new(), process("busy", 0));
    let whole = scratch.read(id).session().clone();
    let mut reader = scratch.reader(id, Detail::Full);
    let mut files = fixtures();
    files.retain(|(path, _)| path.extension().is_some_and(|ending| ending != "json"));
    let mut lines = Vec::new();
    for (number, (path, text)) in files.iter().enumerate() {
        fs::remove_file(scratch.path(path)).unwrap();
        let mut key = String::new();
        for line in text.split_inclusive('\n') {
            key = key.max(order(number, line));
            lines.push((key.clone(), path, line));
        }
    }
    lines.sort_by(|one, other| one.0.cmp(&other.0));
    let mut folded = Session::default();
    let mut poll = |process| match reader.poll(process, if process.is_some() { 0 } else { LATER }) {
        PollResult::Changes(changes) => changes.iter().for_each(|change| {
            if let Change::Record(record) = change {
                folded.apply(record);
            }
        }),
        PollResult::Reset => folded = reader.session().clone(),
    };
    for ((_, path, line), polls) in lines.into_iter().zip(polls.iter().cycle()) {
        let (start, end) = line.split_at(line.len() / 2);
        scratch.append(path, start);
        if *polls {
            poll(Some(&busy));
        }
        scratch.append(path, end);
    }
    poll(None);
    (folded, whole)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn following_a_session_gives_the_tree_that_reading_it_later_does(
        id in prop::sample::select(&LAYOUTS[..]),
        polls in prop::collection::vec(any::<bool>(), 1..20),
    ) {
        let time = |_, line: &str| line.split_once("2026-").map_or(String::new(), |(_, rest)| rest[..18].into());
        let (followed, whole) = replay(id, time, &polls);
        let rows = |session: &Session| tree(session).lines().map(String::from).collect::<std::collections::BTreeSet<_>>();
        prop_assert_eq!(rows(&followed), rows(&whole));
    }

    #[test]
    fn parents_and_bills_do_not_depend_on_which_file_is_written_first(
        id in prop::sample::select(&LAYOUTS[..]),
        ranks in prop::collection::vec(any::<u8>(), 64),
    ) {
        let (followed, whole) = replay(id, |file, _| format!("{:03}", ranks[file]), &[true]);
        for agent in &whole.agents {
            let seen = followed.agent(&agent.id).unwrap();
            prop_assert_eq!((&seen.spawn.parent, seen.spend.usage), (&agent.spawn.parent, agent.spend.usage));
        }
    }
}
