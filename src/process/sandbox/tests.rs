use std::{ffi::OsString, fs, os::unix::fs::PermissionsExt};

use super::*;

fn policy() -> SandboxPolicy {
    let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect();
    SandboxPolicy {
        writable: paths(&["/work/shop", "/var/cache/build"]),
        read_only: paths(&["/work/shop/.claude", "/work/shop/.git", "/work/shop/vendor/lib/.git"]),
        hidden_folders: paths(&["/home/me/.local/share/brood", "/home/me/odd \") (allow default"]),
        hidden_files: paths(&["/work/shop/api/.env", "/work/shop/.claude/worktrees/a/.env"]),
        temporary: Some("/tmp/brood-1".into()),
        shown: Some("/home/me/.local/share/brood/sessions/1/spill".into()),
        has_network: false,
    }
}

/// One option a line.
fn listed(arguments: Vec<OsString>) -> String {
    arguments.join(" ".as_ref()).to_string_lossy().replace(" -", "\n-")
}

#[test]
fn a_policy_becomes_arguments_for_bubblewrap() {
    let render = |policy: &SandboxPolicy| listed(bubblewrap::arguments(policy, Path::new("/work/shop/api")));
    insta::assert_snapshot!(render(&policy()));
    let with_network = render(&SandboxPolicy { has_network: true, ..policy() });
    assert_eq!(with_network, render(&policy()).replace("--unshare-net\n", ""));
}

#[test]
fn a_policy_becomes_a_seatbelt_profile() {
    insta::assert_snapshot!(listed(seatbelt::arguments(&SandboxPolicy { has_network: true, ..policy() })));
    assert!(!listed(seatbelt::arguments(&policy())).contains("network"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_probe_says_why_there_is_no_sandbox() {
    let folder = tempfile::tempdir().unwrap();
    let bin = folder.path().canonicalize().unwrap();
    let probe = |writable: &[PathBuf]| Launcher::probe(&format!(".:{}", bin.display()), writable).unwrap_err();
    assert!(probe(&[]).starts_with("`bwrap` is not on the PATH. Install bubblewrap"));
    fs::write(bin.join("bwrap"), "").unwrap();
    fs::set_permissions(bin.join("bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(probe(std::slice::from_ref(&bin)).contains("commands could replace it"));
    fs::remove_file(bin.join("bwrap")).unwrap();
    std::os::unix::fs::symlink("/bin/true", bin.join("bwrap")).unwrap();
    assert!(probe(&[]).contains("it ran no command"));
}
