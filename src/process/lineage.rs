//! Telling the user's own processes from those that an agent started.

use std::{collections::HashSet, fs};

use super::{SERVER_ARGUMENT, TAG_PREFIX, table};

/// What a process was started with, and by whom.
struct ProcessOrigin {
    parent: i32,
    /// The words of its command line and of its environment.
    words: Vec<String>,
}

/// Whether an agent of any session started the process: it or an ancestor has an agent's tag or runs a session.
///
/// Tags and ancestors that this process has too do not count, since brood can itself run under an agent.
pub fn is_started_by_agent(pid: i32) -> bool {
    let own_pid = std::process::id().cast_signed();
    let own: Vec<_> = lineage(own_pid).collect();
    let shared_ancestors: HashSet<_> = own.iter().skip(1).map(|(pid, _)| *pid).collect();
    let own_tags: HashSet<_> = own.iter().take(1).flat_map(|(_, origin)| origin.tags()).collect();
    let mut is_known = false;
    for (pid, origin) in lineage(pid) {
        is_known = true;
        if shared_ancestors.contains(&pid) {
            return false;
        }
        let runs_a_session = origin.words.get(1).is_some_and(|word| word == SERVER_ARGUMENT);
        if pid == own_pid || runs_a_session || origin.tags().any(|tag| !own_tags.contains(tag)) {
            return true;
        }
    }
    // A process that has already gone may have handed its connection to a child, so it is not trusted.
    !is_known
}

/// Whether the process is one of `programs` or descends from one, or it or an ancestor has `variable` set.
///
/// The search ends at the first other ancestor that this process has too.
pub fn is_started_by(pid: i32, programs: &[u32], variable: &str) -> bool {
    let own: HashSet<_> = lineage(std::process::id().cast_signed()).map(|(pid, _)| pid).collect();
    let sets_variable = |word: &String| word.split_once('=').is_some_and(|(name, _)| name == variable);
    for (pid, origin) in lineage(pid) {
        if programs.contains(&pid.cast_unsigned()) {
            return true;
        }
        if own.contains(&pid) {
            return false;
        }
        if origin.words.iter().any(sets_variable) {
            return true;
        }
    }
    false
}

/// The id of the process, that of its parent, and so on.
pub fn ancestry(pid: i32) -> impl Iterator<Item = i32> {
    lineage(pid).map(|(pid, _)| pid)
}

/// The process, its parent, and so on.
fn lineage(pid: i32) -> impl Iterator<Item = (i32, ProcessOrigin)> {
    let read = |pid: i32| Some((pid, ProcessOrigin::of(pid)?));
    std::iter::successors(read(pid), move |(_, origin)| read(origin.parent))
}

impl ProcessOrigin {
    fn of(pid: i32) -> Option<Self> {
        if pid <= 0 {
            return None;
        }
        if !cfg!(target_os = "linux") {
            let line = table::ps(&["eww", "-o", "ppid=,command=", "-p", &pid.to_string()]);
            let line = String::from_utf8_lossy(&line);
            let mut words = line.split_ascii_whitespace();
            return Some(Self { parent: words.next()?.parse().ok()?, words: words.map(String::from).collect() });
        }
        let bytes = ["cmdline", "environ"].map(|file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default());
        let words = String::from_utf8_lossy(&bytes.concat()).split('\0').map(String::from).collect();
        Some(Self { parent: table::from_proc(pid)?.parent, words })
    }

    /// The names of the tags in its environment.
    fn tags(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter(|word| word.starts_with(TAG_PREFIX)).filter_map(|word| Some(word.split_once('=')?.0))
    }
}
