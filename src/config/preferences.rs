//! Reads brood's own `config.toml` key by key, so that one mistake costs only one setting, and saves the chosen theme.

use std::{io, ops::Range};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::{
    Spanned, Table, Value,
    de::{DeTable, DeValue, ValueDeserializer},
};

use super::{
    environment::Environment,
    parse::disk::{self, MIB},
    spelling,
};
use crate::{
    files,
    protocol::{Binding, Preferences, Problem, Severity, ThemeFile},
    session::{ModelInfo, ModelTable, guard::Thresholds},
};

const KEYS: [&str; 10] =
    ["engine", "theme", "ascii", "mouse", "notifications", "keys", "guards", "detach", "aliases", "models"];
/// A file with more broken lines than this is not TOML at all.
const MOST_BROKEN_LINES: usize = 20;

/// The preferences from `config.toml`, the theme files and the saved choice of theme, with the problems found in them.
pub fn preferences(environment: &Environment) -> (Preferences, Vec<Problem>) {
    let (mut preferences, mut problems) = read_file(environment);
    preferences.theme = chosen_theme(environment, preferences.theme.as_deref()).or(preferences.theme);
    let files = disk::entries_of(&environment.config_dir.join("themes"));
    for file in files.iter().filter(|file| disk::has_extension(file, "toml")) {
        let path = file.display().to_string();
        match disk::read_text(file, MIB) {
            Ok(text) => preferences.themes.extend(text.map(|text| ThemeFile { name: disk::stem(file), path, text })),
            Err(error) => {
                problems.push(Problem { path, line: None, severity: Severity::Error, message: error.to_string() })
            }
        }
    }
    (preferences, problems)
}

fn read_file(environment: &Environment) -> (Preferences, Vec<Problem>) {
    let file = environment.config_dir.join("config.toml");
    let preferences = Preferences { path: file.display().to_string(), ..Preferences::default() };
    let mut reader = PreferencesReader { text: String::new(), preferences, problems: Vec::new() };
    match disk::read_text(&file, MIB) {
        Ok(text) => reader.read(text.unwrap_or_default()),
        Err(error) => reader.report(None, error.to_string()),
    }
    reader.problems.sort_by_key(|problem| problem.line);
    (reader.preferences, reader.problems)
}

type TomlItem<'a> = Spanned<DeValue<'a>>;

struct PreferencesReader {
    text: String,
    preferences: Preferences,
    problems: Vec<Problem>,
}

impl PreferencesReader {
    fn report(&mut self, at: Option<Range<usize>>, message: String) {
        let line = at.map(|span| disk::line_at(&self.text, span.start));
        self.problems.push(Problem { path: self.preferences.path.clone(), line, severity: Severity::Error, message });
    }

    /// Reads the settings in `text`. Each line that is not valid TOML is reported and blanked, until the rest parses.
    fn read(&mut self, text: String) {
        // Text copied from a web page can hold no-break spaces, which TOML takes for letters.
        self.text = text.replace('\u{a0}', " ");
        for _ in 0..MOST_BROKEN_LINES {
            let text = self.text.clone();
            let error = match DeTable::parse(&text) {
                Ok(table) => {
                    for (key, item) in table.into_inner() {
                        self.setting(key.get_ref(), item);
                    }
                    return;
                }
                Err(error) => error,
            };
            self.report(error.span(), format!("not valid TOML: {}", error.message().trim()));
            let at = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
            // An error at the very end of the text belongs to the last line.
            let start = text[..at.min(text.trim_end().len())].rfind('\n').map_or(0, |before| before + 1);
            // The keys under a broken heading are blanked with it, or they would land in the table above.
            let ending = if text[start..].trim_start().starts_with('[') { "\n[" } else { "\n" };
            let end = text[start..].find(ending).map_or(text.len(), |length| start + length);
            self.text.replace_range(start..end, &"\n".repeat(text[start..end].matches('\n').count()));
            if self.text == text {
                return;
            }
        }
    }

