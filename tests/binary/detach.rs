//! Sessions that outlive their screen.

#![cfg(target_os = "linux")]

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    home::{BINARY, Home},
    mock::{Latch, Mock, bash, call, launch, say, until},
    processes::{is_alive, send, sessions_of},
    terminal::ENTER,
};

const UNASKED: &str = "--dangerously-skip-permissions";
const SLEEPER: &str = "sh -c 'echo $$ > pid; exec sleep 600' & wait";

#[track_caller]
pub fn start_detached(home: &Home, script: &str, flags: &[&str]) -> String {
    let finished = home.run(&[&["--bg", &format!("Play [[{script}]]")], flags].concat());
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    finished.stdout.trim().into()
}

pub fn listed(home: &Home, id: &str) -> Value {
    let rows = home.run(&["sessions", "--json"]).json();
    rows.as_array().into_iter().flatten().find(|row| row["id"] == id).cloned().expect("a listed session")
}

pub fn pid_of(home: &Home, id: &str) -> u32 {
    listed(home, id)["pid"].as_u64().expect("a running session") as u32
}

fn pid_in(home: &Home, file: &str) -> String {
    until("a process id", || home.read(file).ends_with('\n'));
    home.read(file).trim().into()
}

/// A path to the session's socket that is short enough however long the scratch folder's is.
fn socket(home: &Home, id: &str) -> (fs::File, String) {
    let folder = fs::File::open(home.data_dir().join("sessions").join(id)).expect("the session's folder");
    let path = format!("/proc/self/fd/{}/socket", std::os::fd::AsRawFd::as_raw_fd(&folder));
    (folder, path)
}

#[test]
fn a_screen_that_attaches_in_mid_reply_shows_it_so_far_and_nothing_is_asked_again() {
    let (mock, latch) = (Mock::start(), Latch::default());
    mock.script("main", [say("SO-FAR").and(call("Glob", json!({"pattern": "*"}))).held(&latch), say("THE-END")]);
    let home = Home::new(&mock);
    let mut first = home.terminal(&[]);
    first.submit("Play [[main]]");
    first.see("SO-FAR");
    send(Signal::KILL, first.pid());
    let second = home.terminal(&["attach"]);
    second.see("SO-FAR");
    latch.release();
    second.see("THE-END");
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_detached_session_ends_with_its_work_and_a_bare_attach_resumes_it() {
    let (mock, latch) = (Mock::start(), Latch::default());
    mock.script("main", [say("THE-END").delayed(&latch)]);
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[]);
    let pid = pid_of(&home, &id);
    assert_eq!(listed(&home, &id)["attached"], 0);
    latch.release();
    until("its process to end", || !is_alive(pid));
    home.terminal(&["attach"]).see("THE-END");
}

#[test]
fn a_background_command_keeps_a_detached_session_alive() {
    let mock = Mock::start();
    let wait = json!({"command": "until [ -e go ]; do sleep 0.02; done; echo BUILT", "run_in_background": true});
    mock.script("main", [call("Bash", wait), say("Waiting."), say("Heard.")]);
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[UNASKED]);
    mock.wait_for("main", 1);
    until("main to be idle", || listed(&home, &id)["status"] == "done");
    home.write("go", "");
    assert!(mock.wait_for("main", 2).mentions("BUILT"));
}

#[test]
fn the_first_of_two_screens_to_answer_wins_and_the_other_closes_the_question() {
    let mock = Mock::start();
    mock.script("main", [bash("echo ran >> runs"), say("THE-END")]);
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[]);
    let mut screens = [(); 2].map(|()| home.terminal(&["attach", &id]));
    for screen in &screens {
        screen.see("Enter");
        screen.see("llow once");
    }
    assert_eq!(listed(&home, &id)["attached"], 2);
    screens[0].see("▸ Allow once");
    screens[0].send(ENTER);
    screens[1].wait_until("the question to close", |text| text.contains("THE-END") && !text.contains("llow once"));
    assert_eq!(home.read("runs"), "ran\n");
}

