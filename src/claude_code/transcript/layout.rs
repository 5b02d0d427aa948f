//! Where a session's files are.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use super::{
    classify::{Detail, LineClassifier},
    line::TranscriptLine,
    panes::{self, PaneTeammate},
    step::{LineSpan, StepKind},
    tail::head,
};
use crate::{
    claude_code::home::{self, Home, listing, modified},
    protocol::SessionListing,
    session::{AgentId, Millis, SessionId, Source, millis},
};

/// How deep `subagents/` is searched. A workflow's agents lie in `subagents/workflows/<run>/`.
const DEEPEST_FOLDER: usize = 4;

/// Where one session is on disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub id: SessionId,
    /// The project's folder of transcripts, not its working folder.
    pub project: PathBuf,
    /// The session's agent files that lie directly in `project`. Version 2.0 puts them there, and only their lines say
    /// which session they belong to.
    flat: Vec<PathBuf>,
    /// The teammates in panes that this session leads, oldest first.
    pub(super) panes: Vec<PaneTeammate>,
}

/// The files and folders of a session beside its main file.
#[derive(Default)]
pub(super) struct SessionFiles {
    pub agents: Vec<(AgentId, PathBuf)>,
    /// The files of side requests, which Claude Code makes outside the conversation. Each comes with the agent that
    /// pays for a request which names none.
    pub asides: Vec<(AgentId, PathBuf)>,
    /// The folders in which more files may appear.
    pub folders: Vec<PathBuf>,
}

impl SessionFiles {
    /// Adds `paths`, and the files in the `subagents/` folder that goes with the transcript of `owner`.
    fn add_subagents(&mut self, owner: &AgentId, transcript: &Path, mut paths: Vec<PathBuf>) {
        let mut pending = vec![(folder_of(transcript).join("subagents"), 1)];
        while let Some((folder, depth)) = pending.pop() {
            for entry in listing(&folder) {
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    paths.push(entry.path());
                } else if depth < DEEPEST_FOLDER {
                    pending.push((entry.path(), depth + 1));
                }
            }
            self.folders.push(folder);
        }
        paths.sort();
        for path in paths {
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            match agent_id(name) {
                Some(id) => self.agents.push((id, path)),
                None if name == "calls.jsonl.record" => self.asides.push((owner.clone(), path)),
                None => {}
            }
        }
        self.folders.extend(transcript.parent().map(PathBuf::from));
    }
}

impl Home {
    /// The folder of transcripts of each project.
    pub fn project_folders(&self) -> Vec<PathBuf> {
        listing(&self.projects_folder()).map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }

    /// Every session, in no order. A teammate in a pane is part of the session that leads it.
    pub fn sessions(&self) -> Vec<Location> {
        let mut found: HashMap<SessionId, Location> = HashMap::new();
        for location in self.project_folders().iter().flat_map(|project| Location::all_in(project)) {
            // A project that was moved or copied leaves the same session in two places.
            if found.get(&location.id).is_none_or(|other| modified(&other.main()) < modified(&location.main())) {
                found.insert(location.id.clone(), location);
            }
        }
        let mains: Vec<_> = found.values().map(|location| (location.id.clone(), location.main())).collect();
        for teammate in panes::teammates(&mains) {
            if let Some(lead) = teammate.lead.as_ref().and_then(|lead| found.get_mut(lead)) {
                let session = teammate.session.clone();
                lead.panes.push(teammate);
                found.remove(&session);
            }
        }
        found.into_values().collect()
    }
}

