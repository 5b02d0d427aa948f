//! Fits text to cells. Whatever passes through here is harmless to a terminal and no wider than asked.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme::Theme;
use crate::session::format;

const TAB_STOP: usize = 4;

/// The cells that a line without control characters takes, measured by grapheme as the screen does.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(UnicodeWidthStr::width).sum() }
}

pub fn spans_width(spans: &[Span]) -> usize {
    spans.iter().map(|span| width(&span.content)).sum()
}

/// One line of at most `limit` cells, ending in `…` if it was cut.
pub fn truncate(text: &str, limit: usize) -> String {
    if text.len() <= limit && is_plain(text) {
        return text.into();
    }
    let text = format::one_line(text);
    let kept = fitting(text.graphemes(true), limit);
    if kept == text.len() || limit == 0 {
        return text[..kept].into();
    }
    format!("{}…", &text[..fitting(text.graphemes(true), limit - 1)])
}

/// Like [`truncate`], but keeps the end, as suits a path.
pub fn truncate_start(text: &str, limit: usize) -> String {
    let text = format::one_line(text);
    let kept = fitting(text.graphemes(true).rev(), limit);
    if kept == text.len() || limit == 0 {
        return text[text.len() - kept..].into();
    }
    format!("…{}", &text[text.len() - fitting(text.graphemes(true).rev(), limit - 1)..])
}

/// Whether each byte of a text is one harmless cell. Most text is, and needs no splitting into graphemes.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

/// How many bytes of these graphemes fit.
fn fitting<'a>(graphemes: impl Iterator<Item = &'a str>, limit: usize) -> usize {
    let mut used = 0;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used <= limit
    };
    graphemes.take_while(fits).map(str::len).sum()
}

/// The text cut or padded to exactly `cells`, aligned left.
pub fn pad(text: &str, cells: usize) -> String {
    let text = truncate(text, cells);
    let gap = " ".repeat(cells.saturating_sub(width(&text)));
    text + &gap
}

/// The text cut or padded to exactly `cells`, aligned right.
pub fn pad_left(text: &str, cells: usize) -> String {
    let text = truncate(text, cells);
    " ".repeat(cells.saturating_sub(width(&text))) + &text
}

/// One line of at most `limit` cells.
pub fn fit<'a>(spans: impl IntoIterator<Item = Span<'a>>, limit: usize) -> Line<'static> {
    let mut line = Line::default();
    let mut left = limit;
    for span in spans {
        if span.content.len() <= left && is_plain(&span.content) {
            left -= span.content.len();
            line.spans.push(Span::styled(span.content.into_owned(), span.style));
            continue;
        }
        let whole = format::one_line(&span.content);
        let shown = truncate(&whole, left);
        let was_cut = shown != whole;
        left = left.saturating_sub(width(&shown));
        line.spans.push(Span::styled(shown, span.style));
        if was_cut {
            break;
        }
    }
    line
}

/// One line of exactly `cells`, with `right` at its end. `left` gives way first.
pub fn spread(left: Vec<Span>, right: Vec<Span>, cells: usize) -> Line<'static> {
    let right = fit(right, cells).spans;
    let room = cells.saturating_sub(spans_width(&right));
    let mut line = fit(left, room.saturating_sub(usize::from(!right.is_empty())));
    line.spans.push(" ".repeat(room.saturating_sub(spans_width(&line.spans))).into());
    line.spans.extend(right);
    line
}

/// Wraps between words, and inside one that is too long. A line feed starts a new line.
pub fn wrap(spans: &[Span], limit: usize) -> Vec<Line<'static>> {
    flow(spans, limit, Breaks::BetweenWords)
}

pub fn wrap_text(text: &str, style: Style, limit: usize) -> Vec<Line<'static>> {
    wrap(&[Span::styled(text, style)], limit)
}

/// Wraps at the edge and keeps every space, as suits code and commands.
pub fn wrap_code(spans: &[Span], limit: usize) -> Vec<Line<'static>> {
    flow(spans, limit, Breaks::AtEdge)
}

#[derive(Clone, Copy, PartialEq)]
enum Breaks {
    BetweenWords,
    AtEdge,
}

