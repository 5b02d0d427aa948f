//! `brood demo`, as a newcomer meets it: no key and no network.

use crate::support::{home::Home, terminal::TAB};

#[test]
fn the_tour_reports_what_is_really_there_and_changes_nothing() {
    let home = Home::offline();
    home.write("src/cart.py", "def add_to_cart(item):\n    return item  # TODO: count them\n");
    home.git(&["add", "."]);
    home.git(&["commit", "--message", "Add a cart"]);
    let mut terminal = home.terminal(&["demo"]);
    terminal.see("scripted");
    terminal.see_row(&["Explore", "read src/", "%"]);
    terminal.see_row(&["wait for the build", "looping"]);

    terminal.see_row(&["↳ find the error handling", "inherited"]);
    terminal.press(TAB);
    terminal.see("! next alarm");
    terminal.press("!");
    terminal.see_row(&["▌", "wait for the build"]);
    terminal.press("x");
    terminal.see_row(&["wait for the build", "stopped"]);
    terminal.see("Now type anything");
    terminal.see_row(&["src/cart.py", "defines", "add_to_cart"]);
    terminal.see_row(&["TODO notes", "1 in 1 file"]);

    terminal.press(TAB);
    terminal.see("Tab prompt");
    terminal.press(TAB);
    terminal.see("Tab agents");
    terminal.submit("who uses item?");
    terminal.see_row(&["src/cart.py", "2 lines"]);
    assert_eq!(home.git(&["status", "--porcelain", "--ignored"]), "");
    assert!(!home.data_dir().join("sessions").exists());
}

#[test]
fn an_empty_folder_gets_a_tour_too_and_a_fork_answers() {
    let mut home = Home::offline();
    home.project = home.path("~/empty");
    std::fs::create_dir(&home.project).unwrap();
    let mut terminal = home.terminal(&["demo"]);
    terminal.see_row(&["Explore", "look for code", "%"]);
    terminal.see("Now type anything");
    terminal.submit("/subtask find the dragons");
    terminal.see_row(&["No source or prose", "dragons"]);
}
