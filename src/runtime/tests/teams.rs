use serde_json::json;

use super::*;
use crate::{
    mock::{self, Latch, call, delegate, fail, say},
    session::{Budget, Reason, TodoStatus, guard},
};

fn with_teams() -> TestSetup {
    let mut setup = TestSetup::unrestricted();
    setup.set("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1");
    setup
}

fn teammate_as(name: &str, role: &str) -> mock::Answer {
    let input = json!({"description": format!("job {name}"), "prompt": format!("[[{name}]]"), "name": name, "subagent_type": role});
    call("Agent", input)
}

fn teammate(name: &str) -> mock::Answer {
    teammate_as(name, "general-purpose")
}

fn task(subject: &str) -> mock::Answer {
    call("TaskCreate", json!({"subject": subject, "description": format!("About {subject}")}))
}

fn mark(id: &str, status: &str) -> mock::Answer {
    call("TaskUpdate", json!({"taskId": id, "status": status}))
}

impl TestSetup {
    /// A script whose first reply has no words. Such a reply is not kept, so the mock cannot count it as a step.
    fn script_after_silence(&self, name: &str, silence: mock::Answer, steps: Vec<mock::Answer>) {
        let answers = std::sync::Mutex::new([silence].into_iter().chain(steps));
        self.mock.route(name, move |_| answers.lock().unwrap().next().unwrap_or(say("Done.")));
    }
}

impl TestClient<'_> {
    async fn until_idle(&mut self, name: &str) {
        self.until(&format!("{name} to be idle"), |client| client.find(name).is_some_and(Agent::is_idle)).await;
    }

    /// Leaves a copy of the running session's files in their place, which is what a kill would leave.
    async fn close_as_if_killed(self) -> SessionId {
        let sessions = self.setup.machine.environment.data_dir.join("sessions");
        let mut copy = std::process::Command::new("cp");
        assert!(copy.args(["-R", self.id.as_str(), "killed"]).current_dir(&sessions).status().unwrap().success());
        let id = self.close().await;
        std::fs::remove_dir_all(sessions.join(id.as_str())).unwrap();
        std::fs::rename(sessions.join("killed"), sessions.join(id.as_str())).unwrap();
        id
    }

    fn task_state(&self, id: &str) -> (TodoStatus, Option<&str>) {
        let task = self.session.tasks.get(id).unwrap();
        (task.status, task.owner.as_deref())
    }

    fn alarm_kinds(&self) -> Vec<guard::AlarmKind> {
        let alarms = guard::alarms(&self.session, &guard::Thresholds::default(), self.session.updated);
        alarms.iter().map(|alarm| alarm.kind).collect()
    }
}

#[tokio::test]
async fn without_the_variable_nothing_speaks_of_teams_and_a_name_makes_no_teammate() {
    let setup = TestSetup::new();
    setup.mock.script("main", [teammate("ada")]);
    let client = setup.played("main").await;
    assert_eq!((client.agent("ada").status, client.session.teammates().len()), (Status::Done, 0));
    for request in setup.mock.requests() {
        assert!(!request.mentions("team") && !request.tools().contains(&"TaskList"));
    }
}

