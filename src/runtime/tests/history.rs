use serde_json::json;

use super::*;
use crate::mock::{Latch, call, delegate, launch, say};

#[tokio::test]
async fn a_reopened_session_delivers_what_was_pending_reruns_nothing_and_resumes_on_request() {
    let mut setup = TestSetup::unrestricted();
    setup.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    setup.mock.script("main", [launch("quick", ANY).and(delegate("slow", ANY)).and(launch("queued", ANY))]);
    setup.mock.script("quick", [say("QUICK-REPORT")]).script("queued", [say("QUEUED-REPORT")]);
    setup.mock.script("slow", [call("Bash", json!({"command": "echo $$ >> pid; exec sleep 300"}))]);
    let mut client = setup.open();
    client.start("main");
    let pid = client.pid("pid").await;
    let mut client = setup.reopen(&client.close().await);
    let statuses = ["main", "quick", "slow", "queued"].map(|script| client.agent(script).status);
    assert_eq!(statuses, [Status::Interrupted, Status::Done, Status::Interrupted, Status::Interrupted]);
    client.barrier().await;
    assert_eq!(setup.mock.requests().len(), 3);

    client.play("later").await;
    assert_eq!(setup.last("later").body.to_string().matches("QUICK-REPORT").count(), 1);
    for script in ["slow", "queued"] {
        client.send(Action::Resume(client.agent(script).id.clone()));
        client.settle().await;
    }
    assert!(setup.last("slow").mentions("outcome is unknown") && setup.last("later").mentions("QUEUED-REPORT"));
    assert_eq!(setup.read("pid"), Some(format!("{pid}\n")));
}

#[tokio::test]
async fn an_agent_whose_file_is_gone_is_not_resumed_without_its_limits() {
    let setup = TestSetup::new();
    setup.define("careful", "tools: Read");
    setup.mock.script("main", [delegate("child", "careful")]);
    let id = setup.played("main").await.close().await;
    std::fs::remove_dir_all(setup.machine.environment.claude_dir.join("agents")).unwrap();
    let mut client = setup.reopen(&id);
    client.send(Action::Resume(client.agent("child").id.clone()));
    client.barrier().await;
    assert!(client.notices[0].contains("`careful` is gone"));
}

#[tokio::test]
async fn a_rewind_takes_back_the_conversation_and_a_subagents_edits_also_after_a_restart() {
    let setup = TestSetup::unrestricted();
    let write = |content: &str| call("Write", json!({"file_path": "a.txt", "content": content}));
    setup.mock.script("first", [write("one"), say("FIRST-ANSWER")]).script("second", [delegate("child", ANY)]);
    let steps =
        [call("Read", json!({"file_path": "a.txt"})), write("two"), call("Bash", json!({"command": "touch b.txt"}))];
    setup.mock.script("child", steps);
    let mut client = setup.played("first").await;
    client.play("second").await;
    let mut client = setup.reopen(&client.close().await);
    client.send(Action::PreviewRewind { prompt: 1 });
    let is_whole = |change: &Change| matches!(change, Change::RewindPreview(preview) if preview.files.len() == 1 && preview.commands == ["touch b.txt"]);
    client.until("the preview", |client| client.changes.iter().any(is_whole)).await;
    client.send(Action::Rewind { prompt: 1, conversation: true, files: true, overwrite: false });
    client.until("the files", |client| client.notes().contains("Restored 1 file")).await;
    assert!(setup.read("a.txt").unwrap() == "one" && client.changes.contains(&Change::Draft("Play [[second]]".into())));
    let mut client = setup.reopen(&client.close().await);
    client.play("third").await;
    assert!(setup.last("third").mentions("FIRST-ANSWER") && !setup.last("third").mentions("[[second]]"));
}

#[tokio::test]
async fn clear_starts_afresh_without_a_request_and_stays_cleared() {
    let setup = TestSetup::new();
    let mut client = setup.played("first").await;
    client.send(Action::Clear);
    client.settle().await;
    setup.reopen(&client.close().await).play("second").await;
    assert_eq!((setup.mock.requests().len(), setup.last("second").mentions("[[first]]")), (2, false));
}

