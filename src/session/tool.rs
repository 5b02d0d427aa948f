//! The tools that brood has of its own.

/// Every tool that brood has of its own, in the order they are offered.
pub const TOOL_NAMES: [&str; 15] = [
    "Read",
    "Write",
    "Edit",
    "Glob",
    "Grep",
    "Bash",
    "WebFetch",
    "WebSearch",
    "TodoWrite",
    "Skill",
    "Agent",
    "SendMessage",
    "TaskStop",
    "AskUserQuestion",
    "ExitPlanMode",
];