struct Cell<'a> {
    symbol: &'a str,
    style: Style,
    width: usize,
}

fn flow(spans: &[Span], limit: usize, breaks: Breaks) -> Vec<Line<'static>> {
    let limit = limit.max(1);
    let texts: Vec<_> = spans.iter().map(|span| (format::printable(&span.content), span.style)).collect();
    let (mut lines, mut row, mut used) = (Vec::new(), Vec::<Cell>::new(), 0);
    for (symbol, style) in texts.iter().flat_map(|(text, style)| text.graphemes(true).map(|symbol| (symbol, *style))) {
        if symbol == "\n" {
            lines.push(join(row.drain(..)));
            used = 0;
            continue;
        }
        let symbol = match symbol {
            "\t" => &"    "[..(TAB_STOP - used % TAB_STOP).min(limit)],
            _ if symbol.width() > limit => "…",
            _ => symbol,
        };
        let cell = Cell { symbol, style, width: symbol.width() };
        if used + cell.width > limit && breaks == Breaks::BetweenWords {
            if symbol == " " {
                used += 1;
                continue;
            }
            // Scripts without spaces may break after any wide character.
            let gap = row.iter().rposition(|cell| cell.symbol == " " || cell.width > 1);
            let end = match gap {
                Some(gap) if used <= limit && cell.width < 2 => gap + 1,
                _ => row.len(),
            };
            lines.push(join(row.drain(..end)));
            used = row.iter().map(|cell| cell.width).sum();
        }
        if used + cell.width > limit {
            lines.push(join(row.drain(..)));
            used = 0;
        }
        used += cell.width;
        row.push(cell);
    }
    lines.push(join(row.into_iter()));
    lines
}

fn join<'a>(cells: impl Iterator<Item = Cell<'a>>) -> Line<'static> {
    let mut line = Line::default();
    for cell in cells {
        match line.spans.last_mut().filter(|span| span.style == cell.style) {
            Some(span) => span.content.to_mut().push_str(cell.symbol),
            None => line.spans.push(Span::styled(cell.symbol.to_owned(), cell.style)),
        }
    }
    line
}

/// Puts `first` before the first line and as many spaces before the rest.
pub fn hang(first: Span<'static>, mut lines: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let rest = Span::raw(" ".repeat(width(&first.content)));
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    for (line, prefix) in lines.iter_mut().zip(prefixes) {
        line.spans.insert(0, prefix);
    }
    lines
}

/// Lays a background under a line, out to `cells`.
pub fn fill(mut line: Line<'static>, cells: usize, background: Style) -> Line<'static> {
    line.spans.push(" ".repeat(cells.saturating_sub(spans_width(&line.spans))).into());
    for span in &mut line.spans {
        span.style = background.patch(span.style);
    }
    line
}

/// Draws lines from the top of an area, clipped to it and to the buffer.
pub fn draw<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>, area: Rect, buffer: &mut Buffer) {
    let area = area.intersection(buffer.area);
    for (row, line) in area.rows().zip(lines) {
        let mut x = row.x;
        for span in &line.spans {
            x = draw_span(
                &span.content,
                line.style.patch(span.style),
                Rect { x, width: row.right() - x, ..row },
                buffer,
            );
        }
    }
}

/// Returns the column after the text. Splitting plain text into graphemes would be a quarter of a frame's work.
fn draw_span(text: &str, style: Style, room: Rect, buffer: &mut Buffer) -> u16 {
    if room.is_empty() || !is_plain(text) {
        return buffer.set_stringn(room.x, room.y, text, room.width.into(), style).0;
    }
    let (start, cells) = (buffer.index_of(room.x, room.y), text.len().min(room.width.into()));
    for (cell, byte) in buffer.content[start..start + cells].iter_mut().zip(text.bytes()) {
        cell.set_char(byte.into()).set_style(style);
    }
    room.x + cells as u16
}

