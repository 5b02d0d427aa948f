//! A strict stand-in for Claude Code. The `claude` on the PATH only joins its input and output to two named pipes, and
//! the test plays its part of the protocol at their other ends. Any line that the test does not expect fails it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::mpsc::{Receiver, channel},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{home::Home, mock::until};
use crate::support::{mock::PATIENCE, processes::is_alive};

pub const MODEL: &str = "claude-sonnet-5-6";
pub const MAIN: Option<&str> = None;

const PROGRAM: &str = r#"#!/bin/sh
case "$1" in
  --version) echo "2.1.358 (Claude Code)"; exit ;;
  auth) echo '{"loggedIn": true, "authMethod": "claude.ai"}'; exit ;;
esac
run="$HOME/claude-run.$$"
mkdir "$run" && mkfifo "$run/in" "$run/out"
printf '%s\n' "$@" > "$run/arguments"
env > "$run/variables"
echo $$ > "$run/pid" && mv "$run/pid" "$HOME/claude-started"
cat "$run/out" 2>/dev/null &
exec cat 3>&1 > "$run/in"
"#;

const REQUIRED_FLAGS: [&str; 5] =
    ["-p", "--verbose", "--permission-prompt-tool", "--include-partial-messages", "--forward-subagent-text"];

/// A scratch home in which the stand-in is installed and chosen.
pub fn home() -> Home {
    home_with(PROGRAM)
}

pub fn home_with(program: &str) -> Home {
    let home = Home::offline();
    let file = home.write("~/bin/claude", program);
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).expect("a file of ours");
    let path = format!("{}:{}", home.path("~/bin").display(), home.env["PATH"]);
    home.with_var("PATH", &path).with_var("BROOD_ENGINE", "claude")
}

/// One run of the program.
pub struct Claude {
    pub arguments: Vec<String>,
    pub variables: String,
    pid: Pid,
    lines: Receiver<Value>,
    output: File,
    hooks: Value,
    ids: u64,
    session: String,
    projects: PathBuf,
    /// The id of the transcript's line that the next one follows.
    last_line: Value,
}

impl Claude {
    /// Waits for brood to start the program, and answers its handshake as a signed-in Claude Code with the plugin.
    #[track_caller]
    pub fn accept(home: &Home) -> Self {
        Self::accept_with(home, json!({}))
    }

    /// `changes` replace fields of the usual handshake.
    #[track_caller]
    pub fn accept_with(home: &Home, changes: Value) -> Self {
        let (mut claude, initialize) = Self::started(home);
        let usual = json!({"claude_code_version": "2.1.358", "hooks_applied": true,
            "commands": [{"name": "brood-plugin"}, {"name": "security-review", "description": "Review the changes"}],
            "account": {"subscriptionType": "max", "apiProvider": "firstParty"}});
        claude.respond(&initialize, merged(usual, changes));
        claude
    }

