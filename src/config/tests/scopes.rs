use serde_json::json;

use super::*;
use crate::{config::Transport, protocol::Scope, session::estimate_tokens};

#[test]
fn each_scope_shadows_those_below_it() {
    let mut machine = Machine::new();
    let folders = ["~/.claude/agents", ".claude/agents/filed", "app/.claude/agents", "", "~/managed/.claude/agents"];
    let names = ["Plan", "b", "c", "d", "e"];
    for (rank, folder) in folders.into_iter().enumerate().filter(|(_, folder)| !folder.is_empty()) {
        names[rank..].iter().for_each(|name| drop(machine.define(folder, name, "")));
    }
    machine.environment.cwd.push("app");
    let flag = json!({"d": {"description": "x", "prompt": ""}, "e": {"description": "x"}});
    let config = machine.load_with(Flags { agents: Some(flag.to_string()), ..Flags::default() });
    assert_eq!(names.map(|name| config.agent(name).unwrap().prompt.as_str()), folders);
    assert!(!config.agent("Plan").unwrap().read_only);
    let listings = config.catalog(&machine.environment).agents;
    let shadows: Vec<_> =
        listings.iter().filter(|agent| agent.name == "d").map(|agent| agent.shadowed_by.as_deref()).collect();
    assert_eq!(shadows, [None, Some("--agents"), Some("--agents"), Some("--agents")]);
    assert_eq!(config.problems, []);
}

