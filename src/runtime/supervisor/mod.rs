//! A session's one task: its mailbox, its jobs, and the way out for everything that happens.

mod actions;
pub mod jobs;
mod open;
pub mod reconfigure;
mod recording;
mod recovery;
pub mod rewind;
mod save_agent;
mod status_line;
mod worktrees;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    agent::{
        prepare::SessionStartHook,
        worker::{Delay, Worker},
    },
    context::initial::SharedOpenings,
    host::{Closed, Options, Services},
    loaded_config::LoadedConfig,
    now,
    supervisor::{
        jobs::{JobEvent, SupervisorMessage, panic_message},
        reconfigure::SessionServices,
    },
};
use crate::{
    model::{Client, Progress},
    permissions::Policy,
    protocol::{Action, Change, Update},
    session::{Delta, Entry, Event, Level, Record, Session, SessionId},
    store::Journal,
};

/// Deltas are merged and sent this often, so that the screen wakes once a frame and not once a word.
pub const FRAME: Duration = Duration::from_millis(40);
/// Signals taken before the agents move on and the journal is written.
const BATCH: usize = 512;
/// How often an idle session that could not be saved tries again.
const SAVE_RETRY: Duration = Duration::from_secs(2);

pub struct Supervisor {
    pub id: SessionId,
    pub session: Session,
    pub journal: Journal,
    pub services: Arc<Services>,
    pub options: Options,
    pub client: Client,
    pub setup: Arc<LoadedConfig>,
    pub policy: Arc<Policy>,
    pub session_services: SessionServices,
    pub openings: SharedOpenings,
    pub session_start: Option<SessionStartHook>,
    pub mailbox: UnboundedSender<SupervisorMessage>,
    /// One for each of `session.agents`.
    pub workers: Vec<Worker>,
    /// The agents that may be able to move on.
    pub due: BTreeSet<usize>,
    pub free_slots: usize,
    pub slot_queue: VecDeque<usize>,
    /// The agent and call behind each open question, but for the question of trust.
    pub askers: HashMap<u64, (usize, String)>,
    pub last_number: u64,
    /// The main model as the user named it, which for `opusplan` depends on the mode.
    pub model_choice: String,
    /// Actions that need a main conversation, while the first is being begun.
    pub deferred: Vec<Action>,
    /// A session that nobody has used is not saved.
    pub used: bool,
    pub unsettled: bool,
    pub running_rewind: Option<rewind::RunningRewind>,
    worktree_cleanup: Option<worktrees::WorktreeCleanup>,
    saving: Saving,
    control: Option<AbortOnDropHandle<()>>,
    pub deltas: BTreeMap<usize, Vec<Delta>>,
    pub next_frame: Instant,
}

#[derive(PartialEq)]
enum Saving {
    NotYet,
    Fine,
    Failing,
}

impl Supervisor {
    pub fn new(
        id: &SessionId,
        session: Session,
        journal: Journal,
        setup: LoadedConfig,
        client: Client,
        options: Options,
        services: &Arc<Services>,
    ) -> (Self, UnboundedReceiver<SupervisorMessage>) {
        let (mailbox, messages) = unbounded_channel();
        let supervisor = Self {
            id: id.clone(),
            used: session.started != 0,
            session,
            journal,
            services: services.clone(),
            options,
            client,
            policy: Arc::new(setup.policy().0),
            free_slots: setup.concurrency(),
            setup: Arc::new(setup),
            session_services: SessionServices::default(),
            openings: SharedOpenings::default(),
            session_start: None,
            mailbox,
            workers: Vec::new(),
            due: BTreeSet::new(),
            slot_queue: VecDeque::new(),
            askers: HashMap::new(),
            last_number: 0,
            model_choice: String::new(),
            deferred: Vec::new(),
            unsettled: false,
            running_rewind: None,
            worktree_cleanup: None,
            saving: Saving::NotYet,
            control: None,
            deltas: BTreeMap::new(),
            next_frame: Instant::now(),
        };
        (supervisor, messages)
    }

