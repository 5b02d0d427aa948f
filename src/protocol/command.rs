//! What the screen, the command line and another terminal can ask for.

use serde::{Deserialize, Serialize};

use crate::session::{Agent, AgentId, Answer, Budget, Millis, Mode, Session, SessionId, WorktreeFate};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Session {
        session: SessionId,
        action: Action,
    },
    /// Each of these four is answered by `Change::Opened` and `Update::Show`, or by a notice.
    New {
        /// By default the screen's own folder.
        folder: Option<String>,
        prompt: Option<String>,
    },
    Demo,
    /// Attach to a session of brood's, and first resume it if no process runs it.
    Resume(SessionId),
    Watch(SessionId),
    /// As `Watch`, but without bringing the session to the front.
    Follow(SessionId),
    /// Stop a session's work and end its process, whether or not this screen is attached to it.
    End(SessionId),
    /// Watch the most active session. If none is running, the first to start takes its place.
    WatchLatest,
    /// Set this budget on the first running session that is watched.
    BudgetWatched(Budget),
    /// Let go of an open session: detach from it, or stop following it.
    Unwatch(SessionId),
    /// While on, `Update::Sessions` comes at once and whenever the list changes.
    FollowList(bool),
    Preview(SessionId),
    /// Answered by `Update::Spending`.
    LoadSpending,
    /// Search all transcripts, newest first, in place of any search that is under way. An empty query only ends that.
    Search(String),
    /// The board has come on the screen. Spending is totalled from this time, which is the start of the user's day.
    OpenBoard {
        midnight: Millis,
    },
    /// Follow this session for the board, in place of the one selected before. Answered by `BoardChange::Selected`.
    Select(Option<SessionId>),
    /// Take a session that has ended off the board.
    MarkSeen(SessionId),
    /// Answered by `Change::Changes`.
    LoadChanges {
        session: SessionId,
        share: Option<AgentId>,
    },
    Rename {
        session: SessionId,
        title: String,
    },
    Pin {
        session: SessionId,
        pinned: bool,
    },
    /// Write Markdown to `path`, or to a file named after the session.
    Export {
        session: SessionId,
        path: Option<String>,
    },
    Delete(SessionId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// A prompt, `@` mentions and `/skill` commands included. It steers a working agent and resumes an ended one.
    Say {
        agent: AgentId,
        text: String,
    },
    /// Return the prompts that this agent has not read yet to the draft; answered by `Change::Draft`.
    TakeBack(AgentId),
    /// A `!` command.
    Shell(String),
    /// `/subtask`.
    Fork(String),
    /// Start an agent of this type in the background, with the user's words as its brief.
    RunAgent {
        agent_type: String,
        task: String,
    },
    /// End the main conversation's turn and its foreground agents, never a background one.
    Interrupt,
    /// Stop a subtree; on `main`, everything.
    Stop(AgentId),
    StopBackground,
    StopSubagents,
    /// End one background command, by its id in `Session::commands`.
    StopCommand(String),
    /// Pause a subtree; on `main`, everything.
    Pause(AgentId),
    /// Lift every pause in a subtree, the loop guard's and the spawn limit's too.
    Unpause(AgentId),
    Resume(AgentId),
    /// Resume every agent that was at work when the session's process ended. The hub first resumes the session.
    ResumeInterrupted,
    /// Pause everything once the session has cost this many dollars. Only the session's own server sends this.
    SetDetachedCap(Option<f64>),
    /// Send the foreground agents that `main` waits for to the background.
    Background,
    Answer {
        id: u64,
        answer: Answer,
    },
    /// The user has opened this question of a watched session, so it is no longer handed back after a while.
    KeepQuestion(u64),
    /// Leave this question of a watched session to Claude Code's own dialog.
    HandBack(u64),
    SetBudget {
        agent: AgentId,
        budget: Budget,
    },
    SetTurnLimit {
        agent: AgentId,
        limit: Option<u64>,
    },
    SetMode(Mode),
    SetModel(String),
    /// One of `session::EFFORTS`, or `None` for the level that the settings give.
    SetEffort(Option<String>),
    /// Make a folder, as the user wrote it, one of the session's working folders.
    AddFolder(String),
    /// Withdraw a rule that an answer of "always" added; answered by `Change::Catalog`.
    Revoke(String),
    /// Turn the sandbox on or off for this session.
    SetSandbox(bool),
    Clear,
    Compact {
        agent: AgentId,
        focus: Option<String>,
    },
    /// `prompt` indexes `Session::prompts`; answered by `Change::RewindPreview`.
    PreviewRewind {
        prompt: usize,
    },
    /// Without `overwrite`, files changed outside brood are left alone.
    Rewind {
        prompt: usize,
        conversation: bool,
        files: bool,
        overwrite: bool,
    },
    /// Write a project agent file; answered by `Change::AgentFile`.
    CreateAgent {
        name: String,
        from: AgentSeed,
    },
    /// Answered by `Change::Transcript`, which may leave out all but the last `RECENT_BYTES`.
    LoadTranscript(AgentId),
    /// Answered by `Change::Transcript`, with at least about the last `bytes` of the transcript.
    LoadEarlier {
        agent: AgentId,
        bytes: u64,
    },
    /// The screen has dropped this transcript, so whoever follows it on disk can stop. There is no answer.
    UnloadTranscript(AgentId),
    /// Answered by `Change::Records`.
    LoadRecords,
    /// Answered by `Change::Catalog`, with the runs counted afresh.
    LoadCatalog,
    /// Answered by `Change::Opening`, unless the main conversation has begun.
    PreviewOpening,
    /// Merge the agent's worktree into the checkout or discard it, and remove it.
    SettleWorktree {
        agent: AgentId,
        fate: WorktreeFate,
    },
    /// End a watched Claude Code process by signal.
    Terminate,
    /// Add the hook to Claude Code's settings, as `brood hook install` does.
    InstallHook,
}

