//! A session's one task: it takes messages, moves the agents on, and saves.

mod actions;
mod grants;
pub mod jobs;
mod open;
pub mod reconfigure;
mod recording;
mod recovery;
pub mod rewind;
mod sandbox;
mod save_agent;
mod status_line;
mod trust;
mod worktrees;

use std::{
    collections::{BTreeSet, HashMap},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
};

use super::{
    MAIN,
    agent::{
        slots::Slots,
        waits::Waits,
        worker::{Delay, Worker},
    },
    calls::approvals::Approvals,
    clients::ModelAccess,
    context::initial::SharedOpenings,
    hooks::SessionStartHook,
    live_config::LiveConfig,
    open::Services,
    supervisor::{
        jobs::{JobEvent, SupervisorMessage, panic_message},
        reconfigure::SessionServices,
    },
    team::Team,
};
use crate::{
    common::now,
    model::RequestProgress,
    protocol::{Action, Change, socket::SessionSummary},
    session::Record,
    store::SessionLog,
};

/// How many messages are handled before the agents move on and the journal is written.
const BATCH: usize = 512;
/// An agent that is advanced this often with no message in between is going in circles.
const MOST_STEPS: usize = 1_000;

/// The state of one session on the `api` engine. Each part with private fields keeps a rule of its own.
pub struct Supervisor {
    pub log: SessionLog,
    pub config: LiveConfig,
    pub slots: Slots,
    pub waits: Waits,
    pub approvals: Approvals,
    pub team: Team,
    /// One for each of the session's agents, in the same order.
    pub workers: Vec<Worker>,
    /// The agents that may be able to move on.
    pub due: BTreeSet<usize>,
    pub models: ModelAccess,
    pub services: Arc<Services>,
    pub session_services: SessionServices,
    pub sandbox: sandbox::SessionSandbox,
    pub openings: SharedOpenings,
    pub session_start: SessionStartHook,
    pub mailbox: UnboundedSender<SupervisorMessage>,
    /// Actions that need a main conversation, while the first is being begun.
    pub deferred: Vec<Action>,
    /// Whether work has been asked for since `Change::Settled` was last sent.
    pub unsettled: bool,
    pub running_rewind: Option<rewind::RunningRewind>,
    worktree_cleanup: Option<worktrees::WorktreeCleanup>,
}

impl Supervisor {
    pub fn new(
        log: SessionLog,
        config: LiveConfig,
        models: ModelAccess,
        services: Arc<Services>,
        mailbox: UnboundedSender<SupervisorMessage>,
    ) -> Self {
        Self {
            log,
            slots: Slots::new(config.loaded().concurrency()),
            config,
            waits: Waits::default(),
            approvals: Approvals::new(now()),
            team: Team::default(),
            workers: Vec::new(),
            due: BTreeSet::new(),
            models,
            services,
            session_services: SessionServices::default(),
            sandbox: Default::default(),
            openings: SharedOpenings::default(),
            session_start: SessionStartHook::default(),
            mailbox,
            deferred: Vec::new(),
            unsettled: false,
            running_rewind: None,
            worktree_cleanup: None,
        }
    }

    /// Runs until shutdown, and returns the session's summary unless it is one that is never saved.
    pub async fn run(mut self, mut messages: UnboundedReceiver<SupervisorMessage>) -> Option<SessionSummary> {
        // A limit on file size would end the process. With this handler it fails the write, as a full disk does.
        let _ = signal(SignalKind::from_raw(crate::process::Signal::XFSZ.as_raw()));
        let mut batch = Vec::new();
        loop {
            self.catch_up();
            tokio::select! {
                action = self.log.serve() => batch.extend(action.map(SupervisorMessage::Action)),
                _ = messages.recv_many(&mut batch, BATCH) => {}
            }
            for message in batch.drain(..) {
                if matches!(message, SupervisorMessage::Shutdown) {
                    return self.close().await;
                }
                self.handle(message);
            }
        }
    }

