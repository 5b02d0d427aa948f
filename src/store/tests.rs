//! The store on a real file system.

use std::{os::unix::fs::PermissionsExt, sync::Arc};

use futures::StreamExt;
use proptest::prelude::*;
use pulldown_cmark::{Event as Markup, Parser, Tag};
use tempfile::TempDir;

use super::*;
use crate::{
    protocol::Action,
    session::{
        AgentId, Base, Beginning, Bill, Block, Cause, Conversation, Entry, Event, Message, Origin, Record, Session,
        SessionInfo, Spawn, Spend, Status, Usage,
    },
};

fn scratch() -> (TempDir, Store, SessionId) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path().join("data"));
    (folder, store, SessionId::new("one"))
}

fn record(agent: &str, event: Event) -> Record {
    Record { at: 1, agent: AgentId::new(agent), event }
}

/// Main has a child and a grandchild, each billed twice for one request.
fn story(cwd: &str) -> Vec<Record> {
    let mut records = vec![
        record("main", Event::Opened(SessionInfo { cwd: cwd.into(), ..SessionInfo::default() })),
        record("main", Event::Prompted { excerpt: "Größe 🐣".into(), before: None }),
    ];
    for (agent, parent) in [("child", "main"), ("grandchild", "child")] {
        let bill = |output_tokens| Bill { usage: Usage { output_tokens, ..Usage::default() }, ..Bill::default() };
        let spawn = Spawn { parent: AgentId::new(parent), ..Spawn::default() };
        let events =
            [Event::Spawned(spawn), Event::Billed(bill(1)), Event::Billed(bill(9)), Event::status(Status::Done, None)];
        records.extend(events.map(|event| record(agent, event)));
    }
    records
}

fn saved(store: &Store, id: &SessionId, cwd: &str) -> Journal {
    let mut journal = store.create(id);
    for record in story(cwd).iter() {
        journal.record(record);
    }
    journal.flush().unwrap();
    journal
}

fn said(text: &str) -> Entry {
    Entry::Message(Message::user(1, vec![Block::text(Origin::User, text)]).into())
}

fn begin(base: Option<(&str, usize, usize)>) -> Entry {
    let base = base.map(|(agent, conversation, length)| Base { agent: AgentId::new(agent), conversation, length });
    Entry::Begin(Arc::new(Beginning { cause: Cause::Start, header: Arc::default(), base, inherited: Vec::new() }))
}

fn texts(entries: &[Entry]) -> Vec<String> {
    Conversation::latest(entries).unwrap().messages.iter().map(|message| message.text()).collect()
}

fn append(path: &Path, text: &str) {
    io::Write::write_all(&mut File::options().append(true).open(path).unwrap(), text.as_bytes()).unwrap();
}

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

#[tokio::test]
async fn another_terminal_can_stop_agents_but_not_start_work() {
    let (_folder, store, id) = scratch();
    let (journal, stop, shell) = (saved(&store, &id, "/"), Action::Stop(AgentId::main()), Action::Shell("ls".into()));
    let mut actions = journal.listen().unwrap();
    assert!(store.send(&id, &shell).is_err());
    append(&store.folder(&id).join("control"), &format!("noise\n{}\n", serde_json::json!(shell)));
    for action in [stop.clone(), Action::StopSubagents] {
        store.send(&id, &action).unwrap();
        assert_eq!(actions.next().await, Some(action));
    }
    assert_eq!(store.send(&SessionId::new("other"), &stop).unwrap_err().kind(), io::ErrorKind::NotConnected);
}

