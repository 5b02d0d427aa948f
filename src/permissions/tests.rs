use std::{fs, os::unix::fs::symlink};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::process::{ProcessScope, Spec};

/// A home with a project in it, and rules written as `allow Bash(ls *)`.
struct PolicyFixture {
    _root: TempDir,
    home: PathBuf,
    cwd: PathBuf,
    policy: Policy,
    problems: Vec<Problem>,
}

impl PolicyFixture {
    fn new(rules: &[&str]) -> Self {
        let root = tempfile::Builder::new().prefix("rules").tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let cwd = home.join("shop");
        for file in ["a.txt", ".env", "src/main.rs", "secrets/key", "../other/b.txt", ".claude/worktrees/w/.env"] {
            fs::create_dir_all(cwd.join(file).parent().unwrap()).unwrap();
            fs::write(cwd.join(file), "text\n").unwrap();
        }
        symlink(".env", cwd.join("to-env")).unwrap();
        symlink("../other", cwd.join("to-other")).unwrap();
        symlink("../other/new.txt", cwd.join("dangling")).unwrap();
        let listed = |list: &str| {
            let texts = rules.iter().filter_map(|rule| rule.strip_prefix(list));
            texts
                .map(|text| RuleText { text: text.into(), root: cwd.clone(), source: "settings".into(), line: None })
                .collect()
        };
        let texts = RuleTexts { allow: listed("allow "), ask: listed("ask "), deny: listed("deny ") };
        let (policy, problems) = Policy::new(&texts, &home, &cwd, &[]);
        Self { _root: root, home, cwd, policy, problems }
    }

    fn asker(&self, mode: Mode) -> Asker<'_> {
        Asker::new(mode, &self.cwd)
    }

    fn explorer(&self) -> Asker<'_> {
        Asker { read_only: true, ..self.asker(Mode::BypassPermissions) }
    }

    /// A call is a shell command, or a tool's name and its subject.
    fn decide(&self, asker: &Asker, call: &str) -> Decision {
        let (tool, subject) = call.split_once(' ').unwrap_or((call, ""));
        let input = match tool {
            "Read" | "Write" | "Edit" => json!({"file_path": subject}),
            "Grep" => json!({"pattern": "x", "path": subject}),
            "Glob" => json!({"pattern": subject}),
            "WebFetch" => json!({"url": subject}),
            "Agent" | "Skill" => serde_json::from_str(subject).unwrap(),
            _ if tool.starts_with("mcp__") => json!({}),
            _ => return self.policy.decide(asker, "Bash", &json!({"command": call})),
        };
        self.policy.decide(asker, tool, &input)
    }

    #[track_caller]
    fn check(&self, asker: &Asker, expected: &str, calls: &[&str]) {
        let is_expected = |decision: &Decision| match decision {
            Decision::Allow => expected == "allow",
            Decision::Ask { .. } => expected == "ask",
            Decision::Deny(_) => expected == "deny",
        };
        let decisions = calls.iter().map(|call| (call, self.decide(asker, call)));
        let wrong: Vec<_> = decisions.filter(|(_, decision)| !is_expected(decision)).collect();
        assert!(wrong.is_empty(), "expected {expected}: {wrong:#?}");
    }
}

#[test]
fn everyday_reading_needs_no_approval() {
    let commands = [
        "ls -la",
        "cat a.txt | wc -l",
        "wc -c < a.txt",
        "tail -f /dev/null",
        "sleep 5 && echo \"done: $HOME $? ${PWD}\"",
        "grep -rn 'fn main' --include=*.{rs,toml} src 2>/dev/null | head -20",
        "grep -E \"^a$|/api/\" a.txt 2>&1",
        "rg -n -t rust -g '!target' -e foo",
        "find . -name '*.rs' -type f \\( -size +1k -o -newer a.txt \\) | sort -k2 | uniq -c",
        "cd src && cat ../a.txt *.rs",
        "cut -d / -f 1 a.txt | tr / _",
        "sed -n '1,20p;/^fn [a-z]*/p' a.txt; sed 's/[^ ]*\\.rs/x/g' a.txt",
        "awk -F: 'NR>=2 || $1 {print $1}' a.txt",
        "git --no-pager log --oneline -5 HEAD@{1} -- src\ngit -C src status --short",
        "git diff main...HEAD --stat; git branch -a; git tag --list 'v*'; git config --get user.name",
        "if [ -f a.txt ]; then cat a.txt; else echo none; fi # a comment",
        "for n in 1 2 3; do echo $n; done",
        "ls \\\n  -l",
        "LC_ALL=C timeout 5 printf '%s\\n' a",
        "cat <<'END' | wc -l\n$(touch x)\nEND",
        "echo $(pwd) `pwd` $((1 + 2)); command -v git; date +%s",
        "Read a.txt",
        "Grep src",
        "Glob **/*.rs",
    ];
    let fixture = PolicyFixture::new(&[]);
    for asker in
        [fixture.asker(Mode::Default), fixture.asker(Mode::Plan), fixture.asker(Mode::DontAsk), fixture.explorer()]
    {
        fixture.check(&asker, "allow", &commands);
    }
}

