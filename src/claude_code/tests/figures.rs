//! Prices, windows and names that take more than a reply's four counts.

use super::*;

fn turn(number: u64, model: &str, usage: Value) -> String {
    let mut counts = json!({ "input_tokens": 100_000, "output_tokens": 1_000 });
    counts.as_object_mut().unwrap().extend(usage.as_object().cloned().unwrap_or_default());
    let reply = json!({ "id": format!("m{number}"), "model": model, "content": "Done.", "stop_reason": "end_turn", "usage": counts });
    let at = format!("2026-03-01T11:00:{number:02}Z");
    let prompt =
        json!({ "type": "user", "uuid": format!("u{number}"), "timestamp": at, "message": { "content": "Look" } });
    let reply = json!({ "type": "assistant", "uuid": format!("a{number}"), "timestamp": at, "message": reply });
    format!("{prompt}\n{reply}\n")
}

fn session_of(lines: &[&str]) -> Session {
    let scratch = Scratch::new();
    scratch.append("one.jsonl", lines.concat());
    let mut totals = scratch.reader("one", Detail::Totals);
    totals.poll(None, LATER);
    let session = scratch.read("one").session().clone();
    assert_eq!((tree(totals.session()), &totals.session().title), (tree(&session), &session.title));
    session
}

fn cost(model: &str, usage: Value) -> (f64, bool) {
    let spend = session_of(&[&turn(0, model, usage)]).main().spend;
    (spend.cost_usd().unwrap(), spend.is_lower_bound())
}

#[test]
fn a_premium_is_priced_as_claude_code_prices_it_or_else_marked() {
    assert_eq!(cost("claude-opus-5-6", json!({ "speed": "standard", "inference_geo": "" })), (0.42, false));
    assert_eq!(cost("claude-opus-5-6", json!({ "speed": "fast" })), (0.84, false));
    assert_eq!(cost("claude-opus-4-6", json!({ "speed": "fast" })), (3.15, false));
    assert_eq!(cost("claude-opus-5-6", json!({ "inference_geo": "us" })), (0.462, false));
    assert_eq!(cost("claude-sonnet-5-6", json!({ "speed": "fast" })), (0.21, true));
    assert_eq!(cost("claude-opus-5-6", json!({ "iterations": [{ "type": "compaction" }, {}] })), (0.42, true));
}

#[test]
fn an_advisors_turn_is_billed_once_at_its_own_price_and_stays_out_of_the_window() {
    let passes = json!({ "iterations": [
        { "type": "message", "input_tokens": 49_000, "output_tokens": 400 },
        { "type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 50_000, "output_tokens": 4_000 },
        { "type": "message", "input_tokens": 51_000, "output_tokens": 600 },
    ] });
    let lines = turn(0, "claude-opus-5-6", passes);
    let second_block = lines.lines().last().unwrap().replace(r#""a0""#, r#""b0""#);
    let session = session_of(&[&lines, &second_block]);
    let main = session.main();
    assert_eq!((main.spend.cost_usd(), main.window_tokens, main.model()), (Some(0.77), 51_000, "claude-opus-5-6"));
}

#[test]
fn lines_that_are_written_again_change_nothing() {
    let (first, second) =
        (turn(0, "claude-opus-5-6", json!({})), turn(9, "claude-opus-5-6", json!({ "input_tokens": 9 })));
    let (plain, replayed) = (session_of(&[&first, &second]), session_of(&[&first, &second, &first]));
    assert_eq!(replayed, plain);
    assert_eq!(state(replayed.main()), "done");
}

#[test]
fn the_users_latest_name_wins_over_claude_codes_and_that_over_the_first_prompt() {
    let first = turn(0, "claude-opus-5-6", json!({}));
    let named = |name: &str| format!("{}\n", json!({ "type": "custom-title", "customTitle": name }));
    let made_up = "{\"type\":\"ai-title\",\"aiTitle\":\"Inspect the shop\"}\n";
    assert_eq!(session_of(&[&first]).title, "Look");
    assert_eq!(session_of(&[&first, made_up]).title, "Inspect the shop");
    assert_eq!(session_of(&[&named("old"), &first, &named(" billing\nfix "), made_up]).title, "billing fix");
}
