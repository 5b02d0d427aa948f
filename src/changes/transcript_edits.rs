//! Changes as the calls in transcripts tell them, for files that no log covers.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use super::{blame::BlamedText, snapshot::Snapshot};
use crate::{
    protocol::{Authors, ChangedFile, FileStatus},
    session::{AgentId, Content, Entry, Message, Millis, ToolUse},
};

/// The edits that succeeded, by the absolute path of their file.
#[derive(Default)]
pub struct TranscriptEdits(BTreeMap<PathBuf, Vec<RecordedEdit>>);

pub struct RecordedEdit {
    at: Millis,
    agent: AgentId,
    /// The text that was replaced, or `None` if the whole file was written.
    old: Option<String>,
    new: String,
    replaces_all: bool,
    creates_file: bool,
}

impl TranscriptEdits {
    pub fn read(&mut self, agent: &AgentId, entries: &[Entry], cwd: &Path) {
        let mut calls = HashMap::new();
        for message in entries.iter().filter_map(Entry::message) {
            for block in &message.blocks {
                match &block.content {
                    Content::ToolUse(call) if matches!(call.name.as_str(), "Write" | "Edit" | "MultiEdit") => {
                        calls.insert(&call.id, call);
                    }
                    Content::ToolResult(result) if !result.is_error => {
                        if let Some(call) = calls.remove(&result.tool_use_id) {
                            let answer = result.content.text();
                            let creates_file = answer.starts_with("File created") || answer.starts_with("Created ");
                            self.add(agent, message, call, creates_file, cwd);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn add(&mut self, agent: &AgentId, result: &Message, call: &ToolUse, creates_file: bool, cwd: &Path) {
        let Some(path) = call.input["file_path"].as_str() else { return };
        let edits = self.0.entry(cwd.join(path)).or_default();
        let mut add = |old, new, replaces_all| {
            edits.push(RecordedEdit { at: result.at, agent: agent.clone(), old, new, replaces_all, creates_file });
        };
        // Only its patch tells what a Write replaced.
        if let Some(patch) = result.patch.as_ref().filter(|_| call.name == "Write") {
            for hunk in patch.split("\n@@") {
                let side = |sign| {
                    let lines = hunk.lines().skip(1).filter_map(|line| line.strip_prefix([sign, ' ']));
                    lines.collect::<Vec<_>>().join("\n")
                };
                add(Some(side('-')).filter(|old| !old.is_empty()), side('+'), false);
            }
            return;
        }
        for edit in call.input["edits"].as_array().map_or(std::slice::from_ref(&call.input), Vec::as_slice) {
            let old = edit["old_string"].as_str().filter(|old| !old.is_empty());
            let new = edit["new_string"].as_str().or(edit["content"].as_str()).unwrap_or_default();
            add(old.map(String::from), new.into(), edit["replace_all"] == true);
        }
    }

    pub fn into_files(self) -> impl Iterator<Item = (PathBuf, Vec<RecordedEdit>)> {
        self.0.into_iter()
    }
}

/// The diff of one file's edits, of which only those by agents that `counts` accepts are shown.
pub fn compare(path: &Path, mut edits: Vec<RecordedEdit>, counts: impl Fn(&AgentId) -> bool) -> Option<ChangedFile> {
    edits.sort_by_key(|edit| edit.at);
    let mut whole = original(path, &edits).map(|text| BlamedText::new(&text));
    // An edit whose place in the file is unknown stands alone.
    let mut excerpts = Vec::new();
    let mut file = ChangedFile { is_compared: true, ..ChangedFile::default() };
    for edit in &edits {
        let authors = if counts(&edit.agent) { Some(Authors::one(edit.agent.clone())) } else { None };
        if let Some(authors) = &authors {
            if edit.creates_file && file.authors.agents.is_empty() {
                file.status = FileStatus::Added;
            }
            file.authors.add(authors);
        }
        let Some(old) = &edit.old else {
            whole.get_or_insert_with(|| BlamedText::new("")).change(&edit.new, authors.as_ref());
            continue;
        };
        let mut texts = whole.iter_mut().chain(&mut excerpts).map(|blamed| (blamed.text(), blamed));
        if let Some((text, blamed)) = texts.find(|(text, _)| text.contains(old)) {
            let count = if edit.replaces_all { usize::MAX } else { 1 };
            blamed.change(&text.replacen(old, &edit.new, count), authors.as_ref());
        } else {
            let as_lines = |text: &str| text.lines().flat_map(|line| [line, "\n"]).collect::<String>();
            let mut excerpt = BlamedText::new(&as_lines(old));
            excerpt.change(&as_lines(&edit.new), authors.as_ref());
            excerpts.push(excerpt);
        }
    }
    file.hunks.extend(excerpts.iter().flat_map(|excerpt| excerpt.hunks(false)));
    file.hunks.extend(whole.iter().flat_map(|whole| whole.hunks(true)));
    if file.hunks.is_empty() && file.status != FileStatus::Added { None } else { Some(file) }
}

/// The file before the edits, if undoing each of them on the file as it is now leaves no doubt.
fn original(path: &Path, edits: &[RecordedEdit]) -> Option<String> {
    let mut text = Snapshot::take(path).text?.replace("\r\n", "\n");
    for edit in edits.iter().rev() {
        let old = edit.old.as_ref()?;
        if edit.new.is_empty() || text.matches(&edit.new).count() != 1 {
            return None;
        }
        text = text.replacen(&edit.new, old, 1);
    }
    Some(text)
}
