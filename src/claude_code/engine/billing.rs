//! Makes the session's sums equal Claude Code's bill.
//!
//! Without the plugin, a subagent's output is counted only in its transcript. And some requests, such as a compaction
//! or one that a stop cut off, show only in the totals that end each turn.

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

/// The four counts, in the order of [`Usage`]'s fields.
type Counts = [u64; 4];
/// The place of the output among [`Counts`].
const OUTPUT: usize = 1;
/// The counts of each model.
type CountsByModel = BTreeMap<String, Counts>;

/// The accounts of one process.
pub struct Accounts {
    /// What the session's bills should sum to.
    expected: CountsByModel,
    /// The bills whose output is not counted yet, each with its agent, by the id of its message.
    unconfirmed: HashMap<String, (usize, Bill)>,
    /// The bills of replies that are being written or were cut off, each with its agent, by the id of its request.
    unfinished: BTreeMap<String, (usize, Bill)>,
}

impl Accounts {
    pub fn starting_from(session: &Session) -> Self {
        Self { expected: totals(session), unconfirmed: HashMap::new(), unfinished: BTreeMap::new() }
    }

    pub fn note(&mut self, message_id: &str, index: usize, bill: &Bill) {
        if bill.understated {
            self.unconfirmed.insert(message_id.into(), (index, bill.clone()));
        } else {
            self.unconfirmed.remove(message_id);
        }
        if bill.complete {
            self.unfinished.remove(&bill.request);
        } else {
            self.unfinished.insert(bill.request.clone(), (index, bill.clone()));
        }
    }

    /// A compaction's request is in the next totals too, and must not be taken for a request that was cut off.
    pub fn expect_compaction(&mut self) {
        self.unfinished.clear();
    }

    /// What Claude Code has counted and the session has not, by model.
    fn shortfall(&self, session: &Session) -> Vec<(String, Counts)> {
        let billed = totals(session);
        let sum = |totals: &CountsByModel, kind: usize| totals.values().map(|counts| counts[kind]).sum::<u64>();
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
            shortfall.push((model.clone(), counts));
        }
        shortfall
    }
}

fn totals(session: &Session) -> CountsByModel {
    let mut totals = CountsByModel::new();
    for model in session.agents.iter().flat_map(|agent| agent.bills.by_model()) {
        add(&mut totals, &model.name, counts_of(model.spend.usage));
    }
    totals
}

fn counts_of(usage: Usage) -> Counts {
    [usage.input_tokens, usage.output_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens]
}

fn usage_of([input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens]: Counts) -> Usage {
    Usage { input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens }
}

/// Moves `missing` to the requests that were cut off, each given with the size of its agent's window.
///
/// Any of them may lack output, but only one with no count at all lacks input. With several, the split is an estimate.
fn share_out(missing: &mut Counts, cut: &mut [(u64, Counts)]) {
    let weigh = |kind, &(window, counts): &(u64, Counts)| match kind {
        OUTPUT => 1,
        _ if counts == [0; 4] => u128::from(window.max(1)),
        _ => 0,
    };
    let weights = [0, 1, 2, 3].map(|kind| cut.iter().map(|request| weigh(kind, request)).collect::<Vec<_>>());
    for (kind, weights) in weights.into_iter().enumerate() {
        let mut rest: u128 = weights.iter().sum();
        for ((_, counts), weight) in cut.iter_mut().zip(weights) {
            let share = (u128::from(missing[kind]) * weight / rest.max(1)) as u64;
            counts[kind] = counts[kind].saturating_add(share);
            missing[kind] -= share;
            rest -= weight;
        }
    }
}

fn add(totals: &mut CountsByModel, model: &str, counts: Counts) {
    let total = totals.entry(crate::session::split_wide(model).0.into()).or_default();
    *total = [0, 1, 2, 3].map(|kind| total[kind].saturating_add(counts[kind]));
}

