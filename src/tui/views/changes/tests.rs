use insta::assert_snapshot;

use super::*;
use crate::{protocol::FileStatus, session::Worktree, tui::views::test_support::ViewFixture};

fn file(path: &str, agent: &str, hunks: &[&str]) -> ChangedFile {
    let authors = Authors::one(AgentId::new(agent));
    let count = |sign| hunks.iter().flat_map(|hunk| hunk.lines()).filter(|line| line.starts_with(sign)).count();
    let hunks = hunks.iter().map(|diff| Hunk { diff: (*diff).into(), authors: authors.clone() }).collect();
    let (added, removed) = (count('+'), count('-'));
    ChangedFile { path: path.into(), added, removed, authors, hunks, is_compared: true, ..ChangedFile::default() }
}

fn sample() -> Vec<ChangedFile> {
    let tax = "@@ -9,2 +9,2 @@\n let net = sum();\n-let tax = net / 5 * 2;\n+let tax = net / 5; // see @secret.env\n";
    let mut logo = ChangedFile { is_compared: false, ..file("logo.png", "main", &[]) };
    logo.authors.is_guess = true;
    let apart = file("gifts.txt", "tests", &["@@ -0,0 +1,1 @@\n+wrap\n"]);
    let apart = ChangedFile { worktree_of: Some(AgentId::new("tests")), status: FileStatus::Added, ..apart };
    vec![file("src/cart.txt", "audit", &[tax, "@@ -40,1 +40,0 @@\n-todo!()\n"]), logo, apart]
}

fn answer(fixture: &ViewFixture, view: &mut ChangesView, files: Vec<ChangedFile>) -> Vec<ViewEffect> {
    fixture.change(view, Change::Changes { share: None, changes: Ok(SessionChanges { files, notes: Vec::new() }) })
}

fn opened(files: Vec<ChangedFile>) -> (ViewFixture, ChangesView) {
    let mut fixture = ViewFixture::new();
    fixture.record(100, "tests", Event::WorktreeSet(Worktree { path: "/w".into(), ..Worktree::default() }));
    let mut view = ChangesView::new(AgentId::main());
    fixture.input(&mut view, ViewInput::Opened);
    answer(&fixture, &mut view, files);
    (fixture, view)
}

#[test]
fn files_are_listed_beside_or_above_their_hunks() {
    let (fixture, mut view) = opened(sample());
    assert_snapshot!(fixture.sizes(&mut view, 22));
}

#[test]
fn a_comment_goes_to_the_author_of_the_hunk_that_was_selected_and_mentions_no_file() {
    let (fixture, mut view) = opened(sample());
    fixture.press(&mut view, &[KeyAction::Comment]);
    answer(&fixture, &mut view, sample().split_off(1));
    let text = "About your change to src/cart.txt, line 10:\n```diff\n-let tax = net / 5 * 2;\n\
        +let tax = net / 5; // see \\@secret.env\n```\n\nname the rate";
    let said = fixture.view_context().send(Action::Say { agent: AgentId::new("audit"), text: text.into() });
    assert_eq!(fixture.input(&mut view, ViewInput::Typed("name the rate")).last(), Some(&said));
}

#[test]
fn only_a_worktree_can_be_merged_or_discarded_and_both_ask_first() {
    let (fixture, mut view) = opened(sample());
    assert!(!view.offers(KeyAction::Discard, &fixture.view_context()));
    fixture.press(&mut view, &[KeyAction::NextFile, KeyAction::NextHunk]);
    for (key, fate) in [(KeyAction::Merge, WorktreeFate::Merged), (KeyAction::Discard, WorktreeFate::Discarded)] {
        let settle = fixture.view_context().send(Action::SettleWorktree { agent: AgentId::new("tests"), fate });
        let effects = fixture.press(&mut view, &[key]);
        assert!(matches!(&effects[..], [ViewEffect::Confirm { then, .. }] if *then == [settle]), "{effects:?}");
    }
}

#[test]
fn changes_during_a_read_cause_one_more_and_the_selection_stays_on_its_file() {
    let (fixture, mut view) = opened(sample());
    fixture.press(&mut view, &[KeyAction::NextFile]);
    let reads = [(); 3].map(|()| fixture.change(&mut view, Change::FilesChanged).len());
    assert_eq!(reads, [1, 0, 0]);
    let more = [vec![file("a.txt", "main", &["@@\n+a\n"])], sample()].concat();
    assert_eq!(answer(&fixture, &mut view, more.clone()).len(), 1);
    assert_eq!(answer(&fixture, &mut view, more), []);
    assert_eq!(view.selected().unwrap().0.path, "logo.png");
}

#[test]
fn a_long_diff_scrolls_to_both_ends_and_the_selection_follows() {
    let long =
        format!("@@ -0,0 +1,900 @@\n{}", (1..=900).map(|number| format!("+row {number}.\n")).collect::<String>());
    let (fixture, mut view) = opened(vec![file("long", "main", &[&long]), file("short", "main", &["@@\n+last\n"])]);
    let mut after = |keys: &[KeyAction]| {
        fixture.press(&mut view, keys);
        (fixture.screen(&mut view, 120, 11), view.selected().unwrap().0.path.clone())
    };
    assert!(after(&[]).0.contains("row 9."));
    assert!(after(&[KeyAction::PageDown; 30]).0.contains("row 309."));
    assert!(after(&[KeyAction::PageUp; 10]).0.contains("row 199."));
    let (end, selected) = after(&[KeyAction::Bottom]);
    assert!(end.contains("row 900.") && end.ends_with("+ last") && selected == "short", "{end}");
    assert_eq!(after(&[KeyAction::PageUp]).1, "long");
}
