//! A git worktree of its own for one agent: made without the network, and removed only if provably unchanged.

mod settle;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

pub use settle::Settlement;
use tokio::{runtime::Handle, sync::Mutex};

use crate::{
    process::{Captured, ProcessScope, Spec},
    session::{Worktree, format::count},
};

const FOLDER: &str = ".claude/worktrees";
const DEFAULT_BRANCHES: [&str; 3] = ["origin/HEAD", "origin/main", "origin/master"];
/// With any of these set, git acts on the repository or index that they name, whichever folder it runs in.
const REDIRECTING_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Git fails on another git's half-made worktree, so only the holder of this lock changes git's list of worktrees.
static LIST: Mutex<()> = Mutex::const_new(());

struct Git<'a> {
    scope: &'a ProcessScope,
    folder: &'a Path,
}

impl Git<'_> {
    fn spec(&self, arguments: &[&str]) -> Spec {
        Spec { timeout: Duration::from_secs(600), output_limit: 4 << 20, ..Spec::new("git", arguments, self.folder) }
    }

    async fn capture(&self, spec: Spec) -> Result<Captured, String> {
        match self.scope.capture(spec).await.map_err(|error| error.to_string())? {
            captured if captured.code == Some(0) => Ok(captured),
            captured if captured.timed_out => Err("git took more than ten minutes".into()),
            captured => Err(captured.stderr.trim().trim_start_matches("fatal: ").into()),
        }
    }

    async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let captured = self.capture(self.spec(arguments)).await?;
        if captured.truncated {
            Err("git printed too much".into())
        } else {
            Ok(captured.stdout.trim_end_matches('\n').into())
        }
    }
}

/// A new worktree that its agent has not taken over yet. If the agent is stopped first, dropping this removes it.
pub struct Unclaimed {
    pub worktree: Worktree,
    cleaner: Option<(Handle, ProcessScope)>,
}

impl Unclaimed {
    pub fn claim(mut self) -> Worktree {
        self.cleaner = None;
        self.worktree.clone()
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some((runtime, scope)) = self.cleaner.take() {
            let worktree = self.worktree.clone();
            runtime.spawn(async move { finish(&scope, worktree).await });
        }
    }
}

/// Makes a worktree, on a task of its own so that a stop cannot leave it half made.
pub async fn create(scope: &ProcessScope, cwd: &Path, name: &str, from_head: bool) -> Result<Unclaimed, String> {
    let (scope, cwd, name) = (scope.clone(), cwd.to_owned(), name.to_owned());
    let making = tokio::spawn(async move {
        let worktree = make(&scope, &cwd, &name, from_head).await?;
        Ok(Unclaimed { worktree, cleaner: Some((Handle::current(), scope)) })
    });
    making.await.map_err(|error| error.to_string())?
}

