use std::{fs, os::unix::fs::PermissionsExt, sync::mpsc, time::Duration};

use super::*;
use crate::protocol::Binding;

#[test]
fn one_mistake_in_config_toml_costs_one_setting() {
    let machine = Machine::new();
    let lines = [
        "\u{feff}theme = \"light\"",
        "mouse = nope",
        "notifcations = false",
        "ascii =\u{a0}true",
        "[keys]",
        "stop = \"z\"",
        "pause = 3",
        "[guards]",
        "stall_seconds = 9",
        "loop_flag_rounds = 0",
        "window_percent = \"lots\"",
        "[broken",
        "stall_seconds = 1",
        "[aliases]",
        "Local = \"qwen\"",
        "[models.qwen]",
        "window = 4096",
        "price = { input = -1, output = 2 }",
        "[models.llama3.1]",
        "window = 1",
    ];
    machine.write("~/config/config.toml", lines.join("\r\n"));
    machine.write("~/config/themes/mine.toml", "x = 1");
    let (found, problems) = preferences(&machine.environment);
    assert_eq!(
        problems.iter().filter_map(|problem| problem.line).collect::<Vec<_>>(),
        [2, 3, 7, 10, 11, 12, 18, 19],
        "{problems:#?}"
    );
    assert!(
        problems[1].message.contains("did you mean `notifications`")
            && problems[4].message.contains("a whole number")
            && problems[7].message.contains(r#"[models."llama3.1"]"#)
    );
    assert_eq!((found.theme.as_deref(), found.ascii, found.mouse), (Some("light"), Some(true), true));
    assert_eq!(found.bindings, [Binding { action: "stop".into(), keys: vec!["z".into()], line: 6 }]);
    assert_eq!((found.guards.stall_seconds, found.guards.loop_flag_rounds), (9, 3));
    assert_eq!(found.models.window(&found.models.resolve("local")).limit, 4096);
    assert_eq!(found.themes[0].name, "mine");
}

#[test]
fn the_later_choice_of_theme_wins() {
    let machine = Machine::new();
    let theme = || preferences(&machine.environment).0.theme.unwrap();
    machine.write("~/config/config.toml", "theme = 'dark'");
    save_theme(&machine.environment, "light").unwrap();
    assert_eq!(theme(), "light");
    machine.write("~/config/config.toml", "theme = 'ansi'");
    assert_eq!(theme(), "ansi");
}

#[test]
fn grants_and_runs_come_back_and_are_private() {
    let mut machine = Machine::new();
    for at in [1_000, 2_000] {
        save_grant(&machine.environment, "Bash(make *)").unwrap();
        note_agent_run(&machine.environment, machine.load().agent("Explore").unwrap(), at).unwrap();
    }
    let config = machine.load();
    assert!(matches!(&config.settings.rules.allow[..], [rule] if rule.text == "Bash(make *)"));
    let explore =
        config.catalog(&machine.environment).agents.into_iter().find(|agent| agent.name == "Explore").unwrap();
    assert_eq!((explore.runs, explore.last_used), (2, Some(2_000)));
    for entry in ignore::Walk::new(&machine.environment.data_dir) {
        assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    machine.environment.cwd = machine.environment.home.clone();
    assert_eq!(machine.load().settings.rules.allow, []);
}

#[test]
fn our_status_line_beats_the_settings() {
    let machine = Machine::new();
    machine.write("~/.claude/settings.json", r#"{"statusLine": {"type": "command", "command": "theirs"}}"#);
    assert_eq!(machine.load().settings.status_line.unwrap(), "theirs");
    machine.write(status_line_path(&machine.environment).to_str().unwrap(), "ours\n");
    assert_eq!(machine.load().settings.status_line.unwrap(), "ours");
}

#[test]
fn a_created_agent_loads_cleanly_and_overwrites_nothing() {
    let machine = Machine::new();
    let description = "Find: it\n---\ntools: \"*\" #1";
    let run = Seed::Run(Box::new(AgentDefinition {
        description: description.into(),
        prompt: "P".into(),
        tools: Some(vec!["Read".into()]),
        ..AgentDefinition::default()
    }));
    for (name, seed) in
        [("blank", Seed::Blank), ("reviewer", Seed::Reviewer), ("123", Seed::TestRunner), ("saved", run)]
    {
        create_agent_file(&machine.environment, name, &seed).unwrap();
        let config = machine.load();
        assert_eq!(config.problems, []);
        assert!(config.agent(name).is_some_and(|agent| agent.offers("Read") && !agent.offers("Write")));
    }
    for name in ["saved", "../up", "a:b", ""] {
        assert!(create_agent_file(&machine.environment, name, &Seed::Blank).is_err(), "{name}");
    }
    assert_eq!(machine.load().agent("saved").unwrap().description, description);
}

#[test]
fn a_change_is_noticed_in_a_folder_that_did_not_exist_and_after_it_is_made_again() {
    let machine = Machine::new();
    let (sender, loads) = mpsc::channel();
    let environment = machine.environment.clone();
    let _watch =
        watch(machine.load().watch_paths(), move || drop(sender.send(Config::load(&environment, &Flags::default()))));
    let await_agent = |name: &str| {
        machine.define(".claude/agents/deep", name, "");
        while loads.recv_timeout(Duration::from_secs(60)).unwrap().agent(name).is_none() {}
    };
    await_agent("first");
    await_agent("second");
    fs::remove_dir_all(machine.environment.cwd.join(".claude")).unwrap();
    await_agent("third");
    await_agent("fourth");
}
