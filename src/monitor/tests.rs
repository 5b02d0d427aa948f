//! The monitor, as the screen sees it.

use std::{collections::BTreeMap, fs, io::Write, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{source::ClaudeProcesses, *};
use crate::{
    claude_code::hook,
    config::Environment,
    mock::PATIENCE,
    protocol::{
        Action, BoardChange, BoardRow, Capabilities, Capability, Change, Command, Preferences, RowState,
        SessionListing, Update, through_json,
    },
    session::{AgentId, Bill, Budget, Engine, Event, Reason, Record, Session, SessionId, SessionInfo, Status, Usage},
    store::Journal,
};

const WORKER: &str = "live/subagents/agent-aworker.jsonl";

/// A monitor in a scratch home, and what a screen would hold from its updates.
struct Screen {
    monitor: Monitor,
    directory: SessionDirectory,
    updates: UnboundedReceiver<Update>,
    session: Session,
    capabilities: Capabilities,
    rows: Vec<SessionListing>,
    previewed: Vec<SessionId>,
    board: BTreeMap<String, BoardRow>,
    found: Vec<(SessionId, String)>,
    searched: String,
    notice: String,
    root: TempDir,
}

impl Screen {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let [home, claude_dir, managed_dir, config_dir, data_dir] =
            ["", "claude", "managed", "config", "data"].map(|name| root.path().canonicalize().unwrap().join(name));
        let (cwd, vars) = (home.clone(), BTreeMap::new());
        let environment = Environment { cwd, home, claude_dir, managed_dir, config_dir, data_dir, vars };
        let directory = SessionDirectory::new(&environment, &Preferences::default());
        let (sender, updates) = unbounded_channel();
        let (session, capabilities, rows, previewed, notice) = Default::default();
        Self {
            monitor: Monitor::new(directory.clone(), sender),
            directory,
            updates,
            session,
            capabilities,
            rows,
            previewed,
            board: BTreeMap::new(),
            found: Vec::new(),
            searched: String::new(),
            notice,
            root,
        }
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            let update = tokio::time::timeout(PATIENCE, self.updates.recv()).await;
            match through_json(
                &update.unwrap_or_else(|_| panic!("waited for {what}; last notice: {}", self.notice)).unwrap(),
            ) {
                Update::Session { change: Change::Opened { state, capabilities }, .. } => {
                    (self.session, self.capabilities) = (*state, capabilities);
                }
                Update::Session { change: Change::Record(record), .. } => self.session.apply(&record),
                Update::Session { change: Change::Capabilities(capabilities), .. } => self.capabilities = capabilities,
                Update::Sessions(rows) => self.rows = rows,
                Update::Preview(session) => self.previewed.push(session.info.id),
                Update::Board(BoardChange::Row(row)) => _ = self.board.insert(row.id.to_string(), *row),
                Update::Board(BoardChange::Gone(id)) => _ = self.board.remove(id.as_str()),
                Update::Found { query, excerpts, is_last } => {
                    self.found.extend(excerpts);
                    self.searched = if is_last { query } else { String::new() };
                }
                Update::Toast { text, .. } => self.notice = text,
                _ => {}
            }
        }
    }

    async fn hear(&mut self, words: &str) {
        self.until(words, |screen| screen.notice.contains(words)).await;
    }

    async fn see_worker(&mut self, status: Status, reason: Option<Reason>) {
        let is_so =
            |screen: &Self| screen.session.agents.get(1).is_some_and(|it| it.status == status && it.reason == reason);
        self.until(status.name(), is_so).await;
    }

    fn act(&self, session: &str, action: Action) {
        self.monitor.send(Command::Session { session: SessionId::new(session), action });
    }

    fn claude_path(&self, path: &str) -> PathBuf {
        let path = self.directory.environment().claude_dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn append(&self, file: &str, kind: &str, message: Value) {
        let line = json!({ "type": kind, "timestamp": jiff::Timestamp::now().to_string(), "message": message });
        let file = fs::File::options().append(true).create(true).open(self.claude_path(&format!("projects/-p/{file}")));
        file.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// A Claude Code session with one subagent at work, whose process is this one.
    fn start_claude_code(&self) {
        let process = json!({ "pid": std::process::id(), "sessionId": "live", "status": "busy" });
        fs::write(self.claude_path("sessions/1.json"), process.to_string()).unwrap();
        self.append("live.jsonl", "user", json!({ "content": "Delegate" }));
        self.append(WORKER, "user", json!({ "content": "Work" }));
    }

    /// The worker makes the same call with the same result.
    fn repeat(&self, rounds: std::ops::Range<usize>) {
        for id in rounds.map(|round| round.to_string()) {
            let call = json!([{ "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": "/a" } }]);
            self.append(WORKER, "assistant", json!({ "id": id, "content": call, "usage": { "input_tokens": 100 } }));
            self.append(WORKER, "user", json!({ "content": [{ "type": "tool_result", "tool_use_id": id }] }));
        }
    }

    fn install_hook(&self) {
        hook::install(self.directory.claude_home(), &hook::entry("/bin/brood".as_ref()).unwrap()).unwrap();
    }

    /// A session of ours with one subagent at work. It runs for as long as the journal is kept.
    fn start_own(&self, id: &str) -> Journal {
        let id = SessionId::new(id);
        let mut journal = self.directory.store().create(&id);
        for (agent, event) in [
            ("main", Event::Opened(SessionInfo { id, ..SessionInfo::default() })),
            ("main", Event::Prompted { excerpt: "Tidy up".into(), before: None }),
            ("worker", Event::Spawned(Default::default())),
            ("worker", Event::status(Status::Running, None)),
        ] {
            journal.record(&Record { at: now(), agent: AgentId::new(agent), event });
        }
        journal.flush().unwrap();
        journal
    }
}

