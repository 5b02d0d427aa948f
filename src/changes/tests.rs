use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;
use tempfile::TempDir;

use super::{blame::BlamedText, *};
use crate::{
    process::{Spec, output_blocking},
    protocol::{Authors, SessionChanges},
    session::*,
};

struct Project {
    _home: TempDir,
    workspace: Workspace,
    tracker: ChangeTracker,
    session: Session,
}

impl Project {
    fn new(setup: &str) -> Self {
        let home = TempDir::new().unwrap();
        let root = home.path().canonicalize().unwrap();
        fs::create_dir(root.join("shop")).unwrap();
        fs::write(root.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n").unwrap();
        let vars = [("HOME", root.display().to_string()), ("PATH", std::env::var("PATH").unwrap())];
        let vars = Arc::new(BTreeMap::from(vars.map(|(name, value)| (name.to_owned(), value))));
        let workspace =
            Workspace { session_folder: root.join("session"), cwd: root.join("shop"), skipped: Vec::new(), vars };
        let mut session = Session::default();
        for name in ["one", "two"] {
            let spawn = Spawn { parent: AgentId::main(), ..Spawn::default() };
            session.apply(&Record { at: 1, agent: AgentId::new(name), event: Event::Spawned(spawn) });
        }
        let project = Self { _home: home, tracker: ChangeTracker::new(workspace.clone(), || {}), workspace, session };
        project.sh(setup);
        project
    }

    fn in_git() -> Self {
        Self::new("git init -qb main; seq 20 > a; echo b > b; mkdir d; echo c > d/c; git add -A; git commit -qm one")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.workspace.cwd.join(name)
    }

    fn sh(&self, script: &str) -> String {
        let spec = Spec::new("sh", ["-ec", script], &self.workspace.cwd);
        String::from_utf8(output_blocking(spec, &self.workspace.vars).unwrap()).unwrap()
    }

    async fn start(&self, agent: &str, script: &str) {
        self.tracker.track_command(&AgentId::new(agent), "call", script).prepare(None).await;
    }

    fn end(&self, agent: &str) {
        self.tracker.end_call(&AgentId::new(agent), "call");
    }

    async fn command(&self, agent: &str, script: &str) {
        self.start(agent, script).await;
        self.sh(script);
        self.end(agent);
    }

    /// Lets the user run a script between two prompts, once all earlier changes are recorded.
    async fn user(&mut self, script: &str) {
        self.tracker.close().await;
        self.tracker = ChangeTracker::new(self.workspace.clone(), || {});
        self.sh(script);
    }

    async fn edit(&self, agent: &str, name: &str, text: &str) {
        self.tracker.track_edit(&AgentId::new(agent), "call").prepare(Some(self.path(name))).await;
        fs::write(self.path(name), text).unwrap();
        self.end(agent);
    }

    fn reader(&self) -> ChangeReader<'_> {
        let Workspace { session_folder, cwd, vars, .. } = &self.workspace;
        ChangeReader {
            session: &self.session,
            session_folder: Some(session_folder),
            cwd,
            vars,
            is_live: true,
            share: None,
        }
    }

    async fn changes(&self, share: Option<&str>) -> Vec<String> {
        self.tracker.close().await;
        let share = share.map(AgentId::new);
        rows(&ChangeReader { share: share.as_ref(), ..self.reader() }.read(|_| Ok(Vec::new())).unwrap())
    }
}

fn rows(changes: &SessionChanges) -> Vec<String> {
    let row = |file: &crate::protocol::ChangedFile| {
        let agents: Vec<_> = file.authors.agents.iter().map(AgentId::as_str).collect();
        let guess = if file.authors.is_guess { "?" } else { "" };
        format!("{} {} +{} -{} {}{guess}", file.status.letter(), file.path, file.added, file.removed, agents.join(","))
    };
    changes.files.iter().map(row).collect()
}

#[test]
fn no_later_command_waits_for_a_scan_of_very_many_untracked_files() {
    let project = Project::new("git init -qb main; seq 10000 | xargs touch");
    let calls = tracker::SharedCalls::default();
    let (sender, messages) = std::sync::mpsc::channel();
    sender.send(recorder::RecorderMessage::CommandWaits(tokio::sync::oneshot::channel().0)).unwrap();
    drop(sender);
    recorder::Recorder::new(project.workspace.clone(), calls.clone(), Arc::new(|| {})).run(&messages);
    assert!(!calls.lock().can_scan_at_once());
}

