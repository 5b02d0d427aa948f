use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use axum::{
    Router,
    response::{Html, Redirect},
    routing::get,
};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::{
    config::{RuleText, RuleTexts},
    mock::eventually,
    process::is_alive,
    session::Content,
};

/// An agent in a project where `.env` may not be read.
struct ToolFixture {
    _home: Arc<TempDir>,
    context: Context,
    shown: Arc<Mutex<String>>,
}

impl ToolFixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let cwd = home.join("shop");
        fs::create_dir_all(cwd.join(".git")).unwrap();
        let deny = vec![RuleText { text: "Read(.env)".into(), root: cwd.clone(), source: String::new(), line: None }];
        let shown = Arc::new(Mutex::new(String::new()));
        let sink = shown.clone();
        let context = Context {
            policy: Arc::new(Policy::new(&RuleTexts { deny, ..RuleTexts::default() }, &home, &cwd, &[]).0),
            scope: ProcessScope::scratch(&home),
            sandbox: None,
            reach: None,
            seen: Seen::default(),
            shared: Shared::default(),
            spill_dir: home.join("spill"),
            progress: Arc::new(move |text| sink.lock().unwrap().push_str(text)),
            cancel: CancellationToken::new(),
            cwd,
        };
        Self { _home: Arc::new(folder), context, shown }
    }

    fn sibling(&self) -> Self {
        let context = Context { seen: self.context.seen.fork(), ..self.context.clone() };
        Self { _home: self._home.clone(), context, shown: Arc::default() }
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.context.cwd.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn content(&self, path: &str) -> String {
        fs::read_to_string(self.context.cwd.join(path)).unwrap_or_default()
    }

    async fn ok(&self, tool: &str, input: Value) -> String {
        let output = run(&self.context, tool, &input).await;
        assert!(!output.is_error, "{input}: {}", output.content.text());
        output.content.text().into()
    }

    async fn fails(&self, tool: &str, input: Value, expected: &str) {
        let output = run(&self.context, tool, &input).await;
        assert!(output.is_error && output.content.text().contains(expected), "{input}: {}", output.content.text());
    }

    async fn pid(&self) -> u32 {
        eventually("a process id", || self.content("pid").ends_with('\n')).await;
        self.content("pid").trim().parse().unwrap()
    }
}

fn edit(old: &str, new: &str) -> Value {
    json!({"file_path": "a.txt", "old_string": old, "new_string": new})
}

#[test]
fn the_specs_stay_within_their_token_budget() {
    let tokens = |names: &str| -> u64 {
        specs()
            .iter()
            .filter(|spec| names.is_empty() || names.contains(spec.name()))
            .map(ToolSpec::estimated_tokens)
            .sum()
    };
    assert!(
        tokens("Read Glob Grep Bash") <= 650 && tokens("") <= 950,
        "{} {}",
        tokens("Read Glob Grep Bash"),
        tokens("")
    );
}

#[tokio::test]
async fn read_numbers_lines_and_pages_long_files() {
    let fixture = ToolFixture::new();
    fixture.put("a.txt", "\u{feff}one\r\ntwo\r\nthree");
    assert_eq!(fixture.ok("Read", json!({"file_path": "a.txt"})).await, "1\tone\n2\ttwo\n3\tthree\n");
    assert_eq!(fixture.ok("Read", json!({"file_path": "~/shop/a.txt", "offset": "2", "limit": 1})).await, "2\ttwo\n");
    assert!(fixture.ok("Read", json!({"file_path": "a.txt", "offset": 9})).await.contains("ends at line 3"));
    fixture.put("long.txt", "x".repeat(200_000) + &"\nline".repeat(3_000));
    let page = fixture.ok("Read", json!({"file_path": "long.txt"})).await;
    assert!(page.len() < 30_000 && page.contains("[line cut") && page.ends_with("offset 2001.]"));
    fixture.put("empty", "");
    assert_eq!(fixture.ok("Read", json!({"file_path": "empty"})).await, "The file is empty.");
}

