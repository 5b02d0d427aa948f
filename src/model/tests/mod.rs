//! The client against the strict mock.

mod refusals;
mod servers;

use std::{net::TcpListener, sync::Mutex};

use futures::future::{Either, join, select};
use serde_json::{Value, json};

use super::*;
use crate::{
    mock::{Answer, Latch, Mock, call, eventually, fail, reply, say, verbatim},
    session::{Block, Header, Message, Origin, ResultContent, Role, ToolResult, ToolSpec},
};

const KEY: &str = "key-for-the-loopback-mock";
const SONNET: &str = "claude-sonnet-5-6";
const NEVER: Duration = Duration::from_secs(3_600);

fn client_with(url: &str, retries: u32, silence: Duration) -> Client {
    let retries = retries.to_string();
    let vars = [("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", KEY), ("CLAUDE_CODE_MAX_RETRIES", &retries)];
    let endpoint = Endpoint::from_vars(&vars.map(|(name, value)| (name.into(), value.into())).into());
    Client::new(endpoint.unwrap().unwrap(), ModelTable::built_in().into(), silence)
}

fn client(mock: &Mock) -> Client {
    client_with(&mock.url, 10, NEVER)
}

/// A first request, with a preamble of this many bytes.
fn brief(script: &str, preamble: usize) -> Request {
    let tools = vec![ToolSpec::new("Read", "Reads.", json!({"type": "object"}))];
    let header = Arc::new(Header { system: vec![Block::text(Origin::System, "You help.")], tools });
    let conversation = Conversation { header, ..Conversation::default() };
    let mut request = Request { model: SONNET.into(), effort: None, conversation, max_tokens: None, attended: false };
    add(&mut request, Origin::System, [Content::text("x".repeat(preamble))]);
    add(&mut request, Origin::Brief, [Content::text(format!("Play [[{script}]]"))]);
    request
}

fn add(request: &mut Request, origin: Origin, content: impl IntoIterator<Item = Content>) {
    let role = if origin == Origin::Model { Role::Assistant } else { Role::User };
    let blocks = content.into_iter().map(|content| Block { origin: origin.clone(), content }).collect();
    request.conversation.messages.push(Message { role, at: 0, blocks, reply: None, patch: None }.into());
}

fn add_result(request: &mut Request, call: &str, text: &str, is_error: bool) {
    let result = ToolResult { tool_use_id: call.into(), content: ResultContent::Text(text.into()), is_error };
    add(request, Origin::Tool, [Content::ToolResult(result)]);
}

/// Sends the request, and appends the reply to it.
async fn converse(client: &Client, request: &mut Request) -> Reply {
    let reply = client.send(request.clone(), |_| {}).await.unwrap();
    add(request, Origin::Model, reply.content.clone());
    reply
}

async fn fatal(client: &Client, request: Request) -> String {
    client.send(request, |_| {}).await.unwrap_err().to_string()
}

fn thinking(signature: &str) -> Value {
    json!({"type": "thinking", "thinking": "Hm.", "signature": signature})
}

fn events(events: &[Value]) -> Answer {
    verbatim(200, &events.iter().map(|event| format!("data: {event}\r\n\r\n")).collect::<String>())
}

/// One answer an attempt, and then a good one.
fn attempts(mock: &Mock, script: &str, answers: Vec<Answer>) {
    mock.route(script, move |request| answers.get(request.attempt).cloned().unwrap_or_else(|| say("Whole.")));
}

#[tokio::test]
async fn a_reply_streams_and_goes_back_intact() {
    let blocks = [
        thinking("c2ln"),
        json!({"type": "redacted_thinking", "data": "b3BhcXVl"}),
        json!({"type": "text", "text": "Größer als 🐣, and then some more.", "novel": 1}),
        json!({"type": "hologram", "depth": [1, 2]}),
        json!({"type": "tool_use", "id": "toolu_1_4", "name": "Read", "input": {"z": 1, "a": 2}}),
    ];
    let mock = Mock::start();
    mock.script("main", [reply(blocks.clone())]);
    let (client, mut request, mut seen) = (client(&mock), brief("main", 9), Vec::new());
    let answer = client.send(request.clone(), |progress| seen.push(progress)).await.unwrap();
    assert_eq!(json!(answer.usage), mock.of("main")[0].usage);
    let usage = Usage { output_tokens: 1, ..answer.usage };
    let started = RequestProgress::Started { model: SONNET.into(), usage, surcharges: Surcharges::default() };
    assert_eq!(seen[..3], [RequestProgress::Sent, started, RequestProgress::Delta(Delta::Thinking("Hm.".into()))]);
    assert_eq!(seen.last(), Some(&RequestProgress::Delta(Delta::Calling("Read".into()))));

    add(&mut request, Origin::Model, answer.content);
    add_result(&mut request, "toolu_1_4", "Text.", false);
    converse(&client, &mut request).await;
    let sent = &mock.of("main")[1];
    assert_eq!(sent.body["messages"][1]["content"].to_string(), json!(blocks).to_string());
    assert_eq!(sent.headers["x-api-key"], KEY);
}