#[tokio::test]
async fn requests_are_still_counted_after_the_bills_of_one_were_lost() {
    let setup = TestSetup::new();
    let mut client = setup.played("first").await;
    client.play("second").await;
    let id = client.close().await;
    let path = setup.machine.environment.data_dir.join(format!("sessions/{id}/events.jsonl"));
    let saved = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, saved.replacen(r#""billed""#, "torn", 2)).unwrap();
    let mut client = setup.reopen(&id);
    client.play("third").await;
    client.play("fourth").await;
    assert_eq!(client.session.main().spend.requests, 3);
}

#[tokio::test]
async fn a_session_that_cannot_be_saved_says_so_and_goes_on() {
    let setup = TestSetup::new();
    let blocker = setup.machine.environment.data_dir.join("sessions");
    setup.machine.write(blocker.to_str().unwrap(), "a file where the folder should be");
    setup.mock.script("first", [say("FIRST-ANSWER")]);
    let mut client = setup.played("first").await;
    assert_eq!(client.notes().matches("Cannot save the session").count(), 1);
    std::fs::remove_file(blocker).unwrap();
    client.play("second").await;
    setup.reopen(&client.close().await).play("third").await;
    assert!(setup.last("third").mentions("FIRST-ANSWER"));
}

#[tokio::test]
async fn an_unused_session_leaves_nothing_on_disk() {
    let setup = TestSetup::new();
    setup.open().close().await;
    assert!(!setup.machine.environment.data_dir.join("sessions").exists());
}

#[tokio::test]
async fn a_session_that_could_not_be_saved_tries_again_by_itself_and_reports_failure_at_its_end() {
    for is_mended in [true, false] {
        let setup = TestSetup::new();
        let blocker = setup.machine.environment.data_dir.join("sessions");
        setup.machine.write(blocker.to_str().unwrap(), "a file where the folder should be");
        let mut client = setup.played("first").await;
        if is_mended {
            std::fs::remove_file(blocker).unwrap();
            client
                .until("it to be saved", |client| client.notices.iter().any(|text| text.contains("saved again")))
                .await;
        }
        assert_eq!(client.engine.shutdown().await.unwrap().is_whole, is_mended);
    }
}

#[tokio::test]
async fn a_key_that_an_agent_reads_is_not_saved() {
    let (mut setup, key) = (TestSetup::unrestricted(), "a-key-long-enough-to-be-secret");
    setup.set("ANTHROPIC_API_KEY", key);
    setup.machine.write("keys.txt", key);
    // The pause makes the key reach brood in two reads.
    let in_two_pieces = "seq 20000; head -c 10 keys.txt; sleep 0.05; tail -c +11 keys.txt; seq 20000";
    let calls = call("Read", json!({"file_path": "keys.txt"})).and(call("Grep", json!({"pattern": key})));
    setup.mock.script("main", [calls.and(call("Bash", json!({"command": in_two_pieces}))).and(delegate("long", ANY))]);
    setup.mock.script("long", [say(&format!("{key}{}", " word".repeat(7_000)))]);
    setup.played("main").await.close().await;
    let files = snapshot(&setup);
    for name in ["main.jsonl", "events.jsonl", "output-", "report-"] {
        let (_, bytes) = files.iter().find(|(path, _)| path.to_str().unwrap().contains(name)).unwrap();
        assert!(String::from_utf8_lossy(bytes).contains("*****"), "{name}");
    }
    for (path, bytes) in files {
        assert!(!String::from_utf8_lossy(&bytes).contains(key), "{path:?}");
    }
}

#[tokio::test]
async fn a_rewind_brings_back_the_todo_list_and_keeps_a_report_that_was_then_awaited() {
    let (setup, latch) = (TestSetup::new(), Latch::default());
    let todo = |content: &str| call("TodoWrite", json!({"todos": [{"content": content, "status": "pending"}]}));
    setup.mock.script("first", [todo("early").and(launch("child", ANY))]);
    setup.mock.script("second", [todo("late").and(launch("other", ANY))]);
    setup.mock.script("child", [say("LATE-REPORT").held(&latch)]).script("other", [say("OTHER-REPORT")]);
    let mut client = setup.open();
    client.start("first");
    client.until("main to rest", |client| client.session.main().turns() == 2).await;
    client.start("second");
    client.until_is("other", Status::Done).await;
    latch.release();
    client.settle().await;
    client.send(Action::Rewind { prompt: 1, conversation: true, files: false, overwrite: false });
    client.play("third").await;
    assert_eq!(client.session.main().todos[0].content, "early");
    assert!(setup.last("third").mentions("LATE-REPORT") && !setup.last("third").mentions("OTHER-REPORT"));
}

/// Every file of a session, as a crash at this moment would leave it.
pub fn snapshot(setup: &TestSetup) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = ignore::WalkBuilder::new(setup.machine.environment.data_dir.join("sessions")).build().flatten();
    let paths = entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

#[tokio::test]
async fn after_a_crash_the_unread_reports_of_every_run_reach_the_parent() {
    let setup = TestSetup::new();
    setup.mock.script("main", [launch("child", ANY), say("Busy.").endless()]);
    setup.mock.script("child", [say("FIRST-REPORT")]).script("again", [say("SECOND-REPORT")]);
    let mut client = setup.open();
    client.start("main");
    client.until("main to be busy", |client| client.session.main().spend.requests == 2).await;
    client.until_is("child", Status::Done).await;
    client.send(Action::Say { agent: client.agent("child").id.clone(), text: "[[again]]".into() });
    client
        .until("its second end", |client| client.agent("child").runs.get(1).is_some_and(|run| run.ended.is_some()))
        .await;
    let files = snapshot(&setup);
    let id = client.close().await;
    files.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    setup.reopen(&id).play("later").await;
    let body = setup.last("later").body.to_string();
    assert!(["FIRST-REPORT", "SECOND-REPORT"].iter().all(|text| body.matches(text).count() == 1), "{body}");
}

#[tokio::test]
async fn an_agent_resumes_with_its_model_tools_and_limits_wherever_its_first_records_were_cut() {
    let setup = TestSetup::new();
    setup.define("brief", "maxTurns: 7");
    setup.mock.script("main", [delegate("child", "brief")]);
    let client = setup.played("main").await;
    let whole = client.agent("child").clone();
    let id = client.close().await;
    let files = snapshot(&setup);
    let (path, bytes) = files.iter().find(|(path, _)| path.ends_with("events.jsonl")).unwrap();
    let lines: Vec<_> = str::from_utf8(bytes).unwrap().split_inclusive('\n').collect();
    let spawned = lines.iter().position(|line| line.contains("\"spawned\"")).unwrap();
    for last in spawned..spawned + 6 {
        files.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
        std::fs::write(path, lines[..=last].concat()).unwrap();
        let mut client = setup.reopen(&id);
        client.send(Action::Say { agent: whole.id.clone(), text: "[[later]]".into() });
        client.settle().await;
        let child = client.agent("child");
        assert_eq!((child.status, child.turn_limit, &child.profile), (Status::Done, Some(7), &whole.profile));
        client.close().await;
    }
}

/// The mock checks that each conversation is one that the API would take.
#[tokio::test]
async fn a_real_session_cut_at_any_byte_reopens_and_every_agent_can_go_on() {
    let setup = TestSetup::new();
    let look = || call("Glob", json!({"pattern": "*"}));
    setup.mock.script("main", [launch("lead", ANY).and(delegate("copy", "fork")).and(look()), look()]);
    setup.mock.script("lead", [delegate("leaf", ANY).and(look())]).script("leaf", [look()]);
    let id = setup.played("main").await.close().await;
    let (files, mut random) = (snapshot(&setup), fastrand::Rng::with_seed(1));
    for case in 0..30 {
        // Events are written last, so a crash cuts them alone. A power cut can take the end of any file.
        for (path, bytes) in &files {
            let is_cut = path.ends_with("events.jsonl") || case % 2 == 0 && random.bool();
            std::fs::write(path, &bytes[..if is_cut { random.usize(..=bytes.len()) } else { bytes.len() }]).unwrap();
        }
        setup.mock.take_requests();
        let mut client = setup.reopen(&id);
        client.barrier().await;
        assert_eq!((client.session.at_work().len(), setup.mock.requests().len()), (0, 0));
        for agent in &client.session.agents {
            client.send(Action::Say { agent: agent.id.clone(), text: "[[later]]".into() });
        }
        client.settle().await;
        assert!(client.session.agents[1..].iter().all(|agent| agent.unreported_runs().next().is_none()), "case {case}");
        assert!(client.session.agents.iter().all(|agent| agent.status != Status::Failed), "case {case}");
        assert_eq!(client.session.main().status, Status::Done);
        client.close().await;
    }
}

/// Plays two prompts, the second of which writes `a.txt` and `b.txt`.
async fn wrote_two_files(setup: &TestSetup) -> TestClient<'_> {
    let write = |name: &str| call("Write", json!({"file_path": name, "content": "new"}));
    setup.mock.script("second", [write("a.txt").and(write("b.txt"))]);
    let mut client = setup.played("first").await;
    client.play("second").await;
    client
}

