//! Follows the calls that can change files. This runs on the agents' thread, so it leaves all I/O to other threads.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use tokio::{
    sync::{OwnedMutexGuard, oneshot},
    time::timeout,
};
use tokio_util::task::TaskTracker;

use super::{
    commands::{CallKey, CommandTimes},
    recorder::{Recorder, RecorderMessage, Workspace},
    snapshot::Snapshot,
};
use crate::session::{AgentId, Event};

/// The longest that a command waits for a scan, and a closing session for the last one.
const SCAN_PATIENCE: Duration = Duration::from_secs(5);
/// The longest that an edit waits for another agent's edit of the same file, which may be waiting for an approval.
const EDIT_PATIENCE: Duration = Duration::from_millis(500);
/// After this long without a scan, the user may have changed a file that the next command changes too.
const SCAN_LIFE: Duration = Duration::from_secs(1);
/// With more agents than this at work, a scan after each command would cost too much.
const FEW_AGENTS: usize = 8;

/// Records what one session's agents change. Clones share the record, and the default one records nothing.
#[derive(Clone, Default)]
pub struct ChangeTracker(Option<Arc<Tracking>>);

struct Tracking {
    workspace: Workspace,
    announce: Arc<dyn Fn() + Send + Sync>,
    calls: SharedCalls,
    /// The recorder's thread starts with the first message.
    recorder: OnceLock<mpsc::Sender<RecorderMessage>>,
    /// The reads of files whose edits have just ended.
    reads: TaskTracker,
}

#[derive(Clone, Default)]
pub struct SharedCalls(Arc<Mutex<OpenCalls>>);

/// What the agents' thread and the recorder both need to know. Nobody holds its lock during I/O.
#[derive(Default)]
pub struct OpenCalls {
    pub commands: CommandTimes,
    /// An edit is `None` until its file has been read.
    edits: HashMap<CallKey, Option<OpenEdit>>,
    turns: HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>,
    /// How many prompts the user has given.
    pub prompts: u64,
    /// When the last scan ended, and how many prompts had been given when it began.
    last_scan: Option<(Instant, u64)>,
    is_scan_slow: bool,
    agents_at_work: usize,
}

struct OpenEdit {
    claim: EditClaim,
    before: Snapshot,
    /// The order in which agents may edit the file. It is `None` if the wait for it was too long.
    turn: Option<OwnedMutexGuard<()>>,
    was_asked_about: bool,
}

/// While a claim on a file exists, scans leave that file to the edit that holds the claim.
pub struct EditClaim {
    path: PathBuf,
    turns: Arc<tokio::sync::Mutex<()>>,
}

impl EditClaim {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A call that must not run before [`Self::prepare`] has returned. The default one waits for nothing.
#[derive(Default)]
pub struct TrackedCall(Option<(Arc<Tracking>, CallKey)>);

impl ChangeTracker {
    /// `announce` is called on another thread whenever the log has grown.
    pub fn new(workspace: Workspace, announce: impl Fn() + Send + Sync + 'static) -> Self {
        // A closed task tracker still takes tasks, and can be waited for whenever it has none.
        let reads = TaskTracker::new();
        reads.close();
        Self(Some(Arc::new(Tracking {
            workspace,
            announce: Arc::new(announce),
            calls: SharedCalls::default(),
            recorder: OnceLock::new(),
            reads,
        })))
    }

    pub fn note_agents_at_work(&self, count: usize) {
        if let Some(tracking) = &self.0 {
            tracking.calls.lock().agents_at_work = count;
        }
    }

    pub fn track_command(&self, agent: &AgentId, call: &str, command: &str) -> TrackedCall {
        self.track(agent, call, |calls, key| calls.commands.expect(key, command, false))
    }

    pub fn track_edit(&self, agent: &AgentId, call: &str) -> TrackedCall {
        self.track(agent, call, |calls, key| drop(calls.edits.insert(key, None)))
    }