    /// Runs until shutdown, and returns the session unless it is one that is never saved.
    pub async fn run(mut self, mut messages: UnboundedReceiver<SupervisorMessage>) -> Option<Closed> {
        // With a handler, a limit on file size fails the write as a full disk does. Without, it ends the process.
        let _ = signal(SignalKind::from_raw(crate::process::Signal::XFSZ.as_raw()));
        let mut batch = Vec::new();
        let mut frame = std::pin::pin!(tokio::time::sleep_until(self.next_frame));
        loop {
            self.catch_up();
            if frame.deadline() != self.next_frame {
                frame.as_mut().reset(self.next_frame);
            }
            tokio::select! {
                biased;
                () = &mut frame, if !self.deltas.is_empty() => self.send_deltas(),
                _ = messages.recv_many(&mut batch, BATCH) => {}
                () = tokio::time::sleep(SAVE_RETRY), if self.saving == Saving::Failing => {}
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
            SupervisorMessage::ShellEnded { index, id, block } => self.shell_ended(index, &id, block),
            SupervisorMessage::RewindEnded => self.rewind_ended(),
            SupervisorMessage::WorktreesCleaned => self.worktrees_cleaned(),
            SupervisorMessage::ConfigChanged => self.reload(),
            SupervisorMessage::Reloaded(setup) => self.adopt(*setup),
            SupervisorMessage::ServersChanged => self.send_catalog(),
            SupervisorMessage::Change(change) => self.send_change(change),
            SupervisorMessage::Note(level, text) => self.add_note(0, level, text),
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
            JobEvent::Progress(Progress::Delta(delta)) => return self.stream(index, delta),
            JobEvent::Progress(progress) => self.request_progressed(index, progress),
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

    /// Jobs start only when this task yields, so what is written here is on disk before anything acts on it.
    fn catch_up(&mut self) {
        while let Some(index) = self.due.pop_first() {
            self.contain(index, |supervisor| supervisor.advance(index));
        }
        self.save();
        if self.unsettled && self.session.at_work().len() == 0 {
            self.unsettled = false;
            self.send_change(Change::Settled);
        }
    }

    fn save(&mut self) {
        if !self.used {
            return;
        }
        match self.journal.flush() {
            Ok(()) if self.saving == Saving::Fine => {}
            Ok(()) => {
                if std::mem::replace(&mut self.saving, Saving::Fine) == Saving::Failing {
                    self.show_toast(Level::Info, "The session is being saved again, and nothing was lost.");
                }
                self.listen();
            }
            Err(_) if self.saving == Saving::Failing => {}
            Err(error) => {
                self.saving = Saving::Failing;
                let text =
                    format!("Cannot save the session: {error}. It goes on in memory, and is saved once it can be.");
                self.add_note(0, Level::Error, text);
            }
        }
    }

    fn listen(&mut self) {
        if self.control.is_some() || self.journal.folder().is_none() {
            return;
        }
        match self.journal.listen() {
            Ok(mut actions) => {
                let mailbox = self.mailbox.clone();
                self.control = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    while let Some(action) = actions.next().await {
                        let _ = mailbox.send(SupervisorMessage::Action(action));
                    }
                })));
            }
            Err(error) => self.show_toast(Level::Warning, format!("`brood stop` cannot reach this session: {error}")),
        }
    }

    async fn close(mut self) -> Option<Closed> {
        self.finish_file_work().await;
        for index in 0..self.workers.len() {
            self.workers[index].drop_jobs();
            self.workers[index].shells.clear();
            self.keep_draft(index);
            self.read_mail(index);
        }
        self.leave_worktrees().await;
        for Record { agent, event, .. } in self.session.abandonment() {
            self.record(Record { at: now(), agent, event });
        }
        self.save();
        let is_whole = self.saving != Saving::Failing;
        if !is_whole {
            self.show_toast(Level::Error, Closed::NOT_WHOLE);
        }
        self.run_session_end_hook().await;
        (self.used && self.journal.folder().is_some()).then_some(Closed { session: self.session, is_whole })
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn record(&mut self, record: Record) {
        if let Event::Status { status, .. } = &record.event {
            tracing::debug!(session = %self.id, agent = %record.agent, "{}", status.name());
        }
        self.session.apply(&record);
        self.journal.record(&record);
        self.send_change(Change::Record(record));
    }

    pub fn append_entry(&mut self, index: usize, entry: Entry) {
        self.send_deltas();
        let agent = self.session.agents[index].id.clone();
        self.journal.entry(&agent, &entry);
        self.send_change(Change::Entry { agent, entry });
    }

    /// Shows the user a passing message.
    pub fn show_toast(&self, level: Level, text: impl Into<String>) {
        let _ = self.services.updates.send(Update::Notice { level, text: text.into() });
    }

    pub fn send_change(&self, change: Change) {
        let _ = self.services.updates.send(Update::Session { session: self.id.clone(), change });
    }

    pub fn send_deltas(&mut self) {
        for (index, unsent) in std::mem::take(&mut self.deltas) {
            let agent = &self.session.agents[index].id;
            unsent.into_iter().for_each(|delta| self.send_change(Change::Delta { agent: agent.clone(), delta }));
        }
    }
}
