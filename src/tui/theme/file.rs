//! Reads a theme file.

use std::collections::{BTreeMap, HashMap};

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use super::{BUILT_IN, Theme, built_in};
use crate::protocol::{Problem, Severity, ThemeFile};

type StyleTable = BTreeMap<String, Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ThemeSource {
    extends: Option<Spanned<String>>,
    palette: StyleTable,
    styles: StyleTable,
    status: StyleTable,
    gauge: StyleTable,
    diff: StyleTable,
    agents: StyleTable,
    code: StyleTable,
}

const TOP_KEYS: [&str; 8] = ["extends", "palette", "styles", "status", "gauge", "diff", "agents", "code"];

/// Where a mistake starts, in bytes, and what it is.
type Mistake = (usize, String);

pub(super) fn built_in_theme(name: &str) -> Theme {
    build(name, &built_in_source(name), &ThemeSource::default()).0
}

/// The user's file, laid over the built-in theme that it extends.
pub(super) fn read(file: &ThemeFile) -> (Theme, Vec<Problem>) {
    let mut mistakes = Vec::new();
    let source: ThemeSource = toml::from_str(&file.text).unwrap_or_else(|error| {
        mistakes.push((error.span().map_or(0, |span| span.start), error.message().trim().to_owned()));
        ThemeSource::default()
    });
    let top: BTreeMap<Spanned<String>, toml::Value> = toml::from_str(&file.text).unwrap_or_default();
    for key in top.keys().filter(|key| !TOP_KEYS.contains(&key.get_ref().as_str())) {
        mistakes.push((key.span().start, format!("unknown key `{key}`; use one of {}", TOP_KEYS.join(", "))));
    }
    let mut base = if built_in(&file.name).is_some() { &file.name } else { "dark" };
    match &source.extends {
        Some(name) if built_in(name.get_ref().trim()).is_some() => base = name.get_ref().trim(),
        Some(name) => {
            let known = BUILT_IN.map(|(name, _)| name).join(", ");
            mistakes.push((name.span().start, format!("`{name}` is not a built-in theme; extend one of {known}")));
        }
        None => {}
    }
    let (theme, more) = build(&file.name, &built_in_source(base), &source);
    mistakes.extend(more);
    mistakes.sort();
    let problem = |(offset, message): Mistake| {
        let line = file.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        Problem { path: file.path.clone(), line: Some(line), severity: Severity::Error, message }
    };
    (theme, mistakes.into_iter().map(problem).collect())
}

fn built_in_source(name: &str) -> ThemeSource {
    built_in(name).and_then(|text| toml::from_str(text).ok()).unwrap_or_default()
}

/// The palettes are merged first, so that changing one colour changes every style that uses it.
fn build(name: &str, base: &ThemeSource, own: &ThemeSource) -> (Theme, Vec<Mistake>) {
    let mut theme = Theme { name: name.to_lowercase(), ..Theme::default() };
    let mut palette = HashMap::new();
    let mut mistakes = Vec::new();
    for (name, value) in base.palette.iter().chain(&own.palette) {
        match color(&value.get_ref().trim().to_lowercase(), &HashMap::new()) {
            Ok(color) => {
                palette.insert(name.to_lowercase(), color);
            }
            Err(message) => mistakes.push((value.span().start, message)),
        }
    }
    let mut slots: Vec<_> = theme.slots().collect();
    for (table, entries) in [base, own].into_iter().flat_map(ThemeSource::style_tables) {
        for (key, value) in entries {
            let place = slots.iter().position(|slot| slot.0 == table && slot.1.eq_ignore_ascii_case(key));
            let place = place.ok_or_else(|| {
                let known: Vec<_> = slots.iter().filter(|slot| slot.0 == table).map(|slot| slot.1).collect();
                format!("[{table}] has no `{key}`; use one of {}", known.join(", "))
            });
            match place.and_then(|place| Ok((place, style(value.get_ref(), &palette)?))) {
                Ok((place, style)) => *slots[place].2 = style,
                Err(message) => mistakes.push((value.span().start, message)),
            }
        }
    }
    (theme, mistakes)
}

impl ThemeSource {
    fn style_tables(&self) -> [(&'static str, &StyleTable); 6] {
        let Self { styles, status, gauge, diff, agents, code, .. } = self;
        [("styles", styles), ("status", status), ("gauge", gauge), ("diff", diff), ("agents", agents), ("code", code)]
    }
}

fn style(text: &str, palette: &HashMap<String, Color>) -> Result<Style, String> {
    let text = text.to_lowercase();
    let mut words = text.split_whitespace();
    let mut style = Style::new();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(color(words.next().ok_or("`on` needs a background colour after it")?, palette)?),
            _ => style.fg(color(word, palette)?),
        };
    }
    Ok(style)
}

fn color(word: &str, palette: &HashMap<String, Color>) -> Result<Color, String> {
    let known = match palette.get(word) {
        None if word == "default" => Some(Color::Reset),
        color => color.copied(),
    };
    known.or_else(|| word.parse().ok()).ok_or_else(|| {
        format!("`{word}` is not a colour; use a name from [palette], #rrggbb, a terminal colour such as red, or 0-255")
    })
}
