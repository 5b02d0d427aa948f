//! What gateways, local servers and office networks do differently.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::{
    Json, Router,
    routing::{get, post},
};
use futures::FutureExt;

use super::*;

fn client_for(vars: &[(&str, &str)], key_helper: Option<KeyHelper>) -> Client {
    let vars = vars.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Client::new(Endpoint::new(&vars, key_helper).unwrap().unwrap(), ModelTable::built_in().into(), NEVER)
}

#[tokio::test]
async fn a_local_server_is_asked_for_its_window() {
    let pages = [
        ("/props", json!({"default_generation_settings": {"n_ctx": 8_192}}), 8_192, false),
        (
            "/api/ps",
            json!({"models": [{"name": "other", "context_length": 1}, {"name": "smol:latest", "context_length": 4_096}]}),
            4_096,
            true,
        ),
        ("/v1/models", json!({"data": [{"id": "smol", "max_model_len": 32_768}]}), 32_768, false),
    ];
    for (path, page, window, warns) in pages {
        let stream = async || ([("content-type", "text/event-stream")], "data: {\"type\": \"message_stop\"}\n\n");
        let routes = Router::new().route("/v1/messages", post(stream)).route(path, get(async move || Json(page)));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = client_with(&format!("http://{}", listener.local_addr().unwrap()), 0, NEVER);
        tokio::spawn(axum::serve(listener, routes).into_future());
        let mut seen = Vec::new();
        client
            .send(Request { model: "smol".into(), ..brief("main", 9) }, |progress| seen.push(progress))
            .await
            .unwrap();
        assert_eq!(client.told_window("smol"), Some(window));
        assert_eq!(seen.iter().any(|progress| matches!(progress, RequestProgress::Notice(_))), warns, "{path}");
    }
}

#[tokio::test]
async fn a_proxy_carries_requests_to_other_machines_and_none_to_this_one() {
    let (proxy, local) = (Mock::start(), Mock::start());
    for (script, url) in [("far", "http://model.invalid"), ("near", &local.url)] {
        let client = client_for(&[("ANTHROPIC_BASE_URL", url), ("http_proxy", &proxy.url)], None);
        converse(&client, &mut brief(script, 9)).await;
    }
    assert_eq!([proxy.of("far").len(), proxy.of("near").len(), local.of("near").len()], [1, 0, 1]);
}

#[tokio::test]
async fn a_helpers_key_is_kept_until_the_server_refuses_it() {
    let mock = Mock::start();
    mock.route(
        "late",
        |sent| if sent.headers["x-api-key"] == "key0" { fail(401, "error", "Expired") } else { say("Fine.") },
    );
    mock.route("never", |_| fail(401, "error", "No"));
    let runs = AtomicUsize::new(0);
    let print_key = move || futures::future::ok(format!("key{}\n", runs.fetch_add(1, Ordering::Relaxed))).boxed();
    let client = client_for(&[("ANTHROPIC_BASE_URL", &mock.url)], Some(KeyHelper::new(NEVER, print_key)));
    converse(&client, &mut brief("early", 9)).await;
    converse(&client, &mut brief("late", 9)).await;
    assert!(fatal(&client, brief("never", 9)).await.ends_with("Check apiKeyHelper"));
    let keys: Vec<_> = mock.requests().iter().map(|sent| sent.headers["authorization"].clone()).collect();
    assert_eq!(keys, ["Bearer key0", "Bearer key0", "Bearer key1", "Bearer key1", "Bearer key2"]);
}

#[tokio::test]
async fn usage_that_is_summed_over_searches_is_billed_but_does_not_fill_the_window() {
    let mock = Mock::start();
    let summed = json!({"input_tokens": 270_000, "server_tool_use": {"web_search_requests": 2}});
    let stream = events(&[
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 90_000}}}),
        json!({"type": "message_delta", "delta": {}, "usage": summed}),
        json!({"type": "message_stop"}),
    ]);
    mock.script("main", [stream]);
    let reply = converse(&client(&mock), &mut brief("main", 9)).await;
    let bill = ModelTable::built_in().bill("r", "claude-haiku-5-5", reply.usage, reply.surcharges);
    assert_eq!((bill.usage.prompt(), bill.prompt_tokens), (270_000, Some(90_000)));
    assert!((bill.cost_usd.unwrap() - 0.047).abs() < 1e-9, "the price of a long prompt does not apply: {bill:?}");
}

#[tokio::test]
async fn a_refusal_before_any_output_is_free_and_explained() {
    let mock = Mock::start();
    let stream = events(&[
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 900}}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"explanation": "Why."}}}),
        json!({"type": "message_stop"}),
    ]);
    mock.script("main", [stream]);
    let reply = converse(&client(&mock), &mut brief("main", 9)).await;
    assert_eq!((reply.usage.total(), reply.explanation.as_deref()), (0, Some("Why.")));
}

#[test]
fn the_input_of_a_call_and_the_pings_beside_it_are_signs_of_life() {
    use crate::model::stream::{ReplyBuilder, StreamStep};
    let mut builder = ReplyBuilder::new(SONNET);
    assert!(matches!(builder.ping(), StreamStep::Quiet));
    builder.take(r#"{"type": "content_block_start", "content_block": {"type": "tool_use"}}"#).unwrap();
    assert!(matches!(builder.ping(), StreamStep::Alive));
    assert!(matches!(
        builder.take(r#"{"type": "content_block_delta", "delta": {"partial_json": "{"}}"#),
        Ok(StreamStep::Alive)
    ));
}

#[test]
fn a_model_is_found_in_each_gateways_spelling() {
    let table = ModelTable::built_in();
    let spellings = [
        ("anthropic/claude-fable-5.2", "claude-fable-5-2"),
        ("us.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("claude-opus-4-6@default", "claude-opus-4-6"),
        ("anthropic/claude-3.7-sonnet:thinking", "claude-3-7-sonnet"),
        ("Claude-4.5-Sonnet", "claude-sonnet-4-5"),
        ("claude-sonnet-4-5-thinking", "claude-sonnet-4-5"),
        ("claude-opus-4.6-1m", "claude-opus-4-6"),
        ("claude-opus-4-0", "claude-opus-4"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku"),
    ];
    for (spelling, id) in spellings {
        assert_eq!(table.info(spelling), Some(&table.models[id]), "{spelling}");
    }
    assert_eq!(table.info("claude-opus-5-9"), None);
}