#[test]
fn a_read_only_agent_changes_nothing_whatever_the_rules_and_the_mode() {
    let fixture = PolicyFixture::new(&["allow Bash", "allow Edit", "allow mcp__db"]);
    fs::write(fixture.cwd.join("-delete"), "").unwrap();
    let options = "find . -delete|find . -exec rm {} +|find . -fprint x|find *|find . -{delete,print}|find . $x|\
        find . > /dev/null -delete|find . -del''ete|find . -del\\\nete|sort -o x a.txt|sort -uox a.txt|sort --out=x a.txt|\
        sort -t -- -o x|uniq a.txt x|tree -o x|rg --pre=sh x|file -C|date -s now|printf -v PATH x|printf %n PATH|\
        sed -i s/a/b/ a.txt|sed -n 'w x' a.txt|sed 's/a/b/w x' a.txt|sed s/a/b/e a.txt|sed -f script a.txt|\
        sed -e p -e 'w x' a.txt|sed --expr='w x' a.txt|sed 's/[/]/p/w x/p' a.txt|sed '1e touch x'|\
        awk '{print > \"x\"}' a.txt|awk 'BEGIN{system(\"id\")}'|awk -f script";
    let git = "git commit -m x|git -c core.pager=sh log|git diff --output=x|git log --grep -- --output=x|git branch new|\
        git branch -D old|git branch --sort --list new|git tag v1|git tag -a v1|git stash|git config a.b c|\
        git config --get a --unset|git remote add a b|git grep -Osh x|git reflog expire|git log --help|git -p log";
    let syntax = "touch x|echo > x|echo >> x|echo &> x|echo >& x|ls; rm x|ls $(rm x)|ls \"`rm x`\"|cat <(rm x)|\
        echo ${x:=$(rm x)}|echo ${x@P}|echo $((x))|echo $[x]|[[ x -eq 1 ]]|[ -v 'a[$(rm x)]' ]|((x))|ls() { rm x; }; ls|\
        ./ls|PATH=. ls|PATH=.; ls|export PATH=.|for PATH in .; do ls; done|GIT_PAGER=sh git log|$x|l?|eval ls|\
        sh -c ls|env rm x|xargs rm|xargs sort|time rm x|cat <<E\n$(rm x)\nE|cat <<E\n`rm x`\nE|cat <<E > x\nE|\
        echo {PATH}>/dev/null|ls\r|echo 'open|Write a.txt|mcp__db__query";
    for list in [options, git, syntax] {
        fixture.check(&fixture.explorer(), "deny", &list.split('|').collect::<Vec<_>>());
    }
}

#[test]
fn an_allowed_prefix_carries_nothing_else() {
    let rules = ["allow Bash(npm test:*)", "allow Bash(git commit *)", "allow Bash(make)", "allow Bash(find *)"];
    let fixture = PolicyFixture::new(&rules);
    let allowed = [
        "npm test",
        "CI=1 timeout 60 npm  test -- --watch=false 2>&1 | tail -5",
        "cd src && make",
        "git commit -m \"$(cat <<'EOF'\nIt's a subject (with `ticks`)\n\nBody; $x\nEOF\n)\"",
    ];
    fixture.check(&fixture.asker(Mode::Default), "allow", &allowed);
    let separators = ["&&", "||", ";", "|", "|&", "&", "\n", "# c\n"];
    let chained = separators.map(|separator| format!("npm test {separator} rm x"));
    fixture.check(&fixture.asker(Mode::Default), "ask", &chained.each_ref().map(String::as_str));
    let long = format!("npm test {}", "x".repeat(10_000));
    let others = [
        "npm tests",
        "make install",
        "npm test $(rm x)",
        "npm test \"a `rm x`\"",
        "npm test >(rm x)",
        "npm test > out.txt",
        "npm test 'a'#; rm x",
        "npm test $'\\\\'; rm x; echo \\'",
        "npm test <<E && rm x\nE",
        "npm test <<E\n E\n'\nE\nrm x\n'",
        "NODE_OPTIONS=-r./x npm test",
        "find . -exec rm {} ;",
        &long,
    ];
    fixture.check(&fixture.asker(Mode::Default), "ask", &others);
}

#[test]
fn a_denied_command_is_found_however_it_is_wrapped() {
    let fixture =
        PolicyFixture::new(&["allow Bash", "deny Bash(git push *)", "deny bash(rm:*)", "ask Bash(npm publish *)"]);
    let denied = "git push|ls && git push origin|A=1 git  'push'|git -C src push|/bin/rm x|\\rm x|echo $(rm x)|\
        sudo -u me rm x|env A=1 rm x|xargs -0 rm|find . -exec rm {} +|bash -lc 'ls; rm x'|eval \"rm x\"|\
        f() { rm x; }|case a in a) rm x;; esac|echo ${a:-$(rm x)}|cat <<E\n$(rm x)\nE";
    let asker = fixture.asker(Mode::BypassPermissions);
    fixture.check(&asker, "deny", &denied.split('|').collect::<Vec<_>>());
    fixture.check(&asker, "ask", &["npm publish", "x=rm; $x a", "if ("]);
    fixture.check(&asker, "allow", &["git pushy", "echo rm x", "echo $((x + 1))", "cat <<E\n$x\nE"]);
}

