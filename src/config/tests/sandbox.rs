use serde_json::{Value, json};

use super::*;

fn machine(user: Value, project: Value) -> Machine {
    let machine = Machine::new();
    machine.write("~/.claude/settings.json", json!({"sandbox": user}).to_string());
    machine.write(".claude/settings.json", json!({"sandbox": project}).to_string());
    machine
}

#[test]
fn the_sandbox_is_off_until_a_setting_or_the_user_turns_it_on() {
    let sandbox = Machine::new().load().settings.sandbox;
    assert_eq!(sandbox.in_force(None), None);
    assert!(sandbox.in_force(Some(true)).unwrap().runs_unasked);
    let sandbox = machine(json!({"enabled": " True "}), json!({})).load().settings.sandbox;
    assert!(sandbox.in_force(None).unwrap().runs_unasked);
    assert_eq!(sandbox.in_force(Some(false)), None);
}

#[test]
fn an_untrusted_project_cannot_loosen_the_sandbox() {
    let strict = json!({"enabled": true, "failIfUnavailable": true, "autoAllowBashIfSandboxed": false,
        "allowUnsandboxedCommands": false});
    let loose = json!({"enabled": false, "failIfUnavailable": false, "autoAllowBashIfSandboxed": true,
        "allowUnsandboxedCommands": true, "excludedCommands": ["sh"], "filesystem": {"allowWrite": ["~"]}});
    let project = machine(strict.clone(), loose);
    let config = project.load();
    assert_eq!(config.untrusted.len(), 6, "{:#?}", config.untrusted);
    assert_eq!(config.settings.sandbox, machine(strict, json!({})).load().settings.sandbox);
    let trusted = project.load_trusted().settings.sandbox;
    assert_eq!(trusted.in_force(None), None);
    assert_eq!(trusted.allow_write, [project.environment.home.as_path()]);
}

#[test]
fn an_untrusted_project_can_tighten_the_sandbox_but_spares_no_approval() {
    let tight = json!({"enabled": true, "allowUnsandboxedCommands": false, "filesystem": {"denyRead": ["/keys"]}});
    let project = machine(json!({}), tight);
    let config = project.load();
    assert_eq!(config.untrusted, [".claude/settings.json: run commands in the sandbox without asking"]);
    let sandbox = config.settings.sandbox.in_force(None).unwrap();
    assert!(!sandbox.runs_unasked && !sandbox.allows_leaving);
    assert_eq!(sandbox.deny_read[0].text, "Read(//keys)");
    assert!(config.settings.sandbox.in_force(Some(true)).unwrap().runs_unasked);
    assert!(project.load_trusted().settings.sandbox.in_force(None).unwrap().runs_unasked);
}

#[test]
fn managed_settings_overrule_the_users_choice() {
    let machine = machine(json!({"enabled": false}), json!({}));
    machine.write("~/managed/managed-settings.json", r#"{"sandbox": {"enabled": true}}"#);
    let sandbox = machine.load().settings.sandbox;
    assert!(sandbox.in_force(Some(false)).is_some());
    assert_eq!(sandbox.check_choice(false).unwrap_err(), "Managed settings keep the sandbox on.");
}

#[test]
fn unsupported_keys_are_reported_and_open_nothing() {
    let user = json!({"enabled": true, "enableWeakerNestedSandbox": false,
        "network": {"allowedDomains": ["example.com"], "allowUnixSockets": []},
        "filesystem": {"disabled": true, "allowRead": ["~"], "allowWrite": ["~/*", "$HOME"]}});
    let sandbox = machine(user, json!({})).load().settings.sandbox;
    let named: Vec<_> = sandbox.unsupported.iter().filter_map(|problem| problem.message.split('`').nth(1)).collect();
    assert_eq!(
        named,
        [
            "sandbox.filesystem.disabled",
            "sandbox.filesystem.allowRead",
            "~/*",
            "$HOME",
            "sandbox.network.allowedDomains"
        ]
    );
    let plain = machine(json!({"enabled": true}), json!({})).load().settings.sandbox;
    let mut rest = sandbox;
    rest.unsupported.clear();
    assert_eq!(rest, plain);
}

#[test]
fn a_restriction_of_the_sandbox_that_cannot_be_read_is_an_error() {
    for (sandbox, words) in [
        (json!(true), "must be an object"),
        (json!({"enabled": "sometimes"}), "true or false"),
        (json!({"enable": true}), "did you mean `enabled`"),
        (json!({"denyRead": ["~/.ssh"]}), "did you mean `filesystem`"),
        (json!({"filesystem": {"denyReed": ["~/.ssh"]}}), "did you mean `denyRead`"),
        (json!({"credentials": {"files": [{"mode": "deny"}]}}), "each have a `path`"),
    ] {
        let config = machine(sandbox, json!({})).load();
        assert!(config.restrictions_unreadable, "{words}");
        assert_problem(&config.problems, Severity::Error, Some(1), words);
    }
}