/// The last `count` lines of a command's output, behind a rail.
pub fn output_lines(output: &str, count: usize, limit: usize, theme: &Theme) -> Vec<Line<'static>> {
    let line = |line: &str| {
        // A progress bar redraws itself after each carriage return.
        let latest = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or("");
        fit([Span::styled("│ ", theme.faint), Span::styled(latest, theme.dim)], limit)
    };
    let mut lines: Vec<_> = output.lines().rev().take(count).map(line).collect();
    lines.reverse();
    lines
}

/// A bar of `cells`, filled to `share` in the colour of that level.
pub fn gauge(share: f64, cells: usize, theme: &Theme) -> Vec<Span<'static>> {
    bar(share, cells, theme.gauge(share), theme)
}

/// A bar of `cells`, to the nearest half cell. Any share above zero fills at least half a cell.
pub fn bar(share: f64, cells: usize, style: Style, theme: &Theme) -> Vec<Span<'static>> {
    let halves = ((share * 2.0 * cells as f64).round() as usize).max(usize::from(share > 0.0)).min(cells * 2);
    let filled = "━".repeat(halves / 2) + &"╸".repeat(halves % 2);
    vec![Span::styled(filled, style), Span::styled("─".repeat(cells - halves.div_ceil(2)), theme.gauge_empty)]
}

/// At most `cells` bars against the largest value. With more values than cells, each bar is the peak of its share.
pub fn sparkline(values: &[u64], cells: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = values.iter().copied().max().unwrap_or(0).max(1);
    let cells = cells.min(values.len());
    let bar = |cell: usize| {
        let peak = values[cell * values.len() / cells..(cell + 1) * values.len() / cells].iter().max();
        BARS[(peak.map_or(0.0, |peak| *peak as f64) / top as f64 * 7.0).round() as usize]
    };
    (0..cells).map(bar).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn plain(lines: &[Line]) -> Vec<String> {
        lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect()
    }

    #[test]
    fn cutting_counts_cells_and_keeps_graphemes_whole() {
        assert_eq!(truncate("你好世界", 6), "你好…");
        assert_eq!(pad("👩‍👩‍👧 family", 4), "👩‍👩‍👧 …");
        assert_eq!(truncate_start("src/tui/text.rs", 8), "…text.rs");
        assert_eq!(pad_left("a\x1b[2J\n", 8), "  a␛[2J ");
        assert_eq!(spread(vec!["a long name".into()], vec!["42".into()], 9).to_string(), "a lon… 42");
    }

    #[test]
    fn prose_wraps_between_words_and_code_at_the_edge() {
        let wrapped = |text, limit| plain(&wrap_text(text, Style::new(), limit));
        assert_eq!(wrapped("one two three\r\n\nfourteen", 7), ["one two", "three", "", "fourtee", "n"]);
        assert_eq!(wrapped("ab 你好世界", 7), ["ab 你好", "世界"]);
        assert_eq!(plain(&wrap_code(&["a\tb  c d".into()], 6)), ["a   b", " c d"]);
    }

    #[test]
    fn charts_scale_to_their_cells() {
        let gauge = |share| Line::from(gauge(share, 4, &Theme::dark())).to_string();
        assert_eq!([0.0, 0.001, 0.5, 7.0, f64::NAN].map(gauge), ["────", "╸───", "━━──", "━━━━", "────"]);
        assert_eq!(sparkline(&[0, 1, 2, 3, 6, 7], 3), "▂▄█");
        assert_eq!(sparkline(&[], 3), "");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn wrapped_text_is_harmless_fits_and_loses_no_letter(text in "[a-c \t\n\r\x1b你🙂é\u{202e}]{0,60}", limit in 1usize..12) {
            let letters = |text: &str| text.chars().filter(char::is_ascii_lowercase).collect::<String>();
            for lines in [wrap_text(&text, Style::new(), limit), wrap_code(&[text.as_str().into()], limit)] {
                prop_assert!(lines.iter().all(|line| spans_width(&line.spans) <= limit));
                let shown = plain(&lines).concat();
                prop_assert!(!shown.contains(char::is_control));
                prop_assert_eq!(letters(&shown), letters(&text));
            }
            prop_assert_eq!(width(&pad(&text, limit)), limit);
        }
    }
}
