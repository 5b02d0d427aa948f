//! What the supervisor holds for one agent, beyond what its events say.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::prompts::RequiredSpawn;
use crate::{
    config::{AgentDefinition, Skill},
    runtime::{calls::CallInProgress, context::compaction::Compaction, supervisor::Supervisor},
    session::{Block, Conversation, JoinedReply, Reason, Status},
    tools::{Seen, mcp::Servers},
};

#[derive(Default)]
pub struct Worker {
    /// The agent's file. A plain main conversation and its forks have none, nor has a saved agent whose file is gone.
    pub definition: Option<Arc<AgentDefinition>>,
    /// The current conversation. Once a subagent has ended, its conversation is kept on disk only.
    pub conversation: Option<Conversation>,
    /// How many conversations the agent has begun.
    pub conversations: usize,
    /// The agent's task, until its conversation has begun.
    pub brief: Option<String>,
    /// The agent has been resumed, and its conversation is still to be read from its transcript.
    pub is_history_on_disk: bool,
    pub isolated: bool,
    pub cwd: PathBuf,
    pub seen: Seen,
    /// Mail that waits until the conversation can take it.
    pub inbox: Vec<Mail>,
    /// The user's prompts that the agent has not read yet.
    pub prompts: Vec<String>,

    /// Commands in the background, by id. Dropping one ends it.
    pub shells: HashMap<String, AbortOnDropHandle<()>>,
    /// Counts how often the agent's jobs were dropped, so that a late event from a dropped job can be ignored.
    pub epoch: u64,
    /// Whether the user has been warned that this agent's dollar budget cannot count some model.
    pub warned_of_no_price: bool,
    pub run: RunState,
}

pub struct Mail {
    pub block: Block,
    /// Whether this mail makes an idle or waiting agent send a request.
    pub wakes: bool,
}

/// The part of a worker that ends with each run.
#[derive(Default)]
pub struct RunState {
    /// Changed by [`Supervisor::enter`] alone.
    phase: Phase,
    pub jobs: Vec<AbortOnDropHandle<()>>,
    pub cancel: CancellationToken,
    /// The names of the slow steps that the agent's jobs are waiting for, oldest first.
    pub slow_steps: Vec<String>,
    pub prepared: bool,
    /// Whether the conversation holds something that the model has to answer.
    pub needs_reply: bool,
    /// The short wait that lets reports which arrive together share a turn.
    pub gathering: Delay,
    /// The short wait of an unattended run for its commands in the background.
    pub shell_wait: Delay,
    /// The text of the reply in flight.
    pub draft: String,
    /// The agent's latest text, which is its report so far.
    pub last_text: String,
    pub reply: JoinedReply,
    /// The end of what each running command has printed, by call, for the result that a stop gives it.
    pub printed: HashMap<String, String>,
    /// How many replies in a row were cut short.
    pub truncations: u32,
    pub stop_hook: StopHook,
    pub announced_plan_mode: Option<bool>,
    pub compaction: Compaction,
    /// The MCP servers that the agent's own file defines.
    pub servers: Option<Servers>,
    pub memory_folder: Option<PathBuf>,
    /// The skills invoked since the user last spoke, whose tool lists are in force.
    pub skills: Vec<Arc<Skill>>,
    pub required_spawns: Vec<RequiredSpawn>,
    /// The reason that a hook gave for halting the agent.
    pub halted: Option<String>,
    /// The run's end state, once that is decided.
    pub ending: Option<(Status, Option<Reason>)>,
    /// Whether the user's stop caused or overlapped the run's end. The report then starts no request of the parent.
    pub suppress_wake: bool,
    /// Whether a teammate was woken by another, and has had no word from its lead and no task since.
    pub is_among_peers: bool,
    /// How many calls the agent had made when it last sent `main` a message in this run.
    pub calls_when_lead_was_told: Option<u64>,
}

/// Where an agent is in its run. `docs/architecture.md` lists the transitions.
#[derive(Default)]
pub enum Phase {
    /// The agent has no run.
    #[default]
    Idle,
    /// Between two requests: the one place where pauses, slots and guards are checked and mail is read.
    Ready,
    /// A job reads the agent's history, prepares its first request, or expands the user's prompts.
    Preparing,
    /// `sent` is false while the request waits for a retry or at the rate gate.
    Requesting { request: String, sent: bool },
    /// The calls of the latest reply are being carried out.
    Calling(Vec<CallInProgress>),
    /// The model has ended its turn. The run ends once the agent waits for no report.
    Awaiting,
    /// A job runs the stop hook, which can send the agent back to work.
    StopHook,
    /// The agent's processes are being ended.
    Ending,
}

impl RunState {
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// Whether the agent is in the middle of a turn, as opposed to idle or only waiting for reports.
    pub fn is_in_turn(&self) -> bool {
        !matches!(self.phase, Phase::Idle | Phase::Awaiting)
    }

    /// The calls being carried out, which are none outside `Phase::Calling`.
    pub fn calls_mut(&mut self) -> &mut [CallInProgress] {
        match &mut self.phase {
            Phase::Calling(calls) => calls,
            _ => &mut [],
        }
    }
}

impl Supervisor {
    /// The one place where an agent's phase changes. The agent is advanced again afterwards.
    pub fn enter(&mut self, index: usize, phase: Phase) {
        self.workers[index].run.phase = phase;
        self.due.insert(index);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Delay {
    #[default]
    No,
    Waiting,
    Over,
}

#[derive(Default)]
pub struct StopHook {
    /// The model has ended a turn, and the hook has not run for it.
    pub due: bool,
    pub blocks: u32,
}

impl Worker {
    pub fn new(definition: Option<Arc<AgentDefinition>>, cwd: PathBuf) -> Self {
        Self { definition, cwd, ..Self::default() }
    }

    /// Aborts the agent's jobs. Whatever they have already sent is ignored.
    pub fn drop_jobs(&mut self) {
        self.epoch += 1;
        self.run.jobs.clear();
        self.run.slow_steps.clear();
    }

    /// Goes on from the latest conversation of the agent's transcript.
    pub fn take_up(&mut self, latest: Option<Conversation>) {
        self.conversations = latest.as_ref().map_or(0, |latest| latest.number + 1);
        self.conversation = latest;
    }

    /// Keeps the mail in the inbox, but lets none of it start a request.
    pub fn silence_mail(&mut self) {
        for mail in &mut self.inbox {
            mail.wakes = false;
        }
    }
}
