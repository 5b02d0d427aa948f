//! One agent, as its events describe it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{
    AgentId, AgentProfile, Bill, Bills, Budget, Call, Millis, Outcome, Reason, Spawn, Spend, Status, Todo, Worktree,
    bills::BillEffect, context::WindowItem, fingerprint,
};

/// The longest cycle of replies that counts as a loop.
pub(super) const LONGEST_CYCLE: usize = 6;
/// An agent keeps at most this many rounds, which is enough to count any cycle that the loop guard looks for.
const ROUNDS_KEPT: usize = 256;
/// What a team calls the main conversation.
pub const LEAD_NAME: &str = "team-lead";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    /// The agent's index in `Session::agents`. `parent` and `children` are such indices too.
    pub index: usize,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub depth: usize,
    pub spawn: Spawn,
    pub profile: AgentProfile,
    pub status: Status,
    pub reason: Option<Reason>,
    /// When the current wait will be over, if that is known.
    pub until: Option<Millis>,
    /// Why the agent itself is paused, if it is. See also `Session::pause_on`.
    pub pause: Option<Reason>,
    /// The agent's runs, oldest first. `main` has none before its first prompt.
    pub runs: Vec<Run>,
    pub last_event: Millis,
    pub bills: Bills,
    pub spend: Spend,
    /// The agent's own spend and that of all its descendants.
    pub subtree: Spend,
    /// The prompt size of the latest request.
    pub window_tokens: u64,
    /// Whether `window_tokens` is our estimate after a reset, and not the API's count.
    pub window_estimated: bool,
    /// What its window holds besides the messages of its transcript, where its engine tells.
    pub measured: Vec<WindowItem>,
    pub budget: Budget,
    pub turn_limit: Option<u64>,
    /// Calls with no result yet, oldest first.
    pub open_calls: Vec<Call>,
    pub call_count: u64,
    pub rounds: VecDeque<Round>,
    /// Each file that the agent read or changed, and whether it changed the file.
    pub files: BTreeMap<String, bool>,
    pub conflict: Option<Conflict>,
    /// The messages from other agents that are not in its conversation yet, each with its sender.
    pub unread_messages: Vec<(AgentId, String)>,
    pub todos: Vec<Todo>,
    pub worktree: Option<Worktree>,
    last_request: Option<Millis>,
}

/// One stretch of an agent's work: from a spawn, a resume or a prompt to an end state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub started: Millis,
    pub ended: Option<Millis>,
    /// The run's end state, and the reason for it.
    pub ending: Option<(Status, Option<Reason>)>,
    pub turns: u64,
    /// The size of the run's report in the parent's window, once delivered.
    pub returned_tokens: Option<u64>,
}

/// The calls of one reply with their results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    request: String,
    /// The round's first call, as `Tool subject`.
    pub label: String,
    pub fingerprint: u64,
    /// How many of the calls have no result yet.
    pub open: usize,
    pub requested: Millis,
    pub called: Millis,
    pub answered: Millis,
}

/// Another agent changed a file that this one changed, while both were at work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub path: String,
    pub other: usize,
}

impl Agent {
    pub(super) fn new(id: AgentId, index: usize, parent: Option<&Agent>, spawn: Spawn) -> Self {
        Self {
            id,
            index,
            parent: parent.map(|parent| parent.index),
            children: Vec::new(),
            depth: parent.map_or(0, |parent| parent.depth + 1),
            window_tokens: spawn.inherited_tokens.unwrap_or(0),
            window_estimated: spawn.inherited_tokens.is_some(),
            spawn,
            profile: AgentProfile::default(),
            status: Status::Done,
            reason: None,
            until: None,
            pause: None,
            runs: Vec::new(),
            last_event: 0,
            bills: Bills::default(),
            spend: Spend::default(),
            subtree: Spend::default(),
            measured: Vec::new(),
            budget: Budget::default(),
            turn_limit: None,
            open_calls: Vec::new(),
            call_count: 0,
            rounds: VecDeque::new(),
            files: BTreeMap::new(),
            conflict: None,
            unread_messages: Vec::new(),
            todos: Vec::new(),
            worktree: None,
            last_request: None,
        }
    }

    pub fn is_at_work(&self) -> bool {
        !self.status.is_end() && !self.is_idle()
    }

    /// Whether this is a teammate between two runs.
    pub fn is_idle(&self) -> bool {
        self.reason == Some(Reason::Idle)
    }

    /// The name under which the agent owns tasks and is written to.
    pub fn address(&self) -> &str {
        if self.parent.is_none() { LEAD_NAME } else { self.spawn.name.as_deref().unwrap_or(self.id.as_str()) }
    }

    /// The word that the agent's row begins with: a teammate's name, or another agent's type.
    pub fn title(&self) -> &str {
        if self.spawn.teammate { self.address() } else { &self.spawn.agent_type }
    }

    /// Why a guard or a limit has paused the agent, if one has. A pause that the user asked for does not count.
    pub fn forced_pause(&self) -> Option<&Reason> {
        let pause = if self.status == Status::Paused { self.reason.as_ref() } else { None };
        self.pause.as_ref().or(pause).filter(|reason| **reason != Reason::User)
    }

    pub fn is_fork(&self) -> bool {
        self.spawn.inherited_tokens.is_some()
    }

    /// The agent's title and task, by which the user knows it.
    pub fn label(&self) -> String {
        format!("{} {}", self.title(), self.spawn.description).trim_end().to_owned()
    }