#[test]
fn the_latest_is_found_by_folder_and_the_sweep_spares_what_is_live_pinned_or_recent() {
    let (_folder, store, _) = scratch();
    let mut live = None;
    for (name, cwd, day) in [("old", "/a", 1), ("pinned", "/a", 2), ("live", "/b", 3), ("recent", "/b", 90)] {
        let journal = saved(&store, &SessionId::new(name), cwd);
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_millis(day * DAY);
        File::open(events::path(journal.folder().unwrap())).unwrap().set_modified(time).unwrap();
        live = live.or((name == "live").then_some(journal));
    }
    assert_eq!([store.latest(Path::new("/a")), store.latest(Path::new("/c"))], [Some(SessionId::new("pinned")), None]);
    assert_eq!(store.head(&store.ids()[0]).unwrap().title, "Größe 🐣");

    fs::write(store.root.join("labels.json"), "damaged").unwrap();
    assert_eq!(store.sweep(30, 100 * DAY), 0);
    fs::remove_file(store.root.join("labels.json")).unwrap();
    store.pin(&SessionId::new("pinned"), true).unwrap();
    store.rename(&SessionId::new("old"), "A name").unwrap();
    assert_eq!(store.sweep(30, 100 * DAY), 1);
    assert_eq!(store.ids().iter().map(|saved| saved.id.as_str()).collect::<Vec<_>>(), ["recent", "live", "pinned"]);
    assert_eq!(store.labels().into_values().collect::<Vec<_>>(), [Label { title: None, pinned: true }]);
}

#[test]
fn the_history_keeps_the_latest_of_each_prompt_within_its_bounds() {
    let (_folder, store, _) = scratch();
    for text in &["one", "two\nlines", " ", "one", &"x".repeat(1 << 20)] {
        store.remember(text).unwrap();
    }
    assert_eq!(store.history(), ["two\nlines", "one"]);
    for digit in 0..10 {
        store.remember(&digit.to_string().repeat(120_000)).unwrap();
    }
    assert_eq!(store.history().iter().map(|text| &text[..1]).collect::<String>(), "23456789");
}

#[test]
fn the_index_answers_only_for_the_same_stamp_and_survives_damage() {
    let (_folder, store, id) = scratch();
    let (mut index, listing) = (store.index(), SessionListing { id: id.clone(), ..SessionListing::default() });
    index.insert(listing.clone(), 7);
    index.save().unwrap();
    assert_eq!([store.index().get(&id, 7), store.index().get(&id, 8)], [Some(&listing), None]);
    fs::write(store.root.join("index.json"), "[").unwrap();
    assert_eq!(store.index().get(&id, 7), None);
}

fn edit(checkpoints: &Checkpoints, prompt: usize, path: &Path, text: &str) {
    checkpoints.before_write(prompt, path).unwrap();
    fs::write(path, text).unwrap();
    checkpoints.after_write(path).unwrap();
}

fn restore(checkpoints: &Checkpoints, prompt: usize, overwrite: bool) -> Result<RestoredFiles, RestoreError> {
    checkpoints.begin_rewind(RewindRequest { prompt, files: true, overwrite, ..RewindRequest::default() })
}

/// Three files that held `old`, after a prompt in which each was changed to `new`.
fn three_edited_files(folder: &Path, checkpoints: &Checkpoints) -> [PathBuf; 3] {
    ["a", "b", "c"].map(|name| {
        let path = folder.join("project").join(name);
        fs::create_dir_all(folder.join("project")).unwrap();
        fs::write(&path, "old").unwrap();
        edit(checkpoints, 0, &path, "new");
        path
    })
}

fn contents(paths: &[PathBuf; 3]) -> [String; 3] {
    paths.each_ref().map(|path| fs::read_to_string(path).unwrap())
}

#[test]
fn no_file_goes_back_when_one_cannot_be_written() {
    let (folder, store, id) = scratch();
    let checkpoints = store.create(&id).checkpoints();
    let paths = three_edited_files(folder.path(), &checkpoints);
    // Permissions do not bind root, so a folder takes the name that the last file's new content needs.
    fs::create_dir(folder.path().join("project/.brood-rewind-2")).unwrap();
    let error = restore(&checkpoints, 0, false).unwrap_err();
    assert!(matches!(error, RestoreError::Unchanged(_)) && error.to_string().contains("project/c"), "{error}");
    assert_eq!((contents(&paths), checkpoints.unfinished_rewind()), (["new"; 3].map(String::from), None));
    assert_eq!(fs::read_dir(folder.path().join("project")).unwrap().count(), 4);
}