impl Location {
    /// The sessions of one project, including those that have agents' files and no main file.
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
        found
            .into_iter()
            .map(|(id, flat)| Self { id: SessionId::new(id), project: project.into(), flat, panes: Vec::new() })
            .collect()
    }

    /// The path of the main conversation's transcript.
    pub fn main(&self) -> PathBuf {
        self.project.join(format!("{}.jsonl", self.id))
    }

    /// Whether a change to this path may concern the session. If the path is a new file of the session's directly in
    /// the project's folder, it is added to `flat`.
    pub(super) fn claims(&mut self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_flat = path.parent() == Some(&self.project) && agent_id(name).is_some();
        let is_known = self.flat.iter().any(|flat| flat == path);
        if is_flat && !is_known && session_of(path).as_deref() == Some(self.id.as_str()) {
            self.flat.push(path.into());
            return true;
        }
        let is_of = |transcript: &Path| transcript.starts_with(path) || path.starts_with(folder_of(transcript));
        is_known || is_of(&self.main()) || self.panes.iter().any(|pane| is_of(&pane.transcript))
    }

    pub(super) fn files(&self) -> SessionFiles {
        let mut files = SessionFiles::default();
        files.add_subagents(&AgentId::main(), &self.main(), self.flat.clone());
        for pane in &self.panes {
            files.agents.push((pane.agent(), pane.transcript.clone()));
            files.add_subagents(&pane.agent(), &pane.transcript, Vec::new());
        }
        files
    }

    /// The files of the session's transcripts, the main conversation's first.
    pub fn transcripts(&self) -> Vec<PathBuf> {
        std::iter::once(self.main()).chain(self.files().agents.into_iter().map(|(_, path)| path)).collect()
    }

    /// When the main conversation's transcript last changed.
    pub fn modified(&self) -> Millis {
        modified(&self.main())
    }

    /// A figure that changes when any of the session's transcripts does, and the time of the latest change.
    pub fn stamp(&self) -> (u64, Millis) {
        let SessionFiles { agents, asides, .. } = self.files();
        let paths = agents.into_iter().chain(asides).map(|(_, path)| path).chain([self.main()]);
        paths.filter_map(|path| fs::metadata(path).ok()).fold((0, 0), |(stamp, latest), metadata| {
            let modified = metadata.modified().map_or(0, millis);
            (stamp.wrapping_add(metadata.len().rotate_left(24) ^ modified), latest.max(modified))
        })
    }

    /// The session's row in the list, as far as the start of its main file tells. Returns `None` if nothing was ever
    /// said in the session.
    pub fn read_header(&self) -> Option<SessionListing> {
        let main = self.main();
        let mut classifier = LineClassifier::new(AgentId::main(), Detail::Totals);
        let mut steps = Vec::new();
        let mut prompt = None;
        for bytes in head(&main) {
            classifier.classify(
                TranscriptLine::parse(&bytes).as_ref(),
                LineSpan { file: 0, offset: 0, length: 0 },
                &mut steps,
            );
            let mut has_begun = false;
            for (_, step) in steps.drain(..) {
                match step.kind {
                    StepKind::Commanded(command) => prompt = Some(command),
                    StepKind::Prompted { excerpt, .. } => {
                        prompt = Some(excerpt);
                        has_begun = true;
                    }
                    StepKind::Replied(_) => has_begun = true,
                    _ => {}
                }
            }
            if has_begun {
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
            title: classifier.name().map(String::from).or(prompt).unwrap_or_default(),
            cwd: classifier.info().cwd.clone(),
            branch: classifier.info().branch.clone(),
            updated,
            ..SessionListing::default()
        })
    }
}

/// The folder that a session's main transcript has beside it.
fn folder_of(transcript: &Path) -> PathBuf {
    transcript.with_extension("")
}

/// The id in the name of a subagent's transcript, or `None` for any other file.
fn agent_id(file_name: &str) -> Option<AgentId> {
    Some(AgentId::new(file_name.strip_prefix("agent-")?.strip_suffix(".jsonl")?)).filter(|id| !id.is_main())
}

/// The id of the session that an agent's file belongs to, from its first line that has one.
fn session_of(agent_file: &Path) -> Option<String> {
    head(agent_file).find_map(|bytes| TranscriptLine::parse(&bytes)?.session_id.owned()).filter(|id| home::is_name(id))
}
