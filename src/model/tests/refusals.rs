//! A server that refuses a part of the request, in each of the ways that real ones do.

use super::*;
use crate::mock;

fn picture(data: &str) -> Content {
    Content::Other(json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}))
}

fn block(value: Value) -> Content {
    serde_json::from_value(value).unwrap()
}

fn search(id: &str) -> Content {
    block(json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}))
}

/// A request with one of everything that a server might refuse.
fn laden() -> Request {
    let mut request = Request { effort: Some("max".into()), ..brief("main", 9) };
    let tools = &mut Arc::make_mut(&mut request.conversation.header).tools;
    tools.extend(["web_search", "mcp__shop__odd", "mcp__shop__odd2"].map(|name| ToolSpec::new(name, "", json!({}))));
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": []});
    let cited = json!({"type": "text", "text": "Cited.", "citations": [{"encrypted_index": "x"}]});
    add(&mut request, Origin::User, [picture("OLD")]);
    add(&mut request, Origin::Model, [block(thinking("c2ln")), search("s1"), block(found), block(cited)]);
    add(&mut request, Origin::User, [picture("FIRST"), picture("SECOND")]);
    request
}

/// Sends the request, and returns the outcome with what the user was told.
async fn send(client: &Client, request: &Request) -> (Result<Reply, Error>, Vec<String>) {
    let mut notices = Vec::new();
    let keep = |progress| {
        if let RequestProgress::Notice(text) = progress {
            notices.push(text);
        }
    };
    (client.send(request.clone(), keep).await, notices)
}

fn holds(request: &mock::Request, json: &str) -> bool {
    request.body.to_string().contains(json)
}

