//! A policy as arguments for bubblewrap, on Linux.

use std::{ffi::OsString, path::Path};

use super::SandboxPolicy;

/// `--die-with-parent` is left out, because it would turn a stop's SIGTERM into SIGKILL and leave a command no time to
/// clean up. `--new-session` is left out because every child already leads a session with no terminal.
const ISOLATION: &str =
    "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";

/// The arguments that go before the command. A later mount covers an earlier one, so their order is the policy's
/// precedence.
pub(super) fn arguments(policy: &SandboxPolicy, cwd: &Path) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = ISOLATION.split(' ').map(OsString::from).collect();
    if !policy.has_network {
        arguments.push("--unshare-net".into());
    }
    let mut add = |option: &str, paths: &[&Path]| {
        arguments.push(option.into());
        arguments.extend(paths.iter().map(OsString::from));
    };
    // A mount point cannot be renamed, even when another mount covers it. Covering these with the writable folders
    // keeps each of those one file system, within which files can still be renamed and linked.
    for folder in policy.pinned_folders() {
        add("--ro-bind-try", &[folder, folder]);
    }
    for folder in &policy.writable {
        add("--bind", &[folder, folder]);
    }
    for path in &policy.read_only {
        add("--ro-bind-try", &[path, path]);
    }
    // bubblewrap mounts without device access, so opening such a file fails with "Permission denied".
    for file in &policy.hidden_files {
        add("--ro-bind", &[Path::new("/dev/null"), file]);
    }
    for folder in &policy.hidden_folders {
        add("--tmpfs", &[folder]);
    }
    if let Some(folder) = &policy.temporary {
        add("--bind", &[folder, folder]);
    }
    if let Some(folder) = &policy.shown {
        add("--ro-bind-try", &[folder, folder]);
    }
    for folder in &policy.hidden_folders {
        add("--remount-ro", &[folder]);
    }
    add("--chdir", &[cwd]);
    arguments
}
