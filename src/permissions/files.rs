//! Reading and writing a path, by a file tool or by the shell.

use std::{collections::VecDeque, fs, path::Path};

use serde_json::Value;

use super::{
    Check, Decision, Mode, ResolvedPath, Policy, Rule,
    place::{Located, real},
    split_glob,
};

/// How many entries of a folder are checked against the deny rules before a shell command may go through it.
const MAX_ENTRIES: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

/// What a search must leave out of its results.
pub struct PathFilter(Vec<(String, Located)>);

impl PathFilter {
    /// Whether it hides `path`, which a walk of `root.real` came upon.
    pub fn hides(&self, root: &ResolvedPath, path: &Path, is_link: bool) -> bool {
        self.rule_hiding(root, path, is_link).is_some()
    }

    fn rule_hiding(&self, root: &ResolvedPath, path: &Path, is_link: bool) -> Option<&str> {
        self.0.first()?;
        let named = root.named.join(path.strip_prefix(&root.real).ok()?);
        let place = ResolvedPath { named, real: if is_link { real(path) } else { path.into() } };
        self.0.iter().find(|(_, pattern)| pattern.covers(&place)).map(|(rule, _)| rule.as_str())
    }
}

/// A path that may not be read may not be written either.
fn restricts(rule: &Rule, access: Access) -> bool {
    rule.names("Read") || (access == Access::Write && rule.names("Edit"))
}

impl Policy {
    /// The file or folder that a file tool's call is about.
    pub fn place_of(&self, tool: &str, input: &Value, cwd: &Path) -> Option<ResolvedPath> {
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        match tool {
            "Read" | "Write" | "Edit" => Some(self.place(text("file_path"), cwd)),
            "Grep" => Some(self.place(text("path"), cwd)),
            "Glob" => Some(self.place(split_glob(text("pattern")).0, &self.place(text("path"), cwd).named)),
            _ => None,
        }
    }

    /// For a search of `root`. An ask rule hides files too, unless it names the root and so was put to the user.
    pub fn path_filter(&self, root: &ResolvedPath) -> PathFilter {
        self.path_filter_for(root, Access::Read)
    }

    fn path_filter_for(&self, root: &ResolvedPath, access: Access) -> PathFilter {
        let unasked = self.ask.iter().filter(|rule| access == Access::Read && !self.covers(rule, root));
        let rules = self.deny.iter().chain(unasked).filter(|rule| restricts(rule, access));
        PathFilter(rules.filter_map(|rule| Some((rule.text.clone(), self.locate(rule)?))).collect())
    }

    fn locate(&self, rule: &Rule) -> Option<Located> {
        Some(rule.path.as_ref()?.locate(&self.home, &self.cwd, &self.working_folders))
    }

    pub(super) fn covers(&self, rule: &Rule, place: &ResolvedPath) -> bool {
        self.locate(rule).is_some_and(|pattern| pattern.covers(place))
    }
}

