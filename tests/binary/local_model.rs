//! A real model server, to check the wire format against something that we did not write.

use crate::support::home::Home;

/// Start llama.cpp's `llama-server` with `--jinja` and a model that can call tools, and run
/// `BROOD_TEST_MODEL_URL=http://127.0.0.1:8080 cargo test --test binary local_model -- --ignored`.
#[test]
#[ignore = "needs a model server at BROOD_TEST_MODEL_URL"]
fn a_local_model_calls_a_tool_and_uses_its_result() {
    let url = std::env::var("BROOD_TEST_MODEL_URL").expect("BROOD_TEST_MODEL_URL is the server's URL");
    let home = Home::offline().with_var("ANTHROPIC_BASE_URL", &url);
    // Given one word, a tiny model may repeat its line number instead.
    home.write("fruit.txt", "The word is pineapple.\n");
    let definition = "---\nname: reader\ndescription: Reads files.\ntools: Read\n---\nYou read files.\n";
    home.write(".claude/agents/reader.md", definition);
    let flags = ["--agent", "reader", "--model", "local", "--max-turns", "3", "--output-format", "json"];
    let result = home.run(&[&["-p", "Read the file fruit.txt"], &flags[..]].concat()).json();
    assert!(result["result"].as_str().is_some_and(|text| text.contains("pineapple")), "{result:#}");
}