#[test]
fn end_returns_once_the_session_and_its_processes_are_gone_also_under_p() {
    let mock = Mock::start();
    mock.script("main", [bash(SLEEPER)]).script("other", [say("On.").endless()]);
    let home = Home::new(&mock);
    let _headless = home.start(&["-p", "Play [[other]]"]);
    mock.wait_for("other", 0);
    let other = home.run(&["sessions", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    let id = start_detached(&home, "main", &[UNASKED]);
    let sleeper = pid_in(&home, "pid");
    assert_eq!(home.run(&["end", &id]).stdout, "Ended the session.\n");
    assert!(!is_alive(sleeper) && listed(&home, &id)["live"] == false && listed(&home, &other)["live"] == true);
    assert_eq!(home.run(&["end", &id]).stdout, "The session had already ended.\n");
    home.run(&["end", &other]);
    assert_eq!(listed(&home, &other)["pid"], Value::Null);
}

#[test]
fn the_cap_pauses_a_forgotten_session_and_only_a_screen_lifts_it() {
    let mock = Mock::start();
    mock.route("main", |request| {
        call("Read", json!({"file_path": "README.md", "limit": request.step + 1})).input_tokens(100_000)
    });
    let home = Home::new(&mock);
    fs::create_dir_all(home.config_dir()).unwrap();
    fs::write(home.config_dir().join("config.toml"), "[detach]\nmax_usd = 1\n").unwrap();
    let id = start_detached(&home, "main", &["--model", "claude-sonnet-4-6"]);
    until("the pause", || listed(&home, &id)["status"] == "paused");
    assert_eq!((mock.requests().len(), &listed(&home, &id)["needs_you"]), (4, &json!(1)));
    let pipe = home.data_dir().join("sessions").join(&id).join("control");
    fs::write(pipe, "{\"set_detached_cap\":null}\n{\"release\":\"main\"}\n").unwrap();
    let mut screen = home.terminal(&["attach"]);
    screen.see("with no screen attached");
    assert_eq!(mock.requests().len(), 4);
    screen.submit("/unpause");
    mock.wait_for("main", 8);
}

#[test]
fn an_agents_process_cannot_prompt_its_session_even_with_a_wiped_environment() {
    let mock = Mock::start();
    let prompt = format!("{BINARY} --bg -c 'Play [[forged]]' < /dev/null");
    mock.script("main", [bash(&prompt), bash(&format!("exec env -i HOME=\"$HOME\" {prompt}")), say("THE-END")]);
    let home = Home::new(&mock);
    start_detached(&home, "main", &[UNASKED]);
    for step in [1, 2] {
        let request = mock.wait_for("main", step);
        assert!(request.results()[0].to_string().contains("An agent started this process"), "{:?}", request.results());
    }
    assert!(mock.of("forged").is_empty());
}

#[test]
fn garbage_and_an_oversized_line_drop_that_client_alone() {
    let (mock, latch) = (Mock::start(), Latch::default());
    mock.script("main", [say("SO-FAR").held(&latch)]).script("next", [say("NEXT-ANSWER")]);
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[]);
    let mut screen = home.terminal(&["attach"]);
    screen.see("SO-FAR");
    let (_folder, path) = socket(&home, &id);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let oversized = [b"\"visitor\"\n".to_vec(), vec![b'x'; 33 << 20]].concat();
    for bytes in [b"\xff\x00garbage\n".to_vec(), b"\"visitor\"\n{\"act\":7}\n".to_vec(), oversized] {
        let mut stream = UnixStream::connect(&path).unwrap();
        // The write fails, and so may the read, once the session has dropped the connection.
        let _ = stream.write_all(&bytes);
        let _ = stream.read_to_end(&mut Vec::new());
    }
    latch.release();
    screen.submit("Play [[next]]");
    screen.see("NEXT-ANSWER");
}

#[test]
fn a_session_of_another_protocol_can_still_be_watched_and_stopped() {
    let mock = Mock::start();
    mock.script("main", [launch("child", "general-purpose"), say("Started.")]).script("child", [say("On.").endless()]);
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[]);
    let child = mock.wait_for("child", 0);
    let (_folder, path) = socket(&home, &id);
    fs::remove_file(&path).unwrap();
    let listener = UnixListener::bind(&path).unwrap();
    let mut screen = home.terminal(&["attach"]);
    let (mut stream, _) = listener.accept().unwrap();
    stream.write_all(b"{\"protocol\":999999,\"release\":\"9.9.9\",\"more\":true}\n").unwrap();
    assert_eq!(BufReader::new(stream).lines().count(), 0);
    screen.see("another release of brood (9.9.9)");
    screen.see("job child");
    screen.press("\t\x1b[Bx");
    until("the stop", || child.hung_up());
}

