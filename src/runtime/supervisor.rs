//! A session's one task: its mailbox, its jobs, and the way out for everything that happens.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    calls::CallNews,
    ending::Cleaned,
    hooks::HookOutcome,
    host::{Closed, Options, Services},
    now,
    opening::{Greeting, Prepared},
    preamble::Preambles,
    rewind::Restored,
    setup::{Setup, Surround},
    worker::{Delay, Phase, Worker},
};
use crate::{
    model::{self, Client, Progress, Reply},
    permissions::Policy,
    protocol::{Action, Change, Update},
    session::{
        Agent, Block, Delta, Entry, Event, Level, Message, Millis, Origin, Reason, Record, Session, SessionId, Status,
    },
    store::Journal,
};

/// Deltas are merged and sent this often, so that the screen wakes once a frame and not once a word.
const FRAME: Duration = Duration::from_millis(40);
/// How often at least a long stream or command leaves an event, for the stall alarm to see.
const SIGN_OF_LIFE: Millis = 15_000;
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
    pub setup: Arc<Setup>,
    pub policy: Arc<Policy>,
    pub surround: Surround,
    pub preambles: Preambles,
    pub greeting: Option<Greeting>,
    pub mailbox: UnboundedSender<Signal>,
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
    saving: Saving,
    control: Option<AbortOnDropHandle<()>>,
    deltas: BTreeMap<usize, Vec<Delta>>,
    next_frame: Instant,
}

#[derive(PartialEq)]
enum Saving {
    NotYet,
    Fine,
    Failing,
}

/// Every cause of work.
pub enum Signal {
    Action(Action),
    Job {
        index: usize,
        epoch: u64,
        news: News,
    },
    Cleaned(Cleaned),
    ShellEnded {
        index: usize,
        id: String,
        block: Block,
    },
    Restored(Restored),
    ConfigChanged,
    Reloaded(Box<Setup>),
    ServersChanged,
    /// For the screen, from a job that changes no state.
    Tell(Change),
    Note(Level, String),
    Shutdown,
}

/// Word from one of an agent's jobs.
pub enum News {
    Prepared(Result<Box<Prepared>, String>),
    Progress(Progress),
    Replied(Result<Reply, model::Error>),
    Call { id: String, news: Box<CallNews> },
    StopHookRan(HookOutcome),
    Gathered,
    Lingered,
    Panicked(String),
}

impl News {
    pub fn of_call(id: String, news: CallNews) -> Self {
        Self::Call { id, news: Box::new(news) }
    }
}

/// A job's line back to the supervisor.
#[derive(Clone)]
pub struct Line {
    mailbox: UnboundedSender<Signal>,
    index: usize,
    epoch: u64,
}

impl Line {
    pub fn send(&self, news: News) {
        let _ = self.mailbox.send(Signal::Job { index: self.index, epoch: self.epoch, news });
    }
}

