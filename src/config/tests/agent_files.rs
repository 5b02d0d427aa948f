use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::session::{Budget, Mode, TOOL_NAMES};

fn load(text: impl AsRef<[u8]>) -> (Option<Arc<AgentDefinition>>, Vec<Problem>) {
    let machine = Machine::new();
    machine.write("~/.claude/agents/a.md", text);
    let config = machine.load();
    (config.agent("a").cloned(), config.problems)
}

/// The extra lines start at line 4.
fn with(extra: &str) -> (Option<Arc<AgentDefinition>>, Vec<Problem>) {
    load(format!("---\nname: a\ndescription: Does it.\n{extra}\n---\nPrompt.\n"))
}

fn offered(agent: &AgentDefinition) -> Vec<&'static str> {
    TOOL_NAMES.into_iter().filter(|tool| agent.offers(tool)).collect()
}

#[test]
fn every_field_is_read() {
    let (agent, problems) = with(
        "model: Haiku\neffort: High\nmaxTurns: \"7\"\nbackground: yes\ncolor: Blue\npermissionMode: plan\n\
         isolation: worktree\nmemory: project\ninitialPrompt: Go.\nomitClaudeMd: true\nmaxBudgetUsd: $1.50\n\
         maxBudgetTokens: 50_000\nmcpServers:\n  - db:\n      command: serve\nversion: 2",
    );
    let agent = agent.unwrap();
    assert_eq!(problems, []);
    let texts = [&agent.model, &agent.effort, &agent.color, &agent.initial_prompt].map(|text| text.as_deref().unwrap());
    assert_eq!(texts, ["haiku", "high", "blue", "Go."]);
    assert_eq!(
        (agent.max_turns, agent.permission_mode, agent.memory),
        (Some(7), Some(Mode::Plan), Some(MemoryScope::Project))
    );
    assert_eq!(agent.budget, Budget { usd: Some(1.5), tokens: Some(50_000) });
    assert!(agent.background && agent.isolation_worktree && agent.omit_claude_md);
    assert!(matches!(&agent.mcp_servers[..], [AgentServer::Inline(server)] if server.name == "db"));
    assert_eq!((agent.prompt.as_str(), &agent.unknown_keys[..]), ("Prompt.", &["version".to_owned()][..]));
}

#[test]
fn a_tool_list_reads_the_same_in_every_spelling() {
    let spellings = [
        "Read, Agent(x, y), Bash(git log:*)",
        "Read Agent(x, y) Bash(git log:*)",
        "Read,\u{a0}Agent(x, y), Bash(git\u{a0}log:*)",
        "Read,Agent(x, y) , Bash (git log:*),",
        "[Read, Agent(x, y), Bash(git log:*)] # why",
        r#"["Read", 'Agent(x, y)', "Bash(git log:*)"]"#,
        "\n  - Read # why\n  - Agent(x, y)\n  - Bash(git log:*)",
        "\n- Read\n- Agent(x, y)\n- Bash(git log:*)",
        "\n\t- Read\n\t- Agent(x, y)\n\t- Bash(git log:*)",
        ">\n  Read, Agent(x, y),\n  Bash(git log:*)",
        "“Read, Agent(x, y), Bash(git log:*)”",
        "\n  * Read\n  * Agent(x, y)\n  * Bash(git log:*)",
        "\n  1. Read\n  2. Agent(x, y)\n  3. Bash(git log:*)",
        "Read, Agent(x, y) and Bash（git log:*）",
    ];
    for description in ["Plain.", "Not: YAML"] {
        for tools in spellings {
            let agent = load(format!("---\nname: a\ndescription: {description}\ntools: {tools}\n---\n")).0.unwrap();
            assert_eq!(agent.tools.as_deref().unwrap(), ["Read", "Agent(x, y)", "Bash(git log:*)"], "{tools}");
            assert_eq!(agent.spawnable().unwrap(), ["x", "y"]);
            assert_eq!(agent.scoped_rules(), ["Bash(git log:*)"]);
        }
    }
}

