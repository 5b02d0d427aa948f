//! Reading and writing a path, by a file tool or by the shell.

use std::path::Path;

use serde_json::Value;

use super::{
    AskCause, Check, Decision, Mode, Policy, ResolvedPath, Rule, Tool,
    place::{Located, real, split_glob_at_folder},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

/// What a search must leave out of its results.
pub struct PathFilter(Vec<(String, Located)>);

impl PathFilter {
    /// Whether the filter hides `path`, which a walk of `root.real` came upon.
    pub fn hides(&self, root: &ResolvedPath, path: &Path, is_link: bool) -> bool {
        self.rule_hiding(root, path, is_link).is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn rule_hiding(&self, root: &ResolvedPath, path: &Path, is_link: bool) -> Option<&str> {
        if self.is_empty() {
            return None;
        }
        let named = root.named.join(path.strip_prefix(&root.real).ok()?);
        let place = ResolvedPath { named, real: if is_link { real(path) } else { path.into() } };
        self.0.iter().find(|(_, pattern)| pattern.covers(&place)).map(|(rule, _)| rule.as_str())
    }
}

/// Whether a deny or ask rule governs this kind of access. A path that may not be read may not be written either.
fn restricts(rule: &Rule, access: Access) -> bool {
    rule.names("Read") || (access == Access::Write && rule.names("Edit"))
}

impl Policy {
    /// The folder that a glob searches when it starts from `start`, and the rest of the glob.
    pub fn split_glob<'a>(&self, pattern: &'a str, start: &ResolvedPath) -> (ResolvedPath, &'a str) {
        let (folder, rest) = split_glob_at_folder(pattern, |folder| self.place(folder, &start.named).real.is_dir());
        (self.place(folder, &start.named), rest)
    }

    /// The file or folder that a file tool's call is about.
    pub fn place_of(&self, tool: Tool, input: &Value, cwd: &Path) -> Option<ResolvedPath> {
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        match tool {
            Tool::Read | Tool::Write | Tool::Edit => Some(self.place(text("file_path"), cwd)),
            Tool::Grep => Some(self.place(text("path"), cwd)),
            Tool::Glob => Some(self.split_glob(text("pattern"), &self.place(text("path"), cwd)).0),
            Tool::Bash
            | Tool::WebFetch
            | Tool::WebSearch
            | Tool::TodoWrite
            | Tool::Skill
            | Tool::Agent
            | Tool::SendMessage
            | Tool::TaskStop
            | Tool::TaskCreate
            | Tool::TaskGet
            | Tool::TaskList
            | Tool::TaskUpdate
            | Tool::AskUserQuestion
            | Tool::ExitPlanMode => None,
        }
    }

    /// The files that a search of `root` must leave out. An ask rule hides files too, unless it names the root and so
    /// was put to the user.
    pub fn path_filter(&self, root: &ResolvedPath) -> PathFilter {
        self.path_filter_for(root, Access::Read)
    }

    pub(super) fn path_filter_for(&self, root: &ResolvedPath, access: Access) -> PathFilter {
        let unasked = self.ask.iter().filter(|rule| access == Access::Read && !self.covers(rule, root));
        self.filter_by(self.deny.iter().chain(unasked), access)
    }

    /// Every deny and ask rule that names paths for this kind of access.
    pub(super) fn path_rules(&self, access: Access) -> PathFilter {
        self.filter_by(self.deny.iter().chain(&self.ask), access)
    }

    fn filter_by<'a>(&self, rules: impl Iterator<Item = &'a Rule>, access: Access) -> PathFilter {
        let rules = rules.filter(|rule| restricts(rule, access));
        PathFilter(rules.filter_map(|rule| Some((rule.text.clone(), self.locate(rule)?))).collect())
    }

    pub(super) fn locate(&self, rule: &Rule) -> Option<Located> {
        Some(rule.path.as_ref()?.locate(&self.home, &self.cwd, &self.working_folders))
    }

    pub(super) fn covers(&self, rule: &Rule, place: &ResolvedPath) -> bool {
        self.locate(rule).is_some_and(|pattern| pattern.covers(place))
    }
}

impl Check<'_> {
    pub(super) fn file_tool(&self, tool: Tool, input: &Value, access: Access) -> Decision {
        let Some(place) = self.policy.place_of(tool, input, self.asker.cwd) else {
            return Decision::Deny(format!("The path that {} would use is not known.", tool.name()));
        };
        if let Some(folder) = self.asker.write_only_in
            && access == Access::Write
            && !is_in(&place, folder)
        {
            return Decision::Deny(format!("This agent may write only in its memory folder, {}.", folder.display()));
        }
        let is_allowed = self.allow_rules().any(|rule| rule.is_bare() && rule.reaches(tool.name()));
        let consent = if is_allowed { Decision::Allow } else { self.consent(&place, access) };
        self.limits(&place, access).and(consent)
    }

    /// What the deny and ask rules say of a path.
    pub(super) fn by_path_rules(&self, place: &ResolvedPath, access: Access) -> Decision {
        self.restrictions(|rule| restricts(rule, access) && self.policy.covers(rule, place))
    }

    /// A path that is known only when the command runs could be any that a deny or ask rule names.
    pub(super) fn by_path_rules_for_unknown(&self, written: &str, access: Access) -> Decision {
        let mut rules = self.policy.deny.iter().chain(&self.policy.ask);
        match rules.find(|rule| rule.path.is_some() && restricts(rule, access)) {
            Some(rule) => Decision::ask_always(format!(
                "The path `{written}` is known only when the command runs, so the rule {} cannot be checked. Name the files.",
                rule.text
            )),
            None => Decision::Allow,
        }
    }

    /// The limits on a path that hold whatever the allow rules say.
    pub(super) fn limits(&self, place: &ResolvedPath, access: Access) -> Decision {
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
            _ if place.is_protected() => Decision::ask_because(
                AskCause::ProtectedPath,
                format!("{path} is protected: changing it can run code."),
            ),
            _ => Decision::Allow,
        };
        self.by_path_rules(place, access).and(own)
    }

    /// Whether the mode or a rule lets the path be read or written.
    pub(super) fn consent(&self, place: &ResolvedPath, access: Access) -> Decision {
        let in_worktree = self.asker.worktree.is_some_and(|(worktree, _)| is_in(place, worktree));
        let is_inside = in_worktree || self.policy.is_in_working_folder(&place.real);
        let accepts_edits = matches!(self.asker.mode, Mode::AcceptEdits | Mode::Auto);
        let grants = |rule: &Rule| {
            if rule.is_bare() {
                rule.names(if access == Access::Read { "Read" } else { "Edit" })
            } else {
                {
                    (rule.names("Edit") || (access == Access::Read && rule.names("Read")))
                        && self.policy.covers(rule, place)
                }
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
        Decision::ask(why, if is_too_wide { None } else { Some(rule_for(folder)) })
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

/// Whether `place` is inside `folder`.
///
/// A project could make its memory folder a link to anywhere, so the folder must still bear its own name.
fn is_in(place: &ResolvedPath, folder: &Path) -> bool {
    let target = real(folder);
    place.real.starts_with(&target) && folder.iter().rev().take(2).eq(target.iter().rev().take(2))
}
