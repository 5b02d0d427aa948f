//! The listing that a mention of a folder attaches.

use super::{Context, Output, glob::walker, off_thread};
use crate::permissions::ResolvedPath;

const DEPTH: usize = 2;
const MOST_ENTRIES: usize = 300;

/// What a folder holds, two levels deep, without what git ignores or the rules keep from being read.
pub async fn list_folder(context: &Context, folder: ResolvedPath) -> Output {
    let list = move |context: &Context| {
        let mut names = Vec::new();
        // Each level is walked by itself, so that one large subfolder does not crowd out the folder's own entries.
        for depth in 1..=DEPTH {
            let walk = walker(context, &folder).max_depth(Some(depth)).build().flatten();
            for entry in walk.filter(|entry| entry.depth() == depth).take(MOST_ENTRIES + 1 - names.len()) {
                let name = entry.path().strip_prefix(&folder.real).unwrap_or(entry.path()).display();
                names.push(if entry.path().is_dir() { format!("{name}/") } else { name.to_string() });
            }
        }
        let is_cut = names.len() > MOST_ENTRIES;
        names.truncate(MOST_ENTRIES);
        names.sort();
        if is_cut {
            names.push(format!("[Only {MOST_ENTRIES} entries are listed.]"));
        }
        Ok(Output::text(if names.is_empty() { "The folder is empty.".into() } else { names.join("\n") }))
    };
    off_thread(context, list).await.unwrap_or_else(Output::error)
}
