//! What each permission mode, and each kind of agent, may do.

use super::*;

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
