//! The lines of `main.jsonl` and `subagents/<id>.jsonl`.

use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{lines, safe_name};
use crate::session::{AgentId, Base, Cause, Conversation, Entry, FEWEST_RECENT, Level, Message, Origin};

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

/// Opens an agent's lines at an offset.
pub type Opener<'a> = dyn Fn(&AgentId, u64) -> io::Result<Box<dyn Read + 'a>> + 'a;

/// An agent's entries with what each conversation inherits, and the bytes they take.
pub fn load(agent: &AgentId, open: &Opener) -> io::Result<(Vec<Entry>, u64)> {
    let (mut entries, length) = read(open(agent, 0)?)?;
    for index in 0..entries.len() {
        let (earlier, later) = entries.split_at_mut(index);
        let [Entry::Begin(beginning), rest @ ..] = later else { continue };
        if beginning.cause == Cause::Compaction && !opens_with_summary(rest) {
            Arc::make_mut(beginning).inherited = Conversation::latest(earlier).unwrap_or_default().messages;
        }
        let Some(base) = &beginning.base else { continue };
        let mut inherited = if base.agent == *agent {
            Conversation::nth(earlier, base.conversation).unwrap_or_default().messages
        } else {
            inherited(base, open)?
        };
        inherited.truncate(base.length);
        Arc::make_mut(beginning).inherited = inherited;
    }
    Ok((entries, length))
}

/// The entries in about the last `bytes` of a transcript that is `length` bytes long, after an [`Entry::Omitted`] if
/// that is not all. Of their conversations, only the latest is then given what it inherits.
pub fn load_recent(agent: &AgentId, length: u64, mut bytes: u64, open: &Opener) -> io::Result<Vec<Entry>> {
    while bytes < length {
        let mut source = BufReader::new(open(agent, length - bytes)?);
        source.skip_until(b'\n')?;
        let (mut entries, _) = read(source)?;
        // A result is shown with its call, so none may come before the first call that is loaded.
        let is_result = |entry: &Entry| entry.message().is_some_and(|message| message.tool_results().count() > 0);
        let orphans = entries.iter().take_while(|entry| is_result(entry)).count();
        if entries.len() - orphans >= FEWEST_RECENT {
            entries.splice(..orphans, [Entry::Omitted]);
            if let Some(Entry::Begin(latest)) = entries.iter_mut().rfind(|entry| matches!(entry, Entry::Begin(_)))
                && let Some(base) = latest.base.clone()
            {
                Arc::make_mut(latest).inherited = inherited(&base, open)?;
            }
            return Ok(entries);
        }
        bytes = bytes.max(1).saturating_mul(4);
    }
    Ok(load(agent, open)?.0)
}

/// An agent's latest conversation. Earlier ones are not parsed, unless it inherits from them.
pub fn load_latest(agent: &AgentId, open: &Opener) -> io::Result<Option<Conversation>> {
    let mut finder = ConversationFinder { open, bounds: HashMap::new() };
    match finder.bounds(agent)?.len().checked_sub(2) {
        Some(number) => finder.conversation(agent, number),
        None => Ok(None),
    }
}

fn inherited(base: &Base, open: &Opener) -> io::Result<Vec<Arc<Message>>> {
    let mut finder = ConversationFinder { open, bounds: HashMap::new() };
    let mut messages = finder.conversation(&base.agent, base.conversation)?.unwrap_or_default().messages;
    messages.truncate(base.length);
    Ok(messages)
}

/// Reads single conversations out of transcripts that may be far larger than any of them.
struct ConversationFinder<'a, 'b> {
    open: &'a Opener<'b>,
    /// For each transcript that has been scanned, the offset of each conversation, and last the transcript's length.
    bounds: HashMap<AgentId, Vec<u64>>,
}

impl ConversationFinder<'_, '_> {
    fn bounds(&mut self, agent: &AgentId) -> io::Result<&[u64]> {
        if !self.bounds.contains_key(agent) {
            let mut bounds = Vec::new();
            let length = lines::read_with_offsets((self.open)(agent, 0)?, |offset, line| {
                let may_begin = line.splitn(3, |byte| *byte == b'"').nth(1) == Some(b"begin");
                if may_begin && serde_json::from_slice::<Entry>(line).is_ok() {
                    bounds.push(offset);
                }
            })?;
            bounds.push(length);
            self.bounds.insert(agent.clone(), bounds);
        }
        Ok(&self.bounds[agent])
    }

    /// A conversation's own entries, from its beginning on.
    fn entries(&mut self, agent: &AgentId, number: usize) -> io::Result<Vec<Entry>> {
        let Some(&[start, end, ..]) = self.bounds(agent)?.get(number..) else { return Ok(Vec::new()) };
        Ok(read((self.open)(agent, start)?.take(end - start))?.0)
    }

    fn conversation(&mut self, agent: &AgentId, number: usize) -> io::Result<Option<Conversation>> {
        let mut header = None;
        // Each conversation's own messages, latest first, with how many messages its heir keeps of it.
        let mut parts = Vec::new();
        // Only a damaged journal has bases that lead in a circle.
        let mut visited = HashSet::new();
        let mut next = Some(Base { agent: agent.clone(), conversation: number, length: usize::MAX });
        while let Some(Base { agent, conversation, length }) = next.take()
            && visited.insert((agent.clone(), conversation))
            && let [Entry::Begin(beginning), own @ ..] = &self.entries(&agent, conversation)?[..]
        {
            header.get_or_insert_with(|| beginning.header.clone());
            parts.push((own.iter().filter_map(Entry::message).cloned().collect::<Vec<_>>(), length));
            next = beginning.base.clone();
            if beginning.cause == Cause::Compaction && !opens_with_summary(own) && conversation > 0 {
                next = Some(Base { agent, conversation: conversation - 1, length: usize::MAX });
            }
        }
        let mut messages = Vec::new();
        for (own, length) in parts.into_iter().rev() {
            messages.extend(own);
            messages.truncate(length);
        }
        Ok(header.map(|header| Conversation { number, header, messages }))
    }
}

/// Whether a compaction's summary was saved. If it was torn off or damaged, the earlier conversation goes on instead.
fn opens_with_summary(entries: &[Entry]) -> bool {
    let first = entries.first().and_then(Entry::message);
    first.is_some_and(|message| message.blocks.iter().any(|block| block.origin == Origin::Summary))
}
