//! Steps: what a line says happened, without the message's body. Steps are small enough that those of a whole session
//! can be held in memory while they are put in order of time.

use std::sync::Arc;

use super::team::{TeamCall, TeamMail};
use crate::session::{
    AgentId, ApiUsage, Budget, Call, FileTouch, Millis, Mode, Reason, Status, Surcharges, Todo, Usage,
};

pub struct TranscriptStep {
    pub at: Millis,
    pub kind: StepKind,
}

/// What happened in one step. One line can give several steps.
pub enum StepKind {
    /// A line that belongs in the agent's transcript.
    Visible(LineSpan),
    /// The line that holds the system prompt and the tools, and the names of those tools.
    HeaderRecorded(LineSpan, Vec<String>),
    /// A request was sent. Only newer versions record this.
    Requested {
        model: String,
        effort: Option<String>,
    },
    Replied(Box<ReplyLine>),
    /// A line of a reply that the file already has. It starts nothing, but may hold a higher output count.
    Repeated(Box<RecordedUsage>),
    /// A side request was answered: one made outside the conversation, such as for a compaction.
    Aside(Box<RecordedUsage>),
    /// A tool call got its result.
    Answered(Box<RecordedResult>),
    /// A prompt arrived: from the user or, for a subagent, from the agent that gives it its task.
    Prompted {
        excerpt: String,
        fingerprint: u64,
    },
    /// The user typed a slash command. The command counts as a prompt only if a request follows.
    Commanded(String),
    /// A message arrived that is not a prompt but starts a turn.
    Woken,
    /// The agent is a teammate: its first prompt came as mail from its lead.
    JoinedTeam,
    /// Mail from the agent's team has entered its conversation.
    Mailed(Vec<TeamMail>),
    TeamCalled(Box<TeamCall>),
    /// The teammate agreed to shut down.
    Leaving,
    Notified(Box<TaskNotice>),
    /// This Agent call started this agent.
    CallLinked {
        call: String,
        agent: AgentId,
    },
    /// A Workflow call started a run, whose end will be reported under this task id.
    WorkflowLaunched {
        task: String,
        run: String,
    },
    /// The agent started with a copy of its parent's conversation.
    Forked,
    Compacted,
    TurnOver,
    Ended(Status, Option<Reason>),
    ModeSet(Mode),
    /// A tool reported progress, so the agent is not stalled.
    Alive,
    /// A line could not be parsed.
    Damaged,
    /// The agent is to stop at its next tool call.
    StopRequested(Reason),
    /// The agent waits for the user to approve a call of this tool.
    ApprovalAsked(String),
    BudgetSet(Budget),
    /// The agent was paused for this reason or, without one, unpaused.
    PauseSet(Option<Reason>),
    /// The hook keeps the agent waiting, because of a pause.
    ReachedPause,
    /// The user answered an approval of the agent's with "always", which granted this.
    Granted(String),
    /// The hook gave the agent a message of the user's, of which this is the start.
    Steered(String),
}

/// Where a line is: the index of its file among the reader's files, and its bytes in that file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineSpan {
    pub file: usize,
    pub offset: u64,
    pub length: usize,
}

/// The token counts that one line records for a request.
#[derive(Clone)]
pub struct RecordedUsage {
    pub request: String,
    pub model: String,
    pub usage: Usage,
    pub surcharges: Surcharges,
    /// The line was written before the reply ended, so its output count may be too low.
    pub understated: bool,
    /// The counts as the line has them, if the server made passes that they leave out.
    pub passes: Option<Box<ApiUsage>>,
}

impl RecordedUsage {
    pub fn new(request: String, model: String, counts: &ApiUsage, understated: bool) -> Self {
        let has_passes = counts.advisor_turns().next().is_some() || counts.has_unknown_pass();
        let passes = if has_passes { Some(Box::new(counts.clone())) } else { None };
        Self { request, model, usage: counts.usage(), surcharges: counts.surcharges(), understated, passes }
    }

    /// How full the request left the window.
    pub fn window_tokens(&self) -> u64 {
        self.surcharges.prompt_tokens.unwrap_or(self.usage.prompt())
    }
}

/// One line of a model's reply. Most replies take several lines, one for each block.
pub struct ReplyLine {
    pub recorded: RecordedUsage,
    pub turn_end: TurnEnd,
    pub calls_made: Vec<RecordedCall>,
}

/// Whether a reply ends the model's turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TurnEnd {
    #[default]
    No,
    /// The reply is text with no stop reason, as older versions write it, so a tool call may still follow.
    Maybe,
    Sure,
}

/// One tool call in a reply.
pub struct RecordedCall {
    pub id: String,
    /// This field, `file` and `todos` are left out when only totals are wanted.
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
    /// The fingerprint of the prompt, by which the call can be paired with the agent that it started.
    pub prompt: u64,
}

/// The result of one tool call.
pub struct RecordedResult {
    pub call: String,
    pub is_error: bool,
    pub fingerprint: u64,
    /// Set if the call was an Agent call.
    pub outcome: Option<AgentCallResult>,
}

/// What the result of an Agent call says about the agent.
pub struct AgentCallResult {
    pub agent: Option<AgentId>,
    /// `None` when the agent goes on in the background.
    pub run_end: Option<RunEnd>,
    /// The usage of the agent's last request. The final output count may be recorded only here.
    pub last_usage: Option<Usage>,
    /// The name of the team, if the call started a teammate.
    pub team: Option<String>,
    /// Whether the teammate runs in a pane, as a session of its own.
    pub is_in_pane: bool,
}

/// How a run ended, as the parent was told.
#[derive(Clone, Debug, PartialEq)]
pub struct RunEnd {
    pub status: Status,
    pub reason: Option<Reason>,
    pub report: Option<Arc<str>>,
    /// How many tokens the report takes up in the parent's window.
    pub tokens: u64,
}

/// A notice that background work has ended. Claude Code writes each notice twice: when it is queued, and when it is
/// delivered.
#[derive(Debug, PartialEq)]
pub struct TaskNotice {
    /// The ids of the agents, commands or workflows that ended.
    pub tasks: Vec<String>,
    pub summary: String,
    pub run_end: RunEnd,
    /// The queued and the delivered copy have the same fingerprint.
    pub fingerprint: u64,
    pub delivered: bool,
}
