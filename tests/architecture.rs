//! The shape of the code, as `docs/architecture.md` states it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// Small modules that import no other, and that any module but `session` and `protocol` may import.
const LEAVES: [&str; 5] = ["files", "folder_watcher", "network", "pace", "secrets"];
/// The parts that the supervisor calls, and that know nothing of it.
const RUNTIME_HELPERS: [&str; 3] = ["runtime/context", "runtime/hooks", "common"];

struct SourceFile {
    /// The path of the file's module, from the crate's root.
    module: Vec<String>,
    /// The text, without comments and tests.
    code: String,
}

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

fn source_files() -> Vec<SourceFile> {
    let source = root().join("src");
    let mut files = Vec::new();
    for entry in ignore::Walk::new(&source).flatten() {
        let path = entry.path().strip_prefix(&source).expect("a path under src");
        let mut module: Vec<String> = path.with_extension("").iter().map(|part| part.display().to_string()).collect();
        let is_test = module.iter().any(|part| ["tests", "testing", "test_support"].contains(&part.as_str()));
        let is_root = path == Path::new("lib.rs") || path == Path::new("main.rs");
        if path.extension().is_none_or(|extension| extension != "rs") || is_test || is_root {
            continue;
        }
        module.pop_if(|last| last == "mod");
        let text = fs::read_to_string(entry.path()).expect("source files are readable");
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        let lines: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        files.push(SourceFile { module, code: lines.join("\n") });
    }
    files
}

impl SourceFile {
    fn name(&self) -> String {
        self.module.join("/")
    }

    /// The top-level modules that the file names, through `crate::` or by climbing out with `super::`.
    fn imports(&self) -> BTreeSet<String> {
        let climb = "super::".repeat(self.module.len());
        let mut found = BTreeSet::new();
        for prefix in ["crate::", &climb] {
            for (start, _) in self.code.match_indices(prefix) {
                found.extend(first_names(&self.code[start + prefix.len()..]));
            }
        }
        found.remove(&self.module[0]);
        found
    }
}

/// The first segment of a path, or of each path in a `{…}` group.
fn first_names(path: &str) -> Vec<String> {
    let word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || "_*".contains(*c)).collect();
    if !path.starts_with('{') {
        return vec![word(path)];
    }
    let mut names = Vec::new();
    let mut depth = 0;
    for (index, character) in path.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 1 => break,
            '}' => depth -= 1,
            _ => {}
        }
        if depth == 1 && matches!(character, '{' | ',') {
            names.push(word(&path[index + 1..]));
        }
    }
    names.retain(|name: &String| !name.is_empty());
    names
}

fn actual_imports() -> Imports {
    let mut imports = Imports::new();
    for file in source_files() {
        imports.entry(file.module[0].clone()).or_default().extend(file.imports());
    }
    imports
}

/// The rows of the manual's table, in its order.
fn documented_imports() -> Vec<(String, BTreeSet<String>)> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).expect("the page is readable");
    let row = Regex::new(r"(?m)^\| `(\w+)(?:/|\.rs)` \|.*\| ([\w, ]+) \|$").expect("a valid pattern");
    let names = |cell: &str| cell.split(", ").filter(|name| *name != "nothing").map(String::from).collect();
    row.captures_iter(&page).map(|cells| (cells[1].to_owned(), names(&cells[2]))).collect()
}

#[test]
fn each_module_imports_exactly_what_the_manual_says() {
    let mut actual = actual_imports();
    for leaf in LEAVES {
        assert_eq!(actual.remove(leaf), Some(BTreeSet::new()), "{leaf} imports another module");
        for (module, imports) in &mut actual {
            let is_pure = module == "session" || module == "protocol";
            assert!(!(imports.remove(leaf) && is_pure), "{module} imports {leaf}");
        }
    }
    assert_eq!(actual, documented_imports().into_iter().collect());
}

#[test]
fn a_module_imports_only_those_above_it_in_the_table() {
    let mut above = BTreeSet::new();
    for (module, imports) in documented_imports() {
        assert!(imports.is_subset(&above), "{module} imports a module that comes after it");
        above.insert(module);
    }
}

#[test]
fn imports_are_found_however_they_are_written() {
    let code =
        "use crate::{a::{X, Y}, b as c,\n d::*};\nuse super::super::e;\nuse super::near;\nlet _ = crate::f::g();";
    let file = SourceFile { module: vec!["tui".into(), "pane".into()], code: code.into() };
    assert_eq!(file.imports(), ["a", "b", "d", "e", "f"].map(String::from).into());
}

#[test]
fn the_helpers_of_the_runtime_do_not_know_the_supervisor() {
    let files = source_files();
    for helper in RUNTIME_HELPERS {
        let own: Vec<_> = files.iter().filter(|file| file.name().starts_with(helper)).collect();
        assert!(!own.is_empty(), "{helper} has no source");
        for file in own {
            assert!(!file.code.to_lowercase().contains("supervisor"), "{} names the supervisor", file.name());
        }
    }
}

#[test]
fn the_screen_does_not_ask_for_a_sessions_source_or_engine() {
    let test = Regex::new(r"(==|!=) (Some\()?(Source|Engine)::|\b(Source|Engine)::\w+\)? =>").expect("a valid pattern");
    for file in source_files().iter().filter(|file| file.module[0] == "tui") {
        assert!(!test.is_match(&file.code), "{} should ask for a capability", file.name());
    }
}

#[test]
fn only_the_process_module_starts_processes() {
    let start = Regex::new(r"\bCommand::new\(").expect("a valid pattern");
    for file in source_files().iter().filter(|file| file.module[0] != "process") {
        assert!(!start.is_match(&file.code), "{} starts a process", file.name());
    }
}

#[test]
fn the_session_module_has_no_io_and_no_clock() {
    for file in source_files().iter().filter(|file| file.module[0] == "session") {
        for effect in ["fs::", "env::", "tokio", "::now()"] {
            assert!(!file.code.contains(effect), "{} uses {effect}", file.name());
        }
    }
}
