//! Everything that happens in a session. These types are the journal's format: add to them, and never change a serialised name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AgentId, Base, Budget, Millis, Mode, Payer, PlanLimits, Question, Reason, SandboxStatus, SessionId, SessionInfo,
    Spend, Status, Task, ToolResult, ToolUse, Usage, Window, context::WindowItem,
};

/// An event, with when it happened and to whom. Events of the whole session belong to `main`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Millis,
    pub agent: AgentId,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A process opened the session, for the first time or again.
    Opened(SessionInfo),
    /// The process that had the session open has closed it.
    Closed,
    /// The user gave a prompt. `before` is the main conversation as it was then, which a rewind can go back to.
    Prompted {
        excerpt: String,
        before: Option<Base>,
    },
    /// The prompt with this index and all later ones were taken back.
    Rewound {
        prompt: usize,
    },
    /// The session's permission mode.
    ModeSet(Mode),
    SandboxSet(SandboxStatus),
    /// A new agent is queued. For an agent that is already known, the event corrects everything but its parent.
    Spawned(Spawn),
    /// The agent's model and tools are known, or have changed.
    Equipped(AgentProfile),
    /// A working status after an end state starts a new run. An end state closes the run, and so does a
    /// teammate's going idle.
    Status {
        status: Status,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<Reason>,
        /// When a wait will be over, if that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Millis>,
    },
    /// The outcome of this run is now in the parent's conversation, at this size.
    Delivered {
        run: usize,
        tokens: u64,
    },
    /// The parent no longer waits for this agent.
    Backgrounded,
    /// Another agent sent this one a message, which is unread until the next `MessagesRead`.
    Messaged {
        from: AgentId,
        text: String,
    },
    /// Every message sent to this agent so far is in its conversation.
    MessagesRead,
    /// A teammate ended its turn with these words for its lead.
    Reported {
        text: String,
    },
    /// This agent created a task, or changed it to this.
    TaskSet(Task),
    TaskDeleted {
        id: String,
    },
    /// The agent is paused: nothing new starts in its subtree. A pause for a loop applies to this agent alone.
    #[serde(rename = "held")]
    Paused(Reason),
    #[serde(rename = "released")]
    Unpaused,
    BudgetSet(Budget),
    TurnLimitSet(Option<u64>),
    /// With no screen attached, everything pauses once the session has cost this many dollars in all.
    DetachedCapSet(Option<f64>),
    /// A shell command goes on apart from the agent's turn: a background command, or the user's `!` command.
    CommandStarted {
        id: String,
        command: String,
    },
    CommandEnded {
        id: String,
    },
    /// A request was sent to the model.
    Requested {
        request: String,
    },
    /// A request's usage so far, which replaces any earlier bill for the same request.
    Billed(Bill),
    /// A long reply or command is still producing output.
    Alive,
    /// The model called a tool. Calls of one request make one round.
    Called(Call),
    Answered(Outcome),
    /// A call was refused by a rule, a hook or the user, or for lack of anyone to ask.
    Denied {
        call: String,
        tool: String,
    },
    Asked {
        id: u64,
        question: Question,
    },
    Resolved {
        id: u64,
    },
    /// Compaction, a rewind or `/clear` left about this many tokens in the window.
    WindowReset {
        tokens: u64,
    },
    TodosSet(Vec<Todo>),
    WorktreeSet(Worktree),
    /// What the agent's window holds besides the messages of its transcript, as its engine has measured it.
    WindowMeasured(Vec<WindowItem>),
    /// Claude Code keeps the main conversation under this id from now on.
    Linked(SessionId),
    /// A rewind took back the prompt that Claude Code knows by this id, and its transcript may not show that yet.
    /// `None` once it does.
    RewindPending(Option<String>),
    PayerSet(Payer),
    LimitsReported(PlanLimits),
    /// This many saved lines could not be read, and were skipped.
    Damaged {
        lines: u64,
    },
}

impl Event {
    pub fn status(status: Status, reason: Option<Reason>) -> Self {
        Self::Status { status, reason, until: None }
    }

    /// Whether the event shows work by the user or an agent. Opening or closing a session causes no such event.
    pub fn is_activity(&self) -> bool {
        match self {
            Self::Status { reason, .. } => *reason != Some(Reason::ProcessEnded),
            Self::Prompted { .. } | Self::Rewound { .. } | Self::Spawned(_) | Self::CommandStarted { .. } => true,
            Self::Requested { .. } | Self::Billed(_) | Self::Alive | Self::Called(_) | Self::Answered(_) => true,
            _ => false,
        }
    }

