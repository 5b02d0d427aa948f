//! Work that takes time, and the messages by which it reports back to the supervisor.

use std::{any::Any, io, panic::AssertUnwindSafe};

use futures::FutureExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::task::AbortOnDropHandle;

use super::Supervisor;
use crate::{
    common::{LoadedConfig, worktree::Settlement},
    model::{self, Reply, RequestProgress},
    protocol::{Action, Change},
    runtime::{
        agent::{ending::Cleaned, resume::SavedHistory},
        calls::CallEvent,
        context::prepare::Prepared,
        hooks::HookOutcome,
        slow_step::{SlowStep, StepNamer},
    },
    session::{Block, Level},
};

/// Everything that can give the supervisor work.
pub enum SupervisorMessage {
    Action(Action),
    Job {
        index: usize,
        epoch: u64,
        event: JobEvent,
    },
    Cleaned(Cleaned),
    ShellPrinted {
        index: usize,
        id: String,
        text: String,
    },
    ShellEnded {
        index: usize,
        id: String,
        block: Block,
    },
    RewindEnded,
    WorktreesCleaned,
    WorktreeSettled(Box<Settlement>),
    /// The trust that the user gave is saved, and the configuration has been loaded again with it.
    Trusted(io::Result<Box<LoadedConfig>>),
    ConfigChanged,
    OpeningRead(Box<Prepared>),
    Reloaded(Box<LoadedConfig>),
    ServersChanged,
    /// A change to pass on to the screen, from a task that alters no state.
    Change(Change),
    Toast(Level, String),
    Note(Level, String),
    Shutdown,
}

/// What one of an agent's jobs reports.
pub enum JobEvent {
    Loaded(Result<SavedHistory, String>),
    Slow(SlowStep),
    Prepared(Result<Box<Prepared>, String>),
    Progress(RequestProgress),
    Replied(Result<Reply, model::Error>),
    Call { id: String, event: Box<CallEvent> },
    StopHookRan(HookOutcome),
    Gathered,
    ShellWaitOver,
    Panicked(String),
}

impl JobEvent {
    pub fn of_call(id: String, event: CallEvent) -> Self {
        Self::Call { id, event: Box::new(event) }
    }
}

/// What a job sends its events through. The supervisor ignores them once the agent's jobs have been dropped.
#[derive(Clone)]
pub struct JobSender {
    mailbox: UnboundedSender<SupervisorMessage>,
    index: usize,
    epoch: u64,
}

impl JobSender {
    pub fn send(&self, event: JobEvent) {
        let _ = self.mailbox.send(SupervisorMessage::Job { index: self.index, epoch: self.epoch, event });
    }
}

impl Supervisor {
    pub fn job_sender(&self, index: usize) -> JobSender {
        JobSender { mailbox: self.mailbox.clone(), index, epoch: self.workers[index].epoch }
    }

    /// Starts a job that ends with the agent's run.
    pub fn start_job(&mut self, index: usize, job: impl Future<Output = JobEvent> + Send + 'static) {
        let sender = self.job_sender(index);
        let task = tokio::spawn(AssertUnwindSafe(job).catch_unwind().map(move |done| {
            sender.send(done.unwrap_or_else(|panic| JobEvent::Panicked(panic_message(&*panic))));
        }));
        let jobs = &mut self.workers[index].run.jobs;
        // Finished jobs are removed only when the list is full, or a reply of many calls would take quadratic time.
        if jobs.len() == jobs.capacity() {
            jobs.retain(|job| !job.is_finished());
            jobs.reserve(jobs.len());
        }
        jobs.push(AbortOnDropHandle::new(task));
    }

    /// Starts work that belongs to no run.
    pub fn spawn_session_task(
        &self,
        work: impl Future<Output = SupervisorMessage> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let mailbox = self.mailbox.clone();
        tokio::spawn(work.map(move |message| drop(mailbox.send(message))))
    }

    /// Runs blocking work on another thread, and takes its result as a message.
    pub fn spawn_blocking(&self, work: impl FnOnce() -> SupervisorMessage + Send + 'static) {
        let mailbox = self.mailbox.clone();
        tokio::task::spawn_blocking(move || drop(mailbox.send(work())));
    }

    /// What a job uses to have a long wait named on the agent's row.
    pub fn step_namer(&self, index: usize) -> StepNamer {
        let sender = self.job_sender(index);
        StepNamer::new(move |step| sender.send(JobEvent::Slow(step)))
    }
}

pub fn panic_message(panic: &(dyn Any + Send)) -> String {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    message.unwrap_or("a panic").to_owned()
}
