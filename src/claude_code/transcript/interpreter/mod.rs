//! Plays the steps of all agents in order of time, and says in our events what each one means.

mod billing;
mod endings;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::Arc,
};

use super::{
    classify::Detail,
    parentage::{Family, MAIN},
    step::{Answer, Charge, Deed, Reply, Rest, Span, Step},
};
use crate::session::{
    Agent, AgentId, Equipment, Event, FileTouch, Millis, ModelTable, Outcome, Reason, Record, Session, Spawn, Status,
    Usage, Worktree, format,
};

const DESCRIPTION_LENGTH: usize = 60;
/// The type of an agent that has neither a call nor a sidecar, such as Claude Code's own warm-up and compaction agents.
const UNCALLED: &str = "internal";

pub struct Interpreter {
    pub family: Family,
    /// The fold of every record so far.
    pub session: Session,
    /// Those not taken yet. None are kept when only totals are wanted.
    pub records: Vec<Record>,
    /// In the order of the family's members.
    pub outlines: Vec<Outline>,
    lives: Vec<Life>,
    models: Arc<ModelTable>,
    detail: Detail,
    /// The output count of each request so far, and whether it is final.
    billed: HashMap<String, (u64, bool)>,
    /// The run that each task id of a workflow stands for.
    workflows: HashMap<String, String>,
    /// The versions that write a line for each request record those beside the conversation too.
    logs_requests: bool,
}

/// An agent's transcript, as references to lines.
#[derive(Default)]
pub struct Outline {
    pub items: Vec<Item>,
    pub shape: Option<Span>,
    /// The runs of children that results and notices report, by call id or by the notice's fingerprint.
    pub reports: HashMap<String, (AgentId, usize)>,
    /// For a fork, how many of its parent's items came before it.
    pub fork_point: Option<usize>,
}

pub enum Item {
    Line(Span),
    /// Without a text, the report is the agent's last reply.
    Report {
        run: usize,
        text: Option<Arc<str>>,
    },
    Damaged,
}

/// What must be remembered about an agent beyond the fold.
#[derive(Default)]
struct Life {
    /// Its place in the session, once announced.
    index: usize,
    last_active: Millis,
    rest: Rest,
    awaits_reply: bool,
    has_fresh_result: bool,
    /// When its parent learnt of its end. Lines up to then are late ones of that run, not a new run.
    closed: Option<Millis>,
    flag: Option<Reason>,
    /// Since when it waits for permission, and for which tool.
    asking: Option<(Millis, String)>,
    /// The process waits for permission and no agent has owned up to it.
    asks_for_another: bool,
    command: Option<String>,
    latest: Option<Charge>,
    final_usage: Option<Usage>,
    has_wide_window: bool,
    files: HashMap<String, FileTouch>,
    /// The run that each notice about it belongs to.
    notices: HashMap<u64, usize>,
}

impl Interpreter {
    pub fn new(models: Arc<ModelTable>, detail: Detail) -> Self {
        Self {
            family: Family::default(),
            session: Session::default(),
            records: Vec::new(),
            outlines: vec![Outline::default()],
            lives: vec![Life::default()],
            models,
            detail,
            billed: HashMap::new(),
            workflows: HashMap::new(),
            logs_requests: false,
        }
    }

    pub fn emit(&mut self, place: usize, at: Millis, event: Event) {
        let record = Record { at, agent: self.family.members[place].id.clone(), event };
        self.session.apply(&record);
        if self.detail == Detail::Full {
            self.records.push(record);
        }
    }

    /// Plays every queued step. The family must have been surveyed.
    pub fn play(&mut self) {
        let count = self.family.members.len();
        self.lives.resize_with(count, Life::default);
        self.outlines.resize_with(count, Outline::default);
        for place in 1..count {
            if self.family.members[place].announced {
                self.describe(place, self.session.updated);
            }
        }
        // At equal times parents go first, so that agents appear in the order of their calls.
        let turn = |family: &Family, place: usize| {
            Some(Reverse((family.members[place].steps.front()?.at, family.lineage(place).count(), place)))
        };
        let mut turns: BinaryHeap<_> = (0..count).filter_map(|place| turn(&self.family, place)).collect();
        while let Some(Reverse((at, _, place))) = turns.pop() {
            self.play_until(place, at);
            turns.extend(turn(&self.family, place));
        }
        self.family.members.iter_mut().for_each(|member| member.steps.shrink_to_fit());
    }

