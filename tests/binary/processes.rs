//! No process outlives brood, however it ends.

#![cfg(target_os = "linux")]

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{
    home::Home,
    mock::{Mock, call, delegate, until},
};

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn every_kind_of_escapee_ends_with_brood() {
    let stay = "/bin/sh -c 'echo $$ >> pids; exec /bin/sleep 600'";
    let escapes = format!("nohup {stay} & env -i {stay} & trap '' TERM; setsid {stay} &");
    // The last one wipes its tag, so it first waits for its input to close: by then the reaper has been told of it.
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        let mock = Mock::start();
        mock.script("main", [delegate("child", "general-purpose")]);
        mock.script(
            "child",
            [escapes.clone(), format!("cat; exec env -i {stay}")]
                .map(|command| call("Bash", json!({"command": command}))),
        );
        let home = Home::new(&mock);
        let brood = home.start(&["-p", "Play [[main]]", "--dangerously-skip-permissions"]);
        until("four processes", || home.read("pids").lines().count() == 4);
        kill_process(Pid::from_raw(brood.pid().cast_signed()).unwrap(), signal).unwrap();
        until("them to end", || !home.read("pids").lines().any(is_alive));
    }
}
