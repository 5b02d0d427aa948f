//! `/rewind` on this engine, which takes a new process.

use serde_json::{Value, json};

use super::{
    only_session,
    screen::{begin, close},
    stand_in::{self, Claude, MAIN},
};
use crate::support::{
    home::Home,
    terminal::{ENTER, Terminal, control},
};

#[track_caller]
fn answer(terminal: &Terminal, claude: &mut Claude, text: &str) {
    claude.say(MAIN, text);
    claude.end_turn();
    terminal.see(text);
    terminal.see_row(&["main", "idle"]);
}

/// Goes back to before the latest prompt, once the preview shows `preview`.
#[track_caller]
fn rewind(terminal: &mut Terminal, preview: &str) {
    terminal.submit("/rewind");
    terminal.see("rewind to before a prompt");
    terminal.see(preview);
    terminal.press(ENTER);
}

/// Has two turns and takes back the second. Returns the id of the line before it.
#[track_caller]
fn rewind_second_prompt(home: &Home) -> (Terminal, Value) {
    let (mut terminal, mut claude) = begin(home);
    answer(&terminal, &mut claude, "Gone.");
    terminal.submit("!true");
    let note = claude.expect_note_with_id().0;
    terminal.submit("More");
    claude.begin_turn("More");
    answer(&terminal, &mut claude, "Fine.");
    rewind(&mut terminal, "none has changed since");
    terminal.see("rewound to an earlier prompt");
    (terminal, note)
}

#[test]
fn a_rewind_to_the_first_prompt_undoes_a_subagents_edit_and_begins_a_conversation() {
    let home = stand_in::home();
    let (mut terminal, mut claude) = begin(&home);
    let delegation = claude.spawn(MAIN, "child", "general-purpose", false);
    let call = claude.call(Some("child"), "Write", json!({"file_path": home.path("README.md"), "content": "Changed"}));
    home.write("README.md", "Changed");
    claude.result(Some("child"), &call, "Written.");
    claude.end_task("child", "completed", "Wrote.");
    claude.result(MAIN, &delegation, "Wrote.");
    answer(&terminal, &mut claude, "Fine.");
    rewind(&mut terminal, "README.md");
    let mut fresh = Claude::accept(&home);
    assert!(fresh.flag("session-id").is_some_and(|id| id != claude.session()), "{:?}", fresh.arguments);
    assert_eq!(home.read("README.md"), "# A project\n");
    terminal.see("rewound to an earlier prompt");
    terminal.press(&control('u'));
    terminal.submit("Otherwise");
    fresh.begin_turn("Otherwise");
    answer(&terminal, &mut fresh, "So be it.");
    close(terminal);
    assert_eq!(only_session(&home)["id"], claude.session());
}

#[test]
fn every_process_resumes_before_the_rewound_prompt_until_one_has_written_a_message() {
    let home = stand_in::home();
    let (terminal, note) = rewind_second_prompt(&home);
    let claude = Claude::accept(&home);
    assert_eq!(claude.flag("resume-session-at"), note.as_str());
    close(terminal);
    for point in [note.as_str(), None] {
        let brood = home.start(&["-p", "Instead", "--continue"]);
        let mut claude = Claude::accept(&home);
        assert_eq!(claude.flag("resume-session-at"), point);
        claude.begin_turn("Instead");
        claude.end_turn();
        assert_eq!(brood.finish().code, Some(0));
    }
}

#[test]
fn a_line_that_claude_code_cannot_resume_at_does_not_lock_the_session() {
    let home = stand_in::home();
    let refusal = "case \"$*\" in *resume-session-at*) echo 'No message found with message.uuid' >&2; exit 1; esac";
    home.write("~/bin/claude", home.read("~/bin/claude").replacen('\n', &format!("\n{refusal}\n"), 1));
    let (mut terminal, _) = rewind_second_prompt(&home);
    terminal.see("could not go back");
    terminal.press(ENTER);
    let mut claude = Claude::accept(&home);
    claude.begin_turn("More");
    answer(&terminal, &mut claude, "Once more.");
    close(terminal);
}
