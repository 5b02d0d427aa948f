//! Going back: to an earlier prompt, or to an empty conversation.

use std::io;

use futures::FutureExt;
use serde_json::json;
use tokio::sync::oneshot;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    permissions,
    protocol::{Action, Change, RewindPreview},
    runtime::{MAIN, context::report::notice, hooks::HookEvent},
    session::{
        Base, Beginning, Block, Cause, Content, Conversation, Entry, Event, Level, Origin, Record, Session, Todo,
        format,
    },
    store::{Checkpoints, RestoreError, RestoredFiles, RewindRequest},
    tools::Seen,
};

/// A rewind whose files are being put back on another thread. Nothing else happens in the session meanwhile.
pub struct RunningRewind {
    outcome: oneshot::Receiver<Result<RewindOutcome, RewindError>>,
    /// What the user has asked for since, to be done once the rewind is over.
    postponed: Vec<Action>,
}

struct RewindOutcome {
    rewind: RewindRequest,
    files: RestoredFiles,
    conversation: Option<EarlierConversation>,
}

/// The main conversation as it was before a prompt.
struct EarlierConversation {
    beginning: Beginning,
    todos: Vec<Todo>,
    awaited_reports: Vec<Block>,
    /// The text of the prompt, which goes back to the draft.
    typed: String,
}

#[derive(Debug, thiserror::Error)]
enum RewindError {
    #[error("Nothing was rewound, as the session's files cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("Nothing was rewound, as that part of the transcript is missing.")]
    Missing,
    #[error(transparent)]
    Files(#[from] RestoreError),
}

impl Supervisor {
    pub fn clear(&mut self) -> Result<(), String> {
        if self.workers[MAIN].run.is_in_turn() {
            return Err("Interrupt the turn with Esc first.".into());
        }
        self.read_mail(MAIN);
        let main = &mut self.workers[MAIN];
        if main.conversation.take().is_some() {
            main.seen = Seen::default();
            main.run.prepared = false;
            main.run.announced_plan_mode = None;
            self.record_event(MAIN, Event::WindowReset { tokens: 0 });
            self.record_event(MAIN, Event::TodosSet(Vec::new()));
            let hooks = self.hooks(MAIN).unnamed();
            tokio::spawn(async move { hooks.run(HookEvent::SessionEnd { reason: "clear" }).await });
            self.run_session_start_hook("clear");
            self.start_run(MAIN);
        }
        Ok(())
    }

    pub fn preview_rewind(&mut self, prompt: usize) {
        let read_records = self.log.records_reader();
        let checkpoints = self.log.checkpoints();
        let mailbox = self.mailbox.clone();
        tokio::task::spawn_blocking(move || {
            let message = match read_records() {
                Ok(records) => {
                    let commands = changing_commands(split_at_prompt(&records, prompt).1);
                    let preview = RewindPreview { prompt, files: checkpoints.preview(prompt), commands };
                    SupervisorMessage::Change(Change::RewindPreview(preview))
                }
                Err(error) => SupervisorMessage::Note(Level::Error, format!("Cannot read the journal: {error}")),
            };
            let _ = mailbox.send(message);
        });
    }

    /// Goes back to before a prompt. The files go first, and the conversation follows only if all of them did.
    pub fn rewind(&mut self, prompt: usize, conversation: bool, files: bool, overwrite: bool) -> Result<(), String> {
        if self.log.session().at_work().len() > 0 {
            return Err("Agents are at work; stop them or wait before you rewind.".into());
        }
        let rewind =
            RewindRequest { prompt, prompt_count: self.log.session().prompts.len(), conversation, files, overwrite };
        self.start_rewind(rewind, move |checkpoints| checkpoints.begin_rewind(rewind))
    }

    /// Finishes a rewind during which the session's last process was killed.
    pub fn continue_rewind(&mut self) {
        let checkpoints = self.log.checkpoints();
        let Some(rewind) = checkpoints.unfinished_rewind() else { return };
        let is_current = rewind.prompt_count == self.log.session().prompts.len();
        if is_current && self.start_rewind(rewind, Checkpoints::continue_rewind).is_ok() {
            self.add_note(MAIN, Level::Info, "brood ended during a rewind, and finishes it now.");
        } else {
            self.log.end_rewind();
        }
    }