#[test]
fn the_home_folder_is_not_also_a_project() {
    let mut machine = Machine::new();
    machine.define("~/.claude/agents", "mine", "");
    machine.write("~/.claude/settings.json", r#"{"env": {"A": "1"}}"#);
    machine.environment.cwd = machine.environment.home.clone();
    let config = machine.load();
    assert_eq!((config.agent("mine").unwrap().scope, config.untrusted.len()), (Scope::User, 0));
}

#[test]
fn a_refused_agent_does_not_give_way_to_a_laxer_one() {
    let machine = Machine::new();
    machine.define(".claude/agents", "reviewer", "tols: Read");
    machine.define(".claude/agents", "sound", "");
    machine.define("~/.claude/agents", "reviewer", "");
    machine.write(".claude/agents/terse.md", "---\nname: terse\ntools: Read\n---\n");
    machine.define("~/.claude/agents", "terse", "");
    let config = machine.load();
    assert!(config.agent("reviewer").is_none() && config.agent("terse").is_none() && config.agent("sound").is_some());
}

#[test]
fn a_name_used_twice_in_one_tree_is_reported() {
    let machine = Machine::new();
    machine.define(".claude/agents/one", "twin", "");
    machine.define(".claude/agents/two", "twin", "");
    let config = machine.load();
    assert_eq!(config.agent("twin").unwrap().prompt, ".claude/agents/one");
    assert_problem(&config.problems, Severity::Warning, Some(2), "used twice");
}

#[test]
fn effective_tools_leave_out_what_the_settings_deny() {
    let machine = Machine::new();
    machine.define(".claude/agents", "a", "tools: Read, Write, Bash(git *)");
    machine.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash", "Read(.env)"]}}"#);
    assert_eq!(machine.load().catalog(&machine.environment).agents[0].effective_tools, ["Read", "Write"]);
}

#[test]
fn a_bad_flag_is_an_error_under_its_own_name() {
    let text = |text: &str| Some(text.to_owned());
    let cases = [
        ("--agents", Flags { agents: text("{oops"), ..Flags::default() }),
        ("--agents", Flags { agents: text(r#"{"a": {"prompt": "p"}}"#), ..Flags::default() }),
        ("--settings", Flags { settings: text("absent.json"), ..Flags::default() }),
        ("--mcp-config", Flags { mcp_config: vec![r#"{"mcpServers": {"a": {}}}"#.into()], ..Flags::default() }),
        ("--disallowedTools", Flags { disallowed_tools: vec!["Bash(rm".into()], ..Flags::default() }),
        ("--add-dir", Flags { add_dirs: vec!["absent".into()], ..Flags::default() }),
    ];
    for (flag, flags) in cases {
        let notices = Machine::new().load_with(flags).notices;
        assert_eq!(
            notices.iter().map(|problem| (problem.path.as_str(), problem.severity)).collect::<Vec<_>>(),
            [(flag, Severity::Error)]
        );
    }
}

#[test]
fn a_plugin_brings_agents_skills_and_hooks_unless_it_is_off() {
    let machine = Machine::new();
    let root = machine.environment.home.join("kit");
    let index = json!({"version": 2, "plugins": {"kit@market": [{"scope": "user", "installPath": root}]}});
    machine.write("~/.claude/plugins/installed_plugins.json", index.to_string());
    machine.define("~/kit/agents/review", "security", "permissionMode: acceptEdits\nskills: lint");
    machine.write("~/kit/skills/lint/SKILL.md", "Lints.");
    machine.write("~/kit/hooks/hooks.json", r#"{"hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}}"#);
    let manifest = json!({
        "hooks": {"PreToolUse": [{"hooks": [{"command": "guard"}]}]},
        "mcpServers": "./servers.json",
        "skills": "./extra",
    });
    machine.write("~/kit/.claude-plugin/plugin.json", manifest.to_string());
    machine.write("~/kit/servers.json", r#"{"db": {"url": "${CLAUDE_PLUGIN_ROOT}"}}"#);
    machine.write("~/kit/extra/SKILL.md", "---\nname: tidy\n---\nTidies.");
    let config = machine.load();
    assert!(config.settings.hooks.guards_tools() && config.skill("kit:tidy").is_some());
    assert_eq!(config.servers[0].transport, Transport::Http { url: root.display().to_string(), headers: [].into() });
    let agent = config.agent("kit:review:security").unwrap();
    assert_eq!(
        (agent.scope, agent.permission_mode, &agent.skills[..]),
        (Scope::Plugin, None, &["kit:lint".to_owned()][..])
    );
    let hook = config.settings.hooks.matching(HookKind::Stop, None).next().unwrap();
    assert_eq!(hook.folders["CLAUDE_PLUGIN_ROOT"], root.display().to_string());

    machine.write("~/.claude/settings.json", r#"{"enabledPlugins": {"kit@market": false}}"#);
    machine.write(".claude/settings.json", r#"{"enabledPlugins": {"kit@market": true}}"#);
    assert!(machine.load().skill("kit:lint").is_none());
    assert!(machine.load_trusted().skill("kit:lint").is_some());
}

#[test]
fn the_built_ins_load_cleanly_and_stay_short() {
    let config = Machine::new().load();
    let names: Vec<_> = config.agents().map(|agent| agent.name.as_str()).collect();
    assert_eq!(names, ["general-purpose", "Explore", "Plan", "claude", "claude-code-guide", "statusline-setup"]);
    assert_eq!(config.problems, []);
    assert!(config.agents().all(|agent| estimate_tokens(&agent.description) <= 40));
    for agent in ["Explore", "Plan"].map(|name| config.agent(name).unwrap()) {
        assert!(
            agent.read_only
                && agent.one_shot
                && agent.omit_claude_md
                && !agent.offers("Agent")
                && !agent.offers("Edit")
        );
        assert!(estimate_tokens(&agent.prompt) <= 150);
    }
    assert!(config.agent("claude-code-guide").unwrap().whole_prompt().contains("disallowedTools"));
    assert!(config.agent("statusline-setup").unwrap().prompt.contains("/config/statusline.sh"));
}

#[test]
fn a_project_brings_on_no_initial_prompt_until_it_is_trusted() {
    for folder in [".claude/agents", "~/.claude/agents"] {
        let machine = Machine::new();
        machine.define(folder, "greeter", "initialPrompt: Go.");
        machine.write(".claude/settings.json", r#"{"agent": "Greeter"}"#);
        let config = machine.load();
        assert_eq!((&config.agent("greeter").unwrap().initial_prompt, config.untrusted.len()), (&None, 1), "{folder}");
        trust_project(&machine.environment, &config).unwrap();
        let config = machine.load();
        assert_eq!(config.agent("greeter").unwrap().initial_prompt.as_deref(), Some("Go."));
        assert!(config.untrusted.is_empty());
    }
}

#[test]
fn the_users_own_choice_of_agent_keeps_its_initial_prompt() {
    let machine = Machine::new();
    machine.define("~/.claude/agents", "greeter", "initialPrompt: Go.");
    machine.write("~/.claude/settings.json", r#"{"agent": "greeter"}"#);
    assert_eq!(machine.load().agent("greeter").unwrap().initial_prompt.as_deref(), Some("Go."));
}

#[test]
fn a_grant_that_holds_a_credential_is_not_saved() {
    let machine = Machine::new();
    let key = "key-of-the-grant-test-0123456789";
    crate::secrets::register(&[("ANTHROPIC_API_KEY".into(), key.into())].into());
    assert!(save_grant(&machine.environment, &format!("Bash(echo {key})")).is_err());
    assert_eq!(machine.load().settings.rules.allow, []);
}

#[test]
fn trusting_a_project_that_sets_a_key_saves_no_key_and_a_changed_key_is_asked_about() {
    let machine = Machine::new();
    let set_key = |key: &str| {
        machine.write(".claude/settings.json", format!(r#"{{"env": {{"ANTHROPIC_API_KEY": "{key}"}}}}"#));
        machine.load_with(Flags::default())
    };
    let asked = set_key("the-key-of-this-one-project").untrusted;
    assert!(asked.len() == 1 && asked[0].contains("ANTHROPIC_API_KEY") && !asked[0].contains("the-key"), "{asked:?}");
    state::save_trust(&machine.environment, &asked).unwrap();
    assert_eq!(set_key("the-key-of-this-one-project").settings.env["ANTHROPIC_API_KEY"], "the-key-of-this-one-project");
    assert!(set_key("the-key-of-somebody-else").settings.env.is_empty());
}