#[test]
fn a_denied_path_stays_denied() {
    let rules =
        ["allow Bash", "deny Read(.env)", "deny Read(./secrets/**)", "deny Read(~/other)", "deny Edit(/src/*.rs)"];
    let fixture = PolicyFixture::new(&rules);
    let denied = "Read .env|Read src/../.env|Read to-env|Read to-other/../shop/.env|Read to-other/b.txt|Write .env|\
        Write src/new/.env|Read .claude/worktrees/w/.env|Grep secrets|Glob secrets/*|Edit src/main.rs|Write dangling|\
        cat .env|cat .e*|cat .{env,x}|cat '.e'nv|head -n1 to-env|cat < .env|cd secrets && cat key|/bin/cat .env|\
        (cd src; cat ../.env)|grep -r x|grep -f.env a.txt|grep -e x .env|rg x|sed p .env|cp .env x|cp -r . /x|mv .env x|\
        source .env|base64 ~/other/b.txt|cat $HOME/other/b.txt|sudo cat .env|sh -c 'cat .env'|git show HEAD:.env|\
        f=.env; cat $f|echo x > src/main.rs|sed -i s/a/b/ src/main.rs|rm -r src|tee src/main.rs";
    let asker = fixture.asker(Mode::BypassPermissions);
    fixture.check(&asker, "deny", &denied.split('|').collect::<Vec<_>>());
    fixture.check(
        &asker,
        "allow",
        &["Read src/main.rs", "Grep .", "ls", "grep -r .env src", "echo .env >> .gitignore"],
    );
}

#[test]
fn names_that_stay_in_the_working_folder_may_be_piped_and_looped_over() {
    let fixture = PolicyFixture::new(&[]);
    fs::write(fixture.cwd.join("my notes.md"), "").unwrap();
    let everyday = [
        "find . -name '*.rs' | xargs wc -l",
        "find . -type f 2>/dev/null | grep -v key | sort | head -5 | xargs -n 1 cat",
        "find . -name '*.md' -print0 | xargs -0 grep -n project",
        "find src -exec grep -l x {} +",
        "find src -type f | xargs -I{} head -n 3 {}",
        "grep -rl text src | xargs wc",
        "for f in *.md src/*; do echo \"== $f\"; cat \"$f\"; done",
        "d=src; for f in $d/*.rs; do sed -n 1p $f; done",
        "ls \"$PWD\" $(pwd)/src",
        "git config user.name; git reflog -5; git symbolic-ref --short HEAD; python3 --version",
        "awk '/a|b/ {print}' a.txt",
        "diff <(sort a.txt) <(sort a.txt)",
        "wc -l $(find src -name '*.rs' 2>/dev/null | sort)",
        "for f in $(find src -type f); do echo \"== $f\"; head -3 \"$f\"; wc $f; done",
        "git diff $(git merge-base main HEAD) --stat; git log \"$(git merge-base origin/main HEAD)\"; git remote show",
        "python3 -V; node -v; hostname; java -version; pip --version; uptime; free -h",
        "git submodule; git submodule status --recursive; git diff-index HEAD; git notes list",
        "xxd a.txt | head; xxd -p -l 64 a.txt; cat a.txt | xxd; sha512sum a.txt",
    ];
    for asker in [fixture.asker(Mode::Default), fixture.asker(Mode::Plan), fixture.explorer()] {
        fixture.check(&asker, "allow", &everyday);
    }
    fs::create_dir_all(fixture.cwd.join("odd/x ../other")).unwrap();
    fs::write(fixture.cwd.join("odd/x ../other/b.txt"), "").unwrap();
    fs::create_dir(fixture.cwd.join("starred")).unwrap();
    fs::write(fixture.cwd.join("starred/.*"), "").unwrap();
    let may_leave = [
        "cat $(find .. -type f)",
        "cat $(find . -name 'to-*')",
        "cat $(find odd -type f)",
        "ls $(find starred)",
        "cat $(find src -print0)",
        "cat $(find src 2>&1)",
        "cat $(find src)/../../other/b.txt",
        "cat $(echo ../other/b.txt; find src)",
        "cat $(find src -name none)$(echo /etc/passwd)",
        "for f in $(find src); do cat ../$f; done",
        "cat $(git merge-base a b)",
        "find . | xargs cat",
        "find .. -type f | xargs cat",
        "find -L . -type f | xargs cat",
        "find odd -type f | xargs cat",
        "find src -printf /etc/passwd | xargs cat",
        "find src | sed s/src/../ | xargs cat",
        "find src | xargs cat < a.txt",
        "find src 2>&1 | xargs cat",
        "find src -exec cat ../other/b.txt {} +",
        "find src -exec cat {}/../../other/b.txt \\;",
        "echo ../other/b.txt | xargs cat",
        "for f in a.txt ../other/*; do cat $f; done",
        "for f in a.txt; do f=../other/b.txt; cat $f; done",
        "for f in a.txt; do :; done; cat $f",
        "false && f=src; cat $f/etc/passwd",
        "(f=src); cat $f/etc/passwd",
        "f='a.txt ../other/b.txt'; cat $f",
        "r=$PWD; cd src; cat $r/../other/b.txt",
    ];
    fixture.check(&fixture.asker(Mode::Default), "ask", &may_leave);
    let changing = [
        "for o in -delete; do find . $o; done",
        "find src | xargs sort",
        "find . -name -exec -o -delete",
        "find . -name -exec -o -exec rm {} +",
        "git config a.b --unset",
        "git symbolic-ref HEAD refs/heads/x",
        "awk '{print | \"sh\"}' a.txt",
        "git submodule update",
        "git submodule foreach status",
        "git notes add",
        "xxd a.txt x",
        "xxd - x",
        "xxd -ps a.txt x",
        "xxd -l 4 a.txt -p",
        "xxd *",
        "sort $(find src)",
        "git diff $(git merge-base a b; echo --output=x)",
        "git diff $(git merge-base a b)--output=x",
        "hostname other",
    ];
    fixture.check(&fixture.explorer(), "deny", &changing);

    let guarded = PolicyFixture::new(&["deny Read(.env)"]);
    let bypassing = guarded.asker(Mode::BypassPermissions);
    guarded.check(&bypassing, "allow", &["cat $(find src -type f)"]);
    guarded.check(&bypassing, "ask", &["cat $(find . -type f)", "for f in $(find . -type f); do cat $f; done"]);
    guarded.check(&bypassing, "deny", &["grep -r x $(find src -name none)", "find src -name none | xargs grep -r x"]);
}