#[tokio::test]
async fn shell_edits_deletions_moves_and_commits_are_told_apart_from_the_users_earlier_changes() {
    let project = Project::in_git();
    project.sh("echo mine >> a; echo mine > notes; git add notes");
    project.command("one", "echo more >> a; rm b; printf '\\0' > blob").await;
    project.command("two", "mv d e; echo last >> a; git add -A; git commit -qm two").await;
    let expected = ["M a +2 -0 one,two", "D b +0 -1 one", "A blob +0 -0 one", "D d/c +0 -1 two", "A e/c +1 -0 two"];
    assert_eq!(project.changes(None).await, expected);
    assert_eq!(project.changes(Some("two")).await[0], "M a +1 -0 two");
}

#[tokio::test]
async fn what_the_user_changes_in_between_is_left_out_and_what_is_put_back_goes() {
    let mut project = Project::in_git();
    project.command("one", "echo more >> a; echo more >> b").await;
    project.user("echo mine >> a; git checkout -q b; echo mine > notes").await;
    project.command("one", "echo last >> a").await;
    assert_eq!(project.changes(None).await, ["M a +2 -0 one"]);
    project.user("git stash -q").await;
    project.command("one", "true").await;
    assert_eq!(project.changes(None).await, [""; 0]);
    project.user("git stash pop -q").await;
    assert_eq!(project.changes(None).await, ["M a +2 -0 one"]);
}

#[tokio::test]
async fn the_author_is_a_guess_where_commands_overlapped() {
    let project = Project::in_git();
    project.start("one", "make").await;
    project.start("two", "echo more >> b").await;
    project.sh("echo more >> b; echo built > out");
    project.end("one");
    project.end("two");
    assert_eq!(project.changes(None).await, ["M b +1 -0 two?", "A out +1 -0 one,two?"]);
}

#[tokio::test]
async fn among_many_agents_an_earlier_command_that_names_the_file_is_not_forgotten() {
    let project = Project::in_git();
    project.tracker.note_agents_at_work(200);
    project.command("one", "echo one >> b").await;
    project.command("two", "sleep 0.05; echo two >> b").await;
    // The authors are a guess unless a scan happened to come between the two.
    assert_eq!(project.changes(None).await[0].trim_end_matches('?'), "M b +2 -0 one,two");
}

#[tokio::test]
async fn an_edit_beside_a_command_is_no_guess_and_what_changes_during_an_approval_is_the_users() {
    let project = Project::in_git();
    project.start("one", "make").await;
    project.edit("two", "b", "edited\n").await;
    let asked = Event::Asked { id: 1, question: Question::Plan { plan: String::new() } };
    project.tracker.observe(&AgentId::new("one"), &asked);
    project.sh("sleep 0.05; echo mine >> a");
    assert_eq!(project.changes(None).await, ["M b +1 -1 two"]);
}

#[tokio::test]
async fn git_writes_nothing_and_runs_no_program_from_the_config() {
    let project = Project::in_git();
    project.sh("git config filter.x.clean 'touch ../ran; cat'; git config filter.x.required true; \
        git config core.fsmonitor 'touch ../ran'; echo '* filter=x' > .git/info/attributes; touch -t 200001010000 a");
    let state = "find .git -type f | sort | xargs cksum; ls ..  | grep -c ran || true";
    let before = project.sh(state);
    project.command("one", "echo x > b").await;
    assert_eq!(project.changes(None).await, ["M b +1 -1 one"]);
    assert_eq!(project.sh(state), before);
}

#[tokio::test]
async fn a_repository_that_git_cannot_read_holds_up_no_command_and_is_told_of() {
    let project = Project::in_git();
    project.sh("echo damaged > .git/index");
    project.command("one", "echo x > b").await;
    project.tracker.close().await;
    assert!(project.reader().read(|_| Ok(Vec::new())).unwrap().notes[0].contains("`git status` failed"));
}

#[tokio::test]
async fn outside_git_edits_are_shown_with_what_commands_then_do_to_those_files() {
    let mut project = Project::new("echo old > a");
    project.edit("one", "a", "new\n").await;
    project.user("true").await;
    project.command("two", "echo more >> a; echo unseen > b").await;
    assert_eq!(project.changes(None).await, ["M a +2 -1 one,two"]);
}

#[tokio::test]
async fn a_worktree_shows_all_that_it_holds_beyond_its_start() {
    let mut project = Project::in_git();
    project.sh("git worktree add -q ../apart; cd ../apart; rm b; git commit -qam gone; echo new > 'n é'; echo 21 >> a");
    project.sh("echo mine > later; git add later; git commit -qm later; git -C ../apart merge -q --no-edit main");
    let path = project.workspace.cwd.with_file_name("apart").display().to_string();
    let event = Event::WorktreeSet(Worktree { path, ..Worktree::default() });
    project.session.apply(&Record { at: 2, agent: AgentId::new("one"), event });
    assert_eq!(project.changes(None).await, ["M a +1 -0 one", "D b +0 -1 one", "A n é +1 -0 one"]);
    assert_eq!(project.changes(Some("two")).await, [""; 0]);
}

