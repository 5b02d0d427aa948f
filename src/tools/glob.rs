//! Glob: files by name.

use std::{cmp::Reverse, collections::BinaryHeap, fmt::Write};

use globset::{GlobBuilder, GlobSet};
use ignore::{DirEntry, WalkBuilder};

use super::{Context, Input, Output, file, input, off_thread};
use crate::{
    permissions::{ResolvedPath, has_blocking_ignore_file},
    session::ToolSpec,
};

const MAX_FILES: usize = 100;

pub fn spec() -> ToolSpec {
    let description =
        "Find files under path by glob, such as src/**/*.{ts,tsx}; only ** crosses folders. Gives the newest 100.";
    input::spec("Glob", description, 1, &[("pattern", "string"), ("path", "string")])
}

/// A walk that leaves out git's own files, other agents' worktrees, and what the rules keep from being read.
pub fn walker(context: &Context, root: &ResolvedPath) -> WalkBuilder {
    let path_filter = context.policy.path_filter(root);
    let top = root.clone();
    let mut walker = WalkBuilder::new(&root.real);
    walker.hidden(false).git_global(false).filter_entry(move |entry: &DirEntry| {
        let is_foreign = entry.file_name() == ".git" || entry.path().ends_with(".claude/worktrees");
        let would_block = entry.file_type().is_some_and(|kind| kind.is_dir()) && has_blocking_ignore_file(entry.path());
        !is_foreign && !would_block && !path_filter.hides(&top, entry.path(), entry.path_is_symlink())
    });
    walker
}

pub async fn run(context: &Context, input: Input<'_>) -> Result<Output, String> {
    let start = context.policy.place(input.optional("path")?.unwrap_or("."), &context.cwd);
    let (root, pattern) = context.policy.split_glob(input.required("pattern")?, &start);
    let pattern = pattern.to_owned();
    match std::fs::metadata(&start.real) {
        Ok(metadata) if metadata.is_dir() => off_thread(context, move |context| find(context, &root, &pattern)).await,
        Ok(_) => Err(format!("`path` must be a folder, and {} is not.", start.named.display())),
        Err(_) => Err(file::missing(context, &start)),
    }
}

/// Matches the glob as it is written, and also with its brackets taken as part of a name, as in `**/[id]/page.tsx`.
fn matcher(pattern: &str) -> Result<GlobSet, globset::Error> {
    let glob = |text: &str| GlobBuilder::new(text).literal_separator(true).build();
    let mut globs = GlobSet::builder();
    globs.add(glob(pattern)?);
    if let Ok(literal) = glob(&pattern.replace('[', "\\[")) {
        globs.add(literal);
    }
    globs.build()
}

fn find(context: &Context, root: &ResolvedPath, pattern: &str) -> Result<Output, String> {
    let glob = matcher(pattern).map_err(|error| format!("The pattern is not a valid glob: {}.", error.kind()))?;
    let depth = if pattern.contains("**") { None } else { Some(pattern.split('/').count()) };
    let mut newest = BinaryHeap::new();
    let mut total = 0;
    for entry in walker(context, root).standard_filters(false).max_depth(depth).build().flatten() {
        context.go_on()?;
        let Some(inside) = entry.path().strip_prefix(&root.real).ok().filter(|inside| glob.is_match(inside)) else {
            continue;
        };
        let Some(metadata) = entry.path().metadata().ok().filter(|metadata| metadata.is_file()) else { continue };
        total += 1;
        newest.push((Reverse(metadata.modified().ok()), root.named.join(inside)));
        if newest.len() > MAX_FILES {
            newest.pop();
        }
    }
    let mut text = String::new();
    for (_, path) in newest.into_sorted_vec() {
        let _ = writeln!(text, "{}", context.shorten(&path));
    }
    let _ = match total {
        0 if depth.is_some() => write!(text, "No files match. To look in all subfolders, use **/{pattern}."),
        0 => write!(text, "No files match."),
        1..=MAX_FILES => Ok(()),
        _ => write!(text, "[The newest {MAX_FILES} of {total}. Narrow the pattern or the path.]"),
    };
    Ok(Output::text(text))
}