#[test]
fn a_launcher_prints_its_version_unasked_unless_the_project_can_steer_it() {
    let fixture = PolicyFixture::new(&[]);
    let versions = ["rustc --version", "cargo -V", "cd src && cargo --version", "node -v && npm -v", "npm --version"];
    fixture.check(&fixture.explorer(), "allow", &versions);
    let unsure = [
        "cp a.txt rust-toolchain; rustc --version",
        "(sleep 1; rustc --version) & cp a.txt rust-toolchain",
        "cargo +nightly --version",
        "yarn --version",
    ];
    fixture.check(&fixture.asker(Mode::AcceptEdits), "ask", &unsure);
    fixture.check(&fixture.explorer(), "deny", &["cd $x; rustc --version", "find . -execdir rustc --version \\;"]);
    for file in ["rust-toolchain.toml", ".npmrc"] {
        fs::write(fixture.cwd.join(file), "").unwrap();
    }
    fixture.check(&fixture.explorer(), "deny", &versions);
}

#[test]
fn a_move_to_the_top_of_the_repository_is_followed() {
    let fixture = PolicyFixture::new(&["deny Read(/secrets/**)", "allow Bash(make)"]);
    fs::create_dir(fixture.cwd.join(".git")).unwrap();
    fs::write(fixture.cwd.join(".git/HEAD"), "").unwrap();
    let below = fixture.cwd.join("src");
    let asker = Asker::new(Mode::Default, &below);
    let to_top = r#"cd "$(git rev-parse --show-toplevel)""#;
    fixture.check(&asker, "allow", &[to_top, &format!("{to_top} && cat a.txt && make")]);
    fixture.check(&asker, "deny", &[&format!("{to_top} && cat secrets/key")]);
    let unsure = [
        &format!("{to_top}; cat ../other/b.txt"),
        "cd $(git rev-parse --show-toplevel)",
        r#"cat "$(git rev-parse --show-toplevel)/etc/passwd""#,
    ];
    fixture.check(&asker, "ask", &unsure);
    let redirected = format!("export GIT_WORK_TREE=../secrets; {to_top}; cat key");
    fixture.check(&Asker::new(Mode::BypassPermissions, &below), "ask", &[&redirected]);
    fs::write(fixture.cwd.join(".git/config"), "[core]\nworktree = ../secrets").unwrap();
    fixture.check(&asker, "ask", &[to_top]);
}

