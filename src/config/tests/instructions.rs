use std::os::unix::fs::symlink;

use super::*;

fn texts(files: Vec<InstructionFile>) -> Vec<String> {
    files.into_iter().map(|file| file.text).collect()
}

fn at_start(machine: &Machine, config: &Config) -> Vec<String> {
    texts(instructions(&machine.environment, config, &machine.environment.cwd))
}

#[test]
fn the_hierarchy_loads_from_the_general_to_the_particular() {
    let mut machine = Machine::new();
    let paths = [
        "~/managed/CLAUDE.md",
        "~/.claude/CLAUDE.md",
        "~/.claude/rules/a.md",
        "CLAUDE.md",
        ".claude/CLAUDE.md",
        "CLAUDE.local.md",
        ".claude/rules/deep/b.md",
        "app/CLAUDE.md",
    ];
    paths.iter().chain(&["AGENTS.md", "app/below/CLAUDE.md"]).for_each(|path| drop(machine.write(path, path)));
    machine.environment.cwd.push("app");
    assert_eq!(at_start(&machine, &machine.load()), paths);
}

#[test]
fn agents_md_stands_in_for_a_missing_claude_md() {
    let machine = Machine::new();
    machine.write("~/.claude/CLAUDE.md", "user");
    machine.write("AGENTS.md", "agents");
    assert_eq!(at_start(&machine, &machine.load()), ["user", "agents"]);
}

#[test]
fn imports_nest_four_deep_and_skip_code_and_comments() {
    let machine = Machine::new();
    machine
        .write("CLAUDE.md", "See @docs/1.md. Not `@no.md`, a@no.md or @absent\n\n<!-- @no.md -->\n\n```\n@no.md\n```");
    machine.write("no.md", "no");
    (1..6).for_each(|n| drop(machine.write(&format!("docs/{n}.md"), format!("@{}.md @../CLAUDE.md", n + 1))));
    let texts = at_start(&machine, &machine.load());
    assert!(!texts[0].contains("<!--"));
    assert_eq!(texts[1..], (2..6).map(|n| format!("@{n}.md @../CLAUDE.md")).collect::<Vec<_>>());
}

#[test]
fn a_project_reads_nothing_outside_itself_until_it_is_trusted() {
    let machine = Machine::new();
    machine.write("CLAUDE.md", "@~/one");
    machine.write("~/one", "first");
    symlink(machine.write("~/two", "second"), machine.environment.cwd.join("CLAUDE.local.md")).unwrap();
    let config = machine.load();
    assert_eq!((at_start(&machine, &config), config.untrusted.len()), (vec!["@~/one".to_owned()], 2));
    trust_project(&machine.environment, &config).unwrap();
    assert_eq!(at_start(&machine, &machine.load()), ["@~/one", "first", "second"]);
}

#[test]
fn nested_files_and_path_rules_wait_for_a_matching_file() {
    let machine = Machine::new();
    machine.write("CLAUDE.md", "root");
    machine.write("src/CLAUDE.md", "nested");
    machine.write(".claude/rules/web.md", "---\npaths: **/*.{ts,tsx}, docs/\n---\nweb");
    let (config, cwd) = (machine.load(), &machine.environment.cwd);
    let for_file = |path: &str| texts(instructions_for_file(&machine.environment, &config, cwd, &cwd.join(path)));
    assert_eq!(at_start(&machine, &config), ["root"]);
    assert_eq!(for_file("src/deep/a.tsx"), ["web", "nested"]);
    assert_eq!(for_file("docs/a.md"), ["web"]);
    assert!(for_file("main.rs").is_empty());
}

#[test]
fn memory_is_cut_to_its_start_and_can_be_switched_off() {
    let mut machine = Machine::new();
    machine.define(".claude/agents", "a", "memory: local");
    machine.write(".claude/agent-memory-local/a/MEMORY.md", "note\n".repeat(300));
    let project = machine.environment.cwd.to_str().unwrap().replace(|c: char| !c.is_alphanumeric(), "-");
    machine.write(&format!("~/.claude/projects/{project}/memory/MEMORY.md"), "main's");
    let config = machine.load();
    assert_eq!(
        agent_memory(&machine.environment, config.agent("a").unwrap()).unwrap().text.matches("note").count(),
        200
    );
    assert_eq!(auto_memory(&machine.environment, &config).unwrap().text, "main's");
    machine.environment.vars.insert("CLAUDE_CODE_DISABLE_AUTO_MEMORY".into(), "1".into());
    let config = machine.load();
    assert_eq!(
        agent_memory(&machine.environment, config.agent("a").unwrap()).or(auto_memory(&machine.environment, &config)),
        None
    );
}

#[test]
fn neither_a_name_nor_a_link_moves_a_memory_folder() {
    let machine = Machine::new();
    let environment = &machine.environment;
    let folder = |name: &str| {
        let agent =
            AgentDefinition { name: name.into(), memory: Some(MemoryScope::Project), ..AgentDefinition::default() };
        agent_memory(environment, &agent).map(|memory| memory.folder)
    };
    let home = environment.cwd.join(".claude/agent-memory");
    assert_eq!([folder(".."), folder("../x")], [Some(home.join("--")), Some(home.join("..-x"))]);
    std::fs::create_dir_all(&home).unwrap();
    symlink(&environment.home, home.join("a")).unwrap();
    assert_eq!(folder("a"), None);
}
