//! Packs the binary's relocations where the system's loader can read them. That saves over 1 MB of resident memory.

use std::{env, process::Command};

/// The first glibc that loads such a binary.
const GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_for_this_system = env::var("TARGET").is_ok_and(|it| it.ends_with("linux-gnu") && env::var("HOST") == Ok(it));
    if is_for_this_system && glibc().is_some_and(|version| version >= GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc() -> Option<(u32, u32)> {
    let printed = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = printed.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
