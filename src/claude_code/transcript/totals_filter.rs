//! Spares totals most of a history's parsing. A request that got its reply adds nothing to them, and neither does a
//! tool's result that a reply follows, unless it tells of an agent.

use std::{path::Path, sync::LazyLock};

use memchr::memmem::Finder;

use super::{
    classify::Digester,
    fetch::Shelf,
    line::Line,
    step::{Deed, Span, Step},
};
use crate::session::AgentId;

/// For one pass over a file's new lines.
pub struct Skimmer<'a> {
    pub digester: &'a mut Digester,
    steps: Vec<(AgentId, Step)>,
    /// The lines that are unparsed so far, each with its place among the steps.
    put_off: Vec<(usize, Span)>,
    /// How many of those must be parsed whatever follows.
    kept: usize,
    /// Where the latest request stands, until its reply. The first is parsed, as it shows that requests are recorded.
    request: Option<usize>,
    has_seen_request: bool,
}

impl<'a> Skimmer<'a> {
    pub fn new(digester: &'a mut Digester) -> Self {
        Self { digester, steps: Vec::new(), put_off: Vec::new(), kept: 0, request: None, has_seen_request: false }
    }

    pub fn take(&mut self, bytes: &[u8], span: Span) {
        let place = self.steps.len();
        let is_request = bytes.starts_with(br#"{"type":"api-request","#);
        let is_later_request = is_request && std::mem::replace(&mut self.has_seen_request, true);
        if self.digester.needs_no_result() && (is_later_request || is_bare_result(bytes)) {
            if is_request && self.request.replace(place).is_some() {
                self.kept = self.put_off.len();
            }
            return self.put_off.push((place, span));
        }
        self.digester.digest(Line::parse(bytes).as_ref(), span, &mut self.steps);
        if self.steps[place..].iter().any(|(_, step)| matches!(step.deed, Deed::Replied(_))) {
            // If anything came between, the request may have been cut off, which makes the spend a lower bound.
            match self.request.take() {
                Some(request) if request < place => self.kept = self.put_off.len(),
                _ => self.put_off.truncate(self.kept),
            }
        }
    }

    pub fn finish(mut self, path: &Path) -> Vec<(AgentId, Step)> {
        let mut shelf = Shelf::new(vec![path]);
        let mut skimmed = std::mem::take(&mut self.steps).into_iter();
        let mut passed = 0;
        for (place, span) in self.put_off {
            self.steps.extend(skimmed.by_ref().take(place - std::mem::replace(&mut passed, place)));
            let bytes = shelf.bytes(Span { file: 0, ..span }).unwrap_or_default();
            self.digester.digest(Line::parse(&bytes).as_ref(), span, &mut self.steps);
        }
        self.steps.extend(skimmed);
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
