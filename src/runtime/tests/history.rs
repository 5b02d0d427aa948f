use serde_json::json;

use super::*;
use crate::mock::{Latch, call, delegate, launch, say};

const ANY: &str = "general-purpose";

#[tokio::test]
async fn a_reopened_session_delivers_what_was_pending_reruns_nothing_and_resumes_on_request() {
    let mut stage = Stage::unrestricted();
    stage.set("CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS", "1");
    stage.mock.script("main", [launch("quick", ANY).and(delegate("slow", ANY)).and(launch("queued", ANY))]);
    stage.mock.script("quick", [say("QUICK-REPORT")]).script("queued", [say("QUEUED-REPORT")]);
    stage.mock.script("slow", [call("Bash", json!({"command": "echo $$ >> pid; exec sleep 300"}))]);
    let mut seat = stage.open();
    seat.start("main");
    let pid = seat.pid("pid").await;
    let mut seat = stage.reopen(&seat.close().await);
    let statuses = ["main", "quick", "slow", "queued"].map(|script| seat.agent(script).status);
    assert_eq!(statuses, [Status::Interrupted, Status::Done, Status::Interrupted, Status::Interrupted]);
    seat.barrier().await;
    assert_eq!(stage.mock.requests().len(), 3);

    seat.play("later").await;
    assert_eq!(stage.last("later").body.to_string().matches("QUICK-REPORT").count(), 1);
    for script in ["slow", "queued"] {
        seat.send(Action::Resume(seat.agent(script).id.clone()));
        seat.settle().await;
    }
    assert!(stage.last("slow").mentions("outcome is unknown") && stage.last("later").mentions("QUEUED-REPORT"));
    assert_eq!(stage.read("pid"), Some(format!("{pid}\n")));
}

#[tokio::test]
async fn an_agent_whose_file_is_gone_is_not_resumed_without_its_limits() {
    let stage = Stage::new();
    stage.define("careful", "tools: Read");
    stage.mock.script("main", [delegate("child", "careful")]);
    let id = stage.played("main").await.close().await;
    std::fs::remove_dir_all(stage.machine.environment.claude_dir.join("agents")).unwrap();
    let mut seat = stage.reopen(&id);
    seat.send(Action::Resume(seat.agent("child").id.clone()));
    seat.barrier().await;
    assert!(seat.notices[0].contains("`careful` is gone"));
}

#[tokio::test]
async fn a_rewind_takes_back_the_conversation_and_a_subagents_edits_also_after_a_restart() {
    let stage = Stage::unrestricted();
    let write = |content: &str| call("Write", json!({"file_path": "a.txt", "content": content}));
    stage.mock.script("first", [write("one"), say("FIRST-ANSWER")]).script("second", [delegate("child", ANY)]);
    let steps =
        [call("Read", json!({"file_path": "a.txt"})), write("two"), call("Bash", json!({"command": "touch b.txt"}))];
    stage.mock.script("child", steps);
    let mut seat = stage.played("first").await;
    seat.play("second").await;
    let mut seat = stage.reopen(&seat.close().await);
    seat.send(Action::PreviewRewind { prompt: 1 });
    let is_whole = |change: &Change| matches!(change, Change::RewindPreview(preview) if preview.files.len() == 1 && preview.commands == ["touch b.txt"]);
    seat.until("the preview", |seat| seat.changes.iter().any(is_whole)).await;
    seat.send(Action::Rewind { prompt: 1, conversation: true, files: true, overwrite: false });
    seat.until("the files", |seat| seat.notes().contains("Restored 1 file")).await;
    assert!(stage.read("a.txt").unwrap() == "one" && seat.changes.contains(&Change::Draft("Play [[second]]".into())));
    let mut seat = stage.reopen(&seat.close().await);
    seat.play("third").await;
    assert!(stage.last("third").mentions("FIRST-ANSWER") && !stage.last("third").mentions("[[second]]"));
}

