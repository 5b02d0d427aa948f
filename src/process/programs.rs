//! Finding a program on the `PATH`.

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

/// The programs of this name, in the order of `search_path`. A relative entry is skipped, because it would let a project
/// supply its own.
pub fn programs_named(name: &str, search_path: &str) -> impl Iterator<Item = PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let folders = std::env::split_paths(search_path).filter(|folder| folder.is_absolute());
    folders.map(move |folder| folder.join(name)).filter(is_program)
}