#[tokio::test]
async fn a_bare_watch_waits_for_a_config_folder_and_follows_its_first_session_to_the_end() {
    let mut screen = Screen::new();
    screen.monitor.send(Command::WatchLatest);
    screen.act("none", Action::LoadRecords);
    screen.hear("not open").await;
    screen.start_claude_code();
    screen.see_worker(Status::Running, None).await;
    screen.repeat(0..2);
    screen.until("the bill", |screen| screen.session.main().subtree.usage.input_tokens == 200).await;
    fs::remove_file(screen.claude_path("sessions/1.json")).unwrap();
    screen.see_worker(Status::Interrupted, Some(Reason::ProcessEnded)).await;
    screen.until("no capability", |screen| !screen.capabilities.has(Capability::Terminate)).await;
}

#[tokio::test]
async fn a_busy_session_is_listed_before_its_first_prompt_is_written() {
    let screen = Screen::new();
    fs::write(screen.claude_path("projects/-p/live.jsonl"), "").unwrap();
    for (status, count) in [("idle", 0), ("busy", 1)] {
        let process = json!({ "pid": std::process::id(), "sessionId": "live", "status": status });
        fs::write(screen.claude_path("sessions/1.json"), process.to_string()).unwrap();
        assert_eq!(screen.directory.listings().iter().filter(|row| row.live && row.updated > 0).count(), count);
    }
}

#[tokio::test]
async fn a_stop_explains_the_hook_until_it_is_installed() {
    let mut screen = Screen::new();
    screen.start_claude_code();
    screen.monitor.send(Command::Watch(SessionId::new("live")));
    screen.act("live", Action::Stop(AgentId::new("aworker")));
    screen.hear("brood hook install").await;
    assert!(screen.capabilities.has(Capability::Terminate) && !screen.capabilities.has(Capability::Stop));
    screen.install_hook();
    screen.until("the capability", |screen| screen.capabilities.has(Capability::Stop)).await;
    screen.act("live", Action::Stop(AgentId::new("aworker")));
    screen.see_worker(Status::Stopping, Some(Reason::User)).await;
    screen.act("live", Action::Clear);
    screen.hear("in its own terminal").await;
}

#[tokio::test]
async fn with_the_hook_a_loop_is_paused_at_its_tenth_round_until_the_user_writes() {
    let mut screen = Screen::new();
    screen.install_hook();
    screen.start_claude_code();
    screen.repeat(0..9);
    screen.monitor.send(Command::Watch(SessionId::new("live")));
    screen.see_worker(Status::Running, None).await;
    screen.repeat(9..10);
    screen.until("the pause", |screen| screen.session.agents[1].pause == Some(Reason::Loop)).await;
    assert_eq!(screen.session.agents[1].call_count, 10);
    screen.act("live", Action::Say { agent: AgentId::new("aworker"), text: "Try another file".into() });
    screen.until("the end of the pause", |screen| screen.session.agents[1].pause.is_none()).await;
}

