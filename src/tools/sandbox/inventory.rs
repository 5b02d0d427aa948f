//! The restricted paths below a folder, kept from one command to the next.
//!
//! The folders nearest the top are checked for every command, and read again only if they have changed. The rest are
//! walked once, and after that in the background.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant, SystemTime},
};

use crate::permissions::{RestrictedPaths, Restriction};

/// How many folders are checked for every command. Each costs a `stat` before the command and one after it.
const NEAR_FOLDERS: usize = 250;
/// A change this soon after another may leave a folder's time as it was, so a listing this fresh is not kept.
pub(super) const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The next walk waits this many times as long as the last one took, and at least `SHORTEST_REST`.
const REST_FACTOR: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_secs(2);
/// Folders of installed or built files have one of these names, or hold one of these files.
const GENERATED_NAMES: [&str; 2] = ["node_modules", "site-packages"];
const GENERATED_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// The sandbox has a process table of its own, so the host's is neither searched nor hidden.
pub const PROCESS_TABLE: &str = "/proc";

pub type FoundPaths = Vec<(PathBuf, Restriction)>;

/// How far down a search goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SearchDepth {
    /// The folder's own entries.
    Top,
    Near,
    Whole,
}

pub struct Inventory {
    rules: Arc<RestrictedPaths>,
    trees: HashMap<(PathBuf, SearchDepth), SearchedTree>,
}

#[derive(Default)]
struct SearchedTree {
    near: HashMap<Arc<Path>, FolderListing>,
    far: Option<FarWalk>,
    next_far: Option<JoinHandle<FarWalk>>,
}

struct FarWalk {
    found: FoundPaths,
    good_until: Instant,
}

/// A folder that is still to be searched.
struct FolderToSearch {
    path: Arc<Path>,
    /// False inside a protected folder, where it would add nothing, and inside a generated one, whose packages bring
    /// many such names along.
    seeks_protected: bool,
}

#[derive(Default)]
struct FolderListing {
    /// When the folder had last changed, or `None` if the listing must not be used again.
    changed: Option<SystemTime>,
    found: FoundPaths,
    /// Each subfolder, and whether it is protected.
    subfolders: Vec<(Arc<Path>, bool)>,
    is_generated: bool,
}

impl Inventory {
    pub fn new(rules: RestrictedPaths) -> Self {
        Self { rules: Arc::new(rules.compile()), trees: HashMap::new() }
    }

    pub fn rules(&self) -> &Arc<RestrictedPaths> {
        &self.rules
    }

    /// The restricted paths below `top`. Those from far down may have gone since.
    pub fn search(&mut self, top: &Path, depth: SearchDepth) -> FoundPaths {
        let key = (top.to_owned(), depth);
        if !self.trees.contains_key(&key) {
            self.trees.retain(|(top, _), _| top.is_dir());
        }
        let tree = self.trees.entry(key).or_default();
        let mut earlier = std::mem::take(&mut tree.near);
        let mut found = FoundPaths::new();
        let mut queue = VecDeque::from([FolderToSearch { path: top.into(), seeks_protected: true }]);
        let mut far = Vec::new();
        for _ in 0..if depth == SearchDepth::Top { 1 } else { NEAR_FOLDERS } {
            let Some(folder) = queue.pop_front() else { break };
            let listing = match earlier.remove(&folder.path) {
                Some(kept) if kept.changed.is_some() && kept.changed == last_change(&folder.path) => kept,
                _ => FolderListing::read(&folder.path, &self.rules),
            };
            let subfolders = listing.visit(&folder, &self.rules, &mut found);
            if listing.is_generated {
                far.extend(subfolders);
            } else {
                queue.extend(subfolders);
            }
            tree.near.insert(folder.path, listing);
        }
        far.extend(queue);
        if depth == SearchDepth::Whole && !far.is_empty() {
            found.extend_from_slice(tree.found_far(far, &self.rules));
        }
        found
    }
}

impl SearchedTree {
    /// What the latest walk found. Only the first walk is waited for.
    fn found_far(&mut self, folders: Vec<FolderToSearch>, rules: &Arc<RestrictedPaths>) -> &FoundPaths {
        if let Some(Ok(walk)) = self.next_far.take_if(|thread| thread.is_finished()).map(JoinHandle::join) {
            self.far = Some(walk);
        }
        let walk = match self.far.take() {
            None => FarWalk::of(folders, rules),
            Some(walk) => {
                if self.next_far.is_none() && Instant::now() > walk.good_until {
                    let rules = rules.clone();
                    self.next_far = Some(std::thread::spawn(move || FarWalk::of(folders, &rules)));
                }
                walk
            }
        };
        &self.far.insert(walk).found
    }
}

impl FarWalk {
    fn of(mut folders: Vec<FolderToSearch>, rules: &RestrictedPaths) -> Self {
        let began = Instant::now();
        let mut found = FoundPaths::new();
        while let Some(folder) = folders.pop() {
            folders.extend(FolderListing::read(&folder.path, rules).visit(&folder, rules, &mut found));
        }
        Self { found, good_until: Instant::now() + SHORTEST_REST.max(began.elapsed() * REST_FACTOR) }
    }
}

impl FolderListing {
    fn read(folder: &Path, rules: &RestrictedPaths) -> Self {
        let mut listing = Self {
            changed: last_change(folder).filter(|at| at.elapsed().is_ok_and(|age| age > CLOCK_TICK)),
            is_generated: GENERATED_NAMES.iter().any(|name| folder.ends_with(name)),
            ..Self::default()
        };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let name = entry.file_name();
            let restrictions = rules.of_entry(&path);
            listing.is_generated |= GENERATED_MARKERS.iter().any(|marker| name == *marker);
            listing.found.extend(restrictions.iter().map(|restriction| (path.clone(), *restriction)));
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && name != ".git"
                && !restrictions.contains(&Restriction::Hidden { by_ask_rule: false })
                && !path.starts_with(PROCESS_TABLE)
            {
                listing.subfolders.push((path.into(), restrictions.contains(&Restriction::Protected)));
            }
        }
        // A steady order keeps the same folders near from one command to the next.
        listing.subfolders.sort();
        listing
    }

    /// Adds what the folder holds to `found`, and returns the subfolders that may hold more.
    fn visit(&self, folder: &FolderToSearch, rules: &RestrictedPaths, found: &mut FoundPaths) -> Vec<FolderToSearch> {
        let counts = |restriction| folder.seeks_protected || restriction != Restriction::Protected;
        found.extend(self.found.iter().filter(|(_, restriction)| counts(*restriction)).cloned());
        let seeks_rules = if self.is_generated { rules.has_wildcard() } else { rules.needs_search() };
        let mut subfolders = Vec::new();
        for (path, is_protected) in &self.subfolders {
            let seeks_protected = folder.seeks_protected && !is_protected && !self.is_generated;
            if seeks_protected || seeks_rules {
                subfolders.push(FolderToSearch { path: path.clone(), seeks_protected });
            }
        }
        subfolders
    }
}

/// When an entry last changed, by the time that no program can set.
pub fn last_change(path: &Path) -> Option<SystemTime> {
    let metadata = path.symlink_metadata().ok()?;
    let since_epoch = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}
