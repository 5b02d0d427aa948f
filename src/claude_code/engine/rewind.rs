//! Rewinding. brood keeps its own copies of files, because Claude Code's leave out what subagents change. Claude Code
//! then rewinds its conversation.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    driver::{Asked, Driver},
    turn::PROMPT_ID,
};
use crate::{
    common::{EarlierConversation, MAIN, RewindError, RewindOutcome},
    session::{Block, Content, Event, Level},
    store::{Checkpoints, RestoreError, RestoredFiles, RewindRequest},
};

/// A rewind whose files are done, and whose conversation Claude Code has been asked to rewind.
pub struct RewindPlan {
    prompt: usize,
    earlier: EarlierConversation,
}

impl Driver {
    /// Copies a file that a call is about to change, and then lets the call run.
    pub fn checkpoint_then_pass(&mut self, path: &str, request_id: String) {
        let (checkpoints, path) = (self.log.checkpoints(), PathBuf::from(path));
        let prompt = self.log.session().prompts.len().saturating_sub(1);
        self.in_background(
            move || checkpoints.before_write(prompt, &real(&path)),
            move |driver, copied| {
                if let Err(error) = copied {
                    driver.log.add_note(MAIN, Level::Warning, format!("A rewind cannot undo this edit: {error}"));
                }
                driver.answer(&request_id, json!({}));
            },
        );
    }

    /// Notes how a call has left a file, by which a later change from outside is told apart.
    pub fn note_written(&mut self, path: &str) {
        let (checkpoints, path) = (self.log.checkpoints(), PathBuf::from(path));
        self.log.write_aside(move || drop(checkpoints.after_write(&real(&path))));
    }

    pub fn rewind(&mut self, rewind: RewindRequest) -> Result<(), String> {
        if rewind.conversation && !self.remembers_prompt(rewind.prompt) {
            return Err(
                "Claude Code cannot take the conversation back to that prompt, as it came before a compaction, \
                        /clear, or brood's taking up the session. The files alone can be rewound."
                    .into(),
            );
        }
        self.start_rewind(rewind, move |checkpoints| checkpoints.begin_rewind(rewind))
    }

    /// Whether a prompt is in the conversation that Claude Code now has.
    fn remembers_prompt(&self, index: usize) -> bool {
        let (Some(prompt), Some(conversation)) = (self.log.session().prompts.get(index), self.turn.conversation())
        else {
            return false;
        };
        let typed = prompt.before.as_ref().and_then(|before| conversation.messages.get(before.length));
        let is_that_prompt = typed.is_some_and(|message| message.at <= prompt.at);
        !prompt.rewound
            && is_that_prompt
            && typed.is_some_and(|message| message.blocks.iter().any(|block| id(block).is_some()))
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
        let work = self.log.rewinder(rewind, restore_files)?;
        self.postponed = Some(Vec::new());
        self.in_background(work, Self::files_restored);
        Ok(())
    }

    fn files_restored(&mut self, outcome: Result<RewindOutcome, RewindError>) {
        let RewindOutcome { rewind, files, conversation } = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                self.log.add_note(MAIN, Level::Error, error.to_string());
                return self.act_on_postponed();
            }
        };
        if rewind.files
            && let Some(news) = self.log.report_restored(&files, rewind)
        {
            self.tell_main(&format!("[brood] {news}"));
        }
        let Some(earlier) = conversation else { return self.end_rewind() };
        let request =
            json!({"subtype": "rewind_conversation", "target_message_uuid": earlier.typed.as_ref().and_then(id)});
        match self.ensure_claude() {
            Ok(claude) => {
                claude.connection.request(request, Asked::Rewind(RewindPlan { prompt: rewind.prompt, earlier }))
            }
            Err(why) => self.rewind_refused(&why),
        }
    }

    pub fn conversation_rewound(&mut self, RewindPlan { prompt, earlier }: RewindPlan, response: &Value) {
        if response["rewound"] != true {
            return self.rewind_refused(response["error"].as_str().unwrap_or("it gave no reason"));
        }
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

/// Claude Code's id for a prompt.
fn id(block: &Block) -> Option<&Value> {
    match &block.content {
        Content::Text { extra, .. } => extra.get(PROMPT_ID),
        _ => None,
    }
}

/// A path with its links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(_), Some((folder, name))) => real(folder).join(name),
        (Err(_), None) => path.into(),
    }
}
