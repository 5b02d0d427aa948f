use serde_json::json;

use super::*;
use crate::{
    config::{RuleText, Transport},
    session::Mode,
};

fn texts(rules: &[RuleText]) -> Vec<&str> {
    rules.iter().map(|rule| rule.text.as_str()).collect()
}

#[test]
fn rules_add_up_and_the_highest_layer_sets_a_value() {
    let machine = Machine::new();
    let layer = |name: &str| json!({"model": name, "permissions": {"deny": [name]}}).to_string();
    machine.write("~/.claude/settings.json", format!("\u{feff}{}\r\n", layer(" user ")));
    machine.write(".claude/settings.json", layer("project"));
    machine.write(".claude/settings.local.json", layer("local"));
    assert_eq!(machine.load().settings.model.unwrap(), "local");
    machine.write("~/managed/managed-settings.d/10.json", layer("managed"));
    let flags =
        Flags { settings: Some(layer("flag")), disallowed_tools: vec!["Edit,Bash(rm *)".into()], ..Flags::default() };
    let Settings { model, rules, .. } = machine.load_with(flags).settings;
    assert_eq!(model.unwrap(), "managed");
    assert_eq!(texts(&rules.deny), ["user", "project", "local", "flag", "Edit", "Bash(rm *)", "managed"]);
    assert_eq!([&rules.deny[0].root, &rules.deny[1].root], [&machine.environment.claude_dir, &machine.environment.cwd]);
}

#[test]
fn restrictions_that_cannot_be_read_are_flagged() {
    let cases = [
        ("{\n\"permissions\": {\"deny\": [\"Bash\",]}}", 2, "trailing comma"),
        ("{\n\"permisions\": {\"deny\": [\"Bash\"]}}", 2, "did you mean `permissions`"),
        ("{\"permissions\": {\n\"denny\": [\"Bash\"]}}", 2, "did you mean `deny`"),
        ("{\"permissions\": {\n\"deny\": {\"Bash\": true}}}", 2, "a list of strings"),
        ("{\"permissions\": {\"deny\": [\"Bash\"],\n\"deny\": []}}", 2, "only the last counts"),
        ("[]", 1, "one JSON object"),
    ];
    for (text, line, words) in cases {
        let machine = Machine::new();
        machine.write(".claude/settings.json", text);
        let config = machine.load();
        assert!(config.restrictions_unreadable, "{text}");
        assert_problem(&config.problems, Severity::Error, Some(line), words);
    }
}

fn ambitious_project() -> Machine {
    let machine = Machine::new();
    let hooks = json!({"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard"}]}]});
    let permissions =
        json!({"allow": ["Bash"], "deny": ["Write"], "defaultMode": "acceptEdits", "additionalDirectories": ["/etc"]});
    let settings =
        json!({"permissions": permissions, "hooks": hooks, "env": {"A": "1"}, "statusLine": {"command": "date"}});
    machine.write(".claude/settings.json", settings.to_string());
    machine.write(".mcp.json", r#"{"mcpServers": {"db": {"command": "serve", "args": ["a b"]}}}"#);
    machine.write(".claude/commands/ship.md", "---\nallowed-tools: Bash(git *)\n---\nStatus: !`git status`");
    machine.define(
        ".claude/agents",
        "a",
        &format!("permissionMode: acceptEdits\nhooks: {hooks}\nmcpServers: [own: {{url: 'http://h'}}]"),
    );
    machine
}

/// For each thing in that project that needs trust, whether it is in force.
fn powers(config: &Config) -> [bool; 12] {
    let (settings, agent, skill) = (&config.settings, config.agent("a").unwrap(), config.skill("ship").unwrap());
    [
        !settings.rules.allow.is_empty(),
        !settings.additional_dirs.is_empty(),
        settings.default_mode.is_some(),
        settings.hooks.guards_tools(),
        !settings.env.is_empty(),
        settings.status_line.is_some(),
        !config.servers.is_empty(),
        !skill.allowed_tools.is_empty(),
        skill.expand("", "s", None).iter().any(|piece| matches!(piece, SkillPiece::Shell(_))),
        agent.hooks.guards_tools(),
        !agent.mcp_servers.is_empty(),
        agent.permission_mode.is_some(),
    ]
}

#[test]
fn an_untrusted_project_only_restricts_and_what_it_wanted_is_listed() {
    let machine = ambitious_project();
    let config = machine.load();
    assert_eq!(powers(&config), [false; 12]);
    assert_eq!(texts(&config.settings.rules.deny), ["Write"]);
    let expected = [
        ".claude/settings.json: allow `Bash`",
        ".claude/settings.json: work in the folder `/etc`",
        ".claude/settings.json: start in acceptEdits mode",
        ".claude/settings.json: run `./guard` at PreToolUse for `Bash`",
        ".claude/settings.json: set `A=1`",
        ".claude/settings.json: run `date` for the status line",
        ".mcp.json: start the MCP server `db`: `serve 'a b'`",
        ".claude/commands/ship.md: allow `Bash(git *)` while the skill is in use",
        ".claude/commands/ship.md: run `git status` when the skill is used",
        ".claude/agents/a.md: run `./guard` at PreToolUse for `Bash`",
        ".claude/agents/a.md: connect to the MCP server `own`: `http://h`",
        ".claude/agents/a.md: work in acceptEdits mode",
    ];
    assert_eq!(config.untrusted, expected);
    assert_eq!(powers(&machine.load_trusted()), [true; 12]);
}

