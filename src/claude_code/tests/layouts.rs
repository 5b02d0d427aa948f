//! Sessions that have ended, in each layout.

use std::fs;

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::session::{Cause, Content, Conversation, Entry, Mode, Origin};

fn tree_of(id: &str) -> String {
    tree(Scratch::new().read(id).session())
}

#[test]
fn inline_sidechains_are_told_apart_and_paired_with_equal_prompts_in_order() {
    assert_snapshot!(tree_of("inline"), @"
    main [main] done, 300+~30, window 200
      carts [general-purpose count carts] done, 30+~3, window 30
      orders [general-purpose count orders] done, 20+~2, window 20
    ");
}

#[test]
fn flat_files_join_their_session_and_the_parents_result_completes_the_output() {
    assert_snapshot!(tree_of("flat"), @"
    main [main] done, 300+30, window 200
      f1a70002 [internal] done, 5+5, window 5
      f1a70001 [Explore find rates] done, 30+9, window 30
    ");
}

#[test]
fn progress_lines_link_an_agent_and_their_copies_are_not_counted() {
    assert_snapshot!(tree_of("folder"), @"
    main [main] done, 150+~15, window 50
      a000001 [general-purpose fix totals] done, 30+~3, window 30
      acompact-01 [internal compaction] done, 150+~15, window 150
    ");
}

#[test]
fn nested_and_resumed_agents_and_compaction_requests_count_once() {
    let reader = Scratch::new().read("nested");
    assert_snapshot!(tree(reader.session()), @"
    main [main] done, 9100+910, window 600
      alead [reviewer audit gifts] done, 100+10, window 40
        aleaf [Explore trace refunds] done, 33+3, window 22
    ");
    let delivered: Vec<_> = agent(&reader, "alead").runs.iter().map(|run| run.returned_tokens.is_some()).collect();
    assert_eq!(delivered, [true, true]);
    let session = reader.session();
    assert_eq!((session.mode, session.prompts.len(), session.damaged_lines), (Mode::Plan, 2, 0));
    assert_eq!(*session.main().profile.tools, ["Agent"]);
    assert!(session.main().profile.window.guessed);
    assert_eq!(agent(&reader, "aleaf").files.keys().collect::<Vec<_>>(), ["/work/shop/refund.rs"]);
}

#[test]
fn end_states_are_true_whatever_the_parent_was_told() {
    assert_snapshot!(tree_of("ends"), @"
    main [main] done, 300+30, window 200
      acapped [general-purpose hit the cap] partial (turn limit), 10+1, window 10
      afailed [general-purpose meet an error] failed (API Error: Overloaded), 0+0, window 0
      astopped [general-purpose get stopped] stopped (by the user), 0+~0, window 0
      ahooked [general-purpose get hooked] stopped (loop), 20+2, window 20
    ");
}

#[test]
fn a_fork_that_repeats_its_parents_message_neither_pays_for_it_nor_spawns_itself() {
    let scratch = Scratch::new();
    let mut reader = scratch.read("forked");
    assert_snapshot!(tree(reader.session()), @"
    main [main] done, 300+30, window 200
      afork [fork check the docs] done, 110+11, window 110
    ");
    assert_eq!(agent(&reader, "afork").spawn.inherited_tokens, Some(100));
    let Entry::Begin(beginning) = &reader.transcript(&AgentId::new("afork"))[0] else { panic!("no beginning") };
    assert_eq!((beginning.cause, beginning.inherited[0].text().as_str()), (Cause::Fork, "Check the docs"));
}

#[test]
fn workflow_agents_end_by_handing_back_or_with_their_workflow() {
    assert_snapshot!(tree_of("workflow"), @"
    main [main] done, 300+30, window 200
      aw1 [workflow-subagent Review the cart] done, 10+1, window 10
      aw2 [workflow-subagent Review the till] stopped (by the user), 20+2, window 20
    ");
}

#[test]
fn without_a_process_whoever_was_at_work_was_interrupted() {
    assert_snapshot!(tree_of("unfinished"), @"
    main [main] interrupted (the process ended), 300+30, window 200
      adocs [general-purpose build docs] interrupted (the process ended), 10+1, window 10
        acharts [general-purpose draw charts] interrupted (the process ended), 0+~0, window 0
      atests [general-purpose run tests] interrupted (the process ended), 20+2, window 20
    ");
}

#[test]
fn totals_alone_give_the_same_tree_and_a_glance_the_same_title() {
    let scratch = Scratch::new();
    let mut locations = scratch.home.sessions();
    locations.sort_by_key(|location| LAYOUTS.iter().position(|id| *id == location.id.as_str()));
    assert_eq!(locations.iter().map(|location| location.id.as_str()).collect::<Vec<_>>(), LAYOUTS);
    for location in locations {
        let (mut totals, full) =
            (scratch.reader(location.id.as_str(), Detail::Totals), scratch.read(location.id.as_str()));
        totals.poll(None, LATER);
        assert_eq!(tree(totals.session()), tree(full.session()));
        let row = location.read_header().unwrap();
        assert_eq!((&row.title, row.cwd.as_str()), (&full.session().title, "/work/shop"));
    }
    assert_eq!(scratch.read("flat").session().title, "/audit taxes");
}

#[test]
fn blocks_know_their_origin_and_runs_end_in_reports() {
    let scratch = Scratch::new();
    let mut reader = scratch.read("nested");
    let outline = |entries: Vec<Entry>| {
        let row = |entry: &Entry| match entry {
            Entry::Begin(beginning) => format!("begin with {} tools\n", beginning.header.tools.len()),
            Entry::Message(message) => {
                let origins: Vec<_> = message.blocks.iter().map(|block| json!(block.origin).to_string()).collect();
                format!("{}\n", origins.join(" ").replace('"', ""))
            }
            Entry::Omitted => unreachable!("a reader loads whole transcripts"),
            Entry::Report { run, text } => format!("report {run}: {text}\n"),
            Entry::Note { text, .. } => format!("note: {text}\n"),
        };
        entries.iter().map(row).collect::<String>()
    };
    assert_snapshot!(outline(reader.transcript(&AgentId::new("alead"))), @"
    begin with 0 tools
    brief
    model
    tool
    model
    {report:{agent:aleaf,run:0}} system
    model
    report 0: Audited. <status>failed</status>
    {peer:{from:main}}
    model
    report 1: Still fine.
    ");
    let main = outline(reader.transcript(&AgentId::main()));
    assert!(
        main.starts_with("begin with 1 tools\nuser\n{memory:{path:/work/shop/CLAUDE.md}}\nmodel model\n"),
        "{main}"
    );
}

#[test]
fn totals_pass_over_a_result_only_where_it_tells_nothing() {
    let scratch = Scratch::new();
    for (tool, copy) in [("Read", json!({})), ("Agent", json!({ "agentId": "alate", "turnLimit": 3 }))] {
        let call = json!([{ "type": "tool_use", "id": tool, "name": tool, "input": {} }]);
        scratch.append("flat.jsonl", line(json!({ "type": "assistant", "message": { "id": tool, "content": call } })));
        let result = json!({ "content": [{ "type": "tool_result", "tool_use_id": tool, "content": "So." }] });
        let fields = json!({ "type": "user", "message": result, "toolUseResult": copy });
        scratch.append("flat.jsonl", line(fields));
    }
    let brief = json!({ "type": "user", "sessionId": "flat", "message": { "content": "Go." } });
    scratch.append("agent-alate.jsonl", line(brief));
    let mut totals = scratch.reader("flat", Detail::Totals);
    totals.poll(None, LATER);
    assert_eq!(tree(totals.session()), tree(scratch.read("flat").session()));
    assert_eq!(state(agent(&totals, "alate")), "partial (turn limit)");

    let result = json!({ "content": [{ "type": "tool_result", "tool_use_id": "last" }] });
    let last = json!({ "type": "user", "timestamp": "2026-04-01T00:00:00Z", "message": result });
    scratch.append("nested.jsonl", format!("{last}\n"));
    let mut totals = scratch.reader("nested", Detail::Totals);
    totals.poll(None, LATER);
    assert_eq!(totals.session().updated, 1_775_001_600_000);
}

#[test]
fn totals_notice_a_request_that_was_cut_off_long_ago() {
    let request = || line(json!({ "type": "api-request" }));
    let reply = |id| line(json!({ "type": "assistant", "message": { "id": id, "stop_reason": "tool_use" } }));
    let typed = |text| line(json!({ "type": "user", "message": { "content": text } }));
    for (middle, is_lower_bound) in [(reply("m2"), false), (typed("[Request interrupted by user]"), true)] {
        let scratch = Scratch::new();
        let lines = [typed("Go."), request(), reply("m1"), request(), middle, typed("On."), request(), reply("m3")];
        scratch.append("cut.jsonl", lines.concat());
        let mut totals = scratch.reader("cut", Detail::Totals);
        totals.poll(None, LATER);
        assert_eq!(totals.session().main().spend.is_lower_bound(), is_lower_bound);
    }
}

#[test]
fn a_compaction_begins_a_new_conversation() {
    let scratch = Scratch::new();
    let conversation = Conversation::latest(&scratch.read("folder").transcript(&AgentId::main())).unwrap();
    assert_eq!((conversation.number, &conversation.messages[0].blocks[0].origin), (1, &Origin::Summary));
}

#[test]
fn a_compaction_whose_request_is_on_no_record_makes_the_spend_a_lower_bound() {
    let scratch = Scratch::new();
    let is_lower_bound_once_compacted = |id| {
        scratch.append(format!("{id}.jsonl"), line(json!({ "type": "system", "subtype": "compact_boundary" })));
        scratch.read(id).session().main().spend.is_lower_bound()
    };
    assert_eq!(["flat", "nested"].map(is_lower_bound_once_compacted), [true, false]);
}

#[test]
fn damaged_lines_are_counted_and_shown_and_cost_nothing_else() {
    let scratch = Scratch::new();
    let whole = tree(scratch.read("nested").session());
    scratch.append("nested.jsonl", b"{\"type\":\"assistant\",\"mess\n\n\xff\x00\n[1]\n{\"type\":\"user\",");
    let mut reader = scratch.read("nested");
    assert_eq!((tree(reader.session()), reader.session().damaged_lines), (whole, 4));
    assert!(matches!(reader.transcript(&AgentId::main()).last(), Some(Entry::Note { .. })));
}

#[test]
fn a_byte_order_mark_carriage_returns_and_no_last_line_end_change_nothing() {
    let scratch = Scratch::new();
    let read = |id| {
        let reader = scratch.read(id);
        (tree(reader.session()), reader.session().damaged_lines)
    };
    let clean = LAYOUTS.map(read);
    for (path, text) in fixtures() {
        fs::write(scratch.path(path), format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(LAYOUTS.map(read), clean);
}

#[test]
fn half_a_surrogate_pair_does_not_lose_its_line() {
    let scratch = Scratch::new();
    scratch.append("cut.jsonl", r#"{"type":"user","message":{"content":"Cut \ud83d short"}}"#);
    let mut reader = scratch.read("cut");
    let Entry::Message(message) = &reader.transcript(&AgentId::main())[1] else { panic!("no message") };
    assert!(matches!(&message.blocks[0].content, Content::Text { text, .. } if text.ends_with(" short")));
}

#[test]
fn a_prompt_that_quotes_a_notice_ends_no_agent() {
    let scratch = Scratch::new();
    let quote = "What is <task-notification><task-id>atests</task-id><status>failed</status></task-notification>?";
    scratch.append("unfinished.jsonl", line(json!({ "type": "user", "message": { "content": quote } })));
    assert_eq!(state(agent(&scratch.read("unfinished"), "atests")), "interrupted (the process ended)");
}

#[test]
fn sidecars_that_name_each_other_still_make_a_tree() {
    let scratch = Scratch::new();
    for (id, parent) in [("aone", "atwo"), ("atwo", "aone")] {
        let file = format!("ends/subagents/agent-{id}");
        scratch.append(format!("{file}.jsonl"), line(json!({ "type": "user", "message": { "content": "Go." } })));
        scratch.append(format!("{file}.meta.json"), json!({ "parentAgentId": parent }).to_string());
    }
    let reader = scratch.read("ends");
    assert_eq!((agent(&reader, "aone").depth, agent(&reader, "atwo").depth), (1, 2));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lines_in_the_wrong_files_still_give_an_ended_session(
        moves in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..120),
    ) {
        let (scratch, files) = (Scratch::new(), fixtures());
        let lines: Vec<_> = files.iter().flat_map(|(_, text)| text.split_inclusive('\n')).collect();
        for (file, line) in moves {
            scratch.append(&file.get(&files).0, line.get(&lines));
        }
        for id in LAYOUTS {
            let mut reader = scratch.read(id);
            prop_assert_eq!(reader.session().at_work().len(), 0);
            for agent in reader.session().agents.clone() {
                prop_assert!(matches!(reader.transcript(&agent.id)[0], Entry::Begin(_)));
            }
        }
    }
}
