//! Markdown, code and other long text as lines on the screen.

mod document;
pub mod highlight;
mod render;
mod table;

use pulldown_cmark::{Event, Tag, TagEnd};
use ratatui::text::Line;

pub use document::{Format, LongText};

use super::theme::Theme;

/// Lays a short text out whole. A long or growing one belongs in a [`LongText`].
pub fn lines(source: &str, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    render::render(source, width, theme).0
}

/// The text of each code block, without its fence or the indentation of a list around it.
pub fn code_blocks(source: &str) -> Vec<String> {
    let (mut blocks, mut open) = (Vec::new(), None::<String>);
    for event in render::parser(source) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => open = Some(String::new()),
            Event::Text(text) => {
                if let Some(code) = &mut open {
                    code.push_str(&text);
                }
            }
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "# Findings\n\nThe **tax** is added *twice* in `total()`; see [the rule](https://example.com/vat).\n\n\
        1. Read the cart\n   - prices in 円\n   - a discount, which comes off before the tax is added\n2. Fix it:\n\n   \
        ```\n   fn total() {\n   \tnet + tax\n   }\n   ```\n\n> Quoted\n> > deeper\n\n- [x] done\n- [ ] <b>open</b>\n\n---\n\n\
        | File | Lines | Why it matters |\n|---|--:|---|\n| cart.rs | 120 | Adds the tax for the first time |\n\
        | 注文.rs | 7 | Adds it again 🙂 |\n\n42.";

    #[test]
    fn every_kind_of_block_wide_and_narrow() {
        for width in [70, 36, 22] {
            let lines = lines(SAMPLE, width, &Theme::dark());
            assert!(lines.iter().all(|line| line.width() <= width));
            let shown: Vec<_> = lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect();
            insta::assert_snapshot!(format!("blocks_{width}"), shown.join("\n"));
        }
    }

    #[test]
    fn code_is_copied_as_written() {
        assert_eq!(code_blocks(SAMPLE), ["fn total() {\n\tnet + tax\n}\n"]);
    }
}