    fn play_until(&mut self, place: usize, time: Millis) {
        while let Some(step) = self.family.members[place].steps.pop_front_if(|step| step.at <= time) {
            self.announce(place, step.at);
            self.step(place, step);
            self.refresh(place, time);
        }
    }

    fn step(&mut self, place: usize, Step { at, deed }: Step) {
        match deed {
            Deed::Shown(span) => self.outlines[place].items.push(Item::Line(span)),
            Deed::Shaped(span, tools) => {
                self.outlines[place].shape = Some(span);
                self.equip(place, at, |equipment| equipment.tools = tools.into());
            }
            Deed::Requested { model, effort } => {
                self.logs_requests = true;
                self.take_up_command(place, at);
                if self.wake(place, at) {
                    self.lives[place].awaits_reply = true;
                    self.equip(place, at, |equipment| (equipment.model, equipment.effort) = (model, effort));
                    self.emit(place, at, Event::Requested { request: format!("request-{at}") });
                }
            }
            Deed::Replied(reply) => self.reply(place, at, *reply),
            Deed::Aside(charge) => self.bill_aside(place, at, &charge),
            Deed::Compacted => self.bill_compaction(place, at),
            Deed::Answered(answer) => self.answer(place, at, *answer),
            Deed::Prompted { excerpt, .. } => self.prompt(place, at, excerpt),
            Deed::Commanded(command) => self.lives[place].command = Some(command),
            Deed::Woken => {
                self.lives[place].command = None;
                self.wake(place, at);
            }
            Deed::Notified(notice) => self.notify(place, at, &notice),
            Deed::WorkflowLaunched { task, run } => _ = self.workflows.insert(task, run),
            Deed::TurnOver if at >= self.lives[place].last_active => self.rest(place, at),
            Deed::Ended(status, reason) => self.finish(place, at, status, reason, None),
            Deed::ModeSet(mode) if place == MAIN && mode != self.session.mode => {
                self.emit(place, at, Event::ModeSet(mode));
            }
            Deed::Alive => self.emit(place, at, Event::Alive),
            Deed::Damaged => self.damage(place, at),
            Deed::Flagged(reason) => {
                self.lives[place].flag.get_or_insert(reason);
                self.at_work().into_iter().for_each(|place| self.refresh(place, at));
            }
            Deed::Asked(tool) => self.lives[place].asking = Some((at, tool)),
            Deed::BudgetSet(budget) => self.emit(place, at, Event::BudgetSet(budget)),
            Deed::Named { .. } | Deed::Forked | Deed::TurnOver | Deed::ModeSet(_) => {}
        }
    }

    pub fn damage(&mut self, place: usize, at: Millis) {
        self.emit(place, at, Event::Damaged { lines: 1 });
        let items = &mut self.outlines[place].items;
        if !matches!(items.last(), Some(Item::Damaged)) {
            items.push(Item::Damaged);
        }
    }

    fn agent(&self, place: usize) -> &Agent {
        &self.session.agents[self.lives[place].index]
    }

    /// The agents that have not ended, children before their parents.
    fn at_work(&self) -> Vec<usize> {
        self.session.at_work().rev().filter_map(|agent| self.family.place(&agent.id)).collect()
    }