#[test]
fn paths_that_come_at_run_time_do_not_slip_past_a_deny_rule() {
    let fixture = PolicyFixture::new(&["deny Read(.env)", "deny Edit(src/**)"]);
    let certain = [
        "cat $(pwd)/.env",
        "for f in src/*; do sed -i s/a/b/ \"$f\"; done",
        "f=src/main.rs; echo > $f",
        "sort -o src/main.rs a.txt",
        "sort --output src/main.rs a.txt",
        "uniq a.txt src/main.rs",
        "dd if=.env",
        "dd of=src/main.rs",
        "perl -pi -e s/a/b/ src/main.rs",
        "curl -sLo src/x localhost",
        "git checkout -- src/main.rs",
        "git diff --output=src/x",
        "sed 'w src/x' a.txt",
        "tar czf src/x.tgz a.txt",
        "bash <<'E'\ncat .env\nE",
        "trap 'rm src/main.rs' EXIT",
    ];
    let possible = [
        "find . -type f | xargs grep x",
        "find . -name '.e*' -exec cat {} +",
        "grep -rl text src | xargs sed -i s/a/b/",
        "find src -type f -delete",
        "find . -name src -exec rm -r {} +",
        "find . -exec sh -c 'cat \"$1\"' _ {} \\;",
        "ls -A | while read f; do cat \"$f\"; done",
        "cat list | sudo xargs -a x rm",
        "cat $(ls -A)",
        "echo > \"$out\"",
        "cd \"$x\" && cat y",
        "cp \"$x\" .",
        "awk '{print > $1}' a.txt",
        "tar xf a.tar",
        "cat a.txt | sh",
        "eval \"$x\"",
        "timeout 5 $x",
    ];
    let harmless = [
        "for f in *.txt; do cat $f > $f.bak; done",
        "find . -name '*.txt' | xargs sed -i s/a/b/",
        "find . -name '*.pyc' -delete",
        "t=$(mktemp); echo > $t; cat \"$t\" > /tmp/x.$RANDOM",
        "cd \"$(git rev-parse --show-toplevel)\" && cargo test $flags",
        "git commit -m \"$(date)\"",
        "grep \"$x\" a.txt",
        "bash <<'E'\nls\nE",
        "rg text src",
        "python3 - <<'E'\nprint(1)\nE",
        "a=(1 2); echo ${a[0]}",
        "grep -r --include='*.rs' text",
        "rg -t rust text",
    ];
    let bypass = fixture.asker(Mode::BypassPermissions);
    fixture.check(&bypass, "deny", &certain);
    fixture.check(&bypass, "ask", &possible);
    fixture.check(&bypass, "allow", &harmless);
    let without_rules = PolicyFixture::new(&[]);
    without_rules.check(&without_rules.asker(Mode::BypassPermissions), "allow", &[&certain[..], &possible].concat());
}

#[test]
fn a_script_that_comes_at_run_time_does_not_slip_past_a_deny_rule() {
    let fixture = PolicyFixture::new(&["deny Bash(git tag *)"]);
    let bypass = fixture.asker(Mode::BypassPermissions);
    let certain = [
        "bash -eo pipefail <<'E'\ngit tag a\nE",
        "trap 'git tag a' EXIT",
        "for c in tag; do git $c a; done",
        "git {tag,a}",
    ];
    fixture.check(&bypass, "deny", &certain);
    let possible = [
        "echo 'git tag a' | bash",
        "bash <<< 'git tag a'",
        "cat <<E | sudo sh -s x\ngit tag a\nE",
        "bash < a.txt",
        "source <(echo git tag a)",
        "bash -c \"$x\"",
        "git $(echo tag) a",
        "echo tag a | xargs git",
        "xargs -I{} sh -c 'echo {}'",
        "env A=1 $x",
    ];
    fixture.check(&bypass, "ask", &possible);
    fixture.check(&bypass, "allow", &["git log $x", "git -C $x log", "bash run.sh", "sudo apt install bash", "cat $x"]);
}

#[tokio::test]
async fn a_search_that_skips_a_denied_file_is_allowed() {
    let fixture = PolicyFixture::new(&["deny Read(.env)"]);
    fs::remove_file(fixture.cwd.join("to-env")).unwrap();
    let scope = ProcessScope::scratch(&fixture.home);
    let run = async |script: &str| scope.capture(Spec::new("sh", ["-ec", script], &fixture.cwd)).await.unwrap();
    run("git init -q; git add a.txt").await;
    let asker = fixture.asker(Mode::Default);
    fixture.check(&asker, "allow", &["rg text", "git grep text", "git ls-files | xargs wc -l"]);
    let wider =
        ["rg --hidden text", "rg -uu text", "rg -g '*' text", "git grep --untracked text", "git grep text HEAD"];
    fixture.check(&asker, "deny", &wider);
    run("git add .env; echo '!.env' > .ignore").await;
    fixture.check(&asker, "deny", &["rg text", "git grep text"]);
}

#[test]
fn git_is_not_read_only_where_a_foreign_configuration_names_a_program() {
    let fixture = PolicyFixture::new(&[]);
    for (folder, config) in
        [(".git", "fsmonitor"), ("sub", "fsmonitor"), ("unpacked/.git", "textconv"), ("clone/.git", "")]
    {
        fs::create_dir_all(fixture.cwd.join(folder).join("objects")).unwrap();
        fs::write(fixture.cwd.join(folder).join("HEAD"), "").unwrap();
        fs::write(fixture.cwd.join(folder).join("config"), config).unwrap();
    }
    fixture.check(&fixture.explorer(), "allow", &["git status", "git -C src status", "git -C clone log"]);
    let foreign =
        ["git -C sub status", "cd sub/objects && git diff", "git --git-dir=sub status", "git -C unpacked log"];
    fixture.check(&fixture.explorer(), "deny", &foreign);
}

