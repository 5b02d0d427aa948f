//! MCP servers, as a conversation meets them.

use serde_json::json;

use super::*;
use crate::mock::{mcp_result, mcp_script};

const TOOL: &str = "mcp__words__say_hi";

fn configure(stage: &mut Stage, first: &str) {
    let script = format!("{first}\n{}", mcp_script(&mcp_result("tools/list")));
    let servers = json!({"words": {"command": "sh", "args": ["-c", script]}, "gone": {"command": "not-installed"}});
    stage.options.flags.mcp_config = vec![servers.to_string()];
}

#[tokio::test]
async fn an_unattended_run_gets_the_tools_and_instructions_and_names_a_failed_server() {
    let mut stage = Stage::new();
    stage.options.attended = false;
    configure(&mut stage, "");
    let seat = stage.played("main").await;
    assert!(stage.last("main").tools().contains(&TOOL) && stage.last("main").mentions("GREET-FIRST"));
    assert!(seat.notes().contains("The MCP server gone is down"), "{}", seat.notes());
}

#[tokio::test]
async fn a_late_server_joins_the_conversation_with_the_next_prompt_and_stays_after_a_resume() {
    let mut stage = Stage::new();
    let id = stage.played("first").await.close().await;
    configure(&mut stage, "");
    let mut seat = stage.reopen(&id);
    let is_ready =
        |change: &Change| matches!(change, Change::Catalog(it) if format!("{:?}", it.servers).contains("say.hi"));
    seat.until("the server", |seat| seat.changes.iter().any(is_ready)).await;
    seat.play("second").await;
    let request = stage.last("second");
    assert!(request.tools().contains(&TOOL) && request.mentions("GREET-FIRST") && request.mentions("[[first]]"));
    stage.reopen(&seat.close().await).play("third").await;
    assert_eq!(stage.last("third").tools(), request.tools());
    assert!(stage.last("third").mentions("[[first]]") && stage.last("third").mentions("[[second]]"));
}
