//! The real Claude Code, against the loopback mock, to check what the stand-in only imitates.

use serde_json::json;

use super::only_session;
use crate::support::{
    home::Home,
    mock::{Mock, call, say},
};

/// Run `BROOD_TEST_CLAUDE=$(command -v claude) cargo test --test binary real_claude -- --ignored`. Claude Code gets a
/// scratch home and the mock's address, so neither your sign-in nor your settings take part.
#[test]
#[ignore = "needs Claude Code at BROOD_TEST_CLAUDE"]
fn the_real_claude_code_delegates_and_its_subagent_is_billed() {
    let program = std::env::var("BROOD_TEST_CLAUDE").expect("BROOD_TEST_CLAUDE is the path of `claude`");
    let mock = Mock::lenient();
    let brief = json!({"description": "job child", "prompt": "Play [[child]]", "run_in_background": false});
    mock.script("main", [call("Agent", brief), say("All done.")]).script("child", [say("Reported.")]);
    let home = Home::new(&mock).with_var("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let folder = home.write("~/bin/.keep", "").with_file_name("");
    std::os::unix::fs::symlink(program, folder.join("claude")).expect("a new link");
    let path = format!("{}:{}", folder.display(), home.env["PATH"]);
    let home = home.with_var("PATH", &path);
    assert_eq!(home.ask("main", &["--engine", "claude"])["result"], "All done.");
    let child = &only_session(&home)["agents"][1];
    assert_eq!((&child["description"], &child["status"]), (&json!("job child"), &json!("done")));
    assert_eq!((&child["requests"], &child["lower_bound"]), (&json!(1), &json!(false)));
}
