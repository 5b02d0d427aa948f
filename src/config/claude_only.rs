//! What needs trust only when Claude Code runs the session.
//!
//! Claude Code acts on more of a project's files than brood reads, such as `apiKeyHelper` and kinds of hook that brood
//! does not run. So whatever is not known to be harmless is listed too, judged by its raw text.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use super::{
    environment::Flags,
    parse::{
        disk::{self, MIB},
        loader::Loader,
    },
    trust::quote,
};
use crate::{protocol::Scope, session::fingerprint};

/// The settings that run nothing, and those whose every effect is already an item of trust.
const KNOWN_SETTINGS: &str = "$schema permissions env statusLine enabledPlugins disableAllHooks model effortLevel agent \
    cleanupPeriodDays autoMemoryEnabled claudeMdExcludes disabledMcpjsonServers includeCoAuthoredBy attribution \
    outputStyle language alwaysThinkingEnabled spinnerTipsEnabled respectGitignore prefersReducedMotion";
/// What `.claude` may hold that is only text, or scripts that take a setting to run.
const INERT: [&str; 8] =
    ["rules", "hooks", "scripts", "worktrees", "plans", "output-styles", "agent-memory", "agent-memory-local"];
const DEFINITIONS: [&str; 3] = ["agents", "commands", "skills"];

pub(super) fn check(loader: &mut Loader, flags: &Flags) {
    let environment = loader.environment.clone();
    for folder in environment.project_folders(flags) {
        for entry in disk::entries_of(&folder) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            if ["settings.json", "settings.local.json"].contains(&&*name) {
                check_settings(loader, &entry);
            } else if DEFINITIONS.contains(&&*name) {
                check_definitions(loader, &entry);
            } else if !INERT.contains(&&*name) && !name.starts_with('.') && !disk::has_extension(&entry, "md") {
                loader.source(&entry, Scope::Project).admits("be there for Claude Code to use");
            }
        }
    }
    // Claude Code looks for servers in every folder above, also outside the repository.
    for file in environment.cwd.ancestors().map(|folder| folder.join(".mcp.json")) {
        if file.parent() != Some(&environment.home) && file.exists() {
            require_whole(loader, &file, &disk::read_text(&file, MIB).ok().flatten().unwrap_or_default());
        }
    }
}

fn check_settings(loader: &mut Loader, path: &Path) {
    let text = disk::read_text(path, MIB).ok().flatten();
    let Some(Ok(settings)) = text.as_deref().map(serde_json::from_str::<Map<String, Value>>) else {
        if text.as_ref().is_none_or(|text| !text.trim().is_empty()) {
            require_whole(loader, path, &text.unwrap_or_default());
        }
        return;
    };
    for (key, value) in settings {
        let action = match key.as_str() {
            key if KNOWN_SETTINGS.split(' ').any(|known| known == key) => continue,
            "hooks" => format!("have Claude Code run all of its hooks, {}", version(&value.to_string())),
            _ => format!("have Claude Code apply {}", quote(&format!("{key}: {value}"))),
        };
        loader.source(path, Scope::Project).admits(&action);
    }
}

fn check_definitions(loader: &mut Loader, folder: &Path) {
    for path in disk::markdown_under(folder).0 {
        match disk::read_text(&path, MIB) {
            Ok(text) if !text.as_deref().is_some_and(may_run_something) => {}
            text => require_whole(loader, &path, &text.ok().flatten().unwrap_or_default()),
        }
    }
    for entry in disk::entries_of(folder).into_iter().filter(|entry| entry.join(".claude-plugin").exists()) {
        loader.source(entry, Scope::Project).admits("be loaded by Claude Code as a plugin");
    }
}

/// Whether an agent's or a skill's file may run a command or loosen permissions. An escape could spell any key.
fn may_run_something(text: &str) -> bool {
    static IN_HEADER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)(hooks|mcp.?servers|permission.?mode|allowed-tools|initial.?prompt)["'\s]*:|\\[xu\r\n]|[:?-]\s+\*\w"#)
            .expect("the pattern is valid")
    });
    let body = text.trim_start().strip_prefix("---");
    let header = body.map_or("", |body| body.split("\n---\n").next().unwrap_or_default());
    IN_HEADER.is_match(header) || text.contains("!`") || text.contains("```!")
}

fn require_whole(loader: &mut Loader, path: &Path, text: &str) {
    loader.source(path, Scope::Project).admits(&format!("have Claude Code use all of it, {}", version(text)));
}

/// Words that change with the text, so that a changed file is asked about again.
fn version(text: &str) -> String {
    format!("in version {:016x}", fingerprint(text))
}
