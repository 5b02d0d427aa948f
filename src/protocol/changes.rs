//! What a session changed in the user's files, and who did.

use serde::{Deserialize, Serialize};

use crate::session::AgentId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionChanges {
    /// The files of the session's own checkout by path, and then those of each worktree.
    pub files: Vec<ChangedFile>,
    /// Sentences that tell what the list cannot show.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    /// The path from the top of the file's checkout, or the absolute path of a file outside it.
    pub path: String,
    /// The agent whose worktree holds the file, unless the session's own checkout does.
    pub worktree_of: Option<AgentId>,
    pub status: FileStatus,
    pub added: usize,
    pub removed: usize,
    pub authors: Authors,
    /// A file that is empty, binary or too large to compare has no hunks.
    pub hunks: Vec<Hunk>,
    /// Whether the lines were compared, which those of a binary or very large file are not.
    pub is_compared: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Added,
    #[default]
    Modified,
    Deleted,
}

impl FileStatus {
    /// The letter that git has for the status.
    pub fn letter(self) -> &'static str {
        match self {
            Self::Added => "A",
            Self::Modified => "M",
            Self::Deleted => "D",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    /// One hunk of a unified diff. Its first line is a bare `@@` if its place in the file is unknown.
    pub diff: String,
    pub authors: Authors,
}

/// The agents that made a change, earliest first. Saved steps hold this, so its names must stay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Authors {
    pub agents: Vec<AgentId>,
    /// Whether some of the change may be another's, because a command ran beside others or in the background.
    pub is_guess: bool,
}

impl Authors {
    pub fn one(agent: AgentId) -> Self {
        Self { agents: vec![agent], is_guess: false }
    }

    pub fn add(&mut self, other: &Self) {
        self.is_guess |= other.is_guess;
        for agent in &other.agents {
            if !self.agents.contains(agent) {
                self.agents.push(agent.clone());
            }
        }
    }
}