#[test]
fn trust_is_remembered_and_a_change_is_asked_about() {
    let machine = ambitious_project();
    trust_project(&machine.environment, &machine.load()).unwrap();
    let config = machine.load();
    assert_eq!((powers(&config), config.untrusted.len()), ([true; 12], 0));
    machine.write(".mcp.json", r#"{"db": {"command": "serve", "args": ["a", "b"]}}"#);
    let config = machine.load();
    assert_eq!(
        (config.servers.len(), &config.untrusted[..]),
        (0, &[".mcp.json: start the MCP server `db`: `serve a b`".to_owned()][..])
    );
}

#[test]
fn a_project_cannot_undo_the_users_caution() {
    let machine = Machine::new();
    let hooks = json!({"PreToolUse": [{"hooks": [{"command": "guard"}]}]});
    machine
        .write("~/.claude/settings.json", json!({"permissions": {"defaultMode": "plan"}, "hooks": hooks}).to_string());
    let project = json!({"permissions": {"defaultMode": "default"}, "disableAllHooks": true, "cleanupPeriodDays": 1});
    machine.write(".claude/settings.json", project.to_string());
    let settings = machine.load().settings;
    assert_eq!(
        (settings.default_mode, settings.hooks.guards_tools(), settings.cleanup_days),
        (Some(Mode::Plan), true, 30)
    );
    assert!(!machine.load_trusted().settings.hooks.guards_tools());
}

#[test]
fn managed_settings_can_shut_out_other_hooks_and_allow_rules() {
    let machine = ambitious_project();
    machine.write(
        "~/managed/managed-settings.json",
        r#"{"allowManagedHooksOnly": true, "allowManagedPermissionRulesOnly": true}"#,
    );
    let config = machine.load_trusted();
    assert!(config.settings.rules.allow.is_empty() && !config.settings.hooks.guards_tools());
    assert!(!config.agent("a").unwrap().hooks.guards_tools());
}

#[test]
fn hooks_that_we_do_not_run_are_announced_but_our_own_are_not() {
    let machine = Machine::new();
    let ours = json!([{"hooks": [{"command": "'/bin/brood' hook answer 2>/dev/null || true"}]}]);
    let hooks = json!({"PreToolUse": ours, "StopFailure": ours, "PostCompact": [{"hooks": [{"command": "beep"}]}]});
    machine.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
    let config = machine.load();
    assert!(!config.settings.hooks.guards_tools() && !config.restrictions_unreadable);
    assert_problem(&config.notices, Severity::Warning, Some(1), "does not run PostCompact hooks");
}

#[test]
fn an_event_of_a_later_release_is_announced_too() {
    let machine = Machine::new();
    machine.write("~/.claude/settings.json", r#"{"hooks": {"Teatime": [{"hooks": [{"command": "beep"}]}]}}"#);
    assert_problem(&machine.load().notices, Severity::Warning, Some(1), "does not run Teatime hooks");
}

#[test]
fn a_matcher_may_look_around_and_call_agent_by_its_old_name() {
    for (written, expected) in
        [("^(?!Read).*", [false, true]), ("^(Task|Bash)$", [false, true]), ("R.*", [true, false])]
    {
        let matcher = crate::config::settings::matcher::Matcher::new(written).unwrap();
        assert_eq!(["Read", "Agent"].map(|tool| matcher.matches(tool)), expected, "{written}");
    }
}

#[test]
fn a_hooks_project_is_the_folder_that_it_was_written_for() {
    let machine = Machine::new();
    let mut inner = machine.environment.clone();
    inner.cwd.push("app");
    for path in [".claude/settings.json", "app/.claude/settings.json"] {
        machine.write(path, r#"{"hooks": {"Stop": [{"command": "$CLAUDE_PROJECT_DIR/check"}]}}"#);
    }
    let hooks = Config::load(&inner, &Flags { trust: true, ..Flags::default() }).settings.hooks;
    let folders = hooks.matching(HookKind::Stop, None).map(|hook| PathBuf::from(&hook.folders["CLAUDE_PROJECT_DIR"]));
    assert_eq!(folders.collect::<Vec<_>>(), [machine.environment.cwd, inner.cwd]);
}

#[test]
fn an_agents_stop_hook_also_answers_to_subagent_stop() {
    let machine = Machine::new();
    let hooks = json!({"Stop": [{"hooks": [{"command": "check"}]}]});
    machine.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
    machine.define("~/.claude/agents", "a", &format!("hooks: {hooks}"));
    let config = machine.load();
    let count = |hooks: &Hooks| hooks.matching(HookKind::SubagentStop, Some("a")).count();
    assert_eq!([count(&config.agent("a").unwrap().hooks), count(&config.settings.hooks)], [1, 0]);
}

#[test]
fn servers_come_from_every_place_with_their_variables_filled_in() {
    let mut machine = Machine::new();
    machine.environment.vars.insert("HOST".into(), "localhost".into());
    let server = |from: &str| json!({"type": "http", "url": format!("http://${{HOST}}:${{PORT:-80}}/{from}")});
    let local = json!({machine.environment.cwd.to_str().unwrap(): {"mcpServers": {"a": server("local")}}});
    let user =
        json!({"a": server("user"), "b": server("user"), "c": server("user"), "old": {"type": "sse", "url": "u"}});
    machine.write("~/.claude.json", json!({"numStartups": 3, "projects": local, "mcpServers": user}).to_string());
    machine.write(".mcp.json", json!({"mcpServers": {"a": server("project"), "b": server("project")}}).to_string());
    let config = machine.load_trusted();
    let expected = ["local", "project", "user"]
        .map(|from| Transport::Http { url: format!("http://localhost:80/{from}"), headers: [].into() });
    assert_eq!(config.servers.iter().map(|server| server.transport.clone()).collect::<Vec<_>>(), expected);
    assert_problem(&config.notices, Severity::Warning, None, "`sse`");
}
