//! The draft, completion and slash commands.

use super::*;
use crate::protocol::TerminalRequest;

fn said(text: &str) -> Action {
    Action::Say { agent: id("main"), text: text.into() }
}

#[test]
fn a_prompt_sent_before_the_session_opens_is_kept() {
    let mut rig = Rig::before_a_session(options());
    rig.submit("early");
    rig.see(&["queued", "early"]);
    rig.open("one", Source::Brood, Capabilities::own());
    assert_eq!(rig.actions(), [said("early")]);
}

#[test]
fn text_shows_before_the_first_session_and_other_keys_wait_for_it() {
    let mut rig = Rig::before_a_session(options());
    rig.burst("ab");
    rig.burst("\t");
    rig.burst("k");
    assert_eq!(rig.draft(), "ab");
    rig.open("one", Source::Brood, Capabilities::own());
    rig.see(&["Enter open"]);
}

#[test]
fn a_paste_stays_one_draft_whatever_its_line_ends() {
    let mut rig = Rig::new();
    rig.app.input(Input::Paste("one\rtwo\r\n\t你好\n".into()));
    rig.type_in("three\\");
    rig.press("enter ctrl+j");
    assert_eq!(rig.actions(), []);
    rig.submit("four");
    assert_eq!(rig.actions(), [said("one\ntwo\n\t你好\nthree\n\nfour")]);
}

#[test]
fn a_paste_past_the_limit_is_refused_and_the_draft_kept() {
    let mut rig = Rig::new();
    rig.type_in("mine");
    rig.app.input(Input::Paste("x".repeat(2 << 20)));
    rig.see(&["at most 1 MB"]);
    assert_eq!(rig.draft(), "mine");
}

#[test]
fn the_prompt_grows_with_its_draft_and_shows_its_start_again_when_that_shrinks() {
    let mut rig = Rig::new();
    rig.app.input(Input::Paste(format!("first{}", "\nmore".repeat(14))));
    assert!(!rig.shows(&["first"]));
    rig.press(&["ctrl+u backspace"; 10].join(" "));
    rig.see(&["first"]);
    assert_eq!(rig.screen().matches("more").count(), 4);
}

#[test]
fn history_is_recalled_and_searched_without_losing_the_draft() {
    let mut rig = Rig::new();
    rig.update(Update::History(vec!["fix the parser".into(), "run the tests".into()]));
    rig.type_in("new");
    rig.press("up up");
    assert_eq!(rig.draft(), "fix the parser");
    rig.press("down down ctrl+r z esc");
    assert_eq!(rig.draft(), "new");
    rig.press("ctrl+r");
    rig.submit("pars");
    assert_eq!((rig.draft(), rig.actions()), ("fix the parser".into(), vec![]));
}

#[test]
fn mentions_complete_with_tab_and_enter_sends_what_was_typed() {
    let mut rig = Rig::new();
    rig.type_in("ask @rev");
    rig.update(Update::Files { query: "rev".into(), paths: vec![".claude/agents/reviewer.md".into()] });
    rig.press("tab");
    rig.type_in("about @my");
    assert!(rig.requests().contains(&AppRequest::Terminal(TerminalRequest::CompleteFiles {
        cwd: "/home/ada/shop".into(),
        query: "my".into()
    })));
    rig.update(Update::Files { query: "my".into(), paths: vec!["my notes.md".into()] });
    rig.press("tab");
    rig.submit("and @Exp");
    assert_eq!(rig.actions(), [said("ask @agent-reviewer about @\"my notes.md\" and @Exp")]);
}

#[test]
fn slash_commands_become_actions() {
    let budget = Budget { usd: Some(5.0), tokens: None };
    for (typed, action) in [
        ("/pause", Action::Pause(id("main"))),
        ("/Unpause gifts", Action::Unpause(id("gifts"))),
        ("/stop price", Action::Stop(id("prices"))),
        ("/stop-all", Action::StopBackground),
        ("/subtask draft the tests", Action::Fork("draft the tests".into())),
        ("/budget $5", Action::SetBudget { agent: id("main"), budget }),
        ("/model my-own", Action::SetModel("my-own".into())),
        ("/mode accept-edits", Action::SetMode(Mode::AcceptEdits)),
        ("/compact the API", Action::Compact { agent: id("main"), focus: Some("the API".into()) }),
        ("/clear", Action::Clear),
        ("/deploy now", said("/deploy now")),
        ("/etc/hosts is wrong", said("/etc/hosts is wrong")),
        ("! ls -l", Action::Shell("ls -l".into())),
    ] {
        let mut rig = Rig::busy();
        rig.submit(typed);
        assert_eq!((rig.actions(), rig.draft()), (vec![action], String::new()), "{typed}");
    }
}

#[test]
fn a_command_that_cannot_run_says_why_and_goes_to_the_history() {
    for (typed, cause) in
        [("/contxet 2", "did you mean /context"), ("/stop nobody", "no agent matches"), ("/clear up", "takes nothing")]
    {
        let mut rig = Rig::busy();
        rig.submit(typed);
        rig.see(&[cause]);
        assert_eq!((rig.actions(), rig.draft()), (vec![], String::new()));
        rig.press("up");
        assert_eq!(rig.draft(), typed);
    }
}