#[tokio::test]
async fn results_come_first_in_the_order_of_their_calls_and_nothing_is_empty() {
    let mock = Mock::start();
    mock.script("main", [call("Read", json!({})).and(call("Read", json!({}))).and(call("Read", json!({})))]);
    let (client, mut request) = (client(&mock), brief("main", 0));
    converse(&client, &mut request).await;
    add_result(&mut request, "toolu_1_2", " ", true);
    add(&mut request, Origin::Notice, [Content::text("News."), Content::text("\n")]);
    add_result(&mut request, "orphan", "Its call was on a damaged line.", false);
    add_result(&mut request, "toolu_1_0", "First.", false);
    add(&mut request, Origin::Model, [serde_json::from_value(thinking("c2ln")).unwrap()]);
    add(&mut request, Origin::User, [Content::text("Go on.")]);
    converse(&client, &mut request).await;
    let body = &mock.of("main")[1].body;
    let blocks = body["messages"][2]["content"].as_array().unwrap();
    let texts: Vec<_> = blocks.iter().map(|block| block.get("text").unwrap_or(&block["content"])).collect();
    let expected =
        ["First.", "The result of this call was lost.", "The call failed without a message.", "News.\n\n", "Go on."];
    assert_eq!(texts, expected);
}

#[tokio::test]
async fn turns_siblings_and_forks_all_read_the_cache() {
    let mock = Mock::start();
    mock.script("main", [say("One."), (0..30).fold(say("Two."), |many, _| many.and(call("Read", json!({}))))]);
    let (client, mut request) = (client(&mock), brief("main", 8_000));
    converse(&client, &mut request).await;
    assert!(converse(&client, &mut brief("sibling", 8_000)).await.usage.cache_read_input_tokens > 2_000);

    add(&mut request, Origin::User, [Content::text("More. ".repeat(999))]);
    let wide = converse(&client, &mut request).await;
    let calls: Vec<_> = request.conversation.open_calls().iter().map(|call| call.id.clone()).collect();
    for call in &calls {
        add_result(&mut request, call, "Text.", false);
    }
    let mut fork = request.clone();
    add(&mut fork, Origin::Brief, [Content::text("Play [[fork]]")]);
    assert_eq!(converse(&client, &mut fork).await.usage.cache_read_input_tokens, wide.usage.prompt());
    assert_eq!(converse(&client, &mut request).await.usage.cache_read_input_tokens, wide.usage.prompt());
}

#[tokio::test]
async fn siblings_wait_for_the_first_only_when_they_share_a_large_prefix() {
    for (preamble, sent_at_once) in [(30_000, 3), (50_000, 1)] {
        let (mock, start, end, sent) = (Mock::start(), Latch::default(), Latch::default(), Mutex::new(0));
        mock.script("child", [say("Hi.").delayed(&start).held(&end)]);
        let client = client(&mock);
        let count = |progress| *sent.lock().unwrap() += usize::from(progress == RequestProgress::Sent);
        let siblings = futures::future::try_join_all((0..3).map(|_| client.send(brief("child", preamble), count)));
        let observer = async {
            eventually("the first requests", || mock.requests().len() >= sent_at_once).await;
            assert_eq!(*sent.lock().unwrap(), sent_at_once);
            start.release();
            eventually("the others, while the first still streams", || mock.requests().len() == 3).await;
            end.release();
        };
        join(siblings, observer).await.0.unwrap();
    }
}

#[tokio::test]
async fn only_a_model_known_to_take_them_gets_thinking_and_effort() {
    let mock = Mock::start();
    let adaptive = json!([{"type": "adaptive", "display": "summarized"}, {"effort": "low"}, 64_000]);
    for (model, expected) in
        [(SONNET, adaptive), ("claude-opus-4", json!([null, null, 32_000])), ("smol", json!([null, null, 8_192]))]
    {
        converse(&client(&mock), &mut Request { model: model.into(), effort: Some("low".into()), ..brief(model, 9) })
            .await;
        let body = &mock.of(model)[0].body;
        assert_eq!(json!([body["thinking"], body["output_config"], body["max_tokens"]]), expected);
    }
}