impl Driver {
    /// Takes in the totals that end a turn. What no bill explains goes to the requests that were cut off, or else to
    /// the main conversation as an aside.
    pub fn reconcile_bills(&mut self, reported: &BTreeMap<String, ModelUsage>) {
        let Some(claude) = &mut self.claude else { return };
        for (model, usage) in reported {
            let counts = [
                usage.input_tokens,
                usage.output_tokens,
                usage.cache_creation_input_tokens,
                usage.cache_read_input_tokens,
            ];
            add(&mut claude.accounts.expected, model, counts);
        }
        // A subagent's request would be counted twice if its own figures were still to come.
        let session = self.log.session();
        if !claude.accounts.unconfirmed.is_empty() || session.at_work().any(|agent| agent.parent.is_some()) {
            return;
        }
        let unfinished = std::mem::take(&mut claude.accounts.unfinished);
        for (model, mut missing) in claude.accounts.shortfall(session) {
            let cut: Vec<_> = unfinished.values().filter(|(_, bill)| bill.model == model).collect();
            self.bill_cut_requests(&cut, &mut missing);
            if missing != [0; 4] {
                let request = uuid::Uuid::new_v4().simple().to_string();
                let bill = self.services.models.bill(&request, &model, usage_of(missing), Surcharges::default());
                self.log.record_event(MAIN, Event::Billed(Bill { aside: true, ..bill }));
            }
        }
    }

    fn bill_cut_requests(&mut self, cut: &[&(usize, Bill)], missing: &mut Counts) {
        let mut shares: Vec<_> =
            cut.iter().map(|(index, bill)| (self.log.agent(*index).window_tokens, counts_of(bill.usage))).collect();
        share_out(missing, &mut shares);
        for ((index, earlier), (_, counts)) in cut.iter().copied().zip(shares) {
            let usage = usage_of(counts);
            if usage != earlier.usage {
                let cost_usd = self.services.models.cost(&earlier.model, &usage, Surcharges::default());
                self.log.record_event(*index, Event::Billed(Bill { usage, cost_usd, ..earlier.clone() }));
            }
        }
    }

    /// The transcripts that should hold the counts that are missing.
    fn unconfirmed_transcripts(&self) -> Vec<PathBuf> {
        let bills = self.claude.iter().flat_map(|claude| claude.accounts.unconfirmed.values());
        let agents: BTreeSet<_> = bills.map(|(index, _)| &self.log.agent(*index).id).collect();
        if agents.is_empty() {
            return Vec::new();
        }
        let folder = self.transcript_folder().unwrap_or_default().join("subagents");
        agents.into_iter().map(|id| folder.join(format!("agent-{id}.jsonl"))).collect()
    }

    pub fn confirm_bills_soon(&mut self) {
        if self.claude.as_ref().is_some_and(|claude| !claude.accounts.unconfirmed.is_empty()) {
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
            let Some((index, earlier)) = claude.accounts.unconfirmed.remove(&message_id) else { continue };
            let bill = self.services.models.bill(&earlier.request, &earlier.model, counts.usage(), counts.surcharges());
            let bill = Bill { window: earlier.window, message_id: earlier.message_id, ..bill };
            self.log.record_event(index, Event::Billed(bill));
        }
    }
}

/// The final counts of each reply in these transcripts. Only a line with a stop reason holds them.
fn read_counts(transcripts: &[PathBuf]) -> Vec<(String, ApiUsage)> {
    let mut counts = Vec::new();
    for file in transcripts.iter().filter_map(|path| File::open(path).ok()) {
        for bytes in BufReader::new(file).split(b'\n').map_while(Result::ok) {
            let Some(TranscriptLine { message, .. }) = TranscriptLine::parse(&bytes) else { continue };
            if !message.stop_reason.is_empty()
                && let Some(usage) = message.usage
            {
                counts.push((message.id.to_string(), usage));
            }
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_shared_by_window_among_the_uncounted_and_output_evenly_among_all() {
        let mut cut = [(10, [0; 4]), (30, [0; 4]), (500, [7, 1, 0, 0])];
        let mut missing = [400, 10, 0, 81];
        share_out(&mut missing, &mut cut);
        assert_eq!(cut.map(|(_, counts)| counts), [[100, 3, 0, 20], [300, 3, 0, 61], [7, 5, 0, 0]]);
        assert_eq!(missing, [0; 4]);

        let mut missing = [50, 4, 0, 0];
        share_out(&mut missing, &mut cut[2..]);
        assert_eq!((cut[2].1, missing), ([7, 9, 0, 0], [50, 0, 0, 0]));
    }
}