    fn track(&self, agent: &AgentId, call: &str, note: impl FnOnce(&mut OpenCalls, CallKey)) -> TrackedCall {
        let Some(tracking) = &self.0 else { return TrackedCall(None) };
        let key = (agent.clone(), call.to_owned());
        note(&mut tracking.calls.lock(), key.clone());
        TrackedCall(Some((tracking.clone(), key)))
    }

    pub fn end_call(&self, agent: &AgentId, call: &str) {
        if let Some(tracking) = &self.0 {
            tracking.end(&(agent.clone(), call.to_owned()), false);
        }
    }

    /// Learns from a session's events when calls end or wait, and when the user may have changed files.
    pub fn observe(&self, agent: &AgentId, event: &Event) {
        let Some(tracking) = &self.0 else { return };
        let key = |id: &str| (agent.clone(), id.to_owned());
        match event {
            Event::Prompted { .. } if agent.is_main() => {
                tracking.calls.lock().prompts += 1;
                tracking.send(RecorderMessage::Prompted);
            }
            Event::Answered(outcome) => tracking.end(&key(&outcome.call), outcome.is_error),
            // A command whose id starts with `!` is the user's own.
            Event::CommandStarted { id, command, .. } if !id.starts_with('!') => {
                let mut calls = tracking.calls.lock();
                calls.commands.expect(key(&format!("&{id}")), command, true);
                calls.commands.start(&key(&format!("&{id}")));
            }
            Event::CommandEnded { id, .. } => tracking.end(&key(&format!("&{id}")), false),
            Event::Asked { .. } => tracking.calls.lock().suspend(agent),
            Event::Resolved { .. } => tracking.calls.lock().unsuspend(agent),
            event if event.ends_run() => {
                let open = tracking.calls.lock().of(agent);
                for key in open {
                    tracking.end(&key, true);
                }
                if agent.is_main() && tracking.calls.lock().commands.has_ended() {
                    tracking.send(RecorderMessage::TurnEnded);
                }
            }
            _ => {}
        }
    }

    /// Records what is left to record.
    pub async fn close(&self) {
        let Some(tracking) = &self.0 else { return };
        let last_scan = async {
            tracking.reads.wait().await;
            if tracking.recorder.get().is_some() {
                let (sender, closed) = oneshot::channel();
                tracking.send(RecorderMessage::Close(sender));
                let _ = closed.await;
            }
        };
        let _ = timeout(SCAN_PATIENCE, last_scan).await;
    }
}

impl TrackedCall {
    /// Waits until the files that the call may change are known as they are. `written` is the file of an edit.
    pub async fn prepare(self, written: Option<PathBuf>) {
        let Some((tracking, key)) = self.0 else { return };
        match written {
            Some(path) => tracking.prepare_edit(key, path).await,
            None => tracking.prepare_command(&key).await,
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.0.is_some()
    }
}

impl Tracking {
    fn send(&self, message: RecorderMessage) {
        let recorder = self.recorder.get_or_init(|| {
            let (sender, messages) = mpsc::channel();
            let (workspace, calls, announce) = (self.workspace.clone(), self.calls.clone(), self.announce.clone());
            let record = move || Recorder::new(workspace, calls, announce).run(&messages);
            if let Err(error) = thread::Builder::new().name("changes".into()).spawn(record) {
                tracing::warn!("the session's changes are not recorded: {error}");
            }
            sender
        });
        let _ = recorder.send(message);
    }

    async fn prepare_command(&self, key: &CallKey) {
        // What the command does to a file must not be read as part of the edit before it.
        let _ = timeout(EDIT_PATIENCE, self.reads.wait()).await;
        if self.calls.lock().must_wait_for_scan() {
            let (sender, scanned) = oneshot::channel();
            self.send(RecorderMessage::CommandWaits(sender));
            let _ = timeout(SCAN_PATIENCE, scanned).await;
        }
        self.calls.lock().commands.start(key);
    }