#[test]
fn a_rewind_that_was_killed_halfway_is_finished_or_else_undone() {
    for (is_blocked, expected) in [(false, ["old", "mine", "old"]), (true, ["new", "mine", "new"])] {
        let (folder, store, id) = scratch();
        let checkpoints = saved(&store, &id, "/").checkpoints();
        let paths = three_edited_files(folder.path(), &checkpoints);
        restore(&checkpoints, 0, false).unwrap();
        // The kill came after the first file, and the user has changed the second since.
        fs::write(&paths[1], "mine").unwrap();
        fs::write(&paths[2], "new").unwrap();
        let hidden = folder.path().join("project/.brood-rewind-2");
        if is_blocked { fs::create_dir(&hidden) } else { fs::write(&hidden, "ol") }.unwrap();

        let (mut journal, _) = store.reopen(&id).unwrap();
        let checkpoints = journal.checkpoints();
        assert!(checkpoints.unfinished_rewind().is_some());
        assert_eq!(checkpoints.continue_rewind().is_err(), is_blocked);
        assert_eq!((contents(&paths), hidden.exists()), (expected.map(String::from), is_blocked));
        checkpoints.end_rewind();
        journal.flush().unwrap();
        assert!(!store.folder(&id).join("checkpoints/rewind").exists());
    }
}

#[test]
fn a_rewind_removes_the_folders_made_for_its_files_if_they_are_empty() {
    let (folder, store, id) = scratch();
    let checkpoints = store.create(&id).checkpoints();
    let project = folder.path().join("project");
    fs::create_dir_all(project.join("was-empty")).unwrap();
    for name in ["made/deep/a", "made/b", "shared/deep/c", "was-empty/d"] {
        let path = project.join(name);
        checkpoints.before_write(0, &path).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        edit(&checkpoints, 0, &path, "new");
    }
    fs::write(project.join("shared/mine"), "").unwrap();
    restore(&checkpoints, 0, false).unwrap();
    let exists = ["made", "shared/deep", "shared/mine", "was-empty"].map(|name| project.join(name).exists());
    assert_eq!(exists, [false, false, true, true]);
}

#[test]
fn a_checkpoint_that_cannot_be_saved_is_reported_and_saved_later() {
    let (folder, store, id) = scratch();
    let mut journal = saved(&store, &id, "/");
    journal.checkpoints().preview(0);
    let obstacle = store.folder(&id).join("checkpoints");
    fs::write(&obstacle, "").unwrap();
    let paths = three_edited_files(folder.path(), &journal.checkpoints());
    assert!(journal.flush().is_err());
    fs::remove_file(obstacle).unwrap();
    journal.flush().unwrap();
    drop(journal);
    restore(&store.reopen(&id).unwrap().0.checkpoints(), 0, false).unwrap();
    assert_eq!(contents(&paths), ["old"; 3]);
}

