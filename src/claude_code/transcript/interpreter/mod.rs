//! Plays the steps of all agents in order of time, and emits the events that each step stands for.
//!
//! This file follows agents while they work. `endings` decides when and how a run ends, `billing` bills each
//! request once, `controls` shows what the hook does to agents, and `team` follows a team's mail and tasks.

mod billing;
mod controls;
mod endings;
mod team;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::Arc,
};

use self::team::TeamState;
pub use self::team::TeammateLoss;
use super::{
    classify::Detail,
    parentage::{MAIN, Parentage},
    step::{LineSpan, RecordedResult, RecordedUsage, ReplyLine, StepKind, TranscriptStep, TurnEnd},
};
use crate::session::{
    Agent, AgentId, AgentProfile, Event, FileTouch, Millis, ModelTable, Outcome, Reason, Record, Session, Spawn,
    Status, Usage, Worktree, format,
};

const DESCRIPTION_LENGTH: usize = 60;
/// The type of an agent that has neither a call nor a sidecar, such as Claude Code's own warm-up and compaction agents.
const INTERNAL: &str = "internal";

/// Turns the steps that are queued in `parentage` into records and outlines.
pub struct Interpreter {
    pub parentage: Parentage,
    /// The fold of every record so far. It is itemized, because a later line may correct the bill of any request.
    pub session: Session,
    /// The records that the reader has not taken yet. None are kept when only totals are wanted.
    pub records: Vec<Record>,
    /// Each agent's outline, at the agent's index. `states` is in the same order.
    pub outlines: Vec<Outline>,
    states: Vec<PlayState>,
    models: Arc<ModelTable>,
    detail: Detail,
    /// The output count of each request so far, and whether it is final.
    billed: HashMap<String, (u64, bool)>,
    /// The run that each task id of a workflow stands for.
    workflows: HashMap<String, String>,
    /// Whether the transcript has a line for each request. The versions that write those record side requests too.
    logs_requests: bool,
    pub team: TeamState,
}

/// An agent's transcript, as references to lines.
#[derive(Default)]
pub struct Outline {
    pub items: Vec<OutlineItem>,
    /// The line that holds the agent's system prompt and tools.
    pub shape: Option<LineSpan>,
    /// Which child, and which of its runs, each report is from. The key is the id of the call that returned the report,
    /// or the fingerprint of the notice that carried it.
    pub reports: HashMap<String, (AgentId, usize)>,
    /// The agent behind each name that this one got mail from.
    pub senders: HashMap<String, AgentId>,
    /// For a fork, how many of its parent's items came before it.
    pub fork_point: Option<usize>,
}

pub enum OutlineItem {
    Line(LineSpan),
    /// The end of a run. If there is no text, the agent's last reply is the report.
    Report {
        run: usize,
        text: Option<Arc<str>>,
    },
    /// A line of brood's own.
    Note(String),
    Damaged,
}

/// What must be remembered about an agent beyond the fold.
#[derive(Default)]
struct PlayState {
    /// The agent's position in `Session::agents`, once its spawn has been emitted.
    session_index: usize,
    last_active: Millis,
    turn_end: TurnEnd,
    awaits_reply: bool,
    /// The agent's latest step was a tool's result, to which the model has not replied.
    has_fresh_result: bool,
    /// When the agent's parent learnt of its end. Lines up to that time are late lines of that run, and start no new
    /// run.
    closed: Option<Millis>,
    /// Why the agent was told to stop, if it was.
    stop: Option<Reason>,
    /// When and why the agent itself was paused, if it is.
    pause: Option<(Millis, Reason)>,
    /// The hook keeps the agent waiting, because it or an ancestor is paused.
    is_at_pause: bool,
    /// The teammate has agreed to shut down, or its team has ended, so it ends instead of going idle.
    is_leaving: bool,
    /// When the agent last sent a request.
    last_request: Millis,
    /// Since when the agent has waited for an approval, and for which tool.
    asking: Option<(Millis, String)>,
    /// The process waits for an approval, and the hook has not said for which agent. This is set only on `main`.
    asks_for_another: bool,
    /// A slash command that becomes a prompt if a request follows.
    command: Option<String>,
    /// The usage of the agent's latest request.
    latest: Option<RecordedUsage>,
    /// The usage of the agent's last request, as the result of its Agent call gives it.
    final_usage: Option<Usage>,
    has_wide_window: bool,
    /// The file that each open call reads or changes, by the call's id.
    files: HashMap<String, FileTouch>,
    /// The run that each queued notice about the agent reports, by the notice's fingerprint.
    notices: HashMap<u64, usize>,
}

