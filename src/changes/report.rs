//! Works out what a session changed from its log, its worktrees and its transcripts. All of this blocks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    blame::BlamedText,
    git::{self, Checkout},
    log::{ChangeLog, Step},
    snapshot::{Snapshot, Version},
    transcript_edits::{self, TranscriptEdits},
};
use crate::{
    protocol::{Authors, ChangedFile, FileStatus, SessionChanges},
    session::{Agent, AgentId, Entry, Session, Worktree},
};

const FROM_TRANSCRIPTS: &str =
    "These are the edits that the transcripts record. What shell commands changed is not among them.";
const GIT_FAILED: &str =
    "`git status` failed here during the session, so changes by shell commands may be missing. Run it to see why.";
const OUTSIDE_GIT: &str = "Outside a git repository, only files that were edited with a tool are shown.";

pub struct ChangeReader<'a> {
    pub session: &'a Session,
    /// The session's folder in the store, unless Claude Code's own screen runs it.
    pub session_folder: Option<&'a Path>,
    pub cwd: &'a Path,
    pub vars: &'a BTreeMap<String, String>,
    /// The files of a live session are compared as they are now, and those of any other as the session left them.
    pub is_live: bool,
    /// The agent whose share is wanted, with that of its descendants, or `None` for everything.
    pub share: Option<&'a AgentId>,
}

