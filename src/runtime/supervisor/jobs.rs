//! Work that takes time, and the messages by which it reports back to the supervisor.

use std::{any::Any, panic::AssertUnwindSafe};

use futures::FutureExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::task::AbortOnDropHandle;

use super::{Supervisor, rewind::Restored};
use crate::{
    model::{self, Progress, Reply},
    protocol::{Action, Change},
    runtime::{
        agent::{ending::Cleaned, prepare::Prepared},
        calls::CallNews,
        hooks::HookOutcome,
        loaded_config::Setup,
    },
    session::{Block, Level},
};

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
}

pub fn panic_message(panic: &(dyn Any + Send)) -> String {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    message.unwrap_or("a panic").to_owned()
}
