//! Spares totals the parsing of tools' results, which are over half of a history. One that tells of no agent counts
//! only while no reply has followed it.

use memchr::memmem::find;

use super::{
    digest::Digester,
    line::Line,
    step::{Deed, Span, Step},
};
use crate::session::AgentId;

/// Bounds the memory for a file without replies.
const MOST_PUT_OFF: usize = 64;

/// For one pass over a file's new lines.
pub struct Skimmer<'a> {
    pub digester: &'a mut Digester,
    steps: Vec<(AgentId, Step)>,
    /// Each line with its place among the steps.
    put_off: Vec<(usize, Vec<u8>, Span)>,
}

impl<'a> Skimmer<'a> {
    pub fn new(digester: &'a mut Digester) -> Self {
        Self { digester, steps: Vec::new(), put_off: Vec::new() }
    }

    pub fn take(&mut self, bytes: &[u8], span: Span) {
        if self.digester.needs_no_result() && self.put_off.len() < MOST_PUT_OFF && is_bare_result(bytes) {
            return self.put_off.push((self.steps.len(), bytes.to_vec(), span));
        }
        let before = self.steps.len();
        self.digester.digest(Line::parse(bytes).as_ref(), span, &mut self.steps);
        if self.steps[before..].iter().any(|(_, step)| matches!(step.deed, Deed::Replied(_))) {
            self.put_off.clear();
        }
    }

    pub fn finish(mut self) -> Vec<(AgentId, Step)> {
        for (place, bytes, span) in self.put_off.into_iter().rev() {
            let later = self.steps.split_off(place);
            self.digester.digest(Line::parse(&bytes).as_ref(), span, &mut self.steps);
            self.steps.extend(later);
        }
        self.steps
    }
}

/// Text beside a result may be news of an agent. A quote inside a JSON string is escaped, so no output can pass for
/// these keys.
fn is_bare_result(line: &[u8]) -> bool {
    let message = || &line[..find(line, br#","toolUseResult":"#).unwrap_or(line.len())];
    find(line, br#""type":"tool_result""#).is_some() && find(message(), br#""type":"text""#).is_none()
}
