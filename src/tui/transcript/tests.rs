use crossterm::event::{KeyModifiers, MouseButton};
use serde_json::json;

use super::*;
use crate::{
    session::{Cause, Event, Status},
    tui::views::test_support::{ViewFixture, begin, call, result, said},
};

fn loaded(entries: &[Entry]) -> Transcript {
    let mut transcript = Transcript::new(AgentId::main());
    transcript.load(entries);
    transcript
}

fn numbered(count: usize) -> Transcript {
    loaded(&(0..count).map(|number| said(Origin::Model, &format!("Reply {number}."))).collect::<Vec<_>>())
}

#[test]
fn a_conversation_with_every_kind_of_item() {
    let fixture = ViewFixture::new();
    let mut transcript = loaded(&fixture.entries[&AgentId::main()]);
    let output = "Compiling\n\x1b[32mok\x1b[0m\n10%\r90%".into();
    transcript.delta(&Delta::Output { call: "bash".into(), text: output });
    insta::assert_snapshot!(fixture.sizes(&mut transcript, 40));
}

#[test]
fn a_subagent_with_its_brief_a_compaction_and_a_reply_in_flight() {
    let fixture = ViewFixture::new();
    let mut transcript = loaded(&fixture.entries[&AgentId::new("find")]);
    transcript.push(&said(Origin::Peer { from: AgentId::main() }, "[From main.]\nLook at refunds too."));
    transcript.push(&begin(Cause::Compaction));
    transcript.push(&said(Origin::Summary, "Prices are in cart.rs."));
    transcript.push(&said(Origin::User, &"pasted\n".repeat(30)));
    transcript.delta(&Delta::Thinking("Where would refunds be?".into()));
    transcript.delta(&Delta::Text("Looking at **ref".into()));
    transcript.delta(&Delta::Text("unds** now.".into()));
    transcript.delta(&Delta::Calling("Grep".into()));
    insta::assert_snapshot!(fixture.sizes(&mut transcript, 50));
}

#[test]
fn a_report_keeps_its_own_end_state_when_its_agent_is_resumed() {
    let mut fixture = ViewFixture::new();
    fixture.record(115, "tests", Event::status(Status::Running, None));
    let mut transcript = loaded(&[said(Origin::Report { agent: AgentId::new("tests"), run: 0 }, "So far.")]);
    assert!(fixture.screen(&mut transcript, 78, 5).contains("partial"));
}

#[test]
fn a_shell_command_that_was_shown_early_is_not_shown_again() {
    let text = "! ls\nREADME.md";
    let level = crate::session::Level::Info;
    let entries = [Entry::Note { level, text: text.into() }, said(Origin::Shell, text), said(Origin::Shell, text)];
    let count = |entries| ViewFixture::new().screen(&mut loaded(entries), 78, 9).matches("README.md").count();
    assert_eq!([&entries[..1], &entries[..2], &entries[..]].map(count), [1, 1, 2]);
}

#[test]
fn an_empty_transcript_says_why() {
    let fixture = ViewFixture::new();
    assert_eq!(fixture.screen(&mut Transcript::new(AgentId::new("audit")), 40, 3), " Loading the transcript…");
}

#[test]
fn a_streamed_reply_gives_way_to_its_message_or_to_a_retry() {
    let (fixture, mut transcript) = (ViewFixture { focused: false, ..ViewFixture::new() }, numbered(0));
    transcript.delta(&Delta::Text("Void".into()));
    transcript.delta(&Delta::Discard);
    transcript.delta(&Delta::Text("Hel".into()));
    transcript.push(&Entry::Note { level: Level::Info, text: "A note".into() });
    transcript.delta(&Delta::Text("lo".into()));
    assert_eq!(fixture.screen(&mut transcript, 20, 9), " · A note\n\n Hello");
    transcript.push(&said(Origin::Model, "Hello."));
    assert_eq!(fixture.screen(&mut transcript, 20, 9), " · A note\n\n Hello.");
}

#[test]
fn scrolling_holds_its_place_while_text_streams_and_follows_again_at_the_end() {
    let (fixture, mut transcript) = (ViewFixture { focused: false, ..ViewFixture::new() }, numbered(0));
    transcript.delta(&Delta::Text((0..30).map(|number| format!("line {number}\n\n")).collect()));
    fixture.screen(&mut transcript, 40, 9);
    fixture.press(&mut transcript, &[KeyAction::PageUp]);
    let held = fixture.screen(&mut transcript, 40, 9);
    transcript.delta(&Delta::Text("more\n\nand more".into()));
    assert_eq!(fixture.screen(&mut transcript, 40, 9), held);
    fixture.press(&mut transcript, &[KeyAction::PageDown, KeyAction::PageDown]);
    transcript.delta(&Delta::Text("\n\nthe end".into()));
    assert!(fixture.screen(&mut transcript, 40, 9).ends_with("the end"));
}

#[test]
fn only_what_comes_into_view_is_laid_out_and_kept() {
    let fixture = ViewFixture::new();
    let mut transcript = numbered(20_000);
    let laid_out =
        |transcript: &Transcript| transcript.feed.items.iter().filter(|item| item.document.is_some()).count();
    assert!(fixture.screen(&mut transcript, 40, 10).ends_with("Reply 19999."));
    fixture.press(&mut transcript, &[KeyAction::Top]);
    assert!(fixture.screen(&mut transcript, 40, 10).starts_with("▎Reply 0."));
    assert!(laid_out(&transcript) < 20);
    fixture.press(&mut transcript, &[KeyAction::PageDown; 200]);
    assert!(laid_out(&transcript) <= 512);
}

