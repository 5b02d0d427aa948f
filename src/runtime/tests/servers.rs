//! MCP servers, as a conversation meets them.

use serde_json::json;

use super::*;
use crate::mock::{mcp_result, mcp_script};

const TOOL: &str = "mcp__words__say_hi";

fn configure(setup: &mut TestSetup, first: &str) {
    let script = format!("{first}\n{}", mcp_script(&mcp_result("tools/list")));
    let servers = json!({"words": {"command": "sh", "args": ["-c", script]}, "gone": {"command": "not-installed"}});
    setup.options.flags.mcp_config = vec![servers.to_string()];
}

#[tokio::test]
async fn an_unattended_run_gets_the_tools_and_instructions_and_names_a_failed_server() {
    let mut setup = TestSetup::new();
    setup.options.attended = false;
    configure(&mut setup, "");
    let client = setup.played("main").await;
    assert!(setup.last("main").tools().contains(&TOOL) && setup.last("main").mentions("GREET-FIRST"));
    assert!(client.notes().contains("The MCP server gone is down"), "{}", client.notes());
}

#[tokio::test]
async fn a_late_server_joins_the_conversation_with_the_next_prompt_and_stays_after_a_resume() {
    let mut setup = TestSetup::new();
    let id = setup.played("first").await.close().await;
    configure(&mut setup, "");
    let mut client = setup.reopen(&id);
    let is_ready =
        |change: &Change| matches!(change, Change::Catalog(it) if format!("{:?}", it.servers).contains("say.hi"));
    client.until("the server", |client| client.changes.iter().any(is_ready)).await;
    client.play("second").await;
    let request = setup.last("second");
    assert!(request.tools().contains(&TOOL) && request.mentions("GREET-FIRST") && request.mentions("[[first]]"));
    setup.reopen(&client.close().await).play("third").await;
    assert_eq!(setup.last("third").tools(), request.tools());
    assert!(setup.last("third").mentions("[[first]]") && setup.last("third").mentions("[[second]]"));
}
