//! Which commands run without asking because they only read.

use super::*;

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
