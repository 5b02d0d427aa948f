//! Where a path leads, and the patterns that name paths.

use std::{
    ffi::OsStr,
    fs,
    path::{Component, Path, PathBuf},
    sync::{Arc, OnceLock},
};

use globset::{Glob, GlobBuilder, GlobMatcher};

use super::rule::Intent;

/// How many links are followed in one path, which is as many as Linux follows.
const MAX_LINKS: usize = 40;

/// Writing into these folders makes git, an editor or an agent run something.
const PROTECTED_FOLDERS: [&str; 9] =
    [".git", ".claude", ".vscode", ".idea", ".husky", ".cargo", ".devcontainer", ".yarn", ".mvn"];
const PROTECTED_FILES: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv \
    .zprofile .zlogin .zlogout .gitconfig .gitmodules .envrc .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs .ripgreprc \
    .pre-commit-config.yaml .mcp.json .claude.json";

/// An absolute path, both as it was named and as the system would follow it.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedPath {
    pub named: PathBuf,
    /// The path with every link resolved, also when the file does not exist yet.
    pub real: PathBuf,
}

impl ResolvedPath {
    pub(super) fn new(path: &Path, cwd: &Path, home: &Path) -> Self {
        let path = path.strip_prefix("~").map_or_else(|_| cwd.join(path), |rest| home.join(rest));
        Self { named: tidy(&path), real: real(&path) }
    }

    pub(super) fn is_protected(&self) -> bool {
        [&self.named, &self.real].into_iter().any(|path| {
            // macOS ignores letter case.
            let path = outside_worktrees(path).to_string_lossy().to_lowercase();
            let names: Vec<&str> = path.split('/').collect();
            names.iter().any(|name| PROTECTED_FOLDERS.contains(name))
                || PROTECTED_FILES.split(' ').any(|file| names.last() == Some(&file))
                || names.windows(2).any(|pair| is_protected_config(pair[0], pair[1]))
        })
    }
}

fn is_protected_config(parent: &str, name: &str) -> bool {
    matches!(name, "git" | "fish" | "brood") && matches!(parent, ".config" | "share" | "application support")
}

/// Whether a path is protected for its own name, and not for that of a folder above it.
pub(super) fn is_protected_entry(path: &Path) -> bool {
    let lower_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = lower_name(path);
    if name.starts_with('.') {
        return PROTECTED_FOLDERS.contains(&&*name) || PROTECTED_FILES.split(' ').any(|file| file == name);
    }
    path.parent().is_some_and(|parent| is_protected_config(&lower_name(parent), &name))
}

fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, component| {
        match component {
            Component::ParentDir => _ = tidy.pop(),
            _ => tidy.push(component),
        }
        tidy
    })
}

/// A path with its links resolved, including a link to a file that does not exist yet.
pub fn real(path: &Path) -> PathBuf {
    fn follow(path: &Path, mut at: PathBuf, links: &mut usize) -> PathBuf {
        for component in path.components() {
            match component {
                Component::ParentDir => _ = at.pop(),
                Component::CurDir => {}
                _ => at.push(component),
            }
            if let Some(target) = fs::read_link(&at).ok().filter(|_| *links < MAX_LINKS) {
                *links += 1;
                at.pop();
                at = follow(&target, at, links);
            }
        }
        at
    }
    fs::canonicalize(path).unwrap_or_else(|_| follow(path, PathBuf::new(), &mut 0))
}

/// Maps a path in a worktree to the same file in the main checkout, so that a project's rules hold in its worktrees.
fn outside_worktrees(path: &Path) -> PathBuf {
    let mut names: Vec<&OsStr> = path.iter().collect();
    while let Some(at) = names.windows(3).position(|three| three[0] == ".claude" && three[1] == "worktrees") {
        names.drain(at..at + 3);
    }
    names.into_iter().collect()
}

/// A glob's folders before the first wildcard, and the rest.
fn split_glob(pattern: &str) -> (&str, &str) {
    let wildcard = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
    pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1))
}

/// As [`split_glob`], but brackets and braces are no wildcards in the name of a folder that exists.
pub(super) fn split_glob_at_folder(pattern: &str, is_folder: impl Fn(&str) -> bool) -> (&str, &str) {
    let mut end = split_glob(pattern).0.len();
    while let Some((name, _)) = pattern[end..].split_once('/')
        && !name.contains('*')
        && is_folder(&pattern[..end + name.len()])
    {
        end += name.len() + 1;
    }
    pattern.split_at(end)
}

#[derive(Clone, PartialEq)]
enum Anchor {
    Absolute,
    Home,
    Folder(PathBuf),
    Cwd,
    /// The pattern matches at any depth in any working folder.
    Anywhere,
}

/// The pattern of a `Read(...)` or `Edit(...)` rule. As in a gitignore file, naming a folder names all it holds.
#[derive(Clone, PartialEq)]
pub(super) struct PathPattern {
    anchor: Anchor,
    /// The part without wildcards, in which links can be resolved.
    literal: PathBuf,
    glob: Option<Arc<LazyGlob>>,
    intent: Intent,
}

struct LazyGlob(Glob, OnceLock<GlobMatcher>);