impl Interpreter {
    pub fn new(models: Arc<ModelTable>, detail: Detail) -> Self {
        Self {
            parentage: Parentage::default(),
            session: Session::itemized(),
            records: Vec::new(),
            outlines: vec![Outline::default()],
            states: vec![PlayState::default()],
            models,
            detail,
            billed: HashMap::new(),
            workflows: HashMap::new(),
            logs_requests: false,
            team: TeamState::default(),
        }
    }

    /// Folds an event of the agent at `index` into the session, and keeps the record for the reader.
    pub fn emit(&mut self, index: usize, at: Millis, event: Event) {
        let record = Record { at, agent: self.parentage.nodes[index].id.clone(), event };
        self.session.apply(&record);
        if self.detail == Detail::Full {
            self.records.push(record);
        }
    }

    /// Plays every queued step. [`Parentage::resolve`] must have been called first.
    pub fn play(&mut self) {
        let count = self.parentage.nodes.len();
        self.states.resize_with(count, PlayState::default);
        self.outlines.resize_with(count, Outline::default);
        for index in 1..count {
            if self.parentage.nodes[index].is_spawned {
                self.update_spawn(index, self.session.updated);
            }
        }
        // At equal times parents go first, so that agents appear in the order of their calls.
        let turn = |parentage: &Parentage, index: usize| {
            Some(Reverse((parentage.nodes[index].steps.front()?.at, parentage.lineage(index).count(), index)))
        };
        let mut turns: BinaryHeap<_> = (0..count).filter_map(|index| turn(&self.parentage, index)).collect();
        while let Some(Reverse((at, _, index))) = turns.pop() {
            self.play_until(index, at);
            turns.extend(turn(&self.parentage, index));
        }
        for node in &mut self.parentage.nodes {
            node.steps.shrink_to_fit();
        }
    }

    /// Plays one agent's steps up to and including `time`.
    fn play_until(&mut self, index: usize, time: Millis) {
        while let Some(step) = self.parentage.nodes[index].steps.pop_front_if(|step| step.at <= time) {
            self.emit_spawn(index, step.at);
            self.step(index, step);
            self.refresh_status(index, time);
        }
    }

