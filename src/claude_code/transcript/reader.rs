//! Follows the files of one session.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    classify::{Detail, Digester},
    entries::Cursor,
    fetch::Shelf,
    interpreter::Interpreter,
    layout::Location,
    line::Line,
    parentage::MAIN,
    step::{Deed, Span, Step},
    tail::{Tail, Void},
    totals_filter::Skimmer,
};
use crate::{
    claude_code::{
        home::Home,
        hook::notes::{Mark, Marked},
        liveness::Process,
    },
    protocol::Change,
    session::{AgentId, Entry, Event, Millis, ModelTable, Session, SessionInfo, Source},
};

/// Versions before this may keep no file about their process.
const FIRST_WITH_PROCESS_FILE: [u32; 3] = [2, 1, 100];
/// How long a session of such a version counts as running after its last line.
const PRESUMED_LIFE: Millis = 10 * 60 * 1000;

pub struct Reader {
    home: Home,
    location: Location,
    models: Arc<ModelTable>,
    detail: Detail,
    story: Interpreter,
    /// The main file first.
    feeds: Vec<Feed>,
    fed: HashSet<PathBuf>,
    marks: Tail,
    folders: Vec<PathBuf>,
    cursors: HashMap<AgentId, Cursor>,
    is_closed: bool,
    deadline: Option<Millis>,
}

struct Feed {
    tail: Tail,
    digester: Digester,
    /// `None` for the file of requests beside the conversation.
    agent: Option<AgentId>,
}

pub enum News {
    Changes(Vec<Change>),
    /// What was reported so far is void, and the session has been read anew.
    Reset,
}

impl Reader {
    /// Reads nothing until the first [`Self::poll`], which reports every record so far.
    pub fn new(home: &Home, location: Location, models: Arc<ModelTable>, detail: Detail) -> Self {
        let mut reader = Self {
            home: home.clone(),
            story: Interpreter::new(models.clone(), detail),
            feeds: Vec::new(),
            fed: HashSet::new(),
            marks: Tail::new(home.marks_file(&location.id)),
            folders: Vec::new(),
            cursors: HashMap::new(),
            is_closed: false,
            deadline: None,
            location,
            models,
            detail,
        };
        reader.feed(Some(AgentId::main()), reader.location.main());
        reader
    }

    /// `open` in it says whether the session runs.
    pub fn session(&self) -> &Session {
        &self.story.session
    }