#[tokio::test]
async fn what_is_half_written_is_left_out() {
    let mock = Mock::start();
    let whole = || {
        reply([json!({"type": "thinking", "thinking": "", "signature": ""})]).and(say(" ")).and(call("Read", json!("")))
    };
    let cases = [
        (whole().and(call("Write", json!(r#"{"content": "hal"#))).stop_reason("max_tokens"), 1),
        (whole().and(call("Write", json!(""))).stop_reason("max_tokens"), 1),
        (whole().and(call("Write", json!("[1]"))), 1),
        (whole().stop_reason("refusal"), 0),
    ];
    for (answer, kept) in cases {
        mock.script("main", [answer]);
        let reply = converse(&client(&mock), &mut brief("main", 9)).await;
        assert!(reply.dropped_call && reply.content.len() == kept, "{reply:?}");
        assert!(reply.content.iter().all(|block| matches!(block, Content::ToolUse(call) if call.input == json!({}))));
    }
}

#[tokio::test]
async fn a_sparse_stream_with_citations_and_surcharges_is_understood() {
    let mock = Mock::start();
    let usage = json!({"input_tokens": 1, "cache_creation": {"ephemeral_1h_input_tokens": 7}});
    let stream = events(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "A"}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "citations_delta", "citation": {"url": "u"}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "novel_delta", "novel": 1}}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "1", "name": "Read"}}),
        json!({"type": "message_delta", "delta": {}, "usage": {"server_tool_use": {"web_search_requests": 2}}}),
        json!({"type": "message_stop"}),
    ]);
    mock.script("main", [stream]);
    let reply = converse(&client(&mock), &mut brief("main", 9)).await;
    let expected = json!([
        {"type": "text", "text": "A", "citations": [{"url": "u"}]},
        {"type": "tool_use", "id": "1", "name": "Read", "input": {}},
    ]);
    assert_eq!((json!(reply.content), reply.usage.total(), reply.model.as_str()), (expected, 1, SONNET));
    assert_eq!(
        reply.surcharges,
        Surcharges { hour_cache_tokens: 7, web_searches: 2, prompt_tokens: Some(1), ..Surcharges::default() }
    );
}

