//! Finding what the user and the model said in transcripts, without reading a session through.

use std::{
    cmp::Reverse,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
    sync::Weak,
    time::{Duration, Instant},
};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{SearcherBuilder, sinks::Bytes};
use regex::{Regex, RegexBuilder};
use tokio::sync::mpsc::UnboundedSender;

use super::{SessionDirectory, source::SessionLocation};
use crate::{
    protocol::Update,
    session::{Role, format},
};

/// Results are sent at most this often, because the screen sorts its whole list for each batch.
const BATCH_PAUSE: Duration = Duration::from_millis(50);
/// How many bytes at the end of a transcript are searched for the last reply.
const TAIL: u64 = 256 << 10;
/// How many characters an excerpt has before its match, and in all.
const LEAD: usize = 24;
const EXCERPT: usize = 240;

/// Searches every session, newest first, and sends the results as they come. This ends early once `is_wanted` is gone.
pub fn run(directory: &SessionDirectory, query: String, is_wanted: &Weak<()>, updates: &UnboundedSender<Update>) {
    let mut excerpts = Vec::new();
    if let Some(search) = TranscriptSearch::new(&query) {
        let mut locations = directory.locations();
        locations.sort_by_cached_key(|location| Reverse(location.modified()));
        let mut next_batch = Instant::now();
        for location in locations {
            if is_wanted.strong_count() == 0 {
                return;
            }
            excerpts.extend(search.find_in(location.as_ref()).map(|excerpt| (location.id().clone(), excerpt)));
            if !excerpts.is_empty() && Instant::now() >= next_batch {
                let excerpts = std::mem::take(&mut excerpts);
                let _ = updates.send(Update::Found { query: query.clone(), excerpts, is_last: false });
                next_batch = Instant::now() + BATCH_PAUSE;
            }
        }
    }
    let _ = updates.send(Update::Found { query, excerpts, is_last: true });
}

/// A search for messages that hold all of some words, in any order and in either case.
struct TranscriptSearch {
    /// Finds the longest word as JSON spells it, so that few lines need to be parsed.
    line_matcher: RegexMatcher,
    words: Vec<Regex>,
}

impl TranscriptSearch {
    /// Returns `None` for a query with no word, or one too long to compile.
    fn new(query: &str) -> Option<Self> {
        let quoted = serde_json::to_string(query.split_whitespace().max_by_key(|word| word.len())?).ok()?;
        let pattern = regex::escape(&quoted[1..quoted.len() - 1]);
        let line_matcher =
            RegexMatcherBuilder::new().case_insensitive(true).line_terminator(Some(b'\n')).build(&pattern).ok()?;
        let compile = |word| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().ok();
        Some(Self { line_matcher, words: query.split_whitespace().map(compile).collect::<Option<_>>()? })
    }

    /// An excerpt of a session's first message that matches, the main conversation's before any subagent's.
    fn find_in(&self, location: &dyn SessionLocation) -> Option<String> {
        let mut searcher = SearcherBuilder::new().build();
        let mut found = None;
        // Opening a pipe would block.
        for path in location.transcripts().iter().filter(|path| path.is_file()) {
            let check_line = Bytes(|_, line| {
                found = location.said(line).and_then(|(_, text)| self.excerpt(&text));
                Ok(found.is_none())
            });
            if searcher.search_path(&self.line_matcher, path, check_line).is_ok() && found.is_some() {
                break;
            }
        }
        found
    }

    fn excerpt(&self, text: &str) -> Option<String> {
        let starts: Option<Vec<_>> = self.words.iter().map(|word| Some(word.find(text)?.start())).collect();
        let first = starts?.into_iter().min()?;
        let Some((lead, _)) = text[..first].char_indices().rev().nth(LEAD) else {
            return Some(format::excerpt(text, EXCERPT));
        };
        let start = text[lead..first].find(char::is_whitespace).map_or(lead, |gap| lead + gap);
        Some(format!("…{}", format::excerpt(&text[start..], EXCERPT)))
    }
}

/// The latest reply of a session's main conversation, if that is near the end of its transcript.
pub fn last_words(location: &dyn SessionLocation) -> Option<String> {
    let tail = read_tail(location.transcripts().first()?)?;
    let mut said = tail.rsplit(|byte| *byte == b'\n').filter_map(|line| location.said(line));
    said.find(|(role, text)| *role == Role::Assistant && !text.trim().is_empty()).map(|(_, text)| text)
}

fn read_tail(path: &Path) -> Option<Vec<u8>> {
    let length = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(length.saturating_sub(TAIL))).ok()?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail).ok()?;
    Some(tail)
}