    async fn prepare_edit(&self, key: CallKey, path: PathBuf) {
        let claim = self.calls.lock().claim(path.clone());
        let turn = timeout(EDIT_PATIENCE, claim.turns.clone().lock_owned()).await.ok();
        let Ok(before) = tokio::task::spawn_blocking(move || Snapshot::take(&path)).await else { return };
        // The call is no longer listed if its agent was stopped meanwhile.
        if let Some(edit) = self.calls.lock().edits.get_mut(&key) {
            *edit = Some(OpenEdit { claim, before, turn, was_asked_about: false });
        }
    }

    fn end(self: &Arc<Self>, key: &CallKey, has_failed: bool) {
        let mut calls = self.calls.lock();
        let was_command = calls.commands.end(key);
        let edit = calls.edits.remove(key).flatten();
        drop(calls);
        if was_command {
            self.send(RecorderMessage::CommandEnded);
        }
        // If a file changed while a refused edit waited for its approval, somebody else changed it.
        let Some(OpenEdit { claim, before, turn, .. }) = edit.filter(|edit| !(has_failed && edit.was_asked_about))
        else {
            return;
        };
        let (tracking, agent) = (self.clone(), key.0.clone());
        self.reads.spawn_blocking(move || {
            let after = Snapshot::take(&claim.path);
            // An edit that a stop cut off counts as failed, although it may have been written.
            if !has_failed || after.version != before.version {
                tracking.send(RecorderMessage::Edited { agent, claim, before: before.into(), after: after.into() });
            }
            drop(turn);
        });
    }
}

impl SharedCalls {
    pub fn lock(&self) -> MutexGuard<'_, OpenCalls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl OpenCalls {
    /// Whether a command that is about to start should first wait for a scan. The first after a prompt always does.
    /// Others do only where that is quick, and where it would tell their changes from all earlier ones.
    pub fn must_wait_for_scan(&self) -> bool {
        match self.last_scan {
            Some((at, prompts)) if prompts == self.prompts => {
                let is_outdated = self.commands.has_ended() || at.elapsed() > SCAN_LIFE;
                is_outdated && self.can_scan_at_once()
            }
            _ => true,
        }
    }

    /// Whether a scan now would be quick, and would not soon have to be repeated.
    pub fn can_scan_at_once(&self) -> bool {
        !self.is_scan_slow && self.agents_at_work <= FEW_AGENTS && !self.commands.is_any_running()
    }

    pub fn note_scan(&mut self, began: SystemTime, prompts: u64, is_slow: bool) {
        self.commands.forget_before(began);
        self.last_scan = Some((Instant::now(), prompts));
        self.is_scan_slow = is_slow;
    }

    /// The times of the commands, and the files that are being edited.
    pub fn activity(&mut self) -> (CommandTimes, HashSet<PathBuf>) {
        self.turns.retain(|_, turns| turns.strong_count() > 0);
        (self.commands.clone(), self.turns.keys().cloned().collect())
    }

    fn claim(&mut self, path: PathBuf) -> EditClaim {
        let turns = self.turns.get(&path).and_then(Weak::upgrade).unwrap_or_default();
        self.turns.insert(path.clone(), Arc::downgrade(&turns));
        EditClaim { path, turns }
    }

    fn of(&self, agent: &AgentId) -> Vec<CallKey> {
        let mut keys = self.commands.calls_of(agent);
        keys.extend(self.edits.keys().filter(|key| key.0 == *agent).cloned());
        keys
    }

    /// Notes that an agent waits for the user. Claude Code asks for an approval only after brood has let the call pass.
    fn suspend(&mut self, agent: &AgentId) {
        for key in self.of(agent) {
            self.commands.suspend(&key);
            if let Some(Some(edit)) = self.edits.get_mut(&key) {
                edit.was_asked_about = true;
            }
        }
    }

    fn unsuspend(&mut self, agent: &AgentId) {
        for key in self.commands.calls_of(agent) {
            self.commands.suspend(&key);
            self.commands.start(&key);
        }
    }
}
