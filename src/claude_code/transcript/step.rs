//! What a line says happened, without its body: small enough to hold for a whole session while it is put in order.

use std::sync::Arc;

use crate::session::{AgentId, Budget, Call, FileTouch, Millis, Mode, Reason, Status, Surcharges, Todo, Usage};

pub struct TranscriptStep {
    pub at: Millis,
    pub kind: StepKind,
}

pub enum StepKind {
    /// A line that belongs in the agent's transcript.
    Visible(LineSpan),
    /// The line with the system prompt and the tools.
    HeaderRecorded(LineSpan, Vec<String>),
    Requested {
        model: String,
        effort: Option<String>,
    },
    Replied(Box<ReplyLine>),
    /// A request beside the conversation, such as a compaction.
    Aside(Box<RecordedUsage>),
    Answered(Box<RecordedResult>),
    /// Words from the user or, to a subagent, from whoever briefs it.
    Prompted {
        excerpt: String,
        fingerprint: u64,
    },
    /// A slash command, which is a prompt only if a request follows.
    Commanded(String),
    /// A message that is no prompt but starts a turn.
    Woken,
    Notified(Box<TaskNotice>),
    /// This call is that agent's.
    CallLinked {
        call: String,
        agent: AgentId,
    },
    WorkflowLaunched {
        task: String,
        run: String,
    },
    Forked,
    Compacted,
    TurnOver,
    Ended(Status, Option<Reason>),
    ModeSet(Mode),
    Alive,
    Damaged,
    /// It is to stop at its next tool call.
    StopRequested(Reason),
    /// It waits for permission to use this tool.
    ApprovalAsked(String),
    BudgetSet(Budget),
}

/// Where a line is: the file's place among the reader's, and the bytes in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineSpan {
    pub file: usize,
    pub offset: u64,
    pub length: usize,
}

#[derive(Clone)]
pub struct RecordedUsage {
    pub request: String,
    pub model: String,
    pub usage: Usage,
    pub surcharges: Surcharges,
    /// Written before the reply ended, so its output count may be short.
    pub understated: bool,
}

/// One line of a reply; most replies have several.
pub struct ReplyLine {
    pub recorded: RecordedUsage,
    pub turn_end: TurnEnd,
    pub calls_made: Vec<RecordedCall>,
}

/// Whether the model has said its last word of this turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TurnEnd {
    #[default]
    No,
    /// Text with no stop reason, as older versions write it: a call may still follow.
    Maybe,
    Sure,
}

pub struct RecordedCall {
    pub id: String,
    /// Left out when only totals are wanted, like `file` and `todos`.
    pub call: Option<Call>,
    pub file: Option<FileTouch>,
    pub todos: Option<Vec<Todo>>,
    pub delegation: Option<Delegation>,
}

/// The input of an Agent call.
#[derive(Clone)]
pub struct Delegation {
    pub agent_type: Option<String>,
    pub description: String,
    pub name: Option<String>,
    pub background: bool,
    /// The fingerprint of the brief.
    pub prompt: u64,
}

pub struct RecordedResult {
    pub call: String,
    pub is_error: bool,
    pub fingerprint: u64,
    /// Set if the call was an Agent call.
    pub outcome: Option<AgentCallResult>,
}

pub struct AgentCallResult {
    pub agent: Option<AgentId>,
    /// `None` when the agent goes on in the background.
    pub run_end: Option<RunEnd>,
    /// The agent's last request, whose final output count may be recorded only here.
    pub last_usage: Option<Usage>,
}

/// How a run ended, as the parent was told.
#[derive(Clone, Debug, PartialEq)]
pub struct RunEnd {
    pub status: Status,
    pub reason: Option<Reason>,
    pub report: Option<Arc<str>>,
    /// What it takes up in the parent's window.
    pub tokens: u64,
}

/// News of background work. It is written when it is queued and again when it is delivered.
#[derive(Debug, PartialEq)]
pub struct TaskNotice {
    /// Agents, commands or workflows.
    pub tasks: Vec<String>,
    pub summary: String,
    pub run_end: RunEnd,
    /// The same for both copies.
    pub fingerprint: u64,
    pub delivered: bool,
}