impl ChangeReader<'_> {
    pub fn read(&self, mut transcript: impl FnMut(&AgentId) -> io::Result<Vec<Entry>>) -> io::Result<SessionChanges> {
        let cwd = self.cwd.canonicalize().unwrap_or_else(|_| self.cwd.into());
        let top = git::top_of(&cwd);
        let mut changes = SessionChanges::default();
        let mut files = Vec::new();
        let mut logged = HashSet::new();
        if let Some(folder) = self.session_folder {
            let log = ChangeLog::new(folder);
            let mut steps: BTreeMap<PathBuf, Vec<Step>> = BTreeMap::new();
            if log.has_gap() {
                changes.notes.push(GIT_FAILED.into());
            }
            for step in log.steps()? {
                steps.entry(step.path.as_path().into()).or_default().push(step);
            }
            for (path, steps) in steps.into_iter().filter(|(path, _)| self.worktree_with(path).is_none()) {
                files.extend(self.compare_steps(&log, &path, &steps).map(|file| (path.clone(), file)));
                logged.insert(path);
            }
            for agent in self.session.agents.iter().filter(|agent| self.counts_worktree_of(agent)) {
                let Some(worktree) = kept_worktree(agent) else { continue };
                match self.compare_worktree(agent, worktree) {
                    Ok(found) => files.extend(found),
                    Err(error) => {
                        changes.notes.push(format!("The worktree {} cannot be read: {error}.", worktree.path))
                    }
                }
            }
        }

        // A watched session has no log, and neither has what was done before brood kept one.
        let is_uncovered = |path: &Path| {
            let is_logged = logged.contains(path) || path.canonicalize().is_ok_and(|real| logged.contains(&real));
            self.session_folder.is_none() || !is_logged && self.worktree_with(path).is_none()
        };
        let mut edits = TranscriptEdits::default();
        for agent in &self.session.agents {
            let has_edits = agent.files.iter().any(|(path, changed)| *changed && is_uncovered(Path::new(path)));
            if has_edits || self.session_folder.is_none() && agent.call_count > 0 {
                let worktree = self.session.lineage(agent).find_map(|above| above.worktree.as_ref());
                edits.read(&agent.id, &transcript(&agent.id)?, worktree.map_or(&*cwd, |own| Path::new(&own.path)));
            }
        }
        let from_log = files.len();
        for (path, edits) in edits.into_files().filter(|(path, _)| is_uncovered(path)) {
            files.extend(transcript_edits::compare(&path, edits, |agent| self.counts(agent)).map(|file| (path, file)));
        }
        if self.session_folder.is_none() || from_log == 0 && !files.is_empty() {
            changes.notes.push(FROM_TRANSCRIPTS.into());
        } else if top.is_none() {
            changes.notes.push(OUTSIDE_GIT.into());
        }

        changes.files = files.into_iter().map(|(path, file)| self.finish(&path, file, top.unwrap_or(&cwd))).collect();
        changes.files.sort_by_cached_key(|file| {
            let owner = file.worktree_of.as_ref().and_then(|agent| self.session.agent(agent));
            (owner.map(|agent| agent.index), file.path.starts_with('/'), file.path.clone())
        });
        Ok(changes)
    }

    /// Gives a file its path within its checkout, and counts its lines.
    fn finish(&self, path: &Path, mut file: ChangedFile, top: &Path) -> ChangedFile {
        let worktree = self.worktree_with(path);
        let checkout = worktree.map_or(top, |(_, worktree)| Path::new(&worktree.path));
        file.path = path.strip_prefix(checkout).or(path.strip_prefix(self.cwd)).unwrap_or(path).display().to_string();
        file.worktree_of = worktree.map(|(agent, _)| agent.id.clone());
        for line in file.hunks.iter().flat_map(|hunk| hunk.diff.lines()) {
            file.added += usize::from(line.starts_with('+'));
            file.removed += usize::from(line.starts_with('-'));
        }
        file
    }

    fn counts(&self, agent: &AgentId) -> bool {
        let Some(share) = self.share else { return true };
        let mut lineage = self.session.agent(agent).into_iter().flat_map(|agent| self.session.lineage(agent));
        // Every agent descends from `main`, whose share is only what it did itself.
        agent == share || !share.is_main() && lineage.any(|above| above.id == *share)
    }

    /// An agent without a worktree of its own works in that of the nearest agent above it.
    fn counts_worktree_of(&self, owner: &Agent) -> bool {
        let sharer = self.share.and_then(|share| self.session.agent(share));
        let nearest = sharer.and_then(|sharer| self.session.lineage(sharer).find(|above| above.worktree.is_some()));
        self.counts(&owner.id) || nearest.is_some_and(|nearest| nearest.id == owner.id)
    }

    fn worktree_with(&self, path: &Path) -> Option<(&Agent, &Worktree)> {
        let mut worktrees = self.session.agents.iter().filter_map(|agent| Some((agent, agent.worktree.as_ref()?)));
        worktrees.find(|(_, worktree)| !worktree.path.is_empty() && path.starts_with(&worktree.path))
    }

    fn compare_steps(&self, log: &ChangeLog, path: &Path, steps: &[Step]) -> Option<ChangedFile> {
        let now = if self.is_live { Some(Snapshot::take(path)) } else { None };
        let mut history = history(steps, now.as_ref().map(|now| now.version));
        for (_, authors) in &mut history {
            authors.take_if(|authors| !authors.agents.iter().any(|agent| self.counts(agent)));
        }
        // What came before the first change that counts is of no account.
        history.drain(..history.iter().position(|(_, authors)| authors.is_some())? - 1);
        let text = |version: Version| match &now {
            Some(now) if now.version == version && now.text.is_some() => now.text.clone(),
            _ => log.text(version),
        };
        compare_history(&history, text)
    }

    /// All that a worktree holds that the main checkout has not had, committed or not.
    fn compare_worktree(&self, owner: &Agent, worktree: &Worktree) -> io::Result<Vec<(PathBuf, ChangedFile)>> {
        let checkout = Checkout::new(Path::new(&worktree.path), self.vars);
        let start =
            if worktree.base_commit.is_empty() { checkout.first_commit()? } else { worktree.base_commit.clone() };
        let base = checkout.shared_commit(start);
        let status = checkout.status()?;
        let committed = checkout.files_between(Some(&base), status.head.as_deref())?;
        let paths: BTreeSet<_> = status.files.iter().chain(&committed).map(PathBuf::as_path).collect();
        let paths = Vec::from_iter(paths);
        let mut files = Vec::new();
        for (path, before) in paths.iter().zip(checkout.contents(Some(&base), &paths)?) {
            let after = Snapshot::take(path);
            let before = before.with_line_ends_of(&after);
            let has_edited = |agent: &&Agent| agent.files.get(&*path.to_string_lossy()) == Some(&true);
            let mut agents: Vec<_> = self.session.subtree(owner).filter(has_edited).map(|it| it.id.clone()).collect();
            if agents.is_empty() {
                agents.push(owner.id.clone());
            }
            let history = [(before.version, None), (after.version, Some(Authors { agents, is_guess: false }))];
            let text = |version| match version {
                Version::Absent => Some(String::new()),
                _ if version == before.version => before.text.clone(),
                _ => after.text.clone(),
            };
            files.extend(compare_history(&history, text).map(|file| (path.to_path_buf(), file)));
        }
        Ok(files)
    }
}