#[tokio::test]
async fn a_rewind_that_cannot_restore_one_file_changes_neither_the_others_nor_the_conversation() {
    let setup = TestSetup::unrestricted();
    let mut client = wrote_two_files(&setup).await;
    std::fs::remove_file(setup.path("b.txt")).unwrap();
    std::fs::create_dir(setup.path("b.txt")).unwrap();
    client.send(Action::Rewind { prompt: 1, conversation: true, files: true, overwrite: true });
    client.play("third").await;
    assert!(client.notes().contains("Nothing was rewound") && client.notes().contains("b.txt"));
    assert!(setup.read("a.txt").is_some() && setup.last("third").mentions("[[second]]"));
}

#[tokio::test]
async fn a_rewind_that_was_killed_halfway_is_finished_before_the_next_prompt() {
    let setup = TestSetup::unrestricted();
    let id = wrote_two_files(&setup).await.close().await;
    let (journal, _) = crate::store::Store::new(&setup.machine.environment.data_dir).reopen(&id).unwrap();
    let rewind =
        crate::store::RewindRequest { prompt: 1, prompt_count: 2, conversation: true, files: true, overwrite: false };
    journal.checkpoints().begin_rewind(rewind).unwrap();
    drop(journal);
    std::fs::write(setup.path("b.txt"), "new").unwrap();
    let mut client = setup.reopen(&id);
    client.play("third").await;
    assert_eq!([setup.read("a.txt"), setup.read("b.txt")], [None, None]);
    assert!(setup.last("third").mentions("[[first]]") && !setup.last("third").mentions("[[second]]"));
}

