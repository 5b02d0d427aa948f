//! The lines of `main.jsonl` and `subagents/<id>.jsonl`.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{lines, safe_name};
use crate::session::{AgentId, Cause, Conversation, Entry, Level, Origin};

pub fn path(folder: &Path, agent: &AgentId) -> PathBuf {
    if agent.is_main() {
        folder.join("main.jsonl")
    } else {
        folder.join("subagents").join(format!("{}.jsonl", safe_name(agent.as_str())))
    }
}

/// The entries as they are saved, and the bytes they take.
pub fn read(source: impl Read) -> io::Result<(Vec<Entry>, u64)> {
    let damaged =
        |_| Entry::Note { level: Level::Warning, text: "A damaged line of this transcript was skipped.".into() };
    let mut entries = Vec::new();
    let length = lines::read(source, |line| entries.push(serde_json::from_slice(line).unwrap_or_else(damaged)))?;
    Ok((entries, length))
}

/// An agent's entries with what each conversation inherits, and the bytes they take. `open` gives any agent's lines.
pub fn load<R: Read>(agent: &AgentId, open: &impl Fn(&AgentId) -> io::Result<R>) -> io::Result<(Vec<Entry>, u64)> {
    load_for(agent, open, &[])
}

/// `heirs` are the agents whose loading waits for this transcript. Only a damaged journal names one of them as a base,
/// and such a base is ignored so that the recursion ends.
fn load_for<R: Read>(
    agent: &AgentId,
    open: &impl Fn(&AgentId) -> io::Result<R>,
    heirs: &[&AgentId],
) -> io::Result<(Vec<Entry>, u64)> {
    let (mut entries, length) = read(open(agent)?)?;
    for index in 0..entries.len() {
        let (earlier, later) = entries.split_at_mut(index);
        let [Entry::Begin(beginning), rest @ ..] = later else { continue };
        if beginning.cause == Cause::Compaction && !opens_with_summary(rest) {
            Arc::make_mut(beginning).inherited = Conversation::latest(earlier).unwrap_or_default().messages;
        }
        let Some(base) = beginning.base.as_ref().filter(|base| !heirs.contains(&&base.agent)) else { continue };
        let source = if base.agent == *agent {
            Conversation::nth(earlier, base.conversation)
        } else {
            Conversation::nth(&load_for(&base.agent, open, &[heirs, &[agent]].concat())?.0, base.conversation)
        };
        let mut inherited = source.unwrap_or_default().messages;
        inherited.truncate(base.length);
        Arc::make_mut(beginning).inherited = inherited;
    }
    Ok((entries, length))
}

/// Whether a compaction's summary was saved. If it was torn off or damaged, the earlier conversation goes on instead.
fn opens_with_summary(entries: &[Entry]) -> bool {
    let first = entries.first().and_then(Entry::message);
    first.is_some_and(|message| message.blocks.iter().any(|block| block.origin == Origin::Summary))
}
