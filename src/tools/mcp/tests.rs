use std::sync::Mutex;

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use base64::Engine;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::{
    config::Transport,
    mock::{eventually, mcp_result, mcp_script},
    session::ResultContent,
    tools::{picture::tests::grey, tests::serve},
};

const TOOL: &str = "mcp__my_words__say_hi";

struct ServerFixture {
    servers: Servers,
    scope: ProcessScope,
    folder: TempDir,
    warnings: Arc<Mutex<String>>,
}

impl ServerFixture {
    fn start(configs: Vec<ServerConfig>) -> Self {
        let folder = TempDir::new().unwrap();
        let scope = ProcessScope::scratch(folder.path());
        let warnings = Arc::<Mutex<String>>::default();
        let sink = warnings.clone();
        let on_change = move |warning: Option<String>| sink.lock().unwrap().extend(warning);
        Self {
            servers: Servers::start(configs, scope.clone(), folder.path().into(), on_change),
            scope,
            folder,
            warnings,
        }
    }

    async fn call(&self, order: &str) -> String {
        self.servers.call(TOOL, &json!({"do": order})).await.content.text().into()
    }
}

fn stdio(name: &str, script: &str) -> ServerConfig {
    let transport = Transport::Stdio { command: "sh".into(), args: vec!["-c".into(), script.into()], env: [].into() };
    ServerConfig { name: name.into(), transport, call_timeout: None }
}

fn words() -> ServerConfig {
    stdio("my words", &mcp_script(&mcp_result("tools/list")))
}

#[tokio::test]
async fn a_dead_or_silent_server_holds_up_no_other_and_a_dead_one_is_named() {
    let fixture =
        ServerFixture::start(vec![words(), stdio("dead", "echo no key >&2; exit 2"), stdio("mute", "sleep 600")]);
    let servers = &fixture.servers;
    let states = || servers.listings().into_iter().map(|listing| listing.state).collect::<Vec<_>>();
    eventually("two to settle", || !states()[..2].contains(&ServerState::Starting)).await;
    let ready = ServerState::Ready { tools: vec!["say.hi".into()] };
    assert_eq!(states(), [ready, ServerState::Failed("it exited with code 2: no key".into()), ServerState::Starting]);
    assert_eq!(*fixture.warnings.lock().unwrap(), "The MCP server dead is down: it exited with code 2: no key");
    assert_eq!(servers.specs(), [ToolSpec::new(TOOL, "", json!({"type": "object", "properties": {}}))]);
    assert_eq!(fixture.call("").await, "hi");
    servers.close().await;
    assert!(fixture.call("").await.contains("closed"));
    assert_eq!(fixture.scope.stop_all().await, 0);
}

#[tokio::test]
async fn a_crash_or_an_enormous_result_costs_that_call_alone() {
    let fixture = ServerFixture::start(vec![words()]);
    for order in ["crash", "flood", "crash"] {
        assert!(fixture.call(order).await.contains("The MCP call failed"), "{order}");
        assert_eq!(fixture.call("").await, "hi", "after {order}");
    }
    assert!(fixture.warnings.lock().unwrap().contains("boom"));
    let starts = std::fs::read_to_string(fixture.folder.path().join("starts")).unwrap();
    assert_eq!(starts.lines().collect::<Vec<_>>(), [fixture.folder.path().to_str().unwrap(); 3]);
}

#[tokio::test]
async fn a_call_that_gets_no_answer_is_given_up() {
    let fixture = ServerFixture::start(vec![ServerConfig { call_timeout: Some(Duration::from_millis(20)), ..words() }]);
    assert!(fixture.call("ignore").await.contains("no answer within 0.02 s"));
}

#[tokio::test]
async fn an_odd_tool_or_a_cursor_that_leads_nowhere_costs_no_other_tool() {
    let tools = json!([
        {"name": "find", "inputSchema": {"properties": {"ids[]": {}}}},
        {"name": "text", "inputSchema": "none"},
        {"description": "Nameless."},
        {"name": "say.hi"},
        {"name": "say_hi"},
    ]);
    let fixture =
        ServerFixture::start(vec![stdio("my words", &mcp_script(&json!({"tools": tools, "nextCursor": "1"})))]);
    fixture.servers.ready().await;
    let specs = fixture.servers.specs();
    assert_eq!(specs.iter().map(|spec| spec.name()).collect::<Vec<_>>(), [TOOL]);
    assert!(fixture.warnings.lock().unwrap().contains("`find`, as the API takes no parameter named `ids[]`; `text`"));
    assert!(fixture.warnings.lock().unwrap().contains("`say_hi`, as the API would take it for `say.hi`"));
    assert_eq!(fixture.servers.instructions(&specs), [("my words".into(), "GREET-FIRST".into())]);
    assert_eq!(fixture.servers.instructions(&[]), []);
}

#[test]
fn a_union_keeps_the_parameters_of_every_branch() {
    let branch = |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {}}, "required": [kind]});
    let definitions = json!({"title": branch("title")});
    let written = json!({
        "oneOf": [branch("number"), {"$ref": "#/$defs/title"}, {"$ref": "#"}],
        "allOf": [{"properties": {"team": {}}, "required": ["team"]}],
        "$defs": definitions,
    });
    let spec = schema::spec("shop", &json!({"name": "find", "inputSchema": written})).unwrap();
    let kind = json!({"anyOf": [{"const": "number"}, {"const": "title"}]});
    let properties = json!({"team": {}, "kind": kind, "number": {}, "title": {}});
    let expected = json!({"$defs": definitions, "type": "object", "properties": properties, "required": ["team"]});
    assert_eq!(spec.fields()["input_schema"], expected);
    assert!(spec.fields()["description"].as_str().unwrap().contains("number; title"));
}

#[tokio::test]
async fn a_server_is_reached_over_http_with_its_headers() {
    let answer = async |headers: HeaderMap, Json(request): Json<Value>| match request.get("id") {
        _ if headers["x-team"] != "blue" => StatusCode::FORBIDDEN.into_response(),
        Some(id) => {
            Json(json!({"jsonrpc": "2.0", "id": id, "result": mcp_result(request["method"].as_str().unwrap())}))
                .into_response()
        }
        None => StatusCode::ACCEPTED.into_response(),
    };
    let url = serve(Router::new().route("/", post(answer))).await;
    let transport = Transport::Http { url, headers: [("X-Team".into(), "blue".into())].into() };
    assert_eq!(ServerFixture::start(vec![ServerConfig { transport, ..words() }]).call("").await, "hi");
}

#[test]
fn a_result_is_bounded_and_keeps_its_pictures() {
    let data = base64::engine::general_purpose::STANDARD.encode(grey(1, 1, image::ImageFormat::Png));
    let content = json!([{"type": "text", "text": "é".repeat(99_999)}, {"type": "image", "data": data}]);
    let output = result::output(&json!({"isError": true, "content": content}));
    assert!(output.is_error && output.content.text().len() < 101_000);
    assert!(matches!(output.content, ResultContent::Blocks(blocks) if blocks.len() == 2));
}

#[tokio::test]
async fn a_server_whose_greeting_is_refused_is_reported_with_that_cause() {
    let script = mcp_script(&mcp_result("tools/list")).replace("2025-06-18", "2999-01-01");
    let fixture = ServerFixture::start(vec![stdio("new", &script)]);
    fixture.servers.ready().await;
    let warnings = fixture.warnings.lock().unwrap();
    assert!(warnings.contains("2999-01-01"), "{warnings}");
}