impl Supervisor {
    pub fn new(
        id: &SessionId,
        session: Session,
        journal: Journal,
        setup: Setup,
        client: Client,
        options: Options,
        services: &Arc<Services>,
    ) -> (Self, UnboundedReceiver<Signal>) {
        let (mailbox, signals) = unbounded_channel();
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
            surround: Surround::default(),
            preambles: Preambles::default(),
            greeting: None,
            mailbox,
            workers: Vec::new(),
            due: BTreeSet::new(),
            slot_queue: VecDeque::new(),
            askers: HashMap::new(),
            last_number: 0,
            model_choice: String::new(),
            deferred: Vec::new(),
            unsettled: false,
            saving: Saving::NotYet,
            control: None,
            deltas: BTreeMap::new(),
            next_frame: Instant::now(),
        };
        (supervisor, signals)
    }

    /// Runs until shutdown, and returns the session unless it is one that is never saved.
    pub async fn run(mut self, mut signals: UnboundedReceiver<Signal>) -> Option<Closed> {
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
                _ = signals.recv_many(&mut batch, BATCH) => {}
                () = tokio::time::sleep(SAVE_RETRY), if self.saving == Saving::Failing => {}
            }
            for signal in batch.drain(..) {
                if matches!(signal, Signal::Shutdown) {
                    return self.close().await;
                }
                self.handle(signal);
            }
        }
    }

    fn handle(&mut self, signal: Signal) {
        match signal {
            Signal::Action(action) => self.act(action),
            Signal::Job { index, epoch, news } if epoch == self.workers[index].epoch => {
                self.contain(index, |supervisor| supervisor.hear(index, news))
            }
            Signal::Job { .. } | Signal::Shutdown => {}
            Signal::Cleaned(cleaned) => self.conclude_all(cleaned),
            Signal::ShellEnded { index, id, block } => self.shell_ended(index, &id, block),
            Signal::Restored(restored) => self.files_restored(restored),
            Signal::ConfigChanged => self.reload(),
            Signal::Reloaded(setup) => self.adopt(*setup),
            Signal::ServersChanged => self.send_catalog(),
            Signal::Tell(change) => self.tell(change),
            Signal::Note(level, text) => self.note(0, level, text),
        }
    }

    /// A panic in one agent's step fails that agent, and not the session.
    fn contain(&mut self, index: usize, step: impl FnOnce(&mut Self)) {
        if let Err(panic) = std::panic::catch_unwind(AssertUnwindSafe(|| step(self))) {
            self.crash(index, &panic_message(&*panic));
        }
    }

    fn hear(&mut self, index: usize, news: News) {
        match news {
            News::Progress(Progress::Delta(delta)) => return self.stream(index, delta),
            News::Progress(progress) => self.request_progressed(index, progress),
            News::Prepared(prepared) => self.prepared(index, prepared),
            News::Replied(reply) => self.replied(index, reply),
            News::Call { id, news } => self.call_progressed(index, &id, *news),
            News::StopHookRan(outcome) => self.stop_hook_ran(index, outcome),
            News::Gathered => self.workers[index].run.gathering = Delay::Over,
            News::Lingered => self.workers[index].run.lingering = Delay::Over,
            News::Panicked(message) => self.crash(index, &message),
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
            self.tell(Change::Settled);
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
                    self.notify(Level::Info, "The session is being saved again, and nothing was lost.");
                }
                self.listen();
            }
            Err(_) if self.saving == Saving::Failing => {}
            Err(error) => {
                self.saving = Saving::Failing;
                let text =
                    format!("Cannot save the session: {error}. It goes on in memory, and is saved once it can be.");
                self.note(0, Level::Error, text);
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
                        let _ = mailbox.send(Signal::Action(action));
                    }
                })));
            }
            Err(error) => self.notify(Level::Warning, format!("`brood stop` cannot reach this session: {error}")),
        }
    }

    async fn close(mut self) -> Option<Closed> {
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
            self.notify(Level::Error, Closed::NOT_WHOLE);
        }
        self.say_goodbye().await;
        (self.used && self.journal.folder().is_some()).then_some(Closed { session: self.session, is_whole })
    }

    pub fn line(&self, index: usize) -> Line {
        Line { mailbox: self.mailbox.clone(), index, epoch: self.workers[index].epoch }
    }

    /// Starts a job that ends with the agent's run.
    pub fn start_job(&mut self, index: usize, job: impl Future<Output = News> + Send + 'static) {
        let line = self.line(index);
        let task = tokio::spawn(AssertUnwindSafe(job).catch_unwind().map(move |done| {
            line.send(done.unwrap_or_else(|panic| News::Panicked(panic_message(&*panic))));
        }));
        let jobs = &mut self.workers[index].run.jobs;
        // Only now and then, or a reply of many calls would cost the square of their number.
        if jobs.len() == jobs.capacity() {
            jobs.retain(|job| !job.is_finished());
            jobs.reserve(jobs.len());
        }
        jobs.push(AbortOnDropHandle::new(task));
    }

    /// Starts work that belongs to no run.
    pub fn start_errand(&self, errand: impl Future<Output = Signal> + Send + 'static) -> tokio::task::JoinHandle<()> {
        let mailbox = self.mailbox.clone();
        tokio::spawn(errand.map(move |signal| drop(mailbox.send(signal))))
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn emit(&mut self, index: usize, event: Event) {
        let is_unpriced = matches!(&event, Event::Billed(bill) if bill.cost_usd.is_none());
        self.record(Record { at: now(), agent: self.session.agents[index].id.clone(), event });
        if is_unpriced {
            self.tell_of_no_price(index);
        }
    }

    /// The alarm alone would not reach an unattended run.
    fn tell_of_no_price(&mut self, index: usize) {
        let agent = &self.session.agents[index];
        let is_untold = |owner: &&Agent| owner.budget.usd.is_some() && !self.workers[owner.index].told_of_no_price;
        let untold = self.session.lineage(agent).find(is_untold);
        if let Some(owner) = untold {
            self.workers[owner.index].told_of_no_price = true;
            let text = format!(
                "{} has no known price, so the dollar budget of {} cannot count it. Give its price in config.toml, \
                 or use a token budget.",
                agent.model(),
                owner.label()
            );
            self.note(0, Level::Warning, text);
        }
    }

    pub fn record(&mut self, record: Record) {
        if let Event::Status { status, .. } = &record.event {
            tracing::debug!(session = %self.id, agent = %record.agent, "{}", status.name());
        }
        self.session.apply(&record);
        self.journal.record(&record);
        self.tell(Change::Record(record));
    }

    pub fn set_status(&mut self, index: usize, status: Status, reason: Option<Reason>) {
        let agent = &self.session.agents[index];
        if (agent.status, &agent.reason) != (status, &reason) {
            self.emit(index, Event::status(status, reason));
        }
    }

    pub fn write(&mut self, index: usize, entry: Entry) {
        self.send_deltas();
        let agent = self.session.agents[index].id.clone();
        self.journal.entry(&agent, &entry);
        self.tell(Change::Entry { agent, entry });
    }

    /// The one way that a conversation grows, and so the one place where a report counts as delivered.
    pub fn append(&mut self, index: usize, message: impl Into<Arc<Message>>) {
        let message = message.into();
        if let Some(conversation) = &mut self.workers[index].conversation {
            conversation.messages.push(message.clone());
        }
        self.write(index, Entry::Message(message.clone()));
        for block in &message.blocks {
            if let Origin::Report { agent, run } = &block.origin {
                let event = Event::Delivered { run: *run, tokens: block.content.estimated_tokens() };
                self.record(Record { at: now(), agent: agent.clone(), event });
            }
        }
    }

    /// Puts a line for the user in an agent's transcript.
    pub fn note(&mut self, index: usize, level: Level, text: impl Into<String>) {
        self.write(index, Entry::Note { level, text: text.into() });
    }

    /// Shows the user a passing message.
    pub fn notify(&self, level: Level, text: impl Into<String>) {
        let _ = self.services.updates.send(Update::Notice { level, text: text.into() });
    }

    pub fn tell(&self, change: Change) {
        let _ = self.services.updates.send(Update::Session { session: self.id.clone(), change });
    }

    pub fn stream(&mut self, index: usize, delta: Delta) {
        let run = &mut self.workers[index].run;
        let is_summary = run.compaction.is_under_way() && matches!(run.phase, Phase::Requesting { .. });
        match &delta {
            Delta::Text(text) if !is_summary => run.draft.push_str(text),
            Delta::Discard => run.draft.clear(),
            _ => {}
        }
        let longest_silence = SIGN_OF_LIFE.min(self.services.guards.stall_seconds.saturating_mul(1_000) / 4);
        if now().saturating_sub(self.session.agents[index].last_event) > longest_silence {
            self.emit(index, Event::Alive);
        }
        if is_summary || !self.options.attended {
            return;
        }
        if self.deltas.is_empty() {
            self.next_frame = Instant::now() + FRAME;
        }
        let unsent = self.deltas.entry(index).or_default();
        match (unsent.last_mut(), delta) {
            (Some(Delta::Text(text)), Delta::Text(more)) | (Some(Delta::Thinking(text)), Delta::Thinking(more)) => {
                text.push_str(&more)
            }
            (_, delta) => unsent.push(delta),
        }
    }

    pub fn send_deltas(&mut self) {
        for (index, unsent) in std::mem::take(&mut self.deltas) {
            let agent = &self.session.agents[index].id;
            unsent.into_iter().for_each(|delta| self.tell(Change::Delta { agent: agent.clone(), delta }));
        }
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    message.unwrap_or("a panic").to_owned()
}
