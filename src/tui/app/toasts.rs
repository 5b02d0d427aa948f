//! The toast: a passing message at the foot of the screen.

use super::App;
use crate::{
    protocol::Problem,
    session::{Level, Millis},
};

pub(super) struct Toast {
    pub level: Level,
    pub text: String,
    pub until: Millis,
}

impl App {
    /// Shows a toast, for longer the more there is to read. An error joins one that is still on show.
    pub(super) fn say(&mut self, level: Level, text: impl Into<String>) {
        let text = text.into();
        let text = match self.toast.take().filter(|shown| level == Level::Error && shown.level == level) {
            Some(shown) if shown.text.contains(&text) => shown.text,
            Some(shown) => format!("{text}\n{}", shown.text),
            None => text,
        };
        let base = if level == Level::Error { 8_000 } else { 2_500 };
        let until = self.uptime + base + 40 * text.len().min(300) as Millis;
        self.toast = Some(Toast { level, text, until });
        self.is_dirty = true;
    }

    pub(super) fn report(&mut self, problems: &[Problem]) {
        if !problems.is_empty() {
            self.say(Level::Error, problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"));
        }
    }
}
