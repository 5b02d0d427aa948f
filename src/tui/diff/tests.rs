use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::tui::{text, theme::Token};

const TAX: &str = "@@ -9,3 +9,3 @@\n let net = sum();\n-let tax = net / 5 * 2;\n+let tax = net / RATE;\n net + tax\n";

fn shown(diff: &str, path: &str, width: usize) -> Vec<String> {
    lines(diff, path, width, &Theme::dark()).0.iter().map(|line| line.to_string().trim_end().to_owned()).collect()
}

#[test]
fn lines_have_both_numbers_where_there_is_room_and_else_one() {
    assert_eq!(
        shown(TAX, "", 100)[..3],
        ["  9   9   let net = sum();", " 10     - let tax = net / 5 * 2;", "     10 + let tax = net / RATE;"]
    );
    assert_eq!(shown(TAX, "", 40)[2..], [" 10 + let tax = net / RATE;", " 11   net + tax"]);
    assert_eq!(shown("@@\n-a\n@@\n+b\n", "", 8), ["- a", "╌╌╌╌╌╌╌╌", "+ b"]);
}

#[test]
fn changed_words_are_marked_and_the_syntax_is_coloured() {
    let theme = Theme::dark();
    let mut layouts =
        std::iter::repeat_with(|| lines(TAX, "src/cart.rs", 60, &theme)).inspect(|_| std::thread::yield_now());
    let (lines, _) = layouts.find(|(_, is_final)| *is_final).unwrap();
    let marked = |line: &Line, mark: ratatui::style::Style| -> String {
        line.spans.iter().filter(|span| span.style.bg == mark.bg).map(|span| &*span.content).collect()
    };
    assert_eq!([marked(&lines[1], theme.removed_word), marked(&lines[2], theme.added_word)], ["5 * 2", "RATE"]);
    let keyword = lines[2].spans.iter().find(|span| span.content == "let").unwrap();
    assert_eq!((keyword.style.fg, keyword.style.bg), (theme.token(Token::Keyword).fg, theme.added.bg));
}

#[test]
fn a_long_line_wraps_between_words_under_its_own_indentation() {
    let wrapped = shown("+    call(first_argument, second_argument).then.another_method()\n", "", 30);
    assert_eq!(wrapped, ["+     call(first_argument,", "↳     second_argument).then.", "↳     another_method()"]);
}

#[test]
fn in_gits_output_dashes_in_a_hunk_are_no_header_and_a_commit_message_is_no_hunk() {
    let log = "diff --git a/a.md b/a.md\nindex 1..2\n--- a/a.md\n+++ b/a.md\n@@ -1 +1 @@\n--- note\n+new\n\ncommit 2\n - why\n";
    assert_eq!(shown(log, "", 30), ["a.md", "  1 - -- note", "  1 + new", "", "commit 2", " - why"]);
}

#[test]
fn a_carriage_return_shows_only_where_lines_differ_in_it() {
    assert_eq!(shown("-a\r\n+b\r\n", "", 20), ["- a", "+ b"]);
    assert_eq!(shown("-a\n+a\r\n", "", 20), ["- a", "+ a␍"]);
}

#[test]
fn numbers_run_on_across_the_pieces_of_a_long_hunk() {
    let long = format!("@@ -0,0 +1,1000 @@\n{}", "+line\n".repeat(1_000));
    assert!(ParsedDiff::new(&long, "").piece_starts().count() > 3);
    assert_eq!(shown(&long, "", 40)[999], "1000 + line");
    assert_eq!((changed_lines(&long), changed_lines(TAX)), (Some(1..=1_000), Some(10..=10)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn a_diff_is_harmless_fits_and_loses_no_letter(
        body in "([-+ \\\\]?[a-c \t\r\x1b.你🙂\u{202e}]{0,30}\n){0,6}",
        width in 1usize..100,
    ) {
        let letters = |text: &str| text.chars().filter(char::is_ascii_lowercase).collect::<String>();
        let (lines, _) = lines(&format!("@@ -1,2 +1,2 @@\n{body}"), "", width, &Theme::dark());
        prop_assert!(lines.iter().all(|line| text::spans_width(&line.spans) <= width));
        let shown: String = lines.iter().map(Line::to_string).collect();
        prop_assert!(!shown.contains(char::is_control));
        prop_assert_eq!(letters(&shown), letters(&body));
    }
}
