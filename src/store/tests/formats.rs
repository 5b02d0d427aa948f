//! Sessions as each storage format saved them.

use super::*;
use crate::session::{Engine, Task};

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
        let line = serde_json::to_value(events::EventLine::new(0, &record)).unwrap();
        assert_eq!(line["format"], format, "{line}");
    }
}