#[test]
fn a_decision_carries_its_strictest_cause_and_an_unknown_tool_is_denied() {
    let fixture = PolicyFixture::new(&["ask Bash(npm publish)"]);
    for (mode, call, expected) in [
        (Mode::Default, "make", AskCause::NoRule),
        (Mode::Default, "make > .git/config", AskCause::ProtectedPath),
        (Mode::Plan, "git commit", AskCause::PlanMode),
        (Mode::Plan, "make; npm publish", AskCause::Rule),
    ] {
        let decision = fixture.decide(&fixture.asker(mode), call);
        assert!(matches!(decision, Decision::Ask { cause, .. } if cause == expected), "{call}: {decision:?}");
    }
    let decision = fixture.policy.decide(&fixture.asker(Mode::BypassPermissions), "NotebookEdit", &json!({}));
    assert!(matches!(decision, Decision::Deny(_)));
}

#[test]
fn hooks_see_a_path_as_the_tool_will_take_it() {
    let fixture = PolicyFixture::new(&[]);
    for (path, expected) in [("~/x", "x"), ("./src/../x", "shop/x"), ("to-other/../x", "x"), ("to-env", "shop/to-env")]
    {
        let seen = with_absolute_paths("Grep", &json!({"path": path}), &fixture.cwd, &fixture.home);
        assert_eq!(seen, json!({"path": fixture.home.join(expected)}));
    }
}

#[test]
fn modes_differ_in_what_runs_unasked() {
    let fixture = PolicyFixture::new(&[]);
    let edits =
        ["Write new/b.txt", "mkdir -p x/{a,b} && touch x/a/c", "sed -i.bak s/a/b/ a.txt", "cp a.txt src", "ls > x"];
    let beyond = [
        "Read ../other/b.txt",
        "Read to-other/b.txt",
        "Glob ../other/*",
        "cat ~/other/b.txt",
        "cat $f",
        "cat < /dev/tcp/host/80",
        "cd .. && ls",
        "cargo build",
        "WebFetch https://example.com",
        "mcp__db__query",
    ];
    let risky =
        ["Write dangling", "Write .git/hooks/x", "Edit .Claude/settings.json", "cp src/.mcp.json .", "mv a.txt .."];
    for (mode, expected) in [
        (Mode::Default, ["ask", "ask", "ask"]),
        (Mode::AcceptEdits, ["allow", "ask", "ask"]),
        (Mode::Auto, ["allow", "ask", "ask"]),
        (Mode::Plan, ["deny", "ask", "deny"]),
        (Mode::DontAsk, ["deny", "deny", "deny"]),
        (Mode::BypassPermissions, ["allow", "allow", "allow"]),
    ] {
        for (calls, expected) in [&edits[..], &beyond, &risky].into_iter().zip(expected) {
            fixture.check(&fixture.asker(mode), expected, calls);
        }
    }
}

#[test]
fn allow_rules_lift_neither_protection_nor_plan_mode() {
    let fixture = PolicyFixture::new(&["allow Bash", "allow Edit"]);
    fixture.check(
        &fixture.asker(Mode::Default),
        "allow",
        &["echo $$ > pid", "touch ~/x", "Write ../x", "case a in esac"],
    );
    fixture.check(&fixture.asker(Mode::Default), "ask", &["Write .mcp.json", "echo x >> ~/.bashrc", "rm -r .git"]);
    fixture.check(&fixture.asker(Mode::Plan), "deny", &["Write a.txt", "touch x"]);
    fixture.check(&fixture.asker(Mode::Plan), "ask", &["cargo fmt"]);
    let bypass = fixture.asker(Mode::BypassPermissions);
    fixture.check(
        &bypass,
        "ask",
        &["rm -rf /", "rm -rf /usr", "rm -rf ~", "rm -r .", "sudo rmdir ..", "rm -rf \"$DIR\"/*"],
    );
    fixture.check(&bypass, "allow", &["rm -rf src", "ls | xargs rm", "rm \"$file\""]);
}

#[test]
fn path_rules_are_anchored_as_written() {
    let fixture =
        PolicyFixture::new(&["allow Edit(src/**)", "allow Edit(*.md)", "allow Edit(to-other/**)", "ask Edit(gen/**)"]);
    let asker = fixture.asker(Mode::Default);
    fixture.check(&asker, "allow", &["Write src/a/b.rs", "Edit docs/a.md", "echo > src/x"]);
    fixture.check(&asker, "ask", &["Write lib/src/a.rs", "Write ../a.md", "Write to-other/x", "Write src/gen/a.rs"]);
    let moved = fixture.cwd.join("src");
    fixture.check(&Asker::new(Mode::Default, &moved), "allow", &["Write x.rs", "Read ../a.txt"]);
}

