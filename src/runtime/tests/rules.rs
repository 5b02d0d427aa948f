//! What the user changes of the permissions while a session runs.

use serde_json::json;

use super::*;
use crate::{
    mock::{call, launch, say},
    protocol::{Catalog, RuleSource},
};

fn catalog<'a>(client: &'a TestClient) -> &'a Catalog {
    let mut catalogs =
        client.changes.iter().filter_map(|change| if let Change::Catalog(it) = change { Some(it) } else { None });
    catalogs.next_back().unwrap()
}

#[tokio::test]
async fn always_releases_the_waiting_approvals_that_it_covers_and_no_other() {
    let setup = TestSetup::new();
    let children = ["one", "two", "shell"].map(|name| launch(name, "general-purpose"));
    setup.mock.script("main", [children.into_iter().reduce(|all, next| all.and(next)).unwrap()]);
    for name in ["one", "two"] {
        setup.mock.script(name, [call("Write", json!({"file_path": name, "content": "x"}))]);
    }
    setup.mock.script("shell", [call("Bash", json!({"command": "make"}))]);
    let mut client = setup.open();
    client.start("main");
    client.until("three approvals", |client| client.session.questions.len() == 3).await;
    let one = client.agent("one").id.clone();
    let id = client.session.questions.iter().find(|pending| pending.agent == one).unwrap().id;
    client.send(Action::Answer { id, answer: Answer::Always });
    client.until_is("two", Status::Done).await;
    assert_eq!(setup.read("two").as_deref(), Some("x"));
    let waiting: Vec<_> = client.session.questions.iter().map(|pending| &pending.agent).collect();
    assert_eq!(waiting, [&client.agent("shell").id]);
}

#[tokio::test]
async fn a_revoked_rule_asks_again_here_and_in_the_next_session() {
    let setup = TestSetup::new();
    for script in ["first", "second", "third"] {
        setup.mock.script(script, [call("Bash", json!({"command": "sh -c true"})), say("Ran.")]);
    }
    let mut client = setup.open();
    client.start("first");
    client.answer(Answer::Always).await;
    client.settle().await;
    client.send(Action::LoadCatalog);
    client.until("the rule", |client| !catalog(client).rules.is_empty()).await;
    let rule = catalog(&client).rules[0].clone();
    assert_eq!(rule.source, RuleSource::Saved);
    client.send(Action::Revoke(rule.text));
    client.until("the rule to go", |client| catalog(client).rules.is_empty()).await;
    client.start("second");
    client.question().await;
    client.close().await;
    let mut next = setup.open();
    next.start("third");
    next.question().await;
}

#[tokio::test]
async fn a_rule_that_another_session_revokes_asks_again() {
    let setup = TestSetup::new();
    for script in ["first", "second"] {
        setup.mock.script(script, [call("Bash", json!({"command": "sh -c true"})), say("Ran.")]);
    }
    let mut granter = setup.open();
    granter.start("first");
    granter.answer(Answer::Always).await;
    granter.settle().await;
    granter.until("the saved rule", |granter| !catalog(granter).rules.is_empty()).await;
    let revoker = setup.open();
    revoker.send(Action::Revoke(catalog(&granter).rules[0].text.clone()));
    granter.until("the rule to go", |granter| catalog(granter).rules.is_empty()).await;
    granter.start("second");
    granter.question().await;
    revoker.close().await;
}

#[tokio::test]
async fn an_added_folder_is_read_without_asking() {
    let setup = TestSetup::new();
    setup.machine.write("~/my lib/notes.txt", "TELLTALE");
    setup.mock.script("main", [call("Read", json!({"file_path": "~/my lib/notes.txt"})), say("Read.")]);
    let mut client = setup.open();
    client.send(Action::AddFolder("~/absent".into()));
    client.send(Action::AddFolder("~/my\\ lib".into()));
    client.until("the folder", |client| !catalog(client).folders.is_empty()).await;
    client.play("main").await;
    assert!(results(&setup.last("main")).contains("TELLTALE"));
    assert!(client.notices[0].ends_with("absent is not a folder."), "{:?}", client.notices);
}