async fn shell(setup: &TestSetup, script: &str) -> String {
    let scope = crate::process::ProcessScope::scratch(&setup.machine.environment.home);
    let ran = scope.capture(crate::process::Spec::new("sh", ["-ec", script], setup.path(""))).await.unwrap();
    assert_eq!(ran.code, Some(0), "{script}: {}", ran.stderr);
    ran.stdout
}

#[tokio::test]
async fn edits_commands_and_a_merged_worktree_are_recorded_with_their_authors() {
    let setup = TestSetup::unrestricted();
    let start =
        "git init -q; git config user.name T; git config user.email t@example.com; git commit -q --allow-empty -m one";
    shell(&setup, &format!("{start}; touch mine")).await;
    setup.define("builder", "isolation: worktree");
    let write = call("Write", json!({"file_path": "written", "content": "x\n"}));
    setup.mock.script("main", [write, delegate("shell", ANY), delegate("apart", "builder"), say("Done.")]);
    for script in ["shell", "apart"] {
        setup.mock.script(script, [call("Bash", json!({"command": format!("echo x > by-{script}")})), say("Done.")]);
    }
    let mut client = setup.played("main").await;
    let [by_shell, apart] = ["shell", "apart"].map(|script| client.agent(script).id.clone());
    for _ in 0..2 {
        client.send(Action::SettleWorktree { agent: apart.clone(), fate: crate::session::WorktreeFate::Merged });
    }
    client.until("the merge", |client| client.agent("apart").worktree.as_ref().unwrap().removed).await;
    client.barrier().await;
    assert!(!client.notices.concat().contains("Nothing was merged"), "{:?}", client.notices);

    let id = client.close().await;
    let directory = crate::monitor::SessionDirectory::new(&setup.machine.environment, &Preferences::default());
    let files = directory.changes_by_id(&id, None).unwrap().files;
    let found: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.authors.agents.clone())).collect();
    assert_eq!(found, [("by-apart", vec![apart]), ("by-shell", vec![by_shell]), ("written", vec![AgentId::main()])]);
}