#[test]
fn a_watched_session_shows_the_edits_that_succeeded_with_numbers_where_the_file_gives_them() {
    let mut project = Project::new("printf 'first\\nnew\\n' > a");
    let edits = [("a", "old", "new", false), ("a", "new", "refused", true), ("gone", "x", "y\nz", false)];
    let mut entries = Vec::new();
    for (name, old, new, is_error) in edits {
        let input = json!({"file_path": project.path(name), "old_string": old, "new_string": new});
        let call = ToolUse { id: "c".into(), name: "Edit".into(), input, extra: Default::default() };
        project.session.apply(&Record {
            at: 2,
            agent: AgentId::new("one"),
            event: Event::Called(Call::new("r", &call)),
        });
        let result = ToolResult { tool_use_id: "c".into(), content: ResultContent::Text(String::new()), is_error };
        let blocks = [Content::ToolUse(call), Content::ToolResult(result)]
            .map(|content| Block { origin: Origin::Tool, content });
        entries.push(Entry::Message(Arc::new(Message::user(2, blocks.into()))));
    }
    let changes = ChangeReader { session_folder: None, ..project.reader() }.read(|_| Ok(entries.clone())).unwrap();
    assert_eq!(rows(&changes), ["M a +1 -1 one", "M gone +2 -1 one"]);
    let hunks: Vec<_> = changes.files.iter().map(|file| file.hunks[0].diff.as_str()).collect();
    assert_eq!(hunks, ["@@ -1,2 +1,2 @@\n first\n-old\n+new\n", "@@\n-x\n+y\n+z\n"]);
    assert!(changes.notes[0].contains("transcripts"));
}

#[test]
fn a_watched_write_over_a_file_counts_only_the_lines_of_its_patch() {
    let project = Project::new("printf 'a\\nc\\n' > f");
    let input = json!({"file_path": "f", "content": "a\nc\n"});
    let call = ToolUse { id: "c".into(), name: "Write".into(), input, extra: Default::default() };
    let result = ToolResult { tool_use_id: "c".into(), content: ResultContent::Text(String::new()), is_error: false };
    let blocks =
        [Content::ToolUse(call), Content::ToolResult(result)].map(|content| Block { origin: Origin::Tool, content });
    let patch = "@@ -1,2 +1,2 @@\n a\n-b\n+c\n";
    let message = Message { patch: Some(patch.into()), ..Message::user(2, blocks.into()) };
    let mut edits = transcript_edits::TranscriptEdits::default();
    edits.read(&AgentId::main(), &[Entry::Message(Arc::new(message))], &project.workspace.cwd);
    let (path, edits) = edits.into_files().next().unwrap();
    assert_eq!(transcript_edits::compare(&path, edits, |_| true).unwrap().hunks[0].diff, patch);
}

#[test]
fn each_hunk_has_its_own_author_and_a_line_that_the_user_put_back_is_no_change() {
    let text: String = (1..=30).map(|number| format!("<{number}>\n")).collect();
    let [one, two] = ["one", "two"].map(|name| Authors::one(AgentId::new(name)));
    let mut blamed = BlamedText::new(&text);
    blamed.change(&text.replace("<2>", "x").replace("<15>", "y"), Some(&one));
    blamed.change(&blamed.text().replace("<29>", "z"), Some(&two));
    blamed.change(&blamed.text().replace("y", "<15>"), None);
    assert_eq!(blamed.hunks(true).into_iter().map(|hunk| hunk.authors).collect::<Vec<_>>(), [one, two]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn hunks_lead_from_the_first_text_to_the_last(texts in prop::collection::vec("([a-d]\n){0,14}", 2..5)) {
        let mut blamed = BlamedText::new(&texts[0]);
        for text in &texts[1..] {
            blamed.change(text, Some(&Authors::one(AgentId::main())));
            prop_assert_eq!(&blamed.text(), text);
        }
        let mut lines: Vec<_> = texts[0].lines().collect();
        let hunks = blamed.hunks(true);
        for hunk in hunks.iter().rev() {
            let (start, length) = hunk.diff[4..].split(' ').next().unwrap().split_once(',').unwrap();
            let length: usize = length.parse().unwrap();
            let start = start.parse::<usize>().unwrap() - usize::from(length > 0);
            let new = hunk.diff.lines().skip(1).filter(|line| !line.starts_with('-')).map(|line| &line[1..]);
            lines.splice(start..start + length, new);
        }
        prop_assert_eq!(lines, texts[texts.len() - 1].lines().collect::<Vec<_>>());
    }
}