impl Check<'_> {
    pub(super) fn file_tool(&self, tool: &str, input: &Value) -> Decision {
        let Some(place) = self.policy.place_of(tool, input, self.asker.cwd) else { return Decision::Allow };
        let access = if matches!(tool, "Write" | "Edit") { Access::Write } else { Access::Read };
        if let Some(folder) =
            self.asker.write_only_in.filter(|folder| access == Access::Write && !is_in(&place, folder))
        {
            return Decision::Deny(format!("This agent may write only in its memory folder, {}.", folder.display()));
        }
        let is_allowed = self.allow_rules().any(|rule| rule.is_bare() && rule.reaches(tool));
        let consent = if is_allowed { Decision::Allow } else { self.consent(&place, access) };
        self.limits(&place, access).and(consent)
    }

    /// What holds whatever the allow rules say.
    pub(super) fn limits(&self, place: &ResolvedPath, access: Access) -> Decision {
        let by_rules = self.restrictions(|rule| restricts(rule, access) && self.policy.covers(rule, place));
        let path = place.named.display();
        let own = match self.asker {
            _ if access == Access::Read => Decision::Allow,
            asker if asker.write_only_in.is_some_and(|folder| is_in(place, folder)) => Decision::Allow,
            asker if asker.read_only => Decision::Deny(format!("This agent is read-only and cannot change {path}.")),
            _ if self.is_free(place) => Decision::Allow,
            asker if asker.mode == Mode::Plan => {
                Decision::Deny(format!("Plan mode is on, so {path} cannot be changed until a plan is approved."))
            }
            _ if self.is_in_main_checkout(&place.real) => self.stay_in_worktree(),
            _ if place.is_protected() => Decision::ask(format!("{path} is protected: changing it can run code."), None),
            _ => Decision::Allow,
        };
        by_rules.and(own)
    }

    /// Whether the mode or a rule lets it be read or written.
    pub(super) fn consent(&self, place: &ResolvedPath, access: Access) -> Decision {
        let in_worktree = self.asker.worktree.is_some_and(|(worktree, _)| is_in(place, worktree));
        let is_inside = in_worktree || self.policy.is_in_working_folder(&place.real);
        let accepts_edits = matches!(self.asker.mode, Mode::AcceptEdits | Mode::Auto);
        let grants = |rule: &Rule| match rule.is_bare() {
            true => rule.names(if access == Access::Read { "Read" } else { "Edit" }),
            false => {
                (rule.names("Edit") || (access == Access::Read && rule.names("Read")))
                    && self.policy.covers(rule, place)
            }
        };
        if (is_inside && (access == Access::Read || accepts_edits))
            || self.is_free(place)
            || self.allow_rules().any(grants)
        {
            return Decision::Allow;
        }
        let tool = if access == Access::Read { "Read" } else { "Edit" };
        let rule_for = |folder: &Path| format!("{tool}(/{}/**)", globset::escape(&folder.to_string_lossy()));
        if is_inside {
            let folders =
                self.policy.working_folders.iter().map(AsRef::as_ref).chain(self.asker.worktree.map(|pair| pair.1));
            let folder = folders.into_iter().find(|folder| place.real.starts_with(folder));
            return Decision::ask(format!("This changes {}.", place.named.display()), folder.map(rule_for));
        }
        let folder = if place.real.is_dir() { &place.real } else { place.real.parent().unwrap_or(&place.real) };
        // "Always" for one file must not hand over the whole home folder.
        let is_too_wide = real(&self.policy.home).starts_with(folder) || place.named != place.real;
        let why = format!("{} is outside the working folders.", place.real.display());
        Decision::ask(why, (!is_too_wide).then(|| rule_for(folder)))
    }

    /// For a command that goes through a whole folder and cannot be told to skip what the rules keep from it.
    pub(super) fn limits_below(&self, root: &ResolvedPath, access: Access) -> Decision {
        let path_filter = self.policy.path_filter_for(root, access);
        let mut folders = VecDeque::from_iter(path_filter.0.first().map(|_| root.real.clone()));
        let mut entries = 0;
        while let Some(folder) = folders.pop_front() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (path, kind) = (entry.path(), entry.file_type().ok());
                if let Some(rule) = path_filter.rule_hiding(root, &path, kind.is_some_and(|kind| kind.is_symlink())) {
                    let advice = "Name narrower paths, or search with the Grep tool, which skips such files.";
                    return Decision::Deny(format!(
                        "This would reach {}, against the rule {rule}. {advice}",
                        path.display()
                    ));
                }
                entries += 1;
                if entries > MAX_ENTRIES {
                    return Decision::ask_always(format!(
                        "{} is too large to check against the path rules.",
                        root.named.display()
                    ));
                }
                if kind.is_some_and(|kind| kind.is_dir()) && entry.file_name() != ".git" {
                    folders.push_back(path);
                }
            }
        }
        Decision::Allow
    }

    pub(super) fn is_in_main_checkout(&self, path: &Path) -> bool {
        self.asker
            .worktree
            .is_some_and(|(worktree, main)| path.starts_with(real(main)) && !path.starts_with(real(worktree)))
    }

    pub(super) fn stay_in_worktree(&self) -> Decision {
        let worktree = self.asker.worktree.map_or(self.asker.cwd, |(worktree, _)| worktree).display();
        Decision::Deny(format!("This agent must leave the main checkout alone. Work in its worktree, {worktree}."))
    }

    fn is_free(&self, place: &ResolvedPath) -> bool {
        let free = self.asker.free_folders.iter().map(AsRef::as_ref);
        free.chain(self.asker.write_only_in).any(|folder| is_in(place, folder))
    }
}

/// A project could make its memory folder a link to anywhere, so the folder must still bear its own name.
fn is_in(place: &ResolvedPath, folder: &Path) -> bool {
    let target = real(folder);
    place.real.starts_with(&target) && folder.iter().rev().take(2).eq(target.iter().rev().take(2))
}