#[tokio::test]
async fn passing_failures_are_retried_and_a_broken_reply_is_taken_back() {
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
    let failures = [
        (fail(529, "overloaded_error", "Busy"), false),
        (verbatim(502, "<html>").header("retry-after", "0"), false),
        (fail(400, "invalid_request_error", "Odd").header("x-should-retry", "true"), false),
        (say("Half").cut(), true),
        (events(&[json!({"type": "message_start", "message": {}}), overloaded]), true),
    ];
    let checks = failures.map(|(failure, had_started)| async move {
        let (mock, mut seen) = (Mock::start(), Vec::new());
        attempts(&mock, "main", vec![failure]);
        let reply = client(&mock).send(brief("main", 9), |progress| seen.push(progress)).await.unwrap();
        assert_eq!(reply.content, [Content::text("Whole.")]);
        assert_eq!(seen.contains(&RequestProgress::Delta(Delta::Discard)), had_started);
        assert!(
            seen.iter().any(|progress| matches!(progress, RequestProgress::Waiting { reason: Reason::Retry(_), .. }))
        );
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn silence_is_given_up_before_or_within_a_stream() {
    let mock = Mock::start();
    attempts(&mock, "main", vec![say("Never").delayed(&Latch::default()), say("Half").endless()]);
    let error = fatal(&client_with(&mock.url, 1, Duration::from_millis(200)), brief("main", 9)).await;
    assert_eq!(error, "the model went silent (gave up after 2 attempts)");
}

#[tokio::test]
async fn lasting_failures_name_their_cause_and_are_not_retried() {
    let failures = [
        (
            fail(401, "authentication_error", &format!("bad key {KEY}")),
            "bad key $ANTHROPIC_API_KEY. Check ANTHROPIC_API_KEY",
        ),
        (fail(404, "not_found_error", "model: x"), "--model"),
        (fail(400, "invalid_request_error", "The cause."), "API error 400: The cause. If it happens again, /rewind"),
        (verbatim(429, r#"{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}"#), "account's limit"),
        (fail(500, "api_error", "Broken").header("x-should-retry", "false"), "Broken"),
        (verbatim(307, "").header("location", "/v1/messages"), "ANTHROPIC_BASE_URL"),
        (verbatim(200, "<html>").header("content-type", "text/html"), "ANTHROPIC_BASE_URL"),
        (fail(400, "invalid_request_error", "prompt is too long: 9 > 8"), "/compact"),
        (fail(400, "exceed_context_size_error", "No room"), "/compact"),
        (verbatim(413, "<html>"), "/compact"),
    ];
    for (failure, expected) in failures {
        let mock = Mock::start();
        mock.script("main", [failure]);
        let error = fatal(&client(&mock), brief("main", 9)).await;
        assert!(error.contains(expected) && mock.requests().len() == 1, "{error}");
    }
}

#[tokio::test]
async fn a_refused_connection_is_soon_given_up() {
    // The near end of a connection keeps its port from others, and nothing listens there.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let error =
        fatal(&client_with(&format!("http://{}", socket.local_addr().unwrap()), 10, NEVER), brief("main", 9)).await;
    assert!(error.contains("ANTHROPIC_BASE_URL") && error.contains("3 attempts"), "{error}");
}

#[tokio::test]
async fn a_server_that_has_answered_is_waited_for_through_a_minute_of_refusals() {
    use std::io::{Read, Write};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client_with(&format!("http://{}", listener.local_addr().unwrap()), 10, NEVER);
    let server = std::thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        assert!(connection.read(&mut [0; 64]).unwrap() > 0);
        connection.write_all(b"HTTP/1.1 400 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
        // The open connection keeps the port from others once nothing listens there.
        connection
    });
    assert!(fatal(&client, brief("main", 9)).await.contains("400"));
    let _connection = server.join().unwrap();
    tokio::time::pause();
    let started = tokio::time::Instant::now();
    let error = fatal(&client, brief("main", 9)).await;
    assert!(error.contains("11 attempts") && started.elapsed() > Duration::from_secs(70), "{error}");
}

#[tokio::test]
async fn a_long_rate_limit_holds_one_model_and_is_sat_out_only_when_attended() {
    let mock = Mock::start();
    attempts(&mock, "first", vec![fail(429, "rate_limit_error", "Slow down").header("retry-after", "3600")]);
    let client = client(&mock);
    assert!(fatal(&client, brief("first", 9)).await.contains("rate limit"));

    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let held = client.send(Request { attended: true, ..brief("second", 9) }, |progress| sender.send(progress).unwrap());
    let Either::Right((first, _)) = select(Box::pin(held), Box::pin(seen.recv())).await else { panic!("not held") };
    assert!(matches!(first, Some(RequestProgress::Waiting { reason: Reason::RateLimit, .. })));
    converse(&client, &mut Request { model: "other".into(), ..brief("third", 9) }).await;
    assert!(mock.of("second").is_empty());
}

#[tokio::test]
async fn a_short_rate_limit_ends_in_the_same_request() {
    let mock = Mock::start();
    attempts(&mock, "main", vec![fail(429, "rate_limit_error", "Slow down").header("retry-after-ms", "50")]);
    converse(&client(&mock), &mut brief("main", 9)).await;
    assert_eq!(mock.of("main")[0].body, mock.of("main")[1].body);
}

#[tokio::test]
async fn refused_thinking_is_dropped_for_good_and_new_thinking_is_kept() {
    let mock = Mock::start();
    mock.route("main", |request| match request.mentions("sig0") {
        true => fail(400, "invalid_request_error", "This thinking block is bound to a different conversation."),
        false => reply([thinking(&format!("sig{}", request.step))]).and(say("So.")),
    });
    let (client, mut request) = (client(&mock), brief("main", 9));
    for _ in 0..3 {
        converse(&client, &mut request).await;
        add(&mut request, Origin::User, [Content::text("Go on.")]);
    }
    let sent: Vec<_> = mock.of("main").iter().map(|sent| (sent.mentions("sig0"), sent.mentions("sig1"))).collect();
    assert_eq!(sent, [(false, false), (true, false), (false, false), (false, true)]);
}

#[tokio::test]
async fn dropping_the_future_hangs_up() {
    let mock = Mock::start();
    mock.script("main", [say("On and on").endless()]);
    let client = client(&mock);
    let task = tokio::spawn(async move { client.send(brief("main", 9), |_| {}).await });
    eventually("the request", || !mock.requests().is_empty()).await;
    assert!(!mock.requests()[0].hung_up());
    task.abort();
    eventually("the hang-up", || mock.requests()[0].hung_up()).await;
}
