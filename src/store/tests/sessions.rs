//! Finding, labelling, forking and deleting sessions.

use super::*;

#[tokio::test]
async fn another_terminal_can_stop_agents_but_not_start_work() {
    let (_folder, store, id) = scratch();
    let (journal, stop, shell) = (saved(&store, &id, "/"), Action::Stop(AgentId::main()), Action::Shell("ls".into()));
    let mut actions = journal.listen().unwrap();
    assert!(store.send(&id, &shell).is_err());
    append(&store.folder(&id).join("control"), &format!("noise\n{}\n", serde_json::json!(shell)));
    for action in [stop.clone(), Action::StopSubagents] {
        store.send(&id, &action).unwrap();
        assert_eq!(tokio::time::timeout(crate::mock::PATIENCE, actions.next()).await, Ok(Some(action)));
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
