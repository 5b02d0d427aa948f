//! Writing a journal, also when the disk or the process fails.

use super::*;

#[test]
fn an_unused_session_leaves_nothing() {
    let (_folder, store, id) = scratch();
    store.create(&id).flush().unwrap();
    store.create(&id).record(&story("/")[0]);
    assert!(!store.root.exists() && matches!(store.reopen(&id), Err(OpenError::Missing)));
}

#[tokio::test]
async fn everything_saved_is_private() {
    let (folder, store, id) = scratch();
    let mut journal = saved(&store, &id, "/");
    journal.entry(&AgentId::new("../child"), &said("Hi"));
    journal.flush().unwrap();
    let _actions = journal.listen().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    journal.checkpoints().before_write(0, &folder.path().join("file")).unwrap();
    store.pin(&id, true).unwrap();
    store.remember("Hi").unwrap();
    let entries: Vec<_> = ignore::WalkBuilder::new(&store.root).standard_filters(false).build().flatten().collect();
    assert!(entries.iter().any(|entry| entry.path().ends_with("subagents/___child.jsonl")));
    for entry in entries {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
}

#[test]
fn a_session_has_one_writer_whom_a_probe_does_not_turn_away() {
    let (_folder, store, id) = scratch();
    let journal = saved(&store, &id, "/");
    assert!(store.is_live(&id) && matches!(store.reopen(&id), Err(OpenError::Busy)));
    assert!(matches!(store.delete(&id), Err(OpenError::Busy)));
    drop(journal);
    assert!(!store.is_live(&id));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..200).for_each(|_| drop(store.reopen(&id).unwrap())));
        while !writer.is_finished() {
            store.is_live(&id);
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (_folder, store, id) = scratch();
    drop(saved(&store, &id, "/"));
    let path = events::path(&store.folder(&id));
    append(&path, "{\"format\":3,\"novel\":true}\n{\"torn");
    let before = fs::read(&path).unwrap();
    assert!(
        matches!(store.reopen(&id), Err(OpenError::Newer))
            && matches!(store.follow(&id).records(), Err(OpenError::Newer))
    );
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_damaged_line_is_counted_and_skipped() {
    let (_folder, store, id) = scratch();
    drop(saved(&store, &id, "/"));
    append(&events::path(&store.folder(&id)), "\0\0\n\r\n");
    assert_eq!(
        store.follow(&id).records().unwrap(),
        [story("/"), vec![record("main", Event::Damaged { lines: 1 })]].concat()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_journal_cut_at_any_byte_folds_to_a_valid_session_and_takes_more(cut: prop::sample::Index) {
        let (_folder, store, id) = scratch();
        let (main, entries) = (AgentId::main(), [begin(None), said("Größe"), said(&"long ".repeat(300))]);
        let mut journal = saved(&store, &id, "/");
        for entry in entries.iter() { journal.entry(&main, entry); }
        journal.flush().unwrap();
        drop(journal);
        let [records_left, entries_left] = ["events.jsonl", "main.jsonl"].map(|name| {
            let path = store.folder(&id).join(name);
            let bytes = fs::read(&path).unwrap();
            let left = &bytes[..cut.index(bytes.len() + 1)];
            fs::write(&path, left).unwrap();
            memchr::memchr_iter(b'\n', left).count()
        });

        let (mut journal, _) = store.reopen(&id).unwrap();
        let mut records = store.follow(&id).records().unwrap();
        prop_assert_eq!(&records[..], &story("/")[..records_left]);
        let closing = Session::fold(&records).abandonment();
        for record in closing.iter() { journal.record(record); }
        journal.entry(&main, &said("Later"));
        journal.flush().unwrap();
        records.extend(closing);
        prop_assert_eq!(&store.follow(&id).records().unwrap(), &records);
        prop_assert_eq!(store.follow(&id).transcript(&main).unwrap(), [&entries[..entries_left], &[said("Later")]].concat());

        let (session, mut total) = (Session::fold(&records), Spend::default());
        for agent in session.agents.iter() { total.add(&agent.spend); }
        prop_assert_eq!((session.main().subtree, session.at_work().len(), session.open), (total, 0, false));
        prop_assert_eq!(session.subtree(session.main()).count(), session.agents.len());
    }
}

#[test]
fn what_cannot_be_written_stays_readable_and_is_written_later_bodies_first() {
    let (_folder, store, id) = scratch();
    let (mut journal, child) = (saved(&store, &id, "/"), AgentId::new("child"));
    let obstacle = store.folder(&id).join("subagents");
    fs::write(&obstacle, "").unwrap();
    journal.entry(&child, &said("Paid for"));
    journal.record(&record("child", Event::Alive));
    assert!(journal.flush().is_err());
    assert_eq!(store.follow(&id).records().unwrap(), story("/"));
    assert_eq!(journal.transcript(&child).unwrap().entries().unwrap(), [said("Paid for")]);
    let held = journal.records_reader()().unwrap();
    assert_eq!(held.len(), story("/").len() + 1);

    fs::remove_file(obstacle).unwrap();
    journal.flush().unwrap();
    assert_eq!(
        (store.follow(&id).records().unwrap(), store.follow(&id).transcript(&child).unwrap()),
        (held, vec![said("Paid for")])
    );
}

#[test]
fn a_session_that_is_deleted_while_it_runs_is_not_saved_in_part() {
    let (_folder, store, id) = scratch();
    let mut journal = saved(&store, &id, "/");
    fs::remove_dir_all(&store.root).unwrap();
    journal.entry(&AgentId::main(), &said("Later"));
    assert!(matches!(journal.flush(), Err(journal::SaveError::Deleted)) && !store.root.exists());
}

#[test]
fn a_reader_sees_the_journal_as_it_was_when_it_was_made() {
    let (_folder, store, id) = scratch();
    let (mut journal, main) = (saved(&store, &id, "/"), AgentId::main());
    journal.entry(&main, &said("Early"));
    let (transcript, records) = (journal.transcript(&main).unwrap(), journal.records_reader());
    journal.entry(&main, &said("Late"));
    journal.record(&record("main", Event::Alive));
    journal.flush().unwrap();
    assert_eq!((transcript.entries().unwrap(), records().unwrap()), (vec![said("Early")], story("/")));
}

#[test]
fn an_error_of_the_system_is_told_once() {
    let error = anyhow::Error::from(OpenError::from(io::Error::from_raw_os_error(28)));
    assert_eq!(format!("{error:#}").matches("os error").count(), 1);
}
