//! Adds the hook to Claude Code's settings and removes it again. The rest of the file stays as the user wrote it.

use std::{fs, io, ops::Range, path::Path};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::json_edit;
use crate::{claude_code::home::Home, files};

/// The events that the hook listens to.
pub const EVENTS: [&str; 3] = ["PreToolUse", "PermissionRequest", "SubagentStop"];
/// The end of the hook's command. Even if brood has been moved or deleted, the shell prints no error and exits with 0.
const ARGUMENTS: &str = " hook answer 2>/dev/null || true";
/// The command sets this variable to tell the hook that its timeout lets it wait. A flag would break the command for an
/// older brood at the same path.
pub const WAIT_VARIABLE: &str = "BROOD_HOOK_WAITS";
/// This is 23 days, and near the most that a JavaScript timer takes. The hook ends each wait by itself.
const TIMEOUT_SECONDS: u64 = 2_000_000;

/// Which of brood's entries Claude Code would run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Installed {
    No,
    /// The entry of release 0.1, whose short timeout lets the hook stop an agent but not keep it waiting.
    StopOnly,
    Full,
}

/// The entry that [`install`] adds under each of [`EVENTS`].
pub fn entry(program: &Path) -> anyhow::Result<Value> {
    let path = program.to_str().context("the path of brood is not UTF-8; move it to another folder")?;
    let command = format!("{WAIT_VARIABLE}=1 {}{ARGUMENTS}", shlex::try_quote(path)?);
    Ok(json!({ "hooks": [{ "type": "command", "command": command, "timeout": TIMEOUT_SECONDS }] }))
}

/// Adds `entry` under each of [`EVENTS`], replacing the entry of an older brood or of one at another path. Returns whether the settings
/// changed.
pub fn install(home: &Home, entry: &Value) -> anyhow::Result<bool> {
    edit(&home.settings_file(), |text, settings| {
        let has_entry = |event: &&str| settings["hooks"][event].as_array().is_some_and(|list| list.contains(entry));
        if EVENTS.iter().all(has_entry) {
            return Ok(());
        }
        while remove_one(text) {}
        for event in EVENTS {
            let root = root(text);
            let Some(hooks) = json_edit::member(text, &root, "hooks") else {
                json_edit::append(text, &root, Some("hooks"), &json!({ event: [entry] }));
                continue;
            };
            match json_edit::member(text, &hooks, event) {
                _ if !text[hooks.clone()].starts_with('{') => bail!("`hooks` is not an object"),
                Some(list) if !text[list.clone()].starts_with('[') => bail!("`hooks.{event}` is not a list"),
                Some(list) => json_edit::append(text, &list, None, entry),
                None => json_edit::append(text, &hooks, Some(event), &json!([entry])),
            }
        }
        Ok(())
    })
}

/// Removes every handler that brood installed. Returns whether the settings changed.
pub fn uninstall(home: &Home) -> anyhow::Result<bool> {
    edit(&home.settings_file(), |text, _| {
        while remove_one(text) {}
        Ok(())
    })
}

/// Which entry is in the user's settings. None counts while hooks are switched off there.
pub fn installed(home: &Home) -> Installed {
    let Ok((_, settings)) = read(&home.settings_file()) else { return Installed::No };
    let ours = |event: &str| {
        let groups = settings["hooks"][event].as_array().into_iter().flatten();
        groups.filter_map(|group| group["hooks"].as_array()).flatten().find(|handler| is_ours(handler))
    };
    let waits = |handler: &Value| handler["command"].as_str().is_some_and(|command| command.starts_with(WAIT_VARIABLE));
    if settings["disableAllHooks"] == true || ours(EVENTS[0]).is_none() {
        Installed::No
    } else if EVENTS.iter().all(|event| ours(event).is_some_and(waits)) {
        Installed::Full
    } else {
        Installed::StopOnly
    }
}

/// Whether Claude Code would run any entry of brood's.
pub fn is_installed(home: &Home) -> bool {
    installed(home) != Installed::No
}

fn is_ours(handler: &Value) -> bool {
    handler["command"].as_str().is_some_and(|command| command.ends_with(ARGUMENTS))
}

/// Removes one of brood's handlers, together with each list or object that held nothing else. Returns whether there was
/// such a handler.
fn remove_one(text: &mut String) -> bool {
    let root = root(text);
    let Some(hooks) = json_edit::member(text, &root, "hooks") else { return false };
    let found = json_edit::items(text, &hooks).into_iter().find_map(|(_, event)| {
        json_edit::items(text, &event).into_iter().find_map(|(_, group)| {
            let handlers = json_edit::member(text, &group, "hooks")?;
            let ours = |(_, handler): &(_, Range<usize>)| {
                serde_json::from_str(&text[handler.clone()]).is_ok_and(|handler| is_ours(&handler))
            };
            let (_, handler) = json_edit::items(text, &handlers).into_iter().find(ours)?;
            Some([(handlers, handler), (event.clone(), group), (hooks.clone(), event.clone())])
        })
    });
    let Some(nest) = found else { return false };
    let shared = nest.into_iter().find(|(container, _)| json_edit::items(text, container).len() > 1);
    let (container, value) = shared.unwrap_or((root, hooks));
    json_edit::remove(text, &container, &value);
    true
}

/// The range of the top-level object, which may follow a byte order mark.
fn root(text: &str) -> Range<usize> {
    text.find('{').unwrap_or(0)..text.trim_end().len()
}

/// The text of the settings, and their value. An absent or blank file counts as an empty object.
fn read(path: &Path) -> anyhow::Result<(String, Value)> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let bare = text.trim_start_matches('\u{feff}');
    if bare.trim().is_empty() {
        return Ok(("{}\n".into(), json!({})));
    }
    let settings: Value = serde_json::from_str(bare).context("it is not valid JSON")?;
    anyhow::ensure!(settings.is_object(), "it does not hold a JSON object");
    Ok((text, settings))
}

/// Applies `change` to the text of the settings, and saves the result if it differs. Returns whether it did.
fn edit(path: &Path, change: impl FnOnce(&mut String, &Value) -> anyhow::Result<()>) -> anyhow::Result<bool> {
    let refusal = || format!("{} was left as it is; mend it and try again", path.display());
    let (before, settings) = read(path).with_context(refusal)?;
    let mut text = before.clone();
    change(&mut text, &settings).with_context(refusal)?;
    if text == before {
        return Ok(false);
    }
    replace(path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

/// Replaces the file in one step, and through a link rather than over it, because settings are often kept in a
/// repository of dotfiles. A new file is private, because settings can hold credentials.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if !path.exists() {
        return files::replace_private(path, text.as_bytes());
    }
    files::replace(path, text.as_bytes())?;
    fs::File::open(path)?.sync_all()
}
