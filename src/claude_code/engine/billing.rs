//! Makes the session's sums equal Claude Code's bill.
//!
//! Without the plugin, a subagent's output is counted only in its transcript. And some requests, such as a compaction,
//! show only in the totals that end each turn.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::{BufRead, BufReader},
    path::PathBuf,
    time::Duration,
};

use super::{driver::Driver, wire::ModelUsage};
use crate::{
    claude_code::transcript::line::TranscriptLine,
    common::MAIN,
    session::{ApiUsage, Bill, Event, Session, Surcharges, Usage},
};

/// How long Claude Code is given to write a reply to its transcript.
const WRITING_DELAY: Duration = Duration::from_millis(400);

/// The four counts of each model, in the order of [`Usage`]'s fields.
type Totals = BTreeMap<String, [u64; 4]>;

/// The accounts of one process.
pub struct Ledger {
    /// What the session's bills should sum to.
    expected: Totals,
    /// The bills whose output is not counted yet, each with its agent, by the id of its message.
    unconfirmed: HashMap<String, (usize, Bill)>,
}

impl Ledger {
    pub fn starting_from(session: &Session) -> Self {
        Self { expected: totals(session), unconfirmed: HashMap::new() }
    }

    pub fn note(&mut self, message_id: &str, index: usize, bill: &Bill) {
        if bill.understated {
            self.unconfirmed.insert(message_id.into(), (index, bill.clone()));
        } else {
            self.unconfirmed.remove(message_id);
        }
    }

    /// What Claude Code has counted and the session has not, by model.
    fn shortfall(&self, session: &Session) -> Vec<(String, Usage)> {
        let billed = totals(session);
        let sum = |totals: &Totals, kind: usize| totals.values().map(|counts| counts[kind]).sum::<u64>();
        // A gateway may answer under another model's name, so no model gets more than is missing from the whole.
        let mut missing = [0, 1, 2, 3].map(|kind| sum(&self.expected, kind).saturating_sub(sum(&billed, kind)));
        let mut shortfall = Vec::new();
        for (model, expected) in &self.expected {
            let billed = billed.get(model).copied().unwrap_or_default();
            let counts = [0, 1, 2, 3].map(|kind| {
                let count = expected[kind].saturating_sub(billed[kind]).min(missing[kind]);
                missing[kind] -= count;
                count
            });
            let [input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens] = counts;
            let usage = Usage { input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens };
            if usage.total() > 0 {
                shortfall.push((model.clone(), usage));
            }
        }
        shortfall
    }
}

fn totals(session: &Session) -> Totals {
    let mut totals = Totals::new();
    for bill in session.agents.iter().flat_map(|agent| agent.bills.iter()) {
        let Usage { input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens } = bill.usage;
        add(
            &mut totals,
            &bill.model.name,
            [input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens],
        );
    }
    totals
}

fn add(totals: &mut Totals, model: &str, counts: [u64; 4]) {
    let total = totals.entry(model.trim_end_matches("[1m]").into()).or_default();
    *total = [0, 1, 2, 3].map(|kind| total[kind].saturating_add(counts[kind]));
}

impl Driver {
    /// Takes in the totals that end a turn. What no request explains is billed to the main conversation as an aside.
    pub fn reconcile_bills(&mut self, reported: &BTreeMap<String, ModelUsage>) {
        let Some(claude) = &mut self.claude else { return };
        for (model, usage) in reported {
            let counts = [
                usage.input_tokens,
                usage.output_tokens,
                usage.cache_creation_input_tokens,
                usage.cache_read_input_tokens,
            ];
            add(&mut claude.ledger.expected, model, counts);
        }
        // A subagent's request would be counted twice if its own figures were still to come.
        let session = self.log.session();
        if !claude.ledger.unconfirmed.is_empty() || session.at_work().any(|agent| agent.parent.is_some()) {
            return;
        }
        for (model, usage) in claude.ledger.shortfall(session) {
            let request = uuid::Uuid::new_v4().simple().to_string();
            let bill = self.setting.models.bill(&request, &model, usage, Surcharges::default());
            self.log.record_event(MAIN, Event::Billed(Bill { aside: true, ..bill }));
        }
    }

    /// The transcripts that should hold the counts that are missing.
    fn unconfirmed_transcripts(&self) -> Vec<PathBuf> {
        let bills = self.claude.iter().flat_map(|claude| claude.ledger.unconfirmed.values());
        let agents: BTreeSet<_> = bills.map(|(index, _)| &self.log.agent(*index).id).collect();
        if agents.is_empty() {
            return Vec::new();
        }
        let folder = self.transcript_folder().unwrap_or_default().join("subagents");
        agents.into_iter().map(|id| folder.join(format!("agent-{id}.jsonl"))).collect()
    }

    pub fn confirm_bills_soon(&mut self) {
        if self.claude.as_ref().is_some_and(|claude| !claude.ledger.unconfirmed.is_empty()) {
            self.after(tokio::time::sleep(WRITING_DELAY), |driver, ()| {
                let transcripts = driver.unconfirmed_transcripts();
                driver.in_background(move || read_counts(&transcripts), Self::apply_counts);
            });
        }
    }

    /// Reads the missing counts at once, because the process is about to be let go.
    pub fn confirm_bills(&mut self) {
        self.apply_counts(read_counts(&self.unconfirmed_transcripts()));
    }

    pub async fn await_confirmed_bills(&mut self) {
        self.confirm_bills();
        if !self.unconfirmed_transcripts().is_empty() {
            tokio::time::sleep(WRITING_DELAY).await;
            self.confirm_bills();
        }
    }

    fn apply_counts(&mut self, counts: Vec<(String, ApiUsage)>) {
        let Some(claude) = &mut self.claude else { return };
        for (message_id, counts) in counts {
            let Some((index, earlier)) = claude.ledger.unconfirmed.remove(&message_id) else { continue };
            let bill = self.setting.models.bill(&earlier.request, &earlier.model, counts.usage(), counts.surcharges());
            self.log.record_event(index, Event::Billed(Bill { window: earlier.window, ..bill }));
        }
    }
}

/// The final counts of each reply in these transcripts. Only a line with a stop reason holds them.
fn read_counts(transcripts: &[PathBuf]) -> Vec<(String, ApiUsage)> {
    let mut counts = Vec::new();
    for file in transcripts.iter().filter_map(|path| File::open(path).ok()) {
        for bytes in BufReader::new(file).split(b'\n').map_while(Result::ok) {
            let Some(TranscriptLine { message, .. }) = TranscriptLine::parse(&bytes) else { continue };
            if let Some(usage) = message.usage.filter(|_| !message.stop_reason.is_empty()) {
                counts.push((message.id.to_string(), usage));
            }
        }
    }
    counts
}