#[tokio::test]
async fn the_entry_of_the_first_release_stops_a_loop_and_offers_its_upgrade() {
    let mut screen = Screen::new();
    let entry = json!([{ "hooks": [{ "type": "command", "command": "/bin/brood hook answer 2>/dev/null || true", "timeout": 5 }] }]);
    let settings = json!({ "hooks": { "PreToolUse": entry, "PermissionRequest": entry } });
    fs::write(screen.claude_path("settings.json"), settings.to_string()).unwrap();
    screen.start_claude_code();
    screen.repeat(0..10);
    screen.monitor.send(Command::Watch(SessionId::new("live")));
    screen.see_worker(Status::Stopping, Some(Reason::Loop)).await;
    assert!(screen.capabilities.has(Capability::InstallHook) && !screen.capabilities.has(Capability::Pause));
    screen.act("live", Action::Pause(AgentId::main()));
    screen.hear("to upgrade it").await;
}

#[tokio::test]
async fn with_the_hook_a_spent_budget_pauses_subagents_and_not_main_until_it_is_raised() {
    let mut screen = Screen::new();
    screen.install_hook();
    screen.start_claude_code();
    screen.monitor.send(Command::Watch(SessionId::new("live")));
    screen.act("live", Action::SetBudget { agent: AgentId::main(), budget: Budget { usd: None, tokens: Some(150) } });
    screen.repeat(0..2);
    screen
        .until("the pause", |screen| {
            screen.session.agents.get(1).is_some_and(|worker| worker.pause == Some(Reason::Budget))
        })
        .await;
    assert_eq!(screen.session.main().pause, None);
    screen.act("live", Action::Unpause(AgentId::new("aworker")));
    screen.hear("raise it").await;
    screen.act("live", Action::SetBudget { agent: AgentId::main(), budget: Budget::default() });
    screen.until("the end of the pause", |screen| screen.session.agents[1].pause.is_none()).await;
}

