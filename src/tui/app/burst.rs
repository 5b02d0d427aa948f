//! Input that arrives all at once. A terminal without bracketed paste sends a paste as keys, which must not act.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::App;
use crate::tui::{keys::KeyContext, terminal::typed_character};

/// A line of this many characters in one burst was not typed as commands, whatever has the focus.
const SHORTEST_PASTED_LINE: usize = 8;

impl App {
    /// Takes events that arrived together. Each run of text among them is taken as a whole.
    pub fn burst(&mut self, events: Vec<Event>) {
        if let Some(waiting) = &mut self.early_bursts {
            let is_text = |event| typed_character(event).is_some_and(|character| !is_separator(character));
            let interrupt = Event::Key(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL));
            if events.contains(&interrupt) {
                self.take_early_bursts();
            } else if !waiting.is_empty() || !events.iter().all(is_text) {
                return waiting.push(events);
            }
        }
        let mut run = String::new();
        for event in events {
            match typed_character(&event) {
                Some(character) => run.push(character),
                None => {
                    self.text_run(&std::mem::take(&mut run));
                    self.input(event);
                }
            }
        }
        self.text_run(&run);
    }

    /// Takes the input that waited for the first session, and lets none wait any more.
    pub(super) fn take_early_bursts(&mut self) {
        for events in self.early_bursts.take().into_iter().flatten() {
            self.burst(events);
        }
    }

    fn text_run(&mut self, run: &str) {
        let run = run.replace("\r\n", "\r");
        let mut run = run.as_str();
        // Typing ahead after Enter on an agent writes to that agent. Opening an agent harms nothing.
        if self.context() == KeyContext::Agents
            && let Some(rest) = run.strip_prefix('\r')
        {
            self.press('\r');
            run = rest;
        }
        let line = run.strip_suffix(is_separator).unwrap_or(run);
        if line.contains(is_separator) && line.chars().filter(|character| !is_separator(*character)).count() > 1 {
            return self.input(Event::Paste(run.into()));
        }
        let mut keys = run;
        if self.is_pasted_line(line) {
            // In a list, a slash opens the filter that the rest is meant for.
            let mut text = line;
            if !self.context().takes_text()
                && let Some(rest) = line.strip_prefix('/')
            {
                self.press('/');
                text = rest;
            }
            self.input(Event::Paste(text.into()));
            // Where the text went to the draft out of sight, its line end must not act on what is in sight.
            keys = if self.context().takes_text() { &run[line.len()..] } else { "" };
        }
        for character in keys.chars() {
            self.press(character);
        }
    }

    fn is_pasted_line(&self, line: &str) -> bool {
        if line.chars().count() < SHORTEST_PASTED_LINE || line.contains(is_separator) {
            return false;
        }
        let is_one_key_repeated = line.chars().all(|character| line.starts_with(character));
        self.context().takes_text() || !is_one_key_repeated
    }

    fn press(&mut self, character: char) {
        self.input(Event::Key(match character {
            '\r' => KeyCode::Enter.into(),
            '\t' => KeyCode::Tab.into(),
            '\n' => KeyEvent::new(KeyCode::Char('j'), KeyModifiers::CONTROL),
            _ => KeyCode::Char(character).into(),
        }));
    }
}

fn is_separator(character: char) -> bool {
    matches!(character, '\r' | '\n' | '\t')
}
