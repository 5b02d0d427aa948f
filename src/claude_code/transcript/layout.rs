//! Where a session's files are.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use super::{
    classify::{Detail, LineClassifier},
    line::TranscriptLine,
    step::{LineSpan, StepKind},
};
use crate::{
    claude_code::home::{self, Home, listing, modified},
    protocol::SessionListing,
    session::{AgentId, Millis, SessionId, Source, millis},
};

/// How far into a file its first prompt or its session's id is looked for.
const HEAD: u64 = 4 << 20;
/// Workflow agents lie in `subagents/workflows/<run>/`.
const DEEPEST_FOLDER: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub id: SessionId,
    pub project: PathBuf,
    /// Version 2.0 puts agents' files beside the sessions, and only their lines say whose they are.
    flat: Vec<PathBuf>,
}

/// The files and folders of a session beside its main file.
#[derive(Default)]
pub(super) struct SessionFiles {
    pub agents: Vec<(AgentId, PathBuf)>,
    pub asides: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Home {
    pub fn project_folders(&self) -> Vec<PathBuf> {
        listing(&self.projects_folder()).map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }

    /// Every session, in no order.
    pub fn sessions(&self) -> Vec<Location> {
        let mut found: HashMap<SessionId, Location> = HashMap::new();
        for location in self.project_folders().iter().flat_map(|project| Location::all_in(project)) {
            // A project that was moved or copied leaves the same session in two places.
            if found.get(&location.id).is_none_or(|other| modified(&other.main()) < modified(&location.main())) {
                found.insert(location.id.clone(), location);
            }
        }
        found.into_values().collect()
    }
}

impl Location {
    /// The sessions of one project. A main file may be absent.
    fn all_in(project: &Path) -> Vec<Self> {
        let mut found: HashMap<String, Vec<PathBuf>> = HashMap::new();
        let mut folders = Vec::new();
        for entry in listing(project) {
            let Ok(name) = entry.file_name().into_string() else { continue };
            if agent_id(&name).is_some() {
                if let Some(session) = session_of(&entry.path()) {
                    found.entry(session).or_default().push(entry.path());
                }
            } else if let Some(id) = name.strip_suffix(".jsonl") {
                found.entry(id.into()).or_default();
            } else {
                folders.push(name);
            }
        }
        for name in folders {
            if !found.contains_key(&name) && project.join(&name).join("subagents").is_dir() {
                found.insert(name, Vec::new());
            }
        }
        found.into_iter().map(|(id, flat)| Self { id: SessionId::new(id), project: project.into(), flat }).collect()
    }

    pub(super) fn main(&self) -> PathBuf {
        self.project.join(format!("{}.jsonl", self.id))
    }

    /// Whether a change to this path may concern the session. A new flat agent file of its own is adopted.
    pub(super) fn claims(&mut self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_flat = path.parent() == Some(&self.project) && agent_id(name).is_some();
        let is_known = self.flat.iter().any(|flat| flat == path);
        if is_flat && !is_known && session_of(path).as_deref() == Some(self.id.as_str()) {
            self.flat.push(path.into());
            return true;
        }
        is_known || self.main().starts_with(path) || path.starts_with(self.project.join(self.id.as_str()))
    }

    pub(super) fn files(&self) -> SessionFiles {
        let folder = self.project.join(self.id.as_str());
        let mut files = SessionFiles::default();
        let mut paths = self.flat.clone();
        let mut pending = vec![(folder.join("subagents"), 1)];
        while let Some((folder, depth)) = pending.pop() {
            for entry in listing(&folder) {
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true => pending.extend((depth < DEEPEST_FOLDER).then(|| (entry.path(), depth + 1))),
                    false => paths.push(entry.path()),
                }
            }
            files.folders.push(folder);
        }
        paths.sort();
        for path in paths {
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            match agent_id(name) {
                Some(id) => files.agents.push((id, path)),
                None if name == "calls.jsonl.record" => files.asides.push(path),
                None => {}
            }
        }
        files.folders.push(self.project.clone());
        files
    }

    /// A figure that changes when any of the session's transcripts does, and the time of the latest change.
    pub fn stamp(&self) -> (u64, Millis) {
        let SessionFiles { agents, asides, .. } = self.files();
        let paths = agents.into_iter().map(|(_, path)| path).chain(asides).chain([self.main()]);
        paths.filter_map(|path| fs::metadata(path).ok()).fold((0, 0), |(stamp, latest), metadata| {
            let modified = metadata.modified().map_or(0, millis);
            (stamp.wrapping_add(metadata.len().rotate_left(24) ^ modified), latest.max(modified))
        })
    }

    /// The session's row as far as the start of its main file tells, or `None` if nothing was ever said in it.
    pub fn read_header(&self) -> Option<SessionListing> {
        let main = self.main();
        let mut classifier = LineClassifier::new(AgentId::main(), Detail::Totals);
        let (mut steps, mut prompt) = (Vec::new(), None);
        for bytes in head(&main) {
            classifier.classify(
                TranscriptLine::parse(&bytes).as_ref(),
                LineSpan { file: 0, offset: 0, length: 0 },
                &mut steps,
            );
            let mut replied = false;
            for (_, step) in steps.drain(..) {
                match step.kind {
                    StepKind::Commanded(command) => prompt = Some(command),
                    StepKind::Prompted { excerpt, .. } => (prompt, replied) = (Some(excerpt), true),
                    StepKind::Replied(_) => replied = true,
                    _ => {}
                }
            }
            if replied {
                prompt.get_or_insert_default();
                break;
            }
        }
        let updated = match prompt {
            Some(_) => modified(&main),
            None if self.files().agents.is_empty() => return None,
            None => self.stamp().1,
        };
        Some(SessionListing {
            id: self.id.clone(),
            source: Source::ClaudeCode,
            title: prompt.unwrap_or_default(),
            cwd: classifier.info.cwd,
            branch: classifier.info.branch,
            updated,
            ..SessionListing::default()
        })
    }
}

fn agent_id(file_name: &str) -> Option<AgentId> {
    Some(AgentId::new(file_name.strip_prefix("agent-")?.strip_suffix(".jsonl")?)).filter(|id| !id.is_main())
}

fn session_of(agent_file: &Path) -> Option<String> {
    head(agent_file).find_map(|bytes| TranscriptLine::parse(&bytes)?.session_id.owned()).filter(|id| home::is_name(id))
}

fn head(path: &Path) -> impl Iterator<Item = Vec<u8>> + use<> {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.into_iter().flat_map(|file| BufReader::new(file.take(HEAD)).split(b'\n').map_while(Result::ok))
}
