//! Commands in the real sandbox. Where bubblewrap is missing or cannot start, each test that needs it says so.

#![cfg(target_os = "linux")]

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    process::Command,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    home::{API_KEY, Home},
    leave_out,
    mock::{Latch, Mock, bash, call, delegate, launch, say, together, until},
    processes::send,
    terminal::{DOWN, ENTER, ESCAPE},
};

/// A home whose settings turn the sandbox on, or `None` if the test must be left out.
fn sandboxed(mock: &Mock, mut settings: Value) -> Option<Home> {
    let launch = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"];
    if !Command::new("bwrap").args(launch).output().is_ok_and(|ran| ran.status.success()) {
        leave_out("a working bubblewrap");
        return None;
    }
    let home = Home::new(mock);
    settings["sandbox"]["enabled"] = true.into();
    home.write("~/.claude/settings.json", settings.to_string());
    Some(home)
}

/// What the model was told of the call that it made in this step of a script.
fn result(mock: &Mock, script: &str, step: usize) -> String {
    mock.of(script)[step + 1].results()[0]["content"].to_string()
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in {text}");
}

/// Whether a process with this word in its command line runs. The ids inside a sandbox mean nothing out here.
fn runs(word: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(word))
}

#[test]
fn a_command_runs_unasked_and_writes_only_where_it_may() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({"sandbox": {"filesystem": {"allowWrite": ["~/cache"]}}})) else { return };
    home.write("~/cache/old", "");
    home.write("lib/.git/config", "");
    let refused = "for file in ~/out .git/config .git/hooks/pre-commit .claude/settings.json lib/.git/config; do \
        echo x >> $file && echo WROTE $file; done; mv .git moved; mv lib moved";
    let allowed =
        "echo a > $TMPDIR/a && echo b > ~/cache/b && echo c > c && ln c lib/c && git status --short README.md c";
    mock.script("main", [bash(refused), bash(allowed), bash("cat $TMPDIR/a; cd lib"), bash("pwd")]);
    home.ask("main", &[]);
    assert!(!result(&mock, "main", 0).contains("WROTE") && !home.path("moved").exists());
    assert_holds(&result(&mock, "main", 0), &["The sandbox is the likely cause", "dangerouslyDisableSandbox"]);
    assert_eq!([result(&mock, "main", 1), result(&mock, "main", 2)], [r#""?? c""#, r#""a""#]);
    assert_holds(&result(&mock, "main", 3), &["project/lib"]);
    assert_eq!(home.read("~/cache/b"), "b\n");
    assert!(!home.path(".claude").exists());
    assert_eq!(fs::read_dir(&home.env["TMPDIR"]).unwrap().count(), 0);
}

#[test]
fn denied_files_and_broods_own_are_hidden() {
    let mock = Mock::start();
    let settings = json!({"permissions": {"deny": ["Read(.env)"]}, "sandbox": {"filesystem": {"denyRead": ["~/.ssh"]},
        "credentials": {"envVars": [{"name": "TOKEN", "mode": "deny"}]}}});
    let Some(home) = sandboxed(&mock, settings) else { return };
    let home = home.with_var("TOKEN", "SECRET");
    for file in ["api/.env", "~/.ssh/key", "~/.claude/.credentials.json", "~/.local/share/brood/mine"] {
        home.write(file, "SECRET\n");
    }
    home.write("open", "PUBLIC\n");
    let search = "mv api moved; grep -rahs -e SECRE[T] -e PUBLI[C] -e key-for-the-loopbac[k] . ~ /proc/*/environ";
    let spilled = "seq 100000; echo; find ~/.local/share/brood -type p";
    mock.script("main", [bash(search), bash(spilled), bash("tail -qn 2 ~/.local/share/brood/sessions/*/spill/*")]);
    home.ask("main", &[]);
    let found = result(&mock, "main", 0);
    assert!(found.contains("PUBLIC") && !found.contains("SECRET") && !found.contains(API_KEY), "{found}");
    assert!(!result(&mock, "main", 1).contains("control"));
    assert_holds(&result(&mock, "main", 2), &["100000"]);
}

#[test]
fn the_network_is_off_until_the_user_allows_it_and_files_stay_limited() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({})) else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let command = format!("(: > /dev/tcp/127.0.0.1/{port}) && echo CONNECTED; touch ~/out");
    let online = call("Bash", json!({"command": command, "network": true}));
    let outside = call("Bash", json!({"command": "touch ~/left", "dangerouslyDisableSandbox": true}));
    mock.script("main", [bash(&format!(": > /dev/tcp/127.0.0.1/{port}")), online, say("THE-END")]);
    mock.script("leave", [outside]);
    let mut terminal = home.terminal(&[]);
    terminal.submit("Play [[main]]");
    terminal.see("This needs the network");
    terminal.see("▸ Allow once");
    terminal.press(ENTER);
    terminal.see("THE-END");
    assert_holds(&result(&mock, "main", 0), &["Connection refused", "network: true"]);
    assert_holds(&result(&mock, "main", 1), &["CONNECTED", "Read-only file system"]);
    home.ask("leave", &["--allowedTools", "Bash"]);
    assert_holds(&result(&mock, "leave", 0), &["This leaves the sandbox", "needs permission"]);
    home.ask("leave", &["--dangerously-skip-permissions"]);
    assert!(home.path("~/left").exists() && !home.path("~/out").exists());
}