#[tokio::test]
async fn the_refused_part_alone_is_left_out_from_then_on_and_the_user_is_told_once() {
    // Each case is a status, the server's words, what it objects to, and what must still be sent.
    let cases = [
        (400, "Web search is not enabled for this organization.", r#""name":"web_search""#, "Cited."),
        (
            400,
            "[{'type': 'missing', 'loc': ('body', 'tools', 1, 'input_schema')}]",
            r#""name":"web_search""#,
            "mcp__shop__odd",
        ),
        (
            400,
            "messages.1.content.2: Invalid `encrypted_content` in `search_result` block",
            "tool_use_id",
            "web_search",
        ),
        (400, "tools.2.custom.input_schema: JSON schema is invalid", r#""mcp__shop__odd""#, "mcp__shop__odd2"),
        (400, "Invalid schema for function 'mcp__shop__odd2'", "mcp__shop__odd2", "mcp__shop__odd"),
        (
            400,
            "request.tools[0].function_declarations[3].parameters: missing field",
            "mcp__shop__odd2",
            "mcp__shop__odd",
        ),
        (400, "tools.function.parameters is not a valid json schema", r#""mcp__shop__odd""#, "web_search"),
        (500, "JSON schema conversion failed: Unrecognized schema", r#""mcp__shop__odd""#, "web_search"),
        (400, "messages[2].content must be a string", "OLD", "server refused it"),
        (400, "messages.2.content.1.image.source.base64.data: image dimensions exceed 2000 pixels", "SECOND", "FIRST"),
        (400, "Could not process image", "FIRST", "OLD"),
        (500, "image input is not supported - hint: provide the mmproj", "OLD", "server refused it"),
        (400, "This model does not support effort level 'max'.", r#""max""#, r#""effort":"high""#),
        (400, "output_config: Extra inputs are not permitted", "output_config", "adaptive"),
        (400, "thinking.type: Input tag 'adaptive' does not match", "adaptive", "c2ln"),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", "c2ln", "adaptive"),
        (422, "system.0.cache_control: Extra inputs are not permitted", "cache_control", "You help."),
        (400, "Invalid max_tokens value, the valid range is [1, 8192]", ":64000", r#""max_tokens":8192"#),
    ];
    for (status, words, refused, kept) in cases {
        let mock = Mock::start();
        mock.route("main", move |sent| if holds(sent, refused) { fail(status, "error", words) } else { say("Fine.") });
        let client = client(&mock);
        let (outcome, notices) = send(&client, &laden()).await;
        assert!(outcome.is_ok() && !notices.is_empty(), "{words}: {outcome:?}");
        assert!(holds(&mock.take_requests().pop().unwrap(), kept), "{words}");
        let (outcome, notices) = send(&client, &laden()).await;
        assert!(outcome.is_ok() && notices.is_empty() && mock.requests().len() == 1, "{words}");
    }
}

#[tokio::test]
async fn a_remedy_that_does_not_help_is_not_kept() {
    let mock = Mock::start();
    mock.route("main", |_| fail(400, "invalid_request_error", "Your image subscription has lapsed"));
    let client = client(&mock);
    let (outcome, notices) = send(&client, &laden()).await;
    assert!(outcome.unwrap_err().to_string().contains("lapsed") && notices.is_empty());
    mock.route("main", |_| say("Fine."));
    converse(&client, &mut laden()).await;
    assert!(mock.requests().pop().unwrap().mentions("FIRST"));
}

#[tokio::test]
async fn the_output_limit_shrinks_for_the_prompt_that_leaves_it_no_room() {
    let mock = Mock::start();
    mock.route("main", |sent| match sent.body["max_tokens"].as_u64().unwrap() {
        wanted @ 20_001.. if sent.attempt < 3 => fail(
            400,
            "error",
            &format!("input length and `max_tokens` exceed context limit: 180000 + {wanted} > 200000"),
        ),
        _ => say("Fine."),
    });
    let client = client(&mock);
    assert_eq!(send(&client, &brief("main", 9)).await.1.len(), 1);
    converse(&client, &mut brief("main", 9)).await;
    let limits: Vec<_> = mock.requests().iter().map(|sent| sent.body["max_tokens"].clone()).collect();
    assert_eq!(limits, [64_000, 32_000, 16_000, 64_000]);
}

#[tokio::test]
async fn a_full_window_is_known_in_any_servers_words_and_its_size_is_kept() {
    let wordings = [
        ("prompt is too long: 21000 tokens > 16000 maximum", Some(16_000)),
        ("Input is too long for requested model.", None),
        ("capability_rejected: prompt_too_long", None),
        ("This model's maximum context length is 16000 tokens. You requested 9000 in the completion.", Some(16_000)),
        ("The input (21000 tokens) is longer than the model's context length (16000 tokens).", Some(16_000)),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", Some(8_192)),
        ("Your request exceeded model token limit: 262144", Some(262_144)),
        ("the prompt is longer than the context length", None),
        ("prompt token count of 140000 exceeds the limit of 128000", Some(128_000)),
        ("Input tokens exceed the configured limit of 272000 tokens.", Some(272_000)),
        ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", Some(4_096)),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens", Some(4_096)),
        ("the model is loaded with context length of only 4096 tokens", Some(4_096)),
        ("max_tokens must be at least 1, got -512.", None),
        ("Prompt exceeds max length", None),
        ("litellm.ContextWindowExceededError", None),
        ("The input token count (9) exceeds the maximum number of tokens allowed (8).", None),
    ];
    for (words, window) in wordings {
        let mock = Mock::start();
        mock.route("main", move |_| fail(400, "invalid_request_error", words));
        let client = client(&mock);
        let (outcome, _) = send(&client, &Request { model: "local".into(), ..brief("main", 9) }).await;
        assert_eq!((outcome, client.told_window("local")), (Err(Error::TooLong), window), "{words}");
    }
}

#[tokio::test]
async fn a_search_that_was_put_off_is_sent_only_while_results_alone_follow_it() {
    let mock = Mock::start();
    let mut request = brief("main", 9);
    add(
        &mut request,
        Origin::Model,
        [search("s1"), block(json!({"type": "tool_use", "id": "1", "name": "Read", "input": {}}))],
    );
    add_result(&mut request, "1", "Text.", false);
    converse(&client(&mock), &mut request.clone()).await;
    add(&mut request, Origin::Notice, [Content::text("News.")]);
    converse(&client(&mock), &mut request).await;
    let has_search: Vec<_> = mock.requests().iter().map(|sent| sent.mentions("server_tool_use")).collect();
    assert_eq!(has_search, [true, false]);
}

#[tokio::test]
async fn unsigned_thinking_goes_back_to_any_model_but_claude_unless_the_server_says_otherwise() {
    let cases = [
        ("local", None, true),
        (SONNET, None, false),
        ("local", Some("messages.1.content.0.thinking.signature: Field required"), false),
        ("sonnet-by-a-gateway", Some("Invalid signature"), false),
    ];
    for (model, objection, is_sent) in cases {
        let mock = Mock::start();
        mock.route("main", move |sent| match objection {
            Some(words) if sent.mentions("Hm.") => fail(400, "error", words),
            _ => reply([thinking("")]).and(say("So.")),
        });
        let (client, mut request) = (client(&mock), Request { model: model.into(), ..brief("main", 9) });
        converse(&client, &mut request).await;
        add(&mut request, Origin::User, [Content::text("Go on.")]);
        converse(&client, &mut request).await;
        assert_eq!(mock.requests().pop().unwrap().mentions("Hm."), is_sent, "{model}");
    }
}

#[tokio::test]
async fn the_oldest_pictures_go_in_one_step_when_there_are_too_many() {
    let mock = Mock::start();
    let mut request = brief("main", 9);
    for (more, expected) in [(80, 80), (1, 40), (1, 41)] {
        add(&mut request, Origin::User, vec![picture("DATA"); more]);
        converse(&client(&mock), &mut request).await;
        assert_eq!(mock.requests().pop().unwrap().body.to_string().matches("DATA").count(), expected);
    }
}

#[tokio::test]
async fn a_level_that_the_table_says_a_model_lacks_is_lowered_without_a_refusal() {
    let mock = Mock::start();
    for (model, asked, sent) in
        [("claude-sonnet-4-6", "xhigh", "high"), ("claude-opus-4-6", "max", "max"), ("claude-opus-4-5", "low", "low")]
    {
        converse(&client(&mock), &mut Request { model: model.into(), effort: Some(asked.into()), ..brief(model, 9) })
            .await;
        assert_eq!(mock.of(model)[0].body["output_config"]["effort"], sent);
    }
}

#[tokio::test]
async fn a_spent_allowance_or_a_limit_on_output_is_no_full_window() {
    for words in ["Your daily token limit of 500000 is reached", "Requests with max_tokens > 4096 need a paid plan"] {
        let mock = Mock::start();
        mock.route("main", move |_| fail(403, "error", words));
        let client = client(&mock);
        let (outcome, _) = send(&client, &Request { model: "local".into(), ..brief("main", 9) }).await;
        assert!(outcome.unwrap_err().to_string().contains(words));
        assert_eq!(client.told_window("local"), None, "{words}");
    }
}

#[tokio::test]
async fn an_outage_whose_words_suggest_a_remedy_costs_nothing_once_it_is_over() {
    let mock = Mock::start();
    mock.route(
        "main",
        |sent| if sent.attempt < 2 { fail(500, "error", "the image worker is down") } else { say("Fine.") },
    );
    let mut request = brief("main", 9);
    add(&mut request, Origin::User, [picture("FIRST")]);
    let (outcome, notices) = send(&client(&mock), &request).await;
    assert!(outcome.is_ok() && notices.is_empty(), "{notices:?}");
    assert!(holds(&mock.requests().pop().unwrap(), "FIRST"));
}

#[tokio::test]
async fn only_as_many_tools_are_sent_as_the_server_takes() {
    let mock = Mock::start();
    mock.route("main", |sent| match sent.body["tools"].as_array().unwrap().len() {
        129.. => fail(400, "error", "Invalid 'tools': array too long. Expected an array with maximum length 128."),
        _ => say("Fine."),
    });
    let mut request = brief("main", 9);
    let tools = &mut Arc::make_mut(&mut request.conversation.header).tools;
    tools.extend((0..150).map(|number| ToolSpec::new(&format!("mcp__shop__{number}"), "", json!({}))));
    let (outcome, notices) = send(&client(&mock), &request).await;
    assert!(outcome.is_ok() && notices[0].contains("without 23 MCP tools"), "{outcome:?} {notices:?}");
    assert_eq!(mock.requests()[1].body["tools"].as_array().unwrap().len(), 128);
}

#[tokio::test]
async fn the_ids_that_another_model_gave_its_calls_are_replaced_if_they_are_refused() {
    for words in [
        "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
        "messages.3.content.0: `tool_use` ids must be unique",
        "Tool call id was functions.Read:0 but must be a-z, A-Z, 0-9, with a length of 9.",
    ] {
        let mock = Mock::start();
        mock.route("main", move |sent| if holds(sent, "Read:") { fail(400, "error", words) } else { say("Fine.") });
        let mut request = brief("main", 9);
        for id in ["functions.Read:0", "functions.Read:1"] {
            add(
                &mut request,
                Origin::Model,
                [block(json!({"type": "tool_use", "id": id, "name": "Read", "input": {}}))],
            );
            add_result(&mut request, id, "Text.", false);
        }
        let (outcome, notices) = send(&client(&mock), &request).await;
        assert!(outcome.is_ok() && notices.len() == 1, "{words}: {outcome:?}");
        assert_eq!(mock.requests()[1].results()[0]["tool_use_id"], "call00002");
    }
}
