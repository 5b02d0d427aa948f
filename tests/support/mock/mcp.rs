//! A small MCP server.

use serde_json::{Value, json};

/// What an MCP server with the one tool `say.hi` answers to a method.
pub fn mcp_result(method: &str) -> Value {
    match method {
        "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"}, "instructions": "GREET-FIRST"}),
        "tools/list" => json!({"tools": [{"name": "say.hi", "inputSchema": {"anyOf": []}}]}),
        _ => json!({"content": [{"type": "text", "text": "hi"}]}),
    }
}

/// An MCP server for `sh` that lists these tools. A call can tell it to `crash`, to `ignore` the call, or to `flood`
/// the client with 17 MB. Each start adds the project's folder to the file `starts`.
pub fn mcp_script(listing: &Value) -> String {
    format!(
        r#"echo "$CLAUDE_PROJECT_DIR" >> starts
        while read -r line; do
            case $line in
                *crash*) echo boom >&2; exit 9;;
                *'"ignore"'*) continue;;
                *flood*) result="{{\"content\":[{{\"type\":\"text\",\"text\":\"$(printf %17000000s)\"}}]}}";;
                *'"initialize"'*) result='{}';;
                *'"tools/list"'*) result='{listing}';;
                *'"tools/call"'*) result='{}';;
                *) continue;;
            esac
            id=${{line#*\"id\":}}
            echo "{{\"jsonrpc\":\"2.0\",\"id\":${{id%%,*}},\"result\":$result}}"
        done"#,
        mcp_result("initialize"),
        mcp_result("tools/call")
    )
}
