//! Claude Code's teams, in process and in panes.

use std::collections::BTreeMap;

use super::*;
use crate::{
    claude_code::{AgentNote, Control, hook},
    protocol::Action,
    session::{Entry, Origin, Reason, SessionId, TodoStatus},
};

const LEAD: &str = "1ead0000-full";
const TEAM: &str = "session-1ead0000";

/// A team of alice and bob, whose files grow by one second a line.
struct Team {
    scratch: Scratch,
    in_panes: bool,
    second: u64,
}

impl Team {
    /// The lead has made one task and started both teammates. Alice has claimed the task and written to bob, who is idle.
    fn at_work(in_panes: bool) -> Self {
        let mut team = Self { scratch: Scratch::new(), in_panes, second: 0 };
        team.write(
            "lead",
            json!({ "type": "user", "origin": { "kind": "human" }, "message": { "content": "Build it" } }),
        );
        team.call(
            "lead",
            "TaskCreate",
            json!({ "subject": "Parse" }),
            "Task #1 created successfully: Parse",
            json!({}),
        );
        for (name, role) in [("alice", None), ("bob", Some("tester"))] {
            let input =
                json!({ "name": name, "description": format!("job {name}"), "prompt": "Help", "subagent_type": role });
            let (id, pane) =
                if in_panes { (format!("{name}@{TEAM}"), "%1") } else { (format!("a{name}"), "in-process") };
            let result =
                json!({ "status": "teammate_spawned", "agentId": id, "team_name": TEAM, "tmux_pane_id": pane });
            team.call("lead", "Agent", input, "Spawned", result);
        }
        team.say("lead", "They are at work.");
        for (name, role) in [("bob", Some("tester")), ("alice", None)] {
            team.mail(name, "team-lead", "Help");
            if !in_panes {
                let sidecar = json!({ "agentType": name, "name": name, "teamName": TEAM, "customAgentType": role });
                team.scratch.append(Path::new(&team.file(name)).with_extension("meta.json"), sidecar.to_string());
            }
        }
        team.say("bob", "Nothing yet.");
        team.mail("lead", "bob", r#"{"type":"idle_notification","result":"Nothing yet."}"#);
        team.say("lead", "Noted.");
        let claim = json!({ "taskId": "1", "status": "in_progress" });
        team.call("alice", "TaskUpdate", claim, "Updated task #1 owner, status", json!({ "success": true }));
        team.call(
            "alice",
            "SendMessage",
            json!({ "to": "bob", "message": "Soon" }),
            "Sent",
            json!({ "success": true }),
        );
        team.call("alice", "SendMessage", json!({ "to": "bob", "message": "Lost" }), "No", json!({ "success": false }));
        team
    }

    fn id(&self, name: &str) -> String {
        if self.in_panes { format!("pane-{name}") } else { format!("a{name}") }
    }

    fn file(&self, name: &str) -> String {
        match name {
            "lead" => format!("{LEAD}.jsonl"),
            _ if self.in_panes => format!("{}.jsonl", self.id(name)),
            _ => format!("{LEAD}/subagents/agent-{}.jsonl", self.id(name)),
        }
    }

    fn write(&mut self, name: &str, mut line: Value) {
        self.second += 1;
        line["timestamp"] = format!("2026-03-01T11:00:{:02}Z", self.second).into();
        if self.in_panes && name != "lead" {
            line["teamName"] = TEAM.into();
            line["agentName"] = name.into();
        }
        let file = self.file(name);
        fs::create_dir_all(self.scratch.path(&file).parent().unwrap()).unwrap();
        self.scratch.append(file, format!("{line}\n"));
    }

    fn reply(&mut self, name: &str, content: Value, stop_reason: &str) {
        let usage = json!({ "input_tokens": 10, "output_tokens": 1 });
        let message = json!({ "id": format!("m{}", self.second), "content": content, "stop_reason": stop_reason, "usage": usage });
        self.write(name, json!({ "type": "assistant", "message": message }));
    }

    fn say(&mut self, name: &str, text: &str) {
        self.reply(name, text.into(), "end_turn");
    }

    fn call(&mut self, name: &str, tool: &str, input: Value, text: &str, result: Value) {
        let id = format!("call{}", self.second);
        self.reply(name, json!([{ "type": "tool_use", "id": id, "name": tool, "input": input }]), "tool_use");
        let content = json!([{ "type": "tool_result", "tool_use_id": id, "content": text }]);
        self.write(name, json!({ "type": "user", "message": { "content": content }, "toolUseResult": result }));
    }

    fn mail(&mut self, name: &str, from: &str, text: &str) {
        let content =
            format!("<teammate-message teammate_id=\"{from}\" summary=\"a > b\">\n{text}\n</teammate-message>");
        let content = if name == "lead" { format!("Mail:\n{content}\n\nNot from the user.") } else { content };
        self.write(name, json!({ "type": "user", "message": { "content": content } }));
    }

    /// Read so soon after the last line that no teammate is missed yet.
    fn live(&self) -> TranscriptReader {
        let mut reader = self.scratch.reader(LEAD, Detail::Full);
        reader.poll(Some(&process("busy", 0)), 0);
        reader
    }

    fn states(&self, reader: &TranscriptReader) -> [String; 2] {
        ["alice", "bob"].map(|name| state(agent(reader, &self.id(name))))
    }

    fn write_config(&self, path: &str, value: &Value) {
        let path = self.scratch.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, value.to_string()).unwrap();
    }
}

