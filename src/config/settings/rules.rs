//! Permission rules as the settings and flags give them. `permissions` parses and applies them.

use std::path::PathBuf;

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
