//! What the user changes of the permissions while a session runs.

use serde_json::json;

use super::*;
use crate::{
    mock::{call, launch, say},
    protocol::{Catalog, RuleSource},
};

fn catalog<'a>(seat: &'a Seat) -> &'a Catalog {
    let catalogs =
        seat.changes.iter().filter_map(|change| if let Change::Catalog(it) = change { Some(it) } else { None });
    catalogs.last().unwrap()
}

#[tokio::test]
async fn always_releases_the_waiting_approvals_that_it_covers_and_no_other() {
    let stage = Stage::new();
    let children = ["one", "two", "shell"].map(|name| launch(name, "general-purpose"));
    stage.mock.script("main", [children.into_iter().reduce(|all, next| all.and(next)).unwrap()]);
    for name in ["one", "two"] {
        stage.mock.script(name, [call("Write", json!({"file_path": name, "content": "x"}))]);
    }
    stage.mock.script("shell", [call("Bash", json!({"command": "make"}))]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("three approvals", |seat| seat.session.questions.len() == 3).await;
    let one = seat.agent("one").id.clone();
    let id = seat.session.questions.iter().find(|pending| pending.agent == one).unwrap().id;
    seat.send(Action::Answer { id, answer: Answer::Always });
    seat.until_is("two", Status::Done).await;
    assert_eq!(stage.read("two").as_deref(), Some("x"));
    let waiting: Vec<_> = seat.session.questions.iter().map(|pending| &pending.agent).collect();
    assert_eq!(waiting, [&seat.agent("shell").id]);
}

#[tokio::test]
async fn a_revoked_rule_asks_again_here_and_in_the_next_session() {
    let stage = Stage::new();
    for script in ["first", "second", "third"] {
        stage.mock.script(script, [call("Bash", json!({"command": "sh -c true"})), say("Ran.")]);
    }
    let mut seat = stage.open();
    seat.start("first");
    seat.answer(Answer::Always).await;
    seat.settle().await;
    seat.send(Action::LoadCatalog);
    seat.until("the rule", |seat| !catalog(seat).rules.is_empty()).await;
    let rule = catalog(&seat).rules[0].clone();
    assert_eq!(rule.source, RuleSource::Saved);
    seat.send(Action::Revoke(rule.text));
    seat.until("the rule to go", |seat| catalog(seat).rules.is_empty()).await;
    seat.start("second");
    seat.question().await;
    seat.close().await;
    let mut next = stage.open();
    next.start("third");
    next.question().await;
}

#[tokio::test]
async fn an_added_folder_is_read_without_asking() {
    let stage = Stage::new();
    stage.machine.write("~/my lib/notes.txt", "TELLTALE");
    stage.mock.script("main", [call("Read", json!({"file_path": "~/my lib/notes.txt"})), say("Read.")]);
    let mut seat = stage.open();
    seat.send(Action::AddFolder("~/absent".into()));
    seat.send(Action::AddFolder("~/my\\ lib".into()));
    seat.until("the folder", |seat| !catalog(seat).folders.is_empty()).await;
    seat.play("main").await;
    assert!(results(&stage.last("main")).contains("TELLTALE"));
    assert!(seat.notices[0].ends_with("absent is not a folder."), "{:?}", seat.notices);
}