/// Starts from the remote's default branch as last fetched, or from HEAD if `from_head` or there is none.
async fn make(scope: &ProcessScope, cwd: &Path, name: &str, from_head: bool) -> Result<Worktree, String> {
    check_variables(scope).map_err(|cause| format!("A worktree cannot be used while {cause}."))?;
    let git = Git { scope, folder: cwd };
    let found = git.run(&["rev-parse", "--show-toplevel", "HEAD"]).await;
    let found = found.map_err(|error| format!("A worktree needs a git repository with a commit: {error}"))?;
    let (top, head) = found.rsplit_once('\n').unwrap_or_default();
    if !Path::new(top).is_dir() {
        return Err(format!("A worktree needs a repository whose path is UTF-8, and {top} is not; rename it."));
    }
    // The new worktree does not go inside another agent's, which may be removed first.
    let checkout = checkout_of(Path::new(top)).unwrap_or(Path::new(top));
    let default = if from_head { None } else { default_branch(&git).await };
    let (base, base_commit) = default.unwrap_or_else(|| ("HEAD".into(), head.into()));
    let mut warning = None;
    if base_commit != head {
        let lacking = git.run(&["rev-list", "--count", &format!("{base_commit}..{head}")]).await?.parse().unwrap_or(0);
        if lacking > 0 {
            let commits = count(lacking, "commit");
            warning =
                Some(format!("{base} lacks {commits} of yours; set worktree.baseRef to \"head\" to start from HEAD"));
        }
    }

    let folder = checkout.join(FOLDER);
    let name = free_name(&git, &folder, &safe_name(name)).await?;
    let branch = format!("worktree-{name}");
    let path = folder.join(&name).to_string_lossy().into_owned();
    let failed = |error: String| format!("The worktree {path} could not be made: {error}");
    keep_out_of_status(&folder).map_err(|error| failed(error.to_string()))?;
    let add =
        ["worktree", "add", "--quiet", "--no-checkout", "--no-track", "--lock", "-b", &branch, &path, &base_commit];
    let alone = LIST.lock().await;
    git.run(&add).await.map_err(failed)?;
    drop(alone);
    let worktree = Worktree { path: path.clone(), branch, base, base_commit, warning, ..Worktree::default() };
    if let Err(error) = verify(scope, Path::new(&path)).await {
        // The folder holds only the link that git just wrote. With the folder gone, git deletes no files.
        if fs::remove_file(Path::new(&path).join(".git")).and_then(|()| fs::remove_dir(&path)).is_ok() {
            let _ = remove(&git, &worktree, &["--force", "--force"]).await;
        }
        return Err(failed(error));
    }
    if let Err(error) = (Git { scope, folder: Path::new(&path) }).run(&["reset", "--quiet", "--hard"]).await {
        let _ = remove(&git, &worktree, &["--force", "--force"]).await;
        return Err(failed(error));
    }
    if checkout.join(".worktreeinclude").is_file() {
        copy_included(&Git { scope, folder: checkout }, Path::new(&path)).await;
    }
    Ok(worktree)
}

fn safe_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "-")
}

/// The name, with a number added if a folder or a branch that is left from before has it.
async fn free_name(git: &Git<'_>, folder: &Path, wanted: &str) -> Result<String, String> {
    let branches = git.run(&["for-each-ref", "--format=%(refname)", &format!("refs/heads/worktree-{wanted}*")]).await?;
    let is_taken = |name: &str| {
        let has_branch = branches.lines().any(|branch| branch.strip_prefix("refs/heads/worktree-") == Some(name));
        has_branch || folder.join(name).symlink_metadata().is_ok()
    };
    let mut name = wanted.to_owned();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{wanted}-{number}");
    }
    Ok(name)
}

fn check_variables(scope: &ProcessScope) -> Result<(), String> {
    match REDIRECTING_VARIABLES.into_iter().find(|name| scope.variable(name).is_some()) {
        Some(name) => Err(format!("{name} is set, which sends git to other files; start brood without it")),
        None => Ok(()),
    }
}

/// Checks that `path` is a linked worktree, and that git commands which run there act on its files and no others.
async fn verify(scope: &ProcessScope, path: &Path) -> Result<(), String> {
    check_variables(scope)?;
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Err("it is not a folder".into());
    }
    let path = path.canonicalize().map_err(|error| error.to_string())?;
    let found = Git { scope, folder: &path }.run(&["rev-parse", "--absolute-git-dir", "--show-toplevel"]).await?;
    let Some(git_folder) = found.strip_suffix(&format!("\n{}", path.display())).map(Path::new) else {
        let top = found.lines().last().unwrap_or_default();
        return Err(format!("git commands there would act on {top}; check core.worktree in the repository's config"));
    };
    // Git's record of a linked worktree names that worktree's `.git` file.
    let link = fs::read_to_string(git_folder.join("gitdir"));
    let linked = link.and_then(|link| git_folder.join(link.trim_end_matches('\n')).canonicalize());
    if linked.ok() != Some(path.join(".git")) {
        return Err("git does not know it as a worktree".into());
    }
    Ok(())
}

/// Checks a kept worktree before its agent works in it again.
pub async fn reenter(scope: &ProcessScope, worktree: &Worktree) -> Result<(), String> {
    let path = &worktree.path;
    verify(scope, Path::new(path)).await.map_err(|cause| {
        format!("The worktree {path} cannot be used: {cause}. Mend that, or move the folder away to get a new one.")
    })
}