#[test]
fn always_releases_a_waiting_command_into_the_sandbox_but_gives_none_the_network() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({"sandbox": {"autoAllowBashIfSandboxed": false}})) else { return };
    let children = ["one", "two", "online"].map(|name| launch(name, "general-purpose"));
    mock.script("main", [together(children)]);
    let later = Latch::default();
    mock.script("one", [bash("touch one")]);
    mock.script("two", [bash("touch two ~/out").delayed(&later)]);
    mock.script("online", [call("Bash", json!({"command": "touch online", "network": true})).delayed(&later)]);
    let mut terminal = home.terminal(&[]);
    terminal.submit("Play [[main]]");
    terminal.see("▸ Allow once");
    later.release();
    terminal.see("2 more waiting");
    terminal.press(DOWN);
    terminal.see("▸ Always");
    terminal.press(ENTER);
    until("the second command to end", || mock.of("two").len() == 2);
    assert_holds(&result(&mock, "two", 0), &["Read-only file system"]);
    terminal.see("This needs the network");
    assert!(home.path("two").exists() && !home.path("~/out").exists() && !home.path("online").exists());
}

#[test]
fn a_unix_socket_cannot_be_reached_but_a_pair_works() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({})) else { return };
    let _listener = UnixListener::bind(home.path("s")).unwrap();
    let program = r#"#include <stdio.h>
        #include <sys/socket.h>
        int main(void) {
            int pair[2];
            struct sockaddr address = {AF_UNIX, "s"};
            printf("path %d, ", connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof address));
            printf("datagrams %d, ", socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair));
            printf("streams %d", socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
        }"#;
    home.write("try.c", program);
    mock.script("main", [bash("cc try.c -o try && ./try")]);
    home.ask("main", &[]);
    assert_eq!(result(&mock, "main", 0), r#""path -1, datagrams -1, streams 0""#);
}

#[test]
fn a_read_only_agent_writes_nowhere_and_one_in_a_worktree_only_there() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({})) else { return };
    home.write(
        ".claude/agents/apart.md",
        "---\nname: apart\ndescription: Works apart.\nisolation: worktree\n---\nWork.\n",
    );
    mock.script("main", [delegate("look", "Explore"), delegate("work", "apart")]);
    mock.script("look", [bash("expr 6 '*' 7 > $TMPDIR/sum; cat $TMPDIR/sum; touch marker")]);
    mock.script("work", [bash("touch mine; git status --short; echo touch ../../../marker | sh")]);
    home.ask("main", &[]);
    assert_holds(&result(&mock, "look", 0), &["42", "read-only or in plan mode"]);
    assert_holds(&result(&mock, "work", 0), &["?? mine", "Read-only file system"]);
    assert!(!home.path("marker").exists());
}

#[test]
fn a_protected_path_that_a_command_makes_is_set_aside() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({})) else { return };
    home.write("shared/rc", "mine");
    std::os::unix::fs::symlink("shared/rc", home.path(".envrc")).unwrap();
    let path = format!("{}:{}", home.path("bin").display(), home.env["PATH"]);
    let home = home.with_var("PATH", &path);
    let command =
        "echo x > .envrc; ln -sf README.md .envrc; echo {} > .mcp.json; git init -q a/b; mkdir bin; touch bin/git";
    mock.script("main", [bash(command)]);
    let finished = home.run(&["-p", "Play [[main]]"]);
    for path in [".envrc", ".mcp.json", "a/b/.git", "bin/git"] {
        assert!(!home.path(path).exists() && home.path(&format!("{path}.set-aside")).exists(), "{path}");
        assert_holds(&result(&mock, "main", 0), &[&format!("{path} is protected")]);
        assert_holds(&finished.stderr, &[&format!("{path} is protected")]);
    }
    assert_eq!(home.read("shared/rc"), "mine");
}