#[tokio::test]
async fn clear_starts_afresh_without_a_request_and_stays_cleared() {
    let stage = Stage::new();
    let mut seat = stage.played("first").await;
    seat.send(Action::Clear);
    seat.settle().await;
    stage.reopen(&seat.close().await).play("second").await;
    assert_eq!((stage.mock.requests().len(), stage.last("second").mentions("[[first]]")), (2, false));
}

#[tokio::test]
async fn a_session_that_cannot_be_saved_says_so_and_goes_on() {
    let stage = Stage::new();
    let blocker = stage.machine.environment.data_dir.join("sessions");
    stage.machine.write(blocker.to_str().unwrap(), "a file where the folder should be");
    stage.mock.script("first", [say("FIRST-ANSWER")]);
    let mut seat = stage.played("first").await;
    assert_eq!(seat.notes().matches("Cannot save the session").count(), 1);
    std::fs::remove_file(blocker).unwrap();
    seat.play("second").await;
    stage.reopen(&seat.close().await).play("third").await;
    assert!(stage.last("third").mentions("FIRST-ANSWER"));
}

#[tokio::test]
async fn an_unused_session_leaves_nothing_on_disk() {
    let stage = Stage::new();
    stage.open().close().await;
    assert!(!stage.machine.environment.data_dir.join("sessions").exists());
}

#[tokio::test]
async fn a_session_that_could_not_be_saved_tries_again_by_itself_and_owns_up_at_its_end() {
    for is_mended in [true, false] {
        let stage = Stage::new();
        let blocker = stage.machine.environment.data_dir.join("sessions");
        stage.machine.write(blocker.to_str().unwrap(), "a file where the folder should be");
        let mut seat = stage.played("first").await;
        if is_mended {
            std::fs::remove_file(blocker).unwrap();
            seat.until("it to be saved", |seat| seat.notices.iter().any(|text| text.contains("saved again"))).await;
        }
        assert_eq!(seat.host.shutdown().await.unwrap().is_whole, is_mended);
    }
}

#[tokio::test]
async fn a_key_that_an_agent_reads_is_not_saved() {
    let (mut stage, key) = (Stage::unrestricted(), "a-key-long-enough-to-be-secret");
    stage.set("ANTHROPIC_API_KEY", key);
    stage.machine.write("keys.txt", key);
    let in_two_pieces = "seq 20000; head -c 10 keys.txt; sleep 0.05; tail -c +11 keys.txt; seq 20000";
    let calls = call("Read", json!({"file_path": "keys.txt"})).and(call("Grep", json!({"pattern": key})));
    stage.mock.script("main", [calls.and(call("Bash", json!({"command": in_two_pieces}))).and(delegate("long", ANY))]);
    stage.mock.script("long", [say(&format!("{key}{}", " word".repeat(7_000)))]);
    stage.played("main").await.close().await;
    let files = snapshot(&stage);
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
    let (stage, latch) = (Stage::new(), Latch::default());
    let todo = |content: &str| call("TodoWrite", json!({"todos": [{"content": content, "status": "pending"}]}));
    stage.mock.script("first", [todo("early").and(launch("child", ANY))]);
    stage.mock.script("second", [todo("late").and(launch("other", ANY))]);
    stage.mock.script("child", [say("LATE-REPORT").held(&latch)]).script("other", [say("OTHER-REPORT")]);
    let mut seat = stage.open();
    seat.start("first");
    seat.until("main to rest", |seat| seat.session.main().turns() == 2).await;
    seat.start("second");
    seat.until_is("other", Status::Done).await;
    latch.release();
    seat.settle().await;
    seat.send(Action::Rewind { prompt: 1, conversation: true, files: false, overwrite: false });
    seat.play("third").await;
    assert_eq!(seat.session.main().todos[0].content, "early");
    assert!(stage.last("third").mentions("LATE-REPORT") && !stage.last("third").mentions("OTHER-REPORT"));
}