/// Finds a worktree that was made under this name by a process that was killed before it could record that.
pub async fn find_unrecorded(scope: &ProcessScope, cwd: &Path, name: &str) -> Option<Worktree> {
    let name = safe_name(name);
    let path = cwd.ancestors().map(|folder| folder.join(FOLDER).join(&name)).find(|path| path.is_dir())?;
    let branch = format!("worktree-{name}");
    // The oldest entry in the branch's reflog is the commit that it started from.
    let reflog = Git { scope, folder: &path }.run(&["rev-list", "--walk-reflogs", &branch, "--"]).await.ok()?;
    let base_commit = reflog.lines().last()?.to_owned();
    Some(Worktree {
        path: path.to_str()?.into(),
        branch,
        base: base_commit.clone(),
        base_commit,
        ..Worktree::default()
    })
}

/// The name and the commit of the remote's default branch.
async fn default_branch(git: &Git<'_>) -> Option<(String, String)> {
    let refs = DEFAULT_BRANCHES.map(|name| format!("refs/remotes/{name}"));
    let format = "--format=%(objectname) %(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end)";
    let listed = git.run(&["for-each-ref", "--count=1", format, &refs[0], &refs[1], &refs[2]]).await.ok()?;
    listed.split_once(' ').map(|(commit, name)| (name.into(), commit.into()))
}

fn keep_out_of_status(folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let ignore = folder.join(".gitignore");
    if ignore.symlink_metadata().is_ok() { Ok(()) } else { fs::write(ignore, "*\n") }
}

/// Copies the ignored files that `.worktreeinclude` names. A failure is ignored, as the worktree is of
/// use without them.
async fn copy_included(git: &Git<'_>, worktree: &Path) -> Option<()> {
    let named = git.run(&["ls-files", "-z", "--others", "--ignored", "--exclude-from=.worktreeinclude"]).await.ok()?;
    let ignored =
        git.capture(Spec { stdin: named.into(), ..git.spec(&["check-ignore", "-z", "--stdin"]) }).await.ok()?;
    let (checkout, worktree) = (git.folder.to_owned(), worktree.to_owned());
    let copy = move || {
        for file in ignored.stdout.split_terminator('\0').filter(|file| !file.starts_with(FOLDER)) {
            let copy = worktree.join(file);
            let _ =
                copy.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(checkout.join(file), &copy));
        }
    };
    tokio::task::spawn_blocking(copy).await.ok()
}

fn checkout_of(worktree: &Path) -> Option<&Path> {
    worktree.parent().filter(|folder| folder.ends_with(FOLDER))?.ancestors().nth(2)
}

/// The main checkout, which the agent must leave alone.
pub fn checkout(worktree: &Worktree) -> &Path {
    checkout_of(Path::new(&worktree.path)).unwrap_or(Path::new("/"))
}

/// The worktree's counterpart of `cwd`, or its top if it has none.
pub fn folder(worktree: &Worktree, cwd: &Path) -> PathBuf {
    let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.into());
    let top = cwd.ancestors().find(|folder| checkout_of(folder).is_some()).unwrap_or(checkout(worktree));
    let same = cwd.strip_prefix(top).map(|inside| Path::new(&worktree.path).iter().chain(inside).collect::<PathBuf>());
    same.ok().filter(|folder| folder.is_dir()).unwrap_or_else(|| worktree.path.clone().into())
}

/// Unlocks a worktree, and removes it with its branch if it holds nothing of the agent's. In any doubt it is kept.
pub async fn finish(scope: &ProcessScope, worktree: Worktree) -> Worktree {
    let git = Git { scope, folder: checkout(&worktree) };
    let is_unchanged = is_unchanged(scope, &worktree).await == Ok(true);
    let alone = LIST.lock().await;
    let _ = git.run(&["worktree", "unlock", &worktree.path]).await;
    drop(alone);
    let removed = is_unchanged && remove(&git, &worktree, &[]).await.is_ok();
    Worktree { removed, ..worktree }
}