    fn announce(&mut self, place: usize, at: Millis) {
        let member = &mut self.family.members[place];
        let Some(parent) = member.parent.filter(|_| !member.announced) else { return };
        member.announced = true;
        self.announce(parent, at);
        self.lives[place].index = self.session.agents.len();
        self.lives[place].last_active = at;
        self.describe(place, at);
        let model = self.family.members[place].sidecar.model.clone().filter(|model| model != "inherit");
        let model = model.map_or_else(|| self.agent(parent).model().into(), |model| self.models.resolve(&model));
        self.equip(place, at, |equipment| equipment.model = model);
        if self.agent(place).is_fork() {
            self.outlines[place].fork_point = Some(self.outlines[parent].items.len());
        }
        self.refresh(place, at);
        self.refresh(parent, at);
    }

    /// Emits or corrects an agent's spawn. Its call and its sidecar may be written after its first lines.
    fn describe(&mut self, place: usize, at: Millis) {
        let member = &self.family.members[place];
        let (sidecar, parent) = (&member.sidecar, self.agent(member.parent.unwrap_or(MAIN)));
        let known = self.session.agents.get(self.lives[place].index);
        let summons = member.call.as_ref().and_then(|call| self.family.calls.get(call));
        let input = summons.map(|summons| &summons.input);
        let agent_type = sidecar.agent_type.clone().or_else(|| input?.agent_type.clone()).unwrap_or_else(|| {
            match input {
                _ if member.forked => "fork",
                Some(_) => "general-purpose",
                None => UNCALLED,
            }
            .into()
        });
        let description = (sidecar.description.clone())
            .or_else(|| Some(input?.description.clone()).filter(|description| !description.is_empty()))
            .or_else(|| member.is_compaction().then(|| "compaction".into()))
            .or_else(|| member.brief.as_ref().map(|(_, brief)| format::excerpt(brief, DESCRIPTION_LENGTH)));
        let is_fork = member.forked || sidecar.is_fork == Some(true) || agent_type == "fork";
        let spawn = Spawn {
            parent: parent.id.clone(),
            one_shot: matches!(agent_type.as_str(), "Explore" | "Plan"),
            agent_type,
            description: description.unwrap_or_default(),
            name: sidecar.name.clone().or_else(|| input?.name.clone()),
            call: member.call.clone().or_else(|| sidecar.tool_use_id.clone()),
            background: known.is_some_and(|known| known.spawn.background)
                || sidecar.request_shape.as_deref() == Some("background")
                || input.is_some_and(|input| input.background),
            inherited_tokens: known
                .and_then(|known| known.spawn.inherited_tokens)
                .or(is_fork.then_some(parent.window_tokens)),
            color: None,
            rank: summons.map(|summons| summons.rank),
        };
        let path = sidecar.worktree_path.clone().filter(|_| known.is_none_or(|known| known.worktree.is_none()));
        let branch = sidecar.worktree_branch.clone().unwrap_or_default();
        if known.is_none_or(|known| known.spawn != spawn) {
            self.emit(place, at, Event::Spawned(spawn));
        }
        if let Some(path) = path {
            self.emit(place, at, Event::WorktreeSet(Worktree { path, branch, ..Worktree::default() }));
        }
    }

    fn equip(&mut self, place: usize, at: Millis, change: impl FnOnce(&mut Equipment)) {
        let mut equipment = self.agent(place).equipment.clone();
        change(&mut equipment);
        equipment.window = self.window(place, &equipment.model);
        if equipment != self.agent(place).equipment {
            self.emit(place, at, Event::Equipped(equipment));
        }
    }

    /// Notes that the agent acts, starting a new run if it had ended. False for a late line of a run that is over.
    fn wake(&mut self, place: usize, at: Millis) -> bool {
        let life = &mut self.lives[place];
        if life.closed.is_some_and(|closed| at <= closed) {
            return false;
        }
        (life.closed, life.rest, life.has_fresh_result) = (None, Rest::No, false);
        life.last_active = life.last_active.max(at);
        if !self.agent(place).is_at_work() {
            self.lives[place].final_usage = None;
            self.emit(place, at, Event::status(Status::Running, None));
        }
        true
    }

    fn prompt(&mut self, place: usize, at: Millis, excerpt: String) {
        if place == MAIN {
            self.close_earlier_turn(at);
            self.lives[MAIN].command = None;
            self.emit(MAIN, at, Event::Prompted { excerpt, before: None });
        }
        self.wake(place, at);
    }

