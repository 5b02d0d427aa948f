//! What a session costs with no screen, and how soon a screen shows one that is busy.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    bench::{Bench, Figures, millis, spin, status_number},
    support::mock::{call, launch, say, together},
};

const STREAMING: usize = 200;
const QUIET_SPAN: Duration = Duration::from_secs(10);

/// From the start of `brood attach` until the tree and the conversation show.
pub fn attach(mut bench: Bench) -> Figures {
    bench.allow_at_once(STREAMING);
    bench
        .mock
        .script("main", [together((0..STREAMING).map(|_| launch("child", "general-purpose"))), say("ALL-STARTED")]);
    bench.mock.route("child", |_| say(&"Sixteen letters ".repeat(2_000)).paced(Duration::from_millis(50)));
    bench.home.run(&["--bg", "Play [[main]]"]);
    spin("every stream", || bench.mock.of("child").len() == STREAMING && bench.mock.of("main").len() > 1);
    sleep(Duration::from_secs(1));
    let began = Instant::now();
    let terminal = bench.home.terminal(&["attach"]);
    spin("the session", || ["ALL-STARTED", "job child"].iter().all(|words| terminal.text().contains(words)));
    vec![(format!("to a session of {STREAMING} streams, ms"), millis(began))]
}

/// A session with no screen that waits for an approval.
pub fn waiting(Bench { home, mock }: &Bench) -> Figures {
    mock.script("main", [call("Bash", json!({"command": "touch approved"}))]);
    home.run(&["--bg", "Play [[main]]"]);
    let row = || home.run(&["sessions", "--json"]).json()[0].clone();
    spin("the approval", || row()["needs_you"] == 1);
    let pid = row()["pid"].to_string();
    // By then the threads that did the blocking work have ended.
    sleep(Duration::from_secs(15));
    let before = context_switches(&pid);
    sleep(QUIET_SPAN);
    vec![
        ("private memory, MB".into(), status_number(&format!("/proc/{pid}/status"), "RssAnon") / 1024.0),
        (format!("wake-ups in {} s", QUIET_SPAN.as_secs()), context_switches(&pid) - before),
    ]
}

fn context_switches(pid: &str) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("a live process").flatten();
    threads.map(|thread| status_number(&format!("{}/status", thread.path().display()), "voluntary_ctxt_switches")).sum()
}
