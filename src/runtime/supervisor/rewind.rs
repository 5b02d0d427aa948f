//! Going back: to an earlier prompt, or to an empty conversation.

use futures::FutureExt;
use tokio::sync::oneshot;

use super::{Supervisor, jobs::SupervisorMessage};
use crate::{
    common::{RewindError, RewindOutcome},
    protocol::Action,
    runtime::{MAIN, context::report::notice, hooks::HookEvent},
    session::{Event, Level},
    store::{Checkpoints, RestoreError, RestoredFiles, RewindRequest},
    tools::Seen,
};

/// A rewind whose files are being put back on another thread. Nothing else happens in the session meanwhile.
pub struct RunningRewind {
    outcome: oneshot::Receiver<Result<RewindOutcome, RewindError>>,
    /// What the user has asked for since, to be done once the rewind is over.
    postponed: Vec<Action>,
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
        let preview = self.log.rewind_previewer(prompt);
        self.spawn_blocking(move || match preview() {
            Ok(change) => SupervisorMessage::Change(change),
            Err(why) => SupervisorMessage::Note(Level::Error, why),
        });
    }

    /// Goes back to before a prompt. The files go first, and the conversation follows only if all of them did.
    pub fn rewind(&mut self, rewind: RewindRequest) -> Result<(), String> {
        self.start_rewind(rewind, move |checkpoints| checkpoints.begin_rewind(rewind))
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
        let work = self.log.rewinder(rewind, restore_files)?;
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
            self.log.send_change(earlier.draft());
            self.begin(MAIN, earlier.beginning);
            self.workers[MAIN].seen = Seen::default();
            self.log.record_rewound(rewind.prompt, self.window_fill(MAIN), earlier.todos);
            self.restore_tasks(&earlier.tasks);
            for report in earlier.awaited_reports {
                self.queue_mail(MAIN, report, false);
            }
        }
        if rewind.files {
            self.openings.forget_workspace();
            if let Some(news) = self.log.report_restored(&files, rewind) {
                self.queue_mail(MAIN, notice(&news), false);
            }
        }
        self.log.end_rewind();
    }
}

impl RunningRewind {
    pub fn postpone(&mut self, action: Action) {
        self.postponed.push(action);
    }
}