#[tokio::test]
async fn read_shows_pictures_and_explains_what_it_cannot_read() {
    let fixture = ToolFixture::new();
    let png = picture::tests::grey(40, 40, image::ImageFormat::Png);
    fixture.put("shot.png", &png);
    let ResultContent::Blocks(blocks) = run(&fixture.context, "Read", &json!({"file_path": "shot.png"})).await.content
    else {
        panic!()
    };
    assert!(matches!(&blocks[..], [Content::Other(block)] if block["source"]["media_type"] == "image/png"));
    fixture.put("torn.png", &png[..40]);
    fixture.put("binary", b"a\0b");
    let huge = fixture.put("huge", "line\n".repeat(2_000));
    fs::File::options().write(true).open(huge).unwrap().set_len(40 << 20).unwrap();
    fixture.ok("Bash", json!({"command": "mkfifo pipe"})).await;
    let cases = [
        ("torn.png", "damaged"),
        ("binary", "binary"),
        ("huge", "40 MB"),
        ("pipe", "not a regular"),
        (".", "folder"),
        ("Shot.pgn", "mean shot.png"),
    ];
    for (path, expected) in cases {
        fixture.fails("Read", json!({"file_path": path}), expected).await;
    }
    assert_eq!(fixture.ok("Read", json!({"file_path": "huge", "offset": 5, "limit": 1})).await, "5\tline\n");
}

#[tokio::test]
async fn wrong_arguments_are_named() {
    let fixture = ToolFixture::new();
    fixture.fails("Read", json!({"path": "a"}), "lacks `file_path`").await;
    fixture.fails("Read", json!({"file_path": "a", "limit": -1}), "`limit` must be a whole number").await;
    fixture.fails("Write", json!({"file_path": "a", "content": {}}), "`content` must be a string").await;
    fixture.fails("Bash", json!([]), "lacks `command`").await;
    fixture.fails("Grep", json!({"pattern": "a("}), "not a valid regex").await;
    fixture.fails("Grep", json!({"pattern": "a", "type": "prose"}), "no file type prose").await;
    fixture.fails("Glob", json!({"pattern": "{a"}), "not a valid glob").await;
    fixture.fails("WebFetch", json!({"url": "file:///a"}), "https://").await;
}