    fn step(&mut self, index: usize, TranscriptStep { at, kind }: TranscriptStep) {
        match kind {
            StepKind::Visible(span) => self.outlines[index].items.push(OutlineItem::Line(span)),
            StepKind::HeaderRecorded(span, tools) => {
                self.outlines[index].shape = Some(span);
                self.update_profile(index, at, |profile| profile.tools = tools.into());
            }
            StepKind::Requested { model, effort } => {
                self.logs_requests = true;
                self.command_becomes_prompt(index, at);
                if self.note_activity(index, at) {
                    self.states[index].awaits_reply = true;
                    self.states[index].last_request = at;
                    self.states[index].is_at_pause = false;
                    self.update_profile(index, at, |profile| {
                        profile.model = model;
                        profile.effort = effort;
                    });
                    self.emit(index, at, Event::Requested { request: format!("request-{at}") });
                }
            }
            StepKind::Replied(reply) => self.reply(index, at, *reply),
            StepKind::Repeated(recorded) => self.bill_copy(index, at, *recorded),
            StepKind::Aside(recorded) => self.bill_aside(index, at, &recorded),
            StepKind::Compacted => self.bill_compaction(index, at),
            StepKind::Answered(answer) => self.answer(index, at, *answer),
            StepKind::Prompted { excerpt, .. } => self.prompt(index, at, excerpt),
            StepKind::Commanded(command) => self.states[index].command = Some(command),
            StepKind::Woken => {
                self.states[index].command = None;
                self.states[index].is_leaving = false;
                self.note_activity(index, at);
            }
            StepKind::Notified(notice) => self.notify(index, at, &notice),
            StepKind::Mailed(mail) => self.receive_mail(index, at, mail),
            StepKind::TeamCalled(call) => self.apply_team_call(index, at, *call),
            StepKind::Leaving => self.states[index].is_leaving = self.agent(index).spawn.teammate,
            StepKind::WorkflowLaunched { task, run } => _ = self.workflows.insert(task, run),
            StepKind::TurnOver if at >= self.states[index].last_active => self.end_turn(index, at),
            StepKind::Ended(status, reason) => self.finish(index, at, status, reason, None),
            StepKind::ModeSet(mode) if index == MAIN && mode != self.session.mode => {
                self.emit(index, at, Event::ModeSet(mode));
            }
            StepKind::Alive => self.emit(index, at, Event::Alive),
            StepKind::Damaged => self.note_damage(index, at),
            StepKind::StopRequested(reason) => {
                self.states[index].stop.get_or_insert(reason);
                for index in self.at_work() {
                    self.refresh_status(index, at);
                }
                if self.agent(index).is_idle() {
                    self.finish(index, at, Status::Stopped, None, None);
                }
            }
            StepKind::ApprovalAsked(tool) => self.states[index].asking = Some((at, tool)),
            StepKind::BudgetSet(budget) => self.emit(index, at, Event::BudgetSet(budget)),
            StepKind::Granted(grant) => {
                self.outlines[index].items.push(OutlineItem::Note(format!("Always allowed {grant}")));
            }
            StepKind::PauseSet(reason) => self.set_pause(index, at, reason),
            StepKind::ReachedPause => self.states[index].is_at_pause = self.pause_on(index).is_some(),
            StepKind::Steered(excerpt) => self.emit(index, at, Event::Prompted { excerpt, before: None }),
            StepKind::CallLinked { .. }
            | StepKind::Forked
            | StepKind::JoinedTeam
            | StepKind::TurnOver
            | StepKind::ModeSet(_) => {}
        }
    }

    /// Counts a damaged line. A run of damaged lines leaves one note in the transcript.
    pub fn note_damage(&mut self, index: usize, at: Millis) {
        self.emit(index, at, Event::Damaged { lines: 1 });
        let items = &mut self.outlines[index].items;
        if !matches!(items.last(), Some(OutlineItem::Damaged)) {
            items.push(OutlineItem::Damaged);
        }
    }

    fn agent(&self, index: usize) -> &Agent {
        &self.session.agents[self.states[index].session_index]
    }

    /// The agents that have not ended, children before their parents.
    fn at_work(&self) -> Vec<usize> {
        self.session.at_work().rev().filter_map(|agent| self.parentage.index_of(&agent.id)).collect()
    }

    /// Adds an agent to the session, after its ancestors, unless it is there already.
    fn emit_spawn(&mut self, index: usize, at: Millis) {
        let node = &mut self.parentage.nodes[index];
        let Some(parent) = node.parent else { return };
        if node.is_spawned {
            return;
        }
        node.is_spawned = true;
        self.emit_spawn(parent, at);
        self.states[index].session_index = self.session.agents.len();
        self.states[index].last_active = at;
        self.update_spawn(index, at);
        let model = self.parentage.nodes[index].sidecar.model.clone().filter(|model| model != "inherit");
        let model = model.map_or_else(|| self.agent(parent).model().into(), |model| self.models.resolve(&model));
        self.update_profile(index, at, |profile| profile.model = model);
        if self.agent(index).is_fork() {
            self.outlines[index].fork_point = Some(self.outlines[parent].items.len());
        }
        self.refresh_status(index, at);
        self.refresh_status(parent, at);
    }

