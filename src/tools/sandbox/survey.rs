//! What is writable, read-only and hidden for one command, as the disk is now.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use super::{
    Sandbox,
    inventory::{FoundPaths, Inventory, PROCESS_TABLE, SearchDepth},
    lock,
};
use crate::permissions::{Policy, Reach, Restriction};

/// The programs that brood itself looks for on the PATH and starts outside the sandbox.
const OWN_PROGRAMS: [&str; 3] = ["bash", "git", "sh"];

/// The paths in each list exist and are free of links, and none is inside another of its list.
#[derive(Debug, Default)]
pub struct Survey {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The entries of the working folders that a command must not create, each with its target if it is a link. A
    /// mount can neither reserve a name nor hold a link in place, so these are compared after the command.
    pub guarded: BTreeMap<PathBuf, Option<PathBuf>>,
}

impl Sandbox {
    pub(super) fn survey(&self, policy: &Policy, reach: &Reach) -> Survey {
        let mut found = search(&mut lock(&self.inventory), policy, reach);
        let environment = &self.environment;
        for path in [environment.data_dir.clone(), environment.claude_dir.join(".credentials.json")] {
            found.push((path, Restriction::Hidden { by_ask_rule: false }));
        }
        for path in [&environment.config_dir, &environment.claude_dir, &environment.managed_dir] {
            found.push((path.clone(), Restriction::Protected));
        }
        found.push((self.launcher.program().into(), Restriction::Protected));
        // The PATH can lead into a working folder, as it does in a virtual environment.
        for folder in std::env::split_paths(environment.var("PATH").unwrap_or_default()) {
            let folder: PathBuf = environment.cwd.join(folder).components().collect();
            let folder = folder.canonicalize().unwrap_or(folder);
            if reach.working_folders.iter().any(|working| folder.starts_with(working)) {
                found.extend(OWN_PROGRAMS.map(|program| (folder.join(program), Restriction::Protected)));
            }
        }
        Survey::of(found, reach)
    }
}

/// Every path that a rule or a protected name restricts. The inventory is begun afresh if the rules have changed.
pub(super) fn search(inventory: &mut Option<Inventory>, policy: &Policy, reach: &Reach) -> FoundPaths {
    let rules = policy.restricted_paths(reach);
    let mut found = rules.known();
    inventory.take_if(|inventory| !inventory.rules().is_same_as(&rules));
    let inventory = inventory.get_or_insert_with(|| Inventory::new(rules));
    let rules = inventory.rules().clone();
    let mut tops = reach.working_folders.clone();
    if rules.needs_search() {
        tops.extend(rules.working_folders().iter().chain(&reach.worktree).cloned());
    }
    tops.sort();
    tops.dedup();
    for top in tops {
        found.extend(inventory.search(&top, SearchDepth::Whole));
    }
    for top in rules.other_search_folders().iter().filter_map(|folder| folder.canonicalize().ok()) {
        let by_rules = inventory.search(&top, SearchDepth::Near).into_iter();
        found.extend(by_rules.filter(|(_, restriction)| *restriction != Restriction::Protected));
    }
    for top in &reach.other_folders {
        found.extend(inventory.search(top, SearchDepth::Top));
    }
    found
}

impl Survey {
    pub(super) fn of(found: FoundPaths, reach: &Reach) -> Self {
        let wanted = reach.working_folders.iter().chain(&reach.other_folders).filter(|path| path.exists());
        let mut writable = outermost(wanted.cloned().collect());
        let mut read_only = Vec::new();
        let mut hidden = Vec::new();
        let mut guarded = Vec::new();
        for (path, restriction) in found {
            match restriction {
                Restriction::Hidden { by_ask_rule: true } | Restriction::ReadOnly { by_ask_rule: true }
                    if reach.lifts_ask_rules => {}
                Restriction::Hidden { .. } => hidden.extend(path.canonicalize()),
                Restriction::Protected | Restriction::ReadOnly { .. } => {
                    if is_below(&path, &reach.working_folders) && path.symlink_metadata().is_ok() {
                        guarded.push(path.clone());
                    }
                    let Ok(real) = path.canonicalize() else { continue };
                    // A worktree is writable although it lies in the protected `.claude`.
                    if restriction != Restriction::Protected || reach.worktree.is_none() {
                        writable.retain(|folder| !folder.starts_with(&real));
                    }
                    read_only.push(real);
                }
            }
        }
        // A link to `/dev/null` is a common way to blank a file, and must not take that device away.
        hidden.retain(|path| !path.starts_with(PROCESS_TABLE) && path != Path::new("/dev/null"));
        let hidden = outermost(hidden);
        let is_hidden = |path: &PathBuf| hidden.iter().any(|hidden| path.starts_with(hidden));
        writable.retain(|folder| !is_hidden(folder));
        read_only.retain(|path| is_below(path, &writable) && !is_hidden(path));
        guarded.retain(|path| is_below(path, &writable));
        let guarded = outermost(guarded).into_iter().map(|path| (path.clone(), fs::read_link(path).ok())).collect();
        Self { writable, read_only: outermost(read_only), hidden, guarded }
    }
}

fn is_below(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder) && path != folder)
}

/// The paths that are not inside another, in order.
fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