#[test]
fn lists_match_aliases_letter_case_and_mcp_patterns() {
    let agent = with("tools: read, Task, mcp__db, mcp__web__get*\ndisallowedTools: mcp__db__drop").0.unwrap();
    assert_eq!(offered(&agent), ["Read", "Agent"]);
    let tools = ["mcp__db__query", "mcp__web__get_page", "mcp__db__drop", "mcp__dbx__query", "mcp__web__post"];
    assert_eq!(tools.map(|tool| agent.offers(tool)), [true, true, false, false, false]);
    let agent = with("tools: *\ndisallowedTools: Bash(git push *), mcp__*").0.unwrap();
    assert_eq!(["Write", "Bash", "mcp__db__query"].map(|tool| agent.offers(tool)), [true, false, false]);
    let agent = with("disallowedTools: mcp__my.db, mcp__*__drop").0.unwrap();
    let tools = ["mcp__my_db__query", "mcp__any__drop", "mcp__any__dropped"];
    assert_eq!(tools.map(|tool| agent.offers(tool)), [false, false, true]);
    assert_eq!(offered(&with("tools: All tools").0.unwrap()), TOOL_NAMES);
    let agent = with("readonly: true").0.unwrap();
    assert!(agent.read_only && agent.offers("Bash") && !agent.offers("Write") && !agent.offers("Agent"));
    assert!(with("tools: Bash, Bash(git *)").0.unwrap().scoped_rules().is_empty());
    assert!(offered(&with("tools: []").0.unwrap()).is_empty());
    assert!(offered(&with("tools:").0.unwrap()).is_empty());
}

#[test]
fn a_description_that_is_not_yaml_loads_whole_and_keeps_the_restriction() {
    let descriptions = [
        "Use when: it breaks",
        "Fixes issue #12 and more",
        "[beta] \"Quoted\" start",
        "Examples:\n<example>\nContext: a bug\nuser: \"help\"\nmodel: which?\nassistant: \"yes\"\n</example>",
        "Helps.\nuser: hi\nassistant: hello",
        "Never closes its <example>\nuser: a: b",
    ];
    for description in descriptions {
        let (agent, problems) = load(format!("---\nname: a\ndescription: {description}\ntools: Read\n---\n"));
        let agent = agent.unwrap();
        assert_eq!((agent.description.as_str(), offered(&agent), problems), (description, vec!["Read"], vec![]));
        assert!(agent.model.is_none() && agent.unknown_keys.is_empty());
    }
}

#[test]
fn a_file_loads_however_it_was_saved_or_typed() {
    let files = [
        "\u{feff}---\r\nname: a\r\ndescription: d\r\ntools: Read\r\n---\r\nP\r\n",
        "---  \nname : a \ndescription:  d\ntools:Read\n--- \nP",
        "\n---\nname: a\ndescription: d\n tools: Read\n-----\nP",
        "---\nname: a\ndescription: |\n  d\n tools: Read\n---\nP",
        "  ---\n  name: a\n  description: d\n  tools: Read\n  ---\nP",
        "---\n---\nname: a\ndescription: d\ntools: Read\n---\nP",
        "---\nname: a\ndescription: d\ntools: Read\nhooks:\n\tPreToolUse:\n\t\t- hooks:\n\t\t\t\t- command: x\n---\nP",
        "---\nName: a\nDescription: d\nTools: Read\n---\nP",
        "---\nname: a\ndescription: d\ntools = Read\n---\nP",
        "---\nname: a\ndescription: d\nTools = Read\n---\nP",
        "---\nname: a\ndescription: d\n\u{200b}tools: Read\n---\nP",
        "---\nname: a\ndescription: d\nallowed-tools: Read\n---\nP",
        "---\nname: a\ndescription: d\ntitle: \"open\ntools: Read\nsize: 12\"\n---\nP",
        "---\nname: a\nshared: &list [Read]\ndescription: d\ntools: *list\n---\nP",
    ];
    for text in files {
        let agent = load(text).0.expect(text);
        assert_eq!(
            (agent.description.as_str(), offered(&agent), agent.prompt.as_str()),
            ("d", vec!["Read"], "P"),
            "{text}"
        );
    }
}