#[tokio::test]
async fn after_a_crash_untouched_worktrees_go_and_one_that_is_no_longer_a_worktree_is_not_entered() {
    let setup = TestSetup::unrestricted();
    shell(&setup, "git init -q; git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m one").await;
    setup.define("builder", "isolation: worktree");
    setup.mock.script("main", [launch("idle", "builder").and(launch("busy", "builder"))]);
    setup.mock.script("idle", [say("Hm.").endless()]).script("busy", [say("Hm.").endless()]);
    let mut client = setup.open();
    client.start("main");
    client.until_streaming("idle").await;
    let busy = client.until_streaming("busy").await;
    let [idle_path, busy_path] = ["idle", "busy"].map(|name| client.agent(name).worktree.clone().unwrap().path);
    let files = snapshot(&setup);
    // Work in both keeps them through the orderly close, after which things are put as a crash leaves them.
    shell(&setup, &format!("touch {idle_path}/work {busy_path}/work")).await;
    let id = client.close().await;
    shell(&setup, &format!("rm {idle_path}/work; git worktree lock {idle_path}; git worktree lock {busy_path}")).await;
    for (path, bytes) in files {
        std::fs::write(path, bytes).unwrap();
    }

    let mut client = setup.reopen(&id);
    client.until("the clean-up", |client| client.agent("idle").worktree.as_ref().unwrap().removed).await;
    let listed = shell(&setup, "git worktree list --porcelain").await;
    assert!(listed.contains(&busy_path) && !listed.contains(&idle_path) && !listed.contains("locked"), "{listed}");

    shell(&setup, &format!("rm {busy_path}/.git")).await;
    client.send(Action::Resume(busy));
    client.until_is("busy", Status::Failed).await;
    assert_eq!(setup.mock.of("busy").len(), 1);
}

/// macOS refuses such names.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_folder_whose_name_is_not_utf_8_continues_its_own_session() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let mut setup = TestSetup::new();
    let [acute, grave] = [b"caf\xe9", b"caf\xe8"].map(|name| setup.path("").join(OsStr::from_bytes(name)));
    let mut ids = Vec::new();
    for folder in [&acute, &grave] {
        std::fs::create_dir(folder).unwrap();
        setup.machine.environment.cwd = folder.clone();
        ids.push(setup.played("first").await.close().await);
    }
    let store = crate::store::Store::new(&setup.machine.environment.data_dir);
    assert_eq!([store.latest(&acute).unwrap(), store.latest(&grave).unwrap()], ids[..]);
    assert_eq!(setup.reopen(&ids[0]).session.info.folder(&grave), acute);
}

#[tokio::test]
async fn a_session_whose_files_are_deleted_says_so_once_goes_on_and_is_not_offered_for_resuming() {
    let setup = TestSetup::new();
    let mut client = setup.played("first").await;
    let folder = setup.machine.environment.data_dir.join("sessions");
    let events = folder.join(client.id.as_str()).join("events.jsonl");
    let count = client.records.len();
    client
        .until("the save", |_| std::fs::read_to_string(&events).is_ok_and(|text| text.lines().count() >= count))
        .await;
    client.until("the pipe", |_| events.with_file_name("control").exists()).await;
    std::fs::remove_dir_all(&folder).unwrap();
    client.play("second").await;
    client.play("third").await;
    client.until("the notice", |client| client.notes().contains("were deleted")).await;
    assert_eq!(client.notes().matches("were deleted").count(), 1);
    assert!(setup.last("third").mentions("[[first]]") && client.engine.shutdown().await.is_none() && !folder.exists());
}
