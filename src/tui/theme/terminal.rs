//! What a terminal can show, and the nearest thing where it cannot.

use ratatui::style::{Color, Style};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TerminalSupport {
    pub colors: Colors,
    pub ascii: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Colors {
    None,
    /// The 256 of xterm.
    Indexed,
    #[default]
    True,
}

impl TerminalSupport {
    /// From the environment as it was at start, and the `ascii` setting.
    pub fn detect(variable: impl Fn(&str) -> Option<String>, ascii: Option<bool>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty()).map(|value| value.to_lowercase());
        let colors = match set("COLORTERM").as_deref() {
            _ if set("NO_COLOR").is_some() => Colors::None,
            Some("truecolor" | "24bit") => Colors::True,
            _ => Colors::Indexed,
        };
        // No locale at all is usual in containers, whose terminals show Unicode all the same.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set);
        Self { colors, ascii: ascii.unwrap_or_else(|| locale.is_some_and(|locale| !locale.contains("utf"))) }
    }
}

impl Colors {
    /// Strengthens a faint tint that must be told from another, as the nearest of 256 colours would be a grey.
    pub fn keep_tint(self, color: Color) -> Color {
        let (Self::Indexed, Color::Rgb(red, green, blue)) = (self, color) else { return color };
        let strongest = red.max(green).max(blue);
        let [red, green, blue] = [red, green, blue].map(|channel| match (strongest, channel == strongest) {
            (..0x48, true) => 95,
            (..0x80, true) => 135,
            (..0x80, false) => 0,
            (_, true) => 255,
            (_, false) => channel,
        });
        Color::Rgb(red, green, blue)
    }

    pub fn adapt(self, style: Style) -> Style {
        let adapt = |color| match (self, color) {
            (Self::None, _) => None,
            (Self::Indexed, Color::Rgb(red, green, blue)) => Some(Color::Indexed(nearest([red, green, blue]))),
            _ => Some(color),
        };
        Style { fg: style.fg.and_then(adapt), bg: style.bg.and_then(adapt), ..style }
    }
}

/// The nearest of xterm's colour cube and grey ramp. The first sixteen are the user's to redefine.
fn nearest(wanted: [u8; 3]) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let channels = |index: u8| match index.checked_sub(232) {
        Some(step) => [8 + 10 * step; 3],
        None => [36, 6, 1].map(|place| LEVELS[usize::from((index - 16) / place % 6)]),
    };
    let distance = |index: &u8| -> u32 {
        channels(*index).iter().zip(wanted).map(|(has, wants)| u32::from(has.abs_diff(wants)).pow(2)).sum()
    };
    (16..=255).min_by_key(distance).unwrap_or(16)
}

/// The stand-in for a line or symbol. Letters of other scripts have none, and stay as they are.
pub(super) fn ascii(glyph: char) -> Option<char> {
    Some(match glyph {
        '─' | '╌' | '┄' | '–' | '—' | '−' | '·' | '▃' | '▄' => '-',
        '━' | '═' | '‖' | '≡' | '▅' | '▆' => '=',
        '│' | '┃' | '║' | '┆' | '┊' | '▏' | '▕' | '▎' | '▐' => '|',
        '└' | '╰' => '`',
        '\u{2500}'..='\u{257f}' | '✓' => '+',
        '░' | '□' => '.',
        '▁' | '▂' => '_',
        '\u{2580}'..='\u{259f}' | '■' => '#',
        '●' | '◆' | '•' | '★' => '*',
        '○' | '◌' | '◇' | '◦' => 'o',
        '◐' => '%',
        '✗' | '×' => 'x',
        '⊘' => '/',
        '▸' | '▶' | '›' | '❯' | '→' | '↳' => '>',
        '◂' | '◀' | '‹' | '←' | '↵' | '⏎' => '<',
        '▾' | '▼' | '↓' => 'v',
        '▴' | '↑' => '^',
        '▲' | '⚠' => '!',
        '“' | '”' => '"',
        '…' | '⋯' | '≈' => '~',
        '\u{2400}'..='\u{2426}' | '\u{fffd}' => '?',
        '\u{2190}'..='\u{2bff}' => '*',
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abilities_follow_the_environment() {
        let detect = |pairs: &[(&str, &str)], ascii| {
            let found = TerminalSupport::detect(
                |name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()),
                ascii,
            );
            (found.colors, found.ascii)
        };
        assert_eq!(detect(&[], None), (Colors::Indexed, false));
        assert_eq!(detect(&[("COLORTERM", "truecolor"), ("NO_COLOR", "")], None), (Colors::True, false));
        assert_eq!(detect(&[("COLORTERM", "24bit"), ("NO_COLOR", "1"), ("LANG", "C")], None), (Colors::None, true));
        assert_eq!(detect(&[("LC_ALL", "en_GB.UTF-8"), ("LANG", "C")], None), (Colors::Indexed, false));
        assert_eq!(detect(&[("LANG", "C.utf8")], Some(true)), (Colors::Indexed, true));
    }
}