    /// Emits an agent's `Spawned` event, or a corrected one. Corrections are needed because the agent's call and its
    /// sidecar may be written after its first lines.
    fn update_spawn(&mut self, index: usize, at: Millis) {
        let node = &self.parentage.nodes[index];
        let sidecar = &node.sidecar;
        let parent = self.agent(node.parent.unwrap_or(MAIN));
        let known = self.session.agents.get(self.states[index].session_index);
        let agent_call = node.call.as_ref().and_then(|call| self.parentage.calls.get(call));
        let input = agent_call.map(|agent_call| &agent_call.input);
        let teammate = node.is_teammate();
        let own_type = if teammate { &sidecar.custom_agent_type } else { &sidecar.agent_type };
        let agent_type = own_type.clone().or_else(|| input?.agent_type.clone()).unwrap_or_else(|| {
            match input {
                _ if node.forked => "fork",
                Some(_) => "general-purpose",
                None if teammate => "general-purpose",
                None => INTERNAL,
            }
            .into()
        });
        let description = if let Some(description) = &sidecar.description {
            description.clone()
        } else if let Some(input) = input
            && !input.description.is_empty()
        {
            input.description.clone()
        } else if node.is_compaction() {
            "compaction".into()
        } else {
            node.brief.as_ref().map(|(_, brief)| format::excerpt(brief, DESCRIPTION_LENGTH)).unwrap_or_default()
        };
        let is_fork = node.forked || sidecar.is_fork == Some(true) || agent_type == "fork";
        let spawn = Spawn {
            parent: parent.id.clone(),
            one_shot: !teammate && matches!(agent_type.as_str(), "Explore" | "Plan"),
            agent_type,
            description,
            name: sidecar.name.clone().or_else(|| input?.name.clone()),
            teammate,
            call: node.call.clone().or_else(|| sidecar.tool_use_id.clone()),
            background: teammate
                || known.is_some_and(|known| known.spawn.background)
                || sidecar.request_shape.as_deref() == Some("background")
                || input.is_some_and(|input| input.background),
            inherited_tokens: match known.and_then(|known| known.spawn.inherited_tokens) {
                None if is_fork => Some(parent.window_tokens),
                tokens => tokens,
            },
            color: sidecar.color.clone(),
            rank: agent_call.map(|agent_call| agent_call.rank),
        };
        let has_worktree = known.is_some_and(|known| known.worktree.is_some());
        let path = sidecar.worktree_path.clone();
        let branch = sidecar.worktree_branch.clone().unwrap_or_default();
        if known.is_none_or(|known| known.spawn != spawn) {
            self.emit(index, at, Event::Spawned(spawn));
        }
        if !has_worktree && let Some(path) = path {
            self.emit(index, at, Event::WorktreeSet(Worktree { path, branch, ..Worktree::default() }));
        }
    }

    /// Changes an agent's model, effort or tools, and emits an event if that made a difference.
    fn update_profile(&mut self, index: usize, at: Millis, change: impl FnOnce(&mut AgentProfile)) {
        let mut profile = self.agent(index).profile.clone();
        change(&mut profile);
        profile.window = self.window(index, &profile.model);
        if profile != self.agent(index).profile {
            self.emit(index, at, Event::Equipped(profile));
        }
    }

    /// Notes that the agent is active, and starts a new run if it had ended. Returns false for a late line of a run
    /// that is over.
    fn note_activity(&mut self, index: usize, at: Millis) -> bool {
        let state = &mut self.states[index];
        if state.closed.is_some_and(|closed| at <= closed) {
            return false;
        }
        state.closed = None;
        state.turn_end = TurnEnd::No;
        state.has_fresh_result = false;
        state.last_active = state.last_active.max(at);
        if !self.agent(index).is_at_work() {
            self.states[index].final_usage = None;
            self.emit(index, at, Event::status(Status::Running, None));
            // The fold drops a pause with its run, but the hook keeps it.
            if let Some((_, reason)) = self.states[index].pause.clone() {
                self.emit(index, at, Event::Paused(reason));
            }
        }
        true
    }

    fn prompt(&mut self, index: usize, at: Millis, excerpt: String) {
        if index == MAIN {
            self.close_earlier_turn(at);
            self.states[MAIN].command = None;
            self.emit(MAIN, at, Event::Prompted { excerpt, before: None });
        }
        self.note_activity(index, at);
    }