#[test]
fn a_restriction_that_cannot_be_read_refuses_the_agent() {
    let cases = [
        ("disalowedTools: Write", 4, "did you mean `disallowedTools`"),
        ("denied_tools: Write", 4, "did you mean `disallowedTools`"),
        ("tool: Read", 4, "did you mean `tools`"),
        ("maxTurn: 3", 4, "did you mean `maxTurns`"),
        ("disallowedTools: Wirte", 4, "did you mean `Write`"),
        ("disallowedTools: Bash(rm, Write", 4, "parenthesis"),
        ("tools:\n  write: false", 4, "a list of names"),
        ("tools: All tools except Write, Edit", 4, "no remark or exception"),
        ("tools: Read, Grep // no Write", 4, "no remark or exception"),
        ("tools: Read, -Write", 4, "no remark or exception"),
        ("tools: ['*', '!Write']", 4, "no remark or exception"),
        ("tools: Read, Bash git", 4, "no remark or exception"),
        ("tools: Bash[git *]", 4, "no remark or exception"),
        ("tools: Read\nYou review. Use Bash sparingly", 4, "no remark or exception"),
        ("disallowedTools: Write/Edit", 4, "did you mean `Write`"),
        ("disallowedTools: mcp_db", 4, "did you mean `mcp__SERVER`"),
        ("restricted_tools: Write", 4, "did you mean `disallowedTools`"),
        ("otols: Read", 4, "did you mean `tools`"),
        ("permission:\n  edit: deny", 4, "would restrict nothing"),
        ("mode: plan", 4, "`permissionMode: plan`"),
        ("hooks:\n  hooks:\n    PreToolUse: []", 4, "straight under"),
        ("hooks: {PreToolUse: [{matcher: {tools: [Read]}, command: x}]}", 4, "must be text"),
        ("tools: Read\ntools: Write", 5, "twice"),
        ("maxTurns: many", 4, "whole number"),
        ("maxBudgetUsd: 1,50", 4, "dollars"),
        ("permissionMode: plna", 4, "one of default"),
        ("isolation: worktre", 4, "worktree"),
        ("hooks:\n  PreTolUse: []", 4, "did you mean `PreToolUse`"),
        ("hooks:\n  PreToolUse:\n   - matcher: \"Bash", 4, "cannot be read"),
        ("---\nmore\ntools: Read", 4, "ends the header before `tools`"),
    ];
    for (extra, line, words) in cases {
        let (agent, problems) = with(extra);
        assert!(agent.is_none(), "{extra}");
        assert_problem(&problems, Severity::Error, Some(line), words);
    }
}

#[test]
fn a_lesser_mistake_is_a_warning() {
    let cases = [
        ("max_turns: 3", "Claude Code would ignore it; write `maxTurns`"),
        ("modle: opus", "did you mean `model`"),
        ("model: Claude Sonnet 4.5", "`sonnet` is used"),
        ("effort: extreme", "one of low"),
        ("tools: Raed, Write", "did you mean `Read`"),
        ("tools: Read, Bash", "can still write through Bash"),
        ("disallowedTools: Write, Edit, Bash_Extra, Bash, Agent", "denies nothing"),
        ("tools: Read, Agent", "can still write through Agent"),
        ("permissionMode: bypassPermissions", "cannot grant"),
        ("hooks: {PreToolUse: [{matcher: Bash(git *), command: x}]}", "in the hook's `if`"),
        ("hooks: {PreToolUse: [{matcher: Edit|Wirte, command: x}]}", "did you mean `Write`"),
        ("hooks: {PostToolUse: [{matcher: mcp__db, command: x}]}", "write `mcp__db__.*`"),
        ("skills: [absent]", "no such skill"),
        ("hooks:\n  pre: |\n    echo hi", "no hook events"),
        ("hooks:\n  Stop:\n    - hooks: [{type: prompt, prompt: x}]", "`prompt` is not run"),
    ];
    for (extra, words) in cases {
        let (agent, problems) = with(extra);
        assert!(agent.is_some_and(|agent| agent.permission_mode.is_none()), "{extra}");
        assert_problem(&problems, Severity::Warning, Some(4), words);
    }
}

