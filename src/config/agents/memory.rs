//! Notes that last between runs: an agent's own, and the main conversation's.

use std::path::{Path, PathBuf};

use super::definition::{AgentDefinition, MemoryScope};
use crate::config::{
    environment::Environment,
    parse::disk::{self, MIB},
    settings::layers::Settings,
};

const MOST_LINES: usize = 200;
const MOST_BYTES: usize = 25_000;

/// A folder of notes, and the part of them that an agent is given at its start.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// The folder may not exist yet.
    pub folder: PathBuf,
    /// The start of the folder's `MEMORY.md`; empty if there is none.
    pub text: String,
}

/// The notes of an agent whose definition has a `memory` key.
pub fn agent_memory(environment: &Environment, agent: &AgentDefinition) -> Option<Memory> {
    let scope = agent.memory?;
    let root = environment.project_root();
    let home = match scope {
        MemoryScope::User => environment.claude_dir.join("agent-memory"),
        MemoryScope::Project => root.join(".claude/agent-memory"),
        MemoryScope::Local => root.join(".claude/agent-memory-local"),
    };
    let name = agent.name.replace(['/', '\\', ':'], "-");
    let folder = home.join(if name.bytes().all(|byte| byte == b'.') { name.replace('.', "-") } else { name });
    // The agent writes here without asking, so a link in the project must not lead it elsewhere.
    let has_link = folder.join("MEMORY.md").ancestors().take_while(|path| *path != root).any(Path::is_symlink);
    if has_link && scope != MemoryScope::User {
        return None;
    }
    Some(read(folder))
}

/// What Claude Code has remembered about this project, if anything.
pub fn auto_memory(environment: &Environment, settings: &Settings) -> Option<Memory> {
    let project = environment.project_root().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let folder = environment.claude_dir.join("projects").join(project).join("memory");
    if !settings.auto_memory {
        return None;
    }
    Some(read(folder)).filter(|memory| !memory.text.is_empty())
}

fn read(folder: PathBuf) -> Memory {
    let whole = match disk::read_text(&folder.join("MEMORY.md"), 4 * MIB) {
        Ok(text) => text.unwrap_or_default(),
        Err(error) => format!("(MEMORY.md cannot be loaded: {error})"),
    };
    let whole = whole.trim();
    let lines: usize = whole.split_inclusive('\n').take(MOST_LINES).map(str::len).sum();
    let (start, rest) = whole.split_at(whole.floor_char_boundary(lines.min(MOST_BYTES)));
    let note = if rest.is_empty() { "" } else { "\n(MEMORY.md goes on. Only its start is loaded, so shorten it.)" };
    Memory { folder, text: start.trim_end().to_owned() + note }
}
