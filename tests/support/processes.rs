//! Other processes, as Linux's `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

/// This alone works on any system. Where there is no `/proc`, a zombie counts as alive.
pub fn is_alive(pid: impl std::fmt::Display) -> bool {
    let id = pid.to_string().parse().ok().and_then(Pid::from_raw).expect("a process id");
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    test_kill_process(id).is_ok() && !stat.contains(") Z ")
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("a live process").flatten();
    let lists = threads.map(|thread| fs::read_to_string(thread.path().join("children")).unwrap_or_default());
    lists.collect::<String>().split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// The sessions' processes that a screen has started.
pub fn sessions_of(screen: u32) -> Vec<u32> {
    let runs_a_session =
        |pid: &u32| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("__session"));
    children(screen).into_iter().filter(runs_a_session).collect()
}

#[track_caller]
pub fn send(signal: Signal, pid: u32) {
    kill_process(Pid::from_raw(pid.cast_signed()).expect("a process id"), signal).expect("a live process");
}
