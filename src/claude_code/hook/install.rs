//! The opt-in hook: how it gets into Claude Code's settings and out again, and what it answers.

use std::{
    fs,
    io::{self, Write},
    ops::Range,
    path::Path,
};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::json_edit as splice;
use crate::claude_code::home::Home;

/// The events that the hook listens to.
pub const EVENTS: [&str; 2] = ["PreToolUse", "PermissionRequest"];
/// How our command ends. Whatever becomes of brood, the shell prints no error and exits with 0.
const ARGUMENTS: &str = " hook answer 2>/dev/null || true";
const TIMEOUT_SECONDS: u64 = 5;

/// The entry that [`install`] adds under each of [`EVENTS`].
pub fn entry(program: &Path) -> anyhow::Result<Value> {
    let path = program.to_str().context("the path of brood is not UTF-8; move it to another folder")?;
    let command = format!("{}{ARGUMENTS}", shlex::try_quote(path)?);
    Ok(json!({ "hooks": [{ "type": "command", "command": command, "timeout": TIMEOUT_SECONDS }] }))
}

/// Returns whether the settings changed. An entry for a brood in another place is replaced.
pub fn install(home: &Home, entry: &Value) -> anyhow::Result<bool> {
    edit(&home.settings_file(), |text, settings| {
        let has_entry = |event: &&str| settings["hooks"][event].as_array().is_some_and(|list| list.contains(entry));
        if EVENTS.iter().all(has_entry) {
            return Ok(());
        }
        while remove_one(text) {}
        for event in EVENTS {
            let root = root(text);
            let Some(hooks) = splice::member(text, &root, "hooks") else {
                splice::append(text, &root, Some("hooks"), &json!({ event: [entry] }));
                continue;
            };
            match splice::member(text, &hooks, event) {
                _ if !text[hooks.clone()].starts_with('{') => bail!("`hooks` is not an object"),
                Some(list) if !text[list.clone()].starts_with('[') => bail!("`hooks.{event}` is not a list"),
                Some(list) => splice::append(text, &list, None, entry),
                None => splice::append(text, &hooks, Some(event), &json!([entry])),
            }
        }
        Ok(())
    })
}

/// Returns whether the settings changed.
pub fn uninstall(home: &Home) -> anyhow::Result<bool> {
    edit(&home.settings_file(), |text, _| {
        while remove_one(text) {}
        Ok(())
    })
}

pub fn is_installed(home: &Home) -> bool {
    read(&home.settings_file()).is_ok_and(|(_, settings)| {
        let groups = settings["hooks"][EVENTS[0]].as_array().into_iter().flatten();
        let mut handlers = groups.filter_map(|group| group["hooks"].as_array()).flatten();
        settings["disableAllHooks"] != true && handlers.any(is_ours)
    })
}

fn is_ours(handler: &Value) -> bool {
    handler["command"].as_str().is_some_and(|command| command.ends_with(ARGUMENTS))
}

/// Removes one handler of ours, and whatever held nothing else. Returns whether there was one.
fn remove_one(text: &mut String) -> bool {
    let root = root(text);
    let Some(hooks) = splice::member(text, &root, "hooks") else { return false };
    let found = splice::items(text, &hooks).into_iter().find_map(|(_, event)| {
        splice::items(text, &event).into_iter().find_map(|(_, group)| {
            let handlers = splice::member(text, &group, "hooks")?;
            let ours = |(_, handler): &(_, Range<usize>)| {
                serde_json::from_str(&text[handler.clone()]).is_ok_and(|handler| is_ours(&handler))
            };
            let (_, handler) = splice::items(text, &handlers).into_iter().find(ours)?;
            Some([(handlers, handler), (event.clone(), group), (hooks.clone(), event.clone())])
        })
    });
    let Some(nest) = found else { return false };
    let shared = nest.into_iter().find(|(container, _)| splice::items(text, container).len() > 1);
    let (container, value) = shared.unwrap_or((root, hooks));
    splice::remove(text, &container, &value);
    true
}

fn root(text: &str) -> Range<usize> {
    text.find('{').unwrap_or(0)..text.trim_end().len()
}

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

fn edit(path: &Path, change: impl FnOnce(&mut String, &Value) -> anyhow::Result<()>) -> anyhow::Result<bool> {
    let changed = read(path).and_then(|(before, settings)| {
        let mut text = before.clone();
        change(&mut text, &settings)?;
        Ok((text != before).then_some(text))
    });
    let refusal = || format!("{} was left as it is; mend it and try again", path.display());
    let Some(text) = changed.with_context(refusal)? else { return Ok(false) };
    replace(path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

/// Atomic, and through a link rather than over it, as settings are often kept in a repository of dotfiles.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = target.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&target) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(target)?;
    Ok(())
}