    fn take_up_command(&mut self, place: usize, at: Millis) {
        if let Some(command) = self.lives[place].command.take() {
            self.prompt(place, at, command);
        }
    }

    fn reply(&mut self, place: usize, at: Millis, Reply { charge, rest, uses }: Reply) {
        let owner = self.family.owner(&charge.request).unwrap_or(place);
        let is_latest = self.lives[place].latest.as_ref().is_some_and(|latest| latest.request == charge.request);
        if owner != place || !is_latest && self.billed.contains_key(&charge.request) {
            // A copy, which may hold the better count.
            if self.billed.contains_key(&charge.request) {
                self.bill(owner, at, charge);
            }
            return;
        }
        self.take_up_command(place, at);
        // One more line of the reply that ended a run starts no new one.
        let is_afterword = is_latest && uses.is_empty() && !self.agent(place).is_at_work();
        let is_awake = !is_afterword && self.wake(place, at);
        self.lives[place].awaits_reply = false;
        self.lives[place].latest = Some(charge.clone());
        self.bill(place, at, charge);
        if !is_awake {
            return;
        }
        for call in uses {
            if let Some(called) = call.call {
                self.emit(place, at, Event::Called(called));
            }
            if let Some(todos) = call.todos {
                self.emit(place, at, Event::TodosSet(todos));
            }
            if let Some(child) = self.family.calls.get(&call.id).and_then(|summons| summons.member) {
                self.announce(child, at);
            }
            self.lives[place].files.extend(call.file.map(|file| (call.id, file)));
        }
        match rest {
            Rest::Sure => self.rest(place, at),
            rest => self.lives[place].rest = rest,
        }
    }

    fn answer(&mut self, place: usize, at: Millis, answer: Answer) {
        let Answer { call, is_error, fingerprint, outcome } = answer;
        if let Some(outcome) = outcome {
            self.hear_back(place, at, &call, outcome);
        }
        let tool = self.agent(place).open_calls.iter().find(|open| open.id == call).map(|open| open.tool.clone());
        let life = &mut self.lives[place];
        life.asking.take_if(|(since, asked)| at >= *since && tool.is_none_or(|tool| tool == *asked));
        (life.last_active, life.has_fresh_result) = (life.last_active.max(at), true);
        let file = life.files.remove(&call).filter(|_| !is_error);
        self.emit(place, at, Event::Answered(Outcome { call, is_error, fingerprint, file }));
    }

    /// Why the agent is to stop, if it or an ancestor has been told to.
    fn flag(&self, place: usize) -> Option<Reason> {
        self.family.lineage(place).find_map(|above| self.lives[above].flag.clone())
    }

    /// The working children that an agent waits for.
    fn awaited(&self, place: usize) -> impl Iterator<Item = &Agent> {
        let index = Some(self.lives[place].index);
        self.session.at_work().filter(move |child| child.parent == index && child.spawn.agent_type != UNCALLED)
    }

    /// Brings the status of an agent at work up to date.
    fn refresh(&mut self, place: usize, at: Millis) {
        let (agent, life) = (self.agent(place), &self.lives[place]);
        if !agent.is_at_work() {
            return;
        }
        let holds_it_up =
            |child: &Agent| life.rest == Rest::Maybe || !child.spawn.background && child.spawn.call.is_some();
        let (status, reason) = if let Some(reason) = self.flag(place) {
            (Status::Stopping, Some(reason))
        } else if life.asking.is_some() || life.asks_for_another {
            (Status::Waiting, Some(Reason::Approval))
        } else if life.rest == Rest::Sure || !agent.children.is_empty() && self.awaited(place).any(holds_it_up) {
            (Status::Waiting, Some(Reason::Children))
        } else {
            (Status::Running, None)
        };
        if (status, &reason) != (agent.status, &agent.reason) {
            self.emit(place, at, Event::status(status, reason));
        }
    }
}
