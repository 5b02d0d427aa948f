//! Leaves a tool's output out of its line before that is parsed. It is over half of a history, and totals need none.

use memchr::{memchr_iter, memmem::find};

/// A quote inside a JSON string is escaped, so neither of these can be part of one.
const OUTPUT: &[u8] = br#""type":"tool_result","content":""#;
const SECOND_COPY: &[u8] = br#","toolUseResult":"#;

/// The line with an empty output, and ended before the output's second copy; `None` if it has neither. Keys after the
/// copy are lost, and a copy that was nested leaves no valid JSON.
pub fn abridge(line: &[u8]) -> Option<Vec<u8>> {
    let (before, after) = match find(line, OUTPUT).map(|at| line.split_at(at + OUTPUT.len())) {
        Some((before, output)) => (before, &output[closing_quote(output)?..]),
        None => line.split_at(0),
    };
    match find(after, SECOND_COPY) {
        Some(copy) => Some([before, &after[..copy], b"}"].concat()),
        None => (!before.is_empty()).then(|| [before, after].concat()),
    }
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    memchr_iter(b'"', text).find(|&at| text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_output_and_its_copy_go(output in r#"(\\|"|a|\n|,"toolUseResult":){0,12}"#) {
            let line = |output: &str| json!({ "message": [{ "type": "tool_result", "content": output }], "uuid": "u" });
            let mut copied = line(&output);
            copied["toolUseResult"] = json!({ "stdout": output });
            for whole in [line(&output), copied] {
                let short = abridge(whole.to_string().as_bytes()).unwrap();
                prop_assert_eq!(serde_json::from_slice::<Value>(&short).unwrap(), line(""));
            }
        }
    }
}
