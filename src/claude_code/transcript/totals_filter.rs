//! Spares totals most of a history's parsing. A request that got its reply adds nothing to them, and neither does a
//! tool's result that a reply follows, unless it tells of an agent.

use std::{path::Path, sync::LazyLock};

use memchr::memmem::Finder;

use super::{
    classify::LineClassifier,
    fetch::LineFetcher,
    line::TranscriptLine,
    step::{LineSpan, StepKind, TranscriptStep},
};
use crate::session::AgentId;

/// For one pass over a file's new lines.
pub struct TotalsFilter<'a> {
    pub classifier: &'a mut LineClassifier,
    steps: Vec<(AgentId, TranscriptStep)>,
    /// The lines that are unparsed so far, each with its place among the steps.
    deferred: Vec<(usize, LineSpan)>,
    /// How many of those must be parsed whatever follows.
    kept: usize,
    /// Where the latest request stands, until its reply. The first is parsed, as it shows that requests are recorded.
    request: Option<usize>,
    has_seen_request: bool,
}

impl<'a> TotalsFilter<'a> {
    pub fn new(classifier: &'a mut LineClassifier) -> Self {
        Self { classifier, steps: Vec::new(), deferred: Vec::new(), kept: 0, request: None, has_seen_request: false }
    }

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
        if self.steps[position..].iter().any(|(_, step)| matches!(step.kind, StepKind::Replied(_))) {
            // If anything came between, the request may have been cut off, which makes the spend a lower bound.
            match self.request.take() {
                Some(request) if request < position => self.kept = self.deferred.len(),
                _ => self.deferred.truncate(self.kept),
            }
        }
    }

    pub fn finish(mut self, path: &Path) -> Vec<(AgentId, TranscriptStep)> {
        let mut fetcher = LineFetcher::new(vec![path]);
        let mut parsed = std::mem::take(&mut self.steps).into_iter();
        let mut passed = 0;
        for (position, span) in self.deferred {
            self.steps.extend(parsed.by_ref().take(position - std::mem::replace(&mut passed, position)));
            let bytes = fetcher.bytes(LineSpan { file: 0, ..span }).unwrap_or_default();
            self.classifier.classify(TranscriptLine::parse(&bytes).as_ref(), span, &mut self.steps);
        }
        self.steps.extend(parsed);
        self.steps
    }
}

/// Text beside a result may be news of an agent. A quote inside a JSON string is escaped, so no output can pass for
/// these keys.
fn is_bare_result(line: &[u8]) -> bool {
    static KEYS: LazyLock<[Finder; 3]> =
        LazyLock::new(|| [r#""type":"tool_result""#, r#","toolUseResult":"#, r#""type":"text""#].map(Finder::new));
    let [result, second_copy, text] = &*KEYS;
    result.find(line).is_some() && text.find(&line[..second_copy.find(line).unwrap_or(line.len())]).is_none()
}