    fn setting(&mut self, key: &str, item: TomlItem) {
        match KEYS.into_iter().find(|known| spelling::is_same_word(known, key)) {
            Some("theme") => {
                self.preferences.theme =
                    self.typed::<String>(key, item).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty())
            }
            Some("engine") => {
                let span = item.span();
                match self.typed::<String>(key, item).map(|name| name.parse()) {
                    Some(Ok(engine)) => self.preferences.engine = Some(engine),
                    Some(Err(mistake)) => self.report(Some(span), mistake),
                    None => {}
                }
            }
            Some("ascii") => self.preferences.ascii = self.typed(key, item),
            Some("mouse") => self.preferences.mouse = self.typed(key, item).unwrap_or(true),
            Some("notifications") => self.preferences.notifications = self.typed(key, item).unwrap_or(true),
            Some("keys") => self.keys(item),
            Some("guards") => self.preferences.guards = self.partial::<Thresholds>(key, item),
            Some("detach") => self.preferences.detach = self.partial(key, item),
            Some("aliases") => {
                for (alias, id) in self.table(key, item) {
                    let aliases =
                        self.typed::<String>(&alias, id).map(|id| (alias, id.trim().into())).into_iter().collect();
                    self.preferences.models.extend(ModelTable { aliases, ..ModelTable::default() });
                }
            }
            Some("models") => {
                for (id, info) in self.table(key, item) {
                    let info = self.partial::<ModelInfo>(&format!("models.{id}"), info);
                    self.preferences.models.extend(ModelTable { models: [(id, info)].into(), ..ModelTable::default() });
                }
            }
            _ => {
                let fix = spelling::misspelt(key, KEYS).map_or(format!("use one of {}", KEYS.join(", ")), |intended| {
                    format!("did you mean `{intended}`?")
                });
                self.report(Some(item.span()), format!("`{key}` is not a setting; {fix}"));
            }
        }
    }

    fn keys(&mut self, item: TomlItem) {
        for (action, keys) in self.table("keys", item) {
            let line = disk::line_at(&self.text, keys.span().start);
            let keys = if keys.get_ref().is_str() {
                self.typed(&action, keys).map(|key| vec![key])
            } else {
                self.typed(&action, keys)
            };
            self.preferences.bindings.extend(keys.map(|keys| Binding { action, keys, line }));
        }
        self.preferences.bindings.sort_by_key(|binding| binding.line);
    }

    /// Converts a value to `T`, or reports why it cannot be converted.
    fn typed<T: DeserializeOwned>(&mut self, key: &str, item: TomlItem) -> Option<T> {
        let span = item.span();
        T::deserialize(ValueDeserializer::from(item))
            .map_err(|error| self.report(Some(span), format!("`{key}`: {}", in_plain_words(&error))))
            .ok()
    }

    /// The keys and values of a table. Anything but a table is reported, and has none.
    fn table<'a>(&mut self, key: &str, item: TomlItem<'a>) -> Vec<(String, TomlItem<'a>)> {
        let span = item.span();
        let DeValue::Table(table) = item.into_inner() else {
            self.report(Some(span), format!("`{key}` must be a table; put its keys under a line `[{key}]`"));
            return Vec::new();
        };
        table.into_iter().map(|(key, item)| (key.get_ref().trim().into(), item)).collect()
    }

    /// Builds a struct from the valid keys of a table. Each invalid key is reported, and keeps its default.
    fn partial<T: DeserializeOwned + Default>(&mut self, name: &str, item: TomlItem) -> T {
        let mut good = Table::new();
        for (key, item) in self.table(name, item) {
            let span = item.span();
            let Some(mut value) = self.typed::<Value>(&key, item) else { continue };
            // Every word in these tables is one of a fixed few, in lower case.
            if let Value::String(word) = &mut value {
                *word = word.trim().to_lowercase();
            }
            let is_in_range = is_in_range(&key, &value);
            let one = Table::from_iter([(key.to_lowercase().replace('-', "_"), value)]);
            match one.clone().try_into::<T>() {
                Ok(_) if is_in_range => good.extend(one),
                Ok(_) => {
                    self.report(Some(span), format!("`{name}.{key}`: a count must be above 0, and a price 0 or more"))
                }
                Err(error) => {
                    // An id such as `llama3.1` is read as a table inside a table.
                    let hint = if name.starts_with("models.")
                        && one.values().all(Value::is_table)
                        && !key.ends_with("price")
                    {
                        format!(
                            "; an id with a dot needs quotes, as in [models.\"{}.{key}\"]",
                            &name["models.".len()..]
                        )
                    } else {
                        String::new()
                    };
                    self.report(Some(span), format!("`{name}.{key}`: {}{hint}", in_plain_words(&error)));
                }
            }
        }
        good.try_into().unwrap_or_default()
    }
}

/// Rewords an error of the TOML parser, which names Rust's types.
fn in_plain_words(error: &toml::de::Error) -> String {
    match error.message().trim().rsplit_once("expected ") {
        Some((found, "usize" | "u64" | "u32" | "u8")) => format!("{found}expected a whole number without quotes"),
        Some((found, "f64")) => format!("{found}expected a number without quotes"),
        Some((found, "a boolean")) => format!("{found}expected true or false without quotes"),
        _ => error.message().trim().into(),
    }
}

/// Whether a value is in range. A count must not be 0, because a threshold or window of 0 would fire at once. A price,
/// which is in a table of its own, may be 0.
fn is_in_range(key: &str, value: &Value) -> bool {
    let is_price = |value: &Value| {
        value
            .as_float()
            .or(value.as_integer().map(|whole| whole as f64))
            .is_some_and(|usd| usd.is_finite() && usd >= 0.0)
    };
    if key.to_lowercase().ends_with("usd") {
        return is_price(value);
    }
    value.as_table().map_or(value.as_integer() != Some(0), |price| price.values().all(is_price))
}

/// The theme that the user chose on the screen.
#[derive(Serialize, Deserialize)]
struct ThemeChoice {
    chosen: String,
    /// The theme that `config.toml` named at the time. If the file now names another, the file is newer and wins.
    instead_of: Option<String>,
}

/// Saves that the user has taken the first screen's offer to run sessions on their Claude Code.
pub fn accept_claude_engine(environment: &Environment) -> io::Result<()> {
    files::replace_private(&environment.data_dir.join("engine.json"), br#""claude""#)
}

pub fn has_accepted_claude_engine(environment: &Environment) -> bool {
    environment.data_dir.join("engine.json").exists()
}

/// Remembers the theme that the user chose on the screen.
pub fn save_theme(environment: &Environment, name: &str) -> io::Result<()> {
    let instead_of = read_file(environment).0.theme;
    let choice = ThemeChoice { chosen: name.into(), instead_of };
    files::replace_private(&environment.data_dir.join("theme.json"), &serde_json::to_vec_pretty(&choice)?)
}

/// The saved choice of theme, unless the `configured` one has changed since the choice was made.
fn chosen_theme(environment: &Environment, configured: Option<&str>) -> Option<String> {
    let text = disk::read_text(&environment.data_dir.join("theme.json"), MIB).ok()??;
    let choice: ThemeChoice = serde_json::from_str(&text).ok()?;
    if choice.instead_of.as_deref() == configured { Some(choice.chosen) } else { None }
}
