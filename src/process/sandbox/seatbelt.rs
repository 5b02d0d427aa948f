//! A policy as arguments for `sandbox-exec`, on macOS.

use std::{ffi::OsString, path::Path};

use super::SandboxPolicy;

/// What any command may do. `kern.procargs` would give away the environment of other processes.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read*)
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
"#;

/// IP traffic, and the services that look up names and check certificates.
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent"))
"#;

/// The arguments that go before the command. The last rule that matches wins, so their order is the policy's
/// precedence. Each path is a parameter, so no name can be read as part of the profile.
pub(super) fn arguments(policy: &SandboxPolicy) -> Vec<OsString> {
    let mut profile = String::from(BASE);
    if policy.has_network {
        profile += NETWORK;
    }
    let mut arguments = Vec::new();
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let name = format!("PATH{}", arguments.len() / 2);
        profile += &format!("({rule} ({filter} (param \"{name}\")))\n");
        let mut definition = OsString::from(name + "=");
        definition.push(path);
        arguments.extend(["-D".into(), definition]);
    };
    for folder in &policy.writable {
        add("allow file-write*", "subpath", folder);
    }
    for folder in policy.writable.iter().map(AsRef::as_ref).chain(policy.pinned_folders()) {
        add("deny file-write-unlink", "literal", folder);
    }
    for path in &policy.read_only {
        add("deny file-write*", "subpath", path);
    }
    for path in policy.hidden_files.iter().chain(&policy.hidden_folders) {
        add("deny file-read-data file-write*", "subpath", path);
    }
    if let Some(folder) = &policy.temporary {
        add("allow file-read-data file-write*", "subpath", folder);
    }
    if let Some(folder) = &policy.shown {
        add("allow file-read-data", "subpath", folder);
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}
