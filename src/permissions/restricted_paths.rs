//! The rules about paths, in the form that the sandbox needs: which paths to restrict, and where to look for them.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{
    Policy, Reach, ResolvedPath, Rule,
    place::{Located, is_protected_entry},
    repository::git_folders,
};

/// What the sandbox does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restriction {
    /// The path has one of the names through which something else can be made to run code.
    Protected,
    ReadOnly {
        by_ask_rule: bool,
    },
    Hidden {
        by_ask_rule: bool,
    },
}

/// The deny and ask rules that name paths, and those of the sandbox's settings.
pub struct RestrictedPaths {
    patterns: Vec<(Located, Restriction)>,
    /// The last part of each pattern that a search must match. Most entries of a folder are ruled out by this alone.
    names: GlobSet,
    working_folders: Vec<PathBuf>,
}

impl Policy {
    /// Looks up the links in the rules, as they are now.
    pub fn restricted_paths(&self, reach: &Reach) -> RestrictedPaths {
        let restriction = |rule: &Rule, by_ask_rule| match rule.names("Read") {
            true => Restriction::Hidden { by_ask_rule },
            false => Restriction::ReadOnly { by_ask_rule },
        };
        let denied = self.deny.iter().chain(&reach.rules.denied).map(|rule| (rule, restriction(rule, false)));
        let rules = denied.chain(self.ask.iter().map(|rule| (rule, restriction(rule, true))));
        let patterns = rules.filter_map(|(rule, restriction)| Some((self.locate(rule)?, restriction))).collect();
        RestrictedPaths { patterns, names: GlobSet::empty(), working_folders: self.working_folders.clone() }
    }
}

impl RestrictedPaths {
    /// Makes [`Self::of_entry`] work. Compiling the patterns takes time, so this is done once for many searches.
    pub fn compile(mut self) -> Self {
        let mut names = GlobSetBuilder::new();
        for (pattern, _) in &self.patterns {
            // A literal path is searched for too if it is in a working folder, whose worktrees hold copies of it.
            if pattern.has_wildcard() || pattern.bases().iter().any(|base| self.is_in_working_folder(base)) {
                let build = |name: &str| GlobBuilder::new(name).case_insensitive(true).build();
                if let Ok(name) = build(&pattern.last_name()).or_else(|_| build("*")) {
                    names.add(name);
                }
            }
        }
        self.names = names.build().unwrap_or_default();
        self
    }

    /// Whether a search by either would find the same.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.patterns == other.patterns && self.working_folders == other.working_folders
    }

    pub fn working_folders(&self) -> &[PathBuf] {
        &self.working_folders
    }

    /// The paths that are known without a search. They need not exist.
    pub fn known(&self) -> Vec<(PathBuf, Restriction)> {
        let mut known = Vec::new();
        for (pattern, restriction) in &self.patterns {
            known.extend(pattern.literal_paths().map(|path| (path.clone(), *restriction)));
        }
        for folder in &self.working_folders {
            known.extend(git_folders(folder).into_iter().map(|folder| (folder, Restriction::Protected)));
        }
        known
    }

    /// The folders outside the working folders in which a wildcard must be searched for.
    pub fn other_search_folders(&self) -> Vec<PathBuf> {
        let wildcards = self.patterns.iter().filter(|(pattern, _)| pattern.has_wildcard());
        let bases = wildcards.flat_map(|(pattern, _)| pattern.bases());
        let mut folders: Vec<_> = bases.filter(|base| !self.is_in_working_folder(base)).cloned().collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// Whether any rule needs a search of the working folders.
    pub fn needs_search(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether any rule can match at a depth that is not known beforehand.
    pub fn has_wildcard(&self) -> bool {
        self.patterns.iter().any(|(pattern, _)| pattern.has_wildcard())
    }

    /// The restrictions on one entry of a folder, leaving aside those on the folder itself.
    pub fn of_entry(&self, path: &Path) -> Vec<Restriction> {
        let mut restrictions = Vec::new();
        if is_protected_entry(path) {
            restrictions.push(Restriction::Protected);
        }
        if path.file_name().is_some_and(|name| self.names.is_match(name)) {
            let place = ResolvedPath { named: path.into(), real: path.into() };
            let matching = self.patterns.iter().filter(|(pattern, _)| pattern.covers(&place));
            restrictions.extend(matching.map(|(_, restriction)| *restriction));
        }
        restrictions
    }

    fn is_in_working_folder(&self, path: &Path) -> bool {
        self.working_folders.iter().any(|folder| path.starts_with(folder))
    }
}
