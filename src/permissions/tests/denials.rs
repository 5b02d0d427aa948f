//! What deny rules and protected paths keep out, however it is spelt.

use super::*;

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