/// Every file of a session, as a crash at this moment would leave it.
pub fn snapshot(stage: &Stage) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = ignore::WalkBuilder::new(stage.machine.environment.data_dir.join("sessions")).build().flatten();
    let paths = entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

#[tokio::test]
async fn after_a_crash_the_unread_reports_of_every_run_reach_the_parent() {
    let stage = Stage::new();
    stage.mock.script("main", [launch("child", ANY), say("Busy.").endless()]);
    stage.mock.script("child", [say("FIRST-REPORT")]).script("again", [say("SECOND-REPORT")]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until("main to be busy", |seat| seat.session.main().bills.len() == 2).await;
    seat.until_is("child", Status::Done).await;
    seat.send(Action::Say { agent: seat.agent("child").id.clone(), text: "[[again]]".into() });
    seat.until("its second end", |seat| seat.agent("child").runs.get(1).is_some_and(|run| run.ended.is_some())).await;
    let files = snapshot(&stage);
    let id = seat.close().await;
    files.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    stage.reopen(&id).play("later").await;
    let body = stage.last("later").body.to_string();
    assert!(["FIRST-REPORT", "SECOND-REPORT"].iter().all(|text| body.matches(text).count() == 1), "{body}");
}

#[tokio::test]
async fn an_agent_resumes_with_its_model_tools_and_limits_wherever_its_first_records_were_cut() {
    let stage = Stage::new();
    stage.define("brief", "maxTurns: 7");
    stage.mock.script("main", [delegate("child", "brief")]);
    let seat = stage.played("main").await;
    let whole = seat.agent("child").clone();
    let id = seat.close().await;
    let files = snapshot(&stage);
    let (path, bytes) = files.iter().find(|(path, _)| path.ends_with("events.jsonl")).unwrap();
    let lines: Vec<_> = str::from_utf8(bytes).unwrap().split_inclusive('\n').collect();
    let spawned = lines.iter().position(|line| line.contains("\"spawned\"")).unwrap();
    for last in spawned..spawned + 6 {
        files.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
        std::fs::write(path, lines[..=last].concat()).unwrap();
        let mut seat = stage.reopen(&id);
        seat.send(Action::Say { agent: whole.id.clone(), text: "[[later]]".into() });
        seat.settle().await;
        let child = seat.agent("child");
        assert_eq!((child.status, child.turn_limit, &child.profile), (Status::Done, Some(7), &whole.profile));
        seat.close().await;
    }
}

/// The mock checks that each conversation is one that the API would take.
#[tokio::test]
async fn a_real_session_cut_at_any_byte_reopens_and_every_agent_can_go_on() {
    let stage = Stage::new();
    let look = || call("Glob", json!({"pattern": "*"}));
    stage.mock.script("main", [launch("lead", ANY).and(delegate("copy", "fork")).and(look()), look()]);
    stage.mock.script("lead", [delegate("leaf", ANY).and(look())]).script("leaf", [look()]);
    let id = stage.played("main").await.close().await;
    let (files, mut random) = (snapshot(&stage), fastrand::Rng::with_seed(1));
    for case in 0..30 {
        // Events are written last, so a crash cuts them alone. A power cut can take the end of any file.
        for (path, bytes) in &files {
            let is_cut = path.ends_with("events.jsonl") || case % 2 == 0 && random.bool();
            std::fs::write(path, &bytes[..if is_cut { random.usize(..=bytes.len()) } else { bytes.len() }]).unwrap();
        }
        stage.mock.take_requests();
        let mut seat = stage.reopen(&id);
        seat.barrier().await;
        assert_eq!((seat.session.at_work().len(), stage.mock.requests().len()), (0, 0));
        for agent in &seat.session.agents {
            seat.send(Action::Say { agent: agent.id.clone(), text: "[[later]]".into() });
        }
        seat.settle().await;
        assert!(seat.session.agents[1..].iter().all(|agent| agent.unreported_runs().next().is_none()), "case {case}");
        assert!(seat.session.agents.iter().all(|agent| agent.status != Status::Failed), "case {case}");
        assert_eq!(seat.session.main().status, Status::Done);
        seat.close().await;
    }
}

/// Plays two prompts, the second of which writes `a.txt` and `b.txt`.
async fn wrote_two_files(stage: &Stage) -> Seat<'_> {
    let write = |name: &str| call("Write", json!({"file_path": name, "content": "new"}));
    stage.mock.script("second", [write("a.txt").and(write("b.txt"))]);
    let mut seat = stage.played("first").await;
    seat.play("second").await;
    seat
}