    /// A teammate has ended its turn, and waits for a message or a task.
    pub fn idle() -> Self {
        Self::status(Status::Waiting, Some(Reason::Idle))
    }

    /// Whether the event leaves its agent with no run under way.
    pub fn ends_run(&self) -> bool {
        matches!(self, Self::Status { status, reason, .. } if status.is_end() || *reason == Some(Reason::Idle))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spawn {
    pub parent: AgentId,
    pub agent_type: String,
    pub description: String,
    /// The address that SendMessage and TaskStop accept beside the id.
    pub name: Option<String>,
    /// A teammate has a name of its own in the session, and goes idle after each turn instead of ending.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub teammate: bool,
    /// The parent's tool call, unless the user started the agent.
    pub call: Option<String>,
    pub background: bool,
    /// Explore and Plan answer once and cannot be resumed.
    pub one_shot: bool,
    /// The tokens that a fork inherited. Other agents have `None`.
    pub inherited_tokens: Option<u64>,
    pub color: Option<String>,
    /// Orders siblings whose spawns may be told out of order, as Claude Code's are. Only the journal of
    /// a session that was taken over holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProfile {
    pub model: String,
    pub window: Window,
    pub effort: Option<String>,
    /// The names of the agent's tools, or none if they are unknown.
    pub tools: Arc<[String]>,
    /// Where the agent differs from its file, such as an overridden permission mode.
    pub notes: Vec<String>,
}

/// One request's usage. A bill carries its own cost, so that a new price list rewrites no old bill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bill {
    pub request: String,
    /// The API's id for the reply, where Claude Code's transcripts know the request by that and `request` is another id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// The model that answered.
    pub model: String,
    pub usage: Usage,
    pub window: Window,
    pub cost_usd: Option<f64>,
    /// False while the reply streams, and for good if it was cut off.
    pub complete: bool,
    /// Whether the request is outside the conversation, as a compaction is. Such a request costs money, but counts as
    /// no turn and does not change how full the window is.
    pub aside: bool,
    /// The reply was finished, but its source recorded only a lower bound of the output.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub understated: bool,
    /// The prompt's size, if that differs from what was billed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    /// The spend of the earlier bill for this request, if that had a final count. A fold keeps such a bill only in sums.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Spend>,
}

impl Bill {
    /// What the request put in the window.
    pub fn window_tokens(&self) -> u64 {
        self.prompt_tokens.unwrap_or(self.usage.prompt())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub request: String,
    pub tool: String,
    pub subject: String,
    /// Equal for calls with the same tool and input, which is how a loop is recognised.
    pub fingerprint: u64,
}

impl Call {
    pub fn new(request: &str, call: &ToolUse) -> Self {
        // A command's description is a label: rewording it does not make the call a new one.
        let fields = call.input.as_object().into_iter().flatten().filter(|(key, _)| *key != "description");
        let input = fields.map(|(key, value)| fingerprint(&format!("{key}{value}"))).fold(0, u64::wrapping_add);
        Self {
            id: call.id.clone(),
            request: request.into(),
            tool: call.name.clone(),
            subject: call.subject(),
            fingerprint: input.wrapping_add(fingerprint(&call.name)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub call: String,
    pub is_error: bool,
    pub fingerprint: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileTouch>,
}

impl Outcome {
    pub fn new(result: &ToolResult, file: Option<FileTouch>) -> Self {
        let fingerprint = match &result.content {
            super::ResultContent::Text(text) => fingerprint(text),
            blocks => fingerprint(&serde_json::to_string(blocks).unwrap_or_default()),
        };
        Self { call: result.tool_use_id.clone(), is_error: result.is_error, fingerprint, file }
    }
}

/// A file that a call read or changed, by its absolute path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileTouch {
    pub path: String,
    pub changed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// The ref that the worktree started from. `base_commit` is that ref's commit.
    pub base: String,
    pub base_commit: String,
    pub warning: Option<String>,
    /// Whether the worktree was removed: by the user, or as it was provably unchanged when its agent ended.
    pub removed: bool,
    /// What the user did with the worktree, if it was the user who removed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fate: Option<WorktreeFate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeFate {
    Merged,
    Discarded,
}

/// The FNV-1a hash of a text. Fingerprints are saved, so the standard library's hasher, which may change, will not do.
pub fn fingerprint(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
