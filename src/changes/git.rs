//! Asks git which files may have changed, and what they held. Git writes nothing and runs no other program for this.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::snapshot::{LARGEST_TEXT, Snapshot, Version};
use crate::{
    process::{self, Spec},
    session::fingerprint,
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes that are taken from git at one time, as a list or as the content of files.
const MOST_BYTES: u64 = 64 << 20;
/// An index of this size lists about 10,000 files, for which `git status` takes a noticeable time.
const LARGE_INDEX: u64 = 1 << 20;

/// The checkout that a folder is in, which is the nearest folder at or above it that has a `.git`.
pub fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

pub fn is_large(top: &Path) -> bool {
    fs::metadata(crate::files::git_folder(top).join("index")).is_ok_and(|index| index.len() > LARGE_INDEX)
}

pub struct Checkout {
    top: PathBuf,
    vars: BTreeMap<String, String>,
}

/// How a checkout stands.
pub struct CheckoutStatus {
    /// The commit that is checked out, or `None` before the first.
    pub head: Option<String>,
    /// The absolute paths of the files that may differ from `head`. Tracked files come first.
    pub files: Vec<PathBuf>,
}

impl Checkout {
    pub fn new(top: &Path, vars: &BTreeMap<String, String>) -> Self {
        // Most of git's variables could send it to other files. Those that name the user's own settings are kept.
        let is_kept = |name: &str| {
            !name.starts_with("GIT_")
                || matches!(name, "GIT_CONFIG_GLOBAL" | "GIT_CONFIG_SYSTEM" | "GIT_CONFIG_NOSYSTEM")
        };
        let mut vars = vars.clone();
        vars.retain(|name, _| is_kept(name));
        let fixed = [
            ("GIT_OPTIONAL_LOCKS", "0"),
            // A partial clone would fetch what it lacks, through a program that its config may name.
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_ALLOW_PROTOCOL", "none"),
            ("GIT_WORK_TREE", "."),
            ("GIT_CEILING_DIRECTORIES", &top.parent().unwrap_or(top).to_string_lossy()),
        ];
        vars.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        Self { top: top.into(), vars }
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn status(&self) -> io::Result<CheckoutStatus> {
        let options = "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames --untracked-files=all \
            --ignore-submodules=all";
        let spec = Spec { env: self.without_filters()?, ..self.spec(options.split(' ')) };
        let mut status = CheckoutStatus { head: None, files: Vec::new() };
        for entry in self.run(spec)?.split(|byte| *byte == 0) {
            if let Some(commit) = entry.strip_prefix(b"# branch.oid ").filter(|commit| *commit != b"(initial)") {
                status.head = Some(String::from_utf8_lossy(commit).into_owned());
            }
            let fields_before_path = match entry.first() {
                Some(b'1') => 8,
                Some(b'u') => 10,
                Some(b'?') => 1,
                _ => continue,
            };
            // An entry that ends in a slash is a repository of its own.
            let path = entry.splitn(fields_before_path + 1, |byte| *byte == b' ').last();
            status.files.extend(path.filter(|path| !path.ends_with(b"/")).map(|path| self.absolute(path)));
        }
        Ok(status)
    }

    /// The files that differ between two commits. `None` stands for no files at all.
    pub fn files_between(&self, one: Option<&str>, other: Option<&str>) -> io::Result<Vec<PathBuf>> {
        let arguments = match (one, other) {
            (Some(one), Some(other)) if one != other => {
                vec!["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules", one, other]
            }
            (Some(only), None) | (None, Some(only)) => vec!["ls-tree", "-r", "-z", "--name-only", only],
            _ => return Ok(Vec::new()),
        };
        let listed = self.run(self.spec(arguments))?;
        Ok(listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| self.absolute(path)).collect())
    }

    /// The commit that a worktree started from, which is the oldest in its reflog.
    pub fn first_commit(&self) -> io::Result<String> {
        let listed = self.run(self.spec(["rev-list", "--walk-reflogs", "HEAD", "--"]))?;
        let oldest = String::from_utf8_lossy(&listed).lines().last().map(String::from);
        oldest.ok_or_else(|| io::Error::other("git has no record of where it started"))
    }

    /// The last commit that a worktree shares with the main checkout, or `start` if that is no later one.
    pub fn shared_commit(&self, start: String) -> String {
        let shared = self.run(self.spec(["merge-base", "HEAD", "main-worktree/HEAD"])).unwrap_or_default();
        let shared = String::from_utf8_lossy(&shared).trim().to_owned();
        let is_later = shared != start && self.run(self.spec(["merge-base", "--is-ancestor", &start, &shared])).is_ok();
        if is_later { shared } else { start }
    }

    /// What each of these files holds in a commit, in their order.
    pub fn contents(&self, commit: Option<&str>, files: &[&Path]) -> io::Result<Vec<Snapshot>> {
        let mut contents = vec![Snapshot::of_version(Version::Absent); files.len()];
        let Some(commit) = commit.filter(|_| !files.is_empty()) else { return Ok(contents) };
        let mut asked = Vec::new();
        let mut names = Vec::new();
        for (place, file) in files.iter().enumerate() {
            let path = file.strip_prefix(&self.top).unwrap_or(file).as_os_str().as_bytes();
            // Git reads one name a line.
            if path.contains(&b'\n') {
                contents[place].version = Version::Opaque(0);
            } else {
                asked.push(place);
                names.extend([commit.as_bytes(), b":", path, b"\n"].concat());
            }
        }
        let check = self.spec(["cat-file", "--buffer", "--batch-check=%(objecttype) %(objectsize) %(objectname)"]);
        let found = self.run(Spec { stdin: names, ..check })?;
        let mut wanted = Vec::new();
        let mut objects = String::new();
        let mut total = 0;
        for (place, line) in asked.into_iter().zip(String::from_utf8_lossy(&found).lines()) {
            let Some((size, object)) = line.strip_prefix("blob ").and_then(|rest| rest.split_once(' ')) else {
                continue;
            };
            contents[place].version = Version::Opaque(fingerprint(object));
            let size = size.parse().unwrap_or(u64::MAX);
            if size <= LARGEST_TEXT && total + size < MOST_BYTES / 2 {
                total += size;
                wanted.push((place, size as usize));
                objects.extend([object, "\n"]);
            }
        }
        if wanted.is_empty() {
            return Ok(contents);
        }
        let printed = self.run(Spec { stdin: objects.into(), ..self.spec(["cat-file", "--buffer", "--batch=>"]) })?;
        // Each object comes after the line ">", and before a line feed.
        let mut start = 2;
        for (place, size) in wanted {
            let bytes = printed.get(start..start + size).ok_or(io::ErrorKind::UnexpectedEof)?;
            contents[place] = Snapshot::of_bytes(bytes.into());
            start += size + 3;
        }
        Ok(contents)
    }

    /// The variables that turn off every filter in git's settings. Git would run a filter to compare a file.
    fn without_filters(&self) -> io::Result<Vec<(String, String)>> {
        let names = self.run(self.spec(["config", "-z", "--name-only", "--list"]))?;
        let mut settings = Vec::new();
        for name in names.split(|byte| *byte == 0).filter(|name| name.starts_with(b"filter.")) {
            let name = str::from_utf8(name).map_err(|_| io::Error::other("a git filter's name is not UTF-8"))?;
            settings.push((name, if name.ends_with(".required") { "false" } else { "" }));
        }
        let mut vars = vec![("GIT_CONFIG_COUNT".into(), settings.len().to_string())];
        for (number, (name, value)) in settings.into_iter().enumerate() {
            vars.push((format!("GIT_CONFIG_KEY_{number}"), name.into()));
            vars.push((format!("GIT_CONFIG_VALUE_{number}"), value.into()));
        }
        Ok(vars)
    }

    fn spec<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Spec {
        let guards = ["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"];
        let spec = Spec::new("git", guards.into_iter().chain(arguments), &self.top);
        Spec { timeout: TIMEOUT, output_limit: MOST_BYTES as usize, ..spec }
    }

    fn run(&self, spec: Spec) -> io::Result<Vec<u8>> {
        process::output_blocking(spec, &self.vars)
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.top.join(OsStr::from_bytes(path))
    }
}
