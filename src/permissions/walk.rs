//! Checks of the files below a folder, for commands that go through it and cannot be told to skip what is denied.

use std::path::Path;

use globset::{Glob, GlobSet, GlobSetBuilder};
use ignore::{DirEntry, WalkBuilder};

use super::{
    Check, Decision, ResolvedPath,
    files::Access,
    repository::TrackedFiles,
    shell::{FileSelection, NameListing, SkippedFiles},
};

/// How many folder entries are looked at for one call.
const MAX_ENTRIES: usize = 200_000;

/// Whether `folder` has an ignore file that is a pipe or a device, which a walk would wait for ever to read.
pub fn has_blocking_ignore_file(folder: &Path) -> bool {
    let blocks = |name: &&str| folder.join(name).metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    [".gitignore", ".ignore", ".rgignore"].iter().any(blocks)
}

/// The call has reached [`MAX_ENTRIES`].
struct TooManyEntries;

/// What was found among the files that a listing may name.
pub(super) enum ListingVerdict {
    /// The listing could name any file.
    Unbounded,
    /// Every name is known not to be denied, unless the decision says otherwise.
    Bounded { limits: Decision, consent: Decision },
}

impl Check<'_> {
    /// Denies a command that would go through `root` and come upon a file that a rule keeps from it.
    pub(super) fn limits_below(&self, root: &ResolvedPath, selection: &FileSelection, access: Access) -> Decision {
        let filter = self.policy.path_filter_for(root, access);
        if filter.is_empty() || !root.real.is_dir() {
            return Decision::Allow;
        }
        let denial = self.find_below(root, selection, false, |entry| {
            let rule = filter.rule_hiding(root, entry.path(), entry.path_is_symlink())?;
            let advice = "Name narrower paths, or search with the Grep tool, which skips such files.";
            Some(format!("This would reach {}, against the rule {rule}. {advice}", entry.path().display()))
        });
        match denial {
            Ok(denial) => denial.map_or(Decision::Allow, Decision::Deny),
            Err(TooManyEntries) => {
                Decision::ask_always(format!("{} is too large to check against the path rules.", root.named.display()))
            }
        }
    }

    /// Checks every file that `listing` may name. With `recurses`, the command also goes through a listed folder.
    pub(super) fn check_listing(
        &self,
        listing: &NameListing,
        folder: Option<&Path>,
        access: Access,
        recurses: bool,
    ) -> ListingVerdict {
        let filter = self.policy.path_rules(access);
        let Some(folder) = folder else { return ListingVerdict::Unbounded };
        if access == Access::Write && filter.is_empty() {
            return ListingVerdict::Unbounded;
        }
        let mut consent = Decision::Allow;
        for word in listing.roots.iter().flat_map(|root| root.expand(Some(folder), &self.policy.home)) {
            if word.is_unknown {
                return ListingVerdict::Unbounded;
            }
            let root = ResolvedPath::new(&folder.join(&word.text), folder, &self.policy.home);
            consent = consent.and(self.consent(&root, access));
            let finding = self.find_below(&root, &listing.selection, recurses, |entry| {
                let is_link = entry.path_is_symlink();
                if let Some(rule) = filter.rule_hiding(&root, entry.path(), is_link) {
                    let why = format!("This may reach {}, against the rule {rule}.", entry.path().display());
                    return Some(ListingVerdict::Bounded {
                        limits: Decision::ask_always(why),
                        consent: Decision::Allow,
                    });
                }
                let name = Path::new(&word.text).join(entry.path().strip_prefix(&root.real).ok()?);
                let opens_a_folder = access == Access::Read && recurses && is_link && entry.path().is_dir();
                let is_glob = listing.may_be_globbed && name.to_string_lossy().contains(['*', '?', '[', '(', '\\']);
                if opens_a_folder || is_glob || (listing.may_be_split && splits_badly(&name.to_string_lossy(), folder))
                {
                    return Some(ListingVerdict::Unbounded);
                }
                if is_link {
                    consent.add(self.consent(&ResolvedPath::new(entry.path(), folder, &self.policy.home), access));
                }
                None
            });
            match finding {
                Ok(Some(verdict)) => return verdict,
                Ok(None) => {}
                Err(TooManyEntries) => return ListingVerdict::Unbounded,
            }
        }
        ListingVerdict::Bounded { limits: Decision::Allow, consent }
    }

    /// The first thing that `visit` finds in the selected entries of `root`. With `with_contents`, all that a selected
    /// folder holds is selected too.
    fn find_below<T>(
        &self,
        root: &ResolvedPath,
        selection: &FileSelection,
        with_contents: bool,
        mut visit: impl FnMut(&DirEntry) -> Option<T>,
    ) -> Result<Option<T>, TooManyEntries> {
        let names = name_matcher(&selection.names);
        let is_named = |path: &Path| names.is_empty() || path.file_name().is_none_or(|name| names.is_match(name));
        for entry in walker(&root.real, selection.skips).build().flatten() {
            self.entries_seen.set(self.entries_seen.get() + 1);
            if self.entries_seen.get() > MAX_ENTRIES {
                return Err(TooManyEntries);
            }
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            let is_selected = if entry.depth() == 0 && is_file {
                true
            } else if selection.regular_files_only {
                is_file && is_named(entry.path())
            } else if with_contents {
                entry.path().ancestors().take(entry.depth() + 1).any(is_named)
            } else {
                is_named(entry.path())
            };
            if is_selected && let Some(found) = visit(&entry) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

fn walker(root: &Path, skips: SkippedFiles) -> WalkBuilder {
    let uses_ignore_files = skips == SkippedFiles::Ignored && !root.ancestors().any(has_blocking_ignore_file);
    let tracked = if skips == SkippedFiles::Untracked { TrackedFiles::above(root) } else { None };
    let mut walker = WalkBuilder::new(root);
    walker.standard_filters(uses_ignore_files).git_global(false);
    if uses_ignore_files {
        walker.add_custom_ignore_filename(".rgignore");
    }
    walker.filter_entry(move |entry| {
        // rg itself would get no further than such a folder.
        let would_block = uses_ignore_files && has_blocking_ignore_file(entry.path());
        entry.file_name() != ".git" && !would_block && tracked.as_ref().is_none_or(|it| it.may_hold(entry.path()))
    });
    walker
}

/// An empty set, which stands for every name, is also the answer when a glob cannot be read.
fn name_matcher(globs: &[String]) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let Ok(glob) = Glob::new(glob) else { return GlobSet::empty() };
        set.add(glob);
    }
    set.build().unwrap_or_default()
}

/// Whether `xargs`, which cuts at blanks and drops quotes, could make an option or another file's name of `name`.
fn splits_badly(name: &str, folder: &Path) -> bool {
    let name = name.strip_prefix("./").unwrap_or(name);
    if !name.contains(|character: char| character.is_whitespace() || "'\"\\".contains(character)) {
        return name.starts_with('-');
    }
    let unquoted = name.replace(['\'', '"', '\\'], "");
    let mut pieces = unquoted.split_whitespace().chain([unquoted.as_str()].into_iter().filter(|whole| *whole != name));
    pieces.any(|piece| piece.starts_with('-') || folder.join(piece).exists())
}
