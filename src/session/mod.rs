//! Pure data and functions: events, messages, and the fold that every view reads.

mod agent;
mod api_usage;
mod bills;
pub mod context;
mod day_spend;
mod engine;
mod event;
mod fold;
pub mod format;
mod grant;
pub mod guard;
mod ids;
mod info;
mod joined_reply;
mod message;
mod models;
mod path;
mod question;
mod sandbox;
mod status;
mod talk;
mod tasks;
#[cfg(test)]
mod tests;
mod tool;
mod tool_spec;
mod transcript;
mod usage;

pub use agent::{Agent, Conflict, LEAD_NAME, Round, Run};
pub use api_usage::ApiUsage;
pub use bills::{Bills, RequestCost};
pub use day_spend::DaySpend;
pub use engine::{Engine, Payer, PlanLimit, PlanLimits};
pub use event::{
    AgentProfile, Bill, Call, Event, FileTouch, Outcome, Record, Spawn, Todo, TodoStatus, Worktree, WorktreeFate,
    fingerprint,
};
pub use fold::{BackgroundCommand, Pending, Session};
pub use grant::{describe_rule, grant_ends_with_session};
pub use ids::{AgentId, Millis, SessionId, millis};
pub use info::{SessionInfo, Source};
pub use joined_reply::JoinedReply;
pub use message::{Block, Content, Message, Origin, ReplyInfo, ResultContent, Role, ToolResult, ToolUse};
pub use models::{EFFORTS, ModelInfo, ModelTable, WIDE_WINDOW, split_wide};
pub use path::SavedPath;
#[cfg(test)]
pub use question::ChoiceOption;
pub use question::{Answer, Approval, Choice, Mode, Preview, Question};
pub use sandbox::{SandboxState, SandboxStatus};
pub use status::{Reason, Status};
pub use talk::{PeerMessage, Talk};
pub use tasks::{Task, TaskList};
pub use tool::*;
pub use tool_spec::ToolSpec;
pub use transcript::{Base, Beginning, Cause, Conversation, Delta, Entry, FEWEST_RECENT, Header, Level};
pub use usage::{Budget, Spend, Surcharges, Usage, Window, estimate_tokens};
