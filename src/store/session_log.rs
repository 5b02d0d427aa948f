//! A running session's log. Whatever an engine records here is folded, saved and published, always all three.

use std::{
    collections::BTreeMap,
    io, mem,
    path::PathBuf,
    pin::Pin,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use tokio::{
    sync::{mpsc::UnboundedSender, oneshot},
    task::JoinSet,
    time::{Instant, Sleep, sleep, timeout},
};

use super::{
    Checkpoints, Journal,
    journal::{SaveError, TranscriptSnapshot},
    journal_thread::JournalThread,
    transcripts,
};
use crate::{
    changes::{ChangeTracker, Workspace},
    protocol::{Action, Capabilities, Change, Update},
    session::{Agent, AgentId, Conversation, Delta, Entry, Event, Level, Record, Session, SessionId},
};

/// Deltas are merged and sent this often, so that the screen wakes once a frame and not once a word.
const FRAME: Duration = Duration::from_millis(40);
/// How long `save` waits for the disk. After that the session goes on in memory until the write returns.
const WRITE_PATIENCE: Duration = Duration::from_millis(100);
/// How often an idle session tries again after a write has failed.
const SAVE_RETRY: Duration = Duration::from_secs(2);
/// How long a closing session waits for its last write.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

/// An engine's loop calls [`Self::save`] after each batch of work, and polls [`Self::serve`] while it waits.
pub struct SessionLog {
    id: SessionId,
    session: Session,
    capabilities: Capabilities,
    updates: UnboundedSender<Update>,
    journal: JournalThread,
    folder: Option<PathBuf>,
    spill_dir: Option<PathBuf>,
    checkpoints: Checkpoints,
    changes: ChangeTracker,
    is_used: bool,
    /// The lines that the journal's thread has not been given yet.
    unsent: Vec<LogLine>,
    needs_flush: bool,
    /// The write that is under way.
    flush: Option<Receiver<Flushed>>,
    is_failing: bool,
    is_deleted: bool,
    /// The control pipe, once the session has been saved for the first time.
    control: Option<BoxStream<'static, Action>>,
    deltas: BTreeMap<usize, Vec<Delta>>,
    frame: Pin<Box<Sleep>>,
    /// Transcripts and records being read for a screen, each with the length of `backlog` when its read began.
    loads: JoinSet<(usize, io::Result<Change>)>,
    /// The lines added while a load is under way, which its answer must include.
    backlog: Vec<LogLine>,
}

#[derive(Clone)]
enum LogLine {
    Record(Box<Record>),
    Entry(AgentId, Entry),
}

struct Flushed {
    written: Result<(), SaveError>,
    control: Option<io::Result<BoxStream<'static, Action>>>,
}

impl SessionLog {
    /// `session` is the fold of what `journal` already holds. Must be called inside a tokio runtime.
    pub fn new(
        id: SessionId,
        session: Session,
        journal: Journal,
        capabilities: Capabilities,
        updates: UnboundedSender<Update>,
    ) -> io::Result<Self> {
        Ok(Self {
            id,
            is_used: session.started != 0,
            session,
            capabilities,
            updates,
            folder: journal.folder().map(Into::into),
            spill_dir: journal.spill_dir(),
            checkpoints: journal.checkpoints(),
            changes: ChangeTracker::default(),
            journal: JournalThread::start(journal)?,
            unsent: Vec::new(),
            needs_flush: false,
            flush: None,
            is_failing: false,
            is_deleted: false,
            control: None,
            deltas: BTreeMap::new(),
            frame: Box::pin(sleep(Duration::ZERO)),
            loads: JoinSet::new(),
            backlog: Vec::new(),
        })
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn agent(&self, index: usize) -> &Agent {
        &self.session.agents[index]
    }

    /// The session as it is now, for a screen that has seen none of its changes.
    pub fn snapshot(&self) -> Change {
        Change::Opened { state: Box::new(self.session.clone()), capabilities: self.capabilities.clone() }
    }

    /// Whether anything has run in the session. An unused session leaves nothing on disk.
    pub fn is_used(&self) -> bool {
        self.is_used
    }

    pub fn mark_used(&mut self) {
        self.is_used = true;
    }

    /// Keeps a session with a past off the disk until [`Self::mark_used`], as for one that is only being looked at.
    pub fn mark_unused(&mut self) {
        self.is_used = false;
    }

    pub fn set_capabilities(&mut self, capabilities: Capabilities) {
        self.capabilities = capabilities.clone();
        self.send_change(Change::Capabilities(capabilities));
    }

    /// Whether the session is one that is never saved, as the demo is.
    pub fn is_in_memory(&self) -> bool {
        self.folder.is_none()
    }

    /// Whether the session's files were deleted while it ran, so that there is nothing to resume.
    pub fn is_deleted(&self) -> bool {
        self.is_deleted
    }

    pub fn transcript_path(&self, agent: &AgentId) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| transcripts::path(folder, agent))
    }

    /// The folder for output that is too long for a window.
    pub fn spill_dir(&self) -> Option<PathBuf> {
        self.spill_dir.clone()
    }

    pub fn checkpoints(&self) -> Checkpoints {
        self.checkpoints.clone()
    }

    pub fn changes(&self) -> &ChangeTracker {
        &self.changes
    }

    /// Starts to record what the agents change in a workspace, which is made from the session's folder if it has one.
    pub fn start_tracking(&mut self, workspace: impl FnOnce(PathBuf) -> Workspace) {
        let Some(folder) = self.folder.clone() else { return };
        let (session, updates) = (self.id.clone(), self.updates.downgrade());
        self.changes = ChangeTracker::new(workspace(folder), move || {
            if let Some(updates) = updates.upgrade() {
                let _ = updates.send(Update::Session { session: session.clone(), change: Change::FilesChanged });
            }
        });
    }

    /// Has a rewind's saved plan deleted, once everything that has been added so far is on disk.
    pub fn end_rewind(&mut self) {
        self.hand_over();
        self.journal.run(|journal| journal.checkpoints().end_rewind());
        self.needs_flush = true;
    }

    pub fn record(&mut self, record: Record) {
        if let Event::Status { status, .. } = &record.event {
            tracing::debug!(session = %self.id, agent = %record.agent, "{}", status.name());
            if record.event.ends_run() {
                self.send_deltas();
            }
        }
        self.session.apply(&record);
        self.changes.observe(&record.agent, &record.event);
        self.add_line(LogLine::Record(Box::new(record.clone())));
        self.send_change(Change::Record(record));
    }

    /// Adds a line to an agent's transcript.
    pub fn append_entry(&mut self, index: usize, entry: Entry) {
        self.send_deltas();
        let agent = self.agent(index).id.clone();
        self.add_line(LogLine::Entry(agent.clone(), entry.clone()));
        self.send_change(Change::Entry { agent, entry });
    }

    /// Publishes streamed text with the next frame. Deltas are never saved.
    pub fn add_delta(&mut self, index: usize, delta: Delta) {
        if self.deltas.is_empty() {
            self.frame.as_mut().reset(Instant::now() + FRAME);
        }
        delta.merge_into(self.deltas.entry(index).or_default());
    }

    /// Publishes a change that is not part of the session's history.
    pub fn send_change(&self, change: Change) {
        let _ = self.updates.send(Update::Session { session: self.id.clone(), change });
    }

    /// Shows the user a passing message.
    pub fn show_toast(&self, level: Level, text: impl Into<String>) {
        let _ = self.updates.send(Update::Toast { level, text: text.into() });
    }

    /// A function for another thread to call, which reads the agent's transcript as it is now.
    pub fn transcript_reader(&mut self, agent: &AgentId) -> impl FnOnce() -> io::Result<Vec<Entry>> + Send + use<> {
        let snapshot = self.transcript_snapshot(agent);
        move || snapshot()?.entries()
    }

    /// A function for another thread to call, which reads the agent's latest conversation as it is now.
    pub fn conversation_reader(
        &mut self,
        agent: &AgentId,
    ) -> impl FnOnce() -> io::Result<Option<Conversation>> + Send + use<> {
        let snapshot = self.transcript_snapshot(agent);
        move || snapshot()?.latest_conversation()
    }

    fn transcript_snapshot(
        &mut self,
        agent: &AgentId,
    ) -> impl FnOnce() -> io::Result<TranscriptSnapshot> + Send + use<> {
        self.hand_over();
        let agent = agent.clone();
        let snapshot = self.journal.run(move |journal| journal.transcript(&agent));
        move || snapshot.recv().map_err(io::Error::other)?
    }

    /// A function for another thread to call, which reads the records as they are now.
    pub fn records_reader(&mut self) -> impl FnOnce() -> io::Result<Vec<Record>> + Send + use<> {
        self.hand_over();
        let reader = self.journal.run(|journal| journal.records_reader());
        move || reader.recv().map_err(io::Error::other)?()
    }

    /// Starts to read about the last `bytes` of an agent's transcript, which `serve` publishes as `Change::Transcript`.
    pub fn load_transcript(&mut self, agent: AgentId, bytes: u64) {
        let snapshot = self.transcript_snapshot(&agent);
        let read = move || snapshot()?.recent_entries(bytes);
        let start = self.backlog.len();
        self.loads.spawn_blocking(move || (start, read().map(|entries| Change::Transcript { agent, entries })));
    }

    /// Starts to read every record, which `serve` publishes as `Change::Records`.
    pub fn load_records(&mut self) {
        let read = self.records_reader();
        let start = self.backlog.len();
        self.loads.spawn_blocking(move || (start, read().map(Change::Records)));
    }

    /// Runs a small write on the journal's thread, where it is done before the next save is.
    pub fn write_aside(&self, write: impl FnOnce() + Send + 'static) {
        self.journal.run(|_| write());
    }

    /// Writes what has been added, and waits briefly so that it is on disk before anything acts on it.
    pub fn save(&mut self) {
        self.await_flush(Duration::ZERO);
        if !self.is_used || !self.needs_flush || self.flush.is_some() {
            return;
        }
        self.needs_flush = false;
        let (lines, should_listen) = (mem::take(&mut self.unsent), self.control.is_none());
        // The lines and their flush are one task, since each task wakes the journal's thread.
        self.flush = Some(self.journal.run(move |journal| {
            add_to_journal(lines, journal);
            let written = journal.flush();
            let control = if should_listen && written.is_ok() { Some(journal.listen()) } else { None };
            Flushed { written, control }
        }));
        self.await_flush(WRITE_PATIENCE);
    }

    /// Waits for the log's next piece of work and does it. Returns an action if the control pipe brought one.
    ///
    /// The future can be dropped at any time without loss.
    pub async fn serve(&mut self) -> Option<Action> {
        let retry = if self.flush.is_some() { WRITE_PATIENCE } else { SAVE_RETRY };
        tokio::select! {
            () = &mut self.frame, if !self.deltas.is_empty() => self.send_deltas(),
            Some(action) = async { self.control.as_mut()?.next().await } => return Some(action),
            Some(Ok((start, loaded))) = self.loads.join_next() => self.finish_load(start, loaded),
            () = sleep(retry), if self.flush.is_some() || self.is_failing => {}
            else => std::future::pending().await,
        }
        None
    }

    /// Writes the rest and lets go of the session's lock. Returns whether everything was saved.
    pub async fn close(&mut self) -> bool {
        self.hand_over();
        let (is_used, last_activity) = (self.is_used, self.session().last_activity);
        let (sender, written) = oneshot::channel();
        self.journal.run(move |journal| {
            let written =
                if is_used { mem::replace(journal, Journal::in_memory()).close(last_activity) } else { Ok(()) };
            let _ = sender.send(written);
        });
        let Ok(Ok(written)) = timeout(CLOSE_PATIENCE, written).await else { return false };
        self.note_deletion(&written);
        written.is_ok()
    }

    fn add_line(&mut self, line: LogLine) {
        if !self.loads.is_empty() {
            self.backlog.push(line.clone());
        }
        self.unsent.push(line);
        self.needs_flush = true;
    }

    fn hand_over(&mut self) {
        let lines = mem::take(&mut self.unsent);
        self.journal.run(move |journal| add_to_journal(lines, journal));
    }

    fn await_flush(&mut self, patience: Duration) {
        let Some(flush) = &self.flush else { return };
        let Flushed { written, control } = match flush.recv_timeout(patience) {
            Ok(flushed) => flushed,
            Err(RecvTimeoutError::Timeout) => return,
            Err(error) => Flushed { written: Err(io::Error::other(error).into()), control: None },
        };
        self.flush = None;
        self.needs_flush |= written.is_err();
        let was_failing = mem::replace(&mut self.is_failing, matches!(written, Err(SaveError::Io(_))));
        let was_deleted = self.is_deleted;
        self.note_deletion(&written);
        match written {
            Ok(()) if was_failing || was_deleted => {
                self.show_toast(Level::Info, "The session is being saved again, and nothing was lost.")
            }
            Err(SaveError::Io(error)) if !was_failing => {
                let text =
                    format!("Cannot save the session: {error}. It goes on in memory, and is saved once it can be.");
                self.append_entry(self.session.main().index, Entry::Note { level: Level::Error, text });
            }
            _ => {}
        }
        match control {
            Some(Ok(actions)) => self.control = Some(actions.fuse().boxed()),
            Some(Err(error)) => {
                self.show_toast(Level::Warning, format!("`brood stop` cannot reach this session: {error}"));
                self.control = Some(futures::stream::pending().boxed());
            }
            None => {}
        }
    }

    fn note_deletion(&mut self, written: &Result<(), SaveError>) {
        let was_deleted = mem::replace(&mut self.is_deleted, matches!(written, Err(SaveError::Deleted)));
        if self.is_deleted && !was_deleted {
            let text =
                "This session's files were deleted. It goes on in memory, but is not saved and cannot be resumed.";
            self.append_entry(self.session.main().index, Entry::Note { level: Level::Error, text: text.into() });
        }
    }

    fn finish_load(&mut self, start: usize, loaded: io::Result<Change>) {
        match loaded {
            Ok(mut change) => {
                for line in &self.backlog[start..] {
                    match (&mut change, line) {
                        (Change::Records(records), LogLine::Record(record)) => records.push(Record::clone(record)),
                        (Change::Transcript { agent, entries }, LogLine::Entry(owner, entry)) if agent == owner => {
                            entries.push(entry.clone());
                        }
                        _ => {}
                    }
                }
                self.send_change(change);
            }
            Err(error) => self.show_toast(Level::Warning, format!("Cannot read the session's files: {error}")),
        }
        if self.loads.is_empty() {
            self.backlog = Vec::new();
        }
    }

    fn send_deltas(&mut self) {
        for (index, unsent) in mem::take(&mut self.deltas) {
            for delta in unsent {
                self.send_change(Change::Delta { agent: self.agent(index).id.clone(), delta });
            }
        }
    }
}