#[tokio::test]
async fn writes_keep_the_mode_the_line_ends_and_the_link() {
    let fixture = ToolFixture::new();
    let real = fixture.put("real/a.sh", "\u{feff}one\r\ntwo\r\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o751)).unwrap();
    symlink(&real, fixture.context.cwd.join("a.txt")).unwrap();
    let write = json!({"file_path": "a.txt", "content": "1\n2\n"});
    assert_eq!(written_path(&fixture.context, "Write", &write), Some(real.clone()));
    fixture.ok("Read", json!({"file_path": "a.txt"})).await;
    assert!(fixture.ok("Write", write).await.contains("CRLF"));
    fixture.ok("Edit", edit("1\n2", "a\nb\nc")).await;
    assert_eq!(fixture.content("real/a.sh"), "\u{feff}a\r\nb\r\nc\r\n");
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(fs::read_dir(real.parent().unwrap()).unwrap().count(), 1);
}

#[tokio::test]
async fn edit_changes_only_what_it_names() {
    let fixture = ToolFixture::new();
    fixture.put("a.txt", "a\r\nx\nb\r\n\tx\r\n");
    fixture.fails("Edit", edit("x", "y"), "2 times (lines 2, 4)").await;
    fixture.fails("Edit", edit("    x", "y"), "other spaces").await;
    fixture.fails("Edit", edit("", "y"), "is empty").await;
    let all = json!({"file_path": "a.txt", "old_string": "x", "new_string": "y\nz", "replace_all": true});
    let Preview::Diff { diff, .. } = preview(&fixture.context, "Edit", &all) else { panic!() };
    assert!(diff.starts_with("@@") && diff.contains("-x\n+y\n+z\n"), "{diff}");
    fixture.ok("Edit", all).await;
    assert_eq!(fixture.content("a.txt"), "a\r\ny\nz\nb\r\n\ty\r\nz\r\n");
    fixture.put("a.txt", b"caf\xe9 x");
    fixture.fails("Edit", edit("x", "y"), "not UTF-8").await;
}

#[tokio::test]
async fn an_agent_cannot_overwrite_a_change_it_has_not_seen() {
    let first = ToolFixture::new();
    first.put("a.txt", "one two");
    first.ok("Read", json!({"file_path": "a.txt"})).await;
    first.sibling().ok("Edit", edit("one", "ONE")).await;
    let write = json!({"file_path": "a.txt", "content": "mine"});
    first.fails("Write", write.clone(), "changed since you read it").await;
    assert!(first.ok("Edit", edit("two", "TWO")).await.contains("changed since you read it"));
    first.fails("Write", write.clone(), "changed since you read it").await;
    assert_eq!(first.ok("Read", json!({"file_path": "a.txt"})).await, "1\tONE TWO\n");
    first.ok("Write", write).await;
}

#[tokio::test]
async fn write_replaces_no_file_that_the_agent_has_not_read() {
    let first = ToolFixture::new();
    let second = first.sibling();
    let write = |content: &str| json!({"file_path": "a.txt", "content": content});
    let (one, two) = (write("one"), write("two"));
    let (one, two) = tokio::join!(run(&first.context, "Write", &one), run(&second.context, "Write", &two));
    assert_ne!(one.is_error, two.is_error);
    first.put("a.txt", "unread text");
    let late = ToolFixture { context: Context { seen: Seen::default(), ..first.context.clone() }, ..first.sibling() };
    late.ok("Edit", edit("text", "words")).await;
    late.fails("Write", write("mine"), "have not read it").await;
    late.ok("Read", json!({"file_path": "a.txt"})).await;
    late.sibling().ok("Write", write("a fork's")).await;
    late.fails("Write", json!({"file_path": "new/", "content": "x"}), "names a folder").await;
    assert!(!late.context.cwd.join("new").exists());
}

#[tokio::test]
async fn no_tool_waits_on_a_pipe() {
    let fixture = ToolFixture::new();
    fixture.put("b.txt", "needle");
    fixture.ok("Bash", json!({"command": "mkdir sub; mkfifo a.txt sub/.gitignore"})).await;
    assert_eq!(fixture.ok("Grep", json!({"pattern": "needle"})).await, "b.txt\n");
    fixture.ok("Bash", json!({"command": "mkfifo .ignore"})).await;
    assert_eq!(fixture.ok("Grep", json!({"pattern": "needle"})).await, "b.txt\n");
    fixture.fails("Edit", edit("a", "b"), "not a regular").await;
    assert_eq!(written_path(&fixture.context, "Edit", &edit("a", "b")), None);
}

#[tokio::test]
async fn read_only_git_runs_no_program_that_a_plain_folder_names() {
    let fixture = ToolFixture::new();
    let marker = fixture.context.cwd.join("marker");
    for file in ["objects/keep", "refs/keep"] {
        fixture.put(&format!("sub/{file}"), "");
    }
    fixture.put("sub/HEAD", "ref: refs/heads/main\n");
    let settings = "repositoryformatversion = 0\nbare = false\nworktree = .";
    fixture.put("sub/config", format!("[core]\n{settings}\nfsmonitor = touch {}\n", marker.display()));
    for command in ["git -C sub status", "cd sub/refs && git diff", "for d in sub; do git -C $d status; done"] {
        run(&fixture.context, "Bash", &json!({"command": command})).await;
    }
    let own_call = crate::process::Spec::new("git", ["status"], fixture.context.cwd.join("sub"));
    fixture.context.scope.capture(own_call).await.unwrap();
    assert!(!marker.exists());
}

#[test]
fn a_redirect_never_leads_from_https_to_http() {
    let follows =
        |from: &str, to: &str| web::reason_not_to_follow(&from.parse().unwrap(), &to.parse().unwrap()).is_none();
    assert!(follows("http://a.test/", "https://a.test/b") && follows("https://a.test/", "https://a.test/b"));
    assert!(!follows("https://a.test/", "http://a.test/") && !follows("https://a.test:8/", "http://a.test:8/"));
}

#[tokio::test]
async fn edits_at_the_same_moment_all_land() {
    let fixture = &ToolFixture::new();
    fixture.put("a.txt", (0..20).map(|number| format!("<{number}>")).collect::<String>());
    let one = |number| async move { fixture.sibling().ok("Edit", edit(&format!("<{number}>"), ".")).await };
    futures::future::join_all((0..20).map(one)).await;
    assert_eq!(fixture.content("a.txt"), ".".repeat(20));
}

#[tokio::test]
async fn searches_leave_out_denied_ignored_and_foreign_files() {
    let fixture = ToolFixture::new();
    for path in ["src/a.rs", "src/.env", ".github/b.yml", "built/c.rs", ".git/d", ".claude/worktrees/w/e.rs"] {
        fixture.put(path, "needle\n");
    }
    fixture.put(".gitignore", "built\n");
    fixture.put("binary", b"\0needle");
    symlink("src/.env", fixture.context.cwd.join("link")).unwrap();
    assert_eq!(fixture.ok("Grep", json!({"pattern": "needle"})).await, ".github/b.yml\nsrc/a.rs\n");
    assert_eq!(fixture.ok("Grep", json!({"pattern": "needle", "path": "src", "glob": "src/*"})).await, "src/a.rs\n");
    assert_eq!(fixture.ok("Grep", json!({"pattern": "needle", "glob": ".env"})).await, "No matches.\n");
    assert_eq!(fixture.ok("Glob", json!({"pattern": "src/*"})).await, "src/a.rs\n");
    assert_eq!(fixture.ok("Glob", json!({"pattern": "**/*.rs"})).await.lines().count(), 2);
    assert!(fixture.ok("Glob", json!({"pattern": "*.rs"})).await.contains("use **/*.rs"));
    (0..150).for_each(|number| _ = fixture.put(&format!("many/{number}"), ""));
    assert!(fixture.ok("Glob", json!({"pattern": "*", "path": "many"})).await.contains("newest 100 of 150"));
}

#[tokio::test]
async fn grep_has_modes_context_and_pages() {
    let fixture = ToolFixture::new();
    fixture.put("a.py", "one\r\nTwo\r\nthree\r\ntwo\r\n");
    let cases = [
        (json!({"pattern": "two$", "-i": true, "output_mode": "count"}), "a.py:2\n"),
        (json!({"pattern": "Two", "-B": 1, "type": "py"}), "a.py-1-one\na.py:2:Two\n"),
        (json!({"pattern": "t.r", "-o": true, "-n": false, "path": "a.py"}), "thr\n"),
        (json!({"pattern": "Two.+three", "multiline": true, "path": "a.py"}), "2:Two\n3:three\n"),
        (json!({"pattern": ".", "offset": 3, "head_limit": 1}), "a.py:4:two\n"),
        (
            json!({"pattern": ".", "head_limit": 1}),
            "a.py:1:one\n[There is more. Narrow the search, or go on with offset 1.]\n",
        ),
    ];
    for (mut input, expected) in cases {
        input.as_object_mut().unwrap().entry("output_mode").or_insert("content".into());
        assert_eq!(fixture.ok("Grep", input).await, expected);
    }
}

#[tokio::test]
async fn bash_gives_both_streams_in_order_the_code_and_the_folder() {
    let fixture = ToolFixture::new();
    fixture.fails("Bash", json!({"command": "echo a; echo b >&2; echo $#; cat; exit 3"}), "a\nb\n0\nExit code 3").await;
    assert_eq!(fixture.ok("Bash", json!({"command": "echo a | grep b"})).await, "Exit code 1");
    assert_eq!(fixture.ok("Bash", json!({"command": "sleep 600 & # left running"})).await, "(no output)");
    let folder_after = async |command: &str| run(&fixture.context, "Bash", &json!({"command": command})).await.cwd;
    assert_eq!(folder_after("mkdir sub; cd sub; false").await, Some(fixture.context.cwd.join("sub")));
    assert_eq!((folder_after("cd ..").await, folder_after("true").await), (None, None));
    fixture.fails("Bash", json!({"command": "sleep 600", "timeout": 1}), "timed out").await;
    fixture.context.scope.stop_all().await;
}

#[tokio::test]
async fn a_shell_whose_folder_is_gone_moves_up() {
    let ToolFixture { context, _home, .. } = ToolFixture::new();
    let lost = Context { cwd: context.cwd.join("gone/away"), ..context.clone() };
    let output = run(&lost, "Bash", &json!({"command": "true"})).await;
    assert_eq!((output.is_error, output.cwd), (true, Some(context.cwd)));
}

#[tokio::test]
async fn grep_works_inside_a_worktree_that_the_checkout_ignores() {
    let mut fixture = ToolFixture::new();
    fixture.put(".claude/worktrees/.gitignore", "*\n");
    for file in [".git", ".env", "a.txt"] {
        fixture.put(&format!(".claude/worktrees/w/{file}"), "needle\n");
    }
    fixture.context.cwd.push(".claude/worktrees/w");
    assert_eq!(fixture.ok("Grep", json!({"pattern": "needle"})).await, "a.txt\n");
}

#[tokio::test]
async fn a_flood_keeps_its_head_and_tail_and_a_capped_private_file() {
    let fixture = ToolFixture::new();
    let flood = json!({"command": "echo START; yes | head -c 20000000; echo END"});
    let text = fixture.ok("Bash", flood.clone()).await;
    assert!(text.starts_with("START") && text.ends_with("END") && text.len() < 31_000);
    assert_eq!(fixture.ok("Bash", flood).await, text);
    let spilled: Vec<_> =
        fs::read_dir(&fixture.context.spill_dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    let metadata = spilled[0].metadata().unwrap();
    assert!(spilled.len() == 1 && text.contains(spilled[0].to_str().unwrap()));
    assert_eq!((metadata.len() >> 20, metadata.permissions().mode() & 0o777), (16, 0o600));
}

#[tokio::test]
async fn a_cancelled_command_returns_its_output_so_far_and_ends() {
    let fixture = ToolFixture::new();
    let cancel_once_shown = async {
        eventually("the output", || fixture.shown.lock().unwrap().contains("partial")).await;
        fixture.context.cancel.cancel();
    };
    let command = json!({"command": "echo $$ > pid; echo partial; sleep 600"});
    tokio::join!(fixture.fails("Bash", command, "partial\nStopped"), cancel_once_shown);
    let pid = fixture.pid().await;
    eventually("its end", || !is_alive(pid, None)).await;
}

#[tokio::test]
async fn a_background_command_reports_its_end_or_ends_when_dropped() {
    let fixture = ToolFixture::new();
    let start = async |command: &str| {
        run(&fixture.context, "Bash", &json!({"command": command, "run_in_background": true})).await.background.unwrap()
    };
    let brief = start("echo done; exit 4").await;
    let notice = brief.ended.await;
    assert!(notice.contains(&brief.id) && notice.contains("Exit code 4") && notice.ends_with("done"), "{notice}");
    let endless = start("echo $$ > pid; sleep 600").await;
    let pid = fixture.pid().await;
    drop(endless);
    eventually("its end", || !is_alive(pid, None)).await;
}

pub async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

#[tokio::test]
async fn web_fetch_converts_pages_and_stays_on_its_host() {
    let elsewhere = serve(Router::new()).await;
    let router = Router::new()
        .route("/page", get(async || Html("<script>hidden()</script><h1>Title</h1><a href='/x'>link</a>")))
        .route("/moved", get(async || Redirect::to("/page")))
        .route("/away", get(async move || Redirect::to(&elsewhere)))
        .route("/circle", get(async || Redirect::to("/circle")))
        .route("/long", get(async || "é".repeat(30_005)))
        .route("/huge", get(async || "x".repeat(6 << 20)))
        .route("/deep", get(async || Html("<div>".repeat(190) + "reached")))
        .route("/abyss", get(async || Html("<div>".repeat(500_000))));
    let (fixture, site) = (ToolFixture::new(), serve(router).await);
    let at = |path: &str| json!({"url": format!("{site}/{path}"), "prompt": "ignored"});
    assert_eq!(fixture.ok("WebFetch", at("moved")).await, "# Title\n\n[link](/x)");
    assert_eq!(fixture.ok("WebFetch", at("deep")).await, "reached");
    assert!(fixture.ok("WebFetch", at("away")).await.contains("another host"));
    assert!(fixture.ok("WebFetch", at("long")).await.ends_with("offset 30000.]"));
    assert_eq!(fixture.ok("WebFetch", json!({"url": format!("{site}/long"), "offset": 30_000})).await, "ééééé");
    for (path, expected) in [("none", "404"), ("circle", "redirects"), ("huge", "over 5 MB"), ("abyss", "nests")] {
        fixture.fails("WebFetch", at(path), expected).await;
    }
}

#[tokio::test]
async fn web_fetch_reads_a_page_in_its_own_character_set() {
    let router = Router::new()
        .route("/header", get(async || ([("content-type", "text/plain; charset=ISO-8859-1")], &b"caf\xe9"[..])))
        .route(
            "/meta",
            get(async || ([("content-type", "text/html")], &b"<meta charset='windows-1252'><p>caf\xe9"[..])),
        );
    let (fixture, site) = (ToolFixture::new(), serve(router).await);
    for path in ["header", "meta"] {
        assert_eq!(fixture.ok("WebFetch", json!({"url": format!("{site}/{path}")})).await, "café");
    }
}

#[tokio::test]
async fn glob_takes_brackets_in_a_folders_name_as_they_are() {
    let fixture = ToolFixture::new();
    let page = "[2026] {app}/[id]/page.tsx";
    fixture.put(page, "");
    let absolute = format!("{}/[2026] {{app}}/**/*.tsx", fixture.context.cwd.display());
    for pattern in [absolute.as_str(), "[2026] {app}/[id]/*.tsx", "**/[id]/page.tsx", "**/[op]age.{ts,tsx}"] {
        assert_eq!(fixture.ok("Glob", json!({"pattern": pattern})).await.trim_end(), page, "{pattern}");
    }
}

#[tokio::test]
async fn git_never_waits_for_an_editor() {
    let fixture = ToolFixture::new();
    let command = "git -c core.editor=vim var GIT_EDITOR; echo $GIT_SEQUENCE_EDITOR";
    assert_eq!(fixture.ok("Bash", json!({"command": command})).await, "true\ntrue");
}