#[tokio::test]
async fn a_rewind_that_cannot_restore_one_file_changes_neither_the_others_nor_the_conversation() {
    let stage = Stage::unrestricted();
    let mut seat = wrote_two_files(&stage).await;
    std::fs::remove_file(stage.path("b.txt")).unwrap();
    std::fs::create_dir(stage.path("b.txt")).unwrap();
    seat.send(Action::Rewind { prompt: 1, conversation: true, files: true, overwrite: true });
    seat.play("third").await;
    assert!(seat.notes().contains("Nothing was rewound") && seat.notes().contains("b.txt"));
    assert!(stage.read("a.txt").is_some() && stage.last("third").mentions("[[second]]"));
}

#[tokio::test]
async fn a_rewind_that_was_killed_halfway_is_finished_before_the_next_prompt() {
    let stage = Stage::unrestricted();
    let id = wrote_two_files(&stage).await.close().await;
    let (journal, _) = crate::store::Store::new(&stage.machine.environment.data_dir).reopen(&id).unwrap();
    let rewind =
        crate::store::RewindRequest { prompt: 1, prompt_count: 2, conversation: true, files: true, overwrite: false };
    journal.checkpoints().begin_rewind(rewind).unwrap();
    drop(journal);
    std::fs::write(stage.path("b.txt"), "new").unwrap();
    let mut seat = stage.reopen(&id);
    seat.play("third").await;
    assert_eq!([stage.read("a.txt"), stage.read("b.txt")], [None, None]);
    assert!(stage.last("third").mentions("[[first]]") && !stage.last("third").mentions("[[second]]"));
}

async fn shell(stage: &Stage, script: &str) -> String {
    let scope = crate::process::Scope::scratch(&stage.machine.environment.home);
    let ran = scope.capture(crate::process::Spec::new("sh", ["-ec", script], stage.path(""))).await.unwrap();
    assert_eq!(ran.code, Some(0), "{script}: {}", ran.stderr);
    ran.stdout
}

#[tokio::test]
async fn edits_commands_and_a_merged_worktree_are_recorded_with_their_authors() {
    let stage = Stage::unrestricted();
    let start =
        "git init -q; git config user.name T; git config user.email t@example.com; git commit -q --allow-empty -m one";
    shell(&stage, &format!("{start}; touch mine")).await;
    stage.define("builder", "isolation: worktree");
    let write = call("Write", json!({"file_path": "written", "content": "x\n"}));
    stage.mock.script("main", [write, delegate("shell", ANY), delegate("apart", "builder"), say("Done.")]);
    for script in ["shell", "apart"] {
        stage.mock.script(script, [call("Bash", json!({"command": format!("echo x > by-{script}")})), say("Done.")]);
    }
    let mut seat = stage.played("main").await;
    let [by_shell, apart] = ["shell", "apart"].map(|script| seat.agent(script).id.clone());
    for _ in 0..2 {
        seat.send(Action::SettleWorktree { agent: apart.clone(), fate: crate::session::WorktreeFate::Merged });
    }
    seat.until("the merge", |seat| seat.agent("apart").worktree.as_ref().unwrap().removed).await;
    seat.barrier().await;
    assert!(!seat.notices.concat().contains("Nothing was merged"), "{:?}", seat.notices);

    let id = seat.close().await;
    let directory = crate::monitor::SessionDirectory::new(&stage.machine.environment, &Preferences::default());
    let files = directory.changes_by_id(&id, None).unwrap().files;
    let found: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.authors.agents.clone())).collect();
    assert_eq!(found, [("by-apart", vec![apart]), ("by-shell", vec![by_shell]), ("written", vec![AgentId::main()])]);
}