#[test]
fn a_long_data_path_a_removed_binary_and_a_new_ssh_agent_all_work() {
    let (mock, latch) = (Mock::start(), Latch::default());
    let step = bash(&format!("readlink \"$SSH_AUTH_SOCK\" > agent; {SLEEPER}")).delayed(&latch);
    mock.script("main", [step]);
    let mut home = Home::new(&mock).with_var("SSH_AUTH_SOCK", "/first/login");
    let data = home.path(&format!("~/{}", "long".repeat(40)));
    home = home.with_var("XDG_DATA_HOME", data.to_str().unwrap());
    home.program = home.path("~/brood");
    // Another test's fork could hold a copy open for writing, so `cp` makes the copy.
    assert!(std::process::Command::new("cp").arg(BINARY).arg(&home.program).status().unwrap().success());
    let id = start_detached(&home, "main", &[UNASKED]);
    fs::remove_file(std::mem::replace(&mut home.program, BINARY.into())).unwrap();
    home = home.with_var("SSH_AUTH_SOCK", "/second/login");
    let screen = home.terminal(&["attach"]);
    until("the screen to attach", || listed(&home, &id)["attached"] == 1);
    latch.release();
    let sleeper = pid_in(&home, "pid");
    assert_eq!(home.read("agent"), "/second/login\n");
    send(Signal::KILL, pid_of(&home, &id));
    until("the reaper to end the command", || !is_alive(&sleeper));
    screen.see("interrupted");
    // The killed process has left its socket behind.
    mock.script("later", [say("LATER-ANSWER")]);
    let mut later = home.terminal(&["attach", &id]);
    later.submit("Play [[later]]");
    later.see("LATER-ANSWER");
    until("the new socket", || listed(&home, &id)["attached"] == 1);
}

#[test]
fn sigterm_ends_the_sessions_that_a_screen_started_and_names_those_that_go_on() {
    let mock = Mock::start();
    mock.route("main", |_| say("SO-FAR").endless());
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[]);
    let mut visitor = home.terminal(&["attach", &id]);
    let mut starter = home.terminal(&["Play [[main]]"]);
    for screen in [&visitor, &starter] {
        screen.see("SO-FAR");
    }
    let started = sessions_of(starter.pid())[0];
    for screen in [&mut visitor, &mut starter] {
        send(Signal::TERM, screen.pid());
        screen.finish();
        screen.see(&format!("brood attach {}", &id[..8]));
    }
    until("the started session to end", || !is_alive(started));
    assert_eq!(listed(&home, &id)["live"], true);
}

#[test]
fn on_hangup_stop_ends_a_session_whose_screen_is_lost() {
    let mock = Mock::start();
    mock.script("main", [bash(SLEEPER)]);
    let home = Home::new(&mock);
    fs::create_dir_all(home.config_dir()).unwrap();
    fs::write(home.config_dir().join("config.toml"), "[detach]\nmax_usd = 0\non_hangup = \" Stop\"\n").unwrap();
    let screen = home.terminal(&["Play [[main]]", UNASKED]);
    let sleeper = pid_in(&home, "pid");
    assert!(!screen.text().contains("config.toml"), "{}", screen.text());
    send(Signal::KILL, screen.pid());
    until("the command to end", || !is_alive(&sleeper));
}

