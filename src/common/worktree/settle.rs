//! Merging a worktree into the user's checkout, or discarding it.

use std::path::Path;

use tokio::sync::Mutex;

use super::{Git, LIST, checkout, verify};
use crate::{
    process::{ProcessScope, Spec},
    session::{Agent, Event, Level, Worktree, WorktreeFate, format},
    store::SessionLog,
};

/// The id by which the tracker of changes knows a merge.
const MERGE_CALL: &str = "merge";
const CONFLICTS_NAMED: usize = 5;
/// An agent can have written a hook, so none runs.
const NO_HOOKS: [&str; 2] = ["-c", "core.hooksPath=/dev/null"];

/// Merges take turns, as each builds on the commit that the one before it made.
static SETTLING: Mutex<()> = Mutex::const_new(());

/// What came of merging or discarding an agent's worktree.
pub struct Settlement {
    index: usize,
    /// The worktree as it now is and what to tell the user, or why nothing was changed.
    outcome: Result<(Worktree, String), String>,
}

impl SessionLog {
    /// The work of merging or discarding an agent's worktree. Pass its result to [`Self::worktree_settled`].
    pub fn settle_worktree(
        &self,
        index: usize,
        fate: WorktreeFate,
        scope: ProcessScope,
    ) -> Result<impl Future<Output = Settlement> + Send + use<>, String> {
        let agent = self.agent(index);
        let worktree = agent.worktree.clone().filter(|kept| !kept.removed).ok_or("That agent has no worktree.")?;
        if self.session().subtree(agent).any(Agent::is_at_work) {
            return Err("An agent is still at work in that worktree; stop it or wait.".into());
        }
        let message = commit_message(agent);
        let (tracker, id) = (self.changes().clone(), agent.id.clone());
        Ok(async move {
            let _alone = SETTLING.lock().await;
            let outcome = match fate {
                WorktreeFate::Merged => {
                    // The files that the merge changes in the checkout count as this agent's changes.
                    tracker.track_command(&id, MERGE_CALL, "").prepare(None).await;
                    let merged = merge(&scope, worktree, &message).await;
                    tracker.end_call(&id, MERGE_CALL);
                    merged.map_err(|why| format!("Nothing was merged: {why}"))
                }
                WorktreeFate::Discarded => {
                    discard(&scope, worktree).await.map_err(|why| format!("The worktree was not discarded: {why}"))
                }
            };
            Settlement { index, outcome }
        })
    }

    /// Records and shows the outcome. Returns what to tell the main conversation, which knows the worktree as kept.
    pub fn worktree_settled(&mut self, Settlement { index, outcome }: Settlement) -> Option<String> {
        let (worktree, text) = match outcome {
            Ok(settled) => settled,
            // The user asked twice, and the first time succeeded.
            Err(_) if self.agent(index).worktree.as_ref().is_some_and(|worktree| worktree.removed) => return None,
            Err(why) => {
                self.add_note(index, Level::Warning, &why);
                self.show_toast(Level::Warning, why);
                return None;
            }
        };
        let done = match worktree.fate {
            Some(WorktreeFate::Discarded) => "discarded",
            _ => "merged and removed",
        };
        let news = format!("The user {done} the worktree {}.", worktree.path);
        self.record_event(index, Event::WorktreeSet(worktree));
        self.add_note(index, Level::Info, &text);
        self.show_toast(Level::Info, text);
        Some(news)
    }
}

/// The agent's task as the subject of a commit.
fn commit_message(agent: &Agent) -> String {
    let task = agent.spawn.description.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut letters = task.chars();
    match letters.next() {
        Some(first) => first.to_uppercase().chain(letters).collect(),
        None => format!("Add the work of {}", agent.spawn.agent_type),
    }
}

/// Merges all that a worktree holds, committed or not, and removes the worktree.
///
/// The merge is made apart from any checkout, and the user's branch then only moves forward to it. So a conflict or a
/// refusal changes nothing.
pub(super) async fn merge(
    scope: &ProcessScope,
    worktree: Worktree,
    message: &str,
) -> Result<(Worktree, String), String> {
    let own = Git { scope, folder: Path::new(&worktree.path) };
    let main = Git { scope, folder: checkout(&worktree) };
    verify(scope, own.folder).await.map_err(|cause| format!("the worktree cannot be used, as {cause}."))?;
    let tip = commit_everything(&own, message).await?;
    let head = main.run(&["rev-parse", "HEAD"]).await?;
    let branch = main.run(&["rev-parse", "--abbrev-ref", "HEAD"]).await?;
    let base =
        main.run(&["merge-base", &head, &tip]).await.map_err(|_| format!("it shares no commit with {branch}."))?;
    let merged = if base == head {
        tip.clone()
    } else if base == tip {
        head.clone()
    } else {
        let tree = merged_tree(&main, &head, &tip, &branch).await?;
        main.run(&["commit-tree", &tree, "-p", &head, "-p", &tip, "-m", &format!("Merge: {message}")]).await?
    };
    let forward = ["merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", &merged];
    main.run(&[&NO_HOOKS[..], &forward].concat()).await.map_err(|refusal| explain_refusal(&refusal))?;

    let mut text = format!("Merged into {branch} as {}: {message}", merged.get(..7).unwrap_or(&merged));
    // A worktree may have started from commits that the user's branch lacked, which are in no agent's changes.
    let brought = main.run(&["rev-list", "--count", &format!("{head}..{}", worktree.base_commit)]).await;
    if let Ok(count @ 1..) = brought.unwrap_or_default().parse() {
        let commits = format::count(count, "commit");
        text += &format!(". With it came {commits} of {}, from which the worktree started", worktree.base);
    }
    // Without force, git keeps a worktree that holds what the merge could not take, such as a repository.
    let removal = async {
        own.run(&[&NO_HOOKS[..], &["reset", "--quiet", &tip]].concat()).await?;
        remove_with_branch(&main, &worktree, &[]).await
    };
    Ok(match removal.await {
        Ok(()) => (Worktree { removed: true, fate: Some(WorktreeFate::Merged), ..worktree }, text),
        Err(why) => (Worktree { base_commit: tip, ..worktree }, format!("{text}. The worktree is kept: {why}")),
    })
}