async fn is_unchanged(scope: &ProcessScope, worktree: &Worktree) -> Result<bool, String> {
    let git = Git { scope, folder: Path::new(&worktree.path) };
    verify(scope, git.folder).await?;
    let found = git.run(&["rev-parse", "HEAD", &format!("refs/heads/{}", worktree.branch)]).await?;
    if found != format!("{0}\n{0}", worktree.base_commit) {
        return Ok(false);
    }
    let status = git
        .run(&["status", "--porcelain", "-z", "--ignored", "--untracked-files=all", "--ignore-submodules=none"])
        .await?;
    let (own, main) = (git.folder.to_owned(), checkout(worktree).to_owned());
    let is_copy = move |file: &str| {
        fs::read(main.join(file)).is_ok_and(|original| fs::read(own.join(file)).is_ok_and(|copy| copy == original))
    };
    let only_copies =
        move || status.split_terminator('\0').all(|entry| entry.strip_prefix("!! ").is_some_and(&is_copy));
    tokio::task::spawn_blocking(only_copies).await.map_err(|error| error.to_string())
}

async fn remove(git: &Git<'_>, worktree: &Worktree, options: &[&str]) -> Result<(), String> {
    let _alone = LIST.lock().await;
    git.run(&[&["worktree", "remove"], options, &[&worktree.path]].concat()).await?;
    // A branch that is left behind holds no work.
    let _ = git.run(&["update-ref", "-d", &format!("refs/heads/{}", worktree.branch), &worktree.base_commit]).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tempfile::TempDir;

    use super::*;

    struct Repository {
        _home: TempDir,
        top: PathBuf,
        scope: ProcessScope,
    }

    impl Repository {
        async fn new() -> Self {
            let home = TempDir::new().unwrap();
            let top = home.path().canonicalize().unwrap().join("my shop's");
            fs::create_dir_all(top.join("app")).unwrap();
            fs::write(home.path().join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n").unwrap();
            let repository = Self { scope: ProcessScope::scratch(home.path()), top, _home: home };
            let start =
                "git init -qb main; echo one > app/a; echo '*.env' > .gitignore; git add -A; git commit -qm one";
            repository.sh(&repository.top, start).await;
            repository
        }

        async fn sh(&self, folder: impl AsRef<Path>, script: &str) -> String {
            let ran = self.scope.capture(Spec::new("sh", ["-ec", script], folder.as_ref())).await.unwrap();
            assert_eq!(ran.code, Some(0), "{script}: {}", ran.stderr);
            ran.stdout
        }

        async fn create(&self, name: &str) -> Worktree {
            create(&self.scope, &self.top.join("app"), name, false).await.unwrap().claim()
        }
    }

    #[tokio::test]
    async fn twenty_at_once_come_and_go_without_a_trace() {
        let repository = &Repository::new().await;
        let come_and_go = |number| async move {
            let worktree = repository.create(&format!("agent {number}")).await;
            assert!(folder(&worktree, &repository.top.join("app")).join("a").is_file());
            finish(&repository.scope, worktree).await.removed
        };
        assert_eq!(join_all((0..20).map(come_and_go)).await, [true; 20]);
        let traces = repository.sh(&repository.top, "git status --short; git branch; ls .claude/worktrees").await;
        assert_eq!(traces, "* main\n");
    }

    #[tokio::test]
    async fn one_that_no_agent_claims_goes_away() {
        let repository = Repository::new().await;
        drop(create(&repository.scope, &repository.top, "a", false).await.unwrap());
        let gone = async { while repository.sh(&repository.top, "git branch").await != "* main\n" {} };
        tokio::time::timeout(Duration::from_secs(60), gone).await.unwrap();
    }

    #[tokio::test]
    async fn one_with_any_work_or_in_doubt_is_kept_and_out_of_status() {
        let repository = Repository::new().await;
        let commit = "git commit --allow-empty -qm work";
        let behind = format!("{commit}; git checkout -q HEAD~");
        for (index, work) in
            ["echo > app/a", "touch new", "touch new.env", commit, &behind, "rm .git"].iter().enumerate()
        {
            let worktree = repository.create(&index.to_string()).await;
            repository.sh(&worktree.path, work).await;
            let worktree = finish(&repository.scope, worktree).await;
            assert!(!worktree.removed && Path::new(&worktree.path).is_dir(), "{work}");
        }
        assert_eq!(repository.sh(&repository.top, "git status --short").await, "");
    }

    #[tokio::test]
    async fn it_starts_from_the_default_branch_and_warns_of_missing_commits() {
        let repository = Repository::new().await;
        let ahead = "git update-ref refs/remotes/origin/trunk HEAD; git commit --allow-empty -qm two; \
            git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk";
        repository.sh(&repository.top, ahead).await;
        let fresh = repository.create("fresh").await;
        assert!(fresh.warning.unwrap().starts_with("origin/trunk lacks 1 commit"));
        let head = make(&repository.scope, &repository.top, "head", true).await.unwrap();
        assert!(head.warning.is_none() && head.base_commit != fresh.base_commit);
        let nested = make(&repository.scope, Path::new(&head.path), "nested", true).await.unwrap();
        assert_eq!(checkout(&nested), repository.top);
    }

    #[tokio::test]
    async fn included_files_are_copied_and_are_no_change() {
        let repository = Repository::new().await;
        repository.sh(&repository.top, "echo key > app/my.env; echo my.env > .worktreeinclude").await;
        let worktree = repository.create("a").await;
        assert_eq!(repository.sh(&worktree.path, "cat app/my.env").await, "key\n");
        assert!(finish(&repository.scope, worktree).await.removed);
    }

    #[tokio::test]
    async fn a_merge_takes_all_the_work_runs_no_hook_and_spares_what_the_user_has_staged() {
        let repository = Repository::new().await;
        let worktree = repository.create("a").await;
        repository.sh(&worktree.path, "echo two > app/a; git commit -qam two; echo fresh > new").await;
        let meanwhile = "echo b > b; git add b; git commit -qm b; echo mine > staged; git add staged; \
            printf '#!/bin/sh\\ntouch hooked' > .git/hooks/post-merge; chmod +x .git/hooks/post-merge";
        repository.sh(&repository.top, meanwhile).await;
        let (merged, _) = settle::merge(&repository.scope, worktree, "Fix the tax").await.unwrap();
        assert!(merged.removed);
        let state =
            "cat app/a new; git status --short; git branch; ls .claude/worktrees; git show -s --format=%s HEAD^2";
        assert_eq!(repository.sh(&repository.top, state).await, "two\nfresh\nA  staged\n* main\nFix the tax\n");
    }

    #[tokio::test]
    async fn a_merge_tells_of_the_commits_that_it_brings_from_the_default_branch() {
        let repository = Repository::new().await;
        let behind = "git commit --allow-empty -qm theirs; git update-ref refs/remotes/origin/main HEAD; \
            git reset -q --hard HEAD~";
        repository.sh(&repository.top, behind).await;
        for (name, brings_commit) in [("a", true), ("b", false)] {
            let worktree = repository.create(name).await;
            repository.sh(&worktree.path, &format!("touch {name}")).await;
            let (_, text) = settle::merge(&repository.scope, worktree, "Fix").await.unwrap();
            assert_eq!(text.contains("With it came 1 commit of origin/main"), brings_commit, "{text}");
        }
    }

    #[tokio::test]
    async fn a_merge_that_conflicts_or_would_overwrite_changes_nothing_and_names_the_file() {
        let repository = Repository::new().await;
        let worktree = repository.create("a").await;
        repository.sh(&worktree.path, "echo theirs > app/a; echo fresh > new").await;
        let state = "git status --short; git for-each-ref; cat app/a; git -C .claude/worktrees/a status --short";
        let cases =
            [("echo mine > app/a", "uncommitted changes to app/a."), ("git commit -qam mine", "with main in app/a.")];
        for (meanwhile, explanation) in cases {
            repository.sh(&repository.top, meanwhile).await;
            let before = repository.sh(&repository.top, state).await;
            let error = settle::merge(&repository.scope, worktree.clone(), "Fix").await.unwrap_err();
            assert!(error.contains(explanation), "{error}");
            assert_eq!(repository.sh(&repository.top, state).await, before);
        }
    }

    #[tokio::test]
    async fn a_discarded_one_leaves_no_folder_and_no_branch() {
        let repository = Repository::new().await;
        let worktree = repository.create("a").await;
        repository.sh(&worktree.path, "git commit --allow-empty -qm work; touch new").await;
        assert!(settle::discard(&repository.scope, worktree).await.unwrap().0.removed);
        assert_eq!(
            repository.sh(&repository.top, "git status --short; git branch; ls .claude/worktrees").await,
            "* main\n"
        );
    }

    #[tokio::test]
    async fn one_that_git_redirects_is_not_used_and_leaves_no_trace() {
        let repository = Repository::new().await;
        let redirect =
            "git config extensions.worktreeConfig true; git config core.worktree \"$PWD\"; echo mine > app/a";
        repository.sh(&repository.top, redirect).await;
        let error = make(&repository.scope, &repository.top, "a", false).await.unwrap_err();
        assert!(error.contains("core.worktree"), "{error}");
        let state = "cat app/a; git branch; ls .claude/worktrees; git worktree list | grep -c .";
        assert_eq!(repository.sh(&repository.top, state).await, "mine\n* main\n1\n");
    }

    #[tokio::test]
    async fn none_is_made_while_a_variable_redirects_git() {
        let repository = Repository::new().await;
        for name in REDIRECTING_VARIABLES {
            let vars = [(name.into(), repository.top.join(".git").display().to_string())];
            let scope = crate::process::Processes::new(None).scope("test", std::sync::Arc::new(vars.into()));
            assert!(make(&scope, &repository.top, "a", false).await.unwrap_err().contains(name));
        }
    }

    #[tokio::test]
    async fn a_folder_or_branch_that_is_left_from_before_is_neither_used_nor_touched() {
        let repository = Repository::new().await;
        let leave = "mkdir -p .claude/worktrees/a; echo mine > .claude/worktrees/a/file; git branch worktree-a-2";
        repository.sh(&repository.top, leave).await;
        let worktree = repository.create("a").await;
        assert_eq!(worktree.branch, "worktree-a-3");
        assert!(finish(&repository.scope, worktree).await.removed);
        assert_eq!(repository.sh(&repository.top, "cat .claude/worktrees/a/file").await, "mine\n");
    }

    #[tokio::test]
    async fn one_that_is_no_longer_a_worktree_is_neither_entered_nor_removed() {
        let repository = Repository::new().await;
        let damages = ["rm .git", "rm .git; git init -q", "echo 'gitdir: ../../../.git' > .git"];
        for (index, damage) in damages.iter().enumerate() {
            let worktree = repository.create(&index.to_string()).await;
            assert_eq!(reenter(&repository.scope, &worktree).await, Ok(()));
            repository.sh(&worktree.path, damage).await;
            assert!(reenter(&repository.scope, &worktree).await.is_err(), "{damage}");
            assert!(!finish(&repository.scope, worktree).await.removed, "{damage}");
        }
    }

    #[tokio::test]
    async fn one_that_was_never_recorded_is_found_with_its_base() {
        let repository = Repository::new().await;
        let made = repository.create("a").await;
        repository.sh(&made.path, "git commit --allow-empty -qm work").await;
        let found = find_unrecorded(&repository.scope, &repository.top.join("app"), "a").await.unwrap();
        assert_eq!((found.path, found.base_commit), (made.path, made.base_commit));
    }

    #[tokio::test]
    async fn outside_a_repository_the_error_says_so() {
        let folder = TempDir::new().unwrap();
        let error = make(&ProcessScope::scratch(folder.path()), folder.path(), "a", false).await.unwrap_err();
        assert!(error.starts_with("A worktree needs a git repository"), "{error}");
    }
}
