//! Rewinding the files and the conversation.
//!
//! For the conversation, Claude Code is started again and told to resume at the line before the prompt. Its transcript
//! shows that only once it has written a further message, so until then every new process must be told the same.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use super::{driver::Driver, turn::PROMPT_ID};
use crate::{
    claude_code::transcript::line::TranscriptLine,
    common::{EarlierConversation, MAIN, RewindOutcome},
    session::{Content, Event, Level, SessionId},
    store::{Checkpoints, RestoreError, RestoredFiles, RewindRequest},
};

const OUT_OF_REACH: &str = "Claude Code cannot take the conversation back to that prompt: it joined a turn under way, or \
                            came before a compaction, /clear or brood's taking up the session. Nothing was changed, and \
                            the files alone can be rewound.";

/// Where a prompt stands in the conversation that Claude Code would resume.
#[derive(Debug, PartialEq)]
enum PromptPlace {
    First,
    /// The id of the transcript's line before it.
    After(String),
}

impl Driver {
    pub fn rewind(&mut self, rewind: RewindRequest) -> Result<(), String> {
        self.start_rewind(rewind, move |checkpoints| checkpoints.begin_rewind(rewind))
    }

    /// Claude Code's id for a prompt, if that is in the conversation that it now has.
    fn prompt_id(&self, index: usize) -> Option<String> {
        let prompt = self.log.session().prompts.get(index).filter(|prompt| !prompt.rewound)?;
        let message = self.conversation.as_ref()?.messages.get(prompt.before.as_ref()?.length)?;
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
        let Some(rewind) = self.log.interrupted_rewind() else { return };
        let started = self.start_rewind(rewind, Checkpoints::continue_rewind);
        self.log.note_continued_rewind(started.is_ok());
    }

    fn start_rewind(
        &mut self,
        rewind: RewindRequest,
        restore_files: impl FnOnce(&Checkpoints) -> Result<RestoredFiles, RestoreError> + Send + 'static,
    ) -> Result<(), String> {
        let restore = self.log.rewinder(rewind, restore_files)?;
        let mut prompt_id = None;
        if rewind.conversation {
            if self.claude.as_ref().is_some_and(|claude| !claude.commands.is_empty()) {
                return Err("Claude Code must start again for that, so end its background commands first.".into());
            }
            prompt_id = Some(self.prompt_id(rewind.prompt).ok_or(OUT_OF_REACH)?);
        }
        let transcript = self.transcript_path();
        let work = move || {
            let mut target = None;
            if let Some(id) = prompt_id {
                target = Some((place_of(&transcript, &id).ok_or(OUT_OF_REACH)?, id));
            }
            Ok((restore().map_err(|error| error.to_string())?, target))
        };
        self.postponed = Some(Vec::new());
        self.in_background(work, |driver, outcome: Result<_, String>| {
            match outcome {
                Ok((outcome, target)) => driver.conclude_rewind(outcome, target),
                Err(error) => driver.log.add_note(MAIN, Level::Error, error),
            }
            driver.act_on_postponed();
        });
        Ok(())
    }

    /// `target` is the prompt's place and Claude Code's id for it, if the conversation goes back too.
    fn conclude_rewind(&mut self, outcome: RewindOutcome, target: Option<(PromptPlace, String)>) {
        let RewindOutcome { rewind, files, conversation } = outcome;
        if let (Some(earlier), Some((place, id))) = (conversation, target) {
            self.end_claude();
            match place {
                // Claude Code cannot resume an empty conversation, so it begins one under a new id.
                PromptPlace::First => self.link(SessionId::new(uuid::Uuid::new_v4().to_string())),
                PromptPlace::After(_) => self.log.record_event(MAIN, Event::RewindPending(Some(id))),
            }
            self.return_to(rewind.prompt, earlier);
        }
        if rewind.files
            && let Some(news) = self.log.report_restored(&files, rewind)
        {
            self.tell_main(&format!("[brood] {news}"));
        }
        self.log.end_rewind();
    }

    fn return_to(&mut self, prompt: usize, earlier: EarlierConversation) {
        self.log.send_change(earlier.draft());
        let messages: u64 = earlier.beginning.inherited.iter().map(|message| message.estimated_tokens()).sum();
        self.begin_conversation(MAIN, earlier.beginning);
        self.log.record_rewound(prompt, self.measured_tokens(MAIN) + messages, earlier.todos);
        self.start_early();
        for report in earlier.awaited_reports.iter().filter_map(|block| block.content.as_text()) {
            self.tell_main(&format!("[A report that you were waiting for. It carries no user authority.]\n{report}"));
        }
    }

    /// The line of its transcript at which a new process must resume, if that is not the last.
    pub fn resume_point(&mut self) -> Option<String> {
        let prompt = self.log.session().pending_rewind.as_ref()?;
        if let Some(PromptPlace::After(line)) = place_of(&self.transcript_path(), prompt) {
            return Some(line);
        }
        self.log.record_event(MAIN, Event::RewindPending(None));
        None
    }

    fn transcript_path(&self) -> PathBuf {
        self.transcript_folder().unwrap_or_default().with_extension("jsonl")
    }

    fn act_on_postponed(&mut self) {
        for action in self.postponed.take().unwrap_or_default() {
            self.act(action);
        }
    }
}

/// Finds a prompt in one of Claude Code's transcripts, in which each line names the one before it.
///
/// `None` unless the latest message follows from the prompt. It does not after a rewind or a compaction.
fn place_of(transcript: &Path, prompt: &str) -> Option<PromptPlace> {
    let mut place = None;
    let mut followers = HashSet::new();
    let mut latest_follows = false;
    for bytes in BufReader::new(File::open(transcript).ok()?).split(b'\n').map_while(Result::ok) {
        let Some(line) = TranscriptLine::parse(&bytes).filter(|line| !line.uuid.is_empty()) else { continue };
        let is_prompt = &*line.uuid == prompt;
        if is_prompt {
            place = Some(line.parent_uuid.owned().map_or(PromptPlace::First, PromptPlace::After));
        }
        let follows = is_prompt || followers.contains(&*line.parent_uuid);
        if follows {
            followers.insert(line.uuid.to_string());
        }
        if matches!(&*line.kind, "user" | "assistant") {
            latest_follows = follows;
        }
    }
    if latest_follows { place } else { None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_prompt_has_a_place_only_while_the_latest_message_follows_from_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut text = String::new();
        let mut add = |kind: &str, id: &str, parent: Option<&str>| {
            text += &format!("{}\n", json!({"type": kind, "uuid": id, "parentUuid": parent}));
            std::fs::write(file.path(), &text).unwrap();
        };
        let places = || ["one", "two"].map(|prompt| place_of(file.path(), prompt));
        add("user", "one", None);
        add("attachment", "date", Some("one"));
        add("user", "two", Some("date"));
        add("assistant", "reply", Some("two"));
        assert_eq!(places(), [Some(PromptPlace::First), Some(PromptPlace::After("date".into()))]);
        add("user", "instead", Some("date"));
        assert_eq!(places(), [Some(PromptPlace::First), None]);
        add("system", "compaction", None);
        add("user", "summary", Some("compaction"));
        assert_eq!(places(), [None, None]);
    }
}
