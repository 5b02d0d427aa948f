//! One key press: as the terminal reports it, as `config.toml` spells it, and as the screen shows it.

use std::{fmt, str::FromStr};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const NAMED: [(&str, KeyCode); 15] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Insert", KeyCode::Insert),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
];
const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("Ctrl", KeyModifiers::CONTROL), ("Alt", KeyModifiers::ALT), ("Shift", KeyModifiers::SHIFT)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stroke {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl Stroke {
    /// Terminals differ in whether a capital comes with Shift, so the letter's case alone carries it.
    fn new(code: KeyCode, modifiers: KeyModifiers) -> Self {
        let unshifted = modifiers - KeyModifiers::SHIFT;
        let (code, modifiers) = match code {
            KeyCode::BackTab => (KeyCode::Tab, modifiers | KeyModifiers::SHIFT),
            KeyCode::Char(letter) if modifiers.contains(KeyModifiers::CONTROL) => {
                (KeyCode::Char(latin_key(letter).to_ascii_lowercase()), unshifted)
            }
            KeyCode::Char(letter) if modifiers != unshifted => (KeyCode::Char(letter.to_ascii_uppercase()), unshifted),
            _ => (code, modifiers),
        };
        Self { code, modifiers }
    }

    /// The same key as a Latin layout reports it. The second key of a chord is never text, so its layout is no matter.
    pub fn on_latin_layout(self) -> Self {
        match self.code {
            KeyCode::Char(letter) => Self { code: KeyCode::Char(latin_key(letter)), ..self },
            _ => self,
        }
    }

    /// Whether the stroke types a character.
    pub fn is_text(self) -> bool {
        matches!(self.code, KeyCode::Char(_)) && self.modifiers.is_empty()
    }

    pub fn event(self) -> KeyEvent {
        KeyEvent::new(self.code, self.modifiers)
    }
}

/// The Latin letter on the key that types this Cyrillic or Greek letter. Under the kitty protocol a terminal reports
/// Ctrl+C as Ctrl and the layout's own letter, and crossterm drops the base key that could come with it.
fn latin_key(letter: char) -> char {
    const LAYOUTS: [(&str, &str); 2] = [
        ("йцукенгшщзфывапролдячсмитьі", "qwertyuiopasdfghjklzxcvbnms"),
        ("ςερτυθιοπασδφγηξκλζχψωβνμ", "wertyuiopasdfghjklzxcvbnm"),
    ];
    let small = letter.to_lowercase().next().unwrap_or(letter);
    let mut pairs = LAYOUTS.into_iter().flat_map(|(own, latin)| own.chars().zip(latin.chars()));
    pairs.find(|(own, _)| *own == small).map_or(letter, |(_, latin)| latin)
}

impl From<KeyEvent> for Stroke {
    fn from(key: KeyEvent) -> Self {
        Self::new(key.code, key.modifiers)
    }
}

impl FromStr for Stroke {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rest = text;
        let mut modifiers = KeyModifiers::NONE;
        while let Some((word, after)) = rest.split_once(['+', '-']).filter(|(_, after)| !after.is_empty()) {
            let Some((_, modifier)) = MODIFIERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) else {
                return Err(format!("`{word}` in `{text}` is not a modifier; use ctrl, alt or shift"));
            };
            (rest, modifiers) = (after, modifiers | *modifier);
        }
        let named = NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(rest)).map(|(_, code)| *code);
        let function = rest.strip_prefix(['f', 'F']).and_then(|number| number.parse().ok());
        let code = named
            .or(rest.parse().ok().map(KeyCode::Char))
            .or(function.filter(|number| (1..=24).contains(number)).map(KeyCode::F));
        code.map(|code| Self::new(code, modifiers)).ok_or_else(|| {
            let names = NAMED.map(|(name, _)| name.to_lowercase()).join(", ");
            format!("`{rest}` is not a key; use one character, f1 to f24, or one of {names}")
        })
    }
}

/// `Ctrl+X`, or with `{:#}` the short form `^X`.
impl fmt::Display for Stroke {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, modifier) in MODIFIERS.into_iter().filter(|(_, modifier)| self.modifiers.contains(*modifier)) {
            if formatter.alternate() && modifier == KeyModifiers::CONTROL {
                write!(formatter, "^")?;
            } else {
                write!(formatter, "{name}+")?;
            }
        }
        match (NAMED.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => formatter.write_str(name),
            (_, KeyCode::Char(letter)) if self.modifiers.contains(KeyModifiers::CONTROL) => {
                write!(formatter, "{}", letter.to_ascii_uppercase())
            }
            (_, code) => write!(formatter, "{code}"),
        }
    }
}