fn talk(session: &Session) -> Vec<String> {
    let name = |index: usize| session.agents[index].address();
    let messages = session.talk.messages().iter();
    messages
        .map(|it| {
            format!("{} to {}: {}{}", name(it.from), name(it.to), it.text, if it.is_unread { " (unread)" } else { "" })
        })
        .collect()
}

#[test]
fn a_team_is_one_session_with_its_roles_bill_tasks_and_mail() {
    for in_panes in [false, true] {
        let mut team = Team::at_work(in_panes);
        assert_eq!(team.scratch.home.sessions().len(), LAYOUTS.len() + 1);
        let mut reader = team.live();
        let session = reader.session();
        let row = |it: &Agent| format!("{} ({}) {}", it.label(), it.spawn.agent_type, state(it));
        let rows: Vec<_> = session.subtree(session.main()).skip(1).map(row).collect();
        assert_eq!(rows, ["alice job alice (general-purpose) running", "bob job bob (tester) waiting (idle)"]);
        assert_eq!((session.main().subtree.requests, session.prompts.len()), (9, 1));
        let task = session.tasks.get("1").unwrap();
        assert_eq!((task.status, task.owner.as_deref()), (TodoStatus::InProgress, Some("alice")));
        assert_eq!(talk(session), ["bob to team-lead: Nothing yet.", "alice to bob: Soon (unread)"]);
        team.mail("bob", "alice", "Soon");
        reader.poll(Some(&process("busy", 0)), 0);
        assert_eq!(talk(reader.session())[1..], ["alice to bob: Soon"]);
        assert_eq!(team.states(&reader), ["running", "running"]);
        let first_origin = |entry: &Entry| match entry {
            Entry::Message(message) => Some(message.blocks[0].origin.clone()),
            _ => None,
        };
        let origins: Vec<_> =
            reader.transcript(&AgentId::new(team.id("bob"))).iter().filter_map(first_origin).collect();
        assert_eq!(origins, [Origin::Brief, Origin::Model, Origin::Peer { from: AgentId::new(team.id("alice")) }]);
    }
}

