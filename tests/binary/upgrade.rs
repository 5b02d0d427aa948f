//! What a user saved with release 0.1 works unchanged. `watch_hook.rs` covers its hook entry.

use std::{fs, path::Path};

use crate::support::{
    home::Home,
    mock::{Mock, say},
};

const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved");

/// The folder that the saved session was run in.
const SAVED_PROJECT: &str = "/home/user/shop";

/// Copies saved files as if their session had run in `project`, since a session resumes only in a folder that exists.
fn copy_folder(from: &Path, to: &Path, project: &str) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()), project);
        } else {
            let text = fs::read_to_string(entry.path()).unwrap();
            fs::write(to.join(entry.file_name()), text.replace(SAVED_PROJECT, project)).unwrap();
        }
    }
}

#[test]
fn a_session_of_release_0_1_goes_on_with_its_history() {
    let mock = Mock::start();
    mock.script("later", [say("Still here.")]);
    let home = Home::new(&mock);
    copy_folder(&Path::new(SAVED).join("format-1"), &home.data_dir(), home.project.to_str().unwrap());
    let before = home.run(&["show", "f5faac1b", "--json"]).json();
    assert_eq!(home.ask("later", &["--resume", "f5faac1b"])["result"], "Still here.");
    assert!(mock.of("later")[0].mentions(before["title"].as_str().unwrap()));
    let after = home.run(&["show", "f5faac1b", "--json"]).json();
    assert_eq!(after["damaged_lines"], 0);
    assert_eq!(after["totals"]["requests"], before["totals"]["requests"].as_u64().unwrap() + 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_config_of_release_0_1_has_no_problem_and_keeps_its_keys() {
    let home = Home::new(&Mock::start());
    home.write("~/.config/brood/config.toml", fs::read_to_string(Path::new(SAVED).join("config-0.1.toml")).unwrap());
    let checked = home.run(&["agents", "--check"]);
    assert!(checked.code == Some(0) && !checked.stdout.contains("config.toml"), "{checked:?}");
    let mut terminal = home.terminal(&[]);
    terminal.see("Ask for anything");
    assert!(!terminal.text().contains("config.toml"), "{}", terminal.text());
    terminal.send("\t");
    terminal.see("Enter open");
    terminal.send("m");
    terminal.see("to cache");
}
