//! Teammates in tmux panes. Each runs as a session of its own, and only its lines say that it belongs to a team.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use memchr::memmem;

use super::{line::TranscriptLine, tail::head};
use crate::{
    claude_code::home::modified,
    session::{AgentId, Millis, SessionId, millis},
};

/// A teammate's file names its team within this many bytes. Every session's file is looked at, so little of it is read.
const SNIFFED: u64 = 4 << 10;
/// A lead's transcript records the start of a teammate at most this long before the teammate's first line.
const LONGEST_START: Millis = 10 * 60 * 1000;

/// What is known for good about each session's file: the teammate that it is, if it is one. Neither the start of a file
/// nor a teammate's lead ever changes, and the list of sessions is made again at every change.
/// The paths are kept as plain bytes, which compare several times faster.
static KNOWN: Mutex<BTreeMap<OsString, Option<PaneTeammate>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, PartialEq)]
pub struct PaneTeammate {
    pub session: SessionId,
    pub transcript: PathBuf,
    pub name: String,
    pub team: String,
    /// The session that leads the team. Without one, the teammate is listed as a session.
    pub lead: Option<SessionId>,
    started: Millis,
    is_lead_settled: bool,
}

impl PaneTeammate {
    /// The teammate's id in its lead's session. A name would not do, since a lead that is resumed can give it again.
    pub fn agent(&self) -> AgentId {
        AgentId::new(self.session.as_str())
    }

    /// The id by which Claude Code knows the teammate.
    pub fn address(&self) -> String {
        format!("{}@{}", self.name, self.team)
    }
}

/// The teammates among `sessions`, each of which is given by its id and the path of its main transcript.
pub fn teammates(sessions: &[(SessionId, PathBuf)]) -> Vec<PaneTeammate> {
    let mut teammates = Vec::new();
    let mut others = Vec::new();
    for session in sessions {
        match identify(&session.0, &session.1) {
            Some(teammate) => teammates.push(teammate),
            None => others.push(session),
        }
    }
    for teammate in teammates.iter_mut().filter(|teammate| !teammate.is_lead_settled) {
        find_lead(teammate, &others);
        known().insert(teammate.transcript.clone().into(), Some(teammate.clone()));
    }
    teammates.sort_by(|one, other| (one.started, &one.name).cmp(&(other.started, &other.name)));
    teammates
}

fn known() -> MutexGuard<'static, BTreeMap<OsString, Option<PaneTeammate>>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identify(session: &SessionId, transcript: &Path) -> Option<PaneTeammate> {
    if let Some(known) = known().get(transcript.as_os_str()) {
        return known.clone();
    }
    // Opening a pipe would block.
    if !transcript.is_file() {
        return None;
    }
    let mut start = Vec::with_capacity(SNIFFED as usize);
    File::open(transcript).ok()?.take(SNIFFED).read_to_end(&mut start).ok()?;
    if memmem::find(&start, br#""teamName""#).is_none() {
        if start.len() as u64 == SNIFFED {
            known().insert(transcript.into(), None);
        }
        return None;
    }
    head(transcript).find_map(|bytes| {
        let line = TranscriptLine::parse(&bytes).filter(|line| &*line.kind == "user")?;
        Some(line.team_name.owned().zip(line.agent_name.owned()).map(|(team, name)| PaneTeammate {
            session: session.clone(),
            transcript: transcript.into(),
            name,
            team,
            lead: None,
            started: line.at().unwrap_or(0),
            is_lead_settled: false,
        }))
    })?
}

/// A team is named after the first characters of its lead's id. But a lead gets a new id at `/clear`, and older versions
/// let it choose the name, so where the name leaves a doubt the transcripts are searched for the teammate's start.
fn find_lead(teammate: &mut PaneTeammate, sessions: &[&(SessionId, PathBuf)]) {
    let prefix = teammate.team.strip_prefix("session-").filter(|prefix| !prefix.is_empty());
    let namesake = prefix.and_then(|prefix| sessions.iter().find(|(id, _)| id.as_str().starts_with(prefix)));
    let address = format!("\"{}\"", teammate.address());
    let has_started_it = |path: &Path| {
        path.parent() == teammate.transcript.parent()
            && modified(path) + LONGEST_START >= teammate.started
            && head(path).find_map(|bytes| TranscriptLine::parse(&bytes)?.at()).is_some_and(|at| at <= teammate.started)
            && mentions(path, &address)
    };
    let sure = namesake
        .filter(|(_, path)| modified(path) >= teammate.started)
        .or_else(|| sessions.iter().find(|(_, path)| has_started_it(path)));
    teammate.is_lead_settled = sure.is_some() || teammate.started + LONGEST_START < millis(SystemTime::now());
    teammate.lead = sure.or(namesake).map(|(id, _)| id.clone());
}

fn mentions(transcript: &Path, text: &str) -> bool {
    let Ok(file) = File::open(transcript) else { return false };
    let finder = memmem::Finder::new(text);
    BufReader::new(file).split(b'\n').map_while(Result::ok).any(|line| finder.find(&line).is_some())
}