/// macOS refuses such names.
#[cfg(target_os = "linux")]
#[test]
fn a_file_whose_path_is_not_utf_8_goes_back_after_a_restart() {
    let (folder, store, id) = scratch();
    let folder = folder.path().join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9"));
    let paths = three_edited_files(&folder, &saved(&store, &id, "/").checkpoints());
    restore(&store.reopen(&id).unwrap().0.checkpoints(), 0, false).unwrap();
    assert_eq!(contents(&paths), ["old"; 3]);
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
    use crate::session::{Block, Content, Message, Origin, ResultContent, ToolResult};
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

#[test]
fn a_deleted_sessions_spend_stays_in_the_ledger() {
    let (_folder, store, id) = scratch();
    drop(saved(&store, &id, "/shop"));
    store.delete(&id).unwrap();
    let kept = store.ledger().unwrap().into_history().sessions.remove(0);
    let output: u64 = kept.slices.iter().map(|slice| slice.spend.usage.output_tokens).sum();
    assert_eq!((kept.id, kept.project.as_str(), output), (id, "/shop", 18));
}

#[test]
fn the_key_is_in_no_history_name_index_or_export() {
    let (_folder, store, id) = scratch();
    let key = "sk_key_that_markdown_would_escape";
    crate::secrets::register(&[("ANTHROPIC_API_KEY".into(), key.into())].into());
    store.remember(key).unwrap();
    store.rename(&id, key).unwrap();
    let mut index = store.index();
    index.insert(SessionListing { title: key.into(), ..SessionListing::default() }, 1);
    index.save().unwrap();
    let session = Session::fold(&[record("main", Event::Prompted { excerpt: key.into(), before: None })]);
    let files = ["history.json", "labels.json", "index.json"].map(|name| fs::read_to_string(store.root.join(name)));
    for text in files.into_iter().map(Result::unwrap).chain([markdown(&session, |_| vec![said(key)])]) {
        assert!(text.contains("****") && !text.contains("markdown"), "{text}");
    }
}

#[test]
fn an_error_of_the_system_is_told_once() {
    let error = anyhow::Error::from(OpenError::from(io::Error::from_raw_os_error(28)));
    assert_eq!(format!("{error:#}").matches("os error").count(), 1);
}

#[test]
fn files_go_back_to_any_prompt_after_a_restart() {
    let (folder, store, id) = scratch();
    let [script, link, new] = ["script", "link", "new"].map(|name| folder.path().join(name));
    fs::write(&script, b"zero\r\n\xff").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o751)).unwrap();
    std::os::unix::fs::symlink(&script, &link).unwrap();
    let checkpoints = saved(&store, &id, "/").checkpoints();
    for (prompt, path, text) in [(0, &link, "one\n"), (2, &link, "two\n"), (2, &link, "three\n"), (2, &new, "new\n")] {
        edit(&checkpoints, prompt, path, text);
    }

    let checkpoints = store.reopen(&id).unwrap().0.checkpoints();
    let preview: Vec<_> = checkpoints.preview(1).into_iter().map(|file| (file.diff, file.deletes)).collect();
    assert_eq!(preview, [("@@ -1 +1 @@\n-three\n+one\n".into(), false), ("@@ -1 +0,0 @@\n-new\n".into(), true)]);
    assert_eq!(restore(&checkpoints, 1, false).unwrap().restored.len(), 2);
    assert!(!new.exists() && checkpoints.preview(1).is_empty());
    assert_eq!(restore(&checkpoints, 0, false).unwrap().restored, [link.display().to_string()]);
    assert_eq!(fs::read(&script).unwrap(), b"zero\r\n\xff");
    assert!(link.is_symlink() && fs::metadata(&script).unwrap().permissions().mode() & 0o777 == 0o751);
}

#[test]
fn a_change_made_outside_is_overwritten_only_on_request_even_if_brood_wrote_after_it() {
    let (folder, store, id) = scratch();
    let (checkpoints, path) = (store.create(&id).checkpoints(), folder.path().join("file"));
    let skipped = RestoredFiles { skipped: vec![path.display().to_string()], ..RestoredFiles::default() };
    edit(&checkpoints, 0, &path, "ours");
    fs::write(&path, "theirs").unwrap();
    assert_eq!(restore(&checkpoints, 0, false).unwrap(), skipped);
    edit(&checkpoints, 1, &path, "theirs and ours");
    assert_eq!([0, 1].map(|prompt| checkpoints.preview(prompt)[0].changed_outside), [true, false]);
    assert_eq!(restore(&checkpoints, 0, true).unwrap().restored, skipped.skipped);
    assert!(!path.exists());
}

#[test]
fn an_export_keeps_its_shape_whatever_was_said() {
    let mut records = story("/shop");
    let description = "a | b <img src=x>\n# c".into();
    records.push(record("child", Event::Spawned(Spawn { description, ..Spawn::default() })));
    let texts = ["**Bold** stays.", "```\nunclosed", "<script>\n````", "![x](http://host/)", "\x1b[2J\r# Title"];
    let document = markdown(&Session::fold(&records), |_| texts.map(said).into());
    let count = |wanted: fn(&Markup) -> bool| Parser::new(&document).filter(wanted).count();
    assert_eq!(count(|event| matches!(event, Markup::Start(Tag::Heading { .. }))), 4, "{document}");
    assert_eq!(
        count(|event| matches!(event, Markup::Html(_) | Markup::InlineHtml(_) | Markup::Start(Tag::Image { .. }))),
        0
    );
    assert!(document.contains("> **Bold** stays.") && document.contains(r"a \| b") && !document.contains('\x1b'));
}

