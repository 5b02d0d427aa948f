//! `brood agents`.

use serde_json::json;

use crate::support::home::Home;

const SOUND: &str =
    "---\nname: sound\ndescription: Use when: ever\ntools: Read, Bash(git *)\nmodel: haiku\nteam: x\n---\nP\n";
const MISSPELT: &str = "---\nname: careless\ndescription: d\ndisalowedTools: Write\n---\nP\n";

#[test]
fn json_gives_definitions_as_written_and_problems_with_their_lines() {
    let home = Home::offline();
    home.write(".claude/agents/sound.md", SOUND);
    home.write(".claude/agents/careless.md", MISSPELT);
    let report = home.run(&["agents", "--json"]).json();
    let agent = &report["agents"][0];
    assert_eq!(
        json!([agent["name"], agent["scope"], agent["description"], agent["tools"], agent["model"]]),
        json!(["sound", "project", "Use when: ever", ["Read", "Bash(git *)"], "haiku"])
    );
    let problem = &report["problems"][0];
    assert_eq!(json!([problem["line"], problem["severity"], report["problems"][1]]), json!([4, "error", null]));
    assert!(problem["path"].as_str().unwrap().ends_with(".claude/agents/careless.md"));
}

#[test]
fn check_fails_on_an_error_but_not_on_a_warning() {
    let home = Home::offline();
    home.write(".claude/agents/styled.md", "---\nname: styled\ndescription: d\nmax_turns: 3\n---\n");
    assert_eq!(home.run(&["agents", "--check"]).code, Some(0));
    home.write(".claude/agents/careless.md", MISSPELT);
    let checked = home.run(&["agents", "--check"]);
    assert_eq!((checked.code, home.run(&["agents"]).code), (Some(1), Some(0)));
    assert!(
        checked
            .stdout
            .contains(".claude/agents/careless.md:4: error: the agent is not loaded: `disalowedTools` is not a key")
    );
}

#[test]
fn the_list_shows_shadows_tools_and_what_waits_for_trust_as_plain_text() {
    let home = Home::offline();
    home.write(".claude/agents/sound.md", SOUND.replace("ever", "\u{1b}[2J"));
    home.write("~/.claude/agents/sound.md", SOUND);
    home.write(".claude/settings.json", r#"{"permissions": {"allow": ["Bash"]}}"#);
    let listed = home.run(&["agents"]).stdout;
    for expected in
        ["tools: Read, Bash(git *)", "unused keys: team", "shadowed by .claude/agents/sound.md", "allow `Bash`"]
    {
        assert!(listed.contains(expected), "{expected} in {listed}");
    }
    assert!(!listed.contains('\u{1b}'));
}
