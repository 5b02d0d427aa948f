//! Lists that the screen shows but does not own: definitions, commands and servers.

use serde::{Deserialize, Serialize};

use crate::session::Millis;

/// What a session can use right now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// Shadowed definitions too.
    pub agents: Vec<AgentListing>,
    /// Skills and `.claude/commands` that the user can run by name.
    pub commands: Vec<CommandListing>,
    pub servers: Vec<ServerListing>,
    pub problems: Vec<Problem>,
    /// The permission rules in the order that they are applied: deny, ask, allow.
    pub rules: Vec<RuleListing>,
    /// The working folders besides the session's own.
    pub folders: Vec<String>,
    pub instructions: Vec<InstructionListing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleListing {
    pub effect: RuleEffect,
    pub text: String,
    pub source: RuleSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RuleEffect {
    Deny,
    Ask,
    Allow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RuleSource {
    /// A settings file by its path, or a flag by its name.
    Written { path: String, line: Option<usize> },
    /// An answer of "always" that is saved for the project.
    Saved,
    /// An answer of "always" that ends with the session.
    Session,
}

/// A file of instructions, such as CLAUDE.md, that agents start with or would start with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstructionListing {
    pub path: String,
    pub is_loaded: bool,
}

/// Where an agent definition comes from, the winner first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Managed,
    Flag,
    Project,
    User,
    Plugin,
    #[default]
    BuiltIn,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::Flag => "flag",
            Self::Project => "project",
            Self::User => "user",
            Self::Plugin => "plugin",
            Self::BuiltIn => "built-in",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentListing {
    pub name: String,
    pub scope: Scope,
    pub path: Option<String>,
    pub description: String,
    /// As the file wrote them.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
    pub effective_tools: Vec<String>,
    pub description_tokens: u64,
    /// The path or scope of the definition that wins over this one.
    pub shadowed_by: Option<String>,
    pub unknown_keys: Vec<String>,
    pub runs: u64,
    pub last_used: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandListing {
    /// Without the slash.
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerListing {
    pub name: String,
    pub state: ServerState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ServerState {
    Starting,
    Ready { tools: Vec<String> },
    Failed(String),
}

/// A mistake in a file. The message names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub path: String,
    /// From the file's first line, which is 1.
    pub line: Option<usize>,
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(formatter, "{}{line}: {}", self.path, self.message)
    }
}
