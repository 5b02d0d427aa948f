//! A git worktree of its own for one agent: made without the network, and removed only if provably unchanged.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::sync::Mutex;

use crate::{
    process::{Captured, Scope, Spec},
    session::{Worktree, format::count},
};

const FOLDER: &str = ".claude/worktrees";
const DEFAULT_BRANCHES: [&str; 3] = ["origin/HEAD", "origin/main", "origin/master"];

/// Git trips over another git's half-made worktree, so its list of them is changed by one at a time.
static LIST: Mutex<()> = Mutex::const_new(());

struct Git<'a> {
    scope: &'a Scope,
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

/// Starts from the remote's default branch as last fetched, or from HEAD if `from_head` or there is none.
pub async fn create(scope: &Scope, cwd: &Path, name: &str, from_head: bool) -> Result<Worktree, String> {
    let git = Git { scope, folder: cwd };
    let found = git.run(&["rev-parse", "--show-toplevel", "HEAD"]).await;
    let found = found.map_err(|error| format!("A worktree needs a git repository with a commit: {error}"))?;
    let (top, head) = found.rsplit_once('\n').unwrap_or_default();
    // Not inside another agent's worktree, which may be removed first.
    let checkout = checkout_of(Path::new(top)).unwrap_or(Path::new(top));
    let (base, base_commit) = match from_head {
        true => None,
        false => default_branch(&git).await,
    }
    .unwrap_or_else(|| ("HEAD".into(), head.into()));
    let lacking = match base_commit == head {
        true => 0,
        false => git.run(&["rev-list", "--count", &format!("{base_commit}..{head}")]).await?.parse().unwrap_or(0),
    };
    let warning = (lacking > 0).then(|| {
        format!(
            "{base} lacks {} of yours; set worktree.baseRef to \"head\" to start from HEAD",
            count(lacking, "commit")
        )
    });

    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    let (folder, branch) = (checkout.join(FOLDER), format!("worktree-{name}"));
    let path = folder.join(&name).to_string_lossy().into_owned();
    let failed = |error: String| format!("The worktree {path} could not be made: {error}");
    keep_out_of_status(&folder).map_err(|error| failed(error.to_string()))?;
    let add =
        ["worktree", "add", "--quiet", "--no-checkout", "--no-track", "--lock", "-b", &branch, &path, &base_commit];
    let alone = LIST.lock().await;
    git.run(&add).await.map_err(failed)?;
    drop(alone);
    let worktree = Worktree { path: path.clone(), branch, base, base_commit, warning, removed: false };
    if let Err(error) = (Git { scope, folder: Path::new(&path) }).run(&["reset", "--quiet", "--hard"]).await {
        let _ = remove(&git, &worktree, &["--force", "--force"]).await;
        return Err(failed(error));
    }
    if checkout.join(".worktreeinclude").is_file() {
        copy_included(&Git { scope, folder: checkout }, Path::new(&path)).await;
    }
    Ok(worktree)
}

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

/// Copies the ignored files that `.worktreeinclude` names. The worktree is of use without them.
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

/// Removes it with its branch if it holds nothing of the agent's; in any doubt it is kept.
pub async fn finish(scope: &Scope, worktree: Worktree) -> Worktree {
    let git = Git { scope, folder: checkout(&worktree) };
    let is_unchanged = is_unchanged(scope, &worktree).await == Ok(true);
    let alone = LIST.lock().await;
    let _ = git.run(&["worktree", "unlock", &worktree.path]).await;
    drop(alone);
    let removed = is_unchanged && remove(&git, &worktree, &[]).await.is_ok();
    Worktree { removed, ..worktree }
}

async fn is_unchanged(scope: &Scope, worktree: &Worktree) -> Result<bool, String> {
    let git = Git { scope, folder: Path::new(&worktree.path) };
    let found = git.run(&["rev-parse", "--show-prefix", "HEAD", &format!("refs/heads/{}", worktree.branch)]).await?;
    // A prefix means that its `.git` is gone, and that git answers for the checkout around it.
    if found != format!("\n{0}\n{0}", worktree.base_commit) {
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

/// All that it holds beyond its base, committed or not, and the shell command that merges that into the checkout.
pub async fn diff(scope: &Scope, worktree: &Worktree) -> (String, String) {
    let git = Git { scope, folder: Path::new(&worktree.path) };
    let diff = changes(&git, &worktree.base_commit).await.unwrap_or_else(|error| format!("There is no diff: {error}"));
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let (own, main) = (quote(&worktree.path), quote(&checkout(worktree).to_string_lossy()));
    let tip = match git.run(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await {
        Ok(branch) => quote(&branch),
        Err(_) => format!("\"$(git -C {own} rev-parse HEAD)\""),
    };
    let commit = match git.run(&["status", "--porcelain", "--untracked-files=normal"]).await {
        Ok(status) if status.is_empty() => String::new(),
        _ => format!(
            "git -C {own} add -A && git -C {own} commit -m {} && ",
            quote(&format!("Work from {}", worktree.branch))
        ),
    };
    (diff, format!("{commit}git -C {main} merge {tip}"))
}

/// Through an index of our own, so that new files show and the agent's staging stays as it is.
async fn changes(git: &Git<'_>, base: &str) -> Result<String, String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let env = vec![("GIT_INDEX_FILE".to_owned(), scratch.path().join("index").to_string_lossy().into_owned())];
    let run = |arguments: &[&str]| git.capture(Spec { env: env.clone(), ..git.spec(arguments) });
    run(&["read-tree", "HEAD"]).await?;
    run(&["add", "--all", "--intent-to-add"]).await?;
    let diff = run(&["diff", "--no-color", "--no-ext-diff", base, "--"]).await?;
    Ok(diff.stdout + if diff.truncated { "\n[Only the first 4 MB are shown.]" } else { "" })
}