    /// Waits for the program's start, and returns its handshake unanswered.
    #[track_caller]
    pub fn started(home: &Home) -> (Self, Value) {
        until("claude to be started", || home.path("~/claude-started").exists());
        let pid = home.read("~/claude-started").trim().to_owned();
        fs::remove_file(home.path("~/claude-started")).expect("the mark of the start");
        let run = format!("~/claude-run.{pid}");
        let output = File::options().write(true).open(home.path(&format!("{run}/out"))).expect("its output");
        let input = File::open(home.path(&format!("{run}/in"))).expect("its input");
        let (sender, lines) = channel();
        thread::spawn(move || {
            for line in BufReader::new(input).lines().map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).unwrap_or(Value::String(line)));
            }
        });
        let mut claude = Self {
            arguments: home.read(&format!("{run}/arguments")).lines().map(String::from).collect(),
            variables: home.read(&format!("{run}/variables")),
            pid: pid.parse().ok().and_then(Pid::from_raw).expect("a process id"),
            lines,
            output,
            hooks: Value::Null,
            ids: 0,
            session: String::new(),
            projects: home.path("~/.claude/projects/project"),
            last_line: Value::Null,
        };
        for flag in REQUIRED_FLAGS {
            assert!(claude.arguments.iter().any(|argument| argument == flag), "no {flag} in {:?}", claude.arguments);
        }
        claude.session = claude.flag("session-id").or(claude.flag("resume")).expect("a session's id").into();
        let has_transcript = claude.transcript().exists();
        assert_eq!(claude.flag("resume").is_some(), has_transcript, "Claude Code resumes exactly what it has saved");
        let saved = fs::read_to_string(claude.transcript()).unwrap_or_default();
        let id_of = |line| serde_json::from_str::<Value>(line).expect("JSON")["uuid"].take();
        claude.last_line = saved.lines().last().map(id_of).unwrap_or_default();
        if let Some(point) = claude.flag("resume-session-at").map(Value::from) {
            assert!(saved.lines().any(|line| id_of(line) == point), "no line {point} to resume at");
            claude.last_line = point;
        }
        let initialize = claude.expect_request("initialize");
        assert_eq!(initialize["request"]["perTaskStopAffordance"], true);
        claude.hooks = initialize["request"]["hooks"].clone();
        (claude, initialize)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.arguments.iter().find_map(|argument| argument.strip_prefix(&format!("--{name}=")))
    }

    /// The JSON in the file that a flag names.
    pub fn flag_file(&self, name: &str) -> Value {
        let text = fs::read_to_string(self.flag(name).expect("the flag")).expect("the flag's file");
        serde_json::from_str(&text).expect("JSON")
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn transcript(&self) -> PathBuf {
        self.projects.join(format!("{}.jsonl", self.session))
    }

    pub fn is_running(&self) -> bool {
        is_alive(self.pid.as_raw_nonzero())
    }

    pub fn crash(self) {
        kill_process(self.pid, Signal::KILL).expect("a running program");
    }

    pub fn send(&mut self, line: Value) {
        self.send_raw(&line.to_string());
    }

    pub fn send_raw(&mut self, line: &str) {
        writeln!(self.output, "{line}").expect("a running program");
    }

    pub fn system(&mut self, subtype: &str, fields: Value) {
        self.send(merged(json!({"type": "system", "subtype": subtype}), fields));
    }

    /// brood's next line. Its questions about the window and the servers may come at any time, and are answered here.
    #[track_caller]
    fn next(&mut self) -> Value {
        loop {
            let line = self.lines.recv_timeout(PATIENCE).expect("a line from brood");
            match line["request"]["subtype"].as_str() {
                Some("mcp_status") => self.respond(&line, json!({"mcpServers": []})),
                Some("get_context_usage") => {
                    let categories = json!([{"id": "system_prompt", "name": "System prompt", "tokens": 900}]);
                    self.respond(&line, json!({"model": MODEL, "categories": categories}));
                }
                _ => return line,
            }
        }
    }

    #[track_caller]
    pub fn expect_request(&mut self, subtype: &str) -> Value {
        let line = self.next();
        assert!(line["type"] == "control_request" && line["request"]["subtype"] == subtype, "not {subtype}: {line}");
        line
    }

    pub fn respond(&mut self, request: &Value, response: Value) {
        let response = json!({"subtype": "success", "request_id": request["request_id"], "response": response});
        self.send(json!({"type": "control_response", "response": response}));
    }

    /// Waits for a message that starts a turn, and returns its id.
    #[track_caller]
    pub fn expect_prompt(&mut self, text: &str) -> Value {
        let line = self.next();
        assert!(
            line["type"] == "user" && line["message"]["content"] == text && line["shouldQuery"].is_null(),
            "{line}"
        );
        line["uuid"].clone()
    }

    /// Waits for a message that starts no turn, and returns its text.
    #[track_caller]
    pub fn expect_note(&mut self) -> String {
        self.expect_note_with_id().1
    }

    #[track_caller]
    pub fn expect_note_with_id(&mut self) -> (Value, String) {
        let line = self.next();
        assert!(line["type"] == "user" && line["shouldQuery"] == false, "{line}");
        let text = line["message"]["content"].as_str().expect("a text");
        self.save(&line["uuid"], text);
        self.send(json!({"type": "result", "subtype": "success", "result": ""}));
        (line["uuid"].clone(), text.into())
    }

    /// Takes a prompt as far as the first request of its turn, and returns the prompt's id.
    #[track_caller]
    pub fn begin_turn(&mut self, text: &str) -> Value {
        let uuid = self.expect_prompt(text);
        self.system("session_state_changed", json!({"state": "running"}));
        self.send(json!({"type": "command_lifecycle", "command_uuid": uuid, "state": "started"}));
        assert_eq!(self.hook(MAIN, "UserPromptSubmit", json!({"prompt": text})), json!({}));
        self.save(&uuid, text);
        self.introduce();
        uuid
    }

    /// Takes `/clear`, after which the conversation has another id.
    #[track_caller]
    pub fn clear(&mut self, new_id: &str) {
        let uuid = self.expect_prompt("/clear");
        self.send(json!({"type": "command_lifecycle", "command_uuid": uuid, "state": "started"}));
        self.send(json!({"type": "conversation_reset"}));
        self.session = new_id.into();
        self.last_line = Value::Null;
        self.save(&uuid, "/clear");
        self.introduce();
        self.end_turn();
    }

    fn save(&mut self, uuid: &Value, prompt: &str) {
        let parent = std::mem::replace(&mut self.last_line, uuid.clone());
        let line = json!({"type": "user", "uuid": uuid, "parentUuid": parent, "cwd": "/", "version": "2.1.358",
            "message": {"content": prompt}});
        fs::create_dir_all(&self.projects).expect("the project's folder");
        let mut transcript = File::options().create(true).append(true).open(self.transcript()).expect("a transcript");
        writeln!(transcript, "{line}").expect("a written line");
    }

    fn introduce(&mut self) {
        self.system("init", json!({"session_id": self.session, "model": MODEL, "tools": ["Bash"]}));
    }

    pub fn end_turn(&mut self) {
        self.end_turn_with(json!({}));
        self.system("session_state_changed", json!({"state": "idle"}));
    }

    pub fn end_turn_with(&mut self, fields: Value) {
        self.send(merged(json!({"type": "result", "subtype": "success", "terminal_reason": "completed"}), fields));
    }

    /// One whole request with 100 tokens in and 20 out. A subagent's is told as the plugin tells it.
    pub fn reply(&mut self, agent: Option<&str>, block: Value) {
        let start = json!({"input_tokens": 100, "output_tokens": 1});
        let message = json!({"id": self.new_id(), "model": MODEL, "content": [block], "usage": start});
        let (usage, reason) = (json!({"output_tokens": 20}), "end_turn");
        if agent.is_some() {
            self.plugin_says(json!({"kind": "request", "agent": agent, "model": MODEL}));
            self.send(json!({"type": "assistant", "agent_id": agent, "message": message}));
            self.plugin_says(json!({"kind": "stop", "agent": agent, "reason": reason, "usage": usage}));
        } else {
            self.system("status", json!({"status": "requesting"}));
            self.api_event(json!({"type": "message_start", "message": message}));
            self.send(json!({"type": "assistant", "message": message}));
            self.api_event(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}));
        }
    }

    pub fn api_event(&mut self, event: Value) {
        self.send(json!({"type": "stream_event", "event": event}));
    }

    pub fn say(&mut self, agent: Option<&str>, text: &str) {
        self.reply(agent, json!({"type": "text", "text": text}));
    }

    /// A reply with one call, which brood lets pass. Returns the call's id.
    #[track_caller]
    pub fn call(&mut self, agent: Option<&str>, tool: &str, input: Value) -> String {
        let id = self.new_id();
        self.reply(agent, json!({"type": "tool_use", "id": id, "name": tool, "input": input}));
        let fields = json!({"tool_name": tool, "tool_input": input, "tool_use_id": id});
        assert_eq!(self.hook(agent, "PreToolUse", fields), json!({}));
        id
    }

    pub fn result(&mut self, agent: Option<&str>, call: &str, text: &str) {
        let content = json!([{"type": "tool_result", "tool_use_id": call, "content": text}]);
        self.send(json!({"type": "user", "agent_id": agent, "message": {"content": content}}));
    }

    /// Starts a subagent whose task reads `job ID`, and returns its parent's call.
    #[track_caller]
    pub fn spawn(&mut self, parent: Option<&str>, id: &str, agent_type: &str, in_background: bool) -> String {
        let call = self.call(parent, "Agent", json!({"prompt": "Do it."}));
        self.start_task(id, json!({"tool_use_id": call, "parent_task_id": parent, "subagent_type": agent_type, "is_backgrounded": in_background}));
        if in_background {
            self.result(parent, &call, "Launched.");
        }
        call
    }

    #[track_caller]
    pub fn start_task(&mut self, id: &str, fields: Value) {
        let usual =
            json!({"task_id": id, "task_type": "local_agent", "description": format!("job {id}"), "prompt": "Do it."});
        self.system("task_started", merged(usual, fields));
        assert_eq!(self.hook(Some(id), "SubagentStart", json!({})), json!({}));
    }

    pub fn end_task(&mut self, id: &str, status: &str, summary: &str) {
        self.system("task_notification", json!({"task_id": id, "status": status, "summary": summary}));
    }

    /// Calls a hook that brood must have registered, and returns the id to wait for with [`Self::answer_to`].
    #[track_caller]
    pub fn call_hook(&mut self, agent: Option<&str>, event: &str, fields: Value) -> String {
        let registered = &self.hooks[event][0];
        assert!(registered["timeout"].as_u64() > Some(86_400), "{event} could not wait out a pause: {registered}");
        let input = merged(json!({"hook_event_name": event, "agent_id": agent}), fields);
        self.ask(json!({"subtype": "hook_callback", "callback_id": registered["hookCallbackIds"][0], "input": input}))
    }

    #[track_caller]
    pub fn hook(&mut self, agent: Option<&str>, event: &str, fields: Value) -> Value {
        let id = self.call_hook(agent, event, fields);
        self.answer_to(&id)["response"].take()
    }

    pub fn ask(&mut self, request: Value) -> String {
        let id = self.new_id();
        self.send(json!({"type": "control_request", "request_id": id, "request": request}));
        id
    }

    #[track_caller]
    pub fn answer_to(&mut self, id: &str) -> Value {
        let mut line = self.next();
        assert!(line["type"] == "control_response" && line["response"]["request_id"] == id, "not to {id}: {line}");
        line["response"].take()
    }

    pub fn plugin_says(&mut self, report: Value) {
        self.system("ui_log", json!({"plugin": "brood", "text": json!([report]).to_string()}));
    }

    /// Waits for an order to the plugin.
    #[track_caller]
    pub fn expect_order(&mut self) -> Value {
        let root = PathBuf::from(self.flag("plugin-dir").expect("the plugin's folder"));
        assert!(root.join("hooks/register.ts").is_file());
        let read = || fs::read_to_string(root.join("../orders.json")).expect("the file of orders");
        until("an order", || read() != "[]");
        serde_json::from_str::<Value>(&read()).expect("JSON")[0].take()
    }

    fn new_id(&mut self) -> String {
        self.ids += 1;
        format!("id-{}-{}", self.pid.as_raw_nonzero(), self.ids)
    }
}

/// The news of a background task's end, as Claude Code words it for the main conversation.
pub fn news(id: &str, status: &str) -> Value {
    let fields = format!("<task-id>{id}</task-id><status>{status}</status><summary>Agent \"job\" ended</summary>");
    json!({"prompt": format!("<task-notification>{fields}</task-notification>")})
}

fn merged(mut base: Value, changes: Value) -> Value {
    for (key, value) in changes.as_object().expect("an object") {
        base[key] = value.clone();
    }
    base
}