#[test]
fn always_offers_rules_that_let_the_call_through_and_little_else() {
    let mut fixture = PolicyFixture::new(&[]);
    let offers = [
        (
            "cargo test -q && npm run build --x | tail",
            vec!["Bash(cargo test *)".to_owned(), "Bash(npm run build *)".into()],
        ),
        ("rm *.o", vec!["Bash(rm \\*.o)".into()]),
        ("f() { ls; }", vec!["Bash(f() { ls; })".into()]),
        ("WebFetch https://Docs.rs/x", vec!["WebFetch(domain:docs.rs)".into()]),
        ("mcp__db__query", vec!["mcp__db__query".into()]),
        ("Read ../other/b.txt", vec![format!("Read(/{}/other/**)", fixture.home.display())]),
        ("Write src/x", vec![format!("Edit(/{}/**)", fixture.cwd.display())]),
    ];
    for (call, expected) in offers {
        let Decision::Ask { always, .. } = fixture.decide(&fixture.asker(Mode::Default), call) else {
            panic!("{call}")
        };
        assert_eq!(always, expected);
        always.iter().for_each(|rule| fixture.policy.grant(rule));
        fixture.check(&fixture.asker(Mode::Default), "allow", &[call]);
    }
    fixture.check(&fixture.asker(Mode::Default), "ask", &["rm -r src x.o", "Read ~/x", "Write .git/x"]);
}