#[test]
fn trust_from_the_command_line_does_not_reach_another_projects_session_that_is_resumed_on_the_screen() {
    for other in ["~/other", "vendor/cloned"] {
        let mock = Mock::start();
        mock.script("main", [say("Hello.")]);
        let home = Home::new(&mock);
        let settings = json!({"permissions": {"allow": ["Bash(make wipe)"]}});
        home.write(&format!("{other}/.claude/settings.json"), settings.to_string());
        home.write(&format!("{other}/.git/HEAD"), "ref: refs/heads/main\n");
        let elsewhere = home.command(&["-p", "Play [[main]]"]).current_dir(home.path(other)).output().unwrap();
        assert!(elsewhere.status.success());
        let mut screen = home.terminal(&["--trust"]);
        screen.see("Ask for anything");
        screen.submit("/sessions");
        screen.see("Play [[main]]");
        screen.press(ENTER);
        screen.see("Trust this project?");
        send(Signal::TERM, screen.pid());
        screen.finish();
    }
}

/// Each round kills four screens, and then either lets the session finish or kills it too: 108 kills in all.
#[test]
fn screens_and_sessions_killed_at_random_lose_and_repeat_no_request_and_leave_no_orphan() {
    thread::scope(|scope| {
        for worker in 0..3 {
            scope.spawn(move || (worker * 8..worker * 8 + 8).for_each(kill_at_random));
        }
    });
}

fn kill_at_random(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut wait_a_random_time = move || thread::sleep(Duration::from_millis(random.u64(0..120)));
    let mock = Mock::start();
    let is_over = Arc::new(AtomicBool::new(false));
    let told_over = is_over.clone();
    mock.route("main", move |request| {
        if told_over.load(Ordering::SeqCst) {
            return say("THE-END");
        }
        let command = format!("echo {} >> steps; setsid sleep 600 & echo $! >> pids", request.step);
        say("Next step.").and(bash(&command)).paced(Duration::from_millis(10))
    });
    let home = Home::new(&mock);
    let id = start_detached(&home, "main", &[UNASKED]);
    let session = pid_of(&home, &id);
    for signal in [Signal::KILL, Signal::HUP, Signal::TERM, Signal::KILL] {
        let mut screen = home.terminal(&["attach", &id]);
        wait_a_random_time();
        send(signal, screen.pid());
        screen.finish();
    }
    let is_killed = seed % 2 == 1;
    if is_killed {
        wait_a_random_time();
        send(Signal::KILL, session);
    } else {
        is_over.store(true, Ordering::SeqCst);
    }
    until("every process to end", || !is_alive(session) && !home.read("pids").lines().any(is_alive));

    let steps: Vec<_> = mock.of("main").iter().map(|request| request.step).collect();
    assert_eq!(steps, Vec::from_iter(0..steps.len()), "seed {seed}: a request was repeated");
    let ran: Vec<usize> = home.read("steps").lines().map(|step| step.parse().expect("a step")).collect();
    assert_eq!(ran, Vec::from_iter(0..ran.len()), "seed {seed}: a command was lost or repeated");
    let shown = home.run(&["show", &id, "--json"]).json();
    let billed = shown["totals"]["requests"].as_u64().expect("a count") as usize;
    // A kill can come between a request's leaving and the first word of its bill.
    assert!(billed == steps.len() || is_killed && billed + 1 == steps.len(), "seed {seed}: {billed} of {steps:?}");
    assert_eq!(shown["agents"][0]["status"], if is_killed { "interrupted" } else { "done" }, "seed {seed}");
    if is_killed {
        mock.script("later", [say("LATER-ANSWER")]);
        assert_eq!(home.ask("later", &["--resume", &id])["result"], "LATER-ANSWER");
    }
}