    /// The model that last answered, or else the one that the agent will ask.
    pub fn model(&self) -> &str {
        self.bills.latest_turn().map_or(&self.profile.model, |bill| &bill.model)
    }

    /// How full the agent's window is, from 0 and possibly past 1.
    pub fn window_share(&self) -> f64 {
        self.window_tokens as f64 / self.profile.window.limit.max(1) as f64
    }

    /// Finished turns in the latest run, which is what a turn limit counts.
    pub fn turns(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.turns)
    }

    /// The agent's time at work, over all its runs.
    pub fn elapsed(&self, now: Millis) -> Millis {
        self.runs.iter().map(|run| run.ended.unwrap_or(now).saturating_sub(run.started)).sum()
    }

    /// The tokens that the agent's reports added to its parent's window.
    pub fn returned_tokens(&self) -> u64 {
        self.runs.iter().filter_map(|run| run.returned_tokens).sum()
    }

    /// The runs whose outcome is not in the parent's conversation yet.
    pub fn unreported_runs(&self) -> impl Iterator<Item = usize> {
        (0..self.runs.len()).filter(|&run| self.runs[run].returned_tokens.is_none())
    }

    pub(super) fn set_status(&mut self, at: Millis, status: Status, reason: Option<Reason>, until: Option<Millis>) {
        let goes_idle = reason == Some(Reason::Idle);
        let ends_run = status.is_end() || goes_idle;
        if !ends_run && !self.is_at_work() {
            self.runs.push(Run { started: at, ended: None, ending: None, turns: 0, returned_tokens: None });
        }
        if ends_run {
            // The last run of a teammate that was idle is over, and stays as it ended whatever comes of the teammate.
            let is_settled = self.is_idle() || goes_idle && !self.is_at_work();
            if !is_settled && let Some(run) = self.runs.last_mut() {
                run.ended.get_or_insert(at);
                run.ending = Some(if goes_idle { (Status::Done, None) } else { (status, reason.clone()) });
            }
            self.open_calls = Vec::new();
            self.rounds = VecDeque::new();
            self.conflict = None;
            if self.parent.is_some() {
                self.bills.shrink_to_fit();
                self.runs.shrink_to_fit();
            }
            // A pause of everything outlasts the main conversation's turn.
            self.pause = self.pause.take().filter(|held| self.parent.is_none() && *held == Reason::User);
        }
        self.status = status;
        self.reason = reason;
        self.until = until;
    }

    /// Makes the loop guard count afresh, because something new has reached the agent.
    pub(super) fn forget_rounds(&mut self) {
        self.rounds.retain(|round| round.open > 0);
    }

    pub(super) fn note_request(&mut self, at: Millis) {
        self.last_request = Some(at);
    }

    /// Records a bill, and returns the spend of the one it overwrote and its own.
    pub(super) fn bill(&mut self, at: Millis, bill: &Bill, is_itemized: bool) -> (Spend, Spend) {
        let BillEffect { spend, replaced, is_latest_turn, completes_turn } = self.bills.enter(at, bill, is_itemized);
        if is_latest_turn {
            self.window_tokens = bill.window_tokens();
            self.window_estimated = false;
            self.profile.window = bill.window;
        }
        if let Some(run) = self.runs.last_mut() {
            run.turns += u64::from(completes_turn);
        }
        self.spend.subtract(&replaced);
        self.spend.add(&spend);
        (replaced, spend)
    }

    pub(super) fn call(&mut self, at: Millis, call: &Call) {
        if self.rounds.back().is_none_or(|round| round.request != call.request) {
            self.drop_old_rounds();
            let previous = self.rounds.back().map(|round| round.answered);
            self.rounds.push_back(Round {
                request: call.request.clone(),
                label: format!("{} {}", call.tool, call.subject),
                fingerprint: 0,
                open: 0,
                requested: self.last_request.max(previous).unwrap_or(at),
                called: at,
                answered: at,
            });
        }
        if let Some(round) = self.rounds.back_mut() {
            round.open += 1;
        }
        self.call_count += 1;
        self.open_calls.push(call.clone());
    }

    /// Makes room for a new round. A round that repeats none before it ends every loop, so only a cycle's worth stays.
    fn drop_old_rounds(&mut self) {
        let ends_loops = self.rounds.back().is_some_and(|last| {
            let mut before = self.rounds.iter().rev().skip(1).take(LONGEST_CYCLE);
            last.open == 0 && before.all(|round| round.open == 0 && round.fingerprint != last.fingerprint)
        });
        let kept = if ends_loops { LONGEST_CYCLE } else { ROUNDS_KEPT - 1 };
        self.rounds.drain(..self.rounds.len().saturating_sub(kept));
    }

    pub(super) fn answer(&mut self, at: Millis, outcome: &Outcome) {
        if let Some(file) = &outcome.file {
            *self.files.entry(file.path.clone()).or_default() |= file.changed;
        }
        let Some(place) = self.open_calls.iter().position(|call| call.id == outcome.call) else { return };
        let call = self.open_calls.remove(place);
        if let Some(round) = self.rounds.iter_mut().rfind(|round| round.request == call.request) {
            // Fingerprints are summed, so that the order in which parallel calls finish does not matter.
            let pair = fingerprint(&format!("{} {}", call.fingerprint, outcome.fingerprint));
            round.fingerprint = round.fingerprint.wrapping_add(pair);
            round.open = round.open.saturating_sub(1);
            round.answered = at;
        }
    }
}
