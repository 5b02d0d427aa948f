//! Agent teams. A teammate is a named background subagent of `main` that goes idle where another would be done.

mod members;
mod offers;
mod task_tools;
mod task_update;

pub use members::is_team_tool;
pub use task_tools::TaskChange;

/// What the supervisor remembers about its team beyond the events. All of it may be lost with the process.
#[derive(Default)]
pub struct Team {
    /// The tasks that have become ready and have not been offered to anybody since, oldest first.
    unoffered: Vec<offers::Unoffered>,
    /// The highest id given to a task, whose TaskCreated hook may still be running.
    highest_id: u64,
    /// Whether a teammate has ended a turn since the lead was last told that tasks are open with nobody working.
    has_moved: bool,
    /// Whether the lead has made no request since a teammate's report that did not wake it.
    has_unheard_report: bool,
}