#[test]
fn a_skills_command_is_confined_and_git_commits_under_its_rule() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({"permissions": {"allow": ["Bash(git *)"]}})) else { return };
    home.write("~/.claude/commands/go.md", "Play [[main]] !`touch inside ~/outside`");
    mock.script("main", [bash("git add inside && git commit -qm Inside")]);
    home.run(&["-p", "/go"]);
    assert!(!home.path("~/outside").exists());
    assert_eq!(home.git(&["log", "-1", "--format=%s"]), "Inside\n");
}

#[test]
fn timeouts_stops_and_the_reaper_end_a_confined_command() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({})) else { return };
    let mark = format!("sleep 600.{}", std::process::id());
    let is_asleep = || runs(&mark.replace(' ', "\0"));
    let timed = call("Bash", json!({"command": format!("setsid {mark} & {mark}"), "timeout": 300}));
    mock.script("ends", [bash(&format!("env -i setsid {mark} & exit 3")), timed, say("THE-END")]);
    mock.script("stop", [bash(&format!("trap 'touch .envrc cleaned' TERM; {mark} & wait"))]);
    mock.script("kill", [bash(&format!("env -i setsid {mark} & {mark}"))]);
    let mut terminal = home.terminal(&[]);
    terminal.submit("Play [[ends]]");
    terminal.see("THE-END");
    assert_holds(&(result(&mock, "ends", 0) + &result(&mock, "ends", 1)), &["Exit code 3", "timed out"]);
    until("nothing to be left", || !is_asleep());
    terminal.submit("Play [[stop]]");
    until("the command to run", is_asleep);
    terminal.press(ESCAPE);
    until("it to clean up and be checked", || home.path("cleaned").exists() && home.path(".envrc.set-aside").exists());
    until("it to end", || !is_asleep());
    let brood = home.start(&["-p", "Play [[kill]]"]);
    until("the command to run", is_asleep);
    send(Signal::KILL, brood.pid());
    until("the reaper to end it", || !is_asleep());
}

#[test]
fn the_slash_command_turns_it_on_and_a_resumed_session_keeps_it() {
    let mock = Mock::start();
    let Some(home) = sandboxed(&mock, json!({})) else { return };
    home.write("~/.claude/settings.json", "{}");
    let in_header = |text: &str| text.lines().next().unwrap_or_default().contains("sandbox");
    mock.script("first", [bash("expr 1 > first"), say("THE-END")]);
    mock.script("again", [bash("expr 2 > again")]);
    let mut terminal = home.terminal(&[]);
    for (command, is_on) in [("/sandbox", true), ("/sandbox off", false), ("/sandbox ON", true)] {
        terminal.submit(command);
        terminal.wait_until("the header to follow", |text| in_header(text) == is_on);
    }
    terminal.submit("Play [[first]]");
    terminal.see("THE-END");
    terminal.submit("/exit");
    terminal.finish();
    home.ask("again", &["--continue"]);
    assert_eq!([home.read("first"), home.read("again")], ["1\n", "2\n"]);
}

#[test]
fn without_a_working_sandbox_commands_ask_and_everyone_is_told_why() {
    let mock = Mock::start();
    mock.script("main", [bash("expr 1 > marker")]);
    let home = Home::new(&mock);
    let broken =
        home.write("~/bin/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n");
    fs::set_permissions(&broken, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", home.path("~/bin").display(), home.env["PATH"]);
    let home = home.with_var("PATH", &path);
    assert_holds(&home.run(&["--sandbox", "-p", "Play [[main]]"]).stderr, &["uid map", "AppArmor"]);
    assert_holds(&result(&mock, "main", 0), &["needs permission"]);
    let doctor = home.run(&["doctor", "--sandbox"]);
    assert!(doctor.code == Some(1) && doctor.stdout.contains("uid map"), "{doctor:?}");
    assert_eq!(home.run(&["doctor"]).code, Some(0));
    let terminal = home.terminal(&["--sandbox"]);
    terminal.see("no sandbox");
    terminal.see("uid map");
    home.write("~/.claude/settings.json", r#"{"sandbox": {"enabled": true, "failIfUnavailable": true}}"#);
    let refused = home.run(&["-p", "Play [[main]]", "--dangerously-skip-permissions"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("failIfUnavailable"), "{refused:?}");
    assert!(!home.path("marker").exists());
}
