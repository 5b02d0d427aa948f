//! No process outlives its session's, however it ends.

#![cfg(target_os = "linux")]

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    home::Home,
    leave_out,
    mock::{Mock, call, delegate, say, together, until},
    processes::{children, is_alive, send, sessions_of},
};

#[test]
fn detached_processes_of_every_kind_end_with_brood() {
    // Under `nohup cargo test`, brood would inherit an ignored SIGHUP. A handler here gives it the default.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _handler =
        runtime.block_on(async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()) }).unwrap();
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
        send(signal, brood.pid());
        until("them to end", || !home.read("pids").lines().any(is_alive));
    }
}

#[test]
fn a_hundred_commands_each_lead_a_session_and_end_with_brood() {
    const AGENTS: usize = 100;
    let mock = Mock::start();
    mock.script("main", [together((0..AGENTS).map(|_| delegate("child", "general-purpose")))]);
    mock.script("child", [call("Bash", json!({"command": "echo $$ >> pids; exec /bin/sleep 600"}))]);
    let mut home = Home::new(&mock);
    home.env.insert("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS".into(), AGENTS.to_string());
    let brood = home.start(&["-p", "Play [[main]]", "--dangerously-skip-permissions"]);
    until("every command", || home.read("pids").lines().count() == AGENTS);
    let session_of = |pid: i32| nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(pid))).unwrap().as_raw();
    let pids: Vec<i32> = home.read("pids").lines().map(|pid| pid.parse().unwrap()).collect();
    let mut sessions: Vec<_> = pids.iter().copied().map(session_of).collect();
    sessions.sort_unstable();
    sessions.dedup();
    assert_eq!(sessions.len(), AGENTS);
    send(Signal::TERM, brood.pid());
    until("them to end", || !pids.iter().any(is_alive));
}

#[test]
fn a_helper_that_replaces_a_dead_one_ends_older_processes_too() {
    let (mock, stay) = (Mock::start(), "/bin/sh -c 'echo $$ >> pids; exec /bin/sleep 600'");
    // The pause puts the two starts in different ticks of the system's clock.
    mock.script("first", [call("Bash", json!({"command": format!("setsid {stay} & sleep 0.05")})), say("STARTED")]);
    mock.script("second", [call("Bash", json!({"command": stay}))]);
    let home = Home::new(&mock);
    let mut terminal = home.terminal(&["--dangerously-skip-permissions"]);
    terminal.submit("Play [[first]]");
    terminal.see("STARTED");
    let session = sessions_of(terminal.pid())[0];
    let [reaper] = children(session)[..] else { panic!("the helper is the one child") };
    send(Signal::KILL, reaper);
    until("the helper to end", || !is_alive(reaper));
    terminal.submit("Play [[second]]");
    until("two processes", || home.read("pids").lines().count() == 2);
    send(Signal::KILL, session);
    until("them to end", || !home.read("pids").lines().any(is_alive));
}

#[test]
fn agents_that_have_finished_leave_no_process_and_no_descriptor() {
    let mock = Mock::start();
    let wave = together((0..30).map(|_| delegate("child", "general-purpose")));
    mock.script("first", [delegate("child", "general-purpose"), say("FIRST-END")]);
    mock.script("wave", [wave, say("WAVE-END")]);
    mock.script("child", [call("Bash", json!({"command": "sleep 600 & echo $! >> pids"}))]);
    let home = Home::new(&mock).with_var("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "4");
    let mut terminal = home.terminal(&["--dangerously-skip-permissions"]);
    terminal.see("F1");
    let pid = sessions_of(terminal.pid())[0];
    let held = || {
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        let targets = descriptors.filter_map(|entry| std::fs::read_link(entry.path()).ok());
        // Connections to the model are kept for reuse, as many as were needed at once.
        let (sockets, others): (Vec<_>, Vec<_>) =
            targets.partition(|target| target.to_string_lossy().starts_with("socket:"));
        (children(pid).len(), others.len(), sockets.len())
    };
    terminal.submit("Play [[first]]");
    terminal.see("FIRST-END");
    let before = held();
    terminal.submit("Play [[wave]]");
    terminal.see("WAVE-END");
    until("all to be let go", || {
        let now = held();
        now.0 <= before.0 && now.1 <= before.1 && now.2 <= before.2 + 10
    });
    assert_eq!(home.read("pids").lines().map(is_alive).collect::<Vec<_>>(), [false; 31]);
}

#[test]
fn a_limit_on_file_size_is_a_full_disk_and_no_crash() {
    let mock = Mock::start();
    mock.script("main", [delegate("child", "general-purpose"), say("THE-END")]);
    let mut home = Home::new(&mock);
    let brood = std::mem::replace(&mut home.program, "sh".into());
    let finished = home.run(&["-c", "ulimit -f 4; exec \"$0\" -p '[[main]]'", brood.to_str().unwrap()]);
    assert_eq!((finished.code, finished.stdout.trim()), (Some(0), "THE-END"));
    assert!(finished.stderr.contains("Cannot save the session") && finished.stderr.contains("could not be saved"));
}

/// As under `docker exec` or a CI runner, where the system gives the session's id as 0.
#[test]
fn processes_end_where_the_session_began_outside_the_container() {
    let container = ["--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"];
    if !std::process::Command::new("unshare").args(container).arg("true").output().is_ok_and(|ran| ran.status.success())
    {
        return leave_out("process namespaces");
    }
    let mock = Mock::start();
    let command = "setsid sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do sleep 0.01; done";
    mock.script("main", [call("Bash", json!({"command": command})), say("THE-END")]);
    let mut home = Home::new(&mock);
    let brood = std::mem::replace(&mut home.program, "unshare".into());
    // The shell keeps the namespace open, so that only brood can have ended the process.
    let script =
        "\"$0\" -p '[[main]]' --dangerously-skip-permissions; grep -qs ') [RS] ' /proc/$(cat pid)/stat || echo GONE";
    let finished = home.run(&[&container[..], &["sh", "-c", script, brood.to_str().unwrap()]].concat());
    assert_eq!((finished.stdout.as_str(), finished.stderr.contains("panic")), ("THE-END\nGONE\n", false));
}