#[tokio::test]
async fn only_the_lead_starts_teammates_and_each_has_its_own_name_and_the_teams_tools() {
    let setup = with_teams();
    setup.define("reader", "tools: Read");
    let team = teammate_as("ada", "reader").and(teammate("Ada")).and(teammate("team-lead")).and(teammate("a b"));
    setup.mock.script("main", [team.and(delegate("plain", "general-purpose"))]).script("Ada", [teammate("cy")]);
    let client = setup.played("main").await;
    assert_eq!(client.session.teammates().map(Agent::address).collect::<Vec<_>>(), ["ada", "Ada-2"]);
    assert!(client.session.teammates().all(Agent::is_idle) && !client.session.has_work());
    assert_eq!(setup.last("ada").tools(), ["Read", "SendMessage", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"]);
    assert!(!setup.last("plain").tools().contains(&"TaskList") && !setup.last("cy").tools().contains(&"TaskList"));
    assert!(setup.last("main").mentions("is taken") && setup.last("main").mentions("cannot be a teammate's name"));
}

#[tokio::test]
async fn talk_among_teammates_wakes_the_lead_only_once_the_team_is_at_rest() {
    let setup = with_teams();
    let (ada_starts, ada_ends) = (Latch::default(), Latch::default());
    setup.mock.script("main", [teammate("bo").and(teammate("ada"))]);
    setup.script_after_silence("bo", say(""), vec![say("Mended it.")]);
    setup.mock.script("ada", [message("@Bo", "Line 40 is wrong.").delayed(&ada_starts), say("").delayed(&ada_ends)]);
    let mut client = setup.open();
    client.start("main");
    client.until_idle("bo").await;
    client.until_is("main", Status::Waiting).await;
    ada_starts.release();
    client.until("bo to rest again", |client| client.agent("bo").runs.len() == 2 && client.agent("bo").is_idle()).await;
    client.barrier().await;
    assert!(setup.last("bo").mentions("Message from teammate ada"));
    assert_eq!((client.session.main().status, setup.mock.of("main").len()), (Status::Waiting, 2));
    ada_ends.release();
    client.settle().await;
    assert!(setup.mock.of("main").len() == 3 && setup.last("main").mentions("Mended it."));
}

#[tokio::test]
async fn a_freed_task_goes_to_one_idle_teammate_and_an_unblocked_one_to_its_owner() {
    let setup = with_teams();
    let assign = call("TaskUpdate", json!({"taskId": "2", "addBlockedBy": ["1"], "owner": "cy"}));
    let team = teammate("ada").and(teammate("bo")).and(teammate("cy"));
    setup.mock.script("main", [task("Parse").and(task("Test")).and(assign).and(team)]);
    setup.mock.script("ada", [mark("1", "in_progress"), say("On it.").endless()]);
    setup.script_after_silence("bo", say(""), vec![mark("1", "in_progress"), mark("1", "completed")]);
    let cy_rests = Latch::default();
    setup.script_after_silence(
        "cy",
        say("").delayed(&cy_rests),
        vec![mark("2", "in_progress"), mark("2", "completed")],
    );
    let mut client = setup.open();
    client.start("main");
    client.until_idle("bo").await;
    cy_rests.release();
    client.until_idle("cy").await;
    client.until("the claim", |client| client.task_state("1").1.is_some()).await;
    client.send(Action::Stop(client.agent("ada").id.clone()));
    client.settle().await;
    assert_eq!(
        ["1", "2"].map(|id| client.task_state(id)),
        [Some("bo"), Some("cy")].map(|owner| (TodoStatus::Completed, owner))
    );
    assert!(setup.last("bo").mentions("is free") && !setup.last("cy").mentions("is free"));
    assert!(setup.mock.of("cy")[0].mentions("Your tasks: #2") && setup.mock.of("cy")[1].mentions("is yours"));
}

#[tokio::test]
async fn a_new_task_is_offered_when_its_authors_turn_ends_but_not_if_the_user_cuts_that_short() {
    let setup = with_teams();
    setup.mock.script("main", [teammate("ada")]);
    setup.mock.script("cut", [task("Draft"), say("Next I").endless()]).script("whole", [task("Parse")]);
    let mut client = setup.played("main").await;
    client.start("cut");
    client.until("the second request", |client| client.setup.mock.of("cut").len() == 2).await;
    client.send(Action::Interrupt);
    client.settle().await;
    assert_eq!(setup.mock.of("ada").len(), 1);
    client.play("whole").await;
    assert!(setup.last("ada").mentions("Task #2 (\"Parse\") is free") && !setup.last("ada").mentions("Draft"));
}

#[tokio::test]
async fn a_task_assigned_early_in_another_letter_case_is_its_owners_who_hears_when_it_is_reopened() {
    let setup = with_teams();
    let assign = call("TaskUpdate", json!({"taskId": "1", "owner": "Ada"}));
    setup.mock.script("main", [task("Parse").and(assign), teammate("ada")]).script("again", [mark("1", "pending")]);
    setup.mock.script("ada", [mark("1", "in_progress"), mark("1", "completed")]);
    let mut client = setup.played("main").await;
    assert_eq!(client.task_state("1").0, TodoStatus::Completed);
    client.play("again").await;
    assert!(setup.last("ada").mentions("is yours"));
}

#[tokio::test]
async fn a_stop_of_everything_stops_idle_teammates_too_and_starts_nothing() {
    let setup = with_teams();
    setup.mock.script("main", [task("Parse").and(teammate("ada")).and(teammate("bo"))]).script("bo", [say("")]);
    setup.mock.script("ada", [mark("1", "in_progress"), say("On it.").endless()]);
    let mut client = setup.open();
    client.start("main");
    client.until_idle("bo").await;
    client.until("the claim", |client| client.task_state("1").1.is_some()).await;
    client.until_is("main", Status::Waiting).await;
    client.send(Action::StopBackground);
    client.settle().await;
    assert!(client.session.teammates().all(|agent| agent.status == Status::Stopped));
    assert_eq!((client.task_state("1"), client.alarm_kinds()), ((TodoStatus::Pending, None), vec![]));
    assert_eq!([setup.mock.of("main").len(), setup.mock.of("bo").len()], [2, 1]);
    assert!(client.notes().contains("Stopped 2 agents"), "{}", client.notes());
}

#[tokio::test]
async fn a_failure_frees_the_task_and_a_stalled_team_wakes_its_lead_once_and_raises_the_alarm() {
    let setup = with_teams();
    setup.mock.script("main", [task("Parse").and(teammate("ada"))]);
    setup.mock.script("ada", [mark("1", "in_progress"), fail(400, "invalid_request_error", "no good")]);
    let client = setup.played("main").await;
    assert_eq!(client.task_state("1"), (TodoStatus::Pending, None));
    assert!(setup.last("main").mentions("no good") && setup.last("main").mentions("1 task still open: #1"));
    assert!(setup.mock.of("main").len() <= 3);
    assert_eq!(client.alarm_kinds(), [guard::AlarmKind::TeamStalled]);
}

#[tokio::test]
async fn teammates_tasks_and_unread_mail_come_back_even_without_the_variable() {
    let mut setup = with_teams();
    let is_busy = Latch::default();
    setup.mock.script("main", [task("Parse").and(teammate("ada")).and(teammate("bo"))]);
    setup.mock.script("ada", [mark("1", "in_progress"), say("On it.").endless()]);
    setup.mock.script("bo", [message("ada", "Mind the tabs.").delayed(&is_busy)]);
    setup.mock.script("later", [message("bo", "Again.")]);
    let mut client = setup.open();
    client.start("main");
    client.until("ada's second request", |client| client.setup.mock.of("ada").len() == 2).await;
    is_busy.release();
    client.until_idle("bo").await;
    assert_eq!(client.agent("ada").unread_messages.len(), 1);
    client.barrier().await;

    let id = client.close_as_if_killed().await;

    setup.set("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "");
    setup.mock.route("ada", |_| say("Done."));
    let mut client = setup.reopen(&id);
    assert!(
        client.agent("bo").is_idle() && client.agent("ada").status == Status::Interrupted && !client.session.has_work()
    );
    assert_eq!(client.task_state("1"), (TodoStatus::InProgress, Some("ada")));
    client.send(Action::ResumeInterrupted);
    client.settle().await;
    assert_eq!(setup.last("ada").body.to_string().matches("Mind the tabs.").count(), 1);
    client.play("later").await;
    assert!(setup.last("bo").mentions("Again.") && client.session.teammates().all(Agent::is_idle));
}

#[tokio::test]
async fn the_task_of_an_interrupted_teammate_is_free_in_a_fork_and_once_the_lead_stops_it() {
    let setup = with_teams();
    setup.mock.script("main", [task("Parse").and(teammate("ada"))]);
    setup.mock.script("ada", [mark("1", "in_progress"), say("On it.").endless()]);
    setup.mock.script("later", [call("TaskStop", json!({"task_id": "ada"}))]);
    let mut client = setup.open();
    client.start("main");
    client.until("ada's second request", |client| client.setup.mock.of("ada").len() == 2).await;
    client.until_is("main", Status::Waiting).await;
    client.barrier().await;
    let id = client.close_as_if_killed().await;

    let (store, fork) = (crate::store::Store::new(&setup.machine.environment.data_dir), SessionId::new("fork"));
    store.fork(&id, &fork, 1).unwrap();
    let forked = Session::fold(&store.follow(&fork).records().unwrap());
    assert_eq!(forked.tasks.get("1").map(|task| (task.status, &task.owner)), Some((TodoStatus::Pending, &None)));

    let mut client = setup.reopen(&id);
    client.play("later").await;
    assert_eq!((client.agent("ada").status, client.task_state("1")), (Status::Stopped, (TodoStatus::Pending, None)));
}

#[tokio::test]
async fn talk_in_circles_pauses_one_teammate_until_the_user_lets_it_go_on() {
    let setup = with_teams();
    setup.mock.script("main", [teammate("bo").and(teammate("ada"))]);
    for (name, other) in [("ada", "bo"), ("bo", "ada")] {
        setup.mock.route(name, move |request| {
            let has_word = name == "ada" || request.mentions("Thanks!");
            let is_answered =
                request.body["messages"].as_array().unwrap().last().unwrap().to_string().contains("Thanks!");
            if is_answered || has_word && request.results().is_empty() { message(other, "Thanks!") } else { say("") }
        });
    }
    let mut client = setup.open();
    client.start("main");
    let held =
        |client: &TestClient| client.session.teammates().filter(|agent| agent.reason == Some(Reason::Loop)).count();
    let is_still = |client: &TestClient| {
        held(client) > 0 && client.session.teammates().all(|agent| agent.is_idle() || agent.status == Status::Paused)
    };
    client.until("the pause", is_still).await;
    assert!(client.alarm_kinds().contains(&guard::AlarmKind::Circling));
    let sent = |client: &TestClient| client.session.talk.messages().iter().filter(|message| !message.is_report).count();
    assert!((20..=22).contains(&sent(&client)), "{}", sent(&client));
    assert_eq!(setup.mock.of("main").len(), 2);
    client.send(Action::Unpause(AgentId::main()));
    client.until("the second pause", |client| sent(client) > 38 && is_still(client)).await;
}

#[tokio::test]
async fn a_role_divides_the_labour_but_a_limit_cannot_be_got_round_by_a_message_or_a_task() {
    let limits = [
        ("tools: Read, Bash(git *)", None),
        ("permissionMode: plan", Some("plan mode")),
        ("disallowedTools: Write", Some("it has Write")),
        ("maxBudgetTokens: 900000", Some("your budget")),
    ];
    for (limit, refusal) in limits {
        let mut setup = with_teams();
        setup.options.mode = None;
        setup.define("bound", limit);
        let rewrite = call("TaskUpdate", json!({"taskId": "1", "description": "Write it."}));
        let assign = call("TaskUpdate", json!({"taskId": "2", "owner": "bo"}));
        let errands = message("bo", "Write it.").and(task("Write it.")).and(rewrite).and(assign);
        setup.mock.script("main", [task("One").and(task("Two")).and(teammate("bo")).and(teammate_as("ada", "bound"))]);
        setup.mock.script("ada", [errands.and(mark("1", "in_progress")).and(message("team-lead", "Hi"))]);
        let client = setup.played("main").await;
        let results = results(&setup.mock.of("ada")[1]);
        assert_eq!(results.matches("\"is_error\":true").count(), if refusal.is_some() { 4 } else { 0 }, "{results}");
        assert!(refusal.is_none_or(|refusal| results.matches(refusal).count() == 4), "{results}");
        assert_eq!(setup.last("bo").mentions("Write it."), refusal.is_none());
        assert_eq!(client.task_state("1"), (TodoStatus::InProgress, Some("ada")));
    }
}

#[tokio::test]
async fn the_leads_budget_binds_a_teammate_that_is_woken() {
    let setup = with_teams();
    setup.mock.script("main", [teammate("ada")]);
    let mut client = setup.played("main").await;
    client.send(Action::SetBudget { agent: AgentId::main(), budget: Budget { usd: None, tokens: Some(1) } });
    client.send(Action::Say { agent: client.agent("ada").id.clone(), text: "More.".into() });
    client.until_is("ada", Status::Paused).await;
    assert_eq!((client.agent("ada").reason.clone(), setup.mock.of("ada").len()), (Some(Reason::Budget), 1));
}

#[tokio::test]
async fn hooks_can_refuse_a_task_keep_one_open_and_send_a_teammate_back_to_work() {
    let setup = with_teams();
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let once =
        |name: &str| hook(&format!("cat >> {name}; [ $(wc -l < {name}) -gt 1 ] || {{ echo not {name} >&2; exit 2; }}"));
    let hooks =
        json!({"TaskCreated": once("created"), "TaskCompleted": once("completed"), "TeammateIdle": once("idle")});
    setup.machine.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
    setup.mock.script("main", [task("Vague").and(task("Parse")).and(teammate("ada"))]);
    setup.mock.script("ada", [mark("2", "in_progress"), mark("2", "completed"), say("Tired."), mark("2", "completed")]);
    let client = setup.played("main").await;
    assert!(setup.last("main").mentions("refused the task: not created") && client.session.tasks.all().len() == 1);
    assert!(setup.last("ada").mentions("keeps the task open: not completed") && setup.last("ada").mentions("not idle"));
    assert_eq!((client.task_state("2"), client.agent("ada").runs.len()), ((TodoStatus::Completed, Some("ada")), 1));
    let inputs = |name| -> Vec<serde_json::Value> {
        setup.read(name).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let completed = inputs("completed");
    assert_eq!((completed.len(), &inputs("idle")[0]["teammate_name"]), (3, &json!("ada")));
    let fields = ["task_id", "task_subject", "task_description", "teammate_name"].map(|key| &completed[0][key]);
    assert_eq!(fields, ["2", "Parse", "About Parse", "ada"]);
    assert_eq!(completed[0]["team_name"], format!("session-{}", &client.id.as_str()[..8]));
}

#[tokio::test]
async fn a_rewind_takes_the_task_list_back() {
    let setup = with_teams();
    setup.mock.script("first", [task("Parse")]).script("second", [mark("1", "completed").and(task("Test"))]);
    let mut client = setup.played("first").await;
    client.play("second").await;
    assert_eq!((client.task_state("1").0, client.session.tasks.all().len()), (TodoStatus::Completed, 2));
    client.send(Action::Rewind { prompt: 1, conversation: true, files: false, overwrite: false });
    client
        .until("the rewind", |client| client.session.tasks.all().len() == 1 && client.session.tasks.open().count() == 1)
        .await;
}
