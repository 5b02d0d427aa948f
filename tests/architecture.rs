//! The shape of the code, as `docs/architecture.md` states it.

use std::{fs, path::Path};

/// Each module and the modules it may import. `runtime` and `cli` may import more, but never upwards.
const IMPORTS: [(&str, &[&str]); 15] = [
    ("session", &[]),
    ("process", &[]),
    ("protocol", &["session"]),
    ("config", &["session", "protocol"]),
    ("model", &["session"]),
    ("permissions", &["session", "protocol", "config"]),
    ("store", &["session", "process", "protocol"]),
    ("tools", &["session", "protocol", "config", "permissions", "process"]),
    ("common", &["session", "protocol", "process", "config", "permissions", "store"]),
    ("runtime", &["session", "common", "protocol", "process", "config", "model", "permissions", "store", "tools"]),
    ("claude_code", &["session", "protocol", "process", "config", "store", "tools", "common"]),
    ("monitor", &["session", "process", "protocol", "config", "store", "claude_code"]),
    ("server", &["session", "protocol", "process", "config", "store", "runtime", "claude_code"]),
    ("hub", &["session", "protocol", "config", "store", "server", "monitor"]),
    ("tui", &["session", "protocol"]),
];

/// The path and the text, without tests, of every source file of a module.
fn sources(module: &str) -> Vec<(String, String)> {
    let files = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module)).flatten();
    let is_code = |path: &Path| path.extension().is_some_and(|extension| extension == "rs");
    let paths = files.map(ignore::DirEntry::into_path).filter(|path| is_code(path));
    let found: Vec<_> = paths
        .filter(|path| !path.ends_with("tests.rs") && !path.parent().is_some_and(|folder| folder.ends_with("tests")))
        .map(|path| {
            let text = fs::read_to_string(&path).expect("source files are readable");
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default().to_owned();
            (path.display().to_string(), code)
        })
        .collect();
    assert!(!found.is_empty(), "src/{module} has no source");
    found
}

#[test]
fn each_module_imports_only_what_it_may() {
    for (module, allowed) in IMPORTS {
        for (path, code) in sources(module) {
            for (other, _) in IMPORTS.iter().filter(|(other, _)| *other != module && !allowed.contains(other)) {
                let import = regex::Regex::new(&format!(r"crate::(\{{([^;]*[\s,])?)?{other}(::|;|,|\}})")).unwrap();
                assert!(!import.is_match(&code), "{path} imports {other}");
            }
        }
    }
}

#[test]
fn only_the_process_module_starts_processes() {
    for (path, code) in
        IMPORTS.iter().filter(|(module, _)| *module != "process").flat_map(|(module, _)| sources(module))
    {
        assert!(!code.contains("Command::new("), "{path} starts a process");
    }
}

#[test]
fn the_session_module_has_no_io_and_no_clock() {
    for (path, code) in sources("session") {
        for effect in ["std::fs", "std::env", "tokio", "::now()"] {
            assert!(!code.contains(effect), "{path} uses {effect}");
        }
    }
}
