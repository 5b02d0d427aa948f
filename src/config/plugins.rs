//! The plugins that Claude Code has installed. brood reads them and installs none.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Settings,
    fields::Entry,
    hooks,
    source::{Loader, MIB},
};
use crate::session::Scope;

pub(super) struct Plugin {
    pub name: String,
    pub root: PathBuf,
    /// Folders, or single files.
    pub agents: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub commands: Vec<PathBuf>,
}

impl Plugin {
    pub fn expand(&self, text: &str) -> String {
        text.replace("${CLAUDE_PLUGIN_ROOT}", &self.root.to_string_lossy())
    }
}

pub(super) fn enabled(loader: &mut Loader, settings: &Settings) -> Vec<Plugin> {
    let environment = &loader.environment;
    let folder = environment.var("CLAUDE_CODE_PLUGIN_CACHE_DIR").map(|folder| environment.path(folder));
    let index = folder.unwrap_or_else(|| environment.claude_dir.join("plugins")).join("installed_plugins.json");
    loader.watch_paths.push(index.clone());
    let installed = loader.source(&index, Scope::User).read_json(MIB).unwrap_or_default();
    let mut plugins = Vec::new();
    for (id, installs) in installed.get("plugins").and_then(Value::as_object).into_iter().flatten() {
        let setting = settings.plugins.get(id).copied();
        let installs = installs.as_array().map_or(std::slice::from_ref(installs), Vec::as_slice);
        let is_for = |install: &&Value| {
            install["projectPath"].as_str().is_some_and(|path| loader.environment.cwd.starts_with(path))
        };
        let install =
            installs.iter().find(is_for).or_else(|| installs.iter().find(|install| install["projectPath"].is_null()));
        let Some(root) = install.and_then(|install| install["installPath"].as_str()).filter(|_| setting != Some(false))
        else {
            continue;
        };
        let root = loader.environment.path_from(index.parent().unwrap_or(&index), root);
        if !root.is_dir() {
            let message = format!("the plugin `{id}` is not at {}; install it again in Claude Code", root.display());
            loader.source(&index, Scope::User).warn(None, message);
            continue;
        }
        let manifest = loader.source(root.join(".claude-plugin/plugin.json"), Scope::Plugin).read_json(MIB);
        let manifest = Value::Object(manifest.unwrap_or_default());
        if setting.or(manifest["defaultEnabled"].as_bool()).unwrap_or(true) {
            let name = manifest["name"].as_str().or(id.split('@').next()).unwrap_or(id).trim().into();
            let [agents, skills, commands] =
                ["agents", "skills", "commands"].map(|part| locations(&root, &manifest, part));
            plugins.push(Plugin { name, root, agents, skills, commands });
        }
    }
    plugins
}

/// The usual folder for one part of a plugin, and the other places that its manifest names.
fn locations(root: &Path, manifest: &Value, part: &str) -> Vec<PathBuf> {
    let usual = root.join(part);
    let named = manifest[part].as_array().map_or(std::slice::from_ref(&manifest[part]), Vec::as_slice);
    let others = named.iter().filter_map(Value::as_str).map(|path| root.join(path).components().collect::<PathBuf>());
    [usual.clone()].into_iter().chain(others.filter(|path| !path.starts_with(&usual))).collect()
}

pub(super) fn add_hooks(loader: &mut Loader, plugins: &[Plugin], settings: &mut Settings) {
    if !settings.runs_hooks_of(Scope::Plugin) {
        return;
    }
    for plugin in plugins {
        let mut source = loader.source(plugin.root.join("hooks/hooks.json"), Scope::Plugin);
        let Some(value) = source.read_json(MIB).and_then(|mut file| file.remove("hooks")) else { continue };
        let entry = Entry { key: "hooks".into(), value, written: None, line: source.line_of("hooks") };
        for mut hook in hooks::read(&entry, &mut source).0 {
            hook.plugin_root = Some(plugin.root.clone());
            Arc::make_mut(&mut settings.hooks).0.push(hook);
        }
    }
}
