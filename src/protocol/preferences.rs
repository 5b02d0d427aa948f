//! The user's `config.toml`, as the values that a screen and a session start with.

use serde::Deserialize;

use crate::session::{Engine, ModelTable, guard::Thresholds};

#[derive(Clone, Debug, PartialEq)]
pub struct Preferences {
    /// Where the file is, for messages about it.
    pub path: String,
    /// The engine of new sessions, unless a flag or a variable names one.
    pub engine: Option<Engine>,
    pub theme: Option<String>,
    /// The user's own theme files.
    pub themes: Vec<ThemeFile>,
    /// Draw with ASCII alone; `None` leaves it to the locale.
    pub ascii: Option<bool>,
    pub mouse: bool,
    pub notifications: bool,
    pub bindings: Vec<Binding>,
    pub guards: Thresholds,
    pub detach: DetachPreferences,
    /// The built-in table with the user's entries laid over it.
    pub models: ModelTable,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            path: "config.toml".into(),
            engine: None,
            theme: None,
            themes: Vec::new(),
            ascii: None,
            mouse: true,
            notifications: true,
            bindings: Vec::new(),
            guards: Thresholds::default(),
            detach: DetachPreferences::default(),
            models: ModelTable::built_in(),
        }
    }
}

/// The `[detach]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DetachPreferences {
    /// How many dollars a session may spend with no screen attached before it pauses. Zero means no cap.
    pub max_usd: f64,
    pub on_hangup: OnHangup,
}

impl Default for DetachPreferences {
    fn default() -> Self {
        Self { max_usd: 10.0, on_hangup: OnHangup::Detach }
    }
}

/// What becomes of a session when its last screen is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnHangup {
    Detach,
    Stop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ThemeFile {
    pub name: String,
    pub path: String,
    pub text: String,
}

/// One line of `[keys]`, such as `stop = ["x", "ctrl+x s"]`. The key table checks it.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub action: String,
    pub keys: Vec<String>,
    pub line: usize,
}