#[test]
fn quick_presses_cycle_the_mode_and_never_into_bypass() {
    let mut rig = Rig::new();
    rig.press("shift+tab shift+tab shift+tab");
    assert_eq!(rig.actions(), [Mode::AcceptEdits, Mode::Plan, Mode::Default].map(Action::SetMode));
}

#[test]
fn the_editor_takes_the_draft_and_a_failed_one_leaves_it() {
    let mut rig = Rig::new();
    rig.type_in("rough");
    rig.press("ctrl+g");
    assert_eq!(rig.requests(), [AppRequest::Terminal(TerminalRequest::Edit(EditTarget::Draft("rough".into())))]);
    rig.update(Update::Edited(None));
    assert_eq!(rig.draft(), "rough");
    rig.update(Update::Edited(Some("polished\r\n".into())));
    assert_eq!(rig.draft(), "polished");
}

#[test]
fn a_long_paste_is_folded_and_sent_whole() {
    let paste = "a line\n".repeat(300);
    let mut rig = Rig::new();
    rig.type_in("see ");
    rig.app.input(Input::Paste(paste.replace('\n', "\r")));
    rig.type_in(" above");
    rig.see(&["see [paste 1: 300 lines] above"]);
    rig.press("enter");
    assert_eq!(rig.actions(), [said(&format!("see {paste} above"))]);
}

#[test]
fn backspace_removes_a_folded_paste_and_typing_into_one_unfolds_it() {
    let paste = "a line\n".repeat(30);
    let mut rig = Rig::new();
    rig.app.input(Input::Paste(paste.clone()));
    rig.press("backspace");
    assert_eq!(rig.draft(), "");
    rig.app.input(Input::Paste(paste.clone()));
    rig.press("left left x");
    assert_eq!((rig.shows(&["[paste"]), rig.draft()), (false, paste));
}

#[test]
fn a_paste_that_would_run_as_a_command_is_not_folded() {
    let mut rig = Rig::new();
    rig.app.input(Input::Paste("!rm a\n".repeat(30)));
    rig.see(&["!rm a"]);
}

#[test]
fn a_dropped_picture_becomes_a_mention_except_in_a_shell_command() {
    for (typed, draft) in [("what is ", "what is @\"/tmp/a b.png\" "), ("!open ", "!open '/tmp/a b.png'")] {
        let mut rig = Rig::new();
        rig.type_in(typed);
        rig.app.input(Input::Paste("'/tmp/a b.png'".into()));
        assert_eq!(rig.draft(), draft);
    }
}

#[test]
fn up_takes_a_queued_prompt_back_and_does_not_copy_it() {
    let mut rig = Rig::busy();
    rig.submit("a mistake");
    rig.change(Change::Queued { agent: id("main"), texts: vec!["a mistake".into()] });
    rig.requests();
    rig.press("up");
    assert_eq!((rig.actions(), rig.draft()), (vec![Action::TakeBack(id("main"))], String::new()));
}

#[test]
fn the_newer_commands_become_actions_and_give_way_to_the_users_own() {
    let mut rig = Rig::new();
    for typed in ["/plan mend the tax", "/effort HIGH", "/effort auto", "/effort lots", "/add-dir ../my lib"] {
        rig.submit(typed);
    }
    let efforts = [Some("high".into()), None].map(Action::SetEffort);
    let expected =
        [&[Action::SetMode(Mode::Plan), said("mend the tax")], &efforts[..], &[Action::AddFolder("../my lib".into())]];
    assert_eq!(rig.actions(), expected.concat());
    rig.submit("/init");
    assert!(matches!(&rig.actions()[..], [Action::Say { text, .. }] if text.contains("CLAUDE.md")));
    let commands = vec![CommandListing { name: "init".into(), description: String::new(), argument_hint: None }];
    rig.change(Change::Catalog(Arc::new(Catalog { commands, ..Catalog::default() })));
    rig.submit("/init");
    assert_eq!(rig.actions(), [said("/init")]);
}

#[test]
fn memory_lists_the_instruction_files_and_opens_the_one_picked() {
    let mut rig = Rig::new();
    let file = |path: &str, is_loaded| InstructionListing { path: path.into(), is_loaded };
    let instructions = vec![file("/home/ada/shop/CLAUDE.md", true), file("/home/ada/.claude/CLAUDE.md", false)];
    rig.change(Change::Catalog(Arc::new(Catalog { instructions, ..Catalog::default() })));
    rig.submit("/memory");
    rig.see(&["~/.claude/CLAUDE.md", "New"]);
    rig.press("down enter");
    let edit = TerminalRequest::Edit(EditTarget::File("/home/ada/.claude/CLAUDE.md".into()));
    assert!(rig.requests().contains(&AppRequest::Terminal(edit)));
}

#[test]
fn the_model_list_is_short_and_has_prices() {
    let mut rig = Rig::new();
    rig.submit("/model");
    rig.see(&["claude-sonnet-5 (in use)"]);
    rig.see(&["opus", "window", "$", "per 1M tokens"]);
    rig.see(&["1/5"]);
}