    /// The folders in which the session's files change or appear.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(PathBuf::as_path).chain(self.marks.path.parent())
    }

    /// Takes note of a changed path, and says whether it calls for a poll.
    pub fn notice(&mut self, path: &Path) -> bool {
        self.location.claims(path) || self.marks.path.starts_with(path)
    }

    /// When to poll even if no file changes.
    pub fn deadline(&self) -> Option<Millis> {
        self.deadline
    }

    /// Reads what is new. Look the process up first, so that its last lines are read before it is found gone.
    pub fn poll(&mut self, process: Option<&Process>, now: Millis) -> News {
        if self.advance(process, now).is_err() {
            *self = Self::new(&self.home, self.location.clone(), self.models.clone(), self.detail);
            // Only something that was reported can be void, and this reader has reported nothing.
            let _ = self.advance(process, now);
            self.story.records = Vec::new();
            return News::Reset;
        }
        let mut changes: Vec<_> = std::mem::take(&mut self.story.records).into_iter().map(Change::Record).collect();
        let mut shelf = Shelf::new(self.feeds.iter().map(|feed| feed.tail.path.as_path()).collect());
        for (agent, cursor) in &mut self.cursors {
            if let Some(entries) = cursor.advance(&self.story, &mut shelf) {
                changes.extend(entries.into_iter().map(|entry| Change::Entry { agent: agent.clone(), entry }));
            } else if let Some(place) = self.story.family.place(agent) {
                let entries;
                (*cursor, entries) = Cursor::open(&self.story, place, &mut shelf);
                changes.push(Change::Transcript { agent: agent.clone(), entries });
            }
        }
        News::Changes(changes)
    }

    /// An agent's transcript so far. Later polls report what is added to it.
    pub fn transcript(&mut self, agent: &AgentId) -> Vec<Entry> {
        let Some(place) = self.story.family.place(agent) else { return Vec::new() };
        let mut shelf = Shelf::new(self.feeds.iter().map(|feed| feed.tail.path.as_path()).collect());
        let (cursor, entries) = Cursor::open(&self.story, place, &mut shelf);
        self.cursors.insert(agent.clone(), cursor);
        entries
    }

    fn feed(&mut self, agent: Option<AgentId>, path: PathBuf) {
        if self.fed.insert(path.clone()) {
            let digester = Digester::new(agent.clone().unwrap_or_default(), self.detail);
            self.feeds.push(Feed { tail: Tail::new(path), digester, agent });
        }
    }

    fn advance(&mut self, process: Option<&Process>, now: Millis) -> Result<(), Void> {
        let has_news = self.read()?;
        if self.is_closed {
            // Those who were taken for interrupted may not have been.
            return if has_news || process.is_some() { Err(Void) } else { Ok(()) };
        }
        self.story.family.survey()?;
        self.introduce();
        self.story.play();
        let presumed_until = self.story.session.updated.saturating_add(PRESUMED_LIFE);
        let is_presumed = process.is_none() && now < presumed_until && self.keeps_no_process_file();
        if process.is_some() || is_presumed {
            let settles = self.story.settle(process, now);
            self.deadline = settles.into_iter().chain(is_presumed.then_some(presumed_until)).min();
            return Ok(());
        }
        for feed in self.feeds.iter().filter(|feed| feed.tail.is_torn()) {
            let place = feed.agent.as_ref().and_then(|agent| self.story.family.place(agent));
            self.story.damage(place.unwrap_or(MAIN), self.story.session.updated);
        }
        self.story.close();
        (self.is_closed, self.deadline) = (true, None);
        Ok(())
    }

    /// Queues the steps of all new lines, and says whether there were any.
    fn read(&mut self) -> Result<bool, Void> {
        let files = self.location.files();
        self.folders = files.folders;
        files.agents.into_iter().for_each(|(agent, path)| self.feed(Some(agent), path));
        files.asides.into_iter().for_each(|path| self.feed(None, path));
        let family = &mut self.story.family;
        let mut beside: Vec<(AgentId, Step)> = Vec::new();
        for (file, Feed { tail, digester, agent }) in self.feeds.iter_mut().enumerate() {
            let mut skimmer = Skimmer::new(digester);
            tail.read(|bytes, offset| match agent {
                Some(_) => skimmer.take(bytes, Span { file, offset, length: bytes.len() }),
                None => beside.extend(Line::parse(bytes).and_then(|line| skimmer.digester.digest_aside(&line))),
            })?;
            let steps = skimmer.finish(&tail.path);
            let first_time = steps.iter().map(|(_, step)| step.at).find(|at| *at > 0).unwrap_or(tail.modified());
            let has_grown = !steps.is_empty();
            for (agent, step) in steps {
                family.add(&agent, Step { at: if step.at == 0 { first_time } else { step.at }, ..step });
            }
            let Some(agent) = agent.as_ref().filter(|agent| !agent.is_main()) else { continue };
            let is_at_work = self.story.session.agent(agent).is_some_and(|agent| agent.is_at_work());
            if let Some(place) = family.place(agent).filter(|_| has_grown || is_at_work) {
                let member = &mut family.members[place];
                let folder = tail.path.parent().and_then(Path::file_name).unwrap_or_default();
                member.folder = folder.to_string_lossy().into();
                member.sidecar.refresh(&tail.path);
            }
        }
        self.marks.read(|line, _| beside.extend(Marked::parse(line).map(step_of_note)))?;
        for (agent, step) in beside {
            let is_request = matches!(step.deed, Deed::Aside(_));
            if let Some(place) = family.place(&agent).or(is_request.then_some(MAIN)) {
                family.insert(place, step);
            }
        }
        Ok(family.members.iter().any(|member| !member.steps.is_empty()))
    }

    /// Emits the facts of the session, which its first lines may lack.
    fn introduce(&mut self) {
        let mut settings = self.feeds.iter().map(|feed| &feed.digester.setting);
        let setting = settings.find(|setting| !setting.cwd.is_empty()).cloned().unwrap_or_default();
        let info = SessionInfo {
            id: self.location.id.clone(),
            source: Source::ClaudeCode,
            cwd: setting.cwd,
            branch: setting.branch,
            attended: !setting.headless,
            ..SessionInfo::default()
        };
        if info != self.story.session.info {
            let firsts = self.story.family.members.iter().filter_map(|member| member.steps.front());
            let at = firsts.map(|step| step.at).min().unwrap_or(self.feeds[0].tail.modified());
            self.story.emit(MAIN, at, Event::Opened(info));
        }
    }

    fn keeps_no_process_file(&self) -> bool {
        let parts = self.feeds[0].digester.setting.version.split('.').map(str::parse);
        parts.collect::<Result<Vec<u32>, _>>().is_ok_and(|version| version[..] < FIRST_WITH_PROCESS_FILE[..])
    }
}

/// The step that one of our own notes about the session stands for, and the agent that the note concerns.
fn step_of_note(note: Marked) -> (AgentId, Step) {
    let deed = match note.mark {
        Mark::Stop(reason) => Deed::Flagged(reason),
        Mark::Asking(tool) => Deed::Asked(tool),
        Mark::Budget(budget) => Deed::BudgetSet(budget),
    };
    (note.agent, Step { at: note.at, deed })
}
