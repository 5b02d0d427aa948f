//! Has the linker lay the binary out so that less of it is resident in memory.

use std::{env, fs, io, path::Path, process::Command};

/// The first glibc that loads packed relocations, which save over 1 MB.
const GLIBC: (u32, u32) = (2, 36);
/// The symbols, without their hashes, of the functions that every session runs, in groups that are used together.
/// CONTRIBUTING.md says how to list them.
const HOT_FUNCTIONS: &str = "assets/hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={HOT_FUNCTIONS}");
    let is_for_this_system = env::var("TARGET").is_ok_and(|it| it.ends_with("linux-gnu") && env::var("HOST") == Ok(it));
    if is_for_this_system && glibc().is_some_and(|version| version >= GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // mold and gold cannot read the script, and only the user's own flags can have chosen them.
    let has_own_linker = env::var("RUSTC_LINKER").is_ok()
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link") || flags.contains("-ld"));
    if is_for_this_system && !has_own_linker && env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        group_hot_functions()?;
    }
    Ok(())
}

/// Linux maps code 64 KB at a time, so functions that are spread over the whole binary make most of it resident.
fn group_hot_functions() -> io::Result<()> {
    let mut script = String::from("SECTIONS { .text.in_use : {\n");
    for group in fs::read_to_string(HOT_FUNCTIONS)?.split("\n\n") {
        let patterns = group.lines().map(|symbol| format!(".text.{symbol}* .text.unlikely.{symbol}*\n"));
        script += &format!("*({})\n", patterns.collect::<String>());
    }
    script += "} } INSERT BEFORE .text;\n";
    let path = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("hot-functions.ld");
    fs::write(&path, script)?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    Ok(())
}

fn glibc() -> Option<(u32, u32)> {
    let printed = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = printed.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