#[tokio::test]
async fn with_the_hook_a_subagent_has_the_budget_of_its_file() {
    let mut screen = Screen::new();
    screen.install_hook();
    let definition = "---\nname: thrifty\ndescription: Spends little.\nmaxBudgetTokens: 150\n---\nWork.";
    fs::write(screen.claude_path("agents/thrifty.md"), definition).unwrap();
    screen.start_claude_code();
    let sidecar = screen.claude_path(&format!("projects/-p/{WORKER}")).with_extension("meta.json");
    fs::write(sidecar, r#"{"agentType":"thrifty"}"#).unwrap();
    screen.monitor.send(Command::Watch(SessionId::new("live")));
    screen.repeat(0..2);
    screen
        .until("the pause", |screen| {
            screen.session.agents.get(1).is_some_and(|worker| worker.pause == Some(Reason::Budget))
        })
        .await;
}

#[tokio::test]
async fn a_budget_given_at_start_waits_for_a_running_session_and_says_if_it_cannot_hold() {
    let budget = Budget { usd: Some(2.0), tokens: None };
    let watching = || {
        let screen = Screen::new();
        screen.monitor.send(Command::BudgetWatched(budget));
        screen.monitor.send(Command::WatchLatest);
        screen
    };
    let (mut hooked, mut bare) = (watching(), watching());
    hooked.install_hook();
    [&hooked, &bare].into_iter().for_each(Screen::start_claude_code);
    hooked.until("the budget", |screen| screen.session.main().budget == budget).await;
    bare.hear("the budget is not set").await;
}

#[tokio::test]
async fn every_running_session_that_is_asked_for_is_previewed() {
    let mut screen = Screen::new();
    let ids = ["one", "two", "three"].map(SessionId::new);
    let _journals = ids.each_ref().map(|id| screen.start_own(id.as_str()));
    screen.monitor.send(Command::FollowList(true));
    ids.iter().for_each(|id| screen.monitor.send(Command::Preview(id.clone())));
    screen.until("the previews", |screen| screen.previewed == ids).await;
}

#[tokio::test]
async fn a_session_of_ours_is_interrupted_when_its_writer_goes_and_runs_again_when_one_returns() {
    let mut screen = Screen::new();
    let (id, journal) = (SessionId::new("own"), screen.start_own("own"));
    screen.monitor.send(Command::Watch(id.clone()));
    screen.see_worker(Status::Running, None).await;
    assert!(screen.capabilities.has(Capability::Pause) && !screen.capabilities.has(Capability::Drive));
    drop(journal);
    screen.see_worker(Status::Interrupted, Some(Reason::ProcessEnded)).await;
    let (mut journal, _) = screen.directory.store().reopen(&id).unwrap();
    journal.record(&Record { at: now(), agent: AgentId::new("worker"), event: Event::status(Status::Paused, None) });
    journal.flush().unwrap();
    screen.see_worker(Status::Paused, None).await;
}

#[tokio::test]
async fn the_list_paints_first_then_fills_in_and_follows_running_sessions() {
    let mut screen = Screen::new();
    drop(screen.start_own("own"));
    screen.monitor.send(Command::FollowList(true));
    screen.until("the first paint", |screen| screen.rows.len() == 1).await;
    assert_eq!((screen.rows[0].title.as_str(), &screen.rows[0].totals), ("Tidy up", &None));
    screen
        .until("totals", |screen| screen.rows[0].totals.as_ref().is_some_and(|it| it.status == Status::Interrupted))
        .await;
    screen.start_claude_code();
    screen.repeat(0..3);
    let is_alarmed = |row: &SessionListing| row.totals.as_ref().is_some_and(|it| (it.running, it.alarms) == (1, 1));
    screen.until("the alarm", |screen| screen.rows.iter().any(|row| row.live && is_alarmed(row))).await;
    screen.monitor.send(Command::Rename { session: SessionId::new("own"), title: "Keep".into() });
    screen.monitor.send(Command::Pin { session: SessionId::new("own"), pinned: true });
    screen.until("the label", |screen| screen.rows[0].pinned && screen.rows[0].title == "Keep").await;
    screen.monitor.send(Command::Delete(SessionId::new("live")));
    screen.hear("only its own").await;
    screen.monitor.send(Command::Delete(SessionId::new("own")));
    screen.until("the deletion", |screen| screen.rows.len() == 1 && screen.rows[0].live).await;
}

#[test]
fn the_index_serves_a_session_until_one_of_its_files_or_a_price_changes() {
    let screen = Screen::new();
    screen.append("live.jsonl", "user", json!({ "content": "Delegate" }));
    screen.repeat(0..1);
    let is_indexed = |directory: &SessionDirectory| {
        directory.scan(&mut directory.store().index(), &ClaudeProcesses::new())[0].listing.totals.is_some()
    };
    let input = || screen.directory.listings()[0].totals.as_ref().unwrap().spend.usage.input_tokens;
    assert_eq!((is_indexed(&screen.directory), input(), is_indexed(&screen.directory)), (false, 100, true));
    let without_prices = Preferences { models: Default::default(), ..Preferences::default() };
    assert!(!is_indexed(&SessionDirectory::new(screen.directory.environment(), &without_prices)));
    screen.repeat(1..2);
    assert_eq!((is_indexed(&screen.directory), input()), (false, 200));
}

#[tokio::test]
async fn an_export_holds_the_subagents_and_overwrites_nothing() {
    let mut screen = Screen::new();
    screen.start_claude_code();
    for (path, told) in [(None, "live.md"), (None, "live-2.md"), (Some("live.md".into()), "exists")] {
        screen.monitor.send(Command::Export { session: SessionId::new("live"), path });
        screen.hear(told).await;
    }
    let text = fs::read_to_string(screen.root.path().join("live.md")).unwrap();
    assert!(text.contains("Delegate") && text.contains("aworker"), "{text}");
}

#[test]
fn any_unique_part_of_an_id_names_a_session() {
    let screen = Screen::new();
    let _journals = ["abc", "abc-2", "xyz-2"].map(|id| screen.start_own(id));
    let resolve =
        |part| screen.directory.resolve(part).map(|(_, id)| id.to_string()).unwrap_or_else(|error| error.to_string());
    assert_eq!([resolve("abc"), resolve(" C-2 ")], ["abc", "abc-2"]);
    assert!(resolve("-2").ends_with("abc-2  Tidy up\n  xyz-2  Tidy up") && resolve("q").starts_with("no session"));
}

#[tokio::test]
async fn the_board_lists_and_guards_a_claude_code_session_that_nobody_opened() {
    let mut screen = Screen::new();
    screen.install_hook();
    screen.monitor.follow_board(unbounded_channel().0);
    screen.start_claude_code();
    screen.repeat(0..3);
    screen.until("the alarm", |screen| screen.board.get("live").is_some_and(|row| row.alarms == 1)).await;
    assert!(screen.board["live"].news.contains("looping: Read /a ×3"), "{:?}", screen.board);
    screen.repeat(3..10);
    screen.hear("In “Delegate”: Pausing").await;
    assert_eq!(screen.session, Session::default());
    fs::remove_file(screen.claude_path("sessions/1.json")).unwrap();
    screen.until("an empty board", |screen| screen.board.is_empty()).await;
}

#[tokio::test]
async fn a_session_that_ended_unseen_stays_on_the_board_until_it_is_seen() {
    let mut screen = Screen::new();
    drop(screen.start_own("seen"));
    screen.monitor.follow_board(unbounded_channel().0);
    let (id, journal) = (SessionId::new("own"), screen.start_own("own"));
    screen.directory.store().set_unseen(&id, true).unwrap();
    let has_state = |state| move |screen: &Screen| screen.board.get("own").is_some_and(|row| row.state == state);
    screen.until("the row", has_state(RowState::Working)).await;
    drop(journal);
    screen.until("the end", has_state(RowState::Ended(Status::Interrupted))).await;
    assert_eq!(screen.board.len(), 1);
    screen.monitor.send(Command::Watch(id));
    screen.until("an empty board", |screen| screen.board.is_empty()).await;
}

#[tokio::test]
async fn a_search_finds_what_was_said_and_not_what_tools_or_keys_hold() {
    let mut screen = Screen::new();
    let said = "Some words go first, so that the excerpt is cut. The \"Größe\" of\nthe tax is wrong";
    screen.append("said.jsonl", "assistant", json!({ "content": [{ "type": "text", "text": said }] }));
    screen.append("sub/subagents/agent-a.jsonl", "user", json!({ "content": "Check the refund" }));
    let result = json!([{ "type": "tool_result", "tool_use_id": "1", "content": said }]);
    screen.append("tool.jsonl", "user", json!({ "content": result }));
    for (query, expected) in [
        ("TAX \"GRÖßE\"", Some(("said", "…the excerpt is cut. The \"Größe\" of the tax is wrong"))),
        ("refund", Some(("sub", "Check the refund"))),
        ("refund tax", None),
        ("content", None),
        ("t.x", None),
    ] {
        screen.monitor.send(Command::Search(query.into()));
        screen.until(query, |screen| screen.searched == query).await;
        let expected = expected.map(|(id, excerpt)| (SessionId::new(id), excerpt.to_owned()));
        assert_eq!(std::mem::take(&mut screen.found), Vec::from_iter(expected), "{query}");
    }
}

#[tokio::test]
async fn a_request_on_the_claude_engine_counts_once_whatever_becomes_of_its_session() {
    let screen = Screen::new();
    let (store, id) = (screen.directory.store(), SessionId::new("ours"));
    let bill = |message: &str| {
        let usage = Usage { input_tokens: 100, ..Usage::default() };
        Event::Billed(Bill {
            request: format!("for {message}"),
            message_id: Some(message.into()),
            usage,
            ..Bill::default()
        })
    };
    let mut journal = store.create(&id);
    for event in [
        Event::Opened(SessionInfo { id: id.clone(), engine: Some(Engine::Claude), ..SessionInfo::default() }),
        Event::Prompted { excerpt: "Tidy up".into(), before: None },
        bill("before_clear"),
        bill("after_clear"),
        Event::status(Status::Done, None),
        Event::Closed,
    ] {
        journal.record(&Record { at: now() - 1_000, agent: AgentId::main(), event });
    }
    journal.flush().unwrap();
    drop(journal);
    store.add_alias(&SessionId::new("cleared"), &id).unwrap();
    let reply = |file: &str, message: &str| {
        screen.append(file, "assistant", json!({ "id": message, "content": [], "usage": { "input_tokens": 100 } }));
    };
    let counts = || {
        let history = screen.directory.spend_history(|_, _| {}).unwrap();
        let mut counts = BTreeMap::new();
        for session in history.sessions {
            for slice in session.slices {
                *counts.entry(session.id.to_string()).or_insert(0) += slice.spend.usage.input_tokens / 100;
            }
        }
        json!(counts)
    };
    reply("ours.jsonl", "before_clear");
    reply("cleared.jsonl", "after_clear");
    assert_eq!(counts(), json!({ "ours": 2 }));
    reply("fork.jsonl", "after_clear");
    reply("fork.jsonl", "forked");
    reply("cleared.jsonl", "continued");
    assert_eq!(counts(), json!({ "ours": 3, "fork": 1 }));
    store.delete(&id).unwrap();
    assert_eq!(counts(), json!({ "ours": 3, "fork": 1 }));
}