impl Action {
    /// Whether the action can neither start work, nor allow any, nor lift a limit.
    pub fn only_looks_or_stops(&self) -> bool {
        matches!(
            self,
            Self::Interrupt
                | Self::Stop(_)
                | Self::StopBackground
                | Self::StopSubagents
                | Self::StopCommand(_)
                | Self::Pause(_)
                | Self::LoadTranscript(_)
                | Self::LoadEarlier { .. }
                | Self::UnloadTranscript(_)
                | Self::LoadRecords
                | Self::LoadCatalog
        )
    }

    /// Whether the action sets an agent to work. An engine follows each with `Change::Settled`, even if it refuses it.
    pub fn asks_for_work(&self) -> bool {
        matches!(
            self,
            Self::Say { .. } | Self::Fork(_) | Self::RunAgent { .. } | Self::Resume(_) | Self::ResumeInterrupted
        )
    }

    /// Whether this action is a stop that reaches the agent.
    pub fn stops(&self, agent: &Agent, session: &Session) -> bool {
        match self {
            Self::Stop(root) => session.lineage(agent).any(|above| above.id == *root),
            Self::StopBackground => session.lineage(agent).any(|above| above.spawn.background),
            Self::StopSubagents => agent.parent.is_some(),
            _ => false,
        }
    }

    /// The agents at work and the idle teammates that this action would stop.
    pub fn stop_targets<'a>(&'a self, session: &'a Session) -> impl Iterator<Item = &'a Agent> {
        let idle = session.teammates().filter(|agent| agent.is_idle());
        session.at_work().chain(idle).filter(move |agent| self.stops(agent, session))
    }
}

/// What a new agent file starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentSeed {
    Blank,
    Reviewer,
    TestRunner,
    /// The brief, model and tools of an agent that has run.
    Run(AgentId),
}
