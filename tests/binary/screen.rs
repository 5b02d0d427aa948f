//! The full-screen app in a pseudo-terminal.

use rustix::process::{Pid, Signal, test_kill_process};

use crate::support::{
    home::Home,
    mock::{Mock, call, launch, say, until},
    processes::send,
    terminal::{DOWN, ENTER, ESCAPE, TAB, Terminal, control},
};

#[track_caller]
fn assert_given_back(terminal: &Terminal) {
    let screen = terminal.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

#[test]
fn x_stops_one_agent_and_the_chord_stops_the_rest() {
    let mock = Mock::start();
    mock.script("main", [launch("first", "general-purpose").and(launch("second", "general-purpose")), say("Started.")]);
    mock.script("first", [say("Working").endless()]).script("second", [say("Working").endless()]);
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&[]);
    terminal.submit("Play [[main]]");
    let (first, second) = (mock.wait_for("first", 0), mock.wait_for("second", 0));
    terminal.see_row(&["job second", "%", "running"]);
    terminal.press(&[TAB, DOWN, "x"].concat());
    terminal.see_row(&["job first", "stopped"]);
    until("the first stream to close", || first.hung_up());
    let chord = control('x') + &control('k');
    terminal.press(&chord);
    terminal.see("again to stop 1 background agent");
    assert!(!second.hung_up());
    terminal.press(&chord.repeat(2));
    terminal.see_row(&["job second", "stopped"]);
}

#[test]
fn an_approval_waits_for_enter_and_always_leaves_a_line() {
    let mock = Mock::start();
    mock.script("main", [call("Bash", serde_json::json!({"command": "touch approved"})), say("Touched.")]);
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&[]);
    terminal.submit("Play [[main]]");
    terminal.see("▸ Allow once");
    assert!(!home.path("approved").exists());
    terminal.press("also");
    terminal.see("❯ also");
    assert!(!home.path("approved").exists());
    terminal.press(&control('u'));
    terminal.see("▸ Allow once");
    terminal.press(DOWN);
    terminal.see("▸ Always in this project");
    terminal.press(ENTER);
    terminal.see("Touched.");
    terminal.see("Always allowed in this project");
    assert!(home.path("approved").exists());
}

#[test]
fn the_terminal_is_given_back_on_exit_and_on_each_signal() {
    let mock = Mock::start();
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&[]);
    terminal.submit("/exit");
    assert_eq!(terminal.finish(), 0);
    assert_given_back(&terminal);
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let mut terminal = home.terminal(&[]);
        terminal.see("F1 help");
        assert!(terminal.screen().alternate_screen());
        send(signal, terminal.pid());
        terminal.finish();
        assert_given_back(&terminal);
    }
}

#[test]
fn a_burst_of_typing_arrives_whole() {
    let mock = Mock::start();
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&[]);
    terminal.press(&format!("{}the end", "\x05".repeat(3000)));
    terminal.see("the end");
}

#[test]
fn escape_interrupts_a_shell_command() {
    let mock = Mock::start();
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&[]);
    terminal.submit("!echo $$ > pid; exec sleep 600");
    terminal.see("Esc interrupts it");
    until("its process id", || home.path("pid").exists() && home.read("pid").ends_with('\n'));
    let pid = Pid::from_raw(home.read("pid").trim().parse().unwrap()).unwrap();
    terminal.press(ESCAPE);
    terminal.see("was interrupted");
    until("the command to end", || test_kill_process(pid).is_err());
}

#[test]
fn the_editor_gets_the_terminal_and_its_keys() {
    let mock = Mock::start();
    let home = Home::new(&mock);
    let script = home.write("edit.sh", "echo editing; read line; echo \"$(cat \"$1\") $line\" > \"$1\"\n");
    let home = home.with_var("EDITOR", &format!("sh {}", script.display()));
    let mut terminal = home.terminal(&[]);
    terminal.press(&format!("rough{}", control('g')));
    terminal.see("editing");
    assert_given_back(&terminal);
    terminal.press("and polished\r");
    terminal.see("rough and polished");
    assert!(terminal.screen().alternate_screen());
}

#[test]
fn a_paste_without_brackets_stays_one_draft_even_in_the_tree() {
    let mock = Mock::start();
    mock.script("main", [say("Read it.")]);
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&[]);
    terminal.see("Ask for anything");
    terminal.press(TAB);
    terminal.see("Enter open");
    terminal.press(&format!("{}Play [[main]]\r", "all:\r\tx y\r".repeat(1000)));
    terminal.see("[paste 1: 2001 lines]");
    terminal.press(ENTER);
    terminal.see("Read it.");
    assert_eq!(mock.wait_for("main", 0).body.to_string().matches("all:\\n\\tx y").count(), 1000);
}