#[test]
fn prose_and_empty_hooks_are_no_problem() {
    for text in ["# Agents\n\n---\nname: a\n---\n", "---\ntitle: Notes\n---\n", "---\nA rule, then prose.", ""] {
        assert!(matches!(load(text), (None, problems) if problems.is_empty()), "{text}");
    }
    for extra in ["hooks:", "hooks: {}", "hooks: []", "books: 3", "mode: subagent"] {
        assert!(matches!(with(extra), (Some(_), problems) if problems.is_empty()), "{extra}");
    }
}

#[test]
fn nothing_in_a_readme_is_a_problem() {
    for text in [&b"---\nname: Our agents\n---\n"[..], b"---\ntools: are listed below", b"caf\xe9"] {
        let machine = Machine::new();
        machine.write(".claude/agents/README.fr.md", text);
        assert_eq!(machine.load().problems, []);
    }
}

#[test]
fn an_example_that_is_left_open_swallows_no_restriction() {
    let text = "---\nname: a\ndescription: See: <example>\ntools: Read\nnotes: <example>x</example>\n---\n";
    assert_eq!(offered(&load(text).0.unwrap()), ["Read"]);
}

#[test]
fn a_file_past_a_limit_is_refused_with_the_limit() {
    let aliases = format!("x: &x [1]\ny: [{}]", "*x,".repeat(100));
    for (extra, words) in
        [("x".repeat(70_000), "64 KiB"), (format!("x: {}", "[".repeat(9_000)), "64 levels"), (aliases, "aliases")]
    {
        assert_problem(&with(&extra).1, Severity::Error, Some(1), words);
    }
    assert_problem(&load("x".repeat(2 << 20)).1, Severity::Error, Some(1), "1 MiB");
    assert_problem(&load(b"\xff\xfe-\0-\0-\0").1, Severity::Error, Some(1), "UTF-8");
    assert_problem(&load("---\nname: a\ndescription: d\n").1, Severity::Error, Some(1), "never closed");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_description_can_lift_a_restriction(
        parts in prop::collection::vec(r#"(\n|\n |: |user:|<example>|"|'|\[|\{| #|\||>|&a|\*a|- |é|\t|word|\n---\n)"#, 0..12),
    ) {
        let text = format!("---\nname: a\ndescription: x{}\ndisallowedTools: Write\n---\nP", parts.concat());
        prop_assert!(load(&text).0.is_none_or(|agent| !agent.offers("Write")), "{text}");
    }
}

#[test]
fn warnings_about_tools_and_models_are_true_and_needed() {
    let load = |name: &str, extra: &str| {
        let machine = Machine::new();
        machine.define(".claude/agents", name, extra);
        machine.load()
    };
    for (name, extra) in
        [("a", "tools: Read, Edit, Glob, MultiEdit, NotebookEdit, LS"), ("test-runner", "tools: Read, Bash")]
    {
        assert_eq!(load(name, extra).problems, [], "{extra}");
    }
    for (name, extra, words) in [
        ("a", "tools: Read, LSP", "works without Claude Code's `LSP`"),
        ("reviewer", "tools: Read, Bash", "looks read-only"),
        ("a", "model: haiku.", "`haiku` is used"),
        ("a", "model: sonet", "did you mean `sonnet`"),
    ] {
        assert_problem(&load(name, extra).problems, Severity::Warning, Some(4), words);
    }
}