/// A commit with all of a worktree's files. The worktree's own branch and index stay as they are.
async fn commit_everything(git: &Git<'_>, message: &str) -> Result<String, String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let index = scratch.path().join("index");
    // A copy of the index spares git from reading every file, and holds any ignored file that was added by force.
    let own_index = git.folder.join(git.run(&["rev-parse", "--git-path", "index"]).await?);
    copy_index(&own_index, &index).await.map_err(|error| format!("the worktree's index cannot be read: {error}"))?;
    let env = vec![("GIT_INDEX_FILE".to_owned(), index.to_string_lossy().into_owned())];
    let run = |arguments: &[&str]| git.capture(Spec { env: env.clone(), ..git.spec(&[&NO_HOOKS, arguments].concat()) });
    run(&["add", "--all"]).await?;
    let tree = run(&["write-tree"]).await?.stdout.trim().to_owned();
    let head = git.run(&["rev-parse", "HEAD"]).await?;
    if git.run(&["rev-parse", "HEAD^{tree}"]).await? == tree {
        return Ok(head);
    }
    git.run(&["commit-tree", &tree, "-p", &head, "-m", message]).await
}

/// Copies an index with its time, by which git knows the files that changed in the moment that it was written.
async fn copy_index(from: &Path, to: &Path) -> std::io::Result<()> {
    let modified = tokio::fs::metadata(from).await?.modified()?;
    tokio::fs::copy(from, to).await?;
    tokio::fs::File::open(to).await?.into_std().await.set_modified(modified)
}

async fn merged_tree(git: &Git<'_>, head: &str, tip: &str, branch: &str) -> Result<String, String> {
    let spec = git.spec(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", head, tip]);
    let merged = git.scope.capture(spec).await.map_err(|error| error.to_string())?;
    let mut fields = merged.stdout.split_terminator('\0');
    match (merged.code, fields.next()) {
        (Some(0), Some(tree)) => Ok(tree.into()),
        (Some(1), Some(_)) => Err(format!(
            "it conflicts with {branch} in {}. Ask the agent to merge {branch} into its worktree, then try again.",
            name_some(&fields.collect::<Vec<_>>())
        )),
        (Some(129), _) => Err("this needs git 2.38 or later.".into()),
        _ => Err(merged.stderr.trim().into()),
    }
}

/// Git lists the files that are in the way each on a line of its own, after a tab.
fn explain_refusal(refusal: &str) -> String {
    let files: Vec<_> = refusal.lines().filter_map(|line| line.strip_prefix('\t')).collect();
    if files.is_empty() {
        return refusal.into();
    }
    format!("it would overwrite uncommitted changes to {}. Commit or stash them, then try again.", name_some(&files))
}

fn name_some(files: &[&str]) -> String {
    match files.split_at_checked(CONFLICTS_NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {}", named.join(", "), format::count(rest.len(), "more file"))
        }
        _ => files.join(", "),
    }
}

pub(super) async fn discard(scope: &ProcessScope, worktree: Worktree) -> Result<(Worktree, String), String> {
    if Path::new(&worktree.path).exists() {
        verify(scope, Path::new(&worktree.path)).await?;
    }
    remove_with_branch(&Git { scope, folder: checkout(&worktree) }, &worktree, &["--force"]).await?;
    let text = format!("Discarded the worktree and its branch {}.", worktree.branch);
    Ok((Worktree { removed: true, fate: Some(WorktreeFate::Discarded), ..worktree }, text))
}

/// Removes a worktree, and its branch whatever that holds.
async fn remove_with_branch(git: &Git<'_>, worktree: &Worktree, options: &[&str]) -> Result<(), String> {
    let _alone = LIST.lock().await;
    let _ = git.run(&["worktree", "unlock", &worktree.path]).await;
    git.run(&[&["worktree", "remove"], options, &[&worktree.path]].concat()).await?;
    // Git refuses to delete the branch if the user has it checked out elsewhere.
    let _ = git.run(&[&NO_HOOKS[..], &["branch", "--quiet", "-D", &worktree.branch]].concat()).await;
    Ok(())
}