#[tokio::test]
async fn after_a_crash_untouched_worktrees_go_and_one_that_is_no_longer_a_worktree_is_not_entered() {
    let stage = Stage::unrestricted();
    shell(&stage, "git init -q; git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m one").await;
    stage.define("builder", "isolation: worktree");
    stage.mock.script("main", [launch("idle", "builder").and(launch("busy", "builder"))]);
    stage.mock.script("idle", [say("Hm.").endless()]).script("busy", [say("Hm.").endless()]);
    let mut seat = stage.open();
    seat.start("main");
    seat.until_streaming("idle").await;
    let busy = seat.until_streaming("busy").await;
    let [idle_path, busy_path] = ["idle", "busy"].map(|name| seat.agent(name).worktree.clone().unwrap().path);
    let files = snapshot(&stage);
    // Work in both keeps them through the orderly close, after which things are put as a crash leaves them.
    shell(&stage, &format!("touch {idle_path}/work {busy_path}/work")).await;
    let id = seat.close().await;
    shell(&stage, &format!("rm {idle_path}/work; git worktree lock {idle_path}; git worktree lock {busy_path}")).await;
    for (path, bytes) in files {
        std::fs::write(path, bytes).unwrap();
    }

    let mut seat = stage.reopen(&id);
    seat.until("the clean-up", |seat| seat.agent("idle").worktree.as_ref().unwrap().removed).await;
    let listed = shell(&stage, "git worktree list --porcelain").await;
    assert!(listed.contains(&busy_path) && !listed.contains(&idle_path) && !listed.contains("locked"), "{listed}");

    shell(&stage, &format!("rm {busy_path}/.git")).await;
    seat.send(Action::Resume(busy));
    seat.until_is("busy", Status::Failed).await;
    assert_eq!(stage.mock.of("busy").len(), 1);
}

/// macOS refuses such names.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_folder_whose_name_is_not_utf_8_continues_its_own_session() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let mut stage = Stage::new();
    let [acute, grave] = [b"caf\xe9", b"caf\xe8"].map(|name| stage.path("").join(OsStr::from_bytes(name)));
    let mut ids = Vec::new();
    for folder in [&acute, &grave] {
        std::fs::create_dir(folder).unwrap();
        stage.machine.environment.cwd = folder.clone();
        ids.push(stage.played("first").await.close().await);
    }
    let store = crate::store::Store::new(&stage.machine.environment.data_dir);
    assert_eq!([store.latest(&acute).unwrap(), store.latest(&grave).unwrap()], ids[..]);
    assert_eq!(stage.reopen(&ids[0]).session.info.folder(&grave), acute);
}

#[tokio::test]
async fn a_session_whose_files_are_deleted_says_so_once_goes_on_and_is_not_offered_for_resuming() {
    let stage = Stage::new();
    let mut seat = stage.played("first").await;
    let folder = stage.machine.environment.data_dir.join("sessions");
    let events = folder.join(seat.id.as_str()).join("events.jsonl");
    let count = seat.records.len();
    seat.until("the save", |_| std::fs::read_to_string(&events).is_ok_and(|text| text.lines().count() >= count)).await;
    seat.until("the pipe", |_| events.with_file_name("control").exists()).await;
    std::fs::remove_dir_all(&folder).unwrap();
    seat.play("second").await;
    seat.play("third").await;
    seat.until("the notice", |seat| seat.notes().contains("were deleted")).await;
    assert_eq!(seat.notes().matches("were deleted").count(), 1);
    assert!(stage.last("third").mentions("[[first]]") && seat.host.shutdown().await.is_none() && !folder.exists());
}
