//! Follows the files of one session.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    classify::{Detail, LineClassifier},
    entries::EntryCursor,
    fetch::LineFetcher,
    interpreter::Interpreter,
    layout::Location,
    line::TranscriptLine,
    notes::NotesFollower,
    parentage::MAIN,
    roster::Roster,
    step::{LineSpan, StepKind, TranscriptStep},
    tail::{FileTail, NeedsReread},
    totals_filter::TotalsFilter,
};
use crate::{
    claude_code::{home::Home, hook::approval::HeldApproval, liveness::Process},
    protocol::Change,
    session::{AgentId, Entry, Event, Millis, ModelTable, Session, SessionId, SessionInfo, Source},
};

/// Versions before this may keep no file about their process.
const FIRST_WITH_PROCESS_FILE: [u32; 3] = [2, 1, 100];
/// How long a session of such a version counts as running after its last line.
const PRESUMED_LIFE: Millis = 10 * 60 * 1000;
/// The transcript of a teammate in a pane is looked for this often, for this long after the teammate was started.
const PANE_SEARCH: Millis = 400;
const PANE_START: Millis = 60_000;

/// Reads one session's files as they grow, and keeps the session's state up to date.
pub struct TranscriptReader {
    home: Home,
    location: Location,
    models: Arc<ModelTable>,
    detail: Detail,
    interpreter: Interpreter,
    /// The files being read, of which the main conversation's is the first.
    files: Vec<FollowedFile>,
    /// The paths of `files`.
    paths: HashSet<PathBuf>,
    notes: NotesFollower,
    roster: Roster,
    folders: Vec<PathBuf>,
    /// A cursor for each agent whose transcript has been asked for.
    cursors: HashMap<AgentId, EntryCursor>,
    /// The session's process was found gone, and its agents have been given end states.
    is_closed: bool,
    deadline: Option<Millis>,
}

struct FollowedFile {
    tail: FileTail,
    classifier: LineClassifier,
    /// The agent whose transcript this is, or `None` for the file of side requests.
    agent: Option<AgentId>,
}

/// What one poll of a session found.
pub enum PollResult {
    Changes(Vec<Change>),
    /// What was reported so far no longer holds, and the session has been read again from its start.
    Reset,
}

impl TranscriptReader {
    /// Reads nothing until the first [`Self::poll`], which reports every record so far.
    pub fn new(home: &Home, location: Location, models: Arc<ModelTable>, detail: Detail) -> Self {
        let mut reader = Self {
            home: home.clone(),
            interpreter: Interpreter::new(models.clone(), detail),
            files: Vec::new(),
            paths: HashSet::new(),
            notes: NotesFollower::new(home, &location.id),
            roster: Roster::default(),
            folders: Vec::new(),
            cursors: HashMap::new(),
            is_closed: false,
            deadline: None,
            location,
            models,
            detail,
        };
        reader.follow(AgentId::main(), reader.location.main(), false);
        reader
    }

    /// The session as of the last poll. Its `open` field says whether the session is running.
    pub fn session(&self) -> &Session {
        &self.interpreter.session
    }