fn add_to_journal(lines: Vec<LogLine>, journal: &mut Journal) {
    for line in lines {
        match line {
            LogLine::Record(record) => journal.record(&record),
            LogLine::Entry(agent, entry) => journal.entry(&agent, &entry),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{session::Mode, store::Store};

    #[tokio::test]
    async fn a_stalled_write_holds_up_nothing_and_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        let id = SessionId::new("one");
        let (updates, mut received) = tokio::sync::mpsc::unbounded_channel();
        let mut log =
            SessionLog::new(id.clone(), Session::default(), store.create(&id), Capabilities::own(), updates).unwrap();
        let (unstall, stall) = std::sync::mpsc::channel::<()>();
        log.write_aside(move || _ = stall.recv());
        log.mark_used();
        let records = [Mode::Plan, Mode::DontAsk].map(|mode| Record {
            at: 1,
            agent: AgentId::main(),
            event: Event::ModeSet(mode),
        });
        for record in records.clone() {
            log.record(record.clone());
            log.save();
            assert_eq!(
                received.try_recv(),
                Ok(Update::Session { session: id.clone(), change: Change::Record(record) })
            );
        }
        assert!(store.ids().is_empty());
        drop(unstall);
        assert!(log.close().await);
        assert_eq!(store.follow(&id).records().unwrap(), records);
    }
}
