//! Going back to an earlier prompt: the preview, the files, and the conversation as it was.

use std::io;

use serde_json::json;

use super::MAIN;
use crate::{
    permissions,
    protocol::{Change, RewindPreview},
    session::{
        Base, Beginning, Block, Cause, Content, Conversation, Entry, Event, Level, Origin, Record, Session, TaskList,
        Todo, format,
    },
    store::{Checkpoints, RestoreError, RestoredFiles, RewindRequest, SessionLog},
};

pub struct RewindOutcome {
    pub rewind: RewindRequest,
    pub files: RestoredFiles,
    pub conversation: Option<EarlierConversation>,
}

/// The main conversation as it was before a prompt.
pub struct EarlierConversation {
    pub beginning: Beginning,
    pub todos: Vec<Todo>,
    pub tasks: TaskList,
    pub awaited_reports: Vec<Block>,
    /// The prompt, which goes back to the draft.
    pub typed: Option<Block>,
}

#[derive(Debug, thiserror::Error)]
pub enum RewindError {
    #[error("Nothing was rewound, as the session's files cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("Nothing was rewound, as that part of the transcript is missing.")]
    Missing,
    #[error(transparent)]
    Files(#[from] RestoreError),
}

impl SessionLog {
    /// A function for another thread, which works out what a rewind to this prompt would do.
    pub fn rewind_previewer(&mut self, prompt: usize) -> impl FnOnce() -> Result<Change, String> + Send + use<> {
        let read_records = self.records_reader();
        let checkpoints = self.checkpoints();
        move || {
            let records = read_records().map_err(|error| format!("Cannot read the journal: {error}"))?;
            let commands = changing_commands(split_at_prompt(&records, prompt).1);
            Ok(Change::RewindPreview(RewindPreview { prompt, files: checkpoints.preview(prompt), commands }))
        }
    }

    /// A function for another thread, which finds the earlier conversation and puts the files back.
    pub fn rewinder<F>(
        &mut self,
        rewind: RewindRequest,
        restore_files: F,
    ) -> Result<impl FnOnce() -> Result<RewindOutcome, RewindError> + Send + use<F>, String>
    where
        F: FnOnce(&Checkpoints) -> Result<RestoredFiles, RestoreError> + Send,
    {
        if self.session().at_work().len() > 0 {
            return Err("Agents are at work; stop them or wait before you rewind.".into());
        }
        let base = self.session().prompts.get(rewind.prompt).and_then(|prompt| prompt.before.clone());
        let base = base.ok_or("There is no checkpoint at that prompt.")?;
        let read_records = self.records_reader();
        let read_entries = self.transcript_reader(&base.agent);
        let checkpoints = self.checkpoints();
        Ok(move || {
            // Whatever can fail for the conversation is done before any file changes.
            let mut conversation = None;
            if rewind.conversation {
                conversation =
                    Some(EarlierConversation::find(&read_records()?, &read_entries()?, rewind.prompt, base)?);
            }
            Ok(RewindOutcome { rewind, files: restore_files(&checkpoints)?, conversation })
        })
    }

    /// The rewind during which the session's last process was killed, unless the session has moved on since.
    pub fn interrupted_rewind(&mut self) -> Option<RewindRequest> {
        let rewind = self.checkpoints().unfinished_rewind()?;
        if rewind.prompt_count != self.session().prompts.len() {
            self.end_rewind();
            return None;
        }
        Some(rewind)
    }

    /// Tells the user that an interrupted rewind is being finished, or else drops its plan.
    pub fn note_continued_rewind(&mut self, has_started: bool) {
        if has_started {
            self.add_note(MAIN, Level::Info, "brood ended during a rewind, and finishes it now.");
        } else {
            self.end_rewind();
        }
    }

    /// Records that the main conversation is back before a prompt, with `tokens` in its window.
    pub fn record_rewound(&mut self, prompt: usize, tokens: u64, todos: Vec<Todo>) {
        self.record_event(MAIN, Event::Rewound { prompt });
        self.record_event(MAIN, Event::WindowReset { tokens });
        self.record_event(MAIN, Event::TodosSet(todos));
    }

    /// Tells the user which files were put back. Returns what to tell a model that still remembers changing them.
    pub fn report_restored(&mut self, files: &RestoredFiles, rewind: RewindRequest) -> Option<String> {
        let list = |paths: &[String]| {
            paths.iter().map(|path| format::path(path, &self.session().info.cwd)).collect::<Vec<_>>().join(", ")
        };
        let restored = list(&files.restored);
        let skipped = list(&files.skipped);
        let count = format::count(files.restored.len(), "file");
        self.add_note(MAIN, Level::Info, format!("Restored {count}. {restored}").trim_end());
        if !skipped.is_empty() {
            self.add_note(MAIN, Level::Warning, format!("Left alone, as they were changed outside brood: {skipped}"));
        }
        if rewind.conversation || restored.is_empty() {
            return None;
        }
        Some(format!("The user put these files back as they were earlier: {restored}"))
    }
}

impl EarlierConversation {
    pub fn draft(&self) -> Change {
        Change::Draft(self.typed.as_ref().and_then(|block| block.content.as_text()).unwrap_or_default().into())
    }

    fn find(records: &[Record], entries: &[Entry], prompt: usize, base: Base) -> Result<Self, RewindError> {
        let past = Session::fold(split_at_prompt(records, prompt).0);
        let Conversation { header, mut messages, .. } =
            Conversation::nth(entries, base.conversation).ok_or(RewindError::Missing)?;
        let later = messages.split_off(base.length.min(messages.len()));
        let typed = later.iter().flat_map(|message| &message.blocks).find(|block| block.origin == Origin::User);
        Ok(Self {
            beginning: Beginning { cause: Cause::Rewind, header, base: Some(base), inherited: messages },
            todos: past.main().todos.clone(),
            tasks: past.tasks.clone(),
            awaited_reports: awaited_reports(&past, entries),
            typed: typed.cloned(),
        })
    }
}

/// The records before a prompt, and the rest.
fn split_at_prompt(records: &[Record], prompt: usize) -> (&[Record], &[Record]) {
    let is_prompt = |record: &Record| record.agent.is_main() && matches!(record.event, Event::Prompted { .. });
    let index = (0..records.len()).filter(|&index| is_prompt(&records[index])).nth(prompt);
    records.split_at(index.unwrap_or(records.len()))
}

/// The shell commands among these records that may have changed something, which no rewind undoes.
fn changing_commands(records: &[Record]) -> Vec<String> {
    let calls = records.iter().filter_map(|record| match &record.event {
        Event::Called(call) if call.tool == "Bash" => Some(call.subject.clone()),
        _ => None,
    });
    calls.filter(|command| !permissions::is_read_only("Bash", &json!({"command": command}))).collect()
}

/// The reports that were still to come at the time of `past`. The model would otherwise wait for them for ever.
fn awaited_reports(past: &Session, entries: &[Entry]) -> Vec<Block> {
    let blocks = entries.iter().filter_map(Entry::message).flat_map(|message| &message.blocks);
    let again = |block: &Block| {
        let (Origin::Report { agent, run }, Content::Text { text, .. }) = (&block.origin, &block.content) else {
            return None;
        };
        let was_awaited = past.agent(agent)?.unreported_runs().any(|open| open == *run);
        if was_awaited { Some(Block::text(Origin::Peer { from: agent.clone() }, text)) } else { None }
    };
    blocks.filter_map(again).collect()
}
