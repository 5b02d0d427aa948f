//! The output of the user's `statusLine` command, in its own colours.

use ansi_to_tui::IntoText;
use ratatui::{
    style::{Color, Style},
    text::{Line, Span, Text},
};

use super::{text, theme::Theme};

/// Colours and attributes are kept as far as the terminal has them. No other escape sequence reaches the terminal.
pub fn lines(output: &str, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let output = output.trim_end();
    if output.is_empty() {
        return Vec::new();
    }
    let parsed = output.into_text().unwrap_or_else(|_| Text::raw(output));
    let restyle = |span: &Span| {
        // A reset returns to the theme's colours, not to the terminal's.
        let own = |color: Option<Color>| color.filter(|color| *color != Color::Reset);
        let style = theme.support.colors.adapt(Style { fg: own(span.style.fg), bg: own(span.style.bg), ..span.style });
        Span::styled(span.content.to_string(), if style.fg.is_some() { style } else { theme.dim.patch(style) })
    };
    parsed.lines.iter().map(|line| text::fit(line.spans.iter().map(restyle), width)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_are_kept_and_other_sequences_are_not_obeyed() {
        let theme = Theme::dark();
        let lines = lines("\x1b[32mshop\x1b[0m on\x1b[2J main\x08\n", 40, &theme);
        assert_eq!(lines.len(), 1);
        assert_eq!((lines[0].spans[0].style.fg, lines[0].spans[1].style.fg), (Some(Color::Green), theme.dim.fg));
        assert!(lines[0].to_string().starts_with("shop on") && !lines[0].to_string().contains(char::is_control));
    }
}
