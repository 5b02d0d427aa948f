//! The thread that owns a session's journal, so that a slow disk or a held lock stalls no other.

use std::{
    io,
    sync::mpsc::{Receiver, Sender, channel},
    thread,
};

use tokio::runtime::Handle;

use super::Journal;

type JournalTask = Box<dyn FnOnce(&mut Journal) + Send>;

/// Runs tasks on a journal in the order given. The thread ends once this handle is dropped.
pub struct JournalThread {
    tasks: Sender<JournalTask>,
}

impl JournalThread {
    /// Must be called inside a tokio runtime, which the control pipe needs.
    pub fn start(mut journal: Journal) -> io::Result<Self> {
        let (tasks, queue) = channel::<JournalTask>();
        let runtime = Handle::current();
        thread::Builder::new().name("journal".into()).spawn(move || {
            let _inside = runtime.enter();
            for task in queue {
                task(&mut journal);
            }
        })?;
        Ok(Self { tasks })
    }

    /// Queues a task, and returns where its result will arrive.
    pub fn run<T: Send + 'static>(&self, task: impl FnOnce(&mut Journal) -> T + Send + 'static) -> Receiver<T> {
        let (sender, result) = channel();
        let _ = self.tasks.send(Box::new(move |journal| drop(sender.send(task(journal)))));
        result
    }
}
