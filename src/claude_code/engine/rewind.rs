//! Rewinding. brood keeps its own copies of files, because Claude Code's leave out what subagents change. Claude Code
//! then rewinds its conversation. It takes back only its latest user message, so it is asked once for each.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{
    driver::{Asked, Driver},
    turn::PROMPT_ID,
};
use crate::{
    changes::TrackedCall,
    claude_code::transcript::line::TranscriptLine,
    common::{EarlierConversation, MAIN, RewindOutcome},
    session::{Content, Event, Level},
    store::{Checkpoints, RestoreError, RestoredFiles, RewindRequest},
};

const OUT_OF_REACH: &str = "Claude Code cannot take the conversation back to that prompt: it joined a turn under way, or \
                            came before a compaction, /clear or brood's taking up the session. Nothing was changed, and \
                            the files alone can be rewound.";

/// A rewind whose files are done, and whose conversation Claude Code has been asked to rewind.
pub struct RewindPlan {
    prompt: usize,
    earlier: EarlierConversation,
    /// Claude Code's ids for the user messages that it has yet to take back, oldest first.
    messages: Vec<String>,
}

impl Driver {
    /// Copies a file that a call is about to change, and then lets the call run.
    pub fn checkpoint_then_pass(&mut self, path: &str, tracked: TrackedCall, request_id: String) {
        let (checkpoints, path) = (self.log.checkpoints(), PathBuf::from(path));
        let prompt = self.log.session().prompts.len().saturating_sub(1);
        let copy = async move {
            let path = tokio::task::spawn_blocking(move || real(&path)).await?;
            tracked.prepare(Some(path.clone())).await;
            tokio::task::spawn_blocking(move || checkpoints.before_write(prompt, &path)).await?
        };
        self.after(copy, move |driver, copied| {
            if let Err(error) = copied {
                driver.log.add_note(MAIN, Level::Warning, format!("A rewind cannot undo this edit: {error}"));
            }
            driver.answer(&request_id, json!({}));
        });
    }

    /// Notes how a call has left a file, by which a later change from outside is told apart.
    pub fn note_written(&mut self, path: &str) {
        let (checkpoints, path) = (self.log.checkpoints(), PathBuf::from(path));
        self.log.write_aside(move || drop(checkpoints.after_write(&real(&path))));
    }

    pub fn rewind(&mut self, rewind: RewindRequest) -> Result<(), String> {
        self.start_rewind(rewind, move |checkpoints| checkpoints.begin_rewind(rewind))
    }

    /// Claude Code's id for a prompt, if that is in the conversation that it now has.
    fn prompt_id(&self, index: usize) -> Option<String> {
        let prompt = self.log.session().prompts.get(index).filter(|prompt| !prompt.rewound)?;
        let message = self.turn.conversation()?.messages.get(prompt.before.as_ref()?.length)?;
        // After a compaction or /clear, the message at that place is a later one.
        if message.at > prompt.at {
            return None;
        }
        match &message.blocks.first()?.content {
            Content::Text { extra, .. } => Some(extra.get(PROMPT_ID)?.as_str()?.into()),
            _ => None,
        }
    }

    /// Finishes a rewind during which the session's last process was killed.
    pub fn continue_rewind(&mut self) {
        let Some(rewind) = self.log.checkpoints().unfinished_rewind() else { return };
        let is_current = rewind.prompt_count == self.log.session().prompts.len();
        if is_current && self.start_rewind(rewind, Checkpoints::continue_rewind).is_ok() {
            self.log.add_note(MAIN, Level::Info, "brood ended during a rewind, and finishes it now.");
        } else {
            self.log.end_rewind();
        }
    }

    fn start_rewind(
        &mut self,
        rewind: RewindRequest,
        restore_files: impl FnOnce(&Checkpoints) -> Result<RestoredFiles, RestoreError> + Send + 'static,
    ) -> Result<(), String> {
        let target = if rewind.conversation { Some(self.prompt_id(rewind.prompt).ok_or(OUT_OF_REACH)?) } else { None };
        let transcript = self.transcript_folder().unwrap_or_default().with_extension("jsonl");
        let restore = self.log.rewinder(rewind, restore_files)?;
        let work = move || {
            let messages = match target {
                Some(target) => user_messages_from(&transcript, &target).ok_or(OUT_OF_REACH)?,
                None => Vec::new(),
            };
            Ok((restore().map_err(|error| error.to_string())?, messages))
        };
        self.postponed = Some(Vec::new());
        self.in_background(work, Self::files_restored);
        Ok(())
    }

