use super::*;

fn expand(text: &str, arguments: &str) -> Vec<SkillPiece> {
    let machine = Machine::new();
    machine.write("~/.claude/skills/s/SKILL.md", text);
    machine.load().skill("/s").unwrap().expand(arguments, "id-1", None)
}

#[test]
fn the_users_skill_beats_the_projects_and_a_skill_beats_a_command() {
    let machine = Machine::new();
    for path in [
        "~/.claude/skills/a/SKILL.md",
        ".claude/skills/a/SKILL.md",
        ".claude/skills/b/skill.md",
        "~/.claude/commands/b.md",
        ".claude/commands/git/c.md",
    ] {
        machine.write(path, path);
    }
    machine.write(".claude/commands/README.md", "About these.");
    let listing =
        "- a: ~/.claude/skills/a/SKILL.md\n- b: .claude/skills/b/skill.md\n- git:c: .claude/commands/git/c.md";
    assert_eq!(skill_listing(&machine.load()), listing);
}

#[test]
fn a_header_says_who_may_use_a_skill_and_where_it_runs() {
    let machine = Machine::new();
    let header = "\u{feff}---\r\ndescription: Ship: now\r\nargument-hint: [tag]\r\ndisable-model-invocation: yes \r\ndisallowed-tools: bash mcp__db\r\ncontext: fork\r\nagent: Plan\r\n---\r\nGo.";
    machine.write(".claude/commands/ship.md", header);
    machine.write(".claude/commands/lore.md", "---\nuser-invocable: false\n---\n# Lore\n\nMore.");
    machine.write(".claude/commands/slip.md", "---\ndisable-model-invokation: true\n---\nGo.");
    let config = machine.load();
    let ship =
        CommandListing { name: "ship".into(), description: "Ship: now".into(), argument_hint: Some("[tag]".into()) };
    assert_eq!(config.catalog(&machine.environment).commands, [ship]);
    assert_eq!(
        ["Bash", "mcp__db__query", "Read"].map(|tool| config.skill("ship").unwrap().denies(tool)),
        [true, true, false]
    );
    assert_eq!(skill_listing(&config), "- lore: Lore");
    assert!(config.skill("ship").is_some_and(|skill| skill.fork && skill.agent.as_deref() == Some("Plan")));
    assert_problem(&config.problems, Severity::Error, Some(2), "did you mean `disable-model-invocation`");
}

#[test]
fn arguments_are_filled_in_once() {
    let text = |text: &str| SkillPiece::Text(text.into());
    let body = "---\narguments: [from, to]\n---\n$0|$ARGUMENTS[1]|$to|$ARGUMENTS|${CLAUDE_SESSION_ID}|$50 $HOME";
    assert_eq!(expand(body, "'a b' $0"), [text("a b|$0|$0|'a b' $0|id-1|$50 $HOME")]);
    assert_eq!(expand("Do it.", " x "), [text("Do it."), text("\n\nARGUMENTS: x")]);
    assert_eq!(expand("Say $ARGUMENTS, not a!`b`", "!`id`"), [text("Say !`id`, not a!`b`")]);
}

#[test]
fn prose_and_examples_are_never_commands() {
    let commands = |body: &str| {
        let pieces = expand(body, "").into_iter();
        pieces
            .filter_map(|piece| if let SkillPiece::Shell(command) = piece { Some(command) } else { None })
            .collect::<Vec<_>>()
    };
    for prose in [
        "Never end a test with `|| !` touch made `and` so on.",
        "Write `` !`date` `` for the date.",
        "Like this:\n```md\nToday is !`date`\n```",
        "1. Like this:\n   ~~~\n   !`date`\n   ~~~",
        "Stop !` here.\n\nThen use `ls`.",
    ] {
        assert_eq!(commands(prose), [""; 0], "{prose}");
    }
    assert_eq!(commands("```\n`\n```\nA stray `.\n\n<a>\n    `x` ~ !`date` !`pwd`\n</a>"), ["date", "pwd"]);
}

#[tokio::test]
async fn an_argument_never_becomes_shell_code() {
    let environment = [("PATH".into(), "/usr/bin:/bin".into())];
    let scope = crate::process::Processes::new(None).scope("test", Arc::new(environment.into()));
    let argument = r#"a; echo b $(echo c) `echo d` "e' \"#;
    let commands = [
        "echo $ARGUMENTS",
        "echo \"$ARGUMENTS\"",
        "echo '$ARGUMENTS'",
        "bash -c 'echo $ARGUMENTS'",
        "bash -ec 'echo $ARGUMENTS'",
        "echo \"$ARGUMENTS\" | grep -c '$ARGUMENTS' -F > /dev/null && echo $ARGUMENTS",
        "echo \"$ARGUMENTS\" | grep -F -c '$ARGUMENTS' > /dev/null && echo $ARGUMENTS",
        "# Don't guess.\necho $ARGUMENTS",
    ];
    for command in commands {
        let SkillPiece::Shell(script) = &expand(&format!("!`{command}`"), argument)[1] else { panic!("{command}") };
        let printed = scope.capture(crate::process::Spec::new("bash", ["-ac", script], "/")).await.unwrap().stdout;
        assert_eq!(printed.trim_end(), argument, "{command}");
    }
    assert_eq!(expand("!`awk '{print $1}'`", "a b")[1], SkillPiece::Shell("awk '{print $1}'".into()));
}

#[test]
fn many_long_descriptions_share_one_budget() {
    let machine = Machine::new();
    (0..40).for_each(|n| {
        drop(
            machine
                .write(&format!(".claude/commands/c{n}.md"), format!("---\ndescription: {}\n---\n", "x".repeat(900))),
        )
    });
    let listing = skill_listing(&machine.load());
    assert!(listing.lines().count() == 40 && listing.chars().count() < 8_500);
}

#[test]
fn prices_and_other_languages_variables_are_not_arguments() {
    for kept in [
        "A seat is $1.50, $2,000 or $10, from $1/month or $2 per user.",
        "Run `awk -F ',' '{print $1}'` or awk '\n  $2 > 0 {print $0}\n' there.",
        "```sql\nSELECT 1 WHERE id = $1\n```",
        "```bash\ngreet() {\n  echo \"$1 ${2}\"\n}\n```",
    ] {
        assert_eq!(expand(kept, "a b c d e f g h i j k")[0], SkillPiece::Text(kept.into()));
    }
    let body = "Not \\$1 or \\$ARGUMENTS, but $0/$1.md and $1.\n```bash\ngh pr view $0 | awk '{print $1}' > $1\n```";
    let filled = "Not $1 or $ARGUMENTS, but a/b.md and b.\n```bash\ngh pr view a | awk '{print $1}' > b\n```";
    assert_eq!(expand(body, "a b"), [SkillPiece::Text(filled.into())]);
}

#[test]
fn a_block_labelled_with_an_exclamation_mark_is_a_command_and_needs_trust() {
    let text = |text: &str| SkillPiece::Text(text.into());
    let body = "Now:\n```!\ndate\npwd\n```\nGo.";
    assert_eq!(expand(body, ""), [text("Now:\n"), SkillPiece::Shell("date\npwd".into()), text("\nGo.")]);
    for example in ["````md\n```!\ndate\n```\n````", "```!\ndate\npwd"] {
        assert_eq!(expand(example, ""), [text(example)]);
    }
    let machine = Machine::new();
    machine.write(".claude/commands/now.md", body);
    assert_eq!(machine.load().untrusted.len(), 1);
}
