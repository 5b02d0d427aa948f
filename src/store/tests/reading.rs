//! Following a journal, and reading parts of a transcript.

use super::*;
use crate::session::{Content, ResultContent, ToolResult};

#[test]
fn a_fork_of_a_rewound_conversation_inherits_through_both() {
    let (_folder, store, id) = scratch();
    for mut journal in [store.create(&id), Journal::in_memory()] {
        let main = [begin(None), said("1"), said("undone"), begin(Some(("main", 0, 1))), said("2"), said("after")];
        for entry in main.iter() {
            journal.entry(&AgentId::main(), entry);
        }
        journal.flush().unwrap();
        for entry in &[begin(Some(("main", 1, 2))), said("3")] {
            journal.entry(&AgentId::new("fork"), entry);
        }
        assert_eq!(texts(&journal.transcript(&AgentId::new("fork")).unwrap().entries().unwrap()), ["1", "2", "3"]);

        journal.entry(&AgentId::new("hen"), &begin(Some(("egg", 0, 1))));
        journal.entry(&AgentId::new("egg"), &begin(Some(("hen", 0, 1))));
        assert!(texts(&journal.transcript(&AgentId::new("hen")).unwrap().entries().unwrap()).is_empty());
    }
}

#[test]
fn a_follower_gets_each_whole_line_once() {
    let (_folder, store, id) = scratch();
    let (mut journal, mut follower, main) = (saved(&store, &id, "/"), store.follow(&id), AgentId::main());
    assert_eq!((follower.records().unwrap(), follower.transcript(&main).unwrap()), (story("/"), vec![]));
    let mut entries = Vec::new();
    for batch in [[begin(None), said("1")], [begin(Some(("main", 0, 1))), said("2")], [said("3"), said("4")]] {
        for entry in batch.iter() {
            journal.entry(&main, entry);
        }
        journal.record(&record("main", Event::Alive));
        journal.flush().unwrap();
        append(&events::path(&store.folder(&id)), "{\"half");
        assert_eq!(follower.records().unwrap(), [record("main", Event::Alive)]);
        entries.extend(follower.entries().unwrap().into_iter().map(|(_, entry)| entry));
    }
    assert_eq!(entries, journal.transcript(&main).unwrap().entries().unwrap());
    assert_eq!(texts(&entries), ["1", "2", "3", "4"]);

    follower.unfollow(&main);
    journal.entry(&main, &said("5"));
    journal.flush().unwrap();
    assert_eq!(follower.entries().unwrap(), []);
}

#[test]
fn a_long_transcript_is_loaded_from_its_end_with_what_the_latest_conversation_inherits() {
    let (_folder, store, id) = scratch();
    let (mut journal, main) = (saved(&store, &id, "/"), AgentId::main());
    journal.entry(&main, &begin(None));
    for number in 0..5_000 {
        journal.entry(&main, &said(&number.to_string()));
    }
    journal.flush().unwrap();
    journal.entry(&main, &begin(Some(("main", 0, 2))));
    journal.entry(&main, &said("Not flushed"));
    let transcript = journal.transcript(&main).unwrap();
    let (all, recent) = (transcript.entries().unwrap(), transcript.recent_entries(10).unwrap());
    assert_eq!(recent[0], Entry::Omitted);
    assert!((400..2_000).contains(&recent.len()) && all.ends_with(&recent[1..]), "{}", recent.len());
    assert_eq!(texts(&recent), ["0", "1", "Not flushed"]);
    assert_eq!(transcript.recent_entries(u64::MAX).unwrap(), all);
}

#[test]
fn the_end_of_a_transcript_reaches_back_past_any_number_of_results() {
    let (mut journal, main) = (Journal::in_memory(), AgentId::main());
    journal.entry(&main, &said("The calls"));
    for call in 0..2_000 {
        let content = ResultContent::Text("done".into());
        let result = ToolResult { tool_use_id: call.to_string(), content, is_error: false };
        let block = Block { origin: Origin::Model, content: Content::ToolResult(result) };
        journal.entry(&main, &Entry::Message(Message::user(0, vec![block]).into()));
    }
    assert_eq!(journal.transcript(&main).unwrap().recent_entries(10).unwrap().len(), 2_001);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_latest_conversation_read_alone_is_that_of_the_whole_transcript(
        steps in prop::collection::vec((0..6, 0..4_usize, 0..5_usize), 0..30),
    ) {
        let (mut journal, main) = (Journal::in_memory(), AgentId::main());
        let mut conversations = 0;
        for (number, (kind, base, length)) in steps.into_iter().enumerate() {
            let mut entry = match kind {
                0 if base < conversations => begin(Some(("main", base, length))),
                0..=2 => begin(None),
                _ => said(&number.to_string()),
            };
            if let Entry::Begin(beginning) = &mut entry {
                conversations += 1;
                if kind == 2 {
                    Arc::make_mut(beginning).cause = Cause::Compaction;
                }
            }
            journal.entry(&main, &entry);
        }
        let transcript = journal.transcript(&main).unwrap();
        prop_assert_eq!(transcript.latest_conversation().unwrap(), Conversation::latest(&transcript.entries().unwrap()));
    }
}