    fn command_becomes_prompt(&mut self, index: usize, at: Millis) {
        if let Some(command) = self.states[index].command.take() {
            self.prompt(index, at, command);
        }
    }

    fn reply(&mut self, index: usize, at: Millis, ReplyLine { recorded, turn_end, calls_made }: ReplyLine) {
        let owner = self.parentage.owner(&recorded.request).unwrap_or(index);
        let is_latest = self.states[index].latest.as_ref().is_some_and(|latest| latest.request == recorded.request);
        if owner != index || !is_latest && self.billed.contains_key(&recorded.request) {
            return self.bill_copy(index, at, recorded);
        }
        self.command_becomes_prompt(index, at);
        // One more line of the reply that ended a run starts no new one.
        let is_late_line = is_latest && calls_made.is_empty() && !self.agent(index).is_at_work();
        let is_awake = !is_late_line && self.note_activity(index, at);
        self.states[index].awaits_reply = false;
        self.states[index].latest = Some(recorded.clone());
        self.bill(index, at, recorded);
        if !is_awake {
            return;
        }
        for call in calls_made {
            if let Some(called) = call.call {
                self.emit(index, at, Event::Called(called));
            }
            if let Some(todos) = call.todos {
                self.emit(index, at, Event::TodosSet(todos));
            }
            if let Some(child) = self.parentage.calls.get(&call.id).and_then(|agent_call| agent_call.child) {
                self.emit_spawn(child, at);
            }
            self.states[index].files.extend(call.file.map(|file| (call.id, file)));
        }
        match turn_end {
            TurnEnd::Sure => self.end_turn(index, at),
            turn_end => self.states[index].turn_end = turn_end,
        }
    }

    fn answer(&mut self, index: usize, at: Millis, answer: RecordedResult) {
        let RecordedResult { call, is_error, fingerprint, outcome } = answer;
        if let Some(outcome) = outcome {
            self.apply_agent_result(index, at, &call, outcome);
        }
        let tool = self.agent(index).open_calls.iter().find(|open| open.id == call).map(|open| open.tool.clone());
        let state = &mut self.states[index];
        state.asking.take_if(|(since, asked)| at >= *since && tool.is_none_or(|tool| tool == *asked));
        state.last_active = state.last_active.max(at);
        state.has_fresh_result = true;
        let touched = state.files.remove(&call);
        let file = if is_error { None } else { touched };
        self.emit(index, at, Event::Answered(Outcome { call, is_error, fingerprint, file }));
    }

    /// Why the agent is to stop, if it or an ancestor has been told to.
    fn requested_stop(&self, index: usize) -> Option<Reason> {
        self.parentage.lineage(index).find_map(|above| self.states[above].stop.clone())
    }

    /// The working children that an agent waits for.
    fn awaited(&self, index: usize) -> impl Iterator<Item = &Agent> {
        let parent = Some(self.states[index].session_index);
        self.session.at_work().filter(move |child| child.parent == parent && child.spawn.agent_type != INTERNAL)
    }

    /// Brings the status of an agent at work up to date.
    fn refresh_status(&mut self, index: usize, at: Millis) {
        let agent = self.agent(index);
        let state = &self.states[index];
        if !agent.is_at_work() {
            return;
        }
        let holds_it_up =
            |child: &Agent| state.turn_end == TurnEnd::Maybe || !child.spawn.background && child.spawn.call.is_some();
        let (status, reason) = if let Some(reason) = self.requested_stop(index) {
            (Status::Stopping, Some(reason))
        } else if state.is_at_pause {
            (Status::Paused, self.pause_on(index).cloned())
        } else if state.asking.is_some()
            || state.asks_for_another
            || self.session.questions.iter().any(|pending| pending.agent == agent.id)
        {
            (Status::Waiting, Some(Reason::Approval))
        } else if state.turn_end == TurnEnd::Sure || !agent.children.is_empty() && self.awaited(index).any(holds_it_up)
        {
            (Status::Waiting, Some(Reason::Children))
        } else {
            (Status::Running, None)
        };
        if (status, &reason) != (agent.status, &agent.reason) {
            self.emit(index, at, Event::status(status, reason));
        }
    }
}
