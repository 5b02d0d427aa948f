//! What the supervisor holds for one agent, beyond what its events say.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
};

use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::prompts::RequiredSpawn;
use crate::{
    config::{AgentDefinition, Skill},
    runtime::{calls::CallInProgress, context::compaction::Compaction},
    session::{Block, Conversation, Reason, Status},
    tools::{Seen, mcp::Servers},
};

#[derive(Default)]
pub struct Worker {
    /// `None` for a plain main conversation and its forks, or if a saved agent's file is gone.
    pub definition: Option<Arc<AgentDefinition>>,
    /// An ended subagent's is on disk only.
    pub conversation: Option<Conversation>,
    /// How many it has begun.
    pub conversations: usize,
    /// Its task, until its conversation has begun.
    pub brief: Option<String>,
    pub isolated: bool,
    pub cwd: PathBuf,
    pub seen: Seen,
    /// Blocks that wait for a moment when its conversation can take them.
    pub inbox: Vec<Mail>,
    /// What the user has typed to it.
    pub prompts: Vec<String>,
    /// The agents whose outcome it is still to hear of.
    pub expects: BTreeSet<usize>,
    /// Another agent that resumed this one, and gets a copy of the report.
    pub resumer: Option<usize>,
    /// Commands in the background, by id. Dropping one ends it.
    pub shells: HashMap<String, AbortOnDropHandle<()>>,
    /// Counts the times its jobs were dropped, so that word from an old job is known as such.
    pub epoch: u64,
    /// The user has heard that its dollar budget cannot count some model.
    pub warned_of_no_price: bool,
    pub run: RunState,
}

pub struct Mail {
    pub block: Block,
    /// Whether it is worth a request of its own.
    pub wakes: bool,
}

/// The part of a worker that ends with each run.
#[derive(Default)]
pub struct RunState {
    pub phase: Phase,
    pub jobs: Vec<AbortOnDropHandle<()>>,
    pub cancel: CancellationToken,
    pub slot: Slot,
    pub prepared: bool,
    /// Whether the conversation holds something that the model has to answer.
    pub needs_reply: bool,
    /// The short wait that lets reports which arrive together share a turn.
    pub gathering: Delay,
    /// The short wait of an unattended run for its commands in the background.
    pub shell_wait: Delay,
    /// The text of the reply in flight.
    pub draft: String,
    /// The last thing it said, which is its report so far.
    pub last_text: String,
    /// The end of what each running command has printed, by call, for the result that a stop gives it.
    pub printed: HashMap<String, String>,
    /// How many replies in a row were cut short.
    pub truncations: u32,
    pub stop_hook: StopHook,
    pub announced_plan_mode: Option<bool>,
    pub compaction: Compaction,
    /// Its own MCP servers.
    pub servers: Option<Servers>,
    pub memory_folder: Option<PathBuf>,
    /// The skills invoked since the user last spoke, whose tool lists are in force.
    pub skills: Vec<Arc<Skill>>,
    pub required_spawns: Vec<RequiredSpawn>,
    /// The reason that a hook gave for ending it.
    pub halted: Option<String>,
    /// How it will end, once that is decided.
    pub ending: Option<(Status, Option<Reason>)>,
    /// The user's stop has brought on its end, or overtaken it, so its report wakes nobody.
    pub suppress_wake: bool,
}

#[derive(Default)]
pub enum Phase {
    #[default]
    Idle,
    /// Between two requests: the one place where holds, slots and guards are checked and mail is read.
    Ready,
    /// A job prepares it, or runs its stop hook.
    Busy,
    /// `sent` is false while the request waits for a retry or at the rate gate.
    Requesting {
        request: String,
        sent: bool,
    },
    Calling(Vec<CallInProgress>),
    /// It has had its say, and ends once it expects nobody.
    Awaiting,
    /// Its processes are being ended.
    Ending,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Slot {
    #[default]
    Unneeded,
    Wanted,
    Held,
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

    pub fn drop_jobs(&mut self) {
        self.epoch += 1;
        self.run.jobs.clear();
    }
}