    /// The folders in which the session's files change or appear.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().chain(self.roster.folders()).map(PathBuf::as_path).chain(self.notes.path().parent())
    }

    /// Takes note of a changed path, and says whether it calls for a poll.
    pub fn notice(&mut self, path: &Path) -> bool {
        self.location.claims(path)
            || self.notes.path().starts_with(path)
            || self.roster.folders().iter().any(|folder| path.starts_with(folder))
    }

    /// When to poll even if no file changes.
    pub fn deadline(&self) -> Option<Millis> {
        self.deadline
    }

    /// Reads what is new. `process` is the session's process, if that is running. The caller must look it up before the
    /// poll, so that the last lines of a process are read before it is found gone.
    pub fn poll(&mut self, process: Option<&Process>, now: Millis) -> PollResult {
        if self.advance(process, now).is_err() {
            *self = Self::new(&self.home, self.location.clone(), self.models.clone(), self.detail);
            // This cannot fail again, because a new reader has reported nothing that could be contradicted.
            let _ = self.advance(process, now);
            self.interpreter.records = Vec::new();
            return PollResult::Reset;
        }
        let mut changes: Vec<_> =
            std::mem::take(&mut self.interpreter.records).into_iter().map(Change::Record).collect();
        let mut fetcher = LineFetcher::new(self.files.iter().map(|file| file.tail.path()).collect());
        for (agent, cursor) in &mut self.cursors {
            if let Some(entries) = cursor.advance(&self.interpreter, &mut fetcher) {
                changes.extend(entries.into_iter().map(|entry| Change::Entry { agent: agent.clone(), entry }));
            } else if let Some(index) = self.interpreter.parentage.index_of(agent) {
                let (reopened, entries) = EntryCursor::open(&self.interpreter, index, &mut fetcher);
                *cursor = reopened;
                changes.push(Change::Transcript { agent: agent.clone(), entries });
            }
        }
        self.notes.report_queues(&mut changes);
        PollResult::Changes(changes)
    }

    /// An agent's transcript so far. Later polls report what is added to it.
    pub fn transcript(&mut self, agent: &AgentId) -> Vec<Entry> {
        let Some(index) = self.interpreter.parentage.index_of(agent) else { return Vec::new() };
        let mut fetcher = LineFetcher::new(self.files.iter().map(|file| file.tail.path()).collect());
        let (cursor, entries) = EntryCursor::open(&self.interpreter, index, &mut fetcher);
        self.cursors.insert(agent.clone(), cursor);
        self.notes.forget_reported(agent);
        entries
    }

    /// Stops reporting what is added to an agent's transcript.
    pub fn unfollow(&mut self, agent: &AgentId) {
        self.cursors.remove(agent);
    }

    /// The approval behind one of the session's questions.
    pub fn held_approval(&self, question: u64) -> Option<&HeldApproval> {
        self.notes.held_approval(question)
    }

    /// The sessions of the teammates in panes. Each is also the teammate's id in this session.
    pub fn pane_sessions(&self) -> impl Iterator<Item = &SessionId> {
        self.location.panes.iter().map(|pane| &pane.session)
    }

    fn follow(&mut self, agent: AgentId, path: PathBuf, has_side_requests: bool) {
        if self.paths.insert(path.clone()) {
            let classifier = LineClassifier::new(agent.clone(), self.detail);
            let agent = if has_side_requests { None } else { Some(agent) };
            self.files.push(FollowedFile { tail: FileTail::new(path), classifier, agent });
        }
    }

    /// Whether the lead has started a teammate in a pane whose transcript has not been found.
    fn lacks_pane(&self) -> bool {
        self.interpreter.team.panes > self.location.panes.len()
    }

    /// Reads and plays the new lines. If the process is gone, this also ends the agents that were still at work.
    fn advance(&mut self, process: Option<&Process>, now: Millis) -> Result<(), NeedsReread> {
        let has_new_steps = self.read()?;
        if self.is_closed {
            // The session has come back to life, so the agents that were marked as interrupted may not have been.
            return if has_new_steps || process.is_some() { Err(NeedsReread) } else { Ok(()) };
        }
        self.interpreter.parentage.resolve()?;
        self.emit_session_info();
        self.interpreter.play();
        self.roster.read_tasks(&self.home, &mut self.interpreter);
        self.interpreter.end_lapsed_pauses(|| self.home.screens_open_since());
        let presumed_until = self.interpreter.session.updated.saturating_add(PRESUMED_LIFE);
        let is_presumed = process.is_none() && now < presumed_until && self.keeps_no_process_file();
        if process.is_some() || is_presumed {
            self.notes.update_questions(&mut self.interpreter, now);
            let mut deadlines = Vec::new();
            if let Some(lead) = process {
                let panes = &self.location.panes;
                deadlines.extend(self.roster.check_members(&self.home, &mut self.interpreter, lead, panes, now));
            }
            deadlines.extend(self.interpreter.infer_from_silence(process, now));
            if self.lacks_pane() && now < self.interpreter.team.last_pane_at + PANE_START {
                deadlines.push(now + PANE_SEARCH);
            }
            if is_presumed {
                deadlines.push(presumed_until);
            }
            self.deadline = deadlines.into_iter().min();
            return Ok(());
        }
        for file in self.files.iter().filter(|file| file.tail.is_torn()) {
            let index = file.agent.as_ref().and_then(|agent| self.interpreter.parentage.index_of(agent));
            self.interpreter.note_damage(index.unwrap_or(MAIN), self.interpreter.session.updated);
        }
        self.interpreter.close();
        self.is_closed = true;
        self.deadline = None;
        Ok(())
    }

    /// Queues the steps of all new lines, and says whether there were any.
    fn read(&mut self) -> Result<bool, NeedsReread> {
        if self.lacks_pane()
            && let Some(found) = self.home.sessions().into_iter().find(|found| found.id == self.location.id)
        {
            self.location.panes = found.panes;
        }
        let files = self.location.files();
        self.folders = files.folders;
        for (agent, path) in files.agents {
            self.follow(agent, path, false);
        }
        for (agent, path) in files.asides {
            self.follow(agent, path, true);
        }
        let parentage = &mut self.interpreter.parentage;
        let mut from_other_files: Vec<(AgentId, TranscriptStep)> = Vec::new();
        for (file, FollowedFile { tail, classifier, agent }) in self.files.iter_mut().enumerate() {
            let Some(agent) = agent else {
                tail.read(|bytes, _| {
                    from_other_files
                        .extend(TranscriptLine::parse(bytes).and_then(|line| classifier.classify_aside(&line)))
                })?;
                continue;
            };
            let mut filter = TotalsFilter::new(classifier);
            tail.read(|bytes, offset| filter.take(bytes, LineSpan { file, offset, length: bytes.len() }))?;
            let steps = filter.finish(tail.path());
            let first_time = steps.iter().map(|(_, step)| step.at).find(|at| *at > 0).unwrap_or(tail.modified());
            let has_grown = !steps.is_empty();
            for (agent, step) in steps {
                parentage.add(&agent, TranscriptStep { at: if step.at == 0 { first_time } else { step.at }, ..step });
            }
            if agent.is_main() {
                continue;
            }
            let is_at_work = self.interpreter.session.agent(agent).is_some_and(|agent| agent.is_at_work());
            if (has_grown || is_at_work)
                && let Some(index) = parentage.index_of(agent)
            {
                let node = &mut parentage.nodes[index];
                let folder = tail.path().parent().and_then(Path::file_name).unwrap_or_default();
                node.folder = folder.to_string_lossy().into();
                node.sidecar.refresh(tail.path());
                if let Some(pane) = self.location.panes.iter().find(|pane| pane.transcript == tail.path()) {
                    node.sidecar.name = Some(pane.name.clone());
                    node.sidecar.team_name = Some(pane.team.clone());
                }
            }
        }
        self.notes.read(&mut from_other_files)?;
        for (agent, step) in from_other_files {
            match parentage.index_of(&agent) {
                Some(index) => parentage.insert(index, step),
                // A side request must be billed even if its agent has no transcript.
                None if matches!(step.kind, StepKind::Aside(_)) => parentage.insert(MAIN, step),
                None => {}
            }
        }
        Ok(parentage.nodes.iter().any(|node| !node.steps.is_empty()))
    }

    /// Emits the session's folder, branch and so on, and again if they change, because the first lines may lack them.
    fn emit_session_info(&mut self) {
        let mut infos = self.files.iter().map(|file| file.classifier.info());
        let info = infos.find(|info| !info.cwd.is_empty()).cloned().unwrap_or_default();
        let info = SessionInfo {
            id: self.location.id.clone(),
            source: Source::ClaudeCode,
            cwd: info.cwd,
            branch: info.branch,
            name: self.files[0].classifier.name().map(String::from),
            attended: !info.headless,
            ..SessionInfo::default()
        };
        if info != self.interpreter.session.info {
            let firsts = self.interpreter.parentage.nodes.iter().filter_map(|node| node.steps.front());
            let at = firsts.map(|step| step.at).min().unwrap_or(self.files[0].tail.modified());
            self.interpreter.emit(MAIN, at, Event::Opened(info));
        }
    }

    fn keeps_no_process_file(&self) -> bool {
        let parts = self.files[0].classifier.info().version.split('.').map(str::parse);
        parts.collect::<Result<Vec<u32>, _>>().is_ok_and(|version| version[..] < FIRST_WITH_PROCESS_FILE[..])
    }
}