/// The files in `tests/saved` stand for what users have on disk. A new format gets a new folder; these never change.
#[test]
fn a_session_of_format_1_opens_whole() {
    let store = Store::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/format-1"));
    let id = store.latest(Path::new("/home/user/shop")).unwrap();
    let mut follower = store.follow(&id);
    let session = Session::fold(&follower.records().unwrap());
    assert_eq!((session.damaged_lines, session.open, session.prompts.len()), (0, false, 2));
    let spend = session.main().subtree;
    assert_eq!((spend.requests, crate::session::format::spend(&spend)), (11, "$0.02".into()));
    let tree: Vec<_> =
        session.subtree(session.main()).map(|agent| (agent.depth, agent.label(), agent.status)).collect();
    let expected = [
        (0, "main", Status::Done),
        (1, "general-purpose fix the tax", Status::Done),
        (2, "Explore find the rate", Status::Done),
        (1, "Explore check the gifts", Status::Failed),
        (1, "fork draft a note", Status::Done),
    ];
    assert_eq!(tree, expected.map(|(depth, label, status)| (depth, label.to_owned(), status)));
    for agent in &session.agents {
        let entries = follower.transcript(&agent.id).unwrap();
        assert!(!entries.iter().any(|entry| matches!(entry, Entry::Note { text, .. } if text.contains("damaged"))));
        assert!(Conversation::latest(&entries).unwrap().open_calls().is_empty());
        assert_eq!(texts(&entries).contains(&"The tax is fixed.".into()), agent.id.is_main() || agent.is_fork());
    }
    assert_eq!(store.create(&id).checkpoints().preview(0)[0].diff, "@@ -0,0 +1 @@\n+RATE = 0.2\n");
}

#[test]
fn a_session_of_format_2_opens_with_its_team() {
    let store = Store::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/format-2"));
    let mut follower = store.follow(&store.latest(Path::new("/home/user/parser")).unwrap());
    let session = Session::fold(&follower.records().unwrap());
    assert_eq!((session.damaged_lines, session.open, session.main().subtree.requests), (0, false, 19));
    let team: Vec<_> = session.teammates().map(|agent| (agent.address(), agent.is_idle(), agent.runs.len())).collect();
    assert_eq!(team, [("ada", true, 1), ("boris", true, 2), ("cleo", true, 2)]);
    let open: Vec<_> = session.tasks.open().map(|task| (task.owner.as_deref(), session.tasks.blockers(task))).collect();
    let expected = [(Some("ada"), vec![]), (Some("boris"), vec![]), (None, vec!["2", "3"]), (Some("cleo"), vec!["4"])];
    assert_eq!(open, expected);
    let sent = session.talk.messages().iter().filter(|message| !message.is_report);
    assert_eq!(sent.map(|message| (message.from, message.to)).collect::<Vec<_>>(), [(1, 2), (2, 1), (0, 3)]);
    for agent in &session.agents {
        assert!(Conversation::latest(&follower.transcript(&agent.id).unwrap()).unwrap().open_calls().is_empty());
    }
}

#[test]
fn only_what_an_older_release_would_resume_wrongly_is_saved_in_format_2() {
    use crate::session::{Engine, SessionInfo, Spawn, Task};
    let opened = |engine| Event::Opened(SessionInfo { engine: Some(engine), ..SessionInfo::default() });
    let spawned = |teammate| Event::Spawned(Spawn { teammate, ..Spawn::default() });
    for (event, format) in [
        (opened(Engine::Api), 1),
        (spawned(false), 1),
        (Event::MessagesRead, 1),
        (opened(Engine::Claude), 2),
        (spawned(true), 2),
        (Event::TaskSet(Task::default()), 2),
    ] {
        let record = Record { at: 1, agent: AgentId::main(), event };
        let line = serde_json::to_value(super::events::EventLine::new(0, &record)).unwrap();
        assert_eq!(line["format"], format, "{line}");
    }
}
