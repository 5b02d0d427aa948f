//! The system calls that would reach past bubblewrap's namespaces.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// On x86-64, a call's number with this bit set is the same call in the x32 interface.
const X32_BIT: i64 = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

/// The filter, in the bytes that `bwrap --seccomp` reads.
pub(super) fn filter() -> Result<Vec<u8>, BackendError> {
    let argument_is = |index, operator, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64)?])
    };
    let family_is = |family| argument_is(0, SeccompCmpOp::Eq, family);
    let type_is = |kind| argument_is(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind);
    let refused = [
        // A read-only mount leaves a Unix socket usable, and no namespace holds a virtual machine's socket.
        (libc::SYS_socket, vec![family_is(libc::AF_UNIX)?, family_is(libc::AF_VSOCK)?]),
        // Programs talk to their children through pairs of streams. A pair of datagram sockets can send to any path.
        (libc::SYS_socketpair, vec![type_is(libc::SOCK_DGRAM)?, type_is(libc::SOCK_RAW)?]),
        // A ring can open sockets without passing this filter.
        (libc::SYS_io_uring_setup, Vec::new()),
        // The kernel's keyrings are shared with the user's other processes.
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
    ];
    let mut rules = BTreeMap::new();
    for (call, conditions) in refused {
        rules.insert(call | X32_BIT, conditions.clone());
        rules.insert(call, conditions);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    let mut bytes = Vec::new();
    for instruction in BpfProgram::try_from(filter)? {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    Ok(bytes)
}
