//! What the search of transcripts has found so far.

use std::collections::HashMap;

use ratatui::{style::Style, text::Span};
use regex::RegexBuilder;

use crate::{protocol::Command, session::SessionId, tui::pane::ViewEffect};

/// A shorter query would be found in nearly every transcript.
const SHORTEST_QUERY: usize = 3;

#[derive(Default)]
pub struct Findings {
    query: String,
    excerpts: HashMap<SessionId, String>,
    is_searching: bool,
}

impl Findings {
    /// Starts a search for this filter, unless that is the one being searched for.
    pub fn search_for(&mut self, filter: &str) -> Option<ViewEffect> {
        let filter = filter.trim();
        // A word of Chinese or Japanese is often two characters, which this counts as long enough.
        let query = if filter.len() < SHORTEST_QUERY { "" } else { filter };
        if query == self.query {
            return None;
        }
        *self = Self { query: query.into(), excerpts: HashMap::new(), is_searching: !query.is_empty() };
        Some(ViewEffect::Send(Command::Search(query.into())))
    }

    pub fn receive(&mut self, query: &str, excerpts: &[(SessionId, String)], is_last: bool) {
        if query == self.query {
            self.excerpts.extend(excerpts.iter().cloned());
            self.is_searching = !is_last;
        }
    }

    pub fn is_searching(&self) -> bool {
        self.is_searching
    }

    pub fn has(&self, id: &SessionId) -> bool {
        self.excerpts.contains_key(id)
    }

    pub fn count(&self) -> usize {
        self.excerpts.len()
    }

    /// What was said in a session, with the words of the query marked.
    pub fn excerpt(&self, id: &SessionId, style: Style, marked: Style) -> Option<Vec<Span<'static>>> {
        let excerpt = self.excerpts.get(id)?;
        let words: Vec<_> = self.query.split_whitespace().map(regex::escape).collect();
        let pattern = RegexBuilder::new(&words.join("|")).case_insensitive(true).build().ok()?;
        let mut spans = Vec::new();
        let mut end = 0;
        for found in pattern.find_iter(excerpt) {
            spans.push(Span::styled(excerpt[end..found.start()].to_owned(), style));
            spans.push(Span::styled(found.as_str().to_owned(), marked));
            end = found.end();
        }
        spans.push(Span::styled(excerpt[end..].to_owned(), style));
        Some(spans)
    }
}