impl PartialEq for LazyGlob {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl PathPattern {
    pub fn new(text: &str, root: &Path, intent: Intent) -> Result<Self, globset::Error> {
        let within = text.strip_suffix("/**").unwrap_or(text).trim_end_matches('/');
        let is_one_name = !within.contains('/') && !matches!(within, "." | "..");
        let (anchor, pattern) = match within {
            _ if text.starts_with("//") => (Anchor::Absolute, within.trim_start_matches('/')),
            _ if text.starts_with('/') => (Anchor::Folder(root.into()), within.trim_start_matches('/')),
            _ if within == "~" || within.starts_with("~/") => (Anchor::Home, within[1..].trim_start_matches('/')),
            _ if is_one_name && (intent == Intent::Restrict || !text.ends_with("/**")) => (Anchor::Anywhere, within),
            _ if intent == Intent::Restrict && within.starts_with("**/") => (Anchor::Anywhere, &within[3..]),
            _ => (Anchor::Cwd, within),
        };
        let is_literal = !pattern.contains(['*', '?', '[', '{', '\\']);
        let (literal, glob) = match (&anchor, split_glob(pattern)) {
            (Anchor::Anywhere, _) => (if is_literal { pattern } else { "" }, Some(format!("**/{pattern}"))),
            _ if is_literal => (pattern, None),
            (_, (folders, rest)) => (folders, Some(rest.to_owned())),
        };
        let ignores_case = cfg!(target_os = "macos") && intent == Intent::Restrict;
        let build =
            |glob: String| GlobBuilder::new(&glob).literal_separator(true).case_insensitive(ignores_case).build();
        let glob = glob.map(build).transpose()?.map(|glob| Arc::new(LazyGlob(glob, OnceLock::new())));
        Ok(Self { anchor, literal: literal.into(), glob, intent })
    }

    /// Looks up the links in the pattern once, for any number of paths.
    pub fn locate(&self, home: &Path, cwd: &Path, working_folders: &[PathBuf]) -> Located {
        let restricts = self.intent == Intent::Restrict;
        let both = |path: PathBuf| vec![tidy(&path), real(&path)];
        // A link inside the project must not carry a grant out of it.
        let below = |root: &Path| {
            if restricts {
                both(root.join(&self.literal))
            } else {
                vec![tidy(&root.join(&self.literal)), tidy(&real(root).join(&self.literal))]
            }
        };
        let mut located = Located { pattern: self.clone(), bases: Vec::new(), link_target: None };
        located.bases = match &self.anchor {
            Anchor::Absolute => both(Path::new("/").join(&self.literal)),
            Anchor::Home => both(home.join(&self.literal)),
            Anchor::Folder(root) => below(root),
            Anchor::Cwd => below(cwd),
            Anchor::Anywhere if restricts => [working_folders, &[cwd.to_owned()]].concat(),
            Anchor::Anywhere => both(cwd.into()),
        };
        if restricts && matches!(self.anchor, Anchor::Anywhere) && self.literal != Path::new("") {
            located.link_target = Some(real(&cwd.join(&self.literal)));
        }
        located
    }
}

#[derive(PartialEq)]
pub(super) struct Located {
    pattern: PathPattern,
    bases: Vec<PathBuf>,
    /// Where a name such as `.env` leads from the project's top.
    link_target: Option<PathBuf>,
}

impl Located {
    pub fn has_wildcard(&self) -> bool {
        self.pattern.glob.is_some()
    }

    /// The folders below which the wildcard matches or, without one, the paths that the pattern names.
    pub fn bases(&self) -> &[PathBuf] {
        &self.bases
    }

    /// The paths that the pattern covers whatever is on the disk.
    pub fn literal_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let whole: &[PathBuf] = if self.has_wildcard() { &[] } else { &self.bases };
        whole.iter().chain(&self.link_target)
    }

    /// A glob for the last name of the paths that the pattern matches.
    pub fn last_name(&self) -> String {
        match self.pattern.glob.as_ref().map(|glob| glob.0.glob()) {
            // Alternatives may hold slashes of their own.
            Some(glob) if glob.split_once('{').is_some_and(|(_, rest)| rest.contains('/')) => "*".into(),
            Some(glob) => glob.rsplit('/').next().unwrap_or(glob).into(),
            None => globset::escape(&self.pattern.literal.file_name().unwrap_or_default().to_string_lossy()),
        }
    }

    /// A restriction needs either the name or its target to match; a grant needs both.
    pub fn covers(&self, place: &ResolvedPath) -> bool {
        let matches = |path: &PathBuf| self.matches(path) || self.matches(&outside_worktrees(path));
        match self.pattern.intent {
            _ if place.named == place.real => matches(&place.real),
            Intent::Restrict => matches(&place.named) || matches(&place.real),
            Intent::Grant => matches(&place.named) && matches(&place.real),
        }
    }

    fn matches(&self, path: &Path) -> bool {
        let mut inside = self.bases.iter().filter_map(|base| path.strip_prefix(base).ok()).peekable();
        let Some(glob) = &self.pattern.glob else { return inside.next().is_some() };
        let glob = glob.1.get_or_init(|| glob.0.compile_matcher());
        let follows_name = matches!(self.pattern.anchor, Anchor::Anywhere) && self.pattern.intent == Intent::Restrict;
        self.link_target.as_ref().is_some_and(|target| path.starts_with(target))
            || (follows_name && inside.peek().is_none() && path.is_file() && glob.is_match(path))
            || inside.any(|rest| rest.ancestors().any(|part| part != Path::new("") && glob.is_match(part)))
    }
}