    fn handle(&mut self, message: SupervisorMessage) {
        match message {
            SupervisorMessage::Action(action) => self.act(action),
            SupervisorMessage::Job { index, epoch, event } if epoch == self.workers[index].epoch => {
                self.contain(index, |supervisor| supervisor.handle_job_event(index, event))
            }
            SupervisorMessage::Job { .. } | SupervisorMessage::Shutdown => {}
            SupervisorMessage::Cleaned(cleaned) => self.conclude_all(cleaned),
            SupervisorMessage::ShellPrinted { index, id, text } => self.shell_printed(index, id, text),
            SupervisorMessage::ShellEnded { index, id, block } => self.shell_ended(index, &id, block),
            SupervisorMessage::RewindEnded => self.rewind_ended(),
            SupervisorMessage::WorktreesCleaned => self.worktrees_cleaned(),
            SupervisorMessage::WorktreeSettled(settlement) => self.worktree_settled(*settlement),
            SupervisorMessage::Trusted(loaded) => self.trust_saved(loaded),
            SupervisorMessage::Toast(level, text) => self.log.show_toast(level, text),
            SupervisorMessage::OpeningRead(prepared) => self.send_opening(&prepared),
            SupervisorMessage::ConfigChanged => self.reload(),
            SupervisorMessage::Reloaded(loaded) => self.adopt(*loaded),
            SupervisorMessage::ServersChanged => self.send_catalog(),
            SupervisorMessage::Change(change) => self.log.send_change(change),
            SupervisorMessage::Note(level, text) => self.add_note(MAIN, level, text),
        }
    }

    /// A panic in one agent's step fails that agent, and not the session.
    fn contain(&mut self, index: usize, step: impl FnOnce(&mut Self)) {
        if let Err(panic) = std::panic::catch_unwind(AssertUnwindSafe(|| step(self))) {
            self.crash(index, &panic_message(&*panic));
        }
    }

    fn handle_job_event(&mut self, index: usize, event: JobEvent) {
        match event {
            JobEvent::Progress(RequestProgress::Delta(delta)) => return self.stream(index, delta),
            JobEvent::Progress(progress) => self.request_progressed(index, progress),
            JobEvent::Loaded(history) => self.history_loaded(index, history),
            JobEvent::Slow(wait) => self.note_slow_step(index, wait),
            JobEvent::Prepared(prepared) => self.prepared(index, prepared),
            JobEvent::Replied(reply) => self.replied(index, reply),
            JobEvent::Call { id, event } => self.call_progressed(index, &id, *event),
            JobEvent::StopHookRan(outcome) => self.stop_hook_ran(index, outcome),
            JobEvent::Gathered => self.workers[index].run.gathering = Delay::Over,
            JobEvent::ShellWaitOver => self.workers[index].run.shell_wait = Delay::Over,
            JobEvent::Panicked(message) => self.crash(index, &message),
        }
        self.due.insert(index);
    }

    /// Advances the agents that are due, and saves. Jobs start only once this task yields, so the journal is normally
    /// on disk before a job acts on what it records.
    fn catch_up(&mut self) {
        let mut steps = HashMap::new();
        while let Some(index) = self.due.pop_first() {
            let taken = steps.entry(index).or_insert(0);
            *taken += 1;
            match (*taken).cmp(&(MOST_STEPS + self.workers.len())) {
                std::cmp::Ordering::Less => self.contain(index, |supervisor| supervisor.advance(index)),
                std::cmp::Ordering::Equal => self.crash(index, "the agent went in circles without getting anywhere"),
                std::cmp::Ordering::Greater => {}
            }
        }
        self.record_ended_commands();
        self.log.save();
        if self.unsettled && self.log.session().at_work().len() == 0 {
            self.unsettled = false;
            self.log.send_change(Change::Settled);
        }
    }

    async fn close(mut self) -> Option<SessionSummary> {
        self.finish_file_work().await;
        for index in 0..self.workers.len() {
            self.workers[index].drop_jobs();
            self.workers[index].shells.clear();
            self.keep_draft(index);
            self.read_mail(index);
        }
        self.leave_worktrees().await;
        for Record { agent, event, .. } in self.log.session().abandonment() {
            self.log.record(Record { at: now(), agent, event });
        }
        let summary = self.log.finish().await;
        self.run_session_end_hook().await;
        summary
    }
}
