//! Avoids parsing most lines when only totals are wanted.
//!
//! A request's line adds nothing to the totals once its reply has come. Neither does a tool's result that a reply
//! follows, unless the result concerns an agent. Such lines are deferred, dropped when the reply comes, and otherwise
//! parsed at the end.

use std::{path::Path, sync::LazyLock};

use memchr::memmem::Finder;

use super::{
    classify::LineClassifier,
    fetch::LineFetcher,
    line::TranscriptLine,
    step::{LineSpan, StepKind, TranscriptStep},
};
use crate::session::AgentId;

/// The state of one pass over a file's new lines.
pub struct TotalsFilter<'a> {
    classifier: &'a mut LineClassifier,
    steps: Vec<(AgentId, TranscriptStep)>,
    /// The lines that have not been parsed, each with the position among `steps` where its own steps belong.
    deferred: Vec<(usize, LineSpan)>,
    /// How many of the deferred lines must be parsed whatever follows.
    kept: usize,
    /// The position of the latest deferred request, until its reply comes.
    request: Option<usize>,
    /// The first request is always parsed, because it shows that this version records requests.
    has_seen_request: bool,
}

impl<'a> TotalsFilter<'a> {
    pub fn new(classifier: &'a mut LineClassifier) -> Self {
        Self { classifier, steps: Vec::new(), deferred: Vec::new(), kept: 0, request: None, has_seen_request: false }
    }

    /// Classifies the next line, or defers it.
    pub fn take(&mut self, bytes: &[u8], span: LineSpan) {
        let position = self.steps.len();
        let is_request = bytes.starts_with(br#"{"type":"api-request","#);
        let is_later_request = is_request && std::mem::replace(&mut self.has_seen_request, true);
        if self.classifier.needs_no_result() && (is_later_request || is_bare_result(bytes)) {
            if is_request && self.request.replace(position).is_some() {
                self.kept = self.deferred.len();
            }
            return self.deferred.push((position, span));
        }
        self.classifier.classify(TranscriptLine::parse(bytes).as_ref(), span, &mut self.steps);
        if self.steps[position..]
            .iter()
            .any(|(_, step)| matches!(step.kind, StepKind::Replied(_) | StepKind::Repeated(_)))
        {
            // If anything came between, the request may have been cut off, which makes the spend a lower bound.
            match self.request.take() {
                Some(request) if request < position => self.kept = self.deferred.len(),
                _ => self.deferred.truncate(self.kept),
            }
        }
    }

    /// Parses the lines that are still deferred, reading them again from `path`, and returns all steps in order.
    pub fn finish(mut self, path: &Path) -> Vec<(AgentId, TranscriptStep)> {
        let mut fetcher = LineFetcher::new(vec![path]);
        let mut parsed = std::mem::take(&mut self.steps).into_iter();
        let mut passed = 0;
        for (position, span) in self.deferred {
            self.steps.extend(parsed.by_ref().take(position - passed));
            passed = position;
            let bytes = fetcher.bytes(LineSpan { file: 0, ..span }).unwrap_or_default();
            self.classifier.classify(TranscriptLine::parse(&bytes).as_ref(), span, &mut self.steps);
        }
        self.steps.extend(parsed);
        self.steps
    }
}

/// Whether a line holds tool results and no text, which could be a notice about an agent. A quote inside a JSON string
/// is escaped, so no tool output can be mistaken for these keys.
fn is_bare_result(line: &[u8]) -> bool {
    static KEYS: LazyLock<[Finder; 3]> =
        LazyLock::new(|| [r#""type":"tool_result""#, r#","toolUseResult":"#, r#""type":"text""#].map(Finder::new));
    let [result, second_copy, text] = &*KEYS;
    result.find(line).is_some() && text.find(&line[..second_copy.find(line).unwrap_or(line.len())]).is_none()
}
