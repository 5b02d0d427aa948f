//! The hook of a watched session, run as Claude Code runs it, with a real screen at the other end.

use std::{
    fs,
    io::Write,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    support::{
        home::Home,
        mock::until,
        terminal::{DOWN, ENTER, TAB, Terminal, control},
    },
    watch::{statuses, with_history},
};

/// The fixture `unfinished`, alive and with the hook installed.
struct Watched {
    home: Home,
    /// This process stands in for Claude Code's.
    claude: Child,
}

impl Watched {
    fn new() -> Self {
        let watched = Self { home: with_history(), claude: Command::new("sleep").arg("600").spawn().unwrap() };
        watched.set_status("busy");
        watched.home.run(&["hook", "install"]);
        watched
    }

    fn set_status(&self, status: &str) {
        let process = json!({ "pid": self.claude.id(), "sessionId": "unfinished", "status": status });
        fs::rename(
            self.home.write("~/process", process.to_string()),
            self.home.write("~/.claude/sessions/1.json", "{}"),
        )
        .unwrap();
    }

    fn screen(&self) -> Terminal {
        let terminal = self.home.terminal(&["watch"]);
        terminal.see_row(&["run tests", "%"]);
        let screens = self.home.data_dir().join("claude-code/screens");
        until("the screen's lease", || fs::read_dir(&screens).is_ok_and(|mut leases| leases.next().is_some()));
        terminal
    }

    /// Starts the command that is installed for an event.
    fn hook(&self, event: &str, agent: Option<&str>) -> Child {
        let settings: Value = serde_json::from_str(&self.home.read("~/.claude/settings.json")).unwrap();
        let command = settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", command]).env_clear().envs(&self.home.env).env("CLAUDE_PID", self.claude.id().to_string());
        let mut hook = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let rule = json!({ "toolName": "Bash", "ruleContent": "make *" });
        let input = json!({
            "session_id": "unfinished", "hook_event_name": event, "agent_id": agent, "cwd": "/work/shop",
            "transcript_path": self.home.path("~/.claude/projects/-work-shop/unfinished.jsonl"),
            "tool_name": "Bash", "tool_input": { "command": "make deploy" },
            "permission_suggestions": [{ "type": "addRules", "behavior": "allow", "rules": [rule] }],
        });
        hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
        hook
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        _ = self.claude.kill();
        _ = self.claude.wait();
    }
}

fn has_ended(hook: &mut Child) -> bool {
    hook.try_wait().unwrap().is_some()
}

/// What the hook printed, or null.
fn output(mut hook: Child) -> Value {
    until("the hook to end", || has_ended(&mut hook));
    serde_json::from_slice(&hook.wait_with_output().unwrap().stdout).unwrap_or_default()
}

/// A question takes no key until it has been read, so the key is pressed again, with time for the focus to arrive.
fn press_until(terminal: &mut Terminal, keys: &str, mut has_worked: impl FnMut(&Terminal) -> bool) {
    terminal.see("Allow once");
    terminal.press(&format!("{}a", control('x')));
    until("the key to be taken", || {
        std::thread::sleep(std::time::Duration::from_millis(1_100));
        if !has_worked(terminal) {
            terminal.press(keys);
        }
        has_worked(terminal)
    });
}

#[test]
fn a_paused_subtree_waits_until_it_is_unpaused_or_the_last_screen_is_killed() {
    let watched = Watched::new();
    let mut terminal = watched.screen();
    terminal.press(&format!("{TAB}{DOWN}p"));
    terminal.see("p unpause");
    let mut held = watched.hook("PreToolUse", Some("acharts"));
    terminal.see_row(&["draw charts", "paused"]);
    assert_eq!(output(watched.hook("PreToolUse", Some("atests"))), Value::Null);
    assert!(!has_ended(&mut held));
    terminal.press("p");
    assert_eq!(output(held), Value::Null);
    terminal.see("p pause");
    terminal.press("p");
    terminal.see("p unpause");
    let held = watched.hook("PreToolUse", Some("acharts"));
    terminal.see_row(&["draw charts", "paused"]);
    drop(terminal);
    assert_eq!(output(held), Value::Null);
    assert_eq!(statuses(&watched.home, "unfinished")[2], "running");
}

#[test]
fn an_approval_is_answered_or_handed_back_on_the_screen_and_is_not_held_without_one() {
    let watched = Watched::new();
    assert_eq!(output(watched.hook("PermissionRequest", Some("acharts"))), Value::Null);
    let mut terminal = watched.screen();
    let mut hook = watched.hook("PermissionRequest", Some("atests"));
    terminal.see("make deploy");
    press_until(&mut terminal, ENTER, |_| has_ended(&mut hook));
    let decision = json!({ "behavior": "allow", "updatedInput": { "command": "make deploy" } });
    assert_eq!(output(hook)["hookSpecificOutput"]["decision"], decision);
    terminal.wait_until("the question to go", |screen| !screen.contains("Allow once"));
    let mut hook = watched.hook("PermissionRequest", Some("atests"));
    press_until(&mut terminal, &control('y'), |_| has_ended(&mut hook));
    assert_eq!(output(hook), Value::Null);
    terminal.see("Handed back");
    terminal.wait_until("the question to go", |screen| !screen.contains("Allow once"));
    let mut hook = watched.hook("PermissionRequest", None);
    press_until(&mut terminal, DOWN, |terminal| terminal.text().contains("▸ Always"));
    press_until(&mut terminal, ENTER, |_| has_ended(&mut hook));
    assert_eq!(output(hook)["hookSpecificOutput"]["decision"]["updatedPermissions"][0]["destination"], "localSettings");
    terminal.see("Always allowed in this project");
}

#[test]
fn a_screen_that_an_agent_started_cannot_answer() {
    let mut watched = Watched::new();
    watched.home.env.insert("CLAUDE_CODE_CHILD_SESSION".into(), "1".into());
    let mut terminal = watched.screen();
    let hook = watched.hook("PermissionRequest", Some("atests"));
    press_until(&mut terminal, ENTER, |terminal| !terminal.text().contains("Allow once"));
    terminal.see("an agent started");
    drop(terminal);
    assert_eq!(output(hook), Value::Null);
}

#[test]
fn a_held_approval_ends_with_a_stop_and_with_claude_code() {
    let mut watched = Watched::new();
    let terminal = watched.screen();
    let hook = watched.hook("PermissionRequest", Some("atests"));
    terminal.see("make deploy");
    watched.home.run(&["stop", "unfinished", "atests"]);
    assert_eq!(output(hook)["hookSpecificOutput"]["decision"]["behavior"], "deny");
    terminal.wait_until("the question to go", |screen| !screen.contains("make deploy"));
    let hook = watched.hook("PermissionRequest", None);
    terminal.see("make deploy");
    watched.claude.kill().unwrap();
    watched.claude.wait().unwrap();
    assert_eq!(output(hook), Value::Null);
}

#[test]
fn a_question_of_main_goes_when_it_is_answered_in_claude_code() {
    let watched = Watched::new();
    let terminal = watched.screen();
    watched.set_status("waiting");
    let hook = watched.hook("PermissionRequest", None);
    terminal.see("make deploy");
    watched.set_status("idle");
    assert_eq!(output(hook), Value::Null);
    terminal.wait_until("the question to go", |screen| !screen.contains("make deploy"));
}