fn kept_worktree(agent: &Agent) -> Option<&Worktree> {
    agent.worktree.as_ref().filter(|worktree| !worktree.removed && Path::new(&worktree.path).is_dir())
}

/// The versions that led to a file's last one, each with the authors of the change to it. The first has none.
///
/// When a change from outside brings back an earlier version, as a rewind or a switch of branches does, the history is
/// again what it was at that version.
fn history(steps: &[Step], now: Option<Version>) -> Vec<(Version, Option<Authors>)> {
    let changes = steps.iter().flat_map(|step| [(step.before, None), (step.after, step.authors.as_ref())]);
    // Each node is a version, its authors, and the index of the node before it.
    let mut nodes: Vec<(Version, Option<&Authors>, Option<usize>)> = Vec::new();
    let mut latest_with = HashMap::new();
    let mut current = None;
    for (version, authors) in changes.chain(now.map(|now| (now, None))) {
        let is_unchanged = current.is_some_and(|current: usize| nodes[current].0 == version);
        if is_unchanged {
            continue;
        }
        match latest_with.get(&version) {
            Some(earlier) if authors.is_none() => current = Some(*earlier),
            _ => {
                latest_with.insert(version, nodes.len());
                nodes.push((version, authors, current));
                current = Some(nodes.len() - 1);
            }
        }
    }
    let newest_first = std::iter::successors(current, |index| nodes[*index].2);
    let mut history: Vec<_> = newest_first.map(|index| (nodes[index].0, nodes[index].1.cloned())).collect();
    history.reverse();
    history
}

/// The diff of the changes that have authors, or `None` if nothing is left of them.
fn compare_history(
    history: &[(Version, Option<Authors>)],
    text: impl Fn(Version) -> Option<String>,
) -> Option<ChangedFile> {
    let ((first, _), (last, last_authors)) = (history.first()?, history.last()?);
    let status = match (first, last) {
        _ if first == last => return None,
        (_, Version::Absent) if last_authors.is_none() => return None,
        (_, Version::Absent) => FileStatus::Deleted,
        (Version::Absent, _) => FileStatus::Added,
        _ => FileStatus::Modified,
    };
    let mut file = ChangedFile { status, ..ChangedFile::default() };
    let mut blamed = text(*first).map(|text| BlamedText::new(&text));
    for (version, authors) in &history[1..] {
        if let Some(authors) = authors {
            file.authors.add(authors);
        }
        match (&mut blamed, text(*version)) {
            (Some(blamed), Some(text)) => blamed.change(&text, authors.as_ref()),
            _ => blamed = None,
        }
    }
    if let Some(blamed) = blamed {
        file.is_compared = true;
        file.hunks = blamed.hunks(true);
        if file.hunks.is_empty() && status == FileStatus::Modified {
            return None;
        }
    }
    Some(file)
}