    fn start_rewind(
        &mut self,
        rewind: RewindRequest,
        restore_files: impl FnOnce(&Checkpoints) -> Result<RestoredFiles, RestoreError> + Send + 'static,
    ) -> Result<(), String> {
        let base = self.log.session().prompts.get(rewind.prompt).and_then(|prompt| prompt.before.clone());
        let base = base.ok_or("There is no checkpoint at that prompt.")?;
        let read_records = self.log.records_reader();
        let read_entries = self.log.transcript_reader(&base.agent);
        let checkpoints = self.log.checkpoints();
        let work = move || {
            // Whatever can fail for the conversation is done before any file changes.
            let mut conversation = None;
            if rewind.conversation {
                conversation =
                    Some(EarlierConversation::find(&read_records()?, &read_entries()?, rewind.prompt, base)?);
            }
            Ok(RewindOutcome { rewind, files: restore_files(&checkpoints)?, conversation })
        };
        let (sender, outcome) = oneshot::channel();
        let task = tokio::task::spawn_blocking(move || drop(sender.send(work())));
        self.spawn_session_task(task.map(|_| SupervisorMessage::RewindEnded));
        self.running_rewind = Some(RunningRewind { outcome, postponed: Vec::new() });
        Ok(())
    }

    /// Takes the outcome of the running rewind, and then does what was postponed for it.
    pub fn rewind_ended(&mut self) {
        let Some(RunningRewind { mut outcome, postponed }) = self.running_rewind.take() else { return };
        self.conclude_rewind(outcome.try_recv().ok());
        self.due.insert(MAIN);
        for action in postponed {
            self.act(action);
        }
    }

    pub(super) async fn await_rewind(&mut self) {
        if let Some(running) = self.running_rewind.take() {
            self.conclude_rewind(running.outcome.await.ok());
        }
    }

    /// There is no outcome if the rewind's thread panicked.
    fn conclude_rewind(&mut self, outcome: Option<Result<RewindOutcome, RewindError>>) {
        let RewindOutcome { rewind, files, conversation } = match outcome {
            Some(Ok(outcome)) => outcome,
            Some(Err(error)) => return self.add_note(MAIN, Level::Error, error.to_string()),
            None => return self.add_note(MAIN, Level::Error, "The rewind failed inside brood; a resume finishes it."),
        };
        if let Some(earlier) = conversation {
            self.begin(MAIN, earlier.beginning);
            self.workers[MAIN].seen = Seen::default();
            self.record_event(MAIN, Event::Rewound { prompt: rewind.prompt });
            self.record_event(MAIN, Event::WindowReset { tokens: self.window_fill(MAIN) });
            self.record_event(MAIN, Event::TodosSet(earlier.todos));
            for report in earlier.awaited_reports {
                self.queue_mail(MAIN, report, false);
            }
            self.log.send_change(Change::Draft(earlier.typed));
        }
        if rewind.files {
            self.report_restored(&files, rewind);
        }
        self.log.end_rewind();
    }

    fn report_restored(&mut self, files: &RestoredFiles, rewind: RewindRequest) {
        let list = |paths: &[String]| {
            paths.iter().map(|path| format::path(path, &self.log.session().info.cwd)).collect::<Vec<_>>().join(", ")
        };
        let restored = list(&files.restored);
        let skipped = list(&files.skipped);
        self.openings.forget_workspace();
        let count = format::count(files.restored.len(), "file");
        self.add_note(MAIN, Level::Info, format!("Restored {count}. {restored}").trim_end());
        if !skipped.is_empty() {
            self.add_note(MAIN, Level::Warning, format!("Left alone, as they were changed outside brood: {skipped}"));
        }
        // A model whose conversation stays still remembers the changes that were undone.
        if !rewind.conversation && !restored.is_empty() {
            let text = format!("The user put these files back as they were earlier: {restored}");
            self.queue_mail(MAIN, notice(&text), false);
        }
    }
}

impl RunningRewind {
    pub fn postpone(&mut self, action: Action) {
        self.postponed.push(action);
    }
}

impl EarlierConversation {
    fn find(records: &[Record], entries: &[Entry], prompt: usize, base: Base) -> Result<Self, RewindError> {
        let past = Session::fold(split_at_prompt(records, prompt).0);
        let Conversation { header, mut messages, .. } =
            Conversation::nth(entries, base.conversation).ok_or(RewindError::Missing)?;
        let later = messages.split_off(base.length.min(messages.len()));
        let typed = later.iter().flat_map(|message| &message.blocks).find(|block| block.origin == Origin::User);
        Ok(Self {
            beginning: Beginning { cause: Cause::Rewind, header, base: Some(base), inherited: messages },
            todos: past.main().todos.clone(),
            awaited_reports: awaited_reports(&past, entries),
            typed: typed.and_then(|block| block.content.as_text()).unwrap_or_default().into(),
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