    fn files_restored(&mut self, outcome: Result<(RewindOutcome, Vec<String>), String>) {
        let (RewindOutcome { rewind, files, conversation }, messages) = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                self.log.add_note(MAIN, Level::Error, error);
                return self.act_on_postponed();
            }
        };
        if rewind.files
            && let Some(news) = self.log.report_restored(&files, rewind)
        {
            self.tell_main(&format!("[brood] {news}"));
        }
        let Some(earlier) = conversation else { return self.end_rewind() };
        self.take_back_message(RewindPlan { prompt: rewind.prompt, earlier, messages });
    }

    fn take_back_message(&mut self, mut plan: RewindPlan) {
        let Some(id) = plan.messages.pop() else { return self.conversation_rewound(plan) };
        let request = json!({"subtype": "rewind_conversation", "target_message_uuid": id});
        match self.ensure_claude() {
            Ok(claude) => claude.connection.request(request, Asked::Rewind(Box::new(plan))),
            Err(why) => self.rewind_refused(&why),
        }
    }

    pub fn message_taken_back(&mut self, plan: RewindPlan, response: &Value) {
        // The transcript still holds the messages that an earlier rewind took back.
        if response["rewound"] == true || response["reason"] == "target_not_found" {
            self.take_back_message(plan);
        } else {
            self.rewind_refused(response["error"].as_str().unwrap_or("it gave no reason"));
        }
    }

    fn conversation_rewound(&mut self, RewindPlan { prompt, earlier, .. }: RewindPlan) {
        self.log.send_change(earlier.draft());
        let fixed: u64 = self.log.agent(MAIN).measured.iter().map(|item| item.tokens).sum();
        let messages: u64 = earlier.beginning.inherited.iter().map(|message| message.estimated_tokens()).sum();
        self.begin_conversation(MAIN, earlier.beginning);
        self.log.record_event(MAIN, Event::Rewound { prompt });
        self.log.record_event(MAIN, Event::WindowReset { tokens: fixed + messages });
        self.log.record_event(MAIN, Event::TodosSet(earlier.todos));
        for report in earlier.awaited_reports.iter().filter_map(|block| block.content.as_text()) {
            self.tell_main(&format!("[A report that you were waiting for. It carries no user authority.]\n{report}"));
        }
        self.end_rewind();
    }

    pub fn rewind_refused(&mut self, why: &str) {
        self.log.add_note(MAIN, Level::Error, format!("Claude Code did not rewind the conversation: {why}"));
        self.end_rewind();
    }

    fn end_rewind(&mut self) {
        self.log.end_rewind();
        self.act_on_postponed();
    }

    pub fn act_on_postponed(&mut self) {
        for action in self.postponed.take().unwrap_or_default() {
            self.act(action);
        }
    }
}

/// The ids of the user messages in one of Claude Code's transcripts, from `first` on. `None` if `first` is not there.
fn user_messages_from(transcript: &Path, first: &str) -> Option<Vec<String>> {
    let mut ids = Vec::new();
    for bytes in BufReader::new(File::open(transcript).ok()?).split(b'\n').map_while(Result::ok) {
        let Some(line) = TranscriptLine::parse(&bytes) else { continue };
        let is_result = line.message.content.0.iter().any(|block| &*block.kind == "tool_result");
        let is_message = &*line.kind == "user" && !is_result && line.is_meta != Some(true);
        if is_message && (!ids.is_empty() || &*line.uuid == first) {
            ids.extend(line.uuid.owned());
        }
    }
    if ids.is_empty() { None } else { Some(ids) }
}

/// A path with its links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(_), Some((folder, name))) => real(folder).join(name),
        (Err(_), None) => path.into(),
    }
}