#[test]
fn the_keys_reach_every_item_in_a_small_pane() {
    let fixture = ViewFixture::new();
    let mut transcript = loaded(&fixture.entries[&AgentId::main()]);
    fixture.screen(&mut transcript, 40, 4);
    let all: Vec<_> = (0..transcript.feed.items.len()).collect();
    let mut visit = |action| {
        let mut seen = vec![transcript.selected.unwrap()];
        for _ in 0..40 {
            fixture.press(&mut transcript, &[action]);
            fixture.screen(&mut transcript, 40, 4);
            seen.extend(transcript.selected);
        }
        seen.dedup();
        seen
    };
    assert_eq!(visit(KeyAction::Up), all.iter().copied().rev().collect::<Vec<_>>());
    assert_eq!(visit(KeyAction::Down), all);
}

#[test]
fn a_call_unfolds_in_place_and_a_card_leads_to_its_agent() {
    let fixture = ViewFixture::new();
    let mut transcript = loaded(&fixture.entries[&AgentId::main()]);
    let screen = fixture.screen(&mut transcript, 60, 40);
    let click = |words| {
        let row = screen.lines().position(|line| line.contains(words)).unwrap() as u16 + 1;
        ViewInput::Mouse(MouseEvent {
            kind: MouseEventKind::Down(MouseButton::Left),
            column: 5,
            row,
            modifiers: KeyModifiers::NONE,
        })
    };
    assert_eq!(fixture.input(&mut transcript, click("audit gifts")), [ViewEffect::OpenAgent(AgentId::new("audit"))]);
    fixture.input(&mut transcript, click("Read src/cart.rs"));
    let unfolded = fixture.screen(&mut transcript, 60, 40);
    assert!(unfolded.contains("audit the checkout flow") && unfolded.contains("│ let price = 1;"), "{unfolded}");
    fixture.press(&mut transcript, &[KeyAction::Left]);
    assert!(!fixture.screen(&mut transcript, 60, 40).contains("let price"));
}

#[test]
fn copies_are_the_source_and_not_the_rendering() {
    let source = "**Run**\tit:\n\n```\nmake\t\x1b[1m  all \n```\n\n- or\n  ```\n  just\n  ```\n";
    let fixture = ViewFixture::new();
    let mut transcript = loaded(&[said(Origin::Model, source)]);
    fixture.screen(&mut transcript, 12, 30);
    assert_eq!(fixture.press(&mut transcript, &[KeyAction::Copy]), [ViewEffect::Copy(source.into())]);
    for code in ["make\t\x1b[1m  all \n", "just\n", "make\t\x1b[1m  all \n"] {
        assert_eq!(fixture.press(&mut transcript, &[KeyAction::CopyCode])[0], ViewEffect::Copy(code.into()));
    }
}

#[test]
fn search_goes_back_through_folded_text_and_round_the_end() {
    let output = format!("{0}a Needle here\n{0}", "hay\n".repeat(300));
    let entries = [
        said(Origin::User, "find the needle"),
        call("1", "Bash", json!({ "command": "make" })),
        result("1", Origin::Tool, &output, false),
        said(Origin::Model, "No more."),
    ];
    let fixture = ViewFixture::new();
    let mut transcript = loaded(&entries);
    fixture.screen(&mut transcript, 40, 6);
    fixture.input(&mut transcript, ViewInput::Typed("needle"));
    for expected in ["a Needle here", "find the needle", "a Needle here"] {
        let screen = fixture.screen(&mut transcript, 40, 6);
        let buffer = fixture.buffer(&mut transcript, 40, 6);
        let row = screen.lines().position(|line| line.contains(expected)).expect(&screen) as u16 + 1;
        let marked = (1..40).map(|x| &buffer[(x, row)]).filter(|cell| Some(cell.bg) == fixture.theme.badge.bg);
        assert_eq!(marked.map(|cell| cell.symbol().to_lowercase()).collect::<String>(), "needle");
        fixture.press(&mut transcript, &[KeyAction::NextMatch]);
    }
    let missing = fixture.input(&mut transcript, ViewInput::Typed("NEEDLE"));
    assert_eq!(missing, [ViewEffect::Toast(Level::Warning, "No match for “NEEDLE”".into())]);
}

#[test]
fn earlier_messages_are_asked_for_near_the_top_and_move_nothing_when_they_come() {
    let fixture = ViewFixture::new();
    let replies: Vec<_> = (0..300).map(|number| said(Origin::Model, &format!("Reply {number}."))).collect();
    let mut transcript = loaded(&[&[Entry::Omitted], &replies[200..]].concat());
    let draw = |transcript: &mut Transcript| fixture.screen(transcript, 80, 20);
    draw(&mut transcript);
    let mut pages = 0;
    while !transcript.needs_earlier(&[]) {
        transcript.handle(ViewInput::Key(KeyAction::PageUp), &fixture.view_context());
        pages += 1;
    }
    assert!(pages > 1 && !transcript.is_following());
    let before = draw(&mut transcript);
    transcript.load(&replies);
    assert_eq!(draw(&mut transcript), before);
    assert!(!transcript.needs_earlier(&[]));
}

#[test]
fn an_unfolded_item_stays_so_when_the_past_is_dropped() {
    let entries: Vec<_> = (0..5).map(|number| said(Origin::Summary, &format!("Summary {number}."))).collect();
    let mut transcript = loaded(&entries);
    transcript.feed.items[3].unfolded = true;
    transcript.load(&[&[Entry::Omitted], &entries[2..]].concat());
    assert!(transcript.feed.items.iter().map(|item| item.unfolded).eq([false, false, true, false]));
}
