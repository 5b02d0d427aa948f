//! How rules are read and matched.

use super::*;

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
fn hooks_see_a_path_as_the_tool_will_take_it() {
    let fixture = PolicyFixture::new(&[]);
    for (path, expected) in [("~/x", "x"), ("./src/../x", "shop/x"), ("to-other/../x", "x"), ("to-env", "shop/to-env")]
    {
        let seen = with_absolute_paths("Grep", &json!({"path": path}), &fixture.cwd, &fixture.home);
        assert_eq!(seen, json!({"path": fixture.home.join(expected)}));
    }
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
fn a_hooks_condition_matches_like_a_deny_rule() {
    let matches = |rule, tool, input| rule_matches(rule, tool, &input, Path::new("/shop"), Path::new("/home"));
    assert!(matches("Bash(git push *)", "Bash", json!({"command": "ls && git push"})));
    assert!(!matches("Bash(git push *)", "Bash", json!({"command": "git log"})));
    assert!(matches("Edit(*.ts)", "Write", json!({"file_path": "src/a.ts"})));
    assert!(!matches("Edit(*.ts)", "Read", json!({"file_path": "src/a.ts"})));
}