#[test]
fn a_team_that_was_shut_down_is_done_and_one_that_was_cut_off_is_not() {
    for in_panes in [false, true] {
        let mut team = Team::at_work(in_panes);
        assert_eq!(team.states(&team.scratch.read(LEAD)), ["interrupted (the process ended)", "done"]);
        let input = json!({ "to": "team-lead", "message": { "type": "shutdown_response", "approve": true } });
        team.reply(
            "alice",
            json!([{ "type": "tool_use", "id": "bye", "name": "SendMessage", "input": input }]),
            "tool_use",
        );
        let ended = team.scratch.read(LEAD);
        assert_eq!(
            (team.states(&ended), state(ended.session().main())),
            (["done".into(), "done".into()], "done".into())
        );
        team.mail("lead", "alice", r#"{"type":"shutdown_approved"}"#);
        assert_eq!(team.states(&team.live()), ["done", "waiting (idle)"]);
    }
}

#[test]
fn a_teammate_that_goes_without_a_word_is_told_from_an_idle_one() {
    let later = |team: &Team| {
        let mut reader = team.live();
        reader.poll(Some(&process("busy", 0)), LATER);
        reader
    };
    let team = Team::at_work(false);
    assert_eq!(team.states(&later(&team)), ["running", "waiting (idle)"]);
    team.write_config(&format!("teams/{TEAM}/config.json"), &json!({ "members": [{ "name": "bob" }] }));
    team.write_config(&format!("tasks/{TEAM}/1.json"), &json!({ "id": "1", "subject": "Parse", "status": "pending" }));
    let reader = later(&team);
    assert_eq!(team.states(&reader), ["stopped", "waiting (idle)"]);
    assert_eq!(reader.session().tasks.get("1").unwrap().owner, None);
    let without_processes = Team::at_work(true);
    assert_eq!(without_processes.states(&later(&without_processes))[1], "interrupted (the process ended)");
}

#[test]
fn a_pane_is_found_when_it_appears_and_belongs_to_the_lead_that_started_it() {
    let team = Team::at_work(true);
    let (file, aside) = (team.scratch.path(team.file("bob")), team.scratch.path("aside"));
    fs::rename(&file, &aside).unwrap();
    let mut reader = team.live();
    fs::rename(aside, file).unwrap();
    reader.poll(Some(&process("busy", 0)), 0);
    assert_eq!(team.states(&reader), ["running", "waiting (idle)"]);

    let cleared = Team::at_work(true);
    fs::rename(cleared.scratch.path(cleared.file("lead")), cleared.scratch.path("after-clear.jsonl")).unwrap();
    assert_eq!(cleared.scratch.read("after-clear").session().teammates().len(), 2);
}

#[test]
fn a_stop_of_an_idle_teammate_holds_when_it_is_woken() {
    for in_panes in [false, true] {
        let mut team = Team::at_work(in_panes);
        let (home, bob) = (team.scratch.home.clone(), team.id("bob"));
        hook::install(&home, &hook::entry(Path::new("/bin/brood")).unwrap()).unwrap();
        Control { home: &home, reader: &team.live() }.act(&Action::Stop(AgentId::new(&bob))).unwrap();
        assert_eq!(team.states(&team.live()), ["running", "stopped (by the user)"]);
        let is_refused = |id: &str| {
            let (session, agent) = if in_panes { (id, None) } else { (LEAD, Some(id)) };
            let input = json!({ "session_id": session, "agent_id": agent, "hook_event_name": "PreToolUse" });
            hook::answer(&home, &BTreeMap::new(), input.to_string().as_bytes()).is_some()
        };
        assert!(is_refused(&bob) && !is_refused(&team.id("alice")));
        // The note must come before the lines that follow, whose times are made up.
        fs::remove_file(home.notes_file(&SessionId::new(LEAD))).unwrap();
        let stop = json!({ "at": 1, "agent": bob, "mark": AgentNote::Stop(Reason::User) });
        fs::write(home.notes_file(&SessionId::new(LEAD)), format!("{stop}\n")).unwrap();
        team.mail("bob", "alice", "Soon");
        team.say("bob", "Fine.");
        assert_eq!(team.states(&team.live())[1], "stopped (by the user)");
    }
}

#[test]
fn a_teammate_that_its_lead_stopped_was_not_stopped_by_the_user() {
    let mut team = Team::at_work(false);
    team.write("alice", json!({ "type": "user", "message": { "content": "[Request interrupted by user]" } }));
    team.call("lead", "TaskStop", json!({ "task_id": "alice" }), "Stopped", json!({}));
    assert_eq!(team.states(&team.live())[0], "stopped (by another agent)");
}