#[test]
fn rules_name_agents_skills_hosts_and_servers() {
    let fixture = PolicyFixture::new(&[
        "deny Task(Explore)",
        "deny Agent(general-purpose)",
        "deny Agent(model:opus)",
        "deny Skill(deploy *)",
        "deny mcp__my.db__drop",
        "deny mcp__shell",
        "deny WebFetch(domain:bad.*)",
        "ask WebSearch",
        "allow WebFetch(domain:*.example.com)",
        "allow mcp__my_db",
    ]);
    let asker = fixture.asker(Mode::Default);
    let denied = [
        r#"Agent {"subagent_type": "explore"}"#,
        "Agent {}",
        r#"Agent {"subagent_type": "Plan", "model": "opus"}"#,
        r#"Skill {"skill": "/deploy", "args": "now"}"#,
        "mcp__my_db__drop",
        "WebFetch https://example.com@BAD.org./",
    ];
    fixture.check(&asker, "deny", &denied);
    fixture.check(
        &asker,
        "allow",
        &[r#"Agent {"subagent_type": "Plan"}"#, "mcp__my_db__get", "WebFetch http://a.b.example.com"],
    );
    fixture.check(
        &asker,
        "ask",
        &["mcp__my_db2__get", "WebFetch https://example.com", "WebFetch https://a.example.com.org"],
    );
    let hidden = ["mcp__shell__run", "mcp__my_db__drop", "WebSearch", "Agent", "WebFetch"]
        .map(|tool| fixture.policy.hides(tool));
    assert_eq!(hidden, [true, true, true, false, false]);
}

#[test]
fn a_mistaken_rule_is_reported_and_never_widens_access() {
    let rules =
        ["allow Bash(make", "allow mcp__*", "allow Write(src/**)", "deny Bash(ls *", "deny Write(a.txt)", "deny Bsah"];
    let fixture = PolicyFixture::new(&rules);
    assert_eq!(fixture.problems.len(), rules.len(), "{:#?}", fixture.problems);
    assert!(fixture.problems[5].message.contains("did you mean `Bash`"));
    fixture.check(&fixture.asker(Mode::Default), "ask", &["make", "mcp__db__query", "Write src/x"]);
    fixture.check(&fixture.asker(Mode::Default), "deny", &["ls", "Edit a.txt"]);
}

#[test]
fn a_rule_that_starts_with_the_home_variable_is_reported_and_restricts_as_meant() {
    let fixture =
        PolicyFixture::new(&["deny Read($HOME/other/**)", "deny Edit(${HOME}/shop/src)", "allow Edit($HOME/**)"]);
    assert_eq!(fixture.problems.iter().filter(|problem| problem.message.contains("(~/")).count(), 3);
    fixture.check(&fixture.asker(Mode::Default), "deny", &["Read ../other/b.txt", "Edit src/main.rs"]);
    fixture.check(&fixture.asker(Mode::Default), "ask", &["Edit a.txt"]);
}

#[test]
fn a_rule_in_full_width_characters_is_reported_and_restricts_as_meant() {
    let rules = [
        "deny Ｂａｓｈ(ls *)",
        "deny Bash（cat\u{3000}＊）",
        "deny Bash(ｗｃ *)",
        "deny Ｒｅａｄ(a.txt)",
        "allow Ｂａｓｈ(make)",
    ];
    let fixture = PolicyFixture::new(&rules);
    let reported = fixture.problems.iter().filter(|problem| problem.message.contains("full-width"));
    assert_eq!(reported.count(), rules.len(), "{:#?}", fixture.problems);
    fixture.check(&fixture.asker(Mode::Default), "deny", &["ls", "cat src/main.rs", "wc src/main.rs", "Read a.txt"]);
    fixture.check(&fixture.asker(Mode::Default), "ask", &["make"]);
    assert_eq!(PolicyFixture::new(&["deny Read(資料（１）/**)"]).problems, []);
}

#[test]
fn an_agent_in_a_worktree_leaves_the_checkout_alone() {
    let fixture = PolicyFixture::new(&[]);
    let worktree = fixture.cwd.join(".claude/worktrees/w");
    let asker = Asker { worktree: Some((&worktree, &fixture.cwd)), ..Asker::new(Mode::AcceptEdits, &worktree) };
    fixture.check(&asker, "allow", &["Write x", "touch y", "Read ../../../a.txt", "git -C ../../.. log"]);
    let escapes = "Write ../../../x|Write ../v/x|echo > ../../../x|cp .env ../../..|cd ../../.. && make|\
        git -C ../../.. commit|git --git-dir=x commit|GIT_DIR=x git commit|cd $x; git reset";
    fixture.check(&Asker { mode: Mode::BypassPermissions, ..asker }, "deny", &escapes.split('|').collect::<Vec<_>>());
}

#[test]
fn memory_opens_its_own_folder_and_no_other() {
    let fixture = PolicyFixture::new(&["allow Edit"]);
    let (memory, planted) = (fixture.cwd.join(".claude/agent-memory/a"), fixture.cwd.join(".claude/agent-memory/b"));
    let asker = Asker { write_only_in: Some(&memory), ..fixture.asker(Mode::Default) };
    fixture.check(&asker, "allow", &["Write .claude/agent-memory/a/MEMORY.md"]);
    fixture.check(&asker, "deny", &["Write a.txt", "Write .claude/agent-memory/a/../b/x"]);
    fs::create_dir_all(&memory).unwrap();
    symlink(&fixture.home, &planted).unwrap();
    let asker = Asker { free_folders: &[planted], ..fixture.asker(Mode::Default) };
    fixture.check(&asker, "ask", &["Write ~/.bashrc", "Read ~/other/b.txt"]);
}

#[test]
fn an_agents_list_narrows_a_tool_and_a_skills_list_allows_one() {
    let fixture = PolicyFixture::new(&[]);
    let entries = ["Bash(git *)".to_owned(), "Write(docs/**)".into(), "Read(".into()];
    let asker = Asker { narrowed: &entries, ..fixture.asker(Mode::BypassPermissions) };
    fixture.check(&asker, "allow", &["git commit", "Write docs/a.md", "Grep ."]);
    fixture.check(&asker, "deny", &["ls", "git log; touch x", "git log > x", "Write a.txt", "Read a.txt"]);
    fixture.check(&Asker { extra_allow: &entries, ..fixture.asker(Mode::Default) }, "allow", &["git commit"]);
}

#[test]
fn a_hooks_condition_matches_like_a_deny_rule() {
    let matches = |rule, tool, input| rule_matches(rule, tool, &input, Path::new("/shop"), Path::new("/home"));
    assert!(matches("Bash(git push *)", "Bash", json!({"command": "ls && git push"})));
    assert!(!matches("Bash(git push *)", "Bash", json!({"command": "git log"})));
    assert!(matches("Edit(*.ts)", "Write", json!({"file_path": "src/a.ts"})));
    assert!(!matches("Edit(*.ts)", "Read", json!({"file_path": "src/a.ts"})));
}

#[test]
fn deep_nesting_is_refused_without_a_crash() {
    let fixture = PolicyFixture::new(&[]);
    let nested =
        ["$(", "\"$(", "${a:-", "( "].map(|opening| format!("echo {}x{}", opening.repeat(3_000), ")".repeat(3_000)));
    fixture.check(&fixture.explorer(), "deny", &nested.each_ref().map(String::as_str));
}

const PIECES: [&str; 40] = [
    "echo",
    "echo ",
    "cat ",
    " ",
    " ",
    "a",
    "touch x",
    " touch x ",
    ";",
    "\n",
    "&",
    "|",
    "'",
    "\"",
    "`",
    "\\",
    "\\\n",
    "$",
    "$(",
    "(",
    ")",
    "{",
    "}",
    "${a",
    "$a",
    "#",
    "<",
    ">",
    "<<E",
    "<<'E'",
    "<<-E",
    "E",
    "\nE\n",
    "$'",
    "=",
    "[",
    "]",
    "\t",
    "!",
    "2",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_500, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn what_is_vouched_for_changes_nothing_in_a_real_bash(pieces in prop::collection::vec(select(&PIECES[..]), 1..9)) {
        let command = format!("echo {}", pieces.concat());
        if is_read_only("Bash", &json!({"command": command})) {
            let folder = TempDir::new().unwrap();
            let spec = Spec::new("bash", ["-c", r#"eval "shift; $1"; wait"#, "bash", &command], folder.path());
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let ran = runtime.block_on(ProcessScope::scratch(folder.path()).capture(spec)).unwrap();
            prop_assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{:?}", command);
            prop_assert!(!ran.stderr.contains("not found"), "{:?} {}", command, ran.stderr);
        }
    }
}
