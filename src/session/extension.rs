//! Values that `config` reads and other modules act on.

use std::{collections::BTreeMap, path::PathBuf};

/// How to reach one MCP server, with its variables already expanded.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    pub name: String,
    pub transport: Transport,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

/// One permission rule as it was written, such as `Bash(npm test *)`.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleText {
    pub text: String,
    /// The folder that a path rule's leading `/` stands for.
    pub root: PathBuf,
    /// The file or flag it came from.
    pub source: String,
    pub line: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleTexts {
    pub allow: Vec<RuleText>,
    pub ask: Vec<RuleText>,
    pub deny: Vec<RuleText>,
}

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
